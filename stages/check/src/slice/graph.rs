//! One graph of both runs. A vertex is a node of either, with how it compares with the other run. An
//! edge leads to a cause of that difference, so none leads on from a value on which the runs agree.
//!
//! A read's data edge leads to the last write of its memory cell in its own run. The way from a value
//! that differs forks into both runs, and so finds a stale write as it finds a missing one.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::{Discriminant, discriminant};

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::Link;
use whybroke_schemas::points::{PointKind, Role, ValueKind};
use whybroke_schemas::trace::dependences::{Dependence, NONE, Node, NodeId, Operation, Position};

use crate::compare::Contrast;
use crate::runs::{Handle, Runs, Standing};
use crate::tell::values::Cell;

/// The most nodes or events of one statement that are searched.
pub(crate) const STATEMENT_SIZE: usize = 64;
/// That a pointer differs though it seems to agree counts as so many assumptions: it is the last resort.
pub(super) const AGREEMENT: u32 = 1000;

#[derive(Clone)]
pub(crate) struct Vertex {
    pub handle: Handle,
    pub node: Node,
    pub standing: Standing,
}

/// The same for two vertices that stand for each other: the failing run's event, and a variable of it
/// or a kind of operation there. Operands without a name have their own nodes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Identity {
    Value(Side, Cell),
    Operation(Side, Position, Discriminant<Operation>),
    Operand(Handle),
}

pub(super) struct Edge {
    pub cause: Vertex,
    pub link: Link,
    /// 0 if it is sure to carry a difference. One through a library may not.
    pub assumptions: u32,
}

pub(super) struct Graph<'g> {
    pub runs: &'g Runs<'g>,
    /// Where [`Graph::climb`] has led from each branch.
    climbed: RefCell<FxHashMap<Handle, NodeId>>,
}

impl Vertex {
    /// Stands for a line that has no node, such as a `break`.
    pub(crate) fn bare(side: Side, position: Position) -> Vertex {
        let node =
            Node { operation: Operation::Branch, position, control: NONE, inputs: Vec::new() };
        Vertex { handle: Handle { side, id: NONE }, node, standing: Standing::Alone }
    }

    pub(crate) fn side(&self) -> Side {
        self.handle.side
    }

    pub(crate) fn position(&self) -> Position {
        self.node.position
    }

    pub(crate) fn cell(&self) -> Option<Cell> {
        let Operation::Value { variable, .. } = self.node.operation else { return None };
        Some((self.node.position, variable))
    }

    pub(crate) fn is_unwritten(&self) -> bool {
        matches!(self.node.operation, Operation::Value { is_unwritten: true, .. })
    }

    pub(crate) fn inputs(&self, kind: Dependence) -> impl Iterator<Item = Handle> {
        let own = self.node.inputs.iter().filter(move |(own, _)| *own == kind);
        own.map(|&(_, id)| Handle { id, ..self.handle })
    }

    /// All its dependences within its own run.
    pub(crate) fn edges(&self) -> impl Iterator<Item = (Handle, Link)> {
        let inputs = self
            .node
            .inputs
            .iter()
            .map(|&(kind, id)| (Handle { id, ..self.handle }, link_of(kind)));
        inputs.chain([(self.control(), Link::Control)])
    }

    pub(crate) fn control(&self) -> Handle {
        Handle { id: self.node.control, ..self.handle }
    }
}

pub(crate) fn link_of(dependence: Dependence) -> Link {
    match dependence {
        Dependence::Data => Link::Data,
        Dependence::Address | Dependence::Target => Link::Address,
        Dependence::Omitted => Link::Omitted,
    }
}

