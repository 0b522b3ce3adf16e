//! Says from the marks so far what to try next, or which commit is the first bad one. It does no I/O.
//!
//! It first looks for where the bad version's own failure begins, so that an unrelated one in the
//! middle of the range does not count. Only if the test fails in another way just before that does
//! it look for where the failing begins.

use whybroke_schemas::bisection::Mark;

use crate::choice::Prior;
use crate::graph::Graph;

#[derive(Debug, PartialEq)]
pub(crate) enum Next {
    /// `left` commits may be the first bad one, and about so many `trials` will tell which.
    Try { commits: Vec<usize>, left: usize, trials: f64 },
    /// Both were run, and no later commit is known to pass.
    Found { commit: usize, parent: usize },
    /// No trial can tell these apart.
    Among(Vec<usize>),
}

pub(crate) struct Search<'s> {
    pub graph: &'s Graph,
    pub prior: &'s Prior,
    /// Commit 0 has the same failure, and the good version passes.
    pub marks: Vec<Option<Mark>>,
}

impl Search<'_> {
    /// Asks for at most `width` commits.
    pub(crate) fn next(&self, width: usize) -> Next {
        let next =
            match self.narrow(&[Mark::SameFailure], &[Mark::Passes, Mark::OtherFailure], width) {
                Next::Among(_) => {
                    self.narrow(&[Mark::SameFailure, Mark::OtherFailure], &[Mark::Passes], width)
                }
                next => next,
            };
        let Next::Found { commit, .. } = next else { return next };
        self.try_mends(self.prior.possible_mends(self.graph, commit), width).unwrap_or(next)
    }

    /// A fault that was mended and went in again leaves a later commit that passes. `None` once all
    /// of these have been tried.
    pub(crate) fn try_mends(&self, mut commits: Vec<usize>, width: usize) -> Option<Next> {
        commits.retain(|&it| self.marks[it].is_none());
        let trials = commits.len() as f64;
        commits.truncate(width);
        (!commits.is_empty()).then_some(Next::Try { left: 1, trials, commits })
    }

    fn marked<'m>(&'m self, wanted: &'m [Mark]) -> impl DoubleEndedIterator<Item = usize> + 'm {
        (0..self.marks.len()).filter(|&it| self.marks[it].is_some_and(|it| wanted.contains(&it)))
    }

    fn narrow(&self, bad: &[Mark], good: &[Mark], width: usize) -> Next {
        let graph = self.graph;
        let cleared = graph.ancestry(self.marked(good).chain(graph.inside..graph.len()));
        // A branch that forks from a failure keeps it until it gets the mend, and so shows nothing.
        let mut excused = cleared.clone();
        for failure in self.marked(bad).filter(|&it| cleared[it]) {
            let heirs = graph.progeny([failure]);
            let mended = graph.progeny(self.marked(good).filter(|&it| heirs[it]));
            (0..graph.len()).for_each(|it| excused[it] |= heirs[it] && !mended[it]);
        }
        let is_excused = |it: usize| it > 0 && excused[it];
        let earliest = self.marked(bad).rfind(|&it| !is_excused(it)).unwrap_or(0);
        let open = Vec::from_iter(
            (0..).zip(graph.ancestry([earliest])).map(|(it, is_below)| is_below && !is_excused(it)),
        );
        let left = Vec::from_iter((0..graph.len()).filter(|&it| open[it]));

        let (commits, bits) = self.prior.choose(graph, &open, &self.marks, width);
        if !commits.is_empty() {
            return Next::Try { commits, left: left.len(), trials: bits };
        }
        let parents = &graph.parents[earliest];
        let passing = parents.iter().find(|&&it| self.marks[it] == Some(Mark::Passes));
        // A merge may only hand on the failure of a branch that is not known to have been mended.
        let proven = graph.ancestry(self.marked(&[Mark::Passes]));
        let passing = passing.filter(|_| parents.iter().all(|&it| proven[it]));
        match (passing, parents.iter().find(|&&it| self.marks[it].is_none())) {
            _ if left.len() > 1 => Next::Among(left),
            (_, Some(&parent)) => Next::Try { commits: vec![parent], left: 1, trials: 1.0 },
            (Some(&parent), None) => Next::Found { commit: earliest, parent },
            (None, None) => Next::Among(left),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::choice::{Clue, Tier};

    /// Commits are numbered back in time, and the last is the good version.
    fn random_graph(random: &mut fastrand::Rng) -> Graph {
        let size = random.usize(1..80);
        let mut parents = vec![Vec::new(); size + 1];
        for commit in 1..=size {
            for _ in 0..if random.usize(..5) == 0 { 2 } else { 1 } {
                parents[random.usize(commit.saturating_sub(3)..commit)].push(commit);
            }
        }
        for own in &mut parents[..size] {
            own.dedup();
            own.extend(own.is_empty().then_some(size));
        }
        Graph { parents, inside: size }
    }

    /// Also returns how many commits were tried.
    fn finish(
        graph: &Graph,
        clues: Vec<Clue>,
        width: usize,
        truth: impl Fn(usize) -> Mark,
    ) -> (Next, usize) {
        let prior = Prior::new(clues, Vec::new(), std::time::Duration::ZERO);
        let mut search = Search { graph, prior: &prior, marks: vec![None; graph.len()] };
        (search.marks[0], search.marks[graph.inside]) =
            (Some(Mark::SameFailure), Some(Mark::Passes));
        loop {
            match search.next(width) {
                Next::Try { commits, .. } => commits
                    .into_iter()
                    .for_each(|it| assert!(search.marks[it].replace(truth(it)).is_none())),
                end => return (end, search.marks.iter().flatten().count() - 2),
            }
        }
    }

    fn clue(tier: Tier, function: usize) -> Clue {
        Clue { tier, functions: vec![function], ..Clue::default() }
    }

    #[test]
    fn random_histories_give_the_right_commit_or_say_that_it_is_uncertain() {
        let mut found = 0;
        for seed in 0..3000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let graph = random_graph(&mut random);
            let fault = random.usize(..graph.inside);
            let mut clues = Vec::from_iter((0..graph.len()).map(|it| match random.usize(..4) {
                0 => clue(Tier::Line, it + 1),
                _ => Clue::default(),
            }));
            // From a commit until a later one that comes before the fault.
            let stretch = |random: &mut fastrand::Rng, before: usize| {
                let mut pick = |below: usize| {
                    let earlier = graph.ancestry(graph.parents[below].clone());
                    random.choice(Vec::from_iter((0..graph.inside).filter(|&it| earlier[it])))
                };
                let end = pick(before).filter(|_| seed % 2 == 0)?;
                Some((pick(end)?, end))
            };
            let (mended, unrelated) = (stretch(&mut random, fault), stretch(&mut random, fault));
            let unbuildable = stretch(&mut random, 0).filter(|_| seed % 4 == 0);
            mended.iter().for_each(|&(start, end)| {
                [start, end, fault].into_iter().for_each(|it| clues[it] = clue(Tier::Line, 0))
            });
            let covers = |stretch: Option<(usize, usize)>, it: usize| {
                stretch.is_some_and(|(start, end)| {
                    graph.progeny([start])[it] && !graph.progeny([end])[it]
                })
            };
            let is_faulty = graph.progeny([fault]);
            let truth = |it: usize| match () {
                () if covers(unbuildable, it) => Mark::NoBuild,
                () if covers(unrelated, it) => Mark::OtherFailure,
                () if is_faulty[it] || covers(mended, it) => Mark::SameFailure,
                () => Mark::Passes,
            };
            let is_plain = [mended, unrelated, unbuildable] == [None; 3];
            // The mend can only be seen if it, or a commit between it and the fault, passes.
            let is_hidden = mended.is_some_and(|it| truth(it.1) != Mark::Passes);
            match finish(&graph, clues, random.usize(1..4), truth).0 {
                Next::Found { commit, parent } => {
                    assert!(
                        graph.parents[commit].contains(&parent) && truth(parent) == Mark::Passes,
                        "seed {seed}"
                    );
                    // Such a commit is named only if its revert mends the bad version.
                    let is_doubted = truth(commit) == Mark::OtherFailure;
                    assert!(
                        commit == fault || is_doubted || is_hidden,
                        "seed {seed}: {commit} for {fault}; {mended:?} {unrelated:?}"
                    );
                    found += usize::from(commit == fault);
                }
                _ => assert!(!is_plain, "seed {seed}"),
            }
        }
        assert!(found > 2500, "{found}");
    }

    #[test]
    fn evidence_shortens_the_search_and_never_rules_a_commit_out() {
        let graph = Graph {
            parents: (0..=512).map(|it| Vec::from_iter((it < 512).then_some(it + 1))).collect(),
            inside: 512,
        };
        let clues = || {
            Vec::from_iter(
                (0..=512)
                    .map(|it| if it % 128 == 9 { clue(Tier::Line, it) } else { Clue::default() }),
            )
        };
        for (fault, most) in [(265, 5), (300, 15)] {
            let (end, trials) = finish(&graph, clues(), 1, |it| {
                if it <= fault { Mark::SameFailure } else { Mark::Passes }
            });
            assert_eq!(end, Next::Found { commit: fault, parent: fault + 1 });
            assert!(trials <= most, "{trials} trials");
        }
    }
}
