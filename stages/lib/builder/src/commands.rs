//! Runs one of the user's commands in a slot, and watches it.

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use whybroke_footprint::{Places, Purpose};
use whybroke_schemas::Artifact;
use whybroke_schemas::build::Recipe;
use whybroke_schemas::footprint::{Access, Footprint, Touch};
use whybroke_schemas::outcomes::End;

use crate::compilers::Compilers;
use crate::ledger::{Invocation, Observed};
use crate::{Slot, compiling};

/// A command of the user's that did not succeed.
pub struct Failure {
    pub command: String,
    pub end: End,
    /// With its secrets masked.
    pub output: Vec<u8>,
    /// Whether it was only stopped because it met another version's build.
    pub(crate) has_clashed: bool,
}

pub(crate) struct Commands<'c> {
    pub slot: &'c Slot,
    pub recipe: &'c Recipe,
    pub root: PathBuf,
    /// `None` for a build with no shim.
    pub compilers: Option<Compilers>,
    pub is_watched: bool,
    pub deadline: Option<Instant>,
    pub script_limit: Option<Duration>,
}

impl Commands<'_> {
    pub(crate) fn execute(
        &self,
        script: &str,
        configuring: bool,
    ) -> Result<(Observed, Option<Failure>)> {
        let Commands { slot, recipe, root, compilers, is_watched, deadline, script_limit } = self;
        let records = compiling::invocations(slot.folder());
        whybroke_sources::remove(&records)?;
        // The shim lifts the limit for compilers.
        let seconds =
            script_limit.filter(|_| !configuring && compilers.is_some()).map(|it| it.as_secs());
        let limiting =
            seconds.map_or(String::new(), |it| format!("ulimit -S -t {it} 2>/dev/null; "));
        let mut command =
            whybroke_process::shell(format!("{limiting}exec 2>&1; {script}").as_bytes(), root)?;
        compilers.iter().try_for_each(|it| it.apply(&mut command, configuring))?;
        command
            .envs(std::env::var_os(whybroke_process::JOBSERVER).map(|flags| ("MAKEFLAGS", flags)));
        let left =
            deadline.map_or(Duration::MAX, |it| it.saturating_duration_since(Instant::now()));
        let limit = Duration::from_secs(recipe.timeout_seconds).min(left);
        let (finished, mut footprint) = whybroke_process::run_with_footprint(
            &mut command,
            limit,
            is_watched.then_some(Purpose::Build),
        )?;
        // A command that only walks through a git directory learns nothing of the commit.
        footprint
            .touches
            .retain(|it| it.access == Access::Read || it.path().iter().all(|it| it != ".git"));
        whybroke_secrets::notice_reads(&footprint.touches);
        if recipe.draft.is_some() {
            overlook_git(&mut footprint);
        }

        if !configuring || finished.end != End::Exited(0) {
            whybroke_cli::Work::BUILD.count();
        }
        let output = whybroke_secrets::mask([finished.stdout, finished.stderr].concat());
        let has_succeeded = finished.end == End::Exited(0) && footprint.clash.is_none();
        if !has_succeeded {
            // Nothing of it will be tested, and a compiler that is killed leaves temporary files.
            whybroke_sources::remove(&Places::of_root(root).products())?;
        }
        if let Some(accident) = whybroke_process::accident(&output).filter(|_| !has_succeeded) {
            bail!(
                "the build in {} met with \"{accident}\"; make room, and run this again",
                root.display()
            );
        }
        OpenOptions::new().create(true).append(true).open(slot.log())?.write_all(&output)?;
        let mut invocations = Vec::new();
        for entry in fs::read_dir(records).into_iter().flatten() {
            // A shim that was killed leaves half a record.
            let record = Invocation::read(&entry?.path());
            footprint.is_complete &= record.is_ok();
            invocations.extend(record);
        }
        let failure = (!has_succeeded).then(|| Failure {
            command: script.to_owned(),
            end: finished.end,
            output,
            has_clashed: footprint.clash.is_some(),
        });
        Ok((Observed { footprint, invocations, has_succeeded }, failure))
    }
}

/// Leaves out what git has read, and of the tree's files those that git alone has read. A draft may
/// do with the version string of another commit, and so is spared a clean build for each.
pub(crate) fn overlook_git(footprint: &mut Footprint) {
    let is_gits = |path: &Path| path.iter().any(|it| it == ".git");
    let (gits, others): (Vec<_>, Vec<_>) = std::mem::take(&mut footprint.readers)
        .into_iter()
        .partition(|(_, files)| files.iter().any(|it| is_gits(it.as_ref())));
    let mut only_gits = BTreeSet::from_iter(gits.into_iter().flat_map(|it| it.1));
    others.iter().flat_map(|it| &it.1).for_each(|it| _ = only_gits.remove(it));
    footprint.readers = others.into_iter().collect();
    footprint.touches.retain(|it: &Touch| {
        !is_gits(it.path())
            && (it.access != Access::Read || !only_gits.contains(it.path().as_os_str()))
    });
}
