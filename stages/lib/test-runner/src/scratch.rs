//! A scratch copy of a built tree, in which a mutilated input can do no lasting harm.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use tempfile::TempDir;
use walkdir::WalkDir;
use whybroke_cli::Work;
use whybroke_footprint::Turn;
use whybroke_schemas::build::Build;
use whybroke_schemas::outcomes::{Oracle, Outcome, Run, Test};
use whybroke_sources::{copy_files, make_way, remove};

pub struct ScratchCopy {
    folder: TempDir,
    confined: bool,
    original: PathBuf,
}

/// Beside the build, since the folder for temporary files may forbid programs.
pub fn scratch_home(build: &Build) -> PathBuf {
    build.root.with_file_name("scratch")
}

impl ScratchCopy {
    /// Programs may still load libraries from the build itself, which is the same version.
    pub fn of(build: &Build, confined: bool) -> Result<ScratchCopy> {
        let home = scratch_home(build);
        fs::create_dir_all(&home)?;
        let copy = ScratchCopy {
            folder: tempfile::tempdir_in(home)?,
            confined,
            original: build.root.clone(),
        };
        let _turn = Turn::take(&build.root, true)?;
        let mut paths = Vec::new();
        for entry in WalkDir::new(&build.root) {
            paths.push(entry?.path().strip_prefix(&build.root)?.to_owned());
        }
        copy_files(&build.root, &paths, &copy.root())?;
        Ok(copy)
    }

    pub fn root(&self) -> PathBuf {
        self.folder.path().join("tree")
    }

    pub fn command(&self, test: &Test) -> Result<Command> {
        let temporary = self.folder.path().join("tmp");
        remove(&temporary)?;
        fs::create_dir_all(&temporary)?;
        let mut command = whybroke_process::shell(&test.command, &self.root())?;
        command.env("TMPDIR", temporary);
        if self.confined {
            whybroke_process::confine(&mut command, self.folder.path());
        }
        Ok(command)
    }

    /// The run's verdict is that of its exit status.
    pub fn run(&self, outcome: &Outcome, limit: Duration) -> Result<Run> {
        Work::TEST_RUN.count();
        let _turn = crate::turn_among_versions(&outcome.test, &self.original)?;
        let finished = whybroke_process::run(&mut self.command(&outcome.test)?, limit)?;
        let test = Test { oracle: Oracle::ExitStatus, ..outcome.test.clone() };
        crate::judge(&test, None, &self.root(), finished)
    }

    /// Replaces the file, and not whatever it may link to.
    pub fn write(&self, file: impl AsRef<Path>, content: &[u8]) -> Result<()> {
        let path = make_way(&self.root(), file.as_ref())?;
        let permissions = path.metadata().map(|it| it.permissions());
        remove(&path)?;
        fs::write(&path, content)?;
        Ok(permissions.map_or(Ok(()), |it| fs::set_permissions(path, it))?)
    }
}
