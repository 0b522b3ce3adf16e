//! The inputs of failing tests, made as small as the failure allows.

use serde::{Deserialize, Serialize};

use crate::Bytes;
use crate::outcomes::{Outcome, Run};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reductions {
    pub reductions: Vec<Reduction>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reduction {
    pub test: String,
    /// The input's path in the project.
    pub file: String,
    pub bytes_before: u64,
    pub content: Bytes,
    /// Whether the search ran to its end, as opposed to the end of its budget.
    pub complete: bool,
    /// The test on this input: its oracle, and its runs on the bad and the good version.
    pub outcome: Outcome,
    /// Whether those runs were kept from writing outside their scratch folder.
    pub confined: bool,
    pub passing: Option<PassingInput>,
}

/// An input that differs least from a reduced one, and on which all versions agree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PassingInput {
    pub content: Bytes,
    /// What a version without the fault does on it.
    pub run: Run,
}

impl Reduction {
    /// What a test is called where it runs on its reduced input, beside the test itself.
    pub fn test_name(test: &str) -> String {
        format!("{test}, on its reduced input")
    }

    pub fn passing_test_name(test: &str) -> String {
        format!("{test}, on its nearest passing input")
    }
}
