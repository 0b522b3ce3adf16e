//! Finds the routes from changed code to the symptom, in one graph of both runs. It does no I/O.

mod bridges;
mod complaints;
mod effects;
mod episode;
mod excess;
mod graph;
mod misuses;
mod outputs;
mod provenance;
mod races;
mod route;
mod search;
mod stories;
mod symptoms;

use indexmap::IndexSet;
use rustc_hash::FxHashSet;
use whybroke_schemas::changes::Side;
use whybroke_schemas::complaints::Complaint;
use whybroke_schemas::trace::dependences::NodeId;

pub(crate) use self::episode::Episode;
use self::graph::Graph;
pub(crate) use self::graph::{Identity, STATEMENT_SIZE, Vertex, link_of};
pub(crate) use self::route::{Member, Part, Route};
use self::search::{Search, Source};
pub(crate) use self::symptoms::{Sign, Symptom};
use crate::runs::{Handle, Runs};

/// The most symptoms that are tried, and the most calls that reruns are to choose among.
const SYMPTOM_LIMIT: usize = 24;
const ROUTE_LIMIT: usize = 6;
/// The most calls that only the later symptoms lead to.
const SECOND_ROUTES: usize = 2;

pub(crate) struct Slice {
    /// `None` if no event of the project's has made it, as when an interpreter prints a library's result.
    pub symptom: Option<Symptom>,
    /// The likeliest first.
    pub routes: Vec<Route>,
    /// The way back from the symptom, if that goes on past the start of a window or the limit on visits.
    pub tail: Option<Route>,
}

impl Runs<'_> {
    pub(crate) fn slice(&self, complaint: Option<&Complaint>) -> Slice {
        let (graph, mut symptoms) = (Graph::new(self), self.symptoms(complaint));
        symptoms.truncate(if symptoms.first().is_some_and(Symptom::is_named) {
            1
        } else {
            SYMPTOM_LIMIT
        });
        symptoms.retain(|own| Side::BOTH.iter().any(|&side| own.shown_at(side).is_some()));
        let race = self.race(&symptoms);
        if race.as_ref().is_some_and(|own| own.symptom.is_some() && own.routes[0].root.is_some()) {
            return race.expect("it was just seen");
        }
        let mut starts = Vec::from_iter(symptoms.iter().map(Symptom::starts));
        starts.extend(symptoms.is_empty().then(|| Vec::from_iter(self.last_difference())));
        let (first, others) = starts.split_at(1);
        let search = Search::run(&graph, first);
        let mut routes = self.routes(&search, first);
        if let Some(race) = race.filter(|_| routes.is_empty()) {
            return race;
        }
        let is_open = search.is_over_limit || self.traced.bad.run().extent.windows.is_some();
        let is_cut = search.inherited.is_some() || routes.is_empty() && is_open;
        let unrooted = Route::unrooted(&search, first, search.inherited.or(search.earliest));
        // The first symptom may be no more than a process id, and a second fault may have its own.
        let mut seconds =
            if is_cut { Vec::new() } else { self.routes(&Search::run(&graph, others), others) };
        let root = |route: &Route| route.root.map(|own| route.members[own].vertex.handle);
        seconds.retain(|second| routes.iter().all(|own| root(own) != root(second)));
        let is_unrivalled = routes.is_empty();
        routes.extend(seconds.into_iter().take(SECOND_ROUTES).map(|own| Route {
            start: own.start + 1,
            is_unrivalled: is_unrivalled && own.is_unrivalled,
            ..own
        }));
        routes.extend(routes.is_empty().then(|| unrooted.clone()));
        let symptom = symptoms.get(routes[0].start as usize).cloned();
        if let Some(symptom) = &symptom {
            routes = self.with_stories(&graph, symptom, routes);
        }
        Slice { symptom, routes, tail: is_cut.then_some(unrooted) }
    }

    fn function_at(&self, vertex: &Vertex) -> Option<&String> {
        let point = self.point(vertex.side(), vertex.position())?;
        Some(&self.points[vertex.side()].function_of(point).name)
    }

    /// A route for each of the likeliest sources.
    fn routes(&self, search: &Search, starts: &[Vec<Handle>]) -> Vec<Route> {
        let sources = search.sources();
        let roots = Vec::from_iter(sources.iter().map(|source| self.main_root(search, source)));
        let functions =
            Vec::from_iter(roots.iter().map(|&root| self.function_at(&search.vertex(root))));
        let onset = |&index: &usize| {
            sources[index].onset.map_or(NodeId::MAX, |own| self.time(&search.vertex(own)))
        };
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
                let Source { call, roots, onset: own, .. } = sources[index];
                let is_outside = own.is_some_and(|own| !search.is_in_rewrite(own));
                (call, roots.bad.is_none(), if is_outside { onset(&index) } else { NodeId::MAX })
            });
            chosen.extend([first, Some(nearest), own.min_by_key(onset)].into_iter().flatten());
        }
        chosen.sort_by_key(|&index| sources[index].rank());
        let route = |&index: &usize| {
            // A caller's difference reaches the symptom through the call.
            let is_rival = |&other: &usize| {
                let calls = sources[index].call.zip(sources[other].call);
                functions[other] != functions[index]
                    && !calls.is_some_and(|(own, outer)| self.is_within(own, outer))
                    && sources[other].rank() <= sources[index].rank()
            };
            let route = Route::of(search, starts, &sources[index], roots[index]);
            Route { is_unrivalled: !chosen.iter().any(is_rival), ..route }
        };
        chosen.iter().take(ROUTE_LIMIT).map(route).collect()
    }

    /// The failing run's, unless the passing run's comes in a later call: then the failing run has
    /// left an older value as it was.
    fn main_root(&self, search: &Search, source: &Source) -> u32 {
        let is_stale = |bad: u32, good: u32| {
            let [bad, good] = [bad, good].map(|root| search.vertex(root));
            self.shared_call(Side::Good, good.position()).bad.is_some_and(|entry| {
                entry.stream == bad.position().stream && entry > bad.position()
            })
        };
        match (source.roots.bad, source.roots.good) {
            (Some(bad), Some(good)) if is_stale(bad, good) => good,
            (bad, good) => bad.or(good).expect("a source has a root"),
        }
    }
}
