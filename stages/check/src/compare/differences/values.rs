//! Finds the cause of a value that differs at an event that both runs have.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::points::{Point, PointKind, RETURN, Role, Value, ValueKind, Variable};
use whybroke_schemas::trace::StreamReader;

use super::{Cause, Differences};
use crate::compare::{Kind, Node};
use crate::names::{holds_word, last_word};

/// How many copies of a value are followed back.
const COPY_LIMIT: usize = 16;

impl Differences<'_> {
    pub(super) fn value(
        &mut self,
        readers: &Sides<StreamReader>,
        variable: Sides<u16>,
        is_plain: bool,
    ) {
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
        let holder = (depth - usize::from(point.kind == PointKind::Entry)).checked_sub(1);
        let is_rooted = self.matching.is_changed(key)
            || (own.role != Role::Read
                && holder.is_some_and(|it| self.frames[it].is_just_changed()));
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
        let is_noise = is_noise || self.stems_from_noise(point, own, depth, cause, values);
        let is_plain = is_plain && !is_noise;
        let may_spread = is_noise && own.kind == ValueKind::Integer;
        if !is_plain && !may_spread && cause.is_none() && !self.matching.is_changed(key) {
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

    /// The difference behind the better supported of two writes, or else behind the later.
    pub(super) fn writer(&self, origins: Sides<Option<u32>>, values: Sides<u32>) -> Option<Cause> {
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

    /// A few bits of an address's hash may well repeat in a second run, and mean no more for that.
    fn stems_from_noise(
        &self,
        point: &Point,
        own: &Variable,
        depth: usize,
        cause: Option<u32>,
        values: Sides<u32>,
    ) -> bool {
        let node = |index: u32| &self.graph.nodes[index as usize];
        let is_noisy_number = |it: &Node| match it.kind {
            Kind::Value { variable, is_plain: false, .. } if it.is_noise => {
                let variables = &self.points.bad.points[it.point as usize].variables;
                variables[usize::from(variable.bad)].kind == ValueKind::Integer
            }
            _ => false,
        };
        let inputs = || self.statement(depth, point.line).map(node);
        match own.role {
            Role::Write => inputs().any(is_noisy_number) && !inputs().any(Node::is_plain),
            _ => {
                cause.map(node).is_some_and(|it| is_noisy_number(it) && it.values() == Some(values))
            }
        }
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
}

/// How many characters two strings have in common at their start.
fn common_start(values: Sides<&Value>) -> u8 {
    let (Value::Text(bad), Value::Text(good)) = (values.bad, values.good) else { return 0 };
    bad.iter().zip(good.iter()).take_while(|(a, b)| a == b).count() as u8
}
