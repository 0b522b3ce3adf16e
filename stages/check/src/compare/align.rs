//! Walks two runs in step, and finds the way back into step after each divergence.

use anyhow::Result;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::points::{PointKind, Points};
use whybroke_schemas::trace::StreamReader;

use super::Matching;
use super::differences::Differences;
use super::joins::Joins;

pub(super) fn align(
    mut readers: Sides<StreamReader>,
    points: &Points,
    matching: &Matching,
    joins: &mut Joins,
    differences: &mut Differences,
) -> Result<()> {
    let key = |side, reader: &StreamReader| matching.key(side, reader.point());
    let is_entry = |key: Option<u32>| {
        key.is_some_and(|it| points.points[it as usize].kind == PointKind::Entry)
    };
    loop {
        let depths = Sides::from_fn(|side| readers[side].depth());
        let depth = depths.bad.max(depths.good);
        if depth == 0 {
            return Ok(());
        }
        let keys = Sides::from_fn(|side| key(side, &readers[side]));
        // The deeper run goes first, and then one that stands on code of its own.
        let alone = [Side::Bad, Side::Good].into_iter().find(|&side| {
            depths[side] > depths[side.other()] || (depths[side] == depth && keys[side].is_none())
        });
        match (alone, keys.bad.zip(keys.good)) {
            (None, Some((bad, good))) if bad == good => {
                differences.aligned(&readers);
                readers.bad.advance()?;
                readers.good.advance()?;
            }
            (None, Some((bad, good))) => {
                differences.parted(&readers);
                let entering = Sides::from_fn(|side| is_entry(keys[side]));
                let join = joins.of(bad, good).filter(|_| !entering.bad && !entering.good);
                // A run that starts a new call waits for the other to end its last.
                for side in
                    Side::BOTH.into_iter().filter(|&it| !entering[it] || entering[it.other()])
                {
                    let start = readers[side].index();
                    while readers[side].depth() >= depth {
                        let here =
                            key(side, &readers[side]).filter(|_| readers[side].depth() == depth);
                        if here.is_some()
                            && (here == join || (is_entry(here) && readers[side].index() > start))
                        {
                            break;
                        }
                        differences.skipped(side, &readers);
                        readers[side].advance()?;
                    }
                }
            }
            (side, _) => {
                let side = side.unwrap_or(Side::Bad);
                differences.skipped(side, &readers);
                readers[side].advance()?;
            }
        }
    }
}
