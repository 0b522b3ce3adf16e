//! Runs the versions on a candidate input, to see whether it shows the regression or passes.

use anyhow::Result;
use whybroke_schemas::Digest;
use whybroke_schemas::build::Build;
use whybroke_schemas::outcomes::{self, End, Outcome, Run, Test, Verdict};
use whybroke_test_runner::{ScratchCopy, complains_alike, mutated_time_limit};

#[derive(Clone, Copy)]
pub(crate) struct Versions<'a> {
    pub good: &'a Build,
    pub bad: &'a Build,
    pub twin: Option<&'a Build>,
}

pub(crate) struct Oracle<'a> {
    outcome: &'a Outcome,
    file: &'a str,
    bad: ScratchCopy,
    /// The twin and the good version.
    healthy: Vec<ScratchCopy>,
}

impl<'a> Oracle<'a> {
    pub(crate) fn new(
        outcome: &'a Outcome,
        versions: Versions,
        file: &'a str,
    ) -> Result<Oracle<'a>> {
        let healthy = versions
            .twin
            .into_iter()
            .filter(|it| it.root != versions.good.root)
            .chain([versions.good])
            .map(ScratchCopy::of)
            .collect::<Result<_>>()?;
        Ok(Oracle { outcome, file, bad: ScratchCopy::of(versions.bad)?, healthy })
    }

    /// The runs of the healthy versions, if the candidate shows the regression. Each version must
    /// end as it did on the whole input, and the bad one complain alike, or a search would drift to
    /// another failure.
    pub(crate) fn failing(&self, candidate: &[u8]) -> Result<Option<Vec<Run>>> {
        let bad = self.run(&self.bad, self.outcome, candidate)?;
        let is_alike = complains_alike(&bad, self.outcome)
            .unwrap_or_else(|| first_words(&bad) == first_words(&self.outcome.run));
        if bad.end != self.outcome.run.end || !is_alike {
            return Ok(None);
        }
        self.healthy_runs(candidate, |run| self.behaviour(run) != self.behaviour(&bad))
    }

    /// The runs of the healthy versions, if the bad one does as they do.
    pub(crate) fn passing(&self, candidate: &[u8]) -> Result<Option<Vec<Run>>> {
        let bad = self.run(&self.bad, self.outcome, candidate)?;
        let complains = complains_alike(&bad, self.outcome) == Some(true);
        if bad.end != self.outcome.good_run().end || complains {
            return Ok(None);
        }
        self.healthy_runs(candidate, |run| self.behaviour(run) == self.behaviour(&bad))
    }

    /// Whether the first healthy version does again what it did in `earlier`.
    pub(crate) fn repeats(&self, input: &[u8], earlier: &Run, is_randomised: bool) -> Result<bool> {
        let mut outcome = self.outcome.clone();
        outcome.test.is_randomised = is_randomised;
        Ok(self.behaviour(&self.run(&self.healthy[0], &outcome, input)?) == self.behaviour(earlier))
    }

    /// The test as it is on an input that shows the regression.
    pub(crate) fn outcome_on(&self, input: &[u8]) -> Result<Outcome> {
        let own = &self.outcome.test;
        let oracle = if own.oracle.compares_output() {
            outcomes::Oracle::SameOutput
        } else {
            own.oracle.clone()
        };
        let [bad, healthy] =
            [&self.bad, &self.healthy[0]].map(|it| self.run(it, self.outcome, input));
        let run = Run { verdict: Verdict::Fail, ..bad? };
        let baseline = Run { verdict: Verdict::Pass, ..healthy? };
        Ok(Outcome::new(Test { oracle, ..own.clone() }, run, Some(baseline)))
    }

    /// `None` unless they agree with each other, end as on the whole input, and are wanted.
    fn healthy_runs(
        &self,
        candidate: &[u8],
        is_wanted: impl Fn(&Run) -> bool,
    ) -> Result<Option<Vec<Run>>> {
        let mut runs = Vec::new();
        for copy in &self.healthy {
            let run = self.run(copy, self.outcome, candidate)?;
            let agrees = runs.iter().all(|other| self.behaviour(other) == self.behaviour(&run));
            if !agrees || run.end != self.outcome.good_run().end || !is_wanted(&run) {
                return Ok(None);
            }
            runs.push(run);
        }
        Ok(Some(runs))
    }

    /// What the test's verdict looks at.
    fn behaviour(&self, run: &Run) -> (End, Option<Digest>) {
        (run.end, self.outcome.test.oracle.compares_output().then_some(run.output))
    }

    fn run(&self, copy: &ScratchCopy, outcome: &Outcome, candidate: &[u8]) -> Result<Run> {
        copy.write(self.file, candidate)?;
        let slowest = match outcome.run.end {
            End::TimedOut => outcome.good_run().time,
            _ => outcome.run.time.max(outcome.good_run().time),
        };
        copy.run(outcome, mutated_time_limit(slowest))
    }
}

/// How standard error starts, up to the first number or quote, which may come from the input.
fn first_words(run: &Run) -> &[u8] {
    run.stderr.split(|it| it.is_ascii_digit() || b"\n\"'`".contains(it)).next().unwrap_or_default()
}
