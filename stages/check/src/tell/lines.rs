//! Lists the lines of one call as they ran, with their values.

use std::iter::successors;

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::facts::Datum;
use whybroke_schemas::points::{PointKind, Role, Value, ValueKind};
use whybroke_schemas::strands::{LineValue, LineVisit};
use whybroke_schemas::trace::dependences::{Dependence, Position};

use super::facts::is_telling;
use super::teller::Teller;
use crate::runs::{Handle, Runs};
use crate::slice::{Part, STATEMENT_SIZE, Vertex};

/// How many of a call's own events are looked at on each side of the harm, and how many lines are kept.
const EVENT_LIMIT: usize = 1000;
const LINE_LIMIT: usize = 32;
/// How many conditions around the harm are listed in any case.
const ENCLOSING_LIMIT: usize = 2;
/// The most other lines that both versions have and run.
const OLD_LINE_LIMIT: usize = 5;

impl Teller<'_> {
    /// One visit to each line, the most telling line first.
    pub(super) fn lines(
        &self,
        side: Side,
        centre: Position,
        harm: &Vertex,
        steps: &[&Vertex],
    ) -> Vec<LineVisit> {
        let (runs, nearness) = (self.runs, self.nearness(side, steps));
        let (enclosing, failing_texts) =
            (runs.enclosing(side, centre, harm), self.failing_texts(side));
        let near = |visit: &[Position]| {
            visit
                .iter()
                .filter_map(|event| nearness.get(event).copied())
                .min()
                .unwrap_or(usize::MAX)
        };
        let distance =
            |visit: &[Position]| visit.iter().map(|own| own.event.abs_diff(centre.event)).min();
        // A test is shown in the round of the harm, and a write where the harm depends on it.
        let order = |visit: &Vec<Position>| {
            let mut variables = visit
                .iter()
                .filter_map(|&own| runs.point(side, own))
                .flat_map(|own| &own.variables);
            let is_pinned =
                near(visit) < steps.len() || variables.any(|own| own.role == Role::Write);
            (if is_pinned { near(visit) } else { usize::MAX }, visit[0] > centre, distance(visit))
        };
        let ranked = |(line, visits): (u32, Vec<Vec<Position>>)| {
            let (is_repeated, near) = (visits.len() > 1, visits.iter().map(|own| near(own)).min()?);
            let visit = visits.into_iter().min_by_key(order)?;
            let (point, is_later) = (runs.point(side, visit[0])?, visit[0] > centre);
            let (is_step, is_cause) = (near < steps.len(), near < usize::MAX);
            let is_frame =
                point.kind == PointKind::Entry || visit.iter().any(|own| enclosing.contains(own));
            let is_edited = visit.iter().any(|&event| self.is_edited(side, event));
            let is_alone = visit.iter().all(|&event| runs.aligned(side, event).is_none());
            // A line from another round of a loop would seem to belong to this one.
            let is_in_order = (line > runs.listed_line(side, centre)) == is_later;
            let is_wanted = match side {
                Side::Bad => {
                    is_frame || is_cause || is_in_order && (is_edited || is_alone && is_later)
                }
                Side::Good if failing_texts.contains(&point.text) && !is_step => false,
                Side::Good => is_edited || is_alone && is_cause,
            };
            let is_old = !(is_frame || is_step || is_edited || is_alone);
            let rank = (!is_frame, !is_edited, near, distance(&visit));
            is_wanted.then_some((rank, is_old, line, visit, is_repeated))
        };
        let (mut lines, mut old) =
            (Vec::from_iter(runs.visits(side, centre).into_iter().filter_map(ranked)), 0..);
        lines.sort_unstable();
        lines.retain(|&(_, is_old, ..)| !is_old || old.next() < Some(OLD_LINE_LIMIT));
        let listed = |(.., line, visit, is_repeated): (_, _, _, Vec<_>, _)| LineVisit {
            is_repeated,
            ..self.line_visit(side, line, &visit)
        };
        lines.into_iter().take(LINE_LIMIT).map(listed).collect()
    }

    /// Numbers a run's statements: the steps, what the harm depends on in its call, and the way on to the symptom.
    fn nearness(&self, side: Side, steps: &[&Vertex]) -> FxHashMap<Position, usize> {
        let path = self.route.members.iter().rev().filter(|own| own.part != Part::Inner);
        let inside = self.route.inside.iter().map(|&own| self.vertex(own));
        let all = steps.iter().copied().chain(inside).chain(path.map(|own| &own.vertex));
        let mut nearness = FxHashMap::default();
        for (order, own) in all.enumerate().filter(|(_, own)| own.side() == side) {
            nearness.entry(self.runs.statement(side, own.position())).or_insert(order);
        }
        nearness
    }

    /// For the passing run: the lines that the failing run comes to in the harmful call. Those have only moved.
    fn failing_texts(&self, side: Side) -> FxHashSet<u32> {
        let calls = self.route.episode.iter().filter(|_| side == Side::Good);
        let events = calls.flat_map(|own| own.events(Side::Bad));
        events.filter_map(|event| Some(self.runs.point(Side::Bad, event)?.text)).collect()
    }

    pub(super) fn line_visit(&self, side: Side, line: u32, visit: &[Position]) -> LineVisit {
        let statement = self.runs.located(side, visit[0]).filter(|own| own.place.line == line);
        LineVisit {
            side,
            line,
            statement,
            is_repeated: false,
            values: self.line_values(side, visit),
        }
    }

    fn line_values(&self, side: Side, visit: &[Position]) -> Vec<LineValue> {
        let (runs, mut all) = (self.runs, Vec::<LineValue>::new());
        let nodes = visit.iter().flat_map(|&event| runs.graphs[side].values_at(event));
        let inputs =
            nodes.filter_map(|(_, id)| runs.graphs[side].node(id)).flat_map(|node| node.inputs);
        let bases = FxHashSet::from_iter(
            inputs.filter(|(kind, _)| *kind != Dependence::Data).map(|(_, id)| id),
        );
        for &event in visit {
            let Some(point) = runs.point(side, event) else { continue };
            let first_state = point.variables.iter().position(|own| own.role == Role::State);
            for (variable, own) in (0..).zip(&point.variables) {
                let (cell, role) = ((event, variable), own.role);
                let node = runs.value_node(side, cell);
                // The contents of a library's object: a string, or the size of a container.
                let is_content = point.kind == PointKind::Returned
                    && role == Role::State
                    && (own.kind == ValueKind::Text || first_state == Some(variable.into()));
                // A test within a macro has no words of the source.
                let is_hidden = role == Role::Test
                    && runs
                        .point_at(side, event)
                        .and_then(|own| runs.points[side].clause(own, variable))
                        .is_none();
                let is_shown = (node.is_some() || is_content) && !is_hidden;
                let Some(operand) = is_shown.then(|| self.values.reading(side, cell)).flatten()
                else {
                    continue;
                };
                let paired = runs.paired(side, event, variable);
                let tests = Sides::from_fn(|own| {
                    self.values.test(own, if own == side { cell } else { paired?[own] })
                });
                let is_known = all.iter().any(|own| {
                    own.operand == operand && (own.role == Role::Write) == (role == Role::Write)
                });
                // Where a pointer leads matters if the harm depends on it, and not only on what is read through it.
                let is_cause =
                    |own: Handle| !bases.contains(&own.id) && self.route.find(own).is_some();
                let is_object = matches!(operand.values[side], Some(Datum::Into(_)))
                    || matches!(self.values.value(side, cell), Some(Value::Symbol(_)));
                let differs =
                    operand.values.good.is_some() && operand.values.good != operand.values.bad;
                let is_wanted = match is_object {
                    _ if role == Role::Write => true,
                    true if differs => is_telling(&operand.values),
                    true => point.kind != PointKind::Entry && node.is_some_and(is_cause),
                    false => is_telling(&operand.values),
                };
                if is_wanted && !is_known {
                    all.push(LineValue { role, operand, tests });
                }
            }
        }
        all
    }
}

