//! Chooses among the calls of changed code that a search has found.

use indexmap::IndexSet;
use rustc_hash::FxHashSet;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::facts::Link;
use whybroke_schemas::trace::dependences::{NodeId, Position};

use super::Route;
use super::search::{Distance, Search};
use crate::compare::Contrast;
use crate::runs::{Handle, Standing};

/// The most calls that reruns are to choose among.
const ROUTE_LIMIT: usize = 6;

/// A difference, and the changed code that is nearest to it.
#[derive(Clone, Copy)]
pub(super) struct Source {
    /// `None` stands for the symptom.
    pub onset: Option<u32>,
    pub roots: Sides<Option<u32>>,
    pub distance: Distance,
    /// Those on the way from its onset to the symptom.
    pub assumptions: u32,
    /// Whether the difference also depends on an earlier one that changed code has made.
    pub is_carrier: bool,
    /// The failing run's entry of the call that holds its first root.
    pub call: Option<Position>,
}

impl Source {
    /// A sure difference comes first, and then one that the source makes itself.
    fn rank(&self) -> (u32, bool, u32) {
        (self.assumptions, self.is_carrier, self.distance.assumptions)
    }
}

impl Search<'_> {
    /// A route for each of the likeliest sources.
    pub(super) fn routes(&self, starts: &[Vec<Handle>]) -> Vec<Route> {
        let (runs, carriers) = (self.graph.runs, self.carriers());
        let marked =
            |(key, source): (_, &Source)| Source { is_carrier: carriers.contains(key), ..*source };
        let mut sources = Vec::from_iter(self.sources.iter().map(marked));
        sources.sort_by_key(|source| (source.rank(), source.distance.edges));
        let functions = Vec::from_iter(sources.iter().map(|source| {
            let root = self.vertex(self.main_root(source));
            let point = runs.point(root.side(), root.position())?;
            Some(&runs.points[root.side()].function_of(point).name)
        }));
        let time =
            |onset: Option<u32>| onset.map_or(NodeId::MAX, |own| runs.time(&self.vertex(own)));
        let (mut chosen, mut seen) = (IndexSet::<usize>::new(), FxHashSet::default());
        for nearest in
            (0..sources.len()).filter(|&index| seen.insert(functions[index])).take(ROUTE_LIMIT)
        {
            // A function may make many differences. Reruns choose between the first and the nearest.
            let own =
                (nearest..sources.len()).filter(|&index| functions[index] == functions[nearest]);
            let as_sure =
                own.clone().filter(|&index| sources[index].rank() == sources[nearest].rank());
            let first = as_sure.min_by_key(|&index| {
                let Source { call, roots, onset, .. } = sources[index];
                (call, roots.bad.is_none(), time(onset.filter(|&own| !self.is_in_rewrite(own))))
            });
            let earliest = own.min_by_key(|&index| time(sources[index].onset));
            chosen.extend([first, Some(nearest), earliest].into_iter().flatten());
        }
        // Each function gets a place before any gets a second.
        let mut seen = FxHashSet::default();
        let (firsts, others): (Vec<_>, Vec<_>) =
            chosen.iter().partition(|&&own| seen.insert(functions[own]));
        let mut kept = Vec::<usize>::from_iter(firsts.into_iter().chain(others).take(ROUTE_LIMIT));
        kept.sort_by_key(|&index| (sources[index].rank(), chosen.get_index_of(&index)));
        let route = |&index: &usize| {
            let source = &sources[index];
            // A caller's difference reaches the symptom through the call.
            let is_rival = |&other: &usize| {
                functions[other] != functions[index]
                    && !runs.is_within(source.call, sources[other].call)
                    && sources[other].rank() <= source.rank()
            };
            let route = Route::of(self, starts, source, self.main_root(source));
            Route { is_unrivalled: !chosen.iter().any(is_rival), ..route }
        };
        kept.iter().map(route).collect()
    }

    /// The keys of the sources that surely work from a difference which earlier changed code has made.
    fn carriers(&self) -> FxHashSet<(u32, Option<u32>)> {
        let mut carriers = FxHashSet::default();
        let made = self.sources.values().filter_map(|own| Some((own.onset?, Some(own))));
        for (onset, source) in made.chain(self.inherited.map(|onset| (onset, None))) {
            let is_sure = source.is_none_or(|own| own.distance.assumptions == own.assumptions);
            // Pointers may differ by the allocator's doing alone.
            let mut last = Some(onset)
                .filter(|_| self.vertex(onset).standing != Standing::Differs(Contrast::Address));
            while let Some((difference, effect)) =
                last.and_then(|own| Some((own, self.visit(self.visit(own).effect?))))
            {
                let (key, call) = ((effect.start, effect.onset), source.and_then(|own| own.call));
                let later = self.sources.get(&key);
                let distance = later.map_or(effect.distance, |own| own.distance);
                // A difference of doubtful origin counts only for the values that are made of it.
                let mut way = self.path(difference).take_while(|&own| Some(own) != effect.onset);
                let is_carried = distance.assumptions >= self.visit(onset).distance.assumptions
                    && (is_sure || way.all(|own| self.visit(own).link == Link::Data))
                    && !(self.is_in_rewrite(onset)
                        && later.is_some_and(|own| self.works_for(own, call, difference)));
                last = (is_carried && carriers.insert(key)).then_some(effect.onset).flatten();
            }
        }
        carriers
    }

    /// Within a changed function, values may differ for a while and do no harm.
    fn is_in_rewrite(&self, index: u32) -> bool {
        let vertex = self.vertex(index);
        self.graph.runs.is_in_changed_function(vertex.side(), vertex.position())
    }

    /// Whether a source lies in a call, or in a helper of it that is not itself given the difference.
    fn works_for(&self, source: &Source, call: Option<Position>, difference: u32) -> bool {
        let (runs, vertex) = (self.graph.runs, self.vertex(difference));
        source.call == call
            || runs.is_within(source.call, call)
                && runs.shared_call(vertex.side(), vertex.position()).bad != source.call
    }

    /// The failing run's, unless the passing run's comes in a later call: then the failing run has
    /// left an older value as it was.
    fn main_root(&self, source: &Source) -> u32 {
        let is_stale = |bad: u32, good: u32| {
            let [bad, good] = [bad, good].map(|root| self.visit(root).position);
            let entry = self.graph.runs.shared_call(Side::Good, good).bad;
            entry.is_some_and(|entry| entry.stream == bad.stream && entry > bad)
        };
        match (source.roots.bad, source.roots.good) {
            (Some(bad), Some(good)) if is_stale(bad, good) => good,
            (bad, good) => bad.or(good).expect("a source has a root"),
        }
    }
}
