//! Tells how a failing run came to differ from a passing run of the same test.

mod endings;
mod excerpts;
mod flows;
mod pointers;
mod scene;
mod steps;
mod thread;
mod values;
mod wording;

use anyhow::Result;
use whybroke_schemas::changes::Sides;
use whybroke_schemas::findings::Finding;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::trace::{Run, TraceFile};

use self::scene::Scene;
use self::thread::Thread;
use crate::compare::{Matching, Noise, Track, compare};
use crate::models::Judge;

/// The most steps in a chain. Of a longer thread, so many are kept from its start and its end.
const STEP_LIMIT: usize = 10;
const FIRST_STEPS: usize = 6;
const LAST_STEPS: usize = 2;
/// The most beats that are worked out as steps, from each end.
const BEAT_LIMIT: usize = 16;
/// The most streams of a run that are compared.
const STREAM_LIMIT: usize = 64;

/// One run in a file.
#[derive(Clone, Copy)]
pub(crate) struct Traced<'t> {
    pub file: &'t TraceFile,
    pub index: usize,
}

impl<'t> Traced<'t> {
    pub(crate) fn run(self) -> &'t Run {
        &self.file.runs[self.index]
    }

    fn track(self, name: &str) -> Option<Track<'t>> {
        let stream = self.run().streams.iter().position(|it| it == name)? as u32;
        Some(Track { file: self.file, run: self.index, stream })
    }
}

#[derive(Default)]
pub(crate) struct Story {
    pub steps: Vec<Finding>,
    pub omitted: u64,
    pub differences: Vec<Finding>,
    /// Whether it leads all the way from changed code to the failure.
    pub is_whole: bool,
}

/// What one stream has to tell.
struct Part {
    steps: Vec<Finding>,
    omitted: u64,
    is_rooted: bool,
    is_anchored: bool,
}

/// `again` is a second run of the bad version, and `folder` how the paths of both trees start.
pub(crate) fn tell(
    runs: Sides<Traced>,
    again: Option<Traced>,
    folder: &[u8],
    judge: &Judge,
) -> Result<Story> {
    let matching = Matching::new(Sides::from_fn(|side| &runs[side].file.preamble.points));
    let own = &runs.bad.file.preamble.points;
    let again =
        again.map(|it| (it, Matching::new(Sides { bad: own, good: &it.file.preamble.points })));
    let Run { streams, end, .. } = runs.bad.run();
    let mut names: Vec<&String> = streams.iter().collect();
    let crashed = end.crash.and_then(|it| streams.get(it.0 as usize));
    names.sort_by_key(|&it| (Some(it) != crashed, it));
    let (mut story, mut parts) = (Story::default(), Vec::new());
    for name in names.into_iter().take(STREAM_LIMIT) {
        let (Some(bad), Some(good)) = (runs.bad.track(name), runs.good.track(name)) else {
            continue;
        };
        let mut noise = Noise { folder: folder.to_vec(), ..Noise::default() };
        if let Some((good, matching)) =
            again.as_ref().and_then(|it| Some((it.0.track(name)?, &it.1)))
        {
            noise.add(&compare(Sides { bad, good }, matching, &Noise::default())?);
        }
        let tracks = Sides { bad, good };
        let graph = compare(tracks, &matching, &noise)?;
        let crash = end.crash.filter(|it| it.0 == bad.stream).map(|it| End::Signalled(it.1));
        let hangs =
            end.untraced_end == End::TimedOut && end.stacks.iter().any(|it| it.stream == *name);
        let cut = crash.or(hangs.then_some(End::TimedOut));
        let mut scene =
            Scene { tracks, graph: &graph, matching: &matching, judge, excerpts: Sides::default() };
        if let Some(Thread { mut beats, is_rooted, is_anchored }) =
            thread::thread(&graph, own, cut.is_some()).or(crash.map(|_| Thread::default()))
        {
            let middle = BEAT_LIMIT.min(beats.len())
                ..beats.len().saturating_sub(BEAT_LIMIT).max(BEAT_LIMIT.min(beats.len()));
            let omitted = beats.drain(middle).count() as u64;
            let steps = scene.steps(&beats, cut)?;
            parts.push(Part {
                steps,
                omitted,
                is_rooted,
                is_anchored: is_anchored || cut.is_some(),
            });
        }
        story.differences.extend(scene.differences(&thread::all_places(&graph))?);
    }

    // The cause may lie in one thread or process, and the failure in another.
    let first = |holds: fn(&Part) -> bool| parts.iter().position(holds);
    let whole = first(|it| it.is_rooted && it.is_anchored);
    let (start, end) = (whole.or(first(|it| it.is_rooted)), whole.or(first(|it| it.is_anchored)));
    let mut chosen = Vec::from_iter(
        start.into_iter().chain(end).chain(first(|_| true).filter(|_| start.or(end).is_none())),
    );
    chosen.dedup();
    for index in chosen {
        story.steps.append(&mut parts[index].steps);
        story.omitted += parts[index].omitted;
    }
    story.omitted += shorten(&mut story.steps);
    story.is_whole = whole.is_some();
    Ok(story)
}

/// Keeps the start, where the cause is, and the end. A step that repeats marks where the runs have
/// parted for good: what follows it is a flood of shifted counters. Returns how many were dropped.
pub(crate) fn shorten(steps: &mut Vec<Finding>) -> u64 {
    if steps.len() <= STEP_LIMIT {
        return 0;
    }
    let repeating =
        steps.iter().skip(2).position(|it| it.count > 1).map_or(FIRST_STEPS, |it| it + 3);
    steps.drain(repeating.min(FIRST_STEPS)..steps.len() - LAST_STEPS).count() as u64
}
