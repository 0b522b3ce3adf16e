//! The course of one bisection, as a state machine that does no I/O.
//!
//! Cheap trials only say where to look. The boundary that they find is proved with exact trials, and
//! if that fails, exact trials go on alone.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use whybroke_schemas::bisection::Mark;

use crate::choice::Prior;
use crate::graph::Graph;
use crate::search::{Next, Search};

/// A failure may need optimisation. Once cheap trials that only passed have left less than this share
/// of the chances, that is likely enough to be worth a trial of the bad version.
const DOUBTFUL_SHARE: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rigour {
    /// Without optimisation, and perhaps with stale objects.
    Cheap,
    /// The same with no stale object, for a trial that no proof follows.
    Sound,
    /// With the project's own flags.
    Exact,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    /// Make a cheap trial of the bad version. Answer with [`Course::note_calibration`].
    Calibrate,
    /// Try the bad version without this commit's changes. Answer with [`Course::note_revert`].
    Revert(usize),
    /// Answer with [`Course::note`] for each. One of those `left` is the first bad commit.
    Try { commits: Vec<usize>, rigour: Rigour, left: Vec<usize> },
    /// This commit seems the first bad one. Answer with [`Course::note_mends`].
    Suspect(usize),
    /// Run the test there in this analysis, on an exact build. Answer with [`Course::note_proof`].
    Prove(usize),
    /// Both are proved, and no later commit is known to pass.
    Found { commit: usize, parent: usize },
    /// No trial can tell these apart.
    Among(Vec<usize>),
    /// The good version was taken to pass, and does not.
    GoodFails,
}

pub(crate) struct Course<'c> {
    graph: &'c Graph,
    pub prior: Prior,
    /// That of the search. It only ever rises.
    pub rigour: Rigour,
    /// Commit 0 has the same failure, and the good version passes.
    pub marks: Vec<Option<Mark>>,
    pub proofs: HashMap<usize, Mark>,
    /// For each commit that has seemed the first bad one, the later ones that may have mended it and
    /// are still to be tried.
    mends: HashMap<usize, Vec<usize>>,
    /// The commits whose revert has been asked for. `None` if none may be.
    reverted: Option<HashSet<usize>>,
    /// Whether some trial has shown the bad version's failure.
    has_seen_failure: bool,
}

impl<'c> Course<'c> {
    pub(crate) fn new(graph: &'c Graph, prior: Prior, rigour: Rigour, may_revert: bool) -> Self {
        let proofs = HashMap::from([(0, Mark::SameFailure)]);
        let (marks, mends, reverted) = (Vec::new(), HashMap::new(), may_revert.then(HashSet::new));
        let mut course = Course {
            graph,
            prior,
            rigour,
            marks,
            proofs,
            mends,
            reverted,
            has_seen_failure: false,
        };
        course.keep_only_proofs();
        course
    }

    /// Asks for at most `width` trials.
    pub(crate) fn next(&self, width: usize) -> Step {
        let (Course { graph, prior, marks, .. }, rigour) = (self, self.rigour);
        if self.proofs.get(&graph.inside).is_some_and(|&it| it != Mark::Passes) {
            return Step::GoodFails;
        }
        let (commit, parent) = match (Search { graph, prior, marks }).next(width) {
            Next::Among(commits) => return Step::Among(commits),
            Next::Found { commit, parent } => (commit, parent),
            Next::Try { left, .. } if self.doubts_cheap_trials(&left) => return Step::Calibrate,
            Next::Try { commits, left } => {
                let revert = self.reverted.as_ref().and_then(|done| {
                    let is_suspect =
                        |it: usize| graph.parents[it].len() == 1 && !done.contains(&it);
                    prior.choose_revert(graph, marks, (&left, commits[0]), is_suspect)
                });
                return revert.map_or(Step::Try { commits, rigour, left }, Step::Revert);
            }
        };
        let Some(mends) = self.mends.get(&commit) else { return Step::Suspect(commit) };
        // A fault that was mended and went in again leaves a later commit that passes.
        if !mends.is_empty() {
            let rigour = if rigour == Rigour::Cheap { Rigour::Sound } else { rigour };
            return Step::Try {
                commits: mends.iter().copied().take(width).collect(),
                rigour,
                left: vec![commit],
            };
        }
        let unproved = [parent, commit].into_iter().find(|it| !self.proofs.contains_key(it));
        unproved.map_or(Step::Found { commit, parent }, Step::Prove)
    }

    fn doubts_cheap_trials(&self, left: &[usize]) -> bool {
        self.rigour == Rigour::Cheap
            && !self.has_seen_failure
            && self.prior.share(left) < DOUBTFUL_SHARE
    }

    /// `mark` is `None` if the trial could not be made. Returns whether cheap trials hide the failure.
    pub(crate) fn note_calibration(&mut self, mark: Option<Mark>) -> bool {
        self.has_seen_failure = true;
        mark == Some(Mark::Passes) && self.become_exact()
    }

    pub(crate) fn note(&mut self, commit: usize, mark: Mark) {
        self.has_seen_failure |= mark == Mark::SameFailure;
        self.marks[commit] = self.proofs.get(&commit).copied().or(Some(mark));
        self.mends.values_mut().for_each(|all| all.retain(|&it| it != commit));
    }

    /// `mark` is `None` if the revert does not apply.
    pub(crate) fn note_revert(&mut self, commit: usize, mark: Option<Mark>) {
        self.reverted.iter_mut().for_each(|it| _ = it.insert(commit));
        self.has_seen_failure |= mark == Some(Mark::SameFailure);
        if let Some(mark @ (Mark::Passes | Mark::SameFailure)) = mark {
            self.prior.weigh_revert(commit, mark == Mark::Passes);
        }
    }

    /// `mends` are the later commits that are to be tried, as they may have mended this one's fault.
    pub(crate) fn note_mends(&mut self, commit: usize, mends: Vec<usize>) {
        self.mends.insert(commit, mends);
    }

    /// Returns whether the proof has shown that cheap trials mislead.
    pub(crate) fn note_proof(&mut self, commit: usize, mark: Mark) -> bool {
        self.proofs.insert(commit, mark);
        let fails = |it: Mark| matches!(it, Mark::SameFailure | Mark::OtherFailure);
        if self.marks[commit].is_some_and(|it| it == mark || fails(it) && fails(mark)) {
            return false;
        }
        self.marks[commit] = Some(mark);
        self.become_exact()
    }

    /// Forgets what cheap trials have said. Returns whether there were any.
    fn become_exact(&mut self) -> bool {
        let was_cheap = std::mem::replace(&mut self.rigour, Rigour::Exact) == Rigour::Cheap;
        if was_cheap {
            (self.reverted, self.mends) = Default::default();
            self.keep_only_proofs();
        }
        was_cheap
    }

    fn keep_only_proofs(&mut self) {
        self.marks = (0..self.graph.len()).map(|it| self.proofs.get(&it).copied()).collect();
        self.marks[self.graph.inside] = Some(Mark::Passes);
    }
}
