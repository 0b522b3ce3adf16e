//! Answers a question about one line from a stored pair of runs: its values, where each came from,
//! and why it ran or did not. The answers are facts, and the driver makes the sentences.

mod reasons;
mod tallies;
mod visits;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::evidence::{Statement, Test, Write};
use whybroke_schemas::facts::Operand;
use whybroke_schemas::findings::{Chain, Place};
use whybroke_schemas::points::{PointKind, Role};
use whybroke_schemas::trace::TraceFile;
use whybroke_schemas::trace::watches::Watch;
use whybroke_wording::count;

pub use self::reasons::{Cause, Reason};
pub use self::tallies::{Tally, ThreadTally};
use self::visits::Line;
use crate::graph::{Cell, Event};
use crate::runs::{Runs, Traced};

/// The traces of a failing run, of a passing one, and perhaps of the failing one again.
pub struct Recording(Vec<TraceFile>);

pub struct Question<'q> {
    /// Names the test, and the visits that matter.
    pub chain: &'q Chain,
    /// The version that the line is of.
    pub side: Side,
    pub file: &'q str,
    pub line: u32,
    pub name: Option<&'q str>,
    /// Counted from 1.
    pub visit: Option<u64>,
}

pub struct Answer {
    pub function: String,
    /// How often each run comes to the line, and which of those times is told.
    pub tallies: Sides<Tally>,
    pub visit: Sides<Option<u64>>,
    /// If the visit to tell lies outside the windows, or the origin of the value that was named.
    pub unrecorded: Option<Unrecorded>,
    pub values: Vec<Observation>,
    /// Why each run comes there that time, or why it does not.
    pub reasons: Sides<Reason>,
}

/// One of the visits to some points.
pub struct Unrecorded {
    pub points: Sides<Vec<u32>>,
    pub visit: u64,
    pub watches: Sides<Vec<Watch>>,
}

pub struct Observation {
    pub operand: Operand,
    pub role: Role,
    pub tests: Sides<Option<Test>>,
    /// The statement that has written it, unless that is this one or nothing was seen to.
    pub origins: Sides<Option<Visit>>,
    pub writes: Sides<Option<Write>>,
    /// Its memory, if that was written before the window.
    pub inherited: Sides<Option<Watch>>,
    /// If the line does not use the name: where the call last did.
    pub last_seen: Option<Visit>,
}

/// One time that a run comes to a line. Only those of the failing run are numbered.
pub struct Visit {
    pub place: Place,
    pub number: Option<u64>,
    /// Whether only the passing version has the line, so that the place is one of that version.
    pub is_of_passing_version: bool,
    pub statement: Option<Statement>,
}

impl Recording {
    pub fn open(traces: Vec<PathBuf>) -> Result<Recording> {
        traces.par_iter().map(|it| TraceFile::open(it)).collect::<Result<_>>().map(Recording)
    }

    /// The sources that hold code of one run's programs.
    pub fn files(&self, side: Side) -> BTreeSet<&str> {
        let points = &self.0[usize::from(side == Side::Good)].preamble.points;
        let included = points.points.iter().filter_map(|it| it.included.as_deref());
        points.functions.iter().map(|it| &it.file[..]).chain(included).collect()
    }

    pub fn answer(&self, question: &Question) -> Result<Answer> {
        let Chain { test, reduced, .. } = question.chain;
        let run = |number: usize| Traced::find(self.0.get(number)?, test, *reduced);
        let (bad, good) =
            run(0).zip(run(1)).with_context(|| format!("no runs of {test} are stored"))?;
        let runs = Runs::compare(Sides { bad, good }, run(2), Sides::default())?;
        let line = runs.visits_of(question.side, question.file, question.line)?;
        let threads =
            question.chain.steps.iter().rev().map(|it| &it.moment.stream).chain(&bad.run().streams);
        let thread = threads.into_iter().find(|it| !it.is_empty()).map_or("0", String::as_str);
        let counted = Sides::from_fn(|side| runs.tally(side, &line, None, thread));
        let side =
            if counted[question.side].times > 0 { question.side } else { question.side.other() };
        let chosen = runs.choose(side, &line, &counted[side], question)?;
        let starts = Sides::from_fn(|side| chosen[side].map(|it| line.starts[side][it]));
        let is_missing =
            starts[side].is_none() && counted[side].times > 0 && bad.run().extent.windows.is_some();
        let points = Sides::from_fn(|side| runs.openers(side, &line).0);
        let start = starts.bad.or(starts.good);
        let mut values =
            start.map_or(Ok(Vec::new()), |own| observations(&line, own, question.name))?;
        // Two different `return`s lead to one exit.
        for side in Side::BOTH.into_iter().filter(|&it| starts[it].is_none()) {
            values
                .iter_mut()
                .for_each(|it| (it.operand.values[side], it.origins[side]) = (None, None));
        }
        let visit = starts.and_then(|start| runs.number(&line, start));
        let named = values.iter().filter(|_| question.name.is_some());
        let watches: Sides<Vec<Watch>> = Sides::from_fn(|side| {
            named.clone().filter_map(|it| it.inherited[side].clone()).collect()
        });
        let is_missing = is_missing || Side::BOTH.iter().any(|&it| !watches[it].is_empty());
        let wanted = question.visit.or(visit[side]).unwrap_or(1);
        Ok(Answer {
            function: line.function.clone(),
            tallies: Sides::from_fn(|side| {
                let own = runs.tally(side, &line, starts[side], thread);
                let is_covered = starts[side.other()].is_some_and(Event::is_covered);
                Tally { is_recorded: own.is_recorded || is_covered, ..own }
            }),
            visit,
            unrecorded: is_missing.then_some(Unrecorded { points, visit: wanted, watches }),
            values,
            reasons: Sides::try_from_fn(|side| runs.reason(side, &line, starts))?,
        })
    }
}

