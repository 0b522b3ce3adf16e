//! Delta debugging over the parts of a project that stay as the bad version has them.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use whybroke_cache::Cache;
use whybroke_delta_debugging::{
    Budget, Builder, EvenSplitter, Lab, NoResolver, Outcome as Effect, Tester, ddmin,
};
use whybroke_schemas::Digest;
use whybroke_schemas::build::{Build, Recipe};
use whybroke_schemas::outcomes::Outcome;
use whybroke_sources::Tree;
use whybroke_variants::{Likeness, Response, Seat, Start, VariantBuilder};

/// The budget of each search without `--max-builds`.
const BUILDS: u64 = 60;

pub(crate) struct Mixer<'m> {
    pub test: &'m Outcome,
    pub bad: &'m Build,
    pub cache: Cache,
    pub slots: PathBuf,
    pub max_builds: Option<u64>,
    pub deadline: Option<Instant>,
}

type Variant = (Tree, Recipe);

impl Mixer<'_> {
    /// A minimal set of the parts with which the test fails. It is empty unless the test passes
    /// with none and fails with all, and the budget is enough.
    pub(crate) fn fewest<Part: Clone>(
        &self,
        parts: &[Part],
        keeping: impl Fn(&[Part]) -> Variant,
    ) -> Result<Vec<Part>> {
        let chosen = |deltas: &[usize]| Vec::from_iter(deltas.iter().map(|&it| parts[it].clone()));
        let budget = Budget {
            trials: self.max_builds.or(Some(BUILDS)),
            deadline: self.deadline,
            ..Budget::default()
        };
        let mut lab = Lab::new(self, self, 1, budget);
        if parts.is_empty()
            || lab.test(&keeping(&[]), [])? != Some(Effect::Lacks)
            || lab.test(&keeping(parts), [])? != Some(Effect::Shows)
        {
            return Ok(Vec::new());
        }
        let found = ddmin(
            &mut lab,
            (0..parts.len()).collect(),
            |it| keeping(&chosen(it)),
            &EvenSplitter,
            &mut NoResolver,
        )?;
        Ok(if found.complete { chosen(&found.deltas) } else { Vec::new() })
    }
}

impl Builder for &Mixer<'_> {
    type Config = Variant;
    type Product = Option<Response>;

    fn key(&self, (tree, recipe): &Variant) -> Digest {
        Digest::of_value(&(tree.digest(), recipe))
    }

    fn build(
        &self,
        worker: usize,
        (tree, recipe): &Variant,
    ) -> Result<Result<Option<Response>, String>> {
        let base = whybroke_variants::by_recipe(self.bad, recipe.clone());
        let builder =
            VariantBuilder::new(base, Start::Warm, self.cache.clone(), self.slots.clone(), 'm');
        if builder.recall(tree.digest(), self.test).is_none()
            && let Some(build) =
                builder.build(Seat { cause: 0, worker }, tree, "a mixture", self.deadline)?
        {
            builder.run(&build, self.test)?;
        }
        Ok(Ok(builder.recall(tree.digest(), self.test)))
    }
}

impl Tester<Option<Response>> for &Mixer<'_> {
    fn test(&self, _: usize, response: Option<Response>) -> Result<Effect> {
        Ok(match response {
            Some(Response::Ran(Likeness::Passes)) => Effect::Lacks,
            Some(Response::Ran(Likeness::SameFailure | Likeness::OtherOutput)) => Effect::Shows,
            _ => Effect::Unresolved(String::new()),
        })
    }
}
