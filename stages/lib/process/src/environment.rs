//! Which of our environment the user's commands get. A result depends on all that they get.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use whybroke_schemas::Digest;
use whybroke_schemas::changes::VARIABLES_FOLDER;

/// Tells the stages the flags with which Make joins the user's jobserver.
pub const JOBSERVER: &str = "WHYBROKE_JOBSERVER";

/// Variables of an enclosing Make would steer the user's own Make. Those of git would point it at
/// the user's repository. The others change from one shell to the next.
const STEERING: &[&str] = &[
    "MAKEFLAGS",
    "MFLAGS",
    "GNUMAKEFLAGS",
    "MAKELEVEL",
    "MAKEOVERRIDES",
    "MAKE_TERMOUT",
    "MAKE_TERMERR",
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_CEILING_DIRECTORIES",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "LINES",
    "COLUMNS",
    "_",
    JOBSERVER,
];

/// Lists variables of [`INCIDENTAL`] that the commands need all the same.
const PASSED: &str = "WHYBROKE_PASS";

/// These name a window, a login, a machine or a job, and no result could be used twice if it
/// depended on them. A name that ends in `_` is a prefix.
const INCIDENTAL: &[&str] = &[
    "HOSTNAME",
    "ENVIRONMENT",
    "TERM_",
    "TMUX",
    "TMUX_",
    "STY",
    "WINDOW",
    "WINDOWID",
    "SSH_",
    "XDG_SESSION_",
    "DBUS_",
    "GPG_TTY",
    "GNOME_",
    "KITTY_",
    "KONSOLE_",
    "VSCODE_",
    "NVIM",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "SLURM_",
    "SLURMD_",
    "SBATCH_",
    "GITHUB_",
    "RUNNER_",
    "ACTIONS_",
    "CI_",
    "GITLAB_",
    "BUILDKITE_",
    "CIRCLE_",
    "BUILD_ID",
    "BUILD_NUMBER",
    "BUILD_TAG",
    "BUILD_URL",
    "JENKINS_",
    "WHYBROKE_",
];

fn is_withheld(name: &OsStr) -> bool {
    let (name, passed) = (name.to_string_lossy(), std::env::var(PASSED).unwrap_or_default());
    let is_it = |it: &&str| name == *it || it.ends_with('_') && name.starts_with(it);
    let is_passed = name == PASSED || passed.split([' ', ',']).any(|it| it == name);
    STEERING.contains(&&*name) || INCIDENTAL.iter().any(is_it) && !is_passed
}

pub(crate) fn withheld() -> impl Iterator<Item = OsString> {
    std::env::vars_os().map(|it| it.0).filter(|it| is_withheld(it))
}

/// Gives a command of our own, or git, the variables that the user's commands do not get.
pub fn with_incidentals(command: &mut Command) -> &mut Command {
    command.envs(
        std::env::vars_os()
            .filter(|(name, _)| is_withheld(name) && !STEERING.iter().any(|it| name == it)),
    )
}

/// The variables of ours that a command gets.
pub fn passed_variables() -> BTreeMap<OsString, OsString> {
    std::env::vars_os().filter(|it| !is_withheld(&it.0)).collect()
}

/// The digest of those.
pub fn environment() -> Digest {
    static DIGEST: LazyLock<Digest> = LazyLock::new(|| Digest::of_value(&passed_variables()));
    *DIGEST
}

/// What the version in this folder adds to the environment of its commands.
pub fn own_variables(root: &Path) -> BTreeMap<OsString, OsString> {
    let files = root.join(VARIABLES_FOLDER).read_dir().into_iter().flatten().flatten();
    files
        .filter_map(|it| Some((it.file_name(), OsString::from_vec(std::fs::read(it.path()).ok()?))))
        .collect()
}

/// The jobserver of an enclosing `make -j`.
pub struct Jobserver {
    /// For the `MAKEFLAGS` of another Make that is to join it.
    pub flags: String,
    pub jobs: Option<usize>,
}

impl Jobserver {
    /// Make closes the pipe for a recipe that does not start with `+`.
    pub fn inherited() -> Option<Jobserver> {
        let flags = std::env::var("MAKEFLAGS").ok()?;
        let words = || flags.split(' ').take_while(|&it| it != "--");
        let address = words().filter_map(|it| it.strip_prefix("--jobserver-auth=")).last()?;
        let is_pipe = |path: &Path| path.metadata().is_ok_and(|it| it.file_type().is_fifo());
        let is_open = match address.strip_prefix("fifo:") {
            Some(path) => is_pipe(path.as_ref()),
            None => address.split(',').all(|it| is_pipe(&Path::new("/proc/self/fd").join(it))),
        };
        let jobs = words().find_map(|it| it.strip_prefix("-j")?.parse().ok());
        is_open.then(|| Jobserver { flags: format!("-j --jobserver-auth={address}"), jobs })
    }
}
