//! What to try in place of the values on a line.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use whybroke_schemas::findings::{Change, Force, Moment};
use whybroke_schemas::invariants::Outcomes;
use whybroke_schemas::points::Variable;
use whybroke_schemas::points::{PointKind, Role, Value, ValueKind};
use whybroke_tracer::{Edit, Formula};

use crate::lines::{Lines, Slot};
use crate::profile::VariableProfile;
use crate::profile::{Fact, Profile};
use crate::tally::Tally;

/// How many of the values that passing runs have are tried.
const USUAL_VALUES: usize = 3;
/// A constant is moved past up to this many of the nearest numbers on each side of it.
const NEAR_NUMBERS: usize = 2;

#[derive(Clone, PartialEq)]
pub(crate) struct Replacement {
    pub slot: Slot,
    pub alteration: Alteration,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Alteration {
    Force(Force),
    Edit(Edit),
}

impl Replacement {
    /// Whether it applies at every visit, as an edit of the source would.
    pub(crate) fn is_edit(&self) -> bool {
        !matches!(&self.alteration, Alteration::Force(force) if !force.moment.is_every())
    }
}

pub(crate) struct Catalogue<'c> {
    lines: &'c Lines<'c>,
    /// The values that each variable has in passing runs, the most common first.
    usual: FxHashMap<Slot, Vec<i128>>,
}

impl<'c> Catalogue<'c> {
    pub(crate) fn new(lines: &'c Lines<'c>, tally: &Tally) -> Catalogue<'c> {
        let value = |(fact, count): (&Fact, &crate::tally::Count)| match *fact {
            Fact::Is(slot, value) if count.passing > 0 => {
                Some((slot, u32::MAX - count.passing, value))
            }
            _ => None,
        };
        let mut all = Vec::from_iter(tally.counts.iter().filter_map(value));
        all.sort_unstable();
        let first = |same: &[(Slot, u32, i128)]| {
            (same[0].0, same.iter().take(USUAL_VALUES).map(|it| it.2).collect())
        };
        Catalogue { lines, usual: all.chunk_by(|a, b| a.0 == b.0).map(first).collect() }
    }

    /// The replacements to try for a variable. Most apply at every visit, as an edit of the line
    /// would, and the others at a single visit.
    pub(crate) fn of(&self, slot: Slot, profile: &Profile) -> Vec<Replacement> {
        let (variable, used) = (self.lines.variable(slot), &profile.slots[&slot]);
        let point = &self.lines.points.points[slot.point as usize];
        let to = |number: i128| Change::To(Value::Integer(number));
        let steps = [Change::By(-1), Change::By(1)];
        let is_rewritten =
            point.variables.iter().any(|it| it.role == Role::Write && it.name == variable.name);
        let (mut always, mut once) = (Vec::new(), Vec::new());
        match (variable.role, variable.kind) {
            // An entry point is shared by all callers, so forcing a value there would affect more
            // than this line.
            _ if point.kind == PointKind::Entry => {}
            (Role::Test, _) => {
                always.extend(variable.name.contains(['<', '>']).then_some(Change::FlipTie));
                always.push(Change::Flip);
                always.extend([0, 1].map(to).into_iter().filter(|_| used.moments.len() > 1));
                once.push(Change::Flip);
            }
            (Role::Read, ValueKind::Integer | ValueKind::Text) if !is_rewritten => {
                always.extend(steps)
            }
            (Role::Read, _) | (_, ValueKind::Float | ValueKind::Untyped) => {}
            (_, ValueKind::Text) => always.extend(steps),
            (_, ValueKind::Pointer) => {}
            (_, kind) => {
                always.extend(steps.into_iter().filter(|_| kind == ValueKind::Integer));
                let truth = (kind == ValueKind::Boolean).then_some(1);
                let usual = self
                    .usual
                    .get(&slot)
                    .into_iter()
                    .flatten()
                    .copied()
                    .filter(|_| truth.is_none());
                let is_new = |&it: &i128| {
                    used.range != [it; 2]
                        && !(kind == ValueKind::Integer
                            && used.range[0] == used.range[1]
                            && it.abs_diff(used.range[0]) == 1)
                };
                let past = (kind == ValueKind::Integer && used.range[0] == used.range[1])
                    .then(|| past_neighbours(used.range[0], profile));
                let others = usual.chain(past.into_iter().flatten());
                let values = [0].into_iter().chain(truth).chain(others).filter(is_new).map(to);
                if used.range[0] == used.range[1] { &mut always } else { &mut once }.extend(values);
            }
        }
        let mut moments = Vec::from_iter(used.moments.iter().flat_map(|it: &(Outcomes, _)| it.1));
        moments.sort_unstable();
        moments.dedup();
        // If there is only one visit, replacing the value there is the same as replacing it at
        // every visit.
        moments.retain(|_| used.moments.len() > 1 || used.moments[0].1[0] != used.moments[0].1[1]);
        let moment = |&(stream, hit): &(u32, u64)| Moment {
            stream: profile.streams[stream as usize].clone(),
            point: slot.point,
            hit,
        };
        let once =
            once.iter().flat_map(|change| moments.iter().map(|it| (moment(it), change.clone())));
        let all = always.into_iter().map(|it| (Moment::every(slot.point), it)).chain(once);
        let forces = all.map(|(moment, change)| {
            Alteration::Force(Force { moment, variable: slot.index, change })
        });
        let edits = formulas(variable, used).into_iter().filter(|_| point.kind != PointKind::Entry);
        let edits = edits.map(|formula| {
            Alteration::Edit(Edit {
                point: slot.point,
                variable: slot.index,
                formula,
                before: None,
                operand: None,
            })
        });
        forces.chain(edits).map(|alteration| Replacement { slot, alteration }).collect()
    }
}

/// They stand for a wrong operator, a wrong factor, and a missing `fabs`.
fn formulas(variable: &Variable, used: &VariableProfile) -> Vec<Formula> {
    let is_negative = used.moments.iter().any(|it| it.0 == Outcomes::LESS);
    let mut all = match (variable.role, variable.kind) {
        (Role::Read | Role::Write | Role::Result, ValueKind::Float) => {
            let scales = [-1.0, 2.0, 0.5].map(Formula::Times);
            [
                &scales[..],
                &[Formula::Reciprocal, Formula::Plus(1), Formula::Plus(-1), Formula::Constant(0)],
            ]
            .concat()
        }
        (Role::Read, ValueKind::Integer) => vec![Formula::Times(-1.0)],
        (Role::Write | Role::Result, ValueKind::Integer) => Vec::new(),
        _ => return Vec::new(),
    };
    all.extend(is_negative.then_some(Formula::Magnitude));
    if variable.role == Role::Write {
        all.extend([Formula::Accumulate(1), Formula::Accumulate(-1), Formula::Increment]);
    }
    all
}

/// The values just past the nearest numbers that the run uses beside this one, since a comparison
/// with those changes its outcome there.
fn past_neighbours(own: i128, profile: &Profile) -> Vec<i128> {
    let ranges = |fact: &Fact| match fact {
        Fact::Compares(a, _, b) => Some([a, b].map(|it| profile.slots[it].range)),
        _ => None,
    };
    let meetings = profile.facts.keys().filter_map(ranges).map(|it| it.concat());
    let beside = BTreeSet::from_iter(meetings.filter(|it| it.contains(&own)).flatten());
    let below = beside.range(..own).rev().filter_map(|it| it.checked_sub(1));
    let above = beside.range(own + 1..).filter_map(|it| it.checked_add(1));
    below.take(NEAR_NUMBERS).chain(above.take(NEAR_NUMBERS)).collect()
}
