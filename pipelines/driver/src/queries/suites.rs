//! Says which tests a round runs, and mends the suite in the light of its first verdicts.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use whybroke_schemas::Digest;
use whybroke_schemas::outcomes::{Suite, Test};
use whybroke_wording::count;

use crate::analysis::Analysis;
use crate::pair::{Flags, Pair, Round, Way};

/// The most passing tests that the models learn from, and that a revert is tried on.
const WITNESSES: usize = 1000;

impl Analysis {
    /// Adds the tests that only a build or an earlier round can name.
    pub(super) fn complete_suite(&mut self, pair: Pair) -> Result<()> {
        if pair.bad.way == Way::Recorded {
            (self.suite.tests, self.shards) = (vec![Test::of_build()], 1);
        } else if self.shards == 0 {
            self.suite
                .tests
                .extend(self.options.suite.ask_frameworks(&self.built(pair.bad)?.root)?);
            self.suite.tests.iter_mut().for_each(|it| it.is_randomised = self.options.flaky);
            let fitting = self.engine.shards(self.suite.tests.len());
            self.shards = self.options.running.shards.map_or(fitting, usize::from).max(1);
        }
        let mut delegated = std::mem::take(&mut self.delegated);
        for test in self.suite.tests.iter_mut().filter(|_| pair.round == Round::Delegated) {
            *test = delegated.remove(&test.name).unwrap_or(test.clone());
        }
        if pair.round == Round::Cases && pair.bad.flags == Flags::Own {
            self.suite.tests.append(&mut self.new_cases);
        }
        Ok(())
    }

    /// A test that its framework judges otherwise is left to it from the next round on. Returns
    /// whether there is any.
    pub(super) fn defer_to_frameworks(&mut self, pair: Pair) -> Result<bool> {
        let (outcomes, mut delegated) = (self.outcomes(pair)?, HashMap::new());
        let cache = whybroke_cli::open_cache(self.engine.cache())?;
        for framework in self.options.suite.frameworks() {
            for target in pair.targets() {
                let tree = (target.side, &*self.built(target)?.root);
                let disputed = framework.disputed(&outcomes, tree, &cache, self.engine.jobs())?;
                delegated.extend(disputed.into_iter().map(|it| (it.name.clone(), it)));
            }
        }
        self.delegated = delegated;
        Ok(!self.delegated.is_empty())
    }

    /// The round of so many regressed tests on these versions. It is that of the verdicts if it can be.
    pub(crate) fn chosen(&self, pair: Pair, regressed: usize, with_passing: bool) -> Pair {
        let passing = if with_passing { self.passing().count() } else { 0 };
        let is_all = regressed + passing.min(WITNESSES) == self.verdicts.len();
        match is_all && pair.targets() == self.own.targets() {
            true => self.own,
            false => Pair { round: Round::Chosen { regressed, with_passing: passing > 0 }, ..pair },
        }
    }

    /// A large suite gives a fixed sample of its passing tests.
    pub(crate) fn suite_of<'t>(
        &'t self,
        round: Round,
        regressed: impl IntoIterator<Item = &'t String>,
    ) -> Suite {
        let mut passing = Vec::from_iter(self.passing().map(|it| &it.test.name));
        passing.sort_by_cached_key(|it| Digest::of(it.as_bytes()));
        match round {
            Round::Chosen { with_passing: true, .. } => passing.truncate(WITNESSES),
            Round::Chosen { .. } | Round::Provisional | Round::Calibrating => passing.clear(),
            _ => return self.suite.clone(),
        }
        let wanted = HashSet::<&String>::from_iter(passing.into_iter().chain(regressed));
        let tests = self.suite.tests.iter().filter(|it| wanted.contains(&it.name));
        Suite { tests: tests.cloned().collect(), kept: self.suite.kept.clone() }
    }

    pub(crate) fn tell_of_sample(&mut self) {
        let all = self.passing().count();
        if all > WITNESSES {
            let all = count(all, "passing test");
            self.warn(&format!(
                "{WITNESSES} of the {all} were used for the models, and to try each revert"
            ));
        }
    }
}
