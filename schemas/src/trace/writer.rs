//! Writes a trace file.

use std::fs::File;
use std::path::Path;

use anyhow::Result;

use super::dependences::GraphWriter;
use super::effects::Effects;
use super::extent::Extent;
use super::objects::Object;
use super::survey::Survey;
use super::{Encoder, Entry, Preamble, RunEnd};
use crate::container::Writer;
use crate::points::Points;
use crate::{Bytes, Digest, Kind};

/// A stream's events are written once they fill this many bytes.
const BLOCK: usize = 256 << 10;

pub struct TraceWriter {
    writer: Writer,
    points: usize,
    streams: u32,
    /// Where in the file the latest run starts.
    run_start: u64,
}

impl TraceWriter {
    pub fn create(
        path: &Path,
        inputs: &[Digest],
        preamble: &Preamble<&Points>,
    ) -> Result<TraceWriter> {
        let mut writer = Writer::create(path, Kind::Traces, inputs)?;
        writer.push(preamble)?;
        // In a frame of its own, so that a second reader can skip it.
        writer.close_frame()?;
        Ok(TraceWriter { writer, points: preamble.points.points.len(), streams: 0, run_start: 0 })
    }

    pub fn begin_run(&mut self, test: &str) -> Result<()> {
        self.run_start = self.writer.position()?;
        self.writer.push(&Entry::Run(test.to_owned()))
    }

    /// Declares a stream, and returns its number.
    pub fn new_stream(&mut self, name: &str) -> Result<(u32, Encoder)> {
        self.writer.push(&Entry::NewStream(name.to_owned()))?;
        self.streams += 1;
        Ok((self.streams - 1, Encoder::new(self.points)))
    }

    /// Takes a stream's events if there are enough. The last must be whole.
    pub fn take_block(&mut self, stream: u32, encoder: &mut Encoder) -> Result<()> {
        if encoder.columns.len() >= BLOCK {
            let block = std::mem::take(&mut encoder.columns);
            self.writer.push_detail(&Entry::Events(stream, block))?;
        }
        Ok(())
    }

    pub fn end_stream(&mut self, stream: u32, encoder: Encoder) -> Result<()> {
        self.writer.push(&Entry::Events(stream, encoder.columns))?;
        self.writer.push(&Entry::EndStream(stream))
    }

    /// Takes the nodes so far if there are enough.
    pub fn take_nodes(&mut self, graph: &mut GraphWriter) -> Result<()> {
        if graph.bytes.len() >= BLOCK {
            self.writer.push_detail(&Entry::Nodes(Bytes(std::mem::take(&mut graph.bytes))))?;
        }
        Ok(())
    }

    pub fn end_graph(
        &mut self,
        graph: GraphWriter,
        effects: Effects,
        objects: Vec<Object>,
    ) -> Result<()> {
        self.writer.push_detail(&Entry::Nodes(Bytes(graph.bytes)))?;
        self.writer.push_detail(&Entry::Effects(effects))?;
        self.writer.push_detail(&Entry::Objects(objects))
    }

    pub fn add_survey(&mut self, survey: Survey) -> Result<()> {
        self.writer.push_detail(&Entry::Survey(survey))
    }

    pub fn end_run(&mut self, end: RunEnd, extent: Extent) -> Result<()> {
        self.streams = 0;
        self.writer.push(&Entry::Extent(extent))?;
        self.writer.push(&Entry::End(end))?;
        // In frames of its own, so that it can be copied as it is.
        self.writer.close_frame()
    }

    /// The run that has just ended, for [`TraceWriter::repeat_run`]. Read it before the next.
    pub fn last_run(&self) -> Result<File> {
        self.writer.frames_from(self.run_start)
    }

    /// Takes back the run that has just ended.
    pub fn discard_run(&mut self) -> Result<()> {
        self.writer.rewind(self.run_start)
    }

    pub fn repeat_run(&mut self, run: File) -> Result<()> {
        self.writer.push_frames(run)
    }

    pub fn finish(self) -> Result<()> {
        self.writer.finish()
    }
}
