//! Follows a value back, past plain copies, to where it was computed.

use std::iter::successors;

use whybroke_schemas::facts::Link;
use whybroke_schemas::points::{Role, Value};
use whybroke_schemas::trace::dependences::Operation;

use crate::graph::{STATEMENT_SIZE, ancestry};
use crate::slice::Member;

/// The most nodes of one library call that are searched.
const LIBRARY_LIMIT: usize = 1000;

impl<'r> Member<'r> {
    /// Itself, and then each vertex that its value is a plain copy of.
    pub(super) fn copies(&self) -> Vec<Member<'r>> {
        let mut made = None;
        let source = |last: &Member<'r>| {
            let is_load = (last.is(Role::Read) || last.is(Role::Result)) && !last.is_statement();
            made = if is_load { None } else { last.value().or(made.take()) };
            let source = last.data().max().filter(|_| is_load || last.data().count() == 1)?;
            let is_computed = match source.operation {
                Operation::Opaque => true,
                // A summary of `memcpy` copies, and one of `strlen` does not.
                Operation::Summary { .. } => last.is(Role::Result),
                _ => made
                    .as_ref()
                    .zip(source.value())
                    .is_some_and(|(own, other)| !is_copy(own, &other)),
            };
            let is_test = last.is(Role::Test) || source.is(Role::Test);
            (!is_computed && !is_test).then(|| last.cause(source, Link::Data))
        };
        successors(Some(self.clone()), source).take(STATEMENT_SIZE).collect()
    }

    /// The statement that has computed its value, or has stored it for later calls. A constant or an input
    /// that is only handed on has no origin: that would tell no more than the value itself.
    pub(super) fn origin(&self) -> Option<Member<'r>> {
        let copies = self.copies();
        let is_stored =
            |pair: &&[Member]| pair[1].is(Role::Write) && pair[1].call() != pair[0].call();
        let (store, last) =
            (copies.windows(2).find(is_stored).map(|pair| &pair[1]), copies.last()?);
        let is_making = |own: &&Member| own.cell().is_some() && own.is_statement();
        let is_computed = last.data().next().is_some()
            && (last.operation == Operation::Temporary || is_making(&last));
        // Which `return` has given a constant, and who has made a null pointer, is worth knowing.
        let is_choice =
            |own: &Member| store.is_none() && (own.value() == Some(Value::Null) || own.is_exit());
        let made = copies[1..].iter().rfind(is_making).filter(|own| is_computed || is_choice(own));
        // An address is computed by the allocator, which is never to blame.
        let address =
            store.filter(|own| matches!(own.value(), Some(Value::Address(_) | Value::Text(_))));
        let state = store.filter(|_| last.is_constant() || last.is(Role::Result));
        address.or(made).or(state).cloned().or_else(|| self.library_write())
    }

    /// If its value comes out of a library, as a container's size does: the last call that has
    /// written what the library has read for that, unless it belongs to the same call of the project's.
    pub(super) fn library_write(&self) -> Option<Member<'r>> {
        // A function such as `memcpy` only hands bytes on.
        let reader = self.copies().into_iter().find(|own| own.is_library_call());
        let reader = reader.filter(|own| own.extent().is_none())?;
        let causes = ancestry([reader.vertex], |own| own.event == reader.event).take(LIBRARY_LIMIT);
        let writes = causes.map(|(own, _)| own).filter(|own| {
            own.event != reader.event && own.is_library_call() && own.operation == Operation::Store
        });
        let write = writes.max().filter(|write| write.call() != reader.call())?;
        Some(reader.cause(write, Link::Library))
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
