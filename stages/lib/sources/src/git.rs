//! Reads a git repository through the `git` command, and never writes to it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use whybroke_schemas::outcomes::End;
use whybroke_wording::{ending, printable};

use crate::folder;

const TIME_LIMIT: Duration = Duration::from_secs(3600);

/// Settings that would run the user's hooks, write beside their index, or leave files out.
const OVERRIDES: &[&str] = &[
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.sparseCheckout=false",
];

/// A project's folder inside a git working tree. It need not be the top.
#[derive(Clone, Debug)]
pub struct Repository {
    folder: PathBuf,
    /// The path from the top of the working tree to `folder`.
    prefix: PathBuf,
}

impl Repository {
    /// `None` when no repository holds `folder`.
    pub fn containing(folder: &Path) -> Result<Option<Repository>> {
        if !folder.ancestors().any(|above| above.join(".git").exists()) {
            return Ok(None);
        }
        whybroke_process::require("git", "to read this repository")?;
        let mut repository = Repository { folder: folder.to_owned(), prefix: PathBuf::new() };
        let prefix = repository.ask(&["rev-parse", "--show-prefix"])?;
        repository.prefix = path(prefix.strip_suffix(b"\n").unwrap_or(&prefix));
        Ok(Some(repository))
    }

    /// The full id of the commit that `revision` names.
    pub fn commit(&self, revision: &str) -> Option<String> {
        let revision = format!("{revision}^{{commit}}");
        let id = self.ask(&["rev-parse", "--verify", "--quiet", "--end-of-options", &revision]);
        Some(String::from_utf8(id.ok()?).ok()?.trim().to_owned())
    }

    /// The last commit if there are edits; else the latest tag before it, or its parent.
    pub fn likely_good(&self) -> Option<String> {
        let edits = self
            .ask(&["--no-optional-locks", "status", "--porcelain", "--untracked-files=no"])
            .ok()?;
        let tag = || {
            Some(
                String::from_utf8(self.ask(&["describe", "--tags", "--abbrev=0", "HEAD~"]).ok()?)
                    .ok()?
                    .trim()
                    .to_owned(),
            )
        };
        let earlier = || tag().or_else(|| self.commit("HEAD~").map(|_| "HEAD~".to_owned()));
        edits
            .is_empty()
            .then(earlier)
            .flatten()
            .or_else(|| self.commit("HEAD").map(|_| "HEAD".to_owned()))
    }

    pub(crate) fn is_shallow(&self) -> bool {
        self.ask(&["rev-parse", "--is-shallow-repository"]).is_ok_and(|answer| answer == b"true\n")
    }

    /// Writes the project's files at `commit`, as a checkout would, to the new folder `target`.
    pub fn export(&self, commit: &str, target: &Path) -> Result<()> {
        let parent = target.parent().unwrap_or(target);
        fs::create_dir_all(parent)?;
        let scratch = tempfile::tempdir_in(parent)?;
        let with_own_index = |arguments: &[&OsStr]| {
            run(self.git()?.env("GIT_INDEX_FILE", scratch.path().join("index")).args(arguments))
        };
        let files = scratch.path().join("files/");
        with_own_index(&["read-tree".as_ref(), commit.as_ref()])?;
        let checkout =
            ["checkout-index".as_ref(), "--force".as_ref(), "--prefix".as_ref(), files.as_os_str()];
        let unconverted = ["-c", "core.autocrlf=false"].map(OsStr::new);
        with_own_index(&[&unconverted[..], &checkout, &["--all".as_ref()]].concat())?;
        // Under autocrlf a file has CRLF only once git has rewritten it. Both versions must agree.
        if self.ask(&["config", "--type=bool", "core.autocrlf"]).is_ok_and(|it| it == b"true\n") {
            let listing = with_own_index(&["ls-files", "--eol", "-z"].map(OsStr::new))?;
            let entries =
                listing.split(|&byte| byte == 0).filter(|it| it.starts_with(b"i/lf    w/crlf"));
            let names = entries.filter_map(|it| it.splitn(2, |&byte| byte == b'\t').nth(1));
            for names in Vec::from_iter(names.map(OsStr::from_bytes)).chunks(500) {
                with_own_index(&[&checkout[..], &["--".as_ref()], names].concat())?;
            }
        }
        let project = files.join(&self.prefix);
        ensure!(project.is_dir(), "commit {commit:.10} has no files in {}", self.folder.display());
        folder::remove(target)?;
        fs::rename(project, target)?;
        folder::mark_unedited(target, folder::list(target, Path::new(""))?)?;

        let listing = with_own_index(&["ls-files", "--stage", "-z"].map(OsStr::new))?;
        for entry in listing.split(|&byte| byte == 0) {
            let Some(entry) = entry.strip_prefix(b"160000 ") else { continue };
            let mut fields = entry.splitn(3, |&byte| byte == b' ' || byte == b'\t');
            if let (Some(id), Some(name)) = (fields.next(), fields.nth(1)) {
                self.export_submodule(&path(name), &String::from_utf8_lossy(id), target)?;
            }
        }
        Ok(())
    }

