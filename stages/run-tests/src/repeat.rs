//! Carries a regression that one run does not show over to another build of a bad version.

use anyhow::Result;
use whybroke_schemas::Digest;
use whybroke_schemas::build::Build;
use whybroke_schemas::outcomes::{Outcome, Verdict};
use whybroke_test_runner::{batch_size, run_times, runs_for};

/// A failure is awaited for as long as the bad version takes to have so many.
const PATIENCE: f64 = 8.0;

/// The rates and the costs stay those of `model`. A flaky test must fail here once.
pub(crate) fn outcome(model: &Outcome, build: &Build) -> Result<Outcome> {
    let mut own = model.clone();
    let batches = model.rates.map_or(0, |_| runs_for(model, PATIENCE).div_ceil(batch_size(model)));
    for _ in 0..batches {
        let runs = run_times(model, &build.root, batch_size(model))?.into_iter();
        own.run = runs.max_by_key(|it| it.verdict == Verdict::Fail).unwrap_or(own.run);
        if own.run.verdict == Verdict::Fail {
            break;
        }
    }
    own.run.basis = Digest::of_value(&(model.run.basis, build.identity()));
    Ok(own)
}
