//! Checks the values of each event against the invariants of its point.

use rustc_hash::FxHashSet;
use whybroke_invariants::convergence::discounts;
use whybroke_invariants::{Row, Sampler};
use whybroke_schemas::findings::{FindingKind, Range};
use whybroke_schemas::invariants::{Claim, Column, Invariants, PointModel, Site, Sort, Spot};
use whybroke_schemas::points::{Point, PointKind, Points, RETURN, Role, Value};
use whybroke_wording::invariants::{condition, value_of};

use super::counterparts::Counterparts;
use super::log::{Description, Log, Subject, Topic};

/// The invariants of one point.
struct Rules<'a> {
    site: &'a Site,
    model: &'a PointModel,
    /// For each of the site's columns, its place in the point's rows.
    places: Vec<Option<usize>>,
    /// By variable, with the plainest rule first.
    all: Vec<Rule<'a>>,
}

struct Rule<'a> {
    claim: &'a Claim,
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
            |it: &mut &Rule| rules.role(point, it.variables[0]) == Some(Role::Unmentioned);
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

    /// What the passing runs had in common that a value lacks, though `passing` has it.
    pub(crate) fn objection(
        &self,
        point: u32,
        variable: usize,
        values: &[Value],
        passing: &Value,
        intended: &FxHashSet<Subject>,
    ) -> Option<String> {
        let function = self.points.function_of(&self.points.points[point as usize]);
        let rules = self.rules[point as usize].as_ref()?;
        let objects = |rule: &&Rule| {
            let holds = |own| {
                rule.claim.holds(&|column| match rules.place(column) {
                    Some(place) if place == variable => own,
                    place => place.and_then(|it| values.get(it)).unwrap_or(&Value::Absent),
                })
            };
            !holds(&values[variable])
                && holds(passing)
                && !intended.contains(&(function.clone(), rule.topic.clone()))
        };
        rules
            .all
            .iter()
            .filter(objects)
            .min_by_key(|it| it.variables.len())
            .map(|it| rules.expectation(it))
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
        rule: &Rule,
        point: &Point,
        value: &impl Fn(u16) -> &'v Value,
        log: &Log,
    ) -> Description {
        let (function, site) = (&self.points.function_of(point).name, rules.site);
        let is_result = |&column: &u16| site.name(column) == RETURN;
        let is_write = |&column: &u16| rules.role(point, column) == Some(Role::Write);
        let fact = |column: &u16| {
            let (name, value) = (site.name(*column), value_of(site, *column, value(*column)));
            match name.strip_suffix('\'').filter(|_| is_write(column)) {
                _ if is_result(column) => format!("{function} returns {value}"),
                Some(name) => format!("{name} becomes {value}"),
                None => format!("{name} is {value}"),
            }
        };
        let facts = Vec::from_iter(rule.variables.iter().map(fact)).join(" and ");
        let (line, seen) = match point.kind {
            PointKind::Exit if rule.variables.iter().any(is_result) => {
                (log.return_line(point.line), facts)
            }
            PointKind::Exit => (point.line, format!("{facts} when {function} returns")),
            PointKind::Entry => (point.line, format!("{facts} when {function} is called")),
            _ => (point.line, facts),
        };
        Description {
            line,
            seen,
            expected: rules.expectation(rule),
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
        let rule = |claim: &'a Claim| {
            let (variables, family) = (claim.variables(), claim.family(site));
            let topic = Topic::Value(site.name(variables[0]).into(), family);
            (!discounts(&all.convergence, family)).then_some(Rule { claim, variables, topic })
        };
        let mut all = Vec::from_iter(model.invariants.iter().filter_map(|it| rule(&it.claim)));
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

    fn expectation(&self, rule: &Rule) -> String {
        let (condition, key) =
            (condition(self.site, rule.claim), self.site.name(rule.variables[0]));
        // Of one variable, the sentence before has said whether it is the value that is written.
        let name = key.strip_suffix('\'').filter(|_| rule.variables.len() == 1).unwrap_or(key);
        format!("passing runs always had {}", condition.replacen(key, name, 1))
    }
}
