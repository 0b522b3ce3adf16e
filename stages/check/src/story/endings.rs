//! The steps that tell of a crash or a hang, and of the pointer that has led to it.

use anyhow::Result;
use whybroke_schemas::changes::Side;
use whybroke_schemas::findings::{Finding, FindingKind};
use whybroke_schemas::outcomes::End;
use whybroke_schemas::points::{Point, PointKind, RETURN, Role, Value};
use whybroke_wording::ending;

use super::excerpts::Event;
use super::scene::{Scene, Wanted};
use super::wording::{callee, fact, short};

/// How many copies of a null are followed back. Each costs a pass over the trace.
const COPY_LIMIT: usize = 6;
/// How many events one statement may have before the one at hand.
const STATEMENT_EVENTS: usize = 3;

impl Scene<'_> {
    /// For a crash at the event `last`: the event that made its pointer bad, and its step.
    pub(super) fn origin(&mut self, last: u32, end: End) -> Result<Option<(u32, Finding)>> {
        match self.at(Side::Bad, last).map(|it| self.point(Side::Bad, &it.event)) {
            _ if end == End::TimedOut => Ok(None),
            Some(point) if frees(point) => self.first_free(last),
            _ => self.first_null(last),
        }
    }

    pub(super) fn ending(&self, last: u32, end: End) -> Option<Finding> {
        let excerpt = self.at(Side::Bad, last)?;
        let read = |wanted: Value| {
            let mut named = self.named(Side::Bad, &excerpt.event);
            named.rfind(|it| *it.2 == wanted && it.1.role == Role::Read).map(|it| &it.1.name)
        };
        let when = match (
            callee(self.point(Side::Bad, &excerpt.event)),
            read(Value::Unreadable),
            read(Value::Null),
        ) {
            _ if end == End::TimedOut => format!(", and was here after {} events", last + 1),
            (Some(name), ..) => format!(" in this call of {name}"),
            (_, Some(wild), Some(null)) => format!(" reading {wild}, as {null} is null"),
            (_, Some(wild), None) => format!(" reading {wild}"),
            (_, None, Some(null)) => format!(" here, where {null} is null"),
            (_, None, None) => " here".to_owned(),
        };
        Some(self.step(FindingKind::Crash, excerpt, format!("the program {}{when}", ending(end))))
    }

    /// Where the null that the last event has read was made.
    fn first_null(&mut self, last: u32) -> Result<Option<(u32, Finding)>> {
        let mut index = last;
        for _ in 0..COPY_LIMIT {
            let Some(source) = self.source_of_null(index) else { break };
            self.load(Wanted {
                bad: [source.saturating_sub(1), source].into(),
                ..Wanted::default()
            })?;
            index = source;
        }
        let step = || {
            let excerpt = self.at(Side::Bad, index).filter(|_| index != last)?;
            let (_, variable, value) = self.named(Side::Bad, &excerpt.event).find(|it| {
                *it.2 == Value::Null
                    && (it.1.name == RETURN
                        || !matches!(it.1.role, Role::State | Role::Unmentioned))
            })?;
            let seen = fact(
                self.points(Side::Bad),
                self.point(Side::Bad, &excerpt.event),
                variable,
                value,
            );
            Some((index, self.value_step(FindingKind::Value, excerpt, seen)))
        };
        Ok(step())
    }

    /// The event that wrote or returned a null that this one's statement has used.
    fn source_of_null(&self, index: u32) -> Option<u32> {
        let point = |event: &Event| self.point(Side::Bad, event);
        let is_entry = point(&self.at(Side::Bad, index)?.event).kind == PointKind::Entry;
        let excerpt = self.at(Side::Bad, index.checked_sub(is_entry.into())?)?;
        let own = point(&excerpt.event);
        let earlier = excerpt.earlier.iter().take(STATEMENT_EVENTS);
        let statement =
            earlier.take_while(|it| [own.line, self.line_of(excerpt)].contains(&point(it).line));
        std::iter::once(&excerpt.event).chain(statement).find_map(|event| {
            let mut nulls = self.named(Side::Bad, event).rev().filter(|it| *it.2 == Value::Null);
            nulls.find_map(|(index, variable, _)| match (&point(event).kind, variable.role) {
                (PointKind::Returned, Role::Result) => event.index.checked_sub(1),
                (PointKind::Entry | PointKind::Exit, _) => None,
                (_, Role::Read) => event.index.checked_sub(event.origins.get(index)?.latest()?),
                _ => None,
            })
        })
    }

    /// Where the memory that the last event frees was freed before, with no allocation since.
    fn first_free(&mut self, last: u32) -> Result<Option<(u32, Finding)>> {
        let before = self.at(Side::Bad, last).and_then(|it| it.earlier.first());
        let is_address = |it: &&Value| matches!(it, Value::Address(_));
        let Some(pointer) = before.and_then(|it| it.values.iter().rfind(is_address)).cloned()
        else {
            return Ok(None);
        };
        let (mut reader, points) = (self.tracks.bad.open()?, self.points(Side::Bad));
        let (mut first, mut is_at_hand, mut has_left) = (None, false, false);
        while reader.depth() > 0 && reader.index() < last {
            let point = &points.points[reader.point() as usize];
            if frees(point) && is_at_hand {
                first = Some(reader.index());
            }
            is_at_hand = reader.values().iter().rfind(is_address) == Some(&pointer);
            if is_at_hand && has_left && point.kind == PointKind::Returned {
                first = None;
            }
            has_left = callee(point).is_some();
            reader.advance()?;
        }
        let Some(first) = first else { return Ok(None) };
        self.load(Wanted { bad: [first].into(), ..Wanted::default() })?;
        let gap = self.graph.gap_at(Side::Bad, first);
        let call = gap.and_then(|it| self.changed_caller(it, first)).unwrap_or(first);
        self.load(Wanted { bad: [call].into(), ..Wanted::default() })?;
        let step = || {
            let excerpt = self.at(Side::Bad, call)?;
            let point = self.point(Side::Bad, &excerpt.event);
            let (function, callee) =
                (short(&points.function_of(point).name), short(callee(point)?));
            let seen =
                format!("{function} calls {callee}, and so frees memory that is freed again later");
            let expected = gap.map(|_| "the passing run makes no such call here".to_owned());
            Some((first, Finding { expected, ..self.step(FindingKind::Flow, excerpt, seen) }))
        };
        Ok(step())
    }
}

fn frees(point: &Point) -> bool {
    callee(point).is_some_and(|it| it == "free" || it.starts_with("operator delete"))
}
