//! What the harm depends on in both runs, also in other calls and through values on which they agree.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::causes::Causes;
use crate::graph::Vertex;

/// How many statements back the grounds go. Further back, nearly all that has run is one.
const DISTANCE_LIMIT: u32 = 8;
/// A library call or a long loop may have that many within one statement.
const VERTEX_LIMIT: usize = 20_000;

impl<'r> Causes<'r> {
    /// Nearest first. The test that lets a statement run is as near as the one that makes its operand.
    pub(super) fn grounds(&self, harm: impl Iterator<Item = Vertex<'r>>) -> Vec<Vertex<'r>> {
        let statement = |own: Vertex<'r>| (own.entry(), own.line());
        let (mut order, mut found) = (0_usize.., IndexSet::<_, FxBuildHasher>::default());
        let mut open = BinaryHeap::from_iter(harm.map(|own| Reverse((0, order.next(), own))));
        while let Some(Reverse((distance, _, effect))) = open.pop() {
            if distance > DISTANCE_LIMIT || found.len() == VERTEX_LIMIT {
                break;
            } else if !found.insert(effect) {
                continue;
            }
            let compared = self.of(effect).into_iter().map(|edge| edge.cause);
            for cause in effect.edges().map(|(cause, _)| cause).chain(compared) {
                let is_apart = cause.side == effect.side && statement(cause) != statement(effect);
                open.push(Reverse((distance + u32::from(is_apart), order.next(), cause)));
            }
        }
        found.into_iter().collect()
    }
}
