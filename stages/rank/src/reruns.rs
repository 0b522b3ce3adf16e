//! Reruns tests with a value replaced. A replacement that makes the failing tests pass, and leaves
//! the passing ones alone, is nearly a repair of its line.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use whybroke_schemas::build::Build;
use whybroke_schemas::outcomes::{End, Outcome};
use whybroke_schemas::plan::Plan;
use whybroke_tracer::Rerunner;

use crate::leads::Lead;
use crate::lines::{Lines, Slot};
use crate::replacements::{Catalogue, Replacement};
use crate::tally::{Sample, Tally};

/// A rerun stops at each visit to the line, so one with more would take too long.
const VISIT_LIMIT: u32 = 3000;
/// A rerun that takes so many times the time or the visits of its test is going round in circles.
const PATIENCE: u32 = 10;
const LEAST_TIME: Duration = Duration::from_millis(150);
/// On how many passing tests a replacement is tried, and after how many broken ones that ends.
const PASSING_TRIES: usize = 30;
const BREAKS: usize = 3;

pub(crate) struct Bench<'b> {
    pub plan: &'b Plan,
    pub build: &'b Build,
    pub outcomes: FxHashMap<&'b str, &'b Outcome>,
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
        let is_edit = self.replacement.force.moment.is_every();
        f64::from(is_edit) * self.mended.fraction() * (1.0 - self.broken.fraction()).powi(4)
    }
}

impl Verdict {
    pub(crate) fn best(&self) -> Option<&Rescue> {
        self.rescues.iter().rev().max_by(|a, b| a.worth().total_cmp(&b.worth()))
    }

    /// From 0 to 1.
    pub(crate) fn score(&self) -> f64 {
        (self.rescued.fraction().min(1.0) + self.best().map_or(0.0, Rescue::worth)) / 2.0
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

    /// One for each of the first leads, as far as the time goes.
    pub(crate) fn verdicts(&self, leads: &[Lead], jobs: usize) -> Result<Vec<Option<Verdict>>> {
        let (catalogue, next) = (Catalogue::new(self.lines, self.tally), AtomicUsize::new(0));
        let mut slots: FxHashMap<u32, Vec<Slot>> = FxHashMap::default();
        for slot in self.tally.samples.iter().flat_map(|it| it.profile.slots.keys()) {
            slots.entry(slot.line).or_default().push(*slot);
        }
        slots.values_mut().for_each(|it| {
            it.sort_unstable();
            it.dedup();
        });
        let work = || -> Result<Vec<(usize, Option<Verdict>)>> {
            let mut worker = Worker {
                bench: self,
                catalogue: &catalogue,
                rerunner: Rerunner::new(self.plan.clone(), self.build)?,
            };
            let indexes = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
            let due = indexes.take_while(|&it| it < leads.len() && Instant::now() < self.deadline);
            due.map(|it| {
                Ok((
                    it,
                    worker.line(
                        leads[it].line,
                        slots.get(&leads[it].line).map_or(&[], Vec::as_slice),
                    )?,
                ))
            })
            .collect()
        };
        // One thread of the system's drives each tracee.
        let found = std::thread::scope(|scope| {
            let workers = Vec::from_iter((0..jobs).map(|_| scope.spawn(work)));
            workers
                .into_iter()
                .map(|it| it.join().expect("a worker does not panic"))
                .collect::<Result<Vec<_>>>()
        })?;
        let mut found = Vec::from_iter(found.into_iter().flatten());
        found.sort_by_key(|it| it.0);
        Ok(found.into_iter().map(|it| it.1).collect())
    }
}

struct Worker<'w> {
    bench: &'w Bench<'w>,
    catalogue: &'w Catalogue<'w>,
    rerunner: Rerunner<'w>,
}

impl Worker<'_> {
    /// `None` if nothing could be tried.
    fn line(&mut self, line: u32, slots: &[Slot]) -> Result<Option<Verdict>> {
        let (samples, mut verdict) = (&self.bench.tally.samples, Verdict::default());
        let mut is_rescued = vec![false; samples.len()];
        for (index, Sample { test, profile }) in samples.iter().enumerate() {
            let Some(&visits) = profile.visits.get(&line).filter(|&&it| it <= VISIT_LIMIT) else {
                continue;
            };
            let used = slots.iter().filter(|it| profile.slots.contains_key(it));
            let mut all = Vec::from_iter(used.flat_map(|&it| self.catalogue.of(it, profile)));
            verdict.rescued.of += usize::from(!all.is_empty());
            all.retain(|own| {
                !is_rescued[index] && verdict.rescues.iter().all(|it| it.replacement != *own)
            });
            for replacement in all {
                let is_every = replacement.force.moment.is_every();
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
            // The fault is in each failing run, so a line that twice rescues none is not it.
            if verdict.rescues.is_empty() && verdict.rescued.of == 2 {
                break;
            }
        }
        verdict.rescued.some = is_rescued.iter().filter(|&&it| it).count();
        Ok((verdict.rescued.of > 0).then_some(verdict))
    }

    /// Tries on the other tests what has rescued this one of the failing.
    fn weigh(
        &mut self,
        replacement: Replacement,
        first: usize,
        is_rescued: &mut [bool],
    ) -> Result<Rescue> {
        let (tally, line) = (self.bench.tally, replacement.slot.line);
        let (mut mended, mut broken) =
            (Share { some: 0, of: tally.samples.len() }, Share::default());
        for (index, Sample { test, profile }) in tally.samples.iter().enumerate() {
            let visits = profile.visits.get(&line).copied().filter(|&it| it <= VISIT_LIMIT);
            let passes = index == first
                || visits.map_or(Ok(false), |it| self.passes(test, it, &replacement))?;
            is_rescued[index] |= passes;
            mended.some += usize::from(passes);
        }
        let near = tally.nearest.iter().filter_map(|it| Some((&it.test, *it.visits.get(&line)?)));
        for (test, visits) in near.filter(|it| it.1 <= VISIT_LIMIT).take(PASSING_TRIES) {
            if broken.some < BREAKS && (broken.of == 0 || Instant::now() < self.bench.deadline) {
                broken = Share {
                    some: broken.some + usize::from(!self.passes(test, visits, &replacement)?),
                    of: broken.of + 1,
                };
            }
        }
        Ok(Rescue { replacement, mended, broken })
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
        self.rerunner.passes(&outcome, None, std::slice::from_ref(&replacement.force), max_events)
    }
}
