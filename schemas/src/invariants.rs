//! What the values at each point had in common over the passing runs.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::points::{Function, Point, PointKind, Value};
use crate::{Artifact, Digest, Kind};

/// A model keeps its evidence beside its invariants, so that any two models merge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invariants {
    /// The digest of the sources that were traced.
    pub tree: Digest,
    pub runs: u64,
    pub events: u64,
    /// Ordered by function and spot.
    pub points: Vec<PointModel>,
}

impl Artifact for Invariants {
    const KIND: Kind = Kind::Invariants;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PointModel {
    pub function: Function,
    pub spot: Spot,
    /// Ordered by name.
    pub variables: Vec<(String, Evidence)>,
    /// The pairs of `variables`, by index, that ever had values together.
    pub pairs: Vec<(u16, u16, Orderings)>,
    pub invariants: Vec<Invariant>,
}

/// Where in a function values are observed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Spot {
    Entry,
    /// A line, and the part of it.
    Line(u32, u32),
    Exit,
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

/// What was seen of one variable. A value that stays from one visit to the next is one sample.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub samples: u64,
    /// How many samples were pointers other than null.
    pub non_nulls: u64,
    /// The distinct values in order, until there are too many or one is a raw address.
    pub distinct: Option<Vec<Value>>,
    /// The least and the greatest value, as long as all are numbers.
    pub extremes: Option<[Extreme; 2]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extreme {
    pub value: Value,
    pub hits: u64,
}

/// How often the first variable of a pair was less than, equal to and greater than the second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Orderings {
    pub less: u64,
    pub equal: u64,
    pub greater: u64,
    /// One of them was NaN.
    pub unordered: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invariant {
    pub variable: String,
    pub claim: Claim,
    pub samples: u64,
    /// One less the chance that so many samples would fit by accident.
    pub confidence: f64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Claim {
    /// A constant or a small set of values; also "is null".
    OneOf(Vec<Value>),
    NotNull,
    /// A bound or a sign.
    Bound(Relation, Value),
    /// A comparison with another variable.
    Compares(Relation, String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Relation {
    Less,
    AtMost,
    Equal,
    AtLeast,
    Greater,
}

impl Relation {
    pub fn allows(self, ordering: std::cmp::Ordering) -> bool {
        match self {
            Relation::Less => ordering.is_lt(),
            Relation::AtMost => ordering.is_le(),
            Relation::Equal => ordering.is_eq(),
            Relation::AtLeast => ordering.is_ge(),
            Relation::Greater => ordering.is_gt(),
        }
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Relation::Less => "<",
            Relation::AtMost => "<=",
            Relation::Equal => "==",
            Relation::AtLeast => ">=",
            Relation::Greater => ">",
        })
    }
}

impl Value {
    /// Orders two numbers of one kind. NaN has no order.
    pub fn compare(&self, other: &Value) -> Option<std::cmp::Ordering> {
        match (self, other) {
            (Value::Integer(a), Value::Integer(b)) => Some(a.cmp(b)),
            (Value::Float(a), Value::Float(b)) => {
                f64::from_bits(*a).partial_cmp(&f64::from_bits(*b))
            }
            _ => None,
        }
    }
}

impl Claim {
    /// `other` is the value of the variable that a comparison names. Unknown values refute nothing.
    pub fn holds(&self, value: &Value, other: Option<&Value>) -> bool {
        let relates = |relation: &Relation, other: &Value| {
            // A change of type between versions leaves nothing to compare.
            std::mem::discriminant(value) != std::mem::discriminant(other)
                || value.compare(other).is_some_and(|ordering| relation.allows(ordering))
        };
        match self {
            _ if !value.is_known() => true,
            Claim::OneOf(values) => values.contains(value),
            Claim::NotNull => *value != Value::Null,
            Claim::Bound(relation, bound) => relates(relation, bound),
            Claim::Compares(relation, _) => other.is_none_or(|other| relates(relation, other)),
        }
    }
}

impl Invariant {
    /// The invariant as a condition, with its constants written by `describe`.
    pub fn condition(&self, describe: impl Fn(&Value) -> String) -> String {
        let name = &self.variable;
        match &self.claim {
            Claim::OneOf(values) => match &values[..] {
                [value] => format!("{name} == {}", describe(value)),
                _ => {
                    let values: Vec<String> = values.iter().map(describe).collect();
                    format!("{name} in {{{}}}", values.join(", "))
                }
            },
            Claim::NotNull => format!("{name} != null"),
            Claim::Bound(relation, bound) => format!("{name} {relation} {}", describe(bound)),
            Claim::Compares(relation, other) => format!("{name} {relation} {other}"),
        }
    }
}
