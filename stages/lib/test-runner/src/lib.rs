//! Finds tests, runs one in a built tree, and judges the run.
//!
//! [`SuiteOptions`] turns the user's options into tests. [`run_test`] runs one, and
//! [`recall_or_run`] asks the cache first.

mod complaints;
mod execution;
mod frameworks;
mod likeness;
mod memory;
mod scratch;
mod suite;
mod template;

pub use execution::{judge, run_test, time_limit};
pub use likeness::{Likeness, complains_alike};
pub use memory::recall_or_run;
pub use scratch::{ScratchCopy, scratch_home};
pub use suite::SuiteOptions;
