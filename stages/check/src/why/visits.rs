//! The times that a run comes to a line.

use anyhow::{Result, bail};
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::findings::Place;
use whybroke_schemas::points::{Point, PointKind};
use whybroke_schemas::trace::dependences::Position;

use super::Visit;
use crate::compare::Contrast;
use crate::graph::Event;
use crate::runs::Runs;

/// How many events may lie between a `return` and the exit that holds its value.
const EPILOGUE: usize = 8;

/// A line of either version, with its counterpart.
pub(super) struct Line<'r> {
    /// The function's index and the line's number in the failing version, if that has the line.
    pub failing: Option<(u32, u32)>,
    pub function: String,
    /// Its points in each version.
    pub points: Sides<Vec<u32>>,
    /// The first event of each visit, in order.
    pub starts: Sides<Vec<Event<'r>>>,
}

impl<'r> Runs<'r> {
    /// `side` is the version that the line is of.
    pub(super) fn visits_of(&'r self, side: Side, file: &str, number: u32) -> Result<Line<'r>> {
        let on_line = |side: Side, file: &str, number: u32| {
            let all = (0..).zip(&self.points[side].points);
            let own =
                all.filter(|(_, it)| it.line == number && self.points[side].file_of(it) == file);
            Vec::from_iter(own.map(|(index, _)| index))
        };
        let point = |side: Side, index: u32| &self.points[side].points[index as usize];
        let own = on_line(side, file, number);
        let Some(&first) = own.first() else {
            let points = self.points[side];
            let in_file = || (0..).zip(&points.points).filter(|(_, it)| points.file_of(it) == file);
            // The compiler may put a clause's code on another line of its condition.
            let holds_clause = |&(index, it): &(u32, &Point)| {
                (0..it.variables.len() as u16)
                    .any(|own| points.clause(index, own).is_some_and(|own| own.line == number))
            };
            if let Some((_, holder)) = in_file().find(holds_clause) {
                return self.visits_of(side, file, holder.line);
            }
            let nearest = in_file().map(|(_, it)| it.line).min_by_key(|it| it.abs_diff(number));
            let advice = nearest.map(|it| format!("; the nearest line that has is {it}"));
            bail!(
                "{file}:{number} has no code in the programs that were traced{}",
                advice.unwrap_or_default()
            );
        };
        // The other version's line is the one with a counterpart here, and all of its points count.
        let other = side.other();
        let partner = own.iter().find_map(|&index| self.matching.partner(side, index));
        let others = partner
            .map(|index| point(other, index))
            .map_or(Vec::new(), |it| on_line(other, self.points[other].file_of(it), it.line));
        let points = Sides::from_fn(|it| if it == side { own.clone() } else { others.clone() });
        Ok(Line {
            failing: points
                .bad
                .first()
                .map(|&index| point(Side::Bad, index))
                .map(|it| (it.function, it.line)),
            function: self.points[side].function_of(point(side, first)).name.clone(),
            starts: Sides::from_fn(|side| self.starts(side, &points[side])),
            points,
        })
    }

    fn starts(&'r self, side: Side, own: &[u32]) -> Vec<Event<'r>> {
        let mut starts = Vec::new();
        for (stream, trail) in (0..).zip(&self.trails[side]) {
            let window = self.traced[side].run().window(stream);
            // For each open call that has had an event, the latest point of its open visit.
            let mut calls: Vec<Option<Option<u32>>> = Vec::new();
            for (event, (&index, &depth)) in (0..).zip(trail.points.iter().zip(&trail.depths)) {
                let point = &self.points[side].points[index as usize];
                calls.resize(usize::from(depth) + 1, None);
                let call = &mut calls[usize::from(depth)];
                let before = call.filter(|_| point.kind != PointKind::Entry);
                let open = before.flatten().filter(|&it| self.goes_on(side, own, it, index));
                if own.binary_search(&index).is_err() {
                    *call = Some(open);
                    continue;
                }
                *call = Some(Some(index));
                // A window may open within a visit.
                let is_within = window.is_some_and(|it| {
                    event < it.open_calls || it.follows_gap() && before.is_none() && point.part > 0
                });
                if open.is_none() && !is_within {
                    starts.extend(self.event(side, Position { stream, event }));
                }
            }
        }
        starts
    }

    /// Whether a visit whose latest point is `latest` is still open at `next`. Code of other lines may
    /// lie between the points of a line, as in a statement of several lines.
    fn goes_on(&self, side: Side, own: &[u32], latest: u32, next: u32) -> bool {
        let point = |index: u32| &self.points[side].points[index as usize];
        match own.binary_search(&next) {
            Ok(_) => point(latest).part < point(next).part,
            Err(place) => {
                own[..place].last().is_some_and(|&it| point(it).function == point(next).function)
            }
        }
    }
}

impl Line<'_> {
    /// Those of the visit that starts here.
    pub(super) fn events<'r>(&self, start: Event<'r>) -> Vec<Event<'r>> {
        let (own, mut events) = (&self.points[start.side], vec![start]);
        for next in start.later() {
            let (latest, point) = (events[events.len() - 1].point_index(), next.point_index());
            if !start.runs.goes_on(start.side, own, latest, point) || own.last() < Some(&point) {
                break;
            }
            events.extend(own.binary_search(&point).map(|_| next));
        }
        events
    }

    /// The same, and the exit that holds the result if the line is a `return`.
    pub(super) fn events_and_exit<'r>(&self, start: Event<'r>) -> Vec<Event<'r>> {
        let mut events = self.events(start);
        let exit = events[events.len() - 1].later().take(EPILOGUE).find(|own| own.is_exit());
        events.extend(exit.filter(|exit| events.contains(&exit.statement())));
        events
    }

    /// Whether a value of the failing run's visit, or the one of this name, is another in the other run.
    pub(super) fn differs(&self, start: Event, name: Option<&str>) -> bool {
        let mut cells = self.events_and_exit(start).into_iter().flat_map(Event::cells);
        start.is_failing()
            && cells.any(|cell| {
                name.is_none_or(|name| cell.variable().name == name)
                    && matches!(cell.contrast(), Some(Contrast::Plain | Contrast::Text(_)))
            })
    }
}

impl Event<'_> {
    /// That of its statement.
    pub(super) fn visit(self) -> Option<Visit> {
        let (event, Event { runs, side, .. }) = (self.statement(), self);
        let is_of_passing_version =
            side == Side::Good && runs.matching.key(side, event.point_index()).is_none();
        let place = if is_of_passing_version {
            Place::of(event.points(), event.point())
        } else {
            event.place()?
        };
        let line = event
            .is_failing()
            .then(|| runs.visits_of(side, &place.file, place.line).ok())
            .flatten();
        let number = line.and_then(|line| runs.number(&line, event));
        Some(Visit { place, number, is_of_passing_version, statement: event.located() })
    }
}
