//! The changes that break each regressed test.

use serde::{Deserialize, Serialize};

use crate::Bytes;
use crate::build::Build;
use crate::changes::{Changes, FileChange, Hunk};
use crate::measures::Measurement;
use crate::outcomes::{Class, Outcome};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Culprits {
    pub culprits: Vec<Culprit>,
    pub warnings: Vec<String>,
    /// Whether the user's budget ended the search.
    pub was_cut_short: bool,
}

/// Without culprits each regressed test is a failure of its own, and only so many get their turn.
const FAILURE_LIMIT: usize = 5;

impl Culprits {
    /// With its number, counted from 1.
    pub fn of(&self, test: &String) -> Option<(usize, &Culprit)> {
        (1..).zip(&self.culprits).find(|it| it.1.tests.contains(test))
    }

    /// With no culprit, all of the changes are suspect.
    pub fn hunks<'h>(&'h self, changes: &'h Changes) -> Vec<&'h Hunk> {
        match &self.culprits[..] {
            [] => changes.hunks.iter().collect(),
            all => all.iter().flat_map(|culprit| &culprit.hunks).map(|it| &it.hunk).collect(),
        }
    }

    /// Whether a test regressed, and is the first of its cause.
    pub fn is_led_by(&self, outcome: &Outcome) -> bool {
        let test = &outcome.test.name;
        outcome.class() == Class::Regressed && self.of(test).is_none_or(|it| it.1.tests[0] == *test)
    }

    /// How many failures are shrunk, and compared with a passing run.
    pub fn failure_limit(&self) -> usize {
        FAILURE_LIMIT.max(self.culprits.len())
    }
}

/// Hunks whose reversal makes the tests pass. The bad version without them is the twin.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Culprit {
    /// The search was for the first.
    pub tests: Vec<String>,
    /// The first bad commit, if `whybroke-ddmin` was given the history.
    pub origin: Option<Origin>,
    /// The most suspect first.
    pub hunks: Vec<Suspect>,
    /// Turns the bad version into the twin.
    pub patch: Bytes,
    /// Whether no one hunk can be left out.
    pub minimal: bool,
    /// Absent when the budget left no build for it.
    pub twin: Option<Twin>,
    /// The variants that the search has tried, in order.
    pub trials: Vec<Trial>,
    pub carried: Option<Carried>,
}

/// Belongs to a culprit that was carried forward from the first bad commit to the bad version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Carried {
    /// What its hunks index, in place of the files of the changes.
    pub files: Vec<FileChange>,
    /// Whether it reverts the lines of that commit, as they stand now.
    pub descends: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    /// How many were reverted. Absent for a commit.
    pub hunks: Option<usize>,
    pub result: TrialResult,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TrialResult {
    Passes,
    Fails,
    /// It failed in another way, or could not tell.
    Unresolved,
    NoBuild,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Origin {
    Commit { id: String, subject: String },
    Uncommitted,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suspect {
    pub hunk: Hunk,
    /// What coverage says about it.
    pub evidence: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Twin {
    pub build: Build,
    /// The tests that pass on the bad version and not on the twin.
    pub breaks: Vec<String>,
    /// Of the first test, if that is flaky or slower.
    pub measurement: Option<Measurement>,
}
