//! Predicates and replacements as sentences in the program's own names.

use whybroke_schemas::conditions::Condition;
use whybroke_schemas::findings::Change;
use whybroke_schemas::findings::Force;
use whybroke_schemas::invariants::Outcomes;
use whybroke_schemas::points::{PointKind, RETURN, Role, Value, ValueKind};
use whybroke_tracer::{Edit, Formula};
use whybroke_wording::conditions::{phrase, support};
use whybroke_wording::count;

use crate::lines::{Lines, Slot};
use crate::profile::Fact;
use crate::replacements::Alteration;
use crate::tally::Tally;
use crate::verdicts::{Rescue, Share};

impl Lines<'_> {
    /// Describes a predicate from the point of view of `here`, which is one of its lines.
    pub(crate) fn fact(&self, fact: Fact, here: u32) -> String {
        let other = |line: u32| {
            let (own, place) = (&self.places[here as usize], &self.places[line as usize]);
            match own.file == place.file {
                true => format!("line {}", place.line),
                false => format!("{}:{}", place.file, place.line),
            }
        };
        let is = |slot: Slot, what: String| format!("{} is {what}", self.name(slot));
        match fact {
            Fact::Runs(_) => "this line runs".to_owned(),
            Fact::Sign(slot, sign) => is(slot, self.sign(slot, sign)),
            Fact::Compares(first, outcome, second) => {
                let relation = match outcome {
                    Outcomes::LESS => "less than",
                    Outcomes::EQUAL => "equal to",
                    Outcomes::GREATER => "greater than",
                    _ => "not comparable with",
                };
                is(first, format!("{relation} {}", self.name(second)))
            }
            Fact::Follows(from, to) if from == here => format!("it goes on at {}", other(to)),
            Fact::Follows(from, _) => format!("it is reached from {}", other(from)),
            Fact::Flows(writer, slot) if slot.line == here => {
                format!("{} comes from {}", self.name(slot), other(writer))
            }
            Fact::Flows(_, slot) => {
                format!("what it writes is read as {} at {}", self.name(slot), other(slot.line))
            }
            Fact::Is(slot, number) => is(slot, self.number(slot, number)),
            Fact::Picks(slot, number, to) if to == here => format!(
                "{} leads here when {}",
                other(slot.line),
                is(slot, self.number(slot, number))
            ),
            Fact::Picks(slot, number, to) => {
                format!("it goes on at {} when {}", other(to), is(slot, self.number(slot, number)))
            }
            Fact::Reaches(slot, side, number) => {
                let more = if side == Outcomes::LESS { "less" } else { "more" };
                is(slot, format!("{} or {more}", self.number(slot, number)))
            }
        }
    }

    /// What holds in the failing runs, and in how many visits of each kind.
    pub(crate) fn condition(&self, condition: &Condition) -> (String, String) {
        let facts = condition.facts.iter().map(|fact| phrase(self.points, fact, &fact.place));
        (Vec::from_iter(facts).join(", and "), support(condition.support))
    }

    pub(crate) fn rescue(&self, Rescue { replacement, mended, broken, .. }: &Rescue) -> String {
        let change = match &replacement.alteration {
            Alteration::Edit(edit) => self.edit(replacement.slot, edit),
            Alteration::Force(force) if force.moment.is_every() => {
                self.change(replacement.slot, &force.change)
            }
            Alteration::Force(Force { change, moment, .. }) => {
                return format!(
                    "{} at visit {}, a failing test passes",
                    self.change(replacement.slot, change),
                    moment.hit
                );
            }
        };
        let mended = match *mended {
            Share { of: 1, .. } => "the failing test passes".to_owned(),
            Share { some, of } => format!("{some} of {of} failing tests pass"),
        };
        match *broken {
            Share { of: 0, .. } => format!("{change}, {mended}"),
            Share { some: 0, of } => {
                format!("{change}, {mended}, and none of {} breaks", count(of, "passing test"))
            }
            Share { some, of } => {
                format!("{change}, {mended}, but it breaks {some} of {}", count(of, "passing test"))
            }
        }
    }

    fn change(&self, slot: Slot, change: &Change) -> String {
        let name = self.name(slot);
        match change {
            Change::To(value) => format!(
                "with {name} set to {}",
                self.points.describe(self.variable(slot).kind, value)
            ),
            Change::By(step) => {
                format!("with {name} {} by 1", if *step < 0 { "lowered" } else { "raised" })
            }
            Change::Flip => format!("with {name} negated"),
            Change::FlipTie => format!("with {name} negated where its sides are equal"),
        }
    }

    fn edit(&self, slot: Slot, edit: &Edit) -> String {
        let (name, bare) = (self.name(slot), &self.variable(slot).name);
        if let Some((point, index)) = edit.operand {
            let operator = match edit.formula {
                Formula::Accumulate(..0) => "-=",
                Formula::Accumulate(_) => "+=",
                _ => "=",
            };
            return format!(
                "with `{bare} {operator} {}` inserted here",
                self.variable(Slot { point, index, ..slot }).name
            );
        }
        match (edit.formula, edit.before) {
            (Formula::Constant(value), Some(_)) => format!("with `{bare} = {value}` inserted here"),
            (Formula::Plus(step), Some(_)) => {
                format!("with `{bare}{}` inserted here", if step < 0 { "--" } else { "++" })
            }
            (Formula::Constant(value), _) => format!("with {name} set to {value}"),
            (Formula::Plus(step), _) => self.change(slot, &Change::By(step)),
            (Formula::Times(factor), _) => format!("with {name} multiplied by {factor}"),
            (Formula::Magnitude, _) => format!("with the absolute value of {name}"),
            (Formula::Reciprocal, _) => format!("with the reciprocal of {name}"),
            (Formula::Accumulate(..0), _) => {
                format!("with the value subtracted from {bare}, as by `-=`")
            }
            (Formula::Accumulate(_), _) => format!("with the value added to {bare}, as by `+=`"),
            (Formula::Increment, _) => format!("with the old {bare} left out of the new one"),
        }
    }

    fn name(&self, slot: Slot) -> String {
        let (variable, point) = (self.variable(slot), &self.points.points[slot.point as usize]);
        let name = &variable.name;
        match (&point.kind, variable.role) {
            (PointKind::Entry, _) => {
                format!("the argument {name} of {}", self.points.function_of(point).name)
            }
            (PointKind::Exit, _) if name == RETURN => "the result".to_owned(),
            (_, Role::Test) if name != "the condition" => format!("`{name}`"),
            (_, Role::Write) => format!("the new {name}"),
            _ => name.clone(),
        }
    }

    fn sign(&self, slot: Slot, sign: Outcomes) -> String {
        let word = match (self.variable(slot).kind, sign) {
            (ValueKind::Pointer | ValueKind::Text, Outcomes::EQUAL) => "null",
            (ValueKind::Pointer | ValueKind::Text, _) => "not null",
            (_, Outcomes::EQUAL) => return self.number(slot, 0),
            (ValueKind::Boolean, _) => "true",
            (_, Outcomes::LESS) => "negative",
            (_, Outcomes::GREATER) => "positive",
            _ => "NaN",
        };
        word.to_owned()
    }

    fn number(&self, slot: Slot, number: i128) -> String {
        self.points.describe(self.variable(slot).kind, &Value::Integer(number))
    }
}

impl Tally {
    /// Completes the sentence of a fact.
    pub(crate) fn runs_with(&self, fact: Fact) -> String {
        let own = &self.counts[&fact];
        let failing = match (own.failing, self.failures.len() as u32) {
            (_, 1) => "the failing run".to_owned(),
            (some, all) if some == all => format!("all {all} failing runs"),
            (some, all) => format!("{some} of {all} failing runs"),
        };
        let passing = if own.passing == 0 { "none".to_owned() } else { own.passing.to_string() };
        match self.passing {
            0 => format!("in {failing}"),
            all => format!("in {failing}, and in {passing} of {}", count(all, "passing run")),
        }
    }
}
