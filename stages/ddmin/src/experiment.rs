//! The Builder and the Tester of a search over code changes. The effect sought is a pass.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use indexmap::IndexMap;
use whybroke_delta_debugging::{Budget, Builder, Lab, Outcome as Effect, Tester};
use whybroke_schemas::Digest;
use whybroke_schemas::build::Build;
use whybroke_schemas::culprits::{Trial, TrialResult};
use whybroke_schemas::outcomes::Outcome;
use whybroke_variants::{Likeness, Response, Seat, VariantBuilder};
use whybroke_wording::count;

use crate::search::Oracle;
use crate::variant::Variant;
use crate::warnings::Usual;

#[derive(Clone, Copy)]
pub(crate) struct Experiment<'a> {
    pub builder: &'a VariantBuilder,
    /// Counted from 1.
    pub cause: usize,
    pub target: &'a Outcome,
    /// Tests that must pass too.
    pub guards: &'a [&'a Outcome],
    /// If given, a variant that draws other warnings counts as one that does not build.
    pub usual: Option<&'a Usual>,
    /// Other regressed tests. They run on each build only because a later search may ask for them.
    pub others: &'a [&'a Outcome],
    /// What each search may spend.
    pub budget: Budget,
    /// The variants so far, with their numbers of reverted hunks.
    pub tried: &'a Mutex<IndexMap<Digest, usize>>,
}

pub(crate) type VariantLab<'a> = Lab<Experiment<'a>, Experiment<'a>>;

impl<'a> Experiment<'a> {
    /// With one test, and no limit.
    pub(crate) fn new(
        builder: &'a VariantBuilder,
        cause: usize,
        target: &'a Outcome,
        tried: &'a Mutex<IndexMap<Digest, usize>>,
    ) -> Self {
        let (guards, usual, others, budget) = Default::default();
        Experiment { builder, cause, target, guards, usual, others, budget, tried }
    }

    pub(crate) fn seat(&self, worker: usize) -> Seat {
        Seat { cause: self.cause, worker }
    }

    pub(crate) fn trials(&self) -> Vec<Trial> {
        let trial = |(&tree, &hunks)| {
            let result = match self.builder.recall(tree, self.target)? {
                Response::Ran(Likeness::Passes) => TrialResult::Passes,
                Response::Ran(Likeness::SameFailure) => TrialResult::Fails,
                Response::Ran(_) => TrialResult::Unresolved,
                Response::NoBuild(_) => TrialResult::NoBuild,
            };
            Some(Trial { hunks: Some(hunks), result })
        };
        self.tried
            .lock()
            .expect("no thread panics with the list")
            .iter()
            .filter_map(trial)
            .collect()
    }

    fn tell(&self, tree: Digest, verdict: &str) {
        if let Some((index, _, &hunks)) =
            self.tried.lock().expect("no thread panics with the list").get_full(&tree)
        {
            println!("trial {}, with {} reverted: {verdict}", index + 1, count(hunks, "hunk"));
        }
    }
}

impl Oracle for Experiment<'_> {
    /// What the target and the guards together show.
    fn recall(&self, tree: Digest) -> Option<Response> {
        let response = self.builder.recall(tree, self.target)?;
        if let Some(errors) = self.usual.and_then(|it| it.objections(&self.builder.warnings(tree)))
        {
            return Some(Response::NoBuild(errors));
        }
        for guard in self.guards.iter().filter(|_| response == Response::PASSES) {
            if self.builder.recall(tree, guard)? != Response::PASSES {
                return Some(Response::Ran(Likeness::OtherOutput));
            }
        }
        Some(response)
    }
}

impl Builder for Experiment<'_> {
    type Config = Variant;
    /// No build is needed when the results are known.
    type Product = (Digest, Option<Build>);

    fn key(&self, variant: &Variant) -> Digest {
        variant.tree.digest()
    }

    fn cpu_time(&self) -> Duration {
        whybroke_process::children_cpu_time()
    }

    fn build(&self, worker: usize, variant: &Variant) -> Result<Result<Self::Product, String>> {
        let (tree, mut build) = (variant.tree.digest(), None);
        self.tried.lock().expect("no thread panics with the list").insert(tree, variant.hunks);
        if self.recall(tree).is_none() {
            let label = format!("{} reverted", count(variant.hunks, "hunk"));
            build = self.builder.build(
                self.seat(worker),
                &variant.tree,
                &label,
                self.budget.deadline,
            )?;
            if build.is_none() {
                self.tell(tree, "it does not build");
            }
        }
        Ok(match self.recall(tree) {
            Some(Response::NoBuild(output)) => Err(output),
            _ => Ok((tree, build)),
        })
    }
}

impl Tester<(Digest, Option<Build>)> for Experiment<'_> {
    fn test(&self, _: usize, (tree, build): (Digest, Option<Build>)) -> Result<Effect> {
        if let Some(build) = &build {
            let response = self.builder.run(build, self.target)?;
            let passes = response == Response::PASSES;
            self.tell(
                tree,
                match response {
                    Response::Ran(Likeness::Passes) => "the test passes",
                    Response::Ran(Likeness::SameFailure) => "the test fails",
                    Response::Ran(Likeness::CannotTell) => "the test cannot tell",
                    _ => "the test fails in another way",
                },
            );
            for test in self.guards.iter().filter(|_| passes).chain(self.others) {
                self.builder.run(build, test)?;
            }
        }
        Ok(match self.recall(tree) {
            Some(Response::Ran(Likeness::Passes)) => Effect::Shows,
            Some(Response::Ran(Likeness::SameFailure)) => Effect::Lacks,
            Some(Response::NoBuild(errors)) => Effect::Unresolved(errors),
            _ => Effect::Unresolved(String::new()),
        })
    }
}
