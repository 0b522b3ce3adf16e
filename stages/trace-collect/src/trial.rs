//! One run of one test, as a back end gets it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use whybroke_process::Finished;
use whybroke_run_tests::ScratchCopy;
use whybroke_schemas::build::Build;
use whybroke_schemas::outcomes::{Outcome, Run};
use whybroke_schemas::reductions::Reduction;

pub(crate) struct Trial<'t> {
    pub outcome: &'t Outcome,
    pub root: PathBuf,
    /// Holds the reduced input, if the run is of that.
    scratch: Option<ScratchCopy>,
}

impl<'t> Trial<'t> {
    pub(crate) fn new(build: &Build, outcome: &'t Outcome) -> Trial<'t> {
        Trial { outcome, root: build.root.clone(), scratch: None }
    }

    pub(crate) fn reduced(build: &Build, reduction: &'t Reduction) -> Result<Trial<'t>> {
        let scratch = ScratchCopy::of(build, reduction.confined)?;
        scratch.write(&reduction.file, &reduction.content)?;
        Ok(Trial { outcome: &reduction.outcome, root: scratch.root(), scratch: Some(scratch) })
    }

    pub(crate) fn is_reduced(&self) -> bool {
        self.scratch.is_some()
    }

    pub(crate) fn script(&self) -> &OsStr {
        OsStr::from_bytes(&self.outcome.test.command)
    }

    pub(crate) fn command(&self) -> Result<Command> {
        self.scratch.as_ref().map(|it| it.command(&self.outcome.test)).unwrap_or_else(|| {
            let mut command = whybroke_process::unguarded("/bin/sh", &self.root);
            command.arg("-c").arg(self.script());
            Ok(command)
        })
    }

    /// The time that the test may take untraced.
    pub(crate) fn limit(&self) -> Duration {
        whybroke_run_tests::time_limit(&self.outcome.test, Some(self.outcome.good_run()))
    }

    pub(crate) fn judge(&self, finished: Finished) -> Result<Run> {
        whybroke_run_tests::judge(
            &self.outcome.test,
            Some(self.outcome.good_run()),
            &self.root,
            finished,
        )
    }
}
