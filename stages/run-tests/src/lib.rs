//! The `run-tests` stage: runs tests on a build, and judges each run.

mod fixes;
mod flakes;
mod rates;
mod repeat;
mod slowdowns;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use rayon::prelude::*;
use whybroke_cli::{Common, Inputs, Shard, wrong_call};
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Sides;
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::measures::Regression;
use whybroke_schemas::outcomes::{End, Oracle, Outcome, Outcomes, Run, Suite, Test, Verdict};
use whybroke_schemas::reductions::Reductions;
use whybroke_schemas::{Artifact, Kind};
use whybroke_test_runner::{Memory, Recalled, SuiteOptions};

/// Runs tests on a build.
///
/// The tests come from the options or from a suite. Given the good version's outcomes instead, it
/// runs those tests again, or those of them that a suite has, and sorts them into passing, regressed
/// and broken.
#[derive(clap::Parser)]
#[command(name = "whybroke-run-tests", version)]
pub struct Args {
    /// A build, and perhaps a suite, or the good version's outcomes and its build
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    suite: SuiteOptions,
    /// Rerun the tests whose verdict differs from the good one, on both builds, and mark the flaky
    #[arg(long)]
    find_flaky: bool,
    /// The two builds were made again after the good outcomes, so a test also counts as flaky if it
    /// tells one build of a version from another
    #[arg(long, requires = "find_flaky")]
    rebuilt: bool,
    #[command(flatten)]
    sampling: rates::Sampling,
    /// A test also fails if it costs at least so many times what it does on the good build
    #[arg(long, value_name = "RATIO", value_parser = whybroke_cli::ratio)]
    slower: Option<f64>,
    /// Outcomes of other versions or flags. A test that does not fare as it did there is set aside
    /// as flaky. Repeatable
    #[arg(long, value_name = "OUTCOMES", conflicts_with = "find_flaky")]
    like: Vec<PathBuf>,
    /// The build is a candidate fix for the bad version, whose outcomes and reductions are given
    #[arg(long, conflicts_with_all = ["find_flaky", "like", "shard"])]
    fix: bool,
    /// With --fix: culprits that were carried forward to the bad version. The reduced inputs of their
    /// tests come from an older commit, and count only if they hold on the revert. Repeatable
    #[arg(long, value_name = "CULPRITS", requires = "fix")]
    carried: Vec<PathBuf>,
    /// Also run those tests of the suite that the good version's outcomes lack
    #[arg(long)]
    whole_suite: bool,
    /// Cut a test short after this time, and then start no other
    #[arg(long, value_name = "SECONDS", value_parser = whybroke_cli::seconds, conflicts_with = "find_flaky")]
    patience: Option<Duration>,
    /// Run only this share of the tests
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    args.common.start_threads()?;
    if args.fix {
        return judge_fix(&args);
    }
    let inputs = Inputs::open(&args.inputs, &[Kind::Build, Kind::Suite, Kind::Outcomes])?;
    let (cache, earlier) = (args.common.cache()?, inputs.all::<Outcomes>()?);
    let (build, good) = builds(&inputs, &earlier)?;
    let mut tests = tests_to_run(&args, &inputs, earlier, &build)?;
    let memory =
        |build| Memory { build, cache: &cache, suite_size: tests.len(), patience: args.patience };
    let (own_memory, good_memory) = (memory(&build), good.as_ref().map(memory));
    tests.retain(|(test, _)| args.shard.is_none_or(|shard| shard.contains(&test.name)));
    let outside = Mutex::new(BTreeSet::new());
    let like = (!args.like.is_empty())
        .then(|| Inputs::open(&args.like, &[Kind::Outcomes])?.outcomes(None));
    let like = like.transpose()?.unwrap_or_default().1;
    let models = HashMap::<&String, _>::from_iter(like.iter().map(|it| (&it.test.name, it)));
    let is_cut_short = AtomicBool::new(false);
    let tests = tests.into_par_iter().filter(|_| !is_cut_short.load(Relaxed));
    let outcomes = tests.map(|(mut test, baseline)| {
        if let Some(model) = models
            .get(&test.name)
            .filter(|it| it.fails_anew() && it.regression() != Regression::Steady)
        {
            return repeat::outcome(model, &build);
        } else if args.slower.is_some() {
            test = slowdowns::with_patience(test, baseline.as_ref());
        }
        let (own, baseline) = run_one(&test, baseline, own_memory, good_memory)?;
        is_cut_short.fetch_or(args.patience.is_some() && own.run.end == End::TimedOut, Relaxed);
        outside.lock().expect("adding does not panic").extend(own.outside().cloned());
        Ok(Outcome::new(own.test, own.run, baseline))
    });
    let mut outcomes: Vec<Outcome> = outcomes.collect::<Result<_>>()?;
    let builds = good.as_ref().map(|good| Sides { good, bad: &build });
    if args.find_flaky {
        let shards = args.shard.map_or(1, Shard::total);
        flakes::Reruns { good: good.as_ref(), bad: &build, shards, are_rebuilt: args.rebuilt }
            .mark(&mut outcomes, &cache)?;
        match builds {
            Some(builds) => args.sampling.judge(&mut outcomes, builds, shards, &cache)?,
            None => outcomes.iter_mut().for_each(|it| it.rates = None),
        }
        for outcome in
            outcomes.iter().filter(|it| it.is_flaky || it.rates.is_some() && it.fails_anew())
        {
            own_memory.forget(&outcome.test, outcome.baseline.as_ref());
        }
    }
    if let Some(ratio) = args.slower {
        let builds = builds
            .ok_or_else(|| wrong_call!("--slower needs the good version's build and outcomes"))?;
        slowdowns::mark(&mut outcomes, builds, ratio, &cache)?;
    }
    for outcome in outcomes.iter_mut().filter(|_| !args.like.is_empty()) {
        outcome.is_flaky =
            models.get(&outcome.test.name).is_none_or(|it| it.class() != outcome.class());
    }
    let outside = Some(Vec::from_iter(outside.into_inner()?));
    Outcomes { tree: build.tree, outcomes, outside }.write(&args.common.output, inputs.digests())
}

