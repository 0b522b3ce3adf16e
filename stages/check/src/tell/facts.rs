//! What each member of a route has to tell.

use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::complaints::Source;
use whybroke_schemas::facts::{Clash, Datum, Deed, Doer, Fact, Operand, Resource, Usage};
use whybroke_schemas::points::{RETURN, Role, Value};
use whybroke_schemas::trace::dependences::Operation;
use whybroke_schemas::trace::effects::Channel;

use super::values::{bases, is_telling};
use crate::graph::{Cell, Event, Vertex};
use crate::slice::{Member, Sign, Symptom};

/// The most operands of a step.
const OPERAND_LIMIT: usize = 4;
/// How many of the last rounds of an endless loop are compared.
const ROUNDS: usize = 100;

impl Member<'_> {
    pub(super) fn fact(&self) -> Option<Fact> {
        let (function, mut operands) = (self.function().name.clone(), self.shown_operands());
        let deed = match (self.operation, self.cell()) {
            _ if self.is(Role::Test) => self.branch(),
            (_, Some(cell)) if self.is_entry() => {
                let parameter = cell.operand()?;
                operands.retain(|own| *own != parameter && differs(own));
                Deed::Receive { function, parameter }
            }
            (_, Some(cell)) if self.is_exit() => Deed::Return { function, result: cell.operand()? },
            (_, Some(cell)) if self.is(Role::Write) => Deed::Write(cell.operand()?),
            (_, Some(cell)) => Deed::Read(cell.operand()?),
            (Operation::Jump, _) => {
                operands.clear();
                Deed::Jump { callee: self.callee()?, lands: self.following().next()?.place()? }
            }
            (Operation::Branch, _) if self.input_ids().is_empty() => Deed::Pass(self.way(None)),
            (Operation::Branch, _) => self.branch(),
            (Operation::Store | Operation::Temporary, _) if !self.is_call() => Deed::Compute,
            _ => match (self.wrong_command().map(|symptom| symptom.sign), self.written()) {
                (Some(Sign::Bytes { lines, .. }), _) => {
                    operands.clear();
                    Deed::Start { callee: self.callee(), strings: lines }
                }
                (_, Some(written)) => Deed::Fill { callee: self.callee()?, written },
                _ => Deed::Call(self.callee()?),
            },
        };
        Some(Fact::Observed { deed, operands, doer: self.doer(self.is_alone()) })
    }

    /// The value that the route next reads, if a library call without a summary has written it in both runs.
    fn written(&self) -> Option<Operand> {
        (self.operation == Operation::Opaque && self.is_shared()).then_some(())?;
        let reader =
            self.onward().find(|own| own.event != self.event).filter(|own| own.is(Role::Read))?;
        let cells = reader.cell()?.in_each_run();
        let writers = cells.and_then(|cell| Some(cell.writer()?.event));
        cells.bad.filter(|_| writers == self.in_each_run())?.operand()
    }
}

impl Symptom<'_> {
    /// An exit status and an assertion are told with the operands of their `statement`.
    pub(super) fn fact(&self, statement: Option<Vertex>) -> Option<Fact> {
        let ending = self.ending()?;
        let (callee, is_started, mut operands) =
            (ending.callee(), ending.is_started(), ending.shown_operands());
        let deed = match self.sign.clone() {
            Sign::Bytes { channel: Channel::Descriptor(descriptor), lines, is_part, .. } => {
                operands.retain(|own| {
                    !is_started && differs(own) && matches!(own.values.bad, Some(Datum::Literal(_)))
                });
                Deed::Output {
                    callee,
                    is_started,
                    is_part: is_part && !is_started,
                    descriptor,
                    lines,
                }
            }
            Sign::Bytes { lines, .. } => {
                operands.clear();
                Deed::Start { callee, strings: lines }
            }
            Sign::Excess { counts, is_partial } => {
                operands.clear();
                let callee = callee.or(ending.is_entry().then(|| ending.function().name.clone()));
                Deed::Repeat {
                    callee,
                    clause: ending.clause().map(|own| own.text.clone()),
                    counts,
                    is_partial,
                }
            }
            Sign::Use(usage) => return Some(ending.use_fact(usage)),
            Sign::Complaint(complaint) => {
                // The values at a line that a tool has merely named may be of another visit.
                operands.retain(|_| ending.cell().is_none());
                let test = statement
                    .filter(|own| own.is(Role::Test) && complaint.source == Source::Assertion);
                operands = test.map_or(operands, Vertex::shown_operands);
                Deed::Complain(complaint)
            }
            Sign::End { ends, is_crash } => {
                operands.retain(|own| own.name != RETURN);
                operands =
                    statement.filter(|own| own.is_exit()).map_or(operands, Vertex::shown_operands);
                Deed::End { callee, ends, is_crash }
            }
        };
        Some(Fact::Observed { deed, operands, doer: Doer::Both })
    }
}

