//! Traces only the changed functions, on the bad version and on the twin: in the tests that reach
//! them, and on inputs near the failing one. The twin's run judges the other.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use whybroke_cache::Cache;
use whybroke_cli::{Inputs, Shard};
use whybroke_coverage::Reach;
use whybroke_process::children_cpu_time;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::{Changes, Side, Sides};
use whybroke_schemas::culprits::{Culprit, Culprits};
use whybroke_schemas::outcomes::{Class, Oracle, Outcome, Run, Test, Verdict};
use whybroke_schemas::plan::Plan;
use whybroke_schemas::points::Points;
use whybroke_schemas::reductions::Reductions;
use whybroke_schemas::trace::{Preamble, TraceWriter};
use whybroke_schemas::{Digest, Kind};
use whybroke_test_runner::{ScratchCopy, mutated_time_limit};
use whybroke_tracer::{Coverage, Method, Settings, Subject, Tracer};

use crate::neighbours::{Course, Neighbour, Neighbourhood};

const EVENT_LIMIT: u64 = 200_000;
/// What the runs on mutated inputs may use together.
const MUTATION_CPU_TIME: Duration = Duration::from_secs(8);
/// How many tests are traced in all shards together, and how long each may take.
const TEST_LIMIT: usize = 200;
const TEST_TIME_LIMIT: Duration = Duration::from_secs(1);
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

/// One version, with its output.
struct Version<'v> {
    tracer: Tracer<'v>,
    writer: TraceWriter,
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
        let mut plans = inputs.all::<Plan>()?;
        let own = plans
            .iter()
            .find(|plan| plan.tree == builds.bad.tree)
            .ok_or_else(|| Inputs::missing(Kind::Plan))?;
        let functions = changed_functions(&changes, culprit, &own.points);
        let plans = Sides::try_from_fn(|side| {
            let plan = plans.extract_if(.., |plan| plan.tree == builds[side].tree).next();
            plan.map(|plan| plan.restricted(|name| functions.contains(name)))
                .ok_or_else(|| Inputs::missing(Kind::Plan))
        })?;
        let outputs =
            Sides { bad: output, good: self.twin_output.as_deref().context("give --twin-output")? };
        let settings = Settings {
            method,
            max_events: Some(EVENT_LIMIT),
            origins: false,
            dependences: false,
            randomised: false,
        };
        let mut versions = Sides::try_from_fn(|side| {
            let (plan, build) = (&plans[side], &builds[side]);
            let preamble = Preamble {
                tree: build.tree,
                origins: false,
                dependences: false,
                randomised: false,
                points: &plan.points,
            };
            anyhow::Ok(Version {
                tracer: Tracer::new(plan, build, settings, Coverage::Whole, None)?,
                writer: TraceWriter::create(outputs[side], inputs.digests(), &preamble)?,
            })
        })?;

        let mut outcomes = inputs.outcomes_of(builds.bad.tree)?;
        let reach = Reach::read(&inputs.paths(Kind::Traces))?;
        let reaches = reach.of(&changes, culprit.hunks.iter().map(|suspect| &suspect.hunk));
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
        let is_due = |name: &str| shard.is_none_or(|shard| shard.contains(name));
        let method = cache.key(&(&plans.bad.points, &plans.good.points, settings, &culprit.patch));
        for outcome in outcomes.iter().filter(|outcome| is_due(&outcome.test.name)) {
            let key = (method, outcome.run.basis, outcome.good_run().basis, &outcome.test.name);
            recall_or_trace(cache, cache.key(&key), &mut versions, |versions| {
                for side in Side::BOTH {
                    let Version { tracer, writer } = &mut versions[side];
                    tracer.trace(
                        Subject {
                            outcome,
                            reduction: None,
                            is_own: side == Side::Bad,
                            is_pinned: false,
                        },
                        writer,
                    )?;
                }
                Ok(())
            })?;
        }

        let reductions = inputs.optional::<Reductions>()?.unwrap_or_default().reductions;
        let mut copies = None;
        // Each input is made from earlier ones, so one shard has them all.
        let is_failing = |outcome: &&Outcome| {
            outcome.test.name == culprit.tests[0] && is_due(&outcome.test.name)
        };
        if let Some(failing) = outcomes.first().filter(is_failing) {
            let reduction = reductions.iter().find(|reduction| reduction.test == failing.test.name);
            let allowed = children_cpu_time() + MUTATION_CPU_TIME;
            Neighbourhood::new(failing, reduction, &builds.bad).explore(
                self.mutations,
                || children_cpu_time() > allowed,
                |neighbour| {
                    let key = (method, failing.run.basis, failing.good_run().basis, neighbour);
                    recall_or_trace(cache, cache.key(&key), &mut versions, |versions| {
                        let copies = match &mut copies {
                            Some(copies) => copies,
                            none => none.insert(Sides::try_from_fn(|side| {
                                ScratchCopy::of(&builds[side]).map(Arc::new)
                            })?),
                        };
                        trace_neighbour(versions, copies, failing, neighbour)
                    })
                },
            )?;
        }
        versions.good.writer.finish()?;
        versions.bad.writer.finish()
    }
}

