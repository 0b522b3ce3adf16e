//! The back end that runs the plan's GDB script. It is slow, but it serves as the test oracle of
//! the native back end, because it works differently: GDB evaluates what a line reads by name,
//! whereas the native back end follows the instruction's operand.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;
use serde::Deserialize;
use tempfile::TempDir;
use whybroke_process::Finished;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::plan::Plan;
use whybroke_wording::{ending, printable};

use crate::back_end::{BackEnd, environment};
use crate::pointers::Base;
use crate::recorder::Recorder;
use crate::stream::ProbeValue;
use crate::summary::ProbeSummary;
use crate::trial::Trial;

/// What GDB may add to a test's time limit. The three constants are for starting, for setting one
/// probe, and for writing one byte of events.
const START_TIME: Duration = Duration::from_secs(20);
const PROBE_TIME: Duration = Duration::from_millis(50);
const BYTE_MICROS: u64 = 50;

pub(crate) struct Gdb<'a> {
    plan: &'a Plan,
    root: &'a Path,
    randomised: bool,
    program: PathBuf,
    scratch: TempDir,
}

/// One line that the script writes.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Message {
    Spawned { thread: i32, process: i32, parent: i32 },
    Executed { process: i32 },
    Mapped { process: i32, bases: Vec<Base> },
    Hit { thread: i32, module: usize, at: u64, values: Vec<GdbValue> },
    Crashed { thread: i32, signal: i32 },
    Exited { status: i32 },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum GdbValue {
    Absent,
    Unreadable,
    OptimizedOut,
    Word(u64),
    Text(u64, Vec<u8>),
}

impl<'a> Gdb<'a> {
    pub(crate) fn new(plan: &'a Plan, root: &'a Path, randomised: bool) -> Result<Gdb<'a>> {
        let program = whybroke_process::require("gdb", "for --tracer gdb")?;
        let scratch = tempfile::tempdir()?;
        fs::write(scratch.path().join("probes.gdb"), whybroke_gdb_script::script(plan))?;
        Ok(Gdb { plan, root, randomised, program, scratch })
    }

    /// Returns how the test ended, if the script saw that.
    fn replay(&self, events: &Path, recorder: &mut Recorder) -> Result<Option<End>> {
        let (mut threads, mut end) = (HashSet::new(), None);
        for message in
            serde_json::Deserializer::from_reader(BufReader::new(File::open(events)?)).into_iter()
        {
            let message = match message {
                // GDB was killed in the middle of a line.
                Err(error) if error.is_eof() => break,
                message => message.context("cannot read what the GDB script wrote")?,
            };
            match message {
                // GDB announces a thread again after an exec.
                Message::Spawned { thread, process, parent } if threads.insert(thread) => {
                    recorder.spawned(thread, process, parent);
                }
                Message::Spawned { .. } => {}
                Message::Executed { process } => recorder.executed(process),
                Message::Mapped { process, bases } => recorder.mapped(process, bases),
                Message::Hit { thread, module, at, values } => {
                    let (plan, module) = (self.plan, &self.plan.modules[module]);
                    let probes = &module.probes[module.probes_in(at..at + 1)];
                    recorder.traps += 1;
                    let (stream, sink) = recorder.stream(thread)?;
                    for (probe, found) in probes.iter().zip(&values) {
                        stream.take(sink, ProbeSummary::new(plan, module, probe), found.seen())?;
                    }
                }
                Message::Crashed { thread, signal } => {
                    recorder.ended(thread, Some(signal))?;
                }
                // GDB may tell of a child's crash after its parent's end.
                Message::Exited { status } => end = Some(End::from_status(status)),
            }
        }
        Ok(end)
    }
}

impl BackEnd for Gdb<'_> {
    fn trace(&mut self, trial: &Trial, recorder: &mut Recorder) -> Result<Finished> {
        let events = self.scratch.path().join("events");
        fs::write(&events, "")?;
        let mut command = whybroke_process::guarded(&self.program, self.root)?;
        if self.randomised {
            command
                .env(whybroke_process::RANDOMISE, "")
                .args(["-iex", "set disable-randomization off"]);
        }
        command.args(["-nx", "-batch-silent", "-x"]).arg(self.scratch.path().join("probes.gdb"));
        command.args(["--args", "/bin/sh", "-c"]).arg(trial.script()).envs(environment(self.plan));
        command
            .env("WHYBROKE_EVENTS", &events)
            .env("WHYBROKE_MAX_HITS", recorder.max_events().to_string());
        let probes: usize = self.plan.modules.iter().map(|module| module.probes.len()).sum();
        let finished = whybroke_process::run_within(&mut command, || {
            let written = events.metadata().map_or(0, |file| file.len());
            trial.limit()
                + START_TIME
                + PROBE_TIME * probes as u32
                + Duration::from_micros(BYTE_MICROS * written)
        })?;
        match (self.replay(&events, recorder)?, finished.end) {
            (Some(end), _) | (None, end @ (End::TimedOut | End::Flooded)) => {
                Ok(Finished { end, ..finished })
            }
            (None, End::Exited(0)) => {
                Ok(Finished { end: End::Signalled(Signal::SIGKILL as i32), ..finished })
            }
            (None, end) => {
                crate::check_ptrace()?;
                let complaints = printable(&finished.stderr);
                let last: Vec<&str> = complaints.lines().rev().take(3).collect();
                bail!(
                    "gdb {} before the test ended: {}\nThe script needs GDB 12 or later with \
                     Python; or use --tracer native.",
                    ending(end),
                    last.into_iter().rev().collect::<Vec<_>>().join("\n")
                )
            }
        }
    }
}

impl GdbValue {
    fn seen(&self) -> ProbeValue<'_> {
        match self {
            GdbValue::Absent => ProbeValue::Absent,
            GdbValue::Unreadable => ProbeValue::Unreadable,
            GdbValue::OptimizedOut => ProbeValue::OptimizedOut,
            GdbValue::Word(word) => ProbeValue::Word(*word),
            GdbValue::Text(pointer, characters) => ProbeValue::Text(*pointer, characters),
        }
    }
}
