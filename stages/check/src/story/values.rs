//! The steps that tell of a value.

use anyhow::Result;
use whybroke_schemas::changes::Side;
use whybroke_schemas::findings::{Finding, FindingKind};
use whybroke_schemas::points::{PointKind, Role, Value, Variable};

use super::excerpts::{Event, Excerpt, last_write};
use super::scene::{Scene, Wanted};
use super::wording::{fact, short, shown};
use crate::compare::{Gap, Kind, Node};
use crate::names::{last_word, object};

impl Scene<'_> {
    pub(super) fn value(&self, node: &Node) -> Option<Finding> {
        Some(Finding { remedies: self.remedies(node), ..self.bare_value(node)? })
    }

    pub(super) fn bare_value(&self, node: &Node) -> Option<Finding> {
        let (variable, values) = self.values(node)?;
        let (points, excerpt) = (self.points(Side::Bad), self.at(Side::Bad, node.events.bad)?);
        let point = self.point(Side::Bad, &excerpt.event);
        let kind = if variable.role == Role::Test { FindingKind::Flow } else { FindingKind::Value };
        let mut step = self.value_step(kind, excerpt, fact(points, point, variable, values.bad));
        step.expected = Some(format!("the passing run has {}", self.passing(node)?));
        self.compared(step, node)
    }

    pub(super) fn value_step(&self, kind: FindingKind, excerpt: &Excerpt, seen: String) -> Finding {
        let mut step = self.step(kind, excerpt, seen);
        step.place.line = self.line_of(excerpt);
        // What changed code passes is its own doing.
        let caller = excerpt.callers.last().filter(|it| self.matching.is_changed(it.0));
        if self.point(Side::Bad, &excerpt.event).kind == PointKind::Entry && caller.is_some() {
            step.place = step.callers.remove(0);
        }
        step
    }

    /// Compilers put the exit on the closing brace, and not on the `return`.
    pub(super) fn line_of(&self, excerpt: &Excerpt) -> u32 {
        let point = self.point(Side::Bad, &excerpt.event);
        let is_bare = |it: &Event| {
            let earlier = self.point(Side::Bad, it);
            earlier.line != point.line
                || (earlier.kind == PointKind::Line && earlier.variables.is_empty())
        };
        match (&point.kind, excerpt.line_before) {
            (PointKind::Exit, Some(before)) if excerpt.earlier.iter().take(2).all(is_bare) => {
                self.points(Side::Bad).points[before as usize].line
            }
            _ => point.line,
        }
    }

    /// One run has written in a gap what `reader` finds to differ. A write of a pointer, or of a
    /// string's last character, says little; then the reader speaks, unless the step `is_first`.
    pub(super) fn write(
        &self,
        gap: &Gap,
        side: Side,
        event: u32,
        reader: &Node,
        is_first: bool,
    ) -> Option<Finding> {
        let excerpt = self.at(side, event)?;
        let (points, point) = (self.points(side), self.point(side, &excerpt.event));
        let (read, values) = self.values(reader)?;
        let field = |it: &Variable| it.name.rsplit(['.', '>']).next().map(str::to_owned);
        let rank = |(_, variable, value): &(usize, &Variable, &Value)| {
            (
                *value == values[side] && variable.role != Role::Read,
                variable.role == Role::Write,
                field(variable) == field(read),
            )
        };
        let (index, own, value) = self.named(side, &excerpt.event).max_by_key(rank)?;
        let is_exact = reader.is_plain() && value == values[side];
        if !is_exact && !is_first {
            return self.value(reader).filter(|_| reader.is_plain());
        }
        let other = shown(self.points(side.other()), read, values[side.other()]);
        let mut step = if side == Side::Bad {
            let typed =
                &Variable { kind: if is_exact { read.kind } else { own.kind }, ..own.clone() };
            let mut step =
                self.step(FindingKind::Value, excerpt, fact(points, point, typed, value));
            step.expected = Some(match is_exact {
                true => format!("the passing run has {other}"),
                false => "the passing run does not do that".to_owned(),
            });
            step.remedies.extend(
                self.force(&excerpt.event, index, values.good)
                    .filter(|_| is_exact)
                    .map(|it| vec![it]),
            );
            step
        } else {
            // The last place where the failing run could still have done it.
            let (start, end) = (gap.events.bad.start, gap.events.bad.end);
            let is_entry = |it: &Excerpt| self.point(Side::Bad, &it.event).kind == PointKind::Entry;
            let is_bridged = self.at(Side::Bad, end).is_some_and(is_entry);
            let last = self
                .at(Side::Bad, end.checked_sub(1)?)
                .filter(|it| is_bridged || (end > start && it.event.depth < gap.depth.bad));
            let first = self.at(Side::Bad, start).filter(|it| it.event.depth == gap.depth.bad);
            let here = last.or(first).or(self.at(Side::Bad, start.checked_sub(1)?))?;
            let (seen, to) = match is_exact {
                true => (
                    format!("{} stays {other}", own.name),
                    format!(" to {}", shown(self.points(Side::Bad), read, value)),
                ),
                false => (format!("{} is left as it is", object(&own.name)), String::new()),
            };
            let place = match points.function_of(point).name
                == self.points(Side::Bad).function_of(self.point(Side::Bad, &here.event)).name
            {
                true => "here".to_owned(),
                false => format!("in {}", short(&points.function_of(point).name)),
            };
            let expected = Some(format!(
                "the passing run {} it{to} {place}",
                if is_exact { "sets" } else { "changes" }
            ));
            let mut step = Finding { expected, ..self.step(FindingKind::Value, here, seen) };
            // The place to look is the changed code that has led here.
            let is_changed = |it: &(u32, u32)| it.1 >= start && self.matching.is_changed(it.0);
            let up = here
                .callers
                .iter()
                .rev()
                .position(is_changed)
                .filter(|&it| it < step.callers.len());
            if let Some(up) = up.filter(|_| !self.matching.is_changed(here.event.point)) {
                step.place = step.callers.drain(..=up).next_back()?;
            }
            step
        };
        if is_exact {
            step = self.compared(step, reader)?;
            // The reader's other values belong to a later line.
            step.values.truncate(1);
            step.values[0].name.clone_from(&own.name);
            step.remedies.extend(self.remedies(reader));
        }
        Some(step)
    }

    /// When changed code hands on a stored value, and the passing run works from something newer,
    /// the stored value is stale. Both runs have the two events that show it.
    pub(super) fn staleness(&mut self, node: &Node) -> Result<Option<[Finding; 2]>> {
        let graph = self.graph;
        let cause = node.cause.map(|it| &graph.nodes[it as usize]).filter(|it| it.cause.is_none());
        let Some(Kind::Gap(gap)) = cause.map(|it| it.kind) else { return Ok(None) };
        let Some(source) = graph.gaps[gap as usize].freshest else { return Ok(None) };
        let (Some(changed), Some(stored)) =
            (graph.in_failing_run(source.written), self.stored(node)?)
        else {
            return Ok(None);
        };
        let (stored, index) = stored;
        self.load(Wanted { bad: [stored, changed].into(), good: [source.read].into() })?;
        let steps = || {
            let (first, second) = (self.at(Side::Bad, stored)?, self.at(Side::Bad, changed)?);
            let (_, own, value) = self.named(Side::Bad, &first.event).nth(index)?;
            let (_, read, now) = self
                .named(Side::Good, &self.at(Side::Good, source.read)?.event)
                .nth(source.variable)?;
            let points = self.points(Side::Bad);
            let kept = fact(points, self.point(Side::Bad, &first.event), own, value);
            let writer = short(&points.function_of(self.point(Side::Bad, &second.event)).name);
            let later = format!(
                "{writer} then changes {} to {}",
                read.name,
                shown(self.points(Side::Good), read, now)
            );
            let step = |excerpt, seen, expected: &str| Finding {
                expected: Some(expected.to_owned()),
                ..self.step(FindingKind::Value, excerpt, seen)
            };
            Some([
                step(first, kept, "the passing run has the same, but does not go on to use it"),
                step(
                    second,
                    later,
                    "the passing run works from that, and this run from the older value",
                ),
            ])
        };
        Ok(steps().filter(|_| stored < changed))
    }

    /// If a differing value is a field that has just been read: the event and variable that last
    /// assigned it. Copies of the whole struct do not count.
    fn stored(&self, node: &Node) -> Result<Option<(u32, usize)>> {
        let found = self.values(node).zip(self.at(Side::Bad, node.events.bad)).and_then(
            |((_, values), excerpt)| {
                let recent = std::iter::once(&excerpt.event).chain(&excerpt.earlier).take(3);
                let mut named = recent.flat_map(|it| self.named(Side::Bad, it));
                named.find(|(_, it, value)| {
                    it.role == Role::Read && *value == values.bad && last_word(&it.name) != it.name
                })
            },
        );
        let Some((_, field, value)) = found else { return Ok(None) };
        last_write(self.tracks.bad, node.events.bad, last_word(&field.name), value)
    }
}
