//! What each member of a slice has to tell.

use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::facts::Clash;
use whybroke_schemas::facts::{Datum, Deed, Doer, Fact, Link, Operand, Resource, Usage};
use whybroke_schemas::points::{PointKind, RETURN, Role, Value, ValueKind, Variable};
use whybroke_schemas::trace::dependences::{Node, Operation, Position};
use whybroke_schemas::trace::effects::{Channel, Output};

use super::values::{Cell, Values};
use crate::compare::Contrast;
use crate::runs::{Handle, Runs, Standing};
use crate::slice::{Member, Part, Sign, Slice, Symptom};

/// The most operands of a step.
const OPERANDS: usize = 4;

/// Where a pointer leads says something only if the other run's leads elsewhere.
pub(super) fn is_telling(values: &Sides<Option<Datum>>) -> bool {
    match (&values.bad, &values.good) {
        (Some(Datum::Into(bad)), Some(Datum::Into(good))) => {
            (&bad.home, bad.offset) != (&good.home, good.offset)
        }
        _ => {
            Side::BOTH.iter().any(|&side| values[side].as_ref().is_some_and(|it| !it.is_address()))
        }
    }
}

impl Member {
    pub(super) fn cell(&self) -> Option<Cell> {
        match self.node.operation {
            Operation::Value { variable, .. } => Some((self.node.position, variable)),
            _ => None,
        }
    }
}

impl Runs<'_> {
    /// Whether changed code hands on a pointer that the slice goes through. Its number may agree.
    pub(super) fn is_wrong_pointer(&self, member: &Member) -> bool {
        let is_handed_on = |it: &Variable| it.kind == ValueKind::Pointer && it.role != Role::Read;
        member.part == Part::Trunk
            && self.variable(member.handle.side, &member.node).is_some_and(is_handed_on)
            && self.is_in_change(member)
    }

    /// Whether a member may be worth a step, as far as that is known without its values.
    pub(super) fn is_notable(&self, member: &Member) -> bool {
        let (side, position) = (member.handle.side, member.node.position);
        let Some(point) = self.point(side, position) else { return false };
        match (member.node.operation, member.standing) {
            _ if member.usage.is_some() => true,
            (Operation::Value { .. }, Standing::Agrees) if self.is_wrong_pointer(member) => true,
            (Operation::Value { .. }, Standing::Agrees) => {
                matches!(member.part, Part::Origin | Part::Operand)
            }
            (Operation::Value { .. }, standing) => standing != Standing::Differs(Contrast::Noise),
            (Operation::Jump, _) => true,
            (Operation::Store | Operation::Temporary, _)
                if member.part == Part::Trunk && self.is_changed(side, position) =>
            {
                true
            }
            (Operation::Branch, _) => !point.kind.is_call(),
            (Operation::Call, standing) => point.kind.is_call() && standing == Standing::Alone,
            (Operation::Summary { .. } | Operation::Opaque | Operation::Store, _) => {
                matches!(point.kind, PointKind::LibraryCall(_))
            }
            (Operation::Temporary, _) => false,
        }
    }
}

