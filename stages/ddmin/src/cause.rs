//! Explains one regressed test, and finds the others that have the same cause.

use std::sync::Mutex;
use std::time::Instant;

use anyhow::Result;
use whybroke_delta_debugging::{Budget, Lab, Outcome as Effect};
use whybroke_schemas::Bytes;
use whybroke_schemas::changes::{Changes, Hunk};
use whybroke_schemas::culprits::{Culprit, Culprits, Suspect};
use whybroke_schemas::outcomes::Outcome;
use whybroke_variants::{Response, companions};

use crate::dependencies::Dependencies;
use crate::experiment::{Experiment, VariantLab};
use crate::revert::Revert;
use crate::search::{Search, leave_out_each};
use crate::setting::Setting;
use crate::suspicion::{Suspicion, suspicion};
use crate::variant::Variants;
use crate::{pace, patch, rewrite};

/// The budget without `--max-builds`.
const BUILDS_A_CAUSE: u64 = 90;
/// That of a second search, on the bad version.
const CARRYING_BUILDS: u64 = 12;
/// A group of more hunks is a rewrite. Testing it hunk by hunk takes `--max-builds`.
const LARGE_GROUP: usize = 24;

#[derive(Clone, Copy)]
pub(crate) enum Effort<'e> {
    Full,
    /// The changes are a minimal revert of another version, and likely minimal here too.
    Confirming,
    /// A short search, which starts with the hunks that this picks.
    Modest(&'e dyn Fn(&Hunk) -> bool),
}

/// The search within one set of changes. Reverting all of them is known to pass.
pub(crate) struct Investigation<'a> {
    pub setting: &'a Setting<'a>,
    pub variants: Variants<'a>,
    pub dependencies: Dependencies<'a>,
}

