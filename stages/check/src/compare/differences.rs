//! Turns aligned and skipped events into a graph: finds the values that differ, and their causes.
//!
//! What a line reads was caused by the last write of that memory, in either run. What it writes,
//! tests, passes or returns was caused by what it has just read. A gap was caused by the test
//! before it, or by changed code.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::points::{
    Point, PointKind, Points, RETURN, Role, Value, ValueKind, Variable,
};
use whybroke_schemas::trace::StreamReader;

use super::graph::{Gap, Graph, Kind, Node, Noise, Outlet};
use super::matching::Matching;
use super::pointers::Pointers;

/// After so many differences the runs have parted for good, and the rest are ignored.
const NODE_LIMIT: usize = 2_000_000;
const OUTLET_LIMIT: usize = 1000;
/// How many of a call's latest differences are kept as causes, and how many of its callees.
const INPUTS: usize = 12;
const CALLS: usize = 8;
/// How many copies of a value are followed back.
const COPY_LIMIT: usize = 16;
/// A cause that more differing values lead up to is no likelier.
const SUPPORT_LIMIT: u8 = 2;
/// How far one statement may reach, in lines and in events.
const STATEMENT_LINES: u32 = 6;
const STATEMENT_EVENTS: u32 = 24;
/// For how many events a value may stay in a register.
const MOMENT_EVENTS: u32 = 3;
/// Parts of the names of library functions that print, or end the program.
const OUTPUT_WORDS: &[&str] = &[
    "printf",
    "puts",
    "putc",
    "write",
    "operator<<",
    "perror",
    "send",
    "exit",
    "Exit",
    "abort",
    "assert",
    "terminate",
    "raise",
];

/// A node, and if that is a gap, the event in it that wrote a value.
type Cause = (u32, Option<(Side, u32)>);

/// A call that both runs are in.
#[derive(Default)]
struct Frame {
    events: u32,
    /// The index of its first event in the passing run.
    entered: u32,
    /// [`Frame::events`] at its last event that is not quite the same in both versions.
    changed: Option<u32>,
    inputs: VecDeque<Input>,
    /// Its last test of a condition in each run.
    tests: Sides<Option<u32>>,
}

#[derive(Clone, Copy)]
struct Input {
    node: u32,
    line: u32,
    /// [`Frame::events`] at the time.
    time: u32,
}

pub(super) struct Differences<'d> {
    points: Sides<&'d Points>,
    matching: &'d Matching,
    noise: &'d Noise,
    graph: Graph,
    frames: Vec<Frame>,
    pointers: Pointers,
    /// The last common event's point, and its first node if it has any.
    previous: (u32, usize),
    /// Whether the last gap is still open, and whether it has an outlet.
    open: Option<bool>,
    /// The gap that a call is about to be aligned in, and the one that such a call has cut in two.
    bridged: Option<u32>,
    resumed: Option<u32>,
    /// By how much the passing run was deeper at the last common event.
    deeper: u32,
    /// The last node with each pair of values, for copies that code without probes has made.
    by_values: FxHashMap<(Sides<u32>, &'d str), u32>,
    /// The same for the last change of any field or container of each name.
    by_field: FxHashMap<&'d str, Cause>,
    /// For the events in gaps that copy a value, the event that had written it.
    copies: Sides<FxHashMap<u32, u32>>,
    /// The first difference that was handed to such code.
    handed: Option<u32>,
    /// For each point, whether it calls a function that prints.
    prints: Sides<Vec<bool>>,
}

impl<'d> Differences<'d> {
    pub(super) fn new(points: Sides<&'d Points>, matching: &'d Matching, noise: &'d Noise) -> Self {
        let prints = Sides::from_fn(|side| outputs(points[side]));
        let (graph, frames, pointers, previous, open, by_values, by_field, handed) =
            Default::default();
        Differences {
            points,
            matching,
            noise,
            graph,
            frames,
            pointers,
            previous,
            open,
            bridged: None,
            resumed: None,
            deeper: 0,
            copies: Sides::default(),
            by_values,
            by_field,
            handed,
            prints,
        }
    }

    pub(super) fn finish(self) -> Graph {
        self.graph
    }

