//! Writes each beat of a thread as a step: a sentence, a place, and the ways to undo it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::findings::{Finding, FindingKind, Force, Moment, Place};
use whybroke_schemas::outcomes::End;
use whybroke_schemas::points::{Point, PointKind, Points, Role, Value, Variable};

use super::excerpts::{Event, Excerpt, fetch};
use super::thread::{Beat, variable};
use super::wording::{callee, fact, name, shown};
use crate::compare::{Gap, Graph, Kind, Matching, Node, Outlet, Track};
use crate::models::Judge;

/// The most places in the full list, the most callers of a step, and the most times that a rerun
/// forces one variable.
const DIFFERENCE_LIMIT: usize = 2000;
const CALLER_LIMIT: usize = 32;
const REPEAT_LIMIT: usize = 16;

pub(super) struct Teller<'t> {
    pub tracks: Sides<Track<'t>>,
    pub graph: &'t Graph,
    pub matching: &'t Matching,
    pub judge: &'t Judge<'t>,
}

/// A teller, with the events that it needs.
struct Scene<'s> {
    teller: &'s Teller<'s>,
    excerpts: Sides<BTreeMap<u32, Excerpt>>,
}

impl Teller<'_> {
    /// `cut` is how a signal or a limit ended the stream.
    pub(super) fn steps(&self, beats: &[(Beat, u64)], cut: Option<End>) -> Result<Vec<Finding>> {
        let mut wanted: Sides<BTreeSet<u32>> = Sides::default();
        for (beat, _) in beats {
            let mut nodes: Vec<&Node> = Vec::new();
            match *beat {
                Beat::Value(node) => nodes.extend(self.repeats(node)),
                Beat::Flow { gap, because, test, toward } => {
                    nodes.extend(
                        because.into_iter().chain(test.into_iter().flat_map(|it| self.repeats(it))),
                    );
                    for side in Side::BOTH {
                        let edges = [gap.events[side].start.checked_sub(1), Some(next(gap, side))];
                        wanted[side].extend(edges.into_iter().flatten().chain(gap.tests[side]));
                    }
                    toward.into_iter().for_each(|(side, event)| _ = wanted[side].insert(event));
                }
                Beat::Write { gap, side, event, reader } => {
                    nodes.extend(self.repeats(reader));
                    wanted[side].insert(event);
                    wanted.bad.extend(
                        gap.events
                            .bad
                            .start
                            .checked_sub(1)
                            .into_iter()
                            .chain([gap.events.bad.start]),
                    );
                }
                Beat::Outlet { outlet, value } => {
                    nodes.extend(value);
                    wanted[outlet.side].insert(outlet.event);
                    wanted
                        .bad
                        .extend(self.graph.nodes[outlet.cause as usize].events.bad.checked_sub(1));
                }
            }
            nodes.iter().for_each(|it| {
                Side::BOTH.into_iter().for_each(|side| _ = wanted[side].insert(it.events[side]))
            });
        }
        let last = self.graph.events.checked_sub(1).filter(|_| cut.is_some());
        wanted.bad.extend(last);
        let scene = self.scene(wanted)?;
        let step = |&(beat, count): &(Beat, u64)| {
            let step = match beat {
                Beat::Value(node) => scene.value(node),
                Beat::Flow { gap, because, test, toward } => scene.flow(gap, because, test, toward),
                Beat::Write { gap, side, event, reader } => scene.write(gap, side, event, reader),
                Beat::Outlet { outlet, value } => scene.outlet(outlet, value),
            };
            Some(Finding { count, ..step? })
        };
        let ending = last.zip(cut).and_then(|(last, end)| scene.ending(last, end));
        Ok(beats.iter().filter_map(step).chain(ending).collect())
    }

    pub(super) fn differences(&self, places: &[(&Node, u64)]) -> Result<Vec<Finding>> {
        let places = &places[..places.len().min(DIFFERENCE_LIMIT)];
        let scene =
            self.scene(Sides::from_fn(|side| places.iter().map(|it| it.0.events[side]).collect()))?;
        let brief = |&(node, count): &(&Node, u64)| {
            Some(Finding { count, callers: Vec::new(), remedies: Vec::new(), ..scene.value(node)? })
        };
        Ok(places.iter().filter_map(brief).collect())
    }

    fn scene(&self, mut wanted: Sides<BTreeSet<u32>>) -> Result<Scene<'_>> {
        let excerpts =
            Sides::try_from_fn(|side| fetch(self.tracks[side], std::mem::take(&mut wanted[side])))?;
        Ok(Scene { teller: self, excerpts })
    }

    /// The node, and the next times that the same variable differs at the same point.
    fn repeats<'n>(&'n self, node: &'n Node) -> impl Iterator<Item = &'n Node> {
        let later = &self.graph.nodes
            [self.graph.nodes.partition_point(|it| it.events.bad < node.events.bad)..];
        later
            .iter()
            .filter(|it| it.point == node.point && variable(it) == variable(node))
            .take(REPEAT_LIMIT)
    }
}

