//! Runs the configure command in a clean copy, or brings back what it wrote for the same inputs.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use walkdir::WalkDir;
use whybroke_cache::Cache;
use whybroke_footprint::Places;
use whybroke_schemas::footprint::{Access, Footprint, Touch};
use whybroke_schemas::{Artifact, Digest};

use crate::attempt::State;
use crate::commands::{Commands, Failure, overlook_git};
use crate::copy;
use crate::listing::Listing;
use crate::memo::{self, Effect, Memo};

/// What may stand for a run of the command.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Recall {
    Nothing,
    /// What it has written for the same inputs.
    SameInputs,
    /// For a draft with stale objects: also what it has written for the lender.
    Lenders,
}

#[derive(Default)]
pub(crate) struct Configured {
    pub inputs: Vec<Touch>,
    /// Whether those are all.
    pub is_complete: bool,
    /// When it really ran.
    pub time: Duration,
    pub was_recalled: bool,
}

impl Commands<'_> {
    pub(crate) fn configure(
        &self,
        sources: &Listing,
        cache: &Cache,
        recall: Recall,
    ) -> Result<Result<Configured, Failure>> {
        let Some(script) = &self.recipe.configure else {
            return Ok(Ok(Configured { is_complete: true, ..Configured::default() }));
        };
        let (root, start) = (&self.root, Instant::now());
        let command = (script, sources.links(), whybroke_process::environment());
        let name = Digest::of_value(&("configure", script));
        // Drafts have entries of their own, whose inputs leave out what git has read.
        let memo = |is_for_drafts: bool| Memo {
            cache,
            slot: self.slot.folder(),
            command: Digest::of_value(&("configure", is_for_drafts, command)),
            is_opaque: false,
            lenders: &[],
            name: (self.recipe.is_lean && !is_for_drafts).then_some(name),
        };
        let state = |touch: &Touch| match touch.is_around() {
            true => whybroke_cache::state(root, touch),
            false => Digest::of_value(&sources.find(touch)),
        };
        let (draft, shared) = (self.recipe.draft.as_ref(), || memo(false).recall(state));
        let recalled = || match draft {
            Some(_) => shared().or_else(|| memo(true).recall(state)),
            None => shared(),
        };
        if let Some(draft) = draft.filter(|_| recall == Recall::Lenders)
            && let Some(configured) = self.configure_like(&draft.lender, name, sources, cache)?
        {
            return Ok(Ok(configured));
        }
        if recall != Recall::Nothing
            && let Some((inputs, effect)) = recalled()
        {
            effect.restore(root)?;
            return Ok(Ok(Configured {
                inputs,
                is_complete: true,
                time: effect.time,
                was_recalled: true,
            }));
        }

        let (observed, failure) = self.execute(script, true)?;
        if let Some(failure) = failure {
            return Ok(Err(failure));
        }
        let (mut footprint, time) = (observed.footprint, start.elapsed());
        let inputs_of = |footprint: &Footprint| {
            let read = footprint.touches.iter().filter(|it| it.access != Access::Write);
            whybroke_cache::by_library(read.cloned().collect())
        };
        let inputs = inputs_of(&footprint);
        overlook_git(&mut footprint);
        let written =
            Vec::from_iter(footprint.touches.iter().filter(|it| it.access == Access::Write));
        let is_given = |it: &Path| {
            sources.files.contains_key(it.as_os_str())
                || sources.folders.contains_key(it.as_os_str())
        };
        let is_lent = |git: &Path| {
            git.parent().and_then(|it| it.strip_prefix(root).ok()).is_some_and(is_given)
        };
        if footprint.is_complete
            && !footprint.is_volatile
            && !written.iter().any(|it| is_given(it.path()))
        {
            let entries = WalkDir::new(root).min_depth(1).into_iter();
            let entries = entries
                .filter_entry(|it| it.file_name() != ".git" || !is_lent(it.path()))
                .flatten();
            let paths =
                entries.filter_map(|it| Some(it.path().strip_prefix(root).ok()?.to_owned()));
            let made: Vec<PathBuf> = paths.filter(|it| !is_given(it)).collect();
            let effect = Effect::new(Default::default(), Default::default(), time);
            if let Some(effect) = effect.with_files(root, made.iter().map(AsRef::as_ref)) {
                let fewer = inputs_of(&footprint);
                if fewer != inputs {
                    memo(true).keep(fewer, state, effect.clone());
                }
                memo(draft.is_some()).keep(inputs.clone(), state, effect);
            }
        }
        Ok(Ok(Configured { inputs, is_complete: footprint.is_complete, time, was_recalled: false }))
    }

    /// Takes what the command wrote for the lender. The sources that differ from the lender's become
    /// newer than that, so a build that can configure itself again does.
    fn configure_like(
        &self,
        lender: &Path,
        name: Digest,
        sources: &Listing,
        cache: &Cache,
    ) -> Result<Option<Configured>> {
        let (own, lenders) = (self.slot.folder(), Places::of_root(lender).slot);
        let effect = memo::latest(cache, name, &lenders, own);
        let Some((mut effect, theirs)) = effect.zip(State::read(&State::file(&lenders)).ok())
        else {
            return Ok(None);
        };
        effect.retain(|it| !sources.files.contains_key(it.as_os_str()));
        effect.restore(&self.root)?;
        for path in sources.files.keys().filter(|it| !sources.has_same(&theirs.sources, it)) {
            copy::set_time(&self.root.join(path), SystemTime::now())?;
        }
        let (inputs, time) = (Vec::new(), effect.time);
        Ok(Some(Configured { inputs, is_complete: true, time, was_recalled: true }))
    }
}
