//! Runs a test only if something that it depends on has changed.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use whybroke_cache::Cache;
use whybroke_schemas::Digest;
use whybroke_schemas::build::Build;
use whybroke_schemas::footprint::{Access, Dependency, Touch};
use whybroke_schemas::outcomes::{End, Oracle, Run, Test, Verdict};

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
    fn holds(&self, build: &Build) -> bool {
        let is_same = self.build == build.identity();
        let due = self.dependencies.iter().filter(|it| !is_same || it.touch.is_outside());
        (is_same || self.is_complete) && whybroke_cache::hold(&build.root, due)
    }

    fn into_result(mut self) -> (Run, Option<Vec<Dependency>>) {
        self.dependencies.retain(|it| it.touch.is_outside());
        (self.run, Some(self.dependencies))
    }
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
    let mut earlier: Vec<Kept> = cache.get(key).unwrap_or_default();
    // The limit comes from the good version, and so is not always the same.
    let fits = |run: &Run| (run.end == End::TimedOut) == (run.time >= time_limit(test, good));
    if let Some(index) = earlier.iter().position(|it| fits(&it.run) && it.holds(build)) {
        return Ok(earlier.swap_remove(index).into_result());
    }

    let (mut run, mut footprint) = observe(test, good, &build.root)?;
    let is_accident =
        run.verdict != Verdict::Pass && whybroke_process::accident(&run.stderr).is_some();
    if footprint.is_volatile || is_accident {
        run.basis = Digest::of_value(&(key, std::time::SystemTime::now()));
        return Ok((run, None));
    }
    if let Oracle::Expect(file) = &test.oracle {
        footprint.touches.push(Touch::new(Path::new(file), Access::Read));
    }
    let (dependencies, is_complete) =
        (whybroke_cache::dependencies(&build.root, footprint.touches), footprint.is_complete);
    run.basis = Digest::of_value(&(key, &dependencies, (!is_complete).then(|| build.identity())));
    let kept = Kept { run, build: build.identity(), dependencies, is_complete };
    earlier.insert(0, kept.clone());
    earlier.truncate(KEPT_RUNS);
    cache.put(key, earlier);
    Ok(kept.into_result())
}
