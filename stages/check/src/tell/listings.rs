//! Chooses the calls that are listed as they ran.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::findings::{FindingKind, Place, StepRole};
use whybroke_schemas::strands::{LineVisit, Listing, STACK_LINES};

use super::lines::Lister;
use super::teller::Teller;
use crate::graph::{Event, Vertex};

/// How many events before and after a step are searched for other edited functions.
const REACH: usize = 200;
/// The most edited functions that are listed though they hold no step.
const NEIGHBOUR_LIMIT: usize = 3;

impl<'r> Teller<'_, 'r> {
    /// One for the call of each candidate that lies in an edited function, or reads unwritten memory.
    /// Then one for each of the edited functions that run nearest to those.
    pub(super) fn add_listings(&mut self) {
        let all = self.strand.leads.iter().copied().chain(0..self.members.len() as u32);
        let mut told =
            Vec::from_iter(all.map(|index| (index, self.members[index as usize].vertex)));
        told.retain(|&(index, vertex)| {
            self.step(index).role == StepRole::Change
                || vertex.is_unwritten()
                || vertex.statement().is_in_edited_function(self.judge)
        });
        let steps = told.iter().filter(|(index, _)| !self.strand.probes.contains(index));
        let steps = Vec::from_iter(steps.map(|&(_, vertex)| vertex));
        let (lister, mut calls) = (Lister::new(self, &steps), IndexMap::new());
        let mut list = |vertex: Vertex<'r>| {
            let entry = vertex.statement().entry();
            let call = calls.entry(entry.in_each_run().bad.unwrap_or(entry));
            let index = call.index() as u32;
            call.or_insert_with(|| listing(&lister, vertex));
            index
        };
        for (index, vertex) in told {
            self.strand.candidates[index as usize].listing = Some(list(vertex));
        }
        self.strand.neighbours =
            self.neighbours(&steps).map(|own| list(own.bare_vertex())).collect();
        self.strand.listings = calls.into_values().collect();
        self.strand.stack = self.stack(&lister).unwrap_or_default();
    }

    /// For each other function in which the failing run comes to an edited line, the visit nearest to a step.
    /// Those that the passing run lacks come first.
    fn neighbours(&self, steps: &[Vertex<'r>]) -> impl Iterator<Item = Event<'r>> + use<'r> {
        let centres =
            Vec::from_iter(steps.iter().filter_map(|own| own.statement().failing_event()));
        let mut functions = FxHashSet::from_iter(centres.iter().map(|own| own.point().function));
        let mut events = Vec::from_iter(centres.iter().flat_map(|&centre| {
            let around = centre.following().take(REACH).chain(centre.preceding().take(REACH));
            around.map(move |event| (event.distance(centre), event))
        }));
        events.sort_by_key(|&(distance, _)| distance);
        events.retain(|(_, own)| {
            own.is_edited(self.judge)
                && own.cells().next().is_some()
                && functions.insert(own.point().function)
        });
        events.sort_by_key(|(_, event)| event.is_shared());
        events.into_iter().take(NEIGHBOUR_LIMIT).map(|(_, event)| event)
    }

    fn stack(&mut self, lister: &Lister<'_, 'r>) -> Option<Vec<LineVisit>> {
        (self.step(self.strand.symptom?).kind == FindingKind::Crash).then_some(())?;
        let callers = self.ending().filter(|own| own.is_failing())?.statement().callers();
        Some(callers.take(STACK_LINES).map_while(|call| lister.line_of(call)).collect())
    }
}

fn listing<'r>(lister: &Lister<'_, 'r>, harm: Vertex<'r>) -> Listing {
    let own = harm.statement();
    let other = own.entry().counterpart().and_then(|entry| {
        let anchor = own.anchor()?[entry.side];
        [anchor].into_iter().chain(anchor.callers()).find(|event| event.entry() == entry.entry())
    });
    let centres = Sides::of(own.side, Some(own), other);
    let shown = centres.bad.unwrap_or(own);
    let lines = Side::BOTH.into_iter().filter_map(|side| centres[side]);
    let start =
        |own: Event| Place { line: own.function().line, ..Place::of(own.points(), own.point()) };
    // An inlined function has no call, and a caller that is gone has no place in the bad version.
    let caller = shown.callers().next().filter(|caller| caller.is_call());
    Listing {
        place: start(shown),
        passing_place: centres.good.map(start),
        caller: caller.and_then(|own| own.place().filter(|at| at.function == own.function().name)),
        lines: lines.flat_map(|centre| lister.lines(centre, harm)).collect(),
    }
}
