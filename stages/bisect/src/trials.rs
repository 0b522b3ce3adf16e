//! Tries commits: here, several at once, or by asking others to.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::Result;
use whybroke_schemas::Digest;
use whybroke_schemas::bisection::{Mark, Observation};
use whybroke_schemas::build::{Build, Compilation};
use whybroke_schemas::measures::{Regression, Tally};
use whybroke_schemas::outcomes::Outcome;
use whybroke_sources::Tree;
use whybroke_variants::{Likeness, Response, Seat, VariantBuilder, runs_for};

use crate::choice::Costs;
use crate::range::Checkout;

/// A trial on a cluster runs a flaky test as often as the bad version needs for so many failures.
const REMOTE_FAILURES: f64 = 4.0;
/// Compiling takes about so many times as long with optimisation as without.
const LOWERING_GAIN: f64 = 3.0;

pub(crate) struct Trials<'t> {
    pub builder: &'t VariantBuilder,
    /// Builds with stale objects, and is asked first.
    pub hasty: Option<&'t VariantBuilder>,
    /// Each worker exports commits to a folder of its own in here.
    pub scratch: PathBuf,
    pub deadline: Option<Instant>,
    /// By commit and test.
    pub known: RefCell<HashMap<(String, String), Mark>>,
    /// The same for flaky tests. A commit that can be sampled has no mark.
    pub tallies: RefCell<HashMap<(String, String), Tally>>,
    /// The commit that each worker's slot holds.
    pub built: RefCell<BTreeMap<usize, String>>,
    /// Of the commits that were observed. One whose results were known was not built.
    pub digests: Mutex<HashMap<String, Digest>>,
}

