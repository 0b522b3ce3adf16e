//! The `confirm` stage: proves steps by experiment. It reruns the failing test on the bad version
//! with the passing run's value forced at a step's moment, and sees whether the test then passes.

mod experiments;

use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use whybroke_cli::{Common, Inputs};
use whybroke_delta_debugging::Budget;
use whybroke_schemas::build::Build;
use whybroke_schemas::findings::{Findings, Force};
use whybroke_schemas::measures::Regression;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::plan::Plan;
use whybroke_schemas::reductions::Reductions;
use whybroke_schemas::{Artifact, Digest, Kind};
use whybroke_tracer::Rerunner;

/// A rerun that stops more often has missed its moment, and is going round in circles.
const EVENT_LIMIT: u64 = 1_000_000;
/// The most reruns for the chain of a test that was too long to record whole.
const LONG_RERUNS: u64 = 3;
/// The same for a test that hangs, or that must be repeated to get a verdict.
const SLOW_RERUNS: u64 = 16;

/// Marks the steps whose undoing makes the test pass, and chooses the chain by those results.
#[derive(clap::Parser)]
#[command(name = "whybroke-confirm", version)]
pub struct Args {
    /// Findings, the plan of their failing traces, the bad build and its outcomes; the reductions
    /// if a chain is of a reduced input
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// The most reruns for one chain
    #[arg(long, value_name = "N", default_value_t = 300)]
    max_reruns: u64,
    /// Start no rerun for a chain after this time
    #[arg(long, value_name = "SECONDS", value_parser = whybroke_cli::seconds, default_value = "60")]
    max_time: Duration,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    let kinds = [Kind::Findings, Kind::Plan, Kind::Build, Kind::Outcomes, Kind::Reductions];
    let inputs = Inputs::open(&args.inputs, &kinds)?;
    let (mut findings, build): (Findings, Build) = (inputs.one()?, inputs.one()?);
    let outcomes = inputs.outcomes_of(build.tree)?;
    let reductions = inputs.optional::<Reductions>()?.unwrap_or_default().reductions;
    let (plan, cache): (Plan, _) = (inputs.one()?, args.common.cache()?);
    let points = Digest::of_value(&plan.points);
    let rerunner = Mutex::new(Rerunner::new(plan, &build)?);
    let mut proven = None;
    for chain in &mut findings.chains {
        let test = &chain.test;
        if proven.as_ref() == Some(test) {
            continue;
        }
        let missing = |what| format!("no input holds the {what} of {test}");
        let outcome =
            outcomes.iter().find(|it| it.test.name == *test).with_context(|| missing("outcome"))?;
        let reduction = || {
            reductions.iter().find(|it| it.test == *test).with_context(|| missing("reduced input"))
        };
        let reduction = chain.reduced.then(reduction).transpose()?;
        let (has_vanished, is_pinned) = (AtomicBool::new(false), chain.pinned.bad);
        rerunner.lock().expect("there is one worker").is_pinned = is_pinned;
        let passes = |forces: &[Force]| {
            let input = reduction.map(|it| &it.content);
            let key = cache.key_for_now(&(
                points,
                build.identity(),
                outcome.run.basis,
                outcome.good_run().basis,
                input,
                forces,
                is_pinned,
            ));
            let (passes, vanishes) = match cache.get(key) {
                Some(known) => known,
                None => {
                    let mut rerunner = rerunner.lock().expect("there is one worker");
                    (
                        rerunner.passes(outcome, reduction, forces, EVENT_LIMIT)?,
                        rerunner.has_vanished(test),
                    )
                }
            };
            cache.put(key, (passes, vanishes));
            has_vanished.fetch_or(vanishes, Ordering::Relaxed);
            Ok(passes)
        };
        let is_slow = outcome.regression() == Regression::Flaky || outcome.run.end == End::TimedOut;
        let limit =
            if chain.has_windows { Some(LONG_RERUNS) } else { is_slow.then_some(SLOW_RERUNS) };
        let budget = Budget {
            trials: Some(limit.map_or(args.max_reruns, |limit| limit.min(args.max_reruns))),
            deadline: Some(Instant::now() + args.max_time),
            ..Budget::default()
        };
        experiments::run(&mut chain.strands, passes, budget, limit.is_some())?;
        if has_vanished.into_inner() {
            let candidates = chain.strands.iter_mut().flat_map(|strand| &mut strand.candidates);
            candidates.for_each(|candidate| candidate.step.proof = None);
            findings.warnings.push(format!(
                "{test} passes under the tracer with nothing forced, so no step can be confirmed"
            ));
        }
        whybroke_strands::choose(chain);
        proven = chain.is_proven().then(|| chain.test.clone());
    }
    findings.warnings.dedup();
    // A proof counts for more than a short story.
    findings.chains.sort_by_key(|it| (it.test.clone(), !it.is_proven()));
    findings.write(&args.common.output, inputs.digests())
}
