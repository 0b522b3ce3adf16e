//! Makes the candidates of one strand from the members of its route.

use rustc_hash::FxHashMap;
use whybroke_schemas::changes::Side;
use whybroke_schemas::complaints::Source;
use whybroke_schemas::facts::{Deed, Fact, Link, Resource, Usage};
use whybroke_schemas::findings::{Finding, StepRole};
use whybroke_schemas::points::{PointKind, Role};
use whybroke_schemas::strands::{Candidate, Strand, Visibility};
use whybroke_schemas::trace::dependences::{Dependence, NodeId, Operation, Position};

use super::values::Values;
use crate::compare::Contrast;
use crate::models::Judge;
use crate::runs::{Handle, Runs, Standing};
use crate::slice::{Identity, Member, Part, Route, STATEMENT_SIZE, Symptom, Vertex};

pub(super) struct Teller<'t> {
    pub runs: &'t Runs<'t>,
    pub values: &'t Values<'t>,
    pub judge: &'t Judge<'t>,
    pub route: Route,
    pub strand: Strand,
    /// For each candidate but the symptom, the member that it was made from.
    pub members: FxHashMap<u32, usize>,
    candidates: FxHashMap<Identity, u32>,
    /// The vertex at which the symptom is told.
    pub ending: Option<Vertex>,
}

