//! Tells how a failing run came to differ from a passing run of the same test.

mod excerpts;
mod steps;
mod thread;
mod wording;

use anyhow::Result;
use whybroke_schemas::changes::Sides;
use whybroke_schemas::findings::Finding;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::trace::{Run, TraceFile};

use self::steps::Teller;
use crate::compare::{Matching, Noise, Track, compare};
use crate::models::Judge;

/// The most steps in a chain, and how many of those are kept from its end.
pub(crate) const STEP_LIMIT: usize = 10;
const LAST_STEPS: usize = 3;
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
    names.sort();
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
        let teller = Teller { tracks, graph: &graph, matching: &matching, judge };
        story.differences.extend(teller.differences(&thread::all_places(&graph))?);
        if let Some(mut thread) = thread::thread(&graph, own, cut.is_some()) {
            let omitted = shorten(&mut thread.beats, STEP_LIMIT - usize::from(cut.is_some()));
            let steps = teller.steps(&thread.beats, cut)?;
            parts.push(Part {
                steps,
                omitted,
                is_rooted: thread.is_rooted,
                is_anchored: thread.is_anchored || cut.is_some(),
            });
        }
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
    story.omitted += shorten(&mut story.steps, STEP_LIMIT);
    story.is_whole = whole.is_some();
    Ok(story)
}

/// Keeps the start, where the cause is, and the end. Returns how many were dropped.
pub(crate) fn shorten<T>(steps: &mut Vec<T>, limit: usize) -> u64 {
    let surplus = steps.len().saturating_sub(limit);
    if surplus > 0 {
        steps.drain(limit - LAST_STEPS..limit - LAST_STEPS + surplus);
    }
    surplus as u64
}
