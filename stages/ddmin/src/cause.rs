//! Explains one regressed test, and finds the others that have the same cause.

use std::time::{Duration, Instant};

use anyhow::Result;
use rayon::prelude::*;
use whybroke_cli::count;
use whybroke_delta::{Budget, Minimum, Outcome as Effect, without};
use whybroke_schemas::Bytes;
use whybroke_schemas::changes::{Changes, Hunk};
use whybroke_schemas::culprits::{Culprit, Suspect, Twin};
use whybroke_schemas::outcomes::{End, Outcome};

use crate::dependencies::Dependencies;
use crate::history::{History, Lead, Untouched};
use crate::search::Search;
use crate::suspicion::{Coverage, Suspicion};
use crate::trial::{Bench, Trial, attempt};
use crate::variant::Variants;
use crate::workshop::{Reading, Workshop};
use crate::{patch, rewrite, statements};

/// Without `--max-builds`: the builds for one cause, and the largest group to test hunk by hunk.
const BUILDS_A_CAUSE: u64 = 90;
const LARGEST_VERIFIED: usize = 24;
/// A culprit of more hunks is a rewrite, which is neither trimmed to statements nor made safer.
const FEW_HUNKS: usize = 4;
/// The most builds to spend on trimming, and on looking for a revert that breaks fewer tests.
const REFINING_BUILDS: u64 = 16;
/// The most tests to run on each variant besides the target.
const EXTRA_TESTS: usize = 8;
/// The passing tests that watch the trimming may take this long together.
const GUARD_TIME: Duration = Duration::from_secs(10);
/// With more candidates for the first bad commit, the hunks cannot tell them apart cheaply.
const FEW_LEADS: usize = 16;

const UNJUDGED: &str = "they do not build, or the budget ran out";

pub(crate) struct Limits {
    pub builds: Option<u64>,
    pub deadline: Option<Instant>,
    pub workers: usize,
}

pub(crate) struct Investigation<'a> {
    pub variants: Variants<'a>,
    pub dependencies: Dependencies<'a>,
    pub coverage: Coverage,
    pub history: Option<History<'a>>,
    pub workshop: &'a Workshop,
    pub passing: Vec<&'a Outcome>,
    pub limits: Limits,
    pub prefix: String,
    pub warnings: Vec<String>,
}

struct Revert {
    hunks: Vec<Hunk>,
    minimal: bool,
    twin: Option<Twin>,
}

impl Revert {
    fn breaks(&self) -> &[String] {
        self.twin.as_ref().map_or(&[], |twin| &twin.breaks)
    }
}

/// Each candidate for the first bad commit, with which hunks descend from it.
type Leads = Vec<(Lead, Vec<bool>)>;

