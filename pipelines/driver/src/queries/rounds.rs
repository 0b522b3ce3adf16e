//! Runs rounds of tests.

use std::time::Duration;

use anyhow::{Result, anyhow};
use whybroke_schemas::Artifact;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::outcomes::{Outcome, Outcomes, Suite};
use whybroke_test_runner::{Difference, Results, new_failures};

use crate::analysis::Analysis;
use crate::job::Job;
use crate::pair::{Flags, Pair, Round, Way};

/// With `--flaky` and no `--max-time`, a test is run up to so many times.
const HUNT: u64 = 1000;
/// Before "no test regressed" is said, a quick suite is run so many times.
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
        self.new_cases = outcomes.iter().flat_map(new_failures).collect();
        let (good, bad) = (self.built(pair.good.unwrap_or(pair.bad))?, self.built(pair.bad)?);
        Ok(Results::of(&outcomes, Sides { good: &good, bad: &bad }))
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
        Ok(Difference::between(&known, &outcomes, pair.good.is_some()))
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
        let hunt = match pair.round {
            Round::Alone => {
                let patience = LEAST_PATIENCE.max(self.built(pair.bad)?.time / 2);
                return Ok(job.seconds("patience", Some(patience)));
            }
            // The provisional round and the bisection have rerun these tests.
            Round::Proved => return Ok(job.argument("--whole-suite")),
            Round::Calibrating => return Ok(job),
            Round::Chosen { .. } => {
                let verdicts = self.shards_of(self.own, Side::Bad, "outcomes");
                return Ok(job.artifacts("like", verdicts));
            }
            _ if pair.bad.flags == Flags::Rebuilt => None,
            Round::Repeated => Some(REPEATS),
            _ => is_flaky.then_some(if options.max_time.is_some() { u64::MAX } else { HUNT }),
        };
        Ok(job
            .argument("--find-flaky")
            .flag_if(is_flaky || pair.round == Round::Sampled, "by-rates")
            .flag_if(pair.good.is_some_and(|it| it.flags == Flags::Rebuilt), "rebuilt")
            .number("hunt", hunt)
            .seconds("max-time", options.max_time)
            .number("slower", options.slower.filter(|_| is_of_tests)))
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
