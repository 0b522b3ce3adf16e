//! `whybroke-guard OWNER_PID PROGRAM [ARGUMENT...]`: runs a program and leaves nothing of it behind.
//!
//! A process group is not enough: a daemon leaves its group, and nobody signals the group when its
//! owner is killed. The guard adopts every orphan below it, and hears of its owner's death.

use std::ffi::OsString;
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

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
    crate::confine::enter_if_asked()?;

    let mut command = Command::new(program);
    command.args(arguments).process_group(0);
    for name in crate::watching::VARIABLES {
        command.env_remove(name);
    }
    crate::watching::around(|| run(&mut command, &mut signals))
}

fn run(command: &mut Command, signals: &mut Signals) -> Result<u8> {
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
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

/// Scans /proc, because its `children` files are an optional part of the kernel.
fn children() -> impl Iterator<Item = Pid> {
    let parent_line = format!("\nPPid:\t{}\n", getpid());
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let status = fs::read(entry.path().join("status")).ok()?;
        String::from_utf8_lossy(&status).contains(&parent_line).then_some(Pid::from_raw(pid))
    })
}
