//! Shrinks the files in turns, until none gets smaller, and keeps the best result on disk.

use std::fs;

use anyhow::Result;
use whybroke_delta_debugging::{Budget, Lab, Outcome, Tester};
use whybroke_file_reducer::{Stopped, shrink_in};
use whybroke_schemas::write_atomically;
use whybroke_wording::count;

use crate::inputs::Input;
use crate::script::Script;

pub struct Rounds<'r, 's> {
    pub script: &'r mut Script<'s>,
    pub workers: usize,
    /// Whether whole files may go.
    pub is_folder: bool,
    /// What the progress line calls the result, and the size of the input.
    pub title: String,
    pub before: usize,
}

impl Rounds<'_, '_> {
    /// Starts from the runner's files, and leaves the result there. Returns whether it ran to its end.
    pub fn run(&mut self) -> Result<bool> {
        for index in 0..self.files().len() {
            self.script.turn_to(index);
            self.save(&self.files()[index].bytes)?;
        }
        // One turn has made a lone file minimal. Others must all have a turn after the last gain.
        let (mut index, mut settled) = (0, 0);
        while settled < self.files().len() {
            index %= self.files().len();
            let size = self.files()[index].bytes.len();
            let is_gone = match self.drop_file(index) {
                Err(error) if error.is::<Stopped>() => return Ok(false),
                other => other?,
            };
            if is_gone {
                settled = 0;
            } else if self.shrink(index)? {
                settled = if self.files()[index].bytes.len() < size { 1 } else { settled + 1 };
                index += 1;
            } else {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Of the best result, with `current` bytes in the file whose turn it is.
    fn summary(&self, current: usize) -> String {
        let others = self.files().iter().map(|it| it.bytes.len()).sum::<usize>()
            - self.files()[self.script.runner.current].bytes.len();
        format!("{}: {}, from {}", self.title, count(others + current, "byte"), self.before)
    }

    fn files(&self) -> &[Input] {
        &self.script.runner.files
    }

    fn drop_file(&mut self, index: usize) -> Result<bool> {
        if !self.is_folder || self.files().len() == 1 {
            return Ok(false);
        }
        let file = self.script.runner.files.remove(index);
        self.script.turn_to(0);
        let outcome = (&*self.script).test(0, self.files()[0].bytes.clone());
        match outcome {
            Ok(Outcome::Shows) => fs::remove_file(&file.output)?,
            _ => self.script.runner.files.insert(index, file),
        }
        Ok(outcome? == Outcome::Shows)
    }

    fn shrink(&mut self, index: usize) -> Result<bool> {
        self.script.turn_to(index);
        let (script, file) = (&*self.script, &self.files()[index]);
        let mut lab = Lab::new(
            script,
            script,
            self.workers,
            Budget { deadline: script.runner.deadline, ..Budget::default() },
        );
        let shrunk = shrink_in(
            &mut lab,
            file.bytes.clone(),
            &file.name.to_string_lossy(),
            &|| script.runner.stopped(),
            |it| self.save(it),
        )?;
        self.script.runner.files[index].bytes = shrunk.bytes;
        Ok(shrunk.complete)
    }

    fn save(&self, candidate: &[u8]) -> Result<()> {
        let best = self.script.repaired(candidate)?;
        write_atomically(&self.files()[self.script.runner.current].output, &best)?;
        self.script.progress.show(self.summary(best.len()));
        Ok(())
    }
}