impl Runs<'_> {
    /// The innermost tests of an event's call that have led to the harm.
    fn enclosing(&self, side: Side, centre: Position, harm: &Vertex) -> Vec<Position> {
        let controls =
            successors(self.vertex(harm.control()), |inner| self.vertex(inner.control()));
        let controls = controls.take(STATEMENT_SIZE).filter_map(|own| match own.side() == side {
            true => Some(own.position()),
            false => Some(self.aligned(own.side(), own.position())?[side]),
        });
        let mut tests = Vec::from_iter(
            controls.filter(|&own| self.entry(side, own) == self.entry(side, centre)),
        );
        tests.dedup_by_key(|&mut event| self.listed_line(side, event));
        tests.truncate(ENCLOSING_LIMIT);
        tests
    }

    /// For each line of an event's call, the events of each visit to it.
    pub(super) fn visits(
        &self,
        side: Side,
        centre: Position,
    ) -> FxHashMap<u32, Vec<Vec<Position>>> {
        let point = |event: Position| self.point(side, event).expect("the event was recorded");
        let mut events = Vec::from_iter(self.earlier(side, centre).take(EVENT_LIMIT));
        events.reverse();
        events.extend([centre].into_iter().chain(self.later(side, centre).take(EVENT_LIMIT)));
        events.retain(|&event| point(event).included == point(centre).included);
        if let Some(&exit) = events.last().filter(|&&last| point(last).kind == PointKind::Exit) {
            let last = self.statement(side, exit).max(centre);
            events.retain(|&event| event <= last || event == exit);
        }
        let line = |event: Position| self.listed_line(side, event);
        let stretches = events.chunk_by(|&a, &b| {
            line(a) == line(b)
                && (point(a).part < point(b).part || point(b).kind == PointKind::Exit)
        });
        let mut lines = FxHashMap::<u32, Vec<Vec<Position>>>::default();
        for stretch in stretches {
            let visits = lines.entry(line(stretch[0])).or_default();
            // A statement of several lines leaves one and comes back, but to other points of it.
            let goes_on = |visit: &&mut Vec<Position>| {
                visit.iter().all(|&old| stretch.iter().all(|&new| point(old) != point(new)))
            };
            match visits.last_mut().filter(goes_on) {
                Some(visit) => visit.extend(stretch),
                None => visits.push(stretch.to_vec()),
            }
        }
        lines
    }

    /// The parameters stand at the function's name, the result at its `return`, and a test at its clause.
    pub(super) fn listed_line(&self, side: Side, event: Position) -> u32 {
        let (points, Some(index)) = (self.points[side], self.point_at(side, event)) else {
            return 0;
        };
        let point = &points.points[index as usize];
        let mut clauses =
            (0..point.variables.len() as u16).filter_map(|own| points.clause(index, own));
        match point.kind {
            PointKind::Entry => points.function_of(point).line,
            PointKind::Exit => self.point(side, self.statement(side, event)).unwrap_or(point).line,
            _ => clauses.next().map_or(point.line, |clause| clause.line),
        }
    }
}