    #[inline]
    pub(super) fn aligned(&mut self, readers: &Sides<StreamReader>) {
        let points =
            Sides::from_fn(|side| &self.points[side].points[readers[side].point() as usize]);
        let depth = readers.bad.depth() as usize;
        self.frames.truncate(depth - usize::from(points.bad.kind == PointKind::Entry));
        self.frames
            .resize_with(depth, || Frame { entered: readers.good.index(), ..Frame::default() });
        let frame = &mut self.frames[depth - 1];
        frame.events += 1;
        if self.matching.is_changed(readers.bad.point()) {
            frame.changed = Some(frame.events);
        }
        // A gap that has outlasted its call feeds the one in which the runs meet.
        if let Some(gap) =
            self.open.take().and(self.graph.gaps.last()).filter(|it| it.depth.bad as usize > depth)
        {
            self.feed(depth, gap.node, 0);
        }
        (self.resumed, self.deeper) =
            (None, readers.good.depth().wrapping_sub(readers.bad.depth()));
        if let Some(gap) = self.bridged.take() {
            self.feed(depth - 1, gap, 0);
        }
        self.previous = (readers.bad.point(), self.graph.nodes.len());
        self.graph.events = readers.bad.index() + 1;

        let is_alike = !self.matching.is_changed(readers.bad.point())
            && !matches!(points.bad.kind, PointKind::Entry | PointKind::Exit);
        for (index, (variable, bad)) in
            points.bad.variables.iter().zip(readers.bad.values()).enumerate()
        {
            if variable.role == Role::Test {
                self.frames[depth - 1].tests.bad = Some(readers.bad.index());
            }
            let is_same = |it: &Variable| it.name == variable.name && it.role == variable.role;
            let other =
                if is_alike { Some(index) } else { points.good.variables.iter().position(is_same) };
            let Some(other) = other else { continue };
            let is_plain = match (bad, &readers.good.values()[other]) {
                (Value::Address(bad), Value::Address(good)) if self.pointers.agree(*bad, *good) => {
                    continue;
                }
                (Value::Address(_), Value::Address(_)) => false,
                (bad, good) if bad == good || !bad.is_known() || !good.is_known() => continue,
                _ => variable.kind != ValueKind::Untyped,
            };
            self.value(readers, Sides { bad: index as u16, good: other as u16 }, is_plain);
        }
        if points.good.variables.iter().any(|it| it.role == Role::Test) {
            self.frames[depth - 1].tests.good = Some(readers.good.index());
        }
        let input = (!self.frames[depth - 1].inputs.is_empty())
            .then(|| self.input(depth, points.bad, None))
            .flatten();
        self.graph.last = input;
        if let (Some(cause), PointKind::Call(_) | PointKind::LibraryCall(_)) =
            (input, &points.bad.kind)
        {
            let node = &self.graph.nodes[cause as usize];
            if matches!(points.bad.kind, PointKind::LibraryCall(_))
                && node.is_rooted
                && node.is_plain()
                && node.values().is_some()
            {
                self.handed.get_or_insert(cause);
            }
            if self.prints.bad[readers.bad.point() as usize]
                && node.is_plain()
                && node.values().is_some()
            {
                self.outlet(cause, Side::Bad, readers.bad.index());
            }
        }
    }

