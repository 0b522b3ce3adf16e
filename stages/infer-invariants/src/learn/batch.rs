//! One column of a batch of samples. A set of rows is a word with a bit for each.

use whybroke_schemas::invariants::{Column, Outcomes, Sort};
use whybroke_schemas::points::Value;

pub(super) const ROWS: usize = 64;

#[derive(Default)]
pub(super) struct Cells {
    pub is_integer: bool,
    pub is_sequence: bool,
    is_ignored: bool,
    /// One of the two holds the rows. An unknown integer stands as 0.
    pub integers: Vec<i128>,
    pub others: Vec<Value>,
    pub known: u64,
    pub fresh: u64,
    /// The least and the greatest known integer.
    pub range: [i128; 2],
    /// While the variable has few values: the index of each, and the rows that have it.
    pub groups: Vec<(usize, u64)>,
}

impl Cells {
    pub(super) fn new(column: &Column) -> Cells {
        let Column { sort, is_sequence, .. } = *column;
        let is_integer = !is_sequence && matches!(sort, Sort::Integer | Sort::Count | Sort::Label);
        Cells { is_integer, is_sequence, is_ignored: sort == Sort::Ignored, ..Cells::default() }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, value: &Value, row: u64) {
        match (self.is_integer, value) {
            (true, Value::Integer(number)) => {
                self.integers.push(*number);
                self.known |= row;
            }
            (true, _) => self.integers.push(0),
            _ if self.is_ignored => {}
            _ => {
                self.others.push(value.canonical());
                self.known |= if value.is_known() { row } else { 0 };
            }
        }
    }

    pub(super) fn clear(&mut self) {
        self.integers.clear();
        self.others.clear();
        self.groups.clear();
        (self.known, self.fresh) = (0, 0);
    }

    /// The rows in which it is less than, equal to and greater than zero. A pointer counts as
    /// greater, and NaN as both less and greater.
    pub(super) fn signs(&self) -> [u64; 3] {
        match self.range {
            _ if !self.is_integer => {}
            [low, _] if low > 0 => return [0, 0, self.known],
            [_, high] if high < 0 => return [self.known, 0, 0],
            _ => return compare(&self.integers, &[0; ROWS], self.known),
        }
        let mut signs = [0; 3];
        for row in rows(self.known) {
            let hits = match (Outcomes::sign(&self.others[row]), &self.others[row]) {
                (Outcomes::UNORDERED, Value::Float(_)) => Outcomes::UNEQUAL,
                (Outcomes::UNORDERED, _) => Outcomes::GREATER,
                (sign, _) => sign,
            };
            for (rows, outcome) in signs.iter_mut().zip(Outcomes::ORDERED) {
                *rows |= u64::from(hits.allows(outcome)) << row;
            }
        }
        signs
    }
}

/// Of the rows `among`, those in which `a` is less than, equal to and greater than `b`.
#[inline]
pub(super) fn compare(a: &[i128], b: &[i128], among: u64) -> [u64; 3] {
    let (mut less, mut equal) = (0, 0);
    for (a, b) in a.iter().zip(b).rev() {
        (less, equal) = (less << 1 | u64::from(a < b), equal << 1 | u64::from(a == b));
    }
    [less & among, equal & among, !(less | equal) & among]
}

/// Which of those three sets have rows.
pub(super) fn outcomes(rows: [u64; 3]) -> Outcomes {
    let seen = Outcomes::ORDERED.into_iter().zip(rows).filter(|it| it.1 != 0);
    seen.fold(Outcomes::NONE, |all, it| all | it.0)
}

#[inline]
pub(super) fn rows(mut set: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let row = (set != 0).then_some(set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        row
    })
}
