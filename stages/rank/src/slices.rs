//! The lines that the wrong output of a failing run depends on, or that could have changed it.

use anyhow::Result;
use rustc_hash::FxHashSet;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::points::Role;
use whybroke_schemas::trace::dependences::{Graph, NONE, NodeId, Position};
use whybroke_schemas::trace::effects::{Channel, Effects};
use whybroke_schemas::trace::{Details, TraceFile};

use crate::lines::Lines;

pub(crate) struct Slice {
    lines: FxHashSet<u32>,
    /// Those that hold the lines, or that use a variable which the lines read. Any statement that they
    /// lack could have changed the output.
    functions: FxHashSet<u32>,
}

/// The share of some slices that hold a line, and of those that only hold another of its function.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Relevance {
    pub inside: f64,
    pub beside: f64,
}

impl Slice {
    /// `None` if nothing says where the run is wrong. `expected` is what it should have printed.
    pub(crate) fn of(
        file: &TraceFile,
        index: usize,
        expected: Option<&[u8]>,
        lines: &Lines,
    ) -> Result<Option<Slice>> {
        let run = &file.runs[index];
        if run.end.passed || run.end.truncated || run.end.end == End::TimedOut {
            return Ok(None);
        }
        let Details { graph, effects, .. } = file.details(index)?;
        let mut events = Vec::from_iter(reached(&graph, symptom(&effects, expected)));
        events.sort_unstable();
        let mut slice = Slice { lines: FxHashSet::default(), functions: FxHashSet::default() };
        for own in events.chunk_by(|a, b| a.stream == b.stream) {
            let mut reader = file.stream(index, own[0].stream)?;
            for position in own {
                while reader.depth() > 0 && reader.index() < position.event {
                    reader.advance()?;
                }
                slice.lines.insert(lines.numbers[reader.point() as usize]);
                slice.functions.insert(lines.points.points[reader.point() as usize].function);
            }
        }
        slice.add_users(lines);
        Ok((!events.is_empty()).then_some(slice))
    }

    /// It goes by names, so a local variable may bring in a function too many.
    fn add_users(&mut self, lines: &Lines) {
        let points = || lines.points.points.iter().zip(&lines.numbers);
        let uses = || {
            let all = points().flat_map(|(point, &line)| {
                point.variables.iter().map(move |it| (point.function, line, it))
            });
            all.filter(|it| matches!(it.2.role, Role::Read | Role::Write))
        };
        let read = FxHashSet::from_iter(
            uses()
                .filter(|it| it.2.role == Role::Read && self.lines.contains(&it.1))
                .map(|it| &it.2.name),
        );
        self.functions.extend(uses().filter(|it| read.contains(&it.2.name)).map(|it| it.0));
    }
}

impl Relevance {
    /// With no slice, any line may matter.
    pub(crate) fn of(line: u32, slices: &[Slice], lines: &Lines) -> Relevance {
        if slices.is_empty() {
            return Relevance { inside: 1.0, beside: 0.0 };
        }
        let share = |holds: &dyn Fn(&Slice) -> bool| {
            slices.iter().filter(|it| holds(it)).count() as f64 / slices.len() as f64
        };
        let inside = share(&|it| it.lines.contains(&line));
        Relevance {
            inside,
            beside: share(&|it| it.functions.contains(&lines.function(line))) - inside,
        }
    }

    pub(crate) fn is_none(self) -> bool {
        self.inside + self.beside == 0.0
    }
}

/// The nodes of a crash, or else of the first wrong byte, or else of all that the test can judge.
/// Output that ends too early has none, since any code could have written the rest.
fn symptom(effects: &Effects, expected: Option<&[u8]>) -> Vec<NodeId> {
    let mut judged = effects.outputs.iter().filter(|it| it.is_judged);
    if let Some(crash) = effects.endings.iter().find(|it| it.is_crash) {
        return vec![crash.node];
    }
    let Some(expected) = expected else {
        let pieces = judged.flat_map(|it| &it.pieces).map(|it| it.1);
        return effects.endings.iter().map(|it| it.node).chain(pieces).collect();
    };
    let Some(output) =
        judged.next().filter(|it| it.channel == Channel::Descriptor(1) && judged.next().is_none())
    else {
        return Vec::new();
    };
    let wrong = output.bytes.iter().zip(expected).take_while(|(a, b)| a == b).count();
    // A value that is too short ends just before the first wrong byte.
    let nodes = [Some(wrong), wrong.checked_sub(1)]
        .into_iter()
        .flatten()
        .filter_map(|it| output.node_at(it));
    nodes.filter(|_| wrong < output.bytes.len()).collect()
}

/// The events of all nodes that these depend on.
fn reached(graph: &Graph, mut open: Vec<NodeId>) -> FxHashSet<Position> {
    let mut is_seen = vec![false; open.iter().max().map_or(0, |&it| it as usize + 1)];
    let mut events = FxHashSet::default();
    while let Some(id) = open.pop() {
        if id != NONE
            && !std::mem::replace(&mut is_seen[id as usize], true)
            && let Some(node) = graph.node(id)
        {
            events.insert(node.position);
            open.extend(node.inputs.iter().map(|it| it.1).chain([node.control]));
        }
    }
    events
}

#[cfg(test)]
mod tests {
    use whybroke_schemas::Bytes;
    use whybroke_schemas::trace::dependences::{Dependence, GraphWriter, Operation};
    use whybroke_schemas::trace::effects::Output;

    use super::*;

    #[test]
    fn only_the_first_wrong_value_is_followed_back() {
        let mut writer = GraphWriter::default();
        let mut add = |event, inputs: &[(Dependence, NodeId)]| {
            writer.add(Operation::Store, Position { stream: 0, event }, NONE, inputs)
        };
        let [right, source] = [0, 1].map(|it| add(it, &[]));
        let wrong = add(2, &[(Dependence::Data, source)]);
        let pieces = vec![(2, right), (5, wrong)];
        let output = Output {
            channel: Channel::Descriptor(1),
            writer: String::new(),
            is_judged: true,
            bytes: Bytes(b"1 23\n".into()),
            pieces,
        };
        let (graph, effects) = (
            writer.into_graph(1).unwrap(),
            Effects { outputs: vec![output], ..Effects::default() },
        );
        let events = |expected: &[u8]| {
            let mut all = Vec::from_iter(
                reached(&graph, symptom(&effects, Some(expected))).into_iter().map(|it| it.event),
            );
            all.sort_unstable();
            all
        };
        assert_eq!(events(b"1 24\n"), [1, 2]);
        assert_eq!(events(b"1 23\n4\n"), [0; 0]);
    }
}
