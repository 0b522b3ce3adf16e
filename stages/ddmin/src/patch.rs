//! Writes the patch that `git apply` turns the bad version into the twin with.

use std::io::Write;

use anyhow::Result;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use whybroke_schemas::Bytes;
use whybroke_schemas::changes::{FileChange, FileVersion, Hunk, HunkKind, Mode, Side};

use crate::setting::Setting;
use crate::variant::reverted;

const CONTEXT: usize = 3;
const BASE85: &[u8] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// `hunks` are ordered by file and line.
pub(crate) fn patch(setting: &Setting, files: &[FileChange], hunks: &[Hunk]) -> Result<Vec<u8>> {
    let stored = |file: FileVersion| -> Result<FileVersion> {
        match setting.repository.as_ref().filter(|_| file.mode != Mode::Symlink) {
            Some(repository) => Ok(FileVersion {
                bytes: Bytes(repository.stored_form(&file.path, file.bytes.0)?),
                ..file
            }),
            None => Ok(file),
        }
    };
    let mut changed = Vec::new();
    for hunks in hunks.chunk_by(|a, b| a.file == b.file) {
        let file = &files[hunks[0].file];
        if file.variable().is_some() {
            continue;
        }
        let (good, bad) = (reverted(file, &Vec::from_iter(hunks)), file.bad.clone());
        changed.push(FileChange {
            good: good.map(stored).transpose()?,
            bad: bad.map(stored).transpose()?,
        });
    }
    write(&changed, &setting.prefix)
}

/// Git reads the paths under a `diff --git` header from the top of the repository, which is
/// `prefix` above the project's root. Plain edits need no such header, and come first.
fn write(files: &[FileChange], prefix: &str) -> Result<Vec<u8>> {
    let (mut plain, mut extended) = (Vec::new(), Vec::new());
    for hunks in Vec::from_iter(&whybroke_differ::hunks(files)).chunk_by(|a, b| a.file == b.file) {
        let file = &files[hunks[0].file];
        let from_top = |it: FileVersion| FileVersion { path: format!("{prefix}{}", it.path), ..it };
        let (old, new) = (file.bad.clone().map(from_top), file.good.clone().map(from_top));
        match (&old, &new) {
            (Some(old), Some(new)) if file.compares_by_line() => {
                if (&old.path, old.mode) == (&new.path, new.mode) {
                    edits(&mut plain, file, hunks, [file.path(); 2])?;
                } else {
                    move_header(&mut extended, old, new)?;
                    edits(&mut extended, file, hunks, [&old.path, &new.path])?;
                }
            }
            _ => {
                old.map(|old| whole_file(&mut extended, &old, Side::Bad)).transpose()?;
                new.map(|new| whole_file(&mut extended, &new, Side::Good)).transpose()?;
            }
        }
    }
    Ok([plain, extended].concat())
}

fn edits(
    out: &mut Vec<u8>,
    file: &FileChange,
    hunks: &[&Hunk],
    [old, new]: [&str; 2],
) -> Result<()> {
    let hunks: Vec<&Hunk> = hunks.iter().copied().filter(|it| it.kind == HunkKind::Lines).collect();
    if !hunks.is_empty() {
        writeln!(out, "--- {}\n+++ {}", name("a/", old), name("b/", new))?;
    }
    let (good, bad) = (file.lines(Side::Good), file.lines(Side::Bad));
    let near =
        |a: &&Hunk, b: &&Hunk| b.span(Side::Bad).start - a.span(Side::Bad).end <= 2 * CONTEXT;
    let mut shift = 0;
    for group in hunks.chunk_by(near) {
        let start = group[0].span(Side::Bad).start.saturating_sub(CONTEXT);
        let end = bad.len().min(group[group.len() - 1].span(Side::Bad).end + CONTEXT);
        let growth: isize = group
            .iter()
            .map(|it| it.restored(&good).len() as isize - it.lines.bad.len() as isize)
            .sum();
        let new =
            range(start.saturating_add_signed(shift), (end - start).saturating_add_signed(growth));
        writeln!(out, "@@ -{} +{new} @@", range(start, end - start))?;
        shift += growth;
        let mut next = start;
        for hunk in group {
            lines(out, b' ', &bad[next..hunk.span(Side::Bad).start]);
            lines(out, b'-', &bad[hunk.span(Side::Bad)]);
            lines(out, b'+', &hunk.restored(&good));
            next = hunk.span(Side::Bad).end;
        }
        lines(out, b' ', &bad[next..end]);
    }
    Ok(())
}

