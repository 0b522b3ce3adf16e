//! A variable of an event: its value, its counterpart, and who has last written it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;
use std::rc::Rc;

use anyhow::Result;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::evidence::Write;
use whybroke_schemas::points::{Role, Value, Variable};
use whybroke_schemas::spellings::Clause;
use whybroke_schemas::trace::dependences::{Operation, Position};

use super::{Event, STATEMENT_SIZE, Vertex};
use crate::compare::{Contrast, Difference};
use crate::runs::Runs;

/// So many events before a wanted one are fetched with it, since its operands mostly lie there.
const NEIGHBOURS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Cell<'r> {
    pub event: Event<'r>,
    /// Among the variables of the event's point.
    pub index: u16,
}

#[derive(Default)]
pub(crate) struct ValueCache {
    fetched: RefCell<Sides<BTreeMap<Position, Rc<[Value]>>>>,
    missed: RefCell<Sides<BTreeSet<Position>>>,
}

impl<'r> Runs<'r> {
    /// The failing run's cells that differ in one of the alignments, in their order.
    pub(crate) fn differences(
        &'r self,
        alignment: usize,
    ) -> impl DoubleEndedIterator<Item = (Cell<'r>, Contrast)> {
        let (streams, alignment) = &self.alignments[alignment];
        alignment.differences.iter().filter_map(|&Difference { event, variable, contrast }| {
            Some((
                self.event(Side::Bad, Position { stream: streams.bad, event })?.cell(variable),
                contrast,
            ))
        })
    }

    /// A trace can only be read from its start. So `work` is first done without the values that it
    /// asks for, and then again with them, until it asks for no more.
    pub(crate) fn with_values<T>(&self, work: impl Fn() -> T) -> Result<T> {
        loop {
            let (result, missed) = (work(), self.values.missed.take());
            if missed == Sides::default() {
                return Ok(result);
            }
            Side::BOTH.into_iter().try_for_each(|side| self.fetch(side, &missed[side]))?;
        }
    }

    fn fetch(&self, side: Side, events: &BTreeSet<Position>) -> Result<()> {
        let mut fetched = self.values.fetched.borrow_mut();
        for stream in Vec::from_iter(events).chunk_by(|a, b| a.stream == b.stream) {
            let mut reader = self.traced[side].track(stream[0].stream).open()?;
            for &&position in stream {
                while reader.index() < position.event {
                    reader.advance()?;
                }
                fetched[side].insert(position, reader.values().into());
            }
        }
        Ok(())
    }
}

impl<'r> Event<'r> {
    pub(crate) fn cell(self, index: u16) -> Cell<'r> {
        Cell { event: self, index }
    }

    pub(crate) fn cells(self) -> impl DoubleEndedIterator<Item = Cell<'r>> {
        (0..self.point().variables.len() as u16).map(move |index| self.cell(index))
    }

    /// Of an event of the failing run: the cells that differ from there on, in its stream.
    pub(crate) fn differences_from(self) -> impl Iterator<Item = (Cell<'r>, Contrast)> {
        let alignment = self.runs.alignment(Side::Bad, self.position.stream);
        let all = alignment.map_or(&[][..], |(_, alignment)| &alignment.differences);
        let later = all[all.partition_point(|own| own.event < self.position.event)..].iter();
        later.filter_map(move |own| Some((self.at(own.event)?.cell(own.variable), own.contrast)))
    }

    /// Only known within [`Runs::with_values`].
    pub(crate) fn values(self) -> Option<Rc<[Value]>> {
        let ValueCache { fetched, missed } = &self.runs.values;
        let found = fetched.borrow()[self.side].get(&self.position).cloned();
        if found.is_none() {
            let near = [self].into_iter().chain(self.preceding().take(NEIGHBOURS));
            for event in near.flat_map(|own| [Some(own), own.counterpart()]).flatten() {
                missed.borrow_mut()[event.side].insert(event.position);
            }
        }
        found
    }
}

impl<'r> Cell<'r> {
    pub(crate) fn variable(self) -> &'r Variable {
        &self.event.point().variables[usize::from(self.index)]
    }

    pub(crate) fn role(self) -> Role {
        self.variable().role
    }

    /// Of a test, in the words of the source.
    pub(crate) fn clause(self) -> Option<&'r Clause> {
        self.event.points().clause(self.event.point_index(), self.index)
    }

    pub(crate) fn value(self) -> Option<Value> {
        self.event.values()?.get(usize::from(self.index)).cloned()
    }

    /// `None` if its line does not use it.
    pub(crate) fn vertex(self) -> Option<Vertex<'r>> {
        self.event.vertices().find(|vertex| vertex.cell() == Some(self))
    }

    pub(crate) fn counterpart(self) -> Option<Cell<'r>> {
        let (Event { runs, side, .. }, other) = (self.event, self.event.counterpart()?);
        let point = self.event.point_index();
        Some(
            other.cell(runs.matching.variable(side, point, self.index.into(), runs.points)? as u16),
        )
    }

    /// Itself, and its counterpart.
    pub(crate) fn in_each_run(self) -> Sides<Option<Cell<'r>>> {
        Sides::of(self.event.side, Some(self), self.counterpart())
    }

    /// How it differs from its counterpart, if it does.
    pub(crate) fn contrast(self) -> Option<Contrast> {
        let failing = if self.event.is_failing() { self } else { self.counterpart()? };
        let Cell { event: Event { runs, position, .. }, index } = failing;
        runs.alignment(Side::Bad, position.stream)?.1.contrast(position.event, index)
    }

    /// Whether it has another value in a second run of the bad version.
    pub(crate) fn varies(self) -> bool {
        let contrast = self.in_each_run().bad.and_then(|Cell { event, index }| {
            event.runs.repeats.get(&event.position.stream)?.contrast(event.position.event, index)
        });
        contrast.is_some_and(|contrast| contrast != Contrast::Address)
    }

    /// The latest vertex that has made a part of a value which is read, received or returned by a call.
    pub(crate) fn writer(self) -> Option<Vertex<'r>> {
        let is_made_here = matches!(self.role(), Role::Write | Role::Test) || self.event.is_exit();
        let own = self.vertex().filter(|_| !is_made_here)?;
        if self.event.is_entry() {
            return Some(own);
        }
        // Each read of a `register` variable depends on the read before it.
        let is_read = |vertex: &Vertex| {
            let read = vertex.cell().filter(|cell| cell.role() == Role::Read);
            read.is_some_and(|cell| cell.variable().name == self.variable().name)
        };
        let is_load = |vertex: &Vertex| {
            vertex.operation == Operation::Temporary && vertex.event == self.event
        };
        let sources = successors(own.data().max(), |vertex| vertex.data().max());
        sources.skip_while(is_read).take(STATEMENT_SIZE).find(|vertex| !is_load(vertex))
    }

    /// The write that its value comes from, and the event of that statement.
    pub(crate) fn write(self) -> Option<(Write, Event<'r>)> {
        let Vertex { mut event, operation, .. } = self.writer()?;
        // A result without a name, such as a small struct, is stored before the caller has an event.
        if operation == Operation::Store && event.is_exit() {
            event = event.callers().next()?;
        }
        let is_possible = self.role() == Role::Read && operation == Operation::Opaque;
        let (moment, statement) = (event.moment()?, event.statement());
        Some((Write { moment, statement: statement.located()?, is_possible }, statement))
    }
}
