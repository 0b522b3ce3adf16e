//! The statement that an event belongs to, and where that stands in the bad version.

use whybroke_schemas::changes::Side;
use whybroke_schemas::evidence::Statement;
use whybroke_schemas::findings::Place;
use whybroke_schemas::points::{Point, PointKind, ValueKind};

use super::{Event, STATEMENT_SIZE};

/// The functions of the C++ ABI that a `throw` calls.
const THROWERS: [&str; 3] = ["__cxa_allocate_exception", "__cxa_throw", "__cxa_rethrow"];

impl<'r> Event<'r> {
    /// Compilers put the exit on the closing brace, and the entry on the opening one. So a result
    /// stands at its `return`, and a parameter at its call.
    pub(crate) fn statement(self) -> Event<'r> {
        // Destructors are called on the line of the brace.
        let is_cleanup = |event: &Event| {
            let Point { line, kind, variables, .. } = event.point();
            *line == self.point().line
                && (kind.is_call() || *kind == PointKind::Line && variables.is_empty())
        };
        let last = || self.earlier().take(STATEMENT_SIZE).find(|event| !is_cleanup(event));
        let statement = match self.point().kind {
            PointKind::Exit => self.making_of_result().or_else(last),
            PointKind::Entry => self.callers().next().filter(|caller| caller.is_call()),
            _ => None,
        };
        statement.unwrap_or(self)
    }

    /// The event that has computed or read the value which a call returns at this exit.
    fn making_of_result(self) -> Option<Event<'r>> {
        let result = self.vertices().next()?;
        result.cell().filter(|cell| cell.variable().kind != ValueKind::Untyped)?;
        let made = result.inputs().map(|(_, input)| input).max()?.event;
        (made != self && made.entry() == self.entry()).then_some(made)
    }

    /// With its place in its own run's version.
    pub(crate) fn located(self) -> Option<Statement> {
        let place = Place::of(self.points(), self.point());
        Some(Statement { side: self.side, moment: self.moment()?, place })
    }

    /// In the bad version. A line that is gone stands where it would be among the lines that are left.
    pub(crate) fn place(self) -> Option<Place> {
        let (points, own) = (self.runs.points.bad, self.point());
        let failing = |index: u32| match self.side {
            Side::Bad => Some(&points.points[index as usize]),
            side => Some(&points.points[self.runs.matching.partner(side, index)? as usize]),
        };
        if let Some(point) = failing(self.point_index()) {
            return Some(Place::of(points, point));
        }
        let beside = (0..).zip(&self.points().points);
        let beside =
            beside.filter(|(_, old)| old.function == own.function && old.included == own.included);
        let kept =
            Vec::from_iter(beside.filter_map(|(index, old)| Some((old.line, failing(index)?))));
        let before = kept.iter().filter(|(old, _)| *old <= own.line).max_by_key(|(old, _)| old);
        let after = kept.iter().filter(|(old, _)| *old >= own.line).min_by_key(|(old, _)| old);
        let Some(&(old, before)) = before else {
            return self.callers().next().or_else(|| self.failing_event())?.place();
        };
        let limit = after.map_or(u32::MAX, |(_, after)| after.line);
        let line = (before.line + own.line - old).min(limit).max(before.line);
        Some(Place { line, ..Place::of(points, before) })
    }

    /// Its file and its line, in its own run's version.
    pub(crate) fn line(self) -> (&'r str, u32) {
        (self.points().file_of(self.point()), self.point().line)
    }

    pub(crate) fn is_throw(self) -> bool {
        callee(self.point()).is_some_and(|name| THROWERS.contains(&name))
    }

    /// The function that it calls.
    pub(crate) fn callee(self) -> Option<String> {
        let entered = self.following().next().filter(|next| self.is_call() && next.is_entry());
        callee(self.point()).or(entered.map(|entry| &entry.function().name[..])).map(String::from)
    }
}

pub(crate) fn callee(point: &Point) -> Option<&str> {
    match &point.kind {
        PointKind::Call(name) | PointKind::LibraryCall(name) => Some(name),
        _ => None,
    }
}
