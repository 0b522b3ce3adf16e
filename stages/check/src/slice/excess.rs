//! The symptom of a test that has become slower: the call or the test that runs most often for nothing.

use rustc_hash::FxHashMap;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::points::Point;
use whybroke_schemas::points::{PointKind, Role};
use whybroke_schemas::trace::dependences::{NodeId, Position};

use super::{Sign, Symptom};
use crate::runs::Runs;

/// A point must run so many times as often. Less may come from where the traces were cut.
const LEAST_GROWTH: f64 = 1.25;
/// So must its function, by at least this share of all events.
const LEAST_SHARE: f64 = 0.05;
/// How far back a value is looked for, from which the nodes of an event are found.
const REACH: u32 = 64;

impl Runs<'_> {
    pub(super) fn excess(&self) -> Option<Symptom> {
        let is_partial = Side::BOTH.iter().any(|&it| self.traced[it].run().end.truncated);
        let hits = Sides::from_fn(|side| self.comparable_hits(side));
        let counts = |point: u32| Sides {
            bad: hits.bad[point as usize],
            good: self.matching.partner(Side::Bad, point).map_or(0, |it| hits.good[it as usize]),
        };
        // A line that has changed has no count in the other run, but its function has.
        let totals = Sides::from_fn(|side| {
            let (points, mut totals) = (self.points[side], FxHashMap::<&str, u64>::default());
            for (point, hits) in points.points.iter().zip(&hits[side]) {
                *totals.entry(&points.function_of(point).name).or_default() += hits;
            }
            totals
        });
        let least = LEAST_SHARE * hits.bad.iter().sum::<u64>() as f64;
        let has_grown = |point: &Point| {
            let name = &self.points.bad.function_of(point).name[..];
            let Sides { good, bad } =
                Sides::from_fn(|side| totals[side].get(name).map_or(0.0, |&it| it as f64));
            bad >= LEAST_GROWTH * good && bad - good >= least
        };
        // A call tells more than the loop around it, or the test within it.
        let worth = |point: u32| {
            let (own, Sides { good, bad }) =
                (&self.points.bad.points[point as usize], counts(point));
            let weight = match own.kind {
                PointKind::Entry | PointKind::LibraryCall(_) => 3,
                _ if own.variables.iter().any(|it| it.role == Role::Test) => 2,
                _ => 1,
            };
            if bad as f64 >= LEAST_GROWTH * good as f64 && has_grown(own) {
                weight * (bad - good)
            } else {
                0
            }
        };
        let point = (0..hits.bad.len() as u32)
            .rev()
            .max_by_key(|&it| worth(it))
            .filter(|&it| worth(it) > 0)?;
        let visits = (0..).zip(&self.trails.bad).flat_map(|(stream, trail)| {
            (0..)
                .zip(&trail.points)
                .filter(|it| *it.1 == point)
                .map(move |(event, _)| Position { stream, event })
        });
        // The first and the last may be special.
        let extra = Vec::from_iter(visits.filter(|&it| self.aligned(Side::Bad, it).is_none()));
        let node = self.node_at(*extra.get(extra.len() / 2)?)?;
        Some(Symptom::at(Sign::Excess { counts: counts(point), is_partial }, Side::Bad, node))
    }

    /// How often each point is visited, up to where the other run's trace is cut.
    fn comparable_hits(&self, side: Side) -> Vec<u64> {
        let mut hits = vec![0; self.points[side].points.len()];
        let is_cut = side == Side::Good && self.traced.bad.run().end.truncated;
        for (stream, trail) in (0..).zip(&self.trails[side]) {
            let last = self.anchor(side, Position { stream, event: u32::MAX }).filter(|_| is_cut);
            let end = last.map_or(trail.points.len(), |it| it[side].event as usize + 1);
            trail.points[..end].iter().for_each(|&it| hits[it as usize] += 1);
        }
        hits
    }

    /// The test of an event of the failing run, or else its first node.
    pub(super) fn node_at(&self, position: Position) -> Option<NodeId> {
        let graph = &self.graphs.bad;
        let is_test = |&(_, id): &(u16, NodeId)| {
            graph.node(id).is_some_and(|it| self.is_test(Side::Bad, &it))
        };
        graph.values_at(position).into_iter().find(is_test).map(|it| it.1).or_else(|| {
            let mut earlier = (position.event.saturating_sub(REACH)..=position.event).rev();
            let start = earlier.find_map(|event| {
                graph.values_at(Position { event, ..position }).first().map(|it| it.1)
            })?;
            let is_there =
                |it: Position| it.stream == position.stream && it.event >= position.event;
            graph.nodes_from(start).take(1 << 12).find(|it| is_there(it.1.position)).map(|it| it.0)
        })
    }
}
