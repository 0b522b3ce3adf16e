//! Chooses the calls that are listed as they ran.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::findings::{FindingKind, Place, StepRole};
use whybroke_schemas::strands::{LineVisit, Listing, STACK_LINES};
use whybroke_strands::LISTED_LINES;

use super::lines::Lister;
use super::teller::Teller;
use crate::graph::{Event, Vertex};

impl<'r> Teller<'_, 'r> {
    /// One for the call of each candidate that lies in an edited function, or reads unwritten memory.
    /// Then one for each of the nearest edited functions that the harm depends on.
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
        self.strand.grounds =
            self.edited_grounds().into_iter().map(|own| list(own.bare_vertex())).collect();
        self.strand.listings = calls.into_values().collect();
        self.strand.stack = self.stack(&lister).unwrap_or_default();
    }

    /// For each function that has an edited line among the grounds or on the way on, the nearest of those.
    fn edited_grounds(&self) -> Vec<Event<'r>> {
        let (mut points, mut functions) = (FxHashSet::default(), FxHashSet::default());
        let onward = self.route.path.iter().map(|own| &own.vertex);
        let failing = self.route.grounds.iter().chain(onward).filter(|own| own.is_failing());
        let statements = failing.map(|own| own.statement()).filter(|own| {
            points.insert(own.point_index())
                && own.is_edited(self.judge)
                && functions.insert(own.point().function)
        });
        statements.take(LISTED_LINES.len()).collect()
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
    let is_inlined = shown.beginning().is_entry() && shown.point().inlined > 0;
    let caller = shown.callers().next().filter(|caller| caller.is_call() || is_inlined);
    Listing {
        place: start(shown),
        passing_place: centres.good.map(start),
        // A caller that is gone has no place in the bad version.
        caller: caller.and_then(|own| own.place().filter(|at| at.function == own.function().name)),
        lines: lines.flat_map(|centre| lister.lines(centre, harm)).collect(),
    }
}
