//! How the source writes a point's conditions and values, which a report repeats.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::points::{Points, Value};

/// What is known of one variable of one point.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Spelling {
    /// For a test.
    Clause(Clause),
    /// The source compares or assigns it with these names, as an index into [`Points::enums`].
    Named { names: Option<u32>, is_character: bool, is_flags: bool },
}

/// One operand of `&&` and `||` in a condition, or a whole condition without those.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Clause {
    pub text: String,
    pub line: u32,
    /// In bytes, counted from 1.
    pub column: u32,
    /// Whether the text holds when the recorded test is false.
    pub is_negated: bool,
    pub guard: Option<Guard>,
}

/// The statement that a condition decides on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Guard {
    pub is_loop: bool,
    /// The lines of the condition, and those of the loop's body or of the branch without its `else`.
    pub condition: RangeInclusive<u32>,
    pub body: RangeInclusive<u32>,
}

impl Points {
    fn spelling(&self, point: u32, variable: u16) -> Option<&Spelling> {
        let index = self.spellings.binary_search_by_key(&(point, variable), |it| it.0).ok()?;
        Some(&self.spellings[index].1)
    }

    pub fn clause(&self, point: u32, variable: u16) -> Option<&Clause> {
        match self.spelling(point, variable)? {
            Spelling::Clause(clause) => Some(clause),
            Spelling::Named { .. } => None,
        }
    }

    /// A value as the source would write it, if not as a number: `'x'`, or `O_RDWR | O_CREAT`.
    pub fn literal(&self, _point: u32, _variable: u16, _value: &Value) -> Option<String> {
        None
    }
}
