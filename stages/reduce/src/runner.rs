//! Runs a user's command on one candidate, in a scratch folder that lasts as long as the run.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use whybroke_file_reducer::Stopped;
use whybroke_process::{Finished, find_on_path, run_watched, shell};
use whybroke_schemas::outcomes::End;

use crate::inputs::Input;
use crate::interrupt::Interrupt;

/// A program, or a line for the shell.
pub struct UserCommand {
    pub shown: String,
    line: Vec<u8>,
    /// The shell's `$0`.
    program: PathBuf,
}

impl UserCommand {
    pub fn new(text: &OsStr, names: &[PathBuf]) -> Result<UserCommand> {
        let (path, bytes, shown) = (Path::new(text), text.as_bytes(), text.display().to_string());
        if path.is_file() {
            let executable = path.metadata()?.permissions().mode() & 0o111 != 0;
            ensure!(executable, "{shown} is not executable; run chmod +x on it");
            let program = std::path::absolute(path)?;
            // The program is run through the shell, so that a script needs no `#!` line.
            return Ok(UserCommand { shown, line: br#"exec "$0" "$@""#.into(), program });
        }
        let one_word = !bytes.iter().any(u8::is_ascii_whitespace);
        ensure!(!one_word || find_on_path(path).is_some(), "cannot find the program {shown}");
        let mut words = bytes.split(|byte| b" \t\n\"'<>|;&()/=".contains(byte));
        let names_candidate =
            words.any(|word| {
                names.iter().any(|it| it.file_name().is_some_and(|it| it.as_bytes() == word))
            }) || ["$1", "${1", "$@"].iter().any(|argument| shown.contains(argument));
        let argument: &[u8] = if names_candidate { b"" } else { br#" "$@""# };
        Ok(UserCommand {
            shown,
            line: [bytes.trim_ascii(), argument].concat(),
            program: "sh".into(),
        })
    }
}

pub struct Runner {
    pub scratch: TempDir,
    pub files: Vec<Input>,
    /// The index of the file whose place a candidate takes.
    pub current: usize,
    pub arguments: Vec<PathBuf>,
    pub timeout: Duration,
    pub deadline: Option<Instant>,
    pub interrupt: Interrupt,
}

impl Runner {
    pub fn stopped(&self) -> bool {
        self.interrupt.happened() || self.deadline.is_some_and(|end| Instant::now() >= end)
    }

    /// Runs the command on a candidate. Afterwards `collect` is given the candidate's path, before
    /// the scratch folder is removed.
    pub fn run<T>(
        &self,
        command: &UserCommand,
        worker: usize,
        candidate: &[u8],
        collect: impl FnOnce(&Path) -> T,
    ) -> Result<(Finished, T)> {
        let scratch = Scratch(self.scratch.path().join(worker.to_string()));
        let (work, temporary) = (scratch.0.join("work"), scratch.0.join("tmp"));
        [&scratch.0, &work, &temporary]
            .into_iter()
            .try_for_each(fs::create_dir)
            .with_context(|| format!("cannot write {}", scratch.0.display()))?;
        for (index, file) in self.files.iter().enumerate() {
            file.write_under(&work, if index == self.current { candidate } else { &file.bytes })?;
        }
        let file = work.join(&self.files[self.current].name);
        let start = Instant::now();
        let left = self.deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(start));
        let mut shell = shell(&command.line, &work)?;
        shell
            .arg(&command.program)
            .args(self.arguments.iter().map(|it| work.join(it)))
            .env("TMPDIR", temporary);
        let finished =
            run_watched(&mut shell, || self.timeout.min(left), |it| self.interrupt.cover(it))?;
        // A run that we may have cut short says nothing about the candidate.
        ensure!(finished.end == End::Exited(0) || !self.stopped(), Stopped);
        Ok((finished, collect(&file)))
    }
}

struct Scratch(PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = whybroke_footprint::remove_all(&self.0);
    }
}
