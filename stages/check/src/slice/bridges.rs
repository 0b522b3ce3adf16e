//! Where the way back from the symptom is too long to record or to follow, starts again where the
//! runs first differ. Only a rerun can then join the two parts.

use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::points::Role;
use whybroke_schemas::trace::dependences::{Dependence, Node, Operation, Position};
use whybroke_schemas::trace::watches::Watch;

use super::{Member, Part, Slice};
use crate::compare::Contrast;
use crate::runs::{Handle, Runs};

/// So many of a stream's first differences show what the change leads to.
const FIRST_DIFFERENCES: usize = 24;
/// The most nodes of one statement that are searched.
const REACH: usize = 64;

impl Runs<'_> {
    /// For each stream whose first differences come from changed code, the slice of those.
    pub(crate) fn heads(&self) -> Vec<Slice> {
        let heads = self.alignments.iter().filter_map(|(streams, alignment)| {
            let plain = alignment.differences.iter().filter(|it| it.contrast == Contrast::Plain);
            let node = |event, variable| {
                self.value_node(Side::Bad, (Position { stream: streams.bad, event }, variable))
            };
            let first = Vec::from_iter(
                plain.filter_map(|it| node(it.event, it.variable)).take(FIRST_DIFFERENCES),
            );
            first.iter().rev().map(|&it| self.slice_from(it)).find(|it| it.is_rooted)
        });
        heads.collect()
    }

    /// What to watch in each run, to find the origin of the value at which a slice is cut.
    pub(crate) fn watches(&self, slice: &Slice) -> Sides<Option<Watch>> {
        let last = slice.members.iter().rfind(|it| it.part == Part::Trunk && slice.is_cut);
        Sides::from_fn(|side| {
            let Member { handle, node, .. } = last?;
            self.watch(if handle.side == side { *handle } else { self.partner(handle.side, node)? })
        })
    }

    /// `None` unless the node reads memory that was written before its window.
    pub(crate) fn watch(&self, read: Handle) -> Option<Watch> {
        let (all, run) = (&self.inherited[read.side], self.traced[read.side].run());
        let cell = all[all.binary_search_by_key(&read.id, |it| it.node).ok()?].cell;
        let stream = self.node(read)?.position.stream;
        let before = run.window(stream).filter(|it| it.follows_gap())?.first_epoch;
        Some(Watch { thread: run.streams[stream as usize].clone(), cell, before })
    }

    /// Whether a value that differs comes from before its window.
    pub(super) fn is_inherited(&self, handle: Handle) -> bool {
        let Some(node) = self.node(handle) else { return false };
        if !self.traced[handle.side]
            .run()
            .window(node.position.stream)
            .is_some_and(|it| it.follows_gap())
        {
            return false;
        }
        let data = |node: &Node| {
            Vec::from_iter(node.inputs.iter().filter(|it| it.0 == Dependence::Data).map(|it| it.1))
        };
        let is_taken_in = self
            .variable(handle.side, &node)
            .is_some_and(|it| !matches!(it.role, Role::Write | Role::Test));
        let has_writer = |handle: Handle| self.node(handle).is_some_and(|it| !data(&it).is_empty());
        if is_taken_in
            && ![Some(handle), self.partner(handle.side, &node)]
                .into_iter()
                .flatten()
                .any(has_writer)
        {
            return true;
        }
        let mut open = data(&node);
        for _ in 0..REACH {
            match open.pop().map(|id| self.node(Handle { id, ..handle })) {
                Some(None) => return true,
                Some(Some(input)) if !matches!(input.operation, Operation::Value { .. }) => {
                    open.extend(data(&input))
                }
                _ => {}
            }
        }
        false
    }
}