impl<'r> Runs<'r> {
    /// The index of the visit to tell in each run. Unless the question names one, that is the one
    /// of a step, or else the first at which the runs differ, or else the last.
    fn choose(
        &'r self,
        side: Side,
        line: &Line<'r>,
        tally: &Tally,
        question: &Question,
    ) -> Result<Sides<Option<usize>>> {
        let starts = &line.starts[side];
        let is_here = |it: &Place| it.file == question.file && it.line == question.line;
        let of_step = question.chain.steps.iter().find_map(|step| {
            let statement = step.evidence.statement.as_ref();
            match (question.side, side) {
                (Side::Bad, Side::Bad) if is_here(&step.place) => self.event_at(side, &step.moment),
                (Side::Good, Side::Good) => self.event_at(
                    side,
                    &statement.filter(|it| it.side == side && is_here(&it.place))?.moment,
                ),
                _ => None,
            }
        });
        let index = match question.visit {
            Some(number) => {
                let times = count(tally.times, "time");
                ensure!(
                    number <= tally.times || tally.is_least,
                    "there is no visit {number}; the line runs {times}"
                );
                // Within one window, the numbers go on one by one.
                let mut first = 0;
                starts.chunk_by(|a, b| a.position.stream == b.position.stream).find_map(|own| {
                    let offset = self.number(line, own[0]).and_then(|it| number.checked_sub(it));
                    let base = first;
                    first += own.len();
                    offset.filter(|&it| it < own.len() as u64).map(|it| base + it as usize)
                })
            }
            None => of_step
                .and_then(|step| starts.partition_point(|it| *it <= step).checked_sub(1))
                .or_else(|| starts.iter().position(|&it| line.differs(it, question.name)))
                .or_else(|| starts.iter().position(|start| !start.is_shared()))
                .or(starts.len().checked_sub(1)),
        };
        let other = index.and_then(|index| {
            let other = line.events(starts[index]).into_iter().find_map(Event::counterpart)?;
            line.starts[other.side].partition_point(|start| *start <= other).checked_sub(1)
        });
        Ok(Sides::of(side, index, other))
    }
}

/// A name that the line writes comes with all else that the line uses.
fn observations(line: &Line, start: Event, name: Option<&str>) -> Result<Vec<Observation>> {
    let cells = Vec::from_iter(line.events_and_exit(start).into_iter().flat_map(used_cells));
    let observe = |cells: &[Cell]| {
        start.runs.with_values(|| Vec::from_iter(cells.iter().copied().filter_map(observation)))
    };
    let mut all = Vec::<Observation>::new();
    for own in observe(&cells)? {
        if all.iter().all(|it| (&it.operand.name, it.role) != (&own.operand.name, own.role)) {
            all.push(own);
        }
    }
    let Some(name) = name else { return Ok(all) };
    if all.iter().any(|it| it.operand.name == name) {
        let is_written = all.iter().any(|it| it.operand.name == name && it.role == Role::Write);
        all.retain(|it| is_written || it.operand.name == name);
        return Ok(all);
    }
    let mut earlier = start.earlier().flat_map(|event| event.cells().rev());
    if let Some(cell) = earlier.find(|cell| cell.variable().name == name)
        && let Some(own) = observe(&[cell])?.pop()
    {
        return Ok(vec![Observation { last_seen: cell.event.visit(), ..own }]);
    }
    let names = BTreeSet::from_iter(
        all.iter().filter(|it| it.role != Role::Test).map(|it| &it.operand.name[..]),
    );
    let known =
        if names.is_empty() { "no value".to_owned() } else { Vec::from_iter(names).join(", ") };
    bail!(
        "nothing named {name} is recorded on this line, or before it in the same call; the line has {known}"
    )
}

/// An entry and an exit also hold the state around them, which has no nodes.
fn used_cells(event: Event) -> Vec<Cell> {
    match event.point().kind {
        PointKind::Entry | PointKind::Exit => {
            event.vertices().filter_map(|own| own.cell()).collect()
        }
        _ => event.cells().filter(|cell| cell.role() != Role::Unmentioned).collect(),
    }
}

fn observation(cell: Cell) -> Option<Observation> {
    let cells = cell.in_each_run();
    let writes = cells.and_then(Cell::write);
    Some(Observation {
        operand: cell.reading()?,
        role: cell.role(),
        tests: cells.and_then(Cell::test),
        origins: writes.clone().and_then(|(_, statement)| statement.visit()),
        writes: writes.and_then(|(write, _)| Some(write)),
        inherited: cells.and_then(|cell| cell.vertex()?.watch()),
        last_seen: None,
    })
}
