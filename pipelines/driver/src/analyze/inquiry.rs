//! Chooses the pair of versions on which each regression is explained, and runs its phases.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use whybroke_schemas::bisection::FirstBad;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::culprits::Culprit;
use whybroke_schemas::outcomes::Class;
use whybroke_sources::Version;

use crate::analysis::Analysis;
use crate::job::Job;
use crate::pair::Pair;

const LEAST_SHRINKING_TIME: Duration = Duration::from_secs(5);

/// The search for the causes of the regressions.
pub(super) struct Inquiry<'i, 'a> {
    pub analysis: &'i mut Analysis<'a>,
    pub versions: &'i Sides<Version>,
    /// The bad version as the searches build it, and the names of its coverage.
    pub searched: Pair,
    pub coverage: Vec<String>,
    pub can_trace: bool,
    pub start: Instant,
    /// From where the user's budgets count.
    pub search_start: Instant,
    pub builds_before: u64,
}

impl Inquiry<'_, '_> {
    /// Explains each fault where it went in, or else between the user's own versions.
    pub(super) fn run(mut self) -> Result<()> {
        self.coverage = self.cover(&self.searched)?;
        let bisection = self.bisect()?;
        if self.analysis.options.commit_only {
            return Ok(());
        }
        let mut open =
            BTreeSet::from_iter(self.analysis.regressed().map(|it| it.test.name.clone()));
        for (number, first_bad) in (1..).zip(&bisection.first_bad) {
            let is_outer = first_bad.is_bad_version && first_bad.follows_good_version;
            if !is_outer && self.has_budget_for_pair() {
                self.explain_commit(number, first_bad)?.iter().for_each(|it| _ = open.remove(it));
            }
        }
        if open.is_empty() { Ok(()) } else { self.explain_outer(&open) }
    }

    /// Returns the tests that it has dealt with.
    fn explain_commit(&mut self, number: usize, first_bad: &FirstBad) -> Result<Vec<String>> {
        let Analysis { workspace, suite, .. } = &*self.analysis;
        let id =
            first_bad.commit.as_ref().map(|it| &it.id[..]).filter(|_| !first_bad.is_bad_version);
        for (side, id) in [(Side::Good, Some(&first_bad.parent[..])), (Side::Bad, id)] {
            workspace.export_commit((number, side), &self.versions.bad, id, &[], suite)?;
        }
        let tests = BTreeSet::from_iter(first_bad.tests.iter().cloned());
        let mut slots = first_bad.slots.clone();
        for (side, is_outer) in
            [(Side::Good, first_bad.follows_good_version), (Side::Bad, first_bad.is_bad_version)]
        {
            slots[side] = is_outer.then(|| self.searched.slot(side)).or(slots[side].take());
        }
        let Some(pair) = self.prepare(Some(number), slots, &tests)? else { return Ok(Vec::new()) };
        let coverage = self.cover(&pair)?;
        let culprits = self.isolate(&pair, &coverage)?;
        let (mut published, mut revert) = (vec!["bad.build", "changes", "culprits"], None);
        if !first_bad.is_bad_version {
            self.diff_since(&pair)?;
            published.push("since");
            // A commit that fails in another way may hold another fault, and waits for its revert to be tried.
            if first_bad.is_same_failure {
                published.drain(..).for_each(|it| self.analysis.publish(&pair, it));
            }
            let mut carried = self.carry(&pair)?.culprits.into_iter();
            if !first_bad.is_same_failure {
                revert = carried.find(|it| it.carried.as_ref().is_some_and(|it| it.descends));
                if revert.is_none() {
                    return Ok(Vec::new());
                }
            }
            published.push("carried");
        }
        published.into_iter().for_each(|it| self.analysis.publish(&pair, it));
        match revert.filter(|it| it.tests.len() == self.analysis.summary.regressed) {
            Some(revert) => self.explain_revert(&revert)?,
            None => self.follow(&pair, Some("culprits"))?,
        }
        Ok(culprits.culprits.into_iter().flat_map(|it| it.tests).collect())
    }

    /// Finds the chain on the bad version, since the commit's would tell of another failure.
    fn explain_revert(&mut self, revert: &Culprit) -> Result<()> {
        let Analysis { workspace, suite, .. } = &*self.analysis;
        for (side, patch) in [(Side::Good, &revert.patch[..]), (Side::Bad, &[])] {
            workspace.export_commit(
                (Pair::REVERTED, side),
                &self.versions.bad,
                None,
                patch,
                suite,
            )?;
        }
        let slots = Sides { good: None, bad: Some(self.searched.slot(Side::Bad)) };
        let tests = BTreeSet::from_iter(revert.tests.iter().cloned());
        let Some(pair) = self.prepare(Some(Pair::REVERTED), slots, &tests)? else { return Ok(()) };
        let coverage = self.cover(&pair)?;
        self.analysis.publish(&pair, "bad.build");
        self.isolate(&pair, &coverage)?;
        self.follow(&pair, Some("culprits"))
    }

