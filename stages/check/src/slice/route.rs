//! A route is a tree of vertices that ends at the symptom. Each is joined to its effect by recorded
//! edges, so that no link between two steps can be made up.

use rustc_hash::FxHashMap;
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::{Link, Usage};
use whybroke_schemas::points::Role;
use whybroke_schemas::trace::dependences::{Dependence, NONE, NodeId, Operation, Position};

use super::graph::{STATEMENT_SIZE, Vertex};
use super::search::Search;
use super::sources::Source;
use super::{Episode, effects};
use crate::runs::{Handle, Runs, Standing};

#[derive(Clone, Default)]
pub(crate) struct Route {
    /// Each comes after its effect.
    pub members: Vec<Member>,
    /// Which of the symptoms it ends at.
    pub start: u32,
    /// The member that is changed code, and the first difference that this leads to.
    pub root: Option<usize>,
    pub onset: Option<usize>,
    /// The first member of its path. That is the root, if it has one.
    pub end: Option<usize>,
    pub episode: Option<Episode>,
    /// The members in the episode, nearest to the harm first.
    pub inside: Vec<usize>,
    pub is_carrier: bool,
    pub is_unrivalled: bool,
}

#[derive(Clone)]
pub(crate) struct Member {
    pub vertex: Vertex,
    /// The index of the member that depends on it, and how. `None` stands for the symptom.
    pub effect: Option<usize>,
    pub link: Link,
    pub part: Part,
    /// How often the path comes by its place.
    pub count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Part {
    /// On the shortest path from the root to the symptom.
    Path,
    /// On every path.
    Dominator,
    /// Off that path.
    Inner,
    /// No recorded way leads from it to the symptom.
    Aside,
    /// The test of the loop that does not end.
    Loop,
    Use(Usage),
}

impl Route {
    pub(super) fn of(search: &Search, starts: &[Vec<Handle>], source: &Source, root: u32) -> Route {
        let runs = search.graph.runs;
        let mut route = Route::along(search, starts, root);
        (route.root, route.is_carrier) = (route.end, source.is_carrier);
        for other in
            [source.roots.bad, source.roots.good].into_iter().flatten().filter(|&own| own != root)
        {
            let branch =
                Vec::from_iter(search.path(other).take_while(|&own| !search.visit(own).differs));
            branch.iter().rev().fold(route.onset, |effect, &own| {
                Some(route.add(
                    runs,
                    effect,
                    search.vertex(own),
                    search.visit(own).link,
                    Part::Inner,
                ))
            });
        }
        let episode = runs.episode(&search.vertex(root));
        route.go_inside(search.graph, &episode);
        Route { episode: Some(episode), ..route }
    }

    /// Ends at a difference that no changed code leads to. If only the failing run writes that value
    /// at that time, as when constructors run in another order, it ends at that write.
    pub(super) fn unrooted(search: &Search, starts: &[Vec<Handle>], end: Option<u32>) -> Route {
        let (runs, Some(end)) = (search.graph.runs, end) else { return Route::default() };
        let mut route = Route::along(search, starts, end);
        let failing = runs.in_failing_run(&search.vertex(end));
        let write = failing.and_then(|own| runs.vertex(own.inputs(Dependence::Data).max()?));
        let is_lone =
            |own: &Vertex| own.standing == Standing::Alone && runs.role(own) == Some(Role::Write);
        if let Some(write) = write.filter(is_lone) {
            route.end = Some(route.add(runs, route.onset, write, Link::Data, Part::Dominator));
        }
        route
    }

    /// For changed code from which no recorded way is known to lead anywhere.
    pub(super) fn aside(runs: &Runs, root: Vertex) -> Route {
        let mut route = Route { episode: Some(runs.episode(&root)), ..Route::default() };
        route.root = Some(route.add(runs, None, root, Link::Data, Part::Aside));
        route
    }

