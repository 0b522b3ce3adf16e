//! Chooses the commits whose trial is expected to tell the most for what it costs. It does no I/O.

use std::collections::BTreeSet;
use std::time::Duration;

use whybroke_schemas::Digest;
use whybroke_schemas::bisection::Mark;

use crate::graph::Graph;

/// The chance that the fault is in a tier or a closer one is spread evenly over all their commits.
const SHARES: [(Tier, f64); 4] =
    [(Tier::Line, 0.55), (Tier::Function, 0.3), (Tier::Compiled, 0.12), (Tier::Other, 0.03)];
/// Linking and testing, as a share of compiling everything.
const OVERHEAD: f64 = 0.15;
/// The cost is worked out for so many of the most telling commits.
const SHORTLIST: usize = 32;
/// How much likelier a commit becomes if its revert cures the bad version, and how much less if not.
const CURE_ODDS: f64 = 200.0;
const NO_CURE_ODDS: f64 = 10.0;
/// How many later commits are tried as mends. One that only edits a function of the first bad
/// commit, and none of its lines, is tried if all such trials fit in this time.
pub(crate) const MENDS: usize = 4;
const MENDING_TIME: Duration = Duration::from_secs(6);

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
    /// Those that it changed, of the functions that the test enters.
    pub functions: Vec<usize>,
    /// The texts of the lines that it added, and of those that it removed.
    pub added: BTreeSet<Digest>,
    pub removed: BTreeSet<Digest>,
    /// A bit for each compilation that it makes necessary.
    pub compilations: Vec<u64>,
}

pub(crate) struct Prior {
    clues: Vec<Clue>,
    pub chances: Vec<f64>,
    /// Of each compilation, as a share of all.
    costs: Vec<f64>,
    build_time: Duration,
}

impl Prior {
    pub(crate) fn new(clues: Vec<Clue>, times: Vec<f64>, build_time: Duration) -> Prior {
        let sizes =
            SHARES.map(|(tier, _)| clues.iter().filter(|it| it.tier >= tier).count() as f64);
        let chance = |clue: &Clue| {
            SHARES
                .iter()
                .zip(sizes)
                .filter(|it| clue.tier >= it.0.0)
                .map(|((_, share), size)| share / size)
                .sum()
        };
        let total = times.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        Prior {
            chances: clues.iter().map(chance).collect(),
            clues,
            build_time,
            costs: times.iter().map(|it| it / total).collect(),
        }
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
        let built = built(graph, marks);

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
            (bits(chance) + bits(1.0 - chance)) / self.compiling(&self.clues[commit].compilations)
        };
        let to_beat = 1.0 / self.cost(graph, rival, &built(graph, marks));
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
        self.chances[commit] *= if cures { CURE_ODDS } else { 1.0 / NO_CURE_ODDS };
    }

    /// An object is in the cache if no commit has touched it between this one and some that was built.
    fn cost(&self, graph: &Graph, commit: usize, built: &[Vec<bool>]) -> f64 {
        let own = graph.ancestry([commit]);
        let mut needed = vec![u64::MAX; self.costs.len().div_ceil(64)];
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
        let costs = self.costs.iter().enumerate().filter(|(index, _)| {
            needed.get(index / 64).is_some_and(|it| it >> (index % 64) & 1 == 1)
        });
        OVERHEAD + costs.map(|it| it.1).sum::<f64>()
    }

    /// The later commits that edit a function of this one, and that some edit of code that the test
    /// runs comes after; the earliest first.
    pub(crate) fn possible_mends(&self, graph: &Graph, commit: usize) -> Vec<usize> {
        let (later, own) = (graph.progeny([commit]), &self.clues[commit]);
        let relevant = (0..commit).filter(|&it| later[it] && self.clues[it].tier >= Tier::Function);
        let is_followed = graph.ancestry(relevant.clone().flat_map(|it| graph.parents[it].clone()));
        let mends = relevant.rev().filter(|&it| {
            is_followed[it] && self.clues[it].functions.iter().any(|it| own.functions.contains(it))
        });
        let undoes = |it: &usize| {
            !own.added.is_disjoint(&self.clues[*it].removed)
                || !own.removed.is_disjoint(&self.clues[*it].added)
        };
        let (undoing, others): (Vec<_>, Vec<_>) = mends.partition(undoes);
        let affordable =
            MENDING_TIME.div_duration_f64(self.build_time.max(Duration::from_millis(1))) as usize;
        undoing.into_iter().chain(others.into_iter().take(affordable)).take(MENDS).collect()
    }
}

/// The ancestry of each commit that has been built.
fn built(graph: &Graph, marks: &[Option<Mark>]) -> Vec<Vec<bool>> {
    (0..graph.len()).filter(|&it| marks[it].is_some()).map(|it| graph.ancestry([it])).collect()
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
            let prior = Prior::new((0..4).map(clue).collect(), vec![1.0], Duration::ZERO);
            assert_eq!(prior.choose(&graph, &[true, true, true, false], &marks, 1), [cheaper]);
        }
    }
}
