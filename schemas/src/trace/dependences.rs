//! The dynamic dependence graph of one run. `docs/artifacts.md` gives the format.
//!
//! A node is a recorded value, or an unnamed step on the way from one to the next. Nodes are
//! numbered from 1 across all streams, and each depends only on earlier ones.

use super::events::{number, put};

pub type NodeId = u32;
/// Stands for no node.
pub const NONE: NodeId = 0;

/// The reader decodes from the start of a chunk of so many nodes.
const CHUNK: usize = 16;
/// The parts of a node's first byte. Its lowest three bits are its operation.
const MOVED: u8 = 1 << 3;
const NEW_CONTROL: u8 = 1 << 4;
const COUNT_SHIFT: u8 = 5;
const MANY: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// One of its event's variables.
    Value {
        variable: u16,
        is_unwritten: bool,
    },
    /// A constant, a computation or a load that has no name.
    Temporary,
    Store,
    /// A branch whose test was not recorded, such as that of a `switch`.
    Branch,
    /// Controls all that the callee does.
    Call,
    /// What a library call has made, by its summary. It has read at most so many characters of a string.
    Summary {
        extent: u8,
    },
    /// What a library call without a summary, or a program that is not traced, has made.
    Opaque,
    /// A `longjmp` or a throw.
    Jump,
}

/// Why a node depends on another. Control has a field of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dependence {
    Data,
    /// The other chose what was read.
    Address,
    /// The other chose where it was written.
    Target,
    /// The other is a branch that went past a write of this variable.
    Omitted,
}

/// A stream's number, and the index of an event in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub stream: u32,
    pub event: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub operation: Operation,
    pub position: Position,
    /// The branch or the call that made it run.
    pub control: NodeId,
    pub inputs: Vec<(Dependence, NodeId)>,
}

#[derive(Default)]
pub struct GraphWriter {
    pub(super) bytes: Vec<u8>,
    last: Context,
}

/// What a node has unless it says otherwise: the fields of the one before.
#[derive(Clone, Copy, Default)]
struct Context {
    id: NodeId,
    position: Position,
    control: NodeId,
}

impl GraphWriter {
    /// The number of the latest node.
    pub fn latest(&self) -> NodeId {
        self.last.id
    }

    #[inline]
    pub fn add(
        &mut self,
        operation: Operation,
        position: Position,
        control: NodeId,
        inputs: &[(Dependence, NodeId)],
    ) -> NodeId {
        let (out, last) = (&mut self.bytes, self.last);
        let id = last.id + 1;
        let code = match operation {
            Operation::Value { .. } => 0,
            Operation::Temporary => 1,
            Operation::Store => 2,
            Operation::Branch => 3,
            Operation::Call => 4,
            Operation::Summary { .. } => 5,
            Operation::Opaque => 6,
            Operation::Jump => 7,
        };
        let (has_moved, has_new_control) = (position != last.position, control != last.control);
        let flags = (MOVED * u8::from(has_moved)) | (NEW_CONTROL * u8::from(has_new_control));
        out.push(code | flags | (inputs.len().min(MANY) as u8) << COUNT_SHIFT);
        match operation {
            Operation::Value { variable, is_unwritten } => {
                put(out, u64::from(variable) << 1 | u64::from(is_unwritten))
            }
            Operation::Summary { extent } => out.push(extent),
            _ => {}
        }
        if position.stream == last.position.stream && position.event > last.position.event {
            put(out, u64::from(position.event - last.position.event) << 1);
        } else if has_moved {
            put(out, u64::from(position.stream) << 1 | 1);
            put(out, position.event.into());
        }
        if has_new_control {
            put(out, (id - control).into());
        }
        if inputs.len() >= MANY {
            put(out, inputs.len() as u64);
        }
        inputs.iter().for_each(|&(kind, other)| put(out, u64::from(id - other) << 2 | kind as u64));
        self.last = Context { id, position, control };
        id
    }

    pub fn into_graph(self, streams: usize) -> Option<Graph> {
        Graph::new(self.bytes, streams)
    }
}

/// Stays encoded, in about five bytes a node.
pub struct Graph {
    bytes: Vec<u8>,
    /// Where each chunk starts.
    chunks: Vec<(usize, Context)>,
    /// For each stream, the chunks that hold its values, each with the event of the first.
    values: Vec<Vec<(u32, u32)>>,
    latest: NodeId,
}

impl Graph {
    /// `None` if the bytes are damaged.
    pub(super) fn new(bytes: Vec<u8>, streams: usize) -> Option<Graph> {
        let (mut chunks, mut values) = (Vec::new(), vec![Vec::<(u32, u32)>::new(); streams]);
        let mut cursor = Cursor::new(&bytes, Context::default());
        while !cursor.rest.is_empty() {
            if (cursor.last.id as usize).is_multiple_of(CHUNK) {
                chunks.push((bytes.len() - cursor.rest.len(), cursor.last));
            }
            let (operation, chunk) = (cursor.advance()?, chunks.len() as u32 - 1);
            let own = values.get_mut(cursor.last.position.stream as usize)?;
            if matches!(operation, Operation::Value { .. })
                && own.last().is_none_or(|it| it.1 != chunk)
            {
                own.push((cursor.last.position.event, chunk));
            }
        }
        let latest = cursor.last.id;
        Some(Graph { bytes, chunks, values, latest })
    }

