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
/// How far one statement may reach, in lines and in events.
const STATEMENT_LINES: u32 = 6;
const STATEMENT_EVENTS: u32 = 24;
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

/// A call that both runs are in.
#[derive(Default)]
struct Frame {
    events: u32,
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
    /// The last node with each pair of values, for copies that code without probes has made.
    by_values: FxHashMap<Sides<u32>, u32>,
    /// The last difference that was handed to such code.
    handed: Option<u32>,
    /// For each point, whether it calls a function that prints.
    prints: Sides<Vec<bool>>,
}

impl<'d> Differences<'d> {
    pub(super) fn new(points: Sides<&'d Points>, matching: &'d Matching, noise: &'d Noise) -> Self {
        let prints = Sides::from_fn(|side| outputs(points[side]));
        let (graph, frames, pointers, previous, open, by_values, handed) = Default::default();
        Differences {
            points,
            matching,
            noise,
            graph,
            frames,
            pointers,
            previous,
            open,
            by_values,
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
        self.frames.resize_with(depth, Frame::default);
        self.frames[depth - 1].events += 1;
        self.open = None;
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
            self.handed = input
                .filter(|_| matches!(points.bad.kind, PointKind::LibraryCall(_)))
                .or(self.handed);
            let node = &self.graph.nodes[cause as usize];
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
        let copied = self.by_values.get(&values).copied();
        let (cause, writer) = match (&point.kind, own.role) {
            // The rest of the state there is only a view of what lines have written.
            (PointKind::Entry, _) if own.name.contains(['.', '-', '[', ':']) => return,
            (PointKind::Exit, _) if !is_result => return,
            (PointKind::Entry, _) => (self.input(depth - 1, point, Some(values)).or(copied), None),
            (_, Role::Read | Role::State) => {
                let origins = Sides::from_fn(|side| {
                    events[side].checked_sub(readers[side].origins().get(usize::from(variable[side]))?.latest()?)
                });
                match (self.address(depth, point, own), self.writer(origins, values)) {
                    (_, Some((cause, None)))
                        if self.graph.nodes[cause as usize].values() == Some(values) =>
                    {
                        (Some(cause), None)
                    }
                    (Some(address), _) => (Some(address), None),
                    (None, Some((cause, writer))) => (Some(cause), writer),
                    (None, None) if is_plain => {
                        let input =
                            self.input(depth, point, None).filter(|_| own.role == Role::State);
                        (copied.or(input).or(self.handed), None)
                    }
                    (None, None) => (None, None),
                }
            }
            _ => {
                let input = self.input(depth, point, Some(values));
                let is_own = self.matching.is_changed(key) || !is_plain;
                let older = || {
                    self.frames[depth - 1]
                        .inputs
                        .back()
                        .map(|it| it.node)
                        .filter(|_| own.role != Role::Result)
                };
                (input.or_else(|| copied.or_else(older).or(self.handed).filter(|_| !is_own)), None)
            }
        };
        if !is_plain && cause.is_none() && !self.matching.is_changed(key) {
            if let (Value::Address(bad), Value::Address(good)) = (seen.bad, seen.good) {
                self.pointers.pair(*bad, *good);
            }
            return;
        }
        let is_noise =
            self.noise.values.contains(&(events.bad, variable.bad)) || self.differ_by_folder(seen);
        let kind = Kind::Value { variable, values, is_plain, writer };
        let is_rooted = self.matching.is_changed(key);
        let Some(node) = self.add(Node { cause, events, point: key, kind, is_noise, is_rooted })
        else {
            return;
        };
        if is_plain && !is_noise && own.role != Role::Test {
            self.by_values.insert(values, node);
        }
        if is_result && depth == 1 && is_plain {
            self.outlet(node, Side::Bad, events.bad);
        }
        if point.kind != PointKind::Entry {
            self.feed(depth - usize::from(is_result), node, point.line * u32::from(!is_result));
        }
    }

    /// The difference behind the later of two writes, and the write itself if only one run made it.
    fn writer(
        &self,
        origins: Sides<Option<u32>>,
        values: Sides<u32>,
    ) -> Option<(u32, Option<(Side, u32)>)> {
        let behind = |side: Side| {
            let event = origins[side]?;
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
        [Side::Good, Side::Bad].into_iter().filter_map(behind).max_by_key(|it| it.0)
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
        let mut all = frame.inputs.iter().rev().map(|it| it.node);
        let copy =
            all.find(|&it| values.is_some() && node(it).values() == values && !self.is_test(it));
        // A call's arguments and its result belong to another line than the point's.
        let line = match point.kind {
            PointKind::Entry | PointKind::Exit => frame.inputs.back()?.line,
            _ => point.line,
        };
        let rank =
            |it: &u32| (node(*it).is_noise, node(*it).values().is_none(), !node(*it).is_plain());
        copy.or_else(|| {
            self.statement(depth, line).filter(|&it| !self.is_test(it)).min_by_key(rank)
        })
    }

    /// The inputs of the statement on `line`, latest first. Those of no line count briefly.
    fn statement(&self, depth: usize, line: u32) -> impl Iterator<Item = u32> {
        let frame = &self.frames[depth - 1];
        let is_near = move |it: &&Input| match (frame.events - it.time, it.line) {
            (age, 0) => age <= 3,
            (age, own) => age <= STATEMENT_EVENTS && (line..=line + STATEMENT_LINES).contains(&own),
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

    fn differ_by_folder(&self, seen: Sides<&Value>) -> bool {
        let (Value::Text(bad), Value::Text(good)) = (seen.bad, seen.good) else { return false };
        let common = bad.iter().zip(good.iter()).take_while(|(a, b)| a == b).count();
        !self.noise.folder.is_empty() && bad[..common].ends_with(&self.noise.folder)
    }

    /// The runs stand on different points that both versions have.
    pub(super) fn parted(&mut self, readers: &Sides<StreamReader>) {
        let depth = readers.bad.depth();
        if let Some(gap) = self.gap(readers).filter(|gap| gap.fork.is_none() && gap.depth <= depth)
        {
            gap.fork = Some(Sides::from_fn(|side| readers[side].index()));
        }
    }

    #[inline]
    pub(super) fn skipped(&mut self, side: Side, readers: &Sides<StreamReader>) {
        let reader = &readers[side];
        let point = &self.points[side].points[reader.point() as usize];
        let is_common = self.matching.key(side, reader.point()).is_some();
        let Some(gap) = self.gap(readers) else { return };
        gap.events[side].end = reader.index() + 1;
        if reader.depth() == gap.depth {
            // One run has left the call, and the other goes on in it.
            if is_common && gap.fork.is_none() && readers[side.other()].depth() < gap.depth {
                gap.fork = Some(Sides::from_fn(|side| readers[side].index()));
            }
            if gap.fork.is_none() && point.variables.iter().any(|it| it.role == Role::Test) {
                gap.tests[side] = Some(reader.index());
            }
            if matches!(point.kind, PointKind::Call(_)) && gap.calls[side].len() < CALLS {
                gap.calls[side].push(reader.point());
            }
        }
        let node = gap.node;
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
        let decider =
            own.into_iter().find(|&it| self.is_test(it) || point.kind == PointKind::IndirectCall);
        let cause = decider.or_else(|| {
            let input = self.input(depth, point, None);
            if is_rooted { None } else { input.or(self.handed) }
        });
        let kind = Kind::Gap(self.graph.gaps.len() as u32);
        let is_noise = self.noise.forks.contains(&events.bad) && !is_rooted;
        let node = self.add(Node { cause, events, point: key, kind, is_noise, is_rooted })?;
        self.graph.gaps.push(Gap {
            node,
            events: Sides::from_fn(|side| events[side]..events[side]),
            depth: depth as u32,
            fork: None,
            tests: self.frames.last().map(|it| it.tests).unwrap_or_default(),
            calls: Sides::default(),
        });
        self.feed(depth, node, 0);
        self.open = Some(false);
        Some(())
    }

    fn add(&mut self, mut node: Node) -> Option<u32> {
        if let Some(cause) = node.cause.map(|it| &self.graph.nodes[it as usize]) {
            node.is_noise |= cause.is_noise;
            node.is_rooted |= cause.is_rooted;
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
