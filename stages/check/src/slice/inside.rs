//! Goes on within changed code, where there is nothing to compare: down a run's own dependences, to
//! the conditions and the inputs that have decided.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::Link;
use whybroke_schemas::points::{Role, Variable};
use whybroke_schemas::trace::dependences::{Dependence, NONE, Node, Operation};

use super::{Part, Slice};
use crate::runs::{Handle, Runs, Standing};

/// The most nodes that are followed from one place.
const REACH: usize = 200;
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
            let is_test = !matches!(node.operation, Operation::Call | Operation::Jump)
                && self.point(handle.side, node.position).is_some();
            effect = self.add(
                slice,
                Some(effect),
                handle,
                link,
                if is_test { Part::Decision } else { Part::Making },
            )?;
            if is_test {
                return Some(effect);
            }
            handle.id = node.control;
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

    fn is_new(&self, side: Side, node: &Node) -> bool {
        match self.standing(side, node) {
            Standing::Alone => true,
            Standing::Unnamed => {
                node.operation != Operation::Call || self.is_changed(side, node.position)
            }
            Standing::Agrees | Standing::Differs(_) => false,
        }
    }

    /// Where the passing run's write is missing from the failing run, adds the write that stands
    /// in its place.
    pub(super) fn add_stale_write(&self, slice: &mut Slice, reader: Option<usize>) {
        let Some(reader) = reader else { return };
        let is_omitted = |it: &super::Member| {
            it.effect == Some(reader)
                && it.handle.side == Side::Good
                && it.standing == Standing::Alone
                && it.part == Part::Trunk
        };
        let own = self.in_failing_run(slice.members[reader].handle).and_then(|it| self.node(it));
        let write = own.and_then(|it| {
            it.inputs
                .iter()
                .find(|it| it.0 == Dependence::Data)
                .map(|it| Handle { side: Side::Bad, id: it.1 })
        });
        if let Some(write) = write.filter(|&it| {
            slice.members[reader..].iter().any(is_omitted) && self.is_lasting_write(it)
        }) {
            self.add(slice, Some(reader), write, Link::Data, Part::Origin);
        }
    }

    /// If the failing run's changed code goes by a stored value, and the passing run by something
    /// newer, then the stored value is stale. Both runs have both writes.
    pub(super) fn add_origins(&self, slice: &mut Slice, start: Option<usize>) {
        let Some(own) = start.and_then(|it| self.in_failing_run(slice.members[it].handle)) else {
            return;
        };
        let other = self.node(own).and_then(|it| self.partner(Side::Bad, &it));
        let (Some(stored), Some(newer)) =
            (self.latest_origin(own, false), other.and_then(|it| self.latest_origin(it, true)))
        else {
            return;
        };
        if self.in_failing_run(newer).is_some_and(|it| it.id > stored.id)
            && self.latest_origin(own, true) < self.in_failing_run(newer)
        {
            self.add(slice, start, stored, Link::Data, Part::Origin);
            self.add(slice, start, newer, Link::Omitted, Part::Origin);
        }
    }

    /// The latest write that both runs make, among those that a value comes from through code of its
    /// own run; by data alone, or in any way.
    fn latest_origin(&self, start: Handle, follows_all: bool) -> Option<Handle> {
        let (mut open, mut seen, mut latest) =
            (VecDeque::from([start]), FxHashSet::default(), None);
        while let Some(node) =
            open.pop_front().filter(|_| seen.len() < REACH).and_then(|it| self.node(it))
        {
            let inputs = node
                .inputs
                .iter()
                .filter(|it| follows_all || it.0 == Dependence::Data)
                .map(|it| it.1);
            for id in
                inputs.chain(follows_all.then_some(node.control)).filter(|&it| seen.insert(it))
            {
                let input = Handle { id, ..start };
                match self.node(input) {
                    _ if self.is_lasting_write(input) => latest = latest.max(Some(input)),
                    Some(node)
                        if self.is_new(start.side, &node)
                            || self.is_changed(start.side, node.position)
                            || matches!(self.standing(start.side, &node), Standing::Differs(_)) =>
                    {
                        open.push_back(input)
                    }
                    _ => {}
                }
            }
        }
        latest
    }

    /// Whether both runs write the same there, and to more than a plain variable.
    fn is_lasting_write(&self, handle: Handle) -> bool {
        let is_it =
            |it: &Variable| it.role == Role::Write && it.name.contains(['>', '.', '[', '*']);
        self.node(handle).is_some_and(|node| {
            self.standing(handle.side, &node) == Standing::Agrees
                && self.variable(handle.side, &node).is_some_and(is_it)
        })
    }

    pub(crate) fn in_failing_run(&self, handle: Handle) -> Option<Handle> {
        if handle.side == Side::Bad {
            Some(handle)
        } else {
            self.partner(Side::Good, &self.node(handle)?)
        }
    }
}
