//! The copies of one module's functions, made once and mapped into every process that loads it.

use std::fs::File;
use std::io::Write;
use std::ops::Range;

use anyhow::{Result, ensure};
use nix::libc::user_regs_struct;
use nix::sys::memfd::{MFdFlags, memfd_create};
use whybroke_dependences::FlowProbe;
use whybroke_schemas::plan::{Module, Routine};
use whybroke_schemas::points::Points;

use super::doors;
use super::emit::Code;
use super::hooks::Metering;
use super::runtime;
use super::translate::{Move, Translation, Translator};
use crate::native::tracee::BREAKPOINT;
use crate::replay::routines;

/// The distance between an image and its module. It is within reach of a jump, and out of the way
/// of the heap and of later mappings, which therefore get the same addresses as in an untraced run.
const DISTANCE: i64 = 1 << 30;
const SIZE_LIMIT: usize = 1 << 29;

/// What an image is made for.
pub(in crate::native) struct Blueprint<'b> {
    pub points: &'b Points,
    pub module: &'b Module,
    /// The number of the module's first probe.
    pub first_probe: u32,
    /// Its flow probes, and the number of the first.
    pub flow: (&'b [FlowProbe], u32),
    pub metering: Option<&'b Metering>,
}

pub(in crate::native) struct Image {
    pub file: File,
    pub size: u64,
    /// From the module's base to the image's start.
    pub distance: i64,
    /// The module's code from the address `start` on, with the jumps in it.
    pub text: Vec<u8>,
    pub start: u64,
    /// The functions that could not be copied, and need breakpoints.
    pub left: Vec<Routine>,
    /// The copied instructions, sorted by their address in the copy.
    by_copy: Vec<Move>,
    /// Each list is sorted by the original addresses.
    copies: Translation,
    /// The instructions whose first byte is no longer a breakpoint or a door, in order.
    buried: Vec<u32>,
}

/// Where a thread in an image stands in the original.
pub(in crate::native) struct Original {
    pub address: u64,
    /// Whether it can go back there, and nothing would then be lost or done twice.
    pub is_between: bool,
}

impl Image {
    /// Where an image is best placed, from the base of its module.
    pub(in crate::native) fn preferred_distance(base: u64) -> i64 {
        if base as i64 > 2 * DISTANCE { -DISTANCE } else { DISTANCE }
    }

    /// The addresses of a module's probed code.
    pub(in crate::native) fn span(module: &Module, has_flow: bool) -> Range<u64> {
        let ranges = || routines(module, has_flow).flat_map(|it| &it.ranges);
        ranges().map(|it| it.start).min().unwrap_or(0)..ranges().map(|it| it.end).max().unwrap_or(0)
    }

    pub(in crate::native) fn empty_file() -> Result<File> {
        Ok(memfd_create("whybroke-probes", MFdFlags::MFD_CLOEXEC)?.into())
    }

