//! Reruns each test whose verdict differs between the versions, to see whether it is flaky.

use std::time::Duration;

use anyhow::Result;
use rayon::prelude::*;
use whybroke_cache::Cache;
use whybroke_schemas::build::Build;
use whybroke_schemas::outcomes::{End, Outcome, Verdict};
use whybroke_test_runner::run_test;

/// A round reruns a test on each version. The rounds of a shard take about this long.
const TIME: Duration = Duration::from_secs(1);
const ROUNDS: [u128; 2] = [2, 8];

pub(crate) fn mark(
    outcomes: &mut [Outcome],
    good: Option<&Build>,
    bad: &Build,
    cache: &Cache,
) -> Result<()> {
    let differs = |it: &&mut Outcome| {
        it.baseline.as_ref().map_or(Verdict::Pass, |it| it.verdict) != it.run.verdict
    };
    let suspects = Vec::from_iter(outcomes.iter_mut().filter(differs));
    let round: Duration = suspects.iter().map(|it| it.run.time + it.good_run().time).sum();
    let rounds = (TIME.as_micros() / round.as_micros().max(1)).clamp(ROUNDS[0], ROUNDS[1]);
    suspects.into_par_iter().try_for_each(|outcome| {
        let key =
            cache.key(&("flaky", outcome.run.basis, outcome.good_run().basis, good.is_some()));
        outcome.is_flaky =
            cache.get(key).map_or_else(|| is_flaky(outcome, good, bad, rounds), Ok)?;
        cache.put(key, outcome.is_flaky);
        Ok(())
    })
}

fn is_flaky(outcome: &Outcome, good: Option<&Build>, bad: &Build, rounds: u128) -> Result<bool> {
    let Outcome { test, run, baseline, .. } = outcome;
    for round in 0..rounds {
        for (build, first) in [(bad, run)].into_iter().chain(good.zip(baseline.as_ref())) {
            // Waiting for a hang once more is enough, and for one with no limit of its own too much.
            let is_known_hang = first.end == End::TimedOut
                && (round > 0 || test.timeout.is_none() && baseline.is_none());
            if !is_known_hang
                && run_test(test, baseline.as_ref(), &build.root)?.verdict != first.verdict
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
