//! Aligns a failing run with a passing one, and links each difference to the one that fed it.
//!
//! Both traces stream. Memory grows with the differences, up to a limit, and not with the events.

mod align;
mod differences;
mod graph;
mod joins;
mod matching;
mod pointers;
mod renames;
mod rewrites;

use anyhow::Result;
use whybroke_schemas::changes::Sides;
use whybroke_schemas::points::Points;
use whybroke_schemas::trace::{StreamReader, TraceFile};

use self::align::Aligner;
use self::differences::Differences;
pub(crate) use self::differences::MOMENT_EVENTS;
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
    let mut notes = Sides::default();
    let joins = Joins::learn(tracks, matching, &mut notes)?;
    let mut differences = Differences::new(points, matching, noise);
    let readers = Sides::try_from_fn(|side| tracks[side].open())?;
    Aligner { readers, points: points.bad, matching, joins, notes, differences: &mut differences }
        .align(Sides::default(), 0)?;
    Ok(differences.finish())
}
