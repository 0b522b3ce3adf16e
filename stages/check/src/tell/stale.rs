//! Who last wrote the value that a run goes by, in each run. The failing run's may be the older write.

use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::facts::Link;
use whybroke_schemas::points::{PointKind, Role};
use whybroke_schemas::strands::Visibility;
use whybroke_schemas::trace::dependences::{Dependence, Position};

use super::teller::Teller;
use crate::runs::{Handle, Runs, Standing};
use crate::slice::{Part, Vertex};

/// The most nodes or events of one call that are searched for what it takes in.
const CALL_LIMIT: usize = 2000;

impl Teller<'_> {
    /// Tells the write that the first difference comes from, if the passing run has a later one.
    pub(super) fn add_stale(&mut self) -> Option<u32> {
        let (runs, onset) = (self.runs, self.route.onset?);
        let failing = runs.in_failing_run(self.vertex(onset))?;
        let reader = self.route.add(runs, Some(onset), failing, Link::Data, Part::Inner);
        let stored = self.origin(reader)?;
        let (write, root) = (self.vertex(stored), self.vertex(self.route.root?));
        let is_stale = match root.side() {
            Side::Good => {
                self.call_of(write) != self.call_of(root) && runs.time(write) <= runs.time(root)
            }
            Side::Bad => self.add_newer_write(reader, stored).is_some(),
        };
        is_stale.then(|| self.add_origin(stored, Visibility::Always))?
    }

    /// In place of a read, the passing run may go by something else that a later call has written.
    pub(super) fn add_newer_write(&mut self, reader: usize, stored: usize) -> Option<u32> {
        let (runs, reader, stored) = (self.runs, self.vertex(reader), self.vertex(stored));
        let statement = runs.statement(Side::Bad, reader.position());
        let call = runs.aligned(Side::Bad, runs.entry(Side::Bad, statement))?;
        let ends = Sides { bad: Some(reader.handle), good: runs.partner(Side::Bad, &reader.node) };
        // If only the passing run has written that very cell, the way from the change says so.
        let passing = ends.good.and_then(|own| runs.vertex(own)?.inputs(Dependence::Data).max());
        let is_omitted =
            |own: Vertex| own.standing == Standing::Alone && own.position() < call.good;
        if self.call_of(stored) == Some(call.bad)
            || passing.and_then(|own| runs.vertex(own)).is_some_and(is_omitted)
        {
            return None;
        }
        let writes = Sides::from_fn(|side| runs.writes_taken_in(side, call[side], ends[side]));
        let shared = Vec::from_iter(writes.bad.iter().map(|own| runs.identity(own)));
        let others = writes.good.into_iter().filter(|own| !shared.contains(&runs.identity(own)));
        let newer =
            others.max_by_key(|own| own.handle).filter(|own| runs.time(own) > runs.time(stored))?;
        let newer = self.route.add(runs, None, newer, Link::Omitted, Part::Aside);
        self.add_origin(newer, Visibility::Always)
    }
}

impl Runs<'_> {
    /// The writes from before a call that its own statements take in for its result, or for one of its nodes.
    /// Of the passing run's statements, only those count that the failing run lacks.
    fn writes_taken_in(&self, side: Side, call: Position, end: Option<Handle>) -> Vec<Vertex> {
        let is_exit =
            |&own: &Position| self.point(side, own).is_some_and(|own| own.kind == PointKind::Exit);
        let exit = self.later(side, call).take(CALL_LIMIT).find(is_exit);
        let ends = end.into_iter().chain(exit.and_then(|exit| self.value_node(side, (exit, 0))));
        let causes = self.ancestry(ends, |own| own.position() >= call).take(CALL_LIMIT);
        let readers = causes.map(|(own, _)| own).filter(|own| {
            self.entry(side, own.position()) == call
                && (side == Side::Bad || own.standing == Standing::Alone)
        });
        let inputs = readers.flat_map(|own| Vec::from_iter(own.inputs(Dependence::Data)));
        let inputs = inputs.filter_map(|own| self.vertex(own));
        inputs.filter(|own| self.role(own) == Some(Role::Write) && own.position() < call).collect()
    }
}
