//! Runs one of the user's commands in a slot, and watches it.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use whybroke_footprint::Purpose;
use whybroke_schemas::Artifact;
use whybroke_schemas::build::Recipe;
use whybroke_schemas::footprint::Touch;
use whybroke_schemas::outcomes::End;

use crate::compilers::Compilers;
use crate::ledger::{Invocation, Observed};
use crate::{Slot, compiling};

/// A command of the user's that did not succeed.
pub struct Failure {
    pub command: String,
    pub end: End,
    pub output: Vec<u8>,
}

pub(crate) struct Commands<'c> {
    pub slot: &'c Slot,
    pub recipe: &'c Recipe,
    pub compilers: Compilers,
    pub deadline: Option<Instant>,
}

impl Commands<'_> {
    pub(crate) fn execute(
        &self,
        script: &str,
        configuring: bool,
    ) -> Result<(Observed, Option<Failure>)> {
        let Commands { slot, recipe, compilers, deadline } = self;
        let records = compiling::invocations(slot.folder());
        whybroke_sources::remove(&records)?;
        let mut command =
            whybroke_process::shell(format!("exec 2>&1; {script}").as_bytes(), &slot.root())?;
        compilers.apply(&mut command, configuring)?;
        let left =
            deadline.map_or(Duration::MAX, |it| it.saturating_duration_since(Instant::now()));
        let limit = Duration::from_secs(recipe.timeout_seconds).min(left);
        let (finished, mut footprint) =
            whybroke_process::run_with_footprint(&mut command, limit, Purpose::Build)?;
        // Git's files change with each commit, and would cost a build from nothing.
        let is_gits = |it: &Touch| {
            it.path().iter().any(|name| name == ".git")
                || recipe.git_directory.iter().any(|own| it.path().starts_with(own))
        };
        footprint.touches.retain(|it| !is_gits(it));

        if !configuring || finished.end != End::Exited(0) {
            whybroke_cli::Work::BUILD.count();
        }
        let output = [finished.stdout, finished.stderr].concat();
        let has_succeeded = finished.end == End::Exited(0);
        if let Some(accident) = whybroke_process::accident(&output).filter(|_| !has_succeeded) {
            bail!(
                "the build in {} met with \"{accident}\"; make room, and run this again",
                slot.root().display()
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
        });
        Ok((Observed { footprint, invocations, has_succeeded }, failure))
    }
}
