//! Decides whether a candidate input still shows the regression.

use std::time::Duration;

use anyhow::Result;
use whybroke_delta_debugging::{Outcome as Effect, Tester};
use whybroke_schemas::build::Build;
use whybroke_schemas::outcomes::{self, End, Outcome, Run, Test, Verdict};
use whybroke_test_runner::{ScratchCopy, complains_alike};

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

    /// The test as it is on an input that shows the regression.
    pub(crate) fn outcome_on(&self, input: &[u8]) -> Result<Outcome> {
        let own = &self.outcome.test;
        let oracle = if own.oracle.compares_output() {
            outcomes::Oracle::SameOutput
        } else {
            own.oracle.clone()
        };
        let run = Run { verdict: Verdict::Fail, ..self.run(&self.bad, input)? };
        let baseline = Run { verdict: Verdict::Pass, ..self.run(&self.healthy[0], input)? };
        Ok(Outcome::new(Test { oracle, ..own.clone() }, run, Some(baseline)))
    }

    fn run(&self, copy: &ScratchCopy, candidate: &[u8]) -> Result<Run> {
        copy.write(self.file, candidate)?;
        // Mutilated scripts often loop for ever, so this is tighter than the test's own limit.
        let slowest = match self.outcome.run.end {
            End::TimedOut => self.outcome.good_run().time,
            _ => self.outcome.run.time.max(self.outcome.good_run().time),
        };
        copy.run(self.outcome, slowest * 5 + Duration::from_millis(500))
    }
}

/// How standard error starts, up to the first number or quote, which may come from the input.
fn first_words(run: &Run) -> &[u8] {
    run.stderr.split(|it| it.is_ascii_digit() || b"\n\"'`".contains(it)).next().unwrap_or_default()
}

/// Each version must also end as it did on the whole input, and the bad one complain alike, or the
/// search would drift to another failure.
impl Tester<Vec<u8>> for &Oracle<'_> {
    fn test(&self, _: usize, candidate: Vec<u8>) -> Result<Effect> {
        let by_output = self.outcome.test.oracle.compares_output();
        let behaviour = |run: &Run| (run.end, by_output.then_some(run.output));
        let bad = self.run(&self.bad, &candidate)?;
        let is_alike = complains_alike(&bad, self.outcome)
            .unwrap_or_else(|| first_words(&bad) == first_words(&self.outcome.run));
        if bad.end != self.outcome.run.end || !is_alike {
            return Ok(Effect::Lacks);
        }
        let mut agreed = None;
        for copy in &self.healthy {
            let run = self.run(copy, &candidate)?;
            let agrees = *agreed.get_or_insert(behaviour(&run)) == behaviour(&run);
            if !agrees
                || run.end != self.outcome.good_run().end
                || behaviour(&run) == behaviour(&bad)
            {
                return Ok(Effect::Lacks);
            }
        }
        Ok(Effect::Shows)
    }
}
