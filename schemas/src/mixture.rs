//! The part of a project that a compiler or a flag breaks.

use serde::{Deserialize, Serialize};

/// The test fails when only this part is compiled as on the bad version, and passes when none is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Mixture {
    pub test: String,
    /// Translation units. Empty if the way of compiling is not the cause.
    pub files: Vec<String>,
    /// Those of their functions that must be optimised. Empty if that is not known.
    pub functions: Vec<String>,
}
