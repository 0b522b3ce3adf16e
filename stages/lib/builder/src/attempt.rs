//! Brings a slot from one version to the next: incrementally where the ledger allows, else clean.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use whybroke_cache::Cache;
use whybroke_process::Session;
use whybroke_schemas::footprint::{Access, Dependency, Touch};
use whybroke_schemas::outcomes::End;
use whybroke_schemas::{Digest, Private};
use whybroke_sources::{OWN_FOLDER_MARK, remove};

use crate::commands::{Commands, Failure};
use crate::configuring::Recall;
use crate::copy::{self, Stamps};
use crate::ledger::{Ledger, Observed};
use crate::listing::Listing;
use crate::{Order, Start};

/// What a clean build leaves in the slot's folder. A build may have written beside its tree.
const LASTING: &[&str] = &[
    OWN_FOLDER_MARK,
    "bin",
    "source",
    "locks",
    "build.log",
    crate::turns::FOLDER,
    whybroke_cache::RESULTS,
];

/// What the slot holds. It is absent while the slot changes, so an interrupted build starts afresh.
#[derive(Serialize, Deserialize)]
pub(crate) struct State {
    /// Covers the root's path, the rest of the repository, the recipe, the compilers and the lasting environment.
    pub method: Digest,
    /// In which the last command ran.
    pub session: Session,
    /// What the builds here have read outside the tree and around it.
    pub outside: BTreeSet<Dependency>,
    /// Of the git directories that the tree was given.
    git: Digest,
    pub sources: Listing,
    /// Of the sources, after the last build.
    stamps: Stamps,
    pub ledger: Ledger,
    /// When the last clean build began, and what it would have cost with nothing cached.
    pub start: SystemTime,
    pub time: Duration,
    pub script_time: Duration,
    is_built: bool,
    /// Whether the watch has followed all that the builds did.
    pub is_accounted: bool,
    /// Whether each build must be clean, since it rewrites a source or omits too much.
    is_erratic: bool,
}

impl Private for State {}

impl State {
    pub(crate) fn file(slot: &Path) -> PathBuf {
        slot.join("state")
    }
}

pub(crate) struct Attempt<'a> {
    pub commands: Commands<'a>,
    pub order: &'a Order<'a>,
    pub sources: Listing,
    pub cache: Cache,
    pub method: Digest,
}

