//! Where two runs that have parted within a call come together again.
//!
//! That is the nearest point through which all ways from both to the exit lead. The ways are those
//! that either run took, which covers jump tables, both versions of a function, and optimised code.

use anyhow::Result;
use petgraph::algo::dominators::{Dominators, simple_fast};
use petgraph::graphmap::DiGraphMap;
use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::points::{PointKind, Points};

use super::rewrites::Notes;
use super::{Matching, Track};

const RETURNS: u32 = u32::MAX;
/// By an exception, a `longjmp` or the end of the run.
const IS_LEFT: u32 = u32::MAX - 1;

pub(super) struct Joins<'j> {
    points: &'j Points,
    /// For each function, the steps from one point to the next.
    steps: FxHashMap<u32, FxHashSet<(u32, u32)>>,
    /// For each function that was asked about: without the calls that were left, and with them.
    trees: FxHashMap<u32, [Dominators<u32>; 2]>,
    known: FxHashMap<(u32, u32), Option<u32>>,
}

impl<'j> Joins<'j> {
    /// Also takes `notes` on the way.
    pub(super) fn learn(
        tracks: Sides<Track<'j>>,
        matching: &Matching,
        notes: &mut Sides<Notes>,
    ) -> Result<Joins<'j>> {
        let points = tracks.bad.points();
        let function = |key: u32| points.points[key as usize].function;
        let mut steps: FxHashMap<u32, FxHashSet<(u32, u32)>> = FxHashMap::default();
        // Most steps repeat one of the last two from their point.
        let mut recent = vec![[0; 2]; points.points.len()];
        let mut step = |from: u32, to: u32| {
            let recent = &mut recent[from as usize];
            if !recent.contains(&to) {
                *recent = [to, recent[0]];
                let stays = to >= IS_LEFT || function(to) == function(from);
                steps
                    .entry(function(from))
                    .or_default()
                    .insert((from, if stays { to } else { RETURNS }));
            }
        };
        for side in Side::BOTH {
            let (mut reader, own) = (tracks[side].open()?, &tracks[side].points().points);
            // The last common point of each open call.
            let mut calls: Vec<Option<u32>> = Vec::new();
            let changed = &matching.changed_functions[side];
            loop {
                let depth = reader.depth() as usize;
                let kind =
                    own.get(reader.point() as usize).map(|it| &it.kind).filter(|_| depth > 0);
                while calls.len() > depth - usize::from(kind == Some(&PointKind::Entry)) {
                    calls.pop().flatten().into_iter().for_each(|last| step(last, IS_LEFT));
                }
                notes[side].leave(calls.len(), reader.index());
                if depth == 0 {
                    break;
                }
                calls.resize(depth, None);
                let (key, function) =
                    (matching.key(side, reader.point()), own[reader.point() as usize].function);
                notes[side].see(reader.index(), depth as u32, key, changed[function as usize]);
                if let Some(key) = key {
                    calls[depth - 1].replace(key).into_iter().for_each(|last| step(last, key));
                }
                if kind == Some(&PointKind::Exit) {
                    calls.pop().flatten().into_iter().for_each(|last| step(last, RETURNS));
                }
                reader.advance()?;
            }
        }
        Ok(Joins { points, steps, trees: FxHashMap::default(), known: FxHashMap::default() })
    }

    /// `None` when the runs meet only after the call.
    pub(super) fn of(&mut self, one: u32, other: u32) -> Option<u32> {
        let Joins { points, steps, trees, known } = self;
        *known.entry((one, other)).or_insert_with(|| {
            let function = points.points[one as usize].function;
            let trees = trees.entry(function).or_insert_with(|| {
                // A way that ends in an error must not keep the usual ways apart.
                [false, true].map(|with_left| {
                    let steps = steps.get(&function).into_iter().flatten();
                    let mut backward =
                        DiGraphMap::<u32, ()>::from_edges(steps.map(|it| (it.1, it.0)));
                    backward.add_node(RETURNS);
                    if with_left {
                        backward.add_edge(RETURNS, IS_LEFT, ());
                    }
                    simple_fast(&backward, RETURNS)
                })
            });
            let meeting = |tree: &Dominators<u32>| {
                let ahead: FxHashSet<u32> = tree.dominators(one)?.collect();
                tree.dominators(other)?.find(|it| ahead.contains(it))
            };
            trees.iter().find_map(meeting).filter(|&join| join < IS_LEFT)
        })
    }
}
