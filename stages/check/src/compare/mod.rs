//! Aligns one stream of a failing run with that of a passing run, and finds the values that differ.

mod align;
mod alignment;
mod differences;
mod joins;
mod matching;
mod pointers;
mod renames;
mod rewrites;

use anyhow::Result;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::points::Points;
use whybroke_schemas::trace::extent::Window;
use whybroke_schemas::trace::{StreamReader, TraceFile};

use self::align::Aligner;
pub(crate) use self::alignment::{Alignment, Contrast, Difference};
use self::differences::Comparer;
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

    pub(crate) fn window(self) -> Option<&'t Window> {
        self.file.runs[self.run].window(self.stream)
    }

    pub(crate) fn points(self) -> &'t Points {
        &self.file.preamble.points
    }
}

/// The passing run is on the good side, whichever version it is of. `folder` is how the paths of
/// both built trees start. The events before `starts` are left out.
pub(crate) fn compare(
    tracks: Sides<Track>,
    starts: Sides<u32>,
    matching: &Matching,
    folder: &[u8],
) -> Result<Alignment> {
    let points = Sides::from_fn(|side| tracks[side].points());
    let mut notes = Sides::default();
    let joins = Joins::learn(tracks, matching, &mut notes)?;
    let mut differences = Comparer::new(points, matching, folder);
    let mut readers = Sides::try_from_fn(|side| tracks[side].open())?;
    for side in Side::BOTH {
        (0..starts[side]).try_for_each(|_| readers[side].advance())?;
    }
    Aligner { readers, points: points.bad, matching, joins, notes, differences: &mut differences }
        .align(Sides::default(), 0)?;
    Ok(differences.alignment)
}
