//! What the current statement of each open call has read that differs.

use std::collections::VecDeque;

use whybroke_schemas::changes::Sides;
use whybroke_schemas::points::{Point, PointKind, Role};

use super::Differences;
use crate::compare::{Kind, Node};

/// How many of a call's latest differences are kept as causes.
const INPUTS: usize = 12;
/// How far one statement may reach, in lines and in events.
const STATEMENT_LINES: u32 = 6;
const STATEMENT_EVENTS: u32 = 24;
/// For how many events a value may stay in a register.
pub(crate) const MOMENT_EVENTS: u32 = 3;

/// A call that both runs are in.
#[derive(Default)]
pub(super) struct Frame {
    pub events: u32,
    /// The index of its first event in the passing run.
    pub entered: u32,
    /// [`Frame::events`] at its last event that is not quite the same in both versions.
    pub changed: Option<u32>,
    pub inputs: VecDeque<Input>,
    /// Its last test of a condition in each run.
    pub tests: Sides<Option<u32>>,
}

#[derive(Clone, Copy)]
pub(super) struct Input {
    pub node: u32,
    line: u32,
    /// [`Frame::events`] at the time.
    time: u32,
}

impl Frame {
    pub(super) fn new(entered: u32) -> Frame {
        Frame { entered, ..Frame::default() }
    }

    /// Changed code may have passed a value on in a register, with nothing to tell of it.
    pub(super) fn is_just_changed(&self) -> bool {
        self.changed.is_some_and(|time| self.events - time <= MOMENT_EVENTS)
    }
}

impl Differences<'_> {
    pub(super) fn feed(&mut self, depth: usize, node: u32, line: u32) {
        if let Some(frame) = depth.checked_sub(1).and_then(|it| self.frames.get_mut(it)) {
            if frame.inputs.len() == INPUTS {
                frame.inputs.pop_front();
            }
            frame.inputs.push_back(Input { node, line, time: frame.events });
        }
    }

    /// The latest difference that the statement has read: a copy of `values` if there is one, or else
    /// a plain one.
    pub(super) fn input(
        &self,
        depth: usize,
        point: &Point,
        values: Option<Sides<u32>>,
    ) -> Option<u32> {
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
    pub(super) fn statement(&self, depth: usize, line: u32) -> impl Iterator<Item = u32> {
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

    pub(super) fn is_test(&self, node: u32) -> bool {
        let Node { point, kind: Kind::Value { variable, .. }, .. } =
            self.graph.nodes[node as usize]
        else {
            return false;
        };
        self.points.bad.points[point as usize].variables[usize::from(variable.bad)].role
            == Role::Test
    }
}
