//! Keeps the streams of one run, and names them by their order of spawning, not by process id.

use std::collections::BTreeSet;

use anyhow::Result;
use rustc_hash::FxHashMap;
use whybroke_dependences::Tracker;
use whybroke_schemas::outcomes::{End, Mishap, Run, Verdict};
use whybroke_schemas::trace::effects::{Effects, Output};
use whybroke_schemas::trace::{RunEnd, Stack};
use whybroke_secrets::Span;

use crate::pointers::Base;
use crate::replay::{Dependences, Events, Flow, Records};
use crate::shadow::ShadowMemory;
use crate::stream::{Sink, StreamWriter};
use crate::trial::Trial;

/// The most breakpoint stops in a run. Stops are so slow that the limit on events would take hours
/// to reach.
const TRAP_LIMIT: u64 = 6_000_000;

pub(crate) struct Recorder<'a> {
    sink: Sink<'a>,
    origins: bool,
    /// Present when dependences are recorded.
    pub tracker: Option<Tracker<'a>>,
    flow: Option<&'a Flow<'a>>,
    /// For each stream, the number of the first one of its process.
    first_streams: Vec<u32>,
    threads: FxHashMap<i32, RecordedThread>,
    processes: FxHashMap<i32, Process>,
    crash: Option<(u32, i32)>,
    stacks: Vec<Stack>,
    gave_up: bool,
    pub traps: u64,
    /// The signals that have killed processes of the project.
    pub mishaps: BTreeSet<Mishap>,
}

#[derive(Default)]
struct Process {
    name: String,
    /// How many threads and processes it has started.
    spawns: u32,
    bases: Vec<Base>,
    first_stream: Option<u32>,
}

#[derive(Default)]
struct RecordedThread {
    name: String,
    process: i32,
    /// The stream begins when the thread first hits a probe.
    stream: Option<StreamWriter>,
}

