//! Probes that record in the subject's own process.
//!
//! Each probed function is copied whole, with code for its probes between its instructions. The
//! original keeps a jump to the copy wherever control can come from outside: at its entry, after
//! each call and at each landing pad. A call in the copy pushes the original's return address, so
//! exceptions, `longjmp` and backtraces see the program as it was built. The rest of the original
//! is breakpoints, from which the supervisor sends any other visitor on to the copy.

mod arena;
mod doors;
mod emit;
mod hooks;
mod image;
pub(super) mod meter;
mod metered;
mod outline;
pub(super) mod runtime;
mod translate;

pub(super) use arena::{Arena, Note, ThreadBuffer};
pub use hooks::ASKED_SERIES;
pub(crate) use hooks::{Metering, series_name};
pub(super) use image::{Blueprint, Image};