    /// `text` is the code in [`Image::span`].
    pub(in crate::native) fn new(
        Blueprint { points, module, first_probe, flow, metering }: Blueprint,
        mut text: Vec<u8>,
        distance: i64,
        mut file: File,
        is_left: impl Fn(&Routine) -> bool,
    ) -> Result<Image> {
        let has_flow = !flow.0.is_empty();
        let (start, code) = (Image::span(module, has_flow).start, Code::new(-distance));
        let mut translator = Translator { module, first_probe, flow, text: &text, start, code };
        let is_needed = |routine: &&Routine| {
            !matches!(metering, Some(Metering::Gates(_)))
                || routine.ranges.iter().any(|it| !module.probes_in(it.clone()).is_empty())
        };
        let (mut translated, mut left) = (Vec::new(), Vec::new());
        for routine in routines(module, has_flow).filter(is_needed) {
            let size = translator.code.len();
            let translation = match metering {
                _ if is_left(routine) => None,
                Some(metering) => translator.metered(routine, points, metering),
                None => translator.probed(routine),
            };
            match translation {
                Some(translation) => translated.push((routine, translation)),
                None => {
                    translator.code.bytes.truncate(size);
                    left.push(routine.clone());
                }
            }
        }
        let code = translator.code;
        ensure!(code.len() < SIZE_LIMIT, "its probes take more than 512 MiB");

        let offset = |address: u64| (address - start) as usize;
        let (mut copies, mut by_copy) = (Translation::default(), Vec::new());
        for (routine, own) in translated {
            let leap = |door: &Move| {
                (
                    offset(door.original.into()),
                    distance + i64::from(door.copy) - i64::from(door.original),
                )
            };
            let leaps = Vec::from_iter(own.doors.iter().map(leap));
            let kept = Vec::from_iter(own.kept.iter().map(|it| offset(it.start)..offset(it.end)));
            for range in &routine.ranges {
                doors::open(&mut text, offset(range.start)..offset(range.end), &leaps, &kept);
            }
            by_copy.extend(own.hooked.iter().chain(&own.probed));
            copies.probed.extend(own.probed);
            copies.hooked.extend(own.hooked);
            copies.doors.extend(own.doors);
            copies.gates.extend(own.gates);
            copies.counters.extend(own.counters);
        }
        for moves in [&mut copies.probed, &mut copies.hooked, &mut copies.doors] {
            moves.sort_by_key(|it| it.original);
        }
        let is_buried = |&address: &u32| {
            text[offset(address.into())] != BREAKPOINT
                && find(&copies.doors, address.into()).is_none()
        };
        let all = if metering.is_some() { &copies.hooked } else { &copies.probed };
        let buried = all.iter().map(|it| it.original).filter(is_buried).collect();

        file.write_all(&code.bytes)?;
        let size = code.len() as u64;
        Ok(Image { file, size, distance, text, start, left, by_copy, copies, buried })
    }

    /// The offset at which a thread resumes after a breakpoint at this address of the module.
    pub(in crate::native) fn copy_of(&self, address: u64, is_recording: bool) -> Option<u64> {
        let Translation { doors, probed, hooked, .. } = &self.copies;
        find(doors, address).or_else(|| find(if is_recording { probed } else { hooked }, address))
    }

    /// `None` unless a thread can be sent back from this offset in the image.
    pub(in crate::native) fn original_of(&self, offset: u64) -> Option<Original> {
        let last = self.by_copy[..self.by_copy.partition_point(|it| u64::from(it.copy) <= offset)]
            .last()?;
        let address = last.original.into();
        // A door with hooks would count the thread again.
        let has_hooks =
            !self.copies.hooked.is_empty() && find(&self.copies.doors, address).is_some();
        let is_between = u64::from(last.copy) == offset && !has_hooks;
        self.buried
            .binary_search(&last.original)
            .is_err()
            .then_some(Original { address, is_between })
    }

    /// The address of the instruction at whose gate a thread at `offset` has just trapped.
    pub(in crate::native) fn gate_at(&self, offset: u64) -> Option<u64> {
        self.copies
            .gates
            .iter()
            .find(|it| u64::from(it.copy) == offset)
            .map(|it| it.original.into())
    }

    /// Each point, with a field that counts visits to it.
    pub(in crate::native) fn counters(&self) -> &[(u32, u32)] {
        &self.copies.counters
    }

    /// Whether a thread at `offset` has just trapped because its buffer is full.
    pub(in crate::native) fn is_drain(offset: u64) -> bool {
        offset == runtime::RuntimeRoutine::Drained.offset() as u64
    }

    /// Whether a thread in an image is within a probe, and not at the program's own instruction.
    pub(in crate::native) fn is_probing(registers: &user_regs_struct) -> bool {
        registers.rsp.wrapping_sub(registers.gs_base) <= runtime::RECORDS.into()
    }

    /// Recovers from a faulting load in a probe, so that the probe goes on and records the value as
    /// unreadable.
    pub(in crate::native) fn mend(registers: &mut user_regs_struct) {
        registers.rax = registers.gs_base + u64::from(runtime::ZEROS);
        registers.rdx |= u64::from(runtime::UNREADABLE);
    }
}

fn find(moves: &[Move], address: u64) -> Option<u64> {
    Some(moves[moves.binary_search_by_key(&address, |it| it.original.into()).ok()?].copy.into())
}