    /// Makes `target` a git directory with this repository's tags and `commit` as its head. It
    /// borrows the objects, and nothing that is done to it reaches the original.
    pub fn borrow(&self, commit: &str, target: &Path) -> Result<()> {
        folder::remove(target)?;
        let original = path(self.ask(&["rev-parse", "--git-common-dir"])?.trim_ascii_end());
        let clone = ["clone", "--quiet", "--bare", "--shared", "--"];
        run(self
            .git()?
            .args(["-c", "clone.defaultRemoteName=origin"])
            .args(clone)
            .arg(self.folder.join(original))
            .arg(target))?;
        let project = format!("{commit}:{}", self.prefix.display());
        let is_committed = self.ask(&["cat-file", "-e", &project]).is_ok();
        for arguments in [
            &["config", "core.bare", "false"][..],
            &["config", "--remove-section", "remote.origin"],
            &["update-ref", "--no-deref", "HEAD", commit],
            &["read-tree", if is_committed { &project } else { "--empty" }],
        ] {
            run(self.git()?.env("GIT_DIR", target).args(arguments))?;
        }
        Ok(())
    }

    /// One that the user has not checked out stays empty, as it is in their working tree.
    fn export_submodule(&self, name: &Path, commit: &str, target: &Path) -> Result<()> {
        let Some(submodule) = self.nested(name) else { return Ok(()) };
        submodule.commit(commit).with_context(|| {
            format!("the submodule {} lacks commit {commit:.10}; fetch it there", name.display())
        })?;
        submodule.export(commit, &target.join(name))
    }

    /// The tracked files, and the untracked ones that git does not ignore.
    pub(crate) fn working_files(&self) -> Result<Vec<PathBuf>> {
        let listing =
            self.ask(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
        let mut files = Vec::new();
        for name in listing.split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(path) {
            let mut places = name.ancestors().filter(|place| !place.as_os_str().is_empty());
            if places.any(|place| folder::is_foreign(&self.folder.join(place))) {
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
    pub(crate) fn edited_files(&self) -> Result<HashSet<PathBuf>> {
        let listing = self.ask(&[
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=all",
            ".",
        ])?;
        let mut edited = HashSet::new();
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

    pub fn prefix(&self) -> &Path {
        &self.prefix
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn nested(&self, name: &Path) -> Option<Repository> {
        let folder = self.folder.join(name);
        (!folder.is_symlink() && folder.join(".git").exists())
            .then(|| Repository { folder, prefix: PathBuf::new() })
    }

    pub(crate) fn ask(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        run(self.git()?.args(arguments))
    }

    pub(crate) fn git(&self) -> Result<Command> {
        let mut command = whybroke_process::guarded("git", &self.folder)?;
        whybroke_process::with_incidentals(&mut command)
            .env_remove("GIT_CEILING_DIRECTORIES")
            .env("GIT_OPTIONAL_LOCKS", "0");
        command.args(OVERRIDES.iter().flat_map(|setting| ["-c", setting]));
        Ok(command)
    }
}

/// Applies a patch to a folder that is no repository.
pub fn apply(patch: &[u8], folder: &Path) -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, patch)?;
    run(whybroke_process::guarded("git", folder)?
        .args(["apply", "--whitespace=nowarn"])
        .arg(file.path()))
    .map(drop)
}

pub(crate) fn run(command: &mut Command) -> Result<Vec<u8>> {
    let finished = whybroke_process::run(command, TIME_LIMIT)?;
    let complaint = printable(finished.stderr.trim_ascii());
    // Git says that once for each file, and never why.
    if let Some(line) = complaint.lines().find(|it| it.contains("unable to write")) {
        anyhow::bail!("git: {line}; is the disk full?");
    }
    ensure!(finished.end == End::Exited(0), "git {}: {complaint}", ending(finished.end));
    Ok(finished.stdout)
}

fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
