//! A bisection as it was in format version 1. Never edit its shape.

use serde::{Deserialize, Serialize};

use crate::bisection::{self, FirstBad, Observation};

#[derive(Serialize, Deserialize)]
pub(crate) struct Bisection {
    first_bad: Vec<FirstBad>,
    warnings: Vec<String>,
    was_cut_short: bool,
    is_unsteady: bool,
    wanted: Vec<String>,
    observations: Vec<Observation>,
}

impl From<Bisection> for bisection::Bisection {
    fn from(old: Bisection) -> Self {
        let Bisection { first_bad, warnings, was_cut_short, is_unsteady, wanted, observations } =
            old;
        let has_deferred_mends = false;
        Self {
            first_bad,
            warnings,
            was_cut_short,
            is_unsteady,
            has_deferred_mends,
            wanted,
            observations,
        }
    }
}
