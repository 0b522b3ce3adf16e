//! Picks the few differences that lead from the cause to the failure.

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::Side;
use whybroke_schemas::points::{PointKind, Points, Role};

use crate::compare::{Gap, Graph, Kind, Node, Outlet};

/// What one step will tell.
#[derive(Clone, Copy)]
pub(crate) enum Beat<'g> {
    /// Both runs have this value, and it differs.
    Value(&'g Node),
    /// The runs go different ways. `because` is the value that decided, and `toward` the event in
    /// the gap that matters later.
    Flow {
        gap: &'g Gap,
        because: Option<&'g Node>,
        test: Option<&'g Node>,
        toward: Option<(Side, u32)>,
    },
    /// Changed code in the failing run makes a call, in which this event happens.
    Call { gap: &'g Gap, event: u32 },
    /// One run writes what `reader` later finds to differ.
    Write { gap: &'g Gap, side: Side, event: u32, reader: &'g Node },
    /// The difference leaves the program.
    Outlet { outlet: Outlet, value: Option<&'g Node> },
}

#[derive(Default)]
pub(crate) struct Thread<'g> {
    /// Each with how often its like occurs on the way.
    pub beats: Vec<(Beat<'g>, u64)>,
    pub is_rooted: bool,
    /// Whether it leads to output, a crash or a hang, and does not merely stop.
    pub is_anchored: bool,
}

/// `is_cut` says that a signal or a limit ended the stream.
pub(crate) fn thread<'g>(graph: &'g Graph, points: &Points, is_cut: bool) -> Option<Thread<'g>> {
    let node = |index: u32| &graph.nodes[index as usize];
    let rooted = graph.outlets.iter().find(|it| node(it.cause).is_rooted);
    let outlet = rooted.or(graph.outlets.first()).copied();
    let last = graph.last.filter(|_| is_cut);
    let latest = |holds: fn(&Node) -> bool| {
        let is_telling =
            |it: &Node| !it.is_noise && it.is_plain() && it.values().is_some() && holds(it);
        graph.nodes.iter().rposition(is_telling).map(|it| it as u32)
    };
    // What the passing run prints after the other has died says nothing.
    let is_too_late = |it: &Outlet| is_cut && node(it.cause).events.bad >= graph.events;
    let outlet = outlet.filter(|it| last.is_none() && !is_too_late(it));
    let anchor = last.or(outlet.map(|it| it.cause));
    let end = anchor.or_else(|| latest(|it| it.is_rooted)).or_else(|| latest(|_| true))?;
    let toward =
        outlet.map(|it| (it.side, it.event)).or(last.map(|_| (Side::Bad, graph.events - 1)));
    let mut beats = beats(graph, points, &graph.path_to(end), toward);
    let is_return = |node: &Node| points.points[node.point as usize].kind == PointKind::Exit;
    if let Some(outlet) =
        outlet.filter(|it| node(it.cause).values().is_none() || !is_return(node(it.cause)))
    {
        let value = Some(node(end)).filter(|it| it.values().is_some());
        beats.pop_if(|it| matches!((*it, value), (Beat::Value(a), Some(b)) if std::ptr::eq(a, b)));
        beats.push(Beat::Outlet { outlet, value });
    }
    Some(Thread {
        beats: fold(graph, beats),
        is_rooted: node(end).is_rooted,
        is_anchored: anchor.is_some(),
    })
}

