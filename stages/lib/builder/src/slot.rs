//! A fixed place where versions are built, so that the next one costs an incremental build.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use whybroke_cache::Cache;
use whybroke_footprint::{Places, Snapshot, Turn};
use whybroke_schemas::build::{Build, Compilation, Recipe};
use whybroke_schemas::footprint::{Access, Dependency, Room};
use whybroke_schemas::outcomes::End;
use whybroke_schemas::{Artifact, Bytes, Digest};
use whybroke_sources::{OWN_FOLDER_MARK, Tree, remove};

use crate::attempt::{Attempt, State};
use crate::commands::{Commands, Failure};
use crate::compilers::{Compilers, Variables, toolchain};
use crate::ledger::Invocation;
use crate::listing::Listing;
use crate::portability::without_slot;
use crate::{copy, turns};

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
    /// The most CPU time for each process of the build command that is no compiler.
    pub script_limit: Option<Duration>,
    /// Whether the project is known to build at `-O0`, so that an error there is the sources' own.
    pub builds_lowered: bool,
}

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
pub enum Start {
    /// From what the slot and the cache hold, where that is known to give the same.
    Warm,
    /// From an empty folder. Only objects are used again, and for a variant what configuring wrote.
    Clean,
}

/// What became of an order.
pub struct Built {
    pub result: Result<Build, Failure>,
    /// What the result depends on besides the order. `None` unless the watch has accounted for it all.
    pub outside: Option<Vec<Dependency>>,
}

