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
mod shadow;
mod stack;
mod stream;
mod summary;
mod trial;

use std::rc::Rc;

use anyhow::{Result, ensure};
use serde::Serialize;
use whybroke_cli::Work;
use whybroke_schemas::Digest;
use whybroke_schemas::build::Build;
use whybroke_schemas::measures::Regression;
use whybroke_schemas::outcomes::{End, Outcome};
use whybroke_schemas::plan::Plan;
use whybroke_schemas::reductions::Reduction;
use whybroke_schemas::trace::TraceWriter;

use crate::back_end::BackEnd;
pub use crate::edits::{Edit, Formula, Scope};
pub use crate::native::check_ptrace;
pub use crate::reaching::{Sites, reached};
use crate::recorder::Recorder;
use crate::replay::Flow;
pub use crate::rerun::Rerunner;
use crate::stream::Sink;
use crate::trial::Trial;

/// The limit on events is divided by this for a run that hangs, since such a run only repeats
/// itself.
const HANG_SHARE: u64 = 10;
/// The same for a test that has become slower, whose counts soon tell.
const SLOW_SHARE: u64 = 4;

pub struct Traced {
    /// Whether the run ended as the untraced one did, or at the limit on events.
    pub is_faithful: bool,
    pub events: u64,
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

#[derive(Clone, Copy, Serialize)]
pub struct Settings {
    pub method: Method,
    /// Ends a run after this many events. The default depends on the method.
    pub max_events: Option<u64>,
    /// Whether to record which event wrote each value that is read.
    pub origins: bool,
    /// Whether to record the dependence graph, which GDB cannot.
    pub dependences: bool,
    /// Whether address randomisation stays on.
    pub randomised: bool,
}

pub struct Tracer<'t> {
    plan: &'t Plan,
    build: &'t Build,
    back_end: Box<dyn BackEnd + 't>,
    max_events: u64,
    origins: bool,
    flow: Option<Rc<Flow<'t>>>,
}

impl<'t> Tracer<'t> {
    /// With `provoked` functions, threads are held back at random within those, and when they start.
    pub fn new(
        plan: &'t Plan,
        build: &'t Build,
        settings: Settings,
        provoked: Option<&[String]>,
    ) -> Result<Tracer<'t>> {
        check_fit(plan, build)?;
        let Settings { method, max_events, origins, dependences, randomised } = settings;
        ensure!(
            !dependences || method != Method::Gdb,
            "GDB cannot record dependences; use another tracer"
        );
        let flow = (dependences && !plan.modules.is_empty())
            .then(|| Flow::new(plan, build))
            .transpose()?
            .map(Rc::new);
        let jumps = method == Method::Native;
        let back_end: Box<dyn BackEnd> = match method {
            Method::Native | Method::Breakpoints => {
                let options = native::Options { jumps, origins, randomised };
                let mut native = native::Native::new(plan, &build.root, options, flow.clone())?;
                provoked.into_iter().for_each(|it| native.provoke(it));
                Box::new(native)
            }
            Method::Gdb => Box::new(gdb::Gdb::new(plan, &build.root, randomised)?),
        };
        let max_events = max_events.unwrap_or(match (jumps, dependences) {
            (false, _) => 2_000_000,
            (true, true) => 20_000_000,
            (true, false) => 50_000_000,
        });
        Ok(Tracer { plan, build, back_end, max_events, origins, flow })
    }

    /// Traces one run of the test, on its reduced input if one is given. `is_own` says that
    /// `outcome` was observed on this build. Otherwise the test is expected to pass here.
    pub fn trace(
        &mut self,
        outcome: &Outcome,
        reduction: Option<&Reduction>,
        is_own: bool,
        writer: &mut TraceWriter,
    ) -> Result<Traced> {
        let trial = Trial::new(self.build, outcome, reduction)?;
        let untraced = if is_own { &trial.outcome.run } else { trial.outcome.good_run() };
        let is_slower = outcome.regression() == Regression::Slower;
        let share = if untraced.end == End::TimedOut {
            HANG_SHARE
        } else if is_slower {
            SLOW_SHARE
        } else {
            1
        };
        let max_events = self.max_events / share;
        let sink = Sink { plan: self.plan, writer, events: 0, max_events };
        let mut recorder =
            Recorder::begin(sink, &outcome.test.name, self.origins, self.flow.as_deref())?;
        let traced = trial.judge(self.back_end.trace(&trial, &mut recorder)?)?;
        let events = recorder.end(&trial, &traced, untraced)?;
        let trace = Work { traces: 1, events, ..Work::NONE };
        Work::count(if self.plan.first_hit_only { Work::TEST_RUN } else { trace });
        let is_alike =
            traced.end == untraced.end && (traced.verdict == untraced.verdict || is_slower);
        Ok(Traced { is_faithful: is_alike || events >= max_events, events })
    }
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
