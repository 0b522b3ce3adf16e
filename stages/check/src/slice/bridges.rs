//! Where the way back from the symptom is too long to record or to follow, starts again where the
//! runs first differ. Only a rerun can then join the two parts.

use rustc_hash::FxHashSet;
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::Link;
use whybroke_schemas::measures::Regression;
use whybroke_schemas::points::Role;
use whybroke_schemas::trace::dependences::Dependence;
use whybroke_schemas::trace::watches::Watch;

use super::search::Search;
use super::{Member, Route};
use crate::compare::Contrast;
use crate::graph::{STATEMENT_SIZE, Vertex};
use crate::runs::Runs;

/// So many of a stream's first differences show what the change leads to.
const FIRST_DIFFERENCES: usize = 24;
const HEAD_LIMIT: usize = 3;

impl<'r> Runs<'r> {
    /// For each stream whose first differences come from changed code, the route to those.
    pub(crate) fn heads(&'r self) -> Vec<Route<'r>> {
        let head = |alignment: usize| {
            let first = self.plain_differences(alignment).take(FIRST_DIFFERENCES);
            let mut starts = Vec::from_iter(first.map(|difference| vec![difference]));
            starts.reverse();
            Search::run(&starts).routes(Link::Data).into_iter().next()
        };
        let heads = Vec::from_iter((0..self.alignments.len()).filter_map(head).take(HEAD_LIMIT));
        if heads.is_empty() { self.last_changes() } else { heads }
    }

    /// The failing run's last calls of changed code. Only the reruns can tell whether one does harm.
    fn last_changes(&'r self) -> Vec<Route<'r>> {
        let changed = self.events(Side::Bad).rev().filter(|event| event.is_changed());
        let (roots, mut calls) =
            (changed.filter_map(|own| own.vertices().next_back()), FxHashSet::default());
        let roots = roots.filter(|root| calls.insert(root.shared_call().bad)).take(HEAD_LIMIT);
        roots.map(|root| Route::default().with_root(Member::aside(root))).collect()
    }

    /// Where a slice starts if no symptom is found.
    pub(super) fn last_difference(&'r self) -> Option<Vertex<'r>> {
        // The trace of a slower test may end before the slow part.
        let is_slower = self.effects.bad.regression == Regression::Slower;
        let all =
            (0..self.alignments.len()).filter_map(|own| self.plain_differences(own).next_back());
        all.max().filter(|_| !is_slower || !self.traced.bad.run().end.truncated)
    }

    fn plain_differences(
        &'r self,
        alignment: usize,
    ) -> impl DoubleEndedIterator<Item = Vertex<'r>> {
        let plain =
            self.differences(alignment).filter(|&(_, contrast)| contrast == Contrast::Plain);
        plain.filter_map(|(cell, _)| cell.vertex())
    }
}

impl Vertex<'_> {
    /// What to watch, to find the origin of a read of memory that was written before its window.
    pub(crate) fn watch(self) -> Option<Watch> {
        let all = &self.runs.inherited[self.side];
        let cell = all[all.binary_search_by_key(&self.id, |read| read.node).ok()?].cell;
        let before = self.window().filter(|window| window.follows_gap())?.first_epoch;
        Some(Watch { thread: self.thread().to_owned(), cell, before })
    }

    /// Whether a value that differs comes from before its window.
    pub(super) fn is_inherited(self) -> bool {
        let data =
            |own: Vertex| own.input_ids().into_iter().filter(|&(kind, _)| kind == Dependence::Data);
        let has_writer = |own: Vertex| data(own).next().is_some();
        let is_taken_in = !self.is(Role::Write) && !self.is(Role::Test);
        if !self.window().is_some_and(|window| window.follows_gap()) {
            return false;
        } else if is_taken_in && !has_writer(self) && !self.partner().is_some_and(has_writer) {
            return true;
        }
        let mut open = Vec::from_iter(data(self));
        (0..STATEMENT_SIZE).any(|_| {
            let Some((_, id)) = open.pop() else { return false };
            let input = self.runs.vertex(self.side, id);
            open.extend(input.filter(|input| input.cell().is_none()).into_iter().flat_map(data));
            input.is_none()
        })
    }
}
