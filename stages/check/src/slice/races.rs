//! Finds a race that the symptom depends on, and the synchronisation that the passing run has in its place.

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::Side;
use whybroke_schemas::complaints::{Complaint, Source};
use whybroke_schemas::facts::{Clash, Link, Resource, Usage};
use whybroke_schemas::measures::Regression;

use super::misuses::Story;
use super::{Member, Route, Sign, Slice, Symptom};
use crate::graph::{Vertex, ancestry};
use crate::runs::Runs;

/// The most nodes that are followed back from the symptom.
const VISIT_LIMIT: usize = 2_000_000;
/// A call counts as changed if changed code has led to it within so many events, as through a wrapper.
const WRAPPER_EVENTS: usize = 8;
/// The most symptoms that are tried.
const SYMPTOM_LIMIT: usize = 3;

impl<'r> Runs<'r> {
    /// A sanitizer that has named the failure has the last word. In a flaky test, any race will do.
    pub(super) fn race(&'r self, symptoms: &[Symptom<'r>]) -> Option<Slice<'r>> {
        let first = symptoms.first().map(|symptom| &symptom.sign);
        if matches!(first, Some(Sign::Complaint(Complaint { source: Source::Sanitizer(_), .. }))) {
            return None;
        }
        let shared = FxHashSet::from_iter(self.races(Side::Good).iter().filter_map(signature));
        let mut races = self.races(Side::Bad);
        races.retain(|race| signature(race).is_none_or(|points| !shared.contains(&points)));
        let orders = races.first().map(|_| self.changed_synchronisations())?;
        // Most programs read under one tenure and write under the next, and rightly so.
        races.retain(|race| race.len() == 2 || !orders.is_empty());
        let any = races.first()?.clone();
        let mut tried = symptoms.iter().take(SYMPTOM_LIMIT);
        let nearest = tried.find_map(|own| Some((Some(own.clone()), nearest_race(own, &races)?)));
        let is_flaky = self.effects.bad.regression == Regression::Flaky;
        let (symptom, (race, link)) = nearest.or(is_flaky.then_some((None, (any, Link::Data))))?;
        Some(Slice { routes: vec![self.race_route(&race, link, orders)?], symptom, tail: None })
    }

    fn races(&'r self, side: Side) -> Vec<Story<'r>> {
        let access = |&(id, usage): &(_, Usage)| {
            let (own, Usage::Shares { variable, .. }) = (self.vertex(side, id)?, usage) else {
                return None;
            };
            Some((variable.and_then(|index| own.event.cell(index).vertex()).unwrap_or(own), usage))
        };
        self.effects[side]
            .races
            .iter()
            .filter_map(|race| race.iter().map(access).collect())
            .collect()
    }

    /// It has a root if changed code holds an access or one of the `orders`.
    fn race_route(&'r self, race: &Story<'r>, link: Link, orders: Story<'r>) -> Option<Route<'r>> {
        let [ref checks @ .., (rival, rival_usage), (last, usage)] = race[..] else { return None };
        let clash = Member::new(last, None, link);
        let rival = clash.cause(rival, Link::Thread);
        let mut uses = vec![(clash.clone(), usage), (rival.clone(), rival_usage)];
        uses.extend(checks.iter().map(|&(check, usage)| (clash.cause(check, Link::Data), usage)));
        // The nearest in the thread of the last access.
        let nearness = |(order, _): &(Vertex, Usage)| {
            let own = order.failing_event().map(|event| event.position);
            let own = own.filter(|position| position.stream == last.position.stream);
            (order.side, own.map_or(u32::MAX, |own| own.event.abs_diff(last.position.event)))
        };
        let lock = || race.iter().find_map(|(access, _)| self.omitted_lock(access.event));
        let order = orders.into_iter().min_by_key(nearness).or_else(lock);
        uses.extend(order.map(|(order, usage)| (rival.cause(order, Link::Omitted), usage)));
        let root = uses.iter().rfind(|(own, _)| order.is_some() || own.is_changed()).cloned();
        let route = Route { uses, is_unrivalled: true, ..Route::default() };
        Some(match root {
            Some((root, _)) => route.with_root(root),
            None => route,
        })
    }

    /// In changed code: the locks and the waits of the passing run, and the releases of the failing run.
    fn changed_synchronisations(&'r self) -> Story<'r> {
        let lock = Resource::Lock;
        let locks =
            |side: Side| self.effects[side].tenures.iter().filter(|own| own.resource == lock);
        let taken =
            locks(Side::Good).map(|own| (Side::Good, own.acquisition, Usage::Acquires(lock)));
        let awaited = self.effects.good.synchronisations.iter();
        let awaited = awaited.map(|&id| (Side::Good, id, Usage::Synchronises));
        let released = locks(Side::Bad).map(|own| (Side::Bad, own.release, Usage::Releases(lock)));
        let is_changed = |(own, _): &(Vertex, Usage)| {
            let caller =
                own.preceding().take(WRAPPER_EVENTS).find(|event| event.depth() < own.depth());
            own.is_changed() || caller.is_some_and(|caller| caller.is_changed())
        };
        let all = taken.chain(awaited).chain(released);
        all.filter_map(|(side, id, usage)| Some((self.vertex(side, id)?, usage)))
            .filter(is_changed)
            .collect()
    }
}

/// The same for a race in either run, whichever access was replayed first. `None` in changed code.
fn signature(race: &Story) -> Option<Vec<u32>> {
    let point =
        |own: &Vertex| if own.is_failing() { own.other_point() } else { Some(own.point_index()) };
    let mut points = race.iter().map(|(access, _)| point(access)).collect::<Option<Vec<_>>>()?;
    points.sort_unstable();
    Some(points)
}

/// Follows all dependences of the failing run back to an access, which comes last in its race, and
/// says how the symptom depends on that.
fn nearest_race<'r>(symptom: &Symptom<'r>, races: &[Story<'r>]) -> Option<(Story<'r>, Link)> {
    let mut accesses = FxHashMap::default();
    for race in races.iter().flat_map(|race| [Some(race.clone()), turned(race)]).flatten() {
        accesses.entry(race.last()?.0.event).or_insert(race);
    }
    let starts = symptom.starts().into_iter().filter(|start| start.is_failing());
    let mut causes = ancestry(starts, |_| true).take(VISIT_LIMIT);
    causes.find_map(|(cause, link)| Some((accesses.remove(&cause.event)?, link)))
}

/// Two accesses that nothing orders, the other way round.
fn turned<'r>(race: &Story<'r>) -> Option<Story<'r>> {
    let [first, last] = race[..] else { return None };
    let with = |(access, usage), clash| match usage {
        Usage::Shares { is_write, variable, .. } => {
            (access, Usage::Shares { is_write, variable, clash })
        }
        _ => (access, usage),
    };
    Some(vec![
        with(last, None),
        with(first, Some(Clash::Unordered { other: last.0.position.stream })),
    ])
}
