//! One column of a batch of samples. A set of rows is a word with a bit for each.

use whybroke_schemas::invariants::{Column, Outcomes, Sort};
use whybroke_schemas::points::Value;

pub(super) const ROWS: usize = 64;

#[derive(Default)]
pub(super) struct Cells {
    pub is_integer: bool,
    pub is_sequence: bool,
    is_ignored: bool,
    /// The low 64 bits of each integer. An unknown one stands as 0.
    pub words: Vec<i64>,
    /// The rows whose integer is too large to be signed.
    pub huge: u64,
    /// Any other value, once for the rows in which it stays the same.
    pub runs: Vec<(Value, u64)>,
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
            (true, &Value::Integer(number)) => {
                self.words.push(number as i64);
                self.known |= row;
                if i64::try_from(number).is_err() {
                    self.huge |= row;
                }
            }
            (true, _) => self.words.push(0),
            _ if self.is_ignored || !value.is_known() => {}
            _ => self.push_other(value, row),
        }
    }

    fn push_other(&mut self, value: &Value, row: u64) {
        match self.runs.last_mut() {
            Some((last, rows)) if last == value => *rows |= row,
            _ => self.runs.push((value.canonical(), row)),
        }
        self.known |= row;
    }

    pub(super) fn clear(&mut self) {
        self.words.clear();
        self.runs.clear();
        self.groups.clear();
        (self.huge, self.known, self.fresh) = (0, 0, 0);
    }

    #[inline]
    pub(super) fn integer(&self, row: usize) -> i128 {
        i128::from(self.words[row]) + (i128::from(self.huge >> row & 1) << 64)
    }

    /// The rows that have this integer.
    pub(super) fn having(&self, number: i128) -> u64 {
        let alike = if i64::try_from(number).is_ok() { !self.huge } else { self.huge };
        rows_where(self.words.iter().map(|&it| it == number as i64)) & alike & self.known
    }

    /// The rows in which it is less than, equal to and greater than zero. A pointer counts as
    /// greater, and NaN as both less and greater.
    pub(super) fn signs(&self) -> [u64; 3] {
        match self.range {
            _ if !self.is_integer => self.signs_of_others(),
            [low, _] if low > 0 => [0, 0, self.known],
            [_, high] if high < 0 => [self.known, 0, 0],
            _ => {
                let less = rows_where(self.words.iter().map(|&it| it < 0)) & !self.huge;
                let equal = if self.words.contains(&0) { self.having(0) } else { 0 };
                [less, equal, self.known & !(less | equal)]
            }
        }
    }

    fn signs_of_others(&self) -> [u64; 3] {
        let mut signs = [0; 3];
        for (value, own) in &self.runs {
            let hits = match (Outcomes::sign(value), value) {
                (Outcomes::UNORDERED, Value::Float(_)) => Outcomes::UNEQUAL,
                (Outcomes::UNORDERED, _) => Outcomes::GREATER,
                (sign, _) => sign,
            };
            for (rows, outcome) in signs.iter_mut().zip(Outcomes::ORDERED) {
                *rows |= if hits.allows(outcome) { *own } else { 0 };
            }
        }
        signs
    }
}

/// The rows in which the integer of `a` is less than, equal to and greater than that of `b`.
#[inline]
pub(super) fn compare(a: &Cells, b: &Cells) -> [u64; 3] {
    let (pairs, alike) = (a.words.iter().zip(&b.words), !(a.huge ^ b.huge));
    let less = rows_where(pairs.clone().map(|(a, b)| a < b)) & alike | b.huge & !a.huge;
    let equal = rows_where(pairs.map(|(a, b)| a == b)) & alike;
    [less, equal, !(less | equal)].map(|it| it & a.known & b.known)
}

/// The values of two columns that are no integers, wherever they share a row.
pub(super) fn meetings<'c>(a: &'c Cells, b: &'c Cells) -> impl Iterator<Item = [&'c Value; 2]> {
    let (mut a, mut b) = (&a.runs[..], &b.runs[..]);
    let step = move || {
        let (own, other) = (a.first()?, b.first()?);
        // The lesser set ends no later.
        let done = if own.1 < other.1 { &mut a } else { &mut b };
        *done = &done[1..];
        Some((own.1 & other.1 != 0).then_some([&own.0, &other.0]))
    };
    std::iter::from_fn(step).flatten()
}

/// Which of those three sets have rows.
pub(super) fn outcomes(rows: [u64; 3]) -> Outcomes {
    let seen = Outcomes::ORDERED.into_iter().zip(rows).filter(|it| it.1 != 0);
    seen.fold(Outcomes::NONE, |all, it| all | it.0)
}

#[inline]
fn rows_where(answers: impl DoubleEndedIterator<Item = bool>) -> u64 {
    answers.rfold(0, |rows, it| rows << 1 | u64::from(it))
}

#[inline]
pub(super) fn rows(mut set: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let row = (set != 0).then_some(set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        row
    })
}
