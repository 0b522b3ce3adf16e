//! Finds the accesses of threads that race, by vector clocks.
//!
//! Threads are replayed in the order of their synchronisation. So a race shows even in a run that
//! it has not upset, but which of two unordered accesses came first is not known.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use whybroke_schemas::facts::{Clash, Usage};
use whybroke_schemas::trace::dependences::{GraphWriter, NONE, NodeId, Operation, Position};
use whybroke_schemas::trace::effects::Race;

use crate::binding::Binding;
use crate::code::Op;
use crate::machine::Machine;

/// Past so many threads of a process, or so many addresses, no more races are found.
const THREAD_LIMIT: usize = 256;
const CELL_LIMIT: usize = 1 << 20;
/// The most accesses that are kept for one address, and the most sets of instructions that race.
const ACCESS_LIMIT: usize = 6;
const RACE_LIMIT: usize = 1024;
/// Stands for the object of a call that names none, and for the
/// end of any thread. The end of one thread is that bit on its `pthread_t`.
const ANY_OBJECT: u64 = 0;
const ANY_THREAD: u64 = 1;
/// Stands for all that OpenMP's runtime orders.
pub(crate) const TEAM: u64 = 2;
const LOWEST_ADDRESS: u64 = 0x10000;

/// For each thread, how many of its releases come before.
#[derive(Clone, Default)]
pub(crate) struct Clock {
    own: usize,
    ticks: Vec<u32>,
}

impl Clock {
    fn tick_of(&self, thread: usize) -> u32 {
        self.ticks.get(thread).copied().unwrap_or(0)
    }

    fn join(&mut self, other: &Clock) {
        self.ticks.resize(self.ticks.len().max(other.ticks.len()), 0);
        self.ticks.iter_mut().zip(&other.ticks).for_each(|(own, it)| *own = *it.max(own));
    }

    /// Gives all that the thread has done so far to `object`.
    fn release(&mut self, object: &mut Clock) {
        self.ticks.resize(self.ticks.len().max(self.own + 1), 0);
        self.ticks[self.own] += 1;
        object.join(self);
    }
}

/// What the threads of one address space share.
#[derive(Clone, Default)]
pub(crate) struct Sharing {
    /// How many have been started, besides the first.
    threads: usize,
    objects: FxHashMap<u64, Clock>,
    /// The latest read and the latest write of each thread, the oldest first.
    cells: FxHashMap<u64, Vec<Access>>,
}

#[derive(Clone, Copy)]
struct Access {
    thread: usize,
    tick: u32,
    instruction: u64,
    is_write: bool,
    position: Position,
    variable: Option<u16>,
    /// The latest node then.
    time: NodeId,
    /// Of the outermost lock that the thread held.
    tenure: Option<u32>,
}

/// By their instructions: the first and the last time.
#[derive(Default)]
pub(crate) struct Races(IndexMap<Vec<u64>, [Vec<Access>; 2]>);

impl Sharing {
    pub(crate) fn is_on(&self) -> bool {
        (1..THREAD_LIMIT).contains(&self.threads)
    }

    pub(crate) fn spawn(&mut self, parent: &mut Clock) -> Clock {
        self.threads += 1;
        let mut child = Clock { own: self.threads, ticks: Vec::new() };
        if self.is_on() {
            parent.release(&mut child);
        }
        child
    }

    /// Notes an access, and gives each race of which it is the last.
    fn access(
        &mut self,
        address: u64,
        own: Access,
        clock: &Clock,
        born: impl Fn() -> NodeId,
        mut found: impl FnMut(&[Access]),
    ) {
        if self.cells.len() == CELL_LIMIT && !self.cells.contains_key(&address) {
            return;
        }
        let cell = self.cells.entry(address).or_default();
        let is_rival = |it: &Access| it.thread != own.thread && (it.is_write || own.is_write);
        let is_unordered = |it: &Access| is_rival(it) && it.tick >= clock.tick_of(it.thread);
        let check = cell.iter().rposition(|it| it.thread == own.thread).filter(|&index| {
            let check = &cell[index];
            !check.is_write
                && check.instruction != own.instruction
                && check.tenure.zip(own.tenure).is_some_and(|(a, b)| a != b)
        });
        let write = check.and_then(|it| cell[it..].iter().rfind(|it| it.is_write).copied());
        // The memory may have been another block's, or another frame's.
        if write.is_some() || cell.iter().any(is_unordered) {
            let born = born();
            cell.iter()
                .filter(|it| is_unordered(it) && it.time >= born)
                .for_each(|&it| found(&[it, own]));
            if let Some((check, write)) =
                check.map(|it| cell[it]).zip(write).filter(|it| it.0.time >= born)
            {
                found(&[check, write, own]);
            }
        }
        cell.retain(|it| (it.thread, it.is_write) != (own.thread, own.is_write));
        cell.drain(..(cell.len() + 1).saturating_sub(ACCESS_LIMIT));
        cell.push(own);
    }
}

impl Races {
    fn add(&mut self, accesses: &[Access]) {
        let key =
            Vec::from_iter(accesses.iter().map(|it| it.instruction << 1 | u64::from(it.is_write)));
        if self.0.len() < RACE_LIMIT || self.0.contains_key(&key) {
            self.0.entry(key).or_insert_with(|| [accesses.to_vec(), Vec::new()])[1] =
                accesses.to_vec();
        }
    }

