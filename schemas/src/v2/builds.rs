//! Builds and what holds them, as they were in format version 2. Never edit their shape.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::build::{Compilation, Mix};
use crate::culprits::{Carried, Origin, Suspect, Trial};
use crate::footprint::Dependency;
use crate::measures::Measurement;
use crate::v1::converted;
use crate::{Bytes, Digest, build, culprits};

#[derive(Serialize, Deserialize)]
pub(crate) struct Build {
    tree: Digest,
    recipe: Recipe,
    setting: Digest,
    outside: Vec<Dependency>,
    source: PathBuf,
    root: PathBuf,
    binaries: Vec<PathBuf>,
    is_optimised: bool,
    time: Duration,
    compilations: Vec<Compilation>,
}

impl From<Build> for build::Build {
    fn from(old: Build) -> Self {
        Self {
            tree: old.tree,
            recipe: old.recipe.into(),
            setting: old.setting,
            outside: old.outside,
            source: old.source,
            root: old.root,
            binaries: old.binaries,
            is_optimised: old.is_optimised,
            borrowed: Default::default(),
            warnings: Default::default(),
            scripted: None,
            generators: Vec::new(),
            script_time: Duration::ZERO,
            time: old.time,
            compilations: old.compilations,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Recipe {
    configure: Option<String>,
    build: String,
    keep_optimisation: bool,
    ignore_warnings: bool,
    mix: Mix,
    git_directory: Option<PathBuf>,
    timeout_seconds: u64,
}

impl From<Recipe> for build::Recipe {
    fn from(old: Recipe) -> Self {
        Self {
            configure: old.configure,
            build: old.build,
            keep_optimisation: old.keep_optimisation,
            ignore_warnings: old.ignore_warnings,
            mix: old.mix,
            git_directory: old.git_directory,
            timeout_seconds: old.timeout_seconds,
            is_plain: false,
            is_lean: false,
            draft: None,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Culprits {
    culprits: Vec<Culprit>,
    warnings: Vec<String>,
    was_cut_short: bool,
}

impl From<Culprits> for culprits::Culprits {
    fn from(Culprits { culprits, warnings, was_cut_short }: Culprits) -> Self {
        Self { culprits: converted(culprits), warnings, was_cut_short }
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
    carried: Option<Carried>,
}

#[derive(Serialize, Deserialize)]
struct Twin {
    build: Build,
    breaks: Vec<String>,
    measurement: Option<Measurement>,
}

impl From<Culprit> for culprits::Culprit {
    fn from(old: Culprit) -> Self {
        let Culprit { tests, origin, hunks, patch, minimal, twin, trials, carried } = old;
        let twin = twin.map(|Twin { build, breaks, measurement }| culprits::Twin {
            build: build.into(),
            breaks,
            measurement,
        });
        Self { tests, origin, hunks, patch, minimal, twin, trials, carried }
    }
}
