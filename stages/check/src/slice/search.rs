//! Searches the graph back from the symptoms, nearest first, for the calls of changed code that have
//! made a difference.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::Link;
use whybroke_schemas::points::Role;
use whybroke_schemas::trace::dependences::{NodeId, Operation};

use super::causes::{AGREEMENT, Causes, Edge, is_pointer};
use super::sources::Source;
use crate::compare::Contrast;
use crate::graph::{STATEMENT_SIZE, Standing, Vertex};

/// The most vertices that one search visits.
const VISIT_LIMIT: usize = 1_000_000;
/// The same for the ways that are less sure than the first that was found, which may prove harmless.
const FAR_LIMIT: usize = 50_000;

/// Any number of certain edges is nearer than one that is assumed.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Distance {
    pub assumptions: u32,
    pub edges: u32,
}

/// How a vertex was first reached. Visits refer to each other by their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Visit<'r> {
    pub distance: Distance,
    /// Of two vertices that are as near, the later one is visited first.
    vertex: Reverse<Vertex<'r>>,
    pub effect: Option<u32>,
    pub link: Link,
    /// Which of the starts it leads to.
    pub start: u32,
    /// The first value on its way there that both runs have, and that differs. It may be its own.
    pub onset: Option<u32>,
    /// Whether it is such a value itself. That of the other run is then the same onset.
    pub differs: bool,
    /// Whether it is changed code, or leads to its onset by way of that.
    is_in_change: bool,
}

#[derive(Default)]
pub(super) struct Search<'r> {
    pub causes: Causes<'r>,
    pub starts: Vec<Vec<Vertex<'r>>>,
    pub visits: IndexMap<(Side, NodeId), Visit<'r>, FxBuildHasher>,
    /// By their start and their onset.
    pub sources: IndexMap<(u32, Option<u32>), Source<'r>, FxBuildHasher>,
    /// The nearest difference that comes from before its window.
    pub inherited: Option<u32>,
    /// The earliest of the surest differences.
    pub earliest: Option<u32>,
    pub is_over_limit: bool,
}

impl<'r> Search<'r> {
    /// Each list is of one symptom, and counts as one assumption more than the one before it.
    pub(super) fn run(starts: &[Vec<Vertex<'r>>]) -> Search<'r> {
        let mut search = Search { starts: starts.to_vec(), ..Search::default() };
        let mut queue = BinaryHeap::new();
        for (start, vertices) in (0..).zip(starts) {
            for (edges, vertex) in (0..).zip(vertices.iter().copied().map(Reverse)) {
                let (distance, link) = (Distance { assumptions: start, edges }, Link::Data);
                let (effect, onset, differs, is_in_change) = Default::default();
                let visit =
                    Visit { distance, vertex, effect, link, start, onset, differs, is_in_change };
                queue.push(Reverse(visit));
            }
        }
        while let Some(Reverse(visit)) = queue.pop() {
            let (index, Reverse(vertex)) = (search.visits.len(), visit.vertex);
            let nearest = search.sources.first().map(|(_, source)| source.distance.assumptions);
            let is_far = nearest.is_some_and(|nearest| visit.distance.assumptions > nearest);
            search.is_over_limit = index == VISIT_LIMIT;
            if search.is_over_limit || is_far && index >= FAR_LIMIT {
                break;
            } else if search.has_visited(vertex) {
                continue;
            }
            let visit = search.note(visit, vertex);
            for Edge { cause, link, assumptions } in search.causes.of(vertex) {
                // The write that has made a value is nearer than one that was passed by.
                let edges = visit.distance.edges + 1 + u32::from(link == Link::Omitted);
                let next = Visit {
                    distance: Distance {
                        assumptions: visit.distance.assumptions + assumptions,
                        edges,
                    },
                    vertex: Reverse(cause),
                    effect: Some(index as u32),
                    link,
                    is_in_change: visit.is_in_change && cause.side == vertex.side,
                    ..visit
                };
                queue.extend((!search.has_visited(cause)).then_some(Reverse(next)));
            }
        }
        search
    }

    pub(super) fn has_visited(&self, vertex: Vertex) -> bool {
        self.visits.contains_key(&(vertex.side, vertex.id))
    }

    pub(super) fn visit(&self, index: u32) -> &Visit<'r> {
        &self.visits[index as usize]
    }

    pub(super) fn vertex(&self, index: u32) -> Vertex<'r> {
        self.visit(index).vertex.0
    }

