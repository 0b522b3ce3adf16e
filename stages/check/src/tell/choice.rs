//! Chooses the few members of a slice that are told.
//!
//! Each gets a worth by what it does. Changed code adds to that, and so does nearness to it. A step
//! loses by only copying a value, by having no value to show, by lying on a line that runs often,
//! and by lying in a call that the slice merely passes through.

use rustc_hash::FxHashMap;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::facts::{Datum, Deed, Doer, Fact, Link, Operand, Way};
use whybroke_schemas::points::Value;

use super::values::Values;
use crate::compare::Contrast;
use crate::runs::{Runs, Standing};
use crate::slice::{Member, Part, Slice};

/// A step that is worth less is folded into a link.
pub(super) const LEAST_WORTH: i32 = 4;
/// So many steps may be worth only that, and any more must be worth this.
pub(super) const PLAIN_STEPS: usize = 5;
pub(super) const GOOD_WORTH: i32 = 7;
/// What the first differences on the trunk gain, and what those after them lose.
const NEARNESS: [i32; 6] = [4, 3, 1, 0, 0, -1];
/// A line loses a point of worth for running so often, and another for the square of that.
const OFTEN: u32 = 20;
/// How many members one statement may take.
const STATEMENT_MEMBERS: usize = 12;
/// Of a longer slice, only so many places from each end are looked at.
const PLACE_LIMIT: usize = 300;

pub(super) struct Candidate {
    /// An index into the slice's members.
    pub member: usize,
    /// How often the slice comes by its place.
    pub count: u64,
    pub fact: Fact,
    pub worth: i32,
}

