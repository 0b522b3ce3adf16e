//! Adds what traces know: calls through pointers, and calls that every run makes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use whybroke_schemas::impact::{Edge, Site};
use whybroke_schemas::points::{Point, PointKind};
use whybroke_schemas::trace::TraceFile;

use super::Extraction;

/// A node must be entered in this many runs before the traces count as evidence of what it always
/// does.
const LEAST_RUNS: usize = 3;

impl Extraction {
    pub(super) fn learn_from(&mut self, traces: &[&Path]) -> Result<()> {
        // In how many runs each node was entered, and each edge was taken.
        let mut entries = vec![0; self.network.nodes.len()];
        let mut taken: BTreeMap<(usize, usize), (usize, Site)> = BTreeMap::new();
        for path in traces {
            let file = TraceFile::open(path)?;
            let (points, mut reader) = (&file.preamble.points, file.read()?);
            let nodes = Vec::from_iter(
                points.functions.iter().map(|it| self.nodes_at(&it.file, it.line).first().copied()),
            );
            for _ in &file.runs {
                let (mut entered, mut calls) = (BTreeSet::new(), BTreeMap::new());
                let mut last: Vec<Option<&Point>> = Vec::new();
                reader.each_event(|event| {
                    let point = &points.points[event.point as usize];
                    last.resize(last.len().max(event.stream as usize + 1), None);
                    let before = last[event.stream as usize].replace(point);
                    if let (PointKind::Entry, Some(to)) =
                        (&point.kind, nodes[point.function as usize])
                    {
                        entered.insert(to);
                        let call = before.filter(|it| {
                            it.kind == PointKind::IndirectCall
                                || it.kind
                                    == PointKind::Call(points.function_of(point).name.clone())
                        });
                        let from =
                            call.and_then(|it| nodes[it.function as usize]).filter(|&it| it != to);
                        calls
                            .extend(from.zip(call).map(|(from, call)| ((from, to), (call, point))));
                    }
                })?;
                entered.into_iter().for_each(|it| entries[it] += 1);
                for (ends, (call, entry)) in calls {
                    let site = Site {
                        file: points.file_of(call).to_owned(),
                        line: call.line,
                        callee: points.function_of(entry).name.clone(),
                    };
                    taken.entry(ends).or_insert((0, site)).0 += 1;
                }
            }
        }
        let is_usual = |from: usize, runs: usize| runs >= entries[from].max(LEAST_RUNS);
        for edge in &mut self.network.edges {
            edge.mandatory |=
                taken.remove(&(edge.from, edge.to)).is_some_and(|it| is_usual(edge.from, it.0));
        }
        self.network.edges.extend(taken.into_iter().map(|((from, to), (runs, site))| Edge {
            from,
            to,
            mandatory: is_usual(from, runs),
            site: Some(site),
            ..Edge::default()
        }));
        Ok(())
    }
}
