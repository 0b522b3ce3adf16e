//! Chooses the few members of a slice that are told.
//!
//! Each gets a worth by what it does. Changed code adds to that, and so does nearness to it. A step
//! loses by only copying a value, by having no value to show, and by lying in a call that the slice
//! merely passes through.

use rustc_hash::FxHashMap;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::facts::{Datum, Deed, Doer, Fact, Link, Operand};
use whybroke_schemas::points::PointKind;
use whybroke_schemas::trace::dependences::Position;

use crate::compare::Contrast;
use crate::runs::{Runs, Standing};
use crate::slice::{Member, Part, Slice};

/// A step that is worth less is folded into a link.
pub(super) const LEAST_WORTH: i32 = 4;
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
        let (trunk, twigs): (Vec<_>, Vec<_>) = slice
            .members
            .iter()
            .enumerate()
            .filter(|it| self.is_notable(it.1))
            .partition(|it| it.1.part == Part::Trunk);
        let trunk_length = trunk.len();
        for (order, (index, member)) in trunk.into_iter().rev().chain(twigs).enumerate() {
            let (side, position) = (member.handle.side, member.node.position);
            let point = self
                .point_at(side, position)
                .map(|it| self.matching.key(side, it).ok_or((side, it)));
            let place = *known
                .entry((point, member.cell().map(|it| it.1), member.standing == Standing::Alone))
                .or_insert(places.len());
            if place == places.len() {
                places.push((index, 0));
            }
            let is_same_event =
                places[place].1 > 0 && slice.members[places[place].0].node.position == position;
            places[place].1 +=
                u64::from(!is_same_event && (order < trunk_length || places[place].1 == 0));
        }
        places.sort_by_key(|it| std::cmp::Reverse(it.0));
        if places.len() > 2 * PLACE_LIMIT {
            places.drain(PLACE_LIMIT..places.len() - PLACE_LIMIT);
        }
        places
    }

    /// `candidates` are in the order of [`Runs::places`].
    pub(super) fn weigh(&self, slice: &Slice, candidates: &mut [Candidate]) {
        let mut twigs = 0;
        for candidate in candidates.iter_mut().rev() {
            let member = &slice.members[candidate.member];
            candidate.worth = self.own_worth(member, &candidate.fact);
            // Within changed code, what is nearest to the wrong value counts most.
            if matches!(member.part, Part::Making | Part::Decision)
                && candidate.worth >= LEAST_WORTH
            {
                candidate.worth -= twigs;
                twigs += 1;
            }
        }
        let mut trunk = Vec::from_iter(
            candidates.iter_mut().filter(|it| slice.members[it.member].part == Part::Trunk),
        );
        self.fold_helpers(slice, &mut trunk);
        let (mut shown, mut told) = (None, 0);
        for index in 0..trunk.len() {
            let member = &slice.members[trunk[index].member];
            let is_operand = trunk.get(index + 1).is_some_and(|next| {
                self.is_operand_of(
                    &trunk[index].fact,
                    member,
                    &slice.members[next.member],
                    &next.fact,
                )
            });
            let values = subject(&trunk[index].fact).map(|it| it.values.clone());
            let own = &mut trunk[index];
            if is_operand {
                own.worth = 0;
            } else if values.is_some() && values == shown {
                own.worth -= if is_lasting(&own.fact) { 2 } else { 5 };
            } else if own.worth > 0 {
                own.worth += [4, 2, 1].get(told).unwrap_or(&0) - i32::from(told > 8);
            }
            if own.worth >= LEAST_WORTH {
                (shown, told) = (values, told + 1);
            }
        }
    }

    fn own_worth(&self, member: &Member, fact: &Fact) -> i32 {
        let Fact::Observed { deed, operands, doer } = fact else { return 0 };
        let is_changed = self.is_changed(
            member.handle.side,
            self.statement(member.handle.side, member.node.position),
        );
        let is_paired = *doer == Doer::Both;
        let worth = match deed {
            Deed::Jump { .. } | Deed::Start { .. } => 10,
            _ if member.part == Part::Origin => {
                if member.link == Link::Omitted {
                    9
                } else {
                    6
                }
            }
            Deed::Branch { .. }
                if member.part == Part::Decision && member.link == Link::Omitted =>
            {
                8
            }
            Deed::Branch { .. } if is_paired || is_changed => 6,
            Deed::Write(_) if !is_paired && member.part == Part::Trunk => 6,
            Deed::Write(_) | Deed::Return { .. } if is_paired => 5,
            Deed::Call(_) if is_paired => {
                if operands.iter().any(differs) {
                    4
                } else {
                    0
                }
            }
            Deed::Pass(_) => 6,
            Deed::Read(_) | Deed::Receive { .. } if is_paired => 4,
            Deed::Call(_) if member.part == Part::Trunk => 3,
            Deed::Branch { .. } | Deed::Write(_) | Deed::Return { .. } => 3,
            _ => -4,
        };
        let is_blank = |values: &Sides<Option<Datum>>| {
            Side::BOTH.iter().all(|&it| matches!(values[it], None | Some(Datum::Pointer)))
        };
        let blank = match deed {
            Deed::Branch { clause, .. } => clause.is_none() && operands.is_empty(),
            _ => subject(fact).is_some_and(|it| is_blank(&it.values)),
        };
        // A string may be what a buffer held before.
        let is_doubtful = matches!(member.standing, Standing::Differs(Contrast::Text(_)));
        let is_aside = matches!(doer, Doer::Passing { .. }) && member.part != Part::Trunk;
        worth + 3 * i32::from(is_changed)
            - if is_paired { 5 } else { 2 } * i32::from(blank)
            - i32::from(is_doubtful)
            - 2 * i32::from(is_aside)
    }

    /// A call that the trunk goes into and returns from only carries a difference, unless it holds
    /// changed code. Its result stands for it.
    fn fold_helpers(&self, slice: &Slice, trunk: &mut [&mut Candidate]) {
        let kind = |member: &Member| {
            self.point(member.handle.side, member.node.position).map(|it| &it.kind)
        };
        let depth = |member: &Member| {
            let position: Option<Position> =
                self.aligned(member.handle.side, member.node.position).map(|it| it.bad);
            position.map_or(self.depth(member.handle.side, member.node.position), |it| {
                self.depth(Side::Bad, it)
            })
        };
        for end in 0..trunk.len() {
            let result = &slice.members[trunk[end].member];
            let call = self
                .earlier(result.handle.side, result.node.position)
                .next()
                .filter(|_| kind(result) == Some(&PointKind::Returned));
            let Some(call) = call.and_then(|it| self.failing_position(result.handle.side, it))
            else {
                continue;
            };
            let is_inside = |it: &&&mut Candidate| {
                let own = &slice.members[it.member];
                depth(own) > depth(result)
                    && self
                        .failing_position(own.handle.side, own.node.position)
                        .is_some_and(|it| it.stream == call.stream && it.event >= call.event)
            };
            let start = end - trunk[..end].iter().rev().take_while(is_inside).count();
            let inner = &mut trunk[start..end];
            let holds_change = start == 0
                || inner
                    .iter()
                    .map(|it| &slice.members[it.member])
                    .any(|it| self.is_changed(it.handle.side, it.node.position));
            inner.iter_mut().filter(|_| !holds_change).for_each(|it| it.worth -= 2);
        }
    }

    /// Whether the next step shows this one's value among its own operands.
    fn is_operand_of(&self, fact: &Fact, member: &Member, next: &Member, next_fact: &Fact) -> bool {
        let (
            Fact::Observed {
                deed: Deed::Read(own) | Deed::Return { result: own, .. },
                operands: indexes,
                ..
            },
            Fact::Observed { operands, .. },
        ) = (fact, next_fact)
        else {
            return false;
        };
        let line = |it: &Member| {
            self.place(it.handle.side, self.statement(it.handle.side, it.node.position))
        };
        let is_exit = self
            .point(member.handle.side, member.node.position)
            .is_some_and(|it| it.kind == PointKind::Exit);
        !is_exit
            && (operands.contains(own)
                || subject(next_fact).is_some_and(|it| it.values == own.values)
                    && !indexes.iter().any(differs))
            && line(member) == line(next)
    }
}

/// The value that a fact is about.
pub(super) fn subject(fact: &Fact) -> Option<&Operand> {
    let Fact::Observed { deed, operands, .. } = fact else { return None };
    match deed {
        Deed::Read(it)
        | Deed::Write(it)
        | Deed::Receive { parameter: it, .. }
        | Deed::Return { result: it, .. } => Some(it),
        Deed::Call(_) => operands.iter().find(|it| differs(it)),
        _ => None,
    }
}

fn differs(operand: &Operand) -> bool {
    operand.values.bad.is_some()
        && operand.values.good.is_some()
        && operand.values.bad != operand.values.good
}

/// Whether it writes more than a plain variable, so that the value may be found much later.
fn is_lasting(fact: &Fact) -> bool {
    matches!(fact, Fact::Observed { deed: Deed::Write(it), .. } if it.name.contains(['>', '.']))
}
