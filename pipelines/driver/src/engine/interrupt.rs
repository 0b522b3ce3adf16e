//! Turns Ctrl-C and SIGTERM into an error, so that an analysis can still write its report.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

use anyhow::{Result, ensure};
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::Stop;

static HAS_COME: AtomicBool = AtomicBool::new(false);
/// The guard of the running Make.
static GUARD: Mutex<Option<Pid>> = Mutex::new(None);

/// A second signal ends the process as usual. A hangup is left alone, so that `nohup` works, unless
/// there are jobs on a cluster to cancel.
pub(super) fn listen(has_cluster: bool) -> Result<()> {
    static IS_LISTENING: OnceLock<()> = OnceLock::new();
    if IS_LISTENING.set(()).is_ok() {
        let mut signals =
            Signals::new([SIGINT, SIGTERM].into_iter().chain(has_cluster.then_some(SIGHUP)))?;
        std::thread::spawn(move || {
            for signal in signals.forever() {
                if HAS_COME.swap(true, SeqCst) {
                    let _ = signal_hook::low_level::emulate_default_handler(signal);
                }
                set_guard(|it| it);
            }
        });
    }
    Ok(())
}

pub(super) fn has_come() -> bool {
    HAS_COME.load(SeqCst)
}

pub(super) fn check() -> Result<()> {
    ensure!(!has_come(), Stop::Interrupted);
    Ok(())
}

/// Has a signal end this guard. It must be taken back before the guard is reaped.
pub(super) fn set_guard(change: impl FnOnce(Option<Pid>) -> Option<Pid>) {
    let mut guard = GUARD.lock().expect("no thread panics with the guard");
    *guard = change(*guard);
    guard.filter(|_| has_come()).into_iter().for_each(whybroke_process::end_guard);
}
