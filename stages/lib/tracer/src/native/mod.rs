//! The back end that probes through ptrace, on x86-64: with jumps, and with breakpoints where a
//! jump is not safe.

mod borrowed;
mod delays;
mod detour;
mod forcing;
mod gates;
mod jumps;
mod maps;
mod signals;
mod snapshot;
mod space;
mod supervisor;
mod system_calls;
mod task;
mod tracee;
mod traps;
mod valgrind;
mod watches;
mod windows;

use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError::Timeout};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use whybroke_process::{Captured, Finished};
use whybroke_schemas::outcomes::End;
use whybroke_schemas::plan::Plan;

pub(crate) use self::forcing::Forcer;
pub use self::jumps::ASKED_SERIES;
use self::jumps::{Arena, meter};
pub(crate) use self::jumps::{Metering, series_name};
use self::space::ProbeInstaller;
use self::supervisor::Supervisor;
use self::tracee::Tracee;
use crate::back_end::{BackEnd, environment};
use crate::recorder::Recorder;
use crate::replay::Flow;
use crate::schedule::Schedule;
use crate::summary::ProbeSummary;
use crate::trial::Trial;

/// What planting a probe may add to a test's time limit, on a busy machine.
const PLANT_NANOS: u64 = 20_000;

/// How many times its limit a test may take while its threads count.
const METERED_SLOWDOWN: u32 = 2;

pub(crate) const SERIES_LIMIT: usize = meter::SERIES_LIMIT;

#[derive(Clone, Default)]
pub(crate) struct Options {
    /// Needs jumps.
    pub metering: Option<Metering>,
    pub schedule: Schedule,
    pub jumps: bool,
    pub randomised: bool,
}

pub(crate) struct Native<'a> {
    pub forcer: Forcer,
    /// Gives each run that holds threads back its own delays.
    seeds: Option<fastrand::Rng>,
    randomised: bool,
    schedule: Schedule,
    installer: ProbeInstaller<'a>,
    summaries: Vec<ProbeSummary>,
}

impl<'a> Native<'a> {
    pub(crate) fn new(
        plan: &'a Plan,
        root: &'a Path,
        options: Options,
        flow: Option<Rc<Flow<'a>>>,
    ) -> Result<Native<'a>> {
        let Options { metering, schedule, jumps, randomised } = options;
        let probes = plan.modules.iter().map(|it| it.probes.len()).sum();
        let meter = metering.as_ref().map_or(0, |_| meter::size(probes));
        let arena = (jumps && !plan.first_hit_only).then(|| Arena::new(meter)).transpose()?;
        let summaries = plan
            .modules
            .iter()
            .flat_map(|module| module.probes.iter().map(|it| ProbeSummary::new(plan, module, it)));
        Ok(Native {
            forcer: Forcer::default(),
            seeds: None,
            randomised,
            schedule,
            installer: ProbeInstaller::new(plan, root, arena, flow, metering),
            summaries: summaries.collect(),
        })
    }

    /// From now on, threads are held back at random: when they start, and within these functions.
    pub(crate) fn provoke(&mut self, functions: &[String]) {
        self.installer.stepped = functions.to_vec();
        self.seeds = Some(fastrand::Rng::with_seed(0));
    }
}

impl BackEnd for Native<'_> {
    /// Needs no guard process to clean up, because the kernel kills every tracee when its tracer
    /// dies.
    fn trace(&mut self, trial: &Trial, recorder: &mut Recorder) -> Result<Finished> {
        let start = Instant::now();
        let mut command = trial.command()?;
        command.envs(environment(self.installer.plan));
        let randomised = self.randomised || trial.outcome.test.is_randomised;
        command.envs(randomised.then_some((whybroke_process::RANDOMISE, "")));
        whybroke_process::randomise_addresses(randomised);
        self.installer.copy = trial.root.clone();
        tracee::withhold_descriptors();
        self.installer.share_files(trial.is_reduced())?;
        let mut child = start_traced(&command, &trial.root)?;
        let first = child.id() as i32;
        if let Some(tracker) = &mut recorder.tracker {
            tracker.begin(first, Tracee(first).standard_files(), trial.judged_outputs());
        }
        let allowance = &AtomicU64::new(
            PLANT_NANOS * self.summaries.len() as u64 * (1 + u64::from(recorder.tracker.is_some())),
        );
        let slowdown = if self.installer.metering.is_some() { METERED_SLOWDOWN } else { 1 };
        std::thread::scope(|scope| {
            let (running, ended) = mpsc::channel::<()>();
            let limit = || {
                slowdown * trial.limit() + Duration::from_nanos(allowance.load(Ordering::Relaxed))
            };
            let output = scope.spawn(move || -> Result<Captured> {
                let stop = || _ = kill(Pid::from_raw(first), Signal::SIGKILL);
                let mut captured = whybroke_process::capture(&mut child, limit, stop)?;
                // No guard process holds the pipes open, so a test can close them and keep running.
                // The time limit must still apply.
                let left = || limit().saturating_sub(start.elapsed());
                while captured.cut.is_none() && ended.recv_timeout(left()) == Err(Timeout) {
                    if left().is_zero() {
                        stop();
                        captured.cut = Some(End::TimedOut);
                    }
                }
                Ok(captured)
            });
            let Native { installer, summaries, forcer, seeds, schedule, .. } = self;
            let delays = &mut delays::Delays::new(seeds.as_mut().map(fastrand::Rng::fork));
            let (tasks, early, is_watching) = Default::default();
            let end = Supervisor {
                installer,
                recorder,
                forcer,
                schedule,
                delays,
                summaries,
                allowance,
                tasks,
                early,
                is_watching,
                dies_of_trap: trial.outcome.run.end == End::Signalled(libc::SIGTRAP),
            }
            .run(first);
            drop(running);
            let captured = output.join().expect("capturing output does not panic")?;
            let (stdout, stderr, time) = (captured.stdout, captured.stderr, start.elapsed());
            Ok(Finished { end: captured.cut.unwrap_or(end?), stdout, stderr, time })
        })
    }
}

/// Starts the test through a shell that first waits for a line, so that we can attach before the
/// test begins. `PTRACE_TRACEME` would need a fork, which is slow in a process that holds a large
/// plan.
fn start_traced(test: &Command, root: &Path) -> Result<Child> {
    let mut child = whybroke_process::spawn(&mut whybroke_process::gated(test, root))?;
    let mut gate = child.stdin.take().context("the shell has no input")?;
    Tracee(child.id() as i32).seize()?;
    gate.write_all(b"\n")?;
    Ok(child)
}

/// Checks that ptrace is allowed, by attaching to an idle process. The error tells the user how to
/// allow it.
pub fn check_ptrace() -> Result<()> {
    let mut child = whybroke_process::spawn(Command::new("/bin/sh").stdin(Stdio::piped()))?;
    let seized = Tracee(child.id() as i32).seize();
    child.kill()?;
    child.wait()?;
    seized
}
