//! Follows a pointer back to changed code. Addresses cannot be compared between runs, so a wrong
//! pointer first shows in what is read through it.

use anyhow::Result;
use rustc_hash::FxHashMap;
use whybroke_schemas::changes::Side;
use whybroke_schemas::findings::{Finding, FindingKind};
use whybroke_schemas::points::{PointKind, RETURN, Role, Value, Variable};

use super::scene::{Scene, Wanted};
use super::wording::{shown, statement};
use crate::compare::{MOMENT_EVENTS, Node};
use crate::names::{holds_word, last_word};

impl Scene<'_> {
    /// `node` is the first value that differs. If unchanged code reads it through a pointer, this
    /// is where changed code last assigned, passed or returned that pointer.
    pub(super) fn pointer_source(&mut self, node: &Node) -> Result<Option<Finding>> {
        let Some(pointer) = self.pointer_under(node) else { return Ok(None) };
        let Some((event, index)) = self.last_handover(pointer, node.events.bad)? else {
            return Ok(None);
        };
        self.load(Wanted { bad: [event].into(), ..Wanted::default() })?;
        let step = || {
            let (points, excerpt) = (self.points(Side::Bad), self.at(Side::Bad, event)?);
            let (point, (read, values)) =
                (self.point(Side::Bad, &excerpt.event), self.values(node)?);
            let value = format!("a pointer that leads to {}", shown(points, read, values.bad));
            let seen = statement(points, point, &point.variables[index], &value);
            let expected =
                Some(format!("the passing run reads {} in its place", self.passing(node)?));
            Some(Finding { expected, ..self.value_step(FindingKind::Value, excerpt, seen) })
        };
        Ok(step())
    }

    /// The innermost pointer in the expression that the node reads, before a `++` moves it.
    fn pointer_under(&self, node: &Node) -> Option<u64> {
        let (read, _) = self.values(node)?;
        if read.role != Role::Read || self.matching.is_changed(node.point) {
            return None;
        }
        let parts = self.named(Side::Bad, &self.at(Side::Bad, node.events.bad)?.event);
        let pointers = parts
            .filter(|(_, part, _)| part.role != Role::Write && holds_word(&read.name, &part.name))
            .filter_map(|(_, part, value)| Some((part.name.len(), address(value)?)));
        Some(pointers.max_by_key(|it| it.0)?.1)
    }

    /// Gives an event before `end`, and its variable.
    fn last_handover(&self, pointer: u64, end: u32) -> Result<Option<(u32, usize)>> {
        let (mut reader, points) = (self.tracks.bad.open()?, &self.points(Side::Bad).points);
        let mut handovers: FxHashMap<u64, (u32, usize)> = FxHashMap::default();
        let mut changed = None;
        while reader.depth() > 0 && reader.index() < end {
            let (event, point) = (reader.index(), &points[reader.point() as usize]);
            let is_just_changed = changed.is_some_and(|it| event - it <= MOMENT_EVENTS);
            if self.matching.is_changed(reader.point()) {
                changed = Some(event);
            }
            let hands_over = |it: &Variable| match point.kind {
                PointKind::Entry => is_just_changed && last_word(&it.name) == it.name,
                PointKind::Exit => is_just_changed && it.name == RETURN,
                _ => changed == Some(event) && it.role == Role::Write,
            };
            let pointers = (point.variables.iter().zip(reader.values()).enumerate())
                .filter_map(|(index, (it, value))| Some((index, it, address(value)?)));
            for (index, variable, own) in pointers.clone() {
                // What follows a handover only passes the pointer on.
                let is_passed_on = || handovers.get(&own).is_some_and(|it| Some(it.0) >= changed);
                if hands_over(variable) && !is_passed_on() {
                    handovers.insert(own, (event, index));
                } else if variable.role == Role::Write {
                    // A pointer that walks, as in `p++` or `p = p->next`, keeps its source.
                    let before = pointers.clone().find(|it| it.1.name == variable.name);
                    let source = before.and_then(|it| handovers.get(&it.2)).copied();
                    handovers.extend(source.map(|it| (own, it)));
                }
            }
            reader.advance()?;
        }
        Ok(handovers.get(&pointer).copied())
    }
}

fn address(value: &Value) -> Option<u64> {
    match value {
        Value::Address(number) => Some(*number),
        _ => None,
    }
}
