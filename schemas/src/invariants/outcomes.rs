//! How two values compare.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{BitAnd, BitOr, BitOrAssign};

use serde::{Deserialize, Serialize};

use crate::points::Value;

/// A set of the ways in which a comparison can come out. A relation is the set that it allows.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Outcomes(u8);

impl Outcomes {
    pub const NONE: Outcomes = Outcomes(0);
    pub const LESS: Outcomes = Outcomes(1);
    pub const EQUAL: Outcomes = Outcomes(2);
    pub const GREATER: Outcomes = Outcomes(4);
    /// Two different pointers, or a NaN.
    pub const UNORDERED: Outcomes = Outcomes(8);
    pub const AT_MOST: Outcomes = Outcomes(1 | 2);
    pub const AT_LEAST: Outcomes = Outcomes(2 | 4);
    pub const UNEQUAL: Outcomes = Outcomes(1 | 4 | 8);
    pub const ORDERED: [Outcomes; 3] = [Outcomes::LESS, Outcomes::EQUAL, Outcomes::GREATER];

    pub fn of(a: &Value, b: &Value) -> Outcomes {
        match (a, b) {
            (Value::Integer(a), Value::Integer(b)) => a.cmp(b).into(),
            (Value::Float(a), Value::Float(b)) => f64::from_bits(*a)
                .partial_cmp(&f64::from_bits(*b))
                .map_or(Outcomes::UNORDERED, Outcomes::from),
            (Value::Text(a), Value::Text(b)) => a.cmp(b).into(),
            (Value::Sequence(a), Value::Sequence(b)) => {
                let mut pairs = a.iter().zip(b).map(|(a, b)| Outcomes::of(a, b));
                pairs.find(|&it| it != Outcomes::EQUAL).unwrap_or(a.len().cmp(&b.len()).into())
            }
            _ if a == b => Outcomes::EQUAL,
            _ => Outcomes::UNORDERED,
        }
    }

    /// Against zero, or null.
    pub fn sign(value: &Value) -> Outcomes {
        Outcomes::of(value, &value.zero())
    }

    pub fn allows(self, seen: Outcomes) -> bool {
        self | seen == self
    }

    /// With the two sides swapped.
    pub fn mirrored(self) -> Outcomes {
        Outcomes(self.0 & (2 | 8) | (self.0 & 1) << 2 | (self.0 & 4) >> 2)
    }

    /// The narrowest of the six relations that allows all of these.
    pub fn relation(self) -> Option<Outcomes> {
        let wider = [Outcomes::AT_MOST, Outcomes::AT_LEAST, Outcomes::UNEQUAL];
        let mut relations = Outcomes::ORDERED.into_iter().chain(wider);
        relations.find(|it| it.allows(self) && self != Outcomes::NONE)
    }
}

impl From<Ordering> for Outcomes {
    fn from(ordering: Ordering) -> Outcomes {
        Outcomes(1 << (ordering as i8 + 1))
    }
}

impl BitOr for Outcomes {
    type Output = Outcomes;

    fn bitor(self, other: Outcomes) -> Outcomes {
        Outcomes(self.0 | other.0)
    }
}

impl BitOrAssign for Outcomes {
    fn bitor_assign(&mut self, other: Outcomes) {
        self.0 |= other.0;
    }
}

impl BitAnd for Outcomes {
    type Output = Outcomes;

    fn bitand(self, other: Outcomes) -> Outcomes {
        Outcomes(self.0 & other.0)
    }
}

impl fmt::Display for Outcomes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match *self {
            Outcomes::LESS => "<",
            Outcomes::AT_MOST => "<=",
            Outcomes::EQUAL => "==",
            Outcomes::AT_LEAST => ">=",
            Outcomes::GREATER => ">",
            _ => "!=",
        })
    }
}
