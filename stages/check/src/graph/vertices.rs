//! A node of either run's dependences, and how it compares with the other run.

use std::collections::VecDeque;
use std::mem::{Discriminant, discriminant};
use std::ops::Deref;

use rustc_hash::FxHashSet;
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::Link;
use whybroke_schemas::points::{Role, Value};
use whybroke_schemas::spellings::{Clause, Guard};
use whybroke_schemas::trace::dependences::{Dependence, NONE, Node, NodeId, Operation};
use whybroke_schemas::trace::effects::Channel;

use super::{Cell, Event, STATEMENT_SIZE};
use crate::compare::Contrast;
use crate::runs::Runs;

/// How many nodes after a value are searched for those of a later event.
const NODE_REACH: usize = 4096;

/// Those of a run are ordered by their time.
#[derive(Clone, Copy)]
pub(crate) struct Vertex<'r> {
    pub event: Event<'r>,
    pub id: NodeId,
    pub operation: Operation,
    control: NodeId,
}

super::keyed!(Vertex);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Standing {
    Agrees,
    Differs(Contrast),
    /// Both runs have its event, but it has no value to compare.
    Unnamed,
    /// The other run lacks its event, or its variable.
    Alone,
}

/// The same for two vertices that stand for each other. Operands without a name stand for no other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Identity<'r> {
    Value(Cell<'r>),
    Operation(Event<'r>, Discriminant<Operation>),
    Operand(Vertex<'r>),
}

impl<'r> Runs<'r> {
    pub(crate) fn vertex(&'r self, side: Side, id: NodeId) -> Option<Vertex<'r>> {
        self.vertex_of(side, id, &self.graphs[side].node(id)?)
    }

    /// What one window has from before the other begins counts as not recorded.
    fn vertex_of(&'r self, side: Side, id: NodeId, node: &Node) -> Option<Vertex<'r>> {
        let Node { position, operation, control, .. } = *node;
        let start = self.meetings[side].get(&position.stream).copied().unwrap_or(0);
        let event = self.event(side, position).filter(|_| position.event >= start)?;
        Some(Vertex { event, id, operation, control })
    }
}

impl<'r> Event<'r> {
    /// Those of its values, in the order in which its line uses them.
    pub(crate) fn vertices(self) -> impl DoubleEndedIterator<Item = Vertex<'r>> + Clone {
        let nodes = self.runs.graphs[self.side].values_at(self.position).into_iter();
        nodes.filter_map(move |(_, id)| self.runs.vertex(self.side, id))
    }

    /// Its vertices, also those without a name, and all that its run makes after them.
    pub(crate) fn vertices_from(self) -> impl Iterator<Item = Vertex<'r>> {
        let mut values = self.preceding().take(STATEMENT_SIZE).flat_map(|own| own.vertices().rev());
        let later = values.next().into_iter().flat_map(Vertex::successors).take(NODE_REACH);
        later.skip_while(move |own| own.position.stream != self.position.stream || own.event < self)
    }

    pub(crate) fn first_vertex(self) -> Option<Vertex<'r>> {
        self.vertices_from().next()
    }

    /// Stands for a line that has no node, such as a `break`.
    pub(crate) fn bare_vertex(self) -> Vertex<'r> {
        Vertex { event: self, id: NONE, operation: Operation::Branch, control: NONE }
    }
}

impl<'r> Deref for Vertex<'r> {
    type Target = Event<'r>;

    fn deref(&self) -> &Event<'r> {
        &self.event
    }
}

impl<'r> Vertex<'r> {
    fn key(self) -> (Side, NodeId, Event<'r>) {
        (self.side, self.id, self.event)
    }

