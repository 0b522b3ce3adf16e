//! Checks the values of each event against the invariants of its point.

use rustc_hash::FxHashSet;
use whybroke_invariants::convergence::discounts;
use whybroke_invariants::{Row, Sampler};
use whybroke_schemas::anomalies::{Anomaly, Rule};
use whybroke_schemas::findings::{FindingKind, Range};
use whybroke_schemas::invariants::{
    Claim, Column, Invariant, Invariants, PointModel, Site, Sort, Spot,
};
use whybroke_schemas::points::{Point, Points, RETURN, Role, Value};

use super::counterparts::Counterparts;
use super::log::{Description, Log, Subject, Topic};

/// The invariants of one point.
struct Rules<'a> {
    site: &'a Site,
    model: &'a PointModel,
    /// For each of the site's columns, its place in the point's rows.
    places: Vec<Option<usize>>,
    /// By variable, with the plainest rule first.
    all: Vec<CheckedClaim<'a>>,
}

struct CheckedClaim<'a> {
    claim: &'a Claim,
    samples: u64,
    /// The site's columns. It is most about the first.
    variables: Vec<u16>,
    topic: Topic,
}

pub(crate) struct ValueCheck<'a> {
    points: &'a Points,
    rules: Vec<Option<Box<Rules<'a>>>>,
}

impl<'a> ValueCheck<'a> {
    /// The sampler makes the rows to check.
    pub(crate) fn new(
        points: &'a Points,
        counterparts: &Counterparts,
        models: &'a Invariants,
    ) -> (ValueCheck<'a>, Sampler<'a>) {
        let models_of = |function: u32| {
            let counterpart = counterparts.0[function as usize].iter();
            counterpart.flat_map(|it| it.among(&models.points, |it| &it.site.function))
        };
        let sampler = Sampler::new(points, |it| models_of(it).next().is_some());
        let rules_of = |(index, point): (u32, &Point)| {
            let (columns, counterpart) =
                (sampler.columns(index)?, counterparts.0[point.function as usize].as_ref()?);
            let spot = match Spot::of(point)? {
                Spot::Line(line, part) => Spot::Line(counterpart.to_good.get(line)?, part),
                spot => spot,
            };
            // Each instance of a template has a model of its own.
            let here = models_of(point.function).filter(|it| it.site.spot == spot);
            let model = here.max_by_key(|it| it.site.columns == columns)?;
            Some(Box::new(Rules::new(model, columns, models)))
        };
        let rules = (0..).zip(&points.points).map(rules_of).collect();
        (ValueCheck { points, rules }, sampler)
    }

    #[inline]
    pub(crate) fn check(&self, point: u32, row: &Row, log: &mut Log<'a>) {
        let Some(rules) = &self.rules[point as usize] else { return };
        let point = &self.points.points[point as usize];
        let value = |column: u16| rules.place(column).map_or(&Value::Absent, |it| row.get(it));
        let mut broken = Vec::from_iter(rules.all.iter().filter(|it| !it.claim.holds(&value)));
        // RADAR's filter: a variable that the function never names does not explain it.
        let is_unmentioned =
            |it: &mut &CheckedClaim| rules.role(point, it.variables[0]) == Some(Role::Unmentioned);
        broken
            .extract_if(.., is_unmentioned)
            .for_each(|it| log.filter(point.function, it.topic.clone()));
        // A relation adds nothing when one of its variables is already out of line.
        let odd = Vec::from_iter(
            broken.iter().filter(|it| it.variables.len() == 1).map(|it| it.variables[0]),
        );
        broken.retain(|rule| rule.variables[1..].iter().all(|it| !odd.contains(it)));
        for same in broken.chunk_by(|a, b| a.variables[0] == b.variables[0]) {
            let topics: Vec<Topic> = same.iter().map(|rule| rule.topic.clone()).collect();
            log.note(FindingKind::Invariant, point.function, &topics, |log| {
                self.describe(rules, same[0], point, &value, log)
            });
        }
    }

