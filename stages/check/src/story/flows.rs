//! The steps that tell of the way that a run takes.

use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::findings::{Finding, FindingKind};
use whybroke_schemas::points::{PointKind, Role, Value, ValueKind, Variable};

use super::excerpts::Excerpt;
use super::scene::Scene;
use super::wording::{callee, fact, is_about, name, short, shown};
use crate::compare::{Gap, Node, Outlet};

/// The most values that a call is told with, and the most tests before it that a rerun flips.
const ARGUMENTS: usize = 2;
const FLIPS: usize = 2;

impl Scene<'_> {
    pub(super) fn flow(
        &self,
        gap: &Gap,
        because: Option<&Node>,
        test: Option<&Node>,
        toward: Option<(Side, u32)>,
    ) -> Option<Finding> {
        let tested = |side: Side| {
            self.at(side, gap.tests[side].filter(|it| it + 1 >= gap.events[side].start)?)
        };
        let tests = Sides::from_fn(|side| self.test(side, &tested(side)?.event));
        let here = tested(Side::Bad).or_else(|| {
            let near = [gap.events.bad.start.saturating_sub(1), gap.events.bad.start]
                .map(|it| self.at(Side::Bad, it));
            near.iter().flatten().copied().find(|it| it.event.depth == gap.depth.bad).or(near[0])
        })?;
        let points = self.points(Side::Bad);
        let outcome = |side: Side| {
            tests[side].map(|it| {
                format!(
                    "{} is {}",
                    name(it.variable),
                    shown(self.points(side), it.variable, &it.event.values[it.index])
                )
            })
        };
        // A test that ends alike in both runs explains nothing, such as a jump table's range check.
        let is_decisive = test.is_some() || outcome(Side::Bad) != outcome(Side::Good);
        let mut facts = Sides {
            bad: Vec::from_iter(outcome(Side::Bad).filter(|_| is_decisive)),
            good: Vec::from_iter(outcome(Side::Good).filter(|_| is_decisive && test.is_none())),
        };
        if let Some((node, (variable, values))) =
            because.and_then(|it| Some((it, self.values(it)?)))
        {
            if tests.bad.is_some_and(|it| is_about(&it.variable.name, &variable.name)) {
                facts.bad.clear();
            }
            facts
                .bad
                .insert(0, fact(points, &points.points[node.point as usize], variable, values.bad));
            facts.good.insert(0, format!("it is {}", self.passing(node)?));
        }
        let function = short(&points.function_of(self.point(Side::Bad, &here.event)).name);
        let is_after = toward.and_then(|it| self.is_within(gap, it)) == Some(false);
        // What happens after the call has returned does not hang on a branch of changed code in it.
        let has_returned = Side::BOTH.iter().all(|&it| gap.returns[it] == Some(true));
        if test.is_none() && because.is_none() && is_after && has_returned {
            return None;
        }
        let ways = Sides::from_fn(|side| self.way(gap, side, toward.filter(|_| !is_after)));
        let is_telling = ways.bad != ways.good || facts.bad.is_empty() || facts.good.is_empty();
        facts.bad.extend(is_telling.then(|| format!("{function} {}", ways.bad)));
        let mut step = self.step(FindingKind::Flow, here, facts.bad.join(", so "));
        step.expected = Some(match facts.good.is_empty() {
            true => format!("the passing run {}", ways.good),
            false if !is_telling => format!("in the passing run {}", facts.good.join(" and ")),
            false => format!(
                "in the passing run {}, and {function} {}",
                facts.good.join(" and "),
                ways.good
            ),
        });
        let onward = self.onward(gap, Side::Bad).map(|it| self.point(Side::Bad, &it.event));
        if let Some(node) = because.or(test) {
            step = self.compared(step, node)?;
        }
        step.unusual =
            step.unusual.filter(|_| because.is_some()).or_else(|| self.judge.way(onward?));
        step.remedies = test.map_or_else(
            || tests.bad.map(|it| self.flips(gap, it)).unwrap_or_default(),
            |it| self.remedies(it),
        );
        step.remedies.extend(because.map(|it| self.remedies(it)).unwrap_or_default());
        Some(step)
    }

    /// Whether an event happens during the call in which the runs fork.
    fn is_within(&self, gap: &Gap, (side, event): (Side, u32)) -> Option<bool> {
        let Excerpt { event, callers, .. } = self.at(side, event)?;
        let mut open = callers.iter().map(|it| it.0).chain([event.point]);
        let own = self.at(side, gap.fork?[side])?;
        let function = |point: u32| self.points(side).points[point as usize].function;
        let there = open.nth((gap.depth[side] as usize).checked_sub(1)?);
        Some(there.map(function) == Some(function(own.event.point)))
    }

    /// The first event that shows a run's own way.
    fn onward(&self, gap: &Gap, side: Side) -> Option<&Excerpt> {
        let first = self.at(side, gap.fork.map_or(gap.events[side].start, |fork| fork[side]));
        let is_call = |it: &&Excerpt| self.point(side, &it.event).kind == PointKind::Entry;
        first
            .filter(is_call)
            .or_else(|| self.at(side, gap.onward[side].unwrap_or(gap.events[side].end)))
    }

    /// Completes "the function ...": where it goes, or a call that the other run does not make.
    fn way(&self, gap: &Gap, side: Side, toward: Option<(Side, u32)>) -> String {
        let called = |side: Side, point: u32| callee(&self.points(side).points[point as usize]);
        let leading = toward.and_then(|(side, event)| {
            Some((
                side,
                self.at(side, event)?.callers.get((gap.depth[side] as usize).checked_sub(1)?)?.0,
            ))
        });
        let only = |side: Side| {
            let candidates = match leading {
                Some((own, point)) => Vec::from_iter((own == side).then_some(point)),
                None => gap.calls[side].clone(),
            };
            let mut names = candidates.into_iter().filter_map(|it| called(side, it));
            names
                .find(|name| {
                    gap.calls[side.other()].iter().all(|&it| called(side.other(), it) != Some(name))
                })
                .map(short)
        };
        let event = self.onward(gap, side).map(|it| &it.event);
        let own = event.and_then(|it| {
            if side == Side::Bad { Some(it.point) } else { self.matching.key(side, it.point) }
        });
        let goes = match (event, own) {
            (None, _) => "does not come back".to_owned(),
            (Some(event), _) if event.depth > gap.depth[side] => {
                format!(
                    "calls {}",
                    short(&self.points(side).function_of(self.point(side, event)).name)
                )
            }
            (Some(event), _) if event.depth < gap.depth[side] || self.is_end(side, event.point) => {
                "returns".to_owned()
            }
            (_, Some(own)) => {
                format!("goes on at line {}", self.points(Side::Bad).points[own as usize].line)
            }
            (_, None) => "goes on in code that has changed".to_owned(),
        };
        match (only(side), only(side.other()).filter(|_| side == Side::Bad)) {
            (Some(name), _) => format!("calls {name}"),
            (None, Some(name)) => format!("{goes} without calling {name}"),
            (None, None) => goes,
        }
    }

    /// Whether a point is a function's exit, or the closing brace just before it.
    fn is_end(&self, side: Side, point: u32) -> bool {
        match &self.points(side).points[point as usize..] {
            [own, ..] if own.kind == PointKind::Exit => true,
            [own, next, ..] if own.kind == PointKind::Line && own.variables.is_empty() => {
                next.kind == PointKind::Exit && next.line == own.line
            }
            _ => false,
        }
    }

    /// The innermost call on the way to an event that changed code has made within a gap.
    pub(super) fn changed_caller(&self, gap: &Gap, event: u32) -> Option<u32> {
        let excerpt =
            self.at(Side::Bad, event).filter(|it| !self.matching.is_changed(it.event.point))?;
        let mut within =
            excerpt.callers.iter().rev().take_while(|it| gap.events.bad.contains(&it.1));
        within.find(|it| self.matching.is_changed(it.0)).map(|it| it.1)
    }

    pub(super) fn call(&self, gap: &Gap, event: u32) -> Option<Finding> {
        let excerpt = self.at(Side::Bad, self.changed_caller(gap, event)?)?;
        let (points, point) = (self.points(Side::Bad), self.point(Side::Bad, &excerpt.event));
        let (function, callee) = (short(&points.function_of(point).name), short(callee(point)?));
        let seen = format!("{function} calls {callee}{}", self.arguments(excerpt));
        let tests = excerpt.earlier.iter().filter_map(|it| self.test(Side::Bad, it));
        Some(Finding {
            expected: Some("the passing run makes no such call here".to_owned()),
            remedies: tests.take(FLIPS).map(|it| self.flip(it)).collect(),
            ..self.step(FindingKind::Flow, excerpt, seen)
        })
    }

    /// The plain values that a line has read for its call.
    fn arguments(&self, call: &Excerpt) -> String {
        let line = self.point(Side::Bad, &call.event).line;
        let before =
            call.earlier.iter().take(2).take_while(|it| self.point(Side::Bad, it).line == line);
        let is_plain = |(_, variable, value): &(usize, &Variable, &Value)| {
            matches!(variable.role, Role::Read | Role::Result)
                && !matches!(variable.kind, ValueKind::Pointer | ValueKind::Untyped)
                && value.is_known()
        };
        let plain =
            before.flat_map(|it| self.named(Side::Bad, it).rev()).filter(is_plain).take(ARGUMENTS);
        let told = plain.map(|(_, it, value)| {
            format!("{} = {}", it.name, shown(self.points(Side::Bad), it, value))
        });
        let told = Vec::from_iter(told).join(" and ");
        if told.is_empty() { told } else { format!(" with {told}") }
    }

    pub(super) fn outlet(&self, outlet: Outlet, value: Option<&Node>) -> Option<Finding> {
        let excerpt = self.at(outlet.side, outlet.event)?;
        let point = self.point(outlet.side, &excerpt.event);
        let (function, callee) =
            (short(&self.points(outlet.side).function_of(point).name), short(callee(point)?));
        if let Some(node) = value {
            let (variable, values) = self.values(node)?;
            let value = shown(self.points(Side::Bad), variable, values.bad);
            let seen = format!("{function} calls {callee} with {} = {value}", variable.name);
            let expected = self.bare_value(node)?.expected;
            let step = Finding { expected, ..self.step(FindingKind::Value, excerpt, seen) };
            return self.compared(step, node);
        }
        let (here, seen, expected) = match outlet.side {
            Side::Bad => {
                let seen = format!("{function} calls {callee}{}", self.arguments(excerpt));
                (excerpt, seen, "the passing run does not come here".to_owned())
            }
            Side::Good => {
                let last_common =
                    self.graph.nodes[outlet.cause as usize].events.bad.checked_sub(1)?;
                let expected = format!("the passing run goes on to call it in {function}");
                (self.at(Side::Bad, last_common)?, format!("{callee} is not called"), expected)
            }
        };
        Some(Finding { expected: Some(expected), ..self.step(FindingKind::Flow, here, seen) })
    }
}