    pub fn node(&self, id: NodeId) -> Option<Node> {
        self.nodes_from(id).next().map(|it| it.1)
    }

    pub fn nodes_from(&self, first: NodeId) -> impl Iterator<Item = (NodeId, Node)> {
        let chunk = self
            .chunks
            .get((first as usize).wrapping_sub(1) / CHUNK)
            .filter(|_| first <= self.latest);
        let mut cursor = chunk.map(|&(start, context)| Cursor::new(&self.bytes[start..], context));
        std::iter::from_fn(move || {
            let cursor = cursor.as_mut()?;
            let mut operation = cursor.advance()?;
            while cursor.last.id < first {
                operation = cursor.advance()?;
            }
            let Context { id, position, control } = cursor.last;
            Some((id, Node { operation, position, control, inputs: cursor.inputs.clone() }))
        })
    }

    /// The node of each value of an event that has one, with its variable.
    pub fn values_at(&self, position: Position) -> Vec<(u16, NodeId)> {
        let own = self.values.get(position.stream as usize).map_or(&[][..], Vec::as_slice);
        let first = own.partition_point(|it| it.0 < position.event).saturating_sub(1);
        let mut found = Vec::new();
        for &(_, chunk) in own[first..].iter().take_while(|it| it.0 <= position.event) {
            let (start, context) = self.chunks[chunk as usize];
            let mut cursor = Cursor::new(&self.bytes[start..], context);
            for _ in 0..CHUNK {
                if let Some(Operation::Value { variable, .. }) = cursor.advance()
                    && cursor.last.position == position
                {
                    found.push((variable, cursor.last.id));
                }
            }
        }
        found
    }
}

struct Cursor<'c> {
    rest: &'c [u8],
    last: Context,
    inputs: Vec<(Dependence, NodeId)>,
}

impl<'c> Cursor<'c> {
    fn new(rest: &'c [u8], last: Context) -> Cursor<'c> {
        Cursor { rest, last, inputs: Vec::new() }
    }

    #[inline]
    fn advance(&mut self) -> Option<Operation> {
        use Dependence::{Address, Data, Omitted, Target};
        use Operation::{Branch, Call, Jump, Opaque, Store, Summary, Temporary};
        let Cursor { rest, last, inputs } = self;
        let (head, id) = (*rest.split_off_first()?, last.id.checked_add(1)?);
        let earlier =
            |distance: u64| id.checked_sub(u32::try_from(distance).ok().filter(|&it| it > 0)?);
        let operation = match usize::from(head & 7) {
            0 => number(rest).map(|it| Operation::Value {
                variable: (it >> 1) as u16,
                is_unwritten: it & 1 == 1,
            })?,
            1 => Temporary,
            2 => Store,
            3 => Branch,
            4 => Call,
            5 => Summary { extent: *rest.split_off_first()? },
            6 => Opaque,
            _ => Jump,
        };
        if head & MOVED != 0 {
            let step = number(rest)?;
            last.position = match (step & 1, (step >> 1) as u32) {
                (0, events) => {
                    Position { event: last.position.event.checked_add(events)?, ..last.position }
                }
                (_, stream) => Position { stream, event: number(rest)? as u32 },
            };
        }
        if head & NEW_CONTROL != 0 {
            last.control = earlier(number(rest)?)?;
        }
        let count = usize::from(head >> COUNT_SHIFT);
        inputs.clear();
        for _ in 0..if count == MANY { number(rest)? } else { count as u64 } {
            let input = number(rest)?;
            inputs
                .push(([Data, Address, Target, Omitted][input as usize & 3], earlier(input >> 2)?));
        }
        last.id = id;
        Some(operation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_come_back_as_they_were_and_damage_never_panics() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut writer, mut nodes, mut events) = (GraphWriter::default(), Vec::new(), [0; 2]);
        for id in 1..2000 {
            let stream = random.usize(..9) / 8;
            events[stream] += random.u32(..3);
            let value = Operation::Value { variable: id as u16, is_unwritten: random.bool() };
            let input = |_| {
                (random.choice([Dependence::Data, Dependence::Omitted]).unwrap(), random.u32(..id))
            };
            let node = Node {
                inputs: (0..id % 11).map(input).collect(),
                operation: random.choice([value, Operation::Temporary, Operation::Jump]).unwrap(),
                position: Position { stream: stream as u32, event: events[stream] },
                control: random.u32(..id) / 50,
            };
            assert_eq!(writer.add(node.operation, node.position, node.control, &node.inputs), id);
            nodes.push(node);
        }
        let graph = Graph::new(writer.bytes.clone(), 2).unwrap();
        for (id, node) in (1..).zip(&nodes) {
            assert_eq!(graph.node(id).as_ref(), Some(node));
            let is_value = matches!(node.operation, Operation::Value { .. });
            assert_eq!(graph.values_at(node.position).contains(&(id as u16, id)), is_value);
        }
        assert_eq!([graph.node(NONE), graph.node(2000)], [None, None]);
        for _ in 0..200 {
            let mut damaged = writer.bytes.clone();
            damaged[random.usize(..writer.bytes.len())] = random.u8(..);
            Graph::new(damaged, 2).map(|it| it.nodes_from(1).count());
        }
    }
}