/// Drops the copies of a value, and joins each test with the gap that it opens.
fn beats<'g>(
    graph: &'g Graph,
    points: &Points,
    path: &[&'g Node],
    last: Option<(Side, u32)>,
) -> Vec<Beat<'g>> {
    let role = |node: &Node| match node.kind {
        Kind::Value { variable, .. } => {
            Some(points.points[node.point as usize].variables[usize::from(variable.bad)].role)
        }
        Kind::Gap(_) => None,
    };
    let line = |node: &Node| {
        let point = &points.points[node.point as usize];
        (point.function, point.line)
    };
    let mut beats = Vec::new();
    let mut shown = None;
    for (index, &node) in path.iter().enumerate() {
        let (before, after) = (&path[..index], &path[index + 1..]);
        match node.kind {
            Kind::Gap(gap) => {
                let gap = &graph.gaps[gap as usize];
                let test = before.last().copied().filter(|it| role(it) == Some(Role::Test));
                let because = before[..index - usize::from(test.is_some())].last().copied();
                let is_near = |it: &Node| {
                    test.is_some()
                        || (line(it) == line(node)
                            && !matches!(role(it), Some(Role::Write | Role::State)))
                };
                let because =
                    because.filter(|it| it.is_plain() && it.values().is_some() && is_near(it));
                let toward = match after.first().map(|it| it.kind) {
                    Some(Kind::Value { writer, .. }) => writer,
                    _ => last.filter(|_| after.is_empty()),
                };
                // Changed code that merely computes another value takes no other way.
                let is_past_fork =
                    |(side, event): (Side, u32)| gap.fork.is_some_and(|it| it[side] <= event);
                if test.is_some()
                    || (after.is_empty() && toward.is_none())
                    || toward.map_or(gap.fork.is_some(), is_past_fork)
                {
                    let is_read = |it: &Node| role(it) == Some(Role::Read);
                    beats.pop_if(|it| matches!((*it, because), (Beat::Value(a), Some(b)) if std::ptr::eq(a, b) && is_read(a)));
                    beats.push(Beat::Flow { gap, because, test, toward });
                }
                // Once a value is wrong, changed code only handles it.
                let is_early =
                    || beats.iter().all(|it| matches!(it, Beat::Flow { .. } | Beat::Call { .. }));
                if let Some((Side::Bad, event)) = toward.filter(|_| is_early()) {
                    beats.push(Beat::Call { gap, event });
                }
                shown = None;
            }
            Kind::Value { values, writer, is_plain, .. } => {
                if let (Some((side, event)), Some(Kind::Gap(gap))) =
                    (writer, before.last().map(|it| it.kind))
                {
                    // Bytes that are copied about may turn out to be a plain value.
                    let is_copy = |it: &&&Node| it.values() == Some(values);
                    let plain = path[index..].iter().take_while(is_copy).find(|it| it.is_plain());
                    let (gap, reader) = (&graph.gaps[gap as usize], *plain.unwrap_or(&node));
                    beats.push(Beat::Write { gap, side, event, reader });
                    shown = Some(values).filter(|_| reader.is_plain());
                }
                let opens_gap = after.first().is_some_and(|it| it.values().is_none());
                if is_plain
                    && shown != Some(values)
                    && !(role(node) == Some(Role::Test) && opens_gap)
                {
                    beats.push(Beat::Value(node));
                    shown = Some(values);
                }
            }
        }
    }
    beats
}

/// A loop comes by the same places again and again. Each is told once, at its first time.
fn fold<'g>(graph: &Graph, beats: Vec<Beat<'g>>) -> Vec<(Beat<'g>, u64)> {
    let mut folded: Vec<(Beat, u64)> = Vec::new();
    let mut places = FxHashMap::default();
    for beat in beats {
        let place = match beat {
            Beat::Value(node) => (0, node.point, variable(node)),
            Beat::Flow { gap, .. } => (1, graph.nodes[gap.node as usize].point, 0),
            Beat::Write { gap, reader, .. } => {
                (2 + graph.nodes[gap.node as usize].point, reader.point, variable(reader))
            }
            Beat::Call { gap, .. } => (1, graph.nodes[gap.node as usize].point, 1),
            Beat::Outlet { .. } => (u32::MAX, 0, 0),
        };
        let index = *places.entry(place).or_insert_with(|| {
            folded.push((beat, 0));
            folded.len() - 1
        });
        folded[index].1 += 1;
    }
    folded
}

pub(crate) fn variable(node: &Node) -> u16 {
    match node.kind {
        Kind::Value { variable, .. } => variable.bad,
        Kind::Gap(_) => u16::MAX,
    }
}

/// The first of the differences at each place, with their number.
pub(crate) fn all_places(graph: &Graph) -> Vec<(&Node, u64)> {
    let mut counts: FxHashMap<(u32, u16), u64> = FxHashMap::default();
    let shown =
        || graph.nodes.iter().filter(|it| it.is_plain() && !it.is_noise && it.values().is_some());
    shown().for_each(|it| *counts.entry((it.point, variable(it))).or_default() += 1);
    let mut seen = FxHashSet::default();
    let firsts = shown().filter(|it| seen.insert((it.point, variable(it))));
    firsts.map(|it| (it, counts[&(it.point, variable(it))])).collect()
}
