//! The folders of one analysis: its output, and its copies of the project in the cache.

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::unistd::getuid;
use whybroke_footprint::Places;
use whybroke_schemas::Digest;
use whybroke_schemas::changes::Side;
use whybroke_sources::{OWN_FOLDER_MARK, remove};

use crate::options::Running;
use crate::pair::Scope;
use crate::{cache, output};

const PRIVATE: u32 = 0o700;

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
        let (out, lock) = output::lock(&running.out, project)?;
        let cache = cache::folder(running.cache.clone())?;
        let whole = std::path::absolute(&cache)?;
        // Builds find our compilers through PATH, and their own files through Make.
        ensure!(
            whole.to_str().is_some_and(|it| !it.contains([':', '\n'])),
            "cannot use {:?} for the cache: no build works under a path with a colon, a line break or bytes that are not UTF-8; name another folder with --cache",
            whole
        );
        let key = Digest::of_value(&(project.as_os_str(), out.as_os_str(), getuid().as_raw()));
        let (cache, trees, in_use) = enter(&cache, &format!("{key:.12}")).with_context(|| {
            format!("cannot use {}; name another folder with --cache", cache.display())
        })?;
        Ok(Workspace { out, cache, trees, _locks: [lock, in_use] })
    }

    /// Removes what an earlier analysis has written, and begins a new one.
    pub(crate) fn clear(&self, takes_turns: bool) -> Result<()> {
        output::clear_analysis(&self.out)?;
        remove(&Places::shared_file(&self.trees))?;
        whybroke_builder::take_turns(&self.trees, takes_turns)?;
        whybroke_cli::begin_analysis(&self.trees)
    }

    /// Of one of the user's versions, or of a first bad commit or its parent.
    pub(crate) fn source(&self, scope: Scope, side: Side) -> PathBuf {
        let scope = if scope == Scope::Parent { Scope::Commit(1) } else { scope };
        self.trees.join(scope.name(&format!("{}-source", side.name())))
    }
}

/// Returns the cache's whole path, the folder for these copies, and its lock.
///
/// The cache is its owner's alone, unless others may write in its folder. Copies always are.
fn enter(cache: &Path, name: &str) -> Result<(PathBuf, PathBuf, File)> {
    cache.parent().map_or(Ok(()), fs::create_dir_all)?;
    let private = |folder: &Path| DirBuilder::new().recursive(true).mode(PRIVATE).create(folder);
    private(cache)?;
    let given = cache.metadata()?.mode();
    let mode = match (given & 0o020 != 0, given & 0o002 != 0) {
        (_, true) => given & 0o2777,
        (true, _) => given & 0o2770,
        _ => PRIVATE,
    };
    for folder in [cache::TREES, whybroke_cache::RESULTS].map(|it| cache.join(it)) {
        private(&folder)?;
        let is_stranger = |it: fs::DirEntry| !it.file_name().as_bytes().starts_with(b".");
        let is_marked = folder.join(OWN_FOLDER_MARK).exists();
        ensure!(
            is_marked || !folder.read_dir()?.flatten().any(is_stranger),
            "{} holds files that are not whybroke's",
            folder.display()
        );
        if !is_marked {
            mark(&folder, true)?;
        }
        if folder.metadata()?.uid() == getuid().as_raw() {
            fs::set_permissions(&folder, Permissions::from_mode(mode))?;
        }
    }
    let cache = cache.canonicalize()?;
    let trees = cache.join(cache::TREES).join(name);
    loop {
        private(&trees)?;
        let lock = mark(&trees, false)?;
        lock.lock()?;
        // A trim may have removed it while we waited.
        if trees.join(OWN_FOLDER_MARK).exists() {
            return Ok((cache, trees, lock));
        }
    }
}

/// Marks a folder as no part of any version.
pub(crate) fn mark(folder: &Path, hide_from_git: bool) -> std::io::Result<File> {
    if hide_from_git {
        fs::write(folder.join(".gitignore"), "*\n")?;
    }
    File::create(folder.join(OWN_FOLDER_MARK))
}
