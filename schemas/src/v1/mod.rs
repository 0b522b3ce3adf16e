//! The types that have changed since format version 1, as they were then. Never edit their shape.

mod bisections;
mod chains;
mod suites;
mod suspects;
mod tracing;

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::bisections::Bisection;
pub(crate) use self::chains::Findings;
pub(crate) use self::suites::Suite;
use self::suites::Test;
pub(crate) use self::suspects::Suspects;
pub(crate) use self::tracing::{Entry, Plan, Preamble};
use crate::culprits::{Origin, Suspect, Trial};
use crate::footprint::{Dependency, Touch};
use crate::outcomes::{End, Verdict};
use crate::{Bytes, Digest, build, culprits, outcomes, reductions};

pub(crate) fn converted<Old, New: From<Old>>(all: Vec<Old>) -> Vec<New> {
    all.into_iter().map(New::from).collect()
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Build {
    tree: Digest,
    recipe: Recipe,
    setting: Digest,
    outside: Vec<Dependency>,
    source: PathBuf,
    root: PathBuf,
    binaries: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Recipe {
    configure: Option<String>,
    build: String,
    keep_optimisation: bool,
    git_directory: Option<PathBuf>,
    timeout_seconds: u64,
}

impl From<Build> for build::Build {
    fn from(Build { tree, recipe, setting, outside, source, root, binaries }: Build) -> Self {
        let Recipe { configure, build, keep_optimisation, git_directory, timeout_seconds } = recipe;
        // Those builds always dropped `-Werror`, and were not timed.
        let recipe = build::Recipe {
            configure,
            build,
            keep_optimisation,
            ignore_warnings: true,
            mix: Default::default(),
            git_directory,
            timeout_seconds,
            is_plain: false,
            is_lean: false,
            draft: None,
        };
        let (is_optimised, time) = (keep_optimisation, Duration::from_secs(timeout_seconds));
        Self {
            tree,
            recipe,
            setting,
            outside,
            source,
            root,
            binaries,
            is_optimised,
            borrowed: Default::default(),
            warnings: Default::default(),
            scripted: None,
            generators: Vec::new(),
            script_time: Duration::ZERO,
            time,
            compilations: Vec::new(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Outcomes {
    tree: Digest,
    outcomes: Vec<Outcome>,
    outside: Option<Vec<Dependency>>,
}

impl From<Outcomes> for outcomes::Outcomes {
    fn from(Outcomes { tree, outcomes, outside }: Outcomes) -> Self {
        Self { tree, outcomes: converted(outcomes), outside }
    }
}

#[derive(Serialize, Deserialize)]
struct Outcome {
    test: Test,
    run: Run,
    baseline: Option<Run>,
    is_flaky: bool,
}

impl From<Outcome> for outcomes::Outcome {
    fn from(Outcome { test, run, baseline, is_flaky }: Outcome) -> Self {
        Self { is_flaky, ..Self::new(test.into(), run.into(), baseline.map(Into::into)) }
    }
}

#[derive(Serialize, Deserialize)]
struct Run {
    verdict: Verdict,
    end: End,
    output: Digest,
    stdout: Bytes,
    stdout_end: Bytes,
    stderr: Bytes,
    time: Duration,
    basis: Digest,
    touches: Vec<Touch>,
}

impl From<Run> for outcomes::Run {
    fn from(run: Run) -> Self {
        let Run { verdict, end, output, stdout, stdout_end, stderr, time, basis, touches } = run;
        Self {
            verdict,
            end,
            output,
            stdout,
            stdout_end,
            stderr,
            time,
            basis,
            touches,
            mishaps: Default::default(),
            complaints: Vec::new(),
            cases: Default::default(),
            is_reused: false,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Reductions {
    reductions: Vec<Reduction>,
    warnings: Vec<String>,
}

impl From<Reductions> for reductions::Reductions {
    fn from(Reductions { reductions, warnings }: Reductions) -> Self {
        Self { reductions: converted(reductions), warnings }
    }
}

#[derive(Serialize, Deserialize)]
struct Reduction {
    test: String,
    file: String,
    bytes_before: u64,
    content: Bytes,
    complete: bool,
    outcome: Outcome,
    confined: bool,
}

impl From<Reduction> for reductions::Reduction {
    fn from(old: Reduction) -> Self {
        let Reduction { test, file, bytes_before, content, complete, outcome, confined } = old;
        Self {
            test,
            file,
            bytes_before,
            content,
            complete,
            outcome: outcome.into(),
            confined,
            passing: None,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Culprits {
    culprits: Vec<Culprit>,
    warnings: Vec<String>,
}

impl From<Culprits> for culprits::Culprits {
    fn from(Culprits { culprits, warnings }: Culprits) -> Self {
        Self { culprits: converted(culprits), warnings, was_cut_short: false }
    }
}

#[derive(Serialize, Deserialize)]
struct Culprit {
    tests: Vec<String>,
    origin: Option<Origin>,
    hunks: Vec<Suspect>,
    patch: Bytes,
    minimal: bool,
    twin: Option<Twin>,
    trials: Vec<Trial>,
}

#[derive(Serialize, Deserialize)]
struct Twin {
    build: Build,
    breaks: Vec<String>,
}

impl From<Culprit> for culprits::Culprit {
    fn from(Culprit { tests, origin, hunks, patch, minimal, twin, trials }: Culprit) -> Self {
        let twin = twin.map(|it| culprits::Twin {
            build: it.build.into(),
            breaks: it.breaks,
            measurement: None,
        });
        Self { tests, origin, hunks, patch, minimal, twin, trials, carried: None }
    }
}
