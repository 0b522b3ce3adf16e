//! The origins: who last computed each value that a statement goes by, whether or not the runs agree on it.

use std::cmp::Reverse;

use whybroke_schemas::facts::{Datum, Link};
use whybroke_schemas::findings::{FindingKind, StepRole};
use whybroke_schemas::points::{Role, Value};
use whybroke_schemas::strands::Visibility;
use whybroke_schemas::trace::dependences::Dependence;
use whybroke_strands::UNUSUAL;

use super::teller::Teller;
use crate::graph::link_of;
use crate::slice::Member;

/// How far back the origins go while their values are unusual.
const DEPTH_LIMIT: usize = 3;

impl<'r> Teller<'_, 'r> {
    pub(super) fn add_origins(&mut self) {
        let (leads, mut probes) = (self.strand.leads.clone(), self.strand.probes.clone());
        probes.retain(|&probe| !self.step(probe).remedies.is_empty());
        for lead in leads.into_iter().chain(probes) {
            let member = &self.members[lead as usize];
            let failing = member.partner().filter(|partner| partner.is_failing());
            let member = failing.map_or(member.clone(), |own| member.cause(own, Link::Data));
            // What the old code has computed needs no explaining, but what its lost guard has tested does.
            if member.is_failing() || !member.is_alone() || member.is(Role::Test) {
                self.add_origins_of(lead, &member, 0);
            }
        }
        self.add_stale();
        self.add_fatal_operand();
    }

    /// Past the first, an origin must have made an unusual value, and lie in a call that is not yet shown.
    fn add_origins_of(&mut self, index: u32, user: &Member<'r>, depth: usize) -> Option<()> {
        let origins = user.deciding_reads().filter_map(|(operand, way)| {
            let (is_unusual, is_index) =
                (operand.unusualness(self.judge) >= UNUSUAL, way != Dependence::Data);
            let origin = operand.origin()?;
            // What a function returns that the commit has left alone stands in the listing, beside its call.
            let is_old_result = origin.is_exit() && !origin.is_in_edited_function(self.judge);
            // Where old code has stored a constant tells no more than the value does.
            let is_old_constant = !origin.statement().is_edited(self.judge)
                && origin.copies().last().is_some_and(|last| last.is_constant());
            let is_news = !origin.shares_line(user.vertex)
                && !origin.counts_rounds()
                && !is_old_result
                && !is_old_constant
                && (!is_index || is_unusual || self.route.episode.holds(origin.event))
                && (depth == 0 || is_unusual && origin.call() != user.call());
            is_news.then_some((is_index, !is_unusual, origin))
        });
        let (_, is_usual, origin) = origins
            .min_by_key(|(is_index, is_usual, own)| (*is_index, *is_usual, Reverse(own.id)))?;
        let link =
            origin.onward().take_while(|&own| own != user).filter_map(|own| own.link).max()?;
        let added = self.add_origin(&origin, Visibility::Optional)?;
        self.strand.candidates[index as usize].origin = Some((added, link));
        (!is_usual && depth + 1 < DEPTH_LIMIT)
            .then(|| self.add_origins_of(added, &origin, depth + 1))?
    }

    pub(super) fn add_origin(
        &mut self,
        member: &Member<'r>,
        visibility: Visibility,
    ) -> Option<u32> {
        // Of a pointer that leads to no known object there is nothing to tell.
        if member.cell().is_some_and(|cell| cell.datum().is_none_or(|own| own == Datum::Pointer)) {
            return None;
        }
        let count = self.members.len() as u32;
        let index = self.add(member, visibility)?;
        if index == count && self.step(index).role == StepRole::Effect {
            self.cast(index, StepRole::Origin);
        }
        Some(index)
    }

    /// Where the pointer of a crash was made, if it is null or a library's.
    fn add_fatal_operand(&mut self) -> Option<u32> {
        let (symptom, crash) = (self.strand.symptom?, self.ending()?.clone());
        (self.is_direct && self.step(symptom).kind == FindingKind::Crash).then_some(())?;
        let null =
            crash.deciding_reads().map(|(own, _)| own).find(|own| own.value() == Some(Value::Null));
        let origin = match null {
            Some(null) => {
                null.origin().inspect(|origin| _ = self.add_newer_write(&null, origin))?
            }
            None => crash
                .cause(crash.inputs_of(Dependence::Address).max()?, Link::Address)
                .library_write()?,
        };
        self.add_origin(&origin, Visibility::Always)
    }
}

impl<'r> Member<'r> {
    /// The values that its statement goes by, each with how. A pointer that only leads to one is none.
    fn deciding_reads(&self) -> impl Iterator<Item = (Member<'r>, Dependence)> {
        let reads = self.reads().into_iter().filter(|&(read, way)| {
            let is_pointer = matches!(read.value(), Some(Value::Address(_) | Value::Symbol(_)));
            way == Dependence::Data || way == Dependence::Address && !is_pointer
        });
        reads.map(|(read, way)| (self.cause(read, link_of(way)), way))
    }

    /// Whether it works from its own last result, as `i++` does. That tells only which round it is.
    fn counts_rounds(&self) -> bool {
        let mut writers = self.operands().into_iter().filter_map(|own| own.cell()?.writer());
        writers.any(|writer| writer.point_index() == self.point_index())
    }
}
