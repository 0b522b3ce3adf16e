//! Finds the values that a statement works from.

use whybroke_schemas::points::{PointKind, Role, ValueKind};
use whybroke_schemas::trace::dependences::{Dependence, Operation};

use crate::graph::{Event, STATEMENT_SIZE, Vertex};

impl<'r> Vertex<'r> {
    /// The values that its statement has read for it, each with how: as data, as the index or the pointer
    /// of a read, or as that of a write. A string that it writes through is about to be replaced.
    pub(super) fn reads(self) -> Vec<(Vertex<'r>, Dependence)> {
        let call = self.statement().entry();
        let (mut reads, mut open) = (Vec::new(), vec![(self, Dependence::Data)]);
        for _ in 0..STATEMENT_SIZE {
            let Some((effect, way)) = open.pop() else { break };
            for (kind, input) in effect.inputs().filter(|(_, input)| input.entry() == call) {
                let is_earlier = kind == Dependence::Omitted
                    || kind == Dependence::Data && effect.is(Role::Read);
                let (way, is_target) = (way.max(kind), way.max(kind) == Dependence::Target);
                let is_text =
                    input.cell().is_some_and(|cell| cell.variable().kind == ValueKind::Text);
                match (input.role(), input.operation) {
                    _ if is_earlier => continue,
                    (Some(Role::Read), _) => {
                        reads.extend((!is_target || !is_text).then_some((input, way)))
                    }
                    (Some(Role::Result), _) if !is_target => reads.push((input, way)),
                    (Some(Role::Test), _) | (_, Operation::Temporary) => {}
                    (_, Operation::Summary { .. }) if input.event == self.event => {}
                    (_, Operation::Store) if effect.is_entry() => {}
                    _ => continue,
                }
                open.push((input, way));
            }
        }
        reads
    }

    /// Those that are shown beside it, in order: its reads, or the arguments of its call.
    pub(crate) fn operands(self) -> Vec<Vertex<'r>> {
        let entry =
            self.following().next().filter(|own| own.is_entry() && own.vertices().next().is_some());
        let mut operands = match (self.operation, entry) {
            (Operation::Value { .. }, _) if self.point().kind == PointKind::Returned => {
                self.sources()
            }
            (Operation::Value { .. }, _) if self.is_entry() => self.vertices().collect(),
            (Operation::Call, Some(entry)) => entry.vertices().collect(),
            _ if self.cell().is_none() && self.is_call() => self.arguments(),
            _ => {
                let reads = self.reads().into_iter().map(|(read, _)| read);
                let sources = |read: Vertex<'r>| {
                    if read.is(Role::Result) { read.sources() } else { Vec::new() }
                };
                reads.flat_map(|read| sources(read).into_iter().chain([read])).collect()
            }
        };
        operands.sort_unstable_by_key(|operand| operand.cell());
        operands.dedup();
        operands
    }

    /// The arguments of a result's call. What a call reads only a part of is not shown beside its result.
    fn sources(self) -> Vec<Vertex<'r>> {
        let call = self.earlier().next().filter(|call| call.is_call());
        let call = call.filter(|call| call.extent().is_none_or(|extent| extent == u8::MAX));
        call.map_or(Vec::new(), Event::arguments)
    }
}

impl<'r> Event<'r> {
    /// How much of its strings a library call reads, if it has a summary.
    pub(super) fn extent(self) -> Option<u8> {
        self.call_vertices().find_map(|own| match own.operation {
            Operation::Summary { extent } => Some(extent),
            _ => None,
        })
    }

    /// What the statement has read just before a call, less the pointers that the call writes through.
    fn arguments(self) -> Vec<Vertex<'r>> {
        let is_own = |own: &Event| {
            own.point().line == self.point().line
                && !own.is_call()
                && own.cells().all(|cell| cell.role() != Role::Test)
        };
        let targets =
            Vec::from_iter(self.call_vertices().flat_map(|own| own.inputs_of(Dependence::Target)));
        let values = self.earlier().take(2).take_while(is_own).flat_map(Event::vertices);
        values
            .filter(|own| (own.is(Role::Read) || own.is(Role::Result)) && !targets.contains(own))
            .collect()
    }

    /// The first vertices of a library call.
    fn call_vertices(self) -> impl Iterator<Item = Vertex<'r>> {
        self.vertices_from()
            .take(STATEMENT_SIZE)
            .take_while(move |own| self.is_call() && own.event == self)
    }
}
