//! Makes findings of facts: their places, their values and the moments at which they hold.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::complaints::Source;
use whybroke_schemas::evidence::Evidence;
use whybroke_schemas::facts::{Deed, Doer, Fact, Resource, Usage};
use whybroke_schemas::findings::{CALLER_LIMIT, Finding, FindingKind, Moment, Reading, StepRole};
use whybroke_schemas::outcomes::End;
use whybroke_schemas::points::Role;

use crate::compare::Contrast;
use crate::graph::{Cell, Event, Vertex};
use crate::runs::Runs;
use crate::slice::{Sign, Symptom};

/// The most values that a step lists, and the most places in the list of all differences.
const READING_LIMIT: usize = 12;
const DIFFERENCE_LIMIT: usize = 2000;
/// The most events of one line that are looked at.
const LINE_EVENTS: usize = 16;

impl<'r> Runs<'r> {
    /// Every place where the runs differ, each at its first time.
    pub(super) fn differing_places(&'r self) -> Vec<Finding> {
        let mut places = IndexMap::<_, (Cell, u64)>::new();
        for (cell, contrast) in (0..self.alignments.len()).flat_map(|own| self.differences(own)) {
            if matches!(contrast, Contrast::Plain | Contrast::Text(_)) {
                let place = (cell.event.position.stream, cell.event.point_index(), cell.index);
                places.entry(place).or_insert((cell, 0)).1 += 1;
            }
        }
        let finding = |&(cell, count): &(Cell, u64)| {
            let deed =
                if cell.role() == Role::Write { Deed::Write } else { Deed::Read }(cell.operand()?);
            let fact = Fact::Observed { deed, operands: Vec::new(), doer: Doer::Both };
            Some(Finding { place: cell.event.place()?, fact, count, ..Finding::default() })
        };
        places.values().take(DIFFERENCE_LIMIT).filter_map(finding).collect()
    }
}

impl Symptom<'_> {
    /// `statement` is the last one of the route on its line. Each run may come to it in its own way.
    pub(super) fn step(&self, statement: Option<Vertex>) -> Option<Finding> {
        let ending = self.ending()?;
        let mut step = ending.step(self.fact(statement)?)?;
        let moments = &mut step.evidence.moments;
        if let (Sign::Excess { .. }, Some(own)) = (&self.sign, &moments.bad) {
            moments.good =
                ending.other_point().map(|point| Moment { point, hit: 0, ..own.clone() });
        } else if matches!(self.sign, Sign::Bytes { .. } | Sign::End { .. }) {
            // An output has the name of the first process that holds it, which need not be its writer.
            let is_output = matches!(self.sign, Sign::Bytes { .. });
            let stream = if is_output { ending.thread() } else { &self.process }.to_owned();
            let whole_run = Some(Moment { stream, ..Moment::default() });
            *moments = Sides::from_fn(|side| {
                self.shown_at(side).and_then(|own| own.moment()).or(whole_run.clone())
            });
        }
        step.evidence.allocation = allocation(self.story.iter().copied());
        Some(Finding { role: StepRole::Symptom, ..step })
    }
}

/// The moment at which the failing run allocates the block of a story.
pub(super) fn allocation<'r>(
    mut story: impl Iterator<Item = (Vertex<'r>, Usage)>,
) -> Option<Moment> {
    let is_it = |usage| {
        matches!(usage, Usage::Acquires(Resource::Block(_)) | Usage::Leaks(Resource::Block(_)))
    };
    story.find(|&(own, usage)| own.is_failing() && is_it(usage))?.0.moment()
}

