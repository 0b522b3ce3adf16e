//! Finds out what the other run does in place of an event that only one run has.

use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::evidence::Omission;
use whybroke_schemas::facts::{Deed, Doer};
use whybroke_schemas::findings::Moment;
use whybroke_schemas::points::{Point, PointKind, Role};
use whybroke_schemas::trace::dependences::Position;

use super::places::callee;
use crate::runs::Runs;

/// How many events away an event is looked for that may have moved.
const MOVE_REACH: usize = 100_000;

impl Runs<'_> {
    /// `side` has the event. `None` unless the other run's recording covers the whole stretch.
    pub(super) fn omission(
        &self,
        side: Side,
        position: Position,
        deed: &Deed,
        doer: &Doer,
    ) -> Option<Omission> {
        let (other, own) = (side.other(), self.point(side, position)?);
        let function = &self.points[side].function_of(own).name;
        let partner = self.matching.partner(side, self.point_at(side, position)?);
        let points = self.points[other];
        let is_near = |point: &Point| points.function_of(point).name == *function;
        let is_alike = |index: u32, point: &Point| match (doer, deed) {
            (Doer::Failing { .. }, _) => Some(index) == partner,
            (_, Deed::Write(written)) => {
                point.variables.iter().any(|it| it.role == Role::Write && it.name == written.name)
            }
            (_, Deed::Branch { clause: Some((text, _)), .. }) => {
                let mut clauses =
                    (0..point.variables.len() as u16).filter_map(|it| points.clause(index, it));
                is_near(point) && clauses.any(|it| it.text == *text)
            }
            _ => deed.callee().is_some_and(|name| {
                callee(point) == Some(name)
                    || point.kind == PointKind::Entry && points.function_of(point).name == name
            }),
        };
        let alike = Vec::from_iter(
            (0..).zip(&points.points).filter(|&(index, it)| is_alike(index, it)).map(|it| it.0),
        );
        let is_it = |event: Position| {
            self.point_at(other, event).is_some_and(|it| alike.binary_search(&it).is_ok())
        };

        let gap = self.gap(side, position)?;
        let (from, until) = (gap.from[other], gap.until.map(|it| it[other]));
        let at = |event: u32| Position { event, ..from };
        let end = until
            .map_or(self.trails[other][from.stream as usize].points.len() as u32, |it| it.event);
        // A call of a common function from unchanged code elsewhere is not this one.
        // Neither is a write of the same name in another function, unless its line has moved there.
        let has_moved = |&event: &Position| {
            let is_same = |point: &Point| match deed {
                Deed::Write(_) => point.text == own.text,
                _ => self.is_in_changed_function(other, event),
            };
            is_it(event)
                && self.aligned(other, event).is_none()
                && self.point(other, event).is_some_and(|point| is_near(point) || is_same(point))
        };
        let is_inside = |event: &Position| self.depth(other, *event) >= self.depth(other, from);
        let later =
            (from.event + 1..).map(at).take(MOVE_REACH).take_while(is_inside).find(has_moved);
        let earlier =
            (0..from.event).rev().map(at).take(MOVE_REACH).take_while(is_inside).find(has_moved);
        match later.filter(|it| it.event >= end).or(earlier) {
            _ if (from.event + 1..end).map(at).any(is_it) => None,
            Some(event) => {
                Some(Omission::Moved { to: self.located(other, event)?, is_later: event > from })
            }
            None => {
                let until: Option<Moment> = match until {
                    Some(event) => Some(self.moment(other, event)?),
                    None => self.is_recorded_to_end(other, from.stream).then_some(None)?,
                };
                Some(Omission::Absent { from: self.moment(other, from)?, until, points: alike })
            }
        }
    }

    /// Whether the other run's trace holds all that it does in place of an event.
    pub(crate) fn is_covered(&self, side: Side, position: Position) -> bool {
        let other = side.other();
        self.gap(side, position).is_some_and(|it| {
            it.until.is_some() || self.is_recorded_to_end(other, it.from[other].stream)
        })
    }

    fn gap(&self, side: Side, position: Position) -> Option<Gap> {
        let (streams, alignment) = self.alignment(side, position.stream)?;
        let until = alignment.next_pair(side, position.event);
        let until = until
            .map(|events| Sides::from_fn(|it| Position { stream: streams[it], event: events[it] }));
        Some(Gap { from: self.anchor(side, position).filter(|it| it[side] != position)?, until })
    }

    fn is_recorded_to_end(&self, side: Side, stream: u32) -> bool {
        let run = self.traced[side].run();
        !run.end.truncated
            && !self.is_cut_short(side)
            && run.window(stream).is_none_or(|it| !it.precedes_gap)
    }
}

/// The events that both runs have, on either side of some that only one has.
struct Gap {
    from: Sides<Position>,
    until: Option<Sides<Position>>,
}
