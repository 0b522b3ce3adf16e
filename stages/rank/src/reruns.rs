//! Reruns tests with a value replaced. A replacement that makes the failing tests pass, and leaves
//! the passing ones alone, is nearly a repair of its line.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use whybroke_schemas::build::Build;
use whybroke_schemas::outcomes::{End, Outcome};
use whybroke_schemas::plan::Plan;
use whybroke_tracer::Rerunner;

use crate::insertions::Insertions;
use crate::lines::{Lines, Slot};
use crate::profile::Profile;
use crate::ranking::Evidence;
use crate::replacements::Alteration;
use crate::replacements::{Catalogue, Replacement};
use crate::tally::{Sample, Tally};

/// A rerun stops at each visit to the line, so one with more would take too long.
const VISIT_LIMIT: u32 = 3000;
/// A rerun that takes so many times the time or the visits of its test is going round in circles.
const PATIENCE: u32 = 10;
const LEAST_TIME: Duration = Duration::from_millis(150);
/// A line is given up after so many failing tests that nothing rescues.
const FAILING_TRIES: usize = 2;
/// On how many passing tests a replacement is tried, and after how many broken ones that ends.
const PASSING_TRIES: usize = 30;
const BREAKS: usize = 3;

pub(crate) struct Bench<'b> {
    pub plan: &'b Plan,
    pub build: &'b Build,
    pub outcomes: &'b FxHashMap<&'b str, &'b Outcome>,
    pub lines: &'b Lines<'b>,
    pub tally: &'b Tally,
    pub deadline: Instant,
}

/// What the reruns say of one line.
#[derive(Default)]
pub(crate) struct Verdict {
    /// Of the failing tests that were tried, how many some replacement has made pass.
    pub rescued: Share,
    pub rescues: Vec<Rescue>,
}

pub(crate) struct Rescue {
    pub replacement: Replacement,
    /// Of failing tests, and of passing ones.
    pub mended: Share,
    pub broken: Share,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Share {
    pub some: usize,
    pub of: usize,
}

impl Share {
    fn fraction(self) -> f64 {
        self.some as f64 / self.of.max(1) as f64
    }
}

impl Rescue {
    /// How near it comes to a repair. One that changes a single moment is no edit of the line.
    fn worth(&self) -> f64 {
        f64::from(self.replacement.is_edit())
            * self.mended.fraction()
            * (1.0 - self.broken.fraction()).powi(4)
    }
}

impl Verdict {
    pub(crate) fn best(&self) -> Option<&Rescue> {
        self.rescues.iter().rev().max_by(|a, b| a.worth().total_cmp(&b.worth()))
    }

    /// These two are from 0 to 1.
    pub(crate) fn repair(&self) -> f64 {
        self.best().map_or(0.0, Rescue::worth)
    }

    pub(crate) fn rescue(&self) -> f64 {
        self.rescued.fraction().min(1.0)
    }
}

impl Bench<'_> {
    fn slowest_pass(&self) -> Option<Duration> {
        self.tally
            .nearest
            .iter()
            .filter_map(|it| Some(self.outcomes.get(&it.test[..])?.run.time))
            .max()
    }

