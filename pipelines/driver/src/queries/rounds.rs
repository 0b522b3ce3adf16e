//! Runs rounds of tests.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, anyhow};
use whybroke_schemas::Artifact;
use whybroke_schemas::changes::Side;
use whybroke_schemas::footprint::Access;
use whybroke_schemas::measures::Regression;
use whybroke_schemas::outcomes::{End, Oracle, Outcome, Outcomes, Suite, Verdict};
use whybroke_test_runner::{Likeness, new_failures};

use crate::analysis::Analysis;
use crate::decisions::{Difference, Results};
use crate::job::{Job, artifact};
use crate::pair::{Flags, Pair, Round, Way};

/// With `--flaky` and no `--max-time`, a test is run up to so many times.
const HUNT: u64 = 1000;
/// Before "no test regressed" is said, a suite that is this quick is run so many times.
const QUICK_SUITE: Duration = Duration::from_millis(250);
const REPEATS: u64 = 6;
/// Only the good version can say how long a test may take. It is built once a test has taken half
/// as long as that will, and at least this long.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);

impl Analysis {
    /// Of a round of all tests.
    pub(super) fn results(&mut self, pair: Pair) -> Result<Results> {
        self.build(&pair.targets(), None)?.map_err(|it| anyhow!(it.message))?;
        self.complete_suite(pair)?;
        let outcomes = self.test(pair, &self.suite, None)?;
        let regressed = Vec::from_iter(outcomes.iter().filter(|it| it.fails_anew()));
        let is_steady = |it: &&Outcome| it.regression() == Regression::Steady;
        let by_output = Vec::from_iter(
            regressed
                .iter()
                .copied()
                .filter(is_steady)
                .filter(|it| it.test.oracle == Oracle::SameOutput),
        );
        self.new_cases = outcomes.iter().flat_map(new_failures).collect();
        Ok(Results {
            regressed: regressed.len(),
            are_steady: regressed.iter().all(is_steady),
            has_timeout: outcomes.iter().any(|it| it.run.end == End::TimedOut),
            is_quick: outcomes.iter().map(|it| it.run.time).sum::<Duration>() < QUICK_SUITE,
            has_new_cases: !self.new_cases.is_empty(),
            may_tell_time: !by_output.is_empty()
                && !self.differ_only_by_sources(pair, &by_output)?,
        })
    }

    /// Whether the builds' scripts have put the same into both versions' programs, and the tests
    /// read nothing else that the builds have made.
    fn differ_only_by_sources(&self, pair: Pair, tests: &[&Outcome]) -> Result<bool> {
        let (good, bad) = (self.built(pair.good.unwrap_or(pair.bad))?, self.built(pair.bad)?);
        let reads_only_sources = |test: &&Outcome| {
            let read = test.run.touches.iter().filter(|it| it.access == Access::Read);
            let mut made = read.map(|it| it.path()).filter(|it| !bad.source.join(it).exists());
            !test.run.touches.is_empty() && made.all(|own| bad.binaries.iter().any(|it| it == own))
        };
        Ok(bad.scripted.is_some()
            && good.scripted == bad.scripted
            && tests.iter().all(reads_only_sources))
    }

    /// Builds and tests the pair. `None` if each test that has regressed in the model does so here too.
    pub(super) fn compare(&mut self, pair: Pair, model: Pair) -> Result<Option<Difference>> {
        if self.build(&pair.targets(), Some(model))?.is_err() {
            return Ok(Some(Difference::NoBuild));
        }
        let mut known = self.outcomes(model)?;
        known.retain(Outcome::fails_anew);
        let suite = self.suite_of(pair.round, known.iter().map(|it| &it.test.name));
        let outcomes = self.test(pair, &suite, Some(model))?;
        let outcomes = HashMap::<_, _>::from_iter(outcomes.iter().map(|it| (&it.test.name, it)));
        let difference = |own: &Outcome| {
            let other = outcomes.get(&own.test.name);
            let is_alike = |it: &&Outcome| match own.regression() {
                Regression::Steady => {
                    it.regression() == Regression::Steady
                        && Likeness::of(&it.run, own) == Likeness::SameFailure
                }
                _ => true,
            };
            match other {
                Some(it) if it.fails_anew() && is_alike(it) => None,
                Some(it) if it.run.verdict == Verdict::Pass => {
                    Some(Difference::Vanishes(own.test.name.clone()))
                }
                _ => Some(Difference::Other(own.test.name.clone())),
            }
        };
        // With no run on the good side, a failure is no regression.
        let unfounded = outcomes
            .values()
            .find(|it| pair.good.is_some() && it.fails_anew() && it.baseline.is_none());
        Ok(known
            .iter()
            .find_map(difference)
            .or(unfounded.map(|it| Difference::Other(it.test.name.clone()))))
    }

