//! Shrinks an input while it still shows a failure.
//!
//! [`run`] is the command, which asks the user's script. [`shrink`] is the search alone, for a
//! caller with a tester of its own.

mod command;
mod difference;
mod draft;
mod gate;
mod grammar;
mod interrupt;
mod isolate;
mod markup;
mod outline;
mod passes;
mod progress;
mod runner;
mod script;
mod search;
mod shrink;
mod tokens;
mod tree;

pub use command::{Args, run};
pub use shrink::{SIZE_LIMIT, Shrunk, shrink};
