//! Fetches the values of single events, and makes operands of them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::facts::{Datum, Operand};
use whybroke_schemas::points::{PointKind, Role, Value, ValueKind};
use whybroke_schemas::trace::dependences::{Dependence, Node, Operation, Position};

use crate::runs::{Handle, Runs};

/// The most nodes of one statement that are searched for its operands.
const STATEMENT_NODES: usize = 64;

/// A variable of an event.
pub(super) type Cell = (Position, u16);

pub(super) struct Values<'v> {
    pub runs: &'v Runs<'v>,
    fetched: Sides<BTreeMap<Position, Vec<Value>>>,
}

impl<'v> Values<'v> {
    /// Reads each stream once. An event that both runs have is fetched from both.
    pub(super) fn fetch(
        runs: &'v Runs,
        events: impl IntoIterator<Item = (Side, Position)>,
    ) -> Result<Values<'v>> {
        let mut wanted = Sides::<BTreeSet<Position>>::default();
        for (side, position) in events.into_iter().filter(|it| runs.point_at(it.0, it.1).is_some())
        {
            wanted[side].insert(position);
            wanted[side.other()].extend(runs.aligned(side, position).map(|it| it[side.other()]));
        }
        let fetched = Sides::try_from_fn(|side| -> Result<_> {
            let mut all = BTreeMap::new();
            for own in Vec::from_iter(&wanted[side]).chunk_by(|a, b| a.stream == b.stream) {
                let mut reader = runs.traced[side].track(own[0].stream).open()?;
                for &&position in own {
                    while reader.index() < position.event {
                        reader.advance()?;
                    }
                    all.insert(position, reader.values().to_vec());
                }
            }
            Ok(all)
        })?;
        Ok(Values { runs, fetched })
    }

    pub(super) fn event(&self, side: Side, position: Position) -> &[Value] {
        self.fetched[side].get(&position).map_or(&[], Vec::as_slice)
    }

    pub(super) fn value(&self, side: Side, (position, variable): Cell) -> Option<&Value> {
        self.event(side, position).get(usize::from(variable))
    }

    /// With the other run's value, if that has the same variable there.
    pub(super) fn operand(&self, side: Side, cell: Cell) -> Option<Operand> {
        let name = self.runs.point(side, cell.0)?.variables.get(usize::from(cell.1))?.name.clone();
        let paired = self.runs.paired(side, cell.0, cell.1);
        let values =
            Sides::from_fn(|it| self.datum(it, if it == side { cell } else { paired?[it] }));
        values[side].is_some().then_some(Operand { name, values })
    }

    fn datum(&self, side: Side, cell: Cell) -> Option<Datum> {
        let (runs, value) = (self.runs, self.value(side, cell).filter(|it| it.is_known())?);
        let node = runs.value_node(side, cell).and_then(|it| runs.node(it));
        if node
            .is_some_and(|it| matches!(it.operation, Operation::Value { is_unwritten: true, .. }))
        {
            return Some(Datum::Unwritten);
        }
        let (points, point) = (runs.points[side], runs.point_at(side, cell.0)?);
        let kind = points.points[point as usize].variables[usize::from(cell.1)].kind;
        Some(match (points.literal(point, cell.1, value), value) {
            (Some(literal), _) => Datum::Literal(literal),
            (_, Value::Text(text)) => Datum::Text(text.clone()),
            (_, Value::Null) => Datum::Null,
            (_, Value::Address(_)) => Datum::Pointer,
            _ if kind == ValueKind::Untyped
                && points.points[point as usize].kind != PointKind::Returned =>
            {
                return None;
            }
            _ => Datum::Literal(points.describe(kind, value)),
        })
    }
}

impl Runs<'_> {
    /// The values that a node's own statement has read for it, with the indexes and the pointers
    /// that those were read through. The pointers that it writes through point to nothing of note.
    pub(super) fn operand_cells(&self, side: Side, node: &Node) -> Vec<Cell> {
        let function = |position| self.point(side, position).map(|it| it.function);
        let is_own = |it: &Node| {
            it.position.stream == node.position.stream
                && function(it.position) == function(node.position)
                && self.depth(side, it.position) == self.depth(side, node.position)
        };
        let (mut cells, mut open, mut visits) = (Vec::new(), vec![(node.clone(), false)], 0);
        while let Some((next, is_target)) = open.pop().filter(|_| visits < STATEMENT_NODES) {
            let is_load = self.variable(side, &next).is_some_and(|it| it.role == Role::Read);
            // What a library call has read in memory is no operand of the statement.
            let is_followed = |kind: Dependence| {
                kind != Dependence::Omitted && (kind != Dependence::Data || !is_load)
            };
            for &(kind, id) in next.inputs.iter().filter(|it| is_followed(it.0)) {
                let Some(input) = self.node(Handle { side, id }).filter(is_own) else { continue };
                let is_target = is_target || kind == Dependence::Target;
                visits += 1;
                match (input.operation, self.variable(side, &input)) {
                    (Operation::Value { variable, .. }, Some(it))
                        if matches!(it.role, Role::Read | Role::Result) =>
                    {
                        cells.extend(
                            (!is_target || it.kind != ValueKind::Text)
                                .then_some((input.position, variable)),
                        );
                        open.extend((it.role == Role::Read).then_some((input, is_target)));
                    }
                    (Operation::Value { .. }, Some(it)) if it.role == Role::Test => {
                        open.push((input, is_target))
                    }
                    (Operation::Temporary, _) => open.push((input, is_target)),
                    (Operation::Summary | Operation::Opaque, _)
                        if input.position == node.position =>
                    {
                        open.push((input, is_target))
                    }
                    _ => {}
                }
            }
        }
        cells.sort_unstable();
        cells.dedup();
        cells
    }

    /// The parameters of the function that a call has entered.
    pub(super) fn parameter_cells(&self, side: Side, call: Position) -> Vec<Cell> {
        let entry = Position { event: call.event + 1, ..call };
        let is_entry = self.point(side, entry).is_some_and(|it| it.kind == PointKind::Entry);
        self.graphs[side]
            .values_at(entry)
            .into_iter()
            .filter(|_| is_entry)
            .map(|it| (entry, it.0))
            .collect()
    }
}
