//! Builds variants of the bad version with the user's commands, and runs tests on them. It remembers
//! every result, so that the searches for different tests share their work. A later analysis takes
//! over only what says where to look, and only where the watch has accounted for it.

mod memory;
mod options;

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use whybroke_builder::{Built, Order, Slot};
use whybroke_cache::Cache;
use whybroke_schemas::Digest;
use whybroke_schemas::build::{Build, Recipe};
use whybroke_schemas::outcomes::{Class, End, Outcome};
use whybroke_sources::Tree;
use whybroke_wording::{one_line, printable};

pub use whybroke_builder::Start;
use whybroke_schemas::measures::{Measurement, Regression};
use whybroke_test_runner::{Execution, Samples, compare_cost, is_accounted};
pub use whybroke_test_runner::{Likeness, batch_size, runs_for};

use crate::memory::Memory;
pub use crate::options::SearchOptions;

/// A variant's build may take so many times the bad version's, and so much more. A build that runs
/// the project's own program can hang.
const PATIENCE: u32 = 3;
const GRACE: Duration = Duration::from_secs(10);
/// The same for the CPU time of one of its programs that is no compiler, while a search goes on.
const SCRIPT_PATIENCE: u32 = 10;
const SCRIPT_GRACE: Duration = Duration::from_secs(3);
/// The same for a regressed test.
const TEST_PATIENCE: u32 = 10;
const TEST_GRACE: Duration = Duration::from_secs(1);

/// The odds at which the rate of a flaky test is taken for known: during a search, and for its answer.
const SEARCH_ODDS: f64 = 300.0;
const PROOF_ODDS: f64 = 1000.0;
/// How often an answer is run again, in case a failure that seemed steady is only frequent.
const REPEATS: usize = 2;
/// A slot's name has one digit for its worker.
const WORKERS: usize = 16;
/// The most tests to run on each variant besides the target.
pub const EXTRA_TESTS: usize = 8;

/// Those of the other regressed tests that run on each variant too, since a later search may ask for them.
pub fn companions<'o>(others: &[&'o Outcome]) -> Vec<&'o Outcome> {
    others
        .iter()
        .copied()
        .filter(|it| it.run.end != End::TimedOut && it.regression() == Regression::Steady)
        .take(EXTRA_TESTS)
        .collect()
}

/// What a test made of a variant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Response {
    Ran(Likeness),
    /// Holds the build's output.
    NoBuild(String),
}

impl Response {
    pub const PASSES: Response = Response::Ran(Likeness::Passes);
    pub const FAILS: Response = Response::Ran(Likeness::SameFailure);
}

pub struct VariantBuilder {
    /// What the variants vary.
    pub base: Build,
    start: Start,
    cache: Cache,
    slots: PathBuf,
    /// Starts the names of its slots.
    letter: char,
    memory: Mutex<Memory>,
}

/// Where to build. Each cause has a slot for each worker.
#[derive(Clone, Copy)]
pub struct Seat {
    pub cause: usize,
    pub worker: usize,
}

impl VariantBuilder {
    pub fn new(
        base: Build,
        start: Start,
        cache: Cache,
        slots: PathBuf,
        letter: char,
    ) -> VariantBuilder {
        VariantBuilder { base, start, cache, slots, letter, memory: Mutex::default() }
    }

    /// Takes a build that stands elsewhere for that of its sources.
    pub fn adopt(&self, build: Build) {
        self.memory().adopted = Some(build);
    }

    /// So far, in this run.
    pub fn builds(&self) -> u64 {
        self.memory().builds
    }

    pub fn assume(&self, tree: Digest, test: &Outcome, response: Response) {
        self.memory().responses.insert((tree, test.test.name.clone()), response);
    }

    /// A worker of the first cause whose slot holds these sources, perhaps since an earlier analysis.
    pub fn worker_with(&self, tree: Digest) -> Option<usize> {
        let content =
            |worker| Slot::content(&self.slots.join(self.slot(Seat { cause: 0, worker })));
        (0..WORKERS).find(|&it| content(it) == Some(tree))
    }

    /// The build in that seat, if it is of these sources.
    pub fn standing(&self, seat: Seat, tree: Digest) -> Option<Build> {
        let adopted = self.memory().adopted.clone();
        adopted.into_iter().chain(self.held(seat)).find(|build| build.tree == tree)
    }

    pub fn held(&self, seat: Seat) -> Option<Build> {
        self.memory().standing.get(&self.slot(seat)).cloned()
    }

    /// `None` when the variant does not build, or not by the `deadline`. `label` is for the log.
    pub fn build(
        &self,
        seat: Seat,
        tree: &Tree,
        label: &str,
        deadline: Option<Instant>,
    ) -> Result<Option<Build>> {
        match self.standing(seat, tree.digest()) {
            None => self.build_for(seat, tree, label, deadline, &[]),
            standing => Ok(standing),
        }
    }

