//! Lets an earlier run of a test stand for a new one, where that could not have differed.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use whybroke_cache::Cache;
use whybroke_footprint::Places;
use whybroke_process::Session;
use whybroke_schemas::Digest;
use whybroke_schemas::build::Build;
use whybroke_schemas::footprint::{Access, Dependency, Footprint, Touch};
use whybroke_schemas::outcomes::{End, Oracle, Run, Test, Verdict};
use whybroke_sources::TEST_FILES;

use crate::execution::time_limit;
use crate::{clock, first_run};

/// How many passes of one test the cache holds, on different builds.
const KEPT_RUNS: usize = 8;
/// No watch sees a program read the clock. A pass of one that may have done so stands for so many
/// times as long as its suite takes, so that running it again never costs more than a hundredth.
const SHELF_LIFE: u32 = 100;

/// The runs of tests on one build.
#[derive(Clone, Copy)]
pub struct Memory<'m> {
    pub build: &'m Build,
    pub cache: &'m Cache,
    /// How many tests there are.
    pub suite_size: usize,
    /// Cuts short a run that has no time limit yet. Such a run is not remembered.
    pub patience: Option<Duration>,
}

/// A run, with what was learnt on the way.
#[derive(Clone, Serialize, Deserialize)]
pub struct Recalled {
    /// Has `is_plain` set if the test has turned out to need that.
    pub test: Test,
    pub run: Run,
    dependencies: Vec<Dependency>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Pass {
    recalled: Recalled,
    build: Digest,
    analysis: Digest,
    machine: Digest,
    /// Whether it has run a program of its copy. If not, it may have reached that in some unseen way.
    has_run_program: bool,
    /// When it ran, if it may have read the clock.
    date: Option<SystemTime>,
}

impl Recalled {
    pub fn outside(&self) -> impl Iterator<Item = &Dependency> {
        self.dependencies.iter().filter(|it| it.touch.is_outside())
    }
}

/// Whether a run depends on nothing but the files of its footprint.
pub fn is_accounted(footprint: &Footprint, root: &Path) -> bool {
    footprint.is_complete && !footprint.is_volatile && !Places::of_root(root).has_products()
}

impl Memory<'_> {
    /// A pass may come from an earlier analysis or from another build, and all else only from here and now.
    pub fn recall_or_run(&self, test: &Test, good: Option<&Run>) -> Result<Recalled> {
        let (key, limit) = (key(self.question(test, good)), time_limit(test, good));
        if let Some(known) = self.cache.get(self.key_for_now(key)) {
            return Ok(known);
        }
        let passes: Vec<Pass> = self.cache.get(key).unwrap_or_default();
        let Some(mut pass) =
            passes.into_iter().find(|it| it.recalled.run.time < limit && self.holds(it))
        else {
            return self.run(test, good);
        };
        whybroke_secrets::notice_reads(pass.recalled.outside().map(|it| &it.touch));
        pass.recalled.run.is_reused =
            (pass.analysis, pass.build) != (self.cache.analysis(), self.build.identity());
        Ok(pass.recalled)
    }

    /// For a run that a claim rests on. It has its basis.
    pub fn run(&self, test: &Test, good: Option<&Run>) -> Result<Recalled> {
        let (Memory { build, cache, .. }, question) = (self, self.question(test, good));
        let key = key(question);
        let (test, mut run, mut footprint) =
            first_run::run(test, good, &build.root, self.patience)?;
        if self.patience.is_some() && run.end == End::TimedOut {
            return Ok(Recalled { test, run, dependencies: Vec::new() });
        }
        let expected = if let Oracle::Expect(file) = &test.oracle { Some(file) } else { None };
        let given = expected.into_iter().chain(&test.input);
        footprint.touches.extend(given.map(|it| Touch::new(Path::new(it), Access::Read)));
        let is_accounted = is_accounted(&footprint, &build.root);
        let files = footprint.touches.iter().filter(|it| it.access == Access::Read);
        let session =
            Session::current().named_in(&test.command, files.map(|it| build.root.join(it.path())));
        let dependencies = whybroke_cache::dependencies(&build.root, footprint.touches);
        run.basis = match is_accounted {
            true => Digest::of_value(&(question, session, &dependencies, run.end, run.verdict)),
            false => self.key_for_now(key),
        };
        let recalled = Recalled { test, run, dependencies };
        let mut passes: Vec<Pass> = cache.get(key).unwrap_or_default();
        let known = passes.len();
        passes.retain(|it| {
            it.build != build.identity() && it.recalled.dependencies != recalled.dependencies
        });
        if is_accounted && recalled.run.verdict == Verdict::Pass {
            passes.insert(0, self.pass(recalled.clone()));
            passes.truncate(KEPT_RUNS);
            cache.put(key, passes);
        } else {
            cache.put(self.key_for_now(key), recalled.clone());
            if passes.len() < known {
                cache.put(key, passes);
            }
        }
        Ok(recalled)
    }

