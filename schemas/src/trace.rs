//! Runs of tests as streams of events. Neither end holds a whole trace in memory.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::container::{Reader, Writer};
use crate::events::{Columns, Decoder, History};
pub use crate::events::{Encoder, Sample};
use crate::outcomes::End;
use crate::points::{Points, Value};
use crate::{Digest, Kind};

/// A stream's events are written once they fill this many bytes.
const BLOCK: usize = 256 << 10;

/// The first record of a trace file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Preamble<P = Points> {
    /// The digest of the sources that were built.
    pub tree: Digest,
    /// Whether events have [`Event::origins`].
    pub origins: bool,
    pub points: P,
}

#[derive(Serialize, Deserialize)]
enum Record {
    Run(String),
    /// Names the next stream number. A name is the path of spawns from the test's first process.
    NewStream(String),
    Events(u32, Columns),
    EndStream(u32),
    End(RunEnd),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunEnd {
    pub end: End,
    /// How the same test ended when it was not traced.
    pub untraced_end: End,
    /// Whether it printed the same then.
    pub same_output: bool,
    /// The last stream that a signal killed, and the signal.
    pub crash: Option<(u32, i32)>,
    /// Whether recording stopped early, at the limit on events or on threads.
    pub truncated: bool,
    /// Where each stream stood when a signal or a limit ended it.
    pub stacks: Vec<Stack>,
    pub events: u64,
    /// How often a thread stopped at a breakpoint.
    pub traps: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stack {
    pub stream: String,
    /// The last point of each open call, innermost first.
    pub points: Vec<u32>,
}

/// What a reader yields. Streams are numbered from 0 within each run, and come in blocks: only
/// the order within a stream means anything.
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
    /// The indexes of the values that differ from the stream's last visit.
    pub changed: &'a [u16],
    /// For each value, how many events ago the stream last wrote its memory; 0 if that is unknown.
    pub origins: &'a [u32],
}

pub struct TraceWriter {
    writer: Writer,
    points: usize,
    streams: u32,
}

impl TraceWriter {
    pub fn create(
        path: &Path,
        inputs: &[Digest],
        preamble: &Preamble<&Points>,
    ) -> Result<TraceWriter> {
        let mut writer = Writer::create(path, Kind::Traces, inputs)?;
        writer.push(preamble)?;
        Ok(TraceWriter { writer, points: preamble.points.points.len(), streams: 0 })
    }

    pub fn begin_run(&mut self, test: &str) -> Result<()> {
        self.writer.push(&Record::Run(test.to_owned()))
    }

    /// Declares a stream, and returns its number.
    pub fn new_stream(&mut self, name: &str) -> Result<(u32, Encoder)> {
        self.writer.push(&Record::NewStream(name.to_owned()))?;
        self.streams += 1;
        Ok((self.streams - 1, Encoder::new(self.points)))
    }

    /// Takes a stream's events if there are enough. The last must be whole.
    pub fn take_block(&mut self, stream: u32, encoder: &mut Encoder) -> Result<()> {
        if encoder.columns.len() >= BLOCK {
            self.writer.push(&Record::Events(stream, std::mem::take(&mut encoder.columns)))?;
        }
        Ok(())
    }

    pub fn end_stream(&mut self, stream: u32, encoder: Encoder) -> Result<()> {
        self.writer.push(&Record::Events(stream, encoder.columns))?;
        self.writer.push(&Record::EndStream(stream))
    }

    pub fn end_run(&mut self, end: RunEnd) -> Result<()> {
        self.streams = 0;
        self.writer.push(&Record::End(end))
    }

    pub fn finish(self) -> Result<()> {
        self.writer.finish()
    }
}

pub struct TraceReader {
    reader: Reader,
    /// How many variables each point has.
    widths: Vec<u16>,
    has_origins: bool,
    streams: Vec<(String, Option<History<Value>>)>,
    current: u32,
    block: Decoder,
    changed: Vec<u16>,
    origins: Vec<u32>,
}

impl TraceReader {
    pub fn open(path: &Path) -> Result<(Preamble, TraceReader)> {
        let mut reader = Reader::open(path, Kind::Traces)?;
        let preamble: Preamble = reader.next()?.ok_or_else(|| reader.damaged("it is empty"))?;
        let widths = preamble.points.points.iter().map(|it| it.variables.len() as u16).collect();
        let has_origins = preamble.origins;
        let (streams, current, block, changed, origins) = Default::default();
        let reader =
            TraceReader { reader, widths, has_origins, streams, current, block, changed, origins };
        Ok((preamble, reader))
    }

    #[inline]
    pub fn next_item(&mut self) -> Result<Option<Item<'_>>> {
        while self.block.is_done() {
            match self.reader.next()? {
                None => return Ok(None),
                Some(Record::Run(test)) => {
                    self.streams.clear();
                    return Ok(Some(Item::Run(test)));
                }
                Some(Record::NewStream(name)) => {
                    self.streams.push((name, Some(History::new(self.widths.len()))));
                }
                Some(Record::Events(stream, columns)) => {
                    (self.current, self.block) = (stream, Decoder::new(columns));
                }
                Some(Record::EndStream(stream)) => {
                    self.streams.get_mut(stream as usize).into_iter().for_each(|it| it.1 = None);
                }
                Some(Record::End(end)) => return Ok(Some(Item::End(end))),
            }
        }
        let TraceReader { reader, widths, streams, block, changed, origins, .. } = self;
        let (stream, has_origins) = (self.current, self.has_origins);
        let event = streams.get_mut(stream as usize).and_then(|(stream_name, history)| {
            let history = history.as_mut()?;
            block.step(history)?;
            let (point, depth) = (history.point, history.depth);
            let visit = history.visit((*widths.get(point as usize)?).into(), Value::Absent);
            let values = &mut history.values[visit];
            changed.clear();
            origins.clear();
            for (index, value) in (0..).zip(values.iter_mut()) {
                if block.value(value)? {
                    changed.push(index);
                }
                if has_origins {
                    origins.push(block.origin()?);
                }
            }
            Some(Event { stream, stream_name, point, depth, values, changed, origins })
        });
        let stray = || reader.damaged("an event does not fit its point or stream");
        Ok(Some(Item::Event(event.ok_or_else(stray)?)))
    }
}
