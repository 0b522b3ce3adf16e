//! The counters that a thread keeps while it runs at nearly full speed.
//!
//! They lie just below its buffer, so each field is a negative offset in the segment `gs`.

/// How many ticks make an epoch. A window is a few epochs, and a tick some ten events.
pub(super) const EPOCH_TICKS: u32 = 8192;

const fn below(bytes: u32) -> u32 {
    bytes.wrapping_neg()
}

/// The ticks that are left of the epoch, and that epoch's number.
pub(in crate::native) const TICKS: u32 = below(8);
pub(in crate::native) const EPOCH: u32 = below(16);
/// The thread traps when this epoch starts.
pub(in crate::native) const ALARM: u32 = below(24);
/// 1 while the thread is in a window, and runs the copies that have probes.
pub(in crate::native) const IS_RECORDING: u32 = below(32);
/// 1 if the epoch started at the entry of a function, which then has no frame yet.
pub(in crate::native) const IS_AT_ENTRY: u32 = below(40);
/// In a survey, one more than the number of its series. Otherwise 0.
pub(in crate::native) const SURVEYED: u32 = below(48);
/// The address of the standard output's `FILE`, or 0.
pub(in crate::native) const STANDARD_OUTPUT: u32 = below(56);

pub(in crate::native) const GATE_LIMIT: usize = 120;
const GATES_END: u32 = 64 + 8 * GATE_LIMIT as u32;

/// How many visits are left until a forced point's gate traps.
pub(in crate::native) fn countdown(gate: usize) -> u32 {
    below(GATES_END - 8 * gate as u32)
}

pub(in crate::native) const SERIES_LIMIT: usize = 256;
/// The fields of a series: how many values it has had, their sum, the count at the last epoch's end,
/// and for each number of trailing zeros the sum at the latest count that had so many.
pub(in crate::native) const COUNT: u32 = 0;
pub(in crate::native) const SUM: u32 = 8;
pub(super) const NOTED_COUNT: u32 = 16;
pub(super) const ROUND_SUMS: u32 = 24;
pub(super) const SERIES_SIZE: u32 = ROUND_SUMS + 8 * 64;
const SERIES_END: u32 = GATES_END + SERIES_SIZE * SERIES_LIMIT as u32;

pub(in crate::native) const fn series(index: usize) -> u32 {
    below(SERIES_END - SERIES_SIZE * index as u32)
}

/// How often the thread has passed a probe, by its number among those of all modules.
pub(in crate::native) fn visits(probe: usize) -> u32 {
    below(SERIES_END + 8 + 8 * probe as u32)
}

/// The bytes that a thread needs for a plan with so many probes.
pub(in crate::native) fn size(probes: usize) -> u64 {
    (u64::from(SERIES_END) + 8 * probes as u64).next_multiple_of(4096)
}
