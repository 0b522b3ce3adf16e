//! Finds the failing run's misuses of blocks, descriptors and locks, and what tells each one's story.

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::{Link, Resource, Usage};
use whybroke_schemas::findings::Place;
use whybroke_schemas::trace::dependences::{Dependence, NONE, NodeId, Operation, Position};
use whybroke_schemas::trace::effects::{Misuse, Tenure};

use super::{Part, Sign, Slice, Symptom};
use crate::runs::{Handle, Runs, Standing};

/// The most nodes that are searched for where a pointer comes from, and the most misuses that are.
const PROVENANCE_LIMIT: usize = 1_000_000;
const SUSPICION_LIMIT: usize = 64;
/// The most waits of a deadlock that are told.
const WAIT_LIMIT: usize = 3;

/// Uses that belong together. The first is the one that goes wrong.
pub(crate) type Story = Vec<(Handle, Usage)>;

impl Runs<'_> {
    /// That of the first misuse of the heap which fits, and which the passing run does not share.
    pub(super) fn heap_story(&self, fits: impl Fn(&Misuse) -> bool) -> Option<Story> {
        let site = |side: Side, it: &Misuse| {
            let point = self.point_at(side, self.node(Handle { side, id: it.node })?.position)?;
            Some((self.matching.key(side, point)?, std::mem::discriminant(&it.usage)))
        };
        let is_shared = |own: &Misuse| {
            let alike = self.effects.good.misuses.iter().filter(|it| {
                site(Side::Good, it).is_some_and(|it| Some(it) == site(Side::Bad, own))
            });
            alike.take(SUSPICION_LIMIT).any(|it| self.is_meant(Side::Good, it))
        };
        let is_of_heap =
            |it: &&Misuse| matches!(it.tenure, Some(Tenure { resource: Resource::Block(_), .. }));
        let fitting = self.effects.bad.misuses.iter().filter(is_of_heap).filter(|it| fits(it));
        let misuse = fitting
            .take(SUSPICION_LIMIT)
            .find(|it| self.is_meant(Side::Bad, it) && !is_shared(it))?;
        let Tenure { resource, acquisition, release } = misuse.tenure?;
        let uses = [
            (misuse.node, misuse.usage),
            (release, Usage::Releases(resource)),
            (acquisition, Usage::Acquires(resource)),
        ];
        Some(
            uses.into_iter()
                .filter(|it| it.0 != NONE)
                .map(|(id, usage)| (bad(id), usage))
                .collect(),
        )
    }

    /// Of a resource that fits and is never released. It is best told by the passing run's release.
    pub(super) fn leak_story(&self, fits: impl Fn(&Tenure) -> bool) -> Option<Story> {
        let leaks = Vec::from_iter(
            self.effects.bad.tenures.iter().filter(|it| it.release == NONE && fits(it)),
        );
        let is_new = |it: &&&Tenure| {
            self.node(bad(it.acquisition))
                .is_some_and(|it| self.standing(Side::Bad, &it) == Standing::Alone)
        };
        match self.omitted_release(&leaks) {
            Some((own, release)) => Some(vec![
                (release, Usage::Releases(own.resource)),
                (bad(own.acquisition), Usage::Acquires(own.resource)),
            ]),
            None => leaks
                .iter()
                .find(is_new)
                .map(|it| vec![(bad(it.acquisition), Usage::Leaks(it.resource))]),
        }
    }

    /// Each wait, where its lock was taken, and where the passing run releases that.
    pub(super) fn deadlock_story(&self) -> Option<Story> {
        let waits =
            self.effects.bad.misuses.iter().filter(|it| matches!(it.usage, Usage::Waits { .. }));
        let mut story = Story::new();
        for (wait, tenure) in waits.filter_map(|it| Some((it, it.tenure?))).take(WAIT_LIMIT) {
            story.extend([
                (bad(wait.node), wait.usage),
                (bad(tenure.acquisition), Usage::Acquires(Resource::Lock)),
            ]);
            // The holder must have gone past that release, and not merely wait before it.
            let is_omitted = |it: &Handle| {
                self.node(*it).is_some_and(|it| {
                    let last = self.anchor(Side::Good, Position { event: u32::MAX, ..it.position });
                    self.standing(Side::Good, &it) == Standing::Alone
                        && last.is_some_and(|last| last.good > it.position)
                })
            };
            let release = self.omitted_release(&[&tenure]).map(|it| it.1).filter(is_omitted);
            story.extend(release.map(|it| (it, Usage::Releases(Resource::Lock))));
        }
        Some(story).filter(|it| !it.is_empty())
    }

    /// A lock that only the passing run takes, and that it holds at this event of the failing run.
    pub(super) fn omitted_lock(&self, position: Position) -> Option<(Handle, Usage)> {
        let own = self.anchor(Side::Bad, position)?.good;
        let at = |id: NodeId| {
            self.node(Handle { side: Side::Good, id })
                .map(|it| it.position)
                .filter(|it| it.stream == own.stream)
        };
        let is_omitted = |it: &&Tenure| {
            it.resource == Resource::Lock
                && at(it.acquisition)
                    .is_some_and(|it| it <= own && self.aligned(Side::Good, it).is_none())
                && at(it.release).is_some_and(|it| it > own)
        };
        let tenure = self.effects.good.tenures.iter().find(is_omitted)?;
        Some((Handle { side: Side::Good, id: tenure.acquisition }, Usage::Acquires(Resource::Lock)))
    }

    /// Adds the story of a misuse that lies on the way to the symptom. If the slice has found no
    /// other cause, it goes on from there.
    pub(super) fn add_misuse(&self, slice: &mut Slice, symptom: &Symptom) -> Option<()> {
        let mut lines = FxHashMap::default();
        for (index, member) in
            slice.members.iter().enumerate().filter(|it| it.1.part == Part::Trunk)
        {
            let own = self.aligned(member.handle.side, member.node.position).map(|it| it.bad);
            let own = own.or((member.handle.side == Side::Bad).then_some(member.node.position));
            own.and_then(|it| Some((self.line(it)?, it)))
                .into_iter()
                .for_each(|(line, it)| _ = lines.insert(line, (index, it)));
        }
        let member = |id: NodeId| {
            let own = self.node(bad(id))?.position;
            lines.get(&self.line(own)?).filter(|it| own <= it.1).map(|it| it.0)
        };
        let is_in_allocator = self
            .effects
            .bad
            .endings
            .iter()
            .any(|it| it.is_in_allocator && Some(it.node) == symptom.nodes.bad);
        let corrupts = |it: &Misuse| {
            is_in_allocator
                && !matches!(
                    it.usage,
                    Usage::Overruns { is_write: false, .. } | Usage::UsesFreed { is_write: false }
                )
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
        let (story, effect) = match self.heap_story(corrupts) {
            Some(story) => (story, None),
            None => self
                .heap_story(|it| member(it.node).is_some())
                .or_else(exhaustion)
                .map(|it| (it.clone(), member(it[0].0.id)))?,
        };
        // The allocator and the kernel keep records of their own.
        let link = if effect.is_none() { Link::Library } else { Link::Data };
        if effect.is_none() || !slice.is_rooted {
            slice.members.truncate(effect.map_or(0, |it| it + 1));
            let (is_leak, offset) = (story[0].1 == Usage::Exhausts, slice.members.len());
            let first = self.add(slice, effect, story[0].0, link, Part::Trunk).filter(|_| is_leak);
            slice.members.truncate(first.map_or(offset, |it| it + 1));
            let inner =
                self.walk(&[(story[usize::from(is_leak)].0, 0)], Vec::new(), &FxHashSet::default());
            slice.graft(inner, first.or(effect), if is_leak { Link::Library } else { link });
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

    /// Whether a node of the failing run lies on that line.
    pub(super) fn is_at(&self, id: NodeId, place: &Place) -> bool {
        let line = self.node(bad(id)).and_then(|it| self.line(it.position));
        line == Some((&place.file, place.line))
    }

    pub(super) fn line(&self, position: Position) -> Option<(&str, u32)> {
        self.point(Side::Bad, position).map(|it| (self.points.bad.file_of(it), it.line))
    }

    /// The first of these tenures that the passing run begins at the same moment and ends, with that release.
    fn omitted_release<'t>(&self, tenures: &[&'t Tenure]) -> Option<(&'t Tenure, Handle)> {
        let position = |side: Side, it: &Tenure| {
            self.node(Handle { side, id: it.acquisition }).map(|it| it.position)
        };
        let mut theirs = FxHashMap::<_, Vec<&Tenure>>::default();
        self.effects
            .good
            .tenures
            .iter()
            .for_each(|it| theirs.entry(position(Side::Good, it)).or_default().push(it));
        tenures.iter().find_map(|&own| {
            let alike =
                theirs.get(&Some(self.aligned(Side::Bad, position(Side::Bad, own)?)?.good))?;
            // One event may acquire several, within a library's templates.
            let id = alike.iter().all(|it| it.release != NONE).then(|| alike[0].release)?;
            Some((own, Handle { side: Side::Good, id }))
        })
    }

    /// Whether the pointer of a misuse comes from its block's allocation.
    fn is_meant(&self, side: Side, misuse: &Misuse) -> bool {
        let node = |id| self.node(Handle { side, id });
        let Some((own, (start, allocation))) = node(misuse.node)
            .zip(misuse.tenure.and_then(|it| Some((it.acquisition, node(it.acquisition)?))))
        else {
            return false;
        };
        let mut open = Vec::from_iter(
            own.inputs.iter().filter(|it| it.0 == Dependence::Address).map(|it| it.1),
        );
        let mut seen = FxHashSet::default();
        while let Some(id) = open.pop().filter(|_| seen.len() < PROVENANCE_LIMIT) {
            let Some(next) = node(id).filter(|_| id >= start && seen.insert(id)) else { continue };
            match next.operation {
                Operation::Summary { .. } if next.position == allocation.position => return true,
                // What a library returns may be memory that it has allocated since.
                Operation::Opaque => {}
                _ => open.extend(
                    next.inputs.iter().filter(|it| it.0 == Dependence::Data).map(|it| it.1),
                ),
            }
        }
        false
    }
}

impl Symptom {
    /// Ends at the first use of a story.
    pub(super) fn of_story(story: Story) -> Symptom {
        let (Handle { side, id }, usage) = story[0];
        let mut symptom = Symptom::at(Sign::Use(usage), side, id);
        let is_lock = |it: &&(Handle, Usage)| {
            matches!(
                it.1,
                Usage::Waits { .. }
                    | Usage::Acquires(Resource::Lock)
                    | Usage::Releases(Resource::Lock)
            )
        };
        symptom.before = story[1..].iter().filter(is_lock).map(|it| it.0).collect();
        Symptom { story, ..symptom }
    }
}

pub(super) fn bad(id: NodeId) -> Handle {
    Handle { side: Side::Bad, id }
}
