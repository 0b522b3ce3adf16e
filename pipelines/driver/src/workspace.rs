//! The folders of one analysis: its output, and its copies of the project in the cache.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use whybroke_schemas::Digest;
use whybroke_schemas::changes::Side;
use whybroke_schemas::outcomes::Suite;
use whybroke_sources::{OWN_FOLDER_MARK, Version, copy_files, matching_files, remove};

use crate::options::Options;

/// What an analysis writes in the output folder, and so may clear away first.
const OUTPUTS: &[&str] =
    &["artifacts", "jobs", "logs", "reduced", "report.", "culprit-", "probes-"];

pub(crate) struct Workspace {
    pub out: PathBuf,
    /// Outside the project if the cache is, so that the project's own build never finds the copies.
    pub trees: PathBuf,
    /// Held so that no second analysis uses these folders.
    _lock: File,
}

impl Workspace {
    pub(crate) fn open(options: &Options, project: &Path) -> Result<Workspace> {
        let out = &options.out;
        let unusable = || {
            format!("cannot use {} for the output; name another folder with --out", out.display())
        };
        let out =
            fs::create_dir_all(out).and_then(|()| out.canonicalize()).with_context(unusable)?;
        let entries: Vec<_> = out.read_dir().and_then(Iterator::collect).with_context(unusable)?;
        let is_output = |it: &&fs::DirEntry| {
            OUTPUTS.iter().any(|name| it.file_name().as_bytes().starts_with(name.as_bytes()))
        };
        let is_free = entries
            .iter()
            .all(|it| !is_output(&it) && !out.starts_with(project) && !project.starts_with(&out));
        ensure!(
            is_free || out.join(OWN_FOLDER_MARK).exists(),
            "{} holds files that are not whybroke's; name a new folder with --out",
            out.display()
        );
        let lock = claim(&out, entries.is_empty()).with_context(unusable)?;
        lock.try_lock().map_err(|_| {
            anyhow!(
                "another whybroke is using {}; wait for it, or give another --out",
                out.display()
            )
        })?;
        entries.iter().filter(is_output).try_for_each(|entry| remove(&entry.path()))?;

        let cache = options.cache.clone().or_else(|| Some(dirs::cache_dir()?.join("whybroke")));
        let all_trees = cache
            .context("there is no home folder for the cache; name one with --cache")?
            .join("trees");
        let all_trees = (fs::create_dir_all(&all_trees).and_then(|()| claim(&all_trees, true)))
            .and_then(|_| all_trees.canonicalize())
            .with_context(|| {
                format!("cannot use {}; name another folder with --cache", all_trees.display())
            })?;
        let key = Digest::of_parts([project, &out].map(|path| path.as_os_str().as_bytes()));
        Ok(Workspace { out, trees: all_trees.join(format!("{key:.12}")), _lock: lock })
    }

    pub(crate) fn source(&self, side: Side) -> PathBuf {
        self.trees.join(format!("{}-source", side.name()))
    }

    /// All slots have names of one length, since the length of a path moves a program's stack.
    pub(crate) fn slot(&self, side: Side) -> PathBuf {
        self.trees.join(format!("{:_<4}", side.name()))
    }

    /// Exists when the bad version has a commit.
    pub(crate) fn git_directory(&self) -> PathBuf {
        self.trees.join("git")
    }

    /// Copies the versions, each with the files that all versions keep, and finds the tests.
    pub(crate) fn export(
        &self,
        good: Option<&Version>,
        bad: &Version,
        options: &Options,
        project: &Path,
    ) -> Result<Suite> {
        let current = if let Version::Folder(folder) = bad { folder } else { project };
        let mut suite = options.suite.discover(current)?;
        for pattern in &options.keep {
            let files = matching_files(current, pattern)?;
            ensure!(
                !files.is_empty(),
                "--keep {pattern} matches no file in {}; check the pattern",
                current.display()
            );
            suite.kept.extend(files);
        }
        for (side, own, other) in [(Side::Good, good, Some(bad)), (Side::Bad, Some(bad), good)] {
            let Some(own) = own else { continue };
            own.export(&self.source(side), other)?;
            copy_files(current, &suite.kept, &self.source(side))?;
        }
        remove(&self.git_directory())?;
        // One head for all versions, or reverting every hunk would not give the good one.
        if let Some((repository, commit)) = bad.last_commit() {
            repository.borrow(&commit, &self.git_directory())?;
        }
        Ok(suite)
    }
}

/// Marks a folder as no part of any version.
fn claim(folder: &Path, hide_from_git: bool) -> std::io::Result<File> {
    if hide_from_git {
        fs::write(folder.join(".gitignore"), "*\n")?;
    }
    File::create(folder.join(OWN_FOLDER_MARK))
}
