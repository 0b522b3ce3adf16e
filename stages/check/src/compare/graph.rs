//! The differences between two streams, each with the one that caused it.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::points::{Point, ValueKind};
use whybroke_schemas::trace::StreamReader;

#[derive(Default)]
pub(crate) struct Graph {
    /// In the order of time, so each comes after its cause.
    pub nodes: Vec<Node>,
    pub gaps: Vec<Gap>,
    /// The first places where a difference leaves the program.
    pub outlets: Vec<Outlet>,
    /// The difference that the failing stream's last event has to do with.
    pub last: Option<u32>,
    /// How many events the failing stream has.
    pub events: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub cause: Option<u32>,
    /// Indexes in the two streams.
    pub events: Sides<u32>,
    /// In the bad version. For a gap, the last common one.
    pub point: u32,
    pub kind: Kind,
    /// Whether it, or its first cause, also differs between two runs of one program.
    pub is_noise: bool,
    /// Whether its first cause lies in changed code.
    pub is_rooted: bool,
    /// How many plain values lead up to it. Changed code with none may be a mere refactoring.
    pub support: u8,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Value {
        variable: Sides<u16>,
        /// Hashes, by which a copy is known.
        values: Sides<u32>,
        /// How many characters two strings share at their start.
        common: u8,
        /// Pointers and untyped bytes are never shown, and only pass a cause on.
        is_plain: bool,
        /// If the cause is a gap: the event in it that wrote the value.
        writer: Option<(Side, u32)>,
    },
    /// An index into [`Graph::gaps`].
    Gap(u32),
}

/// Events that only one of the runs has, between two that both have.
pub(crate) struct Gap {
    pub node: u32,
    pub events: Sides<Range<u32>>,
    /// Of the call in which it begins.
    pub depth: Sides<u32>,
    /// The events at which the runs stood on different lines that both versions have. All before
    /// those is changed code.
    pub fork: Option<Sides<u32>>,
    /// After the fork, the first event of that call on another line.
    pub onward: Sides<Option<u32>>,
    /// Of what the passing run reads and was written before that call, the newest.
    pub freshest: Option<Source>,
    /// The last test of a condition in that call, before the fork.
    pub tests: Sides<Option<u32>>,
    /// The first few of the project's functions that the call calls, as points.
    pub calls: Sides<Vec<u32>>,
    /// If that call ends within the gap: whether by a return, and not by an exception or a `longjmp`.
    pub returns: Sides<Option<bool>>,
}

/// A value that the passing run reads.
#[derive(Clone, Copy)]
pub(crate) struct Source {
    /// The events that wrote it, and that read it.
    pub written: u32,
    pub read: u32,
    pub variable: usize,
}

impl Gap {
    /// `entered` is the index at which the passing run began the gap's call.
    pub(super) fn note_reads(&mut self, point: &Point, reader: &StreamReader, entered: u32) {
        for (variable, (own, origin)) in point.variables.iter().zip(reader.origins()).enumerate() {
            let age = match own.kind {
                ValueKind::Text => origin.characters,
                ValueKind::Pointer | ValueKind::Untyped => 0,
                _ => origin.value,
            };
            let written = reader.index().checked_sub(age).filter(|&it| age > 0 && it < entered);
            if let Some(written) =
                written.filter(|&it| self.freshest.is_none_or(|old| old.written < it))
            {
                self.freshest = Some(Source { written, read: reader.index(), variable });
            }
        }
    }
}

/// A call that prints or ends the program, or a return to code that is not the project's.
#[derive(Clone, Copy)]
pub(crate) struct Outlet {
    pub cause: u32,
    pub side: Side,
    pub event: u32,
}

/// What means nothing in the failing stream.
#[derive(Default)]
pub(crate) struct Noise {
    /// Each event and variable whose value another run of the same program does not repeat;
    /// for a string, with how many characters it does.
    pub values: FxHashMap<(u32, u16), u8>,
    /// The events at which such a run goes another way.
    pub forks: FxHashSet<u32>,
    /// How the paths of the two built trees start. What follows it differs.
    pub folder: Vec<u8>,
}

impl Noise {
    /// `graph` compares two runs of one program.
    pub(crate) fn add(&mut self, graph: &Graph) {
        for node in &graph.nodes {
            match node.kind {
                Kind::Value { variable, common, .. } => {
                    _ = self.values.insert((node.events.bad, variable.bad), common)
                }
                Kind::Gap(_) => _ = self.forks.insert(node.events.bad),
            }
        }
    }
}

impl Graph {
    /// The gap that holds an event.
    pub(crate) fn gap_at(&self, side: Side, event: u32) -> Option<&Gap> {
        let index = self.gaps.partition_point(|gap| gap.events[side].end <= event);
        self.gaps.get(index).filter(|gap| gap.events[side].contains(&event))
    }

    /// The failing run's index of an event that both runs have.
    pub(crate) fn in_failing_run(&self, event: u32) -> Option<u32> {
        let before = &self.gaps[..self.gaps.partition_point(|gap| gap.events.good.end <= event)];
        let past =
            before.last().map_or(event, |gap| event - gap.events.good.end + gap.events.bad.end);
        self.gap_at(Side::Good, event).is_none().then_some(past)
    }

    /// The nodes from the first cause to this one.
    pub(crate) fn path_to(&self, node: u32) -> Vec<&Node> {
        let causes = std::iter::successors(Some(node), |&it| self.nodes[it as usize].cause);
        let mut path: Vec<&Node> = causes.map(|it| &self.nodes[it as usize]).collect();
        path.reverse();
        path
    }
}

impl Node {
    pub(crate) fn is_plain(&self) -> bool {
        !matches!(self.kind, Kind::Value { is_plain: false, .. })
    }

    pub(crate) fn values(&self) -> Option<Sides<u32>> {
        match self.kind {
            Kind::Value { values, .. } => Some(values),
            Kind::Gap(_) => None,
        }
    }
}
