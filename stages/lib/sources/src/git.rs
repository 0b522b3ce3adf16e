//! Reads the user's repository through the `git` command, and never writes to it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError, Weak};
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

/// These only read, start no filter and fetch no file, so they end soon without a guard.
const BRIEF_COMMANDS: &[&str] =
    &["rev-parse", "config", "for-each-ref", "symbolic-ref", "merge-base", "rev-list", "ls-files"];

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
        // Both versions of an analysis mostly come from one repository.
        static LAST: Mutex<Option<(PathBuf, PathBuf, Weak<Facts>)>> = Mutex::new(None);
        let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, prefix, facts)) = last.clone().filter(|(own, ..)| own == folder)
            && let Some(facts) = facts.upgrade()
        {
            return Ok(Some(Repository {
                folder: folder.to_owned(),
                prefix,
                is_stored: false,
                facts,
            }));
        }
        whybroke_process::require("git", "to read this repository")?;
        let mut repository = Repository::new(folder.to_owned(), false);
        let prefix = repository.ask(&["rev-parse", "--show-prefix"])?;
        repository.prefix = path(prefix.strip_suffix(b"\n").unwrap_or(&prefix));
        *last =
            Some((folder.to_owned(), repository.prefix.clone(), Arc::downgrade(&repository.facts)));
        Ok(Some(repository))
    }

    /// The one whose working tree has this top, if git can read it.
    pub(crate) fn at(top: &Path) -> Option<Repository> {
        top.join(".git").exists().then(|| Repository::containing(top).ok())??
    }

    /// The full id of the commit that `revision` names.
    pub fn commit(&self, revision: &str) -> Option<String> {
        let mut known = self.facts.commits.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(revision) {
            let asked = format!("{revision}^{{commit}}");
            let id =
                self.line(&["rev-parse", "--verify", "--quiet", "--end-of-options", &asked])?;
            known.extend([(id.clone(), id.clone()), (revision.to_owned(), id)]);
        }
        known.get(revision).cloned()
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
        let is_brief = arguments.first().is_some_and(|it| BRIEF_COMMANDS.contains(it));
        let command = if is_brief { unguarded_git(&self.folder) } else { git_in(&self.folder)? };
        run(self.directed(command).args(arguments))
    }

    pub(crate) fn git(&self) -> Result<Command> {
        git_in(&self.folder).map(|it| self.directed(it))
    }

    fn directed(&self, mut command: Command) -> Command {
        command.env_remove("GIT_CEILING_DIRECTORIES").env("GIT_OPTIONAL_LOCKS", "0");
        if self.is_stored {
            command.env("GIT_DIR", &self.folder).env("GIT_WORK_TREE", &self.folder);
        }
        command
    }
}

fn git_in(folder: &Path) -> Result<Command> {
    whybroke_process::guarded("git", folder).map(with_overrides)
}

fn unguarded_git(folder: &Path) -> Command {
    with_overrides(whybroke_process::unguarded("git", folder))
}

fn with_overrides(mut command: Command) -> Command {
    command.args(OVERRIDES.iter().flat_map(|setting| ["-c", setting]));
    command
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