fn recall_or_trace<T: Serialize + DeserializeOwned + Copy>(
    cache: &Cache,
    key: Digest,
    versions: &mut Sides<Version>,
    trace: impl FnOnce(&mut Sides<Version>) -> Result<T>,
) -> Result<T> {
    let keys = Sides::from_fn(|side| cache.key(&(key, side)));
    if let Some(((bad, good), result)) =
        cache.get_file(keys.bad).zip(cache.get_file(keys.good)).zip(cache.get(key))
    {
        versions.bad.writer.repeat_run(bad)?;
        versions.good.writer.repeat_run(good)?;
        return Ok(result);
    }
    let result = trace(versions)?;
    for side in Side::BOTH {
        cache.put_file(keys[side], versions[side].writer.last_run()?);
    }
    cache.put(key, result);
    Ok(result)
}

fn trace_neighbour(
    versions: &mut Sides<Version>,
    copies: &Sides<Arc<ScratchCopy>>,
    failing: &Outcome,
    neighbour: &Neighbour,
) -> Result<Option<Course>> {
    let own = &failing.test;
    let test = Test {
        name: neighbour.name.clone(),
        command: neighbour.command.clone(),
        oracle: if own.oracle.compares_output() { Oracle::SameOutput } else { Oracle::ExitStatus },
        timeout: Some(mutated_time_limit(failing.good_run().time)),
        ..own.clone()
    };
    let mut trace = |side: Side, baseline: &Run| {
        neighbour.file.iter().try_for_each(|(path, content)| copies[side].write(path, content))?;
        let (outcome, Version { tracer, writer }) =
            (Outcome::new(test.clone(), baseline.clone(), None), &mut versions[side]);
        tracer.trace_in(copies[side].clone(), &outcome, writer)
    };
    let twin = trace(Side::Good, failing.good_run())?;
    let bad = trace(Side::Bad, &twin.run)?;
    let course =
        Course { passes: bad.run.verdict == Verdict::Pass, events: [twin.events, bad.events] };
    Ok((twin.run.end == failing.good_run().end).then_some(course))
}

/// Those that hold its hunks or use what they define, their callers, and the added and removed
/// functions that they call. `points` are the bad version's.
fn changed_functions(changes: &Changes, culprit: &Culprit, points: &Points) -> BTreeSet<String> {
    let hunks = || culprit.hunks.iter().map(|suspect| &suspect.hunk);
    let mut open = Vec::from_iter(hunks().flat_map(|hunk| &hunk.affects));
    let mut chosen =
        BTreeSet::from_iter(open.iter().flat_map(|&&index| &changes.functions[index].callers));
    let mut seen = BTreeSet::new();
    while let Some(index) = open.pop() {
        if seen.insert(index) {
            open.extend(&changes.functions[*index].one_sided_callees);
        }
    }
    chosen.append(&mut seen);
    let chosen = Vec::from_iter(chosen.into_iter().map(|&index| &changes.functions[index]));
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
