//! The commits that broke the regressed tests.

use serde::{Deserialize, Serialize};

use crate::changes::Sides;
use crate::culprits::{Origin, Trial};
use crate::measures::Tally;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Bisection {
    pub first_bad: Vec<FirstBad>,
    pub warnings: Vec<String>,
    /// Whether the user's budget ended the search.
    pub was_cut_short: bool,
    /// Whether a test that was taken for steady has both passed and failed on one commit.
    pub is_unsteady: bool,
    /// Whether later commits may have mended a fault, and wait for its culprit to say which are worth a trial.
    pub has_deferred_mends: bool,
    /// The commits that others are asked to try before the search can go on.
    pub wanted: Vec<String>,
    /// The answer to such a request.
    pub observations: Vec<Observation>,
}

impl Bisection {
    /// With its number, counted from 1.
    pub fn of(&self, test: &String) -> Option<(usize, &FirstBad)> {
        (1..).zip(&self.first_bad).find(|it| it.1.tests.contains(test))
    }
}

/// A commit on which some tests fail, while they pass on its parent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FirstBad {
    /// The search was for the first.
    pub tests: Vec<String>,
    /// `None` for the edits that are not committed.
    pub commit: Option<Commit>,
    pub parent: String,
    /// Whether the commit has the sources of the bad version, and its parent those of the good one.
    pub is_bad_version: bool,
    pub follows_good_version: bool,
    /// Whether the first test fails there as it does on the bad version.
    pub is_same_failure: bool,
    /// For a flaky test: the chance that it is this commit, if all were alike before the runs.
    pub confidence: Option<f64>,
    /// Where the commit only moves a submodule on: its path, and the first bad commit in it.
    pub submodule: Option<(String, Commit)>,
    pub trials: Vec<Trial>,
    /// The names of the slots in which the search has left the parent and the commit built.
    pub slots: Sides<Option<String>>,
}

impl FirstBad {
    pub fn origin(&self) -> Origin {
        self.commit
            .clone()
            .map_or(Origin::Uncommitted, |Commit { id, subject }| Origin::Commit { id, subject })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Commit {
    pub id: String,
    pub subject: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Observation {
    pub commit: String,
    pub test: String,
    pub mark: Mark,
    /// For a flaky test, the runs that it adds. Its mark then only says whether they could be made.
    pub tally: Tally,
}

/// What a test showed on one commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mark {
    Passes,
    SameFailure,
    OtherFailure,
    CannotTell,
    NoBuild,
}
