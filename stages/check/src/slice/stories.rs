//! Joins the story of a misuse to the slice.

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::{Link, Resource, Usage};
use whybroke_schemas::trace::dependences::{Dependence, NodeId};
use whybroke_schemas::trace::effects::Misuse;

use super::misuses::{Story, bad};
use super::{Part, Sign, Slice, Symptom};
use crate::runs::{Handle, Runs};

/// How many of the nodes nearest to the symptom are asked whether they read a freed block.
const DANGLING_REACH: usize = 500;

impl Runs<'_> {
    /// Adds the story of a misuse that lies on the way to the symptom. If the slice has found no
    /// other cause, it goes on from there.
    pub(super) fn add_misuse(&self, slice: &mut Slice, symptom: &Symptom) -> Option<()> {
        let (story, effect, link) = self.misuse_on_way(slice, symptom)?;
        // The allocator's own records, and the kernel's, lead from one use to the next.
        let is_dangling = !self.effects.bad.misuses.iter().any(|it| it.node == story[0].0.id);
        if link == Link::Library || is_dangling || !slice.is_rooted {
            let whole = slice.clone();
            slice.members.truncate(effect.map_or(0, |it| it + 1));
            let (misuse, usage) = story[0];
            let (start, effect, link) = match usage {
                Usage::Exhausts => {
                    (story[1].0, self.add(slice, effect, misuse, link, Part::Trunk), Link::Library)
                }
                _ if is_dangling => {
                    (story[1].0, self.add(slice, effect, misuse, link, Part::Trunk), Link::Data)
                }
                _ => (misuse, effect, link),
            };
            slice.graft(self.walk(&[(start, 0)], Vec::new(), &FxHashSet::default()), effect, link);
            // The block may be freed rightly, and the pointer be what is wrong.
            if is_dangling && whole.is_rooted && !slice.is_rooted {
                *slice = whole;
            }
        }
        self.add_story(slice, effect, &story);
        Some(())
    }

    /// Marks the members that the slice has, and adds the others.
    pub(super) fn add_story(
        &self,
        slice: &mut Slice,
        mut effect: Option<usize>,
        story: &[(Handle, Usage)],
    ) {
        for &(handle, usage) in story {
            let known = slice.members.iter().position(|it| it.handle == handle);
            let own = known.or_else(|| self.add(slice, effect, handle, Link::Data, Part::Resource));
            own.into_iter().for_each(|it| slice.members[it].usage = Some(usage));
            // What is acquired and released leads to the last use that has gone wrong.
            if handle == story[0].0 || matches!(usage, Usage::Waits { .. }) {
                effect = own;
            }
        }
    }

    /// With the member that depends on it, or else the symptom does, and how.
    fn misuse_on_way(
        &self,
        slice: &Slice,
        symptom: &Symptom,
    ) -> Option<(Story, Option<usize>, Link)> {
        let is_in_allocator = self
            .effects
            .bad
            .endings
            .iter()
            .any(|it| it.is_in_allocator && Some(it.node) == symptom.nodes.bad);
        let is_read = |it: &Misuse| {
            matches!(
                it.usage,
                Usage::Overruns { is_write: false, .. } | Usage::UsesFreed { is_write: false }
            )
        };
        if let Some(story) = self.heap_story(|it| is_in_allocator && !is_read(it)) {
            return Some((story, None, Link::Library));
        }
        // Only the first misuse of each instruction is recorded, and the trunk may hold a later one.
        let trunk = slice.members.iter().enumerate().filter(|it| it.1.part == Part::Trunk);
        let lines = FxHashMap::from_iter(trunk.filter_map(|(index, it)| {
            let own = if it.handle.side == Side::Bad {
                it.node.position
            } else {
                self.aligned(Side::Good, it.node.position)?.bad
            };
            Some((self.line(own)?, (index, own)))
        }));
        let member = |id: NodeId| {
            let own = self.node(bad(id))?.position;
            lines.get(&self.line(own)?).filter(|it| own <= it.1).map(|it| it.0)
        };
        let exhaustion = || {
            let own = self
                .effects
                .bad
                .misuses
                .iter()
                .find(|it| it.usage == Usage::Exhausts && member(it.node).is_some())?;
            let leak = self.leak_story(|it| {
                it.resource == Resource::Descriptor && it.acquisition < own.node
            })?;
            Some([vec![(bad(own.node), own.usage)], leak].concat())
        };
        if let Some(story) = self.heap_story(|it| member(it.node).is_some()).or_else(exhaustion) {
            let effect = member(story[0].0.id);
            return Some((story, effect, Link::Data));
        }
        let mut members = slice.members.iter().take(DANGLING_REACH);
        let known =
            members.find_map(|it| Some((self.dangling_story(it.handle)?, it.effect, it.link)));
        known.or_else(|| {
            let mut nearest =
                self.sources(symptom.nodes.bad.filter(|_| !slice.is_rooted)?).into_iter();
            nearest.find_map(|(id, link)| Some((self.dangling_story(bad(id))?, None, link)))
        })
    }

    /// The nodes that one is made from, nearest first, each with how.
    fn sources(&self, start: NodeId) -> Vec<(NodeId, Link)> {
        let mut all = indexmap::IndexMap::from([(start, Link::Data)]);
        for index in 0..DANGLING_REACH {
            let Some((&id, &link)) = all.get_index(index) else { break };
            for (kind, input) in self
                .node(bad(id))
                .into_iter()
                .flat_map(|it| it.inputs)
                .filter(|it| it.0 != Dependence::Omitted)
            {
                all.entry(input).or_insert(if kind == Dependence::Data {
                    link
                } else {
                    Link::Address
                });
            }
        }
        all.into_iter().take(DANGLING_REACH).collect()
    }
}

impl Symptom {
    /// Ends at the first use of a story.
    pub(super) fn of_story(story: Story) -> Symptom {
        let (Handle { side, id }, usage) = story[0];
        let is_of_lock = |it: &&(Handle, Usage)| {
            matches!(
                it.1,
                Usage::Waits { .. }
                    | Usage::Acquires(Resource::Lock)
                    | Usage::Releases(Resource::Lock)
            )
        };
        let before = story[1..].iter().filter(is_of_lock).map(|it| it.0).collect();
        Symptom { story, before, ..Symptom::at(Sign::Use(usage), side, id) }
    }
}
