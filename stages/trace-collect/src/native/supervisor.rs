//! Follows all threads and processes of one test, from one OS thread.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use nix::libc::{self, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSTOP, SIGTRAP, user_regs_struct};
use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use rustc_hash::FxHashMap;
use whybroke_schemas::outcomes::End;

use super::maps::process_of;
use super::space::{Planter, Space};
use super::tracee::{Stop, Tracee, wait};
use super::values::Snapshot;
use crate::recorder::Recorder;

struct Task {
    process: i32,
    /// Shared by the threads of a process, and with a child of vfork.
    space: Rc<RefCell<Space>>,
    /// Whether the stop that the kernel gives each new tracee is behind it.
    started: bool,
    last_signal: i32,
}

pub(super) struct Supervisor<'s, 'p, 'r> {
    planter: &'s mut Planter<'p>,
    recorder: &'s mut Recorder<'r>,
    stops: &'s AtomicU64,
    tasks: FxHashMap<Tracee, Task>,
    /// New tracees that stopped before their parent told of them.
    early: HashSet<Tracee>,
}

impl<'s, 'p, 'r> Supervisor<'s, 'p, 'r> {
    pub(super) fn new(
        planter: &'s mut Planter<'p>,
        recorder: &'s mut Recorder<'r>,
        stops: &'s AtomicU64,
    ) -> Self {
        Supervisor { planter, recorder, stops, tasks: FxHashMap::default(), early: HashSet::new() }
    }

    /// Runs until the `first` process ends, and then ends all others.
    pub(super) fn run(mut self, first: i32) -> Result<End> {
        let end = self.follow(Tracee(first));
        for tracee in self.tasks.keys().chain(&self.early) {
            let _ = kill(tracee.pid(), Signal::SIGKILL);
        }
        while let Some((tracee, stop)) = wait(None)? {
            if let Stop::Signal(_) | Stop::Event(_) = stop {
                let _ = kill(tracee.pid(), Signal::SIGKILL);
            }
        }
        end
    }

    fn follow(&mut self, first: Tracee) -> Result<End> {
        let task = Task { process: first.0, space: Rc::default(), started: true, last_signal: 0 };
        self.tasks.insert(first, task);
        self.recorder.spawned(first.0, first.0, 0);
        wait(Some(first))?;
        first.follow_descendants()?;
        first.resume(0)?;
        while !self.recorder.is_full() {
            let Some((tracee, stop)) = wait(None)? else { break };
            let end = match stop {
                Stop::Exited(status) => End::from_status(status),
                Stop::Killed(signal) => End::Signalled(signal),
                Stop::Signal(signal) => {
                    self.survive(tracee, |it| it.signal(tracee, signal))?;
                    continue;
                }
                Stop::Event(event) => {
                    self.survive(tracee, |it| it.event(tracee, event))?;
                    continue;
                }
            };
            self.early.remove(&tracee);
            if let Some(task) = self.tasks.remove(&tracee)
                && end == End::Signalled(task.last_signal)
            {
                self.recorder.crashed(tracee.0, task.last_signal);
            }
            if tracee == first {
                return Ok(end);
            }
        }
        Ok(End::Signalled(libc::SIGKILL))
    }

    /// Any request can fail because the tracee was killed meanwhile, which is no error of ours.
    fn survive(
        &mut self,
        tracee: Tracee,
        handle: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        handle(self).or_else(|error| if tracee.registers().is_ok() { Err(error) } else { Ok(()) })
    }

    fn signal(&mut self, tracee: Tracee, signal: i32) -> Result<()> {
        let Some(task) = self.tasks.get_mut(&tracee) else {
            self.early.insert(tracee);
            return Ok(());
        };
        if signal == SIGSTOP && !std::mem::replace(&mut task.started, true) {
            return Ok(tracee.resume(0)?);
        }
        let (process, space) = (task.process, task.space.clone());
        let registers = tracee.registers()?;
        if signal == SIGTRAP
            && self.breakpoint(tracee, process, &mut space.borrow_mut(), registers)?
        {
            return Ok(tracee.resume(0)?);
        }
        // The program's own handler, or its core dump, must see where the fault really is.
        if let (SIGSEGV | SIGBUS | SIGFPE | SIGILL, Some(rip)) =
            (signal, space.borrow().detoured_from(registers.rip))
        {
            tracee.set_registers(user_regs_struct { rip, ..registers })?;
        }
        self.tasks.entry(tracee).and_modify(|task| task.last_signal = signal);
        Ok(tracee.resume(signal)?)
    }

    /// Returns whether the trap was one of ours.
    fn breakpoint(
        &mut self,
        tracee: Tracee,
        process: i32,
        space: &mut Space,
        registers: user_regs_struct,
    ) -> Result<bool> {
        let address = registers.rip.wrapping_sub(1);
        if let Some((planted, detour)) = space.site(address) {
            self.stops.fetch_add(1, Ordering::Relaxed);
            let mut snapshot = Snapshot::new(tracee, &registers, planted.base);
            for probe in self.planter.plan.modules[planted.module].probes_at(address - planted.base)
            {
                let values = probe.captures.iter().map(|capture| snapshot.value(capture)).collect();
                self.recorder.hit(
                    tracee.0,
                    probe,
                    snapshot.word(probe.frame).unwrap_or(0),
                    values,
                )?;
            }
            if self.planter.plan.first_hit_only {
                planted.lift(tracee, address)?;
            }
            tracee.set_registers(user_regs_struct { rip: detour, ..registers })?;
        } else if space.loader_hook == Some(address) {
            self.planter.refresh(tracee, space)?;
            self.recorder.mapped(process, space.bases());
            // The hook does nothing but return.
            let rip = Snapshot::new(tracee, &registers, 0)
                .number(registers.rsp, 8)
                .context("the loader has no stack")?;
            tracee.set_registers(user_regs_struct {
                rip: rip as u64,
                rsp: registers.rsp + 8,
                ..registers
            })?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn event(&mut self, tracee: Tracee, event: i32) -> Result<()> {
        let other = Tracee(ptrace::getevent(tracee.pid())? as i32);
        if event == libc::PTRACE_EVENT_EXEC {
            // A thread that calls exec takes over the id of its process.
            self.tasks.remove(&other);
            let task =
                Task { process: tracee.0, space: Rc::default(), started: true, last_signal: 0 };
            let space = task.space.clone();
            self.tasks.insert(tracee, task);
            tracee.finish_exec()?;
            space.replace(self.planter.start(tracee)?);
            self.recorder.executed(tracee.0);
            self.recorder.mapped(tracee.0, space.borrow().bases());
        } else if let (Some(parent), Ok(process)) = (self.tasks.get(&tracee), process_of(other)) {
            let shares_memory = process == parent.process || event == libc::PTRACE_EVENT_VFORK;
            let space =
                if shares_memory { parent.space.clone() } else { Rc::new((*parent.space).clone()) };
            self.recorder.spawned(other.0, process, parent.process);
            let started = self.early.remove(&other);
            self.tasks.insert(other, Task { process, space, started, last_signal: 0 });
            if started {
                self.survive(other, |_| Ok(other.resume(0)?))?;
            }
        }
        Ok(tracee.resume(0)?)
    }
}
