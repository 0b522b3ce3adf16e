//! Improves a small culprit: a revert that draws no new warning, one that breaks fewer tests, and fewer statements of its hunks.

use std::time::Duration;

use anyhow::Result;
use whybroke_schemas::outcomes::Outcome;
use whybroke_variants::{EXTRA_TESTS, Response};

use crate::cause::Investigation;
use crate::experiment::Experiment;
use crate::revert::Revert;
use crate::search::{attempt, leave_out_each};
use crate::statements;

/// A culprit of more hunks is left as it is.
const FEW_HUNKS: usize = 4;
/// The most builds for each refinement.
const REFINING_BUILDS: u64 = 16;
/// The passing tests that watch the trimming may take this long together.
const GUARD_TIME: Duration = Duration::from_secs(10);

impl Investigation<'_> {
    pub(crate) fn refine(
        &mut self,
        experiment: Experiment,
        ranking: &[usize],
        found: Revert,
    ) -> Result<Revert> {
        if found.hunks.len() > FEW_HUNKS || !found.minimal {
            return Ok(found);
        }
        let quiet = Experiment { usual: Some(&self.setting.usual), ..experiment };
        let mut revert = self.revert(&experiment, found.hunks, found.minimal)?;
        if self.draws_warning(&experiment, &revert) {
            revert = self.other(quiet, ranking, &revert)?.unwrap_or(revert);
        }
        let experiment = if self.draws_warning(&experiment, &revert) { experiment } else { quiet };
        revert = self.safer(experiment, ranking, &revert)?.unwrap_or(revert);
        Ok(self.trimmed(experiment, &revert)?.unwrap_or(revert))
    }

    /// Looks for another small revert that breaks fewer passing tests: elsewhere, or with more.
    fn safer(
        &mut self,
        experiment: Experiment,
        ranking: &[usize],
        revert: &Revert,
    ) -> Result<Option<Revert>> {
        let broken = self
            .setting
            .passing
            .iter()
            .copied()
            .filter(|it| revert.breaks().contains(&it.test.name));
        let guards: Vec<&Outcome> = broken.take(EXTRA_TESTS).collect();
        if guards.is_empty() {
            return Ok(None);
        }
        let safer = self.other(Experiment { guards: &guards, ..experiment }, ranking, revert)?;
        Ok(safer.filter(|it| it.twin.is_some() && it.breaks().len() < revert.breaks().len()))
    }

    fn draws_warning(&self, experiment: &Experiment, revert: &Revert) -> bool {
        let tree = self.variants.reverting(&Vec::from_iter(&revert.hunks)).tree.digest();
        self.setting.usual.objections(&experiment.builder.warnings(tree)).is_some()
    }

    /// A small revert that passes a stricter experiment than `revert` does.
    fn other(
        &mut self,
        experiment: Experiment,
        ranking: &[usize],
        revert: &Revert,
    ) -> Result<Option<Revert>> {
        let mut lab = self.lab(experiment, Some(REFINING_BUILDS));
        let is_spared =
            |&index: &usize| !revert.hunks.contains(&self.variants.changes.hunks[index]);
        let elsewhere =
            self.dependencies.trim(Vec::from_iter((0..ranking.len()).filter(is_spared)));
        let mut ranking = ranking.to_vec();
        if attempt(&mut lab, &self.variants.of(&elsewhere))? == Some(Response::PASSES) {
            ranking.retain(|it| elsewhere.binary_search(it).is_ok());
        }
        let other = self.search(&mut lab, &ranking)?;
        let (hunks, complete) = leave_out_each(&mut lab, self.variants, other)?;
        if !complete || hunks.len() > revert.hunks.len() + FEW_HUNKS {
            return Ok(None);
        }
        // A hunk that is only there for the passing tests, or against a warning, could be left out.
        let minimal = self.is_minimal_for(experiment.builder, experiment.target, &hunks);
        self.revert(&experiment, hunks, minimal).map(Some)
    }

    /// Half of a rewritten block may cure one test by luck, so the passing tests watch each trial.
    fn trimmed(&self, experiment: Experiment, revert: &Revert) -> Result<Option<Revert>> {
        let mut time = Duration::ZERO;
        let unbroken = self
            .at_risk(&revert.hunks)
            .into_iter()
            .filter(|it| !revert.breaks().contains(&it.test.name));
        let fits = |it: &&Outcome| {
            time += it.run.time;
            time <= GUARD_TIME
        };
        let guards: Vec<&Outcome> = unbroken.take_while(fits).collect();
        let mut lab = self.lab(Experiment { guards: &guards, ..experiment }, Some(REFINING_BUILDS));
        let hunks = statements::trim(&mut lab, self.variants, revert.hunks.clone())?;
        if hunks == revert.hunks {
            return Ok(None);
        }
        let trimmed = self.revert(&experiment, hunks, revert.minimal)?;
        Ok((trimmed.breaks().len() <= revert.breaks().len()).then_some(trimmed))
    }
}
