//! Finds the failing run's misuses of blocks, descriptors and locks, and what tells each one's story.

use rustc_hash::FxHashMap;
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::{Resource, Usage};
use whybroke_schemas::findings::Place;
use whybroke_schemas::trace::dependences::{NONE, NodeId, Position};
use whybroke_schemas::trace::effects::{Misuse, Tenure};

use crate::runs::{Handle, Runs, Standing};

/// The most misuses whose pointers are followed back.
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
        Some(story(misuse.node, misuse.usage, misuse.tenure?))
    }

    /// Of the place that leaves the most resources that fit unreleased, beyond what it leaves in the
    /// passing run. It is best told by the passing run's release.
    pub(super) fn leak_story(&self, fits: impl Fn(&Tenure) -> bool) -> Option<Story> {
        // A release may lie in a part that was not recorded.
        self.traced.bad.run().is_whole().then_some(())?;
        let site = |side: Side, tenure: &Tenure| {
            let event = self.node(Handle { side, id: tenure.acquisition })?.position;
            let (points, point) = (self.points[side], self.point(side, event)?);
            Some((&points.function_of(point).name, point.text))
        };
        let unreleased =
            |side: Side| self.effects[side].tenures.iter().filter(|own| own.release == NONE);
        let mut growth = FxHashMap::<_, i64>::default();
        for (side, step) in [(Side::Bad, 1), (Side::Good, -1)] {
            unreleased(side).for_each(|own| *growth.entry(site(side, own)).or_default() += step);
        }
        let mut leaks = Vec::from_iter(unreleased(Side::Bad).filter(|own| fits(own)));
        let most = leaks.iter().map(|own| growth[&site(Side::Bad, own)]).max()?;
        leaks.retain(|own| growth[&site(Side::Bad, own)] == most);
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
}

pub(super) fn story(
    node: NodeId,
    usage: Usage,
    Tenure { resource, acquisition, release }: Tenure,
) -> Story {
    let uses = [
        (node, usage),
        (release, Usage::Releases(resource)),
        (acquisition, Usage::Acquires(resource)),
    ];
    uses.into_iter().filter(|it| it.0 != NONE).map(|(id, usage)| (bad(id), usage)).collect()
}

pub(super) fn bad(id: NodeId) -> Handle {
    Handle { side: Side::Bad, id }
}
