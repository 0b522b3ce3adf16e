//! Lists the lines of one call as they ran, with their values.

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::Datum;
use whybroke_schemas::points::{PointKind, Role, Value, ValueKind};
use whybroke_schemas::strands::{LineValue, LineVisit};

use super::teller::Teller;
use super::values::{bases, is_telling};
use crate::graph::{Cell, Event, STATEMENT_SIZE, Vertex};
use crate::models::Judge;
use crate::slice::{Episode, Member};

/// How many of a call's own events are looked at on each side of the harm, and how many lines are kept.
const EVENT_LIMIT: usize = 1000;
const LINE_LIMIT: usize = 32;
/// How many conditions around the harm are listed in any case.
const ENCLOSING_LIMIT: usize = 2;
/// The most other lines that both versions have and run.
const OLD_LINE_LIMIT: usize = 5;

/// Why a line is listed, the best reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    /// The call's parameters, or a condition around the harm.
    Frame,
    /// The harm depends on it, and it is edited or a test at which the runs part.
    Decisive,
    Edited,
    Cause,
    /// What only the failing run goes on to do.
    Sequel,
}

pub(super) struct Lister<'l, 'r> {
    judge: &'l Judge<'l>,
    episode: &'l Episode<'r>,
    /// What the harm depends on, and the way on to the symptom.
    causes: FxHashSet<Vertex<'r>>,
    /// Numbers the statements of so many `steps`, then those of the causes, and last those of the probes.
    nearness: FxHashMap<Event<'r>, usize>,
    steps: usize,
    /// The texts of the lines that the failing run comes to in the harmful call.
    failing_texts: FxHashSet<u32>,
}

impl<'l, 'r> Lister<'l, 'r> {
    pub(super) fn new(teller: &Teller<'l, 'r>, steps: &[Vertex<'r>]) -> Lister<'l, 'r> {
        let Teller { judge, route, members, strand, .. } = teller;
        let uses = route.uses.iter().rev().map(|(member, _)| member);
        let others = route.endless.iter().chain(uses).chain(&route.path).map(|own| own.vertex);
        let causes = route.grounds.iter().copied().chain(others);
        let probes = strand.probes.iter().map(|&index| members[index as usize].vertex);
        let mut nearness = FxHashMap::default();
        for (order, vertex) in steps.iter().copied().chain(causes.clone()).chain(probes).enumerate()
        {
            nearness.entry(vertex.statement()).or_insert(order);
        }
        let failing_texts = route.episode.events(Side::Bad).map(|own| own.point().text).collect();
        let ways = members.iter().flat_map(Member::onward).map(|own| own.vertex);
        Lister {
            judge,
            episode: &route.episode,
            causes: causes.chain(ways).collect(),
            nearness,
            steps: steps.len(),
            failing_texts,
        }
    }

    /// One visit to each line of an event's call, the most telling line first.
    pub(super) fn lines(&self, centre: Event<'r>, harm: Vertex<'r>) -> Vec<LineVisit> {
        let controls =
            harm.controls().take(STATEMENT_SIZE).filter_map(|own| own.in_each_run()[centre.side]);
        let mut enclosing = Vec::from_iter(controls.filter(|own| own.entry() == centre.entry()));
        enclosing.dedup_by_key(|own| listed_line(*own));
        enclosing.truncate(ENCLOSING_LIMIT);
        let is_frame = |visit: &[Event<'r>]| {
            visit[0].is_entry() || visit.iter().any(|own| enclosing.contains(own))
        };
        let mut all = Vec::from_iter(visits(centre).into_values());
        all.sort_by_cached_key(|own| {
            (!own.iter().any(|visit| is_frame(visit)), self.near(&own.concat()), own[0][0])
        });
        // A line is shown at the visit that a nearer one goes by, so that the two are of one round.
        let mut premises = IndexSet::<Event>::from_iter(enclosing.iter().copied());
        let ranked = |visits: Vec<Vec<Event<'r>>>| {
            let (is_repeated, near) = (visits.len() > 1, self.near(&visits.concat()));
            let visit =
                visits.into_iter().min_by_key(|own| self.visit_order(own, centre, &premises))?;
            let worth = match self.worth(&visit, near, centre) {
                // The passing run's frame is shown only where the failing run lacks it.
                worth if is_frame(&visit) && (worth.is_some() || centre.is_failing()) => {
                    Worth::Frame
                }
                worth => worth?,
            };
            for vertex in visit.iter().flat_map(|own| own.vertices()) {
                let writer = vertex.cell().and_then(Cell::writer);
                premises.extend(vertex.control().into_iter().chain(writer).map(|own| own.event));
            }
            Some((worth, near, distance(&visit, centre), visit, is_repeated))
        };
        let mut lines = Vec::from_iter(all.into_iter().filter_map(ranked));
        lines.sort_unstable();
        let mut old = 0..;
        lines.retain(|&(worth, near, _, ref visit, _)| {
            let is_old = worth == Worth::Cause && visit.iter().any(|own| own.is_shared());
            !is_old || near < self.steps || old.next() < Some(OLD_LINE_LIMIT)
        });
        lines.truncate(LINE_LIMIT);
        lines.into_iter().map(|(.., visit, is_repeated)| self.line(&visit, is_repeated)).collect()
    }

