//! Runs of tests as streams of events. Neither end holds a whole trace in memory.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::container::{Reader, Writer};
use crate::outcomes::End;
use crate::points::{Points, Value};
use crate::{Digest, Kind};

/// The first record of a trace file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Preamble {
    /// The digest of the sources that were built.
    pub tree: Digest,
    pub points: Points,
}

#[derive(Serialize, Deserialize)]
enum Record<Changed> {
    Run(String),
    /// Names the next stream number. A name is the path of spawns from the test's first process.
    NewStream(String),
    /// The events that follow belong to this stream.
    Switch(u32),
    /// Holds only the values that differ from the stream's last visit to the point.
    Event {
        point: u32,
        depth: u32,
        changed: Changed,
    },
    End(RunEnd),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunEnd {
    pub end: End,
    /// How the same test ended when it was not traced.
    pub untraced_end: End,
    /// The last stream that a signal killed, and the signal.
    pub crash: Option<(u32, i32)>,
    /// Whether recording stopped early, at the limit on events.
    pub truncated: bool,
    pub events: u64,
}

/// What a reader yields. Streams are numbered from 0 within each run.
#[derive(Debug)]
pub enum Item<'a> {
    Run(String),
    Event(Event<'a>),
    End(RunEnd),
}

#[derive(Debug)]
pub struct Event<'a> {
    pub stream: u32,
    pub stream_name: &'a str,
    pub point: u32,
    /// How many probed calls are open in the stream, this one included.
    pub depth: u32,
    pub values: &'a [Value],
    /// The indexes of the values that differ from the stream's last visit; all, on the first.
    pub changed: &'a [u16],
}

/// The values of each stream's last visit to each point.
type LastVisits = rustc_hash::FxHashMap<(u32, u32), Vec<Value>>;

pub struct TraceWriter {
    writer: Writer,
    last: LastVisits,
    streams: u32,
    current: u32,
}

impl TraceWriter {
    pub fn create(path: &Path, inputs: &[Digest], preamble: &Preamble) -> Result<TraceWriter> {
        let mut writer = Writer::create(path, Kind::Traces, inputs)?;
        writer.push(preamble)?;
        Ok(TraceWriter { writer, last: LastVisits::default(), streams: 0, current: 0 })
    }

    pub fn begin_run(&mut self, test: &str) -> Result<()> {
        self.last.clear();
        self.streams = 0;
        self.current = 0;
        self.mark(Record::Run(test.to_owned()))
    }

    /// Declares a stream, and returns its number.
    pub fn new_stream(&mut self, name: &str) -> Result<u32> {
        self.mark(Record::NewStream(name.to_owned()))?;
        self.streams += 1;
        Ok(self.streams - 1)
    }

    pub fn event(&mut self, stream: u32, point: u32, depth: u32, values: Vec<Value>) -> Result<()> {
        if stream != self.current {
            self.current = stream;
            self.mark(Record::Switch(stream))?;
        }
        let last = self.last.entry((stream, point)).or_default();
        let changed: Vec<(u16, &Value)> =
            (0..).zip(&values).filter(|&(i, value)| last.get(i as usize) != Some(value)).collect();
        self.writer.push(&Record::Event { point, depth, changed })?;
        *last = values;
        Ok(())
    }

    pub fn end_run(&mut self, end: RunEnd) -> Result<()> {
        self.mark(Record::End(end))
    }

    pub fn finish(self) -> Result<()> {
        self.writer.finish()
    }

    fn mark(&mut self, record: Record<()>) -> Result<()> {
        self.writer.push(&record)
    }
}

pub struct TraceReader {
    reader: Reader,
    /// How many variables each point has.
    widths: Vec<usize>,
    last: LastVisits,
    changed: Vec<u16>,
    streams: Vec<String>,
    current: u32,
}

impl TraceReader {
    pub fn open(path: &Path) -> Result<(Preamble, TraceReader)> {
        let mut reader = Reader::open(path, Kind::Traces)?;
        let preamble: Preamble = reader.next()?.ok_or_else(|| reader.damaged("it is empty"))?;
        let widths = preamble.points.points.iter().map(|point| point.variables.len()).collect();
        let (last, changed, streams) = Default::default();
        Ok((preamble, TraceReader { reader, widths, last, changed, streams, current: 0 }))
    }

    pub fn next_item(&mut self) -> Result<Option<Item<'_>>> {
        loop {
            let Some(record) = self.reader.next()? else { return Ok(None) };
            match record {
                Record::Switch(stream) => self.current = stream,
                Record::Run(test) => {
                    self.last.clear();
                    self.streams.clear();
                    self.current = 0;
                    return Ok(Some(Item::Run(test)));
                }
                Record::NewStream(name) => self.streams.push(name),
                Record::End(end) => return Ok(Some(Item::End(end))),
                Record::Event { point, depth, changed } => {
                    return Ok(Some(Item::Event(self.expand(point, depth, changed)?)));
                }
            }
        }
    }

    fn expand(&mut self, point: u32, depth: u32, changed: Vec<(u16, Value)>) -> Result<Event<'_>> {
        let stray = || self.reader.damaged("an event does not fit its point or stream");
        let &width = self.widths.get(point as usize).ok_or_else(stray)?;
        let stream = self.current;
        let stream_name = self.streams.get(stream as usize).ok_or_else(stray)?;
        let values =
            self.last.entry((stream, point)).or_insert_with(|| vec![Value::Unreadable; width]);
        self.changed.clear();
        for (index, value) in changed {
            ensure!(usize::from(index) < width, stray());
            values[usize::from(index)] = value;
            self.changed.push(index);
        }
        Ok(Event { stream, stream_name, point, depth, values, changed: &self.changed })
    }
}
