//! What many runs of a test show, where one does not: how often it fails, and what it costs.

use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

use crate::changes::Sides;

/// What has become worse about a test.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Regression {
    /// It fails in each run.
    #[default]
    Steady,
    Flaky,
    Slower,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tally {
    pub failures: u64,
    pub runs: u64,
}

impl Tally {
    pub fn of_run(has_failed: bool) -> Tally {
        Tally { failures: has_failed.into(), runs: 1 }
    }

    pub fn passes(self) -> u64 {
        self.runs - self.failures
    }

    pub fn is_mixed(self) -> bool {
        self.failures > 0 && self.passes() > 0
    }
}

impl Add for Tally {
    type Output = Tally;

    fn add(self, other: Tally) -> Tally {
        Tally { failures: self.failures + other.failures, runs: self.runs + other.runs }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Tally) {
        *self = *self + other;
    }
}

/// Of a test that has become slower.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Costs {
    pub meter: Meter,
    pub amounts: Sides<f64>,
    /// The function whose own instructions have grown the most, with their numbers.
    pub hot_spot: Option<(String, Sides<u64>)>,
}

impl Costs {
    pub fn ratio(&self) -> f64 {
        self.amounts.bad / self.amounts.good
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Meter {
    Instructions,
    CpuSeconds,
}

/// The same of one variant.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Measurement {
    Rate(Tally),
    /// Its cost, as a share of the bad version's.
    Share(f64),
}