    fn value(&mut self, readers: &Sides<StreamReader>, variable: Sides<u16>, is_plain: bool) {
        let (key, depth) = (readers.bad.point(), readers.bad.depth() as usize);
        let point = &self.points.bad.points[key as usize];
        let own = &point.variables[usize::from(variable.bad)];
        let seen = Sides::from_fn(|side| &readers[side].values()[usize::from(variable[side])]);
        let values = Sides::from_fn(|side| FxBuildHasher.hash_one(seen[side]) as u32);
        let events = Sides::from_fn(|side| readers[side].index());
        let is_result = point.kind == PointKind::Exit && own.name == RETURN;
        let common = common_start(seen);
        let is_noise =
            self.noise.values.get(&(events.bad, variable.bad)).is_some_and(|&it| it <= common)
                || self.means_nothing(seen, common.into());
        let is_plain = is_plain && !is_noise;
        // A small number is too common to be known by itself.
        let is_common = |it: &Value| matches!(it, Value::Integer(-256..=256) | Value::Null);
        let field = last_word(&own.name);
        // A string is known by its start, since what follows the difference may be garbage.
        let start = |side: Side| match seen[side] {
            Value::Text(text) => {
                FxBuildHasher.hash_one(&text[..text.len().min(usize::from(common) + 1)]) as u32
            }
            _ => values[side],
        };
        let likeness = (
            Sides::from_fn(start),
            if is_common(seen.bad) && is_common(seen.good) { field } else { "" },
        );
        let copied = self.by_values.get(&likeness).copied();
        // Changed code may have passed a value on in a register, with nothing to tell of it.
        let holder = (depth - usize::from(point.kind == PointKind::Entry)).checked_sub(1);
        let is_just_changed =
            |it: &Frame| it.changed.is_some_and(|time| it.events - time <= MOMENT_EVENTS);
        let is_rooted = self.matching.is_changed(key)
            || (own.role != Role::Read
                && holder.is_some_and(|it| is_just_changed(&self.frames[it])));
        let unseen = || self.handed.or(self.graph.gaps.last().map(|gap| gap.node));
        let (cause, writer) = match (&point.kind, own.role) {
            // The rest of the state there is only a view of what lines have written.
            (PointKind::Entry, _) if own.name.contains(['.', '-', '[', ':']) => return,
            (PointKind::Exit, _) if !is_result => return,
            (PointKind::Entry, _) => (self.input(depth - 1, point, Some(values)).or(copied), None),
            (_, Role::Read | Role::State) if !is_result => {
                let origins = Sides::from_fn(|side| {
                    let origin = readers[side].origins().get(usize::from(variable[side]))?;
                    events[side].checked_sub(origin.latest()?)
                });
                match (self.address(depth, point, own), self.writer(origins, values)) {
                    (_, Some((cause, None)))
                        if self.graph.nodes[cause as usize].values() == Some(values) =>
                    {
                        (Some(cause), None)
                    }
                    (Some(address), Some((cause, writer @ Some((Side::Bad, _)))))
                        if !self.graph.nodes[address as usize].is_plain() =>
                    {
                        (Some(cause), writer)
                    }
                    (Some(address), _) => (Some(address), None),
                    // Code without probes has since filled the memory that the pointer leads to.
                    (None, Some((_, None))) if copied.is_some() && own.kind == ValueKind::Text => {
                        (copied, None)
                    }
                    (None, Some(found)) => (Some(found.0), found.1),
                    (None, None) if !is_plain => (None, None),
                    // Code without probes has written it.
                    (None, None) => match (copied, self.by_field.get(field).copied()) {
                        (Some(copied), _) => (Some(copied), None),
                        (None, namesake) => {
                            let input =
                                self.input(depth, point, None).filter(|_| own.role == Role::State);
                            let cause = input.map(|it| (it, None)).or(namesake);
                            cause.map_or((unseen().filter(|_| !is_rooted), None), |it| {
                                (Some(it.0), it.1)
                            })
                        }
                    },
                }
            }
            _ => {
                let input = self.input(depth, point, Some(values));
                let is_own = is_rooted || !is_plain;
                let older = self.frames[depth - 1].inputs.back().map(|it| it.node);
                let older = older.filter(|_| own.role != Role::Result);
                (input.or_else(|| copied.or(older).or_else(unseen).filter(|_| !is_own)), None)
            }
        };
        if !is_plain && cause.is_none() && !self.matching.is_changed(key) {
            if let (Value::Address(bad), Value::Address(good)) = (seen.bad, seen.good) {
                self.pointers.pair(*bad, *good);
            }
            return;
        }
        let kind = Kind::Value { variable, values, common, is_plain, writer };
        let Some(node) =
            self.add(Node { cause, events, point: key, kind, is_noise, is_rooted, support: 0 })
        else {
            return;
        };
        if is_plain && own.role != Role::Test {
            self.by_values.insert(likeness, node);
            if matches!(own.role, Role::Write | Role::State) && field != own.name {
                self.by_field.insert(field, (node, None));
            }
        }
        if is_result && depth == 1 && is_plain {
            self.outlet(node, Side::Bad, events.bad);
        }
        if point.kind != PointKind::Entry {
            self.feed(depth - usize::from(is_result), node, point.line * u32::from(!is_result));
        }
    }

    /// The difference behind the better supported or else the later of two writes, and the write itself if only one run made it.
    fn writer(
        &self,
        origins: Sides<Option<u32>>,
        values: Sides<u32>,
    ) -> Option<(u32, Option<(Side, u32)>)> {
        let at = |side: Side, event: u32| {
            if let Some(gap) = self.graph.gap_at(side, event) {
                return Some((gap.node, Some((side, event))));
            }
            let nodes = &self.graph.nodes;
            let start = nodes.partition_point(|it| it.events[side] < event);
            let own = (start..nodes.len()).take_while(|&it| nodes[it].events[side] == event);
            let is_write = |&it: &usize| match nodes[it].kind {
                Kind::Value { variable, .. } => {
                    let point = &self.points.bad.points[nodes[it].point as usize];
                    point.variables[usize::from(variable.bad)].role != Role::Test
                }
                Kind::Gap(_) => false,
            };
            let fits = |&it: &usize| nodes[it].values().is_some_and(|it| it[side] == values[side]);
            Some((own.filter(is_write).max_by_key(fits)? as u32, None))
        };
        // A copy in changed code only passes on what an earlier difference has made.
        let behind = |side: Side| {
            let copies =
                std::iter::successors(origins[side], |it| self.copies[side].get(it).copied());
            let mut causes = copies.take(COPY_LIMIT).map_while(|event| at(side, event));
            let nearest = causes.next()?;
            Some(causes.filter(|it| it.0 != nearest.0).last().unwrap_or(nearest))
        };
        [Side::Good, Side::Bad]
            .into_iter()
            .filter_map(behind)
            .max_by_key(|it| (self.graph.nodes[it.0 as usize].support, it.0))
    }

