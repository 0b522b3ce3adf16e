//! Finds the failing run's misuses of blocks, descriptors and locks, and what tells each one's story.

use std::mem::discriminant;

use rustc_hash::FxHashMap;
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::{Resource, Usage};
use whybroke_schemas::trace::dependences::NONE;
use whybroke_schemas::trace::effects::Tenure;

use crate::graph::{Event, Vertex};
use crate::runs::Runs;

/// The most misuses whose pointers are followed back.
const SUSPICION_LIMIT: usize = 64;
/// The most waits of a deadlock that are told.
const WAIT_LIMIT: usize = 3;

/// Uses that belong together. The first is the one that goes wrong.
pub(crate) type Story<'r> = Vec<(Vertex<'r>, Usage)>;

impl<'r> Runs<'r> {
    /// Those of a resource whose tenure is known.
    fn misuses(&'r self, side: Side) -> impl Iterator<Item = (Vertex<'r>, Usage, Tenure)> {
        let all = self.effects[side].misuses.iter();
        all.filter_map(move |own| Some((self.vertex(side, own.node)?, own.usage, own.tenure?)))
    }

    /// Each with its acquisition.
    fn tenures(
        &'r self,
        side: Side,
        is_wanted: impl Fn(&Tenure) -> bool,
    ) -> Vec<(Vertex<'r>, Tenure)> {
        let all = self.effects[side].tenures.iter().filter(|tenure| is_wanted(tenure));
        all.filter_map(|&tenure| Some((self.vertex(side, tenure.acquisition)?, tenure))).collect()
    }

    /// That of the first misuse of the heap which fits, and which the passing run does not share.
    pub(super) fn heap_story(
        &'r self,
        fits: impl Fn(Vertex<'r>, Usage) -> bool,
    ) -> Option<Story<'r>> {
        let is_shared = |access: Vertex, usage: Usage| {
            let alike = self.misuses(Side::Good).filter(|(other, kind, _)| {
                other.other_point() == Some(access.point_index())
                    && discriminant(kind) == discriminant(&usage)
            });
            alike.take(SUSPICION_LIMIT).any(|(other, _, block)| other.is_meant_for(block))
        };
        let fitting = self.misuses(Side::Bad).filter(|&(access, usage, tenure)| {
            matches!(tenure.resource, Resource::Block(_)) && fits(access, usage)
        });
        let (access, usage, block) =
            fitting.take(SUSPICION_LIMIT).find(|&(access, usage, block)| {
                access.is_meant_for(block) && !is_shared(access, usage)
            })?;
        Some(access.story(usage, block))
    }

    /// Of the place that leaves the most resources that fit unreleased, beyond what it leaves in the
    /// passing run. It is best told by the passing run's release.
    pub(super) fn leak_story(
        &'r self,
        fits: impl Fn(Vertex, Resource) -> bool,
    ) -> Option<Story<'r>> {
        // A release may lie in a part that was not recorded.
        self.traced.bad.run().is_whole().then_some(())?;
        let site =
            |acquisition: &Vertex<'r>| (&acquisition.function().name, acquisition.point().text);
        let unreleased = |side: Side| self.tenures(side, |tenure| tenure.release == NONE);
        let (mut leaks, mut growth) = (unreleased(Side::Bad), FxHashMap::<_, i64>::default());
        for (acquisition, _) in leaks.iter().chain(&unreleased(Side::Good)) {
            *growth.entry(site(acquisition)).or_default() +=
                if acquisition.is_failing() { 1 } else { -1 };
        }
        leaks.retain(|&(acquisition, tenure)| fits(acquisition, tenure.resource));
        let most = leaks.iter().map(|(acquisition, _)| growth[&site(acquisition)]).max()?;
        leaks.retain(|(acquisition, _)| growth[&site(acquisition)] == most);
        let releases = self.passing_releases();
        let omitted = leaks.iter().find_map(|&(acquisition, Tenure { resource, .. })| {
            let release = (*releases.get(&acquisition.counterpart()?)?)?;
            Some(vec![
                (release, Usage::Releases(resource)),
                (acquisition, Usage::Acquires(resource)),
            ])
        });
        let new = leaks.iter().find(|(acquisition, _)| acquisition.is_alone());
        omitted
            .or(new
                .map(|&(acquisition, tenure)| vec![(acquisition, Usage::Leaks(tenure.resource))]))
    }

    /// Each wait, where its lock was taken, and where the passing run releases that.
    pub(super) fn deadlock_story(&'r self) -> Option<Story<'r>> {
        let waits =
            self.misuses(Side::Bad).filter(|(_, usage, _)| matches!(usage, Usage::Waits { .. }));
        let (mut story, releases) = (Story::new(), self.passing_releases());
        for (wait, usage, lock) in waits.take(WAIT_LIMIT) {
            let acquisition = self.vertex(Side::Bad, lock.acquisition);
            let release = acquisition.and_then(|own| *releases.get(&own.counterpart()?)?);
            // The holder must have gone past that release, and not merely wait before it.
            let omitted =
                release.filter(|release| release.is_alone() && release.rejoining().is_some());
            story.push((wait, usage));
            story.extend(acquisition.map(|own| (own, Usage::Acquires(Resource::Lock))));
            story.extend(omitted.map(|own| (own, Usage::Releases(Resource::Lock))));
        }
        Some(story).filter(|story| !story.is_empty())
    }

    /// A lock that only the passing run takes, and that it holds at this event of the failing run.
    pub(super) fn omitted_lock(&'r self, event: Event<'r>) -> Option<(Vertex<'r>, Usage)> {
        let now = event.anchor()?.good;
        let mut locks = self.tenures(Side::Good, |own| own.resource == Resource::Lock).into_iter();
        let (acquisition, _) = locks.find(|(acquisition, lock)| {
            let held =
                self.vertex(Side::Good, lock.release).map(|end| acquisition.event..end.event);
            acquisition.position.stream == now.position.stream
                && acquisition.is_alone()
                && held.is_some_and(|held| held.contains(&now))
        })?;
        Some((acquisition, Usage::Acquires(Resource::Lock)))
    }

    /// For each event at which the passing run acquires resources, the release of the first, if it
    /// releases all. One event may acquire several, within a library's templates.
    fn passing_releases(&'r self) -> FxHashMap<Event<'r>, Option<Vertex<'r>>> {
        let mut releases = FxHashMap::default();
        for (acquisition, tenure) in self.tenures(Side::Good, |_| true) {
            let release = self.vertex(Side::Good, tenure.release);
            let first = releases.entry(acquisition.event).or_insert(release);
            *first = release.and(*first);
        }
        releases
    }
}

impl<'r> Vertex<'r> {
    /// This use, and the end and the start of its resource's tenure.
    pub(super) fn story(self, usage: Usage, tenure: Tenure) -> Story<'r> {
        let Tenure { resource, acquisition, release } = tenure;
        let ends = [(release, Usage::Releases(resource)), (acquisition, Usage::Acquires(resource))];
        let ends = ends.map(|(id, usage)| Some((self.runs.vertex(self.side, id)?, usage)));
        [(self, usage)].into_iter().chain(ends.into_iter().flatten()).collect()
    }
}
