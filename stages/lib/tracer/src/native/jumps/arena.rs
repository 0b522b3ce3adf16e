//! The memory that the traced program shares with the supervisor, with one buffer for each live
//! thread.
//!
//! It outlives a crash, a kill and an exec, so none of those loses events. A buffer has two halves: the
//! thread fills one while the supervisor reads the other in place.
#![allow(unsafe_code)]

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::Result;
use memmap2::Mmap;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::meter;
use super::runtime::{
    self, ABSENT, EPOCH_NOTE, OPTIMIZED_OUT, RECORD, RECORDS, TEXT_RECORD, UNREADABLE,
};
use crate::replay::{Consumer, Records};
use crate::stream::ProbeValue;
use crate::summary::{Action, ProbeSummary, ValueFormat};

/// Each time a buffer fills, its thread must stop. So the first few buffers, which are all that
/// most tests need, are large.
const LARGE_SLOTS: u64 = 16;
const LARGE: u64 = 2 << 20;
const SMALL: u64 = 128 << 10;
const SLOTS: u64 = 1024;
/// The room that the probes at one address may need.
const SLACK: u64 = 32 << 10;

#[derive(Clone, Copy)]
pub(in crate::native) struct ThreadBuffer {
    number: u64,
    /// The size of the counters that lie below it.
    meter: u64,
}

impl ThreadBuffer {
    /// The address of the buffer, which becomes the base of its thread's `gs` segment.
    pub(in crate::native) fn address(self) -> u64 {
        Arena::ADDRESS + self.offset()
    }

    fn offset(self) -> u64 {
        self.meter
            + self.number * (self.meter + SMALL)
            + self.number.min(LARGE_SLOTS) * (LARGE - SMALL)
    }

    fn size(self) -> u64 {
        if self.number < LARGE_SLOTS { LARGE } else { SMALL }
    }

    /// The addresses of the first half, or of the second.
    fn half(self, is_second: bool) -> Range<u64> {
        let size = (self.size() - u64::from(RECORDS)) / 2;
        let start = self.address() + u64::from(RECORDS) + size * u64::from(is_second);
        start..start + size
    }
}

pub(in crate::native) struct Arena {
    pub file: File,
    free: Vec<ThreadBuffer>,
    memory: Mmap,
    /// Where the records lie that [`Arena::fetch`] has taken last.
    fetched: Range<usize>,
    /// For each buffer, whether its thread fills the second half.
    halves: Vec<bool>,
}

impl Arena {
    /// The arena has the same address in every process, so that a thread can be given its buffer
    /// before the arena is mapped. It lies just below position-independent programs, where the
    /// sanitizers allow mappings.
    pub(in crate::native) const ADDRESS: u64 = 0x5550_0000_0000;

    /// Each thread also gets `meter` bytes for counters.
    pub(in crate::native) fn new(meter: u64) -> Result<Arena> {
        let file = File::from(memfd_create("whybroke-events", MFdFlags::MFD_CLOEXEC)?);
        file.set_len(ThreadBuffer { number: SLOTS, meter }.offset())?;
        let free = (0..SLOTS).rev().map(|number| ThreadBuffer { number, meter }).collect();
        // SAFETY: the file never shrinks, and a half is read only while no probe writes to it. Whatever a
        // wild store leaves there is checked as it is decoded.
        let memory = unsafe { Mmap::map(&file)? };
        Ok(Arena { file, free, memory, fetched: 0..0, halves: vec![false; SLOTS as usize] })
    }

    /// Allocates a buffer for a thread. Returns `None` past the limit on live threads.
    pub(in crate::native) fn take(&mut self) -> Result<Option<ThreadBuffer>> {
        let Some(slot) = self.free.pop() else { return Ok(None) };
        if slot.meter > 0 {
            let hole = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
            fallocate(&self.file, hole, (slot.offset() - slot.meter) as i64, slot.meter as i64)?;
            self.set(slot, meter::TICKS, meter::EPOCH_TICKS.into())?;
        }
        self.reset(slot).map(|()| Some(slot))
    }

    pub(in crate::native) fn size(&self) -> u64 {
        self.memory.len() as u64
    }

    /// A field of a thread that is not running.
    pub(in crate::native) fn get(&self, slot: ThreadBuffer, field: u32) -> u64 {
        let offset = slot.offset().wrapping_add_signed((field as i32).into());
        self.memory[offset as usize..].first_chunk().map_or(0, |&it| u64::from_le_bytes(it))
    }

    pub(in crate::native) fn set(&self, slot: ThreadBuffer, field: u32, word: u64) -> Result<()> {
        let offset = slot.offset().wrapping_add_signed((field as i32).into());
        Ok(self.file.write_all_at(&word.to_le_bytes(), offset)?)
    }

    pub(in crate::native) fn give_back(&mut self, slot: ThreadBuffer) {
        self.free.push(slot);
    }

    /// Empties the buffer, and leaves the counters.
    pub(in crate::native) fn reset(&mut self, slot: ThreadBuffer) -> Result<()> {
        self.halves[slot.number as usize] = false;
        let Range { start, end } = slot.half(false);
        let mut header = [0; RECORDS as usize];
        for (field, value) in [
            (runtime::CURSOR, start),
            (runtime::LIMIT, end - SLACK),
            (runtime::STACK_POINTER, start),
            (runtime::ZEROS_POINTER, slot.address() + u64::from(runtime::ZEROS)),
        ] {
            header[field as usize..][..8].copy_from_slice(&value.to_le_bytes());
        }
        Ok(self.file.write_all_at(&header, slot.offset())?)
    }