impl Attempt<'_> {
    /// Takes the cheapest way that gives what a clean build would.
    pub(crate) fn make(&self, earlier: Option<State>) -> Result<(State, Option<Failure>)> {
        let (root, is_warm) = (&self.commands.root, self.order.start == Start::Warm);
        // A version of the user's that does not build ends the analysis, so no doubt may remain.
        let is_doubtful = |failure: &Option<Failure>| {
            self.order.setting.is_none()
                && failure.as_ref().is_some_and(|it| matches!(it.end, End::Exited(_)))
        };
        let mut is_erratic = earlier.as_ref().is_some_and(|it| it.is_erratic);
        let mut earlier =
            earlier.filter(|it| is_warm && copy::changed(root, &it.stamps).next().is_none());
        earlier.iter_mut().try_for_each(|it| self.update_surroundings(it))?;
        if self.order.recipe.may_be_stale() {
            return self.hurry(earlier.filter(|it| it.is_built));
        }
        earlier.take_if(|it| !whybroke_cache::hold(root, &it.outside) || !self.suits_session(it));
        if let Some(state) = earlier.take_if(|it| self.will_do(it) && it.sources == self.sources) {
            return Ok((state, None));
        }
        // Who has read git's index may have asked which files are edited.
        earlier.take_if(|it| it.outside.iter().any(|it| it.touch.path().ends_with(".git/index")));
        if let Some(mut state) = earlier
            .take_if(|it| self.will_do(it) && !is_erratic && self.has_only_unread_changes(it))
        {
            copy::update(root, &state.sources, &self.sources, self.order.tree, state.start)?;
            return self.take_sources(&mut state).map(|()| (state, None));
        }
        remove(&self.commands.slot.log())?;
        if let Some(mut state) =
            earlier.filter(|it| !is_erratic && it.ledger.allows(&it.sources, &self.sources))
        {
            let failure = self.incremental(&mut state)?;
            is_erratic = state.is_erratic || failure.is_none() && !state.ledger.is_settled();
            if !is_erratic && !is_doubtful(&failure) {
                return Ok((state, failure));
            }
        }
        // A user's version is built from clean to see what differs by itself, also in configuring.
        let may_recall = is_warm || self.order.setting.is_some();
        let (mut state, mut failure, was_recalled) =
            self.clean(if may_recall { Recall::SameInputs } else { Recall::Nothing })?;
        if was_recalled && is_doubtful(&failure) {
            (state, failure, _) = self.clean(Recall::Nothing)?;
        }
        state.is_erratic |= is_erratic;
        Ok((state, failure))
    }

    /// Trusts the build files, as one does after a checkout by hand, and starts over if that fails.
    fn hurry(&self, earlier: Option<State>) -> Result<(State, Option<Failure>)> {
        remove(&self.commands.slot.log())?;
        let (state, failure, may_start_over) = match earlier {
            Some(state) if self.will_do(&state) && state.sources == self.sources => {
                (state, None, false)
            }
            Some(mut state) => {
                state.start = SystemTime::now();
                let failure = self.incremental(&mut state)?;
                (state, failure, true)
            }
            None => self.clean(Recall::Lenders)?,
        };
        // A symbol may be missing because its file is new to what the configure command wrote.
        let is_doubtful = match &failure {
            Some(failure) => matches!(failure.end, End::Exited(_)),
            None => self.order.recipe.configure.is_some() && state.ledger.has_traps(),
        };
        if may_start_over && is_doubtful {
            return self.clean(Recall::SameInputs).map(|(state, failure, _)| (state, failure));
        }
        Ok((state, failure))
    }

    /// Those that a draft must not borrow.
    fn entered(&self) -> &BTreeSet<String> {
        static NONE: BTreeSet<String> = BTreeSet::new();
        self.order.recipe.draft.as_ref().map_or(&NONE, |it| &it.entered)
    }

    /// Whether the slot holds its sources built as this order wants.
    fn will_do(&self, state: &State) -> bool {
        state.is_built && state.ledger.borrowed().is_disjoint(self.entered())
    }

    /// Whether each variable of a login or a job that the builds may have asked for is still the same.
    fn suits_session(&self, state: &State) -> bool {
        let (root, recipe, now) = (&self.commands.root, self.order.recipe, Session::current());
        let commands = format!("{:?}", (&recipe.configure, &recipe.build));
        let named = |session: &Session| {
            let touches = state.ledger.touches().chain(state.outside.iter().map(|it| &it.touch));
            let read = touches.filter(|it| it.access == Access::Read).map(|it| it.path().into());
            let made =
                copy::files(root).filter(|it| !state.sources.files.contains_key(it.as_os_str()));
            session.named_in(commands.as_bytes(), read.chain(made).map(|it| root.join(it)))
        };
        state.session == now || state.is_accounted && named(&state.session) == named(&now)
    }

    /// Whether only test files differ, and the build has looked at none that does.
    fn has_only_unread_changes(&self, state: &State) -> bool {
        let (old, new) = (&state.sources, &self.sources);
        old.without_tests() == new.without_tests()
            && state.ledger.allows(old, new)
            && state
                .ledger
                .touches()
                .all(|it| old.find(it) == new.find(it) && old.has_same(new, it.path().as_os_str()))
    }

    fn incremental(&self, state: &mut State) -> Result<Option<Failure>> {
        let root = &self.commands.root;
        copy::update(root, &state.sources, &self.sources, self.order.tree, state.start)?;
        let is_source = |path: &OsStr| self.sources.files.contains_key(path);
        let before =
            copy::stamps(root, state.ledger.files_read().into_iter().filter(|it| !is_source(it)));
        for outdated in state.ledger.outdate(&state.sources, &self.sources, self.entered()) {
            // A folder that a compiler has made may hold the work of others.
            let written = outdated.paths(Access::Write).map(|it| root.join(it));
            written.filter(|it| !it.is_dir()).try_for_each(|it| remove(&it))?;
            // A wrapper such as libtool gives Make another file than the compiler's output.
            for unit in
                outdated.paths(Access::Read).filter(|it| is_source(it) && is_translation_unit(it))
            {
                copy::set_time(&root.join(unit), SystemTime::now())?;
            }
        }
        self.take_sources(state)?;
        let (observed, failure) = self.commands.execute(&self.order.recipe.build, false)?;
        let changed = copy::changed(root, &before).cloned().collect();
        self.record(state, observed, Some(&changed));
        Ok(failure)
    }

    /// Also returns whether the configure command was spared.
    fn clean(&self, recall: Recall) -> Result<(State, Option<Failure>, bool)> {
        let (slot, root) = (self.commands.slot, &self.commands.root);
        for entry in slot
            .folder()
            .read_dir()?
            .flatten()
            .filter(|it| !LASTING.iter().any(|own| it.file_name() == *own))
        {
            remove(&entry.path())?;
        }
        self.order.tree.surroundings.copy_rest(root)?;
        // By the file system's own clock, which on a cluster is not ours.
        let start = fs::metadata(slot.folder())?.modified()?;
        copy::update(root, &Listing::default(), &self.sources, self.order.tree, start)?;
        let mut state = State {
            method: self.method,
            session: Session::current(),
            outside: BTreeSet::new(),
            git: Digest::default(),
            sources: Listing::default(),
            stamps: Stamps::new(),
            ledger: Ledger::default(),
            start,
            time: Duration::ZERO,
            script_time: Duration::ZERO,
            is_built: false,
            is_accounted: false,
            is_erratic: false,
        };
        self.update_surroundings(&mut state)?;
        self.take_sources(&mut state)?;
        let configured = match self.commands.configure(&self.sources, &self.cache, recall)? {
            Ok(configured) => configured,
            Err(failure) => {
                state.ledger.give_up();
                return Ok((state, Some(failure), false));
            }
        };
        state.is_accounted = true;
        let began = Instant::now();
        let (mut observed, failure) = self.commands.execute(&self.order.recipe.build, false)?;
        let spared = observed.invocations.iter().map(|it| it.spared);
        state.time = configured.time + began.elapsed() + spared.sum();
        let compiling = observed.invocations.iter().map(|it| it.cpu_time).sum();
        state.script_time = observed.footprint.cpu_time.saturating_sub(compiling);
        observed.footprint.touches.extend(configured.inputs);
        observed.footprint.is_complete &= configured.is_complete;
        self.record(&mut state, observed, None);
        Ok((state, failure, configured.was_recalled))
    }

    fn record(&self, state: &mut State, observed: Observed, changed: Option<&BTreeSet<OsString>>) {
        let root = &self.commands.root;
        let all = observed
            .invocations
            .iter()
            .flat_map(|it| &it.touches)
            .chain(&observed.footprint.touches);
        let outside: BTreeSet<&Touch> =
            all.filter(|it| it.is_outside() || it.is_around()).collect();
        state.outside.extend(whybroke_cache::dependencies(root, outside.into_iter().cloned()));
        state.session = Session::current();
        state.is_built = observed.has_succeeded;
        state.is_accounted &= observed.is_complete()
            && (observed.has_succeeded || !observed.footprint.was_interrupted);
        state.ledger.add(observed, changed, |it| root.join(it).exists());
        state.is_erratic |= copy::changed(root, &state.stamps).next().is_some();
        state.stamps = self.stamps();
    }

    fn stamps(&self) -> Stamps {
        copy::stamps(&self.commands.root, self.sources.files.keys().map(AsRef::as_ref))
    }

    /// Once the copy holds the new sources.
    fn take_sources(&self, state: &mut State) -> Result<()> {
        (state.sources, state.stamps) = (self.sources.clone(), self.stamps());
        self.order.tree.surroundings.refresh_indexes(&self.commands.root)
    }

    fn update_surroundings(&self, state: &mut State) -> Result<()> {
        let (surroundings, root) = (&self.order.tree.surroundings, &self.commands.root);
        let git = surroundings.git_digest();
        if std::mem::replace(&mut state.git, git) != git {
            surroundings.copy_git(root)?;
            if state.sources == self.sources {
                surroundings.refresh_indexes(root)?;
            }
        }
        surroundings.link_neighbours(root)
    }
}

fn is_translation_unit(path: &OsStr) -> bool {
    matches!(
        whybroke_syntax::classify(Path::new(path)),
        Some((_, whybroke_syntax::FileRole::TranslationUnit))
    )
}
