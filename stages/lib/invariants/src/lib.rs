//! The values that invariants speak of: those of an event, and what is derived from them.
//!
//! Learning and checking must derive them in the same way, so both do it through [`Sampler`].

mod context;
pub mod convergence;
mod layout;
mod sampler;

pub use context::{CallStack, Surroundings};
pub use layout::SiteLayout;
pub use sampler::{Row, Sampler};
