//! Tests that drive the real executables on small projects, with real compilers, Make and GDB.

mod browser;
mod builds;
mod cache;
mod chains;
mod changes;
mod cluster;
mod editor;
mod errors;
mod example;
mod faults;
mod findings;
mod impact;
mod init;
mod inputs;
mod isolation;
mod localize;
mod models;
mod page;
mod project;
mod reduce;
mod reports;
mod shop;
mod suites;
mod tracing;
mod watch;
