//! The points that one stream has come to, and where two windows can first be compared.

use anyhow::Result;
use rustc_hash::FxHashMap;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::points::PointKind;
use whybroke_schemas::trace::extent::Window;

use crate::compare::{Matching, Track};

/// For each event: its point, its depth, its call, and how often the stream has come to the point by then.
#[derive(Default)]
pub(crate) struct Trail {
    pub points: Vec<u32>,
    pub depths: Vec<u16>,
    /// The first event of its call.
    pub entries: Vec<u32>,
    hits: Vec<u32>,
}

impl Trail {
    pub(crate) fn read(track: Track) -> Result<Trail> {
        let (mut reader, mut trail) = (track.open()?, Trail::default());
        let mut counts = vec![0; track.points().points.len()];
        let open_calls = track.window().map_or(0, |it| it.open_calls);
        let mut entries = Vec::new();
        while reader.depth() > 0 {
            let is_entry = track.points().points[reader.point() as usize].kind == PointKind::Entry;
            entries.truncate(reader.depth() as usize - usize::from(is_entry));
            entries.resize(reader.depth() as usize, reader.index());
            trail.entries.push(entries[entries.len() - 1]);
            let count = &mut counts[reader.point() as usize];
            *count += u32::from(reader.index() >= open_calls);
            trail.points.push(reader.point());
            trail.depths.push(reader.depth().try_into().unwrap_or(u16::MAX));
            trail.hits.push(*count);
            reader.advance()?;
        }
        Ok(trail)
    }

    /// In the whole run, if that is known.
    pub(crate) fn hit(&self, window: Option<&Window>, event: u32) -> Option<u64> {
        let own = self.hits.get(event as usize).filter(|&&it| it > 0)?;
        Some(u64::from(*own) + window.map_or(0, |it| it.visits.of(self.points[event as usize])))
    }

    /// The events that lie in no call that was made within the window.
    fn outermost(&self, window: &Window) -> impl Iterator<Item = u32> {
        let mut floor = u16::MAX;
        (window.open_calls..self.depths.len() as u32).filter(move |&event| {
            floor = floor.min(self.depths[event as usize]);
            floor == self.depths[event as usize]
        })
    }
}

/// The first events of two windows that are the same visit to the same point. The search starts in
/// the call that fills most of the window, since a helper's count says little of where a run is.
pub(crate) fn meeting(
    trails: Sides<&Trail>,
    windows: Sides<&Window>,
    matching: &Matching,
) -> Option<Sides<u32>> {
    let visit = |side: Side, event: u32| {
        let trail = trails[side];
        let key = matching.key(side, trail.points[event as usize])?;
        Some((key, trail.hit(Some(windows[side]), event)?, trail.depths[event as usize]))
    };
    let good = trails.good.outermost(windows.good);
    let good =
        FxHashMap::from_iter(good.filter_map(|event| Some((visit(Side::Good, event)?, event))));
    let bad = Vec::from_iter(trails.bad.outermost(windows.bad));
    let depth = |event: &u32| trails.bad.depths[*event as usize];
    let longest = bad.chunk_by(|a, b| depth(a) == depth(b)).max_by_key(|it| it.len())?;
    let (before, from) = bad.split_at(bad.partition_point(|&it| it < longest[0]));
    from.iter()
        .chain(before)
        .find_map(|&bad| Some(Sides { bad, good: *good.get(&visit(Side::Bad, bad)?)? }))
}
