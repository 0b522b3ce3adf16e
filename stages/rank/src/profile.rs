//! The predicates that hold at some moment of one run.

use anyhow::Result;
use rustc_hash::FxHashMap;
use whybroke_schemas::invariants::Outcomes;
use whybroke_schemas::points::{PointKind, Role, Value, ValueKind};
use whybroke_schemas::trace::dependences::{Dependence, Graph, Node, Operation};
use whybroke_schemas::trace::{Event, TraceReader};

use crate::lines::{Lines, Slot};

/// If a variable takes more values than this in one run, its single values are not used as
/// predicates.
const VALUE_LIMIT: u32 = 32;
/// Each number is compared with up to this many of the numbers that its line used before it.
const NEIGHBOURS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Fact {
    Runs(u32),
    /// How a value compares with zero or null. For a condition, this is its outcome.
    Sign(Slot, Outcomes),
    Compares(Slot, Outcomes, Slot),
    /// Control passes from the first line to the second within one call.
    Follows(u32, u32),
    /// This line wrote the value.
    Flows(u32, Slot),
    Is(Slot, i128),
    /// A line that uses only this value goes on to the given line, as a `switch` does.
    Picks(Slot, i128, u32),
    /// The value equals the bound, or stands in this relation to it. These predicates are derived
    /// from the ranges of values.
    Reaches(Slot, Outcomes, i128),
}

#[derive(Default)]
pub(crate) struct Profile {
    /// The predicates that held, each with the index of the event at which it first did.
    pub facts: FxHashMap<Fact, u32>,
    pub slots: FxHashMap<Slot, VariableProfile>,
    /// How often the run came to each line.
    pub visits: FxHashMap<u32, u32>,
    pub events: u32,
    pub streams: Vec<String>,
}

/// What a run did with one variable.
pub(crate) struct VariableProfile {
    /// The least and the greatest value, if the variable is an integer.
    pub range: [i128; 2],
    values: u32,
    /// The stream and visit in which the variable was first and last seen with each sign.
    pub moments: Vec<(Outcomes, [(u32, u64); 2])>,
}

#[derive(Default)]
struct ProfiledStream {
    calls: Vec<ProfiledCall>,
    hits: FxHashMap<u32, u64>,
    /// The point of each event, and the line that it counts for.
    events: Vec<(u32, u32)>,
}

#[derive(Clone, Default)]
struct ProfiledCall {
    /// Its current line, and the one before.
    lines: [Option<u32>; 2],
    /// The numbers that the call has used on each of those two lines.
    numbers: [Vec<(Slot, Value)>; 2],
}

impl VariableProfile {
    pub(crate) fn is_wide(&self) -> bool {
        self.values > VALUE_LIMIT
    }
}

impl Profile {
    /// Builds the profile of the reader's next run, which has this graph.
    pub(crate) fn read(reader: &mut TraceReader, graph: &Graph, lines: &Lines) -> Result<Profile> {
        let (mut profile, mut streams) = (Profile::default(), Vec::new());
        reader.each_event(|event| {
            let number = event.stream as usize;
            if streams.len() <= number {
                streams.resize_with(number + 1, ProfiledStream::default);
                profile.streams.resize(number + 1, String::new());
            }
            if streams[number].events.is_empty() {
                event.stream_name.clone_into(&mut profile.streams[number]);
            }
            profile.event(event, &mut streams[number], lines);
            profile.events = profile.events.saturating_add(1);
        })?;
        profile.add_flows(graph, &streams, lines);
        Ok(profile)
    }

    /// Notes the line that has written each value that is read.
    fn add_flows(&mut self, graph: &Graph, streams: &[ProfiledStream], lines: &Lines) {
        let mut writers = vec![None];
        for (_, Node { operation, position, inputs, .. }) in graph.nodes_from(1) {
            let event = streams
                .get(position.stream as usize)
                .and_then(|own| own.events.get(position.event as usize));
            let latest = inputs
                .iter()
                .filter(|input| input.0 == Dependence::Data)
                .map(|input| input.1)
                .max();
            let (writer, line) =
                (latest.and_then(|node| writers[node as usize]), event.map(|event| event.1));
            // A load without a name only passes its writer on.
            writers.push(if operation == Operation::Temporary { writer.or(line) } else { line });
            if let (Operation::Value { variable: index, .. }, Some(&(point, line)), Some(writer)) =
                (operation, event, writer)
            {
                let slot = Slot { line, point, index };
                if writer != line && lines.variable(slot).role == Role::Read {
                    self.facts.entry(Fact::Flows(writer, slot)).or_insert(position.event);
                }
            }
        }
    }

