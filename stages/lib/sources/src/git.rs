//! Reads the user's repository through the `git` command, and never writes to it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use whybroke_schemas::outcomes::End;
use whybroke_wording::{ending, printable};

use crate::facts::Facts;

const TIME_LIMIT: Duration = Duration::from_secs(3600);

/// Settings that would run the user's hooks, or write beside their index.
const OVERRIDES: &[&str] = &[
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "index.sparse=false",
    "gc.auto=0",
    "maintenance.auto=false",
];

/// A project's folder inside a git working tree. It need not be the top.
#[derive(Clone, Debug)]
pub struct Repository {
    pub(crate) folder: PathBuf,
    /// The path from the top of the working tree to `folder`.
    pub(crate) prefix: PathBuf,
    /// Whether `folder` is only the git directory of a submodule that is not checked out.
    pub(crate) is_stored: bool,
    pub(crate) facts: Arc<Facts>,
}

impl Repository {
    /// With all of its working tree for the project.
    pub(crate) fn new(folder: PathBuf, is_stored: bool) -> Repository {
        Repository { folder, prefix: PathBuf::new(), is_stored, facts: Arc::default() }
    }

    /// `None` when no repository holds `folder`.
    pub fn containing(folder: &Path) -> Result<Option<Repository>> {
        if !folder.ancestors().any(|above| above.join(".git").exists()) {
            return Ok(None);
        }
        whybroke_process::require("git", "to read this repository")?;
        let mut repository = Repository::new(folder.to_owned(), false);
        let prefix = repository.ask(&["rev-parse", "--show-prefix"])?;
        repository.prefix = path(prefix.strip_suffix(b"\n").unwrap_or(&prefix));
        Ok(Some(repository))
    }

    /// The one whose working tree has this top, if git can read it.
    pub(crate) fn at(top: &Path) -> Option<Repository> {
        top.join(".git").exists().then(|| Repository::containing(top).ok())??
    }

    /// The full id of the commit that `revision` names.
    pub fn commit(&self, revision: &str) -> Option<String> {
        let revision = format!("{revision}^{{commit}}");
        let id = self.ask(&["rev-parse", "--verify", "--quiet", "--end-of-options", &revision]);
        Some(String::from_utf8(id.ok()?).ok()?.trim().to_owned())
    }

    /// With the reason for it.
    pub fn likely_good(&self) -> Option<(String, &'static str)> {
        let has_edits =
            !self.line(&["status", "--porcelain", "--untracked-files=no", "."])?.is_empty();
        let named = |name: &str, reason| self.commit(name).map(|_| (name.to_owned(), reason));
        let tag = || {
            Some((
                self.line(&["describe", "--tags", "--abbrev=0", "HEAD~"])?,
                "it is the latest tag before the last commit",
            ))
        };
        match has_edits {
            true => named("HEAD", "the working tree has edits that are not committed"),
            false => tag()
                .or_else(|| named("HEAD~", "no tag comes before the last commit"))
                .or_else(|| named("HEAD", "there is no earlier commit here")),
        }
    }

    pub(crate) fn line(&self, arguments: &[&str]) -> Option<String> {
        Some(String::from_utf8(self.ask(arguments).ok()?).ok()?.trim().to_owned())
    }

    pub fn prefix(&self) -> &Path {
        &self.prefix
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The same repository, with all of its working tree for the project.
    pub(crate) fn top(&self) -> Repository {
        let top = self.folder.ancestors().nth(self.prefix.iter().count()).unwrap_or(&self.folder);
        Repository { folder: top.to_owned(), prefix: PathBuf::new(), ..self.clone() }
    }

    pub(crate) fn nested(&self, name: &Path) -> Option<Repository> {
        let folder = self.folder.join(name);
        (!folder.is_symlink() && folder.join(".git").exists())
            .then(|| Repository::new(folder, false))
    }

    pub(crate) fn ask(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        run(self.git()?.args(arguments))
    }

    pub(crate) fn git(&self) -> Result<Command> {
        let mut command = git_in(&self.folder)?;
        command.env_remove("GIT_CEILING_DIRECTORIES").env("GIT_OPTIONAL_LOCKS", "0");
        if self.is_stored {
            command.env("GIT_DIR", &self.folder).env("GIT_WORK_TREE", &self.folder);
        }
        Ok(command)
    }
}

fn git_in(folder: &Path) -> Result<Command> {
    let mut command = whybroke_process::guarded("git", folder)?;
    command.args(OVERRIDES.iter().flat_map(|setting| ["-c", setting]));
    Ok(command)
}

/// Applies a patch to an exported version, as `git apply` would in the user's checkout.
pub fn apply(patch: &[u8], source: &Path) -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, patch)?;
    let apply =
        |root: &Path| run(git_in(root)?.args(["apply", "--whitespace=nowarn"]).arg(file.path()));
    crate::Surroundings::of(source)?.in_checkout(apply).map(drop)
}

/// Its status only says whether files are edited.
pub(crate) fn refresh_index(working_tree: &Path) -> Result<()> {
    let refresh = ["update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh"];
    whybroke_process::run(git_in(working_tree)?.args(refresh), TIME_LIMIT).map(drop)
}

pub(crate) fn run(command: &mut Command) -> Result<Vec<u8>> {
    let finished = whybroke_process::run(command, TIME_LIMIT)?;
    let complaint = printable(whybroke_secrets::mask(finished.stderr.trim_ascii()));
    // Git says that once for each file, and never why.
    if let Some(line) = complaint.lines().find(|it| it.contains("unable to write")) {
        anyhow::bail!("git: {line}; is the disk full?");
    }
    ensure!(finished.end == End::Exited(0), "git {}: {complaint}", ending(finished.end));
    Ok(finished.stdout)
}

pub(crate) fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
