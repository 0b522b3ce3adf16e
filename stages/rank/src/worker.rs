//! Reruns tests with the replacements of one line.

use std::time::Duration;

use anyhow::{Context, Result};
use whybroke_schemas::outcomes::{End, Outcome};
use whybroke_tracer::Rerunner;

use crate::profile::Profile;
use crate::replacements::{Alteration, Replacement};
use crate::reruns::Bench;
use crate::tally::{Sample, Witness};
use crate::verdicts::{Rescue, Share, Verdict};

/// A rerun stops at each visit to the line, so one with more would take too long.
const VISIT_LIMIT: u32 = 3000;
/// A rerun that takes so many times the time or the visits of its test is going round in circles.
const PATIENCE: u32 = 10;
const LEAST_TIME: Duration = Duration::from_millis(150);
/// What a stop at the line may take.
const VISIT_TIME: Duration = Duration::from_micros(50);
/// A line is given up after so many failing tests that nothing rescues.
const FAILING_TRIES: usize = 2;
/// On how many passing tests a replacement is first tried, and after how many broken ones that ends.
const PASSING_TRIES: usize = 30;
const BREAKS: usize = 3;

pub(crate) struct Worker<'w> {
    bench: &'w Bench<'w>,
    rerunner: Rerunner<'w>,
}

