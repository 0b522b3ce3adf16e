//! Runs a test under a probe plan.
//!
//! A [`Tracer`] records the events of the run. A [`Rerunner`] forces some of its values, and tells
//! whether the test then passes.

mod back_end;
mod edits;
mod gdb;
mod native;
mod pointers;
mod reaching;
mod recorder;
mod replay;
mod rerun;
mod schedule;
mod stack;
mod stream;
mod summary;
mod trial;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::Serialize;
use whybroke_cli::Work;
use whybroke_schemas::Digest;
use whybroke_schemas::build::Build;
use whybroke_schemas::measures::Regression;
use whybroke_schemas::outcomes::{End, Outcome, Run};
use whybroke_schemas::plan::Plan;
use whybroke_schemas::reductions::Reduction;
use whybroke_schemas::trace::TraceWriter;
use whybroke_schemas::trace::watches::Watch;
use whybroke_test_runner::ScratchCopy;

use crate::back_end::BackEnd;
pub use crate::edits::{Edit, Formula, Scope};
pub use crate::native::{ASKED_SERIES, check_ptrace};
use crate::native::{Metering, SERIES_LIMIT, series_name};
pub use crate::reaching::{Sites, reached};
use crate::recorder::{Recorder, Recording};
use crate::replay::Flow;
pub use crate::rerun::Rerunner;
pub use crate::schedule::{Schedule, Slot};
use crate::stream::Sink;
use crate::trial::Trial;

/// The limit on events is divided by this for a run that hangs, since such a run only repeats
/// itself.
const HANG_SHARE: u64 = 4;
/// The most events of a run that is to be compared with another. A longer one gets windows.
const COMPARED_EVENTS: u64 = 5_000_000;

pub struct Traced {
    /// Whether the run ended as the untraced one did, or at the limit on events.
    pub is_faithful: bool,
    /// Whether a signal has ended both, though perhaps not the same one.
    pub is_killed_too: bool,
    pub events: u64,
    /// The same for runs whose events have the same points in the same order.
    pub path: u64,
    pub run: Run,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, clap::ValueEnum)]
pub enum Method {
    /// Jumps to code in the subject's process, and breakpoints where a jump is not safe
    #[default]
    #[value(alias = "auto")]
    Native,
    /// Breakpoints alone
    Breakpoints,
    /// The plan's GDB script
    Gdb,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Settings {
    pub method: Method,
    /// Ends a run after this many events. The default depends on the method.
    pub max_events: Option<u64>,
    /// Whether to record the dependence graph, which GDB cannot.
    pub dependences: bool,
    /// Whether address randomisation stays on.
    pub randomised: bool,
}

/// Which part of a run is recorded.
#[derive(Clone, Serialize)]
pub enum Coverage {
    Whole,
    /// No events, but checkpoints of what these functions do, and of the visits to these points.
    Survey {
        functions: BTreeSet<String>,
        points: Vec<u32>,
        watches: Vec<Watch>,
    },
    Windows(Schedule),
}

/// One run to trace.
#[derive(Clone, Copy)]
pub struct Subject<'s> {
    pub outcome: &'s Outcome,
    /// With one, the test runs on that input.
    pub reduction: Option<&'s Reduction>,
    /// Whether `outcome` was observed on this build. Otherwise the test is expected to pass here.
    pub is_own: bool,
    /// Whether it gets the fixed clock and randomness.
    pub is_pinned: bool,
}

pub struct Tracer<'t> {
    plan: &'t Plan,
    build: &'t Build,
    back_end: Box<dyn BackEnd + 't>,
    max_events: u64,
    settings: Settings,
    flow: Option<Rc<Flow<'t>>>,
    has_windows: bool,
    /// For a survey, the names of its series.
    series: Vec<String>,
    watches: Vec<Watch>,
}

