//! Traces only the changed functions, on the bad version and on the twin: in the tests that reach
//! them, and on inputs near the failing one. The twin's run judges the other.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use whybroke_cache::Cache;
use whybroke_cli::{Inputs, Shard};
use whybroke_coverage::Reach;
use whybroke_process::children_cpu_time;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::{Changes, Sides};
use whybroke_schemas::conditions::TEST_TIME_LIMIT;
use whybroke_schemas::culprits::{Culprit, Culprits};
use whybroke_schemas::outcomes::{Class, Outcome, Suite};
use whybroke_schemas::plan::Plan;
use whybroke_schemas::points::Points;
use whybroke_schemas::reductions::Reductions;
use whybroke_schemas::{Digest, Kind};
use whybroke_tracer::Method;

use crate::literals::{self, Mentions};
use crate::neighbours::Neighbourhood;
use crate::versions::Versions;

/// What the runs on mutated inputs may use together.
const MUTATION_CPU_TIME: Duration = Duration::from_secs(8);
/// How many tests are traced in all shards together.
const TEST_LIMIT: usize = 200;
/// So many may be tests that reach no changed function. They show when its callers leave it out.
const BYSTANDER_LIMIT: usize = 30;

#[derive(clap::Args)]
pub(crate) struct Nearby {
    /// Trace only the functions of this culprit, counted from 1, on both versions, for a condition. Takes both plans
    #[arg(long, value_name = "N", requires = "twin_output")]
    pub nearby: Option<usize>,
    /// Where the twin's traces then go
    #[arg(long, value_name = "FILE", requires = "nearby")]
    twin_output: Option<PathBuf>,
    /// Also trace this many inputs near the failing one, confined
    #[arg(long, value_name = "N", requires = "nearby", default_value_t = 0)]
    mutations: usize,
}

impl Nearby {
    pub(crate) fn trace(
        &self,
        inputs: &Inputs,
        method: Method,
        shard: Option<Shard>,
        cache: &Cache,
        output: &Path,
    ) -> Result<()> {
        let (changes, culprits) = (inputs.one::<Changes>()?, inputs.one::<Culprits>()?);
        let builds =
            Sides { bad: inputs.one::<Build>()?, good: inputs.build_or_twin(self.nearby)? };
        let culprit = &culprits.culprits[self.nearby.unwrap_or(1) - 1];
        let mut tests = tests(inputs, &changes, culprit, builds.bad.tree)?;
        tests.retain(|outcome| shard.is_none_or(|shard| shard.contains(&outcome.test.name)));
        // Each input is made from earlier ones, so one shard has them all.
        let failing =
            tests.first().filter(|first| first.test.name == culprit.tests[0] && self.mutations > 0);
        let reductions = inputs.optional::<Reductions>()?.unwrap_or_default().reductions;
        let reduction = reductions.iter().find(|reduction| reduction.test == culprit.tests[0]);

        let mut all = inputs.all::<Plan>()?;
        let Sides { good, bad } = Sides::try_from_fn(|side| {
            let plan = all.extract_if(.., |plan| plan.tree == builds[side].tree).next();
            plan.ok_or_else(|| Inputs::missing(Kind::Plan))
        })?;
        let literals = match (failing, reduction, inputs.optional::<Suite>()?) {
            (Some(failing), None, Some(Suite { kept, .. })) => {
                let plans = Sides { good: &good, bad: &bad };
                let mentions =
                    Sides::try_from_fn(|side| Mentions::find(plans[side], &builds[side], &kept))?;
                literals::used(&mentions, &builds.bad, failing)?
            }
            _ => Vec::new(),
        };
        let functions = changed_functions(&changes, culprit, &bad.points);
        let [good, bad] = [good, bad].map(|plan| plan.restricted(|name| functions.contains(name)));
        let plans = Sides { good, bad };

        let outputs =
            Sides { bad: output, good: self.twin_output.as_deref().context("give --twin-output")? };
        let mut versions =
            Versions::new(&plans, &builds, method, cache, outputs, inputs.digests())?;
        tests.iter().try_for_each(|outcome| versions.trace_test(outcome))?;
        if let Some(failing) = failing {
            let neighbourhood = match reduction {
                Some(reduction) => Neighbourhood::of_file(&failing.test, reduction, &builds.bad),
                None => Neighbourhood::of_words(&failing.test, &literals),
            };
            let allowed = children_cpu_time() + MUTATION_CPU_TIME;
            neighbourhood.explore(
                self.mutations,
                || children_cpu_time() > allowed,
                |number, input| versions.trace_input(failing, number, input, &literals),
            )?;
        }
        versions.finish()
    }
}

/// The tests to trace in all shards together. The culprit's first comes first.
fn tests(
    inputs: &Inputs,
    changes: &Changes,
    culprit: &Culprit,
    bad: Digest,
) -> Result<Vec<Outcome>> {
    let mut outcomes = inputs.outcomes_of(bad)?;
    let reach = Reach::read(&inputs.paths(Kind::Traces))?;
    let reaches = reach.of(changes, culprit.hunks.iter().map(|suspect| &suspect.hunk));
    outcomes.retain(|outcome| {
        (outcome.class() == Class::Passing || culprit.tests.contains(&outcome.test.name))
            && outcome.good_run().time <= TEST_TIME_LIMIT
    });
    outcomes.sort_by_cached_key(|Outcome { test, .. }| {
        (test.name != culprit.tests[0], Digest::of(test.name.as_bytes()).0)
    });
    let mut bystanders = 0..BYSTANDER_LIMIT;
    outcomes.retain(|outcome| {
        outcome.fails_anew() || reaches(&outcome.test.name) || bystanders.next().is_some()
    });
    outcomes.truncate(TEST_LIMIT);
    Ok(outcomes)
}

/// Those that hold its hunks or use what they define, their callers, and the added and removed
/// functions that they call. `points` are the bad version's.
fn changed_functions(changes: &Changes, culprit: &Culprit, points: &Points) -> BTreeSet<String> {
    let affected = culprit.hunks.iter().flat_map(|suspect| &suspect.hunk.affects).copied();
    let callers = affected.clone().flat_map(|index| &changes.functions[index].callers).copied();
    let chosen = changes.with_one_sided_callees(affected.collect()).into_iter().chain(callers);
    let chosen = Vec::from_iter(chosen.map(|index| &changes.functions[index]));
    // A macro may give a function another name than the source shows.
    let places = Vec::from_iter(chosen.iter().flat_map(|function| &function.places.bad));
    let placed = points
        .functions
        .iter()
        .filter(|own| places.iter().any(|place| place.contains(&own.file, own.line)));
    placed
        .map(|own| own.name.clone())
        .chain(chosen.iter().map(|function| function.name.clone()))
        .collect()
}
