//! Fetches single events from a stream, with what led up to them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use anyhow::Result;
use whybroke_schemas::points::{PointKind, Role, Value, ValueKind};
use whybroke_schemas::trace::Origin;

use crate::compare::Track;
use crate::names::last_word;

/// How many events before a wanted one are kept whole.
const WINDOW: usize = 2048;
/// How many of those, in its own call, an excerpt holds.
const EARLIER: usize = 64;

#[derive(Clone)]
pub(crate) struct Event {
    pub index: u32,
    pub point: u32,
    pub depth: u32,
    /// Which visit to the point it is, from 1.
    pub hit: u64,
    pub values: Vec<Value>,
    pub origins: Vec<Origin>,
}

pub(crate) struct Excerpt {
    pub event: Event,
    /// The events just before it in its own call, latest first.
    pub earlier: Vec<Event>,
    /// The point and index of the last event of each open call, outermost first, less its own.
    pub callers: Vec<(u32, u32)>,
    /// The last point before it in its own call that is on another line.
    pub line_before: Option<u32>,
}

/// An index past the stream's end gets no excerpt.
pub(crate) fn fetch(track: Track, wanted: BTreeSet<u32>) -> Result<BTreeMap<u32, Excerpt>> {
    let (mut reader, points) = (track.open()?, &track.points().points);
    let mut hits = vec![0; points.len()];
    let mut calls: Vec<((u32, u32), Option<u32>)> = Vec::new();
    let mut window: VecDeque<Event> = VecDeque::new();
    let mut excerpts = BTreeMap::new();
    for next in wanted {
        while reader.depth() > 0 && reader.index() <= next {
            let (index, point, depth) = (reader.index(), reader.point(), reader.depth());
            let own = &points[point as usize];
            hits[point as usize] += 1;
            calls.truncate(depth as usize - usize::from(own.kind == PointKind::Entry));
            calls.resize(depth as usize, ((point, index), None));
            let (last, line_before) = &mut calls[depth as usize - 1];
            if points[last.0 as usize].line != own.line {
                *line_before = Some(last.0);
            }
            *last = (point, index);
            if ((next - index) as usize) < WINDOW {
                let (hit, values) = (hits[point as usize], reader.values().to_vec());
                window.push_front(Event {
                    index,
                    point,
                    depth,
                    hit,
                    values,
                    origins: reader.origins().to_vec(),
                });
                window.truncate(WINDOW);
            }
            reader.advance()?;
        }
        let Some(event) = window.front().filter(|it| it.index == next).cloned() else { break };
        let is_entry = |it: &Event| {
            it.depth == event.depth && points[it.point as usize].kind == PointKind::Entry
        };
        let pairs = window.iter().zip(window.iter().skip(1));
        let within = pairs.take_while(|(later, it)| {
            it.index + 1 == later.index && it.depth >= event.depth && !is_entry(later)
        });
        let earlier = within
            .map(|it| it.1)
            .filter(|it| it.depth == event.depth)
            .take(EARLIER)
            .cloned()
            .collect();
        let callers = calls[..calls.len() - 1].iter().map(|call| call.0).collect();
        excerpts.insert(
            next,
            Excerpt { event, earlier, callers, line_before: calls[calls.len() - 1].1 },
        );
    }
    Ok(excerpts)
}

/// The last event before `end` that assigns `value` to a field of this name, and its variable.
pub(crate) fn last_write(
    track: Track,
    end: u32,
    field: &str,
    value: &Value,
) -> Result<Option<(u32, usize)>> {
    let (mut reader, mut last) = (track.open()?, None);
    while reader.depth() > 0 && reader.index() < end {
        let variables = &track.points().points[reader.point() as usize].variables;
        let index = variables.iter().zip(reader.values()).position(|(it, own)| {
            it.role == Role::Write
                && it.kind != ValueKind::Untyped
                && own == value
                && last_word(&it.name) == field
        });
        last = index.map(|index| (reader.index(), index)).or(last);
        reader.advance()?;
    }
    Ok(last)
}