    pub(crate) fn cell(self) -> Option<Cell<'r>> {
        let Operation::Value { variable, .. } = self.operation else { return None };
        Some(self.event.cell(variable))
    }

    pub(crate) fn role(self) -> Option<Role> {
        self.cell().map(Cell::role)
    }

    pub(crate) fn is(self, role: Role) -> bool {
        self.role() == Some(role)
    }

    pub(crate) fn clause(self) -> Option<&'r Clause> {
        self.cell()?.clause()
    }

    /// The `if` or the loop that it is a test of.
    pub(crate) fn guard(self) -> Option<&'r Guard> {
        self.clause()?.guard.as_ref()
    }

    pub(crate) fn value(self) -> Option<Value> {
        self.cell()?.value()
    }

    pub(crate) fn is_unwritten(self) -> bool {
        matches!(self.operation, Operation::Value { is_unwritten: true, .. })
    }

    /// Whether it is the work of a program that the project has started.
    pub(crate) fn is_started(self) -> bool {
        let mut execs =
            self.runs.effects[self.side].outputs.iter().filter_map(|own| match own.channel {
                Channel::Command(exec) => self.runs.vertex(self.side, exec),
                Channel::Descriptor(_) => None,
            });
        self.operation == Operation::Opaque && execs.any(|exec| exec.event == self.event)
    }

    /// The vertices that its run makes next.
    pub(crate) fn successors(self) -> impl Iterator<Item = Vertex<'r>> {
        let Event { runs, side, .. } = self.event;
        let nodes = runs.graphs[side].nodes_from(self.id + 1);
        nodes.filter_map(move |(id, node)| runs.vertex_of(side, id, &node))
    }

    /// Also those that were not recorded.
    pub(crate) fn input_ids(self) -> Vec<(Dependence, NodeId)> {
        self.runs.graphs[self.side].node(self.id).map(|node| node.inputs).unwrap_or_default()
    }

    pub(crate) fn inputs(self) -> impl Iterator<Item = (Dependence, Vertex<'r>)> {
        let inputs = self.input_ids().into_iter();
        inputs.filter_map(move |(kind, id)| Some((kind, self.runs.vertex(self.side, id)?)))
    }

    pub(crate) fn inputs_of(self, kind: Dependence) -> impl Iterator<Item = Vertex<'r>> {
        self.inputs().filter_map(move |(own, input)| (own == kind).then_some(input))
    }

    /// What its value is made of. For a read, those are the last writes of its memory.
    pub(crate) fn data(self) -> impl Iterator<Item = Vertex<'r>> {
        self.inputs_of(Dependence::Data)
    }

    /// The branch or the call that has made it run.
    pub(crate) fn control(self) -> Option<Vertex<'r>> {
        self.runs.vertex(self.side, self.control)
    }

    /// Its control, the control of that, and so on.
    pub(crate) fn controls(self) -> impl Iterator<Item = Vertex<'r>> {
        std::iter::successors(self.control(), |inner| inner.control())
    }

    /// All its dependences within its own run.
    pub(crate) fn edges(self) -> impl Iterator<Item = (Vertex<'r>, Link)> {
        let inputs = self.inputs().map(|(kind, input)| (input, link_of(kind)));
        inputs.chain(self.control().map(|control| (control, Link::Control)))
    }

    /// The same value in the other run.
    pub(crate) fn partner(self) -> Option<Vertex<'r>> {
        self.cell()?.counterpart()?.vertex()
    }

    pub(crate) fn in_run(self, side: Side) -> Option<Vertex<'r>> {
        if self.side == side { Some(self) } else { self.partner() }
    }

    pub(crate) fn is_alone(self) -> bool {
        match self.cell() {
            Some(cell) => cell.counterpart().is_none(),
            None => self.id == NONE || !self.is_shared(),
        }
    }

    pub(crate) fn standing(self) -> Standing {
        let Some((cell, other)) = self.cell().and_then(|own| Some((own, own.counterpart()?)))
        else {
            let is_unnamed = self.cell().is_none() && !self.is_alone();
            return if is_unnamed { Standing::Unnamed } else { Standing::Alone };
        };
        // Memory that was never written has no value to compare.
        let is_other_unwritten = || other.vertex().map(Vertex::is_unwritten);
        match (self.is_unwritten(), cell.contrast()) {
            (true, _) if is_other_unwritten() != Some(false) => Standing::Agrees,
            (false, Some(contrast)) => Standing::Differs(contrast),
            (false, None) if is_other_unwritten() != Some(true) => Standing::Agrees,
            _ => Standing::Differs(Contrast::Plain),
        }
    }

    pub(crate) fn agrees(self) -> bool {
        self.standing() == Standing::Agrees
    }

    pub(crate) fn differs(self) -> bool {
        matches!(self.standing(), Standing::Differs(_))
    }

    /// Whether it differs, but also between two runs of one version.
    pub(crate) fn is_noise(self) -> bool {
        !self.is_unwritten() && self.cell().and_then(Cell::contrast) == Some(Contrast::Noise)
    }

    pub(crate) fn identity(self) -> Identity<'r> {
        match (self.cell(), self.operation) {
            (Some(cell), _) => Identity::Value(cell.in_each_run().bad.unwrap_or(cell)),
            (_, Operation::Temporary) => Identity::Operand(self),
            (_, other) => {
                Identity::Operation(self.in_each_run().bad.unwrap_or(*self), discriminant(&other))
            }
        }
    }

    /// The number of a vertex of the failing run at about its time.
    pub(crate) fn time(self) -> NodeId {
        let anchor = || {
            let last = self.failing_event()?;
            let earlier = [last].into_iter().chain(last.preceding()).take(STATEMENT_SIZE);
            earlier.flat_map(|event| event.vertices().rev()).next()
        };
        self.in_run(Side::Bad).filter(|own| own.id != NONE).or_else(anchor).map_or(NONE, |v| v.id)
    }

    /// Adds to the kind of its edge to an effect what that crosses.
    pub(crate) fn link_to(self, effect: Option<Vertex>, edge: Link) -> Link {
        let (runs, side, own) = (self.runs, self.side, self.position.stream);
        let stream = |effect: Vertex| match effect.side == side {
            true => Some(effect.position.stream),
            false => Some(runs.alignment(effect.side, effect.position.stream)?.0[side]),
        };
        let process = |stream: u32| runs.effects[side].processes.get(stream as usize);
        let thread = |stream: u32| runs.traced[side].run().streams.get(stream as usize);
        let is_omitted = |vertex: Vertex| !vertex.is_failing() && vertex.is_alone();
        let is_operand = self.is(Role::Read) || self.operation == Operation::Temporary;
        let crossing = match effect.and_then(stream).filter(|&other| thread(other) != thread(own)) {
            Some(other) if process(other) == process(own) => Link::Thread,
            Some(_) => Link::Process,
            None if self.is_started() => Link::Process,
            None if self.operation == Operation::Opaque => Link::Library,
            None if is_omitted(self) && !(is_operand && effect.is_some_and(is_omitted)) => {
                Link::Omitted
            }
            None => Link::Data,
        };
        crossing.max(edge)
    }
}

pub(crate) fn link_of(dependence: Dependence) -> Link {
    match dependence {
        Dependence::Data => Link::Data,
        Dependence::Address | Dependence::Target => Link::Address,
        Dependence::Omitted => Link::Omitted,
    }
}

/// The starts, and then all that they depend on in their run, nearest first, each with how. Only the
/// edges of vertices that `is_followed` count.
pub(crate) fn ancestry<'r>(
    starts: impl IntoIterator<Item = Vertex<'r>>,
    is_followed: impl Fn(Vertex<'r>) -> bool,
) -> impl Iterator<Item = (Vertex<'r>, Link)> {
    let mut reached = FxHashSet::default();
    let starts = starts.into_iter().filter(|start| reached.insert((start.side, start.id)));
    let mut open = VecDeque::from_iter(starts.map(|start| (start, Link::Data)));
    std::iter::from_fn(move || {
        let (effect, link) = open.pop_front()?;
        let edges = is_followed(effect).then(|| effect.edges()).into_iter().flatten();
        for (cause, edge) in edges.filter(|(cause, _)| reached.insert((cause.side, cause.id))) {
            open.push_back((cause, link.max(cause.link_to(Some(effect), edge))));
        }
        Some((effect, link))
    })
}
