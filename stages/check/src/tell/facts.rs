//! What each member of a slice has to tell.

use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::facts::{Clash, Datum, Deed, Doer, Fact, Operand, Resource, Usage};
use whybroke_schemas::points::{PointKind, RETURN, Role, Value};
use whybroke_schemas::trace::dependences::{Dependence, Node, Operation, Position};
use whybroke_schemas::trace::effects::{Channel, Output};

use super::values::{Cell, Values};
use crate::runs::{Handle, Runs, Standing};
use crate::slice::{Member, Part, Route, Sign, Symptom, Vertex};

/// The most operands of a step.
const OPERANDS: usize = 4;

/// Where a pointer leads says something only if the other run's leads elsewhere.
pub(super) fn is_telling(values: &Sides<Option<Datum>>) -> bool {
    match (&values.bad, &values.good) {
        (Some(Datum::Into(bad)), _) if bad.bytes.is_some() => true,
        (Some(Datum::Into(bad)), Some(Datum::Into(good))) => {
            (&bad.home, bad.offset) != (&good.home, good.offset)
        }
        _ => {
            Side::BOTH.iter().any(|&side| values[side].as_ref().is_some_and(|it| !it.is_address()))
        }
    }
}

/// The value that a fact is about.
pub(super) fn subject(fact: &Fact) -> Option<&Operand> {
    let Fact::Observed { deed, .. } = fact else { return None };
    match deed {
        Deed::Read(subject)
        | Deed::Write(subject)
        | Deed::Fill { written: subject, .. }
        | Deed::Receive { parameter: subject, .. }
        | Deed::Return { result: subject, .. } => Some(subject),
        _ => None,
    }
}

impl Values<'_> {
    pub(super) fn fact(&self, route: &Route, index: usize) -> Option<Fact> {
        let (runs, Member { vertex, part, .. }) = (self.runs, &route.members[index]);
        let (side, node) = (vertex.side(), &vertex.node);
        let point = runs.point(side, node.position)?;
        let function = runs.points[side].function_of(point).name.clone();
        if let Part::Use(usage) = *part {
            return Some(self.usage(usage, side, node));
        }
        let mut deed = match (node.operation, runs.role(vertex)) {
            _ if *part == Part::Loop => self.spin(node, self.clause(vertex)),
            (_, Some(Role::Test)) => self.branch(vertex),
            (_, Some(role)) => {
                let (subject, function) = (self.operand(side, vertex.cell()?)?, function.clone());
                match (&point.kind, role) {
                    (PointKind::Entry, _) => Deed::Receive { function, parameter: subject },
                    (PointKind::Exit, _) => Deed::Return { function, result: subject },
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
                Deed::Pass(runs.way(side, node.position, None))
            }
            (Operation::Branch, _) => self.branch(vertex),
            (Operation::Store | Operation::Temporary, _) if !point.kind.is_call() => Deed::Compute,
            _ => match runs.wrong_command(vertex.handle).map(|it| it.sign) {
                Some(Sign::Bytes(_, strings)) => {
                    Deed::Start { callee: runs.callee_at(side, node.position), strings }
                }
                _ => {
                    let callee = runs.callee_at(side, node.position)?;
                    match self.written_by(route, index) {
                        Some(written) => Deed::Fill { callee, written },
                        None => Deed::Call(callee),
                    }
                }
            },
        };
        let is_changed = runs.is_changed(side, runs.statement(side, node.position));
        let doer = match (vertex.standing, side) {
            (Standing::Alone, Side::Bad) if *part != Part::Loop => Doer::Failing { is_changed },
            (Standing::Alone, Side::Good) => Doer::Passing { is_changed, function },
            _ => Doer::Both,
        };
        let mut operands = self.operands(side, node);
        match &mut deed {
            Deed::Start { .. } | Deed::Jump { .. } => operands.clear(),
            Deed::Receive { parameter, .. } => operands.retain(|it| {
                it != parameter && it.values.good.is_some() && it.values.bad != it.values.good
            }),
            Deed::Spin { still, .. } => {
                still.retain(|name| operands.iter().any(|it| it.name == *name))
            }
            _ => {}
        }
        Some(Fact::Observed { deed, operands, doer })
    }

    /// The value that the route next reads, if a library call without a summary has written it in both runs.
    fn written_by(&self, route: &Route, index: usize) -> Option<Operand> {
        let (runs, call) = (self.runs, &route.members[index].vertex);
        let mut effects = route.onward(index).map(|own| &route.members[own].vertex);
        let reader = effects.find(|own| own.position() != call.position())?;
        let cells = runs.paired(reader.side(), reader.position(), reader.cell()?.1)?;
        let calls = runs.aligned(call.side(), call.position())?;
        let is_its_work = Side::BOTH
            .iter()
            .all(|&it| runs.writer(it, cells[it]).is_some_and(|own| own.position == calls[it]));
        (call.node.operation == Operation::Opaque
            && runs.role(reader)? == Role::Read
            && is_its_work)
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
        // The symbol of an object says nothing beside the value of its field.
        let cells = runs.cells(side, node);
        let values = cells.iter().filter_map(|&cell| runs.node(runs.value_node(side, cell)?));
        let inputs = values.chain([node.clone()]).flat_map(|own| own.inputs);
        let bases =
            Vec::from_iter(inputs.filter(|(kind, _)| *kind != Dependence::Data).map(|(_, id)| id));
        let is_base = |&cell: &Cell| {
            let own = runs.value_node(side, cell).and_then(|own| runs.vertex(own));
            matches!(self.value(side, cell), Some(Value::Symbol(_)))
                && own.is_some_and(|own| {
                    bases.contains(&own.handle.id) && !matches!(own.standing, Standing::Differs(_))
                })
        };
        let cells = cells.into_iter().rev().filter(|cell| !is_base(cell));
        for mut operand in cells.filter_map(|cell| self.operand(side, cell)) {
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
        all.sort_by_key(|it| {
            it.values.good.is_none() || it.values.bad.is_none() || it.values.good == it.values.bad
        });
        all.truncate(OPERANDS);
        all
    }

    /// A test as the source has it, and whether it holds: in the failing run, if that has it.
    fn clause(&self, test: &Vertex) -> Option<(String, bool)> {
        let own = self.runs.in_failing_run(test).unwrap_or(test.clone());
        self.runs.clause(own.side(), &own.node).and(self.truth(own.side(), own.cell()?))
    }

    fn branch(&self, test: &Vertex) -> Deed {
        let (runs, own) = (self.runs, test.side());
        let ways = Sides::from_fn(|side| {
            let (branch, node) = match side == own {
                true => (test.position(), Some(test.node.clone())),
                false => {
                    let partner = runs.partner(own, &test.node).and_then(|other| runs.node(other));
                    // The other run may have another test there.
                    (partner.is_some() || test.cell().is_none()).then_some(())?;
                    (runs.aligned(own, test.position())?[side], partner)
                }
            };
            runs.way(side, branch, node.and_then(|node| runs.clause(side, &node)?.guard.as_ref()))
        });
        Deed::Branch { clause: self.clause(test), ways }
    }
}

impl Runs<'_> {
    /// Whether a node is the work of a program that the project has started.
    pub(crate) fn is_started(&self, side: Side, node: &Node) -> bool {
        let is_exec = |it: &Output| matches!(it.channel, Channel::Command(id) if self.node(Handle { side, id }).is_some_and(|it| it.position == node.position));
        node.operation == Operation::Opaque && self.effects[side].outputs.iter().any(is_exec)
    }
}
