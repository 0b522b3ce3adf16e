//! The call in which changed code does harm, and all within it that its result depends on.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::facts::Link;
use whybroke_schemas::points::PointKind;
use whybroke_schemas::trace::dependences::Position;

use super::graph::{Graph, STATEMENT_SIZE, Vertex};
use super::{Part, Route};
use crate::runs::Runs;

/// How many events of a long call are looked at, on each side of the harm.
const REACH: u32 = 20_000;
/// The most vertices that are added within the call. A library's templates take most of them.
const INNER_LIMIT: usize = 20_000;
/// How many visits to one point are followed, so that a long loop does not use up that limit.
const ROUND_LIMIT: usize = 4;

/// The innermost call around an event that both runs make.
#[derive(Clone)]
pub(crate) struct Episode {
    /// The event in its own run, and in the other the last one that both have before it.
    pub centre: Sides<Option<Position>>,
    events: Sides<Range<Position>>,
}

impl Episode {
    pub(crate) fn events(&self, side: Side) -> impl Iterator<Item = Position> {
        let Range { start, end } = self.events[side];
        (start.event..end.event).map(move |event| Position { event, ..start })
    }

    pub(crate) fn holds(&self, vertex: &Vertex) -> bool {
        self.events[vertex.side()].contains(&vertex.position())
    }
}

impl Runs<'_> {
    /// Its first event in each run. The outermost call stands in, if no entry is aligned.
    pub(super) fn shared_call(&self, side: Side, event: Position) -> Sides<Option<Position>> {
        let mut entry = event;
        for inner in [event].into_iter().chain(self.callers(side, event)) {
            entry = self.entry(side, inner);
            if let Some(entries) = self.aligned(side, entry) {
                return Sides::from_fn(|own| Some(self.entry(own, entries[own])));
            }
        }
        let other = self.anchor(side, event).map(|both| both[side.other()]);
        let other = other.map(|event| self.entry(side.other(), event));
        Sides::from_fn(|own| if own == side { Some(entry) } else { other })
    }

    /// Whether a call of the failing run is made during another. Both are given by their entries.
    pub(super) fn is_within(&self, call: Option<Position>, outer: Option<Position>) -> bool {
        let callers = call.into_iter().flat_map(|own| self.callers(Side::Bad, own));
        callers.take(STATEMENT_SIZE).any(|own| Some(self.entry(Side::Bad, own)) == outer)
    }

    pub(super) fn episode(&self, root: &Vertex) -> Episode {
        let (side, event) = (root.side(), root.position());
        let (entry, anchor) = (self.shared_call(side, event), self.anchor(side, event));
        let centre =
            Sides::from_fn(|own| if own == side { Some(event) } else { Some(anchor?[own]) });
        let events = |side: Side| {
            let (entry, centre) = entry[side].zip(centre[side])?;
            let (at, depth) = (|event| Position { event, ..centre }, self.depth(side, entry));
            let has_left = |&event: &u32| {
                let is_entry =
                    self.point(side, at(event)).is_none_or(|own| own.kind == PointKind::Entry);
                self.depth(side, at(event)) < depth + u16::from(is_entry)
            };
            let last = centre.event + REACH;
            let end = (centre.event + 1..last).find(has_left).unwrap_or(last);
            Some(at(entry.event.max(centre.event.saturating_sub(REACH)))..at(end))
        };
        Episode { centre, events: Sides::from_fn(|side| events(side).unwrap_or_default()) }
    }
}

impl Route {
    /// Adds what its members in the episode depend on there, and the values that those take in from
    /// before it. What a value is made of counts as nearer than any test that has led to it.
    pub(super) fn go_inside(&mut self, graph: &Graph, episode: &Episode) {
        let (runs, limit) = (graph.runs, self.members.len() + INNER_LIMIT);
        let mut seen = FxHashSet::from_iter(self.members.iter().map(|own| own.vertex.handle));
        let mut rounds = FxHashMap::<_, FxHashSet<Position>>::default();
        let mut values = VecDeque::from_iter((0..self.members.len()).rev());
        let mut tests = VecDeque::new();
        while let Some(effect) = values.pop_front().or_else(|| tests.pop_front()) {
            let vertex = self.members[effect].vertex.clone();
            let (side, event) = (vertex.side(), vertex.position());
            let visits = rounds.entry((side, runs.point_at(side, event))).or_default();
            let is_followed = visits.len() < ROUND_LIMIT || visits.contains(&event);
            if !episode.holds(&vertex) || !is_followed || self.members.len() >= limit {
                continue;
            }
            visits.insert(event);
            self.inside.push(effect);
            let own = vertex.edges().filter_map(|(cause, link)| Some((runs.vertex(cause)?, link)));
            let compared = graph.causes(&vertex).into_iter().map(|edge| (edge.cause, edge.link));
            for (cause, link) in own.chain(compared).filter(|(own, _)| seen.insert(own.handle)) {
                let added = self.add(runs, Some(effect), cause, link, Part::Inner);
                if link < Link::Control { &mut values } else { &mut tests }.push_back(added);
            }
        }
    }
}
