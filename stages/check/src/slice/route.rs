//! A route leads from changed code to the symptom. Each of its members is joined to its effect by
//! recorded edges, so that no link between two steps can be made up.

use std::mem::{discriminant, replace};
use std::ops::Deref;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::{Link, Usage};
use whybroke_schemas::points::Role;

use super::search::Search;
use super::{Episode, effects};
use crate::graph::Vertex;

#[derive(Clone, Default)]
pub(crate) struct Route<'r> {
    /// The shortest way to the symptom, from the root if there is one.
    pub path: Vec<Member<'r>>,
    /// Which of the symptoms it ends at.
    pub start: u32,
    /// The member that is changed code, and the first difference that this leads to.
    pub root: Option<Member<'r>>,
    pub onset: Option<Member<'r>>,
    pub episode: Episode<'r>,
    /// All that the harm depends on in the episode, nearest first.
    pub inside: Vec<Member<'r>>,
    /// What the harm depends on within a few statements, in whichever call, nearest first.
    pub grounds: Vec<Vertex<'r>>,
    /// The story of a misuse or of a race.
    pub uses: Vec<(Member<'r>, Usage)>,
    /// The test of the loop that does not end.
    pub endless: Option<Member<'r>>,
    pub is_carrier: bool,
    pub is_unrivalled: bool,
}

/// A vertex, with the way on from it.
#[derive(Clone)]
pub(crate) struct Member<'r> {
    pub vertex: Vertex<'r>,
    /// The member that depends on it. `None` stands for the symptom.
    pub effect: Option<Rc<Member<'r>>>,
    /// How that does. `None` if no recorded way leads on.
    pub link: Option<Link>,
    /// How often the path comes by its place.
    pub count: u64,
    /// Whether it lies on every way from the root to the symptom.
    pub is_dominator: bool,
}

impl<'r> Member<'r> {
    pub(crate) fn new(vertex: Vertex<'r>, effect: Option<&Member<'r>>, edge: Link) -> Member<'r> {
        let link = Some(vertex.link_to(effect.map(|effect| effect.vertex), edge));
        Member { effect: effect.cloned().map(Rc::new), link, ..Member::aside(vertex) }
    }

    pub(crate) fn aside(vertex: Vertex<'r>) -> Member<'r> {
        Member { vertex, effect: None, link: None, count: 1, is_dominator: false }
    }

    /// A vertex that it depends on.
    pub(crate) fn cause(&self, vertex: Vertex<'r>, edge: Link) -> Member<'r> {
        Member::new(vertex, Some(self), edge)
    }

    /// From itself to the symptom.
    pub(crate) fn onward(&self) -> impl Iterator<Item = &Member<'r>> {
        std::iter::successors(Some(self), |member| member.effect.as_deref())
    }
}

impl<'r> Deref for Member<'r> {
    type Target = Vertex<'r>;

    fn deref(&self) -> &Vertex<'r> {
        &self.vertex
    }
}

impl PartialEq for Member<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.vertex == other.vertex
    }
}

impl<'r> Route<'r> {
    pub(super) fn with_root(self, root: Member<'r>) -> Route<'r> {
        Route { episode: Episode::around(root.event), root: Some(root), ..self }
    }

    pub(crate) fn usage(&self, member: &Member) -> Option<Usage> {
        self.uses.iter().rfind(|(own, _)| own == member).map(|&(_, usage)| usage)
    }
}

impl<'r> Search<'r> {
    pub(super) fn rooted_route(&self, root: u32, link: Link) -> Route<'r> {
        let route = self.route_from(root, link);
        let root = route.path[0].clone();
        let route = route.with_root(root);
        let harm =
            route.path.iter().map(|own| own.vertex).filter(|own| route.episode.holds(own.event));
        let grounds = self.causes.grounds(harm);
        Route { inside: route.episode.causes_of(&route.path, &self.causes), grounds, ..route }
    }

    /// Starts at a difference that no changed code leads to. If only the failing run writes that value
    /// at that time, as when constructors run in another order, it starts at that write.
    pub(super) fn unrooted_route(&self) -> Route<'r> {
        let Some(first) = self.inherited.or(self.earliest) else { return Route::default() };
        let mut route = self.route_from(first, Link::Data);
        let write = self.vertex(first).in_run(Side::Bad).and_then(|read| read.data().max());
        if let Some(write) = write.filter(|write| write.is_alone() && write.is(Role::Write)) {
            route.path.insert(0, Member::new(write, route.onset.as_ref(), Link::Data));
        }
        route
    }

    /// A loop comes by the same places again and again. Each is kept once, where the path first comes to it.
    fn route_from(&self, first: u32, mut link: Link) -> Route<'r> {
        let (start, mut visits) = (self.visit(first).start, Vec::from_iter(self.path(first)));
        let onset = visits.iter().copied().find(|&visit| self.visit(visit).differs);
        visits.reverse();
        let path = Vec::from_iter(visits.iter().map(|&visit| self.vertex(visit)));
        let dominators = effects::dominators(self, &self.starts[start as usize], &path);
        let place = |index: usize| {
            let (own, variable) = (path[index], path[index].cell().map(|cell| cell.index));
            (own.side, own.point_index(), discriminant(&own.operation), variable, dominators[index])
        };
        let mut places = FxHashMap::<_, (usize, u64)>::default();
        (0..path.len())
            .rev()
            .for_each(|index| places.entry(place(index)).or_insert((index, 0)).1 += 1);
        let mut route = Route { start, ..Route::default() };
        for (index, &vertex) in path.iter().enumerate() {
            let effect = path[..index].last().copied();
            link = link.max(vertex.link_to(effect, self.visit(visits[index]).link));
            let ((kept, count), is_onset) = (places[&place(index)], Some(visits[index]) == onset);
            if kept == index || is_onset {
                let effect = route.path.last().cloned().map(Rc::new);
                let link = Some(replace(&mut link, Link::Data));
                let member =
                    Member { vertex, effect, link, count, is_dominator: dominators[index] };
                route.onset = route.onset.or(is_onset.then(|| member.clone()));
                route.path.push(member);
            }
        }
        route.path.reverse();
        route
    }
}
