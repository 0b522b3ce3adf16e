//! Aligns a failing run with a passing one, and links each difference to the one that fed it.
//!
//! Both traces stream. Memory grows with the differences, up to a limit, and not with the events.

mod align;
mod differences;
mod graph;
mod joins;
mod matching;
mod pointers;

use anyhow::Result;
use whybroke_schemas::changes::Sides;
use whybroke_schemas::points::Points;
use whybroke_schemas::trace::{StreamReader, TraceFile};

use self::differences::Differences;
pub(crate) use self::graph::{Gap, Graph, Kind, Node, Noise, Outlet};
use self::joins::Joins;
pub(crate) use self::matching::Matching;

/// One stream of one run.
#[derive(Clone, Copy)]
pub(crate) struct Track<'t> {
    pub file: &'t TraceFile,
    pub run: usize,
    pub stream: u32,
}

impl<'t> Track<'t> {
    pub(crate) fn open(self) -> Result<StreamReader> {
        self.file.stream(self.run, self.stream)
    }

    pub(crate) fn points(self) -> &'t Points {
        &self.file.preamble.points
    }

    pub(crate) fn name(self) -> &'t str {
        &self.file.runs[self.run].streams[self.stream as usize]
    }
}

/// The passing run is on the good side, whichever version it is of.
pub(crate) fn compare(tracks: Sides<Track>, matching: &Matching, noise: &Noise) -> Result<Graph> {
    let points = Sides::from_fn(|side| tracks[side].points());
    let mut joins = Joins::learn(tracks, matching)?;
    let mut differences = Differences::new(points, matching, noise);
    let readers = Sides::try_from_fn(|side| tracks[side].open())?;
    align::align(readers, points.bad, matching, &mut joins, &mut differences)?;
    Ok(differences.finish())
}
