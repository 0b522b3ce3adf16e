//! The times that a run comes to a line.

use anyhow::{Result, bail};
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::findings::Place;
use whybroke_schemas::points::{Point, PointKind};
use whybroke_schemas::trace::dependences::Position;

use super::Visit;
use crate::compare::Contrast;
use crate::runs::Runs;

/// How many events may lie between a `return` and the exit that holds its value.
const EPILOGUE: usize = 8;

/// A line of either version, with its counterpart.
pub(super) struct Line {
    /// The function's index and the line's number in the failing version, if that has the line.
    pub failing: Option<(u32, u32)>,
    pub function: String,
    /// Its points in each version.
    pub points: Sides<Vec<u32>>,
    /// The first event of each visit, in order.
    pub starts: Sides<Vec<Position>>,
}

impl Runs<'_> {
    /// `side` is the version that the line is of.
    pub(super) fn visits_of(&self, side: Side, file: &str, number: u32) -> Result<Line> {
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

    fn starts(&self, side: Side, own: &[u32]) -> Vec<Position> {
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
                    starts.push(Position { stream, event });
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

    /// Gives `visit` each event at a wanted point, after the one before it in its call.
    pub(super) fn each_move(
        &self,
        side: Side,
        is_wanted: impl Fn(u32) -> bool,
        mut visit: impl FnMut(Option<(Position, u32)>, (Position, u32)),
    ) {
        for (stream, trail) in (0..).zip(&self.trails[side]) {
            let mut latest = Vec::new();
            for (event, (&point, &depth)) in (0..).zip(trail.points.iter().zip(&trail.depths)) {
                let own = (Position { stream, event }, point);
                latest.resize(usize::from(depth) + 1, None);
                let before = latest[usize::from(depth)].replace(own);
                if is_wanted(point) {
                    let is_entry =
                        self.points[side].points[point as usize].kind == PointKind::Entry;
                    visit(before.filter(|_| !is_entry), own);
                }
            }
        }
    }

    /// Those of the visit that starts here.
    pub(super) fn events(&self, side: Side, line: &Line, start: Position) -> Vec<Position> {
        let (own, mut events) = (&line.points[side], vec![start]);
        let Some(mut latest) = self.point_at(side, start) else { return events };
        for position in self.later(side, start) {
            match self.point_at(side, position).filter(|&it| self.goes_on(side, own, latest, it)) {
                Some(next) if own.binary_search(&next).is_ok() => {
                    latest = next;
                    events.push(position);
                }
                Some(next) if own.last() > Some(&next) => {}
                _ => break,
            }
        }
        events
    }

    /// The same, and the exit that holds the result if the line is a `return`.
    pub(super) fn events_and_exit(
        &self,
        side: Side,
        line: &Line,
        start: Position,
    ) -> Vec<Position> {
        let mut own = self.events(side, line, start);
        let is_exit =
            |&it: &Position| self.point(side, it).is_some_and(|it| it.kind == PointKind::Exit);
        let exit = self.later(side, own[own.len() - 1]).take(EPILOGUE).find(is_exit);
        own.extend(exit.filter(|&it| own.contains(&self.statement(side, it))));
        own
    }

    /// Whether a value of the visit, or the one of this name, is another in the other run.
    pub(super) fn differs(
        &self,
        side: Side,
        line: &Line,
        start: Position,
        name: Option<&str>,
    ) -> bool {
        let Some((_, alignment)) = self.alignment(side, start.stream).filter(|_| side == Side::Bad)
        else {
            return false;
        };
        self.events_and_exit(side, line, start).into_iter().any(|position| {
            let variables =
                self.point(side, position).into_iter().flat_map(|it| (0..).zip(&it.variables));
            variables.filter(|it| name.is_none_or(|name| it.1.name == name)).any(|(index, _)| {
                matches!(
                    alignment.contrast(position.event, index),
                    Some(Contrast::Plain | Contrast::Text(_))
                )
            })
        })
    }

    /// That of an event's statement.
    pub(super) fn visit(&self, side: Side, position: Position) -> Option<Visit> {
        let position = self.statement(side, position);
        let statement = self.located(side, position);
        let point = self.matching.key(side, self.point_at(side, position)?);
        let is_of_passing_version = side == Side::Good && point.is_none();
        let own = Place::of(self.points[side], self.point(side, position)?);
        let place = if is_of_passing_version { own } else { self.place(side, position)? };
        let line = (side == Side::Bad)
            .then(|| self.visits_of(side, &place.file, place.line).ok())
            .flatten();
        let number = line.and_then(|it| self.number(side, &it, position));
        Some(Visit { place, number, is_of_passing_version, statement })
    }
}