impl Investigation<'_> {
    /// Searches for the first of the `open` tests.
    pub(crate) fn explain(&mut self, cause: usize, open: &[&Outcome]) -> Result<Culprit> {
        let (target, others) = (open[0], &open[1..]);
        let quick = others.iter().copied().filter(|it| it.run.end != End::TimedOut);
        let riders: Vec<&Outcome> = quick.take(EXTRA_TESTS).collect();
        let trial = Trial { workshop: self.workshop, cause, target, guards: &[], riders: &riders };
        let mut bench = self.bench(trial, None);

        let leads = self.first_leads(&mut bench)?;
        let ranking = self.ranking(target, &leads);
        let found = self.search(&mut bench, &ranking)?;
        let lead = self.first_bad_commit(&mut bench, leads, &found.deltas)?;
        let mut hunks = self.hunks(&found);
        if !found.complete && hunks.len() > LARGEST_VERIFIED {
            let suspicion = |changes: &Changes, hunk: &Hunk| {
                self.coverage.suspicion(changes, hunk, &target.test.name).score
            };
            hunks = rewrite::recut(&mut bench, self.variants, &hunks, suspicion)?.unwrap_or(hunks);
        }
        let mut revert = self.revert(&trial, hunks, found.complete)?;
        if found.deltas.len() <= FEW_HUNKS && found.complete {
            revert = self.safer(trial, &ranking, &found, &revert)?.unwrap_or(revert);
            revert = self.trimmed(trial, &revert)?.unwrap_or(revert);
            // Those searches may have left another variant in the twin's slot.
            revert = self.revert(&trial, revert.hunks, revert.minimal)?;
        }

        let hunks: Vec<&Hunk> = revert.hunks.iter().collect();
        let mut tests = vec![target.test.name.clone()];
        for other in others {
            if self.shares_cause(other, &revert)? {
                tests.push(other.test.name.clone());
            }
        }
        let patch = Bytes(patch::patch(&self.variants.changes.files, &hunks, &self.prefix)?);
        let hunks = self.suspects(&hunks, target, lead.as_ref().map(|it| &it.1[..]));
        let origin = self
            .history
            .as_ref()
            .zip(lead)
            .map(|(history, lead)| history.origin(&lead.0))
            .transpose()?;
        Ok(Culprit { tests, origin, hunks, patch, minimal: revert.minimal, twin: revert.twin })
    }

    /// Orders a culprit's hunks: those of the first bad commit lead, and then coverage decides.
    fn suspects(
        &self,
        hunks: &[&Hunk],
        target: &Outcome,
        descends: Option<&[bool]>,
    ) -> Vec<Suspect> {
        let changes = self.variants.changes;
        let written: Vec<&Hunk> = changes
            .hunks
            .iter()
            .zip(descends.unwrap_or_default())
            .filter(|it| *it.1)
            .map(|it| it.0)
            .collect();
        let judge = |&hunk: &&Hunk| {
            let Suspicion { score, evidence } =
                self.coverage.suspicion(changes, hunk, &target.test.name);
            let is_written = written.len() < changes.hunks.len()
                && written.iter().any(|it| rewrite::overlap(it, hunk));
            let facts: Vec<String> = is_written
                .then(|| "the first bad commit changed it".to_owned())
                .into_iter()
                .chain(evidence)
                .collect();
            (
                is_written,
                score,
                Suspect {
                    hunk: hunk.clone(),
                    evidence: (!facts.is_empty()).then(|| facts.join("; ")),
                },
            )
        };
        let mut judged: Vec<_> = hunks.iter().map(judge).collect();
        judged.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
        judged.into_iter().map(|it| it.2).collect()
    }

    /// The user's budget is for all causes together. One build of it is kept for the twin.
    fn bench<'t>(&self, trial: Trial<'t>, most: Option<u64>) -> Bench<'t> {
        let left = self
            .limits
            .builds
            .map(|it| it.saturating_sub(self.workshop.work().0 + u64::from(it > 1)));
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

    /// Bisection gets half of the budget at most, since only the search gives a culprit.
    fn first_leads(&mut self, bench: &mut Bench) -> Result<Leads> {
        let budget = bench.budget;
        bench.budget.trials = budget.trials.map(|it| it / 2);
        bench.budget.deadline =
            budget.deadline.map(|it| it - it.saturating_duration_since(Instant::now()) / 2);
        let leads = self.leads(bench, None);
        bench.budget = budget;
        leads
    }

    fn leads(&mut self, bench: &mut Bench, culprit: Option<&Untouched>) -> Result<Leads> {
        let Some(history) = &self.history else { return Ok(Vec::new()) };
        let problem = match history.bisect(bench, culprit)? {
            Ok(leads) if leads.len() <= FEW_LEADS => {
                let trace =
                    |lead| history.descendants(&lead, self.variants.changes).map(|it| (lead, it));
                return leads.into_iter().map(trace).collect();
            }
            Ok(leads) => {
                format!("{} are left; {UNJUDGED}", count(leads.len(), "commit"))
            }
            Err(reason) => reason.to_owned(),
        };
        self.warnings.push(format!(
            "no first bad commit was found for {}: {problem}",
            bench.tester.target.test.name
        ));
        Ok(Vec::new())
    }

    fn ranking(&self, target: &Outcome, leads: &Leads) -> Vec<usize> {
        let changes = self.variants.changes;
        let key = |(index, hunk): (usize, &Hunk)| {
            (
                leads.iter().any(|it| it.1[index]),
                self.coverage.suspicion(changes, hunk, &target.test.name).score,
            )
        };
        self.dependencies.rank(&Vec::from_iter(changes.hunks.iter().enumerate().map(key)))
    }

    fn search(&mut self, bench: &mut Bench, ranking: &[usize]) -> Result<Minimum> {
        let largest_verified =
            if self.limits.builds.is_some() { usize::MAX } else { LARGEST_VERIFIED };
        Search {
            bench,
            variants: self.variants,
            dependencies: &mut self.dependencies,
            largest_verified,
        }
        .isolate(ranking)
    }

    /// Where bisection alone left a doubt, the culprit's hunks settle it.
    fn first_bad_commit(
        &mut self,
        bench: &mut Bench,
        mut leads: Leads,
        culprit: &[usize],
    ) -> Result<Option<(Lead, Vec<bool>)>> {
        let wrote_culprit = |it: &(Lead, Vec<bool>)| culprit.iter().any(|&hunk| it.1[hunk]);
        let test = bench.tester.target.test.name.clone();
        if !leads.is_empty() && !leads.iter().any(wrote_culprit) {
            // Another fault, mended since, may have misled the bisection.
            let Variants { changes, .. } = self.variants;
            let untouched = Untouched {
                good: self.variants.good().tree,
                changes,
                hunks: self.variants.hunks(culprit),
            };
            let second = self.leads(bench, Some(&untouched))?;
            match (&self.history, &second[..]) {
                (Some(history), [only]) if wrote_culprit(only) && history.parent_passes(bench, &only.0)? => leads = second,
                _ => self.warnings.push(format!("the first bad commit for {test} did not write the culprit, which may only hide its fault")),
            }
        }
        let names: Vec<String> = leads
            .iter()
            .map(|it| format!("{:.10}", it.0.id.as_deref().unwrap_or("your edits")))
            .collect();
        leads.retain(|it| names.len() == 1 || wrote_culprit(it));
        if leads.len() != 1 && !names.is_empty() {
            self.warnings.push(format!(
                "the first bad commit for {test} is one of {}; {UNJUDGED}",
                names.join(", ")
            ));
        }
        Ok(leads.pop().filter(|_| leads.is_empty()))
    }

    fn hunks(&self, found: &Minimum) -> Vec<Hunk> {
        self.variants.hunks(&found.deltas).into_iter().cloned().collect()
    }

    fn revert(&self, trial: &Trial, hunks: Vec<Hunk>, minimal: bool) -> Result<Revert> {
        Ok(Revert { twin: self.twin(trial, &hunks)?, hunks, minimal })
    }

    /// Builds the twin, and runs the passing tests on it.
    fn twin(&self, trial: &Trial, hunks: &[Hunk]) -> Result<Option<Twin>> {
        let mut variant = self.variants.reverting(&Vec::from_iter(hunks));
        variant.label = "the twin".to_owned();
        let standing = self.workshop.standing(&trial.slot(0), variant.tree.digest());
        if standing.is_none() && self.limits.builds.is_some_and(|it| self.workshop.work().0 >= it) {
            return Ok(None);
        }
        let Some(build) = self.workshop.build(&trial.slot(0), &variant)? else { return Ok(None) };
        let workshop = self.workshop;
        let readings: Vec<Reading> =
            self.passing.par_iter().map(|it| workshop.run(&build, it)).collect::<Result<_>>()?;
        let broken = self.passing.iter().zip(readings).filter(|it| it.1 != Reading::Passes);
        Ok(Some(Twin { breaks: broken.map(|it| it.0.test.name.clone()).collect(), build }))
    }

    /// Looks for another small revert that breaks fewer passing tests: elsewhere, or with more.
    fn safer(
        &mut self,
        trial: Trial,
        ranking: &[usize],
        found: &Minimum,
        revert: &Revert,
    ) -> Result<Option<Revert>> {
        let broken =
            self.passing.iter().copied().filter(|it| revert.breaks().contains(&it.test.name));
        let guards: Vec<&Outcome> = broken.take(EXTRA_TESTS).collect();
        if guards.is_empty() {
            return Ok(None);
        }
        let mut bench = self.bench(Trial { guards: &guards, ..trial }, Some(REFINING_BUILDS));
        let elsewhere =
            self.dependencies.trim(without(&Vec::from_iter(0..ranking.len()), &found.deltas));
        let mut ranking = ranking.to_vec();
        if attempt(&mut bench, &self.variants.of(&elsewhere))? == Some(Reading::Passes) {
            ranking.retain(|it| elsewhere.binary_search(it).is_ok());
        }
        let other = self.search(&mut bench, &ranking)?;
        if !other.complete || other.deltas.len() > found.deltas.len() + FEW_HUNKS {
            return Ok(None);
        }
        // A hunk that is only there for the passing tests could be left out.
        let minimal = self.is_minimal_for(trial.target, &self.hunks(&other));
        let safer = self.revert(&trial, self.hunks(&other), minimal)?;
        Ok((safer.twin.is_some() && safer.breaks().len() < revert.breaks().len()).then_some(safer))
    }

    /// Half of a rewritten block may cure one test by luck, so the passing tests watch each trial.
    fn trimmed(&self, trial: Trial, revert: &Revert) -> Result<Option<Revert>> {
        let mut time = Duration::ZERO;
        let unbroken =
            self.passing.iter().copied().filter(|it| !revert.breaks().contains(&it.test.name));
        let fits = |it: &&Outcome| {
            time += it.run.time;
            time <= GUARD_TIME
        };
        let guards: Vec<&Outcome> = unbroken.take_while(fits).collect();
        let mut bench = self.bench(Trial { guards: &guards, ..trial }, Some(REFINING_BUILDS));
        let hunks = statements::trim(&mut bench, self.variants, revert.hunks.clone())?;
        if hunks == revert.hunks {
            return Ok(None);
        }
        let trimmed = self.revert(&trial, hunks, revert.minimal)?;
        Ok((trimmed.breaks().len() <= revert.breaks().len()).then_some(trimmed))
    }

    /// A test that a part of the revert already cures has a cause of its own.
    fn shares_cause(&self, test: &Outcome, revert: &Revert) -> Result<bool> {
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
    fn is_minimal_for(&self, test: &Outcome, hunks: &[Hunk]) -> bool {
        (0..hunks.len()).all(|out| {
            let rest: Vec<&Hunk> = hunks[..out].iter().chain(&hunks[out + 1..]).collect();
            self.workshop.recall(self.variants.reverting(&rest).tree.digest(), test)
                != Some(Reading::Passes)
        })
    }
}