impl Values<'_> {
    pub(super) fn fact(&self, slice: &Slice, index: usize) -> Option<Fact> {
        let (runs, member) = (self.runs, &slice.members[index]);
        let (side, node) = (member.handle.side, &member.node);
        let point = runs.point(side, node.position)?;
        let function = runs.points[side].function_of(point).name.clone();
        if let Some(usage) = member.usage {
            return Some(self.usage(usage, side, node));
        }
        let deed = match (node.operation, runs.variable(side, node)) {
            (Operation::Value { .. }, Some(it)) if it.role == Role::Test => {
                self.branch(slice, index)
            }
            (Operation::Value { .. }, Some(it)) => {
                let subject = self.operand(side, member.cell()?)?;
                match (&point.kind, it.role) {
                    (PointKind::Entry, _) => {
                        Deed::Receive { function: function.clone(), parameter: subject }
                    }
                    (PointKind::Exit, _) => {
                        Deed::Return { function: function.clone(), result: subject }
                    }
                    (PointKind::Returned, _) => Deed::Return {
                        function: it.name.trim_end_matches("()").to_owned(),
                        result: subject,
                    },
                    (_, Role::Write) => Deed::Write(subject),
                    _ => Deed::Read(subject),
                }
            }
            (Operation::Jump, _) => {
                let landing = Position { event: node.position.event + 1, ..node.position };
                Deed::Jump {
                    callee: runs.callee_at(side, node.position)?,
                    lands: runs.place(side, landing)?,
                }
            }
            (Operation::Branch, _) if node.inputs.is_empty() => {
                Deed::Pass(runs.way(side, node.position, None, None))
            }
            (Operation::Branch, _) => self.branch(slice, index),
            (Operation::Store | Operation::Temporary, _) if !point.kind.is_call() => Deed::Compute,
            _ => match runs.wrong_command(member.handle).map(|it| it.sign) {
                Some(Sign::Bytes(_, strings)) => {
                    Deed::Start { callee: runs.callee_at(side, node.position), strings }
                }
                _ => {
                    let callee = runs.callee_at(side, node.position)?;
                    match self.written_by(slice, member) {
                        Some(written) => Deed::Fill { callee, written },
                        None => Deed::Call(callee),
                    }
                }
            },
        };
        let deed = match deed {
            Deed::Branch { clause, .. } if member.part == Part::Loop => self.spin(node, clause),
            deed => deed,
        };
        let is_changed = runs.is_changed(side, runs.statement(side, node.position));
        let doer = match (member.standing, side) {
            (Standing::Agrees, _) if matches!(member.part, Part::Operand | Part::Trunk) => {
                Doer::Both
            }
            (Standing::Agrees, _) => Doer::Alike { is_used: side == Side::Bad },
            (Standing::Differs(_) | Standing::Unnamed, _) => Doer::Both,
            (Standing::Alone, Side::Bad) if member.part == Part::Loop => Doer::Both,
            (Standing::Alone, Side::Bad) => Doer::Failing { is_changed },
            (Standing::Alone, Side::Good) => Doer::Passing { is_changed, function },
        };
        let operands = match deed {
            Deed::Start { .. } | Deed::Jump { .. } => Vec::new(),
            Deed::Receive { ref parameter, .. } => {
                let differs = |it: &Operand| {
                    it != parameter && it.values.good.is_some() && it.values.bad != it.values.good
                };
                self.operands(side, node).into_iter().filter(differs).collect()
            }
            _ => self.operands(side, node),
        };
        let mut deed = deed;
        if let Deed::Spin { still, .. } = &mut deed {
            still.retain(|name| operands.iter().any(|it| it.name == *name));
        }
        Some(Fact::Observed { deed, operands, doer })
    }

    /// The value that the slice next reads, if a library call without a summary has written it in both runs.
    fn written_by(&self, slice: &Slice, call: &Member) -> Option<Operand> {
        let (runs, side) = (self.runs, call.handle.side);
        let mut effects = std::iter::successors(Some(call), |it| Some(&slice.members[it.effect?]));
        let reader = effects.find(|it| it.node.position != call.node.position)?;
        let cells = runs.paired(reader.handle.side, reader.node.position, reader.cell()?.1)?;
        let calls = runs.aligned(side, call.node.position)?;
        let is_read = runs.variable(reader.handle.side, &reader.node)?.role == Role::Read;
        let is_its_work = Side::BOTH
            .iter()
            .all(|&it| runs.writer(it, cells[it]).is_some_and(|own| own.position == calls[it]));
        (call.node.operation == Operation::Opaque && is_read && is_its_work)
            .then(|| self.operand(Side::Bad, cells.bad))?
    }

    pub(super) fn symptom(&self, symptom: &Symptom, side: Side, node: &Node) -> Fact {
        let callee = self.runs.callee_at(side, node.position);
        let is_started = self.runs.is_started(side, node);
        let (deed, operands) = match symptom.sign.clone() {
            Sign::Bytes(Channel::Descriptor(descriptor), lines) => {
                let mut operands = self.operands(side, node);
                operands.retain(|it| {
                    !is_started
                        && it.values.bad != it.values.good
                        && matches!(
                            (&it.values.bad, &it.values.good),
                            (Some(Datum::Literal(_)), Some(_))
                        )
                });
                (
                    Deed::Output {
                        callee,
                        is_started,
                        is_part: symptom.is_part && !is_started,
                        descriptor,
                        lines,
                    },
                    operands,
                )
            }
            Sign::Bytes(_, strings) => (Deed::Start { callee, strings }, Vec::new()),
            Sign::Excess { counts, is_partial } => {
                let entered =
                    self.runs.point(side, node.position).filter(|it| it.kind == PointKind::Entry);
                let callee = entered
                    .map(|it| self.runs.points[side].function_of(it).name.clone())
                    .or(callee);
                let clause = self.runs.clause(side, node).map(|it| it.text.clone());
                (Deed::Repeat { callee, clause, counts, is_partial }, Vec::new())
            }
            Sign::Use(usage) => return self.usage(usage, side, node),
            // The values at a line that a tool has merely named may be of another visit.
            Sign::Complaint(complaint) if matches!(node.operation, Operation::Value { .. }) => {
                (Deed::Complain(complaint), Vec::new())
            }
            Sign::Complaint(complaint) => (Deed::Complain(complaint), self.operands(side, node)),
            Sign::End { ends, is_crash } => (
                Deed::End { callee, ends, is_crash },
                self.operands(side, node).into_iter().filter(|it| it.name != RETURN).collect(),
            ),
        };
        Fact::Observed { deed, operands, doer: Doer::Both }
    }

    fn usage(&self, usage: Usage, side: Side, node: &Node) -> Fact {
        let (runs, position) = (self.runs, node.position);
        let (names, processes) = (&runs.traced[side].run().streams, &runs.effects[side].processes);
        let thread = |own: u32| {
            let is_earlier = |&it: &usize| {
                processes.get(it) == processes.get(own as usize)
                    && Some(&names[it]) < names.get(own as usize)
            };
            (0..names.len()).filter(is_earlier).count() as u32
        };
        let usage = match usage {
            Usage::Waits { holder } => Usage::Waits { holder: thread(holder) },
            Usage::Shares { is_write, variable, clash } => {
                let clash = clash.map(|it| match it {
                    Clash::Unordered { other } => Clash::Unordered { other: thread(other) },
                    Clash::Stale { other } => Clash::Stale { other: thread(other) },
                });
                let deed = Deed::Use {
                    usage: Usage::Shares { is_write, variable, clash },
                    callee: None,
                    thread: thread(position.stream),
                };
                let operands =
                    Vec::from_iter(variable.and_then(|it| self.operand(side, (position, it))));
                return Fact::Observed { deed, operands, doer: Doer::Both };
            }
            usage => usage,
        };
        let function =
            runs.point(side, position).map(|it| runs.points[side].function_of(it).name.clone());
        let doer = match (side, runs.standing(side, node)) {
            (Side::Good, _) => Doer::Passing {
                is_changed: runs.is_changed(side, position),
                function: function.unwrap_or_default(),
            },
            (_, Standing::Alone) => Doer::Failing { is_changed: runs.is_changed(side, position) },
            _ => Doer::Both,
        };
        let mut operands = self.operands(side, node);
        let has_numbers = matches!(
            usage,
            Usage::Acquires(Resource::Block(_)) | Usage::Leaks(_) | Usage::Overruns { .. }
        );
        operands.retain(|it| has_numbers && matches!(it.values[side], Some(Datum::Literal(_))));
        let callee = runs.callee_at(side, position);
        let deed = Deed::Use { usage, callee, thread: thread(position.stream) };
        Fact::Observed { deed, operands, doer }
    }

    /// Those that differ come first.
    fn operands(&self, side: Side, node: &Node) -> Vec<Operand> {
        let (runs, mut all) = (self.runs, Vec::<Operand>::new());
        let calls = Sides::from_fn(|it| {
            if it == side {
                Some(node.position)
            } else {
                Some(runs.aligned(side, node.position)?[it])
            }
        });
        let extents = Sides::from_fn(|it| {
            runs.extent(
                it,
                calls[it]
                    .filter(|&call| runs.point(it, call).is_some_and(|it| it.kind.is_call()))?,
            )
        });
        for mut operand in
            runs.cells(side, node).into_iter().rev().filter_map(|it| self.operand(side, it))
        {
            for side in Side::BOTH {
                if let (Some(Datum::Text(text)), Some(extent)) =
                    (&mut operand.values[side], extents[side])
                {
                    text.0.truncate(extent);
                }
            }
            if is_telling(&operand.values) && all.iter().all(|it| it.name != operand.name) {
                all.insert(0, operand);
            }
        }
        // The symbol of an object says nothing beside the value of its field.
        let names = Vec::from_iter(
            all.iter()
                .map(|it| &it.name)
                .chain(runs.variable(side, node).map(|it| &it.name))
                .cloned(),
        );
        all.retain(|own| {
            own.values.good.is_some() && own.values.bad != own.values.good
                || !names
                    .iter()
                    .any(|it| it.strip_prefix(&own.name).is_some_and(|it| it.starts_with("->")))
        });
        all.sort_by_key(|it| {
            it.values.good.is_none() || it.values.bad.is_none() || it.values.good == it.values.bad
        });
        all.truncate(OPERANDS);
        all
    }

    fn branch(&self, slice: &Slice, index: usize) -> Deed {
        let (runs, member) = (self.runs, &slice.members[index]);
        let (own, position) = (member.handle.side, member.node.position);
        let cells = Sides::from_fn(|side| match member.cell() {
            Some(cell) if side == own => Some(cell),
            cell => Some(runs.paired(own, position, cell?.1)?[side]),
        });
        let clause = |side: Side| {
            cells[side].and_then(|(position, variable)| {
                runs.points[side].clause(runs.point_at(side, position)?, variable)
            })
        };
        let told = if cells.bad.is_some() { Side::Bad } else { own };
        let holds =
            cells[told].and_then(|it| self.value(told, it)).map(|it| *it != Value::Integer(0));
        let written =
            clause(told).zip(holds).map(|(it, holds)| (it.text.clone(), holds != it.is_negated));

        let positions = runs.aligned(own, position);
        let ways = Sides::from_fn(|side| {
            let branch = if side == own { position } else { positions?[side] };
            // The slice goes on at what the branch has led to, if it does so in this run.
            let effects = std::iter::successors(Some(index), |&it| {
                slice.members[it].effect.filter(|_| slice.members[it].link == Link::Control)
            });
            let is_own_deed = |it: &&Member| {
                it.handle.side == side
                    && it.standing == Standing::Alone
                    && runs.depth(side, it.node.position) == runs.depth(side, branch)
                    && it.node.position.stream == branch.stream
            };
            let leading = effects
                .skip(1)
                .map(|it| &slice.members[it])
                .filter(is_own_deed)
                .find(|it| it.node.operation == Operation::Call);
            runs.way(
                side,
                branch,
                clause(side).and_then(|it| it.guard.as_ref()),
                leading.map(|it| it.node.position),
            )
        });
        Deed::Branch { clause: written, ways }
    }
}

impl Runs<'_> {
    /// Whether a node is the work of a program that the project has started.
    pub(super) fn is_started(&self, side: Side, node: &Node) -> bool {
        let is_exec = |it: &Output| matches!(it.channel, Channel::Command(id) if self.node(Handle { side, id }).is_some_and(|it| it.position == node.position));
        node.operation == Operation::Opaque && self.effects[side].outputs.iter().any(is_exec)
    }
}
