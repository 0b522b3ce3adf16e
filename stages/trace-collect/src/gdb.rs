//! The back end that runs the plan's GDB script. It is slow, and it is the native one's oracle:
//! GDB finds each value from its name, where the native back end follows the plan's recipe.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::BufReader;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;
use serde::Deserialize;
use tempfile::TempDir;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::plan::Plan;
use whybroke_schemas::points::Value;
use whybroke_schemas::{Bytes, printable};

use crate::BackEnd;
use crate::recorder::{Base, Recorder};

/// What GDB may add to a test's time: to start, to plant a probe, and to write a byte of events.
const START_TIME: Duration = Duration::from_secs(20);
const PROBE_TIME: Duration = Duration::from_millis(50);
const BYTE_MICROS: u64 = 50;

pub(crate) struct Gdb<'a> {
    plan: &'a Plan,
    root: &'a Path,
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
    Hit { thread: i32, module: usize, at: u64, frame: u64, values: Vec<Vec<Seen>> },
    Crashed { thread: i32, signal: String },
    Exited { status: i32 },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Seen {
    Unreadable,
    OptimizedOut,
    Integer(i128),
    Float(u64),
    Pointer(u64),
    Text(Vec<u8>),
}

impl<'a> Gdb<'a> {
    pub(crate) fn new(plan: &'a Plan, root: &'a Path) -> Result<Gdb<'a>> {
        let program = whybroke_process::require("gdb", "for --tracer gdb")?;
        let scratch = tempfile::tempdir()?;
        fs::write(scratch.path().join("probes.gdb"), &plan.script)?;
        Ok(Gdb { plan, root, program, scratch })
    }

    /// Returns how the test ended, if the script saw that.
    fn replay(&self, events: &Path, recorder: &mut Recorder) -> Result<Option<End>> {
        let (mut threads, mut end) = (HashSet::new(), None);
        for message in
            serde_json::Deserializer::from_reader(BufReader::new(File::open(events)?)).into_iter()
        {
            let message = match message {
                // GDB was killed as it wrote.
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
                Message::Hit { thread, module, at, frame, values } => {
                    for (probe, seen) in self.plan.modules[module].probes_at(at).iter().zip(values)
                    {
                        recorder.hit(
                            thread,
                            probe,
                            frame,
                            seen.into_iter().map(Value::from).collect(),
                        )?;
                    }
                }
                Message::Crashed { thread, signal } => {
                    recorder.crashed(thread, signal.parse::<Signal>()? as i32)
                }
                // GDB may tell of a child's crash after its parent's end.
                Message::Exited { status } => end = Some(End::from_status(status)),
            }
        }
        Ok(end)
    }
}

impl BackEnd for Gdb<'_> {
    fn trace(&mut self, script: &[u8], limit: Duration, recorder: &mut Recorder) -> Result<End> {
        let events = self.scratch.path().join("events");
        fs::write(&events, "")?;
        let mut command = whybroke_process::guarded(&self.program, self.root)?;
        command.args(["-nx", "-batch-silent", "-x"]).arg(self.scratch.path().join("probes.gdb"));
        command.args(["--args", "/bin/sh", "-c"]).arg(OsStr::from_bytes(script));
        command
            .env("WHYBROKE_EVENTS", &events)
            .env("WHYBROKE_MAX_HITS", recorder.max_events().to_string());
        let probes: usize = self.plan.modules.iter().map(|module| module.probes.len()).sum();
        let finished = whybroke_process::run_within(&mut command, || {
            let written = events.metadata().map_or(0, |file| file.len());
            limit
                + START_TIME
                + PROBE_TIME * probes as u32
                + Duration::from_micros(BYTE_MICROS * written)
        })?;
        match (self.replay(&events, recorder)?, finished.end) {
            (Some(end), _) | (None, end @ (End::TimedOut | End::Flooded)) => Ok(end),
            (None, End::Exited(0)) => Ok(End::Signalled(Signal::SIGKILL as i32)),
            (None, end) => {
                let complaints = printable(&finished.stderr);
                let last: Vec<&str> = complaints.lines().rev().take(3).collect();
                bail!(
                    "gdb {end} before the test ended: {}\nThe script needs GDB 12 or later with \
                     Python; or use --tracer native.",
                    last.into_iter().rev().collect::<Vec<_>>().join("\n")
                )
            }
        }
    }
}

impl From<Seen> for Value {
    fn from(seen: Seen) -> Value {
        match seen {
            Seen::Unreadable => Value::Unreadable,
            Seen::OptimizedOut => Value::OptimizedOut,
            Seen::Integer(number) => Value::Integer(number),
            Seen::Float(bits) => Value::Float(bits),
            Seen::Pointer(address) => Value::Address(address),
            Seen::Text(bytes) => Value::Text(Bytes(bytes)),
        }
    }
}
