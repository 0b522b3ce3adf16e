//! Runs the configure command in a clean copy, or brings back what it wrote for the same inputs.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use walkdir::WalkDir;
use whybroke_cache::Cache;
use whybroke_schemas::Digest;
use whybroke_schemas::footprint::{Access, Touch};

use crate::commands::{Commands, Failure};
use crate::listing::Listing;
use crate::memo::{Effect, Memo};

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
        may_recall: bool,
    ) -> Result<Result<Configured, Failure>> {
        let Some(script) = &self.recipe.configure else {
            return Ok(Ok(Configured { is_complete: true, ..Configured::default() }));
        };
        let (root, start) = (&self.root, Instant::now());
        let command = Digest::of_value(&(
            "configure",
            script,
            sources.links(),
            whybroke_process::environment(),
        ));
        let memo = Memo { cache, slot: self.slot.folder(), command, is_opaque: false };
        let state = |touch: &Touch| match touch.is_around() {
            true => whybroke_cache::state(root, touch),
            false => Digest::of_value(&sources.find(touch)),
        };
        if may_recall && let Some((inputs, effect)) = memo.recall(state) {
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
        let (footprint, time) = (observed.footprint, start.elapsed());
        let (written, inputs): (Vec<_>, Vec<_>) =
            footprint.touches.into_iter().partition(|it| it.access == Access::Write);
        let inputs = whybroke_cache::by_library(inputs);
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
                memo.keep(inputs.clone(), state, effect);
            }
        }
        Ok(Ok(Configured { inputs, is_complete: footprint.is_complete, time, was_recalled: false }))
    }
}
