//! A failing and a passing run of one test, side by side.

use anyhow::Result;
use rustc_hash::FxHashMap;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::measures::Regression;
use whybroke_schemas::points::{Point, Points, Role, Variable};
use whybroke_schemas::spellings::Clause;
use whybroke_schemas::trace::dependences::{Graph, Node, NodeId, Operation, Position};
use whybroke_schemas::trace::effects::Effects;
use whybroke_schemas::trace::objects::Object;
use whybroke_schemas::trace::watches::Inherited;
use whybroke_schemas::trace::{Run, TraceFile};

use crate::compare::{Alignment, Contrast, Matching, Track, compare};
use crate::tell::values::Cell;
use crate::trail::{Trail, meeting};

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

    /// The stream of the same thread and the same window as one of another run.
    fn counterpart(self, other: Track) -> Option<Track<'t>> {
        let name = &other.file.runs[other.run].streams[other.stream as usize];
        let named =
            (0..).zip(&self.run().streams).take(STREAM_LIMIT).filter(|&(_, own)| own == name);
        let number = |track: Track| track.window().map(|it| it.number);
        named.map(|(stream, _)| self.track(stream)).find(|&own| number(own) == number(other))
    }
}

pub(crate) struct Runs<'r> {
    pub traced: Sides<Traced<'r>>,
    pub points: Sides<&'r Points>,
    pub graphs: Sides<Graph>,
    pub effects: Sides<Effects>,
    pub objects: Sides<Vec<Object>>,
    pub inherited: Sides<Vec<Inherited>>,
    /// Those of a second run of the bad version.
    pub effects_again: Option<Effects>,
    /// For streams of the failing run, how they align with that second run.
    repeats: FxHashMap<u32, Alignment>,
    /// For windows that start apart, the first event that can be compared.
    meetings: Sides<FxHashMap<u32, u32>>,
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
            Sides::try_from_fn(|side| traced[side].file.details(traced[side].index))?;
        // What differs between two runs of a flaky test may be just what fails it.
        let again = again.filter(|_| bad.effects.regression != Regression::Flaky).map(|it| {
            (it, Matching::new(Sides { bad: points.bad, good: &it.file.preamble.points }))
        });
        let effects_again = again
            .as_ref()
            .map(|(run, _)| run.file.details(run.index))
            .transpose()?
            .map(|it| it.effects);
        let folder = Vec::from_iter(
            roots.bad.iter().zip(&roots.good).take_while(|(a, b)| a == b).map(|it| *it.0),
        );
        let streams = |side: Side| 0..traced[side].run().streams.len().min(STREAM_LIMIT) as u32;
        let trails: Sides<Vec<Trail>> = Sides::try_from_fn(|side| {
            streams(side).map(|it| Trail::read(traced[side].track(it))).collect::<Result<_>>()
        })?;
        let (mut alignments, mut repeats, mut meetings) =
            (Vec::new(), FxHashMap::default(), Sides::<FxHashMap<_, _>>::default());
        for failing in streams(Side::Bad).map(|it| traced.bad.track(it)) {
            let Some(passing) = traced.good.counterpart(failing) else { continue };
            let tracks = Sides { bad: failing, good: passing };
            let own = Sides::from_fn(|side| &trails[side][tracks[side].stream as usize]);
            let Some((starts, mut alignment)) = align(tracks, own, &matching, &folder)? else {
                continue;
            };
            if let Some((run, matching)) = &again
                && let Some(second) = run.counterpart(failing)
                && !alignment.differences.is_empty()
            {
                let trail =
                    if second.window().is_some() { Trail::read(second)? } else { Trail::default() };
                let (tracks, own) =
                    (Sides { good: second, ..tracks }, Sides { good: &trail, ..own });
                if let Some((_, repeat)) = align(tracks, own, matching, &[])? {
                    alignment.discount(&repeat);
                    repeats.insert(failing.stream, repeat);
                }
            }
            for side in Side::BOTH.into_iter().filter(|&it| starts[it] > 0) {
                meetings[side].insert(tracks[side].stream, starts[side]);
            }
            alignments.push((Sides::from_fn(|side| tracks[side].stream), alignment));
        }
        let hits = Sides::from_fn(|side| {
            let mut hits = vec![0; points[side].points.len()];
            trails[side].iter().flat_map(|it| &it.points).for_each(|&it| hits[it as usize] += 1);
            hits
        });
        let (graphs, effects) = (
            Sides { bad: bad.graph, good: good.graph },
            Sides { bad: bad.effects, good: good.effects },
        );
        let objects = Sides { bad: bad.objects, good: good.objects };
        let inherited = Sides { bad: bad.survey.inherited, good: good.survey.inherited };
        let alignment_of =
            Sides::from_fn(|side| alignments.iter().map(|it| it.0[side]).zip(0..).collect());
        Ok(Runs {
            traced,
            points,
            graphs,
            effects,
            objects,
            inherited,
            effects_again,
            repeats,
            meetings,
            matching,
            roots,
            trails,
            hits,
            alignments,
            alignment_of,
        })
    }

    /// What one window has from before the other begins counts as not recorded.
    pub(crate) fn node(&self, handle: Handle) -> Option<Node> {
        let meetings = &self.meetings[handle.side];
        let is_early =
            |Position { stream, event }| meetings.get(&stream).is_some_and(|&start| event < start);
        self.graphs[handle.side].node(handle.id).filter(|it| !is_early(it.position))
    }

    /// Whether a value is another in a second run of the bad version.
    pub(crate) fn varies(&self, side: Side, cell: Cell) -> bool {
        let failing = if side == Side::Bad {
            Some(cell)
        } else {
            self.paired(side, cell.0, cell.1).map(|it| it.bad)
        };
        let contrast = failing.and_then(|(position, variable)| {
            self.repeats.get(&position.stream)?.contrast(position.event, variable)
        });
        contrast.is_some_and(|it| it != Contrast::Address)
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

    /// The first event of the call that holds this one.
    pub(crate) fn entry(&self, side: Side, position: Position) -> Position {
        let trail = self.trails[side].get(position.stream as usize);
        let entry = trail.and_then(|trail| trail.entries.get(position.event as usize));
        Position { event: entry.copied().unwrap_or(position.event), ..position }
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

/// Aligns two streams, and gives the events at which that starts.
fn align(
    tracks: Sides<Track>,
    trails: Sides<&Trail>,
    matching: &Matching,
    folder: &[u8],
) -> Result<Option<(Sides<u32>, Alignment)>> {
    let starts = match tracks.bad.window().zip(tracks.good.window()) {
        Some((bad, good)) if bad.follows_gap() || good.follows_gap() => {
            meeting(trails, Sides { bad, good }, matching)
        }
        _ => Some(Sides::default()),
    };
    starts.map(|starts| Ok((starts, compare(tracks, starts, matching, folder)?))).transpose()
}
