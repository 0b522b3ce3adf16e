//! What the processes of one analysis know of where its secrets come from. It holds no secret.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use whybroke_schemas::Digest;

use crate::{Secret, files, variables};

/// A folder with a link to each private file.
const FILES: &str = "files";
/// The names of the user's variables that are secret, and of the others. Each stands before a zero.
const SECRET: &str = "secret";
const READABLE: &str = "readable";

#[derive(Default)]
pub struct Registry {
    pub(crate) folder: Option<PathBuf>,
    files: BTreeSet<PathBuf>,
    is_within_build: bool,
}

impl Registry {
    /// For the process that has the user's own environment. The `readable` values are no secrets.
    pub fn create(folder: &Path, readable: &[&str]) -> io::Result<Registry> {
        fs::create_dir_all(folder.join(FILES))?;
        let (secret, open): (Vec<_>, _) =
            whybroke_process::user_variables().iter().partition(|(name, value)| {
                variables::secret(name, value).is_some() && !readable.iter().any(|it| *value == it)
            });
        for (file, variables) in [(SECRET, secret), (READABLE, open)] {
            let names =
                Vec::from_iter(variables.iter().map(|it| [it.0.as_bytes(), b"\0"].concat()));
            fs::write(folder.join(file), names.concat())?;
        }
        Ok(Registry::open(folder))
    }

    pub fn open(folder: &Path) -> Registry {
        Registry { folder: Some(folder.to_owned()), ..Registry::default() }
    }

    /// For a process that a build has started, and given variables of its own, which are no secrets.
    pub fn open_within_build(folder: &Path) -> Registry {
        Registry { is_within_build: true, ..Registry::open(folder) }
    }

    /// Returns whether it is new to this process.
    pub(crate) fn add(&mut self, file: &Path) -> bool {
        let is_new = self.files.insert(file.to_owned());
        if let Some(folder) = self.folder.as_ref().filter(|_| is_new) {
            let name = format!("{:.16}", Digest::of(file.as_os_str().as_bytes()));
            // Another process may have made the same link.
            let _ = std::os::unix::fs::symlink(file, folder.join(FILES).join(name));
        }
        is_new
    }

    pub(crate) fn secrets(&self) -> Vec<Secret> {
        let list = if self.is_within_build { SECRET } else { READABLE };
        let list =
            self.folder.as_ref().and_then(|it| fs::read(it.join(list)).ok()).unwrap_or_default();
        let variables = whybroke_process::user_variables().iter().filter_map(|(name, value)| {
            let is_listed = list.split(|&it| it == 0).any(|it| it == name.as_bytes());
            (is_listed == self.is_within_build).then(|| variables::secret(name, value))?
        });
        let links = self.folder.iter().flat_map(|it| fs::read_dir(it.join(FILES))).flatten();
        let mut paths = self.files.clone();
        paths.extend(links.filter_map(|it| it.ok()?.path().read_link().ok()));
        let files = paths.iter().filter(|it| files::is_private(it));
        variables.chain(files.flat_map(|it| files::secrets(it))).collect()
    }
}
