//! The bad version with some hunks reverted.

use whybroke_schemas::Bytes;
use whybroke_schemas::changes::{FileChange, FileVersion, Hunk, HunkKind, Side};
use whybroke_sources::Tree;

/// `hunks` are ordered by file and line.
pub(crate) fn variant(bad: &Tree, files: &[FileChange], hunks: &[&Hunk]) -> Tree {
    let mut tree = bad.clone();
    let by_file =
        || hunks.chunk_by(|a, b| a.file == b.file).map(|hunks| (&files[hunks[0].file], hunks));
    for old in by_file().filter_map(|(file, _)| file.bad.as_ref()) {
        tree.files.remove(std::ffi::OsStr::new(&old.path));
    }
    for new in by_file().filter_map(|(file, hunks)| reverted(file, hunks)) {
        tree.put(&new);
    }
    tree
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
        lines.extend(&good[hunk.span(Side::Good)]);
        copied = hunk.lines.bad.end as usize;
    }
    lines.extend(&bad[copied..]);
    let side =
        if hunks.iter().any(|hunk| hunk.kind == HunkKind::File) { Side::Good } else { Side::Bad };
    let FileVersion { path, mode, .. } = file[side].as_ref()?;
    Some(FileVersion { path: path.clone(), mode: *mode, bytes: Bytes(lines.concat()) })
}
