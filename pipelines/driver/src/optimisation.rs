//! Finds how little optimisation the failures need, since a search is faster and a chain fuller with less.

use std::collections::HashMap;

use anyhow::Result;
use whybroke_schemas::Artifact;
use whybroke_schemas::changes::Side;
use whybroke_schemas::measures::Regression;
use whybroke_schemas::mixture::Mixture;
use whybroke_schemas::outcomes::{Outcome, Verdict};
use whybroke_test_runner::Likeness;

use crate::analysis::Analysis;
use crate::job::Job;
use crate::pair::Pair;

impl Analysis<'_> {
    /// The bad version without optimisation, or with it in a few files, if it then fails in the
    /// same way; else as it is. The pair's good side is not built.
    pub(crate) fn for_searching(&mut self) -> Result<Pair> {
        let is_sampled = self.has_good() && self.keep_witnesses();
        let pair = self.least_optimised()?;
        if !is_sampled || pair.is_unoptimised {
            return Ok(pair);
        }
        let pair = Pair { round: "sample-", ..pair };
        self.test(&pair, &self.suite, "Choosing among the passing tests", |it| {
            self.like_verdicts(it)
        })?;
        Ok(pair)
    }

    fn least_optimised(&mut self) -> Result<Pair> {
        let own = self.bad_build(&self.own)?;
        // With no shim, there is no telling, and no debug information.
        if !own.is_optimised && own.recipe.needs_shim() {
            return Ok(self.own.clone());
        }
        let pair = Pair { label: "O0", is_unoptimised: true, ..self.own.clone() };
        if self.build(&pair, &[Side::Bad], "Building without optimisation", false)?.is_err() {
            self.keep_optimisation("the project does not build");
            return Ok(self.own.clone());
        }
        let Some(unlike) = self.first_unlike(&pair)? else {
            if self.bad_build(&pair)?.is_optimised {
                self.keep_optimisation("a part of the project does not build");
            }
            return Ok(pair);
        };
        let problem = match unlike.run.verdict {
            Verdict::Pass => format!("the failure of {} vanishes", unlike.test.name),
            _ => format!("{} fails in another way", unlike.test.name),
        };
        let has_parts = own.compilations.iter().flat_map(|it| &it.units).nth(1).is_some();
        if has_parts
            && unlike.run.verdict == Verdict::Pass
            && unlike.rates.is_none()
            && !self.options.commit_only
        {
            let job = self.mixing("optimised", &unlike.test.name);
            self.engine.run("optimised", "Finding the files that must be optimised", &[job])?;
            let optimised = Mixture::read(&self.path("optimised"))?.files;
            let pair = Pair { label: "mixed", optimised, ..pair };
            if !pair.optimised.is_empty()
                && self
                    .build(&pair, &[Side::Bad], "Building with only those optimised", false)?
                    .is_ok()
                && self.first_unlike(&pair)?.is_none()
            {
                self.warn(&format!("{problem} at -O0, so optimisation was kept in {}; some values there may be missing", pair.optimised.join(", ")));
                return Ok(pair);
            }
        }
        self.keep_optimisation(&problem);
        Ok(self.own.clone())
    }

    pub(crate) fn keep_optimisation(&mut self, problem: &str) {
        self.warn(&format!("{problem} at -O0, so the project's own optimisation was kept; some values may be missing"));
    }

    pub(crate) fn mixing(&self, name: &str, test: &str) -> Job {
        Job::new("mix", name)
            .reading([self.own.name("bad.build")])
            .reading(self.outcome_names(&self.own, Side::Bad))
            .option("test", test)
            .option("slots", &self.workspace.trees)
            .option_if_given("max-builds", self.options.max_builds.map(|it| it.to_string()))
            .option_if_given(
                "max-time",
                self.options.max_time.map(|it| it.as_secs_f64().to_string()),
            )
    }

    /// Runs the tests on the pair's bad side. Returns one that has regressed, and fares otherwise there.
    fn first_unlike(&self, pair: &Pair) -> Result<Option<Outcome>> {
        let first =
            if self.has_good() { self.outcome_names(&self.own, Side::Good) } else { Vec::new() };
        self.suite.write(&self.claim(&pair.name("suite"))?, &[])?;
        let job = |(index, name): (usize, String)| {
            let job = Job::new("run-tests", name)
                .option("shard", format!("{}/{}", index + 1, self.shards));
            self.like_verdicts(
                job.reading([pair.name("bad.build"), pair.name("suite")]).reading(first.get(index)),
            )
        };
        let jobs =
            Vec::from_iter(self.outcome_names(pair, Side::Bad).into_iter().enumerate().map(job));
        self.engine.run(&format!("{}-outcomes", pair.label), "Running the tests there", &jobs)?;
        let differs = |(own, other): &(&Outcome, Outcome)| match own.regression() {
            Regression::Steady => {
                own.fails_anew() && Likeness::of(&other.run, own) != Likeness::SameFailure
            }
            _ => !other.fails_anew(),
        };
        let known = HashMap::<_, _>::from_iter(self.regressed().map(|it| (&it.test.name, it)));
        let both = self
            .outcomes(pair)?
            .into_iter()
            .filter_map(|it| Some((*known.get(&it.test.name)?, it)));
        Ok(both.into_iter().find(differs).map(|it| it.1))
    }
}