impl Runs<'_> {
    /// The notable members with their counts, the earliest first. A loop comes by the same places
    /// again and again; each stands once, where the trunk first comes to it.
    pub(super) fn places(&self, slice: &Slice) -> Vec<(usize, u64)> {
        let (mut places, mut known) = (Vec::<(usize, u64)>::new(), FxHashMap::default());
        let mut members =
            Vec::from_iter(slice.members.iter().enumerate().filter(|it| self.is_notable(it.1)));
        members.sort_by_key(|&(index, member)| match member.part {
            _ if member.usage.is_some() => (0, index),
            Part::Loop => (0, index),
            Part::Trunk => (1, usize::MAX - index),
            _ => (2, index),
        });
        let moment = |it: &Member| {
            self.aligned(it.handle.side, it.node.position).map_or(it.node.position, |it| it.bad)
        };
        for (index, member) in members {
            let (side, position) = (member.handle.side, member.node.position);
            let point = self
                .point_at(side, position)
                .map(|it| self.matching.key(side, it).ok_or((side, it)));
            let place = *known
                .entry((
                    point,
                    member.cell().map(|it| it.1),
                    member.standing == Standing::Alone,
                    member.part == Part::Operand,
                    member.usage.map(|_| member.handle),
                ))
                .or_insert(places.len());
            if place == places.len() {
                let hits = self
                    .point_at(side, position)
                    .filter(|_| member.part == Part::Loop)
                    .map_or(1, |it| self.hits[side][it as usize]);
                places.push((index, hits.into()));
            }
            let first = &slice.members[places[place].0];
            places[place].1 += u64::from(
                [first.part, member.part] == [Part::Trunk; 2] && moment(first) != moment(member),
            );
        }
        places.sort_by_key(|it| std::cmp::Reverse(it.0));
        if places.len() > 2 * PLACE_LIMIT {
            places.drain(PLACE_LIMIT..places.len() - PLACE_LIMIT);
        }
        places
    }

    /// `candidates` are in the order of [`Runs::places`].
    pub(super) fn weigh(&self, slice: &Slice, candidates: &mut [Candidate]) {
        for candidate in candidates.iter_mut() {
            candidate.worth = self.own_worth(&slice.members[candidate.member], &candidate.fact);
        }
        self.fold_helpers(slice, candidates);
        for index in (0..candidates.len()).rev() {
            let own = &candidates[index];
            let effects = std::iter::successors(slice.members[own.member].effect, |&it| {
                slice.members[it].effect
            });
            let next = effects.take(STATEMENT_MEMBERS).find_map(|effect| {
                candidates.iter().find(|it| it.member == effect && it.worth > 0)
            });
            if next.is_some_and(|next| self.is_told_by(slice, own, next)) {
                candidates[index].worth = 0;
            }
        }
        self.tell_some_change(slice, candidates);
        let (trunk, twigs): (Vec<_>, Vec<_>) = candidates
            .iter_mut()
            .filter(|it| it.worth > 0)
            .partition(|it| slice.members[it.member].part == Part::Trunk);
        // Within changed code, what is nearest to the wrong value counts most.
        let inner = twigs.into_iter().rev().filter(|it| {
            matches!(slice.members[it.member].part, Part::Making | Part::Decision)
                && it.worth >= LEAST_WORTH
        });
        (0..).zip(inner).for_each(|(distance, it)| it.worth -= distance);
        let (mut shown, mut told, mut texts) = (None, 0, Vec::new());
        for own in trunk {
            let values = subject(&own.fact).map(|it| it.values.clone());
            let is_paired = matches!(own.fact, Fact::Observed { doer: Doer::Both, .. });
            let is_carried = !matches!(
                own.fact,
                Fact::Observed { deed: Deed::Branch { .. } | Deed::Fill { .. }, .. }
            ) && wrong_texts(&own.fact).iter().any(|it| texts.contains(it));
            if (is_carried || values.is_some() && values == shown)
                && !self.is_in_change(&slice.members[own.member])
            {
                own.worth -= if is_lasting(&own.fact) { 1 } else { 4 };
            } else if is_paired || matches!(own.fact, Fact::Observed { deed: Deed::Write(_), .. }) {
                own.worth += NEARNESS[told.min(NEARNESS.len() - 1)];
            }
            if own.worth >= LEAST_WORTH {
                texts.extend(wrong_texts(&own.fact));
                (shown, told) = (values, told + usize::from(is_paired));
            }
        }
    }

    /// A changed line that shows no difference is told only for want of one that does. If it has no
    /// value to show either, as with the `return` of a lost guard, the test that led there stands for it.
    fn tell_some_change(&self, slice: &Slice, candidates: &mut [Candidate]) -> Option<()> {
        let member = |it: &Candidate| &slice.members[it.member];
        let mut changed =
            Vec::from_iter(candidates.iter_mut().filter(|it| self.is_in_change(member(it))));
        changed.iter().all(|it| it.worth <= 0).then_some(())?;
        let bare = changed.iter().position(|it| member(it).part == Part::Trunk)?;
        let test = changed.iter().position(|it| {
            member(it).effect == Some(changed[bare].member)
                && matches!(changed[bare].fact, Fact::Observed { deed: Deed::Compute, .. })
                && matches!(it.fact, Fact::Observed { deed: Deed::Branch { .. }, .. })
        });
        changed[test.unwrap_or(bare)].worth = 2 * LEAST_WORTH;
        Some(())
    }

    pub(super) fn is_in_change(&self, member: &Member) -> bool {
        self.is_changed(
            member.handle.side,
            self.statement(member.handle.side, member.node.position),
        )
    }

    fn own_worth(&self, member: &Member, fact: &Fact) -> i32 {
        let Fact::Observed { deed, operands, doer } = fact else { return 0 };
        let (is_changed, is_paired, is_trunk) =
            (self.is_in_change(member), *doer == Doer::Both, member.part == Part::Trunk);
        let is_passing = matches!(doer, Doer::Passing { .. });
        let worth = match (deed, member.part) {
            (Deed::Use { .. }, _) => return 16,
            (Deed::Jump { .. }, _) => return 10,
            (Deed::Read(it), Part::Trunk) if it.values.bad == Some(Datum::Unwritten) => return 7,
            (Deed::Start { .. }, _) if is_trunk => return 7,
            (_, Part::Operand) => return 0,
            (_, Part::Loop) => return 12,
            (_, Part::Origin) => return if member.link == Link::Omitted { 8 } else { 6 },
            // A comparison whose result is only a value.
            (Deed::Branch { .. }, _) if matches!(member.link, Link::Data | Link::Address) => {
                return 0;
            }
            (Deed::Branch { clause, .. }, _)
                if is_passing && !(is_changed && is_trunk && clause.is_some()) =>
            {
                return 0;
            }
            (Deed::Branch { .. }, Part::Decision) if member.link == Link::Omitted => 5,
            (Deed::Branch { .. } | Deed::Pass(_), _) if is_paired || is_changed => 6,
            (Deed::Branch { .. }, Part::Decision) => 4,
            (Deed::Write(_), _) if is_lasting(fact) && (is_trunk || is_changed) => 6,
            (Deed::Write(_) | Deed::Fill { .. } | Deed::Return { .. }, _)
                if is_paired && is_trunk =>
            {
                4
            }
            (Deed::Read(_) | Deed::Receive { .. }, _) if is_paired && is_trunk => 3,
            (Deed::Call(_), _) if is_paired && subject(fact).is_some() => 3,
            (Deed::Call(_), _) if is_paired => return 0,
            (Deed::Write(_), _) => 3,
            (Deed::Call(_), _) if is_trunk && (is_changed || is_passing) => 3,
            (Deed::Call(_), _) if is_trunk && member.link == Link::Data && operands.is_empty() => 4,
            (Deed::Return { .. }, _) if !is_passing => 2,
            _ => return 0,
        };
        let is_blank = |values: &Sides<Option<Datum>>| !super::facts::is_telling(values);
        let blankness = match deed {
            Deed::Branch { clause: None, .. } => {
                if operands.is_empty() {
                    6
                } else {
                    2
                }
            }
            Deed::Branch { ways, .. } => match ways.bad {
                Some(Way::Loops) if !is_paired && !is_trunk => 6,
                // All that follows a guard depends on it, so getting past one tells little.
                Some(Way::Skips(..))
                    if (member.part, member.link) == (Part::Decision, Link::Control) =>
                {
                    6
                }
                Some(Way::Loops | Way::EndsLoop) if is_paired && !is_changed => 2,
                _ => 0,
            },
            _ if self.is_wrong_pointer(member) && !is_passing => 0,
            _ if subject(fact).is_some_and(|it| is_blank(&it.values)) => {
                if is_lasting(fact) {
                    1
                } else {
                    4
                }
            }
            _ => 0,
        };
        // A string may be what a buffer held before.
        let is_doubtful =
            matches!(member.standing, Standing::Differs(Contrast::Text(_) | Contrast::Address));
        let hits = self
            .point_at(member.handle.side, member.node.position)
            .map_or(1, |it| self.hits[member.handle.side][it as usize]);
        let routine = if is_changed { 0 } else { (hits.max(1).ilog(OFTEN) as i32).min(2) };
        worth + 3 * i32::from(is_changed)
            - blankness
            - routine
            - i32::from(is_doubtful)
            - 3 * i32::from(is_passing && !is_trunk)
    }
}

