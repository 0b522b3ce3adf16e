//! Makes findings of the chosen members: their places, their values and the ways to undo them.

use std::collections::BTreeMap;

use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::complaints::Source;
use whybroke_schemas::evidence::Evidence;
use whybroke_schemas::facts::{Deed, Doer, Fact, Resource, Usage};
use whybroke_schemas::findings::{Change, Finding, FindingKind, Force, Moment, Reading};
use whybroke_schemas::outcomes::End;
use whybroke_schemas::points::{PointKind, Role, Value};
use whybroke_schemas::trace::dependences::Position;

use super::values::{Cell, Values};
use crate::compare::{Contrast, Difference};
use crate::models::Judge;
use crate::runs::{Handle, Runs, Standing};
use crate::slice::{Sign, Symptom, Vertex};

/// The most times that a rerun forces one variable.
const REPEAT_LIMIT: usize = 16;
/// The most values that a step lists, and the most places in the list of all differences.
const READING_LIMIT: usize = 12;
const DIFFERENCE_LIMIT: usize = 2000;
/// The most events of one line that are looked at.
const LINE_EVENTS: usize = 16;

impl Runs<'_> {
    /// The failing run's value, and the next ones that differ at the same point.
    fn repeats(&self, value: &Vertex) -> Vec<Cell> {
        let cell =
            value.cell().and_then(|(event, variable)| self.paired(value.side(), event, variable));
        let Some(((position, variable), (_, alignment))) =
            cell.and_then(|it| Some((it.bad, self.alignment(Side::Bad, it.bad.0.stream)?)))
        else {
            return Vec::new();
        };
        let later = &alignment.differences
            [alignment.differences.partition_point(|it| it.event < position.event)..];
        let cells = later
            .iter()
            .filter(|it| it.variable == variable && it.contrast == Contrast::Plain)
            .map(|it| (Position { event: it.event, ..position }, variable));
        cells
            .filter(|it| self.point_at(Side::Bad, it.0) == self.point_at(Side::Bad, position))
            .take(REPEAT_LIMIT)
            .collect()
    }

    /// The first read of each name on an event's line so far, in the failing run.
    fn line_reads(&self, side: Side, position: Position) -> BTreeMap<&str, Cell> {
        let line = |it: Position| self.point(side, it).map(|it| it.line);
        let statement = self.statement(side, position);
        let before = self
            .earlier(side, statement)
            .take(LINE_EVENTS)
            .take_while(|&it| line(it) == line(statement));
        let mut reads = BTreeMap::new();
        for event in [position, statement].into_iter().chain(before).filter(|_| side == Side::Bad) {
            for (variable, _) in self.graphs.bad.values_at(event) {
                if let Some((point, _)) =
                    self.point(side, event).zip(self.writer(side, (event, variable)))
                {
                    reads
                        .entry(&point.variables[usize::from(variable)].name[..])
                        .or_insert((event, variable));
                }
            }
        }
        reads
    }

    /// The moment of a use, if it is the failing run's allocation of a block.
    pub(super) fn allocation(&self, &(handle, usage): &(Handle, Usage)) -> Option<Moment> {
        let is_it =
            matches!(usage, Usage::Acquires(Resource::Block(_)) | Usage::Leaks(Resource::Block(_)));
        (is_it && handle.side == Side::Bad)
            .then(|| self.moment(Side::Bad, self.node(handle)?.position))?
    }

    /// The next line of each run after an event that both have, if those differ.
    fn onward(&self, side: Side, position: Position) -> Option<Sides<Option<u32>>> {
        let positions = self.aligned(side, position)?;
        let lines = Sides::from_fn(|side| {
            let line = |it: Position| self.point(side, it).map(|it| it.line);
            let next = self
                .later(side, positions[side])
                .take(LINE_EVENTS)
                .find(|&it| line(it) != line(positions[side]))?;
            Some(self.place(side, next)?.line)
        });
        (lines.bad != lines.good).then_some(lines)
    }
}

