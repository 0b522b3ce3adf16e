//! Goes on within changed code, where there is nothing to compare: down a run's own dependences, to
//! the conditions and the inputs that have decided.

use std::iter::successors;

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::Link;
use whybroke_schemas::trace::dependences::{Dependence, NONE, Node, Operation};

use super::hop::Path;
use super::{Part, Slice};
use crate::compare::Contrast;
use crate::runs::{Handle, Runs, Standing};

/// The most nodes that are followed from one place.
const REACH: usize = 200;
/// The same across a rewrite, where each value is copied through many calls.
const REWRITE_REACH: usize = 2000;
/// How many of the branches that lead to where a run was stopped are searched for its loop.
const ROUNDS: usize = 100_000;
/// How often the walk turns from a value to the operands of the branch that decided on it.
const TURNS: usize = 2;

impl Runs<'_> {
    /// Only the `main` way into changed code gets its decisions.
    pub(super) fn go_inside(&self, slice: &mut Slice, start: usize, is_main: bool) {
        let (side, mut current) = (slice.members[start].handle.side, start);
        let (mut seen, mut pending, mut turns) = (FxHashSet::default(), None, 0);
        for _ in 0..REACH {
            let node = slice.members[current].node.clone();
            let omitted = node
                .inputs
                .iter()
                .filter(|it| it.0 == Dependence::Omitted)
                .map(|it| (it.1, Link::Omitted));
            for (id, link) in [(node.control, Link::Control)]
                .into_iter()
                .chain(omitted)
                .filter(|_| is_main || side == Side::Bad)
            {
                if seen.insert(id) {
                    pending =
                        self.add_decision(slice, current, Handle { side, id }, link).or(pending);
                }
            }
            let made = self.making(side, &node).filter(|it| seen.insert(it.id));
            current = match (
                made.and_then(|it| self.add(slice, Some(current), it, Link::Data, Part::Making)),
                pending,
            ) {
                (Some(next), _) => next,
                (None, Some(decision)) if turns < TURNS && side == Side::Bad => {
                    (pending, turns) = (None, turns + 1);
                    decision
                }
                _ => break,
            };
        }
    }

    /// A rewrite may keep the line that goes wrong, far from where its result comes out. Follows a
    /// difference back through what only the failing run does, to another in a changed function.
    pub(super) fn across_rewrite(&self, start: Handle, dead: &FxHashSet<Handle>) -> Option<Path> {
        let mut reached = IndexMap::from([(self.in_failing_run(start)?, (0, Link::Data))]);
        for index in 0..REWRITE_REACH {
            let handle = *reached.get_index(index)?.0;
            let Some(node) = self.node(handle).filter(|_| !dead.contains(&handle)) else {
                continue;
            };
            let standing = self.standing(Side::Bad, &node);
            let is_inside = self.is_in_changed_function(Side::Bad, node.position);
            if index > 0 && is_inside && standing == Standing::Differs(Contrast::Plain) {
                let back = successors(Some(index), |&it| (it > 0).then(|| reached[it].0));
                let steps = back.filter_map(|it| reached.get_index(it));
                let mut path = Vec::from_iter(steps.map(|(&handle, it)| (handle, it.1)));
                path.reverse();
                return Some(path);
            }
            let data = node.inputs.iter().filter(|it| it.0 == Dependence::Data);
            let control = (is_inside && standing == Standing::Alone).then_some(node.control);
            let causes =
                data.map(|it| (it.1, Link::Data)).chain(control.map(|it| (it, Link::Control)));
            for (id, link) in causes.filter(|_| standing != Standing::Agrees) {
                reached.entry(Handle { id, ..handle }).or_insert((index, link));
            }
        }
        None
    }

    /// For a run that was stopped: the test that has kept it going most often, and what its operands
    /// have last come from.
    pub(super) fn add_loop(&self, slice: &mut Slice, halt: Handle) -> Option<()> {
        let control = |(handle, node): &(Handle, Node)| {
            let handle = Handle { id: node.control, ..*handle };
            Some((handle, self.node(handle)?))
        };
        let mut tests = FxHashMap::<Option<u32>, (usize, Handle)>::default();
        let last = self.node(halt)?;
        // The last event may be cut short.
        let whole = successors(Some((halt, last.clone())), control)
            .filter(|it| it.1.position != last.position);
        for (handle, node) in whole.take(ROUNDS) {
            if matches!(node.operation, Operation::Value { .. } | Operation::Branch) {
                tests.entry(self.point_at(halt.side, node.position)).or_insert((0, handle)).0 += 1;
            }
        }
        // Of tests that repeat alike, the loop's own is best, and else the outermost.
        let most = tests.values().map(|it| it.0).max().filter(|&it| it > 2)?;
        let is_loop = |test: Handle| {
            self.node(test)
                .and_then(|it| self.clause(test.side, &it)?.guard.as_ref())
                .is_some_and(|it| it.is_loop)
        };
        let test = tests
            .into_values()
            .filter(|it| it.0 + 2 >= most)
            .map(|it| it.1)
            .min_by_key(|&it| (!is_loop(it), it))?;
        let added = self.add(slice, None, test, Link::Control, Part::Loop)?;
        self.go_inside(slice, added, true);
        Some(())
    }

    /// Climbs from a node's control to the test that has decided, if the other run lacks that.
    fn add_decision(
        &self,
        slice: &mut Slice,
        mut effect: usize,
        mut handle: Handle,
        link: Link,
    ) -> Option<usize> {
        loop {
            let node = self.node(handle).filter(|it| self.is_new(handle.side, it))?;
            let is_test = matches!(node.operation, Operation::Value { .. } | Operation::Branch);
            effect = self.add(
                slice,
                Some(effect),
                handle,
                link,
                if is_test { Part::Decision } else { Part::Making },
            )?;
            if is_test {
                self.add_earlier_clauses(slice, effect);
                return Some(effect);
            }
            handle.id = node.control;
        }
    }

    /// Those of the same condition, which have led to this one.
    fn add_earlier_clauses(&self, slice: &mut Slice, last: usize) -> Option<()> {
        let side = slice.members[last].handle.side;
        let condition = |node: &Node| {
            let clause = self.clause(side, node)?;
            Some((
                self.depth(side, node.position),
                clause.guard.as_ref()?,
                (clause.line, clause.column),
            ))
        };
        let mut effect = last;
        loop {
            let handle = Handle { side, id: slice.members[effect].node.control };
            let (own, earlier) =
                (condition(&slice.members[effect].node)?, condition(&self.node(handle)?)?);
            ((own.0, own.1) == (earlier.0, earlier.1) && earlier.2 < own.2).then_some(())?;
            effect = self.add(slice, Some(effect), handle, Link::Control, Part::Decision)?;
        }
    }

    /// The input that was made last, of those that the other run does not have alike.
    fn making(&self, side: Side, node: &Node) -> Option<Handle> {
        let made = |input: &Node| {
            input
                .inputs
                .iter()
                .filter(|it| it.0 == Dependence::Data)
                .map(|it| it.1)
                .max()
                .unwrap_or(NONE)
        };
        let data = node
            .inputs
            .iter()
            .filter(|it| it.0 == Dependence::Data)
            .map(|&(_, id)| Handle { side, id });
        let own =
            data.filter_map(|it| Some((it, self.node(it)?))).filter(|it| self.is_new(side, &it.1));
        own.max_by_key(|it| made(&it.1)).map(|it| it.0)
    }

    pub(super) fn is_new(&self, side: Side, node: &Node) -> bool {
        match self.standing(side, node) {
            Standing::Alone => true,
            Standing::Unnamed => {
                node.operation != Operation::Call || self.is_changed(side, node.position)
            }
            Standing::Agrees => false,
            Standing::Differs(contrast) => {
                matches!(contrast, Contrast::Text(_) | Contrast::Address)
            }
        }
    }
}
