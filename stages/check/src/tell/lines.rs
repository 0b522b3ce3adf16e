//! Lists the lines of one call as they ran, with their values.

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::Datum;
use whybroke_schemas::points::{PointKind, Role, Value, ValueKind};
use whybroke_schemas::strands::{LineValue, LineVisit};

use super::teller::Teller;
use super::values::{bases, is_telling};
use crate::graph::{Cell, Event, STATEMENT_SIZE, Vertex};
use crate::models::Judge;
use crate::slice::Member;

/// How many of a call's own events are looked at on each side of the harm, and how many lines are kept.
const EVENT_LIMIT: usize = 1000;
const LINE_LIMIT: usize = 32;
/// How many conditions around the harm are listed in any case.
const ENCLOSING_LIMIT: usize = 2;
/// The most other lines that both versions have and run.
const OLD_LINE_LIMIT: usize = 5;

pub(super) struct Lister<'l, 'r> {
    judge: &'l Judge<'l>,
    /// What the harm depends on in its call, and the way on to the symptom.
    causes: FxHashSet<Vertex<'r>>,
    /// Numbers the statements of so many `steps`, and then those of the causes.
    nearness: FxHashMap<Event<'r>, usize>,
    steps: usize,
    /// The texts of the lines that the failing run comes to in the harmful call.
    failing_texts: FxHashSet<u32>,
}

impl<'l, 'r> Lister<'l, 'r> {
    pub(super) fn new(teller: &Teller<'l, 'r>, steps: &[Vertex<'r>]) -> Lister<'l, 'r> {
        let Teller { judge, route, members, .. } = teller;
        let uses = route.uses.iter().rev().map(|(member, _)| member);
        let causes = route
            .inside
            .iter()
            .chain(&route.endless)
            .chain(uses)
            .chain(&route.path)
            .map(|own| own.vertex);
        let mut nearness = FxHashMap::default();
        for (order, vertex) in steps.iter().copied().chain(causes.clone()).enumerate() {
            nearness.entry(vertex.statement()).or_insert(order);
        }
        let failing_texts = route.episode.events(Side::Bad).map(|own| own.point().text).collect();
        let ways = members.iter().flat_map(Member::onward).map(|own| own.vertex);
        Lister {
            judge,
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
        let near = |visit: &[Event<'r>]| {
            *visit.iter().filter_map(|own| self.nearness.get(own)).min().unwrap_or(&usize::MAX)
        };
        let distance = |visit: &[Event]| visit.iter().map(|own| own.distance(centre)).min();
        // A test is shown in the round of the harm, and a write where the harm depends on it.
        let order = |visit: &Vec<Event<'r>>| {
            let writes =
                visit.iter().flat_map(|own| own.cells()).any(|cell| cell.role() == Role::Write);
            let is_pinned = writes || near(visit) < self.steps;
            (if is_pinned { near(visit) } else { usize::MAX }, visit[0] > centre, distance(visit))
        };
        let ranked = |(line, visits): (u32, Vec<Vec<Event<'r>>>)| {
            let (is_repeated, near) = (visits.len() > 1, visits.iter().map(|own| near(own)).min()?);
            let visit = visits.into_iter().min_by_key(order)?;
            let (is_step, is_cause, is_later) =
                (near < self.steps, near < usize::MAX, visit[0] > centre);
            let is_frame = visit[0].is_entry() || visit.iter().any(|own| enclosing.contains(own));
            let is_edited = visit.iter().any(|own| own.is_edited(self.judge));
            let is_alone = !visit.iter().any(|own| own.is_shared());
            // A line from another round of a loop would seem to belong to this one.
            let is_in_order = (line > listed_line(centre)) == is_later;
            let has_moved = self.failing_texts.contains(&visit[0].point().text) && !is_step;
            let is_wanted = match centre.side {
                Side::Bad => {
                    is_frame || is_cause || is_in_order && (is_edited || is_alone && is_later)
                }
                Side::Good => !has_moved && (is_edited || is_alone && is_cause),
            };
            let is_old = !(is_frame || is_step || is_edited || is_alone);
            let rank = (!is_frame, !is_edited, near, distance(&visit));
            is_wanted.then_some((rank, is_old, visit, is_repeated))
        };
        let (mut lines, mut old) =
            (Vec::from_iter(visits(centre).into_iter().filter_map(ranked)), 0..);
        lines.sort_unstable();
        lines.retain(|&(_, is_old, ..)| !is_old || old.next() < Some(OLD_LINE_LIMIT));
        lines.truncate(LINE_LIMIT);
        lines.into_iter().map(|(.., visit, is_repeated)| self.line(&visit, is_repeated)).collect()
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
