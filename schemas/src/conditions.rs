//! What parts the visits to changed code that do harm from those that do none.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::changes::{Side, Sides};
use crate::findings::Place;
use crate::invariants::Claim;
use crate::points::{Points, Value};

/// A test that takes longer on the good version gives no samples.
pub const TEST_TIME_LIMIT: Duration = Duration::from_secs(1);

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
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct VisitedRun {
    pub name: String,
    /// Whether the input was made from a failing one, and is no test's own.
    pub is_derived: bool,
    /// `None` if the twin does not pass it either, as when a reproducer checks for one result. Its
    /// visits can still be compared.
    pub fails: Option<bool>,
    pub rows: Vec<Row>,
    pub histories: Vec<History>,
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
    /// Whether it is in a changed function, and its call runs no changed line in either version.
    pub avoids_change: bool,
    /// Indexes into its run's rows, in order: the way from the call's entry, less the earlier rounds.
    pub rows: Vec<u32>,
    /// An index into its run's histories. `None` if its caller was not traced.
    pub history: Option<u32>,
}

/// What came before each call, for each run of one file of traces.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Orders {
    pub runs: Vec<RunOrders>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunOrders {
    /// The distinct ones.
    pub histories: Vec<History>,
    /// For each event that enters a function, in the trace's order, as [`Visit::history`].
    pub entries: Vec<Option<u32>>,
}

/// What the caller of a function has called before, in any of its own calls in that thread.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct History {
    /// The first point of the function that it calls now.
    pub entry: u32,
    pub last: Option<String>,
    /// They include the last.
    pub earlier: BTreeSet<String>,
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
    pub statement: Statement,
    pub support: Support,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Statement {
    /// They speak of the point's variables, and all hold.
    Values(Vec<Claim>),
    /// The point is a function's entry.
    Order(Order),
}

/// A call follows one of `callee`: directly, or at any distance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub callee: String,
    pub is_direct: bool,
    pub is_negated: bool,
}

impl Order {
    pub fn holds(&self, history: &History) -> bool {
        let follows = match self.is_direct {
            true => history.last.as_ref() == Some(&self.callee),
            false => history.earlier.contains(&self.callee),
        };
        follows != self.is_negated
    }
}

/// In how many distinct visits something holds, and how many there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Support {
    pub harmful: [usize; 2],
    pub harmless: [usize; 2],
}
