//! One run of one test, as a back end gets it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use whybroke_footprint::Turn;
use whybroke_process::Finished;
use whybroke_schemas::build::Build;
use whybroke_schemas::outcomes::{Oracle, Outcome, Run};
use whybroke_schemas::outcomes::{Protocol, Rules};
use whybroke_schemas::reductions::Reduction;
use whybroke_test_runner::ScratchCopy;

pub(crate) struct Trial<'t> {
    pub outcome: &'t Outcome,
    pub root: PathBuf,
    /// Holds the reduced input, if the run is of that.
    scratch: Option<Arc<ScratchCopy>>,
    /// The library that pins the run, if it is pinned.
    pinning: Option<PathBuf>,
    _turn: Turn,
}

impl<'t> Trial<'t> {
    /// With a reduction, the test runs on that input.
    pub(crate) fn new(
        build: &Build,
        outcome: &'t Outcome,
        reduction: Option<&'t Reduction>,
        is_pinned: bool,
    ) -> Result<Trial<'t>> {
        let pinning = whybroke_pinning::path(&build.root).filter(|_| is_pinned);
        pinning.as_deref().map(whybroke_pinning::install).transpose()?;
        let Some(reduction) = reduction else {
            let (root, runs) = (build.root.clone(), [&outcome.run, outcome.good_run()]);
            let _turn = whybroke_test_runner::turn_to_repeat(&outcome.test, &root, &runs)?;
            return Ok(Trial { outcome, root, scratch: None, pinning, _turn });
        };
        let scratch = ScratchCopy::of(build)?;
        scratch.write(&reduction.file, &reduction.content)?;
        Ok(Trial { pinning, ..Trial::in_copy(Arc::new(scratch), &reduction.outcome)? })
    }

    pub(crate) fn in_copy(scratch: Arc<ScratchCopy>, outcome: &'t Outcome) -> Result<Trial<'t>> {
        let (root, _turn) = (scratch.root(), scratch.turn(&outcome.test)?);
        Ok(Trial { outcome, root, scratch: Some(scratch), pinning: None, _turn })
    }

    pub(crate) fn is_pinned(&self) -> bool {
        self.pinning.is_some()
    }

    pub(crate) fn is_reduced(&self) -> bool {
        self.scratch.is_some()
    }

    /// Whether the verdict looks at the standard output, and at the standard error.
    pub(crate) fn judged_outputs(&self) -> [bool; 2] {
        match &self.outcome.test.oracle {
            _ if self.outcome.test.case.is_some() => [true, false],
            Oracle::Framework(Rules { protocol: Protocol::Tap, .. }) => [true, false],
            Oracle::Framework(rules) => [!rules.pass.is_empty() || !rules.fail.is_empty(); 2],
            oracle => [oracle.compares_output(), false],
        }
    }

    pub(crate) fn script(&self) -> &OsStr {
        OsStr::from_bytes(&self.outcome.test.command)
    }

    pub(crate) fn command(&self) -> Result<Command> {
        let mut command = match &self.scratch {
            Some(scratch) => scratch.command(&self.outcome.test)?,
            None => {
                let mut shell = whybroke_process::unguarded("/bin/sh", &self.root);
                shell.arg("-c").arg(self.script());
                shell
            }
        };
        let preloads = self.pinning.as_deref().map(whybroke_pinning::preloads);
        command.envs(preloads.map(|it| (whybroke_pinning::VARIABLE, it)));
        Ok(command)
    }

    /// The time that the test may take untraced.
    pub(crate) fn limit(&self) -> Duration {
        whybroke_test_runner::time_limit(&self.outcome.test, Some(self.outcome.good_run()))
    }

    pub(crate) fn judge(&self, finished: Finished) -> Result<Run> {
        whybroke_test_runner::judge(
            &self.outcome.test,
            Some(self.outcome.good_run()),
            &self.root,
            finished,
        )
    }
}
