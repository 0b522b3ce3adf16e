//! The effects: the first difference, and the few places that every way from there goes through.

use whybroke_schemas::facts::{Deed, Doer, Fact};
use whybroke_schemas::findings::StepRole;
use whybroke_schemas::strands::Visibility;

use super::teller::Teller;
use crate::slice::Member;

/// The most statements of the path that are looked at.
const FOLDED_LIMIT: usize = 24;

impl<'r> Teller<'_, 'r> {
    pub(super) fn add_effects(&mut self) -> Option<()> {
        let (route, ending) = (self.route, self.ending().map(|ending| ending.vertex));
        let mut path = Vec::from_iter(route.path.iter().enumerate());
        while path.pop_if(|(_, own)| ending.is_some_and(|end| own.shares_line(end))).is_some() {}
        path.retain(|(_, own)| own.is_statement());
        // With no changed code the chain starts at its first statement, and with no symptom it ends at its last.
        let first = path.first().filter(|_| route.root.is_none());
        for (_, member) in first.into_iter().chain(path.last().filter(|_| ending.is_none())) {
            self.add(member, Visibility::Always);
        }
        let onset = route.path.iter().position(|own| Some(own) == route.onset.as_ref());
        for (place, member) in path.into_iter().take(FOLDED_LIMIT) {
            let Some(index) = self.add(member, Visibility::Optional) else { continue };
            if onset.is_some_and(|onset| place >= onset) && self.strand.onset.is_none() {
                self.strand.onset = self.add(member, Visibility::Folded);
            } else if self.step(index).role != StepRole::Change && self.strand.onset != Some(index)
            {
                self.add(member, Visibility::Folded);
                let is_new = member.is_dominator && !only_carries(member, &self.step(index).fact);
                self.strand.effects.extend(is_new.then_some(index));
            }
        }
        // The first difference may be only an operand of its step. To undo that tests the call all the same.
        let (onset, index) = route.onset.as_ref().zip(self.strand.onset.or(self.strand.symptom))?;
        self.members[index as usize].shares_line(onset.vertex).then_some(())?;
        self.strand.onset = Some(index);
        self.step(index).remedies.is_empty().then(|| self.step(index).remedies = onset.remedies())
    }
}

/// Whether it is a copy, or something that one run does for an earlier reason.
fn only_carries(member: &Member, fact: &Fact) -> bool {
    let Fact::Observed { doer: Doer::Both, deed, .. } = fact else { return true };
    matches!(deed, Deed::Call(_)) || member.copies()[1..].iter().any(|own| own.is_statement())
}
