//! Finds tests, runs one in a built tree, and judges the run.
//!
//! [`SuiteOptions`] turns the user's options into tests. [`run_test`] runs one, and
//! [`recall_or_run`] asks the cache first.

mod cases;
mod complaints;
mod costs;
mod execution;
mod frameworks;
mod instructions;
mod likeness;
mod memory;
mod sampling;
mod scratch;
mod suite;
mod template;

pub use cases::new_failures;
pub use costs::{compare_cost, slowdown};
pub use execution::{judge, run_test, time_limit, turn_among_versions};
pub use frameworks::{Framework, is_unbuilt};
pub use likeness::{Likeness, complains_alike};
pub use memory::recall_or_run;
pub use sampling::{Samples, batch_size, run_times, runs_for};
pub use scratch::{ScratchCopy, scratch_home};
pub use suite::SuiteOptions;
