//! Finds the moment of the failing run that a tool has complained of.

use whybroke_schemas::changes::Side;
use whybroke_schemas::complaints::{Complaint, Source};
use whybroke_schemas::facts::Resource;
use whybroke_schemas::findings::Place;

use super::{Sign, Symptom};
use crate::graph::{Event, STATEMENT_SIZE, Vertex};
use crate::runs::Runs;

impl<'r> Runs<'r> {
    /// That of the untraced run, or else one that only the failing run writes, wherever to.
    pub(crate) fn complaint(&self) -> Option<Complaint> {
        let read = |side: Side| {
            let locate = |printed: &str| {
                let fits = |file: &&String| {
                    printed.ends_with(&format!("/{file}"))
                        || format!("/{file}").ends_with(&format!("/{printed}"))
                };
                self.points[side].functions.iter().map(|own| &own.file).find(fits).cloned()
            };
            let outputs = self.effects[side].outputs.iter().map(|output| &output.bytes[..]);
            whybroke_complaints::read(&Vec::from_iter(outputs), &locate)
        };
        self.effects.bad.complaint.clone().or_else(|| {
            let old = read(Side::Good);
            read(Side::Bad).into_iter().find(|new| !old.iter().any(|old| old.is_like(new)))
        })
    }

    pub(super) fn symptom_of(&'r self, complaint: &Complaint) -> Option<Symptom<'r>> {
        let (place, sign) = (complaint.place(), || Sign::Complaint(complaint.clone()));
        let is_there = |own: Vertex| place.is_none_or(|at| own.line() == (&at.file[..], at.line));
        let on_line = || self.on_line(sign(), place?);
        let mut symptom = match complaint.source {
            Source::Sanitizer(_) if complaint.kind == Complaint::LEAK => {
                let story = self
                    .leak_story(|own, kind| matches!(kind, Resource::Block(_)) && is_there(own));
                return story.map(Symptom::of_story);
            }
            Source::Sanitizer(_) => {
                match (self.heap_story(|own, _| is_there(own)), self.first_report()) {
                    (Some(story), _) => return Some(Symptom::of_story(story)),
                    // The tool's own checks are no part of the graph, so the line's values are asked too.
                    (None, Some(report)) if is_there(report) => {
                        let before = on_line().map_or(Vec::new(), |symptom| symptom.before);
                        Symptom { before, ..Symptom::at(sign(), report) }
                    }
                    _ => on_line()?,
                }
            }
            Source::Assertion | Source::Exception => {
                let ending = self.effects.bad.endings.iter().find(|ending| ending.is_crash)?;
                let ending = self.vertex(Side::Bad, ending.node)?;
                // The runtime asks an exception for its text before it aborts, so a run may end within the `throw`.
                let throw =
                    ending.callers().find(|call| call.is_throw()).and_then(Event::first_vertex);
                Symptom::at(sign(), throw.unwrap_or(ending))
            }
            Source::Check => on_line()?,
            Source::Compiler => return None,
        };
        if complaint.kind.contains("data race") {
            let lock = self.omitted_lock(symptom.vertices.bad?.event);
            symptom.before.extend(lock.map(|(acquisition, _)| acquisition));
            symptom.story.extend(lock);
        }
        Some(symptom)
    }

    /// The call in which a sanitizer has written its first report.
    fn first_report(&'r self) -> Option<Vertex<'r>> {
        let reports = self.effects.bad.outputs.iter().filter_map(|output| {
            self.vertex(
                Side::Bad,
                output.node_at(whybroke_complaints::sanitizer_mark(&output.bytes)?)?,
            )
        });
        reports.min()
    }

    /// For a tool that gives only the line: the first visit at which the runs part there, or else
    /// at which a value differs, or else the last.
    fn on_line(&'r self, sign: Sign, place: &Place) -> Option<Symptom<'r>> {
        let is_there = |own: &Event| own.point().line == place.line && own.line().0 == place.file;
        let events = Vec::from_iter(self.events(Side::Bad).filter(is_there));
        let end = (events.iter().position(|event| !event.is_shared()))
            .or_else(|| events.iter().position(|event| event.vertices().any(|own| !own.agrees())))
            .or(events.len().checked_sub(1))?;
        let visit = events[..=end].iter().rev().take(STATEMENT_SIZE);
        let mut values = visit.flat_map(|event| event.vertices().rev());
        let before = Vec::from_iter(values.clone().filter(|value| !value.agrees()));
        let last = before.first().copied().or(values.next())?;
        Some(Symptom { before, ..Symptom::at(sign, last) })
    }
}
