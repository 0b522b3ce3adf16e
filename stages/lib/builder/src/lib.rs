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
pub mod shim;
mod slot;

pub use commands::Failure;
pub use compilers::compilers;
pub use slot::{Order, Slot, Start};
