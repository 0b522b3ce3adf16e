//! The `shrink` stage: makes the input of a regressed test smaller, by comparing versions on it.
//!
//! An expected output says nothing about a shorter input. So a candidate is kept while the good
//! version and the twin agree on it, and the bad version differs. Beside the result
//! goes the nearest input on which all three agree.

mod input;
mod meaning;
mod oracle;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use whybroke_cli::{Common, Inputs};
use whybroke_delta_debugging::Budget;
use whybroke_file_reducer::{INPUT_SIZE_LIMIT, nearest_passing};
use whybroke_schemas::build::Build;
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::measures::Regression;
use whybroke_schemas::outcomes::{Outcome, Run, Verdict};
use whybroke_schemas::reductions::{PassingInput, Reduction, Reductions};
use whybroke_schemas::{Artifact, Bytes, Kind};

use crate::input::Input;
use crate::meaning::{Failing, Norm, Passing};
use crate::oracle::{Oracle, Versions};

/// The search for the nearest passing input gets the time for shrinking, divided by this.
const NEAREST_SHARE: u32 = 4;

/// Shrinks the input of each failing test, while the versions still disagree on it.
#[derive(clap::Parser)]
#[command(name = "whybroke-shrink", version)]
pub struct Args {
    /// The good and the bad build, the bad version's outcomes, and perhaps culprits
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// Give the best results so far after this time
    #[arg(long, value_name = "SECONDS", value_parser = whybroke_cli::seconds, default_value = "60")]
    max_time: Duration,
    /// Go on where the runs cannot be kept from writing outside their scratch folder
    #[arg(long)]
    unconfined: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    let inputs = Inputs::open(&args.inputs, &[Kind::Build, Kind::Outcomes, Kind::Culprits])?;
    let (bad_tree, mut outcomes) = inputs.outcomes(None)?;
    let builds: Vec<Build> = inputs.all()?;
    let build = |is_bad| {
        builds
            .iter()
            .find(|it| (it.tree == bad_tree) == is_bad)
            .ok_or_else(|| Inputs::missing(Kind::Build))
    };
    let (good, bad) = (build(false)?, build(true)?);
    let culprits = inputs.optional::<Culprits>()?.unwrap_or_default();
    // One run cannot judge a candidate for a test that is flaky or slower.
    outcomes.retain(|it| culprits.is_led_by(it) && it.regression() == Regression::Steady);
    outcomes.truncate(culprits.failure_limit());

    let (cache, mut found) = (args.common.cache()?, Reductions::default());
    let confined = whybroke_process::can_confine();
    if !confined && !args.unconfined {
        outcomes.clear();
        found.warnings.push(
            "the input was not shrunk: with neither Landlock nor a seccomp listener, a mutilated \
             input could write anywhere; --reduce takes that risk"
                .to_owned(),
        );
    }
    for outcome in &outcomes {
        let culprit = culprits.of(&outcome.test.name).map(|it| it.1).filter(|it| it.twin.is_some());
        let versions =
            Versions { good, bad, twin: culprit.and_then(|it| Some(&it.twin.as_ref()?.build)) };
        let time = args.max_time / outcomes.len() as u32;
        let key = cache.key(&(
            outcome.run.basis,
            outcome.good_run().basis,
            culprit.map(|it| &it.patch),
            confined,
        ));
        // The default time follows the clock, so only much more of it is worth a new start.
        let will_do = |(had, own): &(Duration, Reductions)| {
            *had * 2 > time || own.reductions.iter().all(|it| it.complete)
        };
        let own = match cache.get(key).filter(will_do) {
            Some((_, own)) if still_fail(outcome, versions, &own)? => own,
            _ => {
                let mut own = Reductions::default();
                shrink(outcome, versions, time, confined, &mut own)
                    .with_context(|| format!("cannot shrink the input of {}", outcome.test.name))?;
                cache.put(key, (time, own.clone()));
                own
            }
        };
        found.reductions.extend(own.reductions);
        found.warnings.extend(own.warnings);
    }
    found.write(&args.common.output, inputs.digests())
}

/// The report says that a reduced input fails, so that is tried in each analysis.
fn still_fail(outcome: &Outcome, versions: Versions, known: &Reductions) -> Result<bool> {
    for Reduction { file, content, .. } in &known.reductions {
        if Oracle::new(outcome, versions, file)?.failing(content)?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

fn shrink(
    outcome: &Outcome,
    versions: Versions,
    time: Duration,
    confined: bool,
    found: &mut Reductions,
) -> Result<()> {
    let within = |time| Budget { deadline: Some(Instant::now() + time), ..Budget::default() };
    let budget = within(time);
    // An interrupted run leaves its copies behind.
    for build in [versions.good, versions.bad].into_iter().chain(versions.twin) {
        whybroke_sources::remove(&whybroke_test_runner::scratch_home(build))?;
    }
    let Some(Input { file, content: original }) = input::find(outcome, versions)? else {
        return Ok(());
    };
    let bytes_before = original.len() as u64;
    let mut give_up = |problem: &str| {
        found.warnings.push(format!("{file} was not shrunk: {problem}"));
        Ok(())
    };
    if original.len() > INPUT_SIZE_LIMIT {
        return give_up("it is past the limit on size");
    }
    let oracle = Oracle::new(outcome, versions, &file)?;
    let Some(norm) = Norm::of(&oracle, &original)? else {
        return give_up(
            "the failure does not repeat in a scratch copy that reaches no other folder, process or server",
        );
    };
    let tell = |best: &[u8]| {
        println!("{} of {bytes_before} bytes", best.len());
        Ok(())
    };
    // One worker: all candidates take turns in the same copies.
    let shrunk =
        whybroke_file_reducer::shrink(original, &file, Failing(&oracle, &norm), 1, budget, tell)?;
    let nearest =
        nearest_passing(&shrunk.bytes, Passing(&oracle, &norm), within(time / NEAREST_SHARE))?;

    // An earlier candidate may have damaged those copies.
    let fresh = Oracle::new(outcome, versions, &file)?;
    if fresh.failing(&shrunk.bytes)?.is_none() {
        return give_up("the result did not fail again in a fresh copy");
    }
    found.reductions.push(Reduction {
        test: outcome.test.name.clone(),
        outcome: fresh.outcome_on(&shrunk.bytes)?,
        passing: nearest.map_or(Ok(None), |content| passing_input(&fresh, content))?,
        file: file.clone(),
        bytes_before,
        content: Bytes(shrunk.bytes),
        complete: shrunk.complete,
        confined,
    });
    Ok(())
}

fn passing_input(oracle: &Oracle, content: Vec<u8>) -> Result<Option<PassingInput>> {
    let run = oracle.passing(&content)?.and_then(|runs| runs.into_iter().next());
    let run = run.map(|run| Run { verdict: Verdict::Pass, ..run });
    Ok(run.map(|run| PassingInput { content: Bytes(content), run }))
}
