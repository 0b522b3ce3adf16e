//! Runs the user's commands so that none outlives its time limit or its owner.
//!
//! [`run`] is the entry point. Each command runs under `whybroke-guard`, which ends all of the
//! command's descendants when the command ends, when it is told to, or when its owner dies.

mod capture;
mod confine;
mod deaths;
mod environment;
pub mod guard;
mod session;
mod watching;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::personality::{self, Persona};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use whybroke_schemas::outcomes::End;

pub use capture::{Captured, capture};
pub use confine::{can_confine, confine};
pub use deaths::{fatal_signals, gated};
pub use environment::{
    JOBSERVER, Jobserver, Variables, carry_variables, environment, is_among, lasting_environment,
    machine, own_variables, umask, user_variables,
};
pub use session::{Session, names_session};
pub use watching::{children_cpu_time, cpu_times, lift_cpu_limit, run_with_footprint};

/// Tells the guard to leave address randomisation on.
pub const RANDOMISE: &str = "WHYBROKE_RANDOMISE";

pub struct Finished {
    pub end: End,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub time: Duration,
}

/// Runs a command made by [`guarded`] or [`shell`] to its end.
pub fn run(command: &mut Command, limit: Duration) -> Result<Finished> {
    run_within(command, || limit)
}

/// As [`run`], with a time limit that may grow meanwhile.
pub fn run_within(command: &mut Command, limit: impl Fn() -> Duration) -> Result<Finished> {
    run_watched(command, limit, |_| ())
}

/// As [`run_within`]. What `watch` makes of the guard's id is dropped before the guard is reaped.
pub fn run_watched<Watch>(
    command: &mut Command,
    limit: impl Fn() -> Duration,
    watch: impl FnOnce(Pid) -> Watch,
) -> Result<Finished> {
    let start = Instant::now();
    let mut child = spawn(command)?;
    let guard = Pid::from_raw(child.id() as i32);
    let watch = watch(guard);
    let captured = capture(&mut child, limit, || end_guard(guard))?;
    drop(watch);
    let end = End::from_status(shell_status(child.wait()?));
    let Captured { stdout, stderr, cut } = captured;
    Ok(Finished { end: cut.unwrap_or(end), stdout, stderr, time: start.elapsed() })
}

/// Has a guard kill its command and all that the command started.
pub fn end_guard(guard: Pid) {
    let _ = kill(guard, Signal::SIGTERM);
}

/// A guarded `sh -c script` in `folder`.
pub fn shell(script: &[u8], folder: &Path) -> Result<Command> {
    let mut command = guarded("/bin/sh", folder)?;
    command.arg("-c").arg(OsStr::from_bytes(script));
    Ok(command)
}

/// The name of the guard's executable.
pub const GUARD: &str = "whybroke-guard";

/// A program under the guard, in `folder`. The thread that starts it must outlive it.
pub fn guarded(program: impl AsRef<OsStr>, folder: &Path) -> Result<Command> {
    let mut command = unguarded(sibling(GUARD)?, folder);
    command.arg(std::process::id().to_string()).arg(program);
    Ok(command)
}

/// A program in its own process group with piped output, for a caller that supervises it itself.
pub fn unguarded(program: impl AsRef<OsStr>, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.env_clear().envs(user_variables()).envs(own_variables(folder));
    command.envs(placing_variables(folder));
    command
}

/// Those that tell a command where it runs. A copy may lie inside the user's repository, which its
/// commands must not find.
pub fn placing_variables(folder: &Path) -> [(OsString, OsString); 2] {
    let slot = whybroke_footprint::Places::of_root(folder).slot;
    [("PWD".into(), folder.into()), ("GIT_CEILING_DIRECTORIES".into(), slot.into())]
}

pub fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().with_context(|| {
        let folder = command.get_current_dir().unwrap_or(Path::new("."));
        format!("cannot start {} in {}", command.get_program().display(), folder.display())
    })
}

/// Turns address randomisation on or off for what this thread starts from now on.
pub fn randomise_addresses(on: bool) {
    // Containers may forbid this. Runs are then less repeatable, but still right.
    let _ = personality::get().and_then(|mut persona| {
        persona.set(Persona::ADDR_NO_RANDOMIZE, !on);
        personality::set(persona)
    });
}

/// Another of our executables. They are installed side by side.
pub fn sibling(name: &str) -> Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name(name);
    ensure!(
        path.is_file(),
        "{} is missing; keep all of whybroke's executables in one folder",
        path.display()
    );
    Ok(path)
}

/// Finds a program on PATH, or says what it is needed for.
pub fn require(program: &str, purpose: &str) -> Result<PathBuf> {
    find_on_path(program).with_context(|| {
        format!("{program} is not on PATH, and is needed {purpose}; install the package {program}")
    })
}

pub fn find_on_path(program: impl AsRef<Path>) -> Option<PathBuf> {
    find_in(&search_path(), program)
}

pub fn find_in(folders: &[PathBuf], program: impl AsRef<Path>) -> Option<PathBuf> {
    folders.iter().map(|folder| folder.join(&program)).find(|path| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    })
}

pub fn search_path() -> Vec<PathBuf> {
    user_variables().get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths).collect()
}

/// A status as a shell gives it: 128+N for signal N.
pub fn shell_status(status: ExitStatus) -> i32 {
    status.code().unwrap_or(128 + status.signal().unwrap_or(0))
}

/// What in a failed command's output blames the machine, so that the failure must not be kept.
pub fn accident(output: &[u8]) -> Option<&'static str> {
    let output = String::from_utf8_lossy(output);
    ["No space left on device", "Disk quota exceeded", "Killed signal terminated program"]
        .into_iter()
        .find(|it| output.contains(it))
}