    /// `usize::MAX` if the harm is not known to depend on any of the events.
    fn near(&self, events: &[Event<'r>]) -> usize {
        *events.iter().filter_map(|own| self.nearness.get(own)).min().unwrap_or(&usize::MAX)
    }

    /// After the centre's own visit comes one that a listed line goes by. Otherwise a test is shown in
    /// the round of the harm, and a step or a write where the harm depends on it.
    fn visit_order(
        &self,
        visit: &[Event<'r>],
        centre: Event<'r>,
        premises: &IndexSet<Event<'r>>,
    ) -> impl Ord + use<> {
        let near = self.near(visit);
        let premise = visit.iter().filter_map(|own| premises.get_index_of(own)).min();
        let writes = visit.iter().flat_map(|own| own.cells()).any(|own| own.role() == Role::Write);
        let ranks = [premise, (writes || near < self.steps).then_some(near)];
        let ranks = ranks.map(|own| own.unwrap_or(usize::MAX));
        (!visit.contains(&centre), ranks, visit[0] > centre, distance(visit, centre))
    }

    /// `near` is that of the line's nearest visit. `None` for a line that is not listed.
    fn worth(&self, visit: &[Event<'r>], near: usize, centre: Event<'r>) -> Option<Worth> {
        let (is_cause, is_later) = (near < usize::MAX, visit[0] > centre);
        let is_edited = visit.iter().any(|own| own.is_edited(self.judge));
        let is_alone = !visit.iter().any(|own| own.is_shared());
        let mut tests =
            visit.iter().flat_map(|own| own.vertices()).filter(|own| own.is(Role::Test));
        let is_wanted = match centre.side {
            Side::Bad => {
                let is_harmful = self.episode.holds(centre) || self.near(&[centre]) < self.steps;
                // A line from another round of a loop would seem to belong to this one.
                let is_in_order = (listed_line(visit[0]) > listed_line(centre)) == is_later;
                is_cause || is_harmful && is_in_order && (is_edited || is_alone && is_later)
            }
            Side::Good => {
                let has_moved = self.failing_texts.contains(&visit[0].point().text);
                (!has_moved || near < self.steps) && (is_edited || is_alone && is_cause)
            }
        };
        is_wanted.then(|| match (is_cause, is_edited) {
            (true, _) if is_edited || tests.any(Vertex::differs) => Worth::Decisive,
            (_, true) => Worth::Edited,
            (true, false) => Worth::Cause,
            (false, false) => Worth::Sequel,
        })
    }

    /// The visit that holds an event.
    pub(super) fn line_of(&self, event: Event<'r>) -> Option<LineVisit> {
        let visits = visits(event).remove(&listed_line(event))?;
        visits.iter().find(|visit| visit.contains(&event)).map(|visit| self.line(visit, false))
    }

    fn line(&self, visit: &[Event<'r>], is_repeated: bool) -> LineVisit {
        let (side, line) = (visit[0].side, listed_line(visit[0]));
        let (bases, mut values) =
            (bases(visit.iter().flat_map(|own| own.vertices())), Vec::<LineValue>::new());
        for cell in visit.iter().flat_map(|own| own.cells()).filter(|&cell| is_shown(cell)) {
            let (role, Some(operand)) = (cell.role(), cell.reading()) else { continue };
            let is_known = values.iter().any(|own| {
                own.operand == operand && (own.role == Role::Write) == (role == Role::Write)
            });
            let is_object = matches!(operand.values[side], Some(Datum::Into(_)))
                || matches!(cell.value(), Some(Value::Symbol(_)));
            let differs =
                operand.values.good.is_some() && operand.values.good != operand.values.bad;
            // Where a pointer leads matters if the harm depends on it, and not only on what is read through it.
            let is_cause = |own: Vertex<'r>| !bases.contains(&own) && self.causes.contains(&own);
            let is_wanted = match is_object && !differs {
                _ if role == Role::Write => true,
                true => !cell.event.is_entry() && cell.vertex().is_some_and(is_cause),
                false => is_telling(&operand.values),
            };
            let tests = cell.in_each_run().and_then(Cell::test);
            values.extend((is_wanted && !is_known).then_some(LineValue { role, operand, tests }));
        }
        let statement = visit[0].located().filter(|own| own.place.line == line);
        LineVisit { side, line, statement, is_repeated, values }
    }
}

fn distance(visit: &[Event], centre: Event) -> Option<u32> {
    visit.iter().map(|own| own.distance(centre)).min()
}

/// Whether its line uses it, or it is the contents of a library's object: a string, or the size of a
/// container. A test within a macro has no words of the source.
fn is_shown(cell: Cell) -> bool {
    let first_state = cell.event.cells().find(|own| own.role() == Role::State);
    let is_content = cell.event.point().kind == PointKind::Returned
        && cell.role() == Role::State
        && (cell.variable().kind == ValueKind::Text || first_state == Some(cell));
    (is_content || cell.vertex().is_some())
        && (cell.role() != Role::Test || cell.clause().is_some())
}

/// For each line of an event's call, the events of each visit to it.
fn visits(centre: Event) -> FxHashMap<u32, Vec<Vec<Event>>> {
    let mut events = Vec::from_iter(centre.earlier().take(EVENT_LIMIT));
    events.reverse();
    events.extend([centre].into_iter().chain(centre.later().take(EVENT_LIMIT)));
    events.retain(|own| own.point().included == centre.point().included);
    if let Some(&exit) = events.last().filter(|last| last.is_exit()) {
        let last = exit.statement().max(centre);
        events.retain(|&own| own <= last || own == exit);
    }
    let stretches = events.chunk_by(|&a, &b| {
        listed_line(a) == listed_line(b) && (a.point().part < b.point().part || b.is_exit())
    });
    let mut lines = FxHashMap::<u32, Vec<Vec<Event>>>::default();
    for stretch in stretches {
        let visits = lines.entry(listed_line(stretch[0])).or_default();
        // A statement of several lines leaves one and comes back, but to other points of it.
        let is_apart = |old: &Event| stretch.iter().all(|new| old.point() != new.point());
        match visits.last_mut().filter(|visit| visit.iter().all(is_apart)) {
            Some(visit) => visit.extend(stretch),
            None => visits.push(stretch.to_vec()),
        }
    }
    lines
}

/// The parameters stand at the function's name, the result at its `return`, and a test at its clause.
fn listed_line(event: Event) -> u32 {
    match event.point().kind {
        PointKind::Entry => event.function().line,
        PointKind::Exit => event.statement().point().line,
        _ => event.cells().find_map(Cell::clause).map_or(event.point().line, |clause| clause.line),
    }
}
