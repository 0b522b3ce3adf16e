//! Chooses the calls that are listed as they ran.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::findings::{FindingKind, Place, StepRole};
use whybroke_schemas::strands::{LineVisit, Listing};
use whybroke_schemas::trace::dependences::Position;

use super::teller::Teller;
use crate::slice::Vertex;

/// How many events before and after a step are searched for other edited functions.
const REACH: u32 = 200;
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
    /// Those that the passing run lacks come first.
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
        let events = (1..REACH).flat_map(around).filter(|&event| {
            points.insert(runs.point_at(Side::Bad, event))
                && self.is_edited(Side::Bad, event)
                && runs.point(Side::Bad, event).is_some_and(|own| !own.variables.is_empty())
                && functions.insert(function(event))
        });
        let mut events = Vec::from_iter(events);
        events.sort_by_key(|&event| runs.aligned(Side::Bad, event).is_some());
        events
            .into_iter()
            .take(NEIGHBOUR_LIMIT)
            .map(|event| Vertex::bare(Side::Bad, event))
            .collect()
    }

    fn stack(&self) -> Option<Vec<LineVisit>> {
        let (runs, ending) =
            (self.runs, self.ending.as_ref().filter(|own| own.side() == Side::Bad)?);
        (self.step(self.strand.symptom?).kind == FindingKind::Crash).then_some(())?;
        let line = |call: Position| {
            let line = runs.listed_line(Side::Bad, call);
            let visits = runs.visits(Side::Bad, call).remove(&line)?;
            let visit = visits.into_iter().find(|own| own.contains(&call))?;
            Some(self.line_visit(Side::Bad, line, &visit))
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
}
