//! Searches the graph back from the symptoms, nearest first, for the calls of changed code that have
//! made a difference.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::facts::Link;
use whybroke_schemas::points::Role;
use whybroke_schemas::trace::dependences::{Operation, Position};

use super::graph::{AGREEMENT, Edge, Graph, STATEMENT_SIZE, Vertex};
use super::sources::Source;
use crate::compare::Contrast;
use crate::runs::{Handle, Runs, Standing};

/// The most vertices that one search visits.
const VISIT_LIMIT: usize = 1_000_000;
/// The same for the ways that are less sure than the first that was found, which may prove harmless.
const FAR_LIMIT: usize = 50_000;

/// Any number of certain edges is nearer than one that is assumed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Distance {
    pub assumptions: u32,
    pub edges: u32,
}

/// How a vertex was first reached. Visits refer to each other by their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Visit {
    pub distance: Distance,
    /// Of two vertices that are as near, the later one is visited first.
    handle: Reverse<Handle>,
    pub effect: Option<u32>,
    pub link: Link,
    pub position: Position,
    /// Which of the starts it leads to.
    pub start: u32,
    /// The first value on its way there that both runs have, and that differs. It may be its own.
    pub onset: Option<u32>,
    /// Whether it is such a value itself. That of the other run is then the same onset.
    pub differs: bool,
    /// Whether it is changed code, or leads to its onset by way of that.
    is_in_change: bool,
}

pub(super) struct Search<'s> {
    pub graph: &'s Graph<'s>,
    pub visits: IndexMap<Handle, Visit, FxBuildHasher>,
    /// By their start and their onset.
    pub sources: IndexMap<(u32, Option<u32>), Source, FxBuildHasher>,
    /// The nearest difference that comes from before its window.
    pub inherited: Option<u32>,
    /// The earliest of the surest differences.
    pub earliest: Option<u32>,
    pub is_over_limit: bool,
}

impl<'s> Search<'s> {
    /// Each list of nodes is one symptom, and counts as one assumption more than the one before it.
    pub(super) fn run(graph: &'s Graph, starts: &[Vec<Handle>]) -> Search<'s> {
        let (runs, mut queue) = (graph.runs, BinaryHeap::new());
        let (visits, sources, inherited, earliest, is_over_limit) = Default::default();
        let mut search = Search { graph, visits, sources, inherited, earliest, is_over_limit };
        for (start, nodes) in (0..).zip(starts) {
            for (edges, vertex) in (0..).zip(nodes.iter().filter_map(|&node| runs.vertex(node))) {
                queue.push(Reverse(Visit {
                    distance: Distance { assumptions: start, edges },
                    handle: Reverse(vertex.handle),
                    effect: None,
                    link: Link::Data,
                    position: vertex.position(),
                    start,
                    onset: None,
                    differs: false,
                    is_in_change: false,
                }));
            }
        }
        while let Some(Reverse(visit)) = queue.pop() {
            let nearest = search.sources.first().map(|(_, source)| source.distance.assumptions);
            search.is_over_limit = search.visits.len() == VISIT_LIMIT;
            let is_far = nearest.is_some_and(|own| visit.distance.assumptions > own);
            if search.is_over_limit || is_far && search.visits.len() >= FAR_LIMIT {
                break;
            } else if search.visits.contains_key(&visit.handle.0) {
                continue;
            }
            let (index, vertex) = (search.visits.len() as u32, search.vertex_of(&visit));
            let visit = search.note(visit, &vertex);
            for edge in graph.causes(&vertex) {
                let Distance { assumptions, edges } = visit.distance;
                let assumptions = assumptions + edge.assumptions;
                // The write that has made a value is nearer than one that was passed by.
                let edges = edges + 1 + u32::from(edge.link == Link::Omitted);
                let next = Visit {
                    distance: Distance { assumptions, edges },
                    handle: Reverse(edge.cause.handle),
                    effect: Some(index),
                    link: edge.link,
                    position: edge.cause.position(),
                    is_in_change: visit.is_in_change && edge.cause.side() == vertex.side(),
                    ..visit
                };
                queue
                    .extend((!search.visits.contains_key(&next.handle.0)).then_some(Reverse(next)));
            }
        }
        search
    }

    pub(super) fn visit(&self, index: u32) -> &Visit {
        &self.visits[index as usize]
    }

    pub(super) fn vertex(&self, index: u32) -> Vertex {
        self.vertex_of(self.visit(index))
    }

    /// From a visit to its symptom.
    pub(super) fn path(&self, index: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(index), |&own| self.visit(own).effect)
    }

    fn vertex_of(&self, visit: &Visit) -> Vertex {
        let Reverse(handle) = visit.handle;
        self.graph.runs.vertex(handle).unwrap_or_else(|| Vertex::bare(handle.side, visit.position))
    }

