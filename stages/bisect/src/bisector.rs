//! Finds the first bad commit of one test, proves it, and finds the other tests that it broke.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::Result;
use whybroke_coverage::Coverage;
use whybroke_schemas::bisection::{Commit, FirstBad, Mark};
use whybroke_schemas::changes::{Changes, Sides};
use whybroke_schemas::culprits::{Trial, TrialResult};
use whybroke_schemas::measures::Regression;
use whybroke_schemas::outcomes::Outcome;
use whybroke_variants::companions;
use whybroke_wording::count;

use crate::choice::Prior;
use crate::clues::Reader;
use crate::range::{Checkout, Range};
use crate::search::{Next, Search};
use crate::trials::Trials;

const LISTED_COMMITS: usize = 8;

pub(crate) struct Bisector<'b> {
    pub changes: &'b Changes,
    pub coverage: Coverage,
    /// Builds as fast as it can, and perhaps without optimisation.
    pub searcher: Trials<'b>,
    /// Builds with the project's own flags, if those are others.
    pub checker: Option<Trials<'b>>,
    pub max_builds: Option<u64>,
    pub width: usize,
    /// Whether the searcher's trials are left to others.
    pub only_asks: bool,
    pub warnings: Vec<String>,
}

/// Why there is no answer.
pub(crate) enum Halt {
    Wanted(Vec<String>),
    /// So many commits were left.
    Spent(usize),
    Uncertain(String),
    /// The test has both passed and failed on one commit.
    Unsteady,
}

pub(crate) struct Boundary {
    pub commit: usize,
    pub parent: usize,
    pub mark: Option<Mark>,
    pub confidence: Option<f64>,
    pub trials: Vec<Trial>,
}

