//! The record of a built tree.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::footprint::Dependency;
use crate::{Bytes, Digest};

/// What debug information calls the root of a built tree, so that an object is the same in every
/// copy. A debugger that runs in the root finds the sources under it.
pub const DEBUG_ROOT: &str = "/proc/self/cwd";

/// Where a path of the debug information lies in the tree that was built in `root`.
pub fn source_path(root: &Path, recorded: &Path) -> PathBuf {
    root.join(recorded.strip_prefix(DEBUG_ROOT).unwrap_or(recorded))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Build {
    /// The digest of the sources.
    pub tree: Digest,
    pub recipe: Recipe,
    /// The digest of all else that the build depends on: the recipe, the compilers, the
    /// environment, which sources are newer than which, and `outside`.
    pub setting: Digest,
    /// What the build has read outside its tree.
    pub outside: Vec<Dependency>,
    /// Where the sources were copied from.
    pub source: PathBuf,
    /// The built tree. It is valid only in this place.
    pub root: PathBuf,
    /// The executables and shared libraries under `root`.
    pub binaries: Vec<PathBuf>,
    /// Whether the shim has let an optimisation through, other than in what it has borrowed.
    pub is_optimised: bool,
    /// Of a draft: the translation units whose objects were not compiled for it.
    pub borrowed: BTreeSet<String>,
    /// Each line in which a compiler has warned, without the slot's path.
    pub warnings: BTreeSet<String>,
    /// The digest of all that has gone into the programs besides the sources: the compilers' flags
    /// and the generated files. `None` if that is not known, or if a source tells the time.
    pub scripted: Option<Digest>,
    /// Those of the binaries that the build runs to make sources.
    pub generators: Vec<PathBuf>,
    /// The CPU time that a clean run of the build command spends outside the compilers.
    pub script_time: Duration,
    /// About how long the build takes with nothing cached.
    pub time: Duration,
    /// Empty for a variant.
    pub compilations: Vec<Compilation>,
}

/// One run of a compiler, from which a search can tell what another version will cost.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compilation {
    /// CPU time.
    pub time: Duration,
    /// The sources and headers of the project that it has read.
    pub sources: Vec<Bytes>,
    /// The translation units among those.
    pub units: Vec<String>,
    pub compiler: Compiler,
}

/// How a translation unit is compiled, without its own name and that of the output.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Compiler {
    /// The program and its flags. A mark stands for the path of the slot.
    pub words: Vec<Bytes>,
}

/// The translation units that are compiled otherwise than the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mix {
    /// These keep their optimisation.
    pub optimised: BTreeSet<String>,
    /// These are compiled as another build has done it.
    pub borrowed: BTreeMap<String, Compiler>,
}

impl crate::Private for Mix {}

/// Makes a build compile only the code that some tests run. It borrows the other objects from a
/// build with the project's own flags, the lender.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Draft {
    /// The root of that build.
    pub lender: PathBuf,
    /// The translation units that the tests enter. These are never borrowed.
    pub entered: BTreeSet<String>,
    /// The lender's programs and libraries that the tests do not load.
    pub unused: BTreeSet<PathBuf>,
    /// Whether it also borrows what was made from other sources, the unused programs included. Its
    /// verdicts then only say where to look.
    pub may_be_stale: bool,
}

impl crate::Private for Draft {}

impl Build {
    /// Of the build command, with nothing cached.
    pub fn cpu_time(&self) -> Duration {
        self.script_time + self.compilations.iter().map(|it| it.time).sum::<Duration>()
    }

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
    /// Drop `-Werror`, for a project that does not build with it.
    pub ignore_warnings: bool,
    pub mix: Mix,
    /// Only in a build of formats 1 and 2: the git directory that all copies shared.
    pub git_directory: Option<PathBuf>,
    /// For each command.
    pub timeout_seconds: u64,
    /// Always from clean, with no watch and no cache; and with no shim, unless flags must change.
    pub is_plain: bool,
    /// Optimised code gets only its lines for debug information, unless the project asks for more.
    pub is_lean: bool,
    pub draft: Option<Draft>,
}

impl Recipe {
    pub fn needs_shim(&self) -> bool {
        !self.is_plain
            || !self.keep_optimisation
            || self.ignore_warnings
            || self.mix != Mix::default()
    }

    /// Whether the two differ at most in which units their drafts borrow.
    pub fn has_flags_of(&self, other: &Recipe) -> bool {
        self.draft.is_some() == other.draft.is_some()
            && *self == Recipe { draft: self.draft.clone(), ..other.clone() }
    }

    pub fn may_be_stale(&self) -> bool {
        self.draft.as_ref().is_some_and(|it| it.may_be_stale)
    }

    /// The options of `whybroke-build` that follow it, but borrow nothing.
    pub fn arguments(&self) -> Vec<OsString> {
        let options: [(&str, Option<OsString>); 3] = [
            ("--build=", Some((&self.build).into())),
            ("--configure=", self.configure.as_ref().map(Into::into)),
            ("--build-timeout=", Some(self.timeout_seconds.to_string().into())),
        ];
        let options = options
            .into_iter()
            .filter_map(|(flag, value)| Some(OsString::from_iter([flag.into(), value?])));
        options
            .chain(self.keep_optimisation.then(|| "--keep-optimisation".into()))
            .chain(self.ignore_warnings.then(|| "--ignore-warnings".into()))
            .chain(self.is_plain.then(|| "--plain".into()))
            .chain(self.is_lean.then(|| "--lean".into()))
            .chain(self.mix.optimised.iter().map(|it| format!("--optimise={it}").into()))
            .collect()
    }
}
