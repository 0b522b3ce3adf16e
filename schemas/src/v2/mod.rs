//! The types that have changed since format version 2, as they were then. Never edit their shape.

mod builds;
mod suites;

pub(crate) use self::builds::{Build, Culprits};
pub(crate) use self::suites::{Outcomes, Reductions, Suite};
