//! The effects: the first difference, and the few places that every way from there goes through.

use whybroke_schemas::facts::{Deed, Doer, Fact};
use whybroke_schemas::findings::StepRole;
use whybroke_schemas::strands::Visibility;

use super::teller::Teller;
use crate::slice::Part;

/// The most statements of the path that are looked at.
const FOLDED_LIMIT: usize = 24;

impl Teller<'_> {
    pub(super) fn add_effects(&mut self) -> Option<()> {
        let mut path = Vec::from_iter(self.route.onward(self.route.end?));
        let is_symptom = |own: &mut usize| {
            self.ending.as_ref().is_some_and(|end| self.share_line(self.vertex(*own), end))
        };
        while path.pop_if(is_symptom).is_some() {}
        path.retain(|&own| self.is_statement(self.vertex(own)));
        // With no changed code on it, the chain starts at its first statement.
        if let Some(&first) = path.first().filter(|_| self.route.root.is_none()) {
            self.add(first, Visibility::Always);
        }
        // With no symptom, the chain ends at the last difference.
        if let Some(&last) = path.last().filter(|_| self.ending.is_none()) {
            self.add(last, Visibility::Always);
        }
        for member in path.into_iter().take(FOLDED_LIMIT) {
            let Some(index) = self.add(member, Visibility::Optional) else { continue };
            let is_past_onset = self.route.onset.is_some_and(|onset| member <= onset);
            if is_past_onset && self.strand.onset.is_none() {
                self.strand.onset = Some(index);
                self.add(member, Visibility::Always);
            } else if self.step(index).role != StepRole::Change && self.strand.onset != Some(index)
            {
                self.add(member, Visibility::Folded);
                let is_new = self.route.members[member].part == Part::Dominator
                    && !self.only_carries(member, index);
                self.strand.effects.extend(is_new.then_some(index));
            }
        }
        self.add_onset_remedies()
    }

    /// Whether it is a copy, or something that one run does for an earlier reason.
    fn only_carries(&mut self, member: usize, candidate: u32) -> bool {
        let Fact::Observed { deed, doer, .. } = &self.step(candidate).fact else { return true };
        matches!(deed, Deed::Call(_))
            || *doer != Doer::Both
            || self.copies(member)[1..].iter().any(|&own| self.is_statement(self.vertex(own)))
    }

    /// The first difference may be only an operand of its step. To undo that tests the call all the same.
    fn add_onset_remedies(&mut self) -> Option<()> {
        let onset = self.vertex(self.route.onset?).clone();
        let index = self.strand.onset.or(self.strand.symptom)?;
        self.share_line(self.told(index)?, &onset).then_some(())?;
        let step = &mut self.strand.candidates[index as usize].step;
        if step.remedies.is_empty() {
            step.remedies = self.values.remedies(&onset);
        }
        self.strand.onset = Some(index);
        Some(())
    }
}