impl<'t> Teller<'t> {
    pub(super) fn new(values: &'t Values<'t>, judge: &'t Judge<'t>, route: Route) -> Teller<'t> {
        let (is_carrier, is_unrivalled) = (route.is_carrier, route.is_unrivalled);
        let strand = Strand { is_carrier, is_unrivalled, ..Strand::default() };
        let (members, candidates, ending) = Default::default();
        Teller { runs: values.runs, values, judge, route, strand, members, candidates, ending }
    }

    /// Unless `is_own`, the route ends at another symptom than the one that is told.
    pub(super) fn strand(mut self, symptom: Option<&Symptom>, is_own: bool) -> Strand {
        self.ending = symptom.and_then(|symptom| self.add_symptom(symptom));
        for index in 0..self.route.members.len() {
            let Member { vertex, part, .. } = &self.route.members[index];
            let is_garbage =
                vertex.is_unwritten() && vertex.side() == Side::Bad && *part != Part::Inner;
            if is_garbage || matches!(part, Part::Loop | Part::Use(_)) {
                self.add(index, Visibility::Always);
            }
        }
        self.add_change();
        self.add_effects();
        self.add_origins(is_own);
        self.add_listings();
        self.link(is_own);
        self.strand
    }

    pub(super) fn vertex(&self, member: usize) -> &Vertex {
        &self.route.members[member].vertex
    }

    /// The vertex that a candidate tells of.
    pub(super) fn told(&self, candidate: u32) -> Option<&Vertex> {
        self.members.get(&candidate).map(|&member| self.vertex(member)).or(self.ending.as_ref())
    }

    pub(super) fn step(&self, candidate: u32) -> &Finding {
        &self.strand.candidates[candidate as usize].step
    }

    /// The member's candidate, if it has anything to tell.
    pub(super) fn add(&mut self, member: usize, visibility: Visibility) -> Option<u32> {
        let identity = self.runs.identity(self.vertex(member));
        if !self.candidates.contains_key(&identity) {
            let (candidate, index) = (self.candidate(member)?, self.strand.candidates.len() as u32);
            self.strand.candidates.push(candidate);
            self.candidates.insert(identity, index);
            self.members.insert(index, member);
        }
        let own = &mut self.strand.candidates[self.candidates[&identity] as usize];
        own.visibility = own.visibility.max(visibility);
        Some(self.candidates[&identity])
    }

    /// Whether it is what a statement does, and no operand of that.
    pub(super) fn is_statement(&self, vertex: &Vertex) -> bool {
        let Some(point) = self.runs.point(vertex.side(), vertex.position()) else { return false };
        match vertex.node.operation {
            _ if vertex.standing == Standing::Differs(Contrast::Noise) => false,
            // A comparison whose result is only a value.
            Operation::Value { .. } if self.runs.role(vertex) == Some(Role::Test) => {
                let Handle { side, id } = vertex.handle;
                let next = self.runs.graphs[side].nodes_from(id + 1).take(STATEMENT_SIZE / 8);
                !next.flat_map(|(_, node)| node.inputs).any(|input| input == (Dependence::Data, id))
            }
            Operation::Value { is_unwritten, .. } => {
                matches!(point.kind, PointKind::Entry | PointKind::Exit)
                    || self.runs.role(vertex) == Some(Role::Write)
                    || is_unwritten
            }
            Operation::Jump => true,
            Operation::Branch => !point.kind.is_call(),
            Operation::Call => point.kind.is_call() && vertex.standing == Standing::Alone,
            Operation::Summary { .. } | Operation::Opaque | Operation::Store => {
                matches!(point.kind, PointKind::LibraryCall(_))
            }
            Operation::Temporary => false,
        }
    }

    pub(super) fn is_changed(&self, vertex: &Vertex) -> bool {
        let side = vertex.side();
        self.runs.is_changed(side, self.runs.statement(side, vertex.position()))
    }

    /// Whether the commit has changed an event's line, be it no part of the culprit.
    pub(super) fn is_edited(&self, side: Side, event: Position) -> bool {
        let point = self.runs.point(side, event).filter(|_| side == Side::Bad);
        self.runs.is_changed(side, event) || point.is_some_and(|own| self.judge.is_edited(own))
    }

    pub(super) fn is_in_edited_function(&self, side: Side, event: Position) -> bool {
        let point = self.runs.point(side, event).filter(|_| side == Side::Bad);
        self.runs.is_in_changed_function(side, event)
            || point.is_some_and(|own| self.judge.has_edited_line(own.function))
    }

    pub(super) fn is_of_commit(&self, vertex: &Vertex) -> bool {
        self.is_edited(vertex.side(), self.runs.statement(vertex.side(), vertex.position()))
    }

    /// Whether it is changed code, or code that the change has turned on: the other run never comes there.
    pub(super) fn is_new(&self, vertex: &Vertex) -> bool {
        let (runs, side) = (self.runs, vertex.side());
        let point = runs.point_at(side, runs.statement(side, vertex.position()));
        let other = point.and_then(|point| runs.matching.partner(side, point));
        self.is_changed(vertex)
            || other.is_some_and(|point| runs.hits[side.other()][point as usize] == 0)
    }

    pub(super) fn is_in_episode(&self, vertex: &Vertex) -> bool {
        self.route.episode.as_ref().is_some_and(|episode| episode.holds(vertex))
    }

    /// The failing run's entry of the call that holds a vertex's statement.
    pub(super) fn call_of(&self, vertex: &Vertex) -> Option<Position> {
        let (runs, side) = (self.runs, vertex.side());
        runs.failing_position(side, runs.entry(side, runs.statement(side, vertex.position())))
    }

    /// Whether two vertices lie on one line of one call.
    pub(super) fn share_line(&self, one: &Vertex, other: &Vertex) -> bool {
        let place = |own: &Vertex| {
            self.runs.place(own.side(), self.runs.statement(own.side(), own.position()))
        };
        place(one) == place(other) && self.call_of(one) == self.call_of(other)
    }

    fn candidate(&self, index: usize) -> Option<Candidate> {
        let (runs, values, member) = (self.runs, self.values, &self.route.members[index]);
        let vertex = &member.vertex;
        let mut step =
            values.step(vertex.side(), vertex.position(), values.fact(&self.route, index)?)?;
        values.complete(&mut step, vertex, self.judge);
        let is_changed = self.is_changed(vertex) || self.route.root == Some(index);
        step.count = member.count;
        step.role = match member.part {
            _ if is_changed && self.is_in_episode(vertex) => StepRole::Change,
            Part::Use(Usage::Acquires(Resource::Block(_) | Resource::Lock))
                if vertex.side() == Side::Bad =>
            {
                StepRole::Origin
            }
            _ => StepRole::Effect,
        };
        if let Part::Use(_) = member.part {
            step.evidence.allocation =
                self.route.members.iter().find_map(|other| match other.part {
                    Part::Use(usage) => runs.allocation(&(other.vertex.handle, usage)),
                    _ => None,
                });
        } else if member.part == Part::Loop {
            step.count =
                runs.hits.bad[runs.point_at(Side::Bad, vertex.position())? as usize].into();
        }
        let is_changed = is_changed || self.is_of_commit(vertex);
        Some(Candidate { step, time: runs.time(vertex), is_changed, ..Candidate::default() })
    }

    /// Returns the vertex at which it is told.
    fn add_symptom(&mut self, symptom: &Symptom) -> Option<Vertex> {
        let (runs, values) = (self.runs, self.values);
        let ending = [Side::Bad, Side::Good]
            .into_iter()
            .find_map(|side| runs.vertex(symptom.shown_at(side)?))?;
        let (side, position) = (ending.side(), ending.position());
        let mut fact = values.symptom(symptom, side, &ending.node);
        // An exit status and an assertion are told with the operands of their statement.
        let mut own = (0..self.route.members.len())
            .take_while(|&index| self.share_line(self.vertex(index), &ending));
        let statement = own.find(|&index| {
            self.is_statement(self.vertex(index)) && self.vertex(index).cell().is_some()
        });
        if let Fact::Observed { deed, operands, .. } = &mut fact
            && let Some(Fact::Observed { deed: inner, operands: own, .. }) =
                statement.and_then(|index| values.fact(&self.route, index))
            && match (deed, inner) {
                (Deed::Complain(complaint), Deed::Branch { .. }) => {
                    complaint.source == Source::Assertion
                }
                (deed, inner) => matches!((deed, inner), (Deed::End { .. }, Deed::Return { .. })),
            }
        {
            *operands = own;
        }
        let mut step = values.step(side, position, fact)?;
        values.add_symptom(&mut step, symptom);
        step.role = StepRole::Symptom;
        let is_changed = self.is_changed(&ending);
        let (time, visibility) = (NodeId::MAX, Visibility::Always);
        self.strand.candidates.push(Candidate {
            step,
            time,
            visibility,
            is_changed,
            ..Candidate::default()
        });
        self.strand.symptom = Some(0);
        if ending.cell().is_none() {
            self.candidates.insert(runs.identity(&ending), 0);
        }
        Some(ending)
    }

    /// Gives each candidate the next one on its way, and a time that is not after that one's.
    fn link(&mut self, ends_at_symptom: bool) {
        let mut order =
            Vec::from_iter(self.members.iter().map(|(&index, &member)| (member, index)));
        order.sort_unstable();
        for (start, index) in order {
            let (mut link, mut effect) = (Link::Data, None);
            for member in self.route.onward(start).map(|own| &self.route.members[own]) {
                link = link.max(member.link);
                effect = match member.effect {
                    _ if member.part == Part::Aside => None,
                    Some(next) => {
                        self.candidates.get(&self.runs.identity(self.vertex(next))).copied()
                    }
                    None => self.strand.symptom.filter(|_| ends_at_symptom),
                }
                .filter(|&effect| effect != index);
                if effect.is_some() || member.part == Part::Aside {
                    break;
                }
            }
            if effect.is_some_and(|own| {
                matches!(
                    self.step(own).fact,
                    Fact::Observed { deed: Deed::Output { is_started: true, .. }, .. }
                )
            }) {
                link = link.max(Link::Process);
            }
            let latest =
                effect.map_or(NodeId::MAX, |own| self.strand.candidates[own as usize].time);
            let own = &mut self.strand.candidates[index as usize];
            (own.effect, own.time) =
                (effect.map(|effect| (effect, link)), own.time.min(latest.saturating_sub(1)));
        }
    }
}
