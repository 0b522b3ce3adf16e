//! The difference between a passing and a failing text, as changes that apply one by one.

use std::fmt::Write;
use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput};
use memchr::{memchr, memrchr};

use crate::tokens::Unit;
use whybroke_wording::printable;

/// How many bytes to print on each side of a change, and of the change itself.
const CONTEXT: usize = 60;
const LONGEST_SHOWN: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pair {
    pub passing: Vec<u8>,
    pub failing: Vec<u8>,
}

pub struct TextChange {
    passing: Range<usize>,
    failing: Range<usize>,
}

impl Pair {
    /// Each change deletes, inserts or replaces one unit.
    pub fn changes(&self, unit: Unit) -> Vec<TextChange> {
        let mut changes = Vec::new();
        self.each_hunk(unit, |old, new| {
            let piece = |bounds: &[usize], index: usize| {
                bounds[index.min(bounds.len() - 1)]..bounds[(index + 1).min(bounds.len() - 1)]
            };
            let change =
                |index| TextChange { passing: piece(old, index), failing: piece(new, index) };
            changes.extend((0..old.len().max(new.len()) - 1).map(change));
        });
        changes
    }

    /// Applies the `chosen` changes to the passing text.
    pub fn blend(&self, changes: &[TextChange], chosen: &[usize]) -> Vec<u8> {
        let mut text = Vec::new();
        let mut done = 0;
        for change in chosen.iter().map(|&index| &changes[index]) {
            text.extend(&self.passing[done..change.passing.start]);
            text.extend(&self.failing[change.failing.clone()]);
            done = change.passing.end;
        }
        text.extend(&self.passing[done..]);
        text
    }

    /// The lines that differ, with `-` for the passing side and `+` for the failing side.
    pub fn describe(&self) -> String {
        let mut report = String::new();
        let (mut line, mut counted) = (1, 0);
        self.each_hunk(Unit::Line, |old, new| {
            line += self.failing[counted..new[0]].iter().filter(|&&byte| byte == b'\n').count();
            counted = new[0];
            let old = &self.passing[old[0]..old[old.len() - 1]];
            let new = &self.failing[new[0]..new[new.len() - 1]];
            let (head, tail) = common_ends(old, new);
            let _ = writeln!(report, "@@ line {line}, byte {}", counted + head + 1);
            for (sign, side) in [('-', old), ('+', new)] {
                let end = (side.len() - tail.saturating_sub(CONTEXT)).min(head + LONGEST_SHOWN);
                for text in printable(&side[head.saturating_sub(CONTEXT)..end]).lines() {
                    let _ = writeln!(report, "{sign}{text}");
                }
            }
        });
        report
    }

    /// Gives `visit` the bounds of the units on both sides of each hunk.
    fn each_hunk(&self, unit: Unit, mut visit: impl FnMut(&[usize], &[usize])) {
        // The common ends are trimmed first, since cutting all of a large text into characters
        // would take many times its size in memory.
        let (head, tail) = common_ends(&self.passing, &self.failing);
        let head = memrchr(b'\n', &self.passing[..head]).map_or(0, |at| at + 1);
        let suffix = &self.passing[self.passing.len() - tail..];
        let tail = memchr(b'\n', suffix).map_or(0, |at| tail - at - 1);
        let [old, new] = [&self.passing, &self.failing].map(|text| -> Vec<usize> {
            unit.bounds(&text[head..text.len() - tail]).iter().map(|bound| head + bound).collect()
        });
        let mut input = InternedInput::default();
        input.update_before(old.windows(2).map(|piece| &self.passing[piece[0]..piece[1]]));
        input.update_after(new.windows(2).map(|piece| &self.failing[piece[0]..piece[1]]));
        let bounds = |units: Range<u32>| units.start as usize..=units.end as usize;
        for hunk in Diff::compute(Algorithm::Myers, &input).hunks() {
            visit(&old[bounds(hunk.before)], &new[bounds(hunk.after)]);
        }
    }
}

/// The lengths of the common prefix, and of the common suffix of the rest.
fn common_ends(old: &[u8], new: &[u8]) -> (usize, usize) {
    let head = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let tails = old[head..].iter().rev().zip(new[head..].iter().rev());
    (head, tails.take_while(|(a, b)| a == b).count())
}
