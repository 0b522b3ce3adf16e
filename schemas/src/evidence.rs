//! The moments of two runs at which the facts of a finding hold, so that a debugger can check them.

use serde::{Deserialize, Serialize};

use crate::changes::{Side, Sides};
use crate::findings::{Moment, Place};
use crate::points::Value;

/// Empty for an anomaly of the models.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Evidence {
    /// The finding's event, in each run that has it.
    pub moments: Sides<Option<Moment>>,
    /// If the passing run lacks the event: the last one before it that both runs have.
    pub parting: Option<Moment>,
    /// The statement at which the finding is told.
    pub statement: Option<Statement>,
    /// The passing version's name for the function of the event, if that is another.
    pub passing_function: Option<String>,
    /// The passing run's statement that it is compared with, if that has another text.
    pub predecessor: Option<Statement>,
    /// Of a branch, in each run.
    pub tests: Sides<Option<Test>>,
    /// What the other run does, if only one has the event. `None` if that is not known.
    pub omission: Option<Omission>,
    /// For each of the finding's origins: the name, its read, and its write.
    pub writes: Vec<(String, Sighting, Write)>,
    /// For a misuse of a block, the call that has allocated it.
    pub allocation: Option<Moment>,
}

/// A moment, with its place in the version that its own run is of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    pub side: Side,
    pub moment: Moment,
    pub place: Place,
}

/// One value as it was recorded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    pub moment: Moment,
    /// An index into the point's variables.
    pub variable: u16,
    pub value: Value,
    /// Whether a second run of the same version has another value there.
    pub varies: bool,
}

/// A condition as the source has it, and how it came out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Test {
    pub clause: String,
    pub holds: bool,
    pub sighting: Sighting,
}

/// The event that has last written a value, and the statement that stands for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Write {
    pub moment: Moment,
    pub statement: Statement,
    /// Whether it is a library call that was only given the memory, and may have left it as it was.
    pub is_possible: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Omission {
    /// The run comes to none of these points after one moment and before another, or before its end.
    Absent { from: Moment, until: Option<Moment>, points: Vec<u32> },
    /// The run does the same at another time.
    Moved { to: Statement, is_later: bool },
}
