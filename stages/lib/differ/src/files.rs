//! Pairs the files of two trees, and compares them line by line.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;

use anyhow::{Context, Result, ensure};
use imara_diff::{Algorithm, Diff, InternedInput};
use rayon::prelude::*;
use whybroke_schemas::Bytes;
use whybroke_schemas::changes::{FileChange, FileVersion, Hunk, HunkKind, Side, Sides};
use whybroke_sources::Tree;

/// A line that more deleted files than this hold says nothing about where a file came from.
const COMMON_LINE: usize = 8;
/// The changes hold both versions of each file.
const CHANGED_FILE_LIMIT: u64 = 256 << 20;

/// The files that differ, ordered by path.
pub(crate) fn changed(trees: &Sides<Tree>) -> Result<Vec<FileChange>> {
    let identity =
        |side: Side, path: &OsString| trees[side].files.get(path).map(|f| (f.mode, f.digest));
    let paths: HashSet<&OsString> = trees.good.files.keys().chain(trees.bad.files.keys()).collect();
    // Only private files among these can differ, and no artifact may hold them.
    let tests = Sides::from_fn(|side| trees[side].test_files());
    let mut files: Vec<FileChange> = (paths.into_par_iter())
        .filter(|path| !tests.good.contains(*path) || !tests.bad.contains(*path))
        .filter(|path| identity(Side::Good, path) != identity(Side::Bad, path))
        .map(|path| Sides::try_from_fn(|side| load(&trees[side], path)))
        .collect::<Result<_>>()?;
    files.sort_by(|a, b| a.path().cmp(b.path()));
    join_renames(&mut files);
    Ok(files)
}

fn load(tree: &Tree, path: &OsString) -> Result<Option<FileVersion>> {
    let Some(file) = tree.files.get(path) else { return Ok(None) };
    let name = path.to_str().with_context(|| {
        format!("the name of the changed file {} is not UTF-8; rename it", path.display())
    })?;
    let size = tree.root.join(path).symlink_metadata().map_or(0, |it| it.len());
    ensure!(
        size <= CHANGED_FILE_LIMIT,
        "the changed file {name} is past the limit of 256 MiB; make it the same in both versions with --keep"
    );
    Ok(Some(FileVersion { path: name.to_owned(), mode: file.mode, bytes: Bytes(tree.read(path)?) }))
}

/// Joins an added and a deleted file that share more than half of their distinct lines,
/// however those are indented.
fn join_renames(files: &mut Vec<FileChange>) {
    let only_in = |side: Side| -> Vec<(usize, HashSet<&[u8]>)> {
        let alone = files.iter().enumerate().filter(|(_, file)| file[side.other()].is_none());
        alone
            .map(|(index, file)| {
                (index, file.lines(side).into_iter().map(<[u8]>::trim_ascii).collect())
            })
            .collect()
    };
    let (deleted, added) = (only_in(Side::Good), only_in(Side::Bad));
    let mut holders: HashMap<&[u8], Vec<usize>> = HashMap::new();
    for (position, (_, lines)) in deleted.iter().enumerate() {
        lines.iter().for_each(|line| holders.entry(line).or_default().push(position));
    }
    let mut renames = Vec::new();
    for (new, lines) in &added {
        let rare = lines.iter().filter_map(|line| holders.get(line));
        let origins: HashSet<&usize> =
            rare.filter(|it| it.len() <= COMMON_LINE).flatten().collect();
        for (old, old_lines) in origins.into_iter().map(|&position| &deleted[position]) {
            let percent =
                100 * lines.intersection(old_lines).count() / lines.len().max(old_lines.len());
            if percent > 50 {
                renames.push((100 - percent, *new, *old));
            }
        }
    }
    renames.sort_unstable();
    for (_, new, old) in renames {
        if files[new].good.is_none() {
            files[new].good = files[old].good.take();
        }
    }
    files.retain(|file| file.good.is_some() || file.bad.is_some());
}

/// With nothing about their syntax.
pub fn hunks(files: &[FileChange]) -> Vec<Hunk> {
    files.par_iter().enumerate().flat_map_iter(|(index, file)| hunks_of(index, file)).collect()
}

fn hunks_of(index: usize, file: &FileChange) -> Vec<Hunk> {
    let hunk = |kind, lines| Hunk::new(index, kind, lines);
    let (Some(good), Some(bad), true) = (&file.good, &file.bad, file.compares_by_line()) else {
        let is_text = |side: Side| file[side].as_ref().is_some_and(FileVersion::is_text);
        let length = |side| if is_text(side) { file.lines(side).len() as u32 } else { 0 };
        return vec![hunk(HunkKind::File, Sides::from_fn(|side| 0..length(side)))];
    };
    let input = InternedInput::new(&good.bytes[..], &bad.bytes[..]);
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_lines(&input);
    let moved = (&good.path, good.mode) != (&bad.path, bad.mode);
    let edits =
        diff.hunks().map(|it| hunk(HunkKind::Lines, Sides { good: it.before, bad: it.after }));
    moved.then(|| hunk(HunkKind::File, Sides::default())).into_iter().chain(edits).collect()
}
