//! Finds calls that both runs make from within changed code, at whatever depth.
//!
//! A rewrite shares few lines with what it replaced, but ends up calling the same functions. Those
//! calls are aligned, or nothing that happens in them could be compared.

use std::ops::Range;

use rustc_hash::FxHashMap;
use whybroke_schemas::changes::{Side, Sides};

/// The most events and calls that are noted of one run, and the most calls that one gap pairs.
const NOTE_LIMIT: usize = 1 << 20;
const PAIR_LIMIT: usize = 1000;

/// What one run does in the functions that have changed.
#[derive(Default)]
pub(super) struct Notes {
    marks: Vec<Mark>,
    /// The calls of common functions while one of those is open.
    calls: Vec<Call>,
    /// For each open call: whether its function has changed, and its index in `calls`.
    open: Vec<(bool, Option<usize>)>,
    open_changed: usize,
}

#[derive(Clone, Copy)]
struct Mark {
    event: u32,
    depth: u32,
    /// A common point; `None` where the call has ended.
    key: Option<u32>,
}

#[derive(Clone)]
struct Call {
    events: Range<u32>,
    key: u32,
}

impl Notes {
    /// Ends the calls deeper than `depth`, before `event`.
    pub(super) fn leave(&mut self, depth: usize, event: u32) {
        while self.open.len() > depth {
            let depth = self.open.len() as u32;
            let (is_changed, call) = self.open.pop().unwrap_or_default();
            call.into_iter().for_each(|it| self.calls[it].events.end = event);
            if is_changed {
                self.open_changed -= 1;
                self.mark(Mark { event, depth, key: None });
            }
        }
    }

    /// `is_changed` is about the event's function.
    #[inline]
    pub(super) fn see(&mut self, event: u32, depth: u32, key: Option<u32>, is_changed: bool) {
        while self.open.len() < depth as usize {
            let call =
                key.filter(|_| self.open_changed > 0 && self.calls.len() < NOTE_LIMIT).map(|key| {
                    self.calls.push(Call { events: event..event, key });
                    self.calls.len() - 1
                });
            self.open.push((is_changed, call));
            self.open_changed += usize::from(is_changed);
        }
        if is_changed && key.is_some() {
            self.mark(Mark { event, depth, key });
        }
    }

    fn mark(&mut self, mark: Mark) {
        if self.marks.len() < NOTE_LIMIT {
            self.marks.push(mark);
        }
    }

    /// The first event from `start` on in the call at `depth` that is a common point which `fits`,
    /// or that follows the call's end.
    pub(super) fn next(
        &self,
        start: u32,
        depth: u32,
        fits: impl Fn(u32) -> bool,
    ) -> Option<(u32, Option<u32>)> {
        let later = &self.marks[self.marks.partition_point(|it| it.event < start)..];
        let is_old = |it: &&Mark| it.event == start && it.key.is_none();
        let own = later
            .iter()
            .skip_while(is_old)
            .take_while(|it| it.depth >= depth)
            .filter(|it| it.depth == depth);
        own.into_iter().find(|it| it.key.is_none_or(&fits)).map(|it| (it.event, it.key))
    }

    fn calls_in(&self, events: &Range<u32>) -> Vec<Call> {
        let index = |event| self.calls.partition_point(|it| it.events.start < event);
        let mut calls = self.calls[index(events.start)..index(events.end)].to_vec();
        if calls.len() > PAIR_LIMIT {
            calls.sort_by_key(|it| std::cmp::Reverse(it.events.len()));
            calls.truncate(PAIR_LIMIT);
            calls.sort_by_key(|it| it.events.start);
        }
        calls
    }
}

/// The entries of the calls to align within these events, in order.
pub(super) fn pairs(notes: &Sides<Notes>, events: Sides<Range<u32>>) -> Vec<Sides<u32>> {
    let calls = Sides::from_fn(|side| notes[side].calls_in(&events[side]));
    let (mut pairs, mut queue) = (Vec::new(), vec![Sides::from_fn(|side| &calls[side][..])]);
    // The longest pair first, and then what lies before and after it.
    while let Some(calls) = queue.pop() {
        let mut by_function: FxHashMap<u32, Vec<usize>> = FxHashMap::default();
        for (index, call) in calls.good.iter().enumerate().rev() {
            by_function.entry(call.key).or_default().push(index);
        }
        let in_turn = calls.bad.iter().enumerate().filter_map(|(bad, call)| {
            Some(Sides { bad, good: by_function.get_mut(&call.key)?.pop()? })
        });
        let length = |pair: &Sides<usize>| {
            Side::BOTH.map(|it| calls[it][pair[it]].events.len()).into_iter().min()
        };
        let Some(best) = in_turn.min_by_key(|it| std::cmp::Reverse(length(it))) else { continue };
        let events = Sides::from_fn(|side| &calls[side][best[side]].events);
        pairs.push(Sides::from_fn(|side| events[side].start));
        let before = |side: Side| &calls[side][..best[side]];
        let after = |side: Side| {
            &calls[side][calls[side].partition_point(|it| it.events.start < events[side].end)..]
        };
        queue.extend([Sides::from_fn(before), Sides::from_fn(after)]);
    }
    pairs.sort_by_key(|pair| pair.bad);
    // One that holds a later pair on either side would run past it.
    let ends = |pair: &Sides<u32>, side: Side| {
        calls[side][calls[side].partition_point(|it| it.events.start < pair[side])].events.end
    };
    let mut kept: Vec<Sides<u32>> = Vec::new();
    for pair in pairs.into_iter().rev() {
        if kept
            .last()
            .is_none_or(|later| Side::BOTH.iter().all(|&side| ends(&pair, side) <= later[side]))
        {
            kept.push(pair);
        }
    }
    kept.reverse();
    kept
}
