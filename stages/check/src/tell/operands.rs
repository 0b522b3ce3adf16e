//! Finds the values that a node's statement works from.

use whybroke_schemas::changes::Side;
use whybroke_schemas::points::{PointKind, Role, ValueKind};
use whybroke_schemas::trace::dependences::{Dependence, Node, Operation, Position};

use super::values::Cell;
use crate::runs::{Handle, Runs};
use crate::slice::STATEMENT_SIZE;

impl Runs<'_> {
    /// In order.
    pub(crate) fn cells(&self, side: Side, node: &Node) -> Vec<Cell> {
        let (point, entry) = (
            self.point(side, node.position),
            Position { event: node.position.event + 1, ..node.position },
        );
        let mut cells = match node.operation {
            Operation::Value { .. } if point.is_some_and(|it| it.kind == PointKind::Returned) => {
                self.cells_of_result(side, node.position)
            }
            Operation::Value { .. } if point.is_some_and(|it| it.kind == PointKind::Entry) => {
                self.parameter_cells(side, node.position)
            }
            Operation::Call if !self.parameter_cells(side, entry).is_empty() => {
                self.parameter_cells(side, entry)
            }
            Operation::Value { .. } => self.operand_cells(side, node),
            _ if point.is_some_and(|it| it.kind.is_call()) => {
                self.argument_cells(side, node.position)
            }
            _ => self.operand_cells(side, node),
        };
        cells.sort_unstable();
        cells.dedup();
        cells
    }

    /// The latest node that has made a part of a value which is read, received or returned by a call.
    pub(crate) fn writer(&self, side: Side, cell: Cell) -> Option<Node> {
        let node = self.node(self.value_node(side, cell)?)?;
        let (kind, role) = (&self.point(side, cell.0)?.kind, self.variable(side, &node)?.role);
        if matches!(role, Role::Write | Role::Test) || *kind == PointKind::Exit {
            return None;
        } else if *kind == PointKind::Entry {
            return Some(node);
        }
        let data =
            |it: &Node| it.inputs.iter().filter(|it| it.0 == Dependence::Data).map(|it| it.1).max();
        // Each read of a `register` variable depends on the read before it.
        let name = &self.variable(side, &node)?.name;
        let is_read = |it: &Node| {
            self.variable(side, it).is_some_and(|it| it.role == Role::Read && it.name == *name)
        };
        let inputs =
            std::iter::successors(Some(node), |it| self.node(Handle { side, id: data(it)? }));
        let is_load = |it: &Node| it.operation == Operation::Temporary && it.position == cell.0;
        inputs.skip(1).skip_while(is_read).take(STATEMENT_SIZE).find(|it| !is_load(it))
    }

    /// How much of its strings a library call at this event reads.
    pub(super) fn extent(&self, side: Side, call: Position) -> Option<usize> {
        self.nodes_of_call(side, call).find_map(|it| {
            if let Operation::Summary { extent } = it.operation {
                Some(extent.into())
            } else {
                None
            }
        })
    }

    /// The values that the statement has read for a node, with the indexes and the pointers that
    /// those were read through. A pointer that it writes through leads to what is about to be replaced.
    fn operand_cells(&self, side: Side, node: &Node) -> Vec<Cell> {
        let statement = self.statement(side, node.position);
        let call = |it: Position| {
            (it.stream, self.depth(side, it), self.point(side, it).map(|it| it.function))
        };
        let (mut cells, mut open, mut visits) = (Vec::new(), vec![(node.clone(), false)], 0);
        while let Some((next, is_target)) = open.pop().filter(|_| visits < STATEMENT_SIZE) {
            let is_load = self.variable(side, &next).is_some_and(|it| it.role == Role::Read);
            for &(kind, id) in next
                .inputs
                .iter()
                .filter(|it| it.0 != Dependence::Omitted && (it.0 != Dependence::Data || !is_load))
            {
                let Some(input) = self
                    .node(Handle { side, id })
                    .filter(|it| call(it.position) == call(statement))
                else {
                    continue;
                };
                let is_target = is_target || kind == Dependence::Target;
                visits += 1;
                match (input.operation, self.variable(side, &input).map(|it| (it.role, it.kind))) {
                    (Operation::Value { variable, .. }, Some((Role::Read, kind))) => {
                        cells.extend(
                            (!is_target || kind != ValueKind::Text)
                                .then_some((input.position, variable)),
                        );
                        open.push((input, is_target));
                    }
                    (Operation::Value { variable, .. }, Some((Role::Result, _))) if !is_target => {
                        cells.push((input.position, variable));
                        cells.extend(self.cells_of_result(side, input.position));
                    }
                    (Operation::Temporary, _) | (_, Some((Role::Test, _))) => {
                        open.push((input, is_target))
                    }
                    _ => {}
                }
            }
        }
        cells
    }

    /// Empty unless the event is an entry.
    fn parameter_cells(&self, side: Side, entry: Position) -> Vec<Cell> {
        let is_entry = self.point(side, entry).is_some_and(|it| it.kind == PointKind::Entry);
        self.graphs[side]
            .values_at(entry)
            .into_iter()
            .filter(|_| is_entry)
            .map(|it| (entry, it.0))
            .collect()
    }

    fn cells_of_result(&self, side: Side, returned: Position) -> Vec<Cell> {
        let call = self
            .earlier(side, returned)
            .next()
            .filter(|&it| self.point(side, it).is_some_and(|it| it.kind.is_call()));
        // What a call reads only a part of is not shown beside its result.
        call.filter(|&it| self.extent(side, it).is_none_or(|it| it == u8::MAX.into()))
            .map_or(Vec::new(), |it| self.argument_cells(side, it))
    }

    /// What the statement has read just before a call, less the pointers that the call writes through.
    fn argument_cells(&self, side: Side, call: Position) -> Vec<Cell> {
        let line = self.point(side, call).map(|it| it.line);
        let is_own = |&it: &Position| {
            self.point(side, it).is_some_and(|it| {
                Some(it.line) == line
                    && !it.kind.is_call()
                    && it.variables.iter().all(|it| it.role != Role::Test)
            })
        };
        let inputs = self.nodes_of_call(side, call).flat_map(|it| it.inputs);
        let targets = Vec::from_iter(inputs.filter(|it| it.0 == Dependence::Target).map(|it| it.1));
        let mut cells = Vec::new();
        for position in self.earlier(side, call).take(2).take_while(is_own) {
            let is_input = |variable: u16| {
                self.point(side, position).is_some_and(|it| {
                    matches!(it.variables[usize::from(variable)].role, Role::Read | Role::Result)
                })
            };
            let values = self.graphs[side].values_at(position).into_iter();
            cells.extend(
                values
                    .filter(|it| is_input(it.0) && !targets.contains(&it.1))
                    .map(|it| (position, it.0)),
            );
        }
        cells
    }

    /// The first nodes of a library call.
    fn nodes_of_call(&self, side: Side, call: Position) -> impl Iterator<Item = Node> {
        let before = self
            .earlier(side, call)
            .take(2)
            .flat_map(|it| self.graphs[side].values_at(it))
            .map(|it| it.1)
            .max();
        let nodes = before
            .into_iter()
            .flat_map(move |it| self.graphs[side].nodes_from(it))
            .take(STATEMENT_SIZE);
        nodes.map(|it| it.1).filter(move |it| it.position == call)
    }
}
