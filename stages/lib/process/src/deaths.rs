//! Finds the signals that kill the programs of a project during a test.
//!
//! Only a parent or a tracer learns how a process ends. Tracing upsets LeakSanitizer and debuggers,
//! so it takes a run of its own, whose verdict counts for nothing.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use nix::libc;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

/// `command` is a guarded test in the root of a built tree, whose turn undoes its writes. Empty
/// where ptrace is forbidden.
pub fn fatal_signals(command: &Command, root: &Path, limit: Duration) -> Result<BTreeSet<i32>> {
    let mut gated = gated(command, root);
    gated.env("LSAN_OPTIONS", "detect_leaks=0").stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = crate::spawn(&mut gated)?;
    let (guard, gate) = (Pid::from_raw(child.id() as i32), child.stdin.take());
    let follows =
        Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
    if ptrace::seize(guard, follows | Options::PTRACE_O_TRACEEXEC).is_err() {
        drop(gate);
        child.wait()?;
        return Ok(BTreeSet::new());
    }
    gate.map(|mut it| it.write_all(b"\n")).transpose()?;
    Ok(std::thread::scope(|scope| {
        let (_running, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            if ended.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
                crate::end_guard(guard);
            }
        });
        follow(guard, root)
    }))
}

/// The same command behind a shell that waits for a line, so that a tracer can seize it first.
pub fn gated(command: &Command, root: &Path) -> Command {
    let mut gated = crate::unguarded("/bin/sh", root);
    gated.args(["-c", r#"read line && exec "$0" "$@" </dev/null"#]);
    gated.arg(command.get_program()).args(command.get_args()).stdin(Stdio::piped());
    gated.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    gated
}

/// Runs until the guard ends.
fn follow(guard: Pid, root: &Path) -> BTreeSet<i32> {
    let (mut signals, mut is_own) = (BTreeSet::new(), HashMap::new());
    // Once the test's own shell has ended, the guard kills what is left, which is no mishap.
    let (mut shell, mut is_over) = (None, false);
    loop {
        match waitpid(None, Some(WaitPidFlag::__WALL | WaitPidFlag::__WNOTHREAD)) {
            Ok(WaitStatus::Exited(pid, _) | WaitStatus::Signaled(pid, ..)) if pid == guard => {
                return signals;
            }
            Ok(WaitStatus::Exited(pid, _)) => is_over |= shell == Some(pid),
            Ok(WaitStatus::Signaled(pid, signal, _)) => {
                // Whether `program | head` ends with SIGPIPE is a matter of timing.
                if !is_over && is_own.remove(&pid) == Some(true) && signal != Signal::SIGPIPE {
                    signals.insert(signal as i32);
                }
                is_over |= shell == Some(pid);
            }
            Ok(WaitStatus::PtraceEvent(pid, _, event)) => {
                let program = std::fs::read_link(format!("/proc/{pid}/exe"));
                is_own.insert(pid, program.is_ok_and(|it| it.starts_with(root)));
                if event == libc::PTRACE_EVENT_EXEC && pid != guard {
                    shell.get_or_insert(pid);
                }
                let _ = ptrace::cont(pid, None);
            }
            Ok(WaitStatus::Stopped(pid, signal)) => _ = ptrace::cont(pid, signal),
            Ok(_) | Err(nix::Error::EINTR) => {}
            // A real-time signal, which nix cannot name, has left some thread stopped.
            Err(nix::Error::EINVAL) => {
                is_over = true;
                let _ = kill(guard, Signal::SIGTERM);
            }
            Err(_) => return signals,
        }
    }
}
