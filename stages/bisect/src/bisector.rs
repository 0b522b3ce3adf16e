//! Finds the first bad commit of one test, proves it, and finds the other tests that it broke.

use std::cell::Cell;
use std::time::Instant;

use anyhow::Result;
use whybroke_cli::Work;
use whybroke_coverage::Coverage;
use whybroke_schemas::bisection::{Commit, FirstBad, Mark};
use whybroke_schemas::changes::{Changes, Sides};
use whybroke_schemas::culprits::{Culprits, Trial};
use whybroke_schemas::measures::Regression;
use whybroke_schemas::outcomes::Outcome;
use whybroke_variants::companions;

use crate::choice::{MENDS, Prior};
use crate::clues::Reader;
use crate::course::{Course, Rigour, Step};
use crate::graph::Graph;
use crate::news::{News, describe, doubt};
use crate::range::{Checkout, Range};
use crate::trials::Trials;

/// Trials that take fewer seconds are made at the least suspicion of a mend.
const CHEAP_TRIAL: f64 = 1.5;

pub(crate) struct Bisector<'b> {
    pub changes: &'b Changes,
    pub coverage: Coverage,
    /// Builds with the project's own flags.
    pub exact: Trials<'b>,
    /// Builds faster, if there is a way to.
    pub cheap: Option<Trials<'b>>,
    /// Builds as that does, where that may use stale objects, but without them.
    pub sound: Option<Trials<'b>>,
    pub max_builds: Option<u64>,
    pub width: usize,
    /// Whether the trials of the search are left to others.
    pub only_asks: bool,
    /// Whether costly trials of later commits may wait for a culprit, and the culprits so far.
    pub may_defer: bool,
    pub culprits: Vec<Culprits>,
    pub has_deferred: Cell<bool>,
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
        &self,
        range: &Range,
        open: &[&Outcome],
    ) -> Result<Result<FirstBad, Halt>> {
        let tests = [&open[..1], &companions(&open[1..])].concat();
        let boundary = match self.search(range, &tests, self.only_asks)? {
            Ok(boundary) => boundary,
            Err(halt) => return Ok(Err(halt)),
        };
        let judge = &self.exact;
        let Some(tests) = self.broken(range, &boundary, open)? else {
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
            slots: Sides::default(),
            commit,
            parent,
            trials: boundary.trials,
        }))
    }

    /// The trials that a search starts with.
    pub(crate) fn searcher(&self) -> &Trials<'_> {
        self.cheap.as_ref().unwrap_or(&self.exact)
    }

    /// Carries out the steps of a [`Course`].
    fn search(
        &self,
        range: &Range,
        tests: &[&Outcome],
        only_asks: bool,
    ) -> Result<Result<Boundary, Halt>> {
        let (target, searcher) = (tests[0], self.searcher());
        let compilations = &searcher.builder.base.compilations;
        let reader = Reader::new(self.changes, &self.coverage, &target.test.name, compilations);
        let costs = searcher.costs();
        let is_cheap = costs.fixed + costs.compilations.iter().sum::<f64>() < CHEAP_TRIAL;
        let prior = Prior::new(range.clues(&reader), costs);
        if target.regression() == Regression::Flaky {
            return self.sample(searcher, range, &prior, target, only_asks);
        }
        let rigour = if self.cheap.is_some() { Rigour::Cheap } else { Rigour::Exact };
        let may_revert = searcher.hasty.is_some() && !only_asks && range.checkout.host.is_none();
        let mut course = Course::new(&range.graph, prior, rigour, may_revert);
        let (mut log, mut news) = (Vec::new(), News::default());
        loop {
            let step = course.next(self.width);
            news.tell(&step, &course.prior, self.width);
            match step {
                Step::Calibrate => {
                    let bad = Some(range.checkout.bad).filter(|_| {
                        !only_asks && range.checkout.host.is_none() && !self.is_spent()
                    });
                    let mark = bad
                        .map(|it| searcher.try_tree(it, "the bad version", tests))
                        .transpose()?;
                    if course.note_calibration(mark.flatten()) {
                        whybroke_cli::announce(
                            "the bad version passes without optimisation, so the search goes on with the project's own flags",
                        );
                    }
                }
                Step::Revert(commit) => {
                    let tree = range.reverting(commit, &reader)?.filter(|_| !self.is_spent());
                    let label = format!("the revert of {}", range.name(commit));
                    let mark = tree.map(|it| searcher.try_tree(&it, &label, tests)).transpose()?;
                    news.extend(
                        mark.flatten().filter(|_| self.culprits.is_empty()).map(|it| (label, it)),
                    );
                    course.note_revert(commit, mark.flatten());
                }
                Step::Try { commits, rigour, left } => {
                    let trials = match rigour {
                        Rigour::Cheap => searcher,
                        Rigour::Sound => self.sound.as_ref().unwrap_or(searcher),
                        Rigour::Exact => &self.exact,
                    };
                    let is_new = |it: &usize| trials.recall(range.id(*it), target).is_none();
                    let untried = Vec::from_iter(commits.iter().copied().filter(is_new));
                    let ids = Vec::from_iter(untried.iter().map(|&it| range.id(it)));
                    if !ids.is_empty() && self.is_spent() {
                        return Ok(Err(Halt::Spent(left.len())));
                    } else if !ids.is_empty() && only_asks && std::ptr::eq(trials, searcher) {
                        return Ok(Err(Halt::Wanted(ids.into_iter().map(String::from).collect())));
                    }
                    let spared =
                        closest(&range.graph, &course.marks).filter(|_| rigour == Rigour::Exact);
                    let spared = Vec::from_iter(spared.map(|it| range.id(it)));
                    let before = Work::done();
                    trials.learn(trials.observe(&range.checkout, &ids, tests, &spared)?);
                    // With culprits, the search first goes the way that it has told already.
                    let is_news = self.culprits.is_empty() || Work::done() != before;
                    for commit in commits {
                        let Some(mark) = trials.recall(range.id(commit), target) else {
                            return Ok(Err(Halt::Spent(left.len())));
                        };
                        course.note(commit, mark);
                        log.push(Trial { hunks: None, result: describe(mark).0 });
                        let label = format!("commit {}", range.name(commit));
                        news.extend(
                            (is_news && untried.contains(&commit)).then_some((label, mark)),
                        );
                    }
                }
                Step::Suspect(commit) => {
                    if let Some(Commit { id, subject }) = range
                        .commit(commit)?
                        .filter(|_| course.rigour == Rigour::Cheap && self.culprits.is_empty())
                    {
                        whybroke_cli::announce(&format!(
                            "likely, and not yet proved: {id:.10} {subject}"
                        ));
                    }
                    let mends =
                        self.mends(range, &course.prior, &reader, (commit, target), is_cheap);
                    course.note_mends(commit, mends);
                }
                Step::Prove(commit) => {
                    let spared =
                        Vec::from_iter(closest(&range.graph, &course.marks).map(|it| range.id(it)));
                    let Some(marks) = self.prove(range, commit, &[target], &spared)? else {
                        return Ok(Err(Halt::Spent(1)));
                    };
                    if course.note_proof(commit, marks[0]) {
                        whybroke_cli::announce(&format!(
                            "commit {} {} with the project's own flags, so the search goes on with those",
                            range.name(commit),
                            describe(marks[0]).1
                        ));
                    }
                }
                Step::Found { commit, parent } => {
                    let mark = course.proofs.get(&commit).copied();
                    return Ok(Ok(Boundary {
                        commit,
                        parent,
                        mark,
                        confidence: None,
                        trials: log,
                    }));
                }
                Step::Among(commits) => {
                    return Ok(Err(Halt::Uncertain(doubt(range, &commits, &course.marks))));
                }
                Step::GoodFails => {
                    return Ok(Err(Halt::Uncertain("the good version does not pass".to_owned())));
                }
            }
        }
    }

    /// The later commits that are worth a trial, as they may have mended the fault of this one.
    fn mends(
        &self,
        range: &Range,
        prior: &Prior,
        reader: &Reader,
        (commit, test): (usize, &Outcome),
        is_cheap: bool,
    ) -> Vec<usize> {
        let may_wait = self.may_defer && !is_cheap && range.checkout.host.is_none();
        let culprit = self.culprits.iter().rev().find_map(|it| it.of(&test.test.name));
        let revert = culprit.filter(|_| may_wait).map(|(_, it)| &it.patch[..]);
        let clue = revert.map(|it| reader.clue(&[], it));
        let [undoing, others] = prior.possible_mends(&range.graph, commit, clue.as_ref());
        let mut mends = range.reverters(commit, revert);
        let more = undoing.into_iter().chain(others.into_iter().filter(|_| is_cheap));
        mends.extend(Vec::from_iter(more.filter(|it| !mends.contains(it)).take(MENDS)));
        if may_wait && revert.is_none() && !mends.is_empty() {
            self.has_deferred.set(true);
            mends.clear();
        }
        mends
    }

    /// The marks of these tests on an exact build, from this analysis. `None` if the budget is spent.
    fn prove(
        &self,
        range: &Range,
        commit: usize,
        tests: &[&Outcome],
        spared: &[&str],
    ) -> Result<Option<Vec<Mark>>> {
        let (trials, id, mut due) = (&self.exact, range.id(commit), Vec::new());
        for test in tests {
            due.extend((!trials.has_run(&range.checkout, id, test)?).then_some(*test));
        }
        if !due.is_empty() {
            if self.is_spent() {
                return Ok(None);
            }
            trials.run_now(&range.checkout, id, &due, spared)?;
        }
        Ok(tests.iter().map(|it| trials.recall(id, it)).collect())
    }

    /// Those of the tests that fail on the commit and pass on its parent. `None` if the budget is spent.
    fn broken(
        &self,
        range: &Range,
        boundary: &Boundary,
        tests: &[&Outcome],
    ) -> Result<Option<Vec<String>>> {
        let mut tests = tests.to_vec();
        let both = [boundary.parent, boundary.commit];
        let wanted = [&[Mark::Passes][..], &[Mark::SameFailure, Mark::OtherFailure]];
        // Every regressed test is known to fail on the bad version.
        for (commit, wanted) in both.into_iter().zip(wanted).filter(|it| it.0 > 0) {
            let Some(marks) = self.prove(range, commit, &tests, &both.map(|it| range.id(it)))?
            else {
                return Ok(None);
            };
            let mut marks = marks.iter();
            tests.retain(|_| marks.next().is_some_and(|it| wanted.contains(it)));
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
        let (repository, trials) = (range.checkout.repository, &self.exact);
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
                && let Ok(boundary) = self.search(&inner, &[test], false)?
                && self.broken(&inner, &boundary, &[test])?.is_some_and(|it| !it.is_empty())
            {
                return Ok(inner.commit(boundary.commit)?.map(|it| (bump.path.clone(), it)));
            }
        }
        Ok(None)
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.max_builds.is_some_and(|it| Work::done().builds >= it)
            || self.exact.deadline.is_some_and(|it| Instant::now() >= it)
    }
}

/// The closest commit on each side of the boundary. The later stages need those two built.
fn closest(graph: &Graph, marks: &[Option<Mark>]) -> impl Iterator<Item = usize> + use<> {
    let marked = |passes: bool| {
        (0..graph.len())
            .filter(move |&it| marks[it].is_some_and(|it| (it == Mark::Passes) == passes))
    };
    let passing = graph.ancestry(marked(true));
    marked(true).next().into_iter().chain(marked(false).rfind(|&it| !passing[it]))
}
