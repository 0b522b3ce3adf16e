//! Finds out what the other run does in place of an event that only one run has.

use whybroke_schemas::evidence::Omission;
use whybroke_schemas::facts::Deed;
use whybroke_schemas::points::{Point, PointKind, Role};

use crate::graph::{Event, callee};

/// How many events away an event is looked for that may have moved.
const MOVE_REACH: usize = 100_000;

impl<'r> Event<'r> {
    /// `None` unless the other run's recording covers the whole stretch.
    pub(super) fn omission(self, deed: &Deed) -> Option<Omission> {
        let (from, until) = self.gap()?;
        let points = from.points();
        let is_near = |point: &Point| points.function_of(point).name == self.function().name;
        let is_alike = |&(index, point): &(u32, &Point)| match deed {
            _ if self.is_failing() => Some(index) == self.other_point(),
            Deed::Write(written) => point
                .variables
                .iter()
                .any(|own| own.role == Role::Write && own.name == written.name),
            Deed::Branch { clause: Some((text, _)), .. } => {
                let mut clauses =
                    (0..point.variables.len() as u16).filter_map(|own| points.clause(index, own));
                is_near(point) && clauses.any(|clause| clause.text == *text)
            }
            _ => deed.callee().is_some_and(|name| {
                callee(point) == Some(name)
                    || point.kind == PointKind::Entry && points.function_of(point).name == name
            }),
        };
        let alike =
            Vec::from_iter((0..).zip(&points.points).filter(is_alike).map(|(index, _)| index));
        let is_it = |event: Event| alike.binary_search(&event.point_index()).is_ok();
        (!from.following().take_while(|&own| Some(own) != until).any(is_it)).then_some(())?;
        // A call of a common function from unchanged code elsewhere is not this one.
        // Neither is a write of the same name in another function, unless its line has moved there.
        let has_moved = |&event: &Event| {
            let is_same = match deed {
                Deed::Write(_) => event.point().text == self.point().text,
                _ => event.is_in_changed_function(),
            };
            is_it(event) && !event.is_shared() && (is_same || is_near(event.point()))
        };
        let is_inside = |event: &Event| event.depth() >= from.depth();
        let later = from.following().take(MOVE_REACH).take_while(is_inside).find(has_moved);
        match later
            .or_else(|| from.preceding().take(MOVE_REACH).take_while(is_inside).find(has_moved))
        {
            Some(event) => Some(Omission::Moved { to: event.located()?, is_later: event > from }),
            None => {
                let until = until
                    .map_or(self.is_covered().then_some(None), |own| own.moment().map(Some))?;
                Some(Omission::Absent { from: from.moment()?, until, points: alike })
            }
        }
    }

    /// Whether the other run's trace holds all that it does in place of this event.
    pub(crate) fn is_covered(self) -> bool {
        self.gap().is_some_and(|(from, until)| {
            let is_cut = self.runs.traced[from.side].run().end.truncated
                || self.runs.is_cut_short(from.side);
            until.is_some() || !is_cut && from.window().is_none_or(|window| !window.precedes_gap)
        })
    }

    /// The other run's events that both have, on either side of this one.
    fn gap(self) -> Option<(Event<'r>, Option<Event<'r>>)> {
        let (other, before) = (self.side.other(), self.anchor().filter(|_| !self.is_shared())?);
        Some((before[other], self.rejoining().map(|both| both[other])))
    }
}
