//! A failing and a passing run of one test, side by side.

use anyhow::Result;
use rustc_hash::FxHashMap;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::measures::Regression;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::points::Points;
use whybroke_schemas::trace::dependences::Graph;
use whybroke_schemas::trace::effects::Effects;
use whybroke_schemas::trace::objects::Object;
use whybroke_schemas::trace::watches::Inherited;
use whybroke_schemas::trace::{Run, TraceFile};

use crate::compare::{Alignment, Matching, Track, compare};
use crate::graph::ValueCache;
use crate::trail::{Trail, meeting};

/// The most streams of a run that are read. No way leads through the rest.
const STREAM_LIMIT: usize = 4096;

/// One run in a file.
#[derive(Clone, Copy)]
pub(crate) struct Traced<'t> {
    pub file: &'t TraceFile,
    pub index: usize,
}

impl<'t> Traced<'t> {
    pub(crate) fn find(file: &'t TraceFile, test: &str, is_reduced: bool) -> Option<Traced<'t>> {
        let index =
            file.runs.iter().position(|it| it.test == test && it.end.reduced == is_reduced)?;
        Some(Traced { file, index })
    }

    pub(crate) fn run(self) -> &'t Run {
        &self.file.runs[self.index]
    }

    pub(crate) fn track(self, stream: u32) -> Track<'t> {
        Track { file: self.file, run: self.index, stream }
    }

    /// The stream of the same thread and the same window as one of another run.
    fn counterpart(self, other: Track) -> Option<Track<'t>> {
        let name = &other.file.runs[other.run].streams[other.stream as usize];
        let named =
            (0..).zip(&self.run().streams).take(STREAM_LIMIT).filter(|&(_, own)| own == name);
        let number = |track: Track| track.window().map(|it| it.number);
        named.map(|(stream, _)| self.track(stream)).find(|&own| number(own) == number(other))
    }
}

pub(crate) struct Runs<'r> {
    pub traced: Sides<Traced<'r>>,
    pub points: Sides<&'r Points>,
    pub graphs: Sides<Graph>,
    pub effects: Sides<Effects>,
    pub objects: Sides<Vec<Object>>,
    pub inherited: Sides<Vec<Inherited>>,
    /// Those of a second run of the bad version.
    pub effects_again: Option<Effects>,
    /// For streams of the failing run, how they align with that second run.
    pub repeats: FxHashMap<u32, Alignment>,
    /// For windows that start apart, the first event that can be compared.
    pub meetings: Sides<FxHashMap<u32, u32>>,
    pub matching: Matching,
    /// The root of each version's built tree.
    pub roots: Sides<Vec<u8>>,
    /// For each stream, the point and the depth of each event.
    pub trails: Sides<Vec<Trail>>,
    /// How often each point is visited.
    pub hits: Sides<Vec<u32>>,
    /// The streams that have the same name.
    pub alignments: Vec<(Sides<u32>, Alignment)>,
    /// The index there of each stream.
    alignment_of: Sides<FxHashMap<u32, usize>>,
    pub values: ValueCache,
}

