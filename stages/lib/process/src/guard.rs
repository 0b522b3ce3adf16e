//! `whybroke-guard OWNER_PID PROGRAM [ARGUMENT...]`: runs a program and leaves nothing of it behind.
//!
//! A process group is not enough: a daemon leaves its group, and nobody signals the group when its
//! owner is killed. The guard adopts every orphan below it, and hears of its owner's death.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode};
use std::{fs, thread};

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, getpid, getppid};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// What a shell answers when it cannot run a program.
const CANNOT_RUN: u8 = 127;

pub fn main() -> ExitCode {
    ExitCode::from(supervise().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        CANNOT_RUN
    }))
}

/// Returns the program's status as a shell would give it.
fn supervise() -> Result<u8> {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let [owner, program, arguments @ ..] = &arguments[..] else {
        bail!("whybroke-guard is a helper of whybroke; run `whybroke --help`");
    };
    let mut signals = Signals::new([SIGCHLD, SIGTERM, SIGINT, SIGHUP])?;
    prctl::set_child_subreaper(true)?;
    prctl::set_pdeathsig(Signal::SIGTERM)?;
    if *owner != *getppid().to_string() {
        bail!("the process that started whybroke-guard is gone");
    }
    crate::randomise_addresses(std::env::var_os(crate::RANDOMISE).is_some());

    let mut command = Command::new(program);
    command.args(arguments).process_group(0);
    for name in
        crate::watching::VARIABLES.into_iter().chain([crate::RANDOMISE, crate::confine::VARIABLE])
    {
        command.env_remove(name);
    }
    crate::watching::around(|| run(start(&mut command)?, &mut signals))
}

/// A filter stays with its thread, and the guard itself must be free to end what the command starts.
fn start(command: &mut Command) -> Result<Child> {
    let mut spawn = || {
        crate::confine::enter_if_asked()?;
        command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))
    };
    match std::env::var_os(crate::confine::VARIABLE) {
        Some(_) => thread::scope(|it| it.spawn(spawn).join().expect("starting does not panic")),
        None => spawn(),
    }
}

fn run(mut child: Child, signals: &mut Signals) -> Result<u8> {
    let group = Pid::from_raw(child.id() as i32);
    let status = loop {
        if let Some(signal) = signals.forever().next().filter(|&it| it != SIGCHLD) {
            break 128 + signal;
        } else if let Some(status) = child.try_wait()? {
            break crate::shell_status(status);
        }
        // A test may be waiting for its daemon to vanish.
        for orphan in children().filter(|&it| it != group) {
            let _ = waitpid(orphan, Some(WaitPidFlag::WNOHANG));
        }
    };
    let _ = killpg(group, Signal::SIGKILL);
    end_descendants();
    Ok(status as u8)
}

/// Each death hands us that process's children, so this goes on until none is left.
fn end_descendants() {
    while waitpid(None, Some(WaitPidFlag::WNOHANG)) != Err(Errno::ECHILD) {
        for child in children() {
            let _ = kill(child, Signal::SIGKILL);
            let _ = waitpid(child, None);
        }
    }
}

/// Where the kernel lacks the lists of children, which are optional, all of /proc is scanned.
fn children() -> impl Iterator<Item = Pid> {
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let lists =
        Vec::from_iter(threads.flat_map(|it| fs::read_to_string(it.path().join("children"))));
    let listed = lists.iter().flat_map(|it| it.split_whitespace()).flat_map(str::parse);
    let parent_line = format!("\nPPid:\t{}\n", getpid());
    let all = lists.is_empty().then(|| fs::read_dir("/proc").ok()).flatten();
    let found = all.into_iter().flatten().flatten().filter_map(|entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let status = fs::read(entry.path().join("status")).ok()?;
        String::from_utf8_lossy(&status).contains(&parent_line).then_some(pid)
    });
    Vec::from_iter(listed.chain(found)).into_iter().map(Pid::from_raw)
}