impl Trials<'_> {
    /// In seconds. A trial with stale objects compiles only what the tests enter.
    pub(crate) fn costs(&self) -> Costs {
        let base = &self.hasty.unwrap_or(self.builder).base;
        let entered = base.recipe.draft.as_ref().filter(|it| it.may_be_stale).map(|it| &it.entered);
        let is_lowered = base.is_optimised && !base.recipe.keep_optimisation;
        let time = |own: &Compilation| {
            let is_made = entered.is_none_or(|all| own.units.iter().any(|it| all.contains(it)));
            if is_made {
                own.time.as_secs_f64() / if is_lowered { LOWERING_GAIN } else { 1.0 }
            } else {
                0.0
            }
        };
        // No clue says when a generated unit changes.
        let is_generated = |own: &&Compilation| {
            own.units.iter().any(|unit| !own.sources.iter().any(|it| **it == *unit.as_bytes()))
        };
        let generated: f64 = base.compilations.iter().filter(is_generated).map(time).sum();
        Costs {
            compilations: base.compilations.iter().map(time).collect(),
            fixed: base.script_time.as_secs_f64() + generated,
            is_bad_cached: !is_lowered,
        }
    }

    /// The mark of the first test on other sources than a commit's, in the cheapest trial.
    pub(crate) fn try_tree(
        &self,
        tree: &Tree,
        label: &str,
        tests: &[&Outcome],
    ) -> Result<Option<Mark>> {
        let (builder, seat) = (self.hasty.unwrap_or(self.builder), Seat { cause: 0, worker: 0 });
        if builder.recall(tree.digest(), tests[0]).is_none()
            && let Some(build) = builder.build_for(seat, tree, label, self.deadline, tests)?
        {
            builder.run(&build, tests[0])?;
        }
        Ok(builder.recall(tree.digest(), tests[0]).map(mark))
    }

    pub(crate) fn recall(&self, id: &str, test: &Outcome) -> Option<Mark> {
        self.known.borrow().get(&(id.to_owned(), test.test.name.clone())).copied()
    }

    /// Whether the second test has shown what the first did, on each commit where the first ran.
    pub(crate) fn agree(&self, first: &Outcome, second: &Outcome) -> bool {
        let known = self.known.borrow();
        let mut own = known.iter().filter(|((_, test), _)| *test == first.test.name);
        own.all(|((id, _), &mark)| self.recall(id, second) == Some(mark))
    }

    pub(crate) fn learn(&self, observations: impl IntoIterator<Item = Observation>) {
        for Observation { commit, test, mark, tally } in observations {
            if tally.runs > 0 {
                *self.tallies.borrow_mut().entry((commit, test)).or_default() += tally;
            } else {
                self.known.borrow_mut().insert((commit, test), mark);
            }
        }
    }

    pub(crate) fn tally(&self, id: &str, test: &Outcome) -> Option<Tally> {
        self.tallies.borrow().get(&(id.to_owned(), test.test.name.clone())).copied()
    }

    /// Whether the test ends as before on a commit, if that is still built.
    pub(crate) fn repeats(&self, id: &str, test: &Outcome) -> Result<bool> {
        self.held(id).map_or(Ok(true), |it| self.builder.repeats(&it, test))
    }

    pub(crate) fn build_for_sampling(
        &self,
        checkout: &Checkout,
        id: &str,
        test: &Outcome,
        spared: &[&str],
    ) -> Result<()> {
        if self.build(self.seat(&[id], spared)[0], checkout, id)?.is_none() {
            self.built.borrow_mut().retain(|_, it| it != id);
            self.learn([observation(id, test, Mark::NoBuild, Tally::default())]);
        }
        Ok(())
    }

    /// Runs a flaky test so many more times on a commit that is built.
    pub(crate) fn sample(&self, id: &str, test: &Outcome, count: usize) -> Result<()> {
        let Some(build) = self.held(id) else { return Ok(()) };
        // Earlier analyses may have left enough runs.
        let is_news =
            self.tally(id, test).is_none() && self.builder.samples(&build, test).tally.runs > 0;
        let samples = self.builder.sample(&build, test, if is_news { 0 } else { count })?;
        if samples.is_hidden() {
            self.learn([observation(id, test, Mark::CannotTell, Tally::default())]);
        } else {
            self.tallies
                .borrow_mut()
                .insert((id.to_owned(), test.test.name.clone()), samples.tally);
        }
        Ok(())
    }

    /// The same for a bisection elsewhere, which adds up the answers.
    pub(crate) fn sample_by(
        &self,
        worker: usize,
        checkout: &Checkout,
        id: &str,
        test: &Outcome,
    ) -> Result<Observation> {
        let Some(build) = self.build(worker, checkout, id)? else {
            return Ok(observation(id, test, Mark::NoBuild, Tally::default()));
        };
        let before = self.builder.samples(&build, test).tally;
        let samples = self.builder.sample(&build, test, runs_for(test, REMOTE_FAILURES))?;
        let new = Tally {
            failures: samples.tally.failures - before.failures,
            runs: samples.tally.runs - before.runs,
        };
        Ok(observation(
            id,
            test,
            Mark::CannotTell,
            if samples.is_hidden() { Tally::default() } else { new },
        ))
    }

    fn build(&self, worker: usize, checkout: &Checkout, id: &str) -> Result<Option<Build>> {
        let tree = checkout.tree(id, &self.scratch.join(worker.to_string()))?;
        self.builder.build(
            Seat { cause: 0, worker },
            &tree,
            &format!("commit {id:.10}"),
            self.deadline,
        )
    }

    fn held(&self, id: &str) -> Option<Build> {
        let worker = *self.built.borrow().iter().find(|it| it.1 == id)?.0;
        let digest = self.digests.lock().expect("no trial panics").get(id).copied();
        self.builder
            .held(Seat { cause: 0, worker })
            .filter(|it| digest.is_none_or(|own| own == it.tree))
    }

    /// Gives each commit a worker whose slot holds none of the `spared` ones.
    fn seat(&self, ids: &[&str], spared: &[&str]) -> Vec<usize> {
        let mut built = self.built.borrow_mut();
        built.retain(|_, it| !ids.contains(&&it[..]));
        let is_free =
            |worker: &usize| built.get(worker).is_none_or(|it| !spared.contains(&&it[..]));
        let workers = Vec::from_iter((0..).filter(is_free).take(ids.len()));
        built.extend(workers.iter().zip(ids).map(|(&worker, &id)| (worker, id.to_owned())));
        workers
    }

    /// The name of the slot that holds the commit.
    pub(crate) fn slot_of(&self, checkout: &Checkout, id: &str) -> Result<Option<String>> {
        let worker = self.builder.worker_with(self.digest(checkout, id)?);
        Ok(worker.map(|worker| self.builder.slot(Seat { cause: 0, worker })))
    }

    pub(crate) fn digest(&self, checkout: &Checkout, id: &str) -> Result<Digest> {
        let mut digests = self.digests.lock().expect("no trial panics");
        if !digests.contains_key(id) {
            digests.insert(id.to_owned(), checkout.digest(id, &self.scratch.join("0"))?);
        }
        Ok(digests[id])
    }

    /// Whether the test has run on the commit in this analysis, as a claim needs. One that is
    /// sampled always has.
    pub(crate) fn has_run(&self, checkout: &Checkout, id: &str, test: &Outcome) -> Result<bool> {
        Ok(self.recall(id, test).is_some()
            && (test.regression() == Regression::Flaky
                || self.builder.recall_of_now(self.digest(checkout, id)?, test).is_some()))
    }

    /// Makes up for those runs, in the slot that holds the commit if there is one.
    pub(crate) fn run_now(
        &self,
        checkout: &Checkout,
        id: &str,
        tests: &[&Outcome],
        spared: &[&str],
    ) -> Result<()> {
        let digest = self.digest(checkout, id)?;
        if tests.iter().any(|it| self.builder.recall_of_now(digest, it).is_none()) {
            let worker =
                self.builder.worker_with(digest).unwrap_or_else(|| self.seat(&[id], spared)[0]);
            self.built.borrow_mut().insert(worker, id.to_owned());
            if let Some(build) = self.build(worker, checkout, id)? {
                tests.iter().try_for_each(|it| self.builder.run_now(&build, it).map(drop))?;
            }
        }
        for test in tests {
            self.known.borrow_mut().remove(&(id.to_owned(), test.test.name.clone()));
            let found = self.builder.recall_of_now(digest, test);
            self.learn(found.map(|it| observation(id, test, mark(it), Tally::default())));
        }
        Ok(())
    }

    /// Runs the tests on each commit, and leaves the builds of the `spared` ones standing. A commit
    /// that the deadline cuts short gives nothing.
    pub(crate) fn observe(
        &self,
        checkout: &Checkout,
        ids: &[&str],
        tests: &[&Outcome],
        spared: &[&str],
    ) -> Result<Vec<Observation>> {
        self.observe_by(&self.seat(ids, spared), checkout, ids, tests)
    }

    pub(crate) fn observe_by(
        &self,
        workers: &[usize],
        checkout: &Checkout,
        ids: &[&str],
        tests: &[&Outcome],
    ) -> Result<Vec<Observation>> {
        let Trials { builder, hasty, scratch, deadline, digests, .. } = self;
        let observe = |worker: usize, id: &str| -> Result<Vec<Observation>> {
            let (seat, label) = (Seat { cause: 0, worker }, format!("commit {id:.10}"));
            let export = || checkout.tree(id, &scratch.join(worker.to_string()));
            let (digest, mut tree) = match checkout.known_digest(id)? {
                Some(digest) => (digest, None),
                None => export().map(|it| (it.digest(), Some(it)))?,
            };
            digests.lock().expect("no trial panics").insert(id.to_owned(), digest);
            let mut found = Vec::new();
            for builder in hasty.iter().chain([builder]) {
                if tests.iter().any(|it| builder.recall(digest, it).is_none()) {
                    let own = tree.take().map_or_else(export, Ok)?;
                    let watched = if builder.base.recipe.may_be_stale() { tests } else { &[] };
                    if let Some(build) =
                        builder.build_for(seat, &own, &label, *deadline, watched)?
                    {
                        tests.iter().try_for_each(|it| builder.run(&build, it).map(drop))?;
                    }
                    tree = Some(own);
                }
                let observed = |test: &&Outcome| {
                    Some(observation(
                        id,
                        test,
                        mark(builder.recall(digest, test)?),
                        Tally::default(),
                    ))
                };
                found = Vec::from_iter(tests.iter().filter_map(observed));
                // Stale objects are the likeliest cause of anything else.
                if found
                    .first()
                    .is_none_or(|it| matches!(it.mark, Mark::Passes | Mark::SameFailure))
                {
                    break;
                }
            }
            Ok(found)
        };
        let found: Result<Vec<_>> = std::thread::scope(|scope| {
            let workers = Vec::from_iter(
                workers
                    .iter()
                    .zip(ids)
                    .map(|(&worker, id)| scope.spawn(move || observe(worker, id))),
            );
            workers.into_iter().map(|it| it.join().expect("a trial does not panic")).collect()
        });
        Ok(found?.concat())
    }
}

pub(crate) fn observation(id: &str, test: &Outcome, mark: Mark, tally: Tally) -> Observation {
    Observation { commit: id.to_owned(), test: test.test.name.clone(), mark, tally }
}

fn mark(response: Response) -> Mark {
    match response {
        Response::Ran(Likeness::Passes) => Mark::Passes,
        Response::Ran(Likeness::SameFailure) => Mark::SameFailure,
        Response::Ran(Likeness::OtherOutput | Likeness::OtherEnd) => Mark::OtherFailure,
        Response::Ran(Likeness::CannotTell) => Mark::CannotTell,
        Response::NoBuild(_) => Mark::NoBuild,
    }
}
