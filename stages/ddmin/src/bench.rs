//! Builds variants with the user's command, and runs regressed tests on them.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use whybroke_build::Slot;
use whybroke_delta::{Builder, Outcome as Effect, Tester};
use whybroke_schemas::build::{Build, Recipe};
use whybroke_schemas::outcomes::{Outcome, Verdict};
use whybroke_schemas::{Digest, printable};
use whybroke_sources::Tree;

pub(crate) struct Workshop {
    pub recipe: Recipe,
    pub slots: PathBuf,
    pub builds: AtomicU64,
    pub test_runs: AtomicU64,
}

impl Builder for &Workshop {
    type Config = Tree;
    type Product = Build;

    fn key(&self, tree: &Tree) -> Digest {
        tree.digest()
    }

    fn build(&self, worker: usize, tree: &Tree) -> Result<Result<Build, String>> {
        let builds = self.builds.fetch_add(1, Ordering::Relaxed) + 1;
        println!("build {builds}");
        let slot = Slot::open(&self.slots.join(format!("t{worker:03}")))?;
        Ok(slot.build(tree, &self.recipe)?.map_err(|failure| printable(failure.output)))
    }
}

/// The effect sought is that the test passes.
pub(crate) struct Cure<'a> {
    pub workshop: &'a Workshop,
    pub test: &'a Outcome,
}

impl Tester<Build> for Cure<'_> {
    fn test(&self, _: usize, build: Build) -> Result<Effect> {
        self.workshop.effect(self.test, &build.root)
    }
}

impl Workshop {
    pub(crate) fn effect(&self, outcome: &Outcome, root: &Path) -> Result<Effect> {
        self.test_runs.fetch_add(1, Ordering::Relaxed);
        let run = whybroke_run_tests::run_test(&outcome.test, Some(outcome.good_run()), root)?;
        Ok(match run.verdict {
            Verdict::Pass => Effect::Shows,
            Verdict::Fail => Effect::Lacks,
            Verdict::Unresolved => Effect::Unresolved(String::new()),
        })
    }
}
