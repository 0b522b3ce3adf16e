//! How the source writes a point's conditions and values, which a report repeats.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::points::{Points, Value};

/// What is known of one variable of one point.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Spelling {
    /// For a test.
    Clause(Clause),
    /// For an integer.
    Named {
        /// The source compares or assigns it with these names, as an index into [`Points::enums`].
        names: Option<u32>,
        /// The width of its type.
        bits: u8,
        is_character: bool,
        is_flags: bool,
    },
    /// For a pointer: each global whose address the source writes as a macro, and that macro.
    Addresses(Vec<(String, String)>),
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
            _ => None,
        }
    }

    /// A value as the source would write it, if not as a number: `'x'`, or `O_RDWR | O_CREAT`.
    pub fn literal(&self, point: u32, variable: u16, value: &Value) -> Option<String> {
        match (self.spelling(point, variable)?, value) {
            (Spelling::Addresses(names), Value::Symbol(symbol)) => {
                only(names.iter().filter(|it| it.0 == **symbol).map(|it| &it.1)).cloned()
            }
            (&Spelling::Named { names, bits, is_character, is_flags }, &Value::Integer(number)) => {
                let names = names.and_then(|it| self.enums.get(it as usize));
                // C converts a constant to the variable's type, or both to `int`.
                let mask = u64::MAX >> (64 - bits.clamp(32, 64));
                let named = |wanted: u64| {
                    let all = names.into_iter().flatten();
                    all.filter(move |it| it.0 as u64 & mask == wanted).map(|it| &it.1)
                };
                let word = number as u64 & mask;
                let combination = only(named(word).filter(|it| it.contains('|')));
                let single = |word| only(named(word).filter(|it| !it.contains('|')));
                (combination.or_else(|| single(word)).cloned())
                    .or_else(|| (is_flags && number > 0).then(|| flags(word, single))?)
                    .or_else(|| is_character.then(|| character(number))?)
            }
            _ => None,
        }
    }
}

/// Of two names for one value, neither is known to be meant.
fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// The names of the bits that are set. A bit without a name may be part of a wider field, whose
/// other bits then do not mean their names either.
fn flags<'n>(word: u64, name_of: impl Fn(u64) -> Option<&'n String>) -> Option<String> {
    let bits = (0..u64::BITS).map(|it| 1 << it).filter(|it| word & it != 0);
    let names: Option<Vec<&str>> = bits.map(|bit| Some(name_of(bit)?.as_str())).collect();
    Some(names?.join(" | "))
}

fn character(number: i128) -> Option<String> {
    match u8::try_from(number).ok()? {
        byte @ (0 | b'\t' | b'\n' | b'\r' | b' '..=b'~') => Some(format!("{:?}", char::from(byte))),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn literal(names: &[(i64, &str)], is_flags: bool, number: i128) -> Option<String> {
        let spelling =
            Spelling::Named { names: Some(0), bits: 32, is_character: !is_flags, is_flags };
        let points = Points {
            enums: vec![names.iter().map(|it| (it.0, it.1.to_owned())).collect()],
            spellings: vec![((0, 0), spelling)],
            ..Points::default()
        };
        points.literal(0, 0, &Value::Integer(number))
    }

    #[test]
    fn a_name_goes_before_a_character() {
        let written = |number| literal(&[(-1, "EOF"), (1, "A"), (1, "B")], false, number);
        assert_eq!([-1, 0xffff_ffff].map(|it| written(it).unwrap()), ["EOF"; 2]);
        assert_eq!([120, 0, 39].map(|it| written(it).unwrap()), ["'x'", r"'\0'", r"'\''"]);
        assert_eq!([1, 200].map(written), [None, None]);
    }

    #[test]
    fn flags_are_named_bit_by_bit() {
        let written = |number| literal(&[(1, "A"), (4, "C"), (4, "NONE | C")], true, number);
        assert_eq!([4, 5].map(|it| written(it).unwrap()), ["NONE | C", "A | C"]);
        assert_eq!([0, 2, 25, -1].map(written), [None, None, None, None]);
    }
}
