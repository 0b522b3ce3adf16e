//! Lists the lines of a call as they ran, with their values.

use std::iter::successors;

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::facts::Datum;
use whybroke_schemas::findings::{Place, StepRole};
use whybroke_schemas::points::{PointKind, Role};
use whybroke_schemas::strands::{LineValue, LineVisit, Listing, Visibility};
use whybroke_schemas::trace::dependences::{Dependence, Position};

use super::facts::is_telling;
use super::teller::Teller;
use crate::runs::{Handle, Standing};
use crate::slice::{STATEMENT_SIZE, Vertex};

/// How many of a call's own events are looked at on each side of the harm, and how many lines are kept.
const EVENT_LIMIT: usize = 1000;
const LINE_LIMIT: usize = 32;
/// How many conditions around the harm are listed in any case.
const ENCLOSING_LIMIT: usize = 3;

impl Teller<'_> {
    /// One for the call of each step of the change, and one for the call in which it first leads the runs apart.
    pub(super) fn add_listings(&mut self) {
        let is_change = |&own: &u32| self.step(own).role == StepRole::Change;
        let all = self
            .strand
            .leads
            .iter()
            .copied()
            .chain((0..self.strand.candidates.len() as u32).filter(is_change));
        let parts_runs = |index: &u32| {
            let vertex = self.members.get(index).map(|&member| self.vertex(member));
            self.strand.candidates[*index as usize].visibility != Visibility::Optional
                && self.step(*index).role == StepRole::Effect
                && vertex.is_some_and(|own| self.decides(own) || own.is_unwritten())
        };
        let all = all.chain((0..self.strand.candidates.len() as u32).find(parts_runs));
        let steps = all.filter_map(|index| {
            Some((index, self.members.get(&index).copied().or(self.route.root)?))
        });
        let (steps, mut calls) = (Vec::from_iter(steps), Vec::new());
        for &(index, member) in &steps {
            let (runs, vertex) = (self.runs, self.vertex(member));
            let (side, statement) =
                (vertex.side(), runs.statement(vertex.side(), vertex.position()));
            let entry = runs.entry(side, statement);
            let call =
                runs.aligned(side, entry).map_or((side, entry), |both| (Side::Bad, both.bad));
            if !calls.contains(&call) {
                let leads = Vec::from_iter(steps.iter().map(|&(_, own)| self.vertex(own)));
                let Some(listing) = self.listing(vertex, statement, &leads) else { continue };
                calls.push(call);
                self.strand.listings.push(listing);
            }
            self.strand.candidates[index as usize].listing =
                calls.iter().position(|&own| own == call).map(|own| own as u32);
        }
    }

    fn listing(&self, harm: &Vertex, statement: Position, leads: &[&Vertex]) -> Option<Listing> {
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
        let lines = lines.flat_map(|(own, centre)| self.lines(own, centre, harm, leads)).collect();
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
        leads: &[&Vertex],
    ) -> Vec<LineVisit> {
        let runs = self.runs;
        let mut events = Vec::from_iter(runs.earlier(side, centre).take(EVENT_LIMIT));
        events.reverse();
        events.extend([centre].into_iter().chain(runs.later(side, centre).take(EVENT_LIMIT)));
        let file = |event: Position| runs.point(side, event).map(|point| &point.included);
        events.retain(|&event| file(event) == file(centre));
        let point = |event: Position| runs.point(side, event).expect("the event was recorded");
        // The parameters stand at the function's name, and its result at the `return`.
        let line = |event: Position| match point(event).kind {
            PointKind::Entry => runs.points[side].function_of(point(event)).line,
            PointKind::Exit => point(runs.statement(side, event)).line,
            _ => point(event).line,
        };
        if let Some(&exit) = events.last().filter(|&&last| point(last).kind == PointKind::Exit) {
            let last = runs.statement(side, exit).max(centre);
            events.retain(|&event| event <= last || event == exit);
        }
        let visits = events.chunk_by(|&a, &b| {
            line(a) == line(b)
                && (point(a).part < point(b).part || point(b).kind == PointKind::Exit)
        });

        let own = self.route.members.iter().map(|member| &member.vertex);
        let own = own.filter(|own| own.side() == side && own.standing != Standing::Agrees);
        let on_route = FxHashSet::from_iter(own.map(Vertex::position));
        let controls =
            successors(runs.vertex(harm.control()), |inner| runs.vertex(inner.control()));
        let controls = controls.take(STATEMENT_SIZE).filter_map(|own| match own.side() == side {
            true => Some(own.position()),
            false => Some(runs.aligned(own.side(), own.position())?[side]),
        });
        let mut enclosing =
            Vec::from_iter(controls.filter(|event| events.binary_search(event).is_ok()));
        enclosing.dedup_by_key(|&mut event| line(event));
        enclosing.truncate(ENCLOSING_LIMIT);

        let failing =
            self.route.episode.iter().filter(|_| side == Side::Good).map(|own| &own.events.bad);
        let failing = failing.flat_map(|own| {
            (own.start.event..own.end.event).map(|event| Position { event, ..own.start })
        });
        let failing_texts = FxHashSet::from_iter(
            failing.filter_map(|event| Some(runs.point(Side::Bad, event)?.text)),
        );
        let mut chosen = FxHashMap::<u32, Vec<&[Position]>>::default();
        visits.for_each(|visit| chosen.entry(line(visit[0])).or_default().push(visit));
        let is_on_route = |visit: &[Position]| visit.iter().any(|event| on_route.contains(event));
        let distance =
            |visit: &[Position]| (visit[0] > centre, visit[0].event.abs_diff(centre.event));
        let mut lines = Vec::from_iter(chosen.into_values().filter_map(|all| {
            let lead = |visit: &[Position]| {
                let is_here = |lead: &&Vertex| {
                    lead.side() == side && visit.contains(&runs.statement(side, lead.position()))
                };
                leads.iter().position(is_here).unwrap_or(usize::MAX)
            };
            let visit = all
                .iter()
                .copied()
                .min_by_key(|own| (lead(own), !is_on_route(own), distance(own)))?;
            let is_edited = visit.iter().any(|&event| match side {
                Side::Bad => self.is_edited(event),
                Side::Good => runs.is_changed(side, event),
            });
            let is_frame = visit
                .iter()
                .any(|&own| enclosing.contains(&own) || point(own).kind == PointKind::Entry);
            let is_alone = visit.iter().all(|&event| runs.aligned(side, event).is_none());
            let is_lead = lead(visit) < usize::MAX;
            let rank = (!is_frame, !is_edited && !is_lead, !is_on_route(visit), distance(visit).1);
            let has_moved = !is_lead && failing_texts.contains(&point(visit[0]).text);
            // A line from another round of a loop would seem to belong to this one.
            let is_in_order = (line(visit[0]) > line(centre)) == (visit[0] > centre);
            let is_wanted = match side {
                Side::Bad => is_in_order || is_lead || is_on_route(visit),
                Side::Good => {
                    is_edited && !has_moved || is_alone && is_on_route(visit) && !has_moved
                }
            };
            is_wanted.then_some((rank, visit, all.len() > 1))
        }));
        lines.sort_unstable();
        let listed = |(_, visit, is_repeated): (_, &[Position], bool)| LineVisit {
            side,
            line: line(visit[0]),
            statement: runs.located(side, visit[0]).filter(|own| own.place.line == line(visit[0])),
            is_repeated,
            values: self.line_values(side, visit),
        };
        lines.into_iter().take(LINE_LIMIT).map(listed).collect()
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
            let variables = runs.point(side, event).map_or(&[][..], |point| &point.variables);
            for (variable, id) in runs.graphs[side].values_at(event) {
                let (cell, role) = ((event, variable), variables[usize::from(variable)].role);
                // A test within a macro has no words of the source.
                let is_hidden = role == Role::Test
                    && runs
                        .point_at(side, event)
                        .and_then(|own| runs.points[side].clause(own, variable))
                        .is_none();
                let Some(operand) = self.values.reading(side, cell).filter(|_| !is_hidden) else {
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
                let is_object = matches!(operand.values[side], Some(Datum::Into(_)))
                    && !bases.contains(&id)
                    && self.route.find(Handle { side, id }).is_some();
                if !is_known && (role == Role::Write || is_object || is_telling(&operand.values)) {
                    all.push(LineValue { role, operand, tests });
                }
            }
        }
        all
    }
}
