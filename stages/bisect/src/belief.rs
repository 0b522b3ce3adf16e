//! Bayesian bisection for a flaky test: how likely each commit is, and where a run tells most. It does no I/O.
//!
//! Each commit is a hypothesis: its progeny fail at one unknown rate, and all others at a lower one.

use std::collections::{BTreeMap, HashMap};

use whybroke_odds::{Rates, information};
use whybroke_schemas::changes::Sides;
use whybroke_schemas::measures::Tally;

use crate::graph::Graph;

/// A commit is named at this chance.
const CONFIDENCE: f64 = 0.99;
/// The clues lead the search until a commit has this chance. They are no evidence, so from there
/// on all commits start alike.
const LEAD: f64 = 0.9;
/// What a build serves for. It stays built, and the search often comes back to it.
const BITS_A_BUILD: f64 = 4.0;

pub(crate) struct Belief<'b> {
    graph: &'b Graph,
    /// For each commit inside the range.
    pub chances: Vec<f64>,
    /// The likeliest commit, if the runs alone make it certain enough.
    pub found: Option<usize>,
    rates: Sides<f64>,
}

impl<'b> Belief<'b> {
    /// `ends` are the runs of the good and the bad version, and `tallies` those of commits.
    pub(crate) fn new(
        graph: &'b Graph,
        prior: &[f64],
        ends: Sides<Tally>,
        tallies: &BTreeMap<usize, Tally>,
    ) -> Belief<'b> {
        let mut splits = vec![ends; graph.inside];
        for (&commit, &tally) in tallies {
            for (split, is_below) in splits.iter_mut().zip(graph.ancestry([commit])) {
                *(if is_below { &mut split.bad } else { &mut split.good }) += tally;
            }
        }
        let mut known = HashMap::new();
        let logs = Vec::from_iter(
            splits.iter().map(|&it| *known.entry(it).or_insert_with(|| Rates(it).log_likelihood())),
        );
        let greatest = logs.iter().copied().fold(f64::MIN, f64::max);
        let posterior = |prior: &dyn Fn(usize) -> f64| {
            let weights =
                Vec::from_iter((0..logs.len()).map(|it| prior(it) * (logs[it] - greatest).exp()));
            let total: f64 = weights.iter().sum();
            Vec::from_iter(weights.into_iter().map(|it| it / total))
        };
        let (led, plain) = (posterior(&|it| prior[it]), posterior(&|_| 1.0));
        let found = Some(likeliest(&plain)).filter(|&it| plain[it] >= CONFIDENCE);
        let leader = likeliest(&led);
        // A search that has strayed from the clues' favourite must be free to go on.
        let chances = if found.is_some() || led[leader] >= LEAD { plain } else { led };
        Belief { graph, chances, found, rates: Rates(splits[leader]).estimates() }
    }

    /// For each commit, the bits that one run on it is expected to tell.
    pub(crate) fn gains(&self) -> Vec<f64> {
        self.cuts().into_iter().map(|it| information(it, self.rates)).collect()
    }

    /// For each commit, the chance that it has the fault.
    pub(crate) fn cuts(&self) -> Vec<f64> {
        let open = Vec::from_iter((0..self.graph.len()).map(|it| it < self.graph.inside));
        let mut cuts = self.graph.sums(&open, &self.chances);
        cuts.truncate(self.graph.inside);
        cuts.into_iter().map(|it| it.min(1.0)).collect()
    }

    /// The fewest commits that together are certain enough, the likeliest first.
    pub(crate) fn candidates(&self) -> Vec<usize> {
        let (mut all, mut sum) = (Vec::from_iter(0..self.chances.len()), 0.0);
        all.sort_by(|&a, &b| self.chances[b].total_cmp(&self.chances[a]));
        let is_needed = |&it: &usize| {
            sum += self.chances[it];
            sum - self.chances[it] < CONFIDENCE
        };
        all.into_iter().take_while(is_needed).collect()
    }
}

/// The commit to run next. A build costs `build_cost` runs.
pub(crate) fn choose(gains: &[f64], is_built: impl Fn(usize) -> bool, build_cost: f64) -> usize {
    let toll = 1.0 + build_cost * gains[likeliest(gains)] / BITS_A_BUILD;
    likeliest(&Vec::from_iter(
        (0..gains.len()).map(|it| if is_built(it) { gains[it] } else { gains[it] / toll }),
    ))
}

fn likeliest(values: &[f64]) -> usize {
    (0..values.len()).max_by(|&a, &b| values[a].total_cmp(&values[b])).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the right one of 60 commits is found, and in how many runs and builds.
    fn search(seed: u64, rates: Sides<f64>, build_cost: f64) -> (bool, u64, usize) {
        let mut random = fastrand::Rng::with_seed(seed);
        let parents = (0..=60).map(|it| Vec::from_iter((it < 60).then_some(it + 1))).collect();
        let (graph, fault) = (Graph { parents, inside: 60 }, random.usize(..60));
        let ends = Sides::from_fn(|side| Tally { failures: (30.0 * rates[side]) as u64, runs: 30 });
        // The clues are wrong as often as not.
        let prior = Vec::from_iter((0..60).map(|it| if it % 2 == 0 { 50.0 } else { 1.0 }));
        let mut tallies = BTreeMap::<usize, Tally>::new();
        loop {
            let belief = Belief::new(&graph, &prior, ends, &tallies);
            if let Some(found) = belief.found {
                return (found == fault, tallies.values().map(|it| it.runs).sum(), tallies.len());
            }
            let commit = choose(&belief.gains(), |it| tallies.contains_key(&it), build_cost);
            let rate = if commit <= fault { rates.bad } else { rates.good };
            *tallies.entry(commit).or_default() += Tally::of_run(random.f64() < rate);
        }
    }

    #[test]
    fn the_commit_is_found_whatever_the_rates_and_the_clues() {
        for (good, bad) in [(0.0, 0.2), (0.0, 0.9), (0.1, 0.6)] {
            let right = (0..100).filter(|&seed| search(seed, Sides { good, bad }, 5.0).0).count();
            assert!(right >= 97, "{good} to {bad}: {right}");
        }
    }

    #[test]
    fn dear_builds_are_spared_by_more_runs() {
        let cost = |build_cost| {
            let all = (0..30).map(|seed| search(seed, Sides { good: 0.0, bad: 0.3 }, build_cost));
            all.fold((0, 0), |sum, it| (sum.0 + it.1, sum.1 + it.2))
        };
        let (free, dear) = (cost(0.0), cost(200.0));
        assert!(dear.0 > free.0 && dear.1 < free.1, "{free:?} {dear:?}");
    }
}
