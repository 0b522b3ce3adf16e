//! The folders of one analysis: its output, and its copies of the project in the cache.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use whybroke_schemas::Digest;
use whybroke_schemas::changes::Side;
use whybroke_sources::{OWN_FOLDER_MARK, remove};

use crate::cache;
use crate::options::Running;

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
        let whole = std::path::absolute(&cache)?;
        // Builds find our compilers through PATH, and their own files through Make.
        ensure!(
            whole.to_str().is_some_and(|it| !it.contains([':', '\n'])),
            "cannot use {:?} for the cache: no build works under a path with a colon, a line break or bytes that are not UTF-8; name another folder with --cache",
            whole
        );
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

    /// Exists when the bad version has a commit.
    pub(crate) fn git_directory(&self) -> PathBuf {
        self.trees.join("git")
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
