//! Tells each route in the same parts: the symptom, the change as it ran, its origins and its effects.

mod change;
mod copies;
mod effects;
mod facts;
mod kinds;
mod lines;
mod listings;
mod omissions;
mod operands;
mod origins;
mod pointers;
mod remedies;
mod stale;
mod steps;
mod teller;
mod values;
mod ways;

use anyhow::Result;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::findings::{Chain, Flaw};
use whybroke_schemas::measures::Regression;
use whybroke_schemas::strands::{Strand, Visibility};

use self::teller::Teller;
use crate::graph::Vertex;
use crate::models::Judge;
use crate::runs::Runs;
use crate::slice::{Route, Slice, Symptom};

impl<'r> Runs<'r> {
    /// `chain` with its strands and differences. It has no steps until those are chosen.
    pub(crate) fn tell(&'r self, chain: Chain, judge: &'r Judge) -> Result<Chain> {
        let complaint = self.complaint();
        let Slice { symptom, routes, tail } = self.slice(complaint.as_ref());
        let heads = if tail.is_some() && symptom.is_some() { self.heads() } else { Vec::new() };
        let strand = |route: &Route<'r>, symptom: Option<&Symptom<'r>>| {
            let teller = Teller::new(judge, route, route.start == routes[0].start);
            Strand { flaw: flaw(route, symptom), ..teller.strand(symptom) }
        };
        let (mut strands, differences) = self.with_values(|| {
            let whole = routes.iter().filter(|route| route.root.is_some() || heads.is_empty());
            let mut strands = Vec::from_iter(whole.map(|route| strand(route, symptom.as_ref())));
            for (head, tail) in heads.iter().zip(tail.iter().cycle()) {
                strands.push(bridged(strand(head, None), strand(tail, symptom.as_ref())));
            }
            (strands, self.differing_places())
        })?;
        // A call that only carries what comes from before its window tells less than a bridge.
        strands.sort_by_key(|strand| strand.is_carrier && !heads.is_empty());
        strands.retain(|strand| !strand.candidates.is_empty());
        // No forced value is known to make a run cheaper.
        if self.effects.bad.regression == Regression::Slower {
            let all = strands.iter_mut().flat_map(|strand| &mut strand.candidates);
            all.for_each(|candidate| candidate.step.remedies.clear());
        }
        let extents = self.traced.map(|traced| &traced.run().extent);
        let mut cut = Side::BOTH.into_iter().filter(|&side| self.is_cut_short(side));
        Ok(Chain {
            strands,
            differences,
            complaint,
            pinned: extents.map(|extent| extent.is_pinned),
            has_windows: extents.bad.windows.is_some(),
            limit: cut.find_map(|side| extents[side].limit),
            inherited: Sides::from_fn(|side| tail.as_ref()?.onset.as_ref()?.in_run(side)?.watch()),
            ..chain
        })
    }
}

fn flaw(route: &Route, symptom: Option<&Symptom>) -> Option<Flaw> {
    if route.path.iter().filter_map(|own| own.in_run(Side::Good)).any(Vertex::is_unwritten) {
        Some(Flaw::UnsoundTwin)
    } else if route.root.is_none() {
        Some(Flaw::Unrooted)
    } else {
        symptom.is_none_or(|symptom| !symptom.is_judged).then_some(Flaw::Unanchored)
    }
}

/// One strand of two, with a gap between them that only a rerun can bridge.
fn bridged(mut head: Strand, mut tail: Strand) -> Strand {
    tail.onset
        .iter()
        .for_each(|&own| tail.candidates[own as usize].visibility = Visibility::Always);
    let offset = head.candidates.len() as u32;
    for mut candidate in tail.candidates {
        let others = candidate.effect.iter_mut().chain(&mut candidate.origin);
        others.for_each(|(index, _)| *index += offset);
        // Undoing a step past the gap would prove nothing of those before it.
        candidate.step.remedies.clear();
        head.candidates.push(candidate);
    }
    let past_gap = tail.onset.or(tail.symptom).map(|index| index + offset);
    Strand { past_gap, symptom: tail.symptom.map(|index| index + offset), flaw: None, ..head }
}
