//! The folders of one analysis: its output, and its copies of the project in the cache.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use whybroke_schemas::Digest;
use whybroke_schemas::changes::Side;
use whybroke_schemas::changes::VARIABLES_FOLDER;
use whybroke_schemas::outcomes::Suite;
use whybroke_schemas::write_atomically;
use whybroke_sources::{OWN_FOLDER_MARK, Version, copy_files, matching_files, remove};

use crate::cache;
use crate::options::{Options, Running};

/// What an analysis and `impact` write in the output folder, and so may clear away first.
const OUTPUTS: &[&str] = &[
    "artifacts",
    "jobs",
    "logs",
    "reduced",
    "steps",
    "report.json",
    "report.html",
    "report.md",
    "report.sarif",
    "culprit-*.patch",
    "introduced-*.patch",
    "probes-*.gdb",
];
const IMPACT_OUTPUTS: &[&str] = &["impact.json", "impact.html", "model.pml", "model-*.pml"];

pub(crate) struct Workspace {
    pub out: PathBuf,
    pub cache: PathBuf,
    /// Outside the project if the cache is, so that the project's own build never finds the copies.
    pub trees: PathBuf,
    /// Held so that no second analysis uses these folders, and nobody trims them away.
    _locks: [File; 2],
}

impl Workspace {
    pub(crate) fn open(running: &Running, project: &Path) -> Result<Workspace> {
        let (out, lock) = lock_output(&running.out, project)?;
        let cache = cache::folder(running.cache.clone())?;
        let key = Digest::of_parts([project, &out].map(|path| path.as_os_str().as_bytes()));
        let (cache, trees, in_use) = enter(&cache, &format!("{key:.12}")).with_context(|| {
            format!("cannot use {}; name another folder with --cache", cache.display())
        })?;
        Ok(Workspace { out, cache, trees, _locks: [lock, in_use] })
    }

    /// Removes what an earlier analysis has written.
    pub(crate) fn clear(&self) -> Result<()> {
        clear(&self.out, OUTPUTS)
    }

    /// Of one of the user's versions, or of a first bad commit or its parent.
    pub(crate) fn source(&self, commit: Option<usize>, side: Side) -> PathBuf {
        let prefix = commit.map(|it| format!("commit-{it}-")).unwrap_or_default();
        self.trees.join(format!("{prefix}{}-source", side.name()))
    }

    /// With the files that all versions keep. With no `id`, it copies the bad version.
    pub(crate) fn export_commit(
        &self,
        number: usize,
        side: Side,
        bad: &Version,
        id: Option<&str>,
        suite: &Suite,
    ) -> Result<()> {
        let (target, source) = (self.source(Some(number), side), self.source(None, Side::Bad));
        let commit = bad
            .last_commit()
            .zip(id)
            .map(|((repository, _), id)| Version::Commit(repository.clone(), id.to_owned()));
        commit.unwrap_or(Version::Folder(source.clone())).export(&target, None)?;
        copy_files(&source, &suite.kept, &target)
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
            own.export(&self.source(None, side), other)?;
            copy_files(current, &suite.kept, &self.source(None, side))?;
            whybroke_sources::mark_unedited(&self.source(None, side), &suite.kept)?;
        }
        for side in Side::BOTH.into_iter().filter(|&it| it == Side::Bad || good.is_some()) {
            for (name, value) in options.variables()[side] {
                let file = Path::new(VARIABLES_FOLDER).join(name);
                write_atomically(&self.source(None, side).join(&file), value.as_bytes())?;
                whybroke_sources::mark_unedited(
                    &self.source(None, side),
                    std::slice::from_ref(&file),
                )?;
                // Each commit is tried in the bad version's environment.
                suite.kept.extend((side == Side::Bad).then_some(file));
            }
        }
        remove(&self.git_directory())?;
        // One head for all versions, or reverting every hunk would not give the good one.
        if let Some((repository, commit)) = bad.last_commit() {
            repository.borrow(&commit, &self.git_directory())?;
        }
        Ok(suite)
    }
}

/// `impact` needs no copies.
pub(crate) fn take_for_impact(out: &Path) -> Result<File> {
    let (out, lock) = lock_output(out, &std::env::current_dir()?)?;
    clear(&out, IMPACT_OUTPUTS).map(|()| lock)
}

/// Also returns the folder's whole path.
fn lock_output(out: &Path, project: &Path) -> Result<(PathBuf, File)> {
    let unusable =
        || format!("cannot use {} for the output; name another folder with --out", out.display());
    let out = fs::create_dir_all(out).and_then(|()| out.canonicalize()).with_context(unusable)?;
    let entries: Vec<_> = out.read_dir().and_then(Iterator::collect).with_context(unusable)?;
    let outputs = &[OUTPUTS, IMPACT_OUTPUTS, &["history"]].concat();
    let is_free = entries.iter().all(|it| {
        !is_among(it, outputs) && !out.starts_with(project) && !project.starts_with(&out)
    });
    ensure!(
        is_free || out.join(OWN_FOLDER_MARK).exists(),
        "{} holds files that are not whybroke's; name a new folder with --out",
        out.display()
    );
    let lock = claim(&out, entries.is_empty()).with_context(unusable)?;
    lock.try_lock().map_err(|_| {
        anyhow!("another whybroke is using {}; wait for it, or give another --out", out.display())
    })?;

    Ok((out, lock))
}

fn clear(out: &Path, outputs: &[&str]) -> Result<()> {
    let entries: Vec<_> = out.read_dir().and_then(Iterator::collect)?;
    entries.iter().filter(|it| is_among(it, outputs)).try_for_each(|entry| remove(&entry.path()))
}

fn is_among(entry: &fs::DirEntry, outputs: &[&str]) -> bool {
    let name = entry.file_name().to_string_lossy().into_owned();
    outputs.iter().any(|own| match own.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == *own,
    })
}

/// Returns the cache's whole path, the folder for these copies, and its lock.
fn enter(cache: &Path, name: &str) -> Result<(PathBuf, PathBuf, File)> {
    for folder in [cache::TREES, whybroke_cache::RESULTS].map(|it| cache.join(it)) {
        fs::create_dir_all(&folder)?;
        let is_stranger = |it: fs::DirEntry| !it.file_name().as_bytes().starts_with(b".");
        let is_foreign =
            folder.read_dir()?.flatten().any(is_stranger) && !folder.join(OWN_FOLDER_MARK).exists();
        ensure!(!is_foreign, "{} holds files that are not whybroke's", folder.display());
        claim(&folder, true)?;
    }
    let cache = cache.canonicalize()?;
    let trees = cache.join(cache::TREES).join(name);
    loop {
        fs::create_dir_all(&trees)?;
        let lock = claim(&trees, false)?;
        lock.lock()?;
        // A trim may have removed it while we waited.
        if trees.join(OWN_FOLDER_MARK).exists() {
            return Ok((cache, trees, lock));
        }
    }
}

/// Marks a folder as no part of any version.
fn claim(folder: &Path, hide_from_git: bool) -> std::io::Result<File> {
    if hide_from_git {
        fs::write(folder.join(".gitignore"), "*\n")?;
    }
    File::create(folder.join(OWN_FOLDER_MARK))
}