    fn note(&mut self, mut visit: Visit, vertex: &Vertex) -> Visit {
        let (runs, index) = (self.graph.runs, self.visits.len() as u32);
        visit.differs = matches!(vertex.standing, Standing::Differs(own) if own != Contrast::Noise);
        let partner = visit
            .differs
            .then(|| self.visits.get_index_of(&runs.partner(vertex.side(), &vertex.node)?));
        if let Some(partner) = partner {
            (visit.onset, visit.is_in_change) =
                (Some(partner.map_or(index, |own| own as u32)), false);
        }
        let is_onset = visit.onset == Some(index);
        let is_plain = is_onset && vertex.standing == Standing::Differs(Contrast::Plain);
        let is_inherited = is_plain && runs.is_inherited(vertex);
        self.inherited = self.inherited.or(is_inherited.then_some(index));
        let is_changed =
            runs.is_changed(vertex.side(), vertex.position()) && runs.may_differ(vertex);
        let is_root = is_changed
            || is_plain && !is_inherited && computes_otherwise(self.graph, vertex)
            || visit.link == Link::Control && branches_otherwise(runs, vertex);
        if is_root && !visit.is_in_change {
            let Distance { assumptions, edges } = visit.distance;
            let is_agreed = is_changed && vertex.standing == Standing::Agrees;
            let assumptions =
                assumptions + if is_agreed { AGREEMENT } else { u32::from(!is_changed) };
            let distance = Distance { assumptions, edges };
            let onset = visit.onset.filter(|&own| own != index).map(|own| self.visit(own).distance);
            let source = || Source {
                onset: visit.onset,
                roots: Sides::default(),
                distance,
                assumptions: onset.unwrap_or(distance).assumptions,
                is_carrier: false,
                call: runs.shared_call(vertex.side(), vertex.position()).bad,
            };
            let source = self.sources.entry((visit.start, visit.onset)).or_insert_with(source);
            if assumptions <= source.distance.assumptions {
                source.roots[vertex.side()].get_or_insert(index);
            }
            if distance < source.distance {
                (source.distance, source.roots) =
                    (distance, Sides::from_fn(|side| (side == vertex.side()).then_some(index)));
            }
        }
        if is_root && visit.is_in_change {
            self.hand_back(&visit);
        }
        visit.is_in_change |= is_root;
        let order = |visit: &Visit| {
            let failing = runs.failing_position(visit.handle.0.side, visit.position);
            (visit.distance.assumptions, failing)
        };
        if is_plain && self.earliest.is_none_or(|own| order(&visit) <= order(self.visit(own))) {
            self.earliest = Some(index);
        }
        self.visits.insert(vertex.handle, visit);
        visit
    }

    /// A root that only hands on what its own statement has made in an earlier call gives way to that.
    fn hand_back(&mut self, visit: &Visit) -> Option<()> {
        let (runs, side) = (self.graph.runs, visit.handle.0.side);
        let root = &mut self.sources.get_mut(&(visit.start, visit.onset))?.roots[side];
        let (earlier, later) = (visit.position, self.visits[(*root)? as usize].position);
        let is_repeated = runs.point_at(side, earlier) == runs.point_at(side, later)
            && runs.entry(side, earlier) != runs.entry(side, later);
        (is_repeated && visit.link == Link::Data && visit.effect == *root)
            .then(|| *root = Some(self.visits.len() as u32))
    }
}

/// Whether an unchanged line makes another value from the same operands, as when a macro has changed.
/// A library may have reasons of its own.
fn computes_otherwise(graph: &Graph, value: &Vertex) -> bool {
    let (mut open, mut seen) = (vec![value.clone()], FxHashSet::from_iter([value.handle]));
    let partner = graph.runs.partner(value.side(), &value.node);
    while let Some(next) = open.pop().filter(|_| seen.len() < STATEMENT_SIZE) {
        for Edge { cause, .. } in graph.causes(&next) {
            match (cause.node.operation, cause.standing) {
                _ if !seen.insert(cause.handle) => {}
                _ if Some(cause.handle) == partner => open.push(cause),
                (Operation::Opaque, _) | (_, Standing::Differs(_) | Standing::Alone) => {
                    return false;
                }
                (Operation::Value { .. }, _) => {}
                _ => open.push(cause),
            }
        }
    }
    seen.len() < STATEMENT_SIZE && graph.runs.role(value) != Some(Role::Read)
}

/// Whether unchanged lines lead the runs apart after a test that both find alike, as when only a
/// brace or an `else` has changed.
fn branches_otherwise(runs: &Runs, test: &Vertex) -> bool {
    let Some(both) = runs.aligned(test.side(), test.position()) else { return false };
    let next = Sides::from_fn(|side| Position { event: both[side].event + 1, ..both[side] });
    let last = runs.graphs[test.side()].values_at(test.position()).pop();
    test.standing == Standing::Agrees
        && runs.clause(test.side(), &test.node).is_some()
        && last.is_some_and(|(_, id)| id == test.handle.id)
        && runs.aligned(Side::Bad, next.bad) != Some(next)
        && Side::BOTH.iter().all(|&side| {
            runs.point(side, next[side]).is_some() && !runs.is_changed(side, next[side])
        })
}
