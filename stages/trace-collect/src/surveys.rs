//! Reads from the surveys of a long test where its two runs differ.

use std::path::PathBuf;

use anyhow::Result;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::outcomes::End;
use whybroke_schemas::trace::dependences::NodeId;
use whybroke_schemas::trace::effects::{Channel, Output};
use whybroke_schemas::trace::survey::Series;
use whybroke_schemas::trace::watches::Watched;
use whybroke_schemas::trace::{Details, Run, TraceFile};
use whybroke_tracer::ASKED_SERIES;

use crate::windows::{Span, divergences, epoch_of, same_time};

/// The most places of each kind that get a window.
const DIVERGENCE_LIMIT: usize = 3;
const OUTPUT_LIMIT: usize = 2;
const ENDING_LIMIT: usize = 2;
/// How many epochs before a symptom are recorded.
const LEAD: u32 = 2;
/// A passing run of so many epochs can be recorded whole, beside the start of one that hangs.
const SHORT_EPOCHS: u32 = 12;

/// The first file is of the failing version.
pub(crate) struct Surveys(Vec<TraceFile>);

/// The two surveys of one test.
pub(crate) struct Pair<'p> {
    pub runs: Sides<&'p Run>,
    details: Sides<Details>,
}

impl Surveys {
    pub(crate) fn open(paths: &[PathBuf]) -> Result<Surveys> {
        paths.iter().map(|it| TraceFile::open(it)).collect::<Result<_>>().map(Surveys)
    }

    /// `None` unless both runs were surveyed.
    pub(crate) fn of(&self, test: &str, is_reduced: bool) -> Result<Option<Pair<'_>>> {
        let mut found = self.0.iter().map(|file| {
            Some((
                file,
                file.runs.iter().position(|it| it.test == test && it.end.reduced == is_reduced)?,
            ))
        });
        let Some((bad, good)) = found.next().flatten().zip(found.flatten().next()) else {
            return Ok(None);
        };
        let both = Sides { bad, good };
        let details = Sides::try_from_fn(|side| both[side].0.details(both[side].1))?;
        Ok(Some(Pair { runs: Sides::from_fn(|side| &both[side].0.runs[both[side].1]), details }))
    }
}

