//! Why a run comes to a line, or why it does not.

use anyhow::Result;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::evidence::Test;
use whybroke_schemas::facts::{Operand, Way};
use whybroke_schemas::trace::dependences::{Node, Operation, Position};

use super::Visit;
use super::visits::Line;
use crate::runs::{Handle, Runs, Standing};
use crate::tell::values::Values;

/// The most events of a condition.
const CLAUSE_EVENTS: usize = 16;

pub struct Reason {
    pub cause: Cause,
    pub visit: Option<Visit>,
    /// The values that a branch has gone by.
    pub operands: Vec<Operand>,
}

pub enum Cause {
    /// A `switch` has no test.
    Branch(Option<Test>),
    /// The line's function is called there.
    Call,
    /// The run comes from there, and no dependence is recorded.
    Follows,
    /// The line is among the first of its thread.
    Start,
    /// The run goes from there to this line, past the one in question. `way` has the line of its own version.
    Leap {
        line: u32,
        way: Way,
    },
    /// That is the last place which both runs come to before only one goes on to the line.
    Parting,
    NoCall,
    /// The run's version does not have the line.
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
            (Some(start), _) => self.reason_to_run(side, line, start),
            _ if line.points[side].is_empty() => Ok(Reason::bare(Cause::OtherCode, None)),
            (None, Some(start)) => self.reason_to_part(side, line, start),
            (None, None) => {
                let cause = if self.never_enters(side, &line.function) {
                    Cause::NoCall
                } else {
                    Cause::Unknown
                };
                let unknown = Reason::bare(cause, None);
                self.leaps(side, line).last().map_or(Ok(unknown), |&it| self.leap_reason(side, it))
            }
        }
    }

    fn reason_to_run(&self, side: Side, line: &Line, start: Position) -> Result<Reason> {
        let at = |cause, position| Ok(Reason::bare(cause, self.visit(side, position)));
        match (self.controls(side, line, start).next(), self.earlier(side, start).next()) {
            (Some(node), _) if node.operation == Operation::Call => at(Cause::Call, node.position),
            (Some(node), _) => self.branch_reason(side, &node),
            _ if self.first_node(side, line, start).is_some() => {
                Ok(Reason::bare(Cause::Start, None))
            }
            (None, before) => match before.and_then(|it| self.last_test(side, it)) {
                Some(node) => self.branch_reason(side, &node),
                None => {
                    before.map_or(Ok(Reason::bare(Cause::Start, None)), |it| at(Cause::Follows, it))
                }
            },
        }
    }

    /// Only the other run has the visit at `start`.
    fn reason_to_part(&self, side: Side, line: &Line, start: Position) -> Result<Reason> {
        let other = side.other();
        let shared =
            self.controls(other, line, start).find(|it| self.aligned(other, it.position).is_some());
        let differing =
            shared.filter(|it| matches!(self.standing(other, it), Standing::Differs(_)));
        let anchor = self.anchor(other, start).map(|it| it[side]);
        // A branch that was edited has no partner, but it starts in the call where the runs part.
        let leap = anchor.and_then(|anchor| {
            let own = Vec::from_iter(
                [anchor].into_iter().chain(self.later(side, anchor).take(CLAUSE_EVENTS)),
            );
            self.leaps(side, line).into_iter().find(|it| own.contains(&it.0))
        });
        match (differing.and_then(|it| self.node(self.partner(other, &it)?)), leap) {
            (Some(node), _) => self.branch_reason(side, &node),
            (None, Some(leap)) => self.leap_reason(side, leap),
            (None, None) => {
                Ok(Reason::bare(Cause::Parting, anchor.and_then(|it| self.visit(side, it))))
            }
        }
    }

    /// The moves that lead past the line, each from an event to a line.
    fn leaps(&self, side: Side, line: &Line) -> Vec<(Position, u32)> {
        let Some((function, number)) = line.failing else { return Vec::new() };
        let own = |point: u32| {
            let own = &self.points.bad.points
                [self.matching.key(side, point).or((side == Side::Bad).then_some(point))? as usize];
            (own.function == function).then_some(own.line)
        };
        let mut leaps = Vec::new();
        self.each_move(
            side,
            |it| own(it).is_some(),
            |before, (_, point)| {
                let is_earlier = |it: &(Position, u32)| own(it.1).is_some_and(|it| it < number);
                leaps.extend(
                    before
                        .filter(is_earlier)
                        .map(|it| it.0)
                        .zip(own(point).filter(|&it| it > number)),
                );
            },
        );
        leaps
    }

    fn leap_reason(&self, side: Side, (from, to): (Position, u32)) -> Result<Reason> {
        match self.last_test(side, from) {
            Some(node) => self.branch_reason(side, &node),
            None => {
                let own = self
                    .later(side, from)
                    .next()
                    .and_then(|it| self.point(side, it))
                    .map_or(to, |it| it.line);
                Ok(Reason::bare(
                    Cause::Leap { line: to, way: Way::GoesTo(own) },
                    self.visit(side, from),
                ))
            }
        }
    }

    /// The branch or the call that has made a visit run, and then those that have made that run.
    fn controls(&self, side: Side, line: &Line, start: Position) -> impl Iterator<Item = Node> {
        let control = move |it: &Node| self.node(Handle { side, id: it.control });
        std::iter::successors(
            self.first_node(side, line, start).as_ref().and_then(control),
            control,
        )
    }

    fn first_node(&self, side: Side, line: &Line, start: Position) -> Option<Node> {
        let id = self
            .events(side, line, start)
            .into_iter()
            .find_map(|it| Some(self.graphs[side].values_at(it).first()?.1))?;
        self.node(Handle { side, id })
    }

    fn last_test(&self, side: Side, position: Position) -> Option<Node> {
        let id = self.graphs[side].values_at(position).last()?.1;
        self.node(Handle { side, id }).filter(|it| self.is_test(side, it))
    }

    fn branch_reason(&self, side: Side, node: &Node) -> Result<Reason> {
        let cells = self.cells(side, node);
        let is_shown = |it: &Operand| it.values[side].as_ref().is_some_and(|it| !it.is_address());
        Values::settle(self, |values| {
            let mut operands = Vec::from_iter(
                cells.iter().filter_map(|&cell| values.operand(side, cell)).filter(is_shown),
            );
            operands.dedup();
            let clause = match node.operation {
                Operation::Value { variable, .. } => values.test(side, (node.position, variable)),
                _ => None,
            };
            Reason {
                cause: Cause::Branch(clause),
                visit: self.visit(side, node.position),
                operands,
            }
        })
    }
}