    /// Returns the outcomes on the bad side. In a proved round, the good side runs the suite of `model`.
    pub(crate) fn test(
        &self,
        pair: Pair,
        suite: &Suite,
        model: Option<Pair>,
    ) -> Result<Vec<Outcome>> {
        if self.engine.has_run(&self.shards_of(pair, Side::Bad, "outcomes")[0]) {
            return self.outcomes(pair);
        }
        suite.write(&self.claim(&pair.suite())?, &[])?;
        let good_suite = model.filter(|_| pair.round == Round::Proved).unwrap_or(pair).suite();
        let [good, bad] = Side::BOTH.map(|it| self.shards_of(pair, it, "outcomes"));
        let mut jobs = Vec::new();
        for (index, (good, bad)) in good.iter().zip(&bad).enumerate() {
            let job = |name| {
                Job::new("run-tests", name)
                    .option("shard", format!("{}/{}", index + 1, self.shards))
            };
            let baseline = pair.good.iter().flat_map(|it| [it.build(), good.clone()]);
            jobs.extend(pair.good.map(|it| job(good).reading([it.build(), good_suite.clone()])));
            jobs.push(self.judging(
                job(bad).reading([pair.bad.build(), pair.suite()]).reading(baseline),
                pair,
            )?);
        }
        let title = match pair.round {
            Round::Delegated => "Running some through their framework",
            Round::Cases => "Running the cases that fail anew",
            Round::Repeated | Round::Sampled => "Running them some more times",
            Round::Alone | Round::First => "Running the tests",
            _ => "Running the tests there",
        };
        self.engine.run(title, &jobs)?;
        self.outcomes(pair)
    }

    /// Completes a job of the bad side.
    fn judging(&self, job: Job, pair: Pair) -> Result<Job> {
        let (options, is_of_tests) = (&self.options, pair.bad.way != Way::Recorded);
        let is_flaky = options.flaky && is_of_tests;
        let seconds = |time: Duration| time.as_secs_f64().to_string();
        let hunt = match pair.round {
            Round::Alone => {
                return Ok(job.option(
                    "patience",
                    seconds(LEAST_PATIENCE.max(self.built(pair.bad)?.time / 2)),
                ));
            }
            // The provisional round and the bisection have rerun these tests.
            Round::Proved => return Ok(job.argument("--whole-suite")),
            Round::Calibrating => return Ok(job),
            Round::Chosen { .. } => {
                let verdicts = self.shards_of(self.own, Side::Bad, "outcomes");
                return Ok(job.option_for_each("like", verdicts.iter().map(|it| artifact(it))));
            }
            _ if pair.bad.flags == Flags::Rebuilt => None,
            Round::Repeated => Some(REPEATS),
            _ => is_flaky.then_some(if options.max_time.is_some() { u64::MAX } else { HUNT }),
        };
        Ok(job
            .argument("--find-flaky")
            .flag_if(is_flaky || pair.round == Round::Sampled, "by-rates")
            .flag_if(pair.good.is_some_and(|it| it.flags == Flags::Rebuilt), "rebuilt")
            .option_if_given("hunt", hunt.map(|it| it.to_string()))
            .option_if_given("max-time", options.max_time.map(seconds))
            .option_if_given(
                "slower",
                options.slower.filter(|_| is_of_tests).map(|it| it.to_string()),
            ))
    }

    /// On the pair's bad side.
    pub(crate) fn outcomes(&self, pair: Pair) -> Result<Vec<Outcome>> {
        let read = |name: String| Ok(Outcomes::read(&self.path(&name))?.outcomes);
        let shards = self.shards_of(pair, Side::Bad, "outcomes").into_iter().map(read);
        Ok(shards.collect::<Result<Vec<_>>>()?.concat())
    }

    pub(crate) fn shards_of(&self, pair: Pair, side: Side, kind: &str) -> Vec<String> {
        let name = |shard| pair.of_round(side, &format!("{}-{shard}.{kind}", side.name()));
        (1..=self.shards).map(name).collect()
    }

    /// Finds the changes that each test runs, and returns the names of its artifacts.
    pub(crate) fn cover(&self, pair: Pair) -> Result<Vec<String>> {
        if !self.can_trace(pair) {
            return Ok(Vec::new());
        }
        let (plan, build) = (pair.bad.name("coverage.plan"), pair.bad.build());
        let planning = Job::new("script-gen", &plan).reading([self.changes(pair)?, build.clone()]);
        let mut jobs = vec![planning.argument("--coverage")];
        let coverage = self.shards_of(pair, Side::Bad, "coverage");
        for (name, outcomes) in coverage.iter().zip(&self.shards_of(pair, Side::Bad, "outcomes")) {
            jobs.push(Job::new("trace-collect", name).reading([&plan, &build, outcomes]));
        }
        self.engine.run("Finding the changes that each test runs", &jobs).map(|()| coverage)
    }

    /// Compares the pair's sources, and returns the name of the artifact.
    pub(crate) fn changes(&self, pair: Pair) -> Result<String> {
        let [good, bad] = Side::BOTH.map(|it| self.workspace.source(pair.bad.scope, it));
        let job = Job::new("diff", pair.name("changes")).argument(good).argument(bad);
        self.engine.run("Comparing the sources", &[job]).map(|()| pair.name("changes"))
    }
}