impl Pair<'_> {
    /// Where the surveyed functions first do something else, and where the failure shows.
    pub(crate) fn spans(&self) -> Vec<Span> {
        let mut all = Vec::new();
        for thread in &self.runs.bad.streams {
            all.extend(divergences(thread, Sides::from_fn(|side| self.series(side, thread))));
        }
        // What only one version has shows at its first visit, harmful or not.
        all.sort_by_key(|(is_one_sided, span)| (*is_one_sided, span.epochs.bad.start));
        let mut spans = Vec::<Span>::new();
        for (_, span) in all {
            if spans.len() < DIVERGENCE_LIMIT && !spans.iter().any(|it| it.covers(&span)) {
                spans.push(span);
            }
        }
        spans.extend(self.wrong_outputs().take(OUTPUT_LIMIT).flatten());
        spans.extend(self.wrong_endings().take(ENDING_LIMIT));
        spans
    }

    /// Around one visit to the points that were asked about, counted from 1 across all threads.
    pub(crate) fn span_of_visit(&self, visit: u64) -> Option<Span> {
        let found = Sides::from_fn(|side| {
            let mut left = visit;
            let mut asked =
                self.details[side].survey.series.iter().filter(|it| it.name == ASKED_SERIES);
            let series = asked.find(|it| {
                left <= it.last.count || {
                    left -= it.last.count;
                    false
                }
            })?;
            Some((&self.runs[side].streams[series.stream as usize], epoch_of(series, left)?))
        });
        let (thread, epoch) = found.bad.or(found.good)?;
        let epochs = Sides::from_fn(|side| found[side].map_or(epoch, |(_, own)| own));
        Some(Span::around(thread, epochs, LEAD, 1))
    }

    pub(crate) fn watched(&self, side: Side) -> &[Watched] {
        &self.details[side].survey.watched
    }

    /// Around the last write of each cell that one run has watched.
    pub(crate) fn origins(&self, side: Side) -> impl Iterator<Item = Span> {
        self.watched(side).iter().filter_map(move |Watched { watch, last, .. }| {
            let series = Sides::from_fn(|it| self.series(it, &watch.thread));
            Some(Span::around(&watch.thread, same_time(series, side, (*last)?), LEAD, 1))
        })
    }

    /// The thread of the failing run that was stopped from outside, unlike that of the passing run.
    pub(crate) fn endless(&self) -> Option<String> {
        self.wrong_ends().find(|it| it.is_stopped).map(|it| it.thread.clone())
    }

    fn series(&self, side: Side, thread: &str) -> Vec<&Series> {
        let streams = &self.runs[side].streams;
        let all = self.details[side].survey.series.iter();
        all.filter(|it| streams.get(it.stream as usize).is_some_and(|name| name == thread))
            .collect()
    }

    /// The thread and the epoch of a node.
    fn time(&self, side: Side, node: NodeId) -> Option<(&String, u32)> {
        let position = self.details[side].graph.node(node)?.position;
        Some((self.runs[side].streams.get(position.stream as usize)?, position.event))
    }

    /// The first wrong lines may hold a time or a process id, so the last gets a window too.
    fn wrong_outputs(&self) -> impl Iterator<Item = Vec<Span>> {
        let written = self
            .details
            .bad
            .effects
            .outputs
            .iter()
            .filter(|it| matches!(it.channel, Channel::Descriptor(_)));
        let mut outputs = Vec::from_iter(written);
        outputs.sort_by_key(|it| !it.is_judged);
        outputs.into_iter().filter_map(|bad| {
            let is_alike = |it: &&Output| (it.channel, &it.writer) == (bad.channel, &bad.writer);
            let outputs =
                Sides { bad, good: self.details.good.effects.outputs.iter().find(is_alike)? };
            let offsets = wrong_lines(Sides::from_fn(|side| &outputs[side].bytes[..]));
            let chosen = offsets.iter().take(2).chain(offsets.last());
            let span = |offsets: &Sides<usize>| {
                let time = |side: Side| {
                    let last = outputs[side].bytes.len().checked_sub(1)?;
                    self.time(side, outputs[side].node_at(offsets[side].min(last))?)
                };
                let ((thread, bad), (_, good)) = (time(Side::Bad)?, time(Side::Good)?);
                Some(Span::around(thread, Sides { bad, good }, LEAD, 1))
            };
            Some(Vec::from_iter(chosen.filter_map(span))).filter(|it| !it.is_empty())
        })
    }

    fn wrong_endings(&self) -> impl Iterator<Item = Span> {
        self.wrong_ends().map(|WrongEnd { thread, epochs, is_stopped }| match is_stopped {
            false => Span::around(thread, epochs, LEAD, 1),
            true if epochs.good < SHORT_EPOCHS => Span {
                thread: thread.clone(),
                epochs: Sides::from_fn(|_| 0..epochs.good + SHORT_EPOCHS),
            },
            // The next run may be stopped earlier.
            true => Span::around(
                thread,
                Sides { bad: (epochs.bad + epochs.good.min(epochs.bad)) / 2, ..epochs },
                LEAD,
                1,
            ),
        })
    }

    fn wrong_ends(&self) -> impl Iterator<Item = WrongEnd<'_>> {
        self.details.bad.effects.endings.iter().filter_map(|own| {
            let other =
                self.details.good.effects.endings.iter().find(|it| it.process == own.process);
            (other.is_none_or(|it| it.end != own.end)).then_some(())?;
            let (thread, bad) = self.time(Side::Bad, own.node)?;
            let good =
                other.and_then(|it| self.time(Side::Good, it.node)).map_or(bad, |(_, epoch)| epoch);
            let is_stopped = !own.is_crash
                && !matches!(own.end, End::Exited(_))
                && bad > 2 * good + SHORT_EPOCHS;
            Some(WrongEnd { thread, epochs: Sides { bad, good }, is_stopped })
        })
    }
}

struct WrongEnd<'w> {
    thread: &'w String,
    epochs: Sides<u32>,
    /// Whether it was stopped from outside, long after the passing run had ended.
    is_stopped: bool,
}

/// The offset of the first wrong byte of each line, with lines paired by their numbers.
fn wrong_lines(bytes: Sides<&[u8]>) -> Vec<Sides<usize>> {
    let mut lines = Sides::from_fn(|side| bytes[side].split_inclusive(|&it| it == b'\n'));
    let (mut starts, mut offsets) = (Sides::<usize>::default(), Vec::new());
    loop {
        let (bad, good) =
            (lines.bad.next().unwrap_or_default(), lines.good.next().unwrap_or_default());
        if bad != good {
            let same = bad.iter().zip(good).take_while(|(a, b)| a == b).count();
            offsets.truncate(2);
            offsets.push(Sides::from_fn(|side| starts[side] + same));
        }
        if bad.is_empty() || good.is_empty() {
            return offsets;
        }
        (starts.bad, starts.good) = (starts.bad + bad.len(), starts.good + good.len());
    }
}
