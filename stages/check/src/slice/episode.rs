//! The call in which changed code does harm, and all within it that its result depends on.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::facts::Link;

use super::Member;
use super::causes::Causes;
use crate::graph::Event;

/// How many events of a long call are looked at, on each side of the harm.
const REACH: usize = 20_000;
/// The most vertices that are added within the call. A library's templates take most of them.
const INNER_LIMIT: usize = 20_000;
/// How many visits to one point are followed, so that a long loop does not use up that limit.
const ROUND_LIMIT: usize = 4;

/// The innermost call around an event that both runs make.
#[derive(Clone, Default)]
pub(crate) struct Episode<'r> {
    /// The event in the failing run, or the last one that both have before it.
    pub centre: Option<Event<'r>>,
    /// Its first and its last event in each run.
    ends: Sides<Option<(Event<'r>, Event<'r>)>>,
}

impl<'r> Episode<'r> {
    pub(super) fn around(harm: Event<'r>) -> Episode<'r> {
        let other = harm.anchor().map(|both| both[harm.side.other()]);
        let (centres, entries) = (Sides::of(harm.side, Some(harm), other), harm.shared_call());
        let ends = centres.and_then(|centre| {
            let entry = entries[centre.side]?;
            let before = centre.preceding().take_while(|&event| event >= entry);
            let after = centre.following().take_while(|event| event.is_during(entry));
            Some((
                before.take(REACH).last().unwrap_or(centre),
                after.take(REACH).last().unwrap_or(centre),
            ))
        });
        Episode { centre: centres.bad, ends }
    }

    pub(crate) fn events(&self, side: Side) -> impl Iterator<Item = Event<'r>> {
        self.ends[side].into_iter().flat_map(|(first, last)| {
            [first].into_iter().chain(first.following().take_while(move |&event| event <= last))
        })
    }

    pub(crate) fn holds(&self, event: Event<'r>) -> bool {
        self.ends[event.side].is_some_and(|(first, last)| (first..=last).contains(&event))
    }

    /// The members of a path that lie in it, and what those depend on there. What a value is made of
    /// counts as nearer than any test that has led to it.
    pub(super) fn causes_of(&self, path: &[Member<'r>], causes: &Causes<'r>) -> Vec<Member<'r>> {
        let mut seen = FxHashSet::from_iter(path.iter().map(|member| member.vertex));
        let mut rounds = FxHashMap::<_, FxHashSet<Event>>::default();
        let (mut values, mut tests) = (VecDeque::from(path.to_vec()), VecDeque::new());
        let mut inside = Vec::new();
        while let Some(effect) = values.pop_front().or_else(|| tests.pop_front()) {
            let visits = rounds.entry((effect.side, effect.point_index())).or_default();
            let is_followed = visits.len() < ROUND_LIMIT || visits.contains(&effect.event);
            if !self.holds(effect.event) || !is_followed || seen.len() >= path.len() + INNER_LIMIT {
                continue;
            }
            visits.insert(effect.event);
            let compared = causes.of(effect.vertex).into_iter().map(|edge| (edge.cause, edge.link));
            for (cause, link) in effect.edges().chain(compared).filter(|&(own, _)| seen.insert(own))
            {
                let queue = if link < Link::Control { &mut values } else { &mut tests };
                queue.push_back(effect.cause(cause, link));
            }
            inside.push(effect);
        }
        inside
    }
}

impl<'r> Event<'r> {
    /// In each run, the entry of the innermost call around it that both make. The outermost call
    /// stands in, if there is none.
    pub(super) fn shared_call(self) -> Sides<Option<Event<'r>>> {
        let mut outermost = self;
        let mut entries = [self].into_iter().chain(self.callers()).map(Event::entry);
        let other = entries.find_map(|entry| {
            outermost = entry;
            entry.counterpart()
        });
        let other = other.or_else(|| Some(self.anchor()?[self.side.other()]));
        Sides::of(self.side, Some(outermost), other.map(Event::entry))
    }
}
