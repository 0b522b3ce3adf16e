//! The lines that may be at fault, where there is no good version to compare with.

use serde::{Deserialize, Serialize};

use crate::findings::Place;
use crate::{Artifact, Kind};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Suspects {
    /// The best first.
    pub suspects: Vec<Suspect>,
    /// How many predicates had held, after so many passing runs.
    pub curve: Vec<(u64, u64)>,
    pub warnings: Vec<String>,
}

impl Artifact for Suspects {
    const KIND: Kind = Kind::Suspects;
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
}

impl Suspect {
    pub fn text(&self) -> String {
        let rescue = self.rescue.as_ref().map_or(String::new(), |it| format!("; {it}"));
        format!("{} {}{rescue}", self.seen, self.tally)
    }
}
