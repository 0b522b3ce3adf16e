//! Makes the candidates of one strand from the members of its route.

use rustc_hash::FxHashMap;
use whybroke_schemas::facts::{Deed, Fact, Link, Resource, Usage};
use whybroke_schemas::findings::{Finding, StepRole};
use whybroke_schemas::strands::{Candidate, Strand, Visibility};
use whybroke_schemas::trace::dependences::NodeId;

use super::steps::allocation;
use crate::graph::Identity;
use crate::models::Judge;
use crate::slice::{Member, Route, Symptom};

pub(super) struct Teller<'t, 'r> {
    pub judge: &'t Judge<'t>,
    pub route: &'t Route<'r>,
    /// Whether the route ends at the symptom that is told, and not at another.
    pub is_direct: bool,
    pub strand: Strand,
    /// What each candidate was made from.
    pub members: Vec<Member<'r>>,
    indexes: FxHashMap<Identity<'r>, u32>,
}

impl<'t, 'r> Teller<'t, 'r> {
    pub(super) fn new(judge: &'t Judge, route: &'t Route<'r>, is_direct: bool) -> Teller<'t, 'r> {
        let Route { is_carrier, is_unrivalled, .. } = *route;
        let strand = Strand { is_carrier, is_unrivalled, ..Strand::default() };
        Teller {
            judge,
            route,
            is_direct,
            strand,
            members: Vec::new(),
            indexes: FxHashMap::default(),
        }
    }

    pub(super) fn strand(mut self, symptom: Option<&Symptom<'r>>) -> Strand {
        self.strand.symptom = symptom.and_then(|symptom| self.add_symptom(symptom));
        let Route { path, uses, endless, .. } = self.route;
        let garbage = path.iter().rev().filter(|own| own.is_unwritten() && own.is_failing());
        for member in garbage.chain(uses.iter().map(|(member, _)| member)).chain(endless) {
            self.add(member, Visibility::Always);
        }
        self.add_change();
        self.add_effects();
        self.add_origins();
        self.add_listings();
        self.link();
        self.strand
    }

    /// The member at which the symptom is told.
    pub(super) fn ending(&self) -> Option<&Member<'r>> {
        self.members.get(self.strand.symptom? as usize)
    }

    pub(super) fn step(&mut self, candidate: u32) -> &mut Finding {
        &mut self.strand.candidates[candidate as usize].step
    }

    /// The member's candidate, if it has anything to tell.
    pub(super) fn add(&mut self, member: &Member<'r>, visibility: Visibility) -> Option<u32> {
        let known = self.indexes.get(&member.identity()).copied();
        let index = known.or_else(|| Some(self.push(member, self.candidate(member)?)))?;
        self.indexes.insert(member.identity(), index);
        let candidate = &mut self.strand.candidates[index as usize];
        candidate.visibility = candidate.visibility.max(visibility);
        Some(index)
    }

    /// That the passing run does not come to the change or to an origin goes without saying.
    pub(super) fn cast(&mut self, candidate: u32, role: StepRole) {
        let is_failing = self.members[candidate as usize].is_failing();
        let step = self.step(candidate);
        if step.role != StepRole::Symptom {
            step.role = role;
            step.evidence.omission.take_if(|_| is_failing);
        }
    }

    fn push(&mut self, member: &Member<'r>, candidate: Candidate) -> u32 {
        self.strand.candidates.push(candidate);
        self.members.push(member.clone());
        self.members.len() as u32 - 1
    }

    fn candidate(&self, member: &Member<'r>) -> Option<Candidate> {
        let (route, usage) = (self.route, self.route.usage(member));
        let is_endless = route.endless.as_ref() == Some(member);
        let fact = match usage {
            Some(usage) => member.use_fact(usage),
            None if is_endless => member.spin_fact(),
            None => member.fact()?,
        };
        let mut step = member.step(fact)?;
        member.add_verdicts(&mut step, self.judge);
        let is_changed = member.statement().is_changed() || route.root.as_ref() == Some(member);
        step.role = match usage {
            _ if is_changed && route.episode.holds(member.event) => StepRole::Change,
            Some(Usage::Acquires(Resource::Block(_) | Resource::Lock)) if member.is_failing() => {
                StepRole::Origin
            }
            _ => StepRole::Effect,
        };
        let hits = member.runs.hits[member.side][member.point_index() as usize];
        step.count = if is_endless { hits.into() } else { member.count };
        let story = route.uses.iter().map(|(own, usage)| (own.vertex, *usage));
        step.evidence.allocation = usage.and_then(|_| allocation(story));
        let is_changed = is_changed || member.statement().is_edited(self.judge);
        Some(Candidate { step, time: member.time(), is_changed, ..Candidate::default() })
    }

    fn add_symptom(&mut self, symptom: &Symptom<'r>) -> Option<u32> {
        let ending = symptom.ending()?;
        let mut line = self.route.path.iter().rev().take_while(|own| own.shares_line(ending));
        let statement = line.find(|own| own.is_statement() && own.cell().is_some());
        let step = symptom.step(statement.map(|own| own.vertex))?;
        let (time, visibility, is_changed) =
            (NodeId::MAX, Visibility::Always, ending.statement().is_changed());
        let candidate = Candidate { step, time, visibility, is_changed, ..Candidate::default() };
        let index = self.push(&Member::new(ending, None, Link::Data), candidate);
        self.indexes.extend(ending.cell().is_none().then(|| (ending.identity(), index)));
        Some(index)
    }

    /// Gives each candidate the next one on its way, and a time that is not after that one's.
    fn link(&mut self) {
        let mut order = Vec::from_iter((0..).zip(&self.members));
        order.retain(|&(index, _)| Some(index) != self.strand.symptom);
        order.sort_by_cached_key(|(_, member)| member.onward().count());
        for (index, member) in order {
            let mut link = Link::Data;
            let effect = member.onward().map_while(|own| Some((own.link?, &own.effect))).find_map(
                |(edge, next)| {
                    link = link.max(edge);
                    match next {
                        Some(next) => {
                            self.indexes.get(&next.identity()).copied().filter(|&own| own != index)
                        }
                        None => self.strand.symptom.filter(|_| self.is_direct),
                    }
                },
            );
            let Some(effect) = effect else { continue };
            let Candidate { step, time, .. } = &self.strand.candidates[effect as usize];
            if let Fact::Observed { deed: Deed::Output { is_started: true, .. }, .. } = step.fact {
                link = link.max(Link::Process);
            }
            let (latest, own) =
                (time.saturating_sub(1), &mut self.strand.candidates[index as usize]);
            (own.effect, own.time) = (Some((effect, link)), own.time.min(latest));
        }
    }
}
