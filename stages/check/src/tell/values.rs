//! Fetches the values of single events, and makes operands of them.

use std::cell::RefCell;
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

/// So many events before a wanted one are fetched with it, since its operands mostly lie there.
const NEIGHBOURS: u32 = 4;

/// A variable of an event.
pub(crate) type Cell = (Position, u16);

pub(crate) struct Values<'v> {
    pub runs: &'v Runs<'v>,
    fetched: Sides<BTreeMap<Position, Vec<Value>>>,
    missed: RefCell<Sides<BTreeSet<Position>>>,
}

impl<'v> Values<'v> {
    /// A trace can only be read from its start. So `work` is first done without the values that it
    /// asks for, and then again with them, until it asks for no more.
    pub(crate) fn settle<T>(runs: &'v Runs, work: impl Fn(&Values) -> T) -> Result<T> {
        let mut values = Values { runs, fetched: Sides::default(), missed: RefCell::default() };
        loop {
            let (result, missed) = (work(&values), values.missed.take());
            if missed == Sides::default() {
                return Ok(result);
            }
            Side::BOTH.into_iter().try_for_each(|side| values.fetch(side, &missed[side]))?;
        }
    }

    fn fetch(&mut self, side: Side, events: &BTreeSet<Position>) -> Result<()> {
        for own in Vec::from_iter(events).chunk_by(|a, b| a.stream == b.stream) {
            let mut reader = self.runs.traced[side].track(own[0].stream).open()?;
            for &&position in own {
                while reader.index() < position.event {
                    reader.advance()?;
                }
                self.fetched[side].insert(position, reader.values().to_vec());
            }
        }
        Ok(())
    }

    pub(crate) fn event(&self, side: Side, position: Position) -> &[Value] {
        let found = self.fetched[side].get(&position);
        if found.is_none() && self.runs.point_at(side, position).is_some() {
            let mut missed = self.missed.borrow_mut();
            for event in position.event.saturating_sub(NEIGHBOURS)..=position.event {
                let own = Position { event, ..position };
                missed[side].insert(own);
                missed[side.other()]
                    .extend(self.runs.aligned(side, own).map(|both| both[side.other()]));
            }
        }
        found.map_or(&[], Vec::as_slice)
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
