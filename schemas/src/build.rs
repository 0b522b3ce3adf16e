//! The record of a built tree.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Digest;
use crate::footprint::Dependency;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Build {
    /// The digest of the sources.
    pub tree: Digest,
    pub recipe: Recipe,
    /// The digest of all else that the build depends on: the recipe, the compilers, the environment
    /// and `outside`.
    pub setting: Digest,
    /// What the build has read outside its tree.
    pub outside: Vec<Dependency>,
    /// Where the sources were copied from.
    pub source: PathBuf,
    /// The built tree. It is valid only in this place.
    pub root: PathBuf,
    /// The executables and shared libraries under `root`.
    pub binaries: Vec<PathBuf>,
}

impl Build {
    /// The same wherever these sources are built in this way.
    pub fn identity(&self) -> Digest {
        Digest::of_parts([self.tree.0, self.setting.0])
    }
}

/// How to build a version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recipe {
    pub configure: Option<String>,
    pub build: String,
    /// Keep the project's optimisation level in place of `-O0`.
    pub keep_optimisation: bool,
    /// A git directory of our own, for builds that run `git describe` and the like.
    pub git_directory: Option<PathBuf>,
    /// For each command.
    pub timeout_seconds: u64,
}
