//! Says where a pointer leads: into which variable or block, and how far.

use whybroke_schemas::Bytes;
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::{Home, Pointee};
use whybroke_schemas::points::{Role, Value};
use whybroke_schemas::trace::dependences::{NONE, NodeId};
use whybroke_schemas::trace::objects::Object;

use super::values::{Cell, Values};
use crate::runs::{Handle, Runs};

impl Values<'_> {
    /// `None` if nothing is known of its place or its bytes.
    pub(super) fn pointee(&self, side: Side, cell: Cell, address: u64) -> Option<Pointee> {
        let variables = &self.runs.point(side, cell.0)?.variables;
        // The bytes behind a pointer that is written are the next variable, which the line does not use.
        let (own, next) = (usize::from(cell.1), usize::from(cell.1) + 1);
        let bytes = match (variables[own].role, self.event(side, cell.0).get(next)) {
            (Role::Write, Some(Value::Text(bytes)))
                if variables[next].role == Role::Unmentioned && !bytes.is_empty() =>
            {
                // Text ends at a run of zeros, and what follows belongs to something else.
                let end = memchr::memmem::find(bytes, &[0, 0]).map_or(bytes.len(), |at| at + 1);
                Some(Bytes(bytes[..end].to_vec()))
            }
            _ => None,
        };
        let unknown = bytes.as_ref().map(|_| (Home::Unknown, 0));
        let (home, offset) = self.runs.home(side, cell, address).or(unknown)?;
        Some(Pointee { home, offset, bytes })
    }
}

impl Runs<'_> {
    /// With the offset into it.
    fn home(&self, side: Side, cell: Cell, address: u64) -> Option<(Home, u64)> {
        let object = self.object_at(side, cell, address)?;
        let home = match &object.variable {
            Some(name) => Home::Variable(Some(name.to_string()).filter(|it| !it.is_empty())?),
            None => {
                let call = self.node(Handle { side, id: object.since })?.position;
                // A template of the standard library allocates within the project's latest event.
                self.point(side, call).filter(|it| it.kind.is_call())?;
                Home::Block { allocation: self.moment(side, call)?, place: self.place(side, call)? }
            }
        };
        Some((home, address - object.address))
    }

    /// A block must be live, since a library may have been given its memory unseen.
    fn object_at(&self, side: Side, cell: Cell, address: u64) -> Option<&Object> {
        let (now, stream) = (self.value_node(side, cell)?.id, cell.0.stream);
        let (all, processes) = (&self.objects[side], &self.effects[side].processes);
        let is_own = |object: &Object| match self.traced[side].run().window(stream) {
            Some(_) => object.stream == stream,
            None => processes.get(object.stream as usize) == processes.get(stream as usize),
        };
        // A pointer may stand just past the end of its block.
        let holds = |it: &&Object| {
            address.wrapping_sub(it.address) < it.size.saturating_add(it.variable.is_none().into())
                && is_own(it)
        };
        let latest = all[..all.partition_point(|it| it.since < now)].iter().rfind(holds)?;
        (latest.variable.is_some() || self.is_live(side, latest.since, now)).then_some(latest)
    }

    /// The node of a block's size is that of its pointer, or comes just before it.
    fn is_live(&self, side: Side, allocation: NodeId, now: NodeId) -> bool {
        let tenures = &self.effects[side].tenures;
        let own = tenures[..tenures.partition_point(|it| it.acquisition <= allocation)].last();
        own.is_some_and(|it| it.release == NONE || it.release > now)
    }
}
