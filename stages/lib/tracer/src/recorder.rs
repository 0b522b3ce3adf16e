//! Keeps the streams of one run, and names them by their order of spawning, not by process id.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hasher;

use anyhow::Result;
use rustc_hash::FxHashMap;
use whybroke_dependences::{Machine, Tracker};
use whybroke_schemas::outcomes::{End, Mishap, Run, Verdict};
use whybroke_schemas::trace::dependences::Position;
use whybroke_schemas::trace::effects::{Effects, Output};
use whybroke_schemas::trace::extent::{Extent, Limit, Visits, Window, Windows};
use whybroke_schemas::trace::survey::{Checkpoint, Series, Survey};
use whybroke_schemas::trace::watches::{Watch, Watched};
use whybroke_schemas::trace::{RunEnd, Stack};
use whybroke_secrets::Span;

use crate::pointers::{Base, PointerNames};
use crate::replay::{Dependences, Events, Flow, Records};
use crate::stack::OpenCall;
use crate::stream::{Sink, StreamWriter};
use crate::trial::Trial;

/// The most breakpoint stops in a run. Stops are so slow that the limit on events would take hours
/// to reach.
const TRAP_LIMIT: u64 = 6_000_000;

/// What is recorded besides the events.
#[derive(Default)]
pub(crate) struct Recording<'a> {
    /// Whether to note what the programs write, and how they end.
    pub effects: bool,
    /// For the dependences, which need the effects.
    pub flow: Option<&'a Flow<'a>>,
    pub has_windows: bool,
    /// For a survey, the names of its series.
    pub series: &'a [String],
    pub watches: &'a [Watch],
}

pub(crate) struct Recorder<'a> {
    sink: Sink<'a>,
    /// Present when effects are recorded.
    pub tracker: Option<Tracker<'a>>,
    flow: Option<&'a Flow<'a>>,
    /// For each stream, the number of the first one of its process.
    first_streams: Vec<u32>,
    threads: FxHashMap<i32, RecordedThread>,
    processes: FxHashMap<i32, Process>,
    crash: Option<(u32, i32)>,
    stacks: Vec<Stack>,
    windows: Option<Windows>,
    series_names: &'a [String],
    /// Those that have begun, by stream and index.
    series: BTreeMap<(u32, usize), Series>,
    pub watched: Vec<Watched>,
    limit: Option<Limit>,
    is_over: bool,
    pub traps: u64,
    /// The signals that have killed processes of the project.
    pub mishaps: BTreeSet<Mishap>,
}

