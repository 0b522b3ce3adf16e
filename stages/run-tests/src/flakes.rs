//! Reruns each test whose verdict differs between the versions, to see whether that is chance.
//!
//! A test that fails at one rate on both versions repeats its two verdicts in at most one round of
//! four. The rounds go on until several in a row have shown no further test to be flaky. The chance
//! that any flaky test is left then does not grow with the size of the suite.

use std::time::Duration;

use anyhow::Result;
use rayon::prelude::*;
use whybroke_cache::Cache;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::outcomes::{End, Outcome, Verdict};
use whybroke_test_runner::Execution;

/// The most that the chance of a false alarm may be, over all shards.
const FALSE_ALARMS: f64 = 0.01;
/// Tests that are quick get up to so many more rounds, within about this time.
const EXTRA_ROUNDS: u128 = 4;
const EXTRA_TIME: Duration = Duration::from_secs(1);

pub(crate) struct Reruns<'r> {
    pub good: Option<&'r Build>,
    pub bad: &'r Build,
    pub shards: u64,
    /// Whether both versions have been built again since the first runs.
    pub are_rebuilt: bool,
}

impl Reruns<'_> {
    pub(crate) fn mark(&self, outcomes: &mut [Outcome], cache: &Cache) -> Result<()> {
        let key = |it: &Outcome| {
            cache.key_for_now(&(
                "flaky",
                &it.test.name,
                it.run.basis,
                it.good_run().basis,
                self.good.is_some(),
                self.are_rebuilt,
            ))
        };
        let differs = |it: &&mut Outcome| {
            it.baseline.as_ref().map_or(Verdict::Pass, |it| it.verdict) != it.run.verdict
        };
        let mut suspects = Vec::new();
        for outcome in outcomes.iter_mut().filter(differs) {
            match cache.get(key(outcome)) {
                Some(known) => *outcome = known,
                None => suspects.push(outcome),
            }
        }
        let round: Duration = suspects.iter().map(|it| it.run.time + it.good_run().time).sum();
        let needed = quiet_rounds(self.shards)
            + (EXTRA_TIME.as_micros() / round.as_micros().max(1)).min(EXTRA_ROUNDS) as u32;
        let (mut quiet, mut is_first) = (0, true);
        while quiet < needed {
            let steady = suspects.par_iter_mut().filter(|it| !it.is_flaky).map(|outcome| {
                outcome.is_flaky = !self.repeats(outcome, is_first)?;
                Ok(!outcome.is_flaky)
            });
            let is_quiet = steady.collect::<Result<Vec<bool>>>()?.into_iter().all(|it| it);
            (quiet, is_first) = (if is_quiet { quiet + 1 } else { 0 }, false);
        }
        suspects.into_iter().for_each(|it| cache.put(key(it), it.clone()));
        Ok(())
    }

    fn repeats(&self, outcome: &mut Outcome, is_first: bool) -> Result<bool> {
        let ends = Sides { good: outcome.good_run(), bad: &outcome.run };
        let ends = Sides::from_fn(|side| (ends[side].end, ends[side].verdict));
        let good = self.good.filter(|_| outcome.baseline.is_some()).map(|it| (Side::Good, it));
        let mut sides = Vec::from_iter([(Side::Bad, self.bad)].into_iter().chain(good));
        // Waiting for a hang once more is enough, and for one with no limit of its own too much.
        // The other version then runs twice in its place.
        if !is_first || outcome.test.timeout.is_none() && outcome.baseline.is_none() {
            sides.retain(|it| ends[it.0].0 != End::TimedOut);
            sides =
                sides.repeat(if outcome.baseline.is_some() && sides.len() == 1 { 2 } else { 1 });
        }
        for (side, build) in sides {
            let execution = Execution {
                test: &outcome.test,
                good: outcome.baseline.as_ref(),
                root: &build.root,
            };
            let run = if ends[side].0 == End::TimedOut {
                execution.once()
            } else {
                execution.patiently()
            }?
            .0;
            let verdict = run.verdict;
            outcome.add_sample(side, run);
            if verdict != ends[side].1 {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// A flaky test may also be the last of several that fall out together, hence the third more.
fn quiet_rounds(shards: u64) -> u32 {
    (shards as f64 * 4.0 / 3.0 / FALSE_ALARMS).log(4.0).ceil() as u32
}

#[cfg(test)]
mod tests {
    #[test]
    fn more_shards_need_few_more_rounds() {
        assert_eq!([1, 2, 8, 1024].map(super::quiet_rounds), [4, 5, 6, 9]);
    }
}
