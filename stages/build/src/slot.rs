//! A fixed place where versions are built, so that the next one costs an incremental build.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;
use whybroke_schemas::build::{Build, Recipe};
use whybroke_schemas::changes::Mode;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::{Artifact, Digest, Kind};
use whybroke_sources::{OWN_FOLDER_MARK, Tree, remove};

use crate::compilers::Compilers;
use crate::{reads, shim};

pub struct Slot {
    folder: PathBuf,
    /// Held so that no other process builds here.
    _lock: File,
}

/// A command of the user's that did not succeed.
pub struct Failure {
    pub command: String,
    pub end: End,
    pub output: Vec<u8>,
}

/// What the slot holds. It is absent while the slot changes, so an interrupted build starts afresh.
#[derive(Default, Serialize, Deserialize)]
struct State {
    /// Covers the slot's own path, the recipe, the compilers and their flags.
    setting: Digest,
    configured: bool,
    files: BTreeMap<OsString, Placed>,
}

impl Artifact for State {
    const KIND: Kind = Kind::Slot;
}

impl State {
    /// No build tool notices that an archive, a program or a class file holds a deleted source.
    fn loses_code(&self, tree: &Tree) -> bool {
        let is_code = |path: &Path| {
            reads::is_translation_unit(path) || path.extension().is_some_and(|it| it == "java")
        };
        self.files.keys().any(|path| !tree.files.contains_key(path) && is_code(path.as_ref()))
    }
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Placed {
    mode: Mode,
    digest: Digest,
    /// Shows whether a test has since changed the file.
    modified: Option<SystemTime>,
}

impl Slot {
    pub fn open(folder: &Path) -> Result<Slot> {
        let context = || format!("cannot use {} for builds", folder.display());
        fs::create_dir_all(folder).with_context(context)?;
        let mark = folder.join(OWN_FOLDER_MARK);
        ensure!(
            mark.exists() || folder.read_dir()?.next().is_none(),
            "{} holds files that are not whybroke's; name a new folder for the slot",
            folder.display()
        );
        let lock = File::create(mark).with_context(context)?;
        lock.lock().with_context(context)?;
        Ok(Slot { folder: folder.canonicalize()?, _lock: lock })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn root(&self) -> PathBuf {
        self.folder.join("tree")
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join("build.log")
    }

    pub fn build(&self, tree: &Tree, recipe: &Recipe) -> Result<Result<Build, Failure>> {
        let compilers = Compilers::install(&self.folder, recipe.keep_optimisation)?;
        let setting = Digest::of_parts([
            self.folder.as_os_str().as_bytes(),
            format!("{:?}", (&recipe.configure, &recipe.build, recipe.keep_optimisation))
                .as_bytes(),
            &compilers.identity.0,
        ]);
        let state_file = self.folder.join("state");
        let mut state = match State::read(&state_file) {
            Ok(state) if state.setting == setting && !state.loses_code(tree) => state,
            _ => {
                remove(&self.root())?;
                shim::forget(&self.folder)?;
                State { setting, ..State::default() }
            }
        };
        remove(&state_file)?;
        remove(&self.log())?;
        self.synchronise(tree, &mut state)?;
        remove(&self.root().join(".git"))?;
        if let Some(directory) = &recipe.git_directory {
            std::os::unix::fs::symlink(directory, self.root().join(".git"))?;
        }

        let mut failure = None;
        if let (Some(command), false) = (&recipe.configure, state.configured) {
            failure = self.execute(command, recipe, &compilers, true)?;
            state.configured = failure.is_none();
        }
        if failure.is_none() {
            failure = self.execute(&recipe.build, recipe, &compilers, false)?;
        }
        // A compiler that was killed may have left half an object.
        if failure.as_ref().is_none_or(|failure| matches!(failure.end, End::Exited(_))) {
            state.files =
                tree.files.keys().map(|path| (path.clone(), self.placed(tree, path))).collect();
            state.write(&state_file, &[])?;
        }
        Ok(match failure {
            Some(failure) => Err(failure),
            None => Ok(Build {
                tree: tree.digest(),
                recipe: recipe.clone(),
                source: tree.root.clone(),
                root: self.root(),
                binaries: self.binaries(),
            }),
        })
    }

    /// Makes the slot's sources those of `tree`, and removes what was built from others.
    fn synchronise(&self, tree: &Tree, state: &mut State) -> Result<()> {
        let root = self.root();
        let gone: Vec<&OsString> =
            state.files.keys().filter(|path| !tree.files.contains_key(*path)).collect();
        let stale: Vec<&OsString> = (tree.files.keys())
            .filter(|path| state.files.get(*path) != Some(&self.placed(tree, path)))
            .collect();
        let files_differ = !gone.is_empty() || tree.files.len() != state.files.len();
        if files_differ || stale.iter().any(|path| whybroke_syntax::Language::of(path).is_none()) {
            state.configured = false;
        }

        let changed: BTreeSet<PathBuf> =
            gone.iter().chain(&stale).map(|path| root.join(path)).collect();
        reads::invalidate(&self.folder, &root, &changed)?;
        changed.iter().try_for_each(|path| remove(path))?;
        fs::create_dir_all(&root)?;
        // A variant may have a file in a folder's place.
        let is_free = |folder: &&PathBuf| {
            folder.ancestors().all(|it| !tree.files.contains_key(it.as_os_str()))
        };
        for folder in tree.folders.iter().filter(is_free) {
            fs::create_dir_all(root.join(folder))?;
        }
        // One time for all, so that no generated file looks older than its source.
        let now = SystemTime::now();
        for path in stale {
            let place = root.join(path);
            write(&place, tree.files[path].mode, &tree.read(path)?, now)
                .with_context(|| format!("cannot write {}", place.display()))?;
        }
        Ok(())
    }

    fn placed(&self, tree: &Tree, path: &OsString) -> Placed {
        let modified = self.root().join(path).symlink_metadata().and_then(|it| it.modified()).ok();
        Placed { mode: tree.files[path].mode, digest: tree.files[path].digest, modified }
    }

    fn execute(
        &self,
        script: &str,
        recipe: &Recipe,
        compilers: &Compilers,
        configuring: bool,
    ) -> Result<Option<Failure>> {
        let mut command =
            whybroke_process::shell(format!("exec 2>&1; {script}").as_bytes(), &self.root())?;
        compilers.apply(&mut command, configuring)?;
        let finished =
            whybroke_process::run(&mut command, Duration::from_secs(recipe.timeout_seconds))?;
        let output = [finished.stdout, finished.stderr].concat();
        OpenOptions::new().create(true).append(true).open(self.log())?.write_all(&output)?;
        let failure = Failure { command: script.to_owned(), end: finished.end, output };
        Ok((finished.end != End::Exited(0)).then_some(failure))
    }

    fn binaries(&self) -> Vec<PathBuf> {
        let root = self.root();
        let entries = WalkDir::new(&root).sort_by_file_name().into_iter().flatten();
        entries
            .filter(|entry| entry.file_type().is_file() && is_loadable(entry.path()))
            .filter_map(|entry| Some(entry.path().strip_prefix(&root).ok()?.to_owned()))
            .filter(|path| !shim::is_probe(path.as_os_str()))
            .collect()
    }
}

fn write(path: &Path, mode: Mode, bytes: &[u8], now: SystemTime) -> std::io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    if mode == Mode::Symlink {
        return std::os::unix::fs::symlink(OsStr::from_bytes(bytes), path);
    }
    let permissions = if mode == Mode::Executable { 0o777 } else { 0o666 };
    let mut file = OpenOptions::new().write(true).create_new(true).mode(permissions).open(path)?;
    file.write_all(bytes)?;
    // An object left in the user's tree may be stale. Looking old, it is rebuilt if it can be.
    let is_compiled = bytes.starts_with(b"\x7fELF") || bytes.starts_with(b"!<arch>\n");
    file.set_modified(if is_compiled { now - Duration::from_secs(86_400) } else { now })
}

/// Whether the file is an ELF executable or shared library, as opposed to an object.
fn is_loadable(path: &Path) -> bool {
    let mut header = [0; 18];
    File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && matches!(header, [0x7f, b'E', b'L', b'F', .., 2 | 3, 0])
}
