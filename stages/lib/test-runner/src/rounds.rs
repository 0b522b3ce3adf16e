//! What the outcomes of a whole round of tests say. Nothing here starts a process.

use std::collections::HashMap;
use std::time::Duration;

use whybroke_schemas::Digest;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Sides;
use whybroke_schemas::footprint::Access;
use whybroke_schemas::measures::Regression;
use whybroke_schemas::outcomes::{End, Oracle, Outcome, Verdict};

use crate::{Likeness, new_failures};

const QUICK_SUITE: Duration = Duration::from_millis(250);
/// So many of the tests that surprise are tried. A shortcut that breaks one mostly breaks many.
const SURPRISES: usize = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Results {
    /// How many tests. With no good version, each that fails counts.
    pub regressed: usize,
    /// Whether none of those is flaky or slower.
    pub are_steady: bool,
    pub has_timeout: bool,
    /// Whether the whole suite takes next to no time.
    pub is_quick: bool,
    /// Whether a case fails anew within a test that is broken.
    pub has_new_cases: bool,
    /// Whether an output that has changed may tell when its program was built.
    pub may_tell_time: bool,
}

/// How a round on other builds departs from the regressions that are known.
#[derive(Clone, Debug, PartialEq)]
pub enum Difference {
    NoBuild,
    /// This test passes.
    Vanishes(String),
    /// This test fails in another way, or on the good side too.
    Other(String),
}

impl Results {
    /// With no good version, the bad build stands on both sides.
    pub fn of(outcomes: &[Outcome], builds: Sides<&Build>) -> Results {
        let regressed = || outcomes.iter().filter(|it| it.fails_anew());
        Results {
            regressed: regressed().count(),
            are_steady: regressed().all(is_steady),
            has_timeout: outcomes.iter().any(|it| it.run.end == End::TimedOut),
            is_quick: outcomes.iter().map(|it| it.run.time).sum::<Duration>() < QUICK_SUITE,
            has_new_cases: outcomes.iter().flat_map(new_failures).next().is_some(),
            may_tell_time: regressed()
                .filter(|it| is_steady(it) && it.test.oracle == Oracle::SameOutput)
                .any(|it| !differs_only_by_sources(it, builds)),
        }
    }
}

impl Difference {
    /// `None` if each test that has regressed in the `model` does so in `outcomes` too, in the same way.
    pub fn between(model: &[Outcome], outcomes: &[Outcome], has_good: bool) -> Option<Difference> {
        let by_name = HashMap::<_, _>::from_iter(outcomes.iter().map(|it| (&it.test.name, it)));
        let difference = |known: &Outcome| match by_name.get(&known.test.name) {
            Some(now) if now.fails_anew() && fails_alike(known, now) => None,
            Some(now) if now.run.verdict == Verdict::Pass => {
                Some(Difference::Vanishes(known.test.name.clone()))
            }
            _ => Some(Difference::Other(known.test.name.clone())),
        };
        // With no run on the good side, a failure is no regression.
        let unfounded =
            outcomes.iter().find(|it| has_good && it.fails_anew() && it.baseline.is_none());
        let first = model.iter().filter(|it| it.fails_anew()).find_map(difference);
        first.or(unfounded.map(|it| Difference::Other(it.test.name.clone())))
    }
}

/// The tests to try on a plain build of the good version: a fixed sample of those that fail on both.
///
/// With no watch, two outputs may also be the same because both come from the version built last.
pub fn surprising(outcomes: &[Outcome], is_watched: bool) -> Vec<&Outcome> {
    let may_be_one_build = !is_watched && !outcomes.iter().any(Outcome::fails_anew);
    let surprises = |outcome: &&Outcome| {
        let is_broken = [outcome.good_run().verdict, outcome.run.verdict] == [Verdict::Fail; 2];
        outcome.baseline.is_some()
            && !outcome.is_flaky
            && (is_broken || may_be_one_build && outcome.test.oracle == Oracle::SameOutput)
    };
    let mut tests = Vec::from_iter(outcomes.iter().filter(surprises));
    tests.sort_by_cached_key(|it| Digest::of(it.test.name.as_bytes()));
    tests.truncate(if may_be_one_build { usize::MAX } else { SURPRISES });
    tests
}

fn is_steady(outcome: &Outcome) -> bool {
    outcome.regression() == Regression::Steady
}

fn fails_alike(known: &Outcome, now: &Outcome) -> bool {
    !is_steady(known) || is_steady(now) && Likeness::of(&now.run, known) == Likeness::SameFailure
}

/// Whether the builds' scripts have put the same into both versions' programs, and the test reads
/// nothing else that the builds have made.
fn differs_only_by_sources(outcome: &Outcome, Sides { good, bad }: Sides<&Build>) -> bool {
    let read = outcome.run.touches.iter().filter(|it| it.access == Access::Read);
    let mut made = read.map(|it| it.path()).filter(|it| !bad.source.join(it).exists());
    bad.scripted.is_some()
        && good.scripted == bad.scripted
        && !outcome.run.touches.is_empty()
        && made.all(|file| bad.binaries.iter().any(|it| it == file))
}

#[cfg(test)]
mod tests {
    use whybroke_process::Finished;
    use whybroke_schemas::outcomes::Test;

    use super::*;

    /// A test with these exit statuses on the good and the bad side.
    fn outcome(name: &str, good: Option<i32>, bad: i32) -> Outcome {
        let test = Test::new(name.to_owned(), Vec::new(), Oracle::ExitStatus);
        let run = |status| {
            let (stdout, stderr, time) = Default::default();
            let finished = Finished { end: End::from_status(status), stdout, stderr, time };
            crate::judge(&test, None, "/tree".as_ref(), finished).unwrap()
        };
        Outcome::new(test.clone(), run(bad), good.map(run))
    }

    #[test]
    fn a_regression_must_come_back_in_the_same_way_and_with_a_pass_on_the_good_side() {
        let model = [outcome("a", Some(0), 1), outcome("passing", Some(0), 0)];
        let other = |name: &str| Some(Difference::Other(name.to_owned()));
        for (now, difference) in [
            (vec![outcome("a", Some(0), 1)], None),
            (vec![outcome("a", Some(0), 0)], Some(Difference::Vanishes("a".to_owned()))),
            (vec![outcome("a", Some(0), 139)], other("a")),
            (vec![outcome("a", Some(1), 1)], other("a")),
            (vec![], other("a")),
            (vec![outcome("a", Some(0), 1), outcome("b", None, 1)], other("b")),
        ] {
            assert_eq!(Difference::between(&model, &now, true), difference);
        }
        assert_eq!(Difference::between(&model, &[outcome("a", None, 1)], false), None);
    }

    #[test]
    fn broken_tests_surprise_and_with_no_watch_so_do_equal_outputs() {
        let mut equal = outcome("equal", Some(0), 0);
        equal.test.oracle = Oracle::SameOutput;
        let mut outcomes = Vec::from_iter((0..20).map(|it| outcome(&it.to_string(), Some(1), 1)));
        outcomes.extend([equal, outcome("passing", Some(0), 0), outcome("alone", None, 0)]);
        assert_eq!(surprising(&outcomes, true).len(), SURPRISES);
        assert_eq!(surprising(&outcomes, false).len(), 21);
        // A regression shows that the two builds are not one.
        outcomes.push(outcome("regressed", Some(0), 1));
        assert!(surprising(&outcomes, false).iter().all(|it| it.run.verdict == Verdict::Fail));
    }
}
