//! Mends the suite in the light of its first verdicts.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Side;
use whybroke_schemas::outcomes::{Class, End, Oracle, Outcome, Verdict};
use whybroke_schemas::{Artifact, Digest};
use whybroke_wording::count;

use crate::analysis::Analysis;
use crate::pair::Pair;

/// The most passing tests that the models learn from, and that a revert is tried on.
const WITNESSES: usize = 1000;

impl Analysis<'_> {
    /// Has each framework run the tests whose verdicts matter: those that do not pass, or all if
    /// none has regressed. One that it judges otherwise is left to it from now on. Returns whether
    /// there is any.
    pub(crate) fn defer_to_frameworks(&mut self, pair: &Pair) -> Result<bool> {
        let is_quiet = self.regressed().next().is_none();
        let cache = whybroke_cli::open_cache(self.engine.cache())?;
        let mut delegated = HashMap::new();
        for framework in self.options.suite.frameworks() {
            for &side in &self.sides {
                let build = Build::read(&self.path(&pair.name(&format!("{}.build", side.name()))))?;
                let run = |it: &'_ Outcome| {
                    if side == Side::Bad { it.run.clone() } else { it.good_run().clone() }
                };
                // The framework may wait far longer for a test that hangs.
                let is_due = |it: &&Outcome| {
                    matches!(it.test.oracle, Oracle::Framework(_))
                        && !it.is_flaky
                        && it.regression() == Default::default()
                        && (side == Side::Good || it.run.end != End::TimedOut)
                        && (it.run.verdict != Verdict::Pass || is_quiet && side == Side::Bad)
                };
                let due = Vec::from_iter(self.verdicts.iter().filter(is_due));
                let key = |it: &Outcome| {
                    let key = cache.key(&("framework", format!("{framework:?}"), run(it).basis));
                    if it.run.verdict == Verdict::Pass { key } else { cache.key_for_now(&key) }
                };
                let known = |it: &Outcome| cache.get::<Option<Verdict>>(key(it));
                let names = Vec::from_iter(
                    due.iter().filter(|it| known(it).is_none()).map(|it| &it.test.name[..]),
                );
                let verdicts = framework.own_verdicts(&build.root, &names, self.engine.jobs())?;
                for outcome in due {
                    let own = known(outcome).unwrap_or(verdicts.get(&outcome.test.name).copied());
                    cache.put(key(outcome), own);
                    if own.is_some_and(|it| it != run(outcome).verdict) {
                        delegated.insert(
                            outcome.test.name.clone(),
                            framework.delegated(&build.root, &outcome.test)?,
                        );
                    }
                }
            }
        }
        let is_any = !delegated.is_empty();
        for test in &mut self.suite.tests {
            if let Some(own) = delegated.remove(&test.name) {
                *test = own;
            }
        }
        Ok(is_any)
    }

    /// Adds a test for each case that fails anew within a test that is broken. Returns whether there is any.
    pub(crate) fn split_broken_tests(&mut self) -> bool {
        let cases =
            Vec::from_iter(self.verdicts.iter().flat_map(whybroke_test_runner::new_failures));
        self.suite.tests.extend_from_slice(&cases);
        !cases.is_empty()
    }

    /// Leaves a large suite with a fixed sample of its passing tests. Returns whether it was large.
    pub(crate) fn keep_witnesses(&mut self) -> bool {
        let mut passing = Vec::from_iter(
            self.verdicts
                .iter()
                .filter(|it| it.class() == Class::Passing)
                .map(|it| it.test.name.clone()),
        );
        let all = passing.len();
        passing.sort_by_cached_key(|it| Digest::of(it.as_bytes()));
        let others = HashSet::<String>::from_iter(passing.into_iter().skip(WITNESSES));
        self.suite.tests.retain(|it| !others.contains(&it.name));
        if !others.is_empty() {
            self.warn(&format!(
                "{WITNESSES} of the {} were used for the models, and to try each revert",
                count(all, "passing test")
            ));
        }
        !others.is_empty()
    }
}
