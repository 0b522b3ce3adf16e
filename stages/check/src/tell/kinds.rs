//! What a vertex is to a reader of the source: a statement, a test, a constant or an edit.

use whybroke_schemas::points::Role;
use whybroke_schemas::trace::dependences::Operation;

use crate::graph::{Event, STATEMENT_SIZE, Vertex};
use crate::models::Judge;

impl<'r> Vertex<'r> {
    /// Whether it is what a statement does, and no operand of that.
    pub(super) fn is_statement(self) -> bool {
        match self.operation {
            _ if self.is_noise() => false,
            // The result of a comparison may be only a value.
            Operation::Value { .. } if self.is(Role::Test) => !self
                .successors()
                .take(STATEMENT_SIZE / 8)
                .flat_map(Vertex::data)
                .any(|own| own == self),
            Operation::Value { is_unwritten, .. } => {
                self.is_entry() || self.is_exit() || self.is(Role::Write) || is_unwritten
            }
            Operation::Jump => true,
            Operation::Branch => !self.is_call(),
            Operation::Call => self.is_call() && self.is_alone(),
            Operation::Summary { .. } | Operation::Opaque | Operation::Store => {
                self.is_library_call()
            }
            Operation::Temporary => false,
        }
    }

    pub(super) fn decides(self) -> bool {
        (self.is(Role::Test) || self.operation == Operation::Branch) && self.is_statement()
    }

    pub(super) fn is_constant(self) -> bool {
        self.data().next().is_none() && !self.is(Role::Read)
    }

    /// Whether the passing run lacks it.
    pub(super) fn is_extra(self) -> bool {
        self.is_failing() && self.is_alone()
    }

    /// The failing run's entry of the call that holds its statement.
    pub(super) fn call(self) -> Option<Event<'r>> {
        self.statement().entry().failing_event()
    }

    /// Whether the two lie on one line of one call.
    pub(super) fn shares_line(self, other: Vertex<'r>) -> bool {
        self.call() == other.call() && self.statement().place() == other.statement().place()
    }
}

impl Event<'_> {
    /// Whether the commit has changed its line, be it no part of the culprit.
    pub(super) fn is_edited(self, judge: &Judge) -> bool {
        self.is_changed() || self.is_failing() && judge.is_edited(self.point())
    }

    pub(super) fn is_in_edited_function(self, judge: &Judge) -> bool {
        self.is_in_changed_function()
            || self.is_failing() && judge.has_edited_line(self.point().function)
    }

    /// Whether it is edited code, or code that the change has turned on: the other run never comes there.
    pub(super) fn is_new(self, judge: &Judge) -> bool {
        let hits = &self.runs.hits[self.side.other()];
        self.is_edited(judge) || self.other_point().is_some_and(|point| hits[point as usize] == 0)
    }
}
