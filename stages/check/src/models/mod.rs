//! Finds where runs of the bad version leave the models of the passing runs.

mod counterparts;
mod courses;
mod judge;
mod log;
mod order;
mod values;

use anyhow::{Context, Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_cli::Inputs;
use whybroke_flow::Calls;
use whybroke_schemas::automata::Automata;
use whybroke_schemas::changes::{Changes, Sides};
use whybroke_schemas::conditions::Conditions;
use whybroke_schemas::facts::Fact;
use whybroke_schemas::findings::Finding;
use whybroke_schemas::invariants::Invariants;
use whybroke_schemas::trace::{Run, TraceFile};
use whybroke_schemas::{Digest, Kind};

use self::counterparts::Counterparts;
pub(crate) use self::judge::Judge;
pub(crate) use self::log::Anomalies;
use self::log::{Log, Subject};
use self::order::OrderCheck;
use self::values::ValueCheck;

pub(crate) struct Models {
    /// Without changes, both are the one version that the models are of.
    pub trees: Sides<Digest>,
    pub changes: Option<Changes>,
    pub invariants: Invariants,
    automata: Automata,
    /// They hold the harmless visits to changed code, of which the other models know nothing.
    conditions: Vec<Conditions>,
    /// Whether each moment of an anomaly is listed, and not only the first.
    pub lists_all: bool,
    /// What tests that pass on the bad version also break. That is intended change.
    intended: FxHashSet<Subject>,
    /// How many tests that pass on both versions were seen to enter each function. With none, its
    /// models come from the regressed tests' own runs on the good version.
    witnesses: FxHashMap<String, usize>,
}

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
        Ok(Models {
            trees,
            changes,
            invariants,
            automata,
            conditions: inputs.all()?,
            ..Models::none(tree)
        })
    }

    /// They object to nothing.
    pub(crate) fn none(tree: Digest) -> Models {
        let (changes, invariants, conditions, lists_all, intended, witnesses) = Default::default();
        let (trees, automata) =
            (Sides { good: tree, bad: tree }, Automata { tree, functions: Vec::new() });
        Models { trees, changes, invariants, automata, conditions, lists_all, intended, witnesses }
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
            if let Fact::Anomalous { is_witnessed, .. } = &mut step.fact {
                *is_witnessed = false;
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
        let mut order = OrderCheck::new(&counterparts, &self.automata)?;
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
}