/// A regression rests on the good run too, so that is made again if it was only recalled.
fn run_one(
    test: &Test,
    baseline: Option<Run>,
    own: Memory,
    good: Option<Memory>,
) -> Result<(Recalled, Option<Run>)> {
    let first = own.recall_or_run(test, baseline.as_ref())?;
    let is_due =
        first.run.verdict != Verdict::Pass && baseline.as_ref().is_some_and(|it| it.is_reused);
    let Some(good) = good.filter(|_| is_due) else { return Ok((first, baseline)) };
    let Recalled { test, run: baseline, .. } = good.run(&first.test, None)?;
    let is_outdated = test.oracle == Oracle::SameOutput || test != first.test;
    Ok((
        if is_outdated { own.recall_or_run(&test, Some(&baseline))? } else { first },
        Some(baseline),
    ))
}

/// With `--slower`, the good build follows the candidate's.
fn judge_fix(args: &Args) -> Result<()> {
    let inputs = Inputs::open(&args.inputs, &[Kind::Build, Kind::Outcomes, Kind::Reductions])?;
    let (cache, builds) = (args.common.cache()?, inputs.all::<Build>()?);
    let build = builds.first().ok_or_else(|| Inputs::missing(Kind::Build))?;
    let mut outcomes = fixes::judge(inputs.outcomes(None)?.1, build, &cache)?;
    if let Some((ratio, good)) = args.slower.zip(builds.get(1)) {
        slowdowns::mark(&mut outcomes, Sides { good, bad: build }, ratio, &cache)?;
    }
    let carried = Inputs::open(&args.carried, &[Kind::Culprits])?.all::<Culprits>()?;
    for reduction in inputs.all::<Reductions>()?.iter().flat_map(|it| &it.reductions) {
        let culprit = carried.iter().find_map(|it| it.of(&reduction.test)).map(|it| it.1);
        outcomes.extend(fixes::judge_reduced(reduction, build, culprit)?);
    }
    Outcomes { tree: build.tree, outcomes, outside: None }
        .write(&args.common.output, inputs.digests())
}

/// The build to test, and that of the earlier outcomes if it is given too.
fn builds(inputs: &Inputs, earlier: &[Outcomes]) -> Result<(Build, Option<Build>)> {
    let is_good = |build: &Build| earlier.iter().any(|it| it.tree == build.tree);
    match <[Build; 2]>::try_from(inputs.all()?) {
        Ok([own, good] | [good, own]) if is_good(&good) => Ok((own, Some(good))),
        _ => Ok((inputs.one()?, None)),
    }
}

/// Each test, with its run on the good version if that is known.
fn tests_to_run(
    args: &Args,
    inputs: &Inputs,
    earlier: Vec<Outcomes>,
    build: &Build,
) -> Result<Vec<(Test, Option<Run>)>> {
    let tests = match (inputs.optional::<Suite>()?, earlier.is_empty(), args.suite.names_tests()) {
        (Some(suite), true, false) => suite.tests,
        (None, true, _) => {
            [args.suite.discover(&build.root)?.tests, args.suite.ask_frameworks(&build.root)?]
                .concat()
        }
        (suite, false, false) => {
            let outcomes = earlier.into_iter().flat_map(|shard| shard.outcomes);
            let known = outcomes.map(|it| (it.test, Some(it.baseline.unwrap_or(it.run))));
            let Some(suite) = suite else { return Ok(known.collect()) };
            let mut known = HashMap::<_, _>::from_iter(known.map(|it| (it.0.name.clone(), it)));
            let with_run =
                |test: Test| known.remove(&test.name).or(args.whole_suite.then_some((test, None)));
            return Ok(suite.tests.into_iter().filter_map(with_run).collect());
        }
        _ => return Err(wrong_call!("give the tests one way: by options, a suite or outcomes")),
    };
    Ok(tests.into_iter().map(|test| (test, None)).collect())
}
