//! One column of a batch of samples. A set of rows is stored as a 64-bit mask, with one bit for
//! each row.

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
    /// The rows whose integer is too large for an `i64`.
    pub huge: u64,
    /// The rows whose integer is unknown.
    gaps: u64,
    /// The values that are not integers. Each is stored once, with the consecutive rows that have
    /// it.
    pub runs: Vec<(Value, u64)>,
    pub known: u64,
    pub fresh: u64,
    /// The least and the greatest known integer.
    pub range: [i128; 2],
    /// The rows in which it is less than, equal to and greater than zero. A pointer counts as
    /// greater, and NaN as both less and greater.
    pub signs: [u64; 3],
    /// While the variable has few values: the index of each, and the rows that have it.
    pub groups: Vec<(usize, u64)>,
}

impl Cells {
    pub(super) fn new(column: &Column) -> Cells {
        let Column { sort, is_sequence, .. } = *column;
        let is_integer = !is_sequence && matches!(sort, Sort::Integer | Sort::Count | Sort::Label);
        Cells { is_integer, is_sequence, is_ignored: sort == Sort::Ignored, ..Cells::default() }
    }

    /// Returns the value's low 64 bits, which the caller later passes to [`Cells::close`]. For most
    /// integers nothing else needs to be stored.
    #[inline(always)]
    pub(super) fn take(&mut self, value: &Value, row: u64) -> i64 {
        match *value {
            Value::Integer(number) => {
                if number > i64::MAX.into() {
                    self.huge |= row;
                }
                return number as i64;
            }
            _ if self.is_integer => self.gaps |= row,
            _ if self.is_ignored || !value.is_known() => {}
            _ => self.take_other(value, row),
        }
        0
    }

    fn take_other(&mut self, value: &Value, row: u64) {
        match self.runs.last_mut() {
            Some((last, rows)) if last == value => *rows |= row,
            _ => self.runs.push((value.canonical(), row)),
        }
        self.known |= row;
    }

    /// Completes the batch, given the word of each row. There must be at least one row.
    pub(super) fn close(&mut self, words: impl Iterator<Item = i64>, fresh: u64) {
        if self.is_integer {
            self.close_integers(words);
        } else {
            self.signs = self.signs_of_others();
        }
        self.fresh = fresh & self.known;
    }

    fn close_integers(&mut self, words: impl Iterator<Item = i64>) {
        self.words.extend(words);
        self.known = u64::MAX >> (ROWS - self.words.len()) & !self.gaps;
        let words = self.words.iter().copied();
        let widen = |[low, high]: [i64; 2], it| [low.min(it), high.max(it)];
        let [low, high] = words.clone().fold([i64::MAX, i64::MIN], widen);
        // The range often shows that no value is negative, which saves a pass over the rows.
        let less = if low < 0 { rows_where(words.clone().map(|it| it < 0)) } else { 0 };
        let has_zero = low <= 0 && self.words.contains(&0);
        let equal = if has_zero { rows_where(words.map(|it| it == 0)) } else { 0 };
        let [less, equal] = [less, equal].map(|it| it & self.known & !self.huge);
        self.signs = [less, equal, self.known & !(less | equal)];
        self.range = [low.into(), high.into()];
        if self.huge | self.gaps != 0 {
            let known = rows(self.known).map(|row| self.integer(row));
            self.range =
                known.fold([i128::MAX, i128::MIN], |[low, high], it| [low.min(it), high.max(it)]);
        }
    }

    pub(super) fn clear(&mut self) {
        self.words.clear();
        self.runs.clear();
        self.groups.clear();
        (self.huge, self.gaps, self.known) = (0, 0, 0);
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

/// Pairs up the values of two columns that are not integers, wherever they share a row.
pub(super) fn meetings<'c>(a: &'c Cells, b: &'c Cells) -> impl Iterator<Item = [&'c Value; 2]> {
    let (mut a, mut b) = (&a.runs[..], &b.runs[..]);
    let step = move || {
        let (own, other) = (a.first()?, b.first()?);
        // The run with the smaller mask ends no later than the other, so it is the one to advance.
        let done = if own.1 < other.1 { &mut a } else { &mut b };
        *done = &done[1..];
        Some((own.1 & other.1 != 0).then_some([&own.0, &other.0]))
    };
    std::iter::from_fn(step).flatten()
}

/// Turns the rows that compare as less, equal and greater into the set of outcomes that occurred.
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
