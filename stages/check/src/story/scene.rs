//! The events that the steps of one stream are told from.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::findings::{
    CALLER_LIMIT, Change, Finding, FindingKind, Force, Moment, Place, Reading,
};
use whybroke_schemas::points::{Point, Points, Role, Value, Variable};

use super::excerpts::{Event, Excerpt, fetch};
use super::thread::variable;
use super::wording::shown;
use crate::compare::{Gap, Graph, Kind, Matching, Node, Track};
use crate::models::Judge;

/// The most times that a rerun forces one variable.
const REPEAT_LIMIT: usize = 16;
/// The most values that a step lists.
const READING_LIMIT: usize = 12;

pub(super) type Wanted = Sides<BTreeSet<u32>>;

pub(super) struct Scene<'s> {
    pub tracks: Sides<Track<'s>>,
    pub graph: &'s Graph,
    pub matching: &'s Matching,
    pub judge: &'s Judge<'s>,
    pub excerpts: Sides<BTreeMap<u32, Excerpt>>,
}

/// A condition that an event tests.
#[derive(Clone, Copy)]
pub(super) struct Test<'t> {
    pub event: &'t Event,
    pub index: usize,
    pub variable: &'t Variable,
}

impl<'s> Scene<'s> {
    /// Reads each stream once, if anything is wanted that is not yet here.
    pub(super) fn load(&mut self, wanted: Wanted) -> Result<()> {
        for side in Side::BOTH {
            let new: BTreeSet<u32> =
                wanted[side].iter().copied().filter(|it| self.at(side, *it).is_none()).collect();
            if !new.is_empty() {
                self.excerpts[side].extend(fetch(self.tracks[side], new)?);
            }
        }
        Ok(())
    }

    pub(super) fn at(&self, side: Side, event: u32) -> Option<&Excerpt> {
        self.excerpts[side].get(&event)
    }

