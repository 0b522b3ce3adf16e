//! Keeps what a command is about to overwrite, on disk, so that even a killed one can be undone.
//!
//! Entry N is the link `N`, which spells the path, and the copy `N.saved` if the file was there.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, lchown, symlink};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::locks::{Hold, Locks, Range};
use crate::remove_all;

pub(crate) struct Journal {
    folder: PathBuf,
    entries: usize,
}

pub(crate) struct Entry {
    pub path: PathBuf,
    /// Where the copy is, if there is one.
    pub saved: PathBuf,
}

impl Journal {
    /// `locks` are the slot's, and show that it is alive.
    pub(crate) fn begin(slot: &Path, locks: &Locks) -> io::Result<Journal> {
        fs::create_dir_all(home(slot))?;
        let create = |folder: &Path| {
            locks.wait(life(folder), Hold::Alone)?;
            fs::create_dir(folder)
        };
        let made = tempfile::Builder::new().disable_cleanup(true).make_in(home(slot), create)?;
        Ok(Journal { folder: made.path().to_owned(), entries: 0 })
    }

    /// One that nobody undoes: it only holds files under their paths.
    pub(crate) fn create(folder: &Path) -> io::Result<Journal> {
        fs::create_dir(folder).map(|()| Journal { folder: folder.to_owned(), entries: 0 })
    }

    /// `path` is absolute.
    pub(crate) fn save(&mut self, path: &Path) -> io::Result<()> {
        let entry = self.folder.join(self.entries.to_string());
        if path.symlink_metadata().is_ok() {
            copy_all(path, &entry.with_extension("saved"))?;
        }
        symlink(path, entry)?;
        self.entries += 1;
        Ok(())
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }
}

/// The oldest first.
pub(crate) fn entries(folder: &Path) -> Vec<Entry> {
    let links = (0..).map(|number: usize| folder.join(number.to_string()));
    let entry =
        |it: PathBuf| Some(Entry { path: it.read_link().ok()?, saved: it.with_extension("saved") });
    links.map_while(entry).collect()
}

/// Undoes what commands that were killed have left.
pub(crate) fn recover(slot: &Path) -> io::Result<()> {
    for entry in fs::read_dir(home(slot)).into_iter().flatten() {
        let (folder, locks) = (entry?.path(), Locks::open(slot)?);
        if locks.take(life(&folder), Hold::Alone)? && folder.exists() {
            undo(&folder)?;
        }
    }
    Ok(())
}

fn home(slot: &Path) -> PathBuf {
    slot.join("journals")
}

fn life(folder: &Path) -> Range {
    Range::of_file(&Path::new("journal:").join(folder.file_name().unwrap_or_default()))
}

/// An entry goes only once its file is back, so that this too may be killed at any point.
pub(crate) fn undo(folder: &Path) -> io::Result<()> {
    for entry in entries(folder).iter().rev() {
        entry.put_back()?;
        fs::remove_file(entry.saved.with_extension(""))?;
    }
    remove_all(folder)
}

impl Entry {
    pub(crate) fn has_copy(&self) -> bool {
        self.saved.symlink_metadata().is_ok()
    }

    /// Makes the path hold the copy, or else nothing.
    pub(crate) fn put_back(&self) -> io::Result<()> {
        remove_all(&self.path)?;
        if self.has_copy() {
            self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
            copy_all(&self.saved, &self.path)?;
        }
        Ok(())
    }
}

/// Copies a file, a link or a whole folder with its modes; and with its times, or Make would see a change.
pub fn copy_all(from: &Path, to: &Path) -> io::Result<()> {
    let mut folders = Vec::new();
    for entry in WalkDir::new(from).follow_root_links(false) {
        let entry = entry?;
        let below = entry.path().components().skip(from.components().count());
        let (target, metadata) =
            (PathBuf::from_iter(to.components().chain(below)), entry.metadata()?);
        if metadata.is_dir() {
            match fs::create_dir(&target) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                made => made?,
            }
            folders.push((target.clone(), metadata.permissions()));
        } else if metadata.is_symlink() {
            symlink(entry.path().read_link()?, &target)?;
        } else if metadata.is_file() {
            fs::copy(entry.path(), &target)?;
            File::open(&target)?.set_modified(metadata.modified()?)?;
        }
        // Only root can give a file back to another owner, and only root can have replaced it.
        if metadata.uid() != nix::unistd::geteuid().as_raw() {
            let _ = lchown(target, Some(metadata.uid()), Some(metadata.gid()));
        }
    }
    // Last, since a folder may forbid writing.
    folders.into_iter().rev().try_for_each(|(folder, mode)| fs::set_permissions(folder, mode))
}
