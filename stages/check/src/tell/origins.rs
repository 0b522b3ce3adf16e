//! The origins: who last computed each value that a statement goes by, whether or not the runs agree on it.

use std::cmp::Reverse;

use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::{Datum, Deed, Fact, Link};
use whybroke_schemas::findings::StepRole;
use whybroke_schemas::points::{PointKind, Role, Value};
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
        let probes = self.strand.probes.iter().filter(|&&own| !self.step(own).remedies.is_empty());
        for lead in Vec::from_iter(self.strand.leads.iter().chain(probes).copied()) {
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
        let way = self.route.onward(origin).take_while(|&own| own != member);
        let link = way.map(|own| self.route.members[own].link).max()?;
        let added = self.add_origin(origin, Visibility::Optional)?;
        self.strand.candidates[index as usize].origin = Some((added, link));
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

    pub(super) fn add_origin(&mut self, member: usize, visibility: Visibility) -> Option<u32> {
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
