//! What a git working tree holds beyond its last commit.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use whybroke_schemas::Digest;

use crate::facts::Store;
use crate::git::path;
use crate::{Repository, folder};

impl Repository {
    /// The tracked files, and the untracked ones that git does not ignore.
    pub(crate) fn working_files(&self) -> Result<Vec<PathBuf>> {
        self.present(&["--cached", "--others", "--exclude-standard"])
    }

    /// What `git ls-files` names with these options.
    pub(crate) fn listed(&self, options: &[&str]) -> Result<Vec<PathBuf>> {
        let listing = self.ask(&[&["ls-files", "-z"], options].concat())?;
        Ok(listing.split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(path).collect())
    }

    /// Those of them that are there, with the files of each submodule in its place.
    fn present(&self, options: &[&str]) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for name in self.listed(options)? {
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

    /// `paths` are the project's own files.
    pub(crate) fn export_working_tree(&self, paths: &[PathBuf], target: &Path) -> Result<()> {
        self.export_by(target, |top, files| {
            let root = files.join(&self.prefix);
            fs::create_dir_all(&root)?;
            folder::copy_files(&self.folder, paths, &root)?;
            if let Some(others) = self.outside_project() {
                folder::copy_files(&top.folder, &top.present(&["--", &others])?, files)?;
            }
            top.restore_modes(files)?;
            let edited = self.edited_files()?;
            folder::mark_unedited(&root, paths.iter().filter(|it| !edited.contains(*it)))?;
            top.lend_all(files)
        })
    }

    /// Gives a copy of a whole working tree its git directories, and returns their working trees.
    pub(crate) fn lend_all(&self, copy: &Path) -> Result<Vec<OsString>> {
        let mut all = vec![OsString::new()];
        self.lend(None, copy)?;
        let has_modules = self.folder.join(".gitmodules").exists();
        for name in if has_modules { self.listed(&[])? } else { Vec::new() } {
            if let Some(nested) = self.nested(&name) {
                let inner = nested.lend_all(&copy.join(&name))?;
                all.extend(inner.iter().map(|it| name.join(it).into_os_string()));
            }
        }
        Ok(all)
    }

    /// What lies in the repository beside the project and is no part of any commit stays there in
    /// a checkout. Only ignored files are left out, which are mostly products of the user's builds.
    pub(crate) fn link_untracked_neighbours(&self, copy: &Path) -> Result<()> {
        let (top, Some(others)) = (self.top(), self.outside_project()) else { return Ok(()) };
        let all = top.listed(&["--others", "--directory", "--", &others])?;
        let wanted =
            top.listed(&["--others", "--directory", "--exclude-standard", "--", &others])?;
        for name in all.iter().map(|it| PathBuf::from_iter(it.components())) {
            let (original, link) = (top.folder.join(&name), copy.join(&name));
            if (original.is_dir() || wanted.contains(&name))
                && !top.is_foreign(&name)
                && link.symlink_metadata().is_err()
                && link.parent().is_some_and(Path::is_dir)
            {
                std::os::unix::fs::symlink(original, link)?;
            }
        }
        Ok(())
    }

    /// A pattern of git's for the rest of the repository, from its top.
    fn outside_project(&self) -> Option<String> {
        let prefix = Some(self.prefix.display().to_string()).filter(|it| !it.is_empty())?;
        Some(format!(":(exclude,literal){prefix}"))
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
        let top = self.top();
        let edited =
            self.outside_project().map(|_| top.ask(&["diff", "--name-only", "-z", "HEAD"]));
        let edited = edited.and_then(Result::ok).unwrap_or_default();
        let edited = Vec::from_iter(edited.split(|&it| it == 0).map(path));
        Ok(Digest::of_value(&(
            self.ask(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"]).ok(),
            folder::stamp(&top.folder, &edited),
            Digest::of(&flags),
            folder::stamp(&self.folder, &files),
        )))
    }

    /// Changes with what else decides how a commit is checked out.
    pub(crate) fn checkout_stamp(&self) -> Result<Digest> {
        let Store { common, private, .. } = self.store()?;
        let has_modules =
            private.join("modules").exists() || self.folder.join(".gitmodules").exists();
        let modules = has_modules.then(|| self.ask(&["submodule", "status", "--recursive"]).ok());
        let [patterns, attributes] =
            [private.join("info/sparse-checkout"), common.join("info/attributes")]
                .map(|it| fs::read(it).ok());
        let others = self.outside_project().map(|others| {
            self.top().ask(&["ls-files", "--others", "--directory", "--", &others]).ok()
        });
        Ok(Digest::of_value(&(
            self.settings()?,
            modules,
            patterns,
            attributes,
            self.references()?,
            others,
            self.is_shallow(),
        )))
    }

    /// Where the file system has no modes to trust, gives a copy of the working tree those of the index.
    fn restore_modes(&self, copy: &Path) -> Result<()> {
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
