//! Judges a candidate fix by the tests of an analysis.

use anyhow::Result;
use rayon::prelude::*;
use whybroke_cache::Cache;
use whybroke_schemas::build::Build;
use whybroke_schemas::culprits::Culprit;
use whybroke_schemas::outcomes::{Class, End, Outcome, Run, Test, Verdict};
use whybroke_schemas::reductions::Reduction;
use whybroke_test_runner::{Likeness, Memory, Samples, ScratchCopy, time_limit};

/// A flaky failure is gone when the good version's rate is so many times as likely as the bad one's.
const ODDS: f64 = 1000.0;

/// Runs the tests that pass or fail anew in `known`, the outcomes of the bad version.
pub(crate) fn judge(known: Vec<Outcome>, build: &Build, cache: &Cache) -> Result<Vec<Outcome>> {
    let memory = Memory { build, cache, suite_size: known.len(), patience: None };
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
            let run = if known.fails_anew() { Memory::run } else { Memory::recall_or_run };
            let mut run = run(&memory, &known.test, known.baseline.as_ref())?.run;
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

/// Judges the fix on both sides of the boundary: the reduced input, and the nearest one that passes.
///
/// Either may be malformed, and a fix need not treat such an input as a revert does. So it is
/// rejected only by the failure that the input was kept for, by a crash or a hang, or by another
/// output where the good and the bad version have agreed. Anything else is unresolved.
///
/// `carried` is the culprit on the bad version, where the input was reduced at an older commit.
pub(crate) fn judge_reduced(
    reduction: &Reduction,
    build: &Build,
    carried: Option<&Culprit>,
) -> Result<Vec<Outcome>> {
    let known = &reduction.outcome;
    let judge = |name, input: &[u8], right: &Run, is_wrong: &dyn Fn(&Run) -> bool| {
        let run_on = |build: &Build| {
            let copy = ScratchCopy::of(build)?;
            copy.write(&reduction.file, input)?;
            copy.run(known, time_limit(&known.test, Some(right)))
        };
        let passes = |run: &Run| {
            run.end == right.end
                && (run.output == right.output || !known.test.oracle.compares_output())
        };
        // A later commit may have changed what the input does, with or without the fault.
        let holds_here = || {
            let twin = carried
                .map(|it| it.twin.as_ref().map(|it| &it.build).filter(|it| it.root.exists()));
            twin.map_or(Ok(true), |it| {
                it.map_or(Ok(false), |it| run_on(it).map(|run| passes(&run)))
            })
        };
        let run = run_on(build)?;
        let verdict = match passes(&run) {
            true => Verdict::Pass,
            false if (is_wrong(&run) || !matches!(run.end, End::Exited(_))) && holds_here()? => {
                Verdict::Fail
            }
            false => Verdict::Unresolved,
        };
        let test = Test { name, ..known.test.clone() };
        Ok(Outcome::new(test, Run { verdict, ..run }, Some(right.clone())))
    };
    let fails_alike = |run: &Run| {
        Likeness::of(&Run { verdict: Verdict::Fail, ..run.clone() }, known) == Likeness::SameFailure
    };
    let failing = judge(
        Reduction::test_name(&reduction.test),
        &reduction.content,
        known.good_run(),
        &fails_alike,
    );
    let passing = reduction.passing.iter().map(|input| {
        let is_wrong = |run: &Run| run.end == input.run.end || fails_alike(run);
        judge(Reduction::passing_test_name(&reduction.test), &input.content, &input.run, &is_wrong)
    });
    [failing].into_iter().chain(passing).collect()
}
