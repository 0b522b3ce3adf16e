//! All that is kept of the samples at one site. It does not depend on their order.

use serde::{Deserialize, Serialize};

use super::Outcomes;
use crate::points::Value;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// One for each column.
    pub variables: Vec<Seen>,
    /// One for each pair of columns that is compared.
    pub pairs: Vec<Together>,
    /// The linear equations that all samples satisfy, in reduced form. `None` before the first.
    pub equations: Option<Vec<Equation>>,
    /// Three for each simple predicate: where it came out less, equal and greater.
    pub cases: Vec<Case>,
}

/// A value that stays from one visit of a point to the next is one sample.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    pub samples: u64,
    /// Whether it was ever unknown.
    pub has_gaps: bool,
    /// The distinct values, unless it `is_wide`.
    pub values: Vec<Value>,
    /// It has had too many values for a set, or a raw address.
    pub is_wide: bool,
    /// The least and the greatest of the values that have an order.
    pub extremes: Option<[Extreme; 2]>,
    /// How it has compared with zero or null.
    pub signs: Outcomes,
    /// For a sequence, how an element has compared with the next, and in how many samples.
    pub steps: (Outcomes, u64),
    pub is_no_power_of_two: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extreme {
    pub value: Value,
    pub hits: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Together {
    pub samples: u64,
    pub outcomes: Outcomes,
    /// Whether the first was ever no multiple or no element of the second; and the other way round.
    pub is_apart: [bool; 2],
    /// Bit `8 * i + j` says that the two have had their `i`th and `j`th value together.
    pub combinations: u64,
}

/// Gives one column from earlier ones that no equation gives, modulo the prime 2¹²⁷ − 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Equation {
    pub column: u16,
    pub constant: u128,
    /// Columns in order, with their factors.
    pub terms: Vec<(u16, u128)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub samples: u64,
    /// A bit for each case that some sample has had together with this one.
    pub with: u128,
}