impl<'w> Worker<'w> {
    pub(crate) fn new(bench: &'w Bench<'w>) -> Result<Worker<'w>> {
        Ok(Worker { bench, rerunner: Rerunner::new(bench.plan.clone(), bench.build)? })
    }

    /// Looks for an edit that can be confirmed. That must mend each failing test, so the shortest says which are worth trying.
    pub(crate) fn repair(
        &mut self,
        line: u32,
        verdict: &mut Verdict,
        offer: impl Fn(&Profile) -> Vec<Replacement>,
    ) -> Result<()> {
        let shortest = self.samples(line).min_by_key(|(_, sample, _)| sample.profile.events);
        let Some((index, sample, visits)) = shortest else { return Ok(()) };
        for replacement in offer(&sample.profile).into_iter().filter(Replacement::is_edit) {
            if self.bench.has_time() && !verdict.is_confirmed() {
                self.attempt(replacement, (index, sample, visits), verdict)?;
            }
        }
        Ok(())
    }

    /// Looks for anything that makes each failing test pass, if only at one visit.
    pub(crate) fn rescue(
        &mut self,
        line: u32,
        verdict: &mut Verdict,
        offer: impl Fn(&Profile) -> Vec<Replacement>,
    ) -> Result<()> {
        let mut fruitless = 0;
        for own @ (index, sample, _) in self.samples(line) {
            let all = offer(&sample.profile);
            fruitless += usize::from(!all.is_empty());
            for replacement in all {
                let is_known = verdict
                    .rescues
                    .iter()
                    .any(|rescue| rescue.replacement == replacement)
                    || verdict.misses.iter().any(|miss| miss.0 == index && miss.1 == replacement);
                if !is_known && !verdict.rescued.contains(&index) && self.bench.has_time() {
                    self.attempt(replacement, own, verdict)?;
                }
            }
            // The fault is in each failing run, so a line that rescues none of a few is not it.
            if verdict.rescues.is_empty() && fruitless == FAILING_TRIES {
                break;
            }
        }
        Ok(())
    }

    /// Among so many guesses, some mend tests by chance, and at almost any line. So one counts only
    /// if it mends all and breaks none.
    pub(crate) fn insert(
        &mut self,
        line: u32,
        verdict: &mut Verdict,
        insertions: Vec<Replacement>,
    ) -> Result<()> {
        let samples = Vec::from_iter(self.samples(line));
        if samples.len() < self.bench.tally.samples.len() {
            return Ok(());
        }
        'guesses: for replacement in insertions {
            for &(_, sample, visits) in &samples {
                if !self.bench.has_time() || !self.passes(&sample.test, visits, &replacement)? {
                    continue 'guesses;
                }
            }
            let rescue =
                self.weigh(replacement, Share { some: samples.len(), of: samples.len() })?;
            if rescue.is_flawless() {
                verdict.tried.extend(0..samples.len());
                verdict.rescued.extend(0..samples.len());
                verdict.rescues.push(rescue);
                break;
            }
        }
        Ok(())
    }

    /// The failing samples that come to the line, each with its index and its visits.
    fn samples(&self, line: u32) -> impl Iterator<Item = (usize, &'w Sample, u32)> + use<'w> {
        self.bench.tally.samples.iter().enumerate().filter_map(move |(index, sample)| {
            let visits =
                sample.profile.visits.get(&line).filter(|&&visits| visits <= VISIT_LIMIT)?;
            Some((index, sample, *visits))
        })
    }

    /// An edit that rescues the one sample is tried on the other tests.
    fn attempt(
        &mut self,
        replacement: Replacement,
        (first, sample, visits): (usize, &Sample, u32),
        verdict: &mut Verdict,
    ) -> Result<()> {
        verdict.tried.insert(first);
        if !self.passes(&sample.test, visits, &replacement)? {
            verdict.misses.push((first, replacement));
            return Ok(());
        }
        verdict.rescued.insert(first);
        let mut mended = Share { some: 1, of: 1 };
        if !replacement.is_edit() {
            verdict.rescues.push(Rescue {
                replacement,
                mended,
                broken: Share::default(),
                is_confirmed: false,
            });
            return Ok(());
        }
        mended.of = self.bench.tally.samples.len();
        for (index, sample, visits) in
            self.samples(replacement.slot.line).filter(|other| other.0 != first)
        {
            verdict.tried.insert(index);
            if self.passes(&sample.test, visits, &replacement)? {
                verdict.rescued.insert(index);
                mended.some += 1;
            }
        }
        verdict.rescues.push(self.weigh(replacement, mended)?);
        Ok(())
    }

    /// Tries an edit on the passing tests that are most like the failing. While it has no flaw, it
    /// goes on with all other tests that come to its line. `mended` is of the failing samples.
    fn weigh(&mut self, replacement: Replacement, mended: Share) -> Result<Rescue> {
        let (tally, line) = (self.bench.tally, replacement.slot.line);
        let mut rescue =
            Rescue { replacement, mended, broken: Share::default(), is_confirmed: false };
        let near =
            tally.nearest.iter().filter_map(|run| Some((&run.test, *run.visits.get(&line)?)));
        let near = Vec::from_iter(near.filter(|run| run.1 <= VISIT_LIMIT).take(PASSING_TRIES));
        for &(test, visits) in &near {
            if rescue.broken.some == BREAKS || rescue.broken.of > 0 && !self.bench.has_time() {
                return Ok(rescue);
            }
            let passes = self.passes(test, visits, &rescue.replacement)?;
            rescue.broken.count(!passes);
        }

        let is_sample = |run: &&Witness| tally.samples.iter().any(|sample| sample.test == run.test);
        let is_due =
            |run: &&Witness| run.may_visit(line) && near.iter().all(|own| *own.0 != run.test);
        let failing = tally.failures.iter().filter(|run| !is_sample(run)).map(|run| (run, true));
        for (run, is_failing) in
            failing.chain(tally.passes.iter().filter(is_due).map(|run| (run, false)))
        {
            if !rescue.is_flawless() || !self.bench.has_time() {
                return Ok(rescue);
            }
            let passes = self.passes(&run.test, run.most_visits, &rescue.replacement)?;
            match is_failing {
                true => rescue.mended.count(passes),
                false => rescue.broken.count(!passes),
            }
        }
        Ok(Rescue { is_confirmed: rescue.is_flawless(), ..rescue })
    }

    fn passes(&mut self, test: &str, visits: u32, replacement: &Replacement) -> Result<bool> {
        let Bench { outcomes, tally, .. } = self.bench;
        let outcome =
            outcomes.get(test).with_context(|| format!("no input holds the outcome of {test}"))?;
        let mut outcome = Outcome::clone(outcome);
        // A test that hangs should, once mended, take no longer than those that pass.
        let passing =
            tally.nearest.iter().filter_map(|run| Some(outcomes.get(&run.test[..])?.run.time));
        let slowest = (outcome.run.end == End::TimedOut).then(|| passing.max()).flatten();
        let limit =
            LEAST_TIME + VISIT_TIME * visits + slowest.unwrap_or(outcome.run.time) * PATIENCE;
        outcome.test.timeout = Some(outcome.test.timeout.map_or(limit, |it| it.min(limit)));
        let max_events = u64::from(PATIENCE) * (u64::from(visits) * u64::from(PATIENCE) + 100);
        match &replacement.alteration {
            Alteration::Force(force) => {
                self.rerunner.passes(&outcome, None, std::slice::from_ref(force), max_events)
            }
            Alteration::Edit(edit) => self.rerunner.passes_with(&outcome, *edit, max_events),
        }
    }
}
