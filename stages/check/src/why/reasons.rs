//! Why a run comes to a line, or why it does not.

use anyhow::Result;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::facts::Datum;
use whybroke_schemas::trace::dependences::{Node, Operation, Position};

use super::Visit;
use super::visits::Line;
use crate::runs::{Handle, Runs, Standing};
use crate::tell::values::Values;

pub struct Reason {
    pub cause: Cause,
    pub visit: Option<Visit>,
    /// The values that a branch has gone by.
    pub operands: Vec<(String, Datum)>,
}

pub enum Cause {
    /// With its clause and whether that holds. A `switch` has none.
    Branch(Option<(String, bool)>),
    /// The line's function is called there.
    Call,
    /// The run comes from there, and no dependence is recorded.
    Follows,
    /// The line is among the first of its thread.
    Start,
    /// The run goes from there to this line, past the one in question.
    Leap(u32),
    /// That is the last place which both runs come to before only one goes on to the line.
    Parting,
    NoCall,
    /// The passing version does not have the line.
    OtherCode,
    Unknown,
}

impl Reason {
    fn bare(cause: Cause, visit: Option<Visit>) -> Reason {
        Reason { cause, visit, operands: Vec::new() }
    }
}

impl Runs<'_> {
    /// `starts` has the visit that is told, in each run that has it.
    pub(super) fn reason(
        &self,
        side: Side,
        line: &Line,
        starts: Sides<Option<Position>>,
    ) -> Result<Reason> {
        match (starts[side], starts[side.other()]) {
            (Some(start), _) => self.reason_to_run(side, start),
            _ if side == Side::Good && !line.is_shared => Ok(Reason::bare(Cause::OtherCode, None)),
            (None, Some(start)) => self.reason_to_part(side, start),
            (None, None) => self.reason_to_pass(side, line),
        }
    }

    fn reason_to_run(&self, side: Side, start: Position) -> Result<Reason> {
        let at = |cause, position| Ok(Reason::bare(cause, self.visit(side, position)));
        match (self.controls(side, start).next(), self.earlier(side, start).next()) {
            (Some(node), _) if node.operation == Operation::Call => at(Cause::Call, node.position),
            (Some(node), _) => self.branch_reason(side, &node),
            _ if self.first_node(side, start).is_some() => Ok(Reason::bare(Cause::Start, None)),
            (None, before) => match before.and_then(|it| self.last_test(side, it)) {
                Some(node) => self.branch_reason(side, &node),
                None => {
                    before.map_or(Ok(Reason::bare(Cause::Start, None)), |it| at(Cause::Follows, it))
                }
            },
        }
    }

    /// Only the other run has the visit at `start`.
    fn reason_to_part(&self, side: Side, start: Position) -> Result<Reason> {
        let other = side.other();
        let shared =
            self.controls(other, start).find(|it| self.aligned(other, it.position).is_some());
        let differing =
            shared.filter(|it| matches!(self.standing(other, it), Standing::Differs(_)));
        let anchor = self.anchor(other, start).map(|it| it[side]);
        match differing.and_then(|it| self.node(self.partner(other, &it)?)) {
            Some(node) => self.branch_reason(side, &node),
            None => Ok(Reason::bare(Cause::Parting, anchor.and_then(|it| self.visit(side, it)))),
        }
    }

    /// Neither run comes to the line. The last move that leads past it is told.
    fn reason_to_pass(&self, side: Side, line: &Line) -> Result<Reason> {
        let own = |point: u32| {
            let own = &self.points.bad.points
                [self.matching.key(side, point).or((side == Side::Bad).then_some(point))? as usize];
            (own.function == line.function).then_some(own.line)
        };
        let (mut is_called, mut leap) = (false, None);
        self.each_move(
            side,
            |it| own(it).is_some(),
            |before, (_, point)| {
                is_called = true;
                let is_earlier = |it: &(Position, u32)| own(it.1) < Some(line.number);
                leap = before
                    .filter(is_earlier)
                    .zip(own(point).filter(|&it| it > line.number))
                    .or(leap);
            },
        );
        let Some(((from, _), to)) = leap else {
            return Ok(Reason::bare(if is_called { Cause::Unknown } else { Cause::NoCall }, None));
        };
        match self.last_test(side, from) {
            Some(node) => self.branch_reason(side, &node),
            None => Ok(Reason::bare(Cause::Leap(to), self.visit(side, from))),
        }
    }

    /// The branch or the call that has made a visit run, and then those that have made that run.
    fn controls(&self, side: Side, start: Position) -> impl Iterator<Item = Node> {
        let control = move |it: &Node| self.node(Handle { side, id: it.control });
        std::iter::successors(self.first_node(side, start).as_ref().and_then(control), control)
    }

    fn first_node(&self, side: Side, start: Position) -> Option<Node> {
        let id = self
            .events(side, start)
            .find_map(|it| Some(self.graphs[side].values_at(it).first()?.1))?;
        self.node(Handle { side, id })
    }

    fn last_test(&self, side: Side, position: Position) -> Option<Node> {
        let id = self.graphs[side].values_at(position).last()?.1;
        self.node(Handle { side, id }).filter(|it| self.is_test(side, it))
    }

    fn branch_reason(&self, side: Side, node: &Node) -> Result<Reason> {
        let cells = self.cells(side, node);
        let values = Values::fetch(
            self,
            cells.iter().map(|it| it.0).chain([node.position]).map(|it| (side, it)),
        )?;
        let mut operands = Vec::from_iter(cells.into_iter().filter_map(|it| {
            let operand = values.operand(side, it)?;
            Some((operand.name, operand.values[side].clone().filter(|it| *it != Datum::Pointer)?))
        }));
        operands.dedup();
        let clause = match node.operation {
            Operation::Value { variable, .. } => values.truth(side, (node.position, variable)),
            _ => None,
        };
        Ok(Reason {
            cause: Cause::Branch(clause),
            visit: self.visit(side, node.position),
            operands,
        })
    }
}
