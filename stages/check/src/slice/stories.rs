//! Adds to the routes what belongs to their symptom: the story of a misuse, and the loop of a hang.

use std::iter::successors;

use rustc_hash::FxHashMap;
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::{Link, Resource, Usage};
use whybroke_schemas::outcomes::End;
use whybroke_schemas::trace::dependences::{NodeId, Operation};
use whybroke_schemas::trace::effects::Misuse;

use super::graph::{Graph, Vertex};
use super::misuses::{Story, bad};
use super::search::Search;
use super::{Part, Route, Sign, Symptom};
use crate::runs::{Handle, Runs};

/// How many vertices of a path, and how many near the symptom, are searched for a misuse.
const NEAR: usize = 500;
/// How many of the branches that lead to where a run was stopped are searched for its loop.
const ROUNDS: usize = 100_000;

impl Runs<'_> {
    pub(super) fn with_stories(
        &self,
        graph: &Graph,
        symptom: &Symptom,
        mut routes: Vec<Route>,
    ) -> Vec<Route> {
        let misuse =
            symptom.story.is_empty().then(|| self.misuse_on_way(&routes[0], symptom)).flatten();
        let (story, link) = misuse.clone().unwrap_or((symptom.story.clone(), Link::Data));
        if misuse.is_some() {
            // The allocator's own records, and the kernel's, lead from one use to the next.
            let is_seen = self.effects.bad.misuses.iter().any(|own| own.node == story[0].0.id);
            let is_second = story[0].1 == Usage::Exhausts || !is_seen;
            if link == Link::Library || is_second || routes[0].root.is_none() {
                let (starts, start) = ([vec![story[usize::from(is_second)].0]], routes[0].start);
                let mut found = Search::run(graph, &starts).routes(&starts);
                for route in &mut found {
                    let way =
                        if story[0].1 == Usage::Exhausts { Link::Library } else { Link::Data };
                    route.members[0].link = route.members[0].link.max(link).max(way);
                    route.start = start;
                }
                routes.splice(..0, found);
            }
        }
        let is_stopped = matches!(symptom.sign, Sign::End { ends, is_crash: false } if !matches!(ends.bad, Some(End::Exited(_))));
        let endless =
            symptom.nodes.bad.filter(|_| is_stopped).and_then(|halt| self.endless_loop(halt));
        for route in &mut routes {
            self.add_story(route, &story, link);
            endless.iter().for_each(|test| {
                _ = route.add(self, None, test.clone(), Link::Control, Part::Loop)
            });
        }
        routes
    }

    /// Marks the members that the route has, and adds the others. `link` leads from the first to the symptom.
    fn add_story(&self, route: &mut Route, story: &[(Handle, Usage)], mut link: Link) {
        let mut effect = None;
        for &(handle, usage) in story {
            let (known, part) = (route.find(handle), Part::Use(usage));
            let own =
                known.or_else(|| Some(route.add(self, effect, self.vertex(handle)?, link, part)));
            own.into_iter().for_each(|index| route.members[index].part = part);
            // What is acquired and released leads to the last use that has gone wrong.
            if handle == story[0].0 || matches!(usage, Usage::Waits { .. }) {
                (effect, link) = (own, Link::Data);
            }
        }
    }

    /// With how the symptom depends on it.
    fn misuse_on_way(&self, route: &Route, symptom: &Symptom) -> Option<(Story, Link)> {
        let mut endings = self.effects.bad.endings.iter();
        let is_in_allocator =
            endings.any(|own| own.is_in_allocator && Some(own.node) == symptom.nodes.bad);
        let is_read = |misuse: &Misuse| {
            matches!(
                misuse.usage,
                Usage::Overruns { is_write: false, .. } | Usage::UsesFreed { is_write: false }
            )
        };
        if let Some(story) = self.heap_story(|misuse| is_in_allocator && !is_read(misuse)) {
            return Some((story, Link::Library));
        }
        let link_from = |index: usize| route.onward(index).map(|own| route.members[own].link).max();
        let path = route.end.into_iter().flat_map(|end| route.onward(end));
        let path = path.filter_map(|index| {
            self.in_failing_run(&route.members[index].vertex).zip(link_from(index))
        });
        let mut on_way = Vec::from_iter(path.take(NEAR));
        on_way.extend(self.ancestry(symptom.nodes.bad.map(bad), |_| true).take(NEAR));
        // Only the first misuse of each instruction is recorded, and the way may hold a later one.
        let link_of_misuse = |id: NodeId| {
            let event = self.node(bad(id))?.position;
            let is_later = |own: &Vertex| {
                own.position() >= event && self.line(own.position()) == self.line(event)
            };
            on_way.iter().find(|(own, _)| is_later(own)).map(|&(_, link)| link)
        };
        let exhaustion = || {
            let mut misuses = self.effects.bad.misuses.iter();
            let refusal = misuses
                .find(|own| own.usage == Usage::Exhausts && link_of_misuse(own.node).is_some())?;
            let leak = self.leak_story(|own| {
                own.resource == Resource::Descriptor && own.acquisition < refusal.node
            })?;
            Some([vec![(bad(refusal.node), refusal.usage)], leak].concat())
        };
        if let Some(story) =
            self.heap_story(|misuse| link_of_misuse(misuse.node).is_some()).or_else(exhaustion)
        {
            return link_of_misuse(story[0].0.id).map(|link| (story, link));
        }
        on_way.iter().find_map(|(read, link)| Some((self.dangling_story(read.handle)?, *link)))
    }

    /// For a run that was stopped, the test that has kept it going most often.
    fn endless_loop(&self, halt: NodeId) -> Option<Vertex> {
        let last = self.vertex(bad(halt))?;
        // The last event may be cut short.
        let controls = successors(Some(last.clone()), |inner| self.vertex(inner.control()));
        let mut tests = FxHashMap::<Option<u32>, (usize, Vertex)>::default();
        for test in controls.filter(|own| own.position() != last.position()).take(ROUNDS) {
            if matches!(test.node.operation, Operation::Value { .. } | Operation::Branch) {
                tests.entry(self.point_at(Side::Bad, test.position())).or_insert((0, test)).0 += 1;
            }
        }
        // Of tests that repeat alike, the loop's own is best, and else the outermost.
        let most = tests.values().map(|&(rounds, _)| rounds).max().filter(|&rounds| rounds > 2)?;
        let is_loop = |test: &Vertex| {
            let guard = self.clause(Side::Bad, &test.node).and_then(|clause| clause.guard.as_ref());
            guard.is_some_and(|guard| guard.is_loop)
        };
        let repeated = tests.into_values().filter(|&(rounds, _)| rounds + 2 >= most);
        repeated.map(|(_, test)| test).min_by_key(|test| (!is_loop(test), test.handle))
    }
}

impl Symptom {
    /// Ends at the first use of a story.
    pub(super) fn of_story(story: Story) -> Symptom {
        let (Handle { side, id }, usage) = story[0];
        let is_of_lock = |(_, usage): &&(Handle, Usage)| {
            matches!(
                usage,
                Usage::Waits { .. }
                    | Usage::Acquires(Resource::Lock)
                    | Usage::Releases(Resource::Lock)
            )
        };
        let before = story[1..].iter().filter(is_of_lock).map(|&(handle, _)| handle).collect();
        Symptom { story, before, ..Symptom::at(Sign::Use(usage), side, id) }
    }
}
