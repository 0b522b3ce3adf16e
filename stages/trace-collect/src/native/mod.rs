//! The back end that plants breakpoints through ptrace, on x86-64.

mod detour;
mod maps;
mod space;
mod supervisor;
mod tracee;
mod values;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::plan::Plan;

use self::space::Planter;
use self::supervisor::Supervisor;
use crate::BackEnd;
use crate::recorder::Recorder;

/// What each stop may add to a test's time limit, on a busy machine.
const STOP_MICROS: u64 = 300;

pub(crate) struct Native<'a> {
    root: &'a Path,
    planter: Planter<'a>,
}

impl<'a> Native<'a> {
    pub(crate) fn new(plan: &'a Plan, root: &'a Path) -> Native<'a> {
        Native { root, planter: Planter::new(plan, root) }
    }
}

impl BackEnd for Native<'_> {
    /// Needs no guard: the kernel kills every tracee when its tracer dies.
    fn trace(&mut self, script: &[u8], limit: Duration, recorder: &mut Recorder) -> Result<End> {
        let mut command = whybroke_process::unguarded("/bin/sh", self.root);
        tracee::trace_from_start(command.arg("-c").arg(OsStr::from_bytes(script)));
        let mut child = whybroke_process::spawn(&mut command).context(
            "cannot trace; where a container forbids ptrace, give it the capability SYS_PTRACE",
        )?;
        let first = child.id() as i32;
        let stops = AtomicU64::new(0);
        std::thread::scope(|scope| {
            let output = scope.spawn(|| {
                let limit =
                    || limit + Duration::from_micros(STOP_MICROS * stops.load(Ordering::Relaxed));
                whybroke_process::capture(&mut child, limit, || {
                    let _ = kill(Pid::from_raw(first), Signal::SIGKILL);
                })
            });
            let end = Supervisor::new(&mut self.planter, recorder, &stops).run(first);
            let cut = output.join().expect("capturing output does not panic")?.cut;
            end.map(|end| cut.unwrap_or(end))
        })
    }
}
