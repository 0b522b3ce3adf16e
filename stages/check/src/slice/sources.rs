//! Chooses among the calls of changed code that a search has found.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::facts::Link;
use whybroke_schemas::trace::dependences::NodeId;

use super::Route;
use super::search::{Distance, Search, Visit};
use crate::compare::Contrast;
use crate::graph::{Event, STATEMENT_SIZE, Standing, Vertex};

/// The most calls that reruns are to choose among.
const ROUTE_LIMIT: usize = 6;

/// A difference, and the changed code that is nearest to it.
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
        if distance < old.distance || is_as_sure && goes_before(vertex, self.vertex(old.root)) {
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
        // A function may make many differences. Reruns choose among the first of its surest calls, its
        // nearest difference and its earliest. Within a rewrite, the nearest counts as the first.
        let time = |onset: Option<u32>| onset.map_or(NodeId::MAX, |own| self.vertex(own).time());
        let firsts = groups.values().filter_map(|group| {
            let surest = group.iter().take_while(|own| own.rank() == group[0].rank());
            surest.min_by_key(|own| {
                let onset = own.onset.filter(|&own| !self.vertex(own).is_in_changed_function());
                (own.call, !self.vertex(own.root).is_failing(), time(onset))
            })
        });
        let others = groups
            .values()
            .flat_map(|own| [own.first(), own.iter().min_by_key(|own| time(own.onset))]);
        let (all, mut roots) = (firsts.chain(others.flatten()), FxHashSet::default());
        let mut chosen = Vec::from_iter(all.filter(|own| roots.insert(own.root)).take(ROUTE_LIMIT));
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
        let made = self.sources.values().filter_map(|own| {
            Some((own.onset?, own.call, own.distance.assumptions == own.assumptions))
        });
        for (onset, call, is_sure) in made.chain(self.inherited.map(|onset| (onset, None, true))) {
            // Within a changed function, values may differ for a while and do no harm.
            let is_in_rewrite = self.vertex(onset).is_in_changed_function();
            // Pointers may differ by the allocator's doing alone.
            let is_address = self.vertex(onset).standing() == Standing::Differs(Contrast::Address);
            let mut last = Some(onset).filter(|_| !is_address);
            while let Some((difference, effect)) =
                last.and_then(|own| Some((own, self.visit(self.visit(own).effect?))))
            {
                let key = (effect.start, effect.onset);
                let later = self.sources.get(&key);
                // The rewritten call goes on, or a helper of it that is not itself given the difference.
                let goes_on = |later: &Source| {
                    later.call == call
                        || later.is_within(call)
                            && self.vertex(difference).shared_call().bad != later.call
                };
                let distance = later.map_or(effect.distance, |later| later.distance);
                // A difference of doubtful origin counts only for the values that are made of it.
                let mut way = self.path(difference).take_while(|&own| Some(own) != effect.onset);
                let is_carried = distance.assumptions >= self.visit(onset).distance.assumptions
                    && (is_sure || way.all(|own| self.visit(own).link == Link::Data))
                    && !(is_in_rewrite && later.is_some_and(goes_on));
                last = (is_carried && carriers.insert(key)).then_some(effect.onset).flatten();
            }
        }
        carriers
    }
}

/// Whether a root tells more than one of the other run. The failing run's does, unless the passing run's
/// comes in a later call: then the failing run has left an older value as it was.
fn goes_before(root: Vertex, other: Vertex) -> bool {
    let Sides { bad, good } = Sides::of(root.side, root, other);
    let call = good.shared_call().bad.filter(|call| call.position.stream == bad.position.stream);
    let first = if call.is_some_and(|call| call > bad.event) { Side::Good } else { Side::Bad };
    root.side != other.side && root.side == first
}
