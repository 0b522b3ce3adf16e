//! Lists the lines of a call as they ran, with their values.

use std::iter::successors;

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::facts::Datum;
use whybroke_schemas::findings::{FindingKind, Place, StepRole};
use whybroke_schemas::points::{PointKind, Role, Value, ValueKind};
use whybroke_schemas::strands::{LineValue, LineVisit, Listing};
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
/// The most edited functions that are listed though they hold no step.
const NEIGHBOUR_LIMIT: usize = 3;
/// The most callers of a crash whose lines are listed.
const FRAME_LIMIT: usize = 6;

impl Teller<'_> {
    /// One for the call of each candidate that lies in an edited function, or reads unwritten memory.
    /// Then one for each of the edited functions that run nearest to those.
    pub(super) fn add_listings(&mut self) {
        let (runs, mut calls) = (self.runs, IndexMap::new());
        let statement = |own: &Vertex| runs.statement(own.side(), own.position());
        let all = self.strand.leads.iter().copied().chain(0..self.strand.candidates.len() as u32);
        let mut told = Vec::from_iter(all.filter_map(|own| Some((own, self.told(own)?.clone()))));
        told.retain(|(index, vertex)| {
            self.step(*index).role == StepRole::Change
                || vertex.is_unwritten()
                || self.is_in_edited_function(vertex.side(), statement(vertex))
        });
        let steps = told.iter().filter(|(index, _)| !self.strand.probes.contains(index));
        let steps = Vec::from_iter(steps.map(|(_, vertex)| vertex));
        let mut list = |teller: &Self, vertex: &Vertex| {
            let (side, entry) = (vertex.side(), runs.entry(vertex.side(), statement(vertex)));
            let call = runs.aligned(side, entry).map_or((side, entry), |own| (Side::Bad, own.bad));
            if !calls.contains_key(&call) {
                calls.insert(call, teller.listing(vertex, statement(vertex), &steps)?);
            }
            calls.get_index_of(&call).map(|own| own as u32)
        };
        for (index, vertex) in &told {
            self.strand.candidates[*index as usize].listing = list(self, vertex);
        }
        let neighbours = self.neighbours(&steps).into_iter();
        self.strand.neighbours = neighbours.filter_map(|own| list(self, &own)).collect();
        self.strand.listings = calls.into_values().collect();
        self.strand.stack = self.stack().unwrap_or_default();
    }

    /// For each other function in which the failing run comes to an edited line, the visit nearest to a step.
    fn neighbours(&self, steps: &[&Vertex]) -> Vec<Vertex> {
        let runs = self.runs;
        let function = |event: Position| Some(runs.point(Side::Bad, event)?.function);
        let own = steps.iter().filter_map(|own| {
            runs.failing_position(own.side(), runs.statement(own.side(), own.position()))
        });
        let centres = Vec::from_iter(own);
        let mut functions = FxHashSet::from_iter(centres.iter().map(|&own| function(own)));
        let around = |distance: u32| {
            centres.iter().flat_map(move |&centre| {
                let events =
                    [centre.event.checked_add(distance), centre.event.checked_sub(distance)];
                events.into_iter().flatten().map(move |event| Position { event, ..centre })
            })
        };
        let mut points = FxHashSet::default();
        let events = (1..EVENT_LIMIT as u32).flat_map(around).filter(|&event| {
            points.insert(runs.point_at(Side::Bad, event))
                && self.is_edited(Side::Bad, event)
                && runs.point(Side::Bad, event).is_some_and(|own| !own.variables.is_empty())
                && functions.insert(function(event))
        });
        events.take(NEIGHBOUR_LIMIT).map(|event| Vertex::bare(Side::Bad, event)).collect()
    }

    fn stack(&self) -> Option<Vec<LineVisit>> {
        let (runs, ending) =
            (self.runs, self.ending.as_ref().filter(|own| own.side() == Side::Bad)?);
        (self.step(self.strand.symptom?).kind == FindingKind::Crash).then_some(())?;
        let line = |call: Position| {
            let line = runs.listed_line(Side::Bad, call);
            let visits = runs.visits(Side::Bad, call).remove(&line)?;
            let visit = visits.into_iter().find(|own| own.contains(&call))?;
            Some(self.line_visit(Side::Bad, line, &visit, false))
        };
        let callers = runs.callers(Side::Bad, runs.statement(Side::Bad, ending.position()));
        Some(callers.take(FRAME_LIMIT).map_while(line).collect())
    }

    fn listing(&self, harm: &Vertex, statement: Position, steps: &[&Vertex]) -> Option<Listing> {
        let (runs, side) = (self.runs, harm.side());
        let entry = runs.entry(side, statement);
        let centre = |own: Side| {
            let (entries, anchor) =
                (runs.aligned(side, entry)?, runs.anchor(side, statement)?[own]);
            let mut calls = [anchor].into_iter().chain(runs.callers(own, anchor));
            calls.find(|&event| runs.entry(own, event) == runs.entry(own, entries[own]))
        };
        let centres = Sides::from_fn(|own| if own == side { Some(statement) } else { centre(own) });
        let shown = if centres.bad.is_some() { Side::Bad } else { Side::Good };
        let (points, point) = (runs.points[shown], runs.point(shown, centres[shown]?)?);
        let place = Place { line: points.function_of(point).line, ..Place::of(points, point) };
        let lines = Side::BOTH.into_iter().filter_map(|own| Some((own, centres[own]?)));
        let lines = lines.flat_map(|(own, centre)| self.lines(own, centre, harm, steps)).collect();
        let caller =
            runs.callers(shown, centres[shown]?).next().and_then(|call| runs.place(shown, call));
        Some(Listing { place, caller, lines })
    }

    /// One visit to each line, the most telling line first.
    fn lines(
        &self,
        side: Side,
        centre: Position,
        harm: &Vertex,
        steps: &[&Vertex],
    ) -> Vec<LineVisit> {
        let (runs, route) = (self.runs, &self.route);
        // The steps, then what the harm depends on in the call, and then the way on to the symptom.
        let path = route.members.iter().rev().filter(|own| own.part != Part::Inner);
        let members = route.inside.iter().map(|&own| self.vertex(own));
        let members = members.chain(path.map(|own| &own.vertex));
        let mut nearness = FxHashMap::default();
        for (order, own) in steps.iter().copied().chain(members).enumerate() {
            nearness
                .entry((own.side(), runs.statement(own.side(), own.position())))
                .or_insert(order);
        }
        let controls =
            successors(runs.vertex(harm.control()), |inner| runs.vertex(inner.control()));
        let controls = controls.take(STATEMENT_SIZE).filter_map(|own| match own.side() == side {
            true => Some(own.position()),
            false => Some(runs.aligned(own.side(), own.position())?[side]),
        });
        let is_here = |&event: &Position| runs.entry(side, event) == runs.entry(side, centre);
        let mut enclosing = Vec::from_iter(controls.filter(is_here));
        enclosing.dedup_by_key(|&mut event| runs.listed_line(side, event));
        enclosing.truncate(ENCLOSING_LIMIT);

        let failing =
            route.episode.iter().filter(|_| side == Side::Good).map(|own| &own.events.bad);
        let failing = failing.flat_map(|own| {
            (own.start.event..own.end.event).map(|event| Position { event, ..own.start })
        });
        let failing_texts = FxHashSet::from_iter(
            failing.filter_map(|event| Some(runs.point(Side::Bad, event)?.text)),
        );
        let (visits, centre_line) = (runs.visits(side, centre), runs.listed_line(side, centre));
        let ranked = |(line, visits): (u32, Vec<Vec<Position>>)| {
            let order = |visit: &Vec<Position>| {
                let near = visit.iter().filter_map(|&event| nearness.get(&(side, event))).min();
                let near = near.copied().unwrap_or(usize::MAX);
                let distance = visit.iter().map(|own| own.event.abs_diff(centre.event)).min();
                (near, visit[0] > centre, distance)
            };
            // A test is shown in the round of the harm, and a write where the harm depends on it.
            let is_pinned = |visit: &Vec<Position>| {
                let mut points = visit.iter().filter_map(|&event| runs.point(side, event));
                let writes =
                    points.any(|own| own.variables.iter().any(|own| own.role == Role::Write));
                order(visit).0 < if writes { usize::MAX } else { steps.len() }
            };
            let (is_repeated, near) =
                (visits.len() > 1, visits.iter().map(|own| order(own).0).min()?);
            let visit = visits.into_iter().min_by_key(|visit| {
                let (near, is_later, distance) = order(visit);
                (if is_pinned(visit) { near } else { usize::MAX }, is_later, distance)
            })?;
            let ((_, is_later, distance), point) = (order(&visit), runs.point(side, visit[0])?);
            let (is_step, is_cause) = (near < steps.len(), near < usize::MAX);
            let is_frame =
                point.kind == PointKind::Entry || visit.iter().any(|own| enclosing.contains(own));
            let is_edited = visit.iter().any(|&event| self.is_edited(side, event));
            let is_alone = visit.iter().all(|&event| runs.aligned(side, event).is_none());
            // A line from another round of a loop would seem to belong to this one.
            let is_in_order = (line > centre_line) == is_later;
            let is_wanted = match side {
                Side::Bad => {
                    is_frame || is_cause || is_in_order && (is_edited || is_alone && is_later)
                }
                Side::Good if failing_texts.contains(&point.text) && !is_step => false,
                Side::Good => is_edited || is_alone && is_cause,
            };
            let is_old = !(is_frame || is_step || is_edited || is_alone);
            let rank = (!is_frame, !is_edited, near, distance);
            is_wanted.then_some((rank, is_old, line, visit, is_repeated))
        };
        let (mut lines, mut old) = (Vec::from_iter(visits.into_iter().filter_map(ranked)), 0..);
        lines.sort_unstable();
        lines.retain(|&(_, is_old, ..)| !is_old || old.next() < Some(OLD_LINE_LIMIT));
        let listed = lines.into_iter().take(LINE_LIMIT);
        listed
            .map(|(.., line, visit, is_repeated)| self.line_visit(side, line, &visit, is_repeated))
            .collect()
    }

    fn line_visit(
        &self,
        side: Side,
        line: u32,
        visit: &[Position],
        is_repeated: bool,
    ) -> LineVisit {
        let statement = self.runs.located(side, visit[0]).filter(|own| own.place.line == line);
        LineVisit { side, line, statement, is_repeated, values: self.line_values(side, visit) }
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
    /// For each line of an event's call, the events of each visit to it.
    fn visits(&self, side: Side, centre: Position) -> FxHashMap<u32, Vec<Vec<Position>>> {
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
    fn listed_line(&self, side: Side, event: Position) -> u32 {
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
