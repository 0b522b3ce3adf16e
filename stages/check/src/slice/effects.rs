//! Finds the places that every way from a difference to the symptom goes through.

use rustc_hash::{FxHashMap, FxHashSet};

use super::search::Search;
use crate::graph::Vertex;

/// For each vertex of a path, which starts at the symptom, whether it is such a place. `starts` are all
/// of the symptom's. What both runs do counts as one vertex.
pub(super) fn dominators<'r>(
    search: &Search<'r>,
    starts: &[Vertex<'r>],
    path: &[Vertex<'r>],
) -> Vec<bool> {
    let places = FxHashMap::from_iter((0..path.len()).rev().map(|own| (path[own].identity(), own)));
    let (mut seen, mut farthest, mut open) = (FxHashSet::default(), 0, starts.to_vec());
    let mut dominates = Vec::new();
    for (index, &vertex) in path.iter().enumerate() {
        // Follows the ways that leave the path before this vertex, to where they come back to it.
        while let Some(other) = open.pop() {
            match places.get(&other.identity()) {
                Some(&found) if found >= index => farthest = farthest.max(found),
                _ if search.has_visited(other) && seen.insert(other) => {
                    let edges = search.causes.of(other).into_iter();
                    open.extend(edges.filter(|edge| edge.assumptions == 0).map(|edge| edge.cause));
                }
                _ => {}
            }
        }
        dominates.push(farthest <= index && places[&vertex.identity()] == index);
        open.push(vertex);
    }
    fold_calls(path, &mut dominates);
    dominates
}

/// A call that is given a difference and returns one only carries it.
fn fold_calls(path: &[Vertex], dominates: &mut [bool]) {
    let (mut results, mut folded) = (FxHashMap::default(), Vec::new());
    for (index, vertex) in path.iter().enumerate().filter(|(_, own)| own.cell().is_some()) {
        let call = vertex.entry().failing_event();
        if vertex.is_exit() {
            results.entry(call).or_insert(index);
        } else if vertex.is_entry() {
            folded.extend(results.remove(&call).map(|start| start..index + 1));
        }
    }
    let mut done = path.len();
    for call in folded.into_iter().rev() {
        let start = call.start.min(done);
        dominates[start..call.end.min(done)].fill(false);
        done = start;
    }
}