    /// For a test that has been seen to fail with no change at all.
    pub fn forget(&self, test: &Test, good: Option<&Run>) {
        self.cache.put(key(self.question(test, good)), Vec::<Pass>::new());
    }

    fn pass(&self, recalled: Recalled) -> Pass {
        let Build { root, binaries, .. } = self.build;
        let touches = recalled.dependencies.iter().map(|it| &it.touch);
        let read = Vec::from_iter(touches.filter(|it| it.access == Access::Read).map(Touch::path));
        Pass {
            has_run_program: binaries.iter().any(|it| read.contains(&&**it)),
            date: read.iter().any(|it| clock::may_be_read_by(&root.join(it))).then(SystemTime::now),
            build: self.build.identity(),
            analysis: self.cache.analysis(),
            machine: whybroke_process::machine(),
            recalled,
        }
    }

    fn holds(&self, pass: &Pass) -> bool {
        let (root, is_same) = (&self.build.root, pass.build == self.build.identity());
        let life = pass.recalled.run.time * SHELF_LIFE * self.suite_size as u32;
        let is_fresh = pass.analysis == self.cache.analysis()
            || pass.machine == whybroke_process::machine()
                && pass.date.is_none_or(|it| it.elapsed().is_ok_and(|age| age < life));
        // A program may hold the path of its slot, so the same build need not have the same files.
        let files = test_files(root);
        let is_due = |Dependency { touch, .. }: &&Dependency| {
            !is_same || touch.is_outside() || touch.is_around() || is_test_file(touch, &files)
        };
        is_fresh
            && (is_same || pass.has_run_program)
            && !Places::of_root(root).has_products()
            && whybroke_cache::hold(root, pass.recalled.dependencies.iter().filter(is_due))
    }

    /// All that is known of a run beforehand, but for the variables of a login or a job.
    fn question(&self, test: &Test, good: Option<&Run>) -> Digest {
        let wanted =
            good.filter(|_| test.oracle == Oracle::SameOutput).map(|it| (it.end, it.output));
        let own = whybroke_process::own_variables(&self.build.root);
        self.cache.key(&("run", test, wanted, whybroke_process::lasting_environment(), own))
    }

    fn key_for_now(&self, key: Digest) -> Digest {
        self.cache.key_for_now(&(key, self.build.identity(), &self.build.root))
    }
}

/// A verdict stands only where all variables are the same.
fn key(question: Digest) -> Digest {
    Digest::of_value(&(question, whybroke_process::environment()))
}

/// A build's identity leaves these out, and so the folders that hold them.
fn is_test_file(touch: &Touch, files: &BTreeSet<OsString>) -> bool {
    let path = touch.path().as_os_str();
    files.contains(path) || touch.access == Access::List && !files.is_empty()
}

/// Each tree's list is read once.
fn test_files(root: &Path) -> Arc<BTreeSet<OsString>> {
    type Lists = HashMap<PathBuf, Arc<BTreeSet<OsString>>>;
    static KNOWN: LazyLock<Mutex<Lists>> = LazyLock::new(Mutex::default);
    let read = || {
        Arc::new(whybroke_sources::test_files(
            &std::fs::read(root.join(TEST_FILES)).unwrap_or_default(),
        ))
    };
    KNOWN
        .lock()
        .expect("reading does not panic")
        .entry(root.to_owned())
        .or_insert_with(read)
        .clone()
}
