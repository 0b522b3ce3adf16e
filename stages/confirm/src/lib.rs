//! The `confirm` stage: proves steps by experiment. It reruns the failing test on the bad version
//! with the passing run's value forced at a step's moment, and sees whether the test then passes.

use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use whybroke_cli::{Common, Inputs};
use whybroke_delta_debugging::{
    Budget, Builder, EvenSplitter, Lab, NoResolver, Outcome as Effect, Tester,
};
use whybroke_schemas::build::Build;
use whybroke_schemas::facts::Link;
use whybroke_schemas::findings::{Chain, Finding, Findings, Flaw, Force, Proof};
use whybroke_schemas::plan::Plan;
use whybroke_schemas::reductions::Reductions;
use whybroke_schemas::{Artifact, Digest, Kind};
use whybroke_tracer::Rerunner;

/// A rerun that stops more often has missed its moment, and is going round in circles.
const EVENT_LIMIT: u64 = 1_000_000;
/// The most reruns for the chain of a test that was too long to record whole.
const LONG_RERUNS: u64 = 3;

/// Marks the steps whose undoing makes the test pass.
#[derive(clap::Parser)]
#[command(name = "whybroke-confirm", version)]
pub struct Args {
    /// Findings, the plan of their failing traces, the bad build and its outcomes; the reductions
    /// if a chain is of a reduced input
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// The most reruns for one chain
    #[arg(long, value_name = "N", default_value_t = 60)]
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
        let budget = Budget {
            trials: Some(if chain.has_windows {
                args.max_reruns.min(LONG_RERUNS)
            } else {
                args.max_reruns
            }),
            deadline: Some(Instant::now() + args.max_time),
            ..Budget::default()
        };
        prove(&mut chain.steps, passes, budget)?;
        if has_vanished.into_inner() {
            chain.steps.iter_mut().for_each(|it| it.proof = None);
            findings.warnings.push(format!(
                "{test} passes under the tracer with nothing forced, so no step can be confirmed"
            ));
        }
        bridge(chain);
        proven = chain.is_proven().then(|| chain.test.clone());
    }
    findings.warnings.dedup();
    // A proof counts for more than a short story.
    findings.chains.sort_by_key(|it| (it.test.clone(), !it.is_proven()));
    findings.write(&args.common.output, inputs.digests())
}

/// Tries each step alone, until one is enough. If none is, it tries all together, and finds those that are
/// needed.
fn prove(
    steps: &mut [Finding],
    passes: impl Fn(&[Force]) -> Result<bool> + Sync,
    budget: Budget,
) -> Result<()> {
    let mut lab = Lab::new(Forcing, Rerun(passes), 1, budget);
    // The steps after a proven one only carry its effect, so their proofs would tell nothing.
    for step in steps.iter_mut() {
        for remedy in &step.remedies {
            if lab.test(remedy, [])? == Some(Effect::Shows) {
                step.proof = Some(Proof::Alone);
                return Ok(());
            }
        }
    }
    let candidates: Vec<usize> =
        (0..steps.len()).filter(|&it| !steps[it].remedies.is_empty()).collect();
    let assemble = |chosen: &[usize]| -> Vec<Force> {
        let widest = |&it: &usize| steps[it].remedies.iter().rev().max_by_key(|it| it.len());
        chosen.iter().filter_map(widest).flatten().cloned().collect()
    };
    if candidates.len() > 1 && lab.test(&assemble(&candidates), [])? == Some(Effect::Shows) {
        let needed = whybroke_delta_debugging::ddmin(
            &mut lab,
            candidates,
            assemble,
            &EvenSplitter,
            &mut NoResolver,
        )?;
        needed
            .deltas
            .iter()
            .filter(|_| needed.complete)
            .for_each(|&it| steps[it].proof = Some(Proof::Together));
    }
    Ok(())
}

/// A proven step before a gap leads to the failure, and so to the steps past the gap.
fn bridge(chain: &mut Chain) {
    if let Some(Flaw::Unbridged(first)) = chain.flaw
        && let Some(proven) = chain.steps.iter().rposition(|it| it.proof.is_some())
        && let Some(step) = chain.steps.get_mut(first as usize)
    {
        (step.follows, chain.flaw) = (Some((proven as u32, Link::Rerun)), None);
    }
}

struct Forcing;

impl Builder for Forcing {
    type Config = Vec<Force>;
    type Product = Vec<Force>;

    fn key(&self, forces: &Vec<Force>) -> Digest {
        Digest::of_value(forces)
    }

    fn build(&self, _: usize, forces: &Vec<Force>) -> Result<Result<Vec<Force>, String>> {
        Ok(Ok(forces.clone()))
    }
}

struct Rerun<F>(F);

impl<F: Fn(&[Force]) -> Result<bool> + Sync> Tester<Vec<Force>> for Rerun<F> {
    fn test(&self, _: usize, forces: Vec<Force>) -> Result<Effect> {
        Ok(if self.0(&forces)? { Effect::Shows } else { Effect::Lacks })
    }
}

#[cfg(test)]
mod tests {
    use whybroke_schemas::findings::{Change, Moment};

    use super::*;

    fn proofs(needed: &[u32], trials: u64) -> (Vec<Option<Proof>>, u64) {
        let force = |point| Force {
            moment: Moment { point, ..Moment::default() },
            variable: 0,
            change: Change::Flip,
        };
        let step = |point| Finding { remedies: vec![vec![force(point)]], ..Finding::default() };
        let mut steps = Vec::from_iter((0..4).map(step));
        let reruns = Mutex::new(0);
        let passes = |forces: &[Force]| {
            *reruns.lock().unwrap() += 1;
            Ok(needed.iter().all(|&it| forces.contains(&force(it))))
        };
        prove(&mut steps, passes, Budget { trials: Some(trials), ..Budget::default() }).unwrap();
        (steps.iter().map(|it| it.proof).collect(), reruns.into_inner().unwrap())
    }

    #[test]
    fn steps_are_proven_alone_or_together_within_the_budget() {
        assert_eq!(proofs(&[2], 60), (vec![None, None, Some(Proof::Alone), None], 3));
        let together = Some(Proof::Together);
        assert_eq!(proofs(&[0, 3], 60).0, [together, None, None, together]);
        assert_eq!(proofs(&[7], 60), (vec![None; 4], 5));
        assert_eq!(proofs(&[0, 3], 5), (vec![None; 4], 5));
    }
}
