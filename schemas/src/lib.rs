//! The artifacts that stages exchange, and the container that holds them.
//!
//! Start from [`Artifact`] for the kinds that are read whole, and from [`trace::TraceReader`] for
//! traces, which stream. This crate knows no stage.

pub mod anomalies;
pub mod automata;
pub mod bisection;
pub mod build;
mod bytes;
pub mod changes;
pub mod complaints;
pub mod conditions;
mod container;
pub mod culprits;
pub mod evidence;
pub mod expr;
pub mod facts;
pub mod findings;
pub mod footprint;
mod formats;
pub mod history;
pub mod impact;
pub mod invariants;
mod kind;
pub mod measures;
pub mod mixture;
pub mod outcomes;
pub mod plan;
pub mod points;
pub mod reductions;
#[cfg(test)]
mod shape;
pub mod spellings;
pub mod strands;
pub mod suspects;
pub mod trace;
mod v1;
mod v2;

pub use bytes::{Bytes, Digest};
pub use container::{Artifact, Header, Private, Record, copy_atomically, write_atomically};
pub use kind::Kind;
