//! The suspects as they were in format version 1. Never edit their shape.

use serde::{Deserialize, Serialize};

use super::converted;
use crate::findings::Place;
use crate::suspects;

#[derive(Serialize, Deserialize)]
pub(crate) struct Suspects {
    suspects: Vec<Suspect>,
    curve: Vec<(u64, u64)>,
    warnings: Vec<String>,
}

impl From<Suspects> for suspects::Suspects {
    fn from(Suspects { suspects, curve, warnings }: Suspects) -> Self {
        Self { suspects: converted(suspects), curve, warnings }
    }
}

#[derive(Serialize, Deserialize)]
struct Suspect {
    place: Place,
    score: f64,
    seen: String,
    tally: String,
    rescue: Option<String>,
}

impl From<Suspect> for suspects::Suspect {
    /// Its edit was tried on a sample of the tests, which confirms nothing.
    fn from(Suspect { place, score, seen, tally, rescue }: Suspect) -> Self {
        Self { place, score, seen, tally, rescue, is_confirmed: false }
    }
}
