//! Turns the events of a run into moments that a rerun can find again, and back.

use whybroke_schemas::changes::Side;
use whybroke_schemas::evidence::{Statement, Write};
use whybroke_schemas::findings::{Moment, Place};
use whybroke_schemas::points::{PointKind, Role};
use whybroke_schemas::trace::dependences::{Node, Operation, Position};

use crate::runs::Runs;
use crate::tell::values::Cell;

impl Runs<'_> {
    /// `None` for a call that was made before its window opened.
    pub(crate) fn moment(&self, side: Side, position: Position) -> Option<Moment> {
        let (run, trail) =
            (self.traced[side].run(), self.trails[side].get(position.stream as usize)?);
        let hit = trail.hit(run.window(position.stream), position.event)?;
        let stream = run.streams[position.stream as usize].clone();
        Some(Moment { stream, point: self.point_at(side, position)?, hit })
    }

    /// `None` unless the moment was recorded.
    pub(crate) fn position_of(&self, side: Side, moment: &Moment) -> Option<Position> {
        let streams = (0..).zip(&self.traced[side].run().streams).zip(&self.trails[side]);
        streams.filter(|((_, name), _)| **name == moment.stream).find_map(|((stream, _), trail)| {
            let visits = (0..).zip(&trail.points).filter(|&(_, &point)| point == moment.point);
            let window = self.traced[side].run().window(stream);
            let (event, _) = visits
                .into_iter()
                .find(|&(event, _)| trail.hit(window, event) == Some(moment.hit))?;
            Some(Position { stream, event })
        })
    }

    /// An event with its place in its own run's version.
    pub(crate) fn located(&self, side: Side, position: Position) -> Option<Statement> {
        let place = Place::of(self.points[side], self.point(side, position)?);
        Some(Statement { side, moment: self.moment(side, position)?, place })
    }

    /// The write that a value comes from, and the event of its statement.
    pub(crate) fn write_of(&self, side: Side, cell: Cell) -> Option<(Write, Position)> {
        let Node { position: mut event, operation, .. } = self.writer(side, cell)?;
        // A result without a name, such as a small struct, is stored before the caller has an event.
        if operation == Operation::Store && self.point(side, event)?.kind == PointKind::Exit {
            event = self.callers(side, event).next()?;
        }
        let is_read = self.point(side, cell.0)?.variables[usize::from(cell.1)].role == Role::Read;
        let (statement, is_possible) =
            (self.statement(side, event), is_read && operation == Operation::Opaque);
        let moment = self.moment(side, event)?;
        Some((Write { moment, statement: self.located(side, statement)?, is_possible }, statement))
    }
}
