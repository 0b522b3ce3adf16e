//! The lines that may be at fault, where there is no good version to compare with.

use serde::{Deserialize, Serialize};

use crate::findings::Place;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Suspects {
    /// The best first.
    pub suspects: Vec<Suspect>,
    /// How many predicates had held, after so many passing runs.
    pub curve: Vec<(u64, u64)>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suspect {
    pub place: Place,
    /// From 0 to 1.
    pub score: f64,
    /// What the failing runs do there, and how many runs of each kind do.
    pub seen: String,
    pub tally: String,
    /// The replacement on this line that has made failing tests pass, if any.
    pub rescue: Option<String>,
    /// Whether that is an edit which mends all failing tests of its group, and breaks no passing one.
    pub is_confirmed: bool,
}
