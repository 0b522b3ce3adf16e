//! Finds a race that the symptom depends on, and the synchronisation that the passing run has in its place.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::{Clash, Link, Resource, Usage};
use whybroke_schemas::trace::dependences::{Dependence, NONE, NodeId, Position};
use whybroke_schemas::trace::effects::Race;

use super::hop::Path;
use super::misuses::bad;
use super::{Part, Slice, Symptom};
use crate::runs::{Handle, Runs};

/// The most nodes that are followed back from the symptom.
const VISIT_LIMIT: usize = 2_000_000;
/// A call counts as changed if changed code has led to it within so many events, as through a wrapper.
const WRAPPER_EVENTS: u32 = 8;

impl Runs<'_> {
    /// Without a symptom, that of any race. It is rooted if changed code holds an access or a
    /// synchronisation.
    pub(crate) fn race_slice(&self, symptom: Option<&Symptom>) -> Option<Slice> {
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
        let (race, path) = match symptom {
            Some(symptom) => self.nearest_race(symptom, &races)?,
            None => ((*races.first()?).clone(), Path::new()),
        };
        let mut slice = Slice::default();
        let mut effect = self.attach(&mut slice, None, &path, Part::Trunk);
        // The access itself takes the place of its value.
        let mut link = Link::Data;
        if let Some(last) = slice.members.pop_if(|_| path.len() > 1) {
            (effect, link) = (last.effect, last.link);
        }
        let (last, earlier) = race.split_last()?;
        let own = self.add_access(&mut slice, effect, last, link, Part::Trunk)?;
        let (rival, check) = earlier.split_last()?;
        let rival = self.add_access(&mut slice, Some(own), rival, Link::Thread, Part::Trunk)?;
        check.iter().for_each(|it| {
            _ = self.add_access(&mut slice, Some(own), it, Link::Data, Part::Resource)
        });
        // The nearest in the thread of the last access.
        let clash = slice.members[own].node.position;
        let nearness = |&(handle, _): &(Handle, Usage)| {
            let position =
                self.position(handle).and_then(|it| self.failing_position(handle.side, it));
            (
                handle.side,
                position
                    .filter(|it| it.stream == clash.stream)
                    .map_or(u32::MAX, |it| it.event.abs_diff(clash.event)),
            )
        };
        let lock = || race.iter().find_map(|it| self.omitted_lock(self.position(bad(it.0))?));
        if let Some((handle, usage)) = orders.into_iter().min_by_key(nearness).or_else(lock) {
            let order = self.add(&mut slice, Some(rival), handle, Link::Omitted, Part::Trunk)?;
            (slice.members[order].usage, slice.is_rooted) = (Some(usage), true);
        }
        Some(slice)
    }

    fn add_access(
        &self,
        slice: &mut Slice,
        effect: Option<usize>,
        &(id, usage): &(NodeId, Usage),
        link: Link,
        part: Part,
    ) -> Option<usize> {
        let (position, Usage::Shares { variable, .. }) = (self.position(bad(id))?, usage) else {
            return None;
        };
        let value = variable.and_then(|it| self.value_node(Side::Bad, (position, it)));
        let own = self.add(slice, effect, value.unwrap_or(bad(id)), link, part)?;
        slice.members[own].usage = Some(usage);
        slice.is_rooted |= self.is_changed(Side::Bad, position);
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

    /// Follows all dependences of the failing run back to an access. That one comes last in its race.
    fn nearest_race(&self, symptom: &Symptom, races: &[&Race]) -> Option<(Race, Path)> {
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
        let starts = symptom.before.iter().filter(|it| it.side == Side::Bad).map(|it| it.id);
        let mut open = VecDeque::from_iter(
            symptom.nodes.bad.into_iter().chain(starts).filter(|_| !accesses.is_empty()),
        );
        let mut reached = FxHashMap::from_iter(open.iter().map(|&it| (it, (NONE, Link::Data))));
        while let Some(id) = open.pop_front().filter(|_| reached.len() < VISIT_LIMIT) {
            let Some(node) = self.node(bad(id)) else { continue };
            if let Some(race) = accesses.remove(&node.position) {
                let back = std::iter::successors(Some(id), |it| {
                    Some(reached[it].0).filter(|&it| it != NONE)
                });
                let mut path = Vec::from_iter(back.map(|it| (bad(it), reached[&it].1)));
                path.reverse();
                return Some((race, path));
            }
            let link = |kind| match kind {
                Dependence::Data => Link::Data,
                Dependence::Address | Dependence::Target => Link::Address,
                Dependence::Omitted => Link::Omitted,
            };
            for (link, input) in node
                .inputs
                .iter()
                .map(|it| (link(it.0), it.1))
                .chain([(Link::Control, node.control)])
            {
                reached.entry(input).or_insert_with(|| {
                    open.push_back(input);
                    (id, link)
                });
            }
        }
        None
    }
}
