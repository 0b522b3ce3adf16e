//! What the values at each point had in common over the passing runs.

mod claims;
mod convergence;
mod evidence;
mod outcomes;

use serde::{Deserialize, Serialize};

pub use self::claims::{Claim, Comparison, Family, Term};
pub use self::convergence::{Convergence, Stage};
pub use self::evidence::{Case, Equation, Evidence, Extreme, Seen, Together};
pub use self::outcomes::Outcomes;
use crate::Digest;
use crate::points::{Enumerators, Function, Point, PointKind};

/// Runs are dealt into so many folds by their names. Adding fold after fold gives the curve of
/// convergence, however the runs were sharded.
pub const FOLDS: usize = 8;

/// A model keeps its evidence beside its invariants, so that any two models merge.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Invariants {
    /// The digest of the sources that were traced. Daikon's files name none.
    pub tree: Option<Digest>,
    /// In each fold.
    pub runs: [u64; FOLDS],
    pub events: u64,
    /// Ordered by site.
    pub points: Vec<PointModel>,
    pub convergence: Convergence,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PointModel {
    pub site: Site,
    /// Of each fold that came here.
    pub evidence: [Option<Box<Evidence>>; FOLDS],
    pub invariants: Vec<Invariant>,
}

/// A place, and what is observed there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Site {
    /// Of a point in Daikon's files, only the name is known.
    pub function: Function,
    pub spot: Spot,
    pub columns: Vec<Column>,
    /// The constants that the source declares and the function names.
    pub constants: Enumerators,
}

impl Site {
    pub fn name(&self, variable: u16) -> &str {
        &self.columns[usize::from(variable)].name
    }
}

/// Where in a function values are observed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Spot {
    Entry,
    /// A line, and the part of it.
    Line(u32, u32),
    Exit,
    /// Any other point of Daikon's. The function's name is all of the point's.
    Other,
}

impl Spot {
    /// `None` for a call, which has no values of the program's own, and for included text.
    pub fn of(point: &Point) -> Option<Spot> {
        match point.kind {
            PointKind::Entry => Some(Spot::Entry),
            PointKind::Exit => Some(Spot::Exit),
            _ if point.kind.is_call() || point.included.is_some() => None,
            _ => Some(Spot::Line(point.line, point.part)),
        }
    }
}

/// A variable of the program's, or one that is derived from those.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    /// For a sequence, that of its elements.
    pub sort: Sort,
    pub is_sequence: bool,
    /// Columns are compared if these are equal or one is negative, and not at all without one.
    pub class: Option<i32>,
    /// The sequence whose size, least or greatest element this is.
    pub whole: Option<u16>,
    /// At an exit: whether it is a value of the call's entry, or derived from one.
    pub is_original: bool,
    /// The names of its values.
    pub labels: Enumerators,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Sort {
    Integer,
    /// The size of a sequence.
    Count,
    /// A boolean or an enum: an integer that is not for arithmetic.
    Label,
    Float,
    Pointer,
    Text,
    /// The name of a function, as the calling context has it.
    Context,
    /// Nothing is learned of it.
    Ignored,
}

impl Column {
    pub fn is_number(&self) -> bool {
        matches!(self.sort, Sort::Integer | Sort::Count) && !self.is_sequence
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invariant {
    pub claim: Claim,
    pub samples: u64,
    /// One less the chance that so many samples would fit by accident.
    pub confidence: f64,
    /// It follows from others, and is kept only as the plainest thing to say of a violation.
    pub is_implied: bool,
}
