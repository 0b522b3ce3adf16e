//! Turns aligned and skipped events into a graph: finds the values that differ, and their causes.
//!
//! What a line reads was caused by the last write of that memory, in either run. What it writes,
//! tests, passes or returns was caused by what it has just read. A gap was caused by the test
//! before it, or by changed code.

mod frames;
mod gaps;
mod values;

use rustc_hash::FxHashMap;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::invariants::Outcomes;
use whybroke_schemas::points::{Point, PointKind, Points, Role, Value, ValueKind, Variable};
use whybroke_schemas::trace::StreamReader;

use self::frames::Frame;
pub(crate) use self::frames::MOMENT_EVENTS;
use super::graph::{Graph, Node, Noise, Outlet};
use super::matching::Matching;
use super::pointers::Pointers;

/// After so many differences the runs have parted for good, and the rest are ignored.
const NODE_LIMIT: usize = 2_000_000;
const OUTLET_LIMIT: usize = 1000;
/// A cause that more differing values lead up to is no likelier.
const SUPPORT_LIMIT: u8 = 2;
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
        self.frames.resize_with(depth, || Frame::new(readers.good.index()));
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
                // Only the sign of `strcmp` and its kin means anything.
                (bad, good)
                    if variable.name.ends_with("cmp()")
                        && Outcomes::sign(bad) == Outcomes::sign(good) =>
                {
                    continue;
                }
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
