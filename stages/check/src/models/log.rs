//! Collects the findings of one run in order of time, and folds their repeats.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::anomalies::Anomaly;
use whybroke_schemas::automata::Step;
use whybroke_schemas::facts::Fact;
use whybroke_schemas::findings::{CALLER_LIMIT, Finding, FindingKind, Moment, Place};
use whybroke_schemas::invariants::Family;
use whybroke_schemas::points::{Function, PointKind, Points};
use whybroke_schemas::trace::{Event, RunEnd};

/// Past so many findings of a run, repeats are folded in any case.
const MOMENT_LIMIT: usize = 100_000;

/// Anomalies of one function with one topic are repeats of each other, on whichever line.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    Value(Arc<str>, Family),
    Step(Step),
}

/// A function and a topic, as they are in any plan of one version.
pub(crate) type Subject = (Function, Topic);

/// Where one run leaves the models.
#[derive(Default)]
pub(crate) struct Anomalies {
    /// The functions that the run came to.
    pub entered: FxHashSet<u32>,
    pub findings: Vec<Finding>,
    pub subjects: Vec<Subject>,
    /// How many were dropped because the function never mentions their variable.
    pub filtered: u64,
}

pub(crate) struct Description {
    pub line: u32,
    pub anomaly: Anomaly,
    pub extends: bool,
}

#[derive(Default)]
struct Stream {
    name: String,
    hits: FxHashMap<u32, u64>,
    point: u32,
    calls: Vec<Call>,
}

#[derive(Clone)]
struct Call {
    /// Its last point, and its last two lines.
    point: u32,
    lines: [u32; 2],
}

pub(crate) struct Log<'a> {
    points: &'a Points,
    intended: &'a FxHashSet<Subject>,
    lists_all: bool,
    streams: Vec<Stream>,
    current: usize,
    findings: Vec<Finding>,
    /// The finding that stands for each function's topic; none for one that is intended.
    first: FxHashMap<(u32, Topic), Option<usize>>,
    filtered: FxHashSet<(u32, Topic)>,
}

impl<'a> Log<'a> {
    pub(crate) fn new(
        points: &'a Points,
        intended: &'a FxHashSet<Subject>,
        lists_all: bool,
    ) -> Log<'a> {
        let (streams, findings, first, filtered) = Default::default();
        Log { points, intended, lists_all, streams, current: 0, findings, first, filtered }
    }

    pub(crate) fn advance(&mut self, event: &Event) {
        self.current = event.stream as usize;
        self.streams.resize_with(self.streams.len().max(self.current + 1), Stream::default);
        let stream = &mut self.streams[self.current];
        if stream.name.is_empty() {
            event.stream_name.clone_into(&mut stream.name);
        }
        stream.point = event.point;
        *stream.hits.entry(event.point).or_default() += 1;
        let point = &self.points.points[event.point as usize];
        let new = Call { point: event.point, lines: [point.line; 2] };
        stream.calls.resize(event.depth as usize, new.clone());
        match (&point.kind, stream.calls.last_mut()) {
            (PointKind::Entry, Some(call)) => *call = new,
            (PointKind::Line, Some(call)) => {
                *call = Call { lines: [call.lines[1], point.line], ..new }
            }
            (_, Some(call)) => call.point = event.point,
            _ => {}
        }
    }

    /// The line of the `return` that led to the closing brace on `exit`.
    pub(crate) fn return_line(&self, exit: u32) -> u32 {
        let call = self.streams[self.current].calls.last();
        call.and_then(|it| it.lines.iter().rev().copied().find(|&line| line != exit))
            .unwrap_or(exit)
    }

    /// Notes one anomaly, which may touch several topics. `describe` runs only if it is new.
    pub(crate) fn note(
        &mut self,
        kind: FindingKind,
        function: u32,
        topics: &[Topic],
        describe: impl FnOnce(&Self) -> Description,
    ) {
        let folds = !self.lists_all || self.findings.len() >= MOMENT_LIMIT;
        let index = match self.first.get(&(function, topics[0].clone())).filter(|_| folds) {
            Some(&index) => index,
            None if self.intended.contains(&(
                self.points.functions[function as usize].clone(),
                topics[0].clone(),
            )) =>
            {
                None
            }
            None => {
                let Description { line, anomaly, extends } = describe(self);
                let index = self.findings.len();
                self.findings
                    .push(Finding { extends, ..self.finding(kind, function, line, anomaly) });
                Some(index)
            }
        };
        index.into_iter().for_each(|it| self.findings[it].count += 1);
        for topic in topics {
            self.first.entry((function, topic.clone())).or_insert(index);
        }
    }

    pub(crate) fn filter(&mut self, function: u32, topic: Topic) {
        self.filtered.insert((function, topic));
    }

    pub(crate) fn finish(&mut self, end: &RunEnd) -> Anomalies {
        if let Some((stream, signal)) =
            end.crash.filter(|crash| (crash.0 as usize) < self.streams.len())
        {
            self.current = stream as usize;
            let point = &self.points.points[self.streams[self.current].point as usize];
            let anomaly = Anomaly::Crash { signal, point: point.kind.clone() };
            let crash = self.finding(FindingKind::Crash, point.function, point.line, anomaly);
            self.findings.push(Finding { count: 1, ..crash });
        }
        let subject = |(function, topic): (u32, Topic)| {
            (self.points.functions[function as usize].clone(), topic)
        };
        let subjects = self.first.drain().map(|it| subject(it.0)).collect();
        Anomalies {
            entered: FxHashSet::default(),
            findings: std::mem::take(&mut self.findings),
            subjects,
            filtered: self.filtered.len() as u64,
        }
    }

    fn finding(&self, kind: FindingKind, function: u32, line: u32, anomaly: Anomaly) -> Finding {
        let (function, stream) =
            (&self.points.functions[function as usize], &self.streams[self.current]);
        let hit = stream.hits.get(&stream.point).copied().unwrap_or(0);
        let moment = Moment { stream: stream.name.clone(), point: stream.point, hit };
        let place = Place { file: function.file.clone(), line, function: function.name.clone() };
        let place_of = |it: &Call| Place::of(self.points, &self.points.points[it.point as usize]);
        let callers = stream.calls.iter().rev().skip(1).take(CALLER_LIMIT).map(place_of).collect();
        Finding {
            kind,
            place,
            fact: Fact::Anomalous { anomaly: Box::new(anomaly), is_witnessed: true },
            moment,
            callers,
            ..Finding::default()
        }
    }
}
