//! Turns Ctrl-C into a flag, and ends the commands that are running.

use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

#[derive(Clone, Default)]
pub struct Interrupt(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    happened: bool,
    guards: Vec<Pid>,
}

impl Interrupt {
    pub fn listen() -> Result<Interrupt> {
        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        // A handler would defeat `nohup`, which leaves no terminal here.
        if io::stderr().is_terminal() {
            signals.add_signal(SIGHUP)?;
        }
        let interrupt = Interrupt::default();
        let shared = interrupt.clone();
        std::thread::spawn(move || {
            for _ in signals.forever() {
                let mut state = shared.state();
                state.happened = true;
                state.guards.iter().copied().for_each(end);
            }
        });
        Ok(interrupt)
    }

    pub fn happened(&self) -> bool {
        self.state().happened
    }

    /// Ends `guard` if an interrupt comes before `wait` returns. `wait` must not reap it, or its
    /// id could pass to another process.
    pub fn covering<T>(&self, guard: Pid, wait: impl FnOnce() -> T) -> T {
        self.state().guards.push(guard);
        if self.happened() {
            end(guard);
        }
        let result = wait();
        self.state().guards.retain(|other| *other != guard);
        result
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Has a guard kill its command and all that the command started.
pub fn end(guard: Pid) {
    let _ = kill(guard, Signal::SIGTERM);
}
