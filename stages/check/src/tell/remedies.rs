//! What can be said against a step: the verdicts of the models, and the ways to undo it in a rerun.

use whybroke_schemas::changes::Side;
use whybroke_schemas::findings::{Change, Finding, Force};
use whybroke_schemas::points::{Role, Value};

use crate::compare::Contrast;
use crate::graph::{Cell, Vertex};
use crate::models::Judge;

/// The most times that a rerun forces one variable.
const REPEAT_LIMIT: usize = 16;

impl Vertex<'_> {
    /// Adds what is known of a step's own value: its clause, what the models say, and the ways to undo it.
    pub(super) fn add_verdicts(self, step: &mut Finding, judge: &Judge) -> Option<()> {
        let cells = self.cell()?.in_each_run();
        (step.evidence.tests, step.remedies) = (cells.and_then(Cell::test), self.remedies());
        let (Cell { event, index }, value) = (cells.bad?, cells.bad?.value()?);
        if let Some(clause) = cells.bad?.clause() {
            (step.place.line, step.column) = (clause.line, Some(clause.column));
        }
        let operands = self.operands().into_iter().map(|own| own.unusualness(judge));
        step.unusualness = operands.fold(self.unusualness(judge), f64::max);
        if let Some(next) = event.next_line(step.place.line).filter(|_| self.is(Role::Test)) {
            step.unusual = judge.objection_to_way(next.point());
            step.unusualness = step.unusualness.max(judge.unusualness_of_way(next.point()));
        }
        let passing = cells.good?.value().filter(|_| self.differs())?;
        let objection = judge.objection(event.point_index(), index, &event.values()?, &passing);
        step.unusual = step.unusual.take().or(objection);
        step.range = judge.range(event.point_index(), index.into(), &value);
        Some(())
    }

    /// 0 for a value that the failing run does not have.
    pub(super) fn unusualness(self, judge: &Judge) -> f64 {
        let found = self.cell().and_then(|cell| cell.in_each_run().bad).and_then(
            |Cell { event, index }| {
                Some(judge.unusualness(event.point_index(), index, &event.values()?))
            },
        );
        found.unwrap_or(0.0)
    }

    /// The passing run's value once, and then each time. A test that has none is turned the other way.
    pub(super) fn remedies(self) -> Vec<Vec<Force>> {
        let Some(failing) = self.cell().and_then(|cell| cell.in_each_run().bad) else {
            return Vec::new();
        };
        let force = |cell: Cell, value: Option<Value>| {
            let is_plain = matches!(
                value,
                Some(Value::Integer(_) | Value::Float(_) | Value::Null | Value::Symbol(_))
            );
            let change = Change::To(value.filter(|_| is_plain)?);
            Some(Force { moment: cell.event.moment()?, variable: cell.index, change })
        };
        let all = if self.differs() {
            let later = failing.event.differences_from().filter(|&(cell, contrast)| {
                contrast == Contrast::Plain
                    && cell.index == failing.index
                    && cell.event.point_index() == failing.event.point_index()
            });
            // Collected first, so that all of their values are asked for at once.
            let forces =
                later.take(REPEAT_LIMIT).map(|(cell, _)| force(cell, cell.counterpart()?.value()));
            Vec::from_iter(Vec::from_iter(forces).into_iter().map_while(|force| force))
        } else {
            let truth = failing.value().filter(|_| self.side == Side::Bad && self.is(Role::Test));
            Vec::from_iter(force(
                failing,
                truth.map(|own| Value::Integer((own == Value::Integer(0)).into())),
            ))
        };
        let mut remedies = vec![all[..all.len().min(1)].to_vec(), all];
        remedies.dedup();
        remedies.retain(|forces| !forces.is_empty());
        remedies
    }
}
