//! The bad version with some hunks reverted.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::ops::Range;

use anyhow::Result;
use whybroke_schemas::Bytes;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::{Changes, FileChange, FileVersion, Hunk, HunkKind, Side};
use whybroke_schemas::outcomes::Outcome;
use whybroke_sources::Tree;

/// Sources to try.
pub(crate) struct Variant {
    pub tree: Tree,
    /// How many are reverted.
    pub hunks: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Variants<'a> {
    pub changes: &'a Changes,
    pub bad: &'a Tree,
}

impl<'a> Variants<'a> {
    pub(crate) fn hunks(self, indexes: &[usize]) -> Vec<&'a Hunk> {
        indexes.iter().map(|&index| &self.changes.hunks[index]).collect()
    }

    pub(crate) fn of(self, indexes: &[usize]) -> Variant {
        self.reverting(&self.hunks(indexes))
    }

    pub(crate) fn good(self) -> Variant {
        self.reverting(&Vec::from_iter(&self.changes.hunks))
    }

    /// `hunks` are ordered by file and line.
    pub(crate) fn reverting(self, hunks: &[&Hunk]) -> Variant {
        let mut tree = self.bad.clone();
        let files = &self.changes.files;
        let by_file = || hunks.chunk_by(|a, b| a.file == b.file).map(|it| (&files[it[0].file], it));
        for old in by_file().filter_map(|(file, _)| file.bad.as_ref()) {
            tree.files.remove(OsStr::new(&old.path));
        }
        for new in by_file().filter_map(|(file, hunks)| reverted(file, hunks)) {
            tree.put(&new);
        }
        Variant { tree, hunks: hunks.len() }
    }
}

/// Whether the `good` builds are what the bad version would build to with all changes reverted.
/// That has the same sources, but another head in git, and its reverted files are the newest.
pub(crate) fn is_good_version_its_revert(
    changes: &Changes,
    bad: &Build,
    good: &[Build],
    tests: &[&Outcome],
) -> Result<bool> {
    let Some(exact) = good.iter().find(|it| it.recipe == bad.recipe) else { return Ok(false) };
    let of_builds = exact.outside.iter().chain(&bad.outside).map(|it| &it.touch);
    let mut touches = of_builds.chain(tests.iter().flat_map(|it| &it.good_run().touches));
    let compilations = exact.compilations.iter().chain(&bad.compilations);
    let compiled =
        HashSet::<&[u8]>::from_iter(compilations.flat_map(|it| &it.sources).map(|it| &it[..]));
    let versions = changes.files.iter().flat_map(|it| it.good.iter().chain(&it.bad));
    let changed = HashSet::<&[u8]>::from_iter(versions.map(|it| it.path.as_bytes()));
    let has_one_age = |build: &Build| -> Result<bool> {
        let tree = Tree::scan(&build.source)?;
        let others = tree
            .files
            .keys()
            .zip(tree.ages())
            .filter(|it| !changed.contains(it.0.as_encoded_bytes()));
        Ok(HashSet::<u32>::from_iter(others.map(|it| it.1)).len() <= 1)
    };
    Ok(!whybroke_variants::needs_own_flags(bad, tests)
        && exact.scripted.is_some()
        && !touches.any(|it| it.path().iter().any(|it| it == ".git"))
        && changed.is_subset(&compiled)
        && has_one_age(exact)?
        && has_one_age(bad)?)
}

/// One file with these of its hunks reverted; `None` when it then does not exist.
pub(crate) fn reverted(file: &FileChange, hunks: &[&Hunk]) -> Option<FileVersion> {
    if !file.compares_by_line() {
        return file.good.clone();
    }
    let (good, bad) = (file.lines(Side::Good), file.lines(Side::Bad));
    let mut lines: Vec<&[u8]> = Vec::new();
    let mut copied = 0;
    for hunk in hunks.iter().filter(|hunk| hunk.kind == HunkKind::Lines) {
        lines.extend(&bad[copied..hunk.lines.bad.start as usize]);
        lines.extend(hunk.restored(&good));
        copied = hunk.lines.bad.end as usize;
    }
    lines.extend(&bad[copied..]);
    let side =
        if hunks.iter().any(|hunk| hunk.kind == HunkKind::File) { Side::Good } else { Side::Bad };
    let FileVersion { path, mode, .. } = file[side].as_ref()?;
    Some(FileVersion { path: path.clone(), mode: *mode, bytes: Bytes(lines.concat()) })
}

/// Whether two hunks, cut in whichever way, share or touch lines.
pub(crate) fn overlap(first: &Hunk, second: &Hunk) -> bool {
    first.file == second.file
        && Side::BOTH.iter().any(|&side| meet(&first.lines[side], &second.lines[side]))
}

pub(crate) fn meet(first: &Range<u32>, second: &Range<u32>) -> bool {
    first.start <= second.end && second.start <= first.end
}

/// Turns indexes into the functions of `from` into those of `to`, which has the same bad version.
pub(crate) fn same_functions(functions: &[usize], from: &Changes, to: &Changes) -> Vec<usize> {
    let find = |&index: &usize| {
        let own = &from.functions[index];
        to.functions.iter().position(|it| match &own.places.bad {
            Some(_) => it.places.bad == own.places.bad,
            None => it.places == own.places,
        })
    };
    functions.iter().filter_map(find).collect()
}