impl<'a> Recorder<'a> {
    pub(crate) fn begin(
        sink: Sink<'a>,
        test: &str,
        origins: bool,
        flow: Option<&'a Flow<'a>>,
    ) -> Result<Recorder<'a>> {
        sink.writer.begin_run(test)?;
        let (threads, processes, crash, stacks, gave_up, traps, mishaps) = Default::default();
        let (tracker, first_streams) = (flow.map(|it| Tracker::new(&it.programs)), Vec::new());
        Ok(Recorder {
            sink,
            origins,
            tracker,
            flow,
            first_streams,
            threads,
            processes,
            crash,
            stacks,
            gave_up,
            traps,
            mishaps,
        })
    }

    /// A new thread of `process`; or, when `thread` is `process`, a new child of `parent`.
    pub(crate) fn spawned(&mut self, thread: i32, process: i32, parent: i32) {
        let spawner = self.processes.get_mut(if thread == process { &parent } else { &process });
        let (name, bases) = spawner.map_or(("0".to_owned(), Vec::new()), |spawner| {
            spawner.spawns += 1;
            (format!("{}.{}", spawner.name, spawner.spawns), spawner.bases.clone())
        });
        if thread == process {
            self.processes
                .insert(process, Process { name: name.clone(), bases, ..Process::default() });
        }
        self.threads.insert(thread, RecordedThread { name, process, stream: None });
    }

    /// Notes that a process has called exec. The new program continues the stream of the process's
    /// first thread.
    pub(crate) fn executed(&mut self, process: i32) {
        if let Some(stream) = self.threads.get_mut(&process).and_then(|it| it.stream.as_mut()) {
            (stream.stack, stream.pointers) = Default::default();
            stream.shadow = self.origins.then(ShadowMemory::default);
        }
    }

    pub(crate) fn mapped(&mut self, process: i32, bases: Vec<Base>) {
        let own = self.threads.values_mut().filter(|it| it.process == process);
        own.flat_map(|it| &mut it.stream).for_each(|it| it.pointers.bases.clone_from(&bases));
        self.processes.entry(process).or_default().bases = bases;
    }

    pub(crate) fn stream(&mut self, thread: i32) -> Result<(&mut StreamWriter, &mut Sink<'a>)> {
        let RecordedThread { name, process, stream } = self.threads.entry(thread).or_default();
        let stream = match stream {
            Some(stream) => stream,
            None => {
                let mut new = StreamWriter::begin(&mut self.sink, name, self.origins)?;
                let process = self.processes.entry(*process).or_default();
                new.pointers.bases.clone_from(&process.bases);
                self.first_streams.push(*process.first_stream.get_or_insert(new.number));
                stream.insert(new)
            }
        };
        Ok((stream, &mut self.sink))
    }

    pub(crate) fn consume<R: Records>(&mut self, thread: i32, records: R) -> Result<R::Output> {
        let (mut tracker, flow) = (self.tracker.take(), self.flow);
        let (stream, sink) = self.stream(thread)?;
        let mut events = Events { stream, sink };
        let output = match tracker.as_mut().zip(flow) {
            None => records.feed(&mut events),
            Some((tracker, flow)) => tracker.with(thread, |machine| {
                let mut consumer = Dependences { events, machine, flow };
                let output = records.feed(&mut consumer)?;
                consumer.events.sink.writer.take_nodes(consumer.machine.graph).map(|()| output)
            }),
        };
        self.tracker = tracker;
        output
    }

    pub(crate) fn name(&self, thread: i32) -> &str {
        self.threads.get(&thread).map_or("", |it| &it.name)
    }

    /// Notes that a thread has ended. `signal` is given only if this very thread received the
    /// signal that killed its process.
    pub(crate) fn ended(&mut self, thread: i32, signal: Option<i32>) -> Result<()> {
        self.close(thread, signal.is_some(), signal)
    }

    fn close(&mut self, thread: i32, is_cut: bool, signal: Option<i32>) -> Result<()> {
        let Some(RecordedThread { name, stream: Some(stream), .. }) = self.threads.remove(&thread)
        else {
            return Ok(());
        };
        self.crash = signal.map(|signal| (stream.number, signal)).or(self.crash);
        if is_cut && !stream.stack.calls.is_empty() {
            let points = stream.stack.calls.iter().rev().map(|call| call.point).collect();
            self.stacks.push(Stack { stream: name, points });
        }
        stream.end(&mut self.sink)
    }

    /// Whether the run has reached a limit, in which case the back end must end it.
    pub(crate) fn is_full(&self) -> bool {
        self.gave_up
            || self.tracker.as_ref().is_some_and(Tracker::is_full)
            || self.traps >= TRAP_LIMIT
            || self.sink.events >= self.sink.max_events
    }

    /// Ends the recording early, because the back end cannot follow the run any further.
    pub(crate) fn give_up(&mut self) {
        self.gave_up = true;
    }

    pub(crate) fn max_events(&self) -> u64 {
        self.sink.max_events
    }

    /// Finishes the run's record, and returns its number of events.
    pub(crate) fn end(mut self, trial: &Trial, traced: &Run, untraced: &Run) -> Result<u64> {
        let (end, untraced_end) = (traced.end, untraced.end);
        let same_output = traced.output == untraced.output;
        let (passed, reduced) = (traced.verdict == Verdict::Pass, trial.is_reduced());
        let regressed = untraced.verdict == Verdict::Fail;
        let truncated = self.is_full();
        let is_cut = truncated || matches!(end, End::TimedOut | End::Flooded);
        for thread in Vec::from_iter(self.threads.keys().copied()) {
            self.close(thread, is_cut, None)?;
        }
        if let Some(tracker) = self.tracker {
            let (graph, mut effects) = tracker.finish(self.first_streams);
            effects.outputs.iter_mut().for_each(mask);
            let complaint = trial.outcome.complaint().filter(|_| regressed).cloned();
            self.sink.writer.end_graph(
                graph,
                Effects { complaint, regression: trial.outcome.regression(), ..effects },
            )?;
        }
        let Recorder { crash, mut stacks, traps, sink: Sink { writer, events, .. }, .. } = self;
        stacks.sort_by(|a, b| a.stream.cmp(&b.stream));
        writer.end_run(RunEnd {
            end,
            passed,
            regressed,
            reduced,
            untraced_end,
            same_output,
            crash,
            truncated,
            stacks,
            events,
            traps,
        })?;
        Ok(events)
    }
}

/// The pieces that a secret lay in end where its label does.
fn mask(output: &mut Output) {
    let secrets = whybroke_secrets::current();
    let (mut spans, mut growth) = (secrets.spans(&output.bytes).into_iter().peekable(), 0);
    for (end, _) in &mut output.pieces {
        while let Some(Span { range, label }) = spans.next_if(|it| it.range.end <= *end as usize) {
            growth += label.len() as i64 - range.len() as i64;
        }
        let within = spans.peek().filter(|it| it.range.start < *end as usize);
        let own = within.map_or(*end as usize, |it| it.range.start + it.label.len());
        *end = (own as i64 + growth) as u32;
    }
    output.bytes.0 = secrets.mask(&output.bytes).into_owned();
}