    /// A loop comes by the same places again and again. Each is kept once, where the path first comes to it.
    fn along(search: &Search, starts: &[Vec<Handle>], end: u32) -> Route {
        let (runs, start) = (search.graph.runs, search.visit(end).start);
        let mut visits = Vec::from_iter(search.path(end));
        let onset = visits.iter().copied().find(|&own| search.visit(own).differs);
        visits.reverse();
        let path = Vec::from_iter(visits.iter().map(|&own| search.vertex(own)));
        let dominators = effects::dominators(search, &starts[start as usize], &path);
        let place = |index: usize| {
            let Vertex { handle, node, .. } = &path[index];
            let kind =
                (std::mem::discriminant(&node.operation), path[index].cell().map(|own| own.1));
            (handle.side, runs.point_at(handle.side, node.position), kind, dominators[index])
        };
        let mut places = FxHashMap::<_, (usize, u64)>::default();
        for index in (0..path.len()).rev() {
            places.entry(place(index)).or_insert((index, 0)).1 += 1;
        }
        let (mut route, mut link) = (Route { start, ..Route::default() }, Link::Data);
        for (index, vertex) in path.iter().enumerate() {
            let effect = index.checked_sub(1).map(|own| &path[own]);
            link = link.max(runs.link(vertex, effect, search.visit(visits[index]).link));
            let ((first, count), is_onset) = (places[&place(index)], Some(visits[index]) == onset);
            if first == index || is_onset {
                let part = if dominators[index] { Part::Dominator } else { Part::Path };
                let (effect, link) =
                    (route.members.len().checked_sub(1), std::mem::replace(&mut link, Link::Data));
                route.onset = route.onset.or(is_onset.then_some(route.members.len()));
                route.members.push(Member { vertex: vertex.clone(), effect, link, part, count });
            }
        }
        Route { end: Some(route.members.len() - 1), ..route }
    }

    /// Returns the new member's index.
    pub(crate) fn add(
        &mut self,
        runs: &Runs,
        effect: Option<usize>,
        vertex: Vertex,
        link: Link,
        part: Part,
    ) -> usize {
        let link = runs.link(&vertex, effect.map(|index| &self.members[index].vertex), link);
        self.members.push(Member { vertex, effect, link, part, count: 1 });
        self.members.len() - 1
    }

    /// From a member to the symptom.
    pub(crate) fn onward(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |&own| self.members[own].effect)
    }

    pub(crate) fn find(&self, handle: Handle) -> Option<usize> {
        self.members.iter().position(|member| member.vertex.handle == handle)
    }
}

impl Runs<'_> {
    pub(crate) fn in_failing_run(&self, vertex: &Vertex) -> Option<Vertex> {
        match vertex.side() {
            Side::Bad => Some(vertex.clone()),
            Side::Good => self.vertex(self.partner(Side::Good, &vertex.node)?),
        }
    }

    /// A node of the failing run at about the time of a vertex.
    pub(crate) fn time(&self, vertex: &Vertex) -> NodeId {
        let anchor = || {
            let last = self.failing_position(vertex.side(), vertex.position())?;
            let mut earlier = (0..=last.event).rev().take(STATEMENT_SIZE);
            earlier.find_map(|event| {
                Some(self.graphs.bad.values_at(Position { event, ..last }).last()?.1)
            })
        };
        let own = self.in_failing_run(vertex).map(|own| own.handle.id).filter(|&id| id != NONE);
        own.or_else(anchor).unwrap_or(NONE)
    }

    /// Adds to the kind of an edge what it crosses.
    pub(crate) fn link(&self, cause: &Vertex, effect: Option<&Vertex>, edge: Link) -> Link {
        let (side, own) = (cause.side(), cause.position().stream);
        let stream = |effect: &Vertex| match effect.side() == side {
            true => Some(effect.position().stream),
            false => Some(self.alignment(effect.side(), effect.position().stream)?.0[side]),
        };
        let process = |stream: u32| self.effects[side].processes.get(stream as usize);
        // Each window of a thread is a stream.
        let thread = |stream: u32| self.traced[side].run().streams.get(stream as usize);
        let is_omitted = |own: &Vertex| own.side() == Side::Good && own.standing == Standing::Alone;
        let is_operand =
            self.role(cause) == Some(Role::Read) || cause.node.operation == Operation::Temporary;
        let crossing = match effect.and_then(stream).filter(|&other| thread(other) != thread(own)) {
            Some(other) if process(other) == process(own) => Link::Thread,
            Some(_) => Link::Process,
            None if self.is_started(side, &cause.node) => Link::Process,
            None if cause.node.operation == Operation::Opaque => Link::Library,
            None if is_omitted(cause) && !(is_operand && effect.is_some_and(is_omitted)) => {
                Link::Omitted
            }
            None => Link::Data,
        };
        crossing.max(edge)
    }
}
