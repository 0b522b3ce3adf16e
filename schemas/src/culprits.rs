//! The changes that break each regressed test.

use serde::{Deserialize, Serialize};

use crate::changes::Hunk;
use crate::outcomes::Verdict;
use crate::{Artifact, Bytes, Kind};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Culprits {
    pub culprits: Vec<Culprit>,
    pub builds: u64,
    pub test_runs: u64,
    pub warnings: Vec<String>,
}

impl Artifact for Culprits {
    const KIND: Kind = Kind::Culprits;
}

/// Hunks whose reversal makes the tests pass. The bad version without them is the twin.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Culprit {
    pub tests: Vec<String>,
    pub hunks: Vec<Hunk>,
    /// Turns the bad version into the twin.
    pub patch: Bytes,
    /// Whether no one hunk can be left out.
    pub minimal: bool,
    /// The search, in order.
    pub trials: Vec<Trial>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trial {
    pub reverted: usize,
    pub verdict: Verdict,
}