/// Names the sources that a slot holds, built.
const CONTENT: &str = "content";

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

    /// The digest of the sources that stand built in the slot with this folder.
    pub fn content(folder: &Path) -> Option<Digest> {
        fs::read(folder.join(CONTENT)).ok()?.try_into().ok().map(Digest)
    }

    pub fn root(&self, tree: &Tree) -> PathBuf {
        tree.surroundings.root_below(&Places::of_slot(&self.folder).top())
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join("build.log")
    }

    /// Builds run side by side until one meets what another has written outside its slot.
    pub fn build(&self, order: &Order) -> Result<Built> {
        let places = Places::of_slot(&self.folder);
        let is_watched = !order.recipe.is_plain && whybroke_footprint::can_watch();
        let mut room = if is_watched { Room::Copy } else { Room::AllCopies };
        loop {
            let _turn = Turn::in_slot(&places, room)?;
            remove(&self.folder.join(CONTENT))?;
            let built = self.build_in_turn(order, is_watched)?;
            match &built.result {
                Err(failure) if failure.has_clashed => room = Room::AllCopies,
                Err(_) => return Ok(built),
                Ok(build) => {
                    if order.recipe.is_plain {
                        fs::write(places.plain_mark(), "")?;
                    }
                    Snapshot::of(&places).take()?;
                    turns::remember(&places, order)?;
                    fs::write(self.folder.join(CONTENT), build.tree.0)?;
                    return Ok(built);
                }
            }
        }
    }

    fn build_in_turn(&self, order: &Order, is_watched: bool) -> Result<Built> {
        let (Order { tree, recipe, deadline, .. }, root) = (*order, self.root(order.tree));
        let shim = whybroke_cache::program_digest(&whybroke_process::sibling("whybroke-shim")?)?;
        let variables = Variables::of(tree)?;
        let tools = Digest::of_value(&(toolchain(&variables), shim));
        let Recipe { configure, build, keep_optimisation, ignore_warnings, mix, .. } = recipe;
        // More entered units only outdate some objects.
        let draft = recipe.draft.as_ref().map(|it| (&it.lender, &it.unused, it.may_be_stale));
        let method = Digest::of_value(&(
            (configure, build, keep_optimisation, ignore_warnings, mix),
            (recipe.is_plain, recipe.is_lean, draft),
            (tools, whybroke_process::lasting_environment(), &variables),
        ));
        let install =
            || Compilers::install((&self.folder, &root), order, &self.cache, tools, &variables);
        let compilers = recipe.needs_shim().then(install).transpose()?;
        let attempt = Attempt {
            commands: Commands {
                slot: self,
                recipe,
                root: root.clone(),
                compilers,
                is_watched,
                deadline,
                script_limit: order.script_limit,
            },
            order,
            sources: match recipe.may_be_stale() {
                true => Listing::of(tree).of_one_age(),
                false => Listing::of(tree),
            },
            cache: Cache::for_program(&self.cache, Digest::of_value(&(tools, &variables))),
            method: Digest::of_value(&(root.as_os_str(), tree.surroundings.rest(), method)),
        };

        let file = State::file(&self.folder);
        // With no watch, nothing says that what a build has read is still the same.
        let earlier =
            State::read(&file).ok().filter(|it| is_watched && it.method == attempt.method);
        remove(&file)?;
        if !is_watched {
            turns::note_build(&self.folder)?;
        }
        let (state, failure) = attempt.make(earlier)?;
        // A compiler that was killed may have left half an object.
        if failure.as_ref().is_none_or(|failure| matches!(failure.end, End::Exited(_))) {
            state.write(&file, &[])?;
        }
        let outside = state.is_accounted.then(|| Vec::from_iter(state.outside.iter().cloned()));
        if let Some(failure) = failure {
            return Ok(Built { result: Err(failure), outside });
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
        let (borrowed, binaries) = (state.ledger.borrowed(), copy::binaries(&root));
        let generates = state.ledger.generates_sources();
        let is_generator =
            |it: &&PathBuf| generates && state.ledger.executed.contains(it.as_os_str());
        let build = Build {
            tree: tree.digest(),
            recipe: recipe.clone(),
            setting: order.setting.unwrap_or_else(|| {
                let tests = state
                    .sources
                    .tests_seen(state.ledger.is_complete().then(|| state.ledger.touches()));
                // What no watch has followed may come out otherwise in each build.
                let time = (!state.is_accounted).then_some(state.start);
                let around = (&state.outside, &state.session);
                Digest::of_value(&(method, state.sources.order(), around, tests, time, &borrowed))
            }),
            outside: state.outside.iter().cloned().collect(),
            source: tree.root.clone(),
            warnings: invocations().flat_map(|it| it.warnings.clone()).collect(),
            scripted: order
                .setting
                .is_none()
                .then(|| self.scripted(&state, &root, &binaries))
                .flatten(),
            generators: Vec::from_iter(binaries.iter().filter(is_generator).cloned()),
            script_time: state.script_time,
            binaries,
            root,
            is_optimised: invocations().any(|it| it.is_optimised),
            borrowed,
            time: state.time,
            compilations: invocations()
                .filter(|_| order.setting.is_none())
                .map(compilation)
                .collect(),
        };
        Ok(Built { result: Ok(build), outside })
    }

    /// See [`Build::scripted`].
    fn scripted(&self, state: &State, root: &Path, binaries: &[PathBuf]) -> Option<Digest> {
        let (ledger, all) = (&state.ledger, || state.ledger.invocations.values());
        let compiled = BTreeSet::from_iter(all().flat_map(|it| it.paths(Access::Write)));
        let is_compiled = |path: &OsStr| compiled.contains(path) && !ledger.is_scripted(path);
        let is_known = state.is_accounted
            && !all().any(|it| it.tells_time)
            && binaries.iter().all(|it| is_compiled(it.as_os_str()));
        let mut read = BTreeSet::from_iter(all().flat_map(|it| it.paths(Access::Read)));
        // An archive differs whenever one of its objects does.
        read.retain(|it| {
            !state.sources.files.contains_key(*it)
                && !is_compiled(it)
                && Path::new(it).extension().is_none_or(|it| it != "a")
        });
        let content =
            |path| Some(Digest::of(&without_slot(&fs::read(root.join(path)).ok()?, &self.folder)));
        let flags = BTreeSet::from_iter(all().flat_map(|it| &it.compiler.words));
        is_known.then(|| Digest::of_value(&(flags, Vec::from_iter(read.into_iter().map(content)))))
    }
}
