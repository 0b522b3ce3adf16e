//! Finds where runs of the bad version leave the models of the passing runs.

mod counterparts;
mod courses;
mod log;
mod order;
mod values;

use anyhow::{Context, Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_cli::Inputs;
use whybroke_flow::Calls;
use whybroke_schemas::automata::Automata;
use whybroke_schemas::changes::{Changes, Sides};
use whybroke_schemas::facts::Fact;
use whybroke_schemas::findings::{Finding, FindingKind, Range};
use whybroke_schemas::invariants::Invariants;
use whybroke_schemas::points::{Point, Points, Value};
use whybroke_schemas::trace::{Run, TraceFile};
use whybroke_schemas::{Digest, Kind};

use self::counterparts::Counterparts;
pub(crate) use self::log::Anomalies;
use self::log::{Log, Subject};
use self::order::OrderCheck;
use self::values::ValueCheck;

pub(crate) struct Models {
    /// Without changes, both are the one version that the models are of.
    pub trees: Sides<Digest>,
    changes: Option<Changes>,
    pub invariants: Invariants,
    automata: Automata,
    /// Whether each moment of an anomaly is listed, and not only the first.
    pub lists_all: bool,
    /// What tests that pass on the bad version also break. That is intended change.
    intended: FxHashSet<Subject>,
    /// How many tests that pass on both versions were seen to enter each function. With none, its
    /// models come from the regressed tests' own runs on the good version.
    witnesses: FxHashMap<String, usize>,
}

/// Fewer tests than this take too few ways through a function for another to be remarkable.
const WITNESSES_OF_A_WAY: usize = 3;

impl Models {
    pub(crate) fn read(inputs: &Inputs) -> Result<Models> {
        let changes: Option<Changes> = inputs.optional()?;
        let invariants = match &changes {
            Some(changes) if inputs.paths(Kind::Invariants).is_empty() => {
                Invariants { tree: Some(changes.trees.good), ..Invariants::default() }
            }
            _ => inputs.one()?,
        };
        let tree = invariants
            .tree
            .context("these invariants come from Daikon's files; infer them from traces")?;
        let trees = changes.as_ref().map_or(Sides { good: tree, bad: tree }, |it| it.trees);
        let automata = inputs.optional()?.unwrap_or(Automata { tree, functions: Vec::new() });
        ensure!(
            [tree, automata.tree] == [trees.good; 2],
            "the models are not of the good version of these changes; infer them from its traces"
        );
        Ok(Models { trees, changes, invariants, automata, ..Models::none(tree) })
    }

    /// They object to nothing.
    pub(crate) fn none(tree: Digest) -> Models {
        let (changes, invariants, lists_all, intended, witnesses) = Default::default();
        let (trees, automata) =
            (Sides { good: tree, bad: tree }, Automata { tree, functions: Vec::new() });
        Models { trees, changes, invariants, automata, lists_all, intended, witnesses }
    }

    /// Takes what the passing runs in a file of the bad version break for intended.
    pub(crate) fn excuse(&mut self, file: &TraceFile) -> Result<()> {
        let found = self.check(file, |run| run.end.passed && !run.end.regressed)?;
        for (_, anomalies) in found {
            self.intended.extend(anomalies.subjects);
            let functions = anomalies
                .entered
                .iter()
                .map(|&it| &file.preamble.points.functions[it as usize].name);
            FxHashSet::from_iter(functions)
                .into_iter()
                .for_each(|it| *self.witnesses.entry(it.clone()).or_default() += 1);
        }
        Ok(())
    }

    /// Takes back what a step says of passing tests, if none was seen in its function.
    pub(crate) fn qualify(&self, step: &mut Finding) {
        if self.changes.is_some() && !self.witnesses.contains_key(&step.place.function) {
            (step.unusual, step.range) = (None, None);
            step.course.passing.clear();
            if let Fact::Worded { expected: Some(expected), .. } = &mut step.fact {
                *expected = expected.replacen("passing runs", "runs of the good version", 1);
            }
        }
    }

    /// For each wanted run of the file, with its index.
    pub(crate) fn check(
        &self,
        file: &TraceFile,
        is_wanted: impl Fn(&Run) -> bool,
    ) -> Result<Vec<(usize, Anomalies)>> {
        if !file.runs.iter().any(&is_wanted) {
            return Ok(Vec::new());
        }
        let points = &file.preamble.points;
        let counterparts = Counterparts::new(points, self.changes.as_ref());
        let (values, mut sampler) = ValueCheck::new(points, &counterparts, &self.invariants);
        let mut order = OrderCheck::new(points, &counterparts, &self.automata)?;
        let (mut runs, mut all) = (file.read()?, Vec::new());
        for (index, run @ Run { end, .. }) in file.runs.iter().enumerate() {
            // A call that was open when a window began would seem to start in its middle.
            if !is_wanted(run) || run.extent.windows.is_some() {
                all.extend(is_wanted(run).then(|| (index, Anomalies::default())));
                runs.skip_run()?;
                continue;
            }
            let (mut log, mut calls) =
                (Log::new(points, &self.intended, self.lists_all), Calls::new(points));
            sampler.start_run();
            let mut entered = FxHashSet::default();
            runs.each_event(|event| {
                log.advance(event);
                entered.insert(points.points[event.point as usize].function);
                calls.event(event, &mut order.observer(&mut log));
                if let Some(row) = sampler.row(event) {
                    values.check(event.point, &row, &mut log);
                }
            })?;
            if end.is_natural() {
                calls.abandon_all(&mut order.observer(&mut log));
            }
            all.push((index, Anomalies { entered, ..log.finish(end) }));
        }
        Ok(all)
    }

    /// `anomalies` are those of the run that is to be judged.
    pub(crate) fn judge<'j>(&'j self, points: &'j Points, anomalies: &'j Anomalies) -> Judge<'j> {
        let (values, _) = ValueCheck::new(
            points,
            &Counterparts::new(points, self.changes.as_ref()),
            &self.invariants,
        );
        Judge { points, values, intended: &self.intended, witnesses: &self.witnesses, anomalies }
    }
}

/// Says which differences no passing test ever showed.
pub(crate) struct Judge<'j> {
    points: &'j Points,
    values: ValueCheck<'j>,
    intended: &'j FxHashSet<Subject>,
    witnesses: &'j FxHashMap<String, usize>,
    anomalies: &'j Anomalies,
}

impl Judge<'_> {
    /// `passing` is the value in the passing run. If that breaks the model too, nothing is said.
    pub(crate) fn value(
        &self,
        point: u32,
        variable: usize,
        values: &[Value],
        passing: &Value,
    ) -> Option<String> {
        self.values.objection(point, variable, values, passing, self.intended)
    }

    pub(crate) fn range(&self, point: u32, variable: usize, value: &Value) -> Option<Range> {
        self.values.range(point, variable, value)
    }

    /// For the first point on the failing run's own way.
    pub(crate) fn way(&self, point: &Point) -> Option<String> {
        let function = &self.points.function_of(point).name;
        let is_it = |it: &Finding| {
            it.kind == FindingKind::Automaton
                && it.place.line == point.line
                && it.place.function == *function
        };
        let tests = self.witnesses.get(function).filter(|&&it| it >= WITNESSES_OF_A_WAY)?;
        let claim = || format!("no passing test went this way, of {tests} that run this function");
        self.anomalies.findings.iter().any(is_it).then(claim)
    }
}
