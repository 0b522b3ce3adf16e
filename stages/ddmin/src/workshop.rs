//! Builds variants with the user's command and runs tests on them. It remembers every result, so
//! that the searches for different tests, and later runs, share their work.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use anyhow::Result;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use whybroke_builder::Slot;
use whybroke_cache::Cache;
use whybroke_schemas::Digest;
use whybroke_schemas::build::Build;
use whybroke_schemas::culprits::{Trial, TrialResult};
use whybroke_schemas::outcomes::{Class, End, Outcome, Run, Verdict};
use whybroke_wording::printable;

use crate::diagnostics::is_error;
use crate::variant::Variant;

/// How a test did on a variant, compared with the bad version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Reading {
    Passes,
    SameFailure,
    /// It ended as on the bad version, but printed something else.
    OtherOutput,
    /// It ended with another signal or status, or ran out of time.
    OtherEnd,
    CannotTell,
    /// Holds the build's output.
    NoBuild(String),
}

pub(crate) struct Workshop {
    /// What the variants vary.
    bad: Build,
    cache: Cache,
    slots: PathBuf,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    failed_builds: HashMap<Digest, String>,
    readings: HashMap<(Digest, String), Reading>,
    /// What each slot holds now.
    standing: HashMap<String, Build>,
    builds: u64,
    /// For each cause, the variants that were tried, with their numbers of reverted hunks.
    tried: HashMap<usize, IndexMap<Digest, Option<usize>>>,
}

impl Workshop {
    pub(crate) fn new(bad: Build, slots: PathBuf, cache: Cache) -> Workshop {
        Workshop { bad, cache, slots, memory: Mutex::default() }
    }

    /// So far, in this run.
    pub(crate) fn builds(&self) -> u64 {
        self.memory().builds
    }

    pub(crate) fn recall(&self, tree: Digest, test: &Outcome) -> Option<Reading> {
        let memory = self.memory();
        let failed = memory.failed_builds.get(&tree).cloned().map(Reading::NoBuild);
        let known =
            failed.or_else(|| memory.readings.get(&(tree, test.test.name.clone())).cloned());
        known.or_else(|| {
            [None, Some(test)].into_iter().find_map(|it| self.cache.get(self.key(tree, it)))
        })
    }

    pub(crate) fn assume(&self, tree: Digest, test: &Outcome, reading: Reading) {
        self.memory().readings.insert((tree, test.test.name.clone()), reading);
    }

    pub(crate) fn note(&self, cause: usize, tree: Digest, hunks: Option<usize>) {
        self.memory().tried.entry(cause).or_default().insert(tree, hunks);
    }

    pub(crate) fn trials(&self, cause: usize, target: &Outcome) -> Vec<Trial> {
        let tried = self.memory().tried.remove(&cause).unwrap_or_default();
        let trial = |(tree, hunks)| {
            let result = match self.recall(tree, target)? {
                Reading::Passes => TrialResult::Passes,
                Reading::SameFailure => TrialResult::Fails,
                Reading::NoBuild(_) => TrialResult::NoBuild,
                _ => TrialResult::Unresolved,
            };
            Some(Trial { hunks, result })
        };
        tried.into_iter().filter_map(trial).collect()
    }

    /// The build in `slot`, if it is of these sources.
    pub(crate) fn standing(&self, slot: &str, tree: Digest) -> Option<Build> {
        self.memory().standing.get(slot).filter(|build| build.tree == tree).cloned()
    }

    /// `None` when the variant does not build.
    pub(crate) fn build(&self, slot: &str, variant: &Variant) -> Result<Option<Build>> {
        let tree = variant.tree.digest();
        if let Some(build) = self.standing(slot, tree) {
            return Ok(Some(build));
        }
        if variant.tree.has_clash() {
            self.memory().failed_builds.insert(tree, String::new());
            return Ok(None);
        }
        {
            let mut memory = self.memory();
            memory.standing.remove(slot);
            memory.builds += 1;
            println!("build {}: {}", memory.builds, variant.label);
        }
        let built = Slot::open(&self.slots.join(slot))?.build(
            &variant.tree,
            &self.bad.recipe,
            Some(self.bad.setting),
        )?;
        let errors = built.as_ref().err().map(|failure| printable(&failure.output));
        let first_error =
            errors.as_ref().map(|it| it.lines().find(|line| is_error(line)).unwrap_or("no build"));
        eprintln!("{}: {:.200}", variant.label, first_error.unwrap_or("built"));
        if built.as_ref().is_err_and(|it| matches!(it.end, End::Exited(_))) {
            self.cache
                .put(self.key(tree, None), Reading::NoBuild(errors.clone().unwrap_or_default()));
        }
        let mut memory = self.memory();
        memory.standing.extend(built.as_ref().ok().map(|build| (slot.to_owned(), build.clone())));
        memory.failed_builds.extend(errors.map(|errors| (tree, errors)));
        Ok(built.ok())
    }

    pub(crate) fn run(&self, build: &Build, test: &Outcome) -> Result<Reading> {
        if let Some(reading) = self.recall(build.tree, test) {
            return Ok(reading);
        }
        let reading = compare(
            test,
            &whybroke_test_runner::run_test(&test.test, Some(test.good_run()), &build.root)?,
        );
        if test.class() == Class::Regressed {
            eprintln!("  {}: {reading:?}", test.test.name);
        }
        self.cache.put(self.key(build.tree, Some(test)), reading.clone());
        self.assume(build.tree, test, reading.clone());
        Ok(reading)
    }

    /// The bases cover what the test reads outside the tree.
    fn key(&self, tree: Digest, test: Option<&Outcome>) -> Digest {
        self.cache.key(&(
            tree,
            self.bad.setting,
            test.map(|it| [it.run.basis, it.good_run().basis]),
        ))
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().expect("no thread panics with the memory")
    }
}

fn compare(test: &Outcome, run: &Run) -> Reading {
    match run.verdict {
        Verdict::Pass => Reading::Passes,
        Verdict::Unresolved => Reading::CannotTell,
        Verdict::Fail if run.end != test.run.end => Reading::OtherEnd,
        Verdict::Fail if run.output == test.run.output => Reading::SameFailure,
        Verdict::Fail => Reading::OtherOutput,
    }
}
