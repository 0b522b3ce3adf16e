//! Tries commits: here, several at once, or by asking others to.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use whybroke_schemas::bisection::{Mark, Observation};
use whybroke_schemas::outcomes::Outcome;
use whybroke_variants::{Likeness, Response, Seat, VariantBuilder};

use crate::range::Checkout;

pub(crate) struct Trials<'t> {
    pub builder: &'t VariantBuilder,
    /// Each worker exports commits to a folder of its own in here.
    pub scratch: PathBuf,
    pub deadline: Option<Instant>,
    /// By commit and test.
    pub known: RefCell<HashMap<(String, String), Mark>>,
    /// The commit that each worker's slot holds.
    pub built: RefCell<BTreeMap<usize, String>>,
}

impl Trials<'_> {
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
        self.known
            .borrow_mut()
            .extend(observations.into_iter().map(|it| ((it.commit, it.test), it.mark)));
    }

    /// The name of the slot that holds the commit.
    pub(crate) fn slot_of(&self, id: &str) -> Option<String> {
        self.built
            .borrow()
            .iter()
            .find(|it| it.1 == id)
            .map(|(&worker, _)| self.builder.slot(Seat { cause: 0, worker }))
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
        let is_free = |worker: &usize| {
            self.built.borrow().get(worker).is_none_or(|it| !spared.contains(&&it[..]))
        };
        let workers = Vec::from_iter((0..).filter(is_free).take(ids.len()));
        self.built
            .borrow_mut()
            .extend(workers.iter().zip(ids).map(|(&worker, &id)| (worker, id.to_owned())));
        self.observe_by(&workers, checkout, ids, tests)
    }

    pub(crate) fn observe_by(
        &self,
        workers: &[usize],
        checkout: &Checkout,
        ids: &[&str],
        tests: &[&Outcome],
    ) -> Result<Vec<Observation>> {
        let Trials { builder, scratch, deadline, .. } = self;
        let observe = |worker: usize, id: &str| -> Result<Vec<Observation>> {
            let tree = checkout.tree(id, &scratch.join(worker.to_string()))?;
            let digest = tree.digest();
            let is_known = tests.iter().all(|it| builder.recall(digest, it).is_some());
            let (seat, label) = (Seat { cause: 0, worker }, format!("commit {id:.10}"));
            if !is_known && let Some(build) = builder.build(seat, &tree, &label, *deadline)? {
                tests.iter().try_for_each(|it| builder.run(&build, it).map(drop))?;
            }
            let observation = |test: &&Outcome| {
                Some(Observation {
                    commit: id.to_owned(),
                    test: test.test.name.clone(),
                    mark: mark(builder.recall(digest, test)?),
                })
            };
            Ok(tests.iter().filter_map(observation).collect())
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

fn mark(response: Response) -> Mark {
    match response {
        Response::Ran(Likeness::Passes) => Mark::Passes,
        Response::Ran(Likeness::SameFailure) => Mark::SameFailure,
        Response::Ran(Likeness::OtherOutput | Likeness::OtherEnd) => Mark::OtherFailure,
        Response::Ran(Likeness::CannotTell) => Mark::CannotTell,
        Response::NoBuild(_) => Mark::NoBuild,
    }
}
