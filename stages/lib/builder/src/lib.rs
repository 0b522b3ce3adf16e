//! Builds a tree of sources with the user's commands. Start from [`Slot::build`].

mod commands;
mod compilers;
mod reads;
pub mod shim;
mod slot;

pub use commands::Failure;
pub use compilers::toolchain;
pub use shim::lowered_optimisation;
pub use slot::Slot;
