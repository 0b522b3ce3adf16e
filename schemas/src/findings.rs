//! What went wrong in each failing run.

use serde::{Deserialize, Serialize};

use crate::{Artifact, Kind};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    pub chains: Vec<Chain>,
    pub warnings: Vec<String>,
}

impl Artifact for Findings {
    const KIND: Kind = Kind::Findings;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chain {
    pub test: String,
    /// In the order of execution.
    pub findings: Vec<Finding>,
    /// How many were dropped because the function never mentions their variable.
    pub filtered: u64,
    pub events: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub file: String,
    /// In the bad version.
    pub line: u32,
    pub function: String,
    /// What the failing run did.
    pub seen: String,
    /// What the passing runs did.
    pub expected: Option<String>,
    /// How often it occurred. It is listed once, at the first.
    pub count: u64,
    pub moment: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FindingKind {
    Invariant,
    Automaton,
    Crash,
}

/// An instant of a run that a rerun can find again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    pub stream: String,
    pub point: u32,
    /// Counted from 1.
    pub hit: u64,
}

impl Finding {
    pub fn text(&self) -> String {
        match &self.expected {
            Some(expected) => format!("{}; {expected}", self.seen),
            None => self.seen.clone(),
        }
    }
}
