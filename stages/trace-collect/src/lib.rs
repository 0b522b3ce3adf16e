//! The `trace-collect` stage: runs tests on a build, and records each probe that they reach.

mod gdb;
#[cfg(target_arch = "x86_64")]
mod native;
mod recorder;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use whybroke_cli::{Common, Inputs, Shard};
use whybroke_schemas::build::Build;
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::outcomes::{Class, End, Outcome};
use whybroke_schemas::plan::Plan;
use whybroke_schemas::trace::{Preamble, TraceWriter};
use whybroke_schemas::{Digest, Kind};

use crate::recorder::Recorder;

/// A run that hangs repeats itself, so a tenth of the usual events tells its story.
const HANG_SHARE: u64 = 10;

/// Traces the tests that pass on the good version, or those that regressed on the bad one.
///
/// Given culprits, it traces only the first regressed test of each. A plan for coverage
/// traces both the passing and the regressed tests.
#[derive(clap::Parser)]
#[command(name = "whybroke-trace-collect", version)]
pub struct Args {
    /// A plan, its build, that build's outcomes, and perhaps culprits
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// The back end
    #[arg(long, value_enum, default_value_t)]
    tracer: Tracer,
    /// End a run after this many events
    #[arg(long, value_name = "N", default_value_t = 2_000_000)]
    max_events: u64,
    /// Trace only this share of the tests
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Tracer {
    /// The native one
    #[default]
    Auto,
    /// Breakpoints through ptrace
    Native,
    /// The plan's GDB script
    Gdb,
}

/// Runs one test and tells the recorder all that happens.
trait BackEnd {
    /// `limit` is the time that the test may take untraced.
    fn trace(&mut self, script: &[u8], limit: Duration, recorder: &mut Recorder) -> Result<End>;
}

pub fn run(args: Args) -> Result<()> {
    let inputs =
        Inputs::open(&args.inputs, &[Kind::Plan, Kind::Build, Kind::Outcomes, Kind::Culprits])?;
    let (plan, build): (Plan, Build) = (inputs.one()?, inputs.one()?);
    check_fit(&plan, &build)?;
    let culprits = inputs.optional::<Culprits>()?.unwrap_or_default().culprits;
    let mut outcomes = inputs.outcomes_of(build.tree)?;
    outcomes.retain(|outcome| {
        let name = &outcome.test.name;
        let repeats_a_cause = culprits.iter().any(|culprit| culprit.tests[1..].contains(name));
        let wanted = match outcome.baseline {
            None => outcome.class() == Class::Passing,
            Some(_) if plan.first_hit_only => {
                matches!(outcome.class(), Class::Passing | Class::Regressed)
            }
            Some(_) => outcome.class() == Class::Regressed && !repeats_a_cause,
        };
        wanted && !plan.modules.is_empty() && args.shard.is_none_or(|shard| shard.contains(name))
    });

    let mut back_end: Box<dyn BackEnd> = match args.tracer {
        #[cfg(target_arch = "x86_64")]
        Tracer::Auto | Tracer::Native => Box::new(native::Native::new(&plan, &build.root)),
        _ => Box::new(gdb::Gdb::new(&plan, &build.root)?),
    };
    let preamble = Preamble { tree: build.tree, points: plan.points.clone() };
    let mut writer = TraceWriter::create(&args.common.output, inputs.digests(), &preamble)?;
    for outcome in &outcomes {
        let Outcome { test, run, .. } = outcome;
        let max_events = args.max_events / if run.end == End::TimedOut { HANG_SHARE } else { 1 };
        let mut recorder = Recorder::begin(&plan, &mut writer, &test.name, max_events)?;
        let limit = whybroke_run_tests::time_limit(test, Some(outcome.good_run()));
        let end = back_end.trace(&test.command, limit, &mut recorder)?;
        recorder.end(end, run.end)?;
    }
    writer.finish()
}

/// A probe at an address of another binary would corrupt it.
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
