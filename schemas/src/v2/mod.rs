//! The types that have changed since format version 2, as they were then. Never edit their shape.

mod builds;
mod chains;
mod suites;
mod tracing;

pub(crate) use self::builds::{Build, Culprits};
pub(crate) use self::chains::Findings;
pub(crate) use self::suites::{Outcomes, Reductions, Suite};
pub(crate) use self::tracing::{Entry, Plan};
