//! What a passing revert does to the other tests.

use anyhow::Result;
use rayon::prelude::*;
use whybroke_schemas::changes::Hunk;
use whybroke_schemas::culprits::Twin;
use whybroke_schemas::outcomes::Outcome;

use crate::cause::Investigation;
use crate::trial::Trial;
use crate::workshop::Reading;

pub(crate) struct Revert {
    pub hunks: Vec<Hunk>,
    pub minimal: bool,
    pub twin: Option<Twin>,
}

impl Revert {
    pub(crate) fn breaks(&self) -> &[String] {
        self.twin.as_ref().map_or(&[], |twin| &twin.breaks)
    }
}

impl Investigation<'_> {
    pub(crate) fn revert(&self, trial: &Trial, hunks: Vec<Hunk>, minimal: bool) -> Result<Revert> {
        Ok(Revert { twin: self.twin(trial, &hunks)?, hunks, minimal })
    }

    /// The passing tests that a revert of these hunks could break.
    pub(crate) fn at_risk(&self, hunks: &[Hunk]) -> Vec<&Outcome> {
        let reaches = self.reach.of(self.variants.changes, hunks);
        self.passing.iter().copied().filter(|it| reaches(&it.test.name)).collect()
    }

    /// Builds the twin, and runs those tests on it.
    fn twin(&self, trial: &Trial, hunks: &[Hunk]) -> Result<Option<Twin>> {
        let mut variant = self.variants.reverting(&Vec::from_iter(hunks));
        variant.label = "the twin".to_owned();
        let standing = self.workshop.standing(&trial.slot(0), variant.tree.digest());
        if standing.is_none() && self.limits.builds.is_some_and(|it| self.workshop.builds() >= it) {
            return Ok(None);
        }
        let Some(build) = self.workshop.build(&trial.slot(0), &variant)? else { return Ok(None) };
        let (workshop, tests) = (self.workshop, self.at_risk(hunks));
        let readings: Vec<Reading> =
            tests.par_iter().map(|it| workshop.run(&build, it)).collect::<Result<_>>()?;
        let broken = tests.iter().zip(readings).filter(|it| it.1 != Reading::Passes);
        Ok(Some(Twin { breaks: broken.map(|it| it.0.test.name.clone()).collect(), build }))
    }

    /// A test that a part of the revert already cures has a cause of its own.
    pub(crate) fn shares_cause(&self, test: &Outcome, revert: &Revert) -> Result<bool> {
        let tree = self.variants.reverting(&Vec::from_iter(&revert.hunks)).tree.digest();
        let reading = match &revert.twin {
            Some(twin) => Some(self.workshop.run(&twin.build, test)?),
            None if tree == self.variants.changes.trees.good => Some(Reading::Passes),
            None => self.workshop.recall(tree, test),
        };
        Ok(reading == Some(Reading::Passes)
            && (!revert.minimal || self.is_minimal_for(test, &revert.hunks)))
    }

    /// Whether the test passed in none of the trials that left one hunk out.
    pub(crate) fn is_minimal_for(&self, test: &Outcome, hunks: &[Hunk]) -> bool {
        (0..hunks.len()).all(|out| {
            let rest: Vec<&Hunk> = hunks[..out].iter().chain(&hunks[out + 1..]).collect();
            self.workshop.recall(self.variants.reverting(&rest).tree.digest(), test)
                != Some(Reading::Passes)
        })
    }
}