impl Runs<'_> {
    pub(crate) fn vertex(&self, handle: Handle) -> Option<Vertex> {
        let node = self.node(handle)?;
        Some(Vertex { handle, standing: self.mutual_standing(handle.side, &node), node })
    }

    /// The starts, and then all that they depend on in their run, nearest first, each with how. Only the
    /// edges of vertices that `is_followed` count.
    pub(crate) fn ancestry(
        &self,
        starts: impl IntoIterator<Item = Handle>,
        is_followed: impl Fn(&Vertex) -> bool,
    ) -> impl Iterator<Item = (Vertex, Link)> {
        let mut reached = FxHashSet::default();
        let starts = starts.into_iter().filter(|&own| reached.insert(own));
        let mut open =
            VecDeque::from_iter(starts.filter_map(|own| Some((self.vertex(own)?, Link::Data))));
        std::iter::from_fn(move || {
            let (effect, link) = open.pop_front()?;
            let edges =
                effect.edges().filter(|&(cause, _)| is_followed(&effect) && reached.insert(cause));
            for (cause, edge) in edges.filter_map(|(cause, edge)| Some((self.vertex(cause)?, edge)))
            {
                let link = link.max(self.link(&cause, Some(&effect), edge));
                open.push_back((cause, link));
            }
            Some((effect, link))
        })
    }

    pub(crate) fn identity(&self, vertex: &Vertex) -> Identity {
        let (side, position, operation) = (vertex.side(), vertex.position(), vertex.node.operation);
        match operation {
            Operation::Value { variable, .. } => match self.paired(side, position, variable) {
                Some(both) => Identity::Value(Side::Bad, both.bad),
                None => Identity::Value(side, (position, variable)),
            },
            Operation::Temporary => Identity::Operand(vertex.handle),
            _ => match self.aligned(side, position) {
                Some(both) => Identity::Operation(Side::Bad, both.bad, discriminant(&operation)),
                None => Identity::Operation(side, position, discriminant(&operation)),
            },
        }
    }

    pub(crate) fn role(&self, vertex: &Vertex) -> Option<Role> {
        self.variable(vertex.side(), &vertex.node).map(|variable| variable.role)
    }

    /// Two pointers may agree only because each is new.
    pub(super) fn may_differ(&self, vertex: &Vertex) -> bool {
        let kind = self.variable(vertex.side(), &vertex.node).map(|variable| variable.kind);
        vertex.standing != Standing::Agrees
            || matches!(kind, Some(ValueKind::Pointer | ValueKind::Text))
    }
}