/// The first event on a run's own way.
fn next(gap: &Gap, side: Side) -> u32 {
    gap.fork.map_or(gap.events[side].start, |fork| fork[side])
}

impl Scene<'_> {
    fn value(&self, node: &Node) -> Option<Finding> {
        let (variable, values) = self.values(node)?;
        let excerpt = self.excerpts.bad.get(&node.events.bad)?;
        let point = self.point(Side::Bad, &excerpt.event);
        let kind = if variable.role == Role::Test { FindingKind::Flow } else { FindingKind::Value };
        let mut step =
            self.step(kind, excerpt, fact(self.points(Side::Bad), point, variable, values.bad));
        if let (PointKind::Exit, Some(before)) = (&point.kind, excerpt.line_before) {
            // gcc puts the exit on the closing brace, and not on the `return`.
            let is_bare = |it: &Event| {
                let earlier = self.point(Side::Bad, it);
                earlier.line != point.line
                    || earlier.kind == PointKind::Line && earlier.variables.is_empty()
            };
            if excerpt.earlier.iter().take(2).all(is_bare) {
                step.place.line = self.points(Side::Bad).points[before as usize].line;
            }
        }
        step.expected = Some(format!("the passing run has {}", self.passing(node)?));
        step.unusual = self.unusual(node);
        step.remedies = self.remedies(node);
        Some(step)
    }

    fn write(&self, gap: &Gap, side: Side, event: u32, reader: &Node) -> Option<Finding> {
        let excerpt = self.excerpts[side].get(&event)?;
        let (points, point) = (self.points(side), self.point(side, &excerpt.event));
        let (read, values) = self.values(reader)?;
        let written = || (0..).zip(point.variables.iter().zip(&excerpt.event.values));
        let last_word = |it: &Variable| it.name.rsplit(['.', '>']).next().map(str::to_owned);
        let rank = |(_, (variable, value)): &(u16, (&Variable, &Value))| {
            (
                variable.role == Role::Write,
                *value == values[side],
                last_word(variable) == last_word(read),
            )
        };
        let (index, (own, value)) = written().max_by_key(rank)?;
        let is_exact = reader.is_plain() && value == values[side];
        let other = shown(self.points(side.other()), read, values[side.other()]);
        let mut step = if side == Side::Bad {
            let seen = match value {
                Value::Address(_) if !is_exact => format!("{} is set", own.name),
                _ => fact(
                    points,
                    point,
                    if is_exact && own.kind != read.kind { read } else { own },
                    value,
                ),
            };
            let mut step = self.step(FindingKind::Value, excerpt, seen);
            step.expected = Some(match is_exact {
                true => format!("the passing run has {other}"),
                false => "the passing run does not set it here".to_owned(),
            });
            if is_exact && is_forceable(values.good) {
                step.remedies.push(vec![self.force(&excerpt.event, index, values.good)]);
            }
            step
        } else {
            let start = gap.events.bad.start;
            let here = self.excerpts.bad.get(&start).filter(|it| it.event.depth == gap.depth);
            let here = here.or(self.excerpts.bad.get(&start.checked_sub(1)?))?;
            let seen = match is_exact {
                true => format!("{} stays {other}", own.name),
                false => format!("{} is not set", own.name),
            };
            let mut step = self.step(FindingKind::Value, here, seen);
            let function = &points.function_of(point).name;
            let to = if is_exact {
                format!(" to {}", shown(points, read, value))
            } else {
                String::new()
            };
            step.expected = Some(match *function == step.place.function {
                true => format!("the passing run sets it{to} here"),
                false => format!("the passing run sets it{to} in {function}"),
            });
            step
        };
        step.remedies.extend(self.remedies(reader).into_iter().filter(|_| is_exact));
        Some(step)
    }

    fn flow(
        &self,
        gap: &Gap,
        because: Option<&Node>,
        test: Option<&Node>,
        toward: Option<(Side, u32)>,
    ) -> Option<Finding> {
        let last_common = gap.events.bad.start.checked_sub(1);
        let is_fresh = |side: Side, event: &u32| event + 1 >= gap.events[side].start;
        let tests = Sides::from_fn(|side| {
            let excerpt =
                self.excerpts[side].get(&gap.tests[side].filter(|it| is_fresh(side, it))?)?;
            let variables = &self.point(side, &excerpt.event).variables;
            let index = variables.iter().rposition(|it| it.role == Role::Test)?;
            Some((excerpt, index, &variables[index], &excerpt.event.values[index]))
        });
        let here = tests
            .bad
            .map(|it| it.0)
            .or_else(|| self.excerpts.bad.get(&last_common.unwrap_or(0)))?;
        let outcome = |side: Side| {
            tests[side].map(|(_, _, it, value)| {
                format!("{} is {}", name(it), shown(self.points(side), it, value))
            })
        };
        let function = &self.points(Side::Bad).function_of(self.point(Side::Bad, &here.event)).name;
        let mut facts = Sides::from_fn(|side| {
            Vec::from_iter(outcome(side).filter(|_| side == Side::Bad || test.is_none()))
        });
        if let Some((node, (variable, values))) =
            because.and_then(|it| Some((it, self.values(it)?)))
        {
            let value = shown(self.points(Side::Bad), variable, values.bad);
            if tests.bad.is_none_or(|it| it.2.name != variable.name) {
                let point = &self.points(Side::Bad).points[node.point as usize];
                facts.bad.insert(
                    0,
                    match point.kind {
                        PointKind::IndirectCall => format!("{} is {value}", variable.name),
                        _ => fact(self.points(Side::Bad), point, variable, values.bad),
                    },
                );
            }
            facts.good.push(format!("{} is {}", name(variable), self.passing(node)?));
        }
        let ways = Sides::from_fn(|side| self.way(gap, side, toward));
        let seen = match facts.bad.is_empty() {
            true => format!("{function} {}", ways.bad),
            false => format!("{}, and {function} {}", facts.bad.join(", so "), ways.bad),
        };
        let mut step = self.step(FindingKind::Flow, here, seen);
        step.expected = Some(match facts.good.is_empty() {
            true => format!("the passing run {}", ways.good),
            false => {
                format!("in the passing run {}, and it {}", facts.good.join(" and "), ways.good)
            }
        });
        let fork =
            self.excerpts.bad.get(&next(gap, Side::Bad)).map(|it| self.point(Side::Bad, &it.event));
        step.unusual =
            because.and_then(|it| self.unusual(it)).or_else(|| self.teller.judge.way(fork?));
        step.remedies = match (test, tests.bad) {
            (Some(test), _) => self.remedies(test),
            (None, Some((excerpt, index, _, value))) => {
                let opposite = Value::Integer((*value == Value::Integer(0)).into());
                vec![vec![self.force(&excerpt.event, index as u16, &opposite)]]
            }
            (None, None) => Vec::new(),
        };
        step.remedies.extend(because.map(|it| self.remedies(it)).unwrap_or_default());
        Some(step)
    }

    /// Completes "the function ...": where it goes, and a call that the other run does not make.
    fn way(&self, gap: &Gap, side: Side, toward: Option<(Side, u32)>) -> String {
        let called = |side: Side, point: &u32| callee(&self.points(side).points[*point as usize]);
        let only = |side: Side| {
            let leading = toward.filter(|it| it.0 == side).and_then(|(_, event)| {
                let excerpt = self.excerpts[side].get(&event)?;
                excerpt.callers.get((gap.depth as usize).checked_sub(1)?)
            });
            let mut names =
                leading.into_iter().chain(&gap.calls[side]).filter_map(|it| called(side, it));
            names.find(|name| {
                gap.calls[side.other()].iter().all(|it| called(side.other(), it) != Some(name))
            })
        };
        let event = self.excerpts[side].get(&next(gap, side)).map(|it| &it.event);
        let common = event.and_then(|it| self.teller.matching.key(side, it.point));
        let line = common.or(event.filter(|_| side == Side::Bad).map(|it| it.point));
        let line = line.map(|it| self.points(Side::Bad).points[it as usize].line);
        let goes = match (event, line) {
            (None, _) => "stops".to_owned(),
            (Some(event), _)
                if event.depth < gap.depth || self.point(side, event).kind == PointKind::Exit =>
            {
                "returns".to_owned()
            }
            (Some(event), _) if event.depth > gap.depth => {
                format!("calls {}", self.points(side).function_of(self.point(side, event)).name)
            }
            (_, Some(line)) => format!("goes on at line {line}"),
            (_, None) => "goes on in code that has changed".to_owned(),
        };
        match (only(side), only(side.other()).filter(|_| side == Side::Bad)) {
            (Some(name), _) => format!("calls {name}"),
            (None, Some(name)) => format!("{goes} without calling {name}"),
            (None, None) => goes,
        }
    }

    fn outlet(&self, outlet: Outlet, value: Option<&Node>) -> Option<Finding> {
        let excerpt = self.excerpts[outlet.side].get(&outlet.event)?;
        let point = self.point(outlet.side, &excerpt.event);
        let (function, callee) =
            (&self.points(outlet.side).function_of(point).name, callee(point)?);
        if let Some(node) = value {
            let (variable, values) = self.values(node)?;
            let value = shown(self.points(Side::Bad), variable, values.bad);
            let seen = format!("{function} calls {callee} with {} = {value}", variable.name);
            let Finding { expected, unusual, .. } = self.value(node)?;
            return Some(Finding {
                expected,
                unusual,
                ..self.step(FindingKind::Value, excerpt, seen)
            });
        }
        let (here, seen, expected) = match outlet.side {
            Side::Bad => {
                let texts = excerpt
                    .earlier
                    .iter()
                    .take_while(|it| self.point(Side::Bad, it).line >= point.line)
                    .take(8);
                let given =
                    texts.flat_map(|it| self.point(Side::Bad, it).variables.iter().zip(&it.values));
                let text = given.into_iter().find(|it| matches!(it.1, Value::Text(_)));
                let with = text
                    .map_or(String::new(), |(it, value)| format!(" with {} = {value}", it.name));
                (
                    excerpt,
                    format!("{function} calls {callee}{with}"),
                    "the passing run does not come here".to_owned(),
                )
            }
            Side::Good => {
                let last_common =
                    self.teller.graph.nodes[outlet.cause as usize].events.bad.checked_sub(1)?;
                let expected = format!("the passing run calls it in {function}");
                (
                    self.excerpts.bad.get(&last_common)?,
                    format!("{callee} is never called"),
                    expected,
                )
            }
        };
        Some(Finding { expected: Some(expected), ..self.step(FindingKind::Flow, here, seen) })
    }

    fn ending(&self, last: u32, end: End) -> Option<Finding> {
        let excerpt = self.excerpts.bad.get(&last)?;
        let point = self.point(Side::Bad, &excerpt.event);
        let mut values = point.variables.iter().zip(&excerpt.event.values);
        let wild = values.clone().find(|it| *it.1 == Value::Unreadable && it.0.role == Role::Read);
        let null = values.rfind(|it| *it.1 == Value::Null && it.0.role == Role::Read);
        let when = match (callee(point), wild, null) {
            _ if end == End::TimedOut => format!(", and was here after {} events", last + 1),
            (Some(name), ..) => format!(" in this call of {name}"),
            (_, Some((wild, _)), Some((null, _))) => {
                format!(" reading {}, as {} is null", wild.name, null.name)
            }
            (_, Some((wild, _)), None) => format!(" reading {}", wild.name),
            (_, None, Some((null, _))) => format!(" here, where {} is null", null.name),
            (_, None, None) => " here".to_owned(),
        };
        Some(self.step(FindingKind::Crash, excerpt, format!("the program {end}{when}")))
    }

    fn step(&self, kind: FindingKind, excerpt: &Excerpt, seen: String) -> Finding {
        let points = self.points(Side::Bad);
        let place = |point: &u32| Place::of(points, &points.points[*point as usize]);
        let callers = excerpt.callers.iter().rev().take(CALLER_LIMIT).map(place).collect();
        let (place, moment) = (place(&excerpt.event.point), self.moment(&excerpt.event));
        Finding { kind, place, seen, count: 1, moment, callers, ..Finding::default() }
    }

    /// Forcing the passing run's value once, and then each time that it differs there.
    fn remedies(&self, node: &Node) -> Vec<Vec<Force>> {
        let force = |node: &Node| {
            let good = Some(self.values(node)?.1.good).filter(|it| is_forceable(it))?;
            Some(self.force(&self.excerpts.bad.get(&node.events.bad)?.event, variable(node), good))
        };
        let all: Vec<Force> = self.teller.repeats(node).map_while(force).collect();
        let mut remedies = vec![all[..all.len().min(1)].to_vec(), all];
        remedies.dedup();
        remedies.retain(|it| !it.is_empty());
        remedies
    }

    fn force(&self, event: &Event, variable: u16, value: &Value) -> Force {
        Force { moment: self.moment(event), variable, value: value.clone() }
    }

    fn moment(&self, event: &Event) -> Moment {
        Moment {
            stream: self.teller.tracks.bad.name().to_owned(),
            point: event.point,
            hit: event.hit,
        }
    }

    fn unusual(&self, node: &Node) -> Option<String> {
        let values = &self.excerpts.bad.get(&node.events.bad)?.event.values;
        self.teller.judge.value(
            node.point,
            variable(node).into(),
            values,
            self.values(node)?.1.good,
        )
    }

    fn passing(&self, node: &Node) -> Option<String> {
        let Kind::Value { variable, .. } = node.kind else { return None };
        let event = &self.excerpts.good.get(&node.events.good)?.event;
        let index = usize::from(variable.good);
        Some(shown(
            self.points(Side::Good),
            &self.point(Side::Good, event).variables[index],
            &event.values[index],
        ))
    }

    fn values(&self, node: &Node) -> Option<(&Variable, Sides<&Value>)> {
        let Kind::Value { variable, .. } = node.kind else { return None };
        let value = |side: Side| {
            let excerpt = self.excerpts[side].get(&node.events[side]).ok_or(())?;
            Ok::<_, ()>(&excerpt.event.values[usize::from(variable[side])])
        };
        let own = &self.points(Side::Bad).points[node.point as usize].variables
            [usize::from(variable.bad)];
        Some((own, Sides::try_from_fn(value).ok()?))
    }

    fn points(&self, side: Side) -> &Points {
        self.teller.tracks[side].points()
    }

    fn point(&self, side: Side, event: &Event) -> &Point {
        &self.points(side).points[event.point as usize]
    }
}

fn is_forceable(value: &Value) -> bool {
    matches!(value, Value::Integer(_) | Value::Float(_) | Value::Null | Value::Symbol(_))
}
