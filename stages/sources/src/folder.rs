//! Lists, copies and removes the files of a folder.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

/// A file of this name marks an output or cache folder, which belongs to no version.
pub const OWN_FOLDER_MARK: &str = ".whybroke";

/// A configured build folder names its source by absolute path: a copy would build the original.
const BUILD_FOLDER_MARKS: &[&str] = &["CMakeCache.txt", "meson-private"];

/// The files, links and folders below `root/start` that belong to a version, relative to `root`.
pub(crate) fn list(root: &Path, start: &Path) -> Result<Vec<PathBuf>> {
    let walk = WalkDir::new(root.join(start)).sort_by_file_name().into_iter();
    let mut paths = Vec::new();
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_foreign(entry.path())) {
        let entry = entry.with_context(|| format!("cannot list {}", root.display()))?;
        paths.push(entry.path().strip_prefix(root)?.to_owned());
    }
    Ok(paths)
}

pub(crate) fn is_foreign(path: &Path) -> bool {
    let named = |name: &str| path.file_name().is_some_and(|own| own == name);
    named(".git")
        || path.file_name().is_some_and(|it| is_editors(it.as_encoded_bytes()))
        || path.join(OWN_FOLDER_MARK).exists()
        || BUILD_FOLDER_MARKS.iter().any(|&mark| {
            named(mark) || path.join(mark).exists() && !path.join("CMakeLists.txt").exists()
        })
}

/// The swap, lock, autosave and backup files of Vim and Emacs.
fn is_editors(name: &[u8]) -> bool {
    matches!(
        name,
        [b'.', .., b'.', b's', b'w', b'n'..=b'p' | b'x']
            | [b'.', b'#', ..]
            | [b'#', .., b'#']
            | [_, .., b'~']
    )
}

/// Copies `paths`, relative to `from`, over whatever `to` holds. Sockets and devices are left out.
pub fn copy_files(from: &Path, paths: &[PathBuf], to: &Path) -> Result<()> {
    for path in paths {
        let (source, target) = (from.join(path), to.join(path));
        copy_one(&source, &target).with_context(|| format!("cannot copy {}", source.display()))?;
    }
    Ok(())
}

fn copy_one(source: &Path, target: &Path) -> Result<()> {
    let kind = source.symlink_metadata()?.file_type();
    if kind.is_dir() {
        return Ok(fs::create_dir_all(target)?);
    }
    remove(target)?;
    fs::create_dir_all(target.parent().unwrap_or(target))?;
    if kind.is_symlink() {
        std::os::unix::fs::symlink(source.read_link()?, target)?;
    } else if kind.is_file() {
        fs::copy(source, target)?;
    }
    Ok(())
}

/// Removes a file or a whole folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    let absent = |e: &io::Error| matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
    match path.symlink_metadata() {
        Err(error) if absent(&error) => Ok(()),
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        _ => fs::remove_file(path),
    }
    .with_context(|| format!("cannot remove {}", path.display()))
}
