//! Finds tests, runs one in a built tree, and judges the run.
//!
//! [`SuiteOptions`] turns the user's options into tests. [`run_test`] runs one, and
//! a [`Memory`] asks the cache first.

mod cases;
mod clock;
mod complaints;
mod costs;
mod execution;
mod first_run;
mod frameworks;
mod instructions;
mod judging;
mod likeness;
mod memory;
mod rounds;
mod sampling;
mod scratch;
mod suite;
mod template;

pub use cases::new_failures;
pub use costs::{compare_cost, slowdown};
pub use execution::{Execution, run_test, time_limit, turn_to_repeat};
pub use frameworks::{Framework, is_unbuilt};
pub use judging::judge;
pub use likeness::{Likeness, complains_alike, digitless_words};
pub use memory::{Memory, Recalled, is_accounted};
pub use rounds::{Difference, Results, surprising};
pub use sampling::{Samples, batch_size, run_times, runs_for};
pub use scratch::{ScratchCopy, mutated_time_limit, scratch_home};
pub use suite::SuiteOptions;
pub use template::conceal;
