//! Judges a candidate fix by the tests of an analysis.

use anyhow::Result;
use rayon::prelude::*;
use whybroke_cache::Cache;
use whybroke_schemas::build::Build;
use whybroke_schemas::outcomes::{Class, Outcome, Run, Test, Verdict};
use whybroke_schemas::reductions::Reduction;
use whybroke_test_runner::{Likeness, Samples, ScratchCopy, recall_or_run, time_limit};

/// A flaky failure is gone when the good version's rate is so many times as likely as the bad one's.
const ODDS: f64 = 1000.0;

/// Runs the tests that pass or fail anew in `known`, the outcomes of the bad version.
pub(crate) fn judge(known: Vec<Outcome>, build: &Build, cache: &Cache) -> Result<Vec<Outcome>> {
    let due = known.into_par_iter().filter(|it| it.fails_anew() || it.class() == Class::Passing);
    due.map(|known| {
        let run = if known.fails_anew() && known.rates.is_some() {
            let verdict = match Samples::default().settle(&known, &build.root, ODDS)? {
                Likeness::Passes => Verdict::Pass,
                Likeness::CannotTell => Verdict::Unresolved,
                _ => Verdict::Fail,
            };
            Run { verdict, ..known.run.clone() }
        } else {
            let mut run = recall_or_run(&known.test, known.baseline.as_ref(), build, cache)?.0;
            // A test may overlook that its program now crashes.
            if run.verdict == Verdict::Pass
                && !run.passes_like(known.good_run())
                && !run.passes_like(&known.run)
            {
                run.verdict = Verdict::Fail;
            }
            run
        };
        Ok(Outcome::new(known.test, run, known.baseline))
    })
    .collect()
}

/// The verdict is unresolved for an output that neither
/// version has: a reduced input is often malformed, and a fix need not treat it as a revert does.
pub(crate) fn judge_reduced(reduction: &Reduction, build: &Build) -> Result<Outcome> {
    let (known, copy) = (&reduction.outcome, ScratchCopy::of(build, reduction.confined)?);
    copy.write(&reduction.file, &reduction.content)?;
    let run = copy.run(known, time_limit(&known.test, known.baseline.as_ref()))?;
    let is_like = |other: &Run| {
        run.end == other.end && (run.output == other.output || !known.test.oracle.compares_output())
    };
    let verdict = match is_like(known.good_run()) {
        true => Verdict::Pass,
        false if is_like(&known.run) || run.end != known.good_run().end => Verdict::Fail,
        false => Verdict::Unresolved,
    };
    let test = Test { name: Reduction::test_name(&reduction.test), ..known.test.clone() };
    Ok(Outcome::new(test, Run { verdict, ..run }, known.baseline.clone()))
}
