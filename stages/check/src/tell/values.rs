//! Fetches the values of single events, and makes operands of them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::evidence::{Sighting, Test};
use whybroke_schemas::facts::{Datum, Operand};
use whybroke_schemas::points::Role;
use whybroke_schemas::points::{PointKind, Value, ValueKind};
use whybroke_schemas::trace::dependences::{Operation, Position};

use crate::compare::Contrast;
use crate::runs::Runs;

/// A variable of an event.
pub(crate) type Cell = (Position, u16);

pub(crate) struct Values<'v> {
    pub runs: &'v Runs<'v>,
    fetched: Sides<BTreeMap<Position, Vec<Value>>>,
}

impl<'v> Values<'v> {
    /// Reads each stream once. An event that both runs have is fetched from both.
    pub(crate) fn fetch(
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

    pub(crate) fn event(&self, side: Side, position: Position) -> &[Value] {
        self.fetched[side].get(&position).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn value(&self, side: Side, (position, variable): Cell) -> Option<&Value> {
        self.event(side, position).get(usize::from(variable))
    }

    /// With the other run's value, if that has the same variable there.
    pub(crate) fn operand(&self, side: Side, cell: Cell) -> Option<Operand> {
        let name = self.runs.point(side, cell.0)?.variables.get(usize::from(cell.1))?.name.clone();
        let paired = self.runs.paired(side, cell.0, cell.1);
        let contrast = paired.and_then(|Sides { bad, .. }| {
            self.runs.alignment(Side::Bad, bad.0.stream)?.1.contrast(bad.0.event, bad.1)
        });
        // What differs by itself is not compared.
        let paired = paired.filter(|_| contrast != Some(Contrast::Noise));
        let values =
            Sides::from_fn(|it| self.datum(it, if it == side { cell } else { paired?[it] }));
        let sightings =
            Sides::from_fn(|it| self.sighting(it, if it == side { cell } else { paired?[it] }));
        values[side].is_some().then_some(Operand { name, values, sightings: sightings.into() })
    }

    pub(crate) fn sighting(&self, side: Side, cell: Cell) -> Option<Sighting> {
        let (moment, value) = (self.runs.moment(side, cell.0)?, self.value(side, cell)?.clone());
        Some(Sighting { moment, variable: cell.1, value, varies: self.runs.varies(side, cell) })
    }

    pub(crate) fn test(&self, side: Side, cell: Cell) -> Option<Test> {
        let (clause, holds) = self.truth(side, cell)?;
        Some(Test { clause, holds, sighting: self.sighting(side, cell)? })
    }

    /// As [`Values::operand`], with a test in the words of the source.
    pub(crate) fn reading(&self, side: Side, cell: Cell) -> Option<Operand> {
        let Some((name, _)) = self.truth(side, cell) else { return self.operand(side, cell) };
        let paired = self.runs.paired(side, cell.0, cell.1);
        let truth = |it: Side| self.truth(it, if it == side { cell } else { paired?[it] });
        Some(Operand {
            name,
            values: Sides::from_fn(|it| Some(Datum::Literal(truth(it)?.1.to_string()))),
            sightings: Sides::from_fn(|it| {
                self.sighting(it, if it == side { cell } else { paired?[it] })
            })
            .into(),
        })
    }

    /// Of a test: its clause as the source has it, and whether that holds.
    pub(crate) fn truth(&self, side: Side, cell: Cell) -> Option<(String, bool)> {
        let (points, point) = (self.runs.points[side], self.runs.point_at(side, cell.0)?);
        let variable = points.points[point as usize]
            .variables
            .get(usize::from(cell.1))
            .filter(|it| it.role == Role::Test)?;
        let holds = *self.value(side, cell).filter(|it| it.is_known())? != Value::Integer(0);
        let clause = points.clause(point, cell.1);
        Some(
            clause.map_or((variable.name.clone(), holds), |it| {
                (it.text.clone(), holds != it.is_negated)
            }),
        )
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
            (_, &Value::Address(address)) => self
                .pointee(side, cell, address)
                .map_or(Datum::Pointer, |it| Datum::Into(it.into())),
            _ if kind == ValueKind::Untyped
                && points.points[point as usize].kind != PointKind::Returned =>
            {
                return None;
            }
            _ => Datum::Literal(points.describe(kind, value)),
        })
    }
}
