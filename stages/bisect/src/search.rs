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
    /// One of those `left` is the first bad commit.
    Try { commits: Vec<usize>, left: Vec<usize> },
    /// Both were tried, and no later commit is known to pass.
    Found { commit: usize, parent: usize },
    /// No trial can tell these apart.
    Among(Vec<usize>),
}

pub(crate) struct Search<'s> {
    pub graph: &'s Graph,
    pub prior: &'s Prior,
    /// Commit 0 has the same failure, and the good version passes.
    pub marks: &'s [Option<Mark>],
}

impl Search<'_> {
    /// Asks for at most `width` commits.
    pub(crate) fn next(&self, width: usize) -> Next {
        match self.narrow(&[Mark::SameFailure], &[Mark::Passes, Mark::OtherFailure], width) {
            Next::Among(_) => {
                self.narrow(&[Mark::SameFailure, Mark::OtherFailure], &[Mark::Passes], width)
            }
            next => next,
        }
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

        let commits = self.prior.choose(graph, &open, self.marks, width);
        if !commits.is_empty() {
            return Next::Try { commits, left };
        }
        let parents = &graph.parents[earliest];
        let passing = parents.iter().find(|&&it| self.marks[it] == Some(Mark::Passes));
        // A merge may only hand on the failure of a branch that is not known to have been mended.
        let proven = graph.ancestry(self.marked(&[Mark::Passes]));
        let passing = passing.filter(|_| parents.iter().all(|&it| proven[it]));
        match (passing, parents.iter().find(|&&it| self.marks[it].is_none())) {
            _ if left.len() > 1 => Next::Among(left),
            (_, Some(&parent)) => Next::Try { commits: vec![parent], left },
            (Some(&parent), None) => Next::Found { commit: earliest, parent },
            (None, None) => Next::Among(left),
        }
    }
}
