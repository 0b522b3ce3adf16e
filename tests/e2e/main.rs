//! Tests that drive the real executables on small projects, with real compilers, Make and GDB.

mod builds;
mod chains;
mod changes;
mod errors;
mod example;
mod findings;
mod inputs;
mod isolation;
mod localize;
mod models;
mod project;
mod reduce;
mod tracing;
