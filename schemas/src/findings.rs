//! What went wrong in each failing run.

use std::collections::BTreeMap;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::anomalies::Objection;
use crate::changes::Sides;
use crate::complaints::Complaint;
use crate::evidence::Evidence;
use crate::facts::{Fact, Link, Operand};
use crate::points::{Point, Points, Value};
use crate::strands::{LineVisit, Listing, Strand};
use crate::trace::extent::Limit;
use crate::trace::watches::Watch;

/// The most callers of a step.
pub const CALLER_LIMIT: usize = 32;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    /// By test. Of a test's chains, the first is the one to tell.
    pub chains: Vec<Chain>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Chain {
    pub test: String,
    pub basis: Basis,
    /// Whether the runs were of the reduced input.
    pub reduced: bool,
    /// From the cause to the failure, in the order of execution.
    pub steps: Vec<Finding>,
    /// The change as it ran.
    pub listings: Vec<Listing>,
    /// For a crash, the lines of the last step's innermost callers, in their order.
    pub stack: Vec<LineVisit>,
    /// What the steps and the listings were chosen from, the likeliest first.
    pub strands: Vec<Strand>,
    /// How many steps were folded into its links, to keep it short.
    pub omitted: u64,
    /// The most telling of those in their order, each with the index of the step that it precedes.
    pub folded: Vec<(u32, Finding)>,
    /// Every place where the run differs from the passing one, each at its first time.
    pub differences: Vec<Finding>,
    /// Every place where it leaves the models.
    pub anomalies: Vec<Finding>,
    /// How many anomalies were dropped because the function never mentions their variable.
    pub filtered: u64,
    pub events: u64,
    /// What keeps it from leading all the way from changed code to the failure.
    pub flaw: Option<Flaw>,
    /// What a tool has said of the failure, be it only to a file or a pipe of the test's.
    pub complaint: Option<Complaint>,
    /// Whether each run had the fixed clock and randomness, which its moments then depend on.
    pub pinned: Sides<bool>,
    /// Whether the runs were too long to record whole.
    pub has_windows: bool,
    /// What has ended the recording of a run early.
    pub limit: Option<Limit>,
    /// Where each run has the earliest wrong value, if that was written before its window.
    pub inherited: Sides<Option<Watch>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Flaw {
    /// No recorded dependence leads from changed code to its first step.
    Unrooted,
    /// No recorded dependence leads from its last step to what the test judges.
    Unanchored,
    /// The passing run uses memory that it has not written.
    UnsoundTwin,
    /// The way to the step with this index was too long to record or to follow, and no rerun has
    /// proved it.
    Unbridged(u32),
}

/// What the failing run was compared with to find the steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    Twin,
    /// The same test's run on the good version.
    Good,
    #[default]
    Models,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub role: StepRole,
    pub place: Place,
    /// Where on its line the clause starts, in bytes from 1.
    pub column: Option<u32>,
    pub fact: Fact,
    /// Only in format 2: a string of an object that its function was given.
    pub context: Option<Operand>,
    /// The index of the earlier step that it depends on, and how. `None` starts a strand.
    pub follows: Option<(u32, Link)>,
    /// Whether it is the place to look first.
    pub is_key: bool,
    /// What the models say, if no passing test showed the like.
    pub unusual: Option<Objection>,
    /// From 0 to 1: one less the chance that a run without the fault has so rare a value or way there.
    pub unusualness: f64,
    /// How often it occurred. It is listed once, at the first.
    pub count: u64,
    pub moment: Moment,
    /// The calls that led to it, innermost first.
    pub callers: Vec<Place>,
    /// The ways to undo it in a rerun, each a set of values to force, in the order to try them.
    pub remedies: Vec<Vec<Force>>,
    pub proof: Option<Proof>,
    /// For an anomaly: whether the run only adds a value to a set, and breaks no relation.
    pub extends: bool,
    /// The values at its moment. The one that the step is about comes first.
    pub values: Vec<Reading>,
    /// By their names, the statements that have written those values in the failing run.
    pub origins: BTreeMap<String, Place>,
    /// For a branch at which the runs part, the line that each goes on at.
    pub onward: Sides<Option<u32>>,
    pub range: Option<Range>,
    pub course: Course,
    pub evidence: Evidence,
}

/// One variable, in the words of a report.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    pub name: String,
    pub failing: String,
    /// Absent if the passing run has no such moment or variable.
    pub passing: Option<String>,
}

/// A number of the failing run, and what all passing tests had in its place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Range {
    pub name: String,
    pub failing: f64,
    pub least: f64,
    pub greatest: f64,
}

/// The moves from line to line in a step's function, as pairs of the bad version's lines.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Course {
    /// Those that its automaton allows. Empty if it has none.
    pub passing: BTreeSet<(u32, u32)>,
    /// Those of the call in which the step occurs.
    pub failing: BTreeSet<(u32, u32)>,
}

/// In the bad version.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    pub line: u32,
    pub function: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FindingKind {
    #[default]
    Value,
    Flow,
    Invariant,
    Automaton,
    Crash,
}

/// The part of the explanation that a step belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StepRole {
    /// It has computed a value that changed code goes by.
    Origin,
    Change,
    #[default]
    Effect,
    Symptom,
}

/// Another value, to put in place of a run's own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Force {
    pub moment: Moment,
    /// An index into the point's variables.
    pub variable: u16,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    To(Value),
    /// Adds to it. If the value is only read, the memory keeps its own.
    By(i8),
    /// Has a test come out the other way.
    Flip,
    /// The same, but only when its two sides are equal: `<` acts as `<=`, and so on.
    FlipTie,
}

/// The test passed when the step was undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Proof {
    Alone,
    /// With the other steps that say so; none of them can be left out.
    Together,
}

/// An instant of a run that a rerun can find again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    pub stream: String,
    pub point: u32,
    /// Counted from 1.
    pub hit: u64,
}

impl Moment {
    /// Stands for each visit to a point, in any stream.
    pub fn every(point: u32) -> Moment {
        Moment { point, ..Moment::default() }
    }

    pub fn is_every(&self) -> bool {
        self.hit == 0
    }
}

impl Chain {
    pub fn is_proven(&self) -> bool {
        self.steps.iter().any(|it| it.proof.is_some())
    }
}

impl Place {
    pub fn of(points: &Points, point: &Point) -> Place {
        let (file, function) =
            (points.file_of(point).to_owned(), points.function_of(point).name.clone());
        Place { file, line: point.line, function }
    }
}
