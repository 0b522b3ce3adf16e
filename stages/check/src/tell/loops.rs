//! What stands still in the loop of a run that hangs.

use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::Deed;
use whybroke_schemas::trace::dependences::{Node, Position};

use super::values::{Cell, Values};
use crate::runs::Runs;

const ROUNDS: usize = 100;

impl Runs<'_> {
    /// The failing run's last visits to the point of an event.
    pub(super) fn last_rounds(&self, position: Position) -> impl Iterator<Item = Position> {
        let points = &self.trails.bad[position.stream as usize].points;
        let visits = (0..points.len())
            .rev()
            .filter(move |&it| points[it] == points[position.event as usize]);
        visits.take(ROUNDS).map(move |it| Position { event: it as u32, ..position })
    }
}

impl Values<'_> {
    /// `test` is the node of the loop's test, which has this clause.
    pub(super) fn spin(&self, test: &Node, clause: Option<(String, bool)>) -> Deed {
        let runs = self.runs;
        let name = |(position, variable): Cell| {
            let mut values = runs
                .last_rounds(position)
                .filter_map(|it| self.value(Side::Bad, (it, variable)).filter(|it| it.is_known()));
            let last = values.next()?;
            let name = &runs.point(Side::Bad, position)?.variables[usize::from(variable)].name;
            values.all(|it| it == last).then(|| name.clone())
        };
        let mut still = Vec::from_iter(runs.cells(Side::Bad, test).into_iter().filter_map(name));
        still.dedup();
        Deed::Spin { clause, rounds: runs.last_rounds(test.position).count() as u32, still }
    }
}
