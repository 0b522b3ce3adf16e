//! Carries lines from an old version to a new one, through edits, moves and re-indentation.

use std::cell::OnceCell;
use std::ops::Range;

use imara_diff::{Algorithm, Diff, Hunk, InternedInput};
use whybroke_schemas::changes::{FileChange, Side, Sides};

/// Lines count as moved if they stand in only one place with up to so many neighbours on each side.
const CONTEXT: u32 = 2;

pub struct Carrier<'c> {
    files: Vec<Compared<'c>>,
}

/// A changed file, with what is worked out when it is first needed.
struct Compared<'c> {
    change: &'c FileChange,
    /// Without their spaces.
    lines: Sides<OnceCell<Vec<Vec<u8>>>>,
    edits: OnceCell<Vec<Hunk>>,
}

/// Lines of the old version and those that stand for them now, counted from 0.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    /// Those that were asked for, and all of each later edit that reaches into them.
    pub old: Range<u32>,
    pub file: String,
    pub new: Range<u32>,
    /// Whether they differ in more than their spaces.
    pub was_edited: bool,
}

impl<'c> Carrier<'c> {
    /// The good side of the files is the old version.
    pub fn new(files: &'c [FileChange]) -> Carrier<'c> {
        let file = |change| Compared { change, lines: Sides::default(), edits: OnceCell::new() };
        Carrier { files: files.iter().map(file).collect() }
    }

    /// Carries one line, counted from 1, and says whether it was edited. Within an edit, a line
    /// keeps its distance from the edit's start as far as it can.
    pub fn line(&self, path: &str, line: u32) -> Option<(String, u32, bool)> {
        let Span { old, file, new, was_edited } = self.carry(path, line.saturating_sub(1)..line)?;
        Some((file, (new.start + line - old.start).min(new.end).max(1), was_edited))
    }

    /// `None` if the lines are gone with their file.
    pub fn carry(&self, path: &str, lines: Range<u32>) -> Option<Span> {
        let intact = |file: &str, start: u32| Span {
            old: lines.clone(),
            file: file.to_owned(),
            new: start..start + lines.len() as u32,
            was_edited: false,
        };
        let Some(file) =
            self.files.iter().find(|it| it.change.good.as_ref().is_some_and(|it| it.path == path))
        else {
            return Some(intact(path, lines.start));
        };
        let (mut old, mut shifts) = (lines.clone(), [0, 0]);
        let mut was_edited = false;
        for edit in file.edits() {
            let shift = i64::from(edit.after.end) - i64::from(edit.before.end);
            if edit.before.end <= lines.start {
                shifts = [shift; 2];
            } else if edit.before.start < lines.end {
                old = old.start.min(edit.before.start)..old.end.max(edit.before.end);
                (shifts[1], was_edited) = (shift, true);
            }
        }
        if was_edited && let Some((file, start)) = self.moved(file.lines(Side::Good), &lines) {
            return Some(intact(file, start));
        }
        let new =
            (i64::from(old.start) + shifts[0]) as u32..(i64::from(old.end) + shifts[1]) as u32;
        Some(Span { old, file: file.change.bad.as_ref()?.path.clone(), new, was_edited })
    }

    fn moved(&self, before: &[Vec<u8>], lines: &Range<u32>) -> Option<(&str, u32)> {
        (1..=CONTEXT).rev().find_map(|context| {
            let start = lines.start.saturating_sub(context);
            let wanted =
                before.get(start as usize..before.len().min((lines.end + context) as usize))?;
            let mut places = self.files.iter().flat_map(|file| {
                let windows = (0..).zip(file.lines(Side::Bad).windows(wanted.len().max(1)));
                let starts = windows.filter(|it| it.1 == wanted).map(|it| it.0);
                starts.map(|it| (file.change.path(), it + lines.start - start))
            });
            places.next().filter(|_| places.next().is_none())
        })
    }
}

impl Compared<'_> {
    fn lines(&self, side: Side) -> &[Vec<u8>] {
        let squeeze =
            |line: &[u8]| line.iter().copied().filter(|it| !it.is_ascii_whitespace()).collect();
        self.lines[side].get_or_init(|| self.change.lines(side).into_iter().map(squeeze).collect())
    }

    fn edits(&self) -> &[Hunk] {
        self.edits.get_or_init(|| {
            let mut input = InternedInput::default();
            input.update_before(self.lines(Side::Good).iter().map(Vec::as_slice));
            input.update_after(self.lines(Side::Bad).iter().map(Vec::as_slice));
            let mut diff = Diff::compute(Algorithm::Myers, &input);
            diff.postprocess_no_heuristic(&input);
            diff.hunks().collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use whybroke_schemas::Bytes;
    use whybroke_schemas::changes::{FileVersion, Mode, Sides};

    use super::*;

    /// Each letter is a line, and a capital is indented.
    fn file(path: &str, letters: &str) -> Option<FileVersion> {
        let line = |it: char| {
            format!("{}{}\n", if it.is_uppercase() { "\t" } else { "" }, it.to_lowercase())
        };
        let bytes = Bytes(String::from_iter(letters.chars().map(line)).into_bytes());
        Some(FileVersion { path: path.into(), mode: Mode::Plain, bytes })
    }

    #[test]
    fn lines_are_followed_through_renames_indentation_edits_and_moves() {
        let files = [
            Sides { good: file("old.c", "abcdefghij"), bad: file("new.c", "xABCyyyF") },
            Sides { good: None, bad: file("other.c", "zghij") },
        ];
        let carry = |path, lines| {
            let Span { old, file, new, was_edited } =
                Carrier::new(&files).carry(path, lines).unwrap();
            format!("{old:?} {file} {new:?} {was_edited}")
        };
        assert_eq!(carry("old.c", 1..3), "1..3 new.c 2..4 false");
        assert_eq!(carry("old.c", 2..2), "2..2 new.c 3..3 false");
        assert_eq!(carry("old.c", 3..4), "3..5 new.c 4..7 true");
        assert_eq!(carry("old.c", 7..9), "7..9 other.c 2..4 false");
        assert_eq!(carry("same.c", 4..5), "4..5 same.c 4..5 false");
    }
}
