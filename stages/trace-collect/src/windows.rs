//! Chooses the windows of two long runs from their checkpoints. It does no I/O.

use std::collections::BTreeMap;
use std::ops::Range;

use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::trace::survey::{Checkpoint, Series};
use whybroke_tracer::Slot;

/// Two runs have a checkpoint in common at least every so many epochs of a busy series.
const RESOLUTION: u32 = 3;

/// A stretch of one thread that both runs are to record.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Span {
    pub thread: String,
    pub epochs: Sides<Range<u32>>,
}

impl Span {
    /// With so many epochs before and after these.
    pub(crate) fn around(thread: &str, epochs: Sides<u32>, before: u32, after: u32) -> Span {
        let epochs =
            Sides::from_fn(|side| epochs[side].saturating_sub(before)..epochs[side] + after + 1);
        Span { thread: thread.to_owned(), epochs }
    }

    /// Whether it holds the epoch that another is about, which is that one's last but one.
    pub(crate) fn covers(&self, other: &Span) -> bool {
        self.thread == other.thread
            && self.epochs.bad.contains(&other.epochs.bad.end.saturating_sub(2))
    }
}

/// One run's part of the spans. Those that touch in either run become one, and one that comes in
/// another order in the passing run is recorded in the failing run alone.
pub(crate) fn slots(mut spans: Vec<Span>, side: Side) -> Vec<Slot> {
    spans.sort_by_key(|it| (it.thread.clone(), it.epochs.bad.start));
    let mut merged = Vec::<Span>::new();
    for span in spans {
        let touches = |last: &Span, side: Side| {
            span.epochs[side].start <= last.epochs[side].end
                && last.epochs[side].start <= span.epochs[side].end
        };
        match merged.last_mut().filter(|it| it.thread == span.thread) {
            Some(last) if touches(last, Side::Bad) => {
                last.epochs.bad.end = last.epochs.bad.end.max(span.epochs.bad.end);
                if touches(last, Side::Good) {
                    last.epochs.good.end = last.epochs.good.end.max(span.epochs.good.end);
                }
            }
            Some(last) if span.epochs.good.start <= last.epochs.good.end => {
                let good =
                    last.epochs.good.end + 1..span.epochs.good.end.max(last.epochs.good.end + 1);
                merged.push(Span { epochs: Sides { good, ..span.epochs }, ..span });
            }
            _ => merged.push(span),
        }
    }
    let slot = |(number, span): (u32, Span)| Slot {
        number,
        epochs: span.epochs[side].clone(),
        thread: span.thread,
    };
    (0..).zip(merged).map(slot).filter(|it| !it.epochs.is_empty()).collect()
}

/// The epoch by whose end a series has had so many values, or a later one within [`RESOLUTION`].
pub(crate) fn epoch_of(series: &Series, count: u64) -> Option<u32> {
    series.checkpoints().find(|it| it.count >= count).map(|it| it.epoch)
}

/// An epoch of one run, with that of the other. It goes by their latest checkpoint at the same count.
pub(crate) fn same_time(series: Sides<Vec<&Series>>, side: Side, epoch: u32) -> Sides<u32> {
    let latest = |own: &&Series| {
        let other = series[side.other()].iter().find(|it| it.name == own.name)?;
        let epochs = BTreeMap::from_iter(other.checkpoints().map(|it| (it.count, it.epoch)));
        let earlier = own.checkpoints().take_while(|it| it.epoch <= epoch);
        earlier.filter_map(|it| Some((it.epoch, *epochs.get(&it.count)?))).last()
    };
    let (own, other) = series[side].iter().filter_map(latest).max().unwrap_or_default();
    Sides::from_fn(|it| if it == side { epoch } else { other + (epoch - own) })
}

/// Where each series of one thread first differs, and whether only one run has that series.
pub(crate) fn divergences(thread: &str, series: Sides<Vec<&Series>>) -> Vec<(bool, Span)> {
    let mut by_name = BTreeMap::<&str, Sides<Option<&Series>>>::new();
    for side in Side::BOTH {
        series[side].iter().for_each(|it| by_name.entry(&it.name).or_default()[side] = Some(it));
    }
    let spans = by_name.into_values().flat_map(|own| {
        let is_one_sided = own.bad.is_none() || own.good.is_none();
        divergence(thread, own).into_iter().map(move |span| (is_one_sided, span))
    });
    spans.collect()
}