impl Values<'_> {
    /// Every place where the runs differ, each at its first time.
    pub(super) fn differences(&self) -> Vec<Finding> {
        let (runs, mut places) = (self.runs, indexmap::IndexMap::<_, (Cell, u64)>::new());
        for (streams, alignment) in &runs.alignments {
            for &Difference { event, variable, contrast } in &alignment.differences {
                let position = Position { stream: streams.bad, event };
                if matches!(contrast, Contrast::Plain | Contrast::Text(_)) {
                    let place = (streams.bad, runs.point_at(Side::Bad, position), variable);
                    places.entry(place).or_insert(((position, variable), 0)).1 += 1;
                }
            }
        }
        let finding = |&(cell, count): &(Cell, u64)| {
            let subject = self.operand(Side::Bad, cell)?;
            let role = runs.point(Side::Bad, cell.0)?.variables[usize::from(cell.1)].role;
            let deed = if role == Role::Write { Deed::Write(subject) } else { Deed::Read(subject) };
            let fact = Fact::Observed { deed, operands: Vec::new(), doer: Doer::Both };
            Some(Finding {
                place: runs.place(Side::Bad, cell.0)?,
                fact,
                count,
                ..Finding::default()
            })
        };
        places.values().take(DIFFERENCE_LIMIT).filter_map(finding).collect()
    }

    pub(super) fn step(&self, side: Side, position: Position, fact: Fact) -> Option<Finding> {
        // What both runs do is told where the failing run does it, whose callers may be others.
        let (runs, own) = (
            self.runs,
            self.runs
                .aligned(side, position)
                .filter(|_| matches!(fact, Fact::Observed { doer: Doer::Both, .. })),
        );
        let (side, position) = own.map_or((side, position), |it| (Side::Bad, it.bad));
        let statement = runs.statement(side, position);
        let kind = kind(&fact);
        let mut evidence = self.evidence(side, position, &fact);
        let mut origins = BTreeMap::new();
        for (name, cell) in runs.line_reads(side, position) {
            let write = runs.write_of(side, cell).filter(|(it, _)| !it.is_possible);
            if let Some((read, (write, _))) = self.sighting(side, cell).zip(write) {
                origins.insert(name.to_owned(), write.statement.place.clone());
                evidence.writes.push((name.to_owned(), read, write));
            }
        }
        Some(Finding {
            evidence,
            kind,
            place: runs.place(side, statement)?,
            callers: runs.call_stack(side, statement),
            moment: runs
                .failing_position(side, position)
                .and_then(|it| runs.moment(Side::Bad, it))
                .unwrap_or_default(),
            values: self.readings(side, position, &fact),
            origins,
            onward: runs
                .onward(side, position)
                .filter(|_| matches!(fact, Fact::Observed { deed: Deed::Branch { .. }, .. }))
                .unwrap_or_default(),
            fact,
            count: 1,
            ..Finding::default()
        })
    }

    fn evidence(&self, side: Side, position: Position, fact: &Fact) -> Evidence {
        let runs = self.runs;
        let Fact::Observed { deed, doer, .. } = fact else { return Evidence::default() };
        let events = Sides::from_fn(|it| {
            if it == side { Some(position) } else { Some(runs.aligned(side, position)?[it]) }
        });
        let is_alone = matches!(doer, Doer::Failing { is_changed: false } | Doer::Passing { .. });
        // A result is no call of the function that returns it.
        let is_own_result = matches!(deed, Deed::Return { .. })
            && runs.point(side, position).is_some_and(|it| it.kind == PointKind::Exit);
        let is_sayable = matches!(doer, Doer::Failing { .. }) || !is_own_result;
        Evidence {
            moments: Sides::from_fn(|it| runs.moment(it, events[it]?)),
            parting: events
                .good
                .is_none()
                .then(|| runs.moment(Side::Good, runs.anchor(side, position)?.good))
                .flatten(),
            statement: runs.located(side, runs.statement(side, position)),
            omission: (is_alone && is_sayable)
                .then(|| runs.omission(side, position, deed, doer))
                .flatten(),
            ..Evidence::default()
        }
    }

    /// Adds the moments of a step that tells the symptom, which each run may come to in its own way.
    pub(super) fn add_symptom(&self, step: &mut Finding, symptom: &Symptom) {
        let runs = self.runs;
        if let (Sign::Excess { .. }, Some(own)) = (&symptom.sign, &step.evidence.moments.bad) {
            let partner = runs.matching.partner(Side::Bad, own.point);
            step.evidence.moments.good =
                partner.map(|point| Moment { point, hit: 0, ..own.clone() });
        }
        if matches!(symptom.sign, Sign::Bytes(..) | Sign::End { .. }) {
            let own = Sides::from_fn(|side| {
                runs.moment(side, runs.node(symptom.shown_at(side)?)?.position)
            });
            // An output has the name of the first process that holds it, which need not be its writer.
            let writer = own
                .bad
                .as_ref()
                .or(own.good.as_ref())
                .filter(|_| matches!(symptom.sign, Sign::Bytes(..)));
            let stream = writer.map_or(&symptom.process, |it| &it.stream).clone();
            let whole_run = Moment { stream, ..Moment::default() };
            step.evidence.moments =
                Sides::from_fn(|side| own[side].clone().or(Some(whole_run.clone())));
        }
        step.evidence.allocation = symptom.story.iter().find_map(|it| runs.allocation(it));
    }

    /// Adds what is known of a step's own value: its clause, what the models say, and the ways to undo it.
    pub(super) fn complete(
        &self,
        step: &mut Finding,
        vertex: &Vertex,
        judge: &Judge,
    ) -> Option<()> {
        let (runs, side, cell) = (self.runs, vertex.side(), vertex.cell()?);
        let paired = runs.paired(side, cell.0, cell.1);
        let cells = Sides::from_fn(|own| if own == side { Some(cell) } else { Some(paired?[own]) });
        step.evidence.tests = Sides::from_fn(|own| self.test(own, cells[own]?));
        step.remedies = self.remedies(vertex);
        let (position, variable) = cells.bad?;
        let (point, value) =
            (runs.point_at(Side::Bad, position)?, self.value(Side::Bad, cells.bad?)?);
        if let Some(clause) = runs.points.bad.clause(point, variable) {
            (step.place.line, step.column) = (clause.line, Some(clause.column));
        }
        let operands = runs.cells(side, &vertex.node).into_iter();
        let operands = operands.filter_map(|own| runs.vertex(runs.value_node(side, own)?));
        step.unusualness = operands.fold(self.unusualness(vertex, judge), |most, own| {
            most.max(self.unusualness(&own, judge))
        });
        let mut onward = runs
            .later(Side::Bad, position)
            .take(LINE_EVENTS)
            .filter_map(|own| runs.point(Side::Bad, own));
        if let Some(next) = onward
            .find(|own| own.line != step.place.line)
            .filter(|_| runs.is_test(side, &vertex.node))
        {
            step.unusual = judge.objection_to_way(next);
            step.unusualness = step.unusualness.max(judge.unusualness_of_way(next));
        }
        let passing = self
            .value(Side::Good, cells.good?)
            .filter(|_| matches!(vertex.standing, Standing::Differs(_)))?;
        let objection = judge.objection(point, variable, self.event(Side::Bad, position), passing);
        (step.unusual, step.range) =
            (step.unusual.take().or(objection), judge.range(point, variable.into(), value));
        Some(())
    }

    /// 0 for a value that the failing run does not have.
    pub(super) fn unusualness(&self, vertex: &Vertex, judge: &Judge) -> f64 {
        let found = || {
            let (position, variable) = self.runs.in_failing_run(vertex)?.cell()?;
            let values = Some(self.event(Side::Bad, position)).filter(|own| !own.is_empty())?;
            Some(judge.unusualness(self.runs.point_at(Side::Bad, position)?, variable, values))
        };
        found().unwrap_or(0.0)
    }

    /// The passing run's value once, and then each time. A test that has none is turned the other way.
    pub(super) fn remedies(&self, vertex: &Vertex) -> Vec<Vec<Force>> {
        let runs = self.runs;
        let force = |(position, variable): Cell, value: Value| {
            Some(Force {
                moment: runs.moment(Side::Bad, position)?,
                variable,
                change: Change::To(value),
            })
        };
        let passing = |cell: Cell| match self
            .value(Side::Good, runs.paired(Side::Bad, cell.0, cell.1)?.good)?
        {
            value @ (Value::Integer(_) | Value::Float(_) | Value::Null | Value::Symbol(_)) => {
                force(cell, value.clone())
            }
            _ => None,
        };
        let turned = |cell: Cell| {
            force(cell, Value::Integer((*self.value(Side::Bad, cell)? == Value::Integer(0)).into()))
        };
        let all = match vertex.standing {
            Standing::Differs(_) => {
                let forces = Vec::from_iter(runs.repeats(vertex).into_iter().map(passing));
                Vec::from_iter(forces.into_iter().map_while(|force| force))
            }
            _ if vertex.side() == Side::Bad && runs.is_test(Side::Bad, &vertex.node) => {
                Vec::from_iter(vertex.cell().and_then(turned))
            }
            _ => Vec::new(),
        };
        let mut remedies = vec![all[..all.len().min(1)].to_vec(), all];
        remedies.dedup();
        remedies.retain(|forces| !forces.is_empty());
        remedies
    }

    /// The step's own values come first, and then the others of its event.
    fn readings(&self, side: Side, position: Position, fact: &Fact) -> Vec<Reading> {
        let Fact::Observed { operands, .. } = fact else { return Vec::new() };
        let others = self.runs.graphs[side]
            .values_at(position)
            .into_iter()
            .filter_map(|it| self.reading(side, (position, it.0)));
        let mut readings = Vec::<Reading>::new();
        for operand in
            super::facts::subject(fact).into_iter().chain(operands).cloned().chain(others)
        {
            let Sides { bad, good } = Sides::from_fn(|side| {
                operand.values[side].as_ref().map(whybroke_wording::values::datum)
            });
            if let Some(failing) = bad.filter(|_| readings.iter().all(|it| it.name != operand.name))
            {
                readings.push(Reading { name: operand.name, failing, passing: good });
            }
        }
        readings.truncate(READING_LIMIT);
        readings
    }
}

fn kind(fact: &Fact) -> FindingKind {
    let Fact::Observed { deed, .. } = fact else { return FindingKind::Value };
    match deed {
        Deed::End { is_crash, ends, .. }
            if *is_crash || !matches!(ends.bad, Some(End::Exited(_))) =>
        {
            FindingKind::Crash
        }
        Deed::Complain(complaint) if complaint.source != Source::Check => FindingKind::Crash,
        Deed::Use {
            usage:
                Usage::Overruns { .. }
                | Usage::UsesFreed { .. }
                | Usage::FreesAgain
                | Usage::Waits { .. },
            ..
        } => FindingKind::Crash,
        Deed::Branch { .. }
        | Deed::Call(_)
        | Deed::Pass(_)
        | Deed::Jump { .. }
        | Deed::Spin { .. }
        | Deed::Repeat { .. }
        | Deed::Use { .. } => FindingKind::Flow,
        _ => FindingKind::Value,
    }
}
