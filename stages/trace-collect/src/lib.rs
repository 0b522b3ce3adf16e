//! The `trace-collect` stage: runs tests on a build, and records each probe that they reach.

mod gdb;
mod guide;
#[cfg(target_arch = "x86_64")]
mod native;
mod pointers;
mod recorder;
mod shadow;
mod stack;
mod stream;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use whybroke_cli::{Common, Inputs, Shard};
use whybroke_process::Finished;
use whybroke_schemas::build::Build;
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::outcomes::{Class, End, Outcome};
use whybroke_schemas::plan::Plan;
use whybroke_schemas::trace::{Preamble, TraceWriter};
use whybroke_schemas::{Digest, Kind};

use crate::recorder::Recorder;
use crate::stream::Sink;

/// A run that hangs repeats itself, so a tenth of the usual events tells its story.
const HANG_SHARE: u64 = 10;
const PTRACE_FORBIDDEN: &str = "ptrace is forbidden here, so nothing can be traced; give a \
    container the capability SYS_PTRACE, or set kernel.yama.ptrace_scope to 1";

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
    /// End a run after this many events [default: 50000000 with jumps, else 2000000]
    #[arg(long, value_name = "N")]
    max_events: Option<u64>,
    /// Also record which event wrote each value that is read
    #[arg(long)]
    origins: bool,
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
    /// Jumps to code in the subject's process, and breakpoints where a jump is not safe
    Native,
    /// Breakpoints alone
    Breakpoints,
    /// The plan's GDB script
    Gdb,
}

/// Runs one test and tells the recorder all that happens.
trait BackEnd {
    fn trace(&mut self, trial: &Trial, recorder: &mut Recorder) -> Result<Finished>;
}

struct Trial<'a> {
    script: &'a OsStr,
    /// The time that the test may take untraced.
    limit: Duration,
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

    let has_jumps = matches!(args.tracer, Tracer::Auto | Tracer::Native);
    let mut back_end: Box<dyn BackEnd> = match args.tracer {
        #[cfg(target_arch = "x86_64")]
        Tracer::Auto | Tracer::Native | Tracer::Breakpoints => {
            Box::new(native::Native::new(&plan, &build.root, has_jumps, args.origins)?)
        }
        _ => Box::new(gdb::Gdb::new(&plan, &build.root)?),
    };
    let budget = args.max_events.unwrap_or(if has_jumps { 50_000_000 } else { 2_000_000 });
    let preamble = Preamble { tree: build.tree, origins: args.origins, points: &plan.points };
    let mut writer = TraceWriter::create(&args.common.output, inputs.digests(), &preamble)?;
    for outcome in &outcomes {
        let Outcome { test, run, .. } = outcome;
        let max_events = budget / if run.end == End::TimedOut { HANG_SHARE } else { 1 };
        let sink = Sink { plan: &plan, writer: &mut writer, events: 0, max_events };
        let mut recorder = Recorder::begin(sink, &test.name, args.origins)?;
        let limit = whybroke_run_tests::time_limit(test, Some(outcome.good_run()));
        let trial = Trial { script: OsStr::from_bytes(&test.command), limit };
        let finished = back_end.trace(&trial, &mut recorder)?;
        let traced =
            whybroke_run_tests::judge(test, outcome.baseline.as_ref(), &build.root, finished)?;
        recorder.end(&traced, run)?;
    }
    writer.finish()
}

/// An error that names the way out, where tracing is forbidden.
pub fn check_ptrace() -> Result<()> {
    #[cfg(target_arch = "x86_64")]
    native::check_ptrace()?;
    Ok(())
}

/// What a traced test gets besides the usual. LeakSanitizer needs ptrace for itself.
fn environment(plan: &Plan) -> Option<(&'static str, String)> {
    let own = std::env::var("LSAN_OPTIONS").unwrap_or_default();
    plan.leak_sanitizer.then(|| ("LSAN_OPTIONS", format!("{own}:detect_leaks=0")))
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
