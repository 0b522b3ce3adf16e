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
mod sources;
mod stories;
mod symptoms;

use whybroke_schemas::changes::Side;
use whybroke_schemas::complaints::Complaint;

pub(crate) use self::episode::Episode;
use self::graph::Graph;
pub(crate) use self::graph::{Identity, STATEMENT_SIZE, Vertex, link_of};
pub(crate) use self::route::{Member, Part, Route};
use self::search::Search;
pub(crate) use self::symptoms::{Sign, Symptom};
use crate::runs::Runs;

/// The most symptoms that are tried.
const SYMPTOM_LIMIT: usize = 24;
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
        let mut routes = search.routes(first);
        if let Some(race) = race.filter(|_| routes.is_empty()) {
            return race;
        }
        let is_open = search.is_over_limit || self.traced.bad.run().extent.windows.is_some();
        let is_cut = search.inherited.is_some() || routes.is_empty() && is_open;
        let unrooted = Route::unrooted(&search, first, search.inherited.or(search.earliest));
        // The first symptom may be no more than a process id, and a second fault may have its own.
        let mut seconds =
            if is_cut { Vec::new() } else { Search::run(&graph, others).routes(others) };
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
}