impl Vertex<'_> {
    pub(super) fn use_fact(self, mut usage: Usage) -> Fact {
        let (names, processes) =
            (&self.runs.traced[self.side].run().streams, &self.runs.effects[self.side].processes);
        // Threads count from 0 in their process.
        let number = |stream: u32| {
            let threads = (0..names.len())
                .filter(|&own| processes.get(own) == processes.get(stream as usize));
            threads.filter(|&own| names.get(own) < names.get(stream as usize)).count() as u32
        };
        if let Usage::Waits { holder: other }
        | Usage::Shares {
            clash: Some(Clash::Unordered { other } | Clash::Stale { other }),
            ..
        } = &mut usage
        {
            *other = number(*other);
        }
        let mut operands = self.shown_operands();
        let has_numbers = matches!(
            usage,
            Usage::Acquires(Resource::Block(_)) | Usage::Leaks(_) | Usage::Overruns { .. }
        );
        operands
            .retain(|own| has_numbers && matches!(own.values[self.side], Some(Datum::Literal(_))));
        let (callee, doer) = match usage {
            Usage::Shares { variable, .. } => {
                operands.extend(variable.and_then(|index| self.event.cell(index).operand()));
                (None, Doer::Both)
            }
            _ => (self.callee(), self.doer(!self.is_failing() || self.is_alone())),
        };
        Fact::Observed {
            deed: Deed::Use { usage, callee, thread: number(self.position.stream) },
            operands,
            doer,
        }
    }

    /// Of the test of an endless loop, with its operands that stand still.
    pub(super) fn spin_fact(self) -> Fact {
        let last_rounds = |event: Event| {
            let all = self
                .runs
                .events(Side::Bad)
                .rev()
                .filter(|own| own.position.stream == event.position.stream);
            Vec::from_iter(all.filter(|own| own.point_index() == event.point_index()).take(ROUNDS))
        };
        let is_still = |cell: &Cell| {
            let values =
                last_rounds(cell.event).into_iter().filter_map(|own| own.cell(cell.index).value());
            let mut values = Vec::from_iter(values.filter(Value::is_known));
            values.dedup();
            values.len() == 1
        };
        let operands = self.shown_operands();
        let cells = self.operands().into_iter().filter_map(Vertex::cell).filter(is_still);
        let mut still = Vec::from_iter(cells.map(|cell| cell.variable().name.clone()));
        still.dedup();
        still.retain(|name| operands.iter().any(|own| own.name == *name));
        let deed = Deed::Spin {
            clause: self.spelling(),
            rounds: last_rounds(self.event).len() as u32,
            still,
        };
        Fact::Observed { deed, operands, doer: Doer::Both }
    }

    fn doer(self, is_alone: bool) -> Doer {
        let is_changed = self.statement().is_changed();
        match self.side {
            _ if !is_alone => Doer::Both,
            Side::Bad => Doer::Failing { is_changed },
            Side::Good => Doer::Passing { is_changed, function: self.function().name.clone() },
        }
    }

    /// Those that differ come first. The symbol of an object says nothing beside the value of its field.
    fn shown_operands(self) -> Vec<Operand> {
        let (extents, mut all) =
            (self.in_each_run().and_then(Event::extent), Vec::<Operand>::new());
        let operands = self.operands();
        let bases = bases(operands.iter().copied().chain([self]));
        let is_base = |own: &Vertex| {
            bases.contains(own) && matches!(own.value(), Some(Value::Symbol(_))) && !own.differs()
        };
        let cells = operands.into_iter().rev().filter(|own| !is_base(own)).filter_map(Vertex::cell);
        for mut operand in cells.filter_map(Cell::operand) {
            for side in Side::BOTH {
                if let (Some(Datum::Text(text)), Some(extent)) =
                    (&mut operand.values[side], extents[side])
                {
                    text.0.truncate(extent.into());
                }
            }
            if is_telling(&operand.values) && all.iter().all(|own| own.name != operand.name) {
                all.insert(0, operand);
            }
        }
        all.sort_by_key(|own| !differs(own));
        all.truncate(OPERAND_LIMIT);
        all
    }

    /// A test as the source has it, and whether it holds: in the failing run, if that has it.
    fn spelling(self) -> Option<(String, bool)> {
        let own = self.in_run(Side::Bad).unwrap_or(self);
        own.clause().and(own.cell()?.truth())
    }

    fn branch(self) -> Deed {
        let ways = Sides::from_fn(|side| match self.in_run(side) {
            Some(test) => test.way(test.guard()),
            // The other run may have another test there.
            None => self.counterpart().filter(|_| self.cell().is_none())?.way(None),
        });
        Deed::Branch { clause: self.spelling(), ways }
    }
}

fn differs(Operand { values, .. }: &Operand) -> bool {
    values.bad.is_some() && values.good.is_some() && values.bad != values.good
}