fn move_header(out: &mut Vec<u8>, old: &FileVersion, new: &FileVersion) -> Result<()> {
    writeln!(out, "diff --git {} {}", name("a/", &old.path), name("b/", &new.path))?;
    if old.mode != new.mode {
        writeln!(out, "old mode {}\nnew mode {}", octal(old.mode), octal(new.mode))?;
    }
    if old.path != new.path {
        writeln!(out, "rename from {}\nrename to {}", name("", &old.path), name("", &new.path))?;
    }
    Ok(())
}

/// Deletes a file of the bad version, or creates one of the good version.
fn whole_file(out: &mut Vec<u8>, file: &FileVersion, side: Side) -> Result<()> {
    let (before, after) = (name("a/", &file.path), name("b/", &file.path));
    let blob = [format!("blob {}\0", file.bytes.len()).as_bytes(), &file.bytes].concat();
    let (id, none) = (sha1_smol::Sha1::from(blob).hexdigest(), "0".repeat(40));
    let all: Vec<&[u8]> = file.bytes.split_inclusive(|&byte| byte == b'\n').collect();
    let (mode, span) = (octal(file.mode), range(0, all.len()));
    writeln!(out, "diff --git {before} {after}")?;
    match side {
        Side::Bad => writeln!(out, "deleted file mode {mode}\nindex {id}..{none}")?,
        Side::Good => writeln!(out, "new file mode {mode}\nindex {none}..{id}")?,
    }
    match side {
        _ if file.bytes.is_empty() => {}
        Side::Bad if file.bytes.contains(&0) => binary(out, &[])?,
        Side::Good if file.bytes.contains(&0) => binary(out, &file.bytes)?,
        Side::Bad => {
            writeln!(out, "--- {before}\n+++ /dev/null\n@@ -{span} +0,0 @@")?;
            lines(out, b'-', &all);
        }
        Side::Good => {
            writeln!(out, "--- /dev/null\n+++ {after}\n@@ -0,0 +{span} @@")?;
            lines(out, b'+', &all);
        }
    }
    Ok(())
}

/// Git's literal form: zlib, then base 85 in lines that start with their length as a letter.
fn binary(out: &mut Vec<u8>, content: &[u8]) -> Result<()> {
    writeln!(out, "GIT binary patch\nliteral {}", content.len())?;
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(content)?;
    for line in encoder.finish()?.chunks(52) {
        out.push(BASE85[9 + line.len()]);
        for group in line.chunks(4) {
            let word = (0..4)
                .fold(0, |word, index| word << 8 | usize::from(*group.get(index).unwrap_or(&0)));
            out.extend((0..5).rev().map(|place| BASE85[word / 85usize.pow(place) % 85]));
        }
        out.push(b'\n');
    }
    Ok(writeln!(out)?)
}

fn lines(out: &mut Vec<u8>, mark: u8, lines: &[&[u8]]) {
    for line in lines {
        out.push(mark);
        out.extend(*line);
        if !line.ends_with(b"\n") {
            out.extend(b"\n\\ No newline at end of file\n");
        }
    }
}

fn range(start: usize, length: usize) -> String {
    format!("{},{length}", start + usize::from(length > 0))
}

fn name(prefix: &str, path: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
    let escape = |byte| {
        if is_plain(byte) || byte == b' ' {
            char::from(byte).to_string()
        } else {
            format!("\\{byte:03o}")
        }
    };
    if path.bytes().all(is_plain) {
        format!("{prefix}{path}")
    } else {
        format!("\"{prefix}{}\"", path.bytes().map(escape).collect::<String>())
    }
}

fn octal(mode: Mode) -> &'static str {
    match mode {
        Mode::Plain => "100644",
        Mode::Executable => "100755",
        Mode::Symlink => "120000",
    }
}
