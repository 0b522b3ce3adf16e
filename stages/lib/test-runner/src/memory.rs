//! Runs a test only if something that it depends on has changed.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::Path;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use whybroke_cache::Cache;
use whybroke_schemas::Digest;
use whybroke_schemas::build::Build;
use whybroke_schemas::footprint::{Access, Dependency, Touch};
use whybroke_schemas::outcomes::{End, Oracle, Run, Test, Verdict};
use whybroke_sources::TEST_FILES;

use crate::execution::{observe, time_limit};

/// How many runs of one test the cache holds, on different builds.
const KEPT_RUNS: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
struct Kept {
    run: Run,
    build: Digest,
    dependencies: Vec<Dependency>,
    /// Whether those are all. If not, the run depends on the whole build.
    is_complete: bool,
}

impl Kept {
    /// Binaries differ with the path of their slot, so the same build need not have the same files.
    fn holds(&self, build: &Build, files: &BTreeSet<OsString>) -> bool {
        let is_same = self.build == build.identity();
        let is_due =
            |it: &&Dependency| !is_same || it.touch.is_outside() || is_test_file(&it.touch, files);
        let due = self.dependencies.iter().filter(is_due);
        (is_same || self.is_complete) && whybroke_cache::hold(&build.root, due)
    }

    fn into_result(mut self) -> (Run, Option<Vec<Dependency>>) {
        self.dependencies.retain(|it| it.touch.is_outside());
        (self.run, Some(self.dependencies))
    }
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

/// As [`crate::run_test`], with the run's basis. Also returns what it depends on outside the tree,
/// unless it may end otherwise with no change at all.
pub fn recall_or_run(
    test: &Test,
    good: Option<&Run>,
    build: &Build,
    cache: &Cache,
) -> Result<(Run, Option<Vec<Dependency>>)> {
    let wanted = good.filter(|_| test.oracle == Oracle::SameOutput).map(|it| (it.end, it.output));
    let environment =
        (whybroke_process::environment(), whybroke_process::own_variables(&build.root));
    let key = cache.key(&("run", test, wanted, environment));
    let files = test_files(&build.root);
    let mut earlier: Vec<Kept> = cache.get(key).unwrap_or_default();
    // The limit comes from the good version, and so is not always the same.
    let fits = |run: &Run| (run.end == End::TimedOut) == (run.time >= time_limit(test, good));
    if let Some(index) = earlier.iter().position(|it| fits(&it.run) && it.holds(build, &files)) {
        return Ok(earlier.swap_remove(index).into_result());
    }

    let (mut run, mut footprint) = observe(test, good, &build.root)?;
    let is_accident =
        run.verdict != Verdict::Pass && whybroke_process::accident(&run.stderr).is_some();
    if footprint.is_volatile || is_accident {
        run.basis = Digest::of_value(&(key, std::time::SystemTime::now()));
        return Ok((run, None));
    }
    let expected = if let Oracle::Expect(file) = &test.oracle { Some(file) } else { None };
    footprint.touches.extend(
        expected.into_iter().chain(&test.input).map(|it| Touch::new(Path::new(it), Access::Read)),
    );
    let (dependencies, is_complete) =
        (whybroke_cache::dependencies(&build.root, footprint.touches), footprint.is_complete);
    run.basis = Digest::of_value(&(key, &dependencies, (!is_complete).then(|| build.identity())));
    let kept = Kept { run, build: build.identity(), dependencies, is_complete };
    earlier.insert(0, kept.clone());
    earlier.truncate(KEPT_RUNS);
    cache.put(key, earlier);
    Ok(kept.into_result())
}
