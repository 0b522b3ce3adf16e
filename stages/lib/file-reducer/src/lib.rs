//! Makes a text smaller by its syntax, for as long as a tester accepts it. It starts no process.
//!
//! [`shrink`] looks for the smallest text, and [`isolate`] for the smallest difference between a
//! text that fails and one that passes. The stages `reduce` and `shrink` supply the testers.

mod declarations;
mod difference;
mod draft;
mod gate;
mod grammar;
mod isolate;
mod markup;
mod mutations;
mod nearest;
mod outline;
mod passes;
mod search;
mod shrink;
mod tokens;
mod tree;
mod uses;

pub use difference::Pair;
pub use isolate::isolate;
pub use mutations::mutation;
pub use nearest::nearest_passing;
pub use search::Stopped;
pub use shrink::{INPUT_SIZE_LIMIT, Shrunk, shrink, shrink_in};
pub use tokens::Unit;
