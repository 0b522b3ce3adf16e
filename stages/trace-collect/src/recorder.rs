//! Turns what a back end sees, in process ids and addresses, into events that compare across runs.

use anyhow::Result;
use rustc_hash::FxHashMap;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::plan::{Plan, Probe};
use whybroke_schemas::points::{PointKind, Value};
use whybroke_schemas::trace::{RunEnd, TraceWriter};

/// A module of the plan, by index, and the address at which a process has it.
pub(crate) type Base = (usize, u64);

pub(crate) struct Recorder<'a> {
    plan: &'a Plan,
    writer: &'a mut TraceWriter,
    threads: FxHashMap<i32, Thread>,
    processes: FxHashMap<i32, Process>,
    crash: Option<(u32, i32)>,
    events: u64,
    max_events: u64,
}

#[derive(Default)]
struct Process {
    name: String,
    /// How many threads and processes it has started.
    spawns: u32,
    bases: Vec<Base>,
}

#[derive(Default)]
struct Thread {
    name: String,
    process: i32,
    /// Given at its first event.
    stream: Option<u32>,
    /// The frame address and function of each open call.
    calls: Vec<(u64, u32)>,
    pointers: FxHashMap<u64, u64>,
}

impl<'a> Recorder<'a> {
    pub(crate) fn begin(
        plan: &'a Plan,
        writer: &'a mut TraceWriter,
        test: &str,
        max_events: u64,
    ) -> Result<Recorder<'a>> {
        writer.begin_run(test)?;
        let (threads, processes) = Default::default();
        Ok(Recorder { plan, writer, threads, processes, crash: None, events: 0, max_events })
    }

    /// A new thread of `process`; or, when `thread` is `process`, a new child of `parent`.
    pub(crate) fn spawned(&mut self, thread: i32, process: i32, parent: i32) {
        let spawner = self.processes.get_mut(if thread == process { &parent } else { &process });
        let (name, bases) = spawner.map_or(("0".to_owned(), Vec::new()), |spawner| {
            spawner.spawns += 1;
            (format!("{}.{}", spawner.name, spawner.spawns), spawner.bases.clone())
        });
        if thread == process {
            self.processes.insert(process, Process { name: name.clone(), spawns: 0, bases });
        }
        self.threads.insert(thread, Thread { name, process, ..Thread::default() });
    }

    /// A new program has taken over the process, and with it the stream of its first thread.
    pub(crate) fn executed(&mut self, process: i32) {
        if let Some(thread) = self.threads.get_mut(&process) {
            thread.calls.clear();
            thread.pointers.clear();
        }
    }

    pub(crate) fn mapped(&mut self, process: i32, bases: Vec<Base>) {
        self.processes.entry(process).or_default().bases = bases;
    }

    /// `values` hold raw addresses. `frame` is the canonical frame address.
    pub(crate) fn hit(
        &mut self,
        thread: i32,
        probe: &Probe,
        frame: u64,
        mut values: Vec<Value>,
    ) -> Result<()> {
        if self.is_full() {
            return Ok(());
        }
        let thread = self.threads.entry(thread).or_default();
        let point = &self.plan.points.points[probe.point as usize];
        // Comparing frames, not counting exits, stays right past exceptions and longjmp.
        let call = (frame, point.function);
        while thread.calls.last().is_some_and(|open| open.0 <= frame && *open != call) {
            thread.calls.pop();
        }
        if thread.calls.last() != Some(&call) {
            thread.calls.push(call);
        } else if probe.loop_head {
            return Ok(());
        }
        let depth = thread.calls.len() as u32;
        if point.kind == PointKind::Exit {
            thread.calls.pop();
        }

        let bases = self.processes.get(&thread.process).map_or(&[][..], |process| &process.bases);
        for value in &mut values {
            if let Value::Address(address) = *value {
                *value = name_pointer(self.plan, bases, &mut thread.pointers, address);
            }
        }
        let stream = match thread.stream {
            Some(stream) => stream,
            None => *thread.stream.insert(self.writer.new_stream(&thread.name)?),
        };
        self.events += 1;
        self.writer.event(stream, probe.point, depth, values)
    }

    /// A signal that `thread` received has killed its process.
    pub(crate) fn crashed(&mut self, thread: i32, signal: i32) {
        let stream = self.threads.get(&thread).and_then(|thread| thread.stream);
        self.crash = stream.map(|stream| (stream, signal)).or(self.crash);
    }

    /// The back end then ends the run.
    pub(crate) fn is_full(&self) -> bool {
        self.events >= self.max_events
    }

    pub(crate) fn max_events(&self) -> u64 {
        self.max_events
    }

    pub(crate) fn end(self, end: End, untraced_end: End) -> Result<()> {
        let Recorder { crash, events, .. } = self;
        let truncated = self.is_full();
        self.writer.end_run(RunEnd { end, untraced_end, crash, truncated, events })
    }
}

fn name_pointer(
    plan: &Plan,
    bases: &[Base],
    seen: &mut FxHashMap<u64, u64>,
    address: u64,
) -> Value {
    let symbol = |&(module, base): &Base| {
        let symbols = &plan.modules[module].symbols;
        let offset = address
            .checked_sub(base)
            .filter(|&it| symbols.last().is_some_and(|last| it <= last.0))?;
        let index = symbols.binary_search_by_key(&offset, |symbol| symbol.0).ok()?;
        Some(Value::Symbol(symbols[index].1.as_str().into()))
    };
    if address == 0 {
        return Value::Null;
    }
    let next = seen.len() as u64 + 1;
    bases
        .iter()
        .find_map(symbol)
        .unwrap_or_else(|| Value::Address(*seen.entry(address).or_insert(next)))
}
