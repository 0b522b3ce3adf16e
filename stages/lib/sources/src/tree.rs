//! The files of one version, by content.

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use rayon::prelude::*;
use whybroke_schemas::Digest;
use whybroke_schemas::changes::{FileVersion, Mode};

use crate::{Surroundings, folder};

/// A file in the root of a copy, with the paths of its test files and private files, each before a zero.
pub const TEST_FILES: &str = ".whybroke-tests";

#[derive(Clone, Debug)]
pub struct Tree {
    pub root: PathBuf,
    pub files: BTreeMap<OsString, File>,
    /// A Makefile may count on a folder that is empty.
    pub folders: Vec<PathBuf>,
    pub surroundings: Surroundings,
}

#[derive(Clone, Debug)]
pub struct File {
    pub mode: Mode,
    pub digest: Digest,
    /// No diff shows these, but a copy has them.
    pub permissions: u32,
    /// `None` for a file that was put in this listing, and so is newer than all others.
    modified: Option<SystemTime>,
    /// Content that stands in for what is on disk.
    replacement: Option<Arc<[u8]>>,
}

impl Tree {
    pub fn scan(root: &Path) -> Result<Tree> {
        let (folders, paths): (Vec<_>, Vec<_>) = (folder::list(root, Path::new(""))?.into_iter())
            .partition(|path| root.join(path).symlink_metadata().is_ok_and(|file| file.is_dir()));
        let files = paths.into_par_iter().filter_map(|path| {
            let place = root.join(&path);
            let file = describe(&place).with_context(|| format!("cannot read {}", place.display()));
            file.transpose().map(|file| Ok((path.into_os_string(), file?)))
        });
        let (files, surroundings) = (files.collect::<Result<_>>()?, Surroundings::of(root)?);
        Ok(Tree { root: root.to_owned(), files, folders, surroundings })
    }

    /// The inputs and the expected outputs of tests, and the user's private files, with the file that
    /// lists them. They are never compared or reverted.
    pub fn test_files(&self) -> BTreeSet<OsString> {
        let list = OsString::from(TEST_FILES);
        test_files(
            &self
                .files
                .contains_key(&list)
                .then(|| self.read(&list).ok())
                .flatten()
                .unwrap_or_default(),
        )
    }

    /// Without the test files, so that a new test leaves all results standing. What reads one
    /// depends on it by name.
    pub fn digest(&self) -> Digest {
        let tests = self.test_files();
        let files = self.files.iter().filter(|it| !tests.contains(it.0)).map(|(path, file)| {
            [&[file.mode as u8], &file.digest.0[..], path.as_encoded_bytes()].concat()
        });
        Digest::of_parts(files.chain(self.surroundings.rest().map(|it| it.0.into())))
    }

    /// For each of [`Tree::files`], how many distinct times are older than its own. Make remakes a
    /// tracked file that is older than its source, so a build depends on this too.
    pub fn ages(&self) -> Vec<u32> {
        let time = |file: &File| (file.modified.is_none(), file.modified);
        let mut times = Vec::from_iter(self.files.values().map(time));
        times.sort_unstable();
        times.dedup();
        self.files
            .values()
            .map(|file| times.partition_point(|it| *it < time(file)) as u32)
            .collect()
    }

    /// Whether one path is both a file and a folder, as a variant's can be.
    pub fn has_clash(&self) -> bool {
        let mut above = self.files.keys().flat_map(|path| Path::new(path).ancestors().skip(1));
        above.any(|folder| self.files.contains_key(folder.as_os_str()))
    }

    /// The content of one of [`Tree::files`]; for a symbolic link, its target.
    pub fn read(&self, path: &OsString) -> Result<Vec<u8>> {
        let (file, place) = (&self.files[path], self.root.join(path));
        match (&file.replacement, file.mode) {
            (Some(bytes), _) => Ok(bytes.to_vec()),
            (None, Mode::Symlink) => link_target(&place),
            (None, _) => fs::read(&place),
        }
        .with_context(|| format!("cannot read {}", place.display()))
    }

    /// Adds or replaces a file with that of another tree, in this listing alone.
    pub fn take_from(&mut self, other: &Tree, path: &OsString) -> Result<()> {
        if let Some(file) = other.files.get(path) {
            let replacement = Some(other.read(path)?.into());
            self.files.insert(path.clone(), File { replacement, ..*file });
        }
        Ok(())
    }

    /// Adds or replaces a file in this listing alone. The folder stays as it is.
    pub fn put(&mut self, file: &FileVersion) {
        let replacement = Some(Arc::from(&file.bytes[..]));
        let usual =
            if file.mode == Mode::Plain { 0o666 } else { 0o777 } & !whybroke_process::umask();
        let same = self.files.get(OsStr::new(&file.path)).filter(|it| it.mode == file.mode);
        let (permissions, digest) =
            (same.map_or(usual, |it| it.permissions), Digest::of(&file.bytes));
        let entry = File { mode: file.mode, digest, permissions, modified: None, replacement };
        self.files.insert(file.path.clone().into(), entry);
    }
}

/// From the content of [`TEST_FILES`].
pub fn test_files(list: &[u8]) -> BTreeSet<OsString> {
    let names = list.split(|&it| it == 0).filter(|it| !it.is_empty());
    names.map(|it| OsString::from_vec(it.to_vec())).collect()
}

fn describe(path: &Path) -> std::io::Result<Option<File>> {
    let metadata = path.symlink_metadata()?;
    let (mode, digest) = if metadata.is_symlink() {
        (Mode::Symlink, Digest::of(&link_target(path)?))
    } else if !metadata.is_file() {
        return Ok(None);
    } else if metadata.permissions().mode() & 0o100 != 0 {
        (Mode::Executable, Digest::of_file(path)?)
    } else {
        (Mode::Plain, Digest::of_file(path)?)
    };
    let modified =
        if mode == Mode::Symlink { folder::CHECKOUT_TIME } else { metadata.modified()? };
    let permissions = metadata.permissions().mode() & 0o777;
    Ok(Some(File { mode, digest, permissions, modified: Some(modified), replacement: None }))
}

fn link_target(path: &Path) -> std::io::Result<Vec<u8>> {
    Ok(path.read_link()?.into_os_string().into_vec())
}
