//! Why a run comes to a line, or why it does not.

use anyhow::Result;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::evidence::Test;
use whybroke_schemas::facts::{Operand, Way};
use whybroke_schemas::points::Role;
use whybroke_schemas::trace::dependences::Operation;

use super::Visit;
use super::visits::Line;
use crate::graph::{Cell, Event, Vertex};
use crate::runs::Runs;

/// The most events of a condition.
const CLAUSE_EVENTS: usize = 16;

pub struct Reason {
    pub cause: Cause,
    pub visit: Option<Visit>,
    /// The values that a branch has gone by.
    pub operands: Vec<Operand>,
}

pub enum Cause {
    /// A `switch` has no test.
    Branch(Option<Test>),
    /// The line's function is called there.
    Call,
    /// The run comes from there, and no dependence is recorded.
    Follows,
    /// The line is among the first of its thread.
    Start,
    /// The run goes from there to this line, past the one in question. `way` has the line of its own version.
    Leap {
        line: u32,
        way: Way,
    },
    /// That is the last place which both runs come to before only one goes on to the line.
    Parting,
    NoCall,
    /// The run's version does not have the line.
    OtherCode,
    Unknown,
}

impl Reason {
    fn bare(cause: Cause, visit: Option<Visit>) -> Reason {
        Reason { cause, visit, operands: Vec::new() }
    }
}

impl<'r> Runs<'r> {
    /// `starts` has the visit that is told, in each run that has it.
    pub(super) fn reason(
        &'r self,
        side: Side,
        line: &Line,
        starts: Sides<Option<Event<'r>>>,
    ) -> Result<Reason> {
        match (starts[side], starts[side.other()]) {
            (Some(start), _) => reason_to_run(line, start),
            _ if line.points[side].is_empty() => Ok(Reason::bare(Cause::OtherCode, None)),
            (None, Some(start)) => self.reason_to_part(side, line, start),
            (None, None) => {
                let cause = if self.never_enters(side, &line.function) {
                    Cause::NoCall
                } else {
                    Cause::Unknown
                };
                self.leaps(side, line).pop().map_or(Ok(Reason::bare(cause, None)), leap_reason)
            }
        }
    }

    /// Only the other run has the visit at `start`.
    fn reason_to_part(&'r self, side: Side, line: &Line, start: Event<'r>) -> Result<Reason> {
        let shared =
            first_vertex(line, start).and_then(|own| own.controls().find(|own| own.is_shared()));
        let anchor = start.anchor().map(|both| both[side]);
        // A branch that was edited has no partner, but it starts in the call where the runs part.
        let leap = anchor.and_then(|anchor| {
            let own =
                Vec::from_iter([anchor].into_iter().chain(anchor.later().take(CLAUSE_EVENTS)));
            self.leaps(side, line).into_iter().find(|(from, _)| own.contains(from))
        });
        match (shared.filter(|test| test.differs()).and_then(Vertex::partner), leap) {
            (Some(test), _) => branch_reason(test),
            (None, Some(leap)) => leap_reason(leap),
            (None, None) => Ok(Reason::bare(Cause::Parting, anchor.and_then(Event::visit))),
        }
    }

    /// The moves that lead past the line, each from an event to a line.
    fn leaps(&'r self, side: Side, line: &Line) -> Vec<(Event<'r>, u32)> {
        let Some((function, number)) = line.failing else { return Vec::new() };
        let failing_line = |event: Event| {
            let index = event.point_index();
            let index = self.matching.key(side, index).or(event.is_failing().then_some(index))?;
            let point = &self.points.bad.points[index as usize];
            (point.function == function).then_some(point.line)
        };
        let leap = |to: Event<'r>| {
            let line = failing_line(to).filter(|&line| line > number)?;
            let from = to.earlier().next()?;
            (failing_line(from)? < number).then_some((from, line))
        };
        self.events(side).filter_map(leap).collect()
    }
}

fn reason_to_run(line: &Line, start: Event) -> Result<Reason> {
    let first = first_vertex(line, start);
    match (first.and_then(Vertex::control), start.earlier().next()) {
        (Some(call), _) if call.operation == Operation::Call => {
            Ok(Reason::bare(Cause::Call, call.visit()))
        }
        (Some(test), _) => branch_reason(test),
        (None, Some(before)) if first.is_none() => last_test(before)
            .map_or_else(|| Ok(Reason::bare(Cause::Follows, before.visit())), branch_reason),
        _ => Ok(Reason::bare(Cause::Start, None)),
    }
}

fn leap_reason((from, line): (Event, u32)) -> Result<Reason> {
    let way = Way::GoesTo(from.later().next().map_or(line, |next| next.point().line));
    last_test(from)
        .map_or_else(|| Ok(Reason::bare(Cause::Leap { line, way }, from.visit())), branch_reason)
}

fn branch_reason(test: Vertex) -> Result<Reason> {
    let is_shown =
        |own: &Operand| own.values[test.side].as_ref().is_some_and(|own| !own.is_address());
    test.runs.with_values(|| {
        let operands = test.operands().into_iter().filter_map(|own| own.cell()?.operand());
        let mut operands = Vec::from_iter(operands.filter(is_shown));
        operands.dedup();
        Reason {
            cause: Cause::Branch(test.cell().and_then(Cell::test)),
            visit: test.visit(),
            operands,
        }
    })
}

fn first_vertex<'r>(line: &Line, start: Event<'r>) -> Option<Vertex<'r>> {
    line.events(start).into_iter().flat_map(Event::vertices).next()
}

fn last_test(event: Event) -> Option<Vertex> {
    event.vertices().next_back().filter(|last| last.is(Role::Test))
}
