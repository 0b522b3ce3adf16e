//! Checks the values of each event against the invariants of its point.

use std::mem::discriminant;

use rustc_hash::FxHashSet;
use whybroke_schemas::findings::FindingKind;
use whybroke_schemas::invariants::{Claim, Invariant, Invariants, Spot};
use whybroke_schemas::points::{Point, PointKind, Points, RETURN, Role, Value};
use whybroke_schemas::trace::Event;

use super::counterparts::Counterparts;
use super::log::{Description, Log, Subject, Topic};

/// An invariant, with its variables as indexes into one point's values.
struct Rule<'a> {
    invariant: &'a Invariant,
    variable: usize,
    other: Option<usize>,
    topic: Topic,
}

pub(crate) struct ValueCheck<'a> {
    points: &'a Points,
    /// For each point, by variable, with the plainest rule first.
    rules: Vec<Vec<Rule<'a>>>,
}

impl<'a> ValueCheck<'a> {
    pub(crate) fn new(
        points: &'a Points,
        counterparts: &Counterparts,
        models: &'a Invariants,
    ) -> ValueCheck<'a> {
        let rules_of = |point: &Point| {
            let counterpart = counterparts.0[point.function as usize].as_ref()?;
            let spot = match Spot::of(point)? {
                Spot::Line(line, part) => Spot::Line(counterpart.to_good.get(line)?, part),
                spot => spot,
            };
            let model =
                counterpart.among(&models.points, |it| &it.function).find(|it| it.spot == spot)?;
            let position = |name: &String| point.variables.iter().position(|it| it.key() == *name);
            let rule = |invariant: &'a Invariant| {
                let other = match &invariant.claim {
                    Claim::Compares(_, name) => Some(position(name)?),
                    _ => None,
                };
                let topic =
                    Topic::Value(invariant.variable[..].into(), discriminant(&invariant.claim));
                Some(Rule { invariant, variable: position(&invariant.variable)?, other, topic })
            };
            let mut rules: Vec<Rule> = model.invariants.iter().filter_map(rule).collect();
            rules.sort_by_key(|rule| rule.variable);
            Some(rules)
        };
        ValueCheck {
            points,
            rules: points.points.iter().map(|it| rules_of(it).unwrap_or_default()).collect(),
        }
    }

    pub(crate) fn check(&self, event: &Event, log: &mut Log<'a>) {
        let point = &self.points.points[event.point as usize];
        let values = event.values;
        let mut broken: Vec<&Rule> = Vec::new();
        for rule in &self.rules[event.point as usize] {
            if rule
                .invariant
                .claim
                .holds(&values[rule.variable], rule.other.map(|other| &values[other]))
            {
                continue;
            }
            // RADAR's filter: a variable that the function never names does not explain it.
            if [rule.variable]
                .into_iter()
                .chain(rule.other)
                .all(|it| point.variables[it].role != Role::Unmentioned)
            {
                broken.push(rule);
            } else {
                log.filter(point.function, rule.topic.clone());
            }
        }
        // A comparison adds nothing when one of its sides is already out of line.
        let odd: Vec<usize> =
            broken.iter().filter(|it| it.other.is_none()).map(|it| it.variable).collect();
        broken.retain(|rule| rule.other.is_none_or(|other| !odd.contains(&other)));
        for rules in broken.chunk_by(|a, b| a.variable == b.variable) {
            let topics: Vec<Topic> = rules.iter().map(|rule| rule.topic.clone()).collect();
            log.note(FindingKind::Invariant, point.function, &topics, |log| {
                self.describe(rules[0], point, values, log)
            });
        }
    }

    /// What the passing runs had in common that a value lacks, though `passing` has it.
    pub(crate) fn objection(
        &self,
        point: u32,
        variable: usize,
        values: &[Value],
        passing: &Value,
        intended: &FxHashSet<Subject>,
    ) -> Option<String> {
        let own = &self.points.points[point as usize];
        let objects = |rule: &&Rule| {
            let holds = |value| rule.invariant.claim.holds(value, rule.other.map(|it| &values[it]));
            rule.variable == variable
                && !holds(&values[variable])
                && holds(passing)
                && !intended.contains(&(self.points.function_of(own).clone(), rule.topic.clone()))
        };
        self.rules[point as usize].iter().find(objects).map(|rule| self.expectation(rule, own))
    }

    fn expectation(&self, rule: &Rule, point: &Point) -> String {
        let kind = point.variables[rule.variable].kind;
        let condition = rule.invariant.condition(|value| self.points.describe(kind, value));
        // The sentence before it says whether the value is the one that is written.
        let variable = &point.variables[rule.variable];
        format!(
            "passing runs always had {}",
            condition.replacen(&variable.key(), &variable.name, 1)
        )
    }

    fn describe(&self, rule: &Rule, point: &Point, values: &[Value], log: &Log) -> Description {
        let function = &self.points.function_of(point).name;
        let is_result = |index: usize| point.variables[index].name == RETURN;
        let fact = |index: usize| {
            let variable = &point.variables[index];
            let value = self.points.describe(variable.kind, &values[index]);
            if is_result(index) {
                format!("{function} returns {value}")
            } else if variable.role == Role::Write {
                format!("{} becomes {value}", variable.name)
            } else {
                format!("{} is {value}", variable.name)
            }
        };
        let variables: Vec<usize> = [rule.variable].into_iter().chain(rule.other).collect();
        let facts = variables.iter().map(|&index| fact(index)).collect::<Vec<_>>().join(" and ");
        let (line, seen) = match point.kind {
            PointKind::Exit if variables.iter().any(|&it| is_result(it)) => {
                (log.return_line(point.line), facts)
            }
            PointKind::Exit => (point.line, format!("{facts} when {function} returns")),
            PointKind::Entry => (point.line, format!("{facts} when {function} is called")),
            _ => (point.line, facts),
        };
        let is_write = variables.iter().any(|&it| point.variables[it].role == Role::Write);
        Description { line, seen, expected: self.expectation(rule, point), is_write }
    }
}
