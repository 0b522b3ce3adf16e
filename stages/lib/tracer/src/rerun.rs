//! Runs a failing test again, with some of its values forced.

use anyhow::Result;
use rustc_hash::FxHashSet;
use tempfile::TempDir;
use whybroke_cli::Work;
use whybroke_odds::Rates;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Sides;
use whybroke_schemas::findings::Force;
use whybroke_schemas::measures::{Regression, Tally};
use whybroke_schemas::outcomes::{Mishap, Outcome, Verdict};
use whybroke_schemas::plan::{Plan, Probe};
use whybroke_schemas::reductions::Reduction;
use whybroke_schemas::trace::{Preamble, TraceWriter};

use crate::BackEnd;
use crate::edits::Edit;
use crate::native::{Forcer, Metering, Native, Options};
use crate::recorder::{Recorder, Recording};
use crate::stream::Sink;
use crate::trial::Trial;

/// For a flaky test: the odds at which forcing is taken to cure it, and not to.
const PROOF_ODDS: f64 = 200.0;
const DOUBT_ODDS: f64 = 5.0;
/// It gets as many rounds as it needs for so many failures, up to a limit.
const PATIENCE: f64 = 20.0;
const ROUND_LIMIT: usize = 200;

pub struct Rerunner<'r> {
    /// Whether the runs get the fixed clock and randomness, as the one whose moments they look for.
    pub is_pinned: bool,
    build: &'r Build,
    /// Has only the probes that the latest rerun needed.
    plan: Plan,
    /// All probes, by module.
    probes: Vec<Vec<Probe>>,
    /// Moments are counted from events, which nobody then reads.
    writer: TraceWriter,
    vanished: FxHashSet<String>,
    _folder: TempDir,
}

impl<'r> Rerunner<'r> {
    pub fn new(mut plan: Plan, build: &'r Build) -> Result<Rerunner<'r>> {
        crate::check_fit(&plan, build)?;
        let probes = plan.modules.iter_mut().map(|it| std::mem::take(&mut it.probes)).collect();
        let folder = tempfile::tempdir()?;
        let preamble = Preamble::plain(build.tree, &plan.points);
        let writer = TraceWriter::create(&folder.path().join("traces"), &[], &preamble)?;
        Ok(Rerunner {
            is_pinned: false,
            build,
            plan,
            probes,
            writer,
            vanished: FxHashSet::default(),
            _folder: folder,
        })
    }

    /// Whether the test passes with its values forced; a failing test needs at least one to be. It
    /// fails once it has come to the forced lines more than `max_events` times.
    pub fn passes(
        &mut self,
        outcome: &Outcome,
        reduction: Option<&Reduction>,
        forces: &[Force],
        max_events: u64,
    ) -> Result<bool> {
        self.passes_by(outcome, reduction, &Forcer::new(forces), max_events)
    }

    /// The same for an edit.
    pub fn passes_with(&mut self, outcome: &Outcome, edit: Edit, max_events: u64) -> Result<bool> {
        let capture = |(point, variable): (u32, u16)| {
            let is_own =
                |it: &&Probe| it.point == point && it.purpose.variable() == Some(variable.into());
            let mut modules = self.plan.modules.iter().zip(&self.probes);
            modules.find_map(|(module, all)| Some(module.capture(all.iter().find(is_own)?).clone()))
        };
        match (capture((edit.point, edit.variable)), edit.operand.and_then(capture)) {
            (Some(own), operand) if operand.as_ref().is_none_or(|it| it.layout == own.layout) => {
                self.passes_by(outcome, None, &Forcer::editing(edit, own, operand), max_events)
            }
            _ => Ok(false),
        }
    }

    fn passes_by(
        &mut self,
        outcome: &Outcome,
        reduction: Option<&Reduction>,
        forces: &Forcer,
        max_events: u64,
    ) -> Result<bool> {
        self.probe(forces);
        if outcome.regression() == Regression::Flaky {
            return self.passes_more_often(outcome, forces, max_events);
        }
        let (passes, applied) = self.run(outcome, reduction, forces, max_events)?;
        if !passes || outcome.run.verdict == Verdict::Pass {
            return Ok(passes);
        }
        // The control has the same probes and forces nothing. If that passes too, the probes did it.
        let control = applied && self.run(outcome, reduction, &forces.control(), max_events)?.0;
        self.vanished.extend(control.then(|| outcome.test.name.clone()));
        Ok(applied && !control && !self.vanished.contains(&outcome.test.name))
    }

    /// Makes runs with and without the forces in turns, until their rates tell. A run in which the
    /// moment does not come counts for nothing.
    fn passes_more_often(
        &mut self,
        outcome: &Outcome,
        forces: &Forcer,
        max_events: u64,
    ) -> Result<bool> {
        let (known, mut own) =
            (Rates(outcome.rates.unwrap_or_default()), Sides::<Tally>::default());
        for _ in 0..whybroke_test_runner::runs_for(outcome, PATIENCE).min(ROUND_LIMIT) {
            let (passes, applied) = self.run(outcome, None, forces, max_events)?;
            if applied {
                own.good += Tally::of_run(!passes);
                own.bad +=
                    Tally::of_run(!self.run(outcome, None, &forces.control(), max_events)?.0);
            }
            let (is_cured, is_not) = (
                Rates(own).regression_odds() >= PROOF_ODDS,
                known.odds_of_bad(own.good) >= DOUBT_ODDS,
            );
            if is_cured || is_not {
                return Ok(!is_not);
            }
        }
        Ok(false)
    }

    /// Whether this failing test has ever passed under the tracer with nothing forced.
    pub fn has_vanished(&self, test: &str) -> bool {
        self.vanished.contains(test)
    }

    fn probe(&mut self, forces: &Forcer) {
        let points = &self.plan.points.points;
        let line = |point: u32| points.get(point as usize).map(|it| (it.function, it.line));
        let targets = forces.targets();
        let lines: FxHashSet<_> = targets.iter().map(|it| line(it.0)).collect();
        // The other events of a line tell whether control has really come back from a call on it.
        let is_needed = |probe: &&Probe| match probe.purpose.variable() {
            None => lines.contains(&line(probe.point)),
            Some(variable) => targets.contains(&(probe.point, Some(variable as u16))),
        };
        for (module, all) in self.plan.modules.iter_mut().zip(&self.probes) {
            module.probes = all.iter().filter(is_needed).copied().collect();
        }
    }

    /// Whether the test really passed, and whether any value was forced.
    fn run(
        &mut self,
        outcome: &Outcome,
        reduction: Option<&Reduction>,
        forces: &Forcer,
        max_events: u64,
    ) -> Result<(bool, bool)> {
        let trial = Trial::new(self.build, outcome, reduction, self.is_pinned)?;
        Work::TEST_RUN.count();
        let metering = forces.gates().map(Metering::Gates);
        let options = Options { jumps: metering.is_some(), metering, ..Options::default() };
        let mut native = Native::new(&self.plan, &self.build.root, options, None)?;
        native.forcer = forces.clone();
        let sink = Sink::new(&self.plan, &mut self.writer, max_events);
        let mut recorder = Recorder::begin(sink, &outcome.test.name, Recording::default())?;
        let mut run = trial.judge(native.trace(&trial, &mut recorder)?)?;
        run.mishaps = std::mem::take(&mut recorder.mishaps);
        run.mishaps
            .extend(whybroke_complaints::sanitizer_mark(&run.stderr).map(|_| Mishap::Sanitizer));
        recorder.end(&trial, &run, &run)?;
        Ok((run.passes_like(outcome.good_run()), native.forcer.applied > 0))
    }
}