    /// Fills in the verdicts, in order. Returns for how many lines, if the time ran out before the last.
    pub(crate) fn judge(&self, evidence: &mut [Evidence], jobs: usize) -> Result<Option<usize>> {
        let catalogue = Catalogue::new(self.lines, self.tally);
        let mut slots: FxHashMap<u32, Vec<Slot>> = FxHashMap::default();
        for slot in self.tally.samples.iter().flat_map(|it| it.profile.slots.keys()) {
            slots.entry(slot.line).or_default().push(*slot);
        }
        slots.values_mut().for_each(|it| {
            it.sort_unstable();
            it.dedup();
        });
        let slots_of = |line: u32| slots.get(&line).map_or(&[][..], Vec::as_slice);
        let relevant = evidence.iter().take_while(|it| !it.relevance.is_none()).count();
        let tried = self.share_out(&mut evidence[..relevant], jobs, |worker, line| {
            worker.replace(line, |profile| {
                let used = slots_of(line).iter().filter(|it| profile.slots.contains_key(it));
                used.flat_map(|&it| catalogue.of(it, profile)).collect()
            })
        })?;
        // There are many more statements that could be missing, so they wait until no line is nearly mended.
        let inside = evidence.iter().filter(|it| it.relevance.inside > 0.0);
        let insertions = Insertions::new(
            self.plan,
            self.lines,
            inside.flat_map(|it| slots_of(it.lead.line)).copied(),
        );
        for offer in [Insertions::simple, Insertions::with_operands] {
            if evidence.iter().all(|it| it.verdict.repair() < 1.0) {
                self.share_out(evidence, jobs, |worker, line| {
                    worker.insert(line, offer(&insertions, line))
                })?;
            }
        }
        Ok((tried < relevant).then_some(tried))
    }

    /// Has the workers judge each line. Returns how many lines they came to.
    fn share_out(
        &self,
        evidence: &mut [Evidence],
        jobs: usize,
        judge: impl Fn(&mut Worker, u32) -> Result<Verdict> + Sync,
    ) -> Result<usize> {
        let (all, queue) = (evidence.len(), Mutex::new(evidence.iter_mut()));
        let next = || queue.lock().expect("taking a line does not panic").next();
        let work = || -> Result<()> {
            let mut worker =
                Worker { bench: self, rerunner: Rerunner::new(self.plan.clone(), self.build)? };
            while let Some(own) = (Instant::now() < self.deadline).then(next).flatten() {
                let new = judge(&mut worker, own.lead.line)?;
                if (new.repair(), new.rescue()) > (own.verdict.repair(), own.verdict.rescue()) {
                    own.verdict = new;
                }
            }
            Ok(())
        };
        // One thread of the system's drives each tracee.
        std::thread::scope(|scope| {
            let workers = Vec::from_iter((0..jobs).map(|_| scope.spawn(work)));
            workers.into_iter().try_for_each(|it| it.join().expect("a worker does not panic"))
        })?;
        Ok(all - std::iter::from_fn(next).count())
    }
}

struct Worker<'w> {
    bench: &'w Bench<'w>,
    rerunner: Rerunner<'w>,
}