    /// A differing pointer or index that a variable is reached through.
    fn address(&self, depth: usize, point: &Point, variable: &Variable) -> Option<u32> {
        let is_part = |node: &u32| {
            let Node { point, kind: Kind::Value { variable: own, .. }, .. } =
                self.graph.nodes[*node as usize]
            else {
                return false;
            };
            let part = &self.points.bad.points[point as usize].variables[usize::from(own.bad)];
            part.role != Role::Test
                && part.name != variable.name
                && holds_word(&variable.name, &part.name)
        };
        self.statement(depth, point.line).find(is_part)
    }

    /// The latest difference that the statement has read: a copy of `values` if there is one, or else
    /// a plain one.
    fn input(&self, depth: usize, point: &Point, values: Option<Sides<u32>>) -> Option<u32> {
        let frame = self.frames.get(depth.checked_sub(1)?)?;
        let node = |index: u32| &self.graph.nodes[index as usize];
        // A call's arguments and its result belong to another line than the point's.
        let line = match point.kind {
            PointKind::Entry | PointKind::Exit => frame.inputs.back()?.line,
            _ => point.line,
        };
        let rank = |&it: &u32| {
            let own = node(it);
            (
                own.is_noise,
                values.is_none() || own.values() != values,
                own.values().is_none(),
                !own.is_plain(),
            )
        };
        self.statement(depth, line).filter(|&it| !self.is_test(it)).min_by_key(rank)
    }

    /// The inputs of the statement on `line`, latest first. Those of no line count briefly.
    fn statement(&self, depth: usize, line: u32) -> impl Iterator<Item = u32> {
        let frame = &self.frames[depth - 1];
        let is_near = move |it: &&Input| match (frame.events - it.time, it.line) {
            (age, 0) => age <= MOMENT_EVENTS,
            (age, own) => {
                line > 0
                    && age <= STATEMENT_EVENTS
                    && (line..=line + STATEMENT_LINES).contains(&own)
            }
        };
        frame.inputs.iter().rev().filter(is_near).map(|it| it.node)
    }

    fn is_test(&self, node: u32) -> bool {
        let Node { point, kind: Kind::Value { variable, .. }, .. } =
            self.graph.nodes[node as usize]
        else {
            return false;
        };
        self.points.bad.points[point as usize].variables[usize::from(variable.bad)].role
            == Role::Test
    }

    /// Two strings may differ only in the name of their version's folder, or in what lies past the
    /// end of a buffer that has no terminator.
    fn means_nothing(&self, seen: Sides<&Value>, common: usize) -> bool {
        let (Value::Text(bad), Value::Text(good)) = (seen.bad, seen.good) else { return false };
        let is_garbage = |text: &[u8]| {
            common > 0 && str::from_utf8(text).is_err() && str::from_utf8(&text[..common]).is_ok()
        };
        (!self.noise.folder.is_empty() && bad[..common].ends_with(&self.noise.folder))
            || (common == bad.len() && is_garbage(good))
            || (common == good.len() && is_garbage(bad))
    }

    /// The next events are the entries of a call that both runs make within the open gap.
    pub(super) fn bridge(&mut self) -> Option<u32> {
        self.bridged = self.open.and(self.graph.gaps.last()).map(|gap| gap.node);
        self.bridged
    }

    /// Both runs have left that call.
    pub(super) fn resume(&mut self, gap: Option<u32>) {
        self.resumed = gap.map(|it| {
            self.graph.nodes[it as usize]
                .cause
                .filter(|&it| self.graph.nodes[it as usize].values().is_none())
                .unwrap_or(it)
        });
    }

    /// The runs stand on different points that both versions have.
    pub(super) fn parted(&mut self, readers: &Sides<StreamReader>) {
        let depth = readers.bad.depth();
        if let Some(gap) =
            self.gap(readers).filter(|gap| gap.fork.is_none() && gap.depth.bad <= depth)
        {
            gap.fork = Some(Sides::from_fn(|side| readers[side].index()));
        }
    }

