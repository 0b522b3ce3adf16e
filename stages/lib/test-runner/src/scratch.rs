//! A scratch copy of a built tree, in which a mutilated input can do no lasting harm.

use std::fs;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use nix::libc;
use tempfile::TempDir;
use walkdir::WalkDir;
use whybroke_cli::Work;
use whybroke_footprint::{OWN_FOLDER_MARK, Places, Turn};
use whybroke_schemas::build::Build;
use whybroke_schemas::footprint::Room;
use whybroke_schemas::outcomes::{Oracle, Outcome, Run, Test};
use whybroke_sources::{copy_files, make_way, remove};

pub struct ScratchCopy {
    folder: TempDir,
    original: Places,
    root: PathBuf,
}

/// Beside the build, since the folder for temporary files may forbid programs.
pub fn scratch_home(build: &Build) -> PathBuf {
    Places::of_root(&build.root).slot.join("scratch")
}

/// Mutated inputs often loop for ever, so this is tighter than the test's own limit.
pub fn mutated_time_limit(usual: Duration) -> Duration {
    usual * 5 + Duration::from_millis(500)
}

impl ScratchCopy {
    /// Programs may still load libraries from the build itself, which is the same version.
    pub fn of(build: &Build) -> Result<ScratchCopy> {
        let home = scratch_home(build);
        fs::create_dir_all(&home)?;
        let (folder, original) = (tempfile::tempdir_in(home)?, Places::of_root(&build.root));
        fs::write(folder.path().join(OWN_FOLDER_MARK), "")?;
        let (top, copy) = (original.top(), Places::of_slot(folder.path()).top());
        let _turn = Turn::in_slot(&original, Room::Copy)?;
        let mut paths = Vec::new();
        for entry in WalkDir::new(&top) {
            paths.push(entry?.path().strip_prefix(&top)?.to_owned());
        }
        copy_files(&top, &paths, &copy)?;
        let root = copy.components().chain(build.root.strip_prefix(&top)?.components()).collect();
        Ok(ScratchCopy { folder, original, root })
    }

    pub fn root(&self) -> PathBuf {
        self.root.clone()
    }

    pub fn turn(&self, test: &Test) -> Result<Turn> {
        match self.original.has_products() {
            true => Turn::with_products(&self.original),
            false => Turn::beside(&self.original, crate::execution::room(test)),
        }
    }

    pub fn command(&self, test: &Test) -> Result<Command> {
        let temporary = self.folder.path().join("tmp");
        remove(&temporary)?;
        fs::create_dir_all(&temporary)?;
        let mut command = whybroke_process::shell(&test.command, &self.root())?;
        command.env("TMPDIR", temporary);
        command.envs(test.is_randomised.then_some((whybroke_process::RANDOMISE, "")));
        whybroke_process::confine(&mut command, self.folder.path());
        Ok(command)
    }

    /// The run's verdict is that of its exit status.
    pub fn run(&self, outcome: &Outcome, limit: Duration) -> Result<Run> {
        Work::TEST_RUN.count();
        let _turn = self.turn(&outcome.test)?;
        let finished = whybroke_process::run(&mut self.command(&outcome.test)?, limit)?;
        let test = Test { oracle: Oracle::ExitStatus, ..outcome.test.clone() };
        crate::judge(&test, None, &self.root(), finished)
    }

    /// Changes some bytes of a program in place. One that is gone, read-only or a link is first copied anew.
    pub fn overwrite(
        &self,
        build: &Build,
        program: &Path,
        offset: u64,
        bytes: &[u8],
    ) -> Result<()> {
        let path = make_way(&self.root(), program)?;
        let open = || fs::File::options().write(true).custom_flags(libc::O_NOFOLLOW).open(&path);
        let file = open().or_else(|_| {
            remove(&path)?;
            fs::copy(build.root.join(program), &path)?;
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
            anyhow::Ok(open()?)
        });
        Ok(file?.write_all_at(bytes, offset)?)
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