impl<'r> Runs<'r> {
    /// `again` is a second run of the bad version.
    pub(crate) fn compare(
        traced: Sides<Traced<'r>>,
        again: Option<Traced>,
        roots: Sides<Vec<u8>>,
    ) -> Result<Runs<'r>> {
        let points = Sides::from_fn(|side| &traced[side].file.preamble.points);
        let matching = Matching::new(points);
        let Sides { bad, good } =
            Sides::try_from_fn(|side| traced[side].file.details(traced[side].index))?;
        // What differs between two runs of a flaky test may be just what fails it.
        let again = again.filter(|_| bad.effects.regression != Regression::Flaky).map(|it| {
            (it, Matching::new(Sides { bad: points.bad, good: &it.file.preamble.points }))
        });
        let effects_again = again
            .as_ref()
            .map(|(run, _)| run.file.details(run.index))
            .transpose()?
            .map(|it| it.effects);
        let folder = Vec::from_iter(
            roots.bad.iter().zip(&roots.good).take_while(|(a, b)| a == b).map(|it| *it.0),
        );
        let streams = |side: Side| 0..traced[side].run().streams.len().min(STREAM_LIMIT) as u32;
        let trails: Sides<Vec<Trail>> = Sides::try_from_fn(|side| {
            streams(side).map(|it| Trail::read(traced[side].track(it))).collect::<Result<_>>()
        })?;
        let (mut alignments, mut repeats, mut meetings) =
            (Vec::new(), FxHashMap::default(), Sides::<FxHashMap<_, _>>::default());
        for failing in streams(Side::Bad).map(|it| traced.bad.track(it)) {
            let Some(passing) = traced.good.counterpart(failing) else { continue };
            let tracks = Sides { bad: failing, good: passing };
            let own = Sides::from_fn(|side| &trails[side][tracks[side].stream as usize]);
            let Some((starts, mut alignment)) = align(tracks, own, &matching, &folder)? else {
                continue;
            };
            if let Some((run, matching)) = &again
                && let Some(second) = run.counterpart(failing)
                && !alignment.differences.is_empty()
            {
                let trail =
                    if second.window().is_some() { Trail::read(second)? } else { Trail::default() };
                let (tracks, own) =
                    (Sides { good: second, ..tracks }, Sides { good: &trail, ..own });
                if let Some((_, repeat)) = align(tracks, own, matching, &[])? {
                    alignment.discount(&repeat);
                    repeats.insert(failing.stream, repeat);
                }
            }
            for side in Side::BOTH.into_iter().filter(|&it| starts[it] > 0) {
                meetings[side].insert(tracks[side].stream, starts[side]);
            }
            alignments.push((Sides::from_fn(|side| tracks[side].stream), alignment));
        }
        let hits = Sides::from_fn(|side| {
            let mut hits = vec![0; points[side].points.len()];
            trails[side].iter().flat_map(|it| &it.points).for_each(|&it| hits[it as usize] += 1);
            hits
        });
        let (graphs, effects) = (
            Sides { bad: bad.graph, good: good.graph },
            Sides { bad: bad.effects, good: good.effects },
        );
        let objects = Sides { bad: bad.objects, good: good.objects };
        let inherited = Sides { bad: bad.survey.inherited, good: good.survey.inherited };
        let alignment_of =
            Sides::from_fn(|side| alignments.iter().map(|it| it.0[side]).zip(0..).collect());
        Ok(Runs {
            traced,
            points,
            graphs,
            effects,
            objects,
            inherited,
            effects_again,
            repeats,
            meetings,
            matching,
            roots,
            trails,
            hits,
            alignments,
            alignment_of,
            values: ValueCache::default(),
        })
    }

    /// Whether the tracer has ended a run that would have gone on to an end of its own.
    pub(crate) fn is_cut_short(&self, side: Side) -> bool {
        let run = self.traced[side].run();
        let is_stopped = |end| matches!(end, End::TimedOut | End::Flooded);
        // A survey has seen that a run with windows hangs.
        let is_limited = if run.extent.windows.is_some() {
            run.extent.limit.is_some()
        } else {
            run.end.truncated
        };
        (is_limited || is_stopped(run.end.end)) && !is_stopped(run.end.untraced_end)
    }

    pub(crate) fn alignment(&self, side: Side, stream: u32) -> Option<&(Sides<u32>, Alignment)> {
        Some(&self.alignments[*self.alignment_of[side].get(&stream)?])
    }
}

/// Aligns two streams, and gives the events at which that starts.
fn align(
    tracks: Sides<Track>,
    trails: Sides<&Trail>,
    matching: &Matching,
    folder: &[u8],
) -> Result<Option<(Sides<u32>, Alignment)>> {
    let starts = match tracks.bad.window().zip(tracks.good.window()) {
        Some((bad, good)) if bad.follows_gap() || good.follows_gap() => {
            meeting(trails, Sides { bad, good }, matching)
        }
        _ => Some(Sides::default()),
    };
    starts.map(|starts| Ok((starts, compare(tracks, starts, matching, folder)?))).transpose()
}