impl Worker<'_> {
    /// Among so many guesses, some mend tests by chance, and at almost any line. So one counts only
    /// if it mends all and breaks none.
    fn insert(&mut self, line: u32, insertions: Vec<Replacement>) -> Result<Verdict> {
        let (samples, mut verdict) = (&self.bench.tally.samples, Verdict::default());
        let visits =
            samples.iter().map(|it| it.profile.visits.get(&line).filter(|&&it| it <= VISIT_LIMIT));
        let Some(visits) = visits.collect::<Option<Vec<_>>>() else { return Ok(verdict) };
        'guesses: for replacement in insertions {
            for (sample, &&visits) in samples.iter().zip(&visits) {
                if Instant::now() >= self.bench.deadline
                    || !self.passes(&sample.test, visits, &replacement)?
                {
                    continue 'guesses;
                }
            }
            let broken = self.broken_by(&replacement)?;
            if broken.some == 0 {
                verdict.rescued = Share { some: samples.len(), of: samples.len() };
                verdict.rescues.push(Rescue { replacement, mended: verdict.rescued, broken });
                break;
            }
        }
        Ok(verdict)
    }

    fn replace(
        &mut self,
        line: u32,
        offer: impl Fn(&Profile) -> Vec<Replacement>,
    ) -> Result<Verdict> {
        let (samples, mut verdict) = (&self.bench.tally.samples, Verdict::default());
        let mut is_rescued = vec![false; samples.len()];
        for (index, Sample { test, profile }) in samples.iter().enumerate() {
            let Some(&visits) = profile.visits.get(&line).filter(|&&it| it <= VISIT_LIMIT) else {
                continue;
            };
            let mut all = offer(profile);
            verdict.rescued.of += usize::from(!all.is_empty());
            all.retain(|own| {
                !is_rescued[index] && verdict.rescues.iter().all(|it| it.replacement != *own)
            });
            for replacement in all {
                let is_every = replacement.is_edit();
                if (is_every || !is_rescued[index])
                    && Instant::now() < self.bench.deadline
                    && self.passes(test, visits, &replacement)?
                {
                    is_rescued[index] = true;
                    verdict.rescues.push(match is_every {
                        true => self.weigh(replacement, index, &mut is_rescued)?,
                        false => Rescue {
                            replacement,
                            mended: Share { some: 1, of: 1 },
                            broken: Share::default(),
                        },
                    });
                }
            }
            // The fault is in each failing run, so a line that rescues none of a few is not it.
            if verdict.rescues.is_empty() && verdict.rescued.of == FAILING_TRIES {
                break;
            }
        }
        verdict.rescued.some = is_rescued.iter().filter(|&&it| it).count();
        Ok(verdict)
    }

    /// Tries on the other tests what has rescued this one of the failing.
    fn weigh(
        &mut self,
        replacement: Replacement,
        first: usize,
        is_rescued: &mut [bool],
    ) -> Result<Rescue> {
        let (tally, line) = (self.bench.tally, replacement.slot.line);
        let mut mended = Share { some: 0, of: tally.samples.len() };
        for (index, Sample { test, profile }) in tally.samples.iter().enumerate() {
            let visits = profile.visits.get(&line).copied().filter(|&it| it <= VISIT_LIMIT);
            let passes = index == first
                || visits.map_or(Ok(false), |it| self.passes(test, it, &replacement))?;
            is_rescued[index] |= passes;
            mended.some += usize::from(passes);
        }
        Ok(Rescue { broken: self.broken_by(&replacement)?, replacement, mended })
    }

    /// Of the passing tests that are most like the failing.
    fn broken_by(&mut self, replacement: &Replacement) -> Result<Share> {
        let (tally, line, mut broken) = (self.bench.tally, replacement.slot.line, Share::default());
        let near = tally.nearest.iter().filter_map(|it| Some((&it.test, *it.visits.get(&line)?)));
        for (test, visits) in near.filter(|it| it.1 <= VISIT_LIMIT).take(PASSING_TRIES) {
            if broken.some < BREAKS && (broken.of == 0 || Instant::now() < self.bench.deadline) {
                broken = Share {
                    some: broken.some + usize::from(!self.passes(test, visits, replacement)?),
                    of: broken.of + 1,
                };
            }
        }
        Ok(broken)
    }

    fn passes(&mut self, test: &str, visits: u32, replacement: &Replacement) -> Result<bool> {
        let outcome = self
            .bench
            .outcomes
            .get(test)
            .with_context(|| format!("no input holds the outcome of {test}"))?;
        let mut outcome = Outcome::clone(outcome);
        // A test that hangs should, once mended, take no longer than those that pass.
        let time = match outcome.run.end {
            End::TimedOut => self.bench.slowest_pass().unwrap_or(outcome.run.time),
            _ => outcome.run.time,
        };
        let limit = LEAST_TIME + time * PATIENCE;
        outcome.test.timeout = Some(outcome.test.timeout.map_or(limit, |it| it.min(limit)));
        let max_events = u64::from(PATIENCE * (visits * PATIENCE + 100));
        match &replacement.alteration {
            Alteration::Force(force) => {
                self.rerunner.passes(&outcome, None, std::slice::from_ref(force), max_events)
            }
            Alteration::Edit(edit) => self.rerunner.passes_with(&outcome, *edit, max_events),
        }
    }
}
