//! The user's repair command as a builder, and the user's script as a tester.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use whybroke_delta_debugging::{Builder, Outcome, Tester};
use whybroke_process::Finished;
use whybroke_schemas::Digest;
use whybroke_schemas::outcomes::End;
use whybroke_wording::{ending, printable};

use crate::flakiness::{RECHECKS, Rate};
use crate::inputs::read_within_limit;
use crate::progress::ProgressLine;
use crate::runner::{Runner, UserCommand};

/// The exit status by which the script says that it cannot judge a candidate, as in `git bisect
/// run`.
const CANNOT_TELL: i32 = 125;

/// How much of the end of each output stream an error shows.
const SHOWN_OUTPUT: usize = 2000;
/// Later errors are often only the effects of the first.
const BLAMING_LINES: usize = 10;
/// A slower script gets no second chance to accept the input.
const QUICK_RUN: Duration = Duration::from_secs(2);

pub struct Script<'a> {
    pub runner: Runner,
    pub test: UserCommand,
    pub repair: Option<UserCommand>,
    pub progress: &'a ProgressLine,
    /// Of the input, once the script is known to be flaky.
    pub rate: Option<Rate>,
    /// Whether a candidate that does not compile gives the names in its errors, and so is unresolved.
    pub learns: bool,
    /// Outcomes by the digest of the repaired candidate. The lab's own cache is not enough, since
    /// two candidates may be repaired to the same bytes.
    pub outcomes: Mutex<HashMap<Digest, OutcomeCell>>,
}

/// The outcome of one candidate. It stays locked while the candidate is tested, so that no other
/// worker repeats the test.
type OutcomeCell = Arc<Mutex<Option<Outcome>>>;

impl Script<'_> {
    /// Makes sure that the script judges one of the user's files as the user says it does.
    /// Returns whether it has done so at once.
    pub fn expect(&self, path: &Path, bytes: &[u8], interesting: bool) -> Result<bool> {
        let (repaired, start) = (self.repaired(bytes)?, Instant::now());
        let finished = self.judge(0, &repaired)?;
        let is_doubtful = interesting
            && self.learns
            && outcome(finished.end) == Outcome::Lacks
            && start.elapsed() < QUICK_RUN;
        if is_doubtful && self.count_interesting(bytes, RECHECKS)? > 0 {
            return Ok(false);
        }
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
        Ok(true)
    }

    /// Runs the script anew, whatever is known of the candidate.
    pub fn count_interesting(&self, candidate: &[u8], runs: u32) -> Result<u32> {
        let repaired = self.repaired(candidate)?;
        (0..runs).map(|_| Ok(u32::from(self.judge(0, &repaired)?.end == End::Exited(0)))).sum()
    }

    fn verdict(&self, worker: usize, candidate: &[u8]) -> Result<Outcome> {
        if let Some(rate) = self.rate {
            let is_held =
                rate.is_held(|| Ok(self.judge(worker, candidate)?.end == End::Exited(0)))?;
            return Ok(if is_held { Outcome::Shows } else { Outcome::Lacks });
        }
        let Finished { end, stdout, stderr, .. } = self.judge(worker, candidate)?;
        Ok(match outcome(end) {
            Outcome::Lacks if self.learns => {
                Outcome::Unresolved(blamed_names(&[stdout, stderr].concat()))
            }
            other => other,
        })
    }

    /// From now on, a candidate takes the place of this file.
    pub fn turn_to(&mut self, index: usize) {
        self.runner.current = index;
        lock(&self.outcomes).clear();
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
            self.runner.arguments[0].display(),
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
            None => Ok(known.insert(self.verdict(worker, &candidate)?).clone()),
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

/// The words in quotes on the first lines that report an error, as GCC and Clang write those.
fn blamed_names(output: &[u8]) -> String {
    let output = String::from_utf8_lossy(output);
    let errors = output.lines().filter_map(|it| it.split_once("error: ")).take(BLAMING_LINES);
    let quoted = errors.flat_map(|it| it.1.split(['\'', '‘', '’']).skip(1).step_by(2));
    let names = quoted.filter_map(|it| it.split(['<', '(']).next()?.rsplit([':', ' ']).next());
    Vec::from_iter(names).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_of_gcc_and_clang_give_their_names() {
        let said = "a.c:1:2: warning: unused 'x'\na.c:3:4: error: ‘begin’ was not declared in this scope\n\
                    a.c:5:6: error: no member named 'get' in 'std::pair<int, int>'";
        assert_eq!(blamed_names(said.as_bytes()), "begin get pair");
    }
}
