//! Finds the places that every way from a difference to the symptom goes through.

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::points::PointKind;

use super::graph::Vertex;
use super::search::Search;
use crate::runs::Handle;

/// For each vertex of a path, which starts at the symptom, whether it is such a place. `starts` are all
/// of the symptom's nodes. What both runs do counts as one vertex.
pub(super) fn dominators(search: &Search, starts: &[Handle], path: &[Vertex]) -> Vec<bool> {
    let (graph, mut places) = (search.graph, FxHashMap::default());
    let place = |vertex: &Vertex| graph.runs.identity(vertex);
    for (index, vertex) in path.iter().enumerate() {
        places.entry(place(vertex)).or_insert(index);
    }
    let (mut seen, mut farthest, mut open) = (FxHashSet::default(), 0, starts.to_vec());
    let mut dominates = Vec::new();
    for (index, vertex) in path.iter().enumerate() {
        // Follows the ways that leave the path before this vertex, to where they come back to it.
        while let Some(handle) = open.pop() {
            let Some(other) = graph.runs.vertex(handle) else { continue };
            match places.get(&place(&other)) {
                Some(&found) if found >= index => farthest = farthest.max(found),
                _ if search.visits.contains_key(&handle) && seen.insert(handle) => {
                    let edges =
                        graph.causes(&other).into_iter().filter(|edge| edge.assumptions == 0);
                    open.extend(edges.map(|edge| edge.cause.handle));
                }
                _ => {}
            }
        }
        dominates.push(farthest <= index && places[&place(vertex)] == index);
        open.push(vertex.handle);
    }
    fold_calls(search, path, &mut dominates);
    dominates
}

/// A call that is given a difference and returns one only carries it.
fn fold_calls(search: &Search, path: &[Vertex], dominates: &mut [bool]) {
    let (runs, mut results) = (search.graph.runs, FxHashMap::default());
    let mut folded = Vec::new();
    for (index, vertex) in path.iter().enumerate().filter(|(_, own)| own.cell().is_some()) {
        let (side, position) = (vertex.side(), vertex.position());
        let call = runs.failing_position(side, runs.entry(side, position));
        match runs.point(side, position).map(|point| &point.kind) {
            Some(PointKind::Exit) => _ = results.entry(call).or_insert(index),
            Some(PointKind::Entry) => {
                folded.extend(results.remove(&call).map(|start| start..index + 1))
            }
            _ => {}
        }
    }
    let mut done = path.len();
    for call in folded.into_iter().rev() {
        let start = call.start.min(done);
        dominates[start..call.end.min(done)].fill(false);
        done = start;
    }
}