    #[inline]
    pub(super) fn skipped(&mut self, side: Side, readers: &Sides<StreamReader>) {
        let reader = &readers[side];
        let point = &self.points[side].points[reader.point() as usize];
        let key = self.matching.key(side, reader.point());
        let line = |key: u32| self.points.bad.points[key as usize].line;
        let is_onward = key.is_none_or(|key| line(key) != line(self.previous.0));
        let entered = self.frames.last().map_or(0, |it| it.entered);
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
            if gap.fork.is_none() && point.variables.iter().any(|it| it.role == Role::Test) {
                gap.tests[side] = Some(reader.index());
            }
            if matches!(point.kind, PointKind::Call(_)) && gap.calls[side].len() < CALLS {
                gap.calls[side].push(reader.point());
            }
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
            (self.graph.last, self.graph.events) = (Some(node), reader.index() + 1);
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
        });
        self.feed(depth, node, 0);
        self.open = Some(false);
        Some(())
    }

    fn add(&mut self, mut node: Node) -> Option<u32> {
        if let Some(cause) = node.cause.map(|it| &self.graph.nodes[it as usize]) {
            node.is_noise |= cause.is_noise && !cause.is_rooted;
            node.is_rooted |= cause.is_rooted;
            node.support = (cause.support + u8::from(cause.is_plain() && cause.values().is_some()))
                .min(SUPPORT_LIMIT);
        }
        let index = self.graph.nodes.len();
        (index < NODE_LIMIT).then(|| self.graph.nodes.push(node))?;
        Some(index as u32)
    }

    fn feed(&mut self, depth: usize, node: u32, line: u32) {
        if let Some(frame) = depth.checked_sub(1).and_then(|it| self.frames.get_mut(it)) {
            if frame.inputs.len() == INPUTS {
                frame.inputs.pop_front();
            }
            frame.inputs.push_back(Input { node, line, time: frame.events });
        }
    }

    fn outlet(&mut self, cause: u32, side: Side, event: u32) {
        if self.graph.outlets.len() < OUTLET_LIMIT && !self.graph.nodes[cause as usize].is_noise {
            self.graph.outlets.push(Outlet { cause, side, event });
        }
    }
}

fn outputs(points: &Points) -> Vec<bool> {
    let own: rustc_hash::FxHashSet<&str> = points.functions.iter().map(|it| &it.name[..]).collect();
    let prints = |point: &Point| match &point.kind {
        PointKind::Call(name) | PointKind::LibraryCall(name) => {
            let is_quiet = ["sprintf", "snprintf", "atexit"].iter().any(|it| name.contains(it));
            OUTPUT_WORDS.iter().any(|it| name.contains(it)) && !is_quiet && !own.contains(&name[..])
        }
        _ => false,
    };
    points.points.iter().map(prints).collect()
}

/// How many characters two strings have in common at their start.
fn common_start(values: Sides<&Value>) -> u8 {
    let (Value::Text(bad), Value::Text(good)) = (values.bad, values.good) else { return 0 };
    bad.iter().zip(good.iter()).take_while(|(a, b)| a == b).count() as u8
}

/// The event that wrote what this one reads and then writes unchanged.
fn copied(point: &Point, reader: &StreamReader) -> Option<u32> {
    let mut values = point.variables.iter().zip(reader.values()).zip(reader.origins()).rev();
    let ((_, written), _) = values.find(|it| it.0.0.role == Role::Write)?;
    let (_, origin) = values.find(|it| it.0.0.role == Role::Read && it.0.1 == written)?;
    reader.index().checked_sub(origin.value).filter(|_| origin.value > 0)
}

/// The last field or container in an expression: `items` in `p->items[i]` and `items.size()`.
pub(crate) fn last_word(expression: &str) -> &str {
    let object = expression.split('[').next().unwrap_or(expression).trim_end_matches(".size()");
    object.rsplit(['.', '>']).next().unwrap_or(object)
}

/// Whether `part` stands whole in an expression, and not as the end of a longer name.
fn holds_word(expression: &str, part: &str) -> bool {
    let is_name = |it: char| it.is_alphanumeric() || it == '_';
    expression.match_indices(part).any(|(at, _)| {
        let before = &expression[..at];
        !before.ends_with(|it| is_name(it) || it == '.')
            && !before.ends_with("->")
            && !expression[at + part.len()..].starts_with(is_name)
    })
}