    fn event(&mut self, event: &Event, stream: &mut ProfiledStream, lines: &Lines) {
        let (point, own) =
            (&lines.points.points[event.point as usize], lines.numbers[event.point as usize]);
        let depth = event.depth as usize - usize::from(point.kind == PointKind::Entry);
        stream.calls.resize(depth, ProfiledCall::default());
        let mut outside = ProfiledCall::default();
        let call = stream.calls.last_mut().unwrap_or(&mut outside);
        let is_bare =
            |call: &ProfiledCall| call.lines[0] == Some(own) && call.numbers[0].is_empty();
        match point.kind {
            PointKind::Entry => {}
            // Compilers put the exit on the closing brace, and not on the `return`.
            PointKind::Exit if is_bare(call) && call.lines[1].is_some() => call.step_back(),
            PointKind::Exit => {}
            _ if point.kind == PointKind::Line || call.lines[0] != Some(own) => {
                if let Some(from) = call.lines[0].filter(|&it| it != own) {
                    self.note(Fact::Follows(from, own));
                    self.pick(&call.numbers[0], own);
                }
                call.step(own);
                self.note(Fact::Runs(own));
                *self.visits.entry(own).or_default() += 1;
            }
            _ => {}
        }
        let line = call.lines[0].unwrap_or(own);
        let hit = *stream.hits.entry(event.point).and_modify(|it| *it += 1).or_insert(1);
        for (index, (variable, value)) in (0..).zip(point.variables.iter().zip(event.values)) {
            let slot = Slot { line, point: event.point, index };
            if !value.is_known() || variable.kind == ValueKind::Untyped {
                continue;
            }
            self.value(slot, value, (event.stream, hit));
            if matches!(variable.kind, ValueKind::Integer | ValueKind::Float) {
                let alike = call.numbers[0].iter().rev().filter(|it| it.1.zero() == value.zero());
                // Two values with the same name, such as the results of two calls of one function,
                // are not compared, since the report could not tell them apart.
                let is_double = |it: &Slot| {
                    let other = lines.variable(*it);
                    (&other.name, other.role) == (&variable.name, variable.role)
                };
                for (other, known) in alike.take(NEIGHBOURS).filter(|it| !is_double(&it.0)) {
                    self.note(Fact::Compares(*other, Outcomes::of(known, value), slot));
                }
                if call.numbers[0].len() == 2 * NEIGHBOURS {
                    call.numbers[0].remove(0);
                }
                call.numbers[0].push((slot, value.clone()));
            }
        }
        stream.events.push((event.point, line));
    }

    fn value(&mut self, slot: Slot, value: &Value, moment: (u32, u64)) {
        let unused =
            || VariableProfile { range: [i128::MAX, i128::MIN], values: 0, moments: Vec::new() };
        let (used, sign) = (self.slots.entry(slot).or_insert_with(unused), Outcomes::sign(value));
        match used.moments.iter_mut().find(|it| it.0 == sign) {
            Some((_, [_, last])) => *last = moment,
            None => {
                used.moments.push((sign, [moment; 2]));
                self.facts.insert(Fact::Sign(slot, sign), self.events);
            }
        }
        if let Value::Integer(number) = *value {
            used.range = [used.range[0].min(number), used.range[1].max(number)];
            if !used.is_wide() && number != 0 {
                self.facts.entry(Fact::Is(slot, number)).or_insert_with(|| {
                    used.values += 1;
                    self.events
                });
            }
        }
    }

    fn pick(&mut self, numbers: &[(Slot, Value)], next: u32) {
        if let [(slot, first @ Value::Integer(number)), later @ ..] = numbers
            && later.iter().all(|it| it.1 == *first)
            && !self.slots[slot].is_wide()
        {
            self.note(Fact::Picks(*slot, *number, next));
        }
    }

    fn note(&mut self, fact: Fact) {
        self.facts.entry(fact).or_insert(self.events);
    }

    /// The Jaccard similarity of two runs: of the lines that either executed, the share that both
    /// did.
    pub(crate) fn likeness(&self, other: &Profile) -> f64 {
        let both = self.visits.keys().filter(|it| other.visits.contains_key(it)).count();
        both as f64 / (self.visits.len() + other.visits.len() - both).max(1) as f64
    }
}

impl ProfiledCall {
    fn step(&mut self, line: u32) {
        self.step_back();
        self.lines[0] = Some(line);
        self.numbers[0].clear();
    }

    fn step_back(&mut self) {
        self.lines.swap(0, 1);
        self.numbers.swap(0, 1);
    }
}

impl Fact {
    /// The lines that this predicate casts suspicion on.
    pub(crate) fn lines(self) -> [u32; 2] {
        match self {
            Fact::Runs(line) => [line; 2],
            Fact::Sign(slot, _)
            | Fact::Is(slot, _)
            | Fact::Reaches(slot, ..)
            | Fact::Compares(_, _, slot) => [slot.line; 2],
            Fact::Picks(slot, _, to) => [to, slot.line],
            Fact::Follows(from, to) => [from, to],
            Fact::Flows(writer, slot) => [slot.line, writer],
        }
    }
}
