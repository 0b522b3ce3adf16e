//! Finds a race that the symptom depends on, and the synchronisation that the passing run has in its place.

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::Side;
use whybroke_schemas::complaints::{Complaint, Source};
use whybroke_schemas::facts::{Clash, Link, Resource, Usage};
use whybroke_schemas::measures::Regression;
use whybroke_schemas::trace::dependences::{NodeId, Position};
use whybroke_schemas::trace::effects::Race;

use super::misuses::bad;
use super::{Part, Route, Sign, Slice, Symptom};
use crate::runs::{Handle, Runs};

/// The most nodes that are followed back from the symptom.
const VISIT_LIMIT: usize = 2_000_000;
/// A call counts as changed if changed code has led to it within so many events, as through a wrapper.
const WRAPPER_EVENTS: u32 = 8;
/// The most symptoms that are tried.
const SYMPTOM_LIMIT: usize = 3;

impl Runs<'_> {
    /// A sanitizer that has named the failure has the last word.
    pub(super) fn race(&self, symptoms: &[Symptom]) -> Option<Slice> {
        let first = symptoms.first().map(|symptom| &symptom.sign);
        if matches!(first, Some(Sign::Complaint(Complaint { source: Source::Sanitizer(_), .. }))) {
            return None;
        }
        let is_flaky = self.effects.bad.regression == Regression::Flaky;
        let mut tried =
            symptoms.iter().take(SYMPTOM_LIMIT).map(Some).chain(is_flaky.then_some(None));
        tried.find_map(|symptom| {
            Some(Slice {
                routes: vec![self.race_route(symptom)?],
                symptom: symptom.cloned(),
                tail: None,
            })
        })
    }

    /// Without a symptom, that of any race. It has a root if changed code holds an access or a
    /// synchronisation.
    fn race_route(&self, symptom: Option<&Symptom>) -> Option<Route> {
        let shared = FxHashSet::from_iter(
            self.effects.good.races.iter().filter_map(|it| self.signature(Side::Good, it)),
        );
        let is_new =
            |it: &&Race| self.signature(Side::Bad, it).is_none_or(|it| !shared.contains(&it));
        let races = Vec::from_iter(self.effects.bad.races.iter().filter(is_new));
        let orders = if races.is_empty() { Vec::new() } else { self.changed_synchronisations() };
        // Most programs read under one tenure and write under the next, and rightly so.
        let races =
            Vec::from_iter(races.into_iter().filter(|it| it.len() == 2 || !orders.is_empty()));
        let (race, link) = match symptom {
            Some(symptom) => self.nearest_race(symptom, &races)?,
            None => ((*races.first()?).clone(), Link::Data),
        };
        let mut route = Route { is_unrivalled: true, ..Route::default() };
        let (last, earlier) = race.split_last()?;
        let own = self.add_access(&mut route, None, last, link)?;
        let (rival, check) = earlier.split_last()?;
        let rival = self.add_access(&mut route, Some(own), rival, Link::Thread)?;
        check.iter().for_each(|it| _ = self.add_access(&mut route, Some(own), it, Link::Data));
        // The nearest in the thread of the last access.
        let clash = route.members[own].vertex.position();
        let nearness = |&(handle, _): &(Handle, Usage)| {
            let position =
                self.position(handle).and_then(|it| self.failing_position(handle.side, it));
            let position = position.filter(|it| it.stream == clash.stream);
            (handle.side, position.map_or(u32::MAX, |it| it.event.abs_diff(clash.event)))
        };
        let lock = || race.iter().find_map(|it| self.omitted_lock(self.position(bad(it.0))?));
        if let Some((handle, usage)) = orders.into_iter().min_by_key(nearness).or_else(lock) {
            let order = self.vertex(handle)?;
            route.root = Some(route.add(self, Some(rival), order, Link::Omitted, Part::Use(usage)));
        }
        route.episode = route.root.map(|root| self.episode(&route.members[root].vertex));
        Some(route)
    }

    fn add_access(
        &self,
        route: &mut Route,
        effect: Option<usize>,
        &(id, usage): &(NodeId, Usage),
        link: Link,
    ) -> Option<usize> {
        let (position, Usage::Shares { variable, .. }) = (self.position(bad(id))?, usage) else {
            return None;
        };
        let value = variable.and_then(|it| self.value_node(Side::Bad, (position, it)));
        let own =
            route.add(self, effect, self.vertex(value.unwrap_or(bad(id)))?, link, Part::Use(usage));
        route.root = self.is_changed(Side::Bad, position).then_some(own).or(route.root);
        Some(own)
    }

    fn position(&self, handle: Handle) -> Option<Position> {
        self.node(handle).map(|it| it.position)
    }

    /// The same for a race in either run, whichever access was replayed first. `None` in changed code.
    fn signature(&self, side: Side, race: &Race) -> Option<Vec<u32>> {
        let point = |&(id, _): &(NodeId, Usage)| {
            let own = self.point_at(side, self.position(Handle { side, id })?)?;
            if side == Side::Bad { self.matching.partner(side, own) } else { Some(own) }
        };
        let mut points = race.iter().map(point).collect::<Option<Vec<_>>>()?;
        points.sort_unstable();
        Some(points)
    }

    /// In changed code: the locks and the waits of the passing run, and the releases of the failing run.
    fn changed_synchronisations(&self) -> Vec<(Handle, Usage)> {
        let locks = |side: Side| {
            self.effects[side].tenures.iter().filter(|it| it.resource == Resource::Lock)
        };
        let taken = locks(Side::Good)
            .map(|it| (Side::Good, it.acquisition, Usage::Acquires(Resource::Lock)));
        let awaited = self
            .effects
            .good
            .synchronisations
            .iter()
            .map(|&it| (Side::Good, it, Usage::Synchronises));
        let released =
            locks(Side::Bad).map(|it| (Side::Bad, it.release, Usage::Releases(Resource::Lock)));
        let is_changed = |&(handle, _): &(Handle, Usage)| {
            let Some(own) = self.position(handle) else { return false };
            let earlier = (own.event.saturating_sub(WRAPPER_EVENTS)..own.event)
                .map(|event| Position { event, ..own });
            let mut callers = earlier
                .filter(|&it| self.depth(handle.side, it) < self.depth(handle.side, own))
                .rev();
            self.is_changed(handle.side, own)
                || callers.next().is_some_and(|it| self.is_changed(handle.side, it))
        };
        taken
            .chain(awaited)
            .chain(released)
            .map(|(side, id, usage)| (Handle { side, id }, usage))
            .filter(is_changed)
            .collect()
    }

    /// Follows all dependences of the failing run back to an access, which comes last in its race, and
    /// says how the symptom depends on that.
    fn nearest_race(&self, symptom: &Symptom, races: &[&Race]) -> Option<(Race, Link)> {
        let mut accesses = FxHashMap::default();
        for &race in races {
            let turned = match race[..] {
                [
                    (first, Usage::Shares { is_write, variable, .. }),
                    (last, Usage::Shares { is_write: writes, variable: own, .. }),
                ] => {
                    let clash = Some(Clash::Unordered { other: self.position(bad(last))?.stream });
                    Some(vec![
                        (last, Usage::Shares { is_write: writes, variable: own, clash: None }),
                        (first, Usage::Shares { is_write, variable, clash }),
                    ])
                }
                _ => None,
            };
            for race in [race.clone()].into_iter().chain(turned) {
                accesses.entry(self.position(bad(race.last()?.0))?).or_insert(race);
            }
        }
        let starts = symptom.starts().into_iter().filter(|own| own.side == Side::Bad);
        let limit = if accesses.is_empty() { 0 } else { VISIT_LIMIT };
        let mut causes = self.ancestry(starts, |_| true).take(limit);
        causes.find_map(|(cause, link)| Some((accesses.remove(&cause.position())?, link)))
    }
}