/// The value that a fact is about.
pub(super) fn subject(fact: &Fact) -> Option<&Operand> {
    let Fact::Observed { deed, operands, .. } = fact else { return None };
    let differs = |Operand { values, .. }: &&Operand| {
        values.good.is_some()
            && values.bad != values.good
            && matches!(values.bad, Some(Datum::Text(_)))
    };
    match deed {
        Deed::Read(it)
        | Deed::Write(it)
        | Deed::Fill { written: it, .. }
        | Deed::Receive { parameter: it, .. }
        | Deed::Return { result: it, .. } => Some(it),
        Deed::Call(_) => operands.iter().find(differs),
        _ => None,
    }
}

/// The strings that differ, among all that a fact shows.
fn wrong_texts(fact: &Fact) -> Vec<Sides<Option<Datum>>> {
    let Fact::Observed { operands, .. } = fact else { return Vec::new() };
    let all = subject(fact).into_iter().chain(operands).map(|it| it.values.clone());
    all.filter(|it| matches!(it, Sides { bad: Some(Datum::Text(bad)), good: Some(Datum::Text(good)) } if bad != good)).collect()
}

/// Whether it writes a field, whose value may be found much later.
fn is_lasting(fact: &Fact) -> bool {
    matches!(fact, Fact::Observed { deed: Deed::Write(it), .. } if it.name.contains(['>', '.']))
}

impl Values<'_> {
    /// Of the places that a value of the crashing statement has come through unchanged, the first is told.
    pub(super) fn weigh_sources(&self, slice: &Slice, candidates: &mut [Candidate]) {
        let bits = |member: &Member| match self.value(Side::Bad, member.cell()?)? {
            // A conversion to or from an unsigned type is still a copy.
            Value::Integer(number) => Some(Some(*number as u32)),
            Value::Null => Some(None),
            _ => None,
        };
        let mut told = Vec::new();
        for index in 0..candidates.len() {
            let (own, member) = (&candidates[index], &slice.members[candidates[index].member]);
            let way = std::iter::successors(Some(own.member), |&it| slice.members[it].effect);
            let operand = way
                .filter(|&it| slice.members[it].cell().is_some())
                .last()
                .filter(|&it| it != own.member);
            let is_source = member.part == Part::Operand
                && !matches!(own.fact, Fact::Observed { deed: Deed::Read(_), .. });
            if let Some(operand) = operand.filter(|&it| {
                is_source
                    && !told.contains(&it)
                    && bits(member).is_some()
                    && bits(member) == bits(&slice.members[it])
            }) {
                told.push(operand);
                let is_known = candidates.iter().any(|it| {
                    it.worth >= LEAST_WORTH && slice.members[it.member].handle == member.handle
                });
                // An index that its own function has counted up is no news.
                let is_near = self
                    .runs
                    .depth(Side::Bad, self.runs.statement(Side::Bad, member.node.position))
                    == self.runs.depth(Side::Bad, slice.members[operand].node.position)
                    && bits(member) != Some(None);
                candidates[index].worth = if is_known || is_near { 0 } else { 8 };
            }
        }
    }
}
