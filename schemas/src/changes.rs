//! What differs between the good and the bad version.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut, Range, RangeInclusive};

use serde::{Deserialize, Serialize};

use crate::{Bytes, Digest};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    /// The digest of each whole tree, by which a stage tells which version a build is.
    pub trees: Sides<Digest>,
    pub files: Vec<FileChange>,
    /// Ordered by file, then by line. They are also the line map.
    pub hunks: Vec<Hunk>,
    /// The functions that the hunks affect, and their direct callers.
    pub functions: Vec<Function>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Side {
    Good,
    Bad,
}

impl Side {
    pub const BOTH: [Side; 2] = [Side::Good, Side::Bad];

    pub fn other(self) -> Side {
        match self {
            Side::Good => Side::Bad,
            Side::Bad => Side::Good,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Side::Good => "good",
            Side::Bad => "bad",
        }
    }
}

/// One value for each version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sides<T> {
    pub good: T,
    pub bad: T,
}

impl<T> Sides<T> {
    pub fn from_fn(mut make: impl FnMut(Side) -> T) -> Sides<T> {
        Sides { good: make(Side::Good), bad: make(Side::Bad) }
    }

    /// `own` belongs to `side`, and `other` to the other one.
    pub fn of(side: Side, own: T, other: T) -> Sides<T> {
        match side {
            Side::Good => Sides { good: own, bad: other },
            Side::Bad => Sides { good: other, bad: own },
        }
    }

    pub fn map<U>(self, mut make: impl FnMut(T) -> U) -> Sides<U> {
        Sides { good: make(self.good), bad: make(self.bad) }
    }

    pub fn try_from_fn<E>(mut make: impl FnMut(Side) -> Result<T, E>) -> Result<Sides<T>, E> {
        Ok(Sides { good: make(Side::Good)?, bad: make(Side::Bad)? })
    }
}

impl<T> Sides<Option<T>> {
    pub fn and_then<U>(self, mut make: impl FnMut(T) -> Option<U>) -> Sides<Option<U>> {
        self.map(|own| own.and_then(&mut make))
    }
}

impl<T> Index<Side> for Sides<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        match side {
            Side::Good => &self.good,
            Side::Bad => &self.bad,
        }
    }
}

impl<T> IndexMut<Side> for Sides<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        match side {
            Side::Good => &mut self.good,
            Side::Bad => &mut self.bad,
        }
    }
}

/// A file in each version: absent from one when added or deleted, under two paths when renamed.
pub type FileChange = Sides<Option<FileVersion>>;

/// A version holds its own environment variables in this folder, one a file. So they are compared,
/// reverted and cached as its sources are.
pub const VARIABLES_FOLDER: &str = ".whybroke-env";

impl FileChange {
    /// The name of the environment variable that the file stands for.
    pub fn variable(&self) -> Option<&str> {
        self.path().strip_prefix(VARIABLES_FOLDER)?.strip_prefix('/')
    }

    /// The bad version's path, or the good version's for a deleted file.
    pub fn path(&self) -> &str {
        self.bad.as_ref().or(self.good.as_ref()).map_or("", |version| &version.path)
    }

    /// The lines of one version, each with its ending.
    pub fn lines(&self, side: Side) -> Vec<&[u8]> {
        self[side].iter().flat_map(|file| file.bytes.split_inclusive(|&b| b == b'\n')).collect()
    }

