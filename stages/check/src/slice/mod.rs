//! Finds the routes from changed code to the symptom, in the graph of both runs. It does no I/O.

mod bridges;
mod causes;
mod complaints;
mod effects;
mod episode;
mod excess;
mod grounds;
mod misuses;
mod outputs;
mod provenance;
mod races;
mod route;
mod search;
mod sources;
mod stories;
mod symptoms;

use whybroke_schemas::complaints::Complaint;
use whybroke_schemas::facts::Link;

pub(crate) use self::episode::Episode;
pub(crate) use self::route::{Member, Route};
use self::search::Search;
pub(crate) use self::symptoms::{Sign, Symptom};
use crate::runs::Runs;

/// The most symptoms that are tried.
const SYMPTOM_LIMIT: usize = 24;
/// The most calls that only the later symptoms lead to.
const SECOND_ROUTES: usize = 2;

pub(crate) struct Slice<'r> {
    /// `None` if no event of the project's has made it, as when an interpreter prints a library's result.
    pub symptom: Option<Symptom<'r>>,
    /// The likeliest first.
    pub routes: Vec<Route<'r>>,
    /// The way back from the symptom, if that goes on past the start of a window or the limit on visits.
    pub tail: Option<Route<'r>>,
}

impl<'r> Runs<'r> {
    pub(crate) fn slice(&'r self, complaint: Option<&Complaint>) -> Slice<'r> {
        let mut symptoms = self.symptoms(complaint);
        let is_named = symptoms.first().is_some_and(Symptom::is_named);
        symptoms.truncate(if is_named { 1 } else { SYMPTOM_LIMIT });
        symptoms.retain(|symptom| symptom.ending().is_some());
        let mut race = self.race(&symptoms);
        if let Some(race) =
            race.take_if(|own| own.symptom.is_some() && own.routes[0].root.is_some())
        {
            return race;
        }
        let mut starts = Vec::from_iter(symptoms.iter().map(Symptom::starts));
        starts.extend(symptoms.is_empty().then(|| Vec::from_iter(self.last_difference())));
        let search = Search::run(&starts[..1]);
        let mut routes = search.routes(Link::Data);
        if let Some(race) = race.filter(|_| routes.is_empty()) {
            return race;
        }
        let is_open = search.is_over_limit || self.traced.bad.run().extent.windows.is_some();
        let is_cut = search.inherited.is_some() || routes.is_empty() && is_open;
        let unrooted = search.unrooted_route();
        // The first symptom may be no more than a process id, and a second fault may have its own.
        let mut seconds = Search::run(if is_cut { &[] } else { &starts[1..] }).routes(Link::Data);
        seconds.retain(|second| routes.iter().all(|route| route.root != second.root));
        for second in &mut seconds {
            second.start += 1;
            second.is_unrivalled &= routes.is_empty();
        }
        routes.extend(seconds.into_iter().take(SECOND_ROUTES));
        routes.extend(routes.is_empty().then(|| unrooted.clone()));
        let symptom = symptoms.get(routes[0].start as usize).cloned();
        symptom.iter().for_each(|symptom| self.add_stories(symptom, &mut routes));
        Slice { symptom, routes, tail: is_cut.then_some(unrooted) }
    }
}
