//! What a run does after a branch.

use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::Way;
use whybroke_schemas::points::{Point, PointKind, Role, ValueKind};
use whybroke_schemas::spellings::Guard;
use whybroke_schemas::trace::dependences::Position;

use crate::runs::Runs;

/// How many events of the branch's own call are looked at.
const REACH: usize = 32;
/// The functions of the C++ ABI with which a `throw` starts.
const THROWERS: [&str; 2] = ["__cxa_allocate_exception", "__cxa_rethrow"];

impl Runs<'_> {
    /// The events after this one in its own call.
    pub(crate) fn later(&self, side: Side, position: Position) -> impl Iterator<Item = Position> {
        let depth = self.depth(side, position).max(1);
        let events = (position.event + 1..).map(move |event| Position { event, ..position });
        let is_inside = move |&it: &Position| {
            self.depth(side, it) > depth
                || self.depth(side, it) == depth
                    && self.point(side, it).is_some_and(|it| it.kind != PointKind::Entry)
        };
        events.take_while(is_inside).filter(move |&it| self.depth(side, it) == depth)
    }

    pub(super) fn way(&self, side: Side, branch: Position, guard: Option<&Guard>) -> Option<Way> {
        let own = self.point(side, branch)?.line;
        let condition = guard.map_or(own..=own, |it| it.condition.clone());
        let points = Vec::from_iter(
            self.later(side, branch).take(REACH).filter_map(|it| Some((it, self.point(side, it)?))),
        );
        let start = points.iter().position(|it| !condition.contains(&it.1.line));
        // A later clause of the condition has yet to decide.
        let is_test = |it: &(Position, &Point)| {
            it.1.variables.iter().any(|it| it.role == Role::Test)
                && !it.1.variables.iter().all(|it| it.role == Role::Test)
        };
        if guard.is_some()
            && self.aligned(side, branch).is_none()
            && points[..start.unwrap_or(0)].iter().any(is_test)
        {
            return None;
        }
        let next = start.map(|it| points[it].1.line);
        let is_statement = guard.is_some();
        // A body on the line of its condition cannot be told from it.
        let guard = guard.filter(|it| {
            it.body.start() > it.condition.end() || it.body.end() < it.condition.start()
        });
        let is_entered = guard.zip(next).map(|(guard, next)| guard.body.contains(&next));
        if guard.is_some_and(|it| it.is_loop) {
            return is_entered.map(|it| if it { Way::Loops } else { Way::EndsLoop });
        }
        let deed = |position: Position| {
            let point = self.point(side, position)?;
            let written = point
                .variables
                .iter()
                .find(|it| it.role == Role::Write && it.kind != ValueKind::Untyped)
                .map(|it| Way::Sets(it.name.clone()));
            let called = self.callee_at(side, position).map(|callee| {
                if THROWERS.contains(&&callee[..]) { Way::Throws } else { Way::Calls(callee) }
            });
            called.or(written).or((point.kind == PointKind::Exit).then_some(Way::Returns))
        };
        // What both runs go on to do is not the branch's doing. In changed code only its body is known to be.
        let is_paired = self.aligned(side, branch).is_some();
        let is_its_own =
            |(position, point): &&(Position, &Point)| match guard.filter(|_| !is_paired) {
                Some(guard) => is_entered == Some(true) && guard.body.contains(&point.line),
                None => is_paired && self.aligned(side, *position).is_none(),
            };
        let body = &points[start.filter(|_| guard.is_some()).unwrap_or(0)..];
        let own = Vec::from_iter(body.iter().take_while(is_its_own));
        let is_leaving = !own.is_empty()
            && body[own.len()..].iter().take(2).any(|it| it.1.kind == PointKind::Exit)
            && guard.is_some_and(|it| body[own.len()].1.line > it.body.end() + 1);
        // The closing brace is no place to go on at.
        let is_end = start.is_some_and(|it| {
            points[it].1.variables.is_empty()
                && points[it..]
                    .iter()
                    .take(2)
                    .any(|it| it.1.kind == PointKind::Exit && Some(it.1.line) == next)
        });
        let onward = if is_end {
            is_statement.then_some(Way::Returns)
        } else {
            next.filter(|_| side == Side::Bad).map(Way::GoesTo)
        };
        let skipped = guard
            .filter(|_| is_entered == Some(false) && side == Side::Bad)
            .map(|it| Way::Skips(*it.body.start(), *it.body.end()));
        own.iter()
            .find_map(|it| deed(it.0))
            .or(is_leaving.then_some(Way::Returns))
            .or(skipped)
            .or(onward)
    }
}
