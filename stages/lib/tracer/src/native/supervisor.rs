//! Follows all threads and processes of one test, from one OS thread.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use nix::libc::{self, user_regs_struct};
use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use rustc_hash::FxHashMap;
use whybroke_schemas::outcomes::{End, Mishap};
use whybroke_schemas::trace::extent::Limit;

use super::delays::Delays;
use super::forcing::Forcer;
use super::jumps::{Metering, meter};
use super::maps::process_of;
use super::space::{AddressSpace, ProbeInstaller};
use super::task::TraceeState;
use super::tracee::{Tracee, WaitStatus, wait};
use crate::recorder::Recorder;
use crate::schedule::Schedule;
use crate::summary::ProbeSummary;

/// What a byte of records may add to a test's time limit, on a busy machine.
const BYTE_NANOS: u64 = 50;

pub(super) struct Supervisor<'s, 'p, 'r> {
    pub installer: &'s mut ProbeInstaller<'p>,
    pub recorder: &'s mut Recorder<'r>,
    pub forcer: &'s mut Forcer,
    pub schedule: &'s Schedule,
    pub delays: &'s mut Delays,
    pub summaries: &'s [ProbeSummary],
    /// The nanoseconds that tracing adds to the test's time limit.
    pub allowance: &'s AtomicU64,
    pub tasks: FxHashMap<Tracee, TraceeState>,
    /// New tracees that stopped before their parent's fork or clone event arrived.
    pub early: HashSet<Tracee>,
    /// Whether the test stops at the system calls that move values.
    pub is_watching: bool,
    /// Whether the untraced test was killed by SIGTRAP.
    pub dies_of_trap: bool,
}