pub(crate) struct Ended {
    pub events: u64,
    pub path: u64,
    /// Whether the recorder has ended the run.
    pub is_cut: bool,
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
        recording: Recording<'a>,
    ) -> Result<Recorder<'a>> {
        sink.writer.begin_run(test)?;
        let Recording { effects, flow, has_windows, series, watches } = recording;
        let (first_streams, threads, processes, crash, stacks, traps, mishaps) = Default::default();
        Ok(Recorder {
            sink,
            tracker: effects.then(|| Tracker::new(flow.map_or(&[], |it| &it.programs))),
            flow,
            first_streams,
            threads,
            processes,
            crash,
            stacks,
            windows: has_windows.then(Windows::default),
            series_names: series,
            series: BTreeMap::new(),
            watched: watches
                .iter()
                .map(|it| Watched { watch: it.clone(), last: None, next: None })
                .collect(),
            limit: None,
            is_over: false,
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
            stream.stack.clear();
            stream.pointers = PointerNames::new(self.flow.is_some());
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
                let mut new = StreamWriter::begin(&mut self.sink, name)?;
                let process = self.processes.entry(*process).or_default();
                new.pointers = PointerNames::new(self.flow.is_some());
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

    pub(crate) fn with_machine(&mut self, thread: i32, work: impl FnOnce(&mut Machine)) {
        if let Some(tracker) = &mut self.tracker {
            tracker.with(thread, |machine| work(machine));
        }
    }

    /// Begins a new stream of the thread.
    pub(crate) fn open_window(
        &mut self,
        thread: i32,
        window: Window,
        calls: &[OpenCall],
    ) -> Result<()> {
        let (stream, sink) = self.stream(thread)?;
        stream.open_calls(sink, calls)?;
        let start = Position { stream: stream.number, event: stream.events.saturating_sub(1) };
        self.with_machine(thread, |machine| machine.open(start));
        self.windows.get_or_insert_default().streams.push(window);
        Ok(())
    }

    pub(crate) fn close_window(&mut self, thread: i32) -> Result<()> {
        let Some(stream) = self.threads.get_mut(&thread).and_then(|it| it.stream.take()) else {
            return Ok(());
        };
        self.windows.get_or_insert_default().streams[stream.number as usize].precedes_gap = true;
        stream.end(&mut self.sink)
    }

    pub(crate) fn add_totals(&mut self, thread: i32, visits: Visits) {
        let name = self.name(thread).to_owned();
        self.windows.get_or_insert_default().totals.push((name, visits));
    }

    pub(crate) fn add_checkpoint(
        &mut self,
        thread: i32,
        index: usize,
        checkpoint: Checkpoint,
    ) -> Result<()> {
        let stream = self.stream(thread)?.0.number;
        if let Some(name) = self.series_names.get(index).filter(|_| checkpoint.count > 0) {
            self.series
                .entry((stream, index))
                .or_insert_with(|| Series::new(stream, name.clone()))
                .push(checkpoint);
        }
        Ok(())
    }

    /// Whether the back end must end the run.
    pub(crate) fn is_full(&self) -> bool {
        self.is_over || self.limit().is_some()
    }

    fn limit(&self) -> Option<Limit> {
        (self.limit.or_else(|| self.tracker.as_ref()?.limit()))
            .or((self.traps >= TRAP_LIMIT).then_some(Limit::Stops))
            .or((self.sink.events >= self.sink.max_events).then_some(Limit::Events))
    }

    /// Ends the recording early, because the back end cannot follow the run any further.
    pub(crate) fn give_up(&mut self, limit: Limit) {
        self.limit = Some(limit);
    }

    /// Ends a run that would not end by itself.
    pub(crate) fn stop_watching(&mut self) {
        self.is_over = true;
    }

    pub(crate) fn max_events(&self) -> u64 {
        self.sink.max_events
    }

    /// Finishes the run's record.
    pub(crate) fn end(mut self, trial: &Trial, traced: &Run, untraced: &Run) -> Result<Ended> {
        let (end, untraced_end) = (traced.end, untraced.end);
        let same_output = traced.output == untraced.output;
        let (passed, reduced) = (traced.verdict == Verdict::Pass, trial.is_reduced());
        let regressed = untraced.verdict == Verdict::Fail;
        let (truncated, limit) = (self.is_full(), self.limit());
        let is_cut = truncated || matches!(end, End::TimedOut | End::Flooded);
        for thread in Vec::from_iter(self.threads.keys().copied()) {
            self.close(thread, is_cut, None)?;
        }
        let inherited = self.tracker.as_mut().map_or(Vec::new(), Tracker::take_inherited);
        if let Some(tracker) = self.tracker {
            let (graph, mut effects, objects) = tracker.finish(self.first_streams);
            effects.outputs.iter_mut().for_each(mask);
            let complaint = trial.outcome.complaint().filter(|_| regressed).cloned();
            self.sink.writer.end_graph(
                graph,
                Effects { complaint, regression: trial.outcome.regression(), ..effects },
                objects,
            )?;
        }
        let series = self.series.into_values().collect();
        self.sink.writer.add_survey(Survey { series, watched: self.watched, inherited })?;
        let extent = Extent { is_pinned: trial.is_pinned(), limit, windows: self.windows };
        let Recorder { crash, mut stacks, traps, sink: Sink { writer, events, path, .. }, .. } =
            self;
        stacks.sort_by(|a, b| a.stream.cmp(&b.stream));
        writer.end_run(
            RunEnd {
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
            },
            extent,
        )?;
        Ok(Ended { events, path: path.finish(), is_cut: truncated })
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
