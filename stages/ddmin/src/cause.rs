//! Explains one regressed test, and finds the others that have the same cause.

use std::time::Instant;

use anyhow::Result;
use whybroke_coverage::Reach;
use whybroke_delta_debugging::{Budget, Outcome as Effect};
use whybroke_schemas::Bytes;
use whybroke_schemas::changes::{Changes, Hunk};
use whybroke_schemas::culprits::{Culprit, Suspect};
use whybroke_schemas::outcomes::{End, Outcome};

use crate::dependencies::Dependencies;
use crate::history::History;
use crate::leads::Lead;
use crate::search::{Search, leave_out_each};
use crate::suspicion::{Coverage, Suspicion};
use crate::trial::{Bench, Trial};
use crate::variant::Variants;
use crate::workshop::{Reading, Workshop};
use crate::{patch, rewrite};

/// The budget without `--max-builds`.
const BUILDS_A_CAUSE: u64 = 90;
/// A group of more hunks is a rewrite. Testing it hunk by hunk takes `--max-builds`.
const LARGE_GROUP: usize = 24;
/// The most tests to run on each variant besides the target.
pub(crate) const EXTRA_TESTS: usize = 8;

pub(crate) struct Limits {
    pub builds: Option<u64>,
    pub deadline: Option<Instant>,
    pub workers: usize,
}

pub(crate) struct Investigation<'a> {
    pub variants: Variants<'a>,
    pub dependencies: Dependencies<'a>,
    pub coverage: &'a Coverage,
    pub reach: Reach,
    pub history: Option<History<'a>>,
    pub workshop: &'a Workshop,
    pub passing: Vec<&'a Outcome>,
    pub limits: Limits,
    pub prefix: String,
    pub warnings: Vec<String>,
}

impl Investigation<'_> {
    /// Searches for the first of the `open` tests.
    pub(crate) fn explain(&mut self, cause: usize, open: &[&Outcome]) -> Result<Culprit> {
        let (target, others) = (open[0], &open[1..]);
        let quick = others.iter().copied().filter(|it| it.run.end != End::TimedOut);
        let riders: Vec<&Outcome> = quick.take(EXTRA_TESTS).collect();
        let trial = Trial { workshop: self.workshop, cause, target, guards: &[], riders: &riders };
        let mut bench = self.bench(trial, None);

        let leads = self.first_leads(&mut bench)?;
        let coverage = self.coverage;
        let suspicion = |changes: &Changes, hunk: &Hunk| {
            coverage.suspicion(changes, hunk, &target.test.name).score
        };
        let changes = self.variants.changes;
        let key = |hunk| (leads.iter().any(|it| it.wrote(hunk)), suspicion(changes, hunk));
        let ranking = self.dependencies.rank(&Vec::from_iter(changes.hunks.iter().map(key)));

        let undone = match &leads[..] {
            [lead] => self.undo(&mut bench, lead)?,
            _ => None,
        };
        let mut hunks = undone.map_or_else(|| self.search(&mut bench, &ranking), Ok)?;
        if hunks.len() > LARGE_GROUP {
            hunks = rewrite::recut(&mut bench, self.variants, &hunks, suspicion)?.unwrap_or(hunks);
        }
        let mut minimal = false;
        if hunks.len() <= LARGE_GROUP || self.limits.builds.is_some() {
            (hunks, minimal) = leave_out_each(&mut bench, self.variants, hunks)?;
        }
        let lead = self.first_bad_commit(&mut bench, leads, &hunks)?;
        if hunks.len() > LARGE_GROUP {
            self.warnings.extend(lead.iter().find_map(|it| it.advice(&hunks)));
        }
        let revert = self.revert(&trial, hunks, minimal)?;
        let revert = self.refine(trial, &ranking, revert)?;

        let mut tests = vec![target.test.name.clone()];
        for other in others {
            if self.shares_cause(other, &revert)? {
                tests.push(other.test.name.clone());
            }
        }
        Ok(Culprit {
            tests,
            hunks: self.suspects(&revert.hunks, target, lead.as_ref()),
            origin: lead.map(|lead| lead.origin),
            patch: Bytes(patch::patch(
                &changes.files,
                &Vec::from_iter(&revert.hunks),
                &self.prefix,
            )?),
            minimal: revert.minimal,
            twin: revert.twin,
            trials: self.workshop.trials(cause, target),
        })
    }

    pub(crate) fn search(&mut self, bench: &mut Bench, ranking: &[usize]) -> Result<Vec<Hunk>> {
        let variants = self.variants;
        let found =
            Search { bench, variants, dependencies: &mut self.dependencies }.isolate(ranking)?;
        Ok(variants.hunks(&found).into_iter().cloned().collect())
    }

    /// The user's budget is for all causes together. One build of it is kept for the twin.
    pub(crate) fn bench<'t>(&self, trial: Trial<'t>, most: Option<u64>) -> Bench<'t> {
        let left = self
            .limits
            .builds
            .map(|it| it.saturating_sub(self.workshop.builds() + u64::from(it > 1)));
        let trials = left.into_iter().chain(most).min().unwrap_or(BUILDS_A_CAUSE);
        let mut bench = trial.bench(
            self.limits.workers,
            Budget { trials: Some(trials), deadline: self.limits.deadline },
        );
        for (variant, effect, reading) in [
            (self.variants.of(&[]), Effect::Lacks, Reading::SameFailure),
            (self.variants.good(), Effect::Shows, Reading::Passes),
        ] {
            self.workshop.assume(variant.tree.digest(), trial.target, reading);
            trial
                .guards
                .iter()
                .for_each(|it| self.workshop.assume(variant.tree.digest(), it, Reading::Passes));
            bench.assume(&variant, effect);
        }
        bench
    }

    /// Orders a culprit's hunks: those of the first bad commit lead, and then coverage decides.
    fn suspects(&self, hunks: &[Hunk], target: &Outcome, lead: Option<&Lead>) -> Vec<Suspect> {
        let changes = self.variants.changes;
        let lead = lead.filter(|lead| lead.hunks.len() < changes.hunks.len());
        let judge = |hunk: &Hunk| {
            let Suspicion { score, mut evidence } =
                self.coverage.suspicion(changes, hunk, &target.test.name);
            let is_written = lead.is_some_and(|lead| lead.wrote(hunk));
            if is_written {
                let rest = evidence.map_or(String::new(), |it| format!("; {it}"));
                evidence = Some(format!("the first bad commit changed it{rest}"));
            }
            (is_written, score, Suspect { hunk: hunk.clone(), evidence })
        };
        let mut judged: Vec<_> = hunks.iter().map(judge).collect();
        judged.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
        judged.into_iter().map(|it| it.2).collect()
    }
}
