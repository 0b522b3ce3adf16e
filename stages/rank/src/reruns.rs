//! Shares out the reruns of tests with a value replaced. An edit that makes the failing tests pass,
//! and leaves the passing ones alone, is nearly a repair of its line.

use std::sync::Mutex;
use std::time::Instant;

use anyhow::Result;
use rustc_hash::FxHashMap;
use whybroke_schemas::build::Build;
use whybroke_schemas::outcomes::Outcome;
use whybroke_schemas::plan::Plan;

use crate::insertions::Insertions;
use crate::lines::{Lines, Slot};
use crate::profile::Profile;
use crate::ranking::Evidence;
use crate::replacements::Catalogue;
use crate::tally::Tally;
use crate::verdicts::Verdict;
use crate::worker::Worker;

pub(crate) struct Bench<'b> {
    pub plan: &'b Plan,
    pub build: &'b Build,
    pub outcomes: &'b FxHashMap<&'b str, &'b Outcome>,
    pub lines: &'b Lines<'b>,
    pub tally: &'b Tally,
    pub deadline: Instant,
}

impl Bench<'_> {
    /// Fills in the verdicts, in rounds that each start with the best line. The reruns that tell most come
    /// first. Returns how many lines the first round came to, if the time ran out before the last.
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
        let offer = |line: u32, profile: &Profile| {
            let used = slots_of(line).iter().filter(|it| profile.slots.contains_key(it));
            Vec::from_iter(used.flat_map(|&it| catalogue.of(it, profile)))
        };
        let relevant = evidence.iter().take_while(|it| !it.relevance.is_none()).count();
        let tried = self.share_out(&mut evidence[..relevant], jobs, |worker, line, verdict| {
            worker.repair(line, verdict, |profile| offer(line, profile))
        })?;
        self.share_out(&mut evidence[..relevant], jobs, |worker, line, verdict| {
            worker.rescue(line, verdict, |profile| offer(line, profile))
        })?;
        // There are many more statements that could be missing, so they wait until no line is confirmed.
        let inside = evidence.iter().filter(|it| it.relevance.inside > 0.0);
        let insertions = Insertions::new(
            self.plan,
            self.lines,
            inside.flat_map(|it| slots_of(it.lead.line)).copied(),
        );
        for offer in [Insertions::simple, Insertions::with_operands] {
            if !evidence.iter().any(|it| it.verdict.is_confirmed()) {
                self.share_out(evidence, jobs, |worker, line, verdict| {
                    worker.insert(line, verdict, offer(&insertions, line))
                })?;
            }
        }
        Ok((tried < relevant).then_some(tried))
    }

    pub(crate) fn has_time(&self) -> bool {
        Instant::now() < self.deadline
    }

    /// Has the workers judge each line. Returns how many lines they came to.
    fn share_out(
        &self,
        evidence: &mut [Evidence],
        jobs: usize,
        judge: impl Fn(&mut Worker, u32, &mut Verdict) -> Result<()> + Sync,
    ) -> Result<usize> {
        let (all, queue) = (evidence.len(), Mutex::new(evidence.iter_mut()));
        let next = || queue.lock().expect("taking a line does not panic").next();
        let work = || -> Result<()> {
            let mut worker = Worker::new(self)?;
            while let Some(own) = self.has_time().then(next).flatten() {
                judge(&mut worker, own.lead.line, &mut own.verdict)?;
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
