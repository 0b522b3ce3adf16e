//! Reads a trace file: all of it in order, or one stream of one run.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Result;

use super::dependences::Graph;
use super::effects::Effects;
use super::events::{Decoder, History};
use super::extent::{Extent, Window};
use super::objects::Object;
use super::survey::Survey;
use super::{Entry, Event, Item, Origin, Preamble, RunEnd};
use crate::Kind;
use crate::container::Reader;
use crate::points::Value;

/// Decodes events, and holds what the latest has besides its values.
struct Events {
    reader: Reader,
    /// How many variables each point has.
    widths: Arc<[u16]>,
    has_origins: bool,
    block: Decoder,
    changed: Vec<u16>,
    origins: Vec<Origin>,
}

impl Events {
    fn new(reader: Reader, widths: Arc<[u16]>, has_origins: bool) -> Events {
        let (block, changed, origins) = Default::default();
        Events { reader, widths, has_origins, block, changed, origins }
    }

    /// Returns where in `history` its values are.
    #[inline(always)]
    fn decode(&mut self, history: &mut History<Value>) -> Result<Range<usize>> {
        self.advance(history).ok_or_else(|| self.reader.damaged("an event does not fit its point"))
    }

    #[inline(always)]
    fn advance(&mut self, history: &mut History<Value>) -> Option<Range<usize>> {
        self.block.step(history)?;
        let width = *self.widths.get(history.point as usize)?;
        let visit = history.visit(width.into(), || Value::Absent);
        self.block.values(&mut history.values[visit.clone()], &mut self.changed)?;
        if self.has_origins {
            self.origins.clear();
            for _ in 0..width {
                self.origins.push(self.block.origin()?);
            }
        }
        Some(visit).filter(|_| (1..=DEPTH_LIMIT).contains(&history.depth))
    }
}

/// No stack holds more calls.
const DEPTH_LIMIT: u32 = 1 << 26;

pub struct TraceReader {
    events: Events,
    streams: Vec<(String, Option<History<Value>>)>,
    current: u32,
}

impl TraceReader {
    pub fn open(path: &Path) -> Result<(Preamble, TraceReader)> {
        let mut reader = Reader::open(path, Kind::Traces)?;
        let preamble: Preamble = reader.next()?.ok_or_else(|| reader.damaged("it is empty"))?;
        let widths = preamble.points.points.iter().map(|it| it.variables.len() as u16).collect();
        let events = Events::new(reader, widths, preamble.origins);
        Ok((preamble, TraceReader { events, streams: Vec::new(), current: 0 }))
    }

    #[inline]
    pub fn next_item(&mut self) -> Result<Option<Item<'_>>> {
        let TraceReader { events, streams, current } = self;
        while events.block.is_done() {
            match events.reader.next()? {
                None => return Ok(None),
                Some(Entry::Run(test)) => {
                    streams.clear();
                    return Ok(Some(Item::Run(test)));
                }
                Some(Entry::NewStream(name)) => {
                    streams.push((name, Some(History::new(events.widths.len()))));
                }
                Some(Entry::Events(stream, columns)) => {
                    (*current, events.block) = (stream, Decoder::new(columns));
                }
                Some(Entry::EndStream(stream)) => {
                    streams.get_mut(stream as usize).into_iter().for_each(|it| it.1 = None);
                }
                Some(Entry::End(end)) => return Ok(Some(Item::End(end))),
                Some(_) => {}
            }
        }
        Ok(Some(Item::Event(self.next_in_block()?)))
    }

    #[inline(always)]
    fn next_in_block(&mut self) -> Result<Event<'_>> {
        let (events, stream) = (&mut self.events, self.current);
        let Some((stream_name, Some(history))) = self.streams.get_mut(stream as usize) else {
            return Err(events.reader.damaged("an event has no stream"));
        };
        let visit = events.decode(history)?;
        let Events { changed, origins, .. } = events;
        let (point, depth, values) = (history.point, history.depth, &history.values[visit]);
        Ok(Event { stream, stream_name, point, depth, values, changed, origins })
    }

    /// Reads the next run.
    #[inline]
    pub fn each_event(&mut self, mut visit: impl FnMut(&Event)) -> Result<()> {
        loop {
            let event = match self.events.block.is_done() {
                false => self.next_in_block()?,
                true => match self.next_item()? {
                    Some(Item::Run(_)) => continue,
                    Some(Item::Event(event)) => event,
                    Some(Item::End(_)) | None => return Ok(()),
                },
            };
            visit(&event);
        }
    }

    /// Reads those of the next run in place of its events.
    pub fn details(&mut self, run: &Run) -> Result<Details> {
        details(&mut self.events.reader, run)
    }

    /// Passes the next run without decoding its events.
    pub fn skip_run(&mut self) -> Result<()> {
        while !matches!(self.events.reader.next_in_outline()?, None | Some(Entry::End(_))) {}
        Ok(())
    }
}

/// A trace file, with the list of its runs.
pub struct TraceFile {
    pub path: PathBuf,
    pub preamble: Preamble,
    pub runs: Vec<Run>,
    widths: Arc<[u16]>,
}

pub struct Run {
    pub test: String,
    /// By their numbers.
    pub streams: Vec<String>,
    pub end: RunEnd,
    pub extent: Extent,
    /// For each stream, the frames with its events, so that reading one does not cost them all.
    frames: OnceLock<Vec<Vec<u64>>>,
}

impl Run {
    /// `None` if the run was recorded with no gap.
    pub fn window(&self, stream: u32) -> Option<&Window> {
        self.extent.windows.as_ref()?.streams.get(stream as usize)
    }

