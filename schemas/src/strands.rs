//! The steps that a chain could have. `check` finds them, and reruns help to choose among them.

use serde::{Deserialize, Serialize};

use crate::changes::{Side, Sides};
use crate::evidence::{Statement, Test};
use crate::facts::{Link, Operand};
use crate::findings::{Finding, Flaw, Place};
use crate::points::Role;

/// The most frames that are shown of a stack.
pub const STACK_LINES: usize = 6;

/// One call of changed code that may have done the harm, with the way from there to the symptom.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Strand {
    /// The others refer to them by index.
    pub candidates: Vec<Candidate>,
    /// The statements that could be the place to look first, nearest to the harm first.
    pub leads: Vec<u32>,
    /// Other statements of the call. One whose undoing cures the test proves that the call does harm,
    /// though it may only lead around the fault.
    pub probes: Vec<u32>,
    /// The first value or branch that the call makes otherwise than the passing run's.
    pub onset: Option<u32>,
    /// What both runs then do otherwise, on every way from there to the symptom, in their order.
    pub effects: Vec<u32>,
    /// The first step after a stretch that was too long to follow.
    pub past_gap: Option<u32>,
    pub symptom: Option<u32>,
    /// Whether the call already works from a wrong value that other changed code has made.
    pub is_carrier: bool,
    /// Whether no call of another changed function leads to the symptom as surely.
    pub is_unrivalled: bool,
    /// The lines of each are in the order of their worth.
    pub listings: Vec<Listing>,
    /// The listings of the edited functions that the harm depends on, nearest first.
    pub grounds: Vec<u32>,
    /// For a crash, the lines of its innermost callers.
    pub stack: Vec<LineVisit>,
    pub flaw: Option<Flaw>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Candidate {
    pub step: Finding,
    /// Orders the steps of all strands as the failing run comes to them.
    pub time: u32,
    pub visibility: Visibility,
    /// Whether the commit has changed its line, or the two versions have that otherwise.
    pub is_changed: bool,
    /// The next candidate on its recorded way to the symptom.
    pub effect: Option<(u32, Link)>,
    /// The one that has computed an operand. It is shown if this is the lead, or an origin of that.
    pub origin: Option<(u32, Link)>,
    /// An index into the strand's listings: that of its call.
    pub listing: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Visibility {
    /// Only as the chosen lead, or as an origin.
    #[default]
    Optional,
    /// The page unfolds it.
    Folded,
    Always,
}

/// Lines of one call as they ran, in both runs if both make the call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    /// Where the function starts.
    pub place: Place,
    /// The same in the passing version, if its run makes the call.
    pub passing_place: Option<Place>,
    pub caller: Option<Place>,
    pub lines: Vec<LineVisit>,
}

/// One time that a run comes to a line. The passing run has only those that the failing run lacks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LineVisit {
    pub side: Side,
    /// In the version that its run is of.
    pub line: u32,
    pub statement: Option<Statement>,
    /// Whether the call also comes there at other times.
    pub is_repeated: bool,
    /// In the order in which the line uses them.
    pub values: Vec<LineValue>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LineValue {
    pub role: Role,
    pub operand: Operand,
    pub tests: Sides<Option<Test>>,
}
