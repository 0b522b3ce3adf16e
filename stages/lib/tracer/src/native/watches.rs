//! Finds the epochs in which a thread writes some memory, by its debug registers.
//!
//! A watch that has fired rests until the next epoch, so that a busy cell costs little.

use std::mem::offset_of;

use anyhow::Result;
use nix::libc::{c_long, user};
use nix::sys::ptrace;
use whybroke_schemas::trace::watches::{MemoryCell, WATCH_LIMIT, Watched};

use super::jumps::meter;
use super::supervisor::Supervisor;
use super::tracee::Tracee;

const STATUS_REGISTER: usize = 6;
const CONTROL_REGISTER: usize = 7;

impl Supervisor<'_, '_, '_> {
    /// For a thread that is new, or that runs a new program.
    pub(super) fn start_watches(&mut self, tracee: Tracee) -> Result<()> {
        let process = self.tasks[&tracee].process;
        let threads = Vec::from_iter(self.tasks.iter().filter(|(_, it)| it.process == process));
        // Another thread's writes would go unseen.
        for (thread, _) in threads.iter().filter(|_| threads.len() > 1) {
            let name = self.recorder.name(thread.0).to_owned();
            let own = self.recorder.watched.iter_mut().filter(|it| it.watch.thread == name);
            own.for_each(|it| (it.last, it.next) = (None, Some(0)));
        }
        // A machine without debug registers finds no origins.
        let _ = self.arm_watches(tracee);
        Ok(())
    }

    /// After a trap of the debug unit: notes the watches that have fired, and lets them rest.
    pub(super) fn hear_watches(&mut self, tracee: Tracee) -> Result<()> {
        let Some(buffer) = self.tasks[&tracee].slot.filter(|_| self.has_watches(tracee)) else {
            return Ok(());
        };
        let fired = ptrace::read_user(tracee.pid(), debug_register(STATUS_REGISTER))?;
        let epoch = self.get(buffer, meter::EPOCH) as u32;
        for (index, own) in self.recorder.watched.iter_mut().take(WATCH_LIMIT).enumerate() {
            match fired >> index & 1 {
                1 if epoch < own.watch.before => own.last = Some(epoch),
                1 => own.next = Some(epoch),
                _ => {}
            }
        }
        ptrace::write_user(tracee.pid(), debug_register(STATUS_REGISTER), 0)?;
        self.set(buffer, meter::ALARM, u64::from(epoch) + 1)?;
        self.arm_watches(tracee)
    }

    /// Sets those that are not resting or done.
    pub(super) fn arm_watches(&self, tracee: Tracee) -> Result<()> {
        let Some(buffer) = self.tasks[&tracee].slot.filter(|_| self.has_watches(tracee)) else {
            return Ok(());
        };
        let (epoch, name) = (self.get(buffer, meter::EPOCH) as u32, self.recorder.name(tracee.0));
        let is_due =
            |it: &Watched| it.watch.thread == name && it.next.is_none() && it.last != Some(epoch);
        let mut control = 0;
        for (index, own) in self.recorder.watched.iter().take(WATCH_LIMIT).enumerate() {
            if is_due(own) {
                ptrace::write_user(
                    tracee.pid(),
                    debug_register(index),
                    own.watch.cell.address as c_long,
                )?;
                control |= control_bits(index, own.watch.cell);
            }
        }
        Ok(ptrace::write_user(tracee.pid(), debug_register(CONTROL_REGISTER), control)?)
    }

    fn has_watches(&self, tracee: Tracee) -> bool {
        self.recorder.watched.iter().any(|it| it.watch.thread == self.recorder.name(tracee.0))
    }
}

fn debug_register(number: usize) -> ptrace::AddressType {
    (offset_of!(user, u_debugreg) + 8 * number) as ptrace::AddressType
}

/// Turns one watch on, for writes. Of a cell that is not aligned, only the first byte is watched.
fn control_bits(index: usize, MemoryCell { address, size }: MemoryCell) -> c_long {
    const ON_WRITE: c_long = 0b01;
    let length = match size {
        _ if !address.is_multiple_of(size.into()) => 0b00,
        2 => 0b01,
        4 => 0b11,
        8 => 0b10,
        _ => 0b00,
    };
    1 << (2 * index) | (ON_WRITE | length << 2) << (16 + 4 * index)
}
