//! Writes a checkout of a commit, in any kind of clone.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::git::{path, run};
use crate::surroundings::{Layout, place_of};
use crate::{Repository, folder};

impl Repository {
    /// Writes the project's files at `commit`, as a checkout would, to the new folder `target`.
    pub fn export(&self, commit: &str, target: &Path) -> Result<()> {
        self.export_by(target, |top, files| {
            let working_trees = top.check_out(commit, files)?;
            let has_project = files.join(&self.prefix).is_dir();
            ensure!(has_project, "commit {commit:.10} has no files in {}", self.folder.display());
            Ok(working_trees)
        })
    }

    /// `write` gets the whole repository and a new folder, and returns the working trees in that.
    pub(crate) fn export_by(
        &self,
        target: &Path,
        write: impl FnOnce(&Repository, &Path) -> Result<Vec<OsString>>,
    ) -> Result<()> {
        let scratch = folder::scratch_beside(target)?;
        let files = scratch.path().join("files");
        let working_trees = write(&self.top(), &files)?;
        self.link_untracked_neighbours(&files)?;
        let layout = Layout {
            origin: self.folder.clone().into(),
            place: place_of(&self.folder, &self.prefix),
            prefix: self.prefix.components().collect::<PathBuf>().into(),
            working_trees,
            rest: None,
        };
        layout.settle(&files, target)
    }

    /// Checks out a whole repository. Returns the paths of the working trees: its own, which is
    /// empty, and those of its submodules.
    fn check_out(&self, commit: &str, target: &Path) -> Result<Vec<OsString>> {
        let scratch = folder::scratch_beside(target)?;
        let (index, files) = (scratch.path().join("index"), scratch.path().join("files/"));
        fs::create_dir(&files)?;
        let with_own_index =
            |arguments: &[&OsStr]| run(self.git()?.env("GIT_INDEX_FILE", &index).args(arguments));
        let checkout =
            ["checkout-index".as_ref(), "--force".as_ref(), "--prefix".as_ref(), files.as_os_str()];
        let unconverted = ["-c", "core.autocrlf=false"].map(OsStr::new);
        if self.is_on("core.sparseCheckout") == Some(true) {
            // This keeps to the user's patterns, and fetches what those need in one batch.
            let mut git = self.git()?;
            git.current_dir(&files)
                .env("GIT_DIR", &self.store()?.private)
                .env("GIT_WORK_TREE", &files)
                .env("GIT_INDEX_FILE", &index);
            run(git.args(unconverted).args([
                "read-tree",
                "--reset",
                "-u",
                "--no-recurse-submodules",
                commit,
            ]))?;
        } else {
            self.fetch_missing(&[&format!("{commit}:")])?;
            with_own_index(&["read-tree".as_ref(), commit.as_ref()])?;
            with_own_index(&[&unconverted[..], &checkout, &["--all".as_ref()]].concat())?;
        }
        // Under autocrlf a file has CRLF only once git has rewritten it. Both versions must agree.
        if self.is_on("core.autocrlf") == Some(true) {
            let listing = with_own_index(&["ls-files", "--eol", "-z"].map(OsStr::new))?;
            let entries =
                listing.split(|&byte| byte == 0).filter(|it| it.starts_with(b"i/lf    w/crlf"));
            let names = entries.filter_map(|it| it.splitn(2, |&byte| byte == b'\t').nth(1));
            for names in Vec::from_iter(names.map(OsStr::from_bytes)).chunks(500) {
                with_own_index(&[&checkout[..], &["--".as_ref()], names].concat())?;
            }
        }
        folder::remove(target)?;
        fs::rename(files, target)?;
        folder::mark_unedited(target, folder::list(target, Path::new(""))?)?;
        let listing = with_own_index(&["ls-files", "--stage", "-z"].map(OsStr::new))?;
        let mut working_trees = vec![OsString::new()];
        for entry in listing.split(|&byte| byte == 0) {
            let Some(entry) = entry.strip_prefix(b"160000 ") else { continue };
            let mut fields = entry.splitn(3, |&byte| byte == b' ' || byte == b'\t');
            if let (Some(id), Some(place)) = (fields.next(), fields.nth(1).map(path)) {
                let inner =
                    self.export_submodule(commit, &place, &String::from_utf8_lossy(id), target)?;
                working_trees.extend(inner.iter().map(|it| place.join(it).into_os_string()));
            }
        }
        self.lend(Some((commit, &index)), target).map(|()| working_trees)
    }

    /// In a partial clone, gets the objects of these revisions at once. Git would ask for each alone.
    pub fn fetch_missing(&self, revisions: &[&str]) -> Result<()> {
        let Some(remote) = self.promisor() else { return Ok(()) };
        // A clone without trees gets those first. `rev-list` cannot start from one that is missing.
        self.ask(&["cat-file", "-e", revisions[0]])?;
        for _ in 0..2 {
            let listing = self
                .ask(&[&["rev-list", "--objects", "--missing=print"], revisions, &["--"]].concat())
                .unwrap_or_default();
            let missing = Vec::from_iter(
                listing.split_inclusive(|&it| it == b'\n').filter_map(|it| it.strip_prefix(b"?")),
            );
            if missing.is_empty() {
                break;
            }
            let ids = tempfile::NamedTempFile::new()?;
            fs::write(&ids, missing.concat())?;
            let fetch = [
                "-c",
                "fetch.negotiationAlgorithm=noop",
                "fetch",
                "--quiet",
                "--no-tags",
                "--no-write-fetch-head",
                "--recurse-submodules=no",
                "--filter=blob:none",
                "--stdin",
                remote,
            ];
            run(self.git()?.stdin(File::open(&ids)?).args(fetch))
                .context("cannot fetch what this partial clone lacks")?;
        }
        Ok(())
    }

    /// The name of each, and its path.
    fn submodules(&self, commit: &str) -> Vec<(String, PathBuf)> {
        let listing = self
            .line(&[
                "config",
                "-z",
                "--blob",
                &format!("{commit}:.gitmodules"),
                "--get-regexp",
                r"\.path$",
            ])
            .unwrap_or_default();
        let entry = |text: &str| {
            let (key, value) = text.split_once('\n')?;
            let name = key.strip_prefix("submodule.")?.strip_suffix(".path")?;
            Some((name.to_owned(), value.into()))
        };
        listing.split('\0').filter_map(entry).collect()
    }

    /// One that has moved or gone since is still in the git directory. One that the user has left
    /// empty stays so.
    fn export_submodule(
        &self,
        commit: &str,
        place: &Path,
        id: &str,
        target: &Path,
    ) -> Result<Vec<OsString>> {
        let stored = || {
            let name = self.submodules(commit).into_iter().find(|it| it.1 == place)?.0;
            let folder = self.store().ok()?.private.join("modules").join(name);
            folder.join("HEAD").is_file().then_some(())?;
            let is_left_empty =
                !self.is_stored && self.submodules("HEAD").iter().any(|it| it.1 == place);
            (!is_left_empty).then(|| Repository::new(folder, true))
        };
        let Some(submodule) = self.nested(place).or_else(stored) else { return Ok(Vec::new()) };
        submodule.commit(id).with_context(|| {
            format!(
                "the submodule {} lacks commit {id:.10}; run `git -C {} fetch origin {id}`",
                place.display(),
                submodule.folder.display()
            )
        })?;
        submodule.check_out(id, &target.join(place))
    }
}
