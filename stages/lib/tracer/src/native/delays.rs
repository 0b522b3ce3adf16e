//! Holds threads back for a moment, to provoke an order that is rare.

use std::time::{Duration, Instant};

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::supervisor::Supervisor;
use super::tracee::{Tracee, WaitStatus, poll, wait};

/// A thread may be held at its first few visits to a place, for up to so long.
const VISITS: u32 = 4;
const LONGEST: Duration = Duration::from_millis(4);
/// How long a process that is ending waits for its other threads, so that their accesses are seen.
const GRACE: Duration = Duration::from_millis(100);
const POLLING: Duration = Duration::from_micros(100);

#[derive(Default)]
pub(crate) struct Delays {
    /// Absent unless threads are held at random.
    random: Option<fastrand::Rng>,
    visits: FxHashMap<(Tracee, u64), u32>,
    held: Vec<(Instant, Tracee)>,
}

impl Delays {
    pub(super) fn new(random: Option<fastrand::Rng>) -> Delays {
        Delays { random, ..Delays::default() }
    }
}

impl Supervisor<'_, '_, '_> {
    /// Resumes a thread that has stopped at this address, perhaps after a while.
    pub(super) fn go_on_soon(&mut self, tracee: Tracee, address: u64) -> Result<()> {
        if self.delays.random.is_some() && self.has_siblings(tracee) {
            let Delays { random, visits, held } = &mut *self.delays;
            let visits = visits.entry((tracee, address)).or_default();
            *visits += 1;
            if let Some(random) = random
                .as_mut()
                .filter(|_| *visits <= VISITS)
                .and_then(|it| (it.u8(..4) == 0).then_some(it))
            {
                held.push((Instant::now() + LONGEST.mul_f64(random.f64()), tracee));
                return Ok(());
            }
        }
        self.go_on(tracee)
    }

    /// The thread is about to end its whole process.
    pub(super) fn end_soon(&mut self, tracee: Tracee) -> Result<()> {
        if !self.has_siblings(tracee) {
            return Ok(tracee.resume(0)?);
        }
        self.delays.held.push((Instant::now() + GRACE, tracee));
        Ok(())
    }

    /// As [`wait`], and resumes the threads whose time has come.
    pub(super) fn next_stop(&mut self) -> Result<Option<(Tracee, WaitStatus)>> {
        while !self.delays.held.is_empty() {
            let now = Instant::now();
            for (_, tracee) in Vec::from_iter(self.delays.held.extract_if(.., |it| it.0 <= now)) {
                // It may have been killed meanwhile.
                let _ = self.tasks.contains_key(&tracee).then(|| self.go_on(tracee));
            }
            match poll()? {
                None => std::thread::sleep(POLLING),
                stop => return Ok(stop),
            }
        }
        Ok(wait(None)?)
    }

    fn has_siblings(&self, tracee: Tracee) -> bool {
        self.tasks
            .iter()
            .any(|(other, task)| *other != tracee && task.process == self.tasks[&tracee].process)
    }
}
