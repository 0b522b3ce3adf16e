//! The way of each step's call through its function, beside the ways that the automaton allows.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use whybroke_schemas::automata::{FunctionModel, Step};
use whybroke_schemas::findings::Finding;
use whybroke_schemas::points::PointKind;
use whybroke_schemas::trace::TraceFile;

use super::Models;
use super::counterparts::{Counterpart, Counterparts};

type Moves = BTreeSet<(u32, u32)>;

#[derive(Default)]
struct Call {
    function: u32,
    line: u32,
    moves: Moves,
    /// The steps that have occurred in it.
    steps: Vec<usize>,
}

impl Models {
    /// `run` is the index of the run that the steps are of.
    pub(crate) fn add_courses(
        &self,
        file: &TraceFile,
        run: usize,
        steps: &mut [&mut Finding],
    ) -> Result<()> {
        let counterparts = Counterparts::new(&file.preamble.points, self.changes.as_ref());
        for (stream, name) in (0..).zip(&file.runs[run].streams) {
            if file.runs[run].window(stream).is_some() {
                break;
            }
            let mut own = Vec::from_iter(
                steps.iter_mut().map(|it| &mut **it).filter(|it| it.moment.stream == *name),
            );
            if own.is_empty() {
                continue;
            }
            for call in calls(file, run, stream, &own)? {
                let first_line = file.preamble.points.functions[call.function as usize].line;
                let passing = counterparts.0[call.function as usize].as_ref().and_then(|it| {
                    let model = it.among(&self.automata.functions, |it| &it.function).next()?;
                    allowed(model, it, first_line)
                });
                for &step in &call.steps {
                    own[step].course.failing = call.moves.clone();
                    own[step].course.passing = passing.clone().unwrap_or_default();
                }
            }
        }
        Ok(())
    }
}

/// The calls in which the steps occur.
fn calls(file: &TraceFile, run: usize, stream: u32, steps: &[&mut Finding]) -> Result<Vec<Call>> {
    let (points, mut reader) = (&file.preamble.points, file.stream(run, stream)?);
    let names = points.functions.iter().map(|it| &it.name);
    let is_wanted =
        Vec::from_iter(names.map(|name| steps.iter().any(|it| it.place.function == *name)));
    let mut hits = vec![0; points.points.len()];
    let (mut open, mut ended) = (Vec::<Call>::new(), Vec::new());
    let mut due = steps.len();
    while reader.depth() > 0 && due > 0 {
        let (index, depth) = (reader.point(), reader.depth() as usize);
        let point = &points.points[index as usize];
        let goes_on = point.kind != PointKind::Entry
            && open.get(depth - 1).is_some_and(|it| it.function == point.function);
        let kept = open.len().min(depth - usize::from(!goes_on));
        for call in open.drain(kept..).filter(|it| !it.steps.is_empty()) {
            due -= call.steps.len();
            ended.push(call);
        }
        open.resize_with(depth, || Call {
            function: point.function,
            line: point.line,
            ..Call::default()
        });
        let call = &mut open[depth - 1];
        let is_move =
            point.kind == PointKind::Line && point.included.is_none() && call.line != point.line;
        if is_move && is_wanted[point.function as usize] {
            call.moves.insert((call.line, point.line));
            call.line = point.line;
        }
        hits[index as usize] += 1;
        for (number, step) in steps.iter().enumerate() {
            if (step.moment.point, step.moment.hit) == (index, hits[index as usize]) {
                // A step may stand at a caller of its moment.
                let is_it = |it: &&mut Call| {
                    points.functions[it.function as usize].name == step.place.function
                };
                open.iter_mut().rfind(is_it).into_iter().for_each(|it| it.steps.push(number));
            }
        }
        reader.advance()?;
    }
    ended.extend(open.into_iter().filter(|it| !it.steps.is_empty()));
    Ok(ended)
}

/// The automaton with its calls and empty moves left out, and its states merged by line.
fn allowed(model: &FunctionModel, counterpart: &Counterpart, first_line: u32) -> Option<Moves> {
    let automaton = model.automaton.as_ref()?;
    let line = |step: u32| match model.steps[step as usize] {
        Step::Line(line) => counterpart.to_bad.get(line),
        _ => None,
    };
    let mut after = BTreeMap::from([(first_line, vec![automaton.start])]);
    for &(step, state) in automaton.states.iter().flat_map(|it| &it.edges) {
        line(step).into_iter().for_each(|it| after.entry(it).or_default().push(state));
    }
    let mut moves = Moves::new();
    for (from, mut pending) in after {
        let mut seen = BTreeSet::new();
        while let Some(index) = pending.pop() {
            if !seen.insert(index) {
                continue;
            }
            let state = &automaton.states[index as usize];
            pending.extend(&state.empty_moves);
            for &(step, next) in &state.edges {
                match line(step).filter(|&it| it != from) {
                    Some(to) => moves.extend([(from, to)]),
                    None => pending.push(next),
                }
            }
        }
    }
    Some(moves)
}
