//! Where the way back from the symptom is too long to record or to follow, starts again where the
//! runs first differ. Only a rerun can then join the two parts.

use rustc_hash::FxHashSet;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::measures::Regression;
use whybroke_schemas::points::Role;
use whybroke_schemas::trace::dependences::{Dependence, Operation, Position};
use whybroke_schemas::trace::watches::Watch;

use super::Route;
use super::graph::{Graph, STATEMENT_SIZE, Vertex};
use super::search::Search;
use crate::compare::{Contrast, Difference};
use crate::runs::{Handle, Runs};

/// So many of a stream's first differences show what the change leads to.
const FIRST_DIFFERENCES: usize = 24;
const HEAD_LIMIT: usize = 3;

impl Runs<'_> {
    /// For each stream whose first differences come from changed code, the route to those.
    pub(crate) fn heads(&self) -> Vec<Route> {
        let graph = Graph::new(self);
        let head = |index: usize| {
            let first = Vec::from_iter(self.plain_differences(index).take(FIRST_DIFFERENCES));
            let starts = Vec::from_iter(first.into_iter().rev().map(|own| vec![own]));
            Search::run(&graph, &starts).routes(&starts).into_iter().next()
        };
        let heads = Vec::from_iter((0..self.alignments.len()).filter_map(head).take(HEAD_LIMIT));
        if heads.is_empty() { self.last_changes() } else { heads }
    }

    /// The failing run's last calls of changed code. Only the reruns can tell whether one does harm.
    fn last_changes(&self) -> Vec<Route> {
        let streams =
            (0..self.trails.bad.len()).rev().map(|own| (own as u32, &self.trails.bad[own]));
        let events = streams.flat_map(|(stream, trail)| {
            (0..trail.points.len() as u32).rev().map(move |event| Position { stream, event })
        });
        let mut calls = FxHashSet::default();
        let roots = events.filter(|&event| self.is_changed(Side::Bad, event)).filter_map(|event| {
            let &(_, id) = self.graphs.bad.values_at(event).last()?;
            self.vertex(Handle { side: Side::Bad, id })
                .filter(|_| calls.insert(self.shared_call(Side::Bad, event).bad))
        });
        roots.take(HEAD_LIMIT).map(|root| Route::aside(self, root)).collect()
    }

    /// Where a slice starts if no symptom is found.
    pub(super) fn last_difference(&self) -> Option<Handle> {
        // The trace of a slower test may end before the slow part.
        let is_slower = self.effects.bad.regression == Regression::Slower;
        let all =
            (0..self.alignments.len()).filter_map(|own| self.plain_differences(own).next_back());
        all.max().filter(|_| !is_slower || !self.traced.bad.run().end.truncated)
    }

    fn plain_differences(&self, alignment: usize) -> impl DoubleEndedIterator<Item = Handle> {
        let (streams, alignment) = &self.alignments[alignment];
        let plain = alignment.differences.iter().filter(|own| own.contrast == Contrast::Plain);
        plain.filter_map(|&Difference { event, variable, .. }| {
            self.value_node(Side::Bad, (Position { stream: streams.bad, event }, variable))
        })
    }

    /// What to watch in each run, to find the origin of the value at which a route is cut.
    pub(crate) fn watches(&self, tail: &Route) -> Sides<Option<Watch>> {
        Sides::from_fn(|side| {
            let Vertex { handle, node, .. } = &tail.members[tail.onset?].vertex;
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
    pub(super) fn is_inherited(&self, value: &Vertex) -> bool {
        let window = self.traced[value.side()].run().window(value.position().stream);
        if !window.is_some_and(|own| own.follows_gap()) {
            return false;
        }
        let has_writer = |own: &Vertex| own.inputs(Dependence::Data).next().is_some();
        let partner = self.partner(value.side(), &value.node).and_then(|own| self.vertex(own));
        let is_taken_in = !matches!(self.role(value), Some(Role::Write | Role::Test));
        if is_taken_in && !has_writer(value) && !partner.as_ref().is_some_and(has_writer) {
            return true;
        }
        let mut open = Vec::from_iter(value.inputs(Dependence::Data));
        for _ in 0..STATEMENT_SIZE {
            match open.pop().map(|input| self.vertex(input)) {
                Some(None) => return true,
                Some(Some(input)) if !matches!(input.node.operation, Operation::Value { .. }) => {
                    open.extend(input.inputs(Dependence::Data))
                }
                _ => {}
            }
        }
        false
    }
}
