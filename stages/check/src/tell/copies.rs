//! Follows the operands of a statement back, past plain copies, to where they were computed.

use whybroke_schemas::facts::Link;
use whybroke_schemas::points::{PointKind, Role, Value};
use whybroke_schemas::trace::dependences::{Dependence, Operation};

use super::teller::Teller;
use crate::runs::Handle;
use crate::slice::{Part, STATEMENT_SIZE, Vertex, link_of};

/// The most nodes of one library call that are searched.
const LIBRARY_LIMIT: usize = 1000;

impl Teller<'_> {
    /// The values that a member's statement reads. A pointer that only leads to one, or that is written
    /// through, is no operand.
    pub(super) fn operands(&mut self, member: usize) -> Vec<usize> {
        let (runs, start) = (self.runs, self.vertex(member).clone());
        let (side, mut found) = (start.side(), Vec::new());
        let call = runs.entry(side, runs.statement(side, start.position()));
        let mut open = vec![(start, Link::Data)];
        for _ in 0..STATEMENT_SIZE {
            let Some((effect, way)) = open.pop() else { break };
            let is_read = runs.role(&effect) == Some(Role::Read);
            let is_own = |&&(kind, _): &&(Dependence, _)| {
                kind == Dependence::Address || kind == Dependence::Data && !is_read
            };
            for &(kind, id) in effect.node.inputs.iter().filter(is_own) {
                let input = runs.vertex(Handle { side, id });
                let Some(input) = input.filter(|own| runs.entry(side, own.position()) == call)
                else {
                    continue;
                };
                let link = way.max(runs.link(&input, Some(&effect), link_of(kind)));
                let is_base = kind != Dependence::Data
                    && matches!(self.value(&input), Some(Value::Address(_) | Value::Symbol(_)));
                match runs.role(&input) {
                    Some(Role::Read | Role::Result) if !is_base => {
                        found.push((input.clone(), link))
                    }
                    None | Some(Role::Test) if input.node.operation != Operation::Opaque => {}
                    _ => continue,
                }
                open.push((input, link));
            }
        }
        found
            .into_iter()
            .map(|(input, link)| self.route.add(runs, Some(member), input, link, Part::Inner))
            .collect()
    }

    /// The statement that has computed a value, or has stored it for later calls. A constant or an input
    /// that is only handed on has no origin: that would tell no more than the value itself.
    pub(super) fn origin(&mut self, value: usize) -> Option<usize> {
        let (runs, copies) = (self.runs, self.copies(value));
        let is_stored = |pair: &&[usize]| {
            let [reader, write] = [pair[0], pair[1]].map(|own| self.vertex(own));
            runs.role(write) == Some(Role::Write) && self.call_of(write) != self.call_of(reader)
        };
        let store = copies.windows(2).find(is_stored).map(|pair| pair[1]);
        let last = self.vertex(*copies.last()?);
        let is_computed = last.inputs(Dependence::Data).next().is_some()
            && (last.node.operation == Operation::Temporary
                || self.is_statement(last) && last.cell().is_some());
        // An address is computed by the allocator, which is never to blame.
        let is_address = |&own: &usize| {
            matches!(self.value(self.vertex(own)), Some(Value::Address(_) | Value::Text(_)))
        };
        let is_making = |own: &usize| {
            self.is_statement(self.vertex(*own)) && self.vertex(*own).cell().is_some()
        };
        let making = copies[1..].iter().rev().copied().find(is_making);
        // Which `return` has given a constant, and who has made a null pointer, is worth knowing.
        let is_choice = |&own: &usize| {
            let (vertex, value) = (self.vertex(own), self.value(self.vertex(own)));
            let point = runs.point(vertex.side(), vertex.position());
            store.is_none()
                && (value == Some(&Value::Null)
                    || point.is_some_and(|own| own.kind == PointKind::Exit))
        };
        let made = making.filter(|own| is_computed || is_choice(own));
        let is_input = !self.is_constant(last) && runs.role(last) != Some(Role::Result);
        let state = store.filter(|_| !is_input);
        store.filter(is_address).or(made).or(state).or_else(|| self.library_write(&copies))
    }

    /// If these copies come out of a library, as a container's size does: the last call that has
    /// written what the library has read for that, unless it belongs to the same call of the project's.
    pub(super) fn library_write(&mut self, copies: &[usize]) -> Option<usize> {
        let runs = self.runs;
        let is_in_library = |own: &Vertex| {
            let point = runs.point(own.side(), own.position());
            point.is_some_and(|own| matches!(own.kind, PointKind::LibraryCall(_)))
        };
        let &result = copies.iter().find(|&&own| is_in_library(self.vertex(own)))?;
        // A function such as `memcpy` only hands bytes on.
        runs.extent(self.vertex(result).side(), self.vertex(result).position())
            .is_none()
            .then_some(())?;
        let reader = self.vertex(result);
        let is_inner = |own: &Vertex| own.position() == reader.position();
        let causes =
            runs.ancestry([reader.handle], is_inner).take(LIBRARY_LIMIT).map(|(own, _)| own);
        let writes = causes.filter(|own| {
            !is_inner(own) && is_in_library(own) && own.node.operation == Operation::Store
        });
        let write = writes.max_by_key(|own| own.handle)?;
        (self.call_of(&write) != self.call_of(reader))
            .then(|| self.route.add(runs, Some(result), write, Link::Library, Part::Inner))
    }

    /// A member, and then each vertex that its value is a plain copy of.
    pub(super) fn copies(&mut self, start: usize) -> Vec<usize> {
        let (runs, mut copies) = (self.runs, vec![start]);
        let mut made = None;
        while let Some(&last) = copies.last().filter(|_| copies.len() < STATEMENT_SIZE) {
            let (vertex, role) = (self.vertex(last), runs.role(self.vertex(last)));
            let is_load =
                matches!(role, Some(Role::Read | Role::Result)) && !self.is_statement(vertex);
            made = if is_load { None } else { self.value(vertex).cloned().or(made) };
            let inputs = Vec::from_iter(vertex.inputs(Dependence::Data));
            let source = inputs.iter().max().filter(|_| is_load || inputs.len() == 1);
            let Some(source) = source.and_then(|&own| runs.vertex(own)) else { break };
            let is_computed = match source.node.operation {
                Operation::Opaque => true,
                // A summary of `memcpy` copies, and one of `strlen` does not.
                Operation::Summary { .. } => role == Some(Role::Result),
                _ => made
                    .as_ref()
                    .zip(self.value(&source))
                    .is_some_and(|(own, other)| !is_copy(own, other)),
            };
            if is_computed || [role, runs.role(&source)].contains(&Some(Role::Test)) {
                break;
            }
            copies.push(self.route.add(runs, Some(last), source, Link::Data, Part::Inner));
        }
        copies
    }

    pub(super) fn value(&self, vertex: &Vertex) -> Option<&Value> {
        self.values.value(vertex.side(), vertex.cell()?)
    }
}

/// A pointer may be recorded as a string on one side of a cast, and as an address on the other.
fn is_copy(made: &Value, source: &Value) -> bool {
    match (made, source) {
        (Value::Integer(made), Value::Integer(source)) => *made as u32 == *source as u32,
        (Value::Text(_), Value::Address(_) | Value::Symbol(_))
        | (Value::Address(_) | Value::Symbol(_), Value::Text(_)) => true,
        _ => made == source,
    }
}
