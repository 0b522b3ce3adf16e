//! Has SPIN judge a network: with one defect, with none, or with each node's in turn.

use std::collections::HashMap;

use anyhow::Result;
use whybroke_schemas::impact::{Defect, Impact, Interaction, Property, Verdict};

use crate::graph::SpreadGraph;
use crate::promela::{self, Encoding};
use crate::spin::{Answer, ModelRun, Spin};

/// The model counts nodes in 16 bits.
pub(crate) const NODE_LIMIT: usize = 30_000;
/// A longer trail is reduced to the path that the defect takes, and then to the start of that path.
const TRAIL_LIMIT: usize = 32;

pub(crate) struct Model {
    pub text: String,
    graph: SpreadGraph,
    scenarios: usize,
    has_formula: bool,
}

impl Model {
    pub(crate) fn new(
        impact: &Impact,
        defect: Option<&Defect>,
        encoding: Encoding,
        formula: Option<&str>,
    ) -> Result<Model> {
        let graph = SpreadGraph::new(impact, defect.and_then(|it| it.edge));
        let source = defect.map(|it| it.edge.map_or(it.node, |edge| graph.edges[edge].from));
        let text = promela::model(&graph, source.as_slice(), encoding, formula)?;
        Ok(Model { text, graph, scenarios: 1, has_formula: formula.is_some() })
    }

    /// Scenario N has the defect in node N, so that one verifier serves for all.
    pub(crate) fn of_each_node(impact: &Impact) -> Result<Model> {
        let (graph, scenarios) = (SpreadGraph::new(impact, None), impact.network.nodes.len());
        let text = promela::model(&graph, &Vec::from_iter(0..scenarios), Encoding::Compact, None)?;
        Ok(Model { text, graph, scenarios, has_formula: false })
    }

    /// Verifies the model. Given a seed, it also simulates one random run.
    pub(crate) fn verify(
        &self,
        spin: &Spin,
        seed: Option<u32>,
    ) -> Result<(Verdict, Vec<Interaction>)> {
        let verifier = spin.compile(&self.text, self.size(), false)?;
        let (outcomes, is_complete) = verifier.outcomes()?;
        let mut verdict = self.verdict(&outcomes, is_complete);
        match verifier.check()? {
            Answer::Holds => (verdict.stalls, verdict.trail) = (false, Vec::new()),
            Answer::Violated(trail) => {
                (verdict.stalls, verdict.trail) = (true, self.shorten(trail))
            }
            Answer::Incomplete => verdict.complete = false,
        }
        if self.has_formula {
            verdict.property =
                Some(match spin.compile(&self.text, self.size(), true)?.check()? {
                    Answer::Holds => Property { holds: Some(true), trail: Vec::new() },
                    Answer::Violated(trail) => Property { holds: Some(false), trail },
                    Answer::Incomplete => Property { holds: None, trail: Vec::new() },
                });
        }
        Ok((verdict, seed.map(|it| verifier.simulate(it)).transpose()?.unwrap_or_default()))
    }

    /// Ranks the nodes by the harm that a defect in each would do, the most harmful first.
    pub(crate) fn rank(&self, spin: &Spin) -> Result<Vec<Defect>> {
        let (outcomes, is_complete) = spin.compile(&self.text, self.size(), false)?.outcomes()?;
        let mut by_scenario = Vec::from_iter((0..self.scenarios).map(|_| Vec::new()));
        outcomes.into_iter().for_each(|it| by_scenario[it.scenario].push(it));
        let defect = |(node, own): (usize, Vec<ModelRun>)| Defect {
            node,
            edge: None,
            verdict: self.verdict(&own, is_complete),
        };
        let mut defects = Vec::from_iter(by_scenario.into_iter().enumerate().map(defect));
        defects.sort_by_key(|it| {
            std::cmp::Reverse((it.verdict.affected.len(), it.verdict.must.len()))
        });
        Ok(defects)
    }

    fn verdict(&self, outcomes: &[ModelRun], is_whole: bool) -> Verdict {
        let SpreadGraph { edges, ends, nodes, .. } = &self.graph;
        let mut runs = vec![0; nodes.len()];
        outcomes.iter().flat_map(|it| &it.causes).for_each(|&it| runs[edges[it].to] += 1);
        let affected = Vec::from_iter((0..nodes.len()).filter(|&it| runs[it] > 0));
        let ends_well =
            |it: &ModelRun| it.causes.iter().all(|&it| ends.binary_search(&edges[it].to).is_err());
        let worst =
            outcomes.iter().max_by_key(|it| it.causes.len()).map_or(&[][..], |it| &it.causes);
        Verdict {
            // A run that was cut short affects too few nodes, never too many, so it is safe to use
            // for `must`.
            must: affected
                .iter()
                .copied()
                .filter(|&it| is_whole && runs[it] == outcomes.len())
                .collect(),
            stalls: !affected.is_empty(),
            may_end: outcomes.iter().any(|it| !it.is_cut && ends_well(it)),
            must_end: is_whole && outcomes.iter().all(ends_well),
            complete: is_whole && outcomes.iter().all(|it| !it.is_cut),
            trail: self.path(worst),
            affected,
            property: None,
        }
    }

    fn shorten(&self, trail: Vec<Interaction>) -> Vec<Interaction> {
        let causes = Vec::from_iter(trail.iter().filter(|it| it.is_defect).map(|it| it.edge));
        if trail.len() <= TRAIL_LIMIT { trail } else { self.path(&causes) }
    }

    /// The path from the defect to the first end node that it affects, or else to the last node
    /// that it affects.
    fn path(&self, causes: &[usize]) -> Vec<Interaction> {
        let SpreadGraph { edges, ends, .. } = &self.graph;
        let mut by_node: HashMap<usize, usize> =
            causes.iter().rev().map(|&it| (edges[it].to, it)).collect();
        let last =
            causes.iter().find(|&&it| ends.binary_search(&edges[it].to).is_ok()).or(causes.last());
        let back = Vec::from_iter(std::iter::successors(last.copied(), |&it| {
            by_node.remove(&edges[it].from)
        }));
        back.into_iter()
            .rev()
            .take(TRAIL_LIMIT)
            .map(|edge| Interaction { edge, is_defect: true })
            .collect()
    }

    fn size(&self) -> usize {
        self.graph.nodes.len() + self.graph.edges.len()
    }
}