    /// Whether both versions exist as text, so that their lines can be compared.
    pub fn compares_by_line(&self) -> bool {
        Side::BOTH.iter().all(|&side| self[side].as_ref().is_some_and(FileVersion::is_text))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileVersion {
    pub path: String,
    pub mode: Mode,
    /// For a symbolic link, its target.
    pub bytes: Bytes,
}

impl FileVersion {
    pub fn is_text(&self) -> bool {
        self.mode != Mode::Symlink && !self.bytes.contains(&0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    Plain,
    Executable,
    Symlink,
}

/// The smallest change that can be reverted alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hunk {
    /// An index into [`Changes::files`].
    pub file: usize,
    pub kind: HunkKind,
    /// Counted from 0. An empty range marks where the other version has lines.
    pub lines: Sides<Range<u32>>,
    /// The function that holds the hunk.
    pub function: Option<String>,
    /// Indexes into [`Changes::functions`]: those that hold the hunk, and those that use a macro,
    /// constant or variable that it changes.
    pub affects: Vec<usize>,
    /// Whether only comments and spaces differ.
    pub inert: bool,
    /// The names that either version of it defines, in order.
    pub defines: Vec<String>,
    /// The names in either version of it, in order.
    pub uses: Vec<String>,
    /// The hunks that its syntax and names say must be reverted with it.
    pub needs: Vec<usize>,
    /// Only in a culprit of format 1: the lines of the first bad commit's parent, where a revert brings back
    /// those and not the good version's.
    pub earlier: Option<Vec<Bytes>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HunkKind {
    /// A maximal run of changed lines.
    Lines,
    /// The file's existence, path and mode; and its content, unless that compares by line.
    File,
}

impl Hunk {
    pub fn new(file: usize, kind: HunkKind, lines: Sides<Range<u32>>) -> Hunk {
        let (function, affects, inert, defines, uses, needs, earlier) = Default::default();
        Hunk { file, kind, lines, function, affects, inert, defines, uses, needs, earlier }
    }

    /// Its lines in one version, as indexes into [`FileChange::lines`].
    pub fn span(&self, side: Side) -> Range<usize> {
        self.lines[side].start as usize..self.lines[side].end as usize
    }

    /// What a revert brings back, given the lines of the good version's file.
    pub fn restored<'a>(&'a self, good: &[&'a [u8]]) -> Vec<&'a [u8]> {
        match &self.earlier {
            Some(lines) => lines.iter().map(|it| &it[..]).collect(),
            None => good[self.span(Side::Good)].to_vec(),
        }
    }

    /// The first line in the bad version, from 1; for a pure deletion, the line before it.
    pub fn line(&self) -> u32 {
        self.lines.bad.start + u32::from(!self.lines.bad.is_empty())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    /// Absent from one version when the function was added or removed.
    pub places: Sides<Option<Place>>,
    /// Whether a hunk lies in it.
    pub edited: bool,
    /// Its direct callers. Known only for functions that a hunk affects.
    pub callers: Vec<usize>,
    /// The added and removed functions that it calls.
    pub one_sided_callees: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    /// Counted from 1.
    pub lines: RangeInclusive<u32>,
}

impl Place {
    pub fn contains(&self, file: &str, line: u32) -> bool {
        self.lines.contains(&line) && self.file == file
    }
}

impl Changes {
    /// These functions, and the added and removed ones that they call, at any depth. All are indexes.
    pub fn with_one_sided_callees(&self, mut chosen: BTreeSet<usize>) -> BTreeSet<usize> {
        let mut queue = Vec::from_iter(chosen.iter().copied());
        while let Some(index) = queue.pop() {
            let callees = &self.functions[index].one_sided_callees;
            queue.extend(callees.iter().filter(|&&callee| chosen.insert(callee)));
        }
        chosen
    }

    /// The version whose tree has this digest.
    pub fn side_of(&self, tree: Digest) -> Option<Side> {
        Side::BOTH.into_iter().find(|&side| self.trees[side] == tree)
    }

    /// Maps the lines of the file that has this path in the version `from`.
    pub fn line_map(&self, from: Side, path: &str) -> LineMap<'_> {
        let is_it = |file: &FileChange| file[from].as_ref().is_some_and(|file| file.path == path);
        let hunks = self.files.iter().position(is_it).map_or(&[][..], |index| {
            let start = self.hunks.partition_point(|hunk| hunk.file < index);
            &self.hunks[start..self.hunks.partition_point(|hunk| hunk.file <= index)]
        });
        LineMap { from, hunks }
    }
}

/// Finds where the lines of one file stand in the other version.
pub struct LineMap<'a> {
    from: Side,
    hunks: &'a [Hunk],
}

impl LineMap<'_> {
    /// From a version to itself.
    pub const SAME: LineMap<'static> = LineMap { from: Side::Bad, hunks: &[] };

    /// `None` when the line was changed. Lines count from 1.
    pub fn get(&self, line: u32) -> Option<u32> {
        let started = self.hunks.partition_point(|hunk| hunk.lines[self.from].start < line);
        let Some(hunk) = self.hunks[..started].last() else { return Some(line) };
        let past_hunk = line.checked_sub(hunk.lines[self.from].end).filter(|&past| past > 0)?;
        Some(hunk.lines[self.from.other()].end + past_hunk)
    }
}
