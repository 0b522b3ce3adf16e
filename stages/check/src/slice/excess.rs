//! The symptom of a test that has become slower: the call or the test that runs most often for nothing.

use rustc_hash::FxHashMap;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::points::{PointKind, Role};

use super::{Sign, Symptom};
use crate::runs::Runs;

/// A point must run so many times as often. Less may come from where the traces were cut.
const LEAST_GROWTH: f64 = 1.25;
/// So must its function, by at least this share of all events.
const LEAST_SHARE: f64 = 0.05;

impl<'r> Runs<'r> {
    pub(super) fn excess(&'r self) -> Option<Symptom<'r>> {
        let hits = Sides::from_fn(|side| self.comparable_hits(side));
        let counts = |point: u32| Sides {
            bad: hits.bad[point as usize],
            good: self.matching.partner(Side::Bad, point).map_or(0, |own| hits.good[own as usize]),
        };
        // A line that has changed has no count in the other run, but its function has.
        let mut totals = FxHashMap::<&str, Sides<u64>>::default();
        for (side, points) in Side::BOTH.map(|side| (side, self.points[side])) {
            for (point, hits) in points.points.iter().zip(&hits[side]) {
                totals.entry(&points.function_of(point).name).or_default()[side] += hits;
            }
        }
        let least = LEAST_SHARE * hits.bad.iter().sum::<u64>() as f64;
        let growth = |Sides { good, bad }: Sides<u64>| {
            if bad as f64 >= LEAST_GROWTH * good as f64 { bad - good } else { 0 }
        };
        // A call tells more than the loop around it, or the test within it.
        let worth = |&index: &u32| {
            let point = &self.points.bad.points[index as usize];
            let total = totals[&self.points.bad.function_of(point).name[..]];
            let weight = match point.kind {
                _ if (growth(total) as f64) < least => 0,
                PointKind::Entry | PointKind::LibraryCall(_) => 3,
                _ if point.variables.iter().any(|variable| variable.role == Role::Test) => 2,
                _ => 1,
            };
            weight * growth(counts(index))
        };
        let point =
            (0..hits.bad.len() as u32).rev().max_by_key(worth).filter(|own| worth(own) > 0)?;
        let visits = self.events(Side::Bad).filter(|event| event.point_index() == point);
        let extra = Vec::from_iter(visits.filter(|event| !event.is_shared()));
        // The first and the last may be special.
        let visit = extra.get(extra.len() / 2)?;
        let vertex = visit.vertices().find(|own| own.is(Role::Test)).or(visit.first_vertex())?;
        let is_partial = Side::BOTH.iter().any(|&side| self.traced[side].run().end.truncated);
        Some(Symptom::at(Sign::Excess { counts: counts(point), is_partial }, vertex))
    }

    /// How often each point is visited, up to where the other run's trace is cut.
    fn comparable_hits(&'r self, side: Side) -> Vec<u64> {
        let mut hits = vec![0; self.points[side].points.len()];
        let is_cut = side == Side::Good && self.traced.bad.run().end.truncated;
        for (stream, trail) in (0..).zip(&self.trails[side]) {
            let last = self.alignment(side, stream).and_then(|(_, own)| own.anchor(side, u32::MAX));
            let end =
                last.filter(|_| is_cut).map_or(trail.points.len(), |own| own[side] as usize + 1);
            trail.points[..end].iter().for_each(|&point| hits[point as usize] += 1);
        }
        hits
    }
}
