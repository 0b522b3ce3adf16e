//! A failing and a passing run of one test, side by side.

use anyhow::Result;
use rustc_hash::FxHashMap;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::measures::Regression;
use whybroke_schemas::points::{Point, Points, Role, Variable};
use whybroke_schemas::spellings::Clause;
use whybroke_schemas::trace::dependences::{Graph, Node, NodeId, Operation, Position};
use whybroke_schemas::trace::effects::Effects;
use whybroke_schemas::trace::{Run, TraceFile};

use crate::compare::{Alignment, Contrast, Matching, Track, compare};

/// The most streams of a run that are read. The rest count as only one run's.
const STREAM_LIMIT: usize = 4096;

/// One run in a file.
#[derive(Clone, Copy)]
pub(crate) struct Traced<'t> {
    pub file: &'t TraceFile,
    pub index: usize,
}

impl<'t> Traced<'t> {
    pub(crate) fn find(file: &'t TraceFile, test: &str, is_reduced: bool) -> Option<Traced<'t>> {
        let index =
            file.runs.iter().position(|it| it.test == test && it.end.reduced == is_reduced)?;
        Some(Traced { file, index })
    }

    pub(crate) fn run(self) -> &'t Run {
        &self.file.runs[self.index]
    }

    pub(crate) fn track(self, stream: u32) -> Track<'t> {
        Track { file: self.file, run: self.index, stream }
    }

    pub(crate) fn stream(self, name: &str) -> Option<u32> {
        self.run().streams.iter().position(|it| it == name).map(|it| it as u32)
    }
}

pub(crate) struct Runs<'r> {
    pub traced: Sides<Traced<'r>>,
    pub points: Sides<&'r Points>,
    pub graphs: Sides<Graph>,
    pub effects: Sides<Effects>,
    pub matching: Matching,
    /// The root of each version's built tree.
    pub roots: Sides<Vec<u8>>,
    /// For each stream, the point and the depth of each event.
    pub trails: Sides<Vec<Trail>>,
    /// How often each point is visited.
    pub hits: Sides<Vec<u32>>,
    /// The streams that have the same name.
    pub alignments: Vec<(Sides<u32>, Alignment)>,
    /// The index there of each stream.
    alignment_of: Sides<FxHashMap<u32, usize>>,
}

#[derive(Default)]
pub(crate) struct Trail {
    pub points: Vec<u32>,
    pub depths: Vec<u16>,
}

/// A node of one of the runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Handle {
    pub side: Side,
    pub id: NodeId,
}

/// How a node compares with the other run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Standing {
    Agrees,
    Differs(Contrast),
    /// Both runs have its event, but it has no value to compare.
    Unnamed,
    /// The other run lacks its event, or its variable.
    Alone,
}

