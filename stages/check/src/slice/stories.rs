//! Adds to the routes what belongs to their symptom: the story of a misuse, and the loop of a hang.

use rustc_hash::FxHashMap;
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::{Link, Resource, Usage};
use whybroke_schemas::outcomes::End;
use whybroke_schemas::trace::dependences::Operation;

use super::misuses::Story;
use super::search::Search;
use super::{Member, Route, Sign, Symptom};
use crate::graph::{Vertex, ancestry};
use crate::runs::Runs;

/// How many vertices of a path, and how many near the symptom, are searched for a misuse.
const NEAR: usize = 500;
/// How many of the branches that lead to where a run was stopped are searched for its loop.
const ROUNDS: usize = 100_000;

impl<'r> Runs<'r> {
    pub(super) fn add_stories(&'r self, symptom: &Symptom<'r>, routes: &mut Vec<Route<'r>>) {
        let misuse =
            symptom.story.is_empty().then(|| self.misuse_on_way(&routes[0], symptom)).flatten();
        if let Some((story, link)) = &misuse {
            // The allocator's own records, and the kernel's, lead from one use to the next.
            let (first, usage) = story[0];
            let is_seen = self.effects.bad.misuses.iter().any(|misuse| misuse.node == first.id);
            let is_second = usage == Usage::Exhausts || !is_seen;
            if *link == Link::Library || is_second || routes[0].root.is_none() {
                let way = if usage == Usage::Exhausts { Link::Library } else { Link::Data };
                let starts = story.get(usize::from(is_second)).map(|&(vertex, _)| vec![vertex]);
                let (found, start) =
                    (Search::run(starts.as_slice()).routes(way.max(*link)), routes[0].start);
                routes.splice(..0, found.into_iter().map(|route| Route { start, ..route }));
            }
        }
        let (story, link) = misuse.unwrap_or((symptom.story.clone(), Link::Data));
        let is_stopped = matches!(symptom.sign, Sign::End { ends, is_crash: false } if !matches!(ends.bad, Some(End::Exited(_))));
        let endless = symptom.vertices.bad.filter(|_| is_stopped).and_then(endless_loop);
        for route in routes {
            route.add_story(&story, link);
            route.endless = endless.map(|test| Member::new(test, None, Link::Control));
        }
    }

    /// With how the symptom depends on it.
    fn misuse_on_way(
        &'r self,
        route: &Route<'r>,
        symptom: &Symptom<'r>,
    ) -> Option<(Story<'r>, Link)> {
        let (ending, mut endings) = (symptom.vertices.bad, self.effects.bad.endings.iter());
        let is_in_allocator =
            endings.any(|own| own.is_in_allocator && Some(own.node) == ending.map(|own| own.id));
        let is_read = |usage: Usage| {
            matches!(
                usage,
                Usage::Overruns { is_write: false, .. } | Usage::UsesFreed { is_write: false }
            )
        };
        if let Some(story) = self.heap_story(|_, usage| is_in_allocator && !is_read(usage)) {
            return Some((story, Link::Library));
        }
        let path = route.path.iter().filter_map(|member| {
            member.in_run(Side::Bad).zip(member.onward().filter_map(|own| own.link).max())
        });
        let on_way = Vec::from_iter(path.take(NEAR).chain(ancestry(ending, |_| true).take(NEAR)));
        // Only the first misuse of each instruction is recorded, and the way may hold a later one.
        let link_from = |misuse: Vertex<'r>| {
            let is_later =
                |own: Vertex<'r>| own.event >= misuse.event && own.line() == misuse.line();
            on_way.iter().find(|&&(own, _)| is_later(own)).map(|&(_, link)| link)
        };
        let exhaustion = || {
            let refusals =
                self.effects.bad.misuses.iter().filter(|own| own.usage == Usage::Exhausts);
            let mut refusals = refusals.filter_map(|own| self.vertex(Side::Bad, own.node));
            let refusal = refusals.find(|&own| link_from(own).is_some())?;
            let leak =
                self.leak_story(|own, kind| kind == Resource::Descriptor && own.id < refusal.id)?;
            Some([vec![(refusal, Usage::Exhausts)], leak].concat())
        };
        match self.heap_story(|misuse, _| link_from(misuse).is_some()).or_else(exhaustion) {
            Some(story) => link_from(story[0].0).map(|link| (story, link)),
            None => on_way.iter().find_map(|&(read, link)| Some((read.dangling_story()?, link))),
        }
    }
}

impl<'r> Route<'r> {
    /// `link` leads from its first use to the symptom.
    fn add_story(&mut self, story: &Story<'r>, mut link: Link) {
        let mut effect = None;
        for &(vertex, usage) in story {
            let known = self.path.iter().chain(&self.inside).find(|own| own.vertex == vertex);
            let member =
                known.cloned().unwrap_or_else(|| Member::new(vertex, effect.as_ref(), link));
            // What is acquired and released leads to the last use that has gone wrong.
            if vertex == story[0].0 || matches!(usage, Usage::Waits { .. }) {
                (effect, link) = (Some(member.clone()), Link::Data);
            }
            self.uses.push((member, usage));
        }
    }
}

/// For a run that was stopped, the test that has kept it going most often.
fn endless_loop(halt: Vertex) -> Option<Vertex> {
    let mut tests = FxHashMap::<u32, (usize, Vertex)>::default();
    // The last event may be cut short.
    for test in halt.controls().filter(|control| control.event != halt.event).take(ROUNDS) {
        if matches!(test.operation, Operation::Value { .. } | Operation::Branch) {
            tests.entry(test.point_index()).or_insert((0, test)).0 += 1;
        }
    }
    // Of tests that repeat alike, the loop's own is best, and else the outermost.
    let most = tests.values().map(|&(rounds, _)| rounds).max().filter(|&rounds| rounds > 2)?;
    let is_loop = |test: Vertex| test.guard().is_some_and(|guard| guard.is_loop);
    let repeated = tests.into_values().filter(|&(rounds, _)| rounds + 2 >= most);
    repeated.map(|(_, test)| test).min_by_key(|&test| (!is_loop(test), test))
}

impl<'r> Symptom<'r> {
    /// Ends at the first use of a story.
    pub(super) fn of_story(story: Story<'r>) -> Symptom<'r> {
        let ((first, usage), lock) = (story[0], Resource::Lock);
        let of_lock = story[1..].iter().filter(|(_, usage)| {
            matches!(usage, Usage::Waits { .. })
                || [Usage::Acquires(lock), Usage::Releases(lock)].contains(usage)
        });
        let before = of_lock.map(|&(vertex, _)| vertex).collect();
        Symptom { story, before, ..Symptom::at(Sign::Use(usage), first) }
    }
}
