//! The Builder and the Tester of a search over code changes. The effect sought is a pass.

use anyhow::Result;
use whybroke_delta_debugging::{Budget, Builder, Lab, Outcome as Effect, Tester};
use whybroke_schemas::Digest;
use whybroke_schemas::build::Build;
use whybroke_schemas::outcomes::Outcome;

use crate::variant::Variant;
use crate::workshop::{Reading, Workshop};

#[derive(Clone, Copy)]
pub(crate) struct Trial<'a> {
    pub workshop: &'a Workshop,
    /// Counted from 1. Each cause has its own slots, and its twin stays in the first.
    pub cause: usize,
    pub target: &'a Outcome,
    /// Tests that must pass too.
    pub guards: &'a [&'a Outcome],
    /// Tests that run on each build only because a later search may ask for them.
    pub riders: &'a [&'a Outcome],
}

pub(crate) type Bench<'a> = Lab<Trial<'a>, Trial<'a>>;

impl<'a> Trial<'a> {
    pub(crate) fn bench(self, workers: usize, budget: Budget) -> Bench<'a> {
        Lab::new(self, self, workers, budget)
    }

    /// As long as the names of the good and the bad slot, for up to 255 causes and 16 workers.
    pub(crate) fn slot(&self, worker: usize) -> String {
        format!("t{:02x}{worker:x}", self.cause)
    }

    /// What the target and the guards together show; `None` until they have run.
    fn recall(&self, tree: Digest) -> Option<Reading> {
        let reading = self.workshop.recall(tree, self.target)?;
        for guard in self.guards.iter().filter(|_| reading == Reading::Passes) {
            if self.workshop.recall(tree, guard)? != Reading::Passes {
                return Some(Reading::OtherOutput);
            }
        }
        Some(reading)
    }
}

/// Tries one variant. `None` means that the budget is spent.
pub(crate) fn attempt(bench: &mut Bench, variant: &Variant) -> Result<Option<Reading>> {
    Ok(bench.test(variant, [])?.and_then(|_| bench.tester.recall(variant.tree.digest())))
}

impl Builder for Trial<'_> {
    type Config = Variant;
    /// No build is needed when the results are known.
    type Product = (Digest, Option<Build>);

    fn key(&self, variant: &Variant) -> Digest {
        variant.tree.digest()
    }

    fn build(&self, worker: usize, variant: &Variant) -> Result<Result<Self::Product, String>> {
        let tree = variant.tree.digest();
        self.workshop.note(self.cause, tree, variant.hunks);
        let build = if self.recall(tree).is_some() {
            None
        } else {
            self.workshop.build(&self.slot(worker), variant)?
        };
        Ok(match self.recall(tree) {
            Some(Reading::NoBuild(output)) => Err(output),
            _ => Ok((tree, build)),
        })
    }
}

impl Tester<(Digest, Option<Build>)> for Trial<'_> {
    fn test(&self, _: usize, (tree, build): (Digest, Option<Build>)) -> Result<Effect> {
        if let Some(build) = &build {
            let passes = self.workshop.run(build, self.target)? == Reading::Passes;
            for test in self.guards.iter().filter(|_| passes).chain(self.riders) {
                self.workshop.run(build, test)?;
            }
        }
        Ok(match self.recall(tree) {
            Some(Reading::Passes) => Effect::Shows,
            Some(Reading::SameFailure) => Effect::Lacks,
            _ => Effect::Unresolved(String::new()),
        })
    }
}
