//! Finds the passing tests that have become slower.

use std::time::Duration;

use anyhow::Result;
use rayon::prelude::*;
use whybroke_cache::Cache;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Sides;
use whybroke_schemas::outcomes::{Class, Outcome, Run, Test, Verdict};

/// A test that takes up to so many times as long is slow, and does not hang.
const SLOWEST: u32 = 300;

pub(crate) fn with_patience(test: Test, good: Option<&Run>) -> Test {
    // Whole minutes, so that the test stays the same for the cache.
    let limit = |good: &Run| Duration::from_secs(((good.time * SLOWEST).as_secs() / 60 + 1) * 60);
    Test { timeout: test.timeout.or(good.map(limit)), ..test }
}

pub(crate) fn mark(
    outcomes: &mut [Outcome],
    builds: Sides<&Build>,
    ratio: f64,
    cache: &Cache,
) -> Result<()> {
    let roots = Sides::from_fn(|side| builds[side].root.as_path());
    outcomes.par_iter_mut().filter(|it| it.class() == Class::Passing).try_for_each(|outcome| {
        let key = cache.key(&("costs", outcome.run.basis, outcome.good_run().basis, ratio));
        // Only that a test is no slower may be taken from an earlier analysis.
        let now = cache.key_for_now(&key);
        outcome.costs = match cache.get(key).or_else(|| cache.get(now)) {
            Some(known) => known,
            None => whybroke_test_runner::slowdown(outcome, roots, ratio)?,
        };
        cache.put(if outcome.costs.is_some() { now } else { key }, outcome.costs.clone());
        if outcome.costs.is_some() {
            outcome.run.is_reused = false;
            (outcome.run.verdict, outcome.rates) = (Verdict::Fail, None);
        }
        Ok(())
    })
}
