//! The origins: who last computed each value that a statement goes by, whether or not the runs agree on it.

use std::cmp::Reverse;

use indexmap::IndexSet;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::facts::{Datum, Deed, Fact, Link};
use whybroke_schemas::findings::StepRole;
use whybroke_schemas::points::{PointKind, Role, Value};
use whybroke_schemas::strands::Visibility;
use whybroke_schemas::trace::dependences::{Dependence, Position};
use whybroke_strands::UNUSUAL;

use super::teller::Teller;
use crate::runs::{Handle, Runs, Standing};
use crate::slice::{Part, Vertex};

/// How far back the origins go while their values are unusual.
const DEPTH_LIMIT: usize = 3;
/// The most nodes or events of one call that are searched for what it takes in.
const CALL_LIMIT: usize = 2000;

impl Teller<'_> {
    /// `ends_at_symptom` says whether the route leads to the symptom that is told.
    pub(super) fn add_origins(&mut self, ends_at_symptom: bool) {
        let ending = self.ending.clone().filter(|_| ends_at_symptom);
        let ending = ending.as_ref();
        for lead in self.strand.leads.clone() {
            let member = self.members.get(&lead).copied();
            let member = member.or_else(|| self.route.find(ending?.handle));
            // What the old code has computed needs no explaining, but what its lost guard has tested does.
            let is_open = |own: &Vertex| {
                own.side() == Side::Bad
                    || own.standing != Standing::Alone
                    || self.runs.role(own) == Some(Role::Test)
            };
            if let Some(member) = member.filter(|&own| is_open(self.vertex(own))) {
                self.add_origins_of(lead, member, 0);
            }
        }
        self.add_stale();
        ending.into_iter().for_each(|ending| _ = self.add_fatal_operand(ending));
    }

    /// Past the first, an origin must have made an unusual value, and lie in a call that is not yet shown.
    fn add_origins_of(&mut self, index: u32, member: usize, depth: usize) -> Option<()> {
        let mut found = Vec::new();
        for operand in self.operands(member) {
            let is_unusual = self.values.unusualness(self.vertex(operand), self.judge) >= UNUSUAL;
            let is_index = self.route.members[operand].link == Link::Address;
            let origin = self.origin(operand).filter(|&own| {
                let (origin, user) = (self.vertex(own), self.vertex(member));
                !self.share_line(origin, user)
                    && !self.counts_rounds(origin)
                    && !self.is_old_result(origin)
                    && (!is_index || is_unusual || self.is_in_episode(origin))
                    && (depth == 0 || is_unusual && self.call_of(origin) != self.call_of(user))
            });
            found
                .extend(origin.map(|own| {
                    ((is_index, !is_unusual, Reverse(self.vertex(own).handle.id)), own)
                }));
        }
        let ((_, is_usual, _), origin) = found.into_iter().min()?;
        let way = Vec::from_iter(self.route.onward(origin).take_while(|&own| own != member));
        let link = way.iter().map(|&own| self.route.members[own].link).max()?;
        // The commit may have edited a statement that hands the value on, outside the culprit.
        let is_edited = |own: &&usize| {
            let vertex = self.vertex(**own);
            vertex.side() == Side::Bad
                && self.is_statement(vertex)
                && vertex.standing == Standing::Agrees
                && self.call_of(vertex) != self.call_of(self.vertex(member))
                && self.is_of_commit(vertex)
        };
        let carrier = way[1..].iter().find(is_edited).copied();
        let carrier = carrier.and_then(|own| self.add_to_change(own, Visibility::Optional));
        let added = self.add_origin(origin, Visibility::Optional)?;
        self.strand.candidates[index as usize].origins =
            carrier.into_iter().chain([added]).map(|own| (own, link)).collect();
        (!is_usual && depth + 1 < DEPTH_LIMIT)
            .then(|| self.add_origins_of(added, origin, depth + 1))?
    }

    /// Whether a statement works from its own last result, as `i++` does. That tells only which round it is.
    fn counts_rounds(&self, vertex: &Vertex) -> bool {
        let (runs, side) = (self.runs, vertex.side());
        let writers = runs.cells(side, &vertex.node).into_iter();
        let mut writers = writers.filter_map(|cell| runs.writer(side, cell));
        writers
            .any(|own| runs.point_at(side, own.position) == runs.point_at(side, vertex.position()))
    }

    /// What a function returns that the commit has left alone stands in the listing, beside its call.
    fn is_old_result(&self, vertex: &Vertex) -> bool {
        let point = self.runs.point(vertex.side(), vertex.position());
        point.is_some_and(|own| own.kind == PointKind::Exit)
            && !self.is_in_edited_function(vertex.side(), vertex.position())
    }

    fn add_origin(&mut self, member: usize, visibility: Visibility) -> Option<u32> {
        // Of a pointer that leads to no known object there is nothing to tell.
        let vertex = self.vertex(member);
        if let Some(cell) = vertex.cell() {
            let operand = self.values.operand(vertex.side(), cell)?;
            (operand.values[vertex.side()] != Some(Datum::Pointer)).then_some(())?;
        }
        let is_failing = vertex.side() == Side::Bad;
        let index = self.add(member, visibility)?;
        let own = &mut self.strand.candidates[index as usize];
        if own.step.role == StepRole::Effect && self.members.get(&index) == Some(&member) {
            own.step.role = StepRole::Origin;
            // That the passing run does not come there is beside the point.
            own.step.evidence.omission.take_if(|_| is_failing);
        }
        Some(index)
    }

    /// The failing run may go by an older write than the passing run does. Then both writes are told.
    fn add_stale(&mut self) -> Option<()> {
        let (runs, onset) = (self.runs, self.route.onset?);
        let failing = runs.in_failing_run(self.vertex(onset))?;
        let reader = self.route.add(runs, Some(onset), failing, Link::Data, Part::Inner);
        let root = self.vertex(self.route.root?).clone();
        let stored = self.origin(reader)?;
        let write = self.vertex(stored);
        let is_told = if root.side() == Side::Good {
            self.call_of(write) != self.call_of(&root) && runs.time(write) <= runs.time(&root)
        } else {
            self.add_newer_write(reader, stored).is_some()
        };
        is_told.then(|| _ = self.add_origin(stored, Visibility::Always))
    }

    /// In place of a read, the passing run may go by something else that a later call has written.
    fn add_newer_write(&mut self, reader: usize, stored: usize) -> Option<u32> {
        let (runs, reader, stored) = (self.runs, self.vertex(reader), self.vertex(stored));
        let statement = runs.statement(Side::Bad, reader.position());
        let call = runs.aligned(Side::Bad, runs.entry(Side::Bad, statement))?;
        (self.call_of(stored) != Some(call.bad)).then_some(())?;
        let ends = Sides { bad: Some(reader.handle), good: runs.partner(Side::Bad, &reader.node) };
        // If the passing run has written that very cell, the way from the change says so.
        let passing = ends
            .good
            .and_then(|own| runs.vertex(runs.vertex(own)?.inputs(Dependence::Data).max()?));
        passing
            .is_none_or(|own| own.standing != Standing::Alone || own.position() >= call.good)
            .then_some(())?;
        let writes = Sides::from_fn(|side| runs.writes_taken_in(side, call[side], ends[side]));
        let shared = Vec::from_iter(writes.bad.iter().map(|own| runs.identity(own)));
        let others = writes.good.into_iter().filter(|own| !shared.contains(&runs.identity(own)));
        let newer = others.max_by_key(|own| own.handle)?;
        (runs.time(&newer) > runs.time(stored)).then_some(())?;
        let newer = self.route.add(runs, None, newer, Link::Omitted, Part::Aside);
        self.add_origin(newer, Visibility::Always)
    }

    /// Where the pointer of a crash was made, if it is null or a library's.
    fn add_fatal_operand(&mut self, ending: &Vertex) -> Option<u32> {
        let Fact::Observed { deed, .. } =
            &self.strand.candidates[self.strand.symptom? as usize].step.fact
        else {
            return None;
        };
        matches!(deed, Deed::End { is_crash: true, .. } | Deed::Complain(_)).then_some(())?;
        let crash = self.route.add(self.runs, None, ending.clone(), Link::Data, Part::Inner);
        let operands = self.operands(crash);
        let null =
            operands.into_iter().find(|&own| self.value(self.vertex(own)) == Some(&Value::Null));
        let origin = match null {
            Some(null) => self.origin(null).inspect(|&own| _ = self.add_newer_write(null, own))?,
            None => {
                let address = self.runs.vertex(ending.inputs(Dependence::Address).max()?)?;
                let address =
                    self.route.add(self.runs, Some(crash), address, Link::Address, Part::Inner);
                let copies = self.copies(address);
                self.library_write(&copies)?
            }
        };
        self.add_origin(origin, Visibility::Always)
    }
}