    /// From a visit to its symptom.
    pub(super) fn path(&self, index: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(index), |&own| self.visit(own).effect)
    }

    fn note(&mut self, mut visit: Visit<'r>, vertex: Vertex<'r>) -> Visit<'r> {
        let (index, standing) = (self.visits.len() as u32, vertex.standing());
        visit.differs = matches!(standing, Standing::Differs(own) if own != Contrast::Noise);
        if visit.differs {
            let partner =
                vertex.partner().and_then(|own| self.visits.get_index_of(&(own.side, own.id)));
            (visit.onset, visit.is_in_change) = (Some(partner.map_or(index, |n| n as u32)), false);
        }
        let is_plain = visit.onset == Some(index) && standing == Standing::Differs(Contrast::Plain);
        let is_inherited = is_plain && vertex.is_inherited();
        self.inherited = self.inherited.or(is_inherited.then_some(index));
        // What is assumed in taking it for the root of its difference.
        let doubt = match standing {
            Standing::Agrees if vertex.is_changed() && is_pointer(vertex) => Some(AGREEMENT),
            Standing::Agrees => {
                (visit.link == Link::Control && branches_otherwise(vertex)).then_some(1)
            }
            _ if vertex.is_changed() => Some(0),
            _ => (is_plain && !is_inherited && self.computes_otherwise(vertex)).then_some(1),
        };
        let is_nearest = !visit.is_in_change;
        visit.is_in_change |= doubt.is_some();
        self.visits.insert((vertex.side, vertex.id), visit);
        doubt.filter(|_| is_nearest).into_iter().for_each(|doubt| self.add_source(index, doubt));
        let order =
            |own: u32| (self.visit(own).distance.assumptions, self.vertex(own).failing_event());
        if is_plain && self.earliest.is_none_or(|earliest| order(index) <= order(earliest)) {
            self.earliest = Some(index);
        }
        visit
    }

    /// Whether an unchanged line makes another value from the same operands, as when a macro has changed.
    /// A library may have reasons of its own.
    fn computes_otherwise(&self, value: Vertex<'r>) -> bool {
        let (mut open, mut seen) = (vec![value], FxHashSet::from_iter([value]));
        while let Some(next) = open.pop().filter(|_| seen.len() < STATEMENT_SIZE) {
            let causes = self.causes.of(next).into_iter().map(|edge| edge.cause);
            for cause in causes.filter(|&cause| seen.insert(cause)) {
                let is_partner = cause.identity() == value.identity();
                let is_reason =
                    cause.operation == Operation::Opaque || cause.is_alone() || cause.differs();
                if is_reason && !is_partner {
                    return false;
                }
                open.extend((is_partner || cause.cell().is_none()).then_some(cause));
            }
        }
        seen.len() < STATEMENT_SIZE && !value.is(Role::Read)
    }
}

/// Whether unchanged lines lead the runs apart after a test that both find alike, as when only a
/// brace or an `else` has changed.
fn branches_otherwise(test: Vertex) -> bool {
    let next = test.in_each_run().and_then(|event| event.following().next());
    test.clause().is_some()
        && test.vertices().next_back() == Some(test)
        && next.bad.zip(next.good).is_some_and(|(bad, good)| {
            bad.counterpart() != Some(good) && !bad.is_changed() && !good.is_changed()
        })
}