impl Supervisor<'_, '_, '_> {
    /// Runs until the `first` process ends, and then ends all others.
    pub(super) fn run(mut self, first: i32) -> Result<End> {
        let end = self.follow(Tracee(first));
        for tracee in self.tasks.keys().chain(&self.early) {
            let _ = kill(tracee.pid(), Signal::SIGKILL);
        }
        while let Some((tracee, stop)) = wait(None)? {
            if !matches!(stop, WaitStatus::Exited(_) | WaitStatus::Killed(_)) {
                let _ = kill(tracee.pid(), Signal::SIGKILL);
            }
        }
        for tracee in BTreeSet::from_iter(self.tasks.keys().copied()) {
            self.remove(tracee)?;
            self.recorder.tracker.iter_mut().for_each(|it| it.ended(tracee.0, End::TimedOut));
        }
        end
    }

    fn follow(&mut self, first: Tracee) -> Result<End> {
        self.add(first, TraceeState { process: first.0, ..TraceeState::default() })?;
        self.recorder.spawned(first.0, first.0, 0);
        self.start_meter(first)?;
        while !self.recorder.is_full() {
            let Some((tracee, stop)) = self.next_stop()? else { break };
            let end = match stop {
                WaitStatus::Exited(status) => End::Exited(status),
                WaitStatus::Killed(signal) => End::Signalled(signal),
                _ => {
                    // Any request can fail because the tracee was killed meanwhile.
                    let stopped = self.stopped(tracee, stop);
                    stopped.or_else(|error| tracee.registers().map_or(Ok(()), |_| Err(error)))?;
                    continue;
                }
            };
            // A shell passes a signal on as a status, which a program may also choose for itself.
            let as_test =
                if let End::Exited(status) = end { End::from_status(status) } else { end };
            self.early.remove(&tracee);
            // If a limit has killed the thread, its stream stays open, so that its stack is
            // recorded.
            let task = self.remove(tracee)?;
            self.recorder.tracker.iter_mut().for_each(|it| it.ended(tracee.0, end));
            if let Some(task) = task.filter(|_| as_test != End::Signalled(libc::SIGKILL)) {
                if let WaitStatus::Killed(signal) = stop
                    && signal != libc::SIGPIPE
                    && !task.space.borrow().bases().is_empty()
                {
                    self.recorder.mishaps.insert(Mishap::Signal(signal));
                }
                let signal = Some(task.last_signal).filter(|&it| end == End::Signalled(it));
                self.recorder.ended(tracee.0, signal)?;
            }
            if tracee == first {
                return Ok(as_test);
            }
        }
        Ok(End::Signalled(libc::SIGKILL))
    }

    fn stopped(&mut self, tracee: Tracee, stop: WaitStatus) -> Result<()> {
        let Some(task) = self.tasks.get_mut(&tracee) else {
            self.early.insert(tracee);
            return Ok(());
        };
        match stop {
            _ if std::mem::take(&mut task.is_new) => self.launch(tracee),
            WaitStatus::Signal(libc::SIGTRAP) if task.call.is_some() => self.leave_call(tracee),
            WaitStatus::Event(libc::PTRACE_EVENT_SECCOMP) => self.enter_call(tracee),
            WaitStatus::Signal(signal) => self.signal(tracee, signal),
            WaitStatus::Event(libc::PTRACE_EVENT_EXEC) => self.executed(tracee),
            WaitStatus::Event(libc::PTRACE_EVENT_STOP) => self.go_on(tracee),
            WaitStatus::Event(event) => self.spawned(tracee, event),
            _ => Ok(tracee.listen()?),
        }
    }

    fn executed(&mut self, tracee: Tracee) -> Result<()> {
        // A thread that calls exec takes over the id of its process.
        let former = Tracee(ptrace::getevent(tracee.pid())? as i32);
        self.drain(former)?;
        let task = self.tasks.remove(&former).unwrap_or_default();
        self.remove(tracee)?;
        self.recorder.executed(tracee.0);
        let space = Rc::<RefCell<AddressSpace>>::default();
        // The new program goes on with the thread's counters, as it does with its stream.
        let TraceeState { slot, has_run_own_code, .. } = task;
        slot.zip(self.installer.arena.as_mut())
            .map(|(slot, arena)| arena.reset(slot))
            .transpose()?;
        let fresh =
            TraceeState { process: tracee.0, space: space.clone(), ..TraceeState::default() };
        self.tasks.insert(tracee, TraceeState { slot, has_run_own_code, ..fresh });
        tracee.finish_exec()?;
        self.start_program(tracee, former)?;
        let program = std::fs::read_link(format!("/proc/{}/exe", tracee.0))?;
        // The guard of a confined test loads nothing of the project's.
        if !program.ends_with(whybroke_process::GUARD) && !tracee.skip_valgrind(&program)? {
            space.replace(self.installer.start(tracee)?);
            self.mapped(tracee, &space.borrow())?;
        }
        self.launch(tracee)
    }

    fn spawned(&mut self, tracee: Tracee, event: i32) -> Result<()> {
        let child = Tracee(ptrace::getevent(tracee.pid())? as i32);
        if let (Some(parent), Ok(process)) = (self.tasks.get(&tracee), process_of(child)) {
            let shares_memory = process == parent.process || event == libc::PTRACE_EVENT_VFORK;
            let space =
                if shares_memory { parent.space.clone() } else { Rc::new((*parent.space).clone()) };
            self.recorder.spawned(child.0, process, parent.process);
            let (is_new, has_run_own_code) = (!self.early.remove(&child), parent.has_run_own_code);
            self.add(
                child,
                TraceeState {
                    process,
                    space: space.clone(),
                    is_new,
                    has_run_own_code,
                    ..TraceeState::default()
                },
            )?;
            self.follow_child(tracee, child, shares_memory)?;
            self.start_meter(child)?;
            self.point_to_output(child, &space.borrow())?;
            if !is_new {
                self.launch(child)
                    .or_else(|error| child.registers().map_or(Ok(()), |_| Err(error)))?;
            }
        }
        Ok(tracee.resume(0)?)
    }

    fn add(&mut self, tracee: Tracee, mut task: TraceeState) -> Result<()> {
        if let Some(arena) = &mut self.installer.arena {
            task.slot = arena.take()?;
            if task.slot.is_none() {
                self.recorder.give_up(Limit::Threads);
            }
        }
        self.tasks.insert(tracee, task);
        Ok(())
    }

    fn launch(&mut self, tracee: Tracee) -> Result<()> {
        if let Some(slot) = self.tasks[&tracee].slot {
            let gs_base = slot.address();
            tracee.set_registers(user_regs_struct { gs_base, ..tracee.registers()? })?;
        }
        if !self.recorder.watched.is_empty() {
            self.start_watches(tracee)?;
        }
        if !self.recorder.is_full() {
            self.go_on_soon(tracee, 0)?;
        }
        Ok(())
    }

    fn remove(&mut self, tracee: Tracee) -> Result<Option<TraceeState>> {
        self.drain(tracee)?;
        self.read_meter(tracee)?;
        let task = self.tasks.remove(&tracee);
        if let (Some(slot), Some(arena)) =
            (task.as_ref().and_then(|it| it.slot), &mut self.installer.arena)
        {
            arena.give_back(slot);
        }
        Ok(task)
    }

    /// Copies out what a thread has recorded. [`Supervisor::replay`] must be called next.
    pub(super) fn fetch(&mut self, tracee: Tracee) -> Result<bool> {
        match (self.tasks.get(&tracee).and_then(|it| it.slot), &mut self.installer.arena) {
            (Some(slot), Some(arena)) => arena.fetch(slot),
            _ => Ok(false),
        }
    }

    pub(super) fn replay(&mut self, tracee: Tracee) -> Result<()> {
        let bytes = if matches!(self.installer.metering, Some(Metering::Survey { .. }))
            && self.tasks.contains_key(&tracee)
        {
            self.take_notes(tracee)?
        } else {
            let records = self.installer.arena.as_mut().and_then(|it| it.fetched(self.summaries));
            records.map_or(Ok(0), |it| self.recorder.consume(tracee.0, it))?
        };
        self.allowance.fetch_add(BYTE_NANOS * bytes as u64, Ordering::Relaxed);
        Ok(())
    }

    /// The thread must not be running, nor be inside a probe.
    pub(super) fn drain(&mut self, tracee: Tracee) -> Result<()> {
        self.fetch(tracee)?;
        self.replay(tracee)
    }

    pub(super) fn mapped(&mut self, tracee: Tracee, space: &AddressSpace) -> Result<()> {
        self.tasks
            .entry(tracee)
            .and_modify(|task| task.has_run_own_code |= !space.planted.is_empty());
        self.recorder.mapped(self.tasks[&tracee].process, space.bases());
        if let Some(tracker) = self.recorder.tracker.as_mut().filter(|_| !space.planted.is_empty())
        {
            tracker.mapped(tracee.0, &space.bases(), &space.allocators, tracee.standard_files());
        }
        self.point_to_output(tracee, space)
    }

    fn point_to_output(&self, tracee: Tracee, space: &AddressSpace) -> Result<()> {
        let buffer = self.tasks[&tracee].slot.filter(|_| self.installer.metering.is_some());
        buffer.map_or(Ok(()), |it| {
            self.set(it, meter::STANDARD_OUTPUT, space.standard_output.unwrap_or(0))
        })
    }
}