    /// The same, where a draft must hold no borrowed code that these tests enter.
    pub fn build_for(
        &self,
        seat: Seat,
        tree: &Tree,
        label: &str,
        deadline: Option<Instant>,
        tests: &[&Outcome],
    ) -> Result<Option<Build>> {
        let (slot, digest) = (self.slot(seat), tree.digest());
        if let Some(build) = self.memory().adopted.clone().filter(|it| it.tree == digest) {
            return Ok(Some(build));
        }
        if tree.has_clash() {
            self.memory().failed_builds.insert(digest, String::new());
            return Ok(None);
        }
        {
            let mut memory = self.memory();
            let held = memory.standing.remove(&slot);
            memory.builds += u64::from(held.is_none_or(|it| it.tree != digest));
        }
        let (began, base) = (Instant::now(), &self.base);
        let limit = began + base.time * PATIENCE + GRACE;
        let deadline = Some(deadline.map_or(limit, |it| it.min(limit)));
        // A tree that an earlier analysis has built from clean need not be built so again.
        let proof = self.cache.key(&("clean", self.key(digest, None), &slot));
        let start = if self.cache.get::<()>(proof).is_some() { Start::Warm } else { self.start };
        let mut recipe = base.recipe.clone();
        recipe.draft.iter_mut().for_each(|it| it.entered.extend(self.memory().entered.clone()));
        // A build of an earlier release has no such time.
        let script_limit = (self.start == Start::Warm && !base.script_time.is_zero())
            .then(|| base.script_time * SCRIPT_PATIENCE + SCRIPT_GRACE);
        let order = Order {
            tree,
            recipe: &recipe,
            start,
            setting: Some(base.setting),
            deadline,
            script_limit,
            builds_lowered: !base.recipe.keep_optimisation && !base.is_optimised,
        };
        let place = Slot::open(&self.slots.join(&slot), self.cache.folder())?;
        let Built { result, outside } = whybroke_drafts::build(&place, &order, tests, &self.cache)?;
        self.note_build(digest, outside);
        match result {
            Ok(build) => {
                eprintln!("{label}: built in {:.1?}", began.elapsed());
                if start == Start::Clean {
                    self.cache.put(proof, ());
                }
                self.note_warnings(&build);
                let mut memory = self.memory();
                memory.entered.extend(build.recipe.draft.iter().flat_map(|it| it.entered.clone()));
                memory.standing.insert(slot, build.clone());
                Ok(Some(build))
            }
            Err(failure) => {
                let output = printable(&failure.output);
                let errors = whybroke_complaints::build_errors(&failure.output, &|_| None);
                let error = errors.first().map_or(String::new(), |it| one_line(&it.kind));
                eprintln!(
                    "{label}: the build {}: {error:.200}",
                    whybroke_wording::ending(failure.end)
                );
                if matches!(failure.end, End::Exited(_)) {
                    self.keep(digest, None, Response::NoBuild(output.clone()), Some(Vec::new()));
                }
                if failure.end != End::TimedOut || Instant::now() >= limit {
                    self.memory().failed_builds.insert(digest, output);
                }
                Ok(None)
            }
        }
    }

    /// Unless its result is known.
    pub fn run(&self, build: &Build, test: &Outcome) -> Result<Response> {
        if let Some(response) = self.recall(build.tree, test) {
            return Ok(response);
        }
        self.judge(build, &hurried(test), SEARCH_ODDS)
    }

    /// Unless it has run on these sources in this analysis.
    pub fn run_now(&self, build: &Build, test: &Outcome) -> Result<Response> {
        self.recall_of_now(build.tree, test)
            .map_or_else(|| self.judge(build, test, SEARCH_ODDS), Ok)
    }

    /// Runs the test again, and more often, for a result that is to be reported.
    pub fn prove(&self, build: &Build, test: &Outcome) -> Result<Response> {
        let mut response = self.judge(build, test, PROOF_ODDS)?;
        for _ in 0..REPEATS {
            if response == Response::PASSES && test.regression() == Regression::Steady {
                response = self.judge(build, test, PROOF_ODDS)?;
            }
        }
        Ok(response)
    }

    /// Whether more runs of a steady test pass, or fail, as the first did.
    pub fn repeats(&self, build: &Build, test: &Outcome) -> Result<bool> {
        let passes = self.recall(build.tree, test) == Some(Response::PASSES);
        let times = if passes || test.run.end != End::TimedOut { REPEATS } else { 0 };
        let runs = whybroke_test_runner::run_times(test, &build.root, times)?;
        Ok(runs.iter().all(|it| (Likeness::of(it, test) == Likeness::Passes) == passes))
    }

    /// All runs of a flaky test on this build so far, in this analysis.
    pub fn samples(&self, build: &Build, test: &Outcome) -> Samples {
        let key = self.samples_key(build, test);
        self.memory().samples.get(&key).copied().or_else(|| self.cache.get(key)).unwrap_or_default()
    }

