//! Builds variants with the user's command and runs tests on them. It remembers every result, so
//! that the searches for different tests share their work.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use anyhow::Result;
use whybroke_build::Slot;
use whybroke_schemas::build::{Build, Recipe};
use whybroke_schemas::outcomes::{Class, Outcome, Run, Verdict};
use whybroke_schemas::{Digest, printable};

use crate::diagnostics::is_error;
use crate::variant::Variant;

/// How a test did on a variant, compared with the bad version.
#[derive(Clone, Debug, PartialEq)]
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
    recipe: Recipe,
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
    test_runs: u64,
}

impl Workshop {
    pub(crate) fn new(recipe: Recipe, slots: PathBuf) -> Workshop {
        Workshop { recipe, slots, memory: Mutex::default() }
    }

    /// The builds and test runs so far.
    pub(crate) fn work(&self) -> (u64, u64) {
        let memory = self.memory();
        (memory.builds, memory.test_runs)
    }

    pub(crate) fn recall(&self, tree: Digest, test: &Outcome) -> Option<Reading> {
        let memory = self.memory();
        let failed = memory.failed_builds.get(&tree).cloned().map(Reading::NoBuild);
        failed.or_else(|| memory.readings.get(&(tree, test.test.name.clone())).cloned())
    }

    pub(crate) fn assume(&self, tree: Digest, test: &Outcome, reading: Reading) {
        self.memory().readings.insert((tree, test.test.name.clone()), reading);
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
        let built = Slot::open(&self.slots.join(slot))?.build(&variant.tree, &self.recipe)?;
        let errors = built.as_ref().err().map(|failure| printable(&failure.output));
        let first_error =
            errors.as_ref().map(|it| it.lines().find(|line| is_error(line)).unwrap_or("no build"));
        eprintln!("{}: {:.200}", variant.label, first_error.unwrap_or("built"));
        let mut memory = self.memory();
        memory.standing.extend(built.as_ref().ok().map(|build| (slot.to_owned(), build.clone())));
        memory.failed_builds.extend(errors.map(|errors| (tree, errors)));
        Ok(built.ok())
    }

    pub(crate) fn run(&self, build: &Build, test: &Outcome) -> Result<Reading> {
        if let Some(reading) = self.recall(build.tree, test) {
            return Ok(reading);
        }
        self.memory().test_runs += 1;
        let reading = compare(
            test,
            &whybroke_run_tests::run_test(&test.test, Some(test.good_run()), &build.root)?,
        );
        if test.class() == Class::Regressed {
            eprintln!("  {}: {reading:?}", test.test.name);
        }
        self.assume(build.tree, test, reading.clone());
        Ok(reading)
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
