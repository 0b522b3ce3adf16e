//! What a git working tree holds beyond its last commit.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use whybroke_schemas::Digest;

use crate::git::path;
use crate::{Repository, folder};

impl Repository {
    /// The tracked files, and the untracked ones that git does not ignore.
    pub(crate) fn working_files(&self) -> Result<Vec<PathBuf>> {
        let listing =
            self.ask(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
        let mut files = Vec::new();
        for name in listing.split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(path) {
            if self.is_foreign(&name) {
                continue;
            }
            if let Some(nested) = self.nested(&name) {
                files.extend(nested.working_files()?.iter().map(|file| name.join(file)));
            } else if self.folder.join(&name).symlink_metadata().is_ok() {
                files.push(name);
            }
        }
        Ok(files)
    }

    /// The files of the working tree that differ from the last commit's, or are not in it.
    pub(crate) fn edited_files(&self) -> Result<BTreeSet<PathBuf>> {
        let listing = self.ask(&[
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=all",
            "--ignore-submodules=none",
            ".",
        ])?;
        let mut edited = BTreeSet::new();
        for name in listing.split(|&byte| byte == 0).filter_map(|entry| entry.get(3..)).map(path) {
            let name = name.strip_prefix(&self.prefix).unwrap_or(&name);
            match self.nested(name) {
                Some(nested) => {
                    edited.extend(nested.edited_files()?.iter().map(|it| name.join(it)))
                }
                None => _ = edited.insert(name.to_owned()),
            }
        }
        Ok(edited)
    }

    /// Changes with the working tree. It takes git's word for the files that are not edited.
    pub(crate) fn working_stamp(&self) -> Result<Digest> {
        let flags = self.ask(&["ls-files", "-v", "-z"])?;
        // Git does not look at a file that it was told to assume unchanged, or to skip.
        let unseen = flags
            .split(|&it| it == 0)
            .filter(|it| !it.starts_with(b"H"))
            .filter_map(|it| it.get(2..))
            .map(path);
        let mut files = Vec::from_iter(self.edited_files()?.into_iter().chain(unseen));
        files.retain(|it| !self.is_foreign(it));
        Ok(Digest::of_value(&(
            self.commit("HEAD"),
            Digest::of(&flags),
            folder::stamp(&self.folder, &files),
        )))
    }

    /// Changes with what else decides how a commit is checked out.
    pub(crate) fn checkout_stamp(&self) -> Result<Digest> {
        let has_modules =
            self.git_path("modules")?.exists() || self.folder.join(".gitmodules").exists();
        let modules = has_modules.then(|| self.ask(&["submodule", "status", "--recursive"]).ok());
        let [patterns, attributes] = ["info/sparse-checkout", "info/attributes"]
            .map(|it| fs::read(self.git_path(it).ok()?).ok());
        let refs = self.ask(&["for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"])?;
        Ok(Digest::of_value(&(
            self.ask(&["config", "--list"])?,
            modules,
            patterns,
            attributes,
            refs,
            self.is_shallow(),
        )))
    }

    /// Where the file system has no modes to trust, gives a copy of the working tree those of the index.
    pub(crate) fn restore_modes(&self, copy: &Path) -> Result<()> {
        if self.is_on("core.fileMode") != Some(false) {
            return Ok(());
        }
        for entry in self.ask(&["ls-files", "--stage", "-z"])?.split(|&it| it == 0) {
            let name = entry.splitn(2, |&it| it == b'\t').nth(1).map(path).unwrap_or_default();
            let mode = match entry.get(..6).unwrap_or_default() {
                b"100644" => 0o644,
                b"100755" => 0o755,
                b"160000" => {
                    self.nested(&name).map(|it| it.restore_modes(&copy.join(&name))).transpose()?;
                    continue;
                }
                _ => continue,
            };
            if copy.join(&name).symlink_metadata().is_ok_and(|it| it.is_file()) {
                fs::set_permissions(copy.join(&name), Permissions::from_mode(mode))?;
            }
        }
        Ok(())
    }

    fn is_foreign(&self, name: &Path) -> bool {
        name.ancestors()
            .any(|it| !it.as_os_str().is_empty() && folder::is_foreign(&self.folder.join(it)))
    }
}
