//! Runs the user's commands for one build.

use std::collections::BTreeSet;
use std::fs::OpenOptions;
use std::io::Write;
use std::time::Duration;

use anyhow::{Result, bail};
use whybroke_schemas::build::Recipe;
use whybroke_schemas::footprint::Touch;
use whybroke_schemas::outcomes::End;

use crate::Slot;
use crate::compilers::Compilers;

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
    /// What they have read outside the tree, if they are watched.
    pub read: Option<BTreeSet<Touch>>,
}

impl Commands<'_> {
    pub(crate) fn execute(&mut self, script: &str, configuring: bool) -> Result<Option<Failure>> {
        let Commands { slot, recipe, compilers, read } = self;
        let mut command =
            whybroke_process::shell(format!("exec 2>&1; {script}").as_bytes(), &slot.root())?;
        compilers.apply(&mut command, configuring)?;
        let limit = Duration::from_secs(recipe.timeout_seconds);
        let finished = match read {
            None => whybroke_process::run(&mut command, limit)?,
            Some(read) => {
                let (finished, footprint) =
                    whybroke_process::run_with_footprint(&mut command, limit, false)?;
                // Git's files change with each commit, and would cost a build from nothing.
                let is_gits = |it: &Touch| {
                    it.path().iter().any(|name| name == ".git")
                        || recipe.git_directory.iter().any(|own| it.path().starts_with(own))
                };
                read.extend(
                    footprint.touches.into_iter().filter(|it| it.is_outside() && !is_gits(it)),
                );
                finished
            }
        };
        let output = [finished.stdout, finished.stderr].concat();
        let has_failed = finished.end != End::Exited(0);
        if let Some(accident) = whybroke_process::accident(&output).filter(|_| has_failed) {
            bail!(
                "the build in {} met with \"{accident}\"; make room, and run this again",
                slot.root().display()
            );
        }
        OpenOptions::new().create(true).append(true).open(slot.log())?.write_all(&output)?;
        Ok(has_failed.then(|| Failure { command: script.to_owned(), end: finished.end, output }))
    }
}
