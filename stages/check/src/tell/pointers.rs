//! Says where a pointer leads: into which variable or block, and how far.

use whybroke_schemas::Bytes;
use whybroke_schemas::facts::{Home, Pointee};
use whybroke_schemas::points::{Role, Value};
use whybroke_schemas::trace::dependences::NONE;
use whybroke_schemas::trace::objects::Object;

use crate::graph::{Cell, Vertex};

impl Cell<'_> {
    /// `None` if nothing is known of its place or its bytes.
    pub(super) fn pointee(self, address: u64) -> Option<Pointee> {
        // The bytes behind a pointer that is written are the next variable, which the line does not use.
        let next = self.event.cells().nth(usize::from(self.index) + 1);
        let next =
            next.filter(|next| self.role() == Role::Write && next.role() == Role::Unmentioned);
        let bytes = match next.and_then(Cell::value) {
            Some(Value::Text(bytes)) if !bytes.is_empty() => {
                // Text ends at a run of zeros, and what follows belongs to something else.
                let end = memchr::memmem::find(&bytes, &[0, 0]).map_or(bytes.len(), |at| at + 1);
                Some(Bytes(bytes[..end].to_vec()))
            }
            _ => None,
        };
        let home = self.vertex().and_then(|pointer| home(pointer, address));
        let (home, offset) = home.or(bytes.as_ref().map(|_| (Home::Unknown, 0)))?;
        Some(Pointee { home, offset, bytes })
    }
}

/// With the offset into it.
fn home(pointer: Vertex, address: u64) -> Option<(Home, u64)> {
    let (runs, side, stream) = (pointer.runs, pointer.side, pointer.position.stream);
    let (objects, effects) = (&runs.objects[side], &runs.effects[side]);
    let process = |stream: u32| effects.processes.get(stream as usize);
    // A pointer may stand just past the end of its block.
    let holds = |own: &&Object| {
        address.wrapping_sub(own.address) < own.size.saturating_add(own.variable.is_none().into())
            && (own.stream == stream
                || pointer.window().is_none() && process(own.stream) == process(stream))
    };
    let object =
        objects[..objects.partition_point(|own| own.since < pointer.id)].iter().rfind(holds)?;
    let home = match &object.variable {
        Some(name) => Home::Variable(Some(name.to_string()).filter(|name| !name.is_empty())?),
        None => {
            // A block must be live, since a library may have been given its memory unseen. The node of
            // its size is that of its pointer, or comes just before it.
            let earlier = effects.tenures.partition_point(|own| own.acquisition <= object.since);
            effects.tenures[..earlier]
                .last()
                .filter(|own| own.release == NONE || own.release > pointer.id)?;
            // A template of the standard library allocates within the project's latest event.
            let call = runs.vertex(side, object.since).filter(|call| call.is_call())?;
            Home::Block { allocation: call.moment()?, place: call.place()? }
        }
    };
    Some((home, address - object.address))
}
