//! Chooses the commits whose trial is expected to tell the most for what it costs. It does no I/O.

use std::collections::BTreeSet;

use whybroke_schemas::Digest;
use whybroke_schemas::bisection::Mark;

use crate::graph::Graph;

/// The chance that the fault is in a tier or a closer one is spread over all their commits.
const SHARES: [(Tier, f64); 4] =
    [(Tier::Line, 0.55), (Tier::Function, 0.3), (Tier::Compiled, 0.12), (Tier::Other, 0.03)];
/// What each trial costs at least, as a share of compiling everything.
const LEAST_OVERHEAD: f64 = 0.15;
/// The cost is worked out for so many of the most telling commits.
const SHORTLIST: usize = 32;
/// How much likelier a commit becomes if its revert cures the bad version, and how much less if not.
const CURE_ODDS: f64 = 200.0;
const NO_CURE_ODDS: f64 = 10.0;
/// The first revert compiles the bad version, which serves a few more. This is its share of that.
const WARMING: f64 = 0.3;
/// How many later commits are tried as mends, of each kind.
pub(crate) const MENDS: usize = 4;

/// How close a commit comes to what the failing test runs, the closest last.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(crate) enum Tier {
    #[default]
    Other,
    /// It changed a file that is compiled.
    Compiled,
    /// It changed a function that the test enters.
    Function,
    /// It wrote a line that the test runs.
    Line,
}

#[derive(Clone, Default)]
pub(crate) struct Clue {
    pub tier: Tier,
    /// How many of the lines that the test runs it wrote.
    pub run_lines: usize,
    /// Those that it changed, of the functions that the test enters.
    pub functions: Vec<usize>,
    /// The texts of the lines that it added, and of those that it removed.
    pub added: BTreeSet<Digest>,
    pub removed: BTreeSet<Digest>,
    /// A bit for each compilation that it makes necessary.
    pub compilations: Vec<u64>,
}

/// What trials cost, in any one unit.
#[derive(Default)]
pub(crate) struct Costs {
    pub compilations: Vec<f64>,
    /// Of each trial, whatever has changed.
    pub fixed: f64,
    /// Whether the cache holds the bad version's objects as trials compile them.
    pub is_bad_cached: bool,
}

pub(crate) struct Prior {
    clues: Vec<Clue>,
    pub chances: Vec<f64>,
    /// As shares of all compilations.
    costs: Costs,
}

impl Prior {
    pub(crate) fn new(clues: Vec<Clue>, mut costs: Costs) -> Prior {
        // Each line is another chance to go wrong, but most of a large commit is alike.
        let weight = |clue: &Clue, tier: Tier| match tier {
            _ if clue.tier < tier => 0.0,
            Tier::Line => (clue.run_lines.max(1) as f64).sqrt(),
            _ => 1.0,
        };
        let mut chances = vec![0.0; clues.len()];
        for (tier, share) in SHARES {
            let total = clues.iter().map(|it| weight(it, tier)).sum::<f64>().max(1.0);
            chances
                .iter_mut()
                .zip(&clues)
                .for_each(|(sum, it)| *sum += share * weight(it, tier) / total);
        }
        let total = costs.compilations.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        costs.compilations.iter_mut().for_each(|it| *it /= total);
        costs.fixed = (costs.fixed / total).clamp(LEAST_OVERHEAD, 1e6);
        Prior { clues, chances, costs }
    }

    /// Up to `width` of the `open` commits that have no mark.
    pub(crate) fn choose(
        &self,
        graph: &Graph,
        open: &[bool],
        marks: &[Option<Mark>],
        width: usize,
    ) -> Vec<usize> {
        let commits = || (0..graph.len()).filter(|&it| open[it]);
        let total: f64 = commits().map(|it| self.chances[it]).sum();
        // A trial cuts the chances in two: those of the commit's ancestry, and the rest.
        let cuts = Vec::from_iter(graph.sums(open, &self.chances).iter().map(|it| it / total));
        let heights = graph.sums(open, &vec![1.0; graph.len()]);
        let is_skipped = |&it: &usize| matches!(marks[it], Some(Mark::NoBuild | Mark::CannotTell));
        let (skipped, size) =
            (Vec::from_iter(commits().filter(is_skipped)), commits().count() as f64);
        // The neighbours of a commit that does not build seldom do.
        let odds = |commit: usize| {
            let distances = skipped.iter().map(|&it| (heights[it] - heights[commit]).abs() + 0.5);
            distances.map(|it| 2.0 * it / size).fold(1.0, f64::min)
        };
        let built = self.built(graph, marks);

        let mut chosen: Vec<usize> = Vec::new();
        while chosen.len() < width {
            let gain = |commit: usize| {
                let others = || chosen.iter().map(|&it| cuts[it]);
                let below = others().filter(|&it| it <= cuts[commit]).fold(0.0, f64::max);
                let above = others().filter(|&it| it > cuts[commit]).fold(1.0, f64::min);
                (bits(cuts[commit] - below) + bits(above - cuts[commit]) - bits(above - below))
                    * odds(commit)
            };
            let untried = commits().filter(|it| marks[*it].is_none() && !chosen.contains(it));
            let mut best = Vec::from_iter(untried.map(|it| (gain(it), it)));
            best.sort_by(|a, b| b.0.total_cmp(&a.0));
            let worth = best
                .iter()
                .take(SHORTLIST)
                .map(|&(gain, it)| (gain / self.cost(graph, it, &built), it));
            let Some((_, commit)) = worth.rev().max_by(|a, b| a.0.total_cmp(&b.0)) else { break };
            chosen.push(commit);
        }
        chosen
    }

