//! Chooses among the calls of changed code that a search has found.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;
use whybroke_schemas::facts::Link;
use whybroke_schemas::trace::dependences::NodeId;

use super::Route;
use super::search::{Distance, Search, Visit};
use crate::compare::Contrast;
use crate::graph::{Event, STATEMENT_SIZE, Standing};

/// The most calls that reruns are to choose among.
const ROUTE_LIMIT: usize = 6;

/// A difference, and the changed code that is nearest to it. That of the failing run comes first.
#[derive(Clone, Copy)]
pub(super) struct Source<'r> {
    /// `None` stands for the symptom.
    onset: Option<u32>,
    root: u32,
    pub distance: Distance,
    /// Those on the way from its onset to the symptom.
    assumptions: u32,
    /// Whether the difference also depends on an earlier one that changed code has made.
    is_carrier: bool,
    /// The failing run's entry of the call that holds its first root.
    call: Option<Event<'r>>,
}

impl Source<'_> {
    /// A sure difference comes first, and then one that the source makes itself.
    fn rank(&self) -> (u32, bool, u32) {
        (self.assumptions, self.is_carrier, self.distance.assumptions)
    }

    /// Whether it is made during a call, which is given by its entry.
    fn is_within(&self, call: Option<Event>) -> bool {
        let callers = self.call.into_iter().flat_map(Event::callers);
        callers.take(STATEMENT_SIZE).any(|caller| Some(caller.entry()) == call)
    }
}

impl<'r> Search<'r> {
    /// `doubt` is what is assumed in taking this visit for a root.
    pub(super) fn add_source(&mut self, root: u32, doubt: u32) {
        let (Visit { start, onset, mut distance, .. }, vertex) =
            (*self.visit(root), self.vertex(root));
        distance.assumptions += doubt;
        let rest =
            onset.filter(|&own| own != root).map_or(distance, |own| self.visit(own).distance);
        let (assumptions, call) = (rest.assumptions, vertex.shared_call().bad);
        let new = Source { onset, root, distance, assumptions, is_carrier: false, call };
        let old = *self.sources.entry((start, onset)).or_insert(new);
        let is_as_sure = distance.assumptions <= old.distance.assumptions;
        let is_first_failing = vertex.is_failing() && !self.vertex(old.root).is_failing();
        if distance < old.distance || is_as_sure && is_first_failing {
            let distance = distance.min(old.distance);
            self.sources.insert((start, onset), Source { root, distance, ..old });
        }
    }

    /// A route for each of the likeliest sources. `link` leads from the starts to the symptom.
    pub(super) fn routes(&self, link: Link) -> Vec<Route<'r>> {
        let carriers = self.carriers();
        let marked =
            |(key, own): (_, &Source<'r>)| Source { is_carrier: carriers.contains(key), ..*own };
        let mut sources = Vec::from_iter(self.sources.iter().map(marked));
        sources.sort_by_key(|source| (source.rank(), source.distance.edges));
        let function = |source: &Source| &self.vertex(source.root).function().name;
        let mut groups = IndexMap::<_, Vec<Source>>::new();
        sources.into_iter().for_each(|own| groups.entry(function(&own)).or_default().push(own));
        // A function may make many differences. Reruns choose between the nearest and the earliest.
        let time = |own: &&Source| own.onset.map_or(NodeId::MAX, |own| self.vertex(own).time());
        let earliest = groups.values().filter_map(|group| {
            group.iter().min_by_key(time).filter(|earliest| earliest.root != group[0].root)
        });
        let nearest = groups.values().map(|group| &group[0]);
        let mut chosen = Vec::from_iter(nearest.chain(earliest).take(ROUTE_LIMIT));
        chosen.sort_by_key(|source| source.rank());
        let route = |source: &&Source| {
            // A caller's difference reaches the symptom through the call.
            let is_rival = |other: &&Source| {
                function(other) != function(source)
                    && !source.is_within(other.call)
                    && other.rank() <= source.rank()
            };
            let (is_carrier, is_unrivalled) = (source.is_carrier, !chosen.iter().any(is_rival));
            Route { is_carrier, is_unrivalled, ..self.rooted_route(source.root, link) }
        };
        chosen.iter().map(route).collect()
    }

    /// The keys of the sources that surely work from a difference which earlier changed code has made.
    fn carriers(&self) -> FxHashSet<(u32, Option<u32>)> {
        let mut carriers = FxHashSet::default();
        let sure = self.sources.values().filter(|own| own.distance.assumptions == own.assumptions);
        let made = sure.filter_map(|source| Some((source.onset?, source.call)));
        for (onset, call) in made.chain(self.inherited.map(|onset| (onset, None))) {
            // Within a changed function, values may differ for a while and do no harm.
            let is_in_rewrite = self.vertex(onset).is_in_changed_function();
            // Pointers may differ by the allocator's doing alone.
            let is_address = self.vertex(onset).standing() == Standing::Differs(Contrast::Address);
            let mut last = Some(onset).filter(|_| !is_address);
            while let Some((difference, effect)) =
                last.and_then(|own| Some((self.vertex(own), self.visit(self.visit(own).effect?))))
            {
                let key = (effect.start, effect.onset);
                let later = self.sources.get(&key);
                // The rewritten call goes on, or a helper of it that is not itself given the difference.
                let goes_on = |later: &Source| {
                    later.call == call
                        || later.is_within(call) && difference.shared_call().bad != later.call
                };
                let distance = later.map_or(effect.distance, |later| later.distance);
                let is_carried = distance.assumptions >= self.visit(onset).distance.assumptions
                    && !(is_in_rewrite && later.is_some_and(goes_on));
                last = (is_carried && carriers.insert(key)).then_some(effect.onset).flatten();
            }
        }
        carriers
    }
}