impl Bisector<'_> {
    /// For the first of the `open` tests.
    pub(crate) fn first_bad(
        &mut self,
        range: &Range,
        open: &[&Outcome],
    ) -> Result<Result<FirstBad, Halt>> {
        let tests = [&open[..1], &companions(&open[1..])].concat();
        let mut found = self.search(&self.searcher, range, &tests, self.only_asks)?;
        let judge = self.checker.as_ref().unwrap_or(&self.searcher);
        if let Ok(boundary) = &found
            && self.checker.is_some()
            && self.broken(judge, range, boundary, &open[..1])?.is_some_and(|it| it.is_empty())
        {
            self.warnings.push(format!(
                "without optimisation {} seemed the first bad commit, but not with the project's own flags, so the bisection was made again with those",
                range.name(boundary.commit)
            ));
            found = self.search(judge, range, &tests, false)?;
        }
        let boundary = match found {
            Ok(boundary) => boundary,
            Err(halt) => return Ok(Err(halt)),
        };
        let Some(tests) = self.broken(judge, range, &boundary, open)? else {
            return Ok(Err(Halt::Spent(1)));
        };
        for id in [boundary.parent, boundary.commit].into_iter().flat_map(|it| &range.ids[it]) {
            if open[0].regression() == Regression::Steady && !judge.repeats(id, open[0])? {
                return Ok(Err(Halt::Unsteady));
            }
        }
        let (commit, parent) = (
            range.commit(boundary.commit)?,
            range.ids[boundary.parent].clone().unwrap_or_default(),
        );
        let digest = |id: &str| judge.digest(&range.checkout, id);
        let slot_of = |id: &str| self.searcher.slot_of(&range.checkout, id);
        Ok(Ok(FirstBad {
            tests,
            is_bad_version: match &commit {
                Some(it) if boundary.commit > 0 => digest(&it.id)? == self.changes.trees.bad,
                _ => true,
            },
            follows_good_version: digest(&parent)? == self.changes.trees.good,
            is_same_failure: boundary.mark == Some(Mark::SameFailure),
            confidence: boundary.confidence,
            submodule: commit
                .as_ref()
                .map(|it| self.in_submodule(range, &parent, &it.id, open[0]))
                .transpose()?
                .flatten(),
            slots: Sides {
                good: slot_of(&parent)?,
                bad: commit.as_ref().map(|it| slot_of(&it.id)).transpose()?.flatten(),
            },
            commit,
            parent,
            trials: boundary.trials,
        }))
    }

    fn search(
        &self,
        trials: &Trials,
        range: &Range,
        tests: &[&Outcome],
        only_asks: bool,
    ) -> Result<Result<Boundary, Halt>> {
        let (graph, target, base) = (&range.graph, tests[0], &trials.builder.base);
        let clues = range.clues(&Reader::new(
            self.changes,
            &self.coverage,
            &target.test.name,
            &base.compilations,
        ));
        let prior = Prior::new(
            clues,
            base.compilations.iter().map(|it| it.time.as_secs_f64()).collect(),
            base.time,
        );
        if target.regression() == Regression::Flaky {
            return self.sample(trials, range, &prior, target, only_asks);
        }
        let mut search = Search { graph, prior: &prior, marks: vec![None; graph.len()] };
        (search.marks[0], search.marks[graph.inside]) =
            (Some(Mark::SameFailure), Some(Mark::Passes));
        let (start, mut rounds, mut log, mut news) =
            (Instant::now(), 0.0, Vec::new(), Vec::<String>::new());
        let mut reverters = HashMap::new();
        loop {
            let mut next = search.next(self.width);
            if let Next::Found { commit, .. } = next {
                let all = reverters.entry(commit).or_insert_with(|| range.reverters(commit));
                next = search.try_mends(all.clone(), self.width).unwrap_or(next);
            }
            let outlook = match next {
                Next::Try { left, trials, .. } if rounds > 0.0 => {
                    let to_go = (trials / (self.width as f64 + 1.0).log2()).ceil().max(1.0);
                    format!(
                        "; {} left, about {:.0} s to go",
                        count(left, "commit"),
                        start.elapsed().as_secs_f64() / rounds * to_go
                    )
                }
                _ => String::new(),
            };
            news.drain(..).for_each(|it| whybroke_cli::announce(&format!("{it}{outlook}")));
            let (commits, left) = match next {
                Next::Try { commits, left, .. } => (commits, left),
                Next::Found { commit, parent } => {
                    return Ok(Ok(Boundary {
                        commit,
                        parent,
                        mark: search.marks[commit],
                        confidence: None,
                        trials: log,
                    }));
                }
                Next::Among(commits) => {
                    return Ok(Err(Halt::Uncertain(doubt(range, &commits, &search.marks))));
                }
            };
            let id = |it: &usize| range.ids[*it].as_deref().unwrap_or_default();
            let untried = Vec::from_iter(
                commits.iter().map(id).filter(|it| trials.recall(it, target).is_none()),
            );
            if !untried.is_empty() {
                if self.is_spent() {
                    return Ok(Err(Halt::Spent(left)));
                } else if only_asks {
                    return Ok(Err(Halt::Wanted(untried.into_iter().map(String::from).collect())));
                }
                // The later stages need the commit and its parent built. They are the closest on each side.
                let marks = &search.marks;
                let marked = |passes: bool| {
                    (0..graph.len()).filter(move |&it| {
                        marks[it].is_some_and(|it| (it == Mark::Passes) == passes)
                    })
                };
                let passing = graph.ancestry(marked(true));
                let spared = Vec::from_iter(
                    marked(true)
                        .next()
                        .iter()
                        .chain(&marked(false).rfind(|&it| !passing[it]))
                        .map(id),
                );
                trials.learn(trials.observe(&range.checkout, &untried, tests, &spared)?);
                rounds += 1.0;
            }
            for commit in &commits {
                let Some(mark) = trials.recall(id(commit), target) else {
                    return Ok(Err(Halt::Spent(left)));
                };
                search.marks[*commit] = Some(mark);
                let (result, words) = describe(mark);
                log.push(Trial { hunks: None, result });
                news.extend(
                    untried
                        .contains(&id(commit))
                        .then(|| format!("commit {} {words}", range.name(*commit))),
                );
            }
        }
    }

    /// Those of the tests that fail on the commit and pass on its parent. `None` if the budget is spent.
    fn broken(
        &self,
        trials: &Trials,
        range: &Range,
        boundary: &Boundary,
        tests: &[&Outcome],
    ) -> Result<Option<Vec<String>>> {
        let mut tests = tests.to_vec();
        let both = [boundary.parent, boundary.commit]
            .map(|it| range.ids[it].as_deref().unwrap_or_default());
        for (number, wanted) in [
            (boundary.parent, &[Mark::Passes][..]),
            (boundary.commit, &[Mark::SameFailure, Mark::OtherFailure]),
        ] {
            // Every regressed test is known to fail on the bad version.
            let Some(id) = range.ids[number].as_deref().filter(|_| number > 0) else { continue };
            let mut due = Vec::new();
            for test in &tests {
                due.extend((!trials.has_run(&range.checkout, id, test)?).then_some(*test));
            }
            if !due.is_empty() {
                if self.is_spent() {
                    return Ok(None);
                }
                trials.run_now(&range.checkout, id, &due, &both)?;
            }
            let Some(marks) =
                tests.iter().map(|it| trials.recall(id, it)).collect::<Option<Vec<_>>>()
            else {
                return Ok(None);
            };
            tests = tests
                .into_iter()
                .zip(marks)
                .filter(|it| wanted.contains(&it.1))
                .map(|it| it.0)
                .collect();
        }
        Ok(Some(tests.iter().map(|it| it.test.name.clone()).collect()))
    }

    /// The first bad commit within a submodule, if the project's commit passes with its old one.
    fn in_submodule(
        &self,
        range: &Range,
        parent: &str,
        commit: &str,
        test: &Outcome,
    ) -> Result<Option<(String, Commit)>> {
        let (repository, trials) =
            (range.checkout.repository, self.checker.as_ref().unwrap_or(&self.searcher));
        for bump in repository.bumps(parent, commit)? {
            let checkout = Checkout {
                repository: &bump.repository,
                host: Some((&bump.path, repository, commit)),
                ..range.checkout.clone()
            };
            if self.is_spent()
                || bump.repository.merge_base(&bump.old, &bump.new).as_ref() != Some(&bump.old)
            {
                continue;
            }
            trials.run_now(&checkout, &bump.old, &[test], &[])?;
            let inner = Range::new(checkout, &bump.old, &bump.new, false)?;
            if trials.recall(&bump.old, test) == Some(Mark::Passes)
                && let Ok(boundary) = self.search(trials, &inner, &[test], false)?
                && self.broken(trials, &inner, &boundary, &[test])?.is_some_and(|it| !it.is_empty())
            {
                return Ok(inner.commit(boundary.commit)?.map(|it| (bump.path.clone(), it)));
            }
        }
        Ok(None)
    }

    pub(crate) fn is_spent(&self) -> bool {
        let builds: u64 =
            self.checker.iter().chain([&self.searcher]).map(|it| it.builder.builds()).sum();
        self.max_builds.is_some_and(|it| builds >= it)
            || self.searcher.deadline.is_some_and(|it| Instant::now() >= it)
    }
}

