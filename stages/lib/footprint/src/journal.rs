//! Keeps what a command is about to overwrite, on disk, so that even a killed one can be undone.
//!
//! Entry N is the link `N`, which spells the path, and the copy `N.saved` if the file was there.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::locks::{Hold, Locks, Range};

pub(crate) struct Journal {
    root: PathBuf,
    folder: PathBuf,
    entries: usize,
}

impl Journal {
    /// `locks` shows that it is alive.
    pub(crate) fn begin(root: &Path, locks: &Locks) -> io::Result<Journal> {
        fs::create_dir_all(home(root))?;
        let create = |folder: &Path| {
            locks.wait(life(folder), Hold::Alone)?;
            fs::create_dir(folder)
        };
        let folder = tempfile::Builder::new()
            .disable_cleanup(true)
            .make_in(home(root), create)?
            .path()
            .to_owned();
        Ok(Journal { root: root.to_owned(), folder, entries: 0 })
    }

    /// `path` is relative to the root.
    pub(crate) fn save(&mut self, path: &Path) -> io::Result<()> {
        let (entry, original) = (self.folder.join(self.entries.to_string()), self.root.join(path));
        if original.symlink_metadata().is_ok() {
            copy(&original, &entry.with_extension("saved"))?;
        }
        symlink(path, entry)?;
        self.entries += 1;
        Ok(())
    }

    pub(crate) fn undo(&self) -> io::Result<()> {
        undo(&self.root, &self.folder)
    }
}

/// Undoes what commands that were killed have left.
pub(crate) fn recover(root: &Path) -> io::Result<()> {
    for entry in fs::read_dir(home(root)).into_iter().flatten() {
        let (folder, locks) = (entry?.path(), Locks::open(root)?);
        if locks.take(life(&folder), Hold::Alone)? && folder.exists() {
            undo(root, &folder)?;
        }
    }
    Ok(())
}

fn home(root: &Path) -> PathBuf {
    root.with_file_name("journals")
}

fn life(folder: &Path) -> Range {
    Range::of_file(&Path::new("/").join(folder.file_name().unwrap_or_default()))
}

fn undo(root: &Path, folder: &Path) -> io::Result<()> {
    let entries = (0..).map(|number: usize| folder.join(number.to_string()));
    let entries = Vec::from_iter(entries.map_while(|it| Some((it.read_link().ok()?, it))));
    for (path, entry) in entries.iter().rev() {
        let (place, saved) = (root.join(path), entry.with_extension("saved"));
        crate::remove_all(&place)?;
        fs::remove_file(entry)?;
        match fs::rename(saved, place) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            moved => moved?,
        }
    }
    fs::remove_dir_all(folder)
}

/// With the times, or Make would see a change.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    for entry in WalkDir::new(from).follow_root_links(false) {
        let entry = entry?;
        let below = entry.path().components().skip(from.components().count());
        let target = PathBuf::from_iter(to.components().chain(below));
        if entry.file_type().is_dir() {
            fs::create_dir(target)?;
        } else if entry.file_type().is_symlink() {
            symlink(entry.path().read_link()?, target)?;
        } else if entry.file_type().is_file() {
            fs::copy(entry.path(), &target)?;
            File::open(target)?.set_modified(entry.metadata()?.modified()?)?;
        }
    }
    Ok(())
}