impl<'g> Graph<'g> {
    pub(super) fn new(runs: &'g Runs) -> Graph<'g> {
        Graph { runs, climbed: RefCell::default() }
    }

    pub(super) fn causes(&self, effect: &Vertex) -> Vec<Edge> {
        let (runs, side, standing) = (self.runs, effect.side(), effect.standing);
        let is_changed = runs.is_changed(side, effect.position());
        let mut causes = Vec::new();
        let mut add = |handle: Handle, link, assumptions| {
            causes.extend(runs.vertex(handle).map(|cause| (cause, link, assumptions)))
        };
        let command = (effect.node.operation == Operation::Opaque)
            .then(|| runs.wrong_command(effect.handle))
            .flatten();
        command.iter().flat_map(|own| own.starts()).for_each(|start| add(start, Link::Data, 0));
        // Unchanged code that only one run comes to is explained by why it ran, before what it read.
        let is_detour = standing == Standing::Alone && !is_changed || command.is_some();
        for &(dependence, id) in &effect.node.inputs {
            // A right value may have gone to a wrong place. Another needs no such excuse.
            let is_target = dependence == Dependence::Target;
            if is_target || runs.may_differ(effect) {
                let assumptions = match (standing, is_target) {
                    (Standing::Agrees, false) => AGREEMENT,
                    (Standing::Differs(Contrast::Plain) | Standing::Alone, true) => 1,
                    _ => is_detour.into(),
                };
                add(Handle { side, id }, link_of(dependence), assumptions);
            }
        }
        let mut has_parted = false;
        match standing {
            Standing::Differs(_) => {
                runs.partner(side, &effect.node).into_iter().for_each(|own| add(own, Link::Data, 0))
            }
            Standing::Alone if is_changed => {
                add(effect.control(), Link::Control, 0);
                // The failing run may have another test in the place of an edited one.
                has_parted = side == Side::Good && runs.is_test(side, &effect.node);
            }
            Standing::Alone => {
                let control = self.climb(effect.control());
                add(control, Link::Control, 0);
                let standing = runs.vertex(control).map(|control| control.standing);
                has_parted = matches!(standing, None | Some(Standing::Agrees | Standing::Unnamed));
            }
            // A choice of a `?:`, or one in code that has no probes.
            Standing::Unnamed => {
                let chooses = |control: Node| {
                    control.position == effect.position() || control.operation == Operation::Branch
                };
                if runs.node(effect.control()).is_some_and(chooses) {
                    add(effect.control(), Link::Control, 0);
                }
            }
            Standing::Agrees => {}
        }
        let partings = Side::BOTH.into_iter().filter(|_| has_parted);
        let partings = partings.filter_map(|own| self.parting(effect, own));
        causes.extend(partings.map(|cause| (cause, Link::Omitted, 0)));
        let edge = |(cause, link, assumptions): (Vertex, Link, u32)| {
            let is_doubtful = cause.node.operation == Operation::Opaque
                || cause.standing == Standing::Differs(Contrast::Noise);
            Edge { assumptions: assumptions.max(is_doubtful.into()), cause, link }
        };
        causes.into_iter().map(edge).collect()
    }

    /// Goes up past the branches of unchanged code that only one run has, which may be millions.
    fn climb(&self, mut control: Handle) -> Handle {
        let (runs, mut climbed, mut passed) = (self.runs, self.climbed.borrow_mut(), Vec::new());
        while let Some(node) = runs.node(control) {
            if let Some(&top) = climbed.get(&control) {
                control.id = top;
                break;
            } else if runs.standing(control.side, &node) != Standing::Alone
                || matches!(node.operation, Operation::Call | Operation::Jump | Operation::Opaque)
                || runs.is_changed(control.side, node.position)
            {
                break;
            }
            passed.push(control);
            control.id = node.control;
        }
        climbed.extend(passed.into_iter().step_by(STATEMENT_SIZE).map(|own| (own, control.id)));
        control
    }

    /// No branch above `effect` differs. So one run has left by a way that never comes back, or changed
    /// code has led the runs apart. This is the test or the line of `side` that has done so.
    fn parting(&self, effect: &Vertex, side: Side) -> Option<Vertex> {
        let runs = self.runs;
        let anchor = runs.anchor(effect.side(), effect.position())?[side];
        // A line that has moved is the same in both versions, and new to this run all the same.
        let is_own = |&event: &Position| {
            let has_moved = runs.is_in_changed_function(side, event)
                && runs.depth(side, event) == runs.depth(side, anchor);
            event == anchor
                || (runs.is_changed(side, event) || has_moved)
                    && runs.aligned(side, event).is_none()
        };
        let events = (anchor.event..).map(|event| Position { event, ..anchor });
        let events = Vec::from_iter(events.take_while(is_own).take(STATEMENT_SIZE));
        let values = events.iter().rev().flat_map(|&event| runs.graphs[side].values_at(event));
        let tests = Vec::from_iter(
            values
                .filter_map(|(_, id)| runs.vertex(Handle { side, id }))
                .filter(|own| runs.is_test(side, &own.node) && own.standing != Standing::Agrees),
        );
        let last = *events.last()?;
        let leaving = self.cause_of_return(side, last);
        let test = tests.iter().find(|test| Some(test.handle) == leaving).or(tests.first());
        test.cloned().or(runs.is_changed(side, last).then(|| Vertex::bare(side, last)))
    }

    /// If the call returns a value right after this event, the branch that has chosen that `return`.
    fn cause_of_return(&self, side: Side, position: Position) -> Option<Handle> {
        let runs = self.runs;
        let is_exit = |&event: &Position| {
            runs.point(side, event).is_some_and(|point| point.kind == PointKind::Exit)
        };
        let exit = runs.later(side, position).take(2).find(is_exit)?;
        let result =
            runs.vertex(Handle { side, id: runs.graphs[side].values_at(exit).first()?.1 })?;
        Some(runs.vertex(result.inputs(Dependence::Data).next()?)?.control())
    }
}
