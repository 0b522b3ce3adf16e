//! Where an event of either run stands in the bad version.

use std::iter::successors;

use whybroke_schemas::changes::Side;
use whybroke_schemas::findings::{CALLER_LIMIT, Place};
use whybroke_schemas::points::{Point, PointKind, ValueKind};
use whybroke_schemas::trace::dependences::Position;

use crate::runs::{Handle, Runs};

/// How many events before an exit its `return` is looked for.
const EPILOGUE: usize = 64;

impl Runs<'_> {
    /// The events before this one in its own call, latest first.
    pub(crate) fn earlier(&self, side: Side, position: Position) -> impl Iterator<Item = Position> {
        let (depth, entry) = (self.depth(side, position), self.entry(side, position));
        let events = (entry.event..position.event).rev();
        events
            .map(move |event| Position { event, ..position })
            .filter(move |&it| self.depth(side, it) == depth)
    }

    /// The latest event of each open call around this one, innermost first.
    pub(crate) fn callers(&self, side: Side, position: Position) -> impl Iterator<Item = Position> {
        let before_call = move |&inner: &Position| {
            Some(Position { event: self.entry(side, inner).event.checked_sub(1)?, ..inner })
        };
        // A library may call back several times in a row.
        let caller = move |inner: &Position| {
            let depth = Some(self.depth(side, *inner)).filter(|&depth| depth > 1)?;
            successors(before_call(inner), before_call).find(|&own| self.depth(side, own) < depth)
        };
        successors(caller(&position), caller)
    }

    /// Compilers put the exit on the closing brace, and the entry on the opening one. So a result
    /// stands at its `return`, and a parameter at its call.
    pub(crate) fn statement(&self, side: Side, position: Position) -> Position {
        let Some(point) = self.point(side, position) else { return position };
        let is_bare = |it: &Point| it.kind == PointKind::Line && it.variables.is_empty();
        match point.kind {
            PointKind::Exit => {
                let mut earlier = self.earlier(side, position).take(EPILOGUE);
                // Destructors are called on the line of the brace.
                let is_cleanup =
                    |it: &Point| it.line == point.line && (is_bare(it) || it.kind.is_call());
                let last =
                    || earlier.find(|&it| self.point(side, it).is_some_and(|it| !is_cleanup(it)));
                self.making_of_result(side, position).or_else(last).unwrap_or(position)
            }
            PointKind::Entry => self
                .callers(side, position)
                .next()
                .filter(|&it| self.point(side, it).is_some_and(|it| it.kind.is_call()))
                .unwrap_or(position),
            _ => position,
        }
    }

    /// The event that has computed or read the value which a call returns at this exit.
    fn making_of_result(&self, side: Side, exit: Position) -> Option<Position> {
        let result =
            self.node(Handle { side, id: self.graphs[side].values_at(exit).first()?.1 })?;
        self.variable(side, &result).filter(|variable| variable.kind != ValueKind::Untyped)?;
        let made =
            self.node(Handle { side, id: result.inputs.iter().map(|&(_, id)| id).max()? })?;
        (made.position != exit && self.entry(side, made.position) == self.entry(side, exit))
            .then_some(made.position)
    }

    /// The failing run's event, or else its last one before the other run went its own way.
    pub(crate) fn failing_position(&self, side: Side, position: Position) -> Option<Position> {
        if side == Side::Bad { Some(position) } else { Some(self.anchor(side, position)?.bad) }
    }

    pub(crate) fn place(&self, side: Side, position: Position) -> Option<Place> {
        let (points, own) = (self.points.bad, self.point_at(side, position)?);
        if let Some(point) =
            if side == Side::Bad { Some(own) } else { self.matching.partner(side, own) }
        {
            return Some(Place::of(points, &points.points[point as usize]));
        }
        // A line that is gone stands where it would be among the lines that are left.
        let (all, gone) = (&self.points.good.points, &self.points.good.points[own as usize]);
        let kept = (0..)
            .zip(all)
            .filter(|it| it.1.function == gone.function && it.1.included == gone.included);
        let kept = Vec::from_iter(kept.filter_map(|(index, it)| {
            Some((it.line, &points.points[self.matching.partner(side, index)? as usize]))
        }));
        let after =
            kept.iter().filter(|it| it.0 >= gone.line).min_by_key(|it| it.0).map(|it| it.1.line);
        match kept.iter().filter(|it| it.0 <= gone.line).max_by_key(|it| it.0) {
            Some(&(line, before)) => {
                let line = (before.line + gone.line - line)
                    .min(after.unwrap_or(u32::MAX))
                    .max(before.line);
                Some(Place { line, ..Place::of(points, before) })
            }
            None => match self.callers(side, position).next() {
                Some(caller) => self.place(side, caller),
                None => self.place(Side::Bad, self.failing_position(side, position)?),
            },
        }
    }

    pub(super) fn call_stack(&self, side: Side, position: Position) -> Vec<Place> {
        self.callers(side, position)
            .take(CALLER_LIMIT)
            .filter_map(|it| self.place(side, it))
            .collect()
    }

    /// The function that an event calls.
    pub(crate) fn callee_at(&self, side: Side, position: Position) -> Option<String> {
        let point = self.point(side, position).filter(|it| it.kind.is_call())?;
        let entered = self
            .point(side, Position { event: position.event + 1, ..position })
            .filter(|it| it.kind == PointKind::Entry);
        callee(point)
            .or(entered.map(|it| &self.points[side].function_of(it).name[..]))
            .map(String::from)
    }
}

pub(super) fn callee(point: &Point) -> Option<&str> {
    match &point.kind {
        PointKind::Call(name) | PointKind::LibraryCall(name) => Some(name),
        _ => None,
    }
}