impl Runs<'_> {
    /// The writes from before a call that its own statements take in for its result, or for one of its nodes.
    /// Of the passing run's statements, only those count that the failing run lacks.
    fn writes_taken_in(&self, side: Side, call: Position, end: Option<Handle>) -> Vec<Vertex> {
        let is_exit =
            |&own: &Position| self.point(side, own).is_some_and(|own| own.kind == PointKind::Exit);
        let exit = self.later(side, call).take(CALL_LIMIT).find(is_exit);
        let result = exit.and_then(|exit| self.value_node(side, (exit, 0)));
        let (mut inner, mut writes) =
            (IndexSet::<Handle>::from_iter(end.into_iter().chain(result)), Vec::new());
        for index in 0..CALL_LIMIT {
            let Some(&handle) = inner.get_index(index) else { break };
            let Some(own) = self.vertex(handle).filter(|own| own.position() >= call) else {
                continue;
            };
            inner.extend(own.edges().map(|(cause, _)| cause));
            let is_own = self.entry(side, own.position()) == call
                && (side == Side::Bad || own.standing == Standing::Alone);
            let inputs = own.inputs(Dependence::Data).filter(|_| is_own);
            writes.extend(inputs.filter_map(|input| self.vertex(input)));
        }
        writes.retain(|own| self.role(own) == Some(Role::Write) && own.position() < call);
        writes
    }
}
