//! The user's environment, which their commands get whole. A verdict depends on all of it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use nix::sys::resource::{Resource, getrlimit};
use whybroke_schemas::Digest;
use whybroke_schemas::changes::VARIABLES_FOLDER;

use crate::{Session, names_session};

pub type Variables = BTreeMap<OsString, OsString>;

/// Tells the stages the flags with which Make joins the user's jobserver.
pub const JOBSERVER: &str = "WHYBROKE_JOBSERVER";

/// With a number after it, carries one of the user's variables past Make and Slurm, which set
/// others of their own. A file would do as well, but would hold the user's secrets.
const CARRIER: &str = "WHYBROKE_USER_";

/// Those of git would point it at the user's repository. The others are each shell's own.
const NOT_THE_USERS: &[&str] = &[
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_CEILING_DIRECTORIES",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "_",
    "WHYBROKE_",
];

/// By these a Make steers the Makes below it.
const OF_MAKE: &[&str] = &[
    "MAKEFLAGS",
    "MFLAGS",
    "GNUMAKEFLAGS",
    "MAKELEVEL",
    "MAKEOVERRIDES",
    "MAKE_TERMOUT",
    "MAKE_TERMERR",
];

/// In the list, a name that ends in `_` is a prefix.
pub fn is_among(name: &str, list: &[&str]) -> bool {
    list.iter().any(|it| name == *it || it.len() > 1 && it.ends_with('_') && name.starts_with(it))
}

/// The variables with which the user has started whybroke.
pub fn user_variables() -> &'static Variables {
    static ALL: LazyLock<Variables> = LazyLock::new(|| users(std::env::vars_os().collect()));
    &ALL
}

fn users(mut own: Variables) -> Variables {
    let carried = own.iter().filter(|it| it.0.as_bytes().starts_with(CARRIER.as_bytes()));
    let carried = Variables::from_iter(carried.filter_map(|(_, pair)| {
        let mut parts = pair.as_bytes().splitn(2, |&it| it == b'=').map(OsStr::from_bytes);
        Some((parts.next()?.into(), parts.next()?.into()))
    }));
    let is_below_make = own.contains_key(OsStr::new("MAKELEVEL"));
    own.retain(|name, _| {
        let name = name.to_string_lossy();
        !(is_among(&name, NOT_THE_USERS) || is_below_make && is_among(&name, OF_MAKE))
    });
    if carried.is_empty() { own } else { carried }
}

/// For Make or Slurm, whose jobs are to give the user's commands the user's variables.
pub fn carry_variables(command: &mut Command) -> &mut Command {
    for (number, (name, value)) in user_variables().iter().enumerate() {
        command.env(format!("{CARRIER}{number}"), [&**name, value].join("=".as_ref()));
    }
    OF_MAKE.iter().chain(&["MAKEFILES"]).fold(command, Command::env_remove)
}

/// The digest of all that a command inherits.
pub fn environment() -> Digest {
    static DIGEST: LazyLock<Digest> =
        LazyLock::new(|| Digest::of_value(&(lasting_environment(), Session::current())));
    *DIGEST
}

/// The digest of what a command can learn of the machine without opening a file.
pub fn machine() -> Digest {
    static DIGEST: LazyLock<Digest> = LazyLock::new(|| {
        let facts = ["self/limits", "sys/kernel/hostname", "sys/kernel/osrelease"]
            .map(|it| std::fs::read(Path::new("/proc").join(it)).ok());
        Digest::of_value(&(facts, std::thread::available_parallelism().ok()))
    });
    *DIGEST
}

/// The digest of what a command inherits that stays the same from one login or job to the next.
pub fn lasting_environment() -> Digest {
    static DIGEST: LazyLock<Digest> = LazyLock::new(|| {
        let variables = Vec::from_iter(user_variables().iter().filter(|it| !names_session(it.0)));
        let limits = [Resource::RLIMIT_STACK, Resource::RLIMIT_AS, Resource::RLIMIT_NOFILE];
        let limits = limits.map(|it| getrlimit(it).ok().map(|(soft, _)| soft));
        Digest::of_value(&(variables, limits, umask(), nix::unistd::geteuid().as_raw()))
    });
    *DIGEST
}

/// The system call cannot ask for it without changing it for all threads.
pub fn umask() -> u32 {
    static MASK: LazyLock<Option<u32>> = LazyLock::new(|| {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        u32::from_str_radix(status.lines().find_map(|it| it.strip_prefix("Umask:\t"))?, 8).ok()
    });
    MASK.unwrap_or(0)
}

/// What the version in this folder adds to the environment of its commands.
pub fn own_variables(root: &Path) -> Variables {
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

#[test]
fn only_what_make_or_a_scheduler_has_added_is_kept_from_the_users_commands() {
    let variables = |text: &str| {
        let pairs = text.split(' ').filter_map(|it| it.split_once('='));
        Variables::from_iter(pairs.map(|(name, value)| (name.into(), value.into())))
    };
    for (own, expected) in [
        ("ENVIRONMENT=test MAKEFLAGS=-k _A=1 _=sh", "ENVIRONMENT=test MAKEFLAGS=-k _A=1"),
        ("CI_JOB=1 MAKEFLAGS=-k MAKELEVEL=1 GIT_DIR=.git", "CI_JOB=1"),
        ("ENVIRONMENT=BATCH SLURM_JOB_ID=7 WHYBROKE_USER_0=ENVIRONMENT=a=b", "ENVIRONMENT=a=b"),
    ] {
        assert_eq!(users(variables(own)), variables(expected));
    }
}