impl<'r> Event<'r> {
    pub(super) fn step(self, fact: Fact) -> Option<Finding> {
        let Fact::Observed { deed, doer, operands } = &fact else { return None };
        // What both runs do is told where the failing run does it, whose callers may be others.
        let event = self.in_each_run().bad.filter(|_| *doer == Doer::Both).unwrap_or(self);
        let (statement, mut evidence) = (event.statement(), event.evidence(deed, doer));
        let mut origins = BTreeMap::new();
        for (name, cell) in event.line_reads() {
            let write = cell.write().filter(|(write, _)| !write.is_possible);
            if let Some((read, (write, _))) = cell.sighting().zip(write) {
                origins.insert(name.to_owned(), write.statement.place.clone());
                evidence.writes.push((name.to_owned(), read, write));
            }
        }
        // The step's own values come first, and then the others of its event.
        let (others, mut values) =
            (event.vertices().filter_map(|own| own.cell()?.reading()), IndexMap::new());
        for operand in deed.subject().into_iter().chain(operands).cloned().chain(others) {
            let Sides { bad, good: passing } =
                operand.values.and_then(|own| Some(whybroke_wording::values::datum(&own)));
            let (name, Some(failing)) = (operand.name, bad) else { continue };
            values.entry(name.clone()).or_insert(Reading { name, failing, passing });
        }
        let onward = event
            .in_each_run()
            .and_then(|own| Some(own.next_line(own.point().line)?.place()?.line));
        let has_parted =
            matches!(deed, Deed::Branch { .. }) && event.is_shared() && onward.bad != onward.good;
        Some(Finding {
            evidence,
            kind: kind(deed),
            place: statement.place()?,
            callers: statement.callers().take(CALLER_LIMIT).filter_map(Event::place).collect(),
            moment: event.failing_event().and_then(Event::moment).unwrap_or_default(),
            values: values.into_values().take(READING_LIMIT).collect(),
            origins,
            onward: if has_parted { onward } else { Sides::default() },
            fact,
            count: 1,
            ..Finding::default()
        })
    }

    /// The next event of its call that lies on another line.
    pub(super) fn next_line(self, line: u32) -> Option<Event<'r>> {
        self.later().take(LINE_EVENTS).find(|own| own.point().line != line)
    }

    fn evidence(self, deed: &Deed, doer: &Doer) -> Evidence {
        // A result is no call of the function that returns it.
        let is_omitted = match doer {
            Doer::Passing { .. } => !matches!(deed, Deed::Return { .. }),
            _ => *doer == Doer::Failing { is_changed: false },
        };
        Evidence {
            moments: self.in_each_run().and_then(Event::moment),
            parting: self
                .anchor()
                .filter(|_| self.in_each_run().good.is_none())
                .and_then(|both| both.good.moment()),
            statement: self.statement().located(),
            passing_function: (self.counterpart().map(|other| other.function().name.clone()))
                .filter(|name| *name != self.function().name),
            predecessor: (self.counterpart().filter(|_| *doer == Doer::Both).map(Event::statement))
                .filter(|other| other.point().text != self.statement().point().text)
                .and_then(Event::located),
            omission: is_omitted.then(|| self.omission(deed)).flatten(),
            ..Evidence::default()
        }
    }

    /// The first read of each name on its line so far, in the failing run.
    fn line_reads(self) -> BTreeMap<&'r str, Cell<'r>> {
        let (statement, mut reads) = (self.statement(), BTreeMap::new());
        let before = statement
            .earlier()
            .take(LINE_EVENTS)
            .take_while(|own| own.point().line == statement.point().line);
        let events =
            [self, statement].into_iter().chain(before).filter(|own| own.side == Side::Bad);
        for cell in events.flat_map(Event::vertices).filter_map(Vertex::cell) {
            cell.writer().map(|_| reads.entry(&cell.variable().name[..]).or_insert(cell));
        }
        reads
    }
}

fn kind(deed: &Deed) -> FindingKind {
    use Usage::{FreesAgain, Overruns, UsesFreed, Waits};
    match deed {
        Deed::End { is_crash, ends, .. }
            if *is_crash || !matches!(ends.bad, Some(End::Exited(_))) =>
        {
            FindingKind::Crash
        }
        Deed::Complain(complaint) if complaint.source != Source::Check => FindingKind::Crash,
        Deed::Use {
            usage: Overruns { .. } | UsesFreed { .. } | FreesAgain | Waits { .. }, ..
        } => FindingKind::Crash,
        Deed::Branch { .. } | Deed::Call(_) | Deed::Pass(_) | Deed::Jump { .. } => {
            FindingKind::Flow
        }
        Deed::Spin { .. } | Deed::Repeat { .. } | Deed::Use { .. } => FindingKind::Flow,
        _ => FindingKind::Value,
    }
}
