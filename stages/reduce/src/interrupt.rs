//! Turns Ctrl-C into a flag, and ends the commands that are running.

use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use whybroke_process::end_guard;

#[derive(Clone, Default)]
pub struct Interrupt(Arc<Mutex<InterruptState>>);

#[derive(Default)]
struct InterruptState {
    happened: bool,
    guards: Vec<Pid>,
}

impl Interrupt {
    pub fn listen() -> Result<Interrupt> {
        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        // SIGHUP is handled only on a terminal. Under `nohup` there is none, and a handler would
        // undo its protection.
        if io::stderr().is_terminal() {
            signals.add_signal(SIGHUP)?;
        }
        let interrupt = Interrupt::default();
        let shared = interrupt.clone();
        std::thread::spawn(move || {
            for _ in signals.forever() {
                let mut state = shared.state();
                state.happened = true;
                state.guards.iter().copied().for_each(end_guard);
            }
        });
        Ok(interrupt)
    }

    pub fn happened(&self) -> bool {
        self.state().happened
    }

    /// Registers a guard process, which an interrupt ends for as long as the returned value lives.
    pub fn cover(&self, guard: Pid) -> Cover<'_> {
        self.state().guards.push(guard);
        if self.happened() {
            end_guard(guard);
        }
        Cover(self, guard)
    }

    fn state(&self) -> MutexGuard<'_, InterruptState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Cover<'i>(&'i Interrupt, Pid);

impl Drop for Cover<'_> {
    fn drop(&mut self) {
        self.0.state().guards.retain(|other| *other != self.1);
    }
}
