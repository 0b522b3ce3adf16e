//! Adds the writes that both runs make, and that matter all the same: a value that has gone stale,
//! the later write that has left it so, and the source of an operand that crashes.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::Link;
use whybroke_schemas::points::Role;
use whybroke_schemas::trace::dependences::{Dependence, Node, NodeId, Operation, Position};

use super::hop::Path;
use super::{Member, Part, Slice};
use crate::runs::{Handle, Runs, Standing};

/// The most nodes that are followed from one place.
const REACH: usize = 200;
/// How many events past a branch the passing run's own reads are looked at.
const ONWARD: u32 = 6;

impl Runs<'_> {
    /// The way from a value to its write, if only the failing run makes that at that time. With no
    /// changed code to end at, as when constructors run in another order, a slice ends there.
    pub(super) fn lone_write(&self, read: Handle) -> Option<Path> {
        let own = self.node(self.in_failing_run(read)?)?;
        let write = Handle { side: Side::Bad, id: data(&own).max()? };
        let node = self.node(write).filter(|it| self.standing(Side::Bad, it) == Standing::Alone)?;
        (self.variable(Side::Bad, &node)?.role == Role::Write)
            .then(|| vec![(read, Link::Data), (write, Link::Data)])
    }

    /// Where the passing run's write is missing from the failing run, adds the write that stands
    /// in its place.
    pub(super) fn add_stale_write(
        &self,
        slice: &mut Slice,
        reader: Option<usize>,
    ) -> Option<usize> {
        let is_omitted = |it: &Member| {
            it.effect == reader
                && it.handle.side == Side::Good
                && it.standing == Standing::Alone
                && it.part == Part::Trunk
        };
        let read = self.node(self.in_failing_run(slice.members[reader?].handle)?)?;
        let write = Handle { side: Side::Bad, id: data(&read).next()? };
        (slice.members[reader?..].iter().any(is_omitted)
            && self.is_stored(write, &read)
            && self.is_field(write))
        .then(|| self.add(slice, reader, write, Link::Data, Part::Origin))?
    }

    /// If the failing run's changed code goes by a stored value, and the passing run by something
    /// newer, then the stored value is stale.
    pub(super) fn add_origins(&self, slice: &mut Slice, start: Option<usize>) -> Option<usize> {
        let own = self.in_failing_run(slice.members[start?].handle)?;
        let other = self.partner(Side::Bad, &self.node(own)?)?;
        let (stored, newer) = (
            self.latest_origin(own, false).filter(|&it| self.is_field(it))?,
            self.latest_origin(other, true)?,
        );
        (self.latest_origin(own, true).max(Some(stored)) < self.in_failing_run(newer))
            .then_some(())?;
        self.add(slice, start, stored, Link::Data, Part::Origin);
        self.add(slice, start, newer, Link::Omitted, Part::Origin)
    }

    /// A field that changed code has written leads the failing run another way. If the passing run
    /// goes on to read a field of the same object that was written since, that write has left the
    /// first field as it was.
    pub(super) fn add_neighbour(&self, slice: &mut Slice, reader: Option<usize>) -> Option<usize> {
        let member = &slice.members[reader?];
        let read = self.node(self.in_failing_run(member.handle)?)?;
        let (written, (object, _)) =
            (data(&read).next()?, self.variable(Side::Bad, &read)?.name.rsplit_once(['>', '.'])?);
        let start = self.aligned(Side::Bad, read.position)?.good;
        let events = (1..=ONWARD).map(|it| Position { event: start.event + it, ..start });
        let events = events.take_while(|&it| {
            self.aligned(Side::Good, it).is_none()
                && self.depth(Side::Good, it) == self.depth(Side::Good, start)
        });
        let reads = events
            .flat_map(|it| self.graphs.good.values_at(it))
            .filter_map(|(_, id)| self.node(Handle { side: Side::Good, id }));
        let is_neighbour = |it: &Node| {
            self.variable(Side::Good, it).is_some_and(|it| {
                it.role == Role::Read
                    && it.name.rsplit_once(['>', '.']).is_some_and(|it| it.0 == object)
            })
        };
        let writer = |it: Node| {
            Some(Handle { side: Side::Good, id: data(&it).next()? })
                .filter(|&write| self.is_stored(write, &it))
        };
        let newer = reads
            .filter(is_neighbour)
            .filter_map(writer)
            .find(|&it| self.in_failing_run(it).is_some_and(|it| it.id > written))?;
        let added = self.add(slice, reader, newer, Link::Omitted, Part::Origin)?;
        let control = |it: &Handle| Some(Handle { id: self.node(*it)?.control, ..*it });
        let mut controls = std::iter::successors(self.in_failing_run(newer), control)
            .take(REACH)
            .take_while(|it| it.id > written);
        let jump =
            controls.find(|&it| self.node(it).is_some_and(|it| it.operation == Operation::Jump))?;
        self.add(slice, Some(added), jump, Link::Control, Part::Making)
    }

    /// Follows each operand of a crash back, for as long as it comes from one value alone.
    pub(super) fn add_operand_sources(&self, slice: &mut Slice, crash: Handle) {
        let function = |node: &Node| self.point(Side::Bad, node.position).map(|it| it.function);
        let own = self.node(crash).and_then(|it| function(&it));
        let (mut open, start) = (vec![(None, crash, Link::Data, false)], slice.members.len());
        while let Some((effect, handle, link, is_operand)) =
            open.pop().filter(|_| slice.members.len() < start + REACH)
        {
            // The characters that a library was reading are no operands of the statement.
            let is_elsewhere = self.node(handle).is_some_and(|it| {
                !is_operand && self.variable(Side::Bad, &it).is_some() && function(&it) != own
            });
            let Some(added) = (!is_elsewhere)
                .then(|| self.add(slice, effect, handle, link, Part::Operand))
                .flatten()
            else {
                continue;
            };
            let node = &slice.members[added].node;
            let is_operand = is_operand || self.variable(Side::Bad, node).is_some();
            let inputs = Vec::from_iter(
                node.inputs.iter().filter(|it| it.0 == Dependence::Data || !is_operand),
            );
            for &&(kind, id) in inputs.iter().filter(|_| !is_operand || inputs.len() == 1) {
                let link = if kind == Dependence::Data { Link::Data } else { Link::Address };
                open.insert(0, (Some(added), Handle { id, ..handle }, link, is_operand));
            }
        }
    }

    /// The latest write that both runs make, among those that a value comes from through code of its
    /// own run; by data alone, or in any way. Data may also start at a field that changed code keeps.
    fn latest_origin(&self, start: Handle, follows_all: bool) -> Option<Handle> {
        let first = self.node(start)?;
        let (mut open, mut seen, mut latest) =
            (VecDeque::from([(first.clone(), first)]), FxHashSet::default(), None);
        while let Some((node, reader)) = open.pop_front().filter(|_| seen.len() < REACH) {
            let inputs = node
                .inputs
                .iter()
                .filter(|it| follows_all || it.0 == Dependence::Data)
                .map(|it| it.1);
            for id in
                inputs.chain(follows_all.then_some(node.control)).filter(|&it| seen.insert(it))
            {
                let handle = Handle { id, ..start };
                let Some(input) = self.node(handle) else { continue };
                let is_own = self.is_new(start.side, &input)
                    || self.is_changed(start.side, input.position)
                    || matches!(self.standing(start.side, &input), Standing::Differs(_));
                let is_source = !follows_all && self.writes_new_field(start.side, &input);
                if is_source || self.is_stored(handle, &reader) {
                    latest = latest.max(Some(handle));
                } else if is_own {
                    let reader = if self.variable(start.side, &input).is_some() {
                        input.clone()
                    } else {
                        reader.clone()
                    };
                    open.push_back((input, reader));
                }
            }
        }
        latest
    }

    /// Whether both runs write the same there, in another function than the one that reads it.
    fn is_stored(&self, write: Handle, reader: &Node) -> bool {
        let function = |node: &Node| self.point(write.side, node.position).map(|it| it.function);
        self.node(write).is_some_and(|node| {
            self.standing(write.side, &node) == Standing::Agrees
                && self.variable(write.side, &node).is_some_and(|it| it.role == Role::Write)
                && function(&node) != function(reader)
        })
    }

    fn writes_new_field(&self, side: Side, node: &Node) -> bool {
        let variable = self.variable(side, node).filter(|_| self.is_changed(side, node.position));
        variable.is_some_and(|it| it.role == Role::Write && it.name.contains(['>', '.']))
    }

    /// Whether it has a name of its own, unlike an element or what a pointer leads to.
    fn is_field(&self, write: Handle) -> bool {
        let name =
            self.node(write).and_then(|it| self.variable(write.side, &it)).map(|it| &it.name);
        name.is_some_and(|it| !it.starts_with('*') && !it.ends_with(']'))
    }

    pub(super) fn in_failing_run(&self, handle: Handle) -> Option<Handle> {
        if handle.side == Side::Bad {
            Some(handle)
        } else {
            self.partner(Side::Good, &self.node(handle)?)
        }
    }
}

fn data(node: &Node) -> impl Iterator<Item = NodeId> {
    node.inputs.iter().filter(|it| it.0 == Dependence::Data).map(|it| it.1)
}
