//! The steps of each call in a trace, and the walk of an automaton over them.
//!
//! Learning and checking must read a trace in the same way, so both do it through [`Calls`].

mod calls;
mod walk;

pub use calls::{Calls, Observer};
pub use walk::{States, Walker};
