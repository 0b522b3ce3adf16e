//! Follows the epochs of threads that run at nearly full speed: notes them for a survey, and opens
//! and closes windows.

use anyhow::Result;
use rustc_hash::FxHashMap;
use whybroke_dependences::Attention;
use whybroke_schemas::plan::Probe;
use whybroke_schemas::trace::dependences::Position;
use whybroke_schemas::trace::extent::{Visits, Window};
use whybroke_schemas::trace::survey::Checkpoint;

use super::jumps::{Metering, Note, ThreadBuffer, meter, runtime};
use super::supervisor::Supervisor;
use super::system_calls::StoppedThread;
use super::tracee::Tracee;
use crate::schedule::Slot;
use crate::stack::OpenCall;

/// The most callers that a window starts with.
const CALL_LIMIT: usize = 10_000;
/// No call instruction is longer.
const CALL_SIZE: u64 = 9;

impl Supervisor<'_, '_, '_> {
    /// Sets the counters of a new thread.
    pub(super) fn start_meter(&mut self, tracee: Tracee) -> Result<()> {
        let (Some(metering), Some(buffer)) = (&self.installer.metering, self.tasks[&tracee].slot)
        else {
            return Ok(());
        };
        match metering {
            Metering::Gates(_) => self.arm_gates(tracee),
            Metering::Survey { series, .. } => {
                self.set(buffer, meter::SURVEYED, series.len() as u64 + 1)?;
                self.attend(tracee, Attention::Surveyed);
                self.set(buffer, meter::ALARM, u64::MAX)
            }
            Metering::Windows => {
                self.attend(tracee, Attention::Skipped);
                self.follow_schedule(tracee, buffer)
            }
        }
    }

    /// Takes the last counts of a thread that has ended.
    pub(super) fn read_meter(&mut self, tracee: Tracee) -> Result<()> {
        let task = self.tasks.get(&tracee).filter(|it| it.has_run_own_code);
        let Some(buffer) = task.and_then(|it| it.slot) else { return Ok(()) };
        match &self.installer.metering {
            Some(Metering::Survey { series, .. }) => {
                for index in 0..series.len() {
                    let [count, sum] = [meter::COUNT, meter::SUM]
                        .map(|it| self.get(buffer, meter::series(index) + it));
                    let epoch = self.get(buffer, meter::EPOCH) as u32;
                    let sum = hash((sum ^ sum >> 32) as u32);
                    self.recorder.add_checkpoint(
                        tracee.0,
                        index,
                        Checkpoint { count, sum, epoch },
                    )?;
                }
            }
            Some(Metering::Windows) => self.recorder.add_totals(tracee.0, self.visits(buffer)),
            _ => {}
        }
        Ok(())
    }

    /// Takes the records of a survey that were fetched last. Returns their size.
    pub(super) fn take_notes(&mut self, tracee: Tracee) -> Result<usize> {
        let Some(arena) = &mut self.installer.arena else { return Ok(0) };
        let (notes, task) = (Vec::from_iter(arena.notes()), &self.tasks[&tracee]);
        let Some(buffer) = task.slot.filter(|_| task.has_run_own_code) else { return Ok(0) };
        let stream = self.recorder.stream(tracee.0)?.0.number;
        let mut epoch = 0;
        for &note in &notes {
            match note {
                Note::Epoch { number, waiting } => {
                    epoch = number;
                    let position = Position { stream, event: epoch };
                    self.recorder
                        .with_machine(tracee.0, |it| it.pass_epoch(position, Some(waiting.into())));
                }
                Note::Sum { series, count, sum } => {
                    let checkpoint = Checkpoint { count, sum: hash(sum), epoch };
                    self.recorder.add_checkpoint(tracee.0, series, checkpoint)?;
                }
            }
        }
        let now = Position { stream, event: self.get(buffer, meter::EPOCH) as u32 };
        self.recorder.with_machine(tracee.0, |it| it.pass_epoch(now, None));
        Ok(notes.len() * runtime::RECORD)
    }

    /// If the thread has trapped at an epoch that was asked for, does what is due, and returns true.
    pub(super) fn answer_alarm(&mut self, tracee: Tracee) -> Result<bool> {
        let is_due = |&it: &ThreadBuffer| self.get(it, meter::EPOCH) == self.get(it, meter::ALARM);
        match (&self.installer.metering, self.tasks[&tracee].slot) {
            (Some(Metering::Windows), Some(it)) if is_due(&it) => {
                self.follow_schedule(tracee, it)?
            }
            (Some(Metering::Survey { .. }), Some(it)) if is_due(&it) => self.arm_watches(tracee)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Whether the thread's probes count now.
    pub(super) fn is_recording(&self, tracee: Tracee) -> bool {
        match (&self.installer.metering, self.tasks[&tracee].slot) {
            (None, _) => true,
            (_, buffer) => buffer.is_some_and(|it| self.get(it, meter::IS_RECORDING) == 1),
        }
    }

    /// Counts a visit in a function that has breakpoints in place of a copy.
    pub(super) fn count_visit(&mut self, tracee: Tracee, probe: usize) -> Result<()> {
        match (&self.installer.metering, self.tasks[&tracee].slot) {
            (Some(Metering::Windows), Some(buffer)) => {
                self.set(buffer, meter::visits(probe), self.get(buffer, meter::visits(probe)) + 1)
            }
            _ => Ok(()),
        }
    }

    fn follow_schedule(&mut self, tracee: Tracee, buffer: ThreadBuffer) -> Result<()> {
        let epoch = self.get(buffer, meter::EPOCH) as u32;
        let next = self.schedule.next(self.recorder.name(tracee.0), epoch).cloned();
        if self.is_recording(tracee) {
            if next.is_none() && self.schedule.ends_with(self.recorder.name(tracee.0)) {
                self.recorder.stop_watching();
                return Ok(());
            }
            self.attend(tracee, Attention::Skipped);
            self.recorder.close_window(tracee.0)?;
        }
        let opening = next.as_ref().filter(|it| it.epochs.start <= epoch);
        if let Some(Slot { number, .. }) = opening {
            let calls = if epoch > 0 { self.open_calls(tracee, buffer)? } else { Vec::new() };
            let window = Window {
                number: *number,
                first_epoch: epoch,
                precedes_gap: false,
                open_calls: calls.len() as u32,
                visits: self.visits(buffer),
            };
            self.recorder.open_window(tracee.0, window, &calls)?;
            self.attend(tracee, Attention::Recorded);
        }
        let alarm = opening.map(|it| it.epochs.end).or(next.as_ref().map(|it| it.epochs.start));
        self.set(buffer, meter::ALARM, alarm.map_or(u64::MAX, u64::from))?;
        self.set(buffer, meter::IS_RECORDING, opening.is_some().into())
    }

    /// The probed calls around a thread at the end of an epoch, outermost first. They are found by
    /// the frame pointers, so those beyond an optimised function are missing.
    fn open_calls(&self, tracee: Tracee, buffer: ThreadBuffer) -> Result<Vec<OpenCall>> {
        let (plan, bases) = (self.installer.plan, self.tasks[&tracee].space.borrow().bases());
        let call_before = |address: u64| {
            bases.iter().find_map(|&(module, base)| {
                let (module, end) = (&plan.modules[module], address.checked_sub(base)?);
                let is_call = |it: &&Probe| plan.points.points[it.point as usize].kind.is_call();
                module.probes[module.probes_in(end.checked_sub(CALL_SIZE)?..end)]
                    .iter()
                    .rfind(is_call)
            })
        };
        let outer = |frame: u64| Some((tracee.word(frame.checked_add(8)?)?, tracee.word(frame)?));
        let frame = tracee.registers()?.rbp;
        let innermost = match self.get(buffer, meter::IS_AT_ENTRY) {
            1 => tracee.word(self.get(buffer, runtime::SAVED_RSP)).map(|it| (it, frame)),
            _ => outer(frame),
        };
        let chain = std::iter::successors(innermost, |&(_, frame)| {
            outer(frame).filter(|&(_, next)| next > frame)
        });
        let call = |(address, frame): (u64, u64)| {
            Some(OpenCall { point: call_before(address)?.point, frame: frame.checked_add(16)? })
        };
        let mut calls = Vec::from_iter(chain.take(CALL_LIMIT).filter_map(call));
        calls.reverse();
        Ok(calls)
    }

    fn visits(&self, buffer: ThreadBuffer) -> Visits {
        let mut all = FxHashMap::<u32, u64>::default();
        for (point, field) in self.installer.counters() {
            if let count @ 1.. = self.get(buffer, field) {
                *all.entry(point).or_default() += count;
            }
        }
        let mut all = Vec::from_iter(all);
        all.sort_unstable();
        Visits(all)
    }

    fn attend(&mut self, tracee: Tracee, attention: Attention) {
        let standard_output = self.tasks[&tracee].space.borrow().standard_output;
        let thread = StoppedThread { tracee, standard_output };
        let epoch = self.tasks[&tracee].slot.map_or(0, |it| self.get(it, meter::EPOCH) as u32);
        let untouched = self.schedule.untouched(self.recorder.name(tracee.0), epoch);
        self.recorder.with_machine(tracee.0, |it| it.attend(attention, &thread, &untouched));
    }

    pub(super) fn get(&self, buffer: ThreadBuffer, field: u32) -> u64 {
        self.installer.arena.as_ref().map_or(0, |it| it.get(buffer, field))
    }

    pub(super) fn set(&self, buffer: ThreadBuffer, field: u32, word: u64) -> Result<()> {
        self.installer.arena.as_ref().map_or(Ok(()), |it| it.set(buffer, field, word))
    }
}

/// Two sums that agree by chance only put a window off by one checkpoint.
fn hash(sum: u32) -> u16 {
    (sum.wrapping_mul(0x9e37_79b1) >> 16) as u16
}
