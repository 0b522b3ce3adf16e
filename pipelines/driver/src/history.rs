//! Keeps the history in the output folder: its index, and each file's content under its digest.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use whybroke_schemas::changes::{Mode, Side};
use whybroke_schemas::history::{History, Results, State};
use whybroke_schemas::outcomes::{Class, Outcome};
use whybroke_schemas::{Artifact, Bytes, Digest, write_atomically};
use whybroke_sources::{Surroundings, Tree, remove};

use crate::pair::Scope;
use crate::workspace::Workspace;

pub(crate) struct Memory<'a> {
    workspace: &'a Workspace,
    folder: PathBuf,
    history: History,
}

impl Memory<'_> {
    pub(crate) fn open(workspace: &Workspace) -> Result<Memory<'_>> {
        let folder = workspace.out.join("history");
        let index = Some(folder.join("index")).filter(|it| it.exists());
        let history =
            index.map(|it| History::read(&it)).transpose().with_context(|| damaged(&folder))?;
        Ok(Memory { workspace, folder, history: history.unwrap_or_default() })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.history.results.is_empty()
    }

    /// Adds the state that the workspace holds as its bad version.
    pub(crate) fn record(&mut self, outcomes: &[Outcome], failing: &[String]) -> Result<()> {
        let mut tree = Tree::scan(&self.workspace.source(Scope::Outer, Side::Bad))?;
        // A state gets the private files of the day on which it is used.
        let (root, given) = (tree.root.clone(), tree.test_files());
        tree.files
            .retain(|it, _| !given.contains(it) || !whybroke_secrets::is_private(&root.join(it)));
        let bytes = |path: &OsStr| Bytes(path.as_bytes().to_vec());
        let passing = outcomes.iter().filter(|it| it.class() == Class::Passing);
        let state = State {
            tree: tree.digest(),
            files: tree.files.iter().map(|(path, it)| (bytes(path), it.mode, it.digest)).collect(),
            folders: tree.folders.iter().map(|it| bytes(it.as_os_str())).collect(),
            passed: passing.map(|it| it.test.name.clone()).collect(),
        };
        for (path, file) in tree.files.iter().filter(|it| !self.content(it.1.digest).exists()) {
            write_atomically(&self.content(file.digest), &tree.read(path)?)?;
        }
        let time = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
        let results = Results {
            time,
            tree: state.tree,
            passing: state.passed.len(),
            failing: failing.to_vec(),
        };
        self.history.add(state, results);
        self.history.write(&self.folder.join("index"), &[])?;

        let files = self.history.states.iter().flat_map(|it| &it.files);
        let needed: HashSet<PathBuf> = files.map(|it| self.content(it.2)).collect();
        let stored = fs::read_dir(self.folder.join("files")).into_iter().flatten().flatten();
        let stored = stored.filter(|it| Digest::is_spelt_by(&it.file_name().to_string_lossy()));
        stored.map(|it| it.path()).filter(|it| !needed.contains(it)).try_for_each(|it| remove(&it))
    }

    /// Returns a folder that holds the state to compare these tests with, if there is one.
    pub(crate) fn restore(&self, failing: &[String]) -> Result<Option<PathBuf>> {
        let Some(state) = self.history.good_state(failing) else { return Ok(None) };
        let root = self.workspace.trees.join("remembered");
        let place = |path: &Bytes| root.join(OsStr::from_bytes(path));
        remove(&root)?;
        state.folders.iter().try_for_each(|it| fs::create_dir_all(place(it)))?;
        for (path, mode, digest) in &state.files {
            let content =
                fs::read(self.content(*digest)).ok().filter(|it| Digest::of(it) == *digest);
            let content = content.with_context(|| damaged(&self.folder))?;
            match mode {
                Mode::Symlink => symlink(OsStr::from_bytes(&content), place(path))?,
                _ => fs::write(place(path), content)?,
            }
            if *mode == Mode::Executable {
                fs::set_permissions(place(path), fs::Permissions::from_mode(0o755))?;
            }
        }
        whybroke_sources::mark_unedited(
            &root,
            state.files.iter().map(|it| OsStr::from_bytes(&it.0)),
        )?;
        Surroundings::of(&self.workspace.source(Scope::Outer, Side::Bad))?.copy_to(&root)?;
        Ok(Some(root))
    }

    fn content(&self, digest: Digest) -> PathBuf {
        self.folder.join(format!("files/{digest}"))
    }
}

fn damaged(folder: &Path) -> String {
    format!("cannot use the history; give --good, or remove {} to start it anew", folder.display())
}