fn divergence(thread: &str, series: Sides<Option<&Series>>) -> Vec<Span> {
    let mut rest =
        Sides::from_fn(|side| series[side].into_iter().flat_map(Series::checkpoints).peekable());
    let mut agreed = Sides::<Checkpoint>::default();
    let parted = loop {
        match (rest.bad.peek().copied(), rest.good.peek().copied()) {
            (Some(bad), Some(good)) if bad.count < good.count => _ = rest.bad.next(),
            (Some(bad), Some(good)) if bad.count > good.count => _ = rest.good.next(),
            (Some(bad), Some(good)) if bad.sum == good.sum => {
                agreed = Sides { bad, good };
                rest.bad.next();
                rest.good.next();
            }
            (None, None) => return Vec::new(),
            (bad, good) => break Sides { bad, good },
        }
    };
    // The last common checkpoint tells how far the two clocks have drifted. Of two runs, the one that
    // comes to the differing value first shows where they part.
    let passed = Side::BOTH.map(|side| parted[side].map(|it| it.epoch - agreed[side].epoch));
    let passed = passed.into_iter().flatten().min().unwrap_or(0);
    let after = |epochs: u32| Sides::from_fn(|side| agreed[side].epoch + epochs);
    let is_next = parted.bad.or(parted.good).is_some_and(|it| it.count == agreed.bad.count + 1);
    let lead = if is_next { 1 } else { passed.min(RESOLUTION) + 1 };
    let mut spans = vec![Span::around(thread, after(passed), lead, 1)];
    // The value may also have come just after the common checkpoint, long before the next.
    if !is_next && passed > lead && agreed.bad.count > 0 {
        spans.push(Span::around(thread, after(0), 1, 1));
    }
    spans
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(checkpoints: &[(u64, u16, u32)]) -> Series {
        let mut series = Series::new(0, "f: x".to_owned());
        checkpoints
            .iter()
            .for_each(|&(count, sum, epoch)| series.push(Checkpoint { count, sum, epoch }));
        series
    }

    fn parting(bad: &[(u64, u16, u32)], good: &[(u64, u16, u32)]) -> Vec<[Range<u32>; 2]> {
        let (bad, good) = (series(bad), series(good));
        let spans = divergence("0", Sides { bad: Some(&bad), good: Some(&good) });
        spans.into_iter().map(|it| [it.epochs.bad, it.epochs.good]).collect()
    }

    #[test]
    fn a_window_lies_between_the_last_equal_sum_and_the_first_other() {
        let bad = [(64, 1, 10), (96, 2, 11), (128, 3, 12), (192, 4, 13)];
        assert_eq!(parting(&bad, &[(64, 1, 20), (128, 9, 22)]), [[9..14, 19..24]]);
        assert!(parting(&bad, &bad).is_empty());
    }

    #[test]
    fn a_value_that_only_one_run_writes_gets_a_window_in_both() {
        assert_eq!(parting(&[(1, 7, 5)], &[(1, 7, 6), (2, 8, 906)]), [[904..907, 905..908]]);
    }

    #[test]
    fn an_epoch_is_carried_to_the_other_run_from_their_latest_common_count() {
        let (bad, good) =
            (series(&[(8, 0, 4), (12, 0, 6), (16, 0, 20)]), series(&[(8, 0, 9), (16, 0, 30)]));
        let both = Sides { bad: vec![&bad], good: vec![&good] };
        assert_eq!(same_time(both, Side::Bad, 7), Sides { bad: 7, good: 12 });
    }

    #[test]
    fn windows_that_touch_become_one_and_keep_their_numbers_in_both_runs() {
        let span = |bad, good| Span::around("0", Sides { bad, good }, 1, 0);
        let spans = vec![span(50, 9), span(2, 2), span(3, 3), span(90, 9)];
        let own = |side| {
            Vec::from_iter(slots(spans.clone(), side).into_iter().map(|it| (it.number, it.epochs)))
        };
        assert_eq!(own(Side::Bad), [(0, 1..4), (1, 49..51), (2, 89..91)]);
        assert_eq!(own(Side::Good), [(0, 1..4), (1, 8..10)]);
    }
}
