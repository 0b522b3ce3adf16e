//! Keeps the events that only one run has, and finds what made the runs part.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::points::{Point, PointKind, Role};
use whybroke_schemas::trace::StreamReader;

use super::{Differences, NODE_LIMIT};
use crate::compare::{Gap, Kind, Node};
use crate::names::last_word;

/// How many callees of a gap are kept.
const CALLS: usize = 8;

impl Differences<'_> {
    /// The next events are the entries of a call that both runs make within the open gap.
    pub(crate) fn bridge(&mut self) -> Option<u32> {
        self.bridged = self.open.and(self.graph.gaps.last()).map(|gap| gap.node);
        self.bridged
    }

    /// Both runs have left that call.
    pub(crate) fn resume(&mut self, gap: Option<u32>) {
        self.resumed = gap.map(|it| {
            self.graph.nodes[it as usize]
                .cause
                .filter(|&it| self.graph.nodes[it as usize].values().is_none())
                .unwrap_or(it)
        });
    }

    /// The runs stand on different points that both versions have.
    pub(crate) fn parted(&mut self, readers: &Sides<StreamReader>) {
        let depth = readers.bad.depth();
        if let Some(gap) =
            self.gap(readers).filter(|gap| gap.fork.is_none() && gap.depth.bad <= depth)
        {
            gap.fork = Some(Sides::from_fn(|side| readers[side].index()));
        }
    }

    #[inline]
    pub(crate) fn skipped(&mut self, side: Side, readers: &Sides<StreamReader>) {
        let reader = &readers[side];
        let point = &self.points[side].points[reader.point() as usize];
        let key = self.matching.key(side, reader.point());
        let line = |key: u32| self.points.bad.points[key as usize].line;
        let is_onward = key.is_none_or(|key| line(key) != line(self.previous.0));
        let entered = self.frames.last().map_or(0, |it| it.entered);
        if side == Side::Bad {
            self.graph.events = reader.index() + 1;
        }
        let Some(gap) = self.gap(readers) else { return };
        gap.events[side].end = reader.index() + 1;
        if side == Side::Good {
            gap.note_reads(point, reader, entered);
        }
        if reader.depth() == gap.depth[side] {
            // One run has left the call, and the other goes on in it.
            if key.is_some()
                && gap.fork.is_none()
                && readers[side.other()].depth() < gap.depth[side.other()]
            {
                gap.fork = Some(Sides::from_fn(|side| readers[side].index()));
            }
            if gap.fork.is_some() && is_onward {
                gap.onward[side].get_or_insert(reader.index());
            }
            // Code that has only moved may fork before the test that decides.
            let is_undecided = gap.tests[side].is_none_or(|it| it + 1 < gap.events[side].start);
            if (gap.fork.is_none() || key.is_none() && is_undecided)
                && point.variables.iter().any(|it| it.role == Role::Test)
            {
                gap.tests[side] = Some(reader.index());
            }
            let has_room = gap.returns[side].is_none() && gap.calls[side].len() < CALLS;
            if matches!(point.kind, PointKind::Call(_)) && has_room {
                gap.calls[side].push(reader.point());
            }
            if point.kind == PointKind::Exit {
                gap.returns[side].get_or_insert(true);
            }
        } else if reader.depth() < gap.depth[side] {
            gap.returns[side].get_or_insert(false);
        }
        let (node, start, has_forked) = (gap.node, gap.events[side].start, gap.fork.is_some());
        if self.graph.nodes[node as usize].cause.is_none() {
            self.graph.nodes[node as usize].cause = self.feeder(side, point, reader, start);
        }
        if let Some(origin) =
            copied(point, reader).filter(|_| !has_forked && self.copies[side].len() < NODE_LIMIT)
        {
            self.copies[side].insert(reader.index(), origin);
        }
        let variables = point
            .variables
            .iter()
            .filter(|_| point.kind != PointKind::Entry && point.kind != PointKind::Exit);
        for variable in variables.filter(|it| matches!(it.role, Role::Write | Role::State)) {
            let field = last_word(&variable.name);
            if field != variable.name {
                let last = self.by_field.entry(field).or_insert((u32::MAX, None));
                if last.0 != node || side == Side::Bad {
                    *last = (node, Some((side, reader.index())));
                }
            }
        }
        if side == Side::Bad {
            self.graph.last = Some(node);
        }
        if self.prints[side][reader.point() as usize]
            && (self.open == Some(false) || side == Side::Bad)
        {
            // What the failing run prints says more than what it leaves out.
            match self.graph.outlets.last_mut().filter(|it| it.cause == node) {
                Some(outlet) if outlet.side == Side::Good => {
                    (outlet.side, outlet.event) = (side, reader.index())
                }
                Some(_) => {}
                None => self.outlet(node, side, reader.index()),
            }
            self.open = Some(true);
        }
    }

    /// Changed code may itself work from a plain value or a string that already differs.
    fn feeder(&self, side: Side, point: &Point, reader: &StreamReader, start: u32) -> Option<u32> {
        let mut reads = point.variables.iter().zip(reader.values()).zip(reader.origins());
        reads.find_map(|((variable, value), origin)| {
            let written = |age: u32| {
                reader
                    .index()
                    .checked_sub(age)
                    .filter(|&it| it < start && variable.role == Role::Read)
            };
            if let Some(gap) = written(origin.characters).and_then(|it| self.graph.gap_at(side, it))
            {
                return Some(gap.node);
            }
            let mut origins = Sides::default();
            origins[side] = Some(written(origin.value)?);
            let hash = FxBuildHasher.hash_one(value) as u32;
            let (cause, _) = self.writer(origins, Sides { good: hash, bad: hash })?;
            let node = &self.graph.nodes[cause as usize];
            // What changed code passes to changed code is a changed interface.
            let is_argument = self.points.bad.points[node.point as usize].kind == PointKind::Entry
                && node.cause.is_some_and(|it| self.graph.nodes[it as usize].values().is_none());
            (node.is_plain() && !is_argument && node.values()?[side] == hash).then_some(cause)
        })
    }

    /// The open gap; a new one if the last event was common.
    #[inline]
    fn gap(&mut self, readers: &Sides<StreamReader>) -> Option<&mut Gap> {
        if self.open.is_none() {
            self.open_gap(readers)?;
        }
        self.graph.gaps.last_mut()
    }

    fn open_gap(&mut self, readers: &Sides<StreamReader>) -> Option<()> {
        let (key, first) = self.previous;
        let point = self.points.bad.points.get(key as usize)?;
        if point.kind == PointKind::Exit {
            self.frames.pop();
        }
        let depth = self.frames.len();
        let events = Sides::from_fn(|side| readers[side].index());
        let is_new = |side: Side| {
            readers[side].depth() > 0 && self.matching.key(side, readers[side].point()).is_none()
        };
        let is_rooted = self.matching.is_changed(key) || Side::BOTH.into_iter().any(is_new);
        let own = (first as u32..self.graph.nodes.len() as u32).rev();
        let decider = own.into_iter().find(|&it| {
            self.is_test(it)
                || (matches!(point.kind, PointKind::IndirectCall | PointKind::Exit)
                    && self.graph.nodes[it as usize].is_plain())
        });
        let cause = decider.or(self.resumed).or_else(|| {
            let input = self.input(depth, point, None);
            if is_rooted { None } else { input.or(self.handed) }
        });
        let kind = Kind::Gap(self.graph.gaps.len() as u32);
        let is_noise = self.noise.forks.contains(&events.bad) && !is_rooted;
        let node =
            self.add(Node { cause, events, point: key, kind, is_noise, is_rooted, support: 0 })?;
        self.graph.gaps.push(Gap {
            node,
            events: Sides::from_fn(|side| events[side]..events[side]),
            depth: Sides { bad: depth as u32, good: (depth as u32).wrapping_add(self.deeper) },
            fork: None,
            onward: Sides::default(),
            freshest: None,
            tests: self.frames.last().map(|it| it.tests).unwrap_or_default(),
            calls: Sides::default(),
            returns: Sides::default(),
        });
        self.feed(depth, node, 0);
        self.open = Some(false);
        Some(())
    }
}

/// The event that wrote what this one reads and then writes unchanged.
fn copied(point: &Point, reader: &StreamReader) -> Option<u32> {
    let mut values = point.variables.iter().zip(reader.values()).zip(reader.origins()).rev();
    let ((_, written), _) = values.find(|it| it.0.0.role == Role::Write)?;
    let (_, origin) = values.find(|it| it.0.0.role == Role::Read && it.0.1 == written)?;
    reader.index().checked_sub(origin.value).filter(|_| origin.value > 0)
}