    /// From now on the thread traps wherever it lets another go on.
    pub(in crate::native) fn order(&self, slot: ThreadBuffer) -> Result<()> {
        Ok(self.file.write_all_at(&[1], slot.offset() + u64::from(runtime::IS_ORDERED))?)
    }

    /// Takes the records of a thread's buffer, and gives it the other half. The thread must not be running.
    /// It must not be inside a probe either, unless it is dead or has trapped to ask for this. It
    /// may resume while they are replayed. Returns whether it has asked to be inspected.
    pub(in crate::native) fn fetch(&mut self, slot: ThreadBuffer) -> Result<bool> {
        let (field, mut header) = (slot.offset() + u64::from(runtime::CURSOR), [[0; 8]; 2]);
        self.file.read_exact_at(header.as_flattened_mut(), field)?;
        let [cursor, limit] = header.map(u64::from_le_bytes);
        let is_second = &mut self.halves[slot.number as usize];
        let Range { start, end } = slot.half(*is_second);
        self.fetched =
            (start - Arena::ADDRESS) as usize..(cursor.clamp(start, end) - Arena::ADDRESS) as usize;
        if cursor != start || limit != end - SLACK {
            *is_second = !*is_second;
            let Range { start, end } = slot.half(*is_second);
            self.file
                .write_all_at([start, end - SLACK].map(u64::to_le_bytes).as_flattened(), field)?;
        }
        Ok(limit == 0)
    }

    /// The records that were fetched last, if there are any.
    pub(in crate::native) fn fetched<'a>(
        &'a mut self,
        summaries: &'a [ProbeSummary],
    ) -> Option<Fetched<'a>> {
        let bytes = &self.memory[std::mem::take(&mut self.fetched)];
        (!bytes.is_empty()).then_some(Fetched { bytes, summaries })
    }

    /// The same in a survey.
    pub(in crate::native) fn notes(&mut self) -> impl Iterator<Item = Note> {
        let records = self.memory[std::mem::take(&mut self.fetched)].as_chunks::<RECORD>().0;
        records.iter().map(|record| match fields(record) {
            (EPOCH_NOTE, waiting, number) => Note::Epoch { number: number as u32, waiting },
            (series, sum, count) => Note::Sum { series: series as usize, count, sum },
        })
    }
}

#[derive(Clone, Copy)]
pub(in crate::native) enum Note {
    /// An epoch has ended, with so many bytes in the buffer of the standard output.
    Epoch {
        number: u32,
        waiting: u32,
    },
    Sum {
        series: usize,
        count: u64,
        sum: u32,
    },
}

#[inline(always)]
fn fields(record: &[u8; RECORD]) -> (u32, u32, u64) {
    let record = u128::from_le_bytes(*record);
    (record as u32, (record >> 32) as u32, (record >> 64) as u64)
}

pub(in crate::native) struct Fetched<'f> {
    bytes: &'f [u8],
    summaries: &'f [ProbeSummary],
}

impl Records for Fetched<'_> {
    /// Their size in bytes.
    type Output = usize;

    /// A wild store by the traced program may have damaged a record, and then the rest are dropped.
    fn feed(self, consumer: &mut impl Consumer) -> Result<usize> {
        let mut rest = self.bytes;
        while let Some(record) = rest.first_chunk::<RECORD>() {
            let (marked, _, word) = fields(record);
            let probe = (marked % OPTIMIZED_OUT) as usize;
            let Some(&summary) = self.summaries.get(probe) else {
                if !consumer.flow(probe, word) {
                    break;
                }
                rest = &rest[RECORD..];
                continue;
            };
            let is_text = matches!(
                summary.action,
                Action::Fill {
                    form: ValueFormat::Text | ValueFormat::CountedText | ValueFormat::Pointee,
                    ..
                }
            );
            if is_text || marked >= OPTIMIZED_OUT {
                let Some((record, after)) =
                    rest.split_at_checked(if is_text { TEXT_RECORD } else { RECORD })
                else {
                    break;
                };
                take_rare(consumer, probe, summary, unusual(summary, marked, word, record))?;
                rest = after;
            } else {
                consumer.value(probe, summary, ProbeValue::Word(word))?;
                rest = &rest[RECORD..];
            }
        }
        Ok(self.bytes.len())
    }
}

/// Handles the rare kinds of record out of line, which keeps the loop over plain words small.
#[inline(never)]
fn take_rare(
    consumer: &mut impl Consumer,
    probe: usize,
    summary: ProbeSummary,
    seen: ProbeValue,
) -> Result<()> {
    consumer.value(probe, summary, seen)
}

/// A value that is missing, or a string.
fn unusual(summary: ProbeSummary, marked: u32, pointer: u64, record: &[u8]) -> ProbeValue<'_> {
    match marked {
        _ if marked & ABSENT != 0 => return ProbeValue::Absent,
        UNREADABLE.. => return ProbeValue::Unreadable,
        OPTIMIZED_OUT.. => return ProbeValue::OptimizedOut,
        _ if pointer == 0 => return ProbeValue::Word(0),
        _ => {}
    }
    let [wanted, copied] = [record[RECORD], record[RECORD + 8]].map(usize::from);
    let characters = record[RECORD + 16..].get(..copied.min(wanted)).unwrap_or_default();
    let is_terminated = matches!(summary.action, Action::Fill { form: ValueFormat::Text, .. });
    match memchr::memchr(0, characters).filter(|_| is_terminated) {
        Some(end) => ProbeValue::Text(pointer, &characters[..end]),
        None if copied >= wanted => ProbeValue::Text(pointer, characters),
        None => ProbeValue::Unreadable,
    }
}
