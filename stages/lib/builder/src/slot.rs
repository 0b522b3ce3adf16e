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
use whybroke_cli::Work;
use whybroke_footprint::Turn;
use whybroke_schemas::build::{Build, Recipe};
use whybroke_schemas::changes::Mode;
use whybroke_schemas::footprint::Dependency;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::{Artifact, Digest, Private};
use whybroke_sources::{OWN_FOLDER_MARK, Tree, remove};

use crate::commands::{Commands, Failure};
use crate::compilers::{Compilers, toolchain};
use crate::{reads, shim};

pub struct Slot {
    folder: PathBuf,
    /// Held so that no other process builds here.
    _lock: File,
}

/// What the slot holds. It is absent while the slot changes, so an interrupted build starts afresh.
#[derive(Default, Serialize, Deserialize)]
struct State {
    /// Covers the slot's own path, the recipe, the compilers and the environment.
    setting: Digest,
    /// What the builds here have read outside the tree.
    outside: BTreeSet<Dependency>,
    configured: bool,
    built: bool,
    files: BTreeMap<OsString, Placed>,
}

impl Private for State {}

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

    /// A variant gives the `setting` of the build that it varies, and is then not watched.
    pub fn build(
        &self,
        tree: &Tree,
        recipe: &Recipe,
        setting: Option<Digest>,
    ) -> Result<Result<Build, Failure>> {
        let _turn = Turn::take(&self.root(), true)?;
        let compilers = Compilers::install(&self.folder, recipe.keep_optimisation)?;
        let method = Digest::of_value(&(
            &recipe.configure,
            &recipe.build,
            recipe.keep_optimisation,
            toolchain(),
            Digest::of_file(&whybroke_process::sibling("whybroke-shim")?)?,
        ));
        let mut state =
            self.take_state(Digest::of_value(&(self.folder.as_os_str(), method, setting)), tree)?;
        self.synchronise(tree, &mut state)?;
        remove(&self.root().join(".git"))?;
        if let Some(directory) = &recipe.git_directory {
            std::os::unix::fs::symlink(directory, self.root().join(".git"))?;
        }

        let mut failure = None;
        if !state.built {
            Work::BUILD.count();
            remove(&self.log())?;
            let mut commands = Commands {
                slot: self,
                recipe,
                compilers,
                read: setting.is_none().then(BTreeSet::new),
            };
            if let (Some(command), false) = (&recipe.configure, state.configured) {
                failure = commands.execute(command, true)?;
            }
            state.configured = failure.is_none();
            if failure.is_none() {
                failure = commands.execute(&recipe.build, false)?;
            }
            state.built = failure.is_none();
            state.outside.extend(whybroke_cache::dependencies(
                &self.root(),
                commands.read.into_iter().flatten(),
            ));
        }
        // A compiler that was killed may have left half an object.
        if failure.as_ref().is_none_or(|failure| matches!(failure.end, End::Exited(_))) {
            state.files =
                tree.files.keys().map(|path| (path.clone(), self.placed(tree, path))).collect();
            state.write(&self.folder.join("state"), &[])?;
        }
        Ok(match failure {
            Some(failure) => Err(failure),
            None => Ok(Build {
                tree: tree.digest(),
                recipe: recipe.clone(),
                setting: setting.unwrap_or_else(|| Digest::of_value(&(method, &state.outside))),
                outside: state.outside.into_iter().collect(),
                source: tree.root.clone(),
                root: self.root(),
                binaries: self.binaries(),
            }),
        })
    }

    /// Empties the slot, unless what it holds can be built on.
    fn take_state(&self, setting: Digest, tree: &Tree) -> Result<State> {
        let (file, root) = (self.folder.join("state"), self.root());
        let is_usable = |it: &State| {
            it.setting == setting
                && !it.loses_code(tree)
                && whybroke_cache::hold(&root, &it.outside)
        };
        let state = State::read(&file).ok().filter(is_usable);
        remove(&file)?;
        if state.is_none() {
            remove(&root)?;
            shim::forget(&self.folder)?;
        }
        Ok(state.unwrap_or(State { setting, ..State::default() }))
    }

    /// Makes the slot's sources those of `tree`, and removes what was built from others.
    fn synchronise(&self, tree: &Tree, state: &mut State) -> Result<()> {
        let root = self.root();
        let gone: Vec<&OsString> =
            state.files.keys().filter(|path| !tree.files.contains_key(*path)).collect();
        let stale: Vec<&OsString> = (tree.files.keys())
            .filter(|path| state.files.get(*path) != Some(&self.placed(tree, path)))
            .collect();
        state.built &= gone.is_empty() && stale.is_empty();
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
