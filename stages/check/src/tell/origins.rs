//! The origins: who last computed each value that a statement goes by, whether or not the runs agree on it.

use std::cmp::Reverse;

use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::{Datum, Deed, Fact, Link};
use whybroke_schemas::findings::StepRole;
use whybroke_schemas::points::{Role, Value};
use whybroke_schemas::strands::Visibility;
use whybroke_schemas::trace::dependences::Dependence;
use whybroke_strands::UNUSUAL;

use super::teller::Teller;
use crate::runs::Standing;
use crate::slice::{Part, Vertex};

/// How far back the origins go while their values are unusual.
const DEPTH_LIMIT: usize = 3;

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
        let start = self.route.add(runs, Some(onset), failing, Link::Data, Part::Inner);
        let root = self.vertex(self.route.root?).clone();
        let is_outside = |teller: &Self, own: usize| {
            let vertex = teller.vertex(own);
            teller.call_of(vertex) != teller.call_of(&root) && runs.time(vertex) <= runs.time(&root)
        };
        let stored = self.origin(start).filter(|&own| is_outside(self, own))?;
        let is_write = |&own: &usize| {
            let vertex = self.vertex(own);
            vertex.side() == Side::Good
                && runs.role(vertex) == Some(Role::Write)
                && is_outside(self, own)
                && vertex.standing == Standing::Agrees
                && self.route.members[own]
                    .effect
                    .is_some_and(|reader| self.vertex(reader).standing == Standing::Alone)
        };
        let newer = (0..self.route.members.len())
            .filter(is_write)
            .max_by_key(|&own| self.vertex(own).handle);
        let newer =
            newer.filter(|&own| runs.time(self.vertex(own)) > self.vertex(stored).handle.id);
        let is_omitted = root.side() == Side::Good;
        (is_omitted || newer.is_some()).then_some(())?;
        let newer = newer.filter(|_| !is_omitted);
        [stored]
            .into_iter()
            .chain(newer)
            .for_each(|own| _ = self.add_origin(own, Visibility::Always));
        Some(())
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
            Some(null) => self.origin(null)?,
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