    /// The node, and the next times that the same variable differs at the same point.
    pub(super) fn repeats(&self, node: &Node) -> impl Iterator<Item = &'s Node> {
        let nodes = &self.graph.nodes;
        let later = &nodes[nodes.partition_point(|it| it.events.bad < node.events.bad)..];
        later
            .iter()
            .filter(|it| it.point == node.point && variable(it) == variable(node))
            .take(REPEAT_LIMIT)
    }

    /// The gap, and the next ones in which the runs part after the same point.
    pub(super) fn like_gaps(&self, gap: &Gap) -> impl Iterator<Item = &'s Gap> {
        let Graph { nodes, gaps, .. } = self.graph;
        let point = |it: &Gap| nodes[it.node as usize].point;
        let later = &gaps[gaps.partition_point(|it| it.node < gap.node)..];
        later
            .iter()
            .filter(move |it| point(it) == point(gap) && it.fork.is_some())
            .take(REPEAT_LIMIT)
    }

    pub(super) fn step(&self, kind: FindingKind, excerpt: &Excerpt, seen: String) -> Finding {
        let points = self.points(Side::Bad);
        let place = |point: u32| Place::of(points, &points.points[point as usize]);
        let callers =
            excerpt.callers.iter().rev().take(CALLER_LIMIT).map(|it| place(it.0)).collect();
        let (place, moment) = (place(excerpt.event.point), self.moment(&excerpt.event));
        let values = self.readings(&excerpt.event, None, None);
        Finding { kind, place, seen, count: 1, moment, callers, values, ..Finding::default() }
    }

    /// Gives a step the values of both runs at the node, and what the models say of them.
    pub(super) fn compared(&self, step: Finding, node: &Node) -> Option<Finding> {
        let (event, index) = (&self.at(Side::Bad, node.events.bad)?.event, variable(node).into());
        let other = &self.at(Side::Good, node.events.good)?.event;
        let mut values = self.readings(event, Some(other), Some(index));
        values.first_mut()?.passing = self.passing(node);
        let range = self.judge.range(node.point, index, &event.values[index]);
        Some(Finding { values, range, unusual: self.unusual(node), ..step })
    }

    /// `other` is the same event of the passing run, and `first` the variable to start with.
    fn readings(&self, event: &Event, other: Option<&Event>, first: Option<usize>) -> Vec<Reading> {
        let is_told = |(index, variable, value): &(usize, &Variable, &Value)| {
            let is_plain = value.is_known() && !matches!(value, Value::Address(_));
            first == Some(*index) || is_plain && variable.role != Role::Unmentioned
        };
        let mut told = Vec::from_iter(self.named(Side::Bad, event).filter(is_told));
        told.sort_by_key(|it| first != Some(it.0));
        let reading = |(_, own, value): (usize, &Variable, &Value)| {
            let is_same = |it: &(usize, &Variable, &Value)| it.1.key() == own.key();
            let passing = other.and_then(|it| self.named(Side::Good, it).find(is_same));
            Reading {
                name: format!(
                    "{}{}",
                    own.name,
                    if own.role == Role::Write { " (new)" } else { "" }
                ),
                failing: shown(self.points(Side::Bad), own, value),
                passing: passing.map(|it| shown(self.points(Side::Good), it.1, it.2)),
            }
        };
        told.into_iter().take(READING_LIMIT).map(reading).collect()
    }

    /// Forcing the passing run's value once, and then each time that it differs there.
    pub(super) fn remedies(&self, node: &Node) -> Vec<Vec<Force>> {
        let force = |node: &Node| {
            self.force(
                &self.at(Side::Bad, node.events.bad)?.event,
                variable(node).into(),
                self.values(node)?.1.good,
            )
        };
        once_and_always(self.repeats(node).map_while(force).collect())
    }

    /// Flipping the test in changed code that opens a gap, once and then each time.
    pub(super) fn flips(&self, gap: &Gap, first: Test) -> Vec<Vec<Force>> {
        let later = self.like_gaps(gap).filter(|it| it.node != gap.node);
        let later =
            later.filter_map(|it| self.test(Side::Bad, &self.at(Side::Bad, it.tests.bad?)?.event));
        once_and_always([first].into_iter().chain(later).flat_map(|it| self.flip(it)).collect())
    }

    /// `None` for a value that means nothing in another run.
    pub(super) fn force(&self, event: &Event, variable: usize, value: &Value) -> Option<Force> {
        matches!(value, Value::Integer(_) | Value::Float(_) | Value::Null | Value::Symbol(_)).then(
            || Force {
                moment: self.moment(event),
                variable: variable as u16,
                change: Change::To(value.clone()),
            },
        )
    }

    /// Has the branch go the other way.
    pub(super) fn flip(&self, test: Test) -> Vec<Force> {
        let opposite = Value::Integer((test.event.values[test.index] == Value::Integer(0)).into());
        Vec::from_iter(self.force(test.event, test.index, &opposite))
    }

    pub(super) fn test<'t>(&'t self, side: Side, event: &'t Event) -> Option<Test<'t>> {
        let variables = &self.point(side, event).variables;
        let index = variables.iter().rposition(|it| it.role == Role::Test)?;
        Some(Test { event, index, variable: &variables[index] })
    }

    fn moment(&self, event: &Event) -> Moment {
        Moment { stream: self.tracks.bad.name().to_owned(), point: event.point, hit: event.hit }
    }

    fn unusual(&self, node: &Node) -> Option<String> {
        let values = &self.at(Side::Bad, node.events.bad)?.event.values;
        self.judge.value(node.point, variable(node).into(), values, self.values(node)?.1.good)
    }

    /// The passing run's value, in its own version's terms.
    pub(super) fn passing(&self, node: &Node) -> Option<String> {
        let Kind::Value { variable, .. } = node.kind else { return None };
        let (event, index) =
            (&self.at(Side::Good, node.events.good)?.event, usize::from(variable.good));
        Some(shown(
            self.points(Side::Good),
            &self.point(Side::Good, event).variables[index],
            &event.values[index],
        ))
    }

    pub(super) fn values(&self, node: &Node) -> Option<(&'s Variable, Sides<&Value>)> {
        let Kind::Value { variable, .. } = node.kind else { return None };
        let value = |side: Side| {
            self.at(side, node.events[side])?.event.values.get(usize::from(variable[side]))
        };
        let own = &self.points(Side::Bad).points[node.point as usize].variables
            [usize::from(variable.bad)];
        Some((own, Sides { bad: value(Side::Bad)?, good: value(Side::Good)? }))
    }

    pub(super) fn points(&self, side: Side) -> &'s Points {
        self.tracks[side].points()
    }

    pub(super) fn point(&self, side: Side, event: &Event) -> &'s Point {
        &self.points(side).points[event.point as usize]
    }

    /// The variables of an event, each with its index and value.
    pub(super) fn named<'e>(
        &self,
        side: Side,
        event: &'e Event,
    ) -> impl DoubleEndedIterator<Item = (usize, &'s Variable, &'e Value)> + Clone {
        let pairs = self.point(side, event).variables.iter().zip(&event.values);
        pairs.enumerate().map(|(index, (variable, value))| (index, variable, value))
    }
}

fn once_and_always(all: Vec<Force>) -> Vec<Vec<Force>> {
    let mut remedies = vec![all[..all.len().min(1)].to_vec(), all];
    remedies.dedup();
    remedies.retain(|it| !it.is_empty());
    remedies
}
