//! Handles the signals that stop a thread. Those that our probes caused are consumed, and the
//! others are delivered as they would be in an untraced run.

use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
use nix::libc::{self, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSTOP, SIGTRAP, user_regs_struct};
use nix::sys::ptrace;
use whybroke_dependences::Reading;
use whybroke_schemas::expr::{Expr, register};

use super::forcing::ProbeStop;
use super::jumps::{Image, Metering};
use super::maps::catches;
use super::snapshot::Snapshot;
use super::space::{AddressSpace, InstalledProbes};
use super::supervisor::Supervisor;
use super::task::DeferredSignal;
use super::tracee::Tracee;
use crate::replay::{Record, routines};

/// What each stop may add to a test's time limit, on a busy machine.
pub(super) const STOP_NANOS: u64 = 300_000;
const FAULTS: [i32; 4] = [SIGSEGV, SIGBUS, SIGFPE, SIGILL];

impl Supervisor<'_, '_, '_> {
    pub(super) fn signal(&mut self, tracee: Tracee, signal: i32) -> Result<()> {
        let (mut registers, info) = (tracee.registers()?, ptrace::getsiginfo(tracee.pid())?);
        let space = self.tasks[&tracee].space.clone();
        let in_copy = space.borrow().in_copy(registers.rip);
        // Only stops that tracing causes extend the time limit, so a program that loops on its own
        // signals still times out.
        if signal == SIGTRAP || in_copy.is_some() {
            self.allowance.fetch_add(STOP_NANOS, Ordering::Relaxed);
        }
        let task = &self.tasks[&tracee];
        let (is_holding, is_poking) = (task.held.is_some(), !task.pokes.is_empty());
        if signal == SIGTRAP && [libc::TRAP_HWBKPT, libc::TRAP_TRACE].contains(&info.si_code) {
            self.hear_watches(tracee)?;
        }
        if signal == SIGTRAP && info.si_code == libc::TRAP_HWBKPT {
            return self.go_on(tracee);
        } else if signal == SIGTRAP && info.si_code == libc::SI_KERNEL {
            if in_copy.as_ref().is_some_and(|it| it.is_drain) {
                if self.fetch(tracee)? {
                    self.replay(tracee)?;
                    if !self.answer_alarm(tracee)? {
                        self.inspect(tracee, &space.borrow());
                    }
                    if self.recorder.is_full() {
                        return Ok(());
                    }
                }
                let resumed = self.go_on(tracee);
                return self.replay(tracee).and(resumed);
            }
            if let Some(gate) = in_copy.as_ref().and_then(|it| it.gate) {
                self.pass_gate(tracee, &space.borrow(), gate, registers)?;
                return self.go_on(tracee);
            }
            if self.breakpoint(tracee, &mut space.borrow_mut(), registers)? {
                return self.go_on_soon(tracee, registers.rip);
            }
        } else if signal == SIGTRAP && (is_holding || is_poking) && info.si_code > 0 {
            let pokes = self.tasks.get_mut(&tracee).into_iter().flat_map(|it| it.pokes.drain(..));
            pokes.for_each(|poke| _ = poke.make(tracee));
            return self.go_on(tracee);
        } else if FAULTS.contains(&signal) && info.si_code > 0 {
            if in_copy.is_some() && Image::is_probing(&registers) {
                Image::mend(&mut registers);
                tracee.set_registers(registers)?;
                return self.go_on(tracee);
            }
            // Deliver the postponed signal first. The fault will recur after its handler returns.
            if is_holding {
                return self.release(tracee);
            }
            // The program's own handler, or its core dump, must see where the fault really is.
            if let Some(rip) = in_copy.and_then(|it| it.original) {
                tracee.set_registers(user_regs_struct { rip, ..registers })?;
            }
        } else if is_holding {
            return Ok(tracee.step(signal)?);
        } else if in_copy.is_some() && signal != SIGSTOP {
            let unblocked = FAULTS.iter().fold(1 << (SIGTRAP - 1), |mask, it| mask | 1 << (it - 1));
            let held = DeferredSignal { info, mask: tracee.replace_signal_mask(!unblocked)? };
            self.tasks.entry(tracee).and_modify(|task| task.held = Some(held));
            return self.go_on(tracee);
        }
        self.deliver(tracee, signal)
    }

    /// Resumes a thread after a stop of our own.
    pub(super) fn go_on(&mut self, tracee: Tracee) -> Result<()> {
        let task = &self.tasks[&tracee];
        if !task.pokes.is_empty() {
            return Ok(tracee.step(0)?);
        } else if task.held.is_none() {
            return Ok(tracee.resume(0)?);
        }
        let registers = tracee.registers()?;
        let in_copy = task.space.borrow().in_copy(registers.rip);
        match in_copy.map(|it| it.original.filter(|_| it.is_between)) {
            // Do not step over a system call, which may be waiting for this very signal.
            Some(None)
                if Image::is_probing(&registers) || !tracee.is_at_system_call(&registers) =>
            {
                return Ok(tracee.step(0)?);
            }
            Some(Some(rip)) => tracee.set_registers(user_regs_struct { rip, ..registers })?,
            _ => {}
        }
        self.release(tracee)
    }

    fn release(&mut self, tracee: Tracee) -> Result<()> {
        let held = self.tasks.get_mut(&tracee).and_then(|task| task.held.take());
        let DeferredSignal { info, mask } = held.context("no signal is held")?;
        tracee.replace_signal_mask(mask)?;
        ptrace::setsiginfo(tracee.pid(), &info)?;
        self.deliver(tracee, info.si_signo)
    }

    fn deliver(&mut self, tracee: Tracee, signal: i32) -> Result<()> {
        // A program that finds a tracer may take it for a debugger, and stop for it.
        if signal == SIGTRAP && !self.dies_of_trap && !catches(tracee, signal)? {
            return Ok(tracee.resume(0)?);
        }
        self.tasks.entry(tracee).and_modify(|task| task.last_signal = signal);
        if self.recorder.tracker.is_some() && signal != SIGSTOP {
            self.note_signal(tracee, signal)?;
        }
        Ok(tracee.resume(signal)?)
    }

    fn note_signal(&mut self, tracee: Tracee, signal: i32) -> Result<()> {
        self.drain(tracee)?;
        let (task, rip) = (&self.tasks[&tracee], tracee.registers()?.rip);
        let within = |(module, base): (usize, u64)| {
            let offset = rip.wrapping_sub(base);
            routines(&self.installer.plan.modules[module], true)
                .flat_map(|it| &it.ranges)
                .any(|it| it.contains(&offset))
                .then_some(offset)
        };
        let address = task.space.borrow().bases().into_iter().find_map(within);
        let is_crash = FAULTS.contains(&signal) || [libc::SIGABRT, SIGTRAP].contains(&signal);
        self.recorder.tracker.iter_mut().for_each(|it| it.signalled(tracee.0, address, is_crash));
        Ok(())
    }

    /// Returns whether the breakpoint was one of ours.
    fn breakpoint(
        &mut self,
        tracee: Tracee,
        space: &mut AddressSpace,
        mut registers: user_regs_struct,
    ) -> Result<bool> {
        let address = registers.rip.wrapping_sub(1);
        let trap = space.planted.iter().find_map(|it| Some((it, it.traps.detour(address)?)));
        if let Some((planted, detour)) = trap {
            self.probe(tracee, space, planted, &mut registers)?;
            (registers.rip, self.recorder.traps) = (detour, self.recorder.traps + 1);
        } else if let Some(copy) = space.copy_of(address, self.is_recording(tracee)) {
            (registers.rip, self.recorder.traps) = (copy, self.recorder.traps + 1);
        } else if space.loader_hook == Some(address) {
            // Process the pending records first, since pointers into a library that is being
            // unloaded can only be named while it is still known.
            self.drain(tracee)?;
            self.installer.refresh(tracee, space)?;
            self.mapped(tracee, space)?;
            // The hook is an empty function, so we emulate its `ret`.
            let caller =
                Snapshot::new(tracee, &registers, 0).word(&Expr::Register(register::RSP).load(8));
            registers.rip = caller.context("the loader has no stack")?;
            registers.rsp += 8;
        } else {
            return Ok(false);
        }
        tracee.set_registers(registers)?;
        Ok(true)
    }

    fn probe(
        &mut self,
        tracee: Tracee,
        space: &AddressSpace,
        planted: &InstalledProbes,
        registers: &mut user_regs_struct,
    ) -> Result<()> {
        if space.has_arena {
            self.drain(tracee)?;
        }
        let (plan, first) = (self.installer.plan, self.installer.first_probe(planted.module));
        let (module, offset) = (&plan.modules[planted.module], registers.rip - 1 - planted.base);
        let probes = module.probes_in(offset..offset + 1);
        for index in probes.clone().filter(|&it| module.probes[it].purpose.variable().is_none()) {
            self.count_visit(tracee, first + index)?;
        }
        if !self.is_recording(tracee)
            && !matches!(self.installer.metering, Some(Metering::Gates(_)))
        {
            return Ok(());
        }
        let (mut snapshot, mut text) = (Snapshot::new(tracee, registers, planted.base), Vec::new());
        let (bases, mut pokes) = (space.bases(), Vec::new());
        let mut is_stop = false;
        if let Some(flow) = &self.installer.flow {
            let program = &flow.programs[planted.module];
            for index in program.probes_in(offset..offset + 1) {
                let reading = &program.probes[index].reading;
                is_stop |= matches!(reading, Reading::Stop);
                if let Some(word) = snapshot.reading(reading) {
                    self.recorder.consume(
                        tracee.0,
                        Record::Flow(flow.firsts[planted.module] + index, word),
                    )?;
                }
            }
        }
        for index in probes {
            let (probe, number) = (&module.probes[index], first + index);
            let capture = module.capture(probe);
            let seen = snapshot.take(capture, &mut text);
            self.recorder.consume(tracee.0, Record::Value(number, self.summaries[number], seen))?;
            if self.recorder.stream(tracee.0)?.0.is_kept {
                let (stream, snapshot, pokes) =
                    (self.recorder.name(tracee.0), &mut snapshot, &mut pokes);
                let mut halt =
                    ProbeStop { tracee, stream, bases: &bases, registers, snapshot, pokes };
                self.forcer.reach(plan, probe, capture, &mut halt)?;
            }
        }
        if is_stop {
            self.inspect(tracee, space);
        }
        self.tasks.entry(tracee).and_modify(|task| task.pokes = pokes);
        if plan.first_hit_only || self.forcer.is_done() {
            planted.traps.lift(tracee, planted.base + offset)?;
        }
        Ok(())
    }
}
