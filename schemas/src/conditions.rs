//! What parts the visits to changed code that do harm from those that do none.

use serde::{Deserialize, Serialize};

use crate::changes::{Side, Sides};
use crate::findings::Place;
use crate::invariants::Claim;
use crate::points::{Points, Value};

/// It keeps its evidence beside the condition, so that any two of one culprit merge.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Conditions {
    /// The first test that the culprit breaks.
    pub test: String,
    /// Those of the changed functions. The good side is the twin.
    pub points: Sides<Points>,
    /// Ordered by name.
    pub runs: Vec<VisitedRun>,
    /// `None` with too little evidence.
    pub condition: Option<Condition>,
}

/// One input, as both versions have run it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VisitedRun {
    pub name: String,
    /// Whether the input was made from a failing one, and is no test's own.
    pub is_derived: bool,
    /// `None` if the twin does not pass it either.
    pub fails: Option<bool>,
    pub rows: Vec<Row>,
    /// The distinct ones.
    pub visits: Vec<Visit>,
}

/// The values of one event. All addresses are the same in it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Row {
    pub side: Side,
    pub point: u32,
    pub values: Vec<Value>,
}

/// A call of a changed function, or one round of a loop in it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Visit {
    pub agreement: Agreement,
    /// Indexes into its run's rows, in order: the way from the call's entry, less the earlier rounds.
    pub rows: Vec<u32>,
}

/// How a visit compares with the twin's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Agreement {
    Same,
    /// It does the same, but another round of its call does not.
    SameRound,
    /// It does something else with the same values.
    Parts,
    /// It starts with other values, or the twin has no such visit.
    Unknown,
}

/// The changed code does harm when all of its facts hold in one visit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    /// One for each place, the most telling first.
    pub facts: Vec<Fact>,
    pub support: Support,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fact {
    pub side: Side,
    pub point: u32,
    /// In the bad version. For a point of the twin, it is where that code stood.
    pub place: Place,
    /// They speak of the point's variables.
    pub claims: Vec<Claim>,
    pub support: Support,
}

/// In how many distinct visits something holds, and how many there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Support {
    pub harmful: [usize; 2],
    pub harmless: [usize; 2],
}
