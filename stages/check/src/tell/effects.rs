//! The effects: the first difference, and the few places that every way from there goes through.

use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::{Deed, Doer, Fact};
use whybroke_schemas::findings::StepRole;
use whybroke_schemas::strands::Visibility;

use super::teller::Teller;
use crate::runs::Standing;
use crate::slice::{Part, Vertex};

/// The most statements of the path that are looked at.
const FOLDED_LIMIT: usize = 24;

impl Teller<'_> {
    /// `ending` is the symptom, whose own step tells its line.
    pub(super) fn add_effects(&mut self, ending: Option<&Vertex>) -> Option<()> {
        let mut path = Vec::from_iter(self.route.onward(self.route.end?));
        let is_told =
            |own: &mut usize| ending.is_some_and(|end| self.share_line(self.vertex(*own), end));
        while path.pop_if(is_told).is_some() {}
        path.retain(|&own| self.is_statement(self.vertex(own)));
        // With no symptom, the chain ends at the last difference.
        if let Some(&last) = path.last().filter(|_| ending.is_none()) {
            self.add(last, Visibility::Always);
        }
        let (mut places, mut effects) = (Vec::new(), Vec::new());
        for member in path.into_iter().take(FOLDED_LIMIT) {
            let Some(index) = self.add(member, Visibility::Optional) else { continue };
            let place = self.call_of(self.vertex(member));
            let is_past_onset = self.route.onset.is_some_and(|onset| member <= onset);
            if is_past_onset && self.strand.onset.is_none() {
                self.strand.onset = Some(index);
                self.add(member, Visibility::Always);
                places.extend(self.decides(self.vertex(member)).then_some(place));
            } else if self.step(index).role != StepRole::Change && self.strand.onset != Some(index)
            {
                self.add(member, Visibility::Folded);
                let is_dominator = self.route.members[member].part == Part::Dominator;
                let is_own = self.vertex(member).side() == Side::Bad
                    && self.vertex(member).standing == Standing::Alone;
                if is_dominator
                    && (is_own || !places.contains(&place))
                    && !self.only_carries(member, index)
                {
                    places.push(place);
                    effects.push(index);
                }
            }
        }
        effects.sort_by_key(|&own| self.step(own).unusualness < whybroke_strands::UNUSUAL);
        // One is shown of those that both runs come to, and one of those that only one run does.
        let is_shared =
            |own: &u32| matches!(self.step(*own).fact, Fact::Observed { doer: Doer::Both, .. });
        let (shared, lone): (Vec<_>, Vec<_>) = effects.into_iter().partition(is_shared);
        for &own in shared.first().into_iter().chain(lone.first()) {
            self.strand.candidates[own as usize].visibility = Visibility::Always;
        }
        self.add_onset_remedies(ending)
    }

    /// Whether it is a copy, or a call that the run makes for an earlier reason.
    fn only_carries(&mut self, member: usize, candidate: u32) -> bool {
        matches!(self.step(candidate).fact, Fact::Observed { deed: Deed::Call(_), .. })
            || self.copies(member)[1..].iter().any(|&own| self.is_statement(self.vertex(own)))
    }

    /// The first difference may be only an operand of its step. To undo that tests the call all the same.
    fn add_onset_remedies(&mut self, ending: Option<&Vertex>) -> Option<()> {
        let onset = self.vertex(self.route.onset?).clone();
        let index = self.strand.onset.or(self.strand.symptom)?;
        let told = self.members.get(&index).map(|&member| self.vertex(member)).or(ending)?;
        self.share_line(told, &onset).then_some(())?;
        let step = &mut self.strand.candidates[index as usize].step;
        if step.remedies.is_empty() {
            step.remedies = self.values.remedies(&onset);
        }
        self.strand.onset = Some(index);
        Some(())
    }
}
