//! Turns the beats of a thread into steps.

use anyhow::Result;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::findings::{Finding, Place};
use whybroke_schemas::outcomes::End;
use whybroke_schemas::points::{Role, Value};

use super::scene::{Scene, Wanted};
use super::thread::Beat;
use crate::compare::{Gap, Node};
use crate::names::object;

/// The most places in the full list.
const DIFFERENCE_LIMIT: usize = 2000;

impl<'s> Scene<'s> {
    /// `cut` is how a signal or a limit ended the stream.
    pub(super) fn steps(
        &mut self,
        beats: &[(Beat<'s>, u64)],
        cut: Option<End>,
    ) -> Result<Vec<Finding>> {
        let last = self.graph.events.checked_sub(1).filter(|_| cut.is_some());
        let mut wanted = Wanted { bad: last.into_iter().collect(), ..Wanted::default() };
        beats.iter().for_each(|(beat, _)| self.want(*beat, &mut wanted));
        self.load(wanted)?;
        let callers = beats.iter().filter_map(|it| match it.0 {
            Beat::Call { gap, event } => self.changed_caller(gap, event),
            _ => None,
        });
        self.load(Wanted { bad: callers.collect(), ..Wanted::default() })?;

        // The source of a pointer says more than its bare write.
        let is_bare = |beat: Beat| matches!(beat, Beat::Write { side: Side::Bad, reader, .. } if !reader.is_plain());
        let is_telling = |&it: &Beat| !is_bare(it) && !matches!(it, Beat::Call { .. });
        let mut source = match beats.iter().map(|it| it.0).find(is_telling) {
            Some(Beat::Value(node)) => self.pointer_source(node)?,
            _ => None,
        };

        let mut steps: Vec<Finding> = Vec::new();
        let (mut told, mut last_call) = (Vec::new(), None);
        for (index, &(beat, count)) in beats.iter().enumerate() {
            if is_telling(&beat) {
                steps.extend(source.take().filter(|_| steps.is_empty()));
            }
            let step = match beat {
                _ if is_bare(beat) && source.is_some() => None,
                Beat::Value(node) if self.is_unterminated(node, &beats[index + 1..]) => None,
                Beat::Value(node) => self.value(node),
                Beat::Flow { gap, because, test, toward } => self.flow(gap, because, test, toward),
                Beat::Call { gap, event } => self.call(gap, event),
                Beat::Write { gap, side, event, reader } => {
                    self.write(gap, side, event, reader, steps.is_empty())
                }
                Beat::Outlet { outlet, value } => self.outlet(outlet, value),
            };
            // A branch has often just named the call that it leads to.
            let is_told = |step: &Finding| {
                let told = |it: &Finding| {
                    step.seen.split(" with ").next().is_some_and(|call| it.seen.ends_with(call))
                };
                matches!(beat, Beat::Call { .. }) && steps.last().is_some_and(told)
            };
            let Some(step) = step.filter(|it| !is_told(it)) else { continue };
            let subject = self.subject(beat, &step);
            match told.iter().find(|it: &&(_, usize)| Some(&it.0) == subject.as_ref()) {
                Some(&(_, first)) => steps[first].count += count,
                None => {
                    told.extend(subject.map(|it| (it, steps.len())));
                    steps.push(Finding { count, ..step });
                    last_call = match beat {
                        Beat::Call { gap, event } => self.changed_caller(gap, event),
                        _ => None,
                    };
                }
            }
            // On its own way, the failing run has nothing to differ from but the models.
            if let Beat::Flow { gap, toward: Some((Side::Bad, end)), .. } = beat {
                steps.extend(
                    self.judge.written(self.tracks.bad.name(), gap.events.bad.start..end).cloned(),
                );
            }
        }
        let first_value = beats
            .iter()
            .find_map(|it| if let Beat::Value(node) = it.0 { Some(node) } else { None });
        if let Some(node) = first_value {
            steps.splice(..0, self.staleness(node)?.into_iter().flatten());
        }
        if let Some((last, end)) = last.zip(cut) {
            // Steps are in order of time, and the last may be the call that leads to the crash.
            let since = self.graph.last.map_or(last, |it| self.graph.nodes[it as usize].events.bad);
            if let Some((event, step)) =
                self.origin(last, end)?.filter(|it| steps.is_empty() || it.0 >= since)
            {
                steps.insert(steps.len() - usize::from(last_call > Some(event)), step);
            }
            steps.extend(self.ending(last, end));
        }
        Ok(steps)
    }

    /// A buffer that is handed on before its terminator is written trails garbage. The next step
    /// then has the same two strings without it.
    fn is_unterminated(&self, node: &Node, later: &[(Beat, u64)]) -> bool {
        let next = match later.first() {
            Some((Beat::Value(next) | Beat::Write { reader: next, .. }, _)) => self.values(next),
            _ => None,
        };
        self.values(node).zip(next).is_some_and(|((_, own), (_, next))| {
            Side::BOTH.into_iter().all(|side| match (own[side], next[side]) {
                (Value::Text(own), Value::Text(next)) => own.starts_with(next) && !next.is_empty(),
                _ => false,
            })
        })
    }

    /// Steps about one variable at one place are told once. A field is the same wherever it is met.
    fn subject(&self, beat: Beat, step: &Finding) -> Option<(&'s str, Role, Option<Place>)> {
        let (variable, role) = match beat {
            Beat::Value(node) => self.values(node).map(|it| (it.0, it.0.role))?,
            Beat::Write { reader, .. } => (self.values(reader)?.0, Role::Write),
            _ => return None,
        };
        let name = object(&variable.name);
        let place = (!name.contains("->")).then(|| step.place.clone());
        (role != Role::Test).then_some((name, role, place))
    }

    pub(super) fn differences(&mut self, places: &[(&Node, u64)]) -> Result<Vec<Finding>> {
        let places = &places[..places.len().min(DIFFERENCE_LIMIT)];
        self.excerpts = Sides::default();
        self.load(Sides::from_fn(|side| places.iter().map(|it| it.0.events[side]).collect()))?;
        let brief = |&(node, count): &(&Node, u64)| {
            Some(Finding { count, callers: Vec::new(), ..self.bare_value(node)? })
        };
        Ok(places.iter().filter_map(brief).collect())
    }

    fn want(&self, beat: Beat<'s>, wanted: &mut Wanted) {
        let mut nodes: Vec<&Node> = Vec::new();
        let mut edges = |gap: &Gap| {
            for side in Side::BOTH {
                let (events, fork) = (&gap.events[side], gap.fork.map(|it| it[side]));
                let marks = [
                    events.start.checked_sub(1),
                    events.end.checked_sub(1),
                    fork,
                    gap.tests[side],
                    gap.onward[side],
                ];
                wanted[side].extend(marks.into_iter().flatten().chain([events.start, events.end]));
            }
        };
        let event = match beat {
            Beat::Value(node) => {
                nodes.extend(self.repeats(node));
                None
            }
            Beat::Flow { gap, because, test, toward } => {
                nodes.extend(because.into_iter().chain(test).flat_map(|it| self.repeats(it)));
                edges(gap);
                wanted.bad.extend(self.like_gaps(gap).filter_map(|it| it.tests.bad));
                toward
            }
            Beat::Call { event, .. } => Some((Side::Bad, event)),
            Beat::Write { gap, side, event, reader } => {
                nodes.extend(self.repeats(reader));
                edges(gap);
                Some((side, event))
            }
            Beat::Outlet { outlet, value } => {
                nodes.extend(value);
                wanted
                    .bad
                    .extend(self.graph.nodes[outlet.cause as usize].events.bad.checked_sub(1));
                Some((outlet.side, outlet.event))
            }
        };
        let of_nodes =
            nodes.iter().flat_map(|node| Side::BOTH.map(|side| (side, node.events[side])));
        of_nodes.chain(event).for_each(|(side, event)| _ = wanted[side].insert(event));
    }
}