impl<'t> Tracer<'t> {
    /// With `provoked` functions, threads are held back at random within those, and when they start.
    pub fn new(
        plan: &'t Plan,
        build: &'t Build,
        settings: Settings,
        coverage: Coverage,
        provoked: Option<&[String]>,
    ) -> Result<Tracer<'t>> {
        check_fit(plan, build)?;
        let Settings { method, max_events, dependences, randomised } = settings;
        ensure!(
            !dependences || method != Method::Gdb,
            "GDB cannot record dependences; use another tracer"
        );
        // All runs of a long test must count the same ticks, so they copy the same functions.
        let flow = ((dependences || !matches!(coverage, Coverage::Whole))
            && !plan.modules.is_empty())
        .then(|| Flow::new(plan, build))
        .transpose()?
        .map(Rc::new);
        let jumps = method == Method::Native;
        let (metering, schedule, series, watches) = match coverage {
            Coverage::Whole => Default::default(),
            Coverage::Windows(schedule) => {
                (Some(Metering::Windows), schedule, Vec::new(), Vec::new())
            }
            Coverage::Survey { functions, points, watches } => {
                let names = series_of(plan, &functions);
                let series = names.iter().cloned().zip(0..).collect();
                let metering = Metering::Survey { series, asked: points };
                (Some(metering), Schedule::default(), names, watches)
            }
        };
        ensure!(jumps || metering.is_none(), "only the native tracer records in windows");
        let has_windows = matches!(metering, Some(Metering::Windows));
        let back_end: Box<dyn BackEnd> = match method {
            Method::Native | Method::Breakpoints => {
                let options = native::Options { metering, schedule, jumps, randomised };
                let mut native = native::Native::new(plan, &build.root, options, flow.clone())?;
                provoked.into_iter().for_each(|it| native.provoke(it));
                Box::new(native)
            }
            Method::Gdb => Box::new(gdb::Gdb::new(plan, &build.root, randomised)?),
        };
        let max_events = max_events.unwrap_or(match (jumps, dependences) {
            (false, _) => 2_000_000,
            (true, false) if !randomised => 50_000_000,
            (true, _) => COMPARED_EVENTS,
        });
        Ok(Tracer {
            plan,
            build,
            back_end,
            max_events,
            settings,
            flow,
            has_windows,
            series,
            watches,
        })
    }

    pub fn trace(&mut self, subject: Subject, writer: &mut TraceWriter) -> Result<Traced> {
        let Subject { outcome, reduction, is_own, is_pinned } = subject;
        let trial = Trial::new(self.build, outcome, reduction, is_pinned)?;
        self.record(&trial, is_own, writer)
    }

    /// Traces a test in a copy that the caller has prepared, and judges it by the outcome's good run.
    pub fn trace_in(
        &mut self,
        copy: Arc<ScratchCopy>,
        outcome: &Outcome,
        writer: &mut TraceWriter,
    ) -> Result<Traced> {
        self.record(&Trial::in_copy(copy, outcome)?, false, writer)
    }

    fn record(&mut self, trial: &Trial, is_own: bool, writer: &mut TraceWriter) -> Result<Traced> {
        let outcome = trial.outcome;
        let untraced = if is_own { &trial.outcome.run } else { trial.outcome.good_run() };
        let share = if untraced.end == End::TimedOut && !self.has_windows { HANG_SHARE } else { 1 };
        let sink = Sink::new(self.plan, writer, self.max_events / share);
        let Settings { dependences, randomised, method, .. } = self.settings;
        let recording = Recording {
            effects: self.flow.is_some() || (dependences || randomised) && method != Method::Gdb,
            flow: self.flow.as_deref(),
            has_windows: self.has_windows,
            series: &self.series,
            watches: &self.watches,
        };
        let mut recorder = Recorder::begin(sink, &outcome.test.name, recording)?;
        let traced = trial.judge(self.back_end.trace(trial, &mut recorder)?)?;
        let ended = recorder.end(trial, &traced, untraced)?;
        let trace = Work { traces: 1, events: ended.events, ..Work::NONE };
        Work::count(if self.plan.first_hit_only { Work::TEST_RUN } else { trace });
        let is_slower = outcome.regression() == Regression::Slower;
        let is_alike =
            traced.end == untraced.end && (traced.verdict == untraced.verdict || is_slower);
        let is_killed_too =
            matches!((traced.end, untraced.end), (End::Signalled(_), End::Signalled(_)));
        Ok(Traced {
            is_faithful: is_alike || ended.is_cut,
            is_killed_too,
            events: ended.events,
            path: ended.path,
            run: traced,
        })
    }
}

/// The names of the series of these functions. Past the limit, those of whole functions come first.
fn series_of(plan: &Plan, functions: &BTreeSet<String>) -> Vec<String> {
    let points = &plan.points;
    let is_wanted = Vec::from_iter(points.functions.iter().map(|it| functions.contains(&it.name)));
    let probes = plan.modules.iter().flat_map(|it| &it.probes);
    let own = probes.filter(|it| is_wanted[points.points[it.point as usize].function as usize]);
    let mut names =
        Vec::from_iter(BTreeSet::from_iter(own.filter_map(|it| series_name(points, it))));
    names.sort_by_key(|name| !functions.contains(name));
    names.insert(0, ASKED_SERIES.to_owned());
    names.truncate(SERIES_LIMIT);
    names
}

/// Checks that the plan was made for this build. Its probes would corrupt any other binary.
fn check_fit(plan: &Plan, build: &Build) -> Result<()> {
    let unchanged = plan.modules.iter().all(|module| {
        Digest::of_file(&build.root.join(&module.path)).is_ok_and(|digest| digest == module.digest)
    });
    ensure!(
        plan.tree == build.tree && unchanged,
        "the plan does not fit the programs in {}; run whybroke-script-gen on that build again",
        build.root.display()
    );
    Ok(())
}
