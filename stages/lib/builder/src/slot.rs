//! A fixed place where versions are built, so that the next one costs an incremental build.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use whybroke_cache::Cache;
use whybroke_footprint::Turn;
use whybroke_schemas::build::{Build, Compilation, Recipe};
use whybroke_schemas::footprint::Access;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::{Artifact, Bytes, Digest};
use whybroke_sources::{OWN_FOLDER_MARK, Tree, remove};

use crate::attempt::{Attempt, State};
use crate::commands::{Commands, Failure};
use crate::compilers::{Compilers, Variables, toolchain};
use crate::copy;
use crate::ledger::Invocation;
use crate::listing::Listing;

pub struct Slot {
    folder: PathBuf,
    /// Where objects are kept.
    cache: PathBuf,
    /// Held so that no other process builds here.
    _lock: File,
}

#[derive(Clone, Copy)]
pub struct Order<'o> {
    pub tree: &'o Tree,
    pub recipe: &'o Recipe,
    pub start: Start,
    /// For a variant, the setting of the build that it varies.
    pub setting: Option<Digest>,
    pub deadline: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
pub enum Start {
    /// From what the slot and the cache hold, where that is known to give the same.
    Warm,
    /// From an empty folder, and with both of the user's commands. Only objects are used again.
    Clean,
}

impl Slot {
    /// With no `cache`, the slot keeps its objects to itself.
    pub fn open(folder: &Path, cache: Option<&Path>) -> Result<Slot> {
        let context = || format!("cannot use {} for builds", folder.display());
        fs::create_dir_all(folder).with_context(context)?;
        let mark = folder.join(OWN_FOLDER_MARK);
        ensure!(
            mark.exists() || folder.read_dir()?.next().is_none(),
            "{} holds files that are not whybroke's; name a new folder for the slot",
            folder.display()
        );
        let lock = File::create(mark).with_context(context)?;
        lock.lock().with_context(context)?;
        let folder = folder.canonicalize()?;
        Ok(Slot { cache: std::path::absolute(cache.unwrap_or(&folder))?, folder, _lock: lock })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn root(&self) -> PathBuf {
        self.folder.join("tree")
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join("build.log")
    }

    pub fn build(&self, order: &Order) -> Result<Result<Build, Failure>> {
        let (Order { tree, recipe, deadline, .. }, root) = (*order, self.root());
        let _turn = Turn::take(&root, true)?;
        let shim = Digest::of_file(&whybroke_process::sibling("whybroke-shim")?)?;
        let variables = Variables::of(tree)?;
        let tools = Digest::of_value(&(toolchain(&variables), shim));
        let Recipe { configure, build, keep_optimisation, ignore_warnings, mix, .. } = recipe;
        let method = Digest::of_value(&(
            configure,
            build,
            keep_optimisation,
            ignore_warnings,
            mix,
            tools,
            &variables,
        ));
        let compilers = Compilers::install(&self.folder, recipe, &self.cache, tools, &variables)?;
        let attempt = Attempt {
            commands: Commands { slot: self, recipe, compilers, deadline },
            order,
            sources: Listing::of(tree),
            cache: Cache::for_program(&self.cache, Digest::of_value(&(tools, &variables))),
            method: Digest::of_value(&(self.folder.as_os_str(), method)),
        };

        let file = self.folder.join("state");
        let earlier = State::read(&file).ok().filter(|it| it.method == attempt.method);
        remove(&file)?;
        let (state, failure) = attempt.make(earlier)?;
        // A compiler that was killed may have left half an object.
        if failure.as_ref().is_none_or(|failure| matches!(failure.end, End::Exited(_))) {
            state.write(&file, &[])?;
        }
        if let Some(failure) = failure {
            return Ok(Err(failure));
        }
        let invocations = || state.ledger.invocations.values();
        let compilation = |own: &Invocation| {
            let sources =
                own.paths(Access::Read).filter(|it| state.sources.files.contains_key(*it));
            Compilation {
                time: own.time,
                units: own.units.clone(),
                compiler: own.compiler.clone(),
                sources: sources.map(|it| Bytes(it.as_encoded_bytes().to_vec())).collect(),
            }
        };
        Ok(Ok(Build {
            tree: tree.digest(),
            recipe: recipe.clone(),
            setting: order.setting.unwrap_or_else(|| {
                let tests = state
                    .sources
                    .tests_seen(state.ledger.is_complete().then(|| state.ledger.touches()));
                Digest::of_value(&(method, state.sources.order(), &state.outside, tests))
            }),
            outside: state.outside.iter().cloned().collect(),
            source: tree.root.clone(),
            binaries: copy::binaries(&root),
            root,
            is_optimised: invocations().any(|it| it.is_optimised),
            time: state.time,
            compilations: invocations()
                .filter(|_| order.setting.is_none())
                .map(compilation)
                .collect(),
        }))
    }
}
