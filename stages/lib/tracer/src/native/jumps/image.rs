//! The copies of one module's functions, made once and mapped into every process that loads it.

use std::fs::File;
use std::io::Write;
use std::ops::Range;

use anyhow::{Result, ensure};
use nix::libc::user_regs_struct;
use nix::sys::memfd::{MFdFlags, memfd_create};
use whybroke_dependences::FlowProbe;
use whybroke_schemas::plan::{Module, Routine};

use super::doors;
use super::emit::Code;
use super::runtime;
use super::translate::{Move, Translator};
use crate::replay::routines;

/// The distance between an image and its module. It is within reach of a jump, and out of the way
/// of the heap and of later mappings, which therefore get the same addresses as in an untraced run.
const DISTANCE: i64 = 1 << 30;
const SIZE_LIMIT: usize = 1 << 29;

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
    /// The same, sorted by their original address.
    by_original: Vec<Move>,
    /// The instructions whose first byte is now the middle of a jump, in order.
    buried: Vec<u32>,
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

    /// `text` is the code in [`Image::span`].
    pub(in crate::native) fn new(
        (module, first_probe): (&Module, u32),
        flow: (&[FlowProbe], u32),
        mut text: Vec<u8>,
        distance: i64,
        addresses: bool,
        is_left: impl Fn(&Routine) -> bool,
    ) -> Result<Image> {
        let has_flow = !flow.0.is_empty();
        let start = Image::span(module, has_flow).start;
        let (code, moves) = (Code::new(-distance, addresses), Vec::new());
        let mut translator =
            Translator { module, first_probe, flow, text: &text, start, code, moves };
        let all: Vec<_> = routines(module, has_flow)
            .map(|it| (it, (!is_left(it)).then(|| translator.translate(it)).flatten()))
            .collect();
        let Translator { code, moves: by_copy, .. } = translator;
        ensure!(code.len() < SIZE_LIMIT, "its probes take more than 512 MiB");
        let mut by_original = by_copy.clone();
        by_original.sort_by_key(|it| it.original);

        let offset = |address: u64| (address - start) as usize;
        let (mut left, mut doors) = (Vec::new(), Vec::new());
        for (routine, entries) in all {
            let Some(mut entries) = entries else {
                left.push(routine.clone());
                continue;
            };
            entries.sort_unstable();
            entries.dedup();
            let leap = |&entry: &u64| {
                let copy = by_original
                    [by_original.partition_point(|it| u64::from(it.original) < entry)]
                .copy;
                (offset(entry), distance + i64::from(copy) - entry as i64)
            };
            let leaps: Vec<_> = entries.iter().map(leap).collect();
            for range in &routine.ranges {
                doors::open(&mut text, offset(range.start)..offset(range.end), &leaps);
            }
            doors.extend(entries);
        }
        doors.sort_unstable();
        let is_buried = |&address: &u32| {
            text[offset(address.into())] != crate::native::tracee::BREAKPOINT
                && doors.binary_search(&address.into()).is_err()
        };
        let buried = by_original.iter().map(|it| it.original).filter(is_buried).collect();

        let mut file = File::from(memfd_create("whybroke-probes", MFdFlags::MFD_CLOEXEC)?);
        file.write_all(&code.bytes)?;
        let size = code.len() as u64;
        Ok(Image { file, size, distance, text, start, left, by_copy, by_original, buried })
    }

    /// The address at which a thread resumes after a breakpoint at this address of the module.
    pub(in crate::native) fn copy_of(&self, address: u64) -> Option<u64> {
        let index =
            self.by_original.binary_search_by_key(&address, |it| it.original.into()).ok()?;
        Some(self.by_original[index].copy.into())
    }

    /// Maps an offset in the image back to the original instruction, if a thread can be sent back
    /// there. The flag says that none of the instruction's code in the copy has run yet.
    pub(in crate::native) fn original_of(&self, offset: u64) -> Option<(u64, bool)> {
        let last = self.by_copy[..self.by_copy.partition_point(|it| u64::from(it.copy) <= offset)]
            .last()?;
        let is_open = self.buried.binary_search(&last.original).is_err();
        is_open.then_some((last.original.into(), u64::from(last.copy) == offset))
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