    /// Of all chances, those of these commits.
    pub(crate) fn share(&self, commits: &[usize]) -> f64 {
        commits.iter().map(|&it| self.chances[it]).sum::<f64>() / self.chances.iter().sum::<f64>()
    }

    /// How many trials it should take to tell these commits apart.
    pub(crate) fn doubt(&self, commits: &[usize]) -> f64 {
        let total: f64 = commits.iter().map(|&it| self.chances[it]).sum();
        commits.iter().map(|&it| bits(self.chances[it] / total)).sum()
    }

    /// Of the `suspects` among the commits `left`, one whose revert on the bad version tells more for
    /// its cost than any trial of the `rival` can.
    pub(crate) fn choose_revert(
        &self,
        graph: &Graph,
        marks: &[Option<Mark>],
        (left, rival): (&[usize], usize),
        is_suspect: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let total: f64 = left.iter().map(|&it| self.chances[it]).sum();
        let worth = |commit: usize| {
            let chance = self.chances[commit] / total;
            let warming = if self.costs.is_bad_cached { 0.0 } else { WARMING };
            (bits(chance) + bits(1.0 - chance))
                / (warming + self.compiling(&self.clues[commit].compilations))
        };
        let to_beat = 1.0 / self.cost(graph, rival, &self.built(graph, marks));
        let suspects = left
            .iter()
            .copied()
            .filter(|&it| self.clues[it].tier >= Tier::Function && is_suspect(it));
        // Once one is likelier than all others together, the trials go to it anyway.
        let is_open = left.iter().all(|&it| self.chances[it] * 2.0 < total);
        suspects
            .filter(|&it| is_open && worth(it) > to_beat)
            .max_by(|&a, &b| worth(a).total_cmp(&worth(b)))
    }

    /// A revert may only hide the fault, or fail for a later one, so it rules nothing out.
    pub(crate) fn weigh_revert(&mut self, commit: usize, cures: bool) {
        self.costs.is_bad_cached = true;
        self.chances[commit] *= if cures { CURE_ODDS } else { 1.0 / NO_CURE_ODDS };
    }

    /// The ancestry of each commit whose objects are in the cache.
    fn built(&self, graph: &Graph, marks: &[Option<Mark>]) -> Vec<Vec<bool>> {
        let built =
            (usize::from(!self.costs.is_bad_cached)..graph.len()).filter(|&it| marks[it].is_some());
        built.map(|it| graph.ancestry([it])).collect()
    }

    /// An object is in the cache if no commit has touched it between this one and some that was built.
    fn cost(&self, graph: &Graph, commit: usize, built: &[Vec<bool>]) -> f64 {
        let own = graph.ancestry([commit]);
        let mut needed = vec![u64::MAX; self.costs.compilations.len().div_ceil(64)];
        for other in built {
            let mut touched = vec![0; needed.len()];
            for between in (0..graph.len()).filter(|&it| own[it] != other[it]) {
                touched
                    .iter_mut()
                    .zip(&self.clues[between].compilations)
                    .for_each(|(all, it)| *all |= it);
            }
            needed.iter_mut().zip(touched).for_each(|(all, it)| *all &= it);
        }
        self.compiling(&needed)
    }

    /// The cost of a trial that makes these compilations.
    fn compiling(&self, needed: &[u64]) -> f64 {
        let costs = self.costs.compilations.iter().enumerate().filter(|(index, _)| {
            needed.get(index / 64).is_some_and(|it| it >> (index % 64) & 1 == 1)
        });
        self.costs.fixed + costs.map(|it| it.1).sum::<f64>()
    }

    /// The later commits that edit a function of this one, and that some edit of code that the test
    /// runs comes after; the earliest first. First come those that undo a line of the commit or, if
    /// that is given, do what this `revert` does to a line; and then the others.
    pub(crate) fn possible_mends(
        &self,
        graph: &Graph,
        commit: usize,
        revert: Option<&Clue>,
    ) -> [Vec<usize>; 2] {
        let (later, own) = (graph.progeny([commit]), &self.clues[commit]);
        let relevant = (0..commit).filter(|&it| later[it] && self.clues[it].tier >= Tier::Function);
        let is_followed = graph.ancestry(relevant.clone().flat_map(|it| graph.parents[it].clone()));
        let mends = relevant.rev().filter(|&it| {
            is_followed[it] && self.clues[it].functions.iter().any(|it| own.functions.contains(it))
        });
        let (gone, back) = revert.map_or((&own.added, &own.removed), |it| (&it.removed, &it.added));
        let undoes = |it: &usize| {
            !gone.is_disjoint(&self.clues[*it].removed) || !back.is_disjoint(&self.clues[*it].added)
        };
        mends.partition(undoes).into()
    }
}

fn bits(chance: f64) -> f64 {
    if chance > 0.0 { -chance * chance.log2() } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_two_commits_that_tell_as_much_the_one_that_compiles_less_is_tried() {
        let graph = Graph { parents: vec![vec![1], vec![2], vec![3], vec![]], inside: 3 };
        let marks = [Some(Mark::SameFailure), None, None, Some(Mark::Passes)];
        for (touching, cheaper) in [([0, 1], 2), ([1, 2], 1)] {
            let clue = |it| Clue {
                compilations: vec![u64::from(touching.contains(&it))],
                ..Clue::default()
            };
            let prior = Prior::new(
                (0..4).map(clue).collect(),
                Costs { compilations: vec![1.0], fixed: 0.0, is_bad_cached: true },
            );
            assert_eq!(prior.choose(&graph, &[true, true, true, false], &marks, 1), [cheaper]);
        }
    }
}