    fn explain_outer(&mut self, tests: &BTreeSet<String>) -> Result<()> {
        let is_as_tested =
            !self.searched.is_unoptimised && tests.len() == self.analysis.summary.regressed;
        let pair = if is_as_tested {
            Some(self.searched.clone())
        } else {
            self.prepare(None, Sides::default(), tests)?
        };
        let pair = pair.context("the regressed tests did not fail again")?;
        self.analysis.publish(&pair, "bad.build");
        let coverage = if pair.is_unoptimised == self.searched.is_unoptimised {
            self.coverage.clone()
        } else {
            self.cover(&pair)?
        };
        let culprits = (!self.analysis.options.no_isolate).then_some("culprits");
        if let Some(name) = culprits {
            let found = self.isolate(&pair, &coverage)?;
            self.analysis.publish(&pair, name);
            self.mix(&pair, &found)?;
        }
        self.follow(&pair, culprits)
    }

    /// Builds and tests a pair in which these tests regress and no others: without optimisation if
    /// they do so there.
    fn prepare(
        &mut self,
        commit: Option<usize>,
        slots: Sides<Option<String>>,
        tests: &BTreeSet<String>,
    ) -> Result<Option<Pair>> {
        let analysis = &mut *self.analysis;
        let passing = analysis.verdicts.iter().filter(|it| it.class() == Class::Passing);
        let wanted = BTreeSet::from_iter(passing.map(|it| &it.test.name).chain(tests));
        let mut suite = analysis.suite.clone();
        suite.tests.retain(|it| wanted.contains(&it.name));
        let title = match commit {
            Some(Pair::REVERTED) | None => "Building for the search",
            Some(_) => "Building the first bad commit and its parent",
        };
        let own = self.searched.is_unoptimised.then(|| Pair {
            commit,
            label: "optimised-pair",
            ..analysis.own.clone()
        });
        for pair in
            [Pair { commit, label: "pair", slots, ..self.searched.clone() }].into_iter().chain(own)
        {
            if analysis.build(&pair, &Side::BOTH, title, false)?.is_ok() {
                let outcomes = analysis.test(&pair, &suite, "Running the tests there", |it| {
                    analysis.like_verdicts(it)
                })?;
                if outcomes.iter().filter(|it| it.fails_anew()).count() == tests.len() {
                    return Ok(Some(pair));
                }
            }
            if pair.is_unoptimised {
                analysis.keep_optimisation("the versions do not differ in the same way");
            }
        }
        Ok(None)
    }

    /// Returns the names of its artifacts.
    fn cover(&self, pair: &Pair) -> Result<Vec<String>> {
        if !self.can_trace {
            return Ok(Vec::new());
        }
        let analysis = &*self.analysis;
        let coverage = analysis.shards_of(Side::Bad, "coverage");
        let mut jobs = vec![
            Job::new("script-gen", "coverage.plan")
                .reading(["changes", "bad.build"])
                .argument("--coverage"),
        ];
        for (name, outcomes) in coverage.iter().zip(&analysis.shards_of(Side::Bad, "outcomes")) {
            jobs.push(Job::new("trace-collect", name).reading([
                "coverage.plan",
                "bad.build",
                outcomes,
            ]));
        }
        analysis.run_on(pair, "coverage", "Finding the changes that each test runs", jobs)?;
        Ok(coverage)
    }

    /// Shrinks the inputs, and finds the chains.
    fn follow(&mut self, pair: &Pair, culprits: Option<&str>) -> Result<()> {
        let (options, analysis) = (self.analysis.options, &mut *self.analysis);
        let reductions = (!options.no_reduce).then_some("reductions");
        if let Some(name) = reductions {
            let time =
                options.reduce_time.unwrap_or((self.start.elapsed() / 4).max(LEAST_SHRINKING_TIME));
            let job = Job::new("shrink", name)
                .reading(["good.build", "bad.build"])
                .reading(analysis.shards_of(Side::Bad, "outcomes"))
                .reading(culprits)
                .option("max-time", time.as_secs_f64().to_string())
                .flag_if(options.reduce, "unconfined");
            analysis.run_on(pair, "shrink", "Shrinking the input", [job])?;
            analysis.publish(pair, name);
        }
        if self.can_trace { analysis.explain(pair, culprits, reductions) } else { Ok(()) }
    }
}
