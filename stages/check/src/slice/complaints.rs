//! Finds the moment of the failing run that a tool has complained of.

use whybroke_schemas::changes::Side;
use whybroke_schemas::complaints::{Complaint, Source};
use whybroke_schemas::facts::Resource;
use whybroke_schemas::findings::Place;
use whybroke_schemas::trace::dependences::{NONE, NodeId, Position};

use super::misuses::bad;
use super::{Sign, Symptom};
use crate::runs::{Handle, Runs, Standing};

/// How many of a line's events before the runs part there are taken for the same visit.
const VISIT_EVENTS: usize = 64;
/// The function of the C++ ABI that raises an exception.
const THROW: &str = "__cxa_throw";

impl Runs<'_> {
    /// That of the untraced run, or else one that only the failing run writes, wherever to.
    pub(crate) fn complaint(&self) -> Option<Complaint> {
        let read = |side: Side| {
            let locate = |printed: &str| {
                let fits = |file: &&String| {
                    printed.ends_with(&format!("/{file}"))
                        || format!("/{file}").ends_with(&format!("/{printed}"))
                };
                self.points[side].functions.iter().map(|it| &it.file).find(fits).cloned()
            };
            whybroke_complaints::read(
                &Vec::from_iter(self.effects[side].outputs.iter().map(|it| &it.bytes[..])),
                &locate,
            )
        };
        self.effects.bad.complaint.clone().or_else(|| {
            let old = read(Side::Good);
            read(Side::Bad).into_iter().find(|own| !old.iter().any(|it| it.is_like(own)))
        })
    }

    pub(super) fn symptom_of(&self, complaint: &Complaint) -> Option<Symptom> {
        let (place, sign) = (complaint.place(), || Sign::Complaint(complaint.clone()));
        let is_there = |id: NodeId| place.is_none_or(|it| self.is_at(id, it));
        let is_block = |it: Resource| matches!(it, Resource::Block(_));
        let mut symptom = match complaint.source {
            Source::Sanitizer(_) if complaint.kind == Complaint::LEAK => {
                return self
                    .leak_story(|it| is_block(it.resource) && is_there(it.acquisition))
                    .map(Symptom::of_story);
            }
            Source::Sanitizer(_) => match self.heap_story(|it| is_there(it.node)) {
                Some(story) => return Some(Symptom::of_story(story)),
                None => match self.report_node().filter(|&it| is_there(it)) {
                    Some(id) => {
                        // The tool's own checks are no part of the graph, so the line's values are asked too.
                        let line = place.and_then(|place| self.on_line(sign(), place));
                        Symptom {
                            before: line.map_or(Vec::new(), |own| own.before),
                            ..Symptom::at(sign(), Side::Bad, id)
                        }
                    }
                    None => self.on_line(sign(), place?)?,
                },
            },
            Source::Assertion | Source::Exception => {
                let ending = self.effects.bad.endings.iter().find(|it| it.is_crash)?;
                Symptom::at(sign(), Side::Bad, self.throw_of(ending.node).unwrap_or(ending.node))
            }
            Source::Check => self.on_line(sign(), place?)?,
            Source::Compiler => return None,
        };
        if complaint.kind.contains("data race") {
            let position = self.node(bad(symptom.nodes.bad?))?.position;
            let lock = self.omitted_lock(position);
            symptom.before.extend(lock.map(|it| it.0));
            symptom.story.extend(lock);
        }
        Some(symptom)
    }

    /// The runtime asks an exception for its text before it aborts, so a run may end within the `throw`.
    fn throw_of(&self, ending: NodeId) -> Option<NodeId> {
        let mut callers = self.callers(Side::Bad, self.node(bad(ending))?.position);
        let is_throw = |&call: &Position| self.callee_at(Side::Bad, call).as_deref() == Some(THROW);
        self.node_at(callers.find(is_throw)?)
    }

    /// The call in which a sanitizer has written its first report.
    fn report_node(&self) -> Option<NodeId> {
        let nodes = self
            .effects
            .bad
            .outputs
            .iter()
            .filter_map(|it| it.node_at(whybroke_complaints::sanitizer_mark(&it.bytes)?));
        nodes.filter(|&it| it != NONE).min()
    }

    /// For a tool that gives only the line: the first visit at which the runs part there, or else
    /// at which a value differs, or else the last.
    fn on_line(&self, sign: Sign, place: &Place) -> Option<Symptom> {
        let points = &self.points.bad;
        let is_there = Vec::from_iter(
            points
                .points
                .iter()
                .map(|it| it.line == place.line && points.file_of(it) == place.file),
        );
        let events = (0..).zip(&self.trails.bad).flat_map(|(stream, trail)| {
            (0..)
                .zip(&trail.points)
                .filter(|it| is_there[*it.1 as usize])
                .map(move |(event, _)| Position { stream, event })
        });
        let events = Vec::from_iter(events);
        let values = |position: Position| {
            self.graphs.bad.values_at(position).into_iter().map(|it| bad(it.1))
        };
        let differs = |it: &Handle| {
            self.node(*it).is_some_and(|it| self.standing(Side::Bad, &it) != Standing::Agrees)
        };
        let parting = events.iter().position(|&it| self.aligned(Side::Bad, it).is_none());
        let end = parting
            .or_else(|| events.iter().position(|&it| values(it).any(|it| differs(&it))))
            .or(events.len().checked_sub(1))?;
        let visit = events[..=end].iter().rev().take(VISIT_EVENTS).flat_map(|&it| values(it).rev());
        let last = visit.clone().find(differs).or(visit.clone().next())?;
        Some(Symptom {
            before: visit.filter(differs).collect(),
            ..Symptom::at(sign, Side::Bad, last.id)
        })
    }
}
