//! The `trace-collect` stage: runs tests on a build, and records each probe that they reach.

mod gdb;
mod guide;
mod native;
mod pointers;
mod recorder;
mod rerun;
mod selection;
mod shadow;
mod stack;
mod stream;
mod trial;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use whybroke_cli::{Common, Inputs, Work};
use whybroke_process::Finished;
use whybroke_run_tests::recall_or_run;
use whybroke_schemas::build::Build;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::plan::Plan;
use whybroke_schemas::reductions::Reductions;
use whybroke_schemas::trace::{Preamble, TraceWriter};
use whybroke_schemas::{Digest, Kind};

pub use crate::native::check_ptrace;
use crate::recorder::Recorder;
pub use crate::rerun::Rerunner;
use crate::selection::{Chosen, Selection};
use crate::stream::Sink;
use crate::trial::Trial;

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
    /// A plan, its build, that build's outcomes, and perhaps culprits; with reductions, the reduced
    /// inputs are traced too; with the changes and coverage, only the passing tests that reach them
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
    /// Leave address randomisation on, to see what differs between two runs by itself
    #[arg(long)]
    randomise: bool,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Tracer {
    /// Jumps to code in the subject's process, and breakpoints where a jump is not safe
    #[default]
    #[value(alias = "auto")]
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

pub fn run(args: Args) -> Result<()> {
    let kinds = [
        Kind::Plan,
        Kind::Build,
        Kind::Outcomes,
        Kind::Culprits,
        Kind::Reductions,
        Kind::Changes,
        Kind::Traces,
    ];
    let inputs = Inputs::open(&args.inputs, &kinds)?;
    let plan: Plan = inputs.one()?;
    let Chosen { build, mut outcomes, is_own } =
        args.selection.choose(&inputs, plan.first_hit_only)?;
    check_fit(&plan, &build)?;
    outcomes.retain(|_| !plan.modules.is_empty());
    let mut reductions = inputs.optional::<Reductions>()?.unwrap_or_default().reductions;
    reductions.retain(|_| !matches!(args.tracer, Tracer::Gdb));

    let Args { origins, randomise: randomised, .. } = args;
    let jumps = matches!(args.tracer, Tracer::Native);
    let mut back_end: Box<dyn BackEnd> = match args.tracer {
        Tracer::Native | Tracer::Breakpoints => {
            let method = native::Method { jumps, origins, randomised };
            Box::new(native::Native::new(&plan, &build.root, method)?)
        }
        Tracer::Gdb => Box::new(gdb::Gdb::new(&plan, &build.root, randomised)?),
    };
    let budget = args.max_events.unwrap_or(if jumps { 50_000_000 } else { 2_000_000 });
    let preamble = Preamble { tree: build.tree, origins, randomised, points: &plan.points };
    let mut writer = TraceWriter::create(&args.common.output, inputs.digests(), &preamble)?;
    let cache = args.common.cache()?;
    let method = cache.key(&(
        &plan.points,
        plan.first_hit_only,
        args.tracer as u8,
        budget,
        origins,
        randomised,
    ));
    for outcome in &outcomes {
        let basis = match is_own {
            true => [outcome.run.basis; 2],
            false => [
                recall_or_run(&outcome.test, Some(outcome.good_run()), &build, &cache)?.0.basis,
                outcome.good_run().basis,
            ],
        };
        let reduced = reductions.iter().filter(|it| it.test == outcome.test.name);
        for reduction in [None].into_iter().chain(reduced.map(Some)) {
            let input = reduction.map(|it| (&it.file, &it.content, it.outcome.good_run().output));
            let key = cache.key(&(method, basis, input));
            if let Some(run) = cache.get_file(key) {
                writer.repeat_run(run)?;
                continue;
            }
            let trial = Trial::new(&build, outcome, reduction)?;
            let untraced = if is_own { &trial.outcome.run } else { trial.outcome.good_run() };
            let max_events = budget / if untraced.end == End::TimedOut { HANG_SHARE } else { 1 };
            let sink = Sink { plan: &plan, writer: &mut writer, events: 0, max_events };
            let mut recorder = Recorder::begin(sink, &outcome.test.name, origins)?;
            let traced = trial.judge(back_end.trace(&trial, &mut recorder)?)?;
            let events = recorder.end(&trial, &traced, untraced)?;
            let trace = Work { traces: 1, events, ..Work::NONE };
            Work::count(if plan.first_hit_only { Work::TEST_RUN } else { trace });
            // One that the tracing or the machine has upset may go better the next time.
            if (traced.end, traced.verdict) == (untraced.end, untraced.verdict)
                || events >= max_events
            {
                cache.put_file(key, writer.last_run()?);
            }
        }
    }
    writer.finish()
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