impl<'r> Runs<'r> {
    /// `again` is a second run of the bad version.
    pub(crate) fn compare(
        traced: Sides<Traced<'r>>,
        again: Option<Traced>,
        roots: Sides<Vec<u8>>,
    ) -> Result<Runs<'r>> {
        let points = Sides::from_fn(|side| &traced[side].file.preamble.points);
        let matching = Matching::new(points);
        let Sides { bad, good } =
            Sides::try_from_fn(|side| traced[side].file.graph(traced[side].index))?;
        // What differs between two runs of a flaky test may be just what fails it.
        let again = again.filter(|_| bad.1.regression != Regression::Flaky).map(|it| {
            (it, Matching::new(Sides { bad: points.bad, good: &it.file.preamble.points }))
        });
        let folder = Vec::from_iter(
            roots.bad.iter().zip(&roots.good).take_while(|(a, b)| a == b).map(|it| *it.0),
        );
        let mut alignments = Vec::new();
        for (bad, name) in (0..).zip(&traced.bad.run().streams).take(STREAM_LIMIT) {
            let Some(good) = traced.good.stream(name).filter(|&it| (it as usize) < STREAM_LIMIT)
            else {
                continue;
            };
            let tracks = Sides { bad: traced.bad.track(bad), good: traced.good.track(good) };
            let mut alignment = compare(tracks, &matching, &folder)?;
            if let Some((run, matching)) = &again
                && let Some(stream) = run.stream(name)
                && !alignment.differences.is_empty()
            {
                alignment.discount(&compare(
                    Sides { good: run.track(stream), ..tracks },
                    matching,
                    &[],
                )?);
            }
            alignments.push((Sides { bad, good }, alignment));
        }
        let streams = |side: Side| 0..traced[side].run().streams.len().min(STREAM_LIMIT) as u32;
        let trails: Sides<Vec<Trail>> = Sides::try_from_fn(|side| {
            streams(side).map(|it| Trail::read(traced[side].track(it))).collect::<Result<_>>()
        })?;
        let hits = Sides::from_fn(|side| {
            let mut hits = vec![0; points[side].points.len()];
            trails[side].iter().flat_map(|it| &it.points).for_each(|&it| hits[it as usize] += 1);
            hits
        });
        let (graphs, effects) =
            (Sides { bad: bad.0, good: good.0 }, Sides { bad: bad.1, good: good.1 });
        let alignment_of =
            Sides::from_fn(|side| alignments.iter().map(|it| it.0[side]).zip(0..).collect());
        Ok(Runs {
            traced,
            points,
            graphs,
            effects,
            matching,
            roots,
            trails,
            hits,
            alignments,
            alignment_of,
        })
    }

    pub(crate) fn node(&self, handle: Handle) -> Option<Node> {
        self.graphs[handle.side].node(handle.id)
    }

    pub(crate) fn point_at(&self, side: Side, position: Position) -> Option<u32> {
        self.trails[side]
            .get(position.stream as usize)?
            .points
            .get(position.event as usize)
            .copied()
    }

    pub(crate) fn point(&self, side: Side, position: Position) -> Option<&'r Point> {
        Some(&self.points[side].points[self.point_at(side, position)? as usize])
    }

    pub(crate) fn depth(&self, side: Side, position: Position) -> u16 {
        let trail = self.trails[side].get(position.stream as usize);
        trail.and_then(|it| it.depths.get(position.event as usize)).copied().unwrap_or(0)
    }

    pub(crate) fn variable(&self, side: Side, node: &Node) -> Option<&'r Variable> {
        let Operation::Value { variable, .. } = node.operation else { return None };
        self.point(side, node.position)?.variables.get(usize::from(variable))
    }

    pub(crate) fn clause(&self, side: Side, node: &Node) -> Option<&'r Clause> {
        let Operation::Value { variable, .. } = node.operation else { return None };
        self.points[side].clause(self.point_at(side, node.position)?, variable)
    }

    pub(crate) fn is_test(&self, side: Side, node: &Node) -> bool {
        self.variable(side, node).is_some_and(|it| it.role == Role::Test)
    }

    pub(crate) fn is_changed(&self, side: Side, position: Position) -> bool {
        self.point_at(side, position).is_some_and(|it| self.matching.is_changed(side, it))
    }

    pub(crate) fn is_in_changed_function(&self, side: Side, position: Position) -> bool {
        let changed = &self.matching.changed_functions[side];
        self.point(side, position).is_some_and(|it| changed[it.function as usize])
    }

    /// The latest event up to this one that both runs have.
    pub(crate) fn anchor(&self, side: Side, position: Position) -> Option<Sides<Position>> {
        let (streams, alignment) = self.alignment(side, position.stream)?;
        let events = alignment.anchor(side, position.event)?;
        Some(Sides::from_fn(|side| Position { stream: streams[side], event: events[side] }))
    }

    /// The event in both runs.
    pub(crate) fn aligned(&self, side: Side, position: Position) -> Option<Sides<Position>> {
        self.anchor(side, position).filter(|it| it[side] == position)
    }

    /// A variable of an event, in both runs.
    pub(crate) fn paired(
        &self,
        side: Side,
        position: Position,
        variable: u16,
    ) -> Option<Sides<(Position, u16)>> {
        let (positions, point) = (self.aligned(side, position)?, self.point_at(side, position)?);
        let other = self.matching.variable(side, point, variable.into(), self.points)? as u16;
        Some(Sides::from_fn(|it| (positions[it], if it == side { variable } else { other })))
    }

    pub(crate) fn value_node(
        &self,
        side: Side,
        (position, variable): (Position, u16),
    ) -> Option<Handle> {
        let (_, id) =
            self.graphs[side].values_at(position).into_iter().find(|it| it.0 == variable)?;
        Some(Handle { side, id })
    }

    /// The same value in the other run.
    pub(crate) fn partner(&self, side: Side, node: &Node) -> Option<Handle> {
        let Operation::Value { variable, .. } = node.operation else { return None };
        self.value_node(side.other(), self.paired(side, node.position, variable)?[side.other()])
    }

    pub(crate) fn standing(&self, side: Side, node: &Node) -> Standing {
        let Operation::Value { variable, is_unwritten } = node.operation else {
            return if self.aligned(side, node.position).is_some() {
                Standing::Unnamed
            } else {
                Standing::Alone
            };
        };
        let Some(Sides { bad: (position, variable), .. }) =
            self.paired(side, node.position, variable)
        else {
            return Standing::Alone;
        };
        let contrast = self
            .alignment(Side::Bad, position.stream)
            .and_then(|it| it.1.contrast(position.event, variable));
        let is_garbage =
            |node: Node| matches!(node.operation, Operation::Value { is_unwritten: true, .. });
        match is_unwritten
            .then(|| self.partner(side, node).and_then(|it| self.node(it)).is_none_or(is_garbage))
        {
            Some(true) => Standing::Agrees,
            Some(false) => Standing::Differs(Contrast::Plain),
            None => contrast.map_or(Standing::Agrees, Standing::Differs),
        }
    }

    /// Slower, and also sees a value that only the other run has not written.
    pub(crate) fn mutual_standing(&self, side: Side, node: &Node) -> Standing {
        let own = self.standing(side, node);
        let partner = self
            .partner(side, node)
            .filter(|_| own == Standing::Agrees)
            .and_then(|it| self.node(it));
        partner.map_or(own, |it| self.standing(side.other(), &it))
    }

    pub(crate) fn alignment(&self, side: Side, stream: u32) -> Option<&(Sides<u32>, Alignment)> {
        Some(&self.alignments[*self.alignment_of[side].get(&stream)?])
    }
}

impl Trail {
    fn read(track: Track) -> Result<Trail> {
        let (mut reader, mut trail) = (track.open()?, Trail::default());
        while reader.depth() > 0 {
            trail.points.push(reader.point());
            trail.depths.push(reader.depth().try_into().unwrap_or(u16::MAX));
            reader.advance()?;
        }
        Ok(trail)
    }
}