    /// Whether the trace holds all that the run did.
    pub fn is_whole(&self) -> bool {
        !self.end.truncated && self.extent.windows.is_none()
    }
}

/// What a run has besides its events. Parts that were not recorded are empty.
pub struct Details {
    pub graph: Graph,
    pub effects: Effects,
    /// In the order of time.
    pub objects: Vec<Object>,
    pub survey: Survey,
}

impl TraceFile {
    pub fn open(path: &Path) -> Result<TraceFile> {
        let (preamble, mut reader) = TraceReader::open(path)?;
        let (mut runs, mut test, mut streams) = (Vec::new(), String::new(), Vec::new());
        let mut extent = Extent::default();
        while let Some(record) = reader.events.reader.next_in_outline()? {
            match record {
                Entry::Run(name) => test = name,
                Entry::NewStream(name) => streams.push(name),
                Entry::Extent(own) => extent = own,
                Entry::End(end) => {
                    runs.push(Run {
                        test: test.clone(),
                        streams: std::mem::take(&mut streams),
                        end,
                        extent: std::mem::take(&mut extent),
                        frames: OnceLock::new(),
                    });
                }
                _ => {}
            }
        }
        Ok(TraceFile { path: path.to_owned(), preamble, runs, widths: reader.events.widths })
    }

    /// Stands before the first run.
    pub fn read(&self) -> Result<TraceReader> {
        let mut reader = Reader::open(&self.path, Kind::Traces)?;
        reader.skip_frame()?;
        let events = Events::new(reader, self.widths.clone(), self.preamble.origins);
        Ok(TraceReader { events, streams: Vec::new(), current: 0 })
    }

    /// Those of the run with this index.
    pub fn details(&self, run: usize) -> Result<Details> {
        details(&mut self.at_run(run)?, &self.runs[run])
    }

    /// Stands at the stream's first event. `run` and `stream` are indexes.
    pub fn stream(&self, run: usize, stream: u32) -> Result<StreamReader> {
        let frames =
            self.frames(run)?.get(stream as usize).cloned().unwrap_or_default().into_iter();
        let (events, history) = (self.read()?.events, History::new(self.widths.len()));
        let mut reader =
            StreamReader { events, stream, frames, history, visit: 0..0, index: u32::MAX };
        reader.advance()?;
        Ok(reader)
    }

    fn at_run(&self, run: usize) -> Result<Reader> {
        let mut runs = self.read()?;
        (0..run).try_for_each(|_| runs.skip_run())?;
        Ok(runs.events.reader)
    }

    fn frames(&self, run: usize) -> Result<&[Vec<u64>]> {
        let Run { streams, frames: known, .. } = &self.runs[run];
        if let Some(frames) = known.get() {
            return Ok(frames);
        }
        let (mut reader, mut frames) = (self.at_run(run)?, vec![Vec::new(); streams.len()]);
        while let Some(entry) = reader.next()?.filter(|it| !matches!(it, Entry::End(_))) {
            if let Entry::Events(stream, _) = entry {
                let own = frames.get_mut(stream as usize);
                own.ok_or_else(|| reader.damaged("an event has no stream"))?
                    .push(reader.frame_start());
            }
        }
        frames.iter_mut().for_each(Vec::dedup);
        Ok(known.get_or_init(|| frames))
    }
}

fn details(reader: &mut Reader, run: &Run) -> Result<Details> {
    let (mut bytes, mut effects, mut objects, mut survey) = <(Vec<u8>, _, _, _)>::default();
    loop {
        match reader.next()? {
            Some(Entry::Nodes(part)) => bytes.extend(part.0),
            Some(Entry::Effects(all)) => effects = all,
            Some(Entry::Objects(all)) => objects = all,
            Some(Entry::Survey(own)) => survey = own,
            None | Some(Entry::End(_)) => break,
            _ => {}
        }
    }
    let graph = Graph::new(bytes, run.streams.len().max(1));
    let graph = graph.ok_or_else(|| reader.damaged("a dependence leads nowhere"))?;
    Ok(Details { graph, effects, objects, survey })
}

/// Stands at one event of a stream.
pub struct StreamReader {
    events: Events,
    stream: u32,
    /// Where those of its frames start that are still to be read.
    frames: std::vec::IntoIter<u64>,
    history: History<Value>,
    visit: Range<usize>,
    index: u32,
}

impl StreamReader {
    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        self.index = self.index.wrapping_add(1);
        while self.events.block.is_done() {
            if self.events.reader.is_between_frames() {
                let Some(start) = self.frames.next() else {
                    (self.history.depth, self.visit) = (0, 0..0);
                    return Ok(());
                };
                self.events.reader.seek(start)?;
            }
            if let Some(Entry::Events(stream, columns)) = self.events.reader.next()?
                && stream == self.stream
            {
                self.events.block = Decoder::new(columns);
            }
        }
        self.visit = self.events.decode(&mut self.history)?;
        Ok(())
    }

    /// How many events precede this one.
    pub fn index(&self) -> u32 {
        self.index
    }

    pub fn point(&self) -> u32 {
        self.history.point
    }

    /// 0 past the last event, from where the reader must not advance.
    pub fn depth(&self) -> u32 {
        self.history.depth
    }

    pub fn values(&self) -> &[Value] {
        &self.history.values[self.visit.clone()]
    }

    /// As [`Event::origins`].
    pub fn origins(&self) -> &[Origin] {
        &self.events.origins
    }
}