    pub(crate) fn finish(self, graph: &mut GraphWriter) -> Vec<Race> {
        let race = |accesses: Vec<Access>| {
            let other = accesses[accesses.len() - 2].position.stream;
            let clash = if accesses.len() == 2 {
                Clash::Unordered { other }
            } else {
                Clash::Stale { other }
            };
            let uses = (1..).zip(&accesses).map(
                |(number, &Access { is_write, variable, position, .. })| {
                    let clash = (number == accesses.len()).then_some(clash);
                    (
                        graph.add(Operation::Temporary, position, NONE, &[]),
                        Usage::Shares { is_write, variable, clash },
                    )
                },
            );
            uses.collect()
        };
        self.0.into_values().flatten().map(race).collect()
    }
}

impl Machine<'_, '_> {
    #[inline]
    pub(crate) fn share(&mut self, op: &Op, address: u64, is_write: bool) {
        // A gap may hold what orders two accesses.
        if self.space.sharing.is_on() && !self.space.has_gaps {
            self.share_slowly(op, address, is_write);
        }
    }

    fn share_slowly(&mut self, op: &Op, address: u64, is_write: bool) {
        // An atomic variable orders those that touch it.
        if let Some(object) = self.space.sharing.objects.get(&address) {
            return self.thread.clock.join(object);
        }
        let thread = &*self.thread;
        let named = thread.named.iter().find(
            |it| matches!(it.binding, Binding::Memory { is_written, .. } if is_written == is_write),
        );
        let own = Access {
            thread: thread.clock.own,
            tick: thread.clock.tick_of(thread.clock.own),
            instruction: op.address,
            is_write,
            position: named.map_or(thread.position, |it| it.position),
            variable: named.map(|it| it.variable),
            time: self.graph.latest(),
            tenure: thread.locks.first().map(|it| it.1),
        };
        let frame = self.frame_at(address).map(|it| it.1);
        let blocks = &self.space.blocks;
        let block = || {
            blocks
                .range(..=address)
                .next_back()
                .filter(|it| address - it.0 < it.1.size)
                .map(|it| it.1.allocation)
        };
        let born = || frame.or_else(block).unwrap_or(NONE);
        self.space
            .sharing
            .access(address, own, &thread.clock, born, |it| self.resources.races.add(it));
    }

    /// What a call with these first arguments may synchronise on. One that waits lets go of its lock.
    pub(crate) fn objects(&self, [first, second]: [u64; 2], is_wait: bool) -> Vec<u64> {
        let given = [first, second].into_iter().filter(|&it| it >= LOWEST_ADDRESS);
        let held = self.thread.locks.last().map(|it| it.0).filter(|_| is_wait);
        given.chain(held).chain((first < LOWEST_ADDRESS).then_some(ANY_OBJECT)).collect()
    }

    pub(crate) fn release(&mut self, objects: &[u64]) {
        for &object in
            objects.iter().filter(|_| (1..THREAD_LIMIT).contains(&self.space.sharing.threads))
        {
            self.thread.clock.release(self.space.sharing.objects.entry(object).or_default());
        }
    }

    /// A join that is given no `pthread_t` may be of any thread that has ended.
    pub(crate) fn acquire(&mut self, objects: &[u64], is_wait: bool) {
        let known = |it: &u64| self.space.sharing.objects.get(it);
        let joined =
            objects.first().and_then(|it| known(&(it | ANY_THREAD))).or(known(&ANY_THREAD));
        objects
            .iter()
            .filter_map(known)
            .chain(joined.filter(|_| is_wait))
            .for_each(|it| self.thread.clock.join(it));
    }

    /// The thread is about to end. Its `pthread_t` is the base of its own variables.
    pub fn leave_threads(&mut self, base: u64) {
        self.reach(u64::MAX);
        self.release(&[base | ANY_THREAD, ANY_THREAD]);
        self.space.thread_results.insert(base, self.thread.result);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is a thread, then `r` or `w` for one address, or `+` or `-` for one lock. Gives the
    /// numbers of the steps of each race.
    fn races(steps: &str) -> Vec<Vec<u64>> {
        let (mut sharing, mut first, mut lock) =
            (Sharing::default(), Clock::default(), Clock::default());
        let (mut clocks, mut tenures, mut found) =
            ([sharing.spawn(&mut first), first], [None; 2], Vec::new());
        for (instruction, step) in (0..).zip(steps.split(' ').map(str::as_bytes)) {
            let index = usize::from(step[0] - b'a');
            let clock = &mut clocks[index];
            match step[1] {
                b'+' => (tenures[index], ()) = (Some(instruction as u32), clock.join(&lock)),
                b'-' => (tenures[index], ()) = (None, clock.release(&mut lock)),
                kind => {
                    let (thread, is_write, tenure) = (clock.own, kind == b'w', tenures[index]);
                    let (position, variable, time) = Default::default();
                    let own = Access {
                        thread,
                        tick: clock.tick_of(thread),
                        instruction,
                        is_write,
                        position,
                        variable,
                        time,
                        tenure,
                    };
                    sharing.access(
                        8,
                        own,
                        clock,
                        || NONE,
                        |all| found.push(all.iter().map(|it| it.instruction).collect()),
                    );
                }
            }
        }
        found
    }

    #[test]
    fn a_write_races_with_any_access_that_no_lock_orders() {
        assert_eq!(races("aw br"), [[0, 1]]);
        assert_eq!(races("a+ a- aw b+ bw b-"), [[2, 4]]);
        assert!(races("ar br").is_empty() && races("a+ aw a- b+ bw b-").is_empty());
    }

    #[test]
    fn a_write_between_a_check_and_its_act_is_found_only_across_two_tenures() {
        assert_eq!(races("a+ ar a- b+ bw b- a+ aw a-"), [[1, 4, 7]]);
        assert!(races("a+ ar aw a- b+ bw b- a+ ar aw a-").is_empty());
    }
}
