//! Tests that drive the real executables on small projects, with real compilers, Make and GDB.

mod builds;
mod cache;
mod chains;
mod changes;
mod cluster;
mod errors;
mod example;
mod faults;
mod findings;
mod init;
mod inputs;
mod isolation;
mod localize;
mod models;
mod project;
mod reduce;
mod shop;
mod suites;
mod tracing;
