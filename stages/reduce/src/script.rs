//! The user's repair command as a builder, and the user's script as a tester.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, anyhow, ensure};
use whybroke_delta_debugging::{Builder, Outcome, Tester};
use whybroke_file_reducer::INPUT_SIZE_LIMIT;
use whybroke_process::Finished;
use whybroke_schemas::Digest;
use whybroke_schemas::outcomes::End;
use whybroke_wording::{ending, printable};

use crate::progress::ProgressLine;
use crate::runner::{Runner, UserCommand};

/// The exit status by which the script says that it cannot judge a candidate, as in `git bisect
/// run`.
const CANNOT_TELL: i32 = 125;

/// How much of the end of each output stream an error shows.
const SHOWN_OUTPUT: usize = 2000;

pub struct Script<'a> {
    pub runner: Runner,
    pub test: UserCommand,
    pub repair: Option<UserCommand>,
    pub progress: &'a ProgressLine,
    /// Outcomes by the digest of the repaired candidate. The lab's own cache is not enough, since
    /// two candidates may be repaired to the same bytes.
    pub outcomes: Mutex<HashMap<Digest, OutcomeCell>>,
}

/// The outcome of one candidate. It stays locked while the candidate is tested, so that no other
/// worker repeats the test.
type OutcomeCell = Arc<Mutex<Option<Outcome>>>;

impl Script<'_> {
    /// Makes sure that the script judges one of the user's files as the user says it does.
    pub fn expect(&self, path: &Path, bytes: &[u8], interesting: bool) -> Result<()> {
        let repaired = self.repaired(bytes)?;
        let finished = self.judge(0, &repaired)?;
        let problem = if interesting { "is not interesting" } else { "does not pass" };
        let wanted = if interesting { Outcome::Shows } else { Outcome::Lacks };
        ensure!(
            outcome(finished.end) == wanted,
            "{} {problem}: the script must exit with {}, but {}",
            path.display(),
            if interesting { "0" } else { "a status other than 0 and 125" },
            self.account(&self.test, &finished)
        );
        *lock(&self.slot(&repaired)) = Some(wanted);
        Ok(())
    }

    /// A candidate as the script gets it.
    pub fn repaired(&self, candidate: &[u8]) -> Result<Vec<u8>> {
        self.try_repair(0, candidate)?.map_err(|why| anyhow!("the repair failed: {why}"))
    }

    fn try_repair(&self, worker: usize, candidate: &[u8]) -> Result<Result<Vec<u8>, String>> {
        let Some(repair) = &self.repair else { return Ok(Ok(candidate.to_vec())) };
        Ok(match self.runner.run(repair, worker, candidate, read_within_limit)? {
            (Finished { end: End::Exited(0), .. }, repaired) => {
                repaired.map_err(|error| format!("cannot read the file that it left: {error}"))
            }
            (finished, _) => Err(self.account(repair, &finished)),
        })
    }

    fn judge(&self, worker: usize, candidate: &[u8]) -> Result<Finished> {
        let (finished, ()) = self.runner.run(&self.test, worker, candidate, |_| ())?;
        self.progress.count_run();
        Ok(finished)
    }

    fn slot(&self, repaired: &[u8]) -> OutcomeCell {
        let key = Digest::of(repaired);
        Arc::clone(lock(&self.outcomes).entry(key).or_default())
    }

    fn account(&self, command: &UserCommand, finished: &Finished) -> String {
        let tail = |output: &[u8]| printable(&output[output.len().saturating_sub(SHOWN_OUTPUT)..]);
        let output = tail(&finished.stdout) + &tail(&finished.stderr);
        format!(
            "`{}` {}\nIt ran in a folder that held only {}, whose path was $1. It printed{}{}",
            command.shown,
            ending(finished.end),
            self.runner.file_name.display(),
            if output.is_empty() { " nothing." } else { ":\n" },
            output.trim_end()
        )
    }
}

impl Builder for &Script<'_> {
    type Config = Vec<u8>;
    type Product = Vec<u8>;

    fn key(&self, candidate: &Vec<u8>) -> Digest {
        Digest::of(candidate)
    }

    fn build(&self, worker: usize, candidate: &Vec<u8>) -> Result<Result<Vec<u8>, String>> {
        // The diagnosis is dropped, since the lab would keep it in memory and nothing reads it.
        Ok(self.try_repair(worker, candidate)?.map_err(|_| String::new()))
    }
}

impl Tester<Vec<u8>> for &Script<'_> {
    fn test(&self, worker: usize, candidate: Vec<u8>) -> Result<Outcome> {
        let slot = self.slot(&candidate);
        let mut known = lock(&slot);
        match &*known {
            Some(outcome) => Ok(outcome.clone()),
            None => Ok(known.insert(outcome(self.judge(worker, &candidate)?.end)).clone()),
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn outcome(end: End) -> Outcome {
    match end {
        End::Exited(0) => Outcome::Shows,
        End::Exited(CANNOT_TELL) | End::TimedOut | End::Flooded => {
            Outcome::Unresolved(String::new())
        }
        End::Exited(_) | End::Signalled(_) => Outcome::Lacks,
    }
}

pub fn read_within_limit(path: &Path) -> io::Result<Vec<u8>> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    if File::open(path)?.take(INPUT_SIZE_LIMIT as u64 + 1).read_to_end(&mut bytes)?
        > INPUT_SIZE_LIMIT
    {
        let limit = INPUT_SIZE_LIMIT >> 20;
        return Err(io::Error::other(format!("it is larger than the limit of {limit} MiB")));
    }
    Ok(bytes)
}
