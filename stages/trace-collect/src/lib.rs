//! The `trace-collect` stage: runs tests on a build, and records each probe that they reach.

mod catching;
mod literals;
mod long;
mod nearby;
mod neighbours;
mod selection;
mod surveys;
mod versions;
mod windows;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use whybroke_cli::{Common, Inputs};
use whybroke_schemas::Kind;
use whybroke_schemas::changes::Changes;
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::measures::Regression;
use whybroke_schemas::outcomes::Outcome;
use whybroke_schemas::plan::Plan;
use whybroke_schemas::reductions::Reductions;
use whybroke_schemas::trace::{Preamble, TraceWriter};
use whybroke_test_runner::Memory;
use whybroke_tracer::{Coverage, Method, Settings, Subject, Traced, Tracer};

use crate::long::Long;
use crate::nearby::Nearby;
use crate::selection::{Chosen, Selection};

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
    tracer: Method,
    /// End a run after this many events [default: 50000000 with jumps, 5000000 with dependences too, else 2000000]
    #[arg(long, value_name = "N")]
    max_events: Option<u64>,
    /// Also record all dependences, by the byte, and what the test's programs write
    #[arg(long, alias = "origins")]
    dependences: bool,
    /// Leave address randomisation on, to see what differs between two runs by itself
    #[arg(long)]
    randomise: bool,
    /// With --dependences or --randomise, give this test the real clock and randomness. Repeatable
    #[arg(long, value_name = "TEST")]
    unpinned: Vec<String>,
    #[command(flatten)]
    long: Long,
    #[command(flatten)]
    nearby: Nearby,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    common: Common,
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
        Kind::Suite,
    ];
    let inputs = Inputs::open(&args.inputs, &kinds)?;
    if args.nearby.nearby.is_some() {
        let (shard, cache) = (args.selection.shard, args.common.cache()?);
        return args.nearby.trace(&inputs, args.tracer, shard, &cache, &args.common.output);
    }
    let plan: Plan = inputs.one()?;
    let Chosen { build, mut outcomes, is_own } =
        args.selection.choose(&inputs, plan.first_hit_only)?;
    outcomes.retain(|_| !plan.modules.is_empty());
    let mut reductions = inputs.optional::<Reductions>()?.unwrap_or_default().reductions;
    reductions.retain(|_| args.tracer != Method::Gdb);

    let Args { tracer: method, max_events, dependences, randomise: randomised, .. } = args;
    let settings = Settings { method, max_events, dependences, randomised };
    let (surveys, mut whole) = (args.long.surveys()?, None);
    let preamble =
        Preamble { dependences, randomised, ..Preamble::plain(build.tree, &plan.points) };
    let mut writer = TraceWriter::create(&args.common.output, inputs.digests(), &preamble)?;
    let cache = args.common.cache()?;
    let method = cache.key(&(&plan.points, plan.first_hit_only, settings));
    let memory =
        Memory { build: &build, cache: &cache, suite_size: outcomes.len(), patience: None };
    for outcome in &outcomes {
        let basis = match is_own {
            true => [outcome.run.basis; 2],
            false => [
                memory.recall_or_run(&outcome.test, Some(outcome.good_run()))?.run.basis,
                outcome.good_run().basis,
            ],
        };
        let reduced = reductions.iter().filter(|it| it.test == outcome.test.name);
        for reduction in [None].into_iter().chain(reduced.map(Some)) {
            let input = reduction.map(|it| (&it.file, &it.content, it.outcome.good_run().output));
            let is_flaky = outcome.regression() == Regression::Flaky;
            // Chance may be just what fails a flaky test, or one that needs random addresses.
            let is_pinned = !args.selection.all
                && (dependences || randomised || args.long.is_surveying())
                && !(is_flaky
                    || outcome.test.is_randomised
                    || args.unpinned.contains(&outcome.test.name));
            let mut subject = Subject { outcome, reduction, is_own, is_pinned };
            let functions = || culprit_functions(&inputs, outcome);
            let Some(coverage) = args.long.coverage(&mut subject, &surveys, functions)? else {
                continue;
            };
            let key = cache.key(&(method, basis, input, subject.is_pinned, &coverage));
            if let Some(run) = cache.get_file(key) {
                writer.repeat_run(run)?;
                continue;
            }
            let tracer =
                |coverage, provoked| Tracer::new(&plan, &build, settings, coverage, provoked);
            let (provoked, mut partial);
            let own = match (coverage, &mut whole) {
                (Coverage::Whole, Some(known)) => known,
                (Coverage::Whole, whole) => whole.insert(tracer(Coverage::Whole, None)?),
                (coverage, _) => {
                    partial = tracer(coverage, None)?;
                    &mut partial
                }
            };
            let traced = if dependences && is_flaky {
                provoked = Vec::from_iter(functions()?);
                let provoker =
                    is_own.then(|| tracer(Coverage::Whole, Some(&provoked))).transpose()?;
                catching::catch(subject, own, provoker, &mut writer)?
            } else {
                trace_faithfully(subject, own, &mut writer)?
            };
            // A run that the tracing or the machine has upset may go better the next time.
            if traced.is_faithful {
                cache.put_file(key, writer.last_run()?);
            }
        }
    }
    writer.finish()
}

/// A run that ends otherwise with the fixed clock and randomness is made again without them.
fn trace_faithfully(
    subject: Subject,
    tracer: &mut Tracer,
    writer: &mut TraceWriter,
) -> Result<Traced> {
    let traced = tracer.trace(subject, writer)?;
    // Chance decides which signal ends a run with a corrupt heap, so only a pinned one can be repeated.
    if traced.is_faithful || traced.is_killed_too || !subject.is_pinned {
        return Ok(traced);
    }
    writer.discard_run()?;
    tracer.trace(Subject { is_pinned: false, ..subject }, writer)
}

/// Those that hold its hunks; and given the changes, those that use what the hunks define. Without a
/// culprit, all hunks count.
fn culprit_functions(inputs: &Inputs, outcome: &Outcome) -> Result<BTreeSet<String>> {
    let (culprits, changes) =
        (inputs.optional::<Culprits>()?.unwrap_or_default(), inputs.optional::<Changes>()?);
    let hunks = match culprits.of(&outcome.test.name) {
        Some((_, culprit)) => Vec::from_iter(culprit.hunks.iter().map(|it| &it.hunk)),
        None => changes.iter().flat_map(|it| &it.hunks).collect(),
    };
    let affected = hunks
        .iter()
        .flat_map(|it| &it.affects)
        .filter_map(|&index| changes.as_ref()?.functions.get(index));
    Ok(affected
        .map(|it| it.name.clone())
        .chain(hunks.iter().filter_map(|it| it.function.clone()))
        .collect())
}
