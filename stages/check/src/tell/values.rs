//! Makes operands of the cells, with the values of both runs.

use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::evidence::{Sighting, Test};
use whybroke_schemas::facts::{Datum, Operand};
use whybroke_schemas::points::{PointKind, Role, Value, ValueKind};
use whybroke_schemas::trace::dependences::Dependence;

use crate::compare::Contrast;
use crate::graph::{Cell, Vertex};

impl Cell<'_> {
    /// With the other run's value, if that has the same variable there. What differs by itself is not compared.
    pub(crate) fn operand(self) -> Option<Operand> {
        let other = self.counterpart().filter(|_| self.contrast() != Some(Contrast::Noise));
        let cells = Sides::of(self.event.side, Some(self), other);
        let (name, values) = (self.variable().name.clone(), cells.and_then(Cell::datum));
        let sightings = cells.and_then(Cell::sighting).into();
        values[self.event.side].is_some().then_some(Operand { name, values, sightings })
    }

    /// As [`Cell::operand`], with a test in the words of the source.
    pub(crate) fn reading(self) -> Option<Operand> {
        let Some((name, _)) = self.truth() else { return self.operand() };
        let truths = self.in_each_run().and_then(Cell::truth);
        // An edited line may make the same comparison in other words, with the opposite outcome.
        let values = truths.and_then(|(clause, holds)| {
            (clause == name).then(|| Datum::Literal(holds.to_string()))
        });
        Some(Operand {
            name,
            values,
            sightings: self.in_each_run().and_then(Cell::sighting).into(),
        })
    }

    pub(crate) fn sighting(self) -> Option<Sighting> {
        let (moment, value) = (self.event.moment()?, self.value()?);
        Some(Sighting { moment, variable: self.index, value, varies: self.varies() })
    }

    pub(crate) fn test(self) -> Option<Test> {
        let (clause, holds) = self.truth()?;
        Some(Test { clause, holds, sighting: self.sighting()? })
    }

    /// Of a test: its clause as the source has it, and whether that holds.
    pub(super) fn truth(self) -> Option<(String, bool)> {
        (self.role() == Role::Test).then_some(())?;
        let holds = self.value().filter(Value::is_known)? != Value::Integer(0);
        let spelt = self.clause().map(|clause| (clause.text.clone(), holds != clause.is_negated));
        Some(spelt.unwrap_or((self.variable().name.clone(), holds)))
    }

    pub(super) fn datum(self) -> Option<Datum> {
        let (value, kind) = (self.value().filter(Value::is_known)?, self.variable().kind);
        let (points, point) = (self.event.points(), self.event.point());
        Some(match (points.literal(self.event.point_index(), self.index, &value), value) {
            _ if self.vertex().is_some_and(Vertex::is_unwritten) => Datum::Unwritten,
            (Some(literal), _) => Datum::Literal(literal),
            (_, Value::Text(text)) => Datum::Text(text),
            (_, Value::Null) => Datum::Null,
            (_, Value::Address(address)) => {
                self.pointee(address).map_or(Datum::Pointer, |own| Datum::Into(own.into()))
            }
            _ if kind == ValueKind::Untyped && point.kind != PointKind::Returned => return None,
            (_, value) => Datum::Literal(points.describe(kind, &value)),
        })
    }
}

/// Where a pointer leads says something only if the other run's leads elsewhere.
pub(super) fn is_telling(values: &Sides<Option<Datum>>) -> bool {
    match (&values.bad, &values.good) {
        (Some(Datum::Into(bad)), _) if bad.bytes.is_some() => true,
        (Some(Datum::Into(bad)), Some(Datum::Into(good))) => {
            (&bad.home, bad.offset) != (&good.home, good.offset)
        }
        _ => Side::BOTH.iter().flat_map(|&side| &values[side]).any(|own| !own.is_address()),
    }
}

/// The pointers and the indexes that these are read or written through.
pub(super) fn bases<'r>(vertices: impl Iterator<Item = Vertex<'r>>) -> Vec<Vertex<'r>> {
    let inputs = vertices.flat_map(Vertex::inputs);
    inputs.filter_map(|(kind, input)| (kind != Dependence::Data).then_some(input)).collect()
}