    /// Adds so many to those.
    pub fn sample(&self, build: &Build, test: &Outcome, count: usize) -> Result<Samples> {
        let mut samples = self.samples(build, test);
        samples.draw(&hurried(test), &build.root, count)?;
        self.keep_samples(build, test, samples);
        Ok(samples)
    }

    /// What [`VariantBuilder::prove`] has found, for a test that is flaky or slower.
    pub fn measurement(&self, build: &Build, test: &Outcome) -> Option<Measurement> {
        self.memory().measurements.get(&self.key(build.tree, Some(test))).copied()
    }

    /// The one place where a search gets its verdicts: from one run, from a rate, or from a cost.
    fn judge(&self, build: &Build, test: &Outcome, odds: f64) -> Result<Response> {
        let key = self.key(build.tree, Some(test));
        let mut outside = None;
        let (likeness, measurement) = match &test.costs {
            Some(costs) => {
                let (likeness, share) = compare_cost(test, costs, &build.root, &self.base.root)?;
                (likeness, Some(Measurement::Share(share)))
            }
            None if test.regression() == Regression::Flaky => {
                let mut samples = self.samples(build, test);
                let mut likeness = samples.settle(test, &build.root, odds)?;
                if likeness == Likeness::CannotTell {
                    likeness = samples.settle_again(test, &build.root, &self.base.root, odds)?;
                }
                self.keep_samples(build, test, samples);
                (likeness, Some(Measurement::Rate(samples.tally)))
            }
            None => {
                let execution =
                    Execution { test: &test.test, good: Some(test.good_run()), root: &build.root };
                // A search for a hang would wait twice for each. Its proof does.
                let expects_hang = test.run.end == End::TimedOut && odds < PROOF_ODDS;
                let (run, footprint) =
                    if expects_hang { execution.once() } else { execution.patiently() }?;
                if is_accounted(&footprint, &build.root) {
                    let beyond = footprint
                        .touches
                        .into_iter()
                        .filter(|it| it.is_outside() || it.is_around());
                    outside = Some(whybroke_cache::dependencies(&build.root, beyond));
                }
                (Likeness::of(&run, test), None)
            }
        };
        if test.class() == Class::Regressed {
            eprintln!("  {}: {likeness:?}", one_line(&test.test.name));
        }
        self.memory().measurements.extend(measurement.map(|it| (key, it)));
        self.keep(build.tree, Some(test), Response::Ran(likeness), outside);
        self.assume(build.tree, test, Response::Ran(likeness));
        Ok(Response::Ran(likeness))
    }

    fn keep_samples(&self, build: &Build, test: &Outcome, samples: Samples) {
        let key = self.samples_key(build, test);
        self.memory().samples.insert(key, samples);
        self.cache.put(key, samples);
    }

    fn samples_key(&self, build: &Build, test: &Outcome) -> Digest {
        self.cache.key_for_now(&("samples", self.key(build.tree, Some(test))))
    }

    /// As long as the names of the good and the bad slot, for up to 255 causes and 16 workers.
    pub fn slot(&self, Seat { cause, worker }: Seat) -> String {
        format!("{}{cause:02x}{worker:x}", self.letter)
    }

    /// The bases cover what the test reads outside the tree.
    fn key(&self, tree: Digest, test: Option<&Outcome>) -> Digest {
        let bases = test.map(|it| (it.run.basis, it.good_run().basis, it.regression()));
        self.cache.key(&(tree, self.base.setting, self.start, bases))
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().expect("no thread panics with the memory")
    }
}

/// Half a revert often loops for ever. Where the bad version does not hang, that can be told sooner.
fn hurried(test: &Outcome) -> Outcome {
    let mut hurried = test.clone();
    if test.class() == Class::Regressed && test.run.end != End::TimedOut {
        let limit = test.run.time.max(test.good_run().time) * TEST_PATIENCE + TEST_GRACE;
        hurried.test.timeout.get_or_insert(
            limit.min(whybroke_test_runner::time_limit(&test.test, Some(test.good_run()))),
        );
    }
    hurried
}

/// Whether a search must keep to the project's own flags. Others give other rates and costs, and
/// are a shortcut that a plain analysis does not take.
pub fn needs_own_flags(own: &Build, tests: &[&Outcome]) -> bool {
    own.recipe.is_plain || tests.iter().any(|it| it.regression() != Regression::Steady)
}

/// Stands for `own` made by another recipe, as the base of variants.
pub fn by_recipe(own: &Build, recipe: Recipe) -> Build {
    let Recipe { keep_optimisation, mix, .. } = &recipe;
    let draft = recipe.draft.as_ref().map(|it| it.may_be_stale);
    let setting = Digest::of_value(&(own.setting, keep_optimisation, mix, draft));
    Build { recipe, setting, ..own.clone() }
}