fn describe(mark: Mark) -> (TrialResult, &'static str) {
    match mark {
        Mark::Passes => (TrialResult::Passes, "passes"),
        Mark::SameFailure => (TrialResult::Fails, "fails"),
        Mark::OtherFailure => (TrialResult::Unresolved, "fails in another way"),
        Mark::CannotTell => (TrialResult::Unresolved, "cannot tell"),
        Mark::NoBuild => (TrialResult::NoBuild, "does not build"),
    }
}

pub(crate) fn listed(range: &Range, commits: &[usize]) -> String {
    let mut names = Vec::from_iter(commits.iter().take(LISTED_COMMITS).map(|&it| range.name(it)));
    names.extend(
        (commits.len() > LISTED_COMMITS)
            .then(|| format!("{} more", commits.len() - LISTED_COMMITS)),
    );
    names.join(", ")
}

/// `commits` starts with the one that is known to fail.
fn doubt(range: &Range, commits: &[usize], marks: &[Option<Mark>]) -> String {
    let names = listed(range, commits);
    let is_unbuilt = |&it: &usize| marks[it] == Some(Mark::NoBuild);
    let cause = match commits[1..].iter().filter(|it| is_unbuilt(it)).count() {
        _ if commits.len() == 1 => {
            return format!("{names} fails, but none of its parents is known to pass");
        }
        0 => "the test can tell on no other",
        unbuilt if unbuilt + 1 == commits.len() => "no other builds",
        _ => "any other does not build, or the test cannot tell on it",
    };
    format!("it is one of {names}; the first fails, and {cause}")
}
