//! Folds a step into another that tells the same.

use whybroke_schemas::complaints::Source;
use whybroke_schemas::facts::{Deed, Doer, Fact, Operand};
use whybroke_schemas::findings::Finding;
use whybroke_schemas::points::PointKind;

use super::choice::{Candidate, subject};
use crate::runs::Runs;
use crate::slice::{Member, Part, Slice};

impl Runs<'_> {
    /// A call that the trunk goes into and returns from only carries a difference, unless it holds
    /// changed code. Its result stands for it.
    pub(super) fn fold_helpers(&self, slice: &Slice, candidates: &mut [Candidate]) {
        let trunk =
            Vec::from_iter(slice.members.iter().enumerate().filter(|it| it.1.part == Part::Trunk));
        let event = |it: &Member| self.failing_position(it.handle.side, it.node.position);
        let results = candidates
            .iter()
            .map(|it| it.member)
            .filter(|&it| slice.members[it].part == Part::Trunk);
        let mut folded = Vec::new();
        for index in results {
            let (side, position) =
                (slice.members[index].handle.side, slice.members[index].node.position);
            let call = self
                .point(side, position)
                .filter(|it| it.kind == PointKind::Returned)
                .and_then(|_| self.earlier(side, position).next());
            let Some(call) = call.and_then(|it| self.failing_position(side, it)) else { continue };
            let causes = &trunk[trunk.partition_point(|it| it.0 <= index)..];
            let inner = causes
                .iter()
                .take_while(|it| {
                    event(it.1).is_some_and(|it| it.stream == call.stream && it.event > call.event)
                })
                .count();
            if inner < causes.len()
                && !causes[..inner]
                    .iter()
                    .any(|it| self.is_changed(it.1.handle.side, it.1.node.position))
            {
                folded.push(index + 1..causes[inner].0);
            }
        }
        for own in candidates.iter_mut().filter(|it| slice.members[it.member].part == Part::Trunk) {
            own.worth -= if folded.iter().any(|it| it.contains(&own.member)) { 5 } else { 0 };
        }
    }

    /// The symptom's own step shows what its statement reads, and the result of `main`.
    pub(super) fn fold_into(
        &self,
        ending: &mut Finding,
        slice: &Slice,
        candidates: &mut [Candidate],
    ) {
        let Fact::Observed { deed: symptom, operands, .. } = &mut ending.fact else { return };
        for own in candidates.iter_mut().rev().filter(|it| it.worth > 0) {
            let member = &slice.members[own.member];
            let place = self.place(
                member.handle.side,
                self.statement(member.handle.side, member.node.position),
            );
            match (&own.fact, &symptom) {
                _ if member.part != Part::Trunk
                    || self.is_in_change(member)
                    || place.as_ref() != Some(&ending.place) =>
                {
                    break;
                }
                (
                    Fact::Observed {
                        deed: Deed::Read(read) | Deed::Return { result: read, .. },
                        operands: own,
                        ..
                    },
                    _,
                ) if own.is_empty() && operands.iter().any(|it| it.values == read.values) => {}
                (
                    Fact::Observed { deed: Deed::Return { .. }, operands: own, .. },
                    Deed::End { .. },
                ) => operands.clone_from(own),
                (
                    Fact::Observed { deed: Deed::Branch { .. }, operands: own, .. },
                    Deed::Complain(it),
                ) if it.source == Source::Assertion => operands.clone_from(own),
                (_, Deed::Complain(it)) if it.source == Source::Check => {}
                _ => break,
            }
            own.worth = 0;
        }
    }

    /// Whether the next step, on the same line, shows this one's value too.
    pub(super) fn is_told_by(&self, slice: &Slice, own: &Candidate, next: &Candidate) -> bool {
        let Fact::Observed { deed, operands, .. } = &next.fact else { return false };
        let line = |it: &Candidate| {
            let member = &slice.members[it.member];
            self.place(member.handle.side, self.statement(member.handle.side, member.node.position))
        };
        // Of the clauses of one condition, those that have come out as the last one has are its reasons.
        if let (
            Fact::Observed {
                deed: Deed::Branch { clause: Some(clause), ways },
                doer: Doer::Failing { .. },
                ..
            },
            Deed::Branch { clause: Some(last), .. },
        ) = (&own.fact, deed)
        {
            return ways.bad.is_none() && clause.1 != last.1;
        }
        let is_same_test = |deed: &Deed| {
            matches!(
                (&own.fact, deed),
                (
                    Fact::Observed { deed: Deed::Branch { clause: None, .. }, .. },
                    Deed::Branch { .. }
                )
            )
        };
        let is_input = matches!(
            own.fact,
            Fact::Observed {
                deed: Deed::Read(_) | Deed::Return { .. } | Deed::Receive { .. } | Deed::Call(_),
                ..
            }
        );
        let is_shown = |value: &Operand| {
            operands.iter().chain(subject(&next.fact)).any(|it| it.values == value.values)
        };
        (is_same_test(deed) || is_input && subject(&own.fact).is_some_and(is_shown))
            && line(own) == line(next)
    }
}
