//! How the invariants settle as passing runs are added.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Family;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Convergence {
    pub stages: Vec<Stage>,
}

/// The model after one more fold of runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    /// So far.
    pub runs: u64,
    pub invariants: BTreeMap<Family, u64>,
    /// How many invariants of the stage before the new runs have broken.
    pub broken: BTreeMap<Family, u64>,
}