    /// The invariant that a value breaks, and how many samples have kept it. A `passing` value must keep it too.
    pub(crate) fn objection(
        &self,
        point: u32,
        variable: usize,
        values: &[Value],
        passing: Option<&Value>,
        intended: &FxHashSet<Subject>,
    ) -> Option<(Rule, u64)> {
        let function = self.points.function_of(&self.points.points[point as usize]);
        let rules = self.rules[point as usize].as_ref()?;
        let objects = |rule: &&CheckedClaim| {
            let holds = |own| {
                rule.claim.holds(&|column| match rules.place(column) {
                    Some(place) if place == variable => own,
                    place => place.and_then(|it| values.get(it)).unwrap_or(&Value::Absent),
                })
            };
            rule.variables.iter().any(|&column| rules.place(column) == Some(variable))
                && !holds(&values[variable])
                && passing.is_none_or(holds)
                && !intended.contains(&(function.clone(), rule.topic.clone()))
        };
        rules
            .all
            .iter()
            .filter(objects)
            .min_by_key(|it| it.variables.len())
            .map(|it| (Rule::new(rules.site, it.claim), it.samples))
    }

    /// `None` unless the variable is a number that passing runs have had here.
    pub(crate) fn range(&self, point: u32, variable: usize, value: &Value) -> Option<Range> {
        let rules = self.rules[point as usize].as_ref()?;
        let column = rules.places.iter().position(|it| *it == Some(variable))?;
        let Column { name, sort, .. } = &rules.site.columns[column];
        let number = |value: &Value| match (sort, value) {
            (Sort::Integer | Sort::Count, Value::Integer(it)) => Some(*it as f64),
            (_, Value::Float(bits)) => Some(f64::from_bits(*bits)).filter(|it| it.is_finite()),
            _ => None,
        };
        let folds = rules.model.evidence.iter().flatten();
        let extremes = folds.flat_map(|it| &it.variables[column].extremes).flatten();
        let numbers = extremes.filter_map(|it| number(&it.value));
        Some(Range {
            name: name.trim_end_matches('\'').to_owned(),
            failing: number(value)?,
            least: numbers.clone().reduce(f64::min)?,
            greatest: numbers.reduce(f64::max)?,
        })
    }

    fn describe<'v>(
        &self,
        rules: &Rules,
        rule: &CheckedClaim,
        point: &Point,
        value: &impl Fn(u16) -> &'v Value,
        log: &Log,
    ) -> Description {
        let columns = || rule.variables.iter().copied();
        let is_result = columns().any(|column| rules.site.name(column) == RETURN);
        let value =
            |column| (value(column).clone(), rules.role(point, column) == Some(Role::Write));
        Description {
            line: if is_result { log.return_line(point.line) } else { point.line },
            anomaly: Anomaly::Values {
                rule: Rule::new(rules.site, rule.claim),
                values: columns().map(value).collect(),
            },
            extends: matches!(rule.claim, Claim::OneOf(..) | Claim::OnePairOf(..)),
        }
    }
}

impl<'a> Rules<'a> {
    fn new(model: &'a PointModel, columns: &[Column], all: &Invariants) -> Rules<'a> {
        let site = &model.site;
        let place = |own: &Column| {
            columns.iter().position(|it| it.name == own.name && it.sort != Sort::Ignored)
        };
        let rule = |Invariant { claim, samples, .. }: &'a Invariant| {
            let (variables, family) = (claim.variables(), claim.family(site));
            let topic = Topic::Value(site.name(variables[0]).into(), family);
            (!discounts(&all.convergence, family)).then_some(CheckedClaim {
                claim,
                samples: *samples,
                variables,
                topic,
            })
        };
        let mut all = Vec::from_iter(model.invariants.iter().filter_map(rule));
        all.sort_by_key(|it| (it.variables[0], it.variables.len()));
        Rules { site, model, places: site.columns.iter().map(place).collect(), all }
    }

    fn place(&self, column: u16) -> Option<usize> {
        self.places[usize::from(column)]
    }

    /// `None` for a derived variable.
    fn role(&self, point: &Point, column: u16) -> Option<Role> {
        Some(point.variables.get(self.place(column)?)?.role)
    }
}
