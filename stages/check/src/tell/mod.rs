//! Tells each route in the same parts: the symptom, the change as it ran, its origins and its effects.

mod change;
mod copies;
mod effects;
mod facts;
mod lines;
mod listings;
mod loops;
mod omissions;
mod operands;
mod origins;
mod places;
mod pointers;
mod stale;
mod steps;
mod teller;
pub(crate) mod values;
mod ways;

use anyhow::Result;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::findings::{Chain, Flaw};
use whybroke_schemas::measures::Regression;
use whybroke_schemas::strands::Strand;

use self::teller::Teller;
use self::values::Values;
use crate::models::Judge;
use crate::runs::Runs;
use crate::slice::{Member, Part, Route, Slice, Symptom};

impl Runs<'_> {
    /// `chain` with its strands and differences. It has no steps until those are chosen.
    pub(crate) fn tell(&self, chain: Chain, judge: &Judge) -> Result<Chain> {
        let (extents, complaint) =
            (Sides::from_fn(|side| &self.traced[side].run().extent), self.complaint());
        let Slice { symptom, routes, tail } = self.slice(complaint.as_ref());
        let heads = tail.iter().filter(|_| symptom.is_some()).flat_map(|_| self.heads());
        let heads = Vec::from_iter(heads);
        let (mut strands, differences) = Values::settle(self, |values| {
            let strand = |route: &Route, symptom: Option<&Symptom>| {
                let flaw = self.flaw(route, symptom);
                let is_own = route.start == routes[0].start;
                Strand { flaw, ..Teller::new(values, judge, route.clone()).strand(symptom, is_own) }
            };
            let whole = routes.iter().filter(|route| route.root.is_some() || heads.is_empty());
            let mut strands = Vec::from_iter(whole.map(|route| strand(route, symptom.as_ref())));
            for (head, tail) in heads.iter().zip(tail.iter().cycle()) {
                strands.push(bridged(strand(head, None), strand(tail, symptom.as_ref())));
            }
            // A call that only carries what comes from before its window tells less than a bridge.
            strands.sort_by_key(|strand| strand.is_carrier && !heads.is_empty());
            (strands, values.differences())
        })?;
        strands.retain(|strand| !strand.candidates.is_empty());
        // No forced value is known to make a run cheaper.
        if self.effects.bad.regression == Regression::Slower {
            let all = strands.iter_mut().flat_map(|strand| &mut strand.candidates);
            all.for_each(|candidate| candidate.step.remedies.clear());
        }
        let mut cut = Side::BOTH.into_iter().filter(|&side| self.is_cut_short(side));
        Ok(Chain {
            strands,
            differences,
            complaint,
            pinned: Sides::from_fn(|side| extents[side].is_pinned),
            has_windows: extents.bad.windows.is_some(),
            limit: cut.find_map(|side| extents[side].limit),
            inherited: tail.map(|tail| self.watches(&tail)).unwrap_or_default(),
            ..chain
        })
    }

    fn flaw(&self, route: &Route, symptom: Option<&Symptom>) -> Option<Flaw> {
        let is_garbage = |Member { vertex, part, .. }: &Member| {
            let passing = match vertex.side() {
                Side::Good => Some(vertex.clone()),
                Side::Bad => self.partner(Side::Bad, &vertex.node).and_then(|own| self.vertex(own)),
            };
            *part != Part::Inner && passing.is_some_and(|own| own.is_unwritten())
        };
        if route.members.iter().any(is_garbage) {
            Some(Flaw::UnsoundTwin)
        } else if route.root.is_none() {
            Some(Flaw::Unrooted)
        } else {
            symptom.is_none_or(|symptom| !symptom.is_judged).then_some(Flaw::Unanchored)
        }
    }
}

/// One strand of two, with a gap between them that only a rerun can bridge.
fn bridged(mut head: Strand, tail: Strand) -> Strand {
    let offset = head.candidates.len() as u32;
    let past_gap = tail.onset.or(tail.symptom).map(|index| index + offset);
    for mut candidate in tail.candidates {
        candidate
            .effect
            .iter_mut()
            .chain(&mut candidate.origin)
            .for_each(|(index, _)| *index += offset);
        // Undoing a step past the gap would prove nothing of those before it.
        candidate.step.remedies.clear();
        head.candidates.push(candidate);
    }
    Strand { past_gap, symptom: tail.symptom.map(|index| index + offset), flaw: None, ..head }
}
