//! The `run-tests` stage: runs tests on a build, and judges each run.

mod execution;
mod scratch;
mod suite;

use std::path::PathBuf;

use anyhow::Result;
use rayon::prelude::*;
use whybroke_cli::{Common, Inputs, Shard, wrong_call};
use whybroke_schemas::build::Build;
use whybroke_schemas::outcomes::{Outcome, Outcomes, Run, Suite, Test};
use whybroke_schemas::{Artifact, Kind};

pub use execution::{judge, run_test, time_limit};
pub use scratch::{ScratchCopy, scratch_home};
pub use suite::SuiteOptions;

/// Runs tests on a build.
///
/// The tests come from the options or from a suite. Given the good version's outcomes instead, it
/// runs those tests again, and sorts them into passing, regressed and broken.
#[derive(clap::Parser)]
#[command(name = "whybroke-run-tests", version)]
pub struct Args {
    /// A build, and perhaps a suite or the good version's outcomes
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    suite: SuiteOptions,
    /// Run only this share of the tests
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    args.common.start_threads()?;
    let inputs = Inputs::open(&args.inputs, &[Kind::Build, Kind::Suite, Kind::Outcomes])?;
    let build: Build = inputs.one()?;
    let mut tests = tests_to_run(&args, &inputs, &build)?;
    tests.retain(|(test, _)| args.shard.is_none_or(|shard| shard.contains(&test.name)));
    let outcomes = tests.into_par_iter().map(|(test, baseline)| {
        let run = run_test(&test, baseline.as_ref(), &build.root)?;
        Ok(Outcome { test, run, baseline })
    });
    let outcomes = Outcomes { tree: build.tree, outcomes: outcomes.collect::<Result<_>>()? };
    outcomes.write(&args.common.output, inputs.digests())
}

/// Each test, with its run on the good version if that is known.
fn tests_to_run(args: &Args, inputs: &Inputs, build: &Build) -> Result<Vec<(Test, Option<Run>)>> {
    let earlier: Vec<Outcomes> = inputs.all()?;
    let suite = match (inputs.optional::<Suite>()?, earlier.is_empty(), args.suite.names_tests()) {
        (Some(suite), true, false) => suite,
        (None, true, _) => args.suite.discover(&build.root)?,
        (None, false, false) => {
            let outcomes = earlier.into_iter().flat_map(|shard| shard.outcomes);
            return Ok(outcomes.map(|it| (it.test, Some(it.baseline.unwrap_or(it.run)))).collect());
        }
        _ => return Err(wrong_call!("give the tests one way: by options, a suite or outcomes")),
    };
    Ok(suite.tests.into_iter().map(|test| (test, None)).collect())
}
