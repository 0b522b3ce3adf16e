//! Says how unusual a value or a branch of the failing run is, and what the models have against it.

use rustc_hash::FxHashMap;
use whybroke_conditions::HarmlessValues;
use whybroke_schemas::anomalies::Objection;
use whybroke_schemas::changes::Side;
use whybroke_schemas::findings::{Finding, FindingKind, Range};
use whybroke_schemas::points::{Function, Point, PointKind, Points, Value};

use super::counterparts::Counterparts;
use super::values::ValueCheck;
use super::{Anomalies, Models};

/// Fewer tests than this take too few ways through a function for another to be remarkable.
const WITNESSES_OF_A_WAY: usize = 3;

pub(crate) struct Judge<'j> {
    models: &'j Models,
    points: &'j Points,
    values: ValueCheck<'j>,
    anomalies: &'j Anomalies,
    /// For each culprit, with the numbers of its own points.
    harmless: Vec<(HarmlessValues<'j>, FxHashMap<PointKey<'j>, u32>)>,
}

/// A point, as it is in any plan of one build.
type PointKey<'p> = (&'p Function, u32, u32, &'p PointKind);

impl<'j> Judge<'j> {
    /// `anomalies` are those of the run that is to be judged.
    pub(crate) fn new(
        models: &'j Models,
        points: &'j Points,
        anomalies: &'j Anomalies,
    ) -> Judge<'j> {
        let counterparts = Counterparts::new(points, models.changes.as_ref());
        let (values, _) = ValueCheck::new(points, &counterparts, &models.invariants);
        let harmless = models.conditions.iter().map(|found| {
            let keys =
                found.points.bad.points.iter().map(|point| point_key(&found.points.bad, point));
            (HarmlessValues::of(&found.runs), keys.zip(0..).collect())
        });
        Judge { models, points, values, anomalies, harmless: harmless.collect() }
    }

    /// Whether the good version lacks a point's line.
    pub(crate) fn is_edited(&self, point: &Point) -> bool {
        let (file, changes) = (self.points.file_of(point), self.models.changes.as_ref());
        changes.is_some_and(|changes| changes.line_map(Side::Bad, file).get(point.line).is_none())
    }

    pub(crate) fn has_edited_line(&self, function: u32) -> bool {
        self.points.points.iter().any(|point| point.function == function && self.is_edited(point))
    }

    /// From 0 to 1, for one of an event's values. The outcome of a test is such a value too.
    pub(crate) fn unusualness(&self, point: u32, variable: u16, values: &[Value]) -> f64 {
        let broken =
            self.values.objection(point, variable.into(), values, None, &self.models.intended);
        let own = point_key(self.points, &self.points.points[point as usize]);
        let chances = self.harmless.iter().filter_map(|(harmless, numbers)| {
            Some(harmless.chance(*numbers.get(&own)?, variable, &values[usize::from(variable)]))
        });
        1.0 - chances.fold(chance_of_first(broken.map_or(0, |(_, samples)| samples)), f64::min)
    }

    /// The same for the first point on the way that a branch takes.
    pub(crate) fn unusualness_of_way(&self, point: &Point) -> f64 {
        1.0 - chance_of_first(self.tests_against(point) as u64)
    }

    /// `passing` is the value in the passing run. If that breaks the model too, nothing is said.
    pub(crate) fn objection(
        &self,
        point: u32,
        variable: u16,
        values: &[Value],
        passing: &Value,
    ) -> Option<Objection> {
        let (rule, _) = self.values.objection(
            point,
            variable.into(),
            values,
            Some(passing),
            &self.models.intended,
        )?;
        Some(Objection::Rule(Box::new(rule)))
    }

    pub(crate) fn objection_to_way(&self, point: &Point) -> Option<Objection> {
        Some(self.tests_against(point))
            .filter(|&tests| tests >= WITNESSES_OF_A_WAY)
            .map(Objection::Way)
    }

    pub(crate) fn range(&self, point: u32, variable: usize, value: &Value) -> Option<Range> {
        self.values.range(point, variable, value)
    }

    /// How many passing tests have run its function, if none of them came this way.
    fn tests_against(&self, point: &Point) -> usize {
        let function = &self.points.function_of(point).name;
        let is_here = |Finding { kind, place, .. }: &Finding| {
            *kind == FindingKind::Automaton
                && place.line == point.line
                && place.function == *function
        };
        let tests = self.models.witnesses.get(function).copied();
        tests.filter(|_| self.anomalies.findings.iter().any(is_here)).unwrap_or(0)
    }
}

fn point_key<'p>(points: &'p Points, point: &'p Point) -> PointKey<'p> {
    (points.function_of(point), point.line, point.part, &point.kind)
}

/// That something happens now which so many samples have never shown.
fn chance_of_first(samples: u64) -> f64 {
    1.0 / (samples + 1) as f64
}
