//! Builds a tree of sources with the user's commands, so that the result equals a clean build.
//! Start from [`Slot::build`].
//!
//! Every build is watched. `ledger` says from that when an incremental build will do, and `memo`
//! keeps what compilers and the configure command write, so that a clean one costs little.

mod attempt;
mod commands;
mod compilers;
mod compiling;
mod configuring;
mod copy;
mod flags;
mod ledger;
mod listing;
mod memo;
mod mix;
mod portability;
pub mod shim;
mod slot;
mod turns;

pub use commands::Failure;
pub use slot::{Built, Order, Slot, Start};
pub use turns::{last_built, rebuild_if_displaced, take_turns};