impl<'a> Investigation<'a> {
    pub(crate) fn new(setting: &'a Setting, changes: &'a Changes) -> Investigation<'a> {
        let variants = Variants { changes, bad: &setting.bad };
        Investigation { setting, variants, dependencies: Dependencies::new(changes) }
    }

    /// Searches for the first of the `open` tests, and takes from them those that it has dealt with.
    pub(crate) fn explain(
        &mut self,
        open: &mut Vec<&Outcome>,
        effort: Effort,
        found: &mut Culprits,
    ) -> Result<Option<Culprit>> {
        let (setting, target) = (self.setting, open.remove(0));
        let name = &target.test.name;
        let others = companions(open);
        let cause = found.culprits.len() + 1;
        for (builder, problem) in [
            (
                &setting.searcher,
                "so the search was made again with clean builds and the project's own flags",
            ),
            (
                &setting.checker,
                "so no culprit is named; the test or the build may not be repeatable",
            ),
        ] {
            let (tried, deadline) = (Mutex::default(), setting.deadline);
            let experiment = Experiment {
                others: &others,
                budget: Budget { deadline, ..Budget::default() },
                ..Experiment::new(builder, cause, target, &tried)
            };
            let revert = self.isolate(experiment, effort, found)?;
            let revert = if setting.builds_left() == Some(0) {
                found.warnings.push(format!(
                    "--max-builds left no clean build to check the culprit of {name}"
                ));
                Some(Revert { twin: None, ..revert })
            } else {
                self.checked(&experiment, revert)?
            };
            match revert {
                Some(revert) => return self.culprit(&experiment, revert, open, effort).map(Some),
                None => found.warnings.push(format!(
                    "{name} did not pass in a clean build of the revert that was found, {problem}"
                )),
            }
        }
        Ok(None)
    }

    /// Notes in `found` if a budget has cut the search short.
    fn isolate(
        &mut self,
        mut experiment: Experiment,
        effort: Effort,
        found: &mut Culprits,
    ) -> Result<Revert> {
        let (setting, changes, is_full) =
            (self.setting, self.variants.changes, matches!(effort, Effort::Full));
        let score = |changes: &Changes, hunk: &Hunk| {
            suspicion(&setting.coverage, changes, hunk, experiment.target).score
        };
        let key = |hunk| {
            (matches!(effort, Effort::Modest(favours) if favours(hunk)), score(changes, hunk))
        };
        let ranking = self.dependencies.rank(&Vec::from_iter(changes.hunks.iter().map(key)));
        let most = (!is_full && setting.max_builds.is_none()).then_some(CARRYING_BUILDS);
        let pace = pace::budget(setting, effort, changes.hunks.len());

        experiment.budget = Budget { deadline: setting.deadline, ..pace };
        let mut lab = self.lab(experiment, most);
        lab.budget.deadline = pace.deadline;
        let mut hunks = match effort {
            Effort::Confirming => changes.hunks.clone(),
            _ => self.search(&mut lab, &ranking)?,
        };
        if hunks.len() > LARGE_GROUP && is_full {
            hunks = rewrite::recut(&mut lab, self.variants, &hunks, score)?.unwrap_or(hunks);
        }
        let mut minimal = false;
        if hunks.len() <= LARGE_GROUP || setting.max_builds.is_some() {
            (hunks, minimal) = leave_out_each(&mut lab, self.variants, hunks)?;
        }
        let has_passed = |time: Option<Instant>| time.is_some_and(|it| Instant::now() >= it);
        // A build that the deadline has ended shows nothing.
        minimal &= hunks.len() == 1 || !has_passed(setting.deadline);
        let has_met_users_limit =
            has_passed(pace.deadline) || setting.is_spent() || setting.builds_left() == Some(1);
        if !minimal && has_met_users_limit {
            found.was_cut_short = true;
        } else if !minimal && lab.is_spent() {
            found.warnings.push(format!(
                "the search for fewer hunks ran out of its budget after {}; --max-builds gives it more",
                whybroke_wording::count(lab.trials() as usize, "trial")
            ));
        }
        experiment.budget.allowance = lab.budget.allowance;
        let revert = Revert { hunks, minimal, twin: None };
        if is_full { self.refine(experiment, &ranking, revert) } else { Ok(revert) }
    }

    fn culprit(
        &self,
        experiment: &Experiment,
        revert: Revert,
        open: &mut Vec<&Outcome>,
        effort: Effort,
    ) -> Result<Culprit> {
        let mut tests = vec![experiment.target.test.name.clone()];
        for other in std::mem::take(open) {
            match self.shares_cause(experiment.builder, other, &revert)? {
                true => tests.push(other.test.name.clone()),
                false => open.push(other),
            }
        }
        Ok(Culprit {
            tests,
            origin: None,
            hunks: self.suspects(&revert.hunks, experiment.target),
            patch: Bytes(patch::patch(self.setting, &self.variants.changes.files, &revert.hunks)?),
            minimal: revert.minimal,
            twin: if matches!(effort, Effort::Full) {
                self.traceable(experiment, &revert)?
            } else {
                revert.twin
            },
            trials: experiment.trials(),
            carried: None,
        })
    }

    pub(crate) fn search(&mut self, lab: &mut VariantLab, ranking: &[usize]) -> Result<Vec<Hunk>> {
        let variants = self.variants;
        let found =
            Search { lab, variants, dependencies: &mut self.dependencies }.isolate(ranking)?;
        Ok(variants.hunks(&found).into_iter().cloned().collect())
    }

    /// One build of the user's budget is kept to check the answer.
    pub(crate) fn lab<'t>(&self, experiment: Experiment<'t>, most: Option<u64>) -> VariantLab<'t> {
        let left = self.setting.builds_left().map(|it| it.saturating_sub(1));
        let trials = left.into_iter().chain(most).min().unwrap_or(BUILDS_A_CAUSE);
        let budget = Budget { trials: Some(trials), ..experiment.budget };
        let mut lab = Lab::new(experiment, experiment, self.setting.workers, budget);
        for (variant, effect, response) in [
            (self.variants.of(&[]), Effect::Lacks, Response::FAILS),
            (self.variants.good(), Effect::Shows, Response::PASSES),
        ] {
            experiment.builder.assume(variant.tree.digest(), experiment.target, response);
            for guard in experiment.guards {
                experiment.builder.assume(variant.tree.digest(), guard, Response::PASSES);
            }
            lab.assume(&variant, effect);
        }
        lab
    }

    /// Orders a culprit's hunks by coverage.
    fn suspects(&self, hunks: &[Hunk], target: &Outcome) -> Vec<Suspect> {
        let judge = |hunk: &Hunk| {
            let Suspicion { score, evidence } =
                suspicion(&self.setting.coverage, self.variants.changes, hunk, target);
            (score, Suspect { hunk: hunk.clone(), evidence })
        };
        let mut judged: Vec<_> = hunks.iter().map(judge).collect();
        judged.sort_by(|a, b| b.0.total_cmp(&a.0));
        judged.into_iter().map(|it| it.1).collect()
    }
}
