//! Shrinks bytes against a tester. It does no I/O and starts no process.

use std::time::Instant;

use anyhow::{Result, ensure};
use whybroke_delta_debugging::{Budget, Builder, Lab, Outcome, Tester};
use whybroke_schemas::Digest;

use crate::grammar::Grammar;
use crate::passes;
use crate::search::{EditSearch, Stopped, completed};

/// The largest input, in bytes.
pub const INPUT_SIZE_LIMIT: usize = 32 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shrunk {
    pub bytes: Vec<u8>,
    /// Whether the search ran to its end, as opposed to the end of its budget. If so, no one line,
    /// token, character or byte can be deleted.
    pub complete: bool,
    pub trials: u64,
}

/// Shrinks `input`, which is taken to show the effect, while `tester` says that it does.
///
/// `file_name` only selects the grammar. `on_gain` gets each new best text. The result does not
/// depend on `workers`. An input past [`INPUT_SIZE_LIMIT`] is an error.
pub fn shrink(
    input: Vec<u8>,
    file_name: &str,
    tester: impl Tester<Vec<u8>>,
    workers: usize,
    budget: Budget,
    on_gain: impl FnMut(&[u8]) -> Result<()>,
) -> Result<Shrunk> {
    let mut lab = Lab::new(Verbatim, tester, workers.max(1), budget);
    let late = || budget.deadline.is_some_and(|deadline| Instant::now() >= deadline);
    shrink_in(&mut lab, input, file_name, &late, on_gain)
}

/// Like [`shrink`], but with the caller's lab. It also polls `stopped` between trials, since many
/// candidates in a row may need no trial. An unresolved outcome may list, with spaces between them,
/// the names that a compiler has missed.
pub fn shrink_in<B: Builder<Config = Vec<u8>>, T: Tester<B::Product>>(
    lab: &mut Lab<B, T>,
    input: Vec<u8>,
    file_name: &str,
    stopped: &dyn Fn() -> bool,
    mut on_gain: impl FnMut(&[u8]) -> Result<()>,
) -> Result<Shrunk> {
    let limit = INPUT_SIZE_LIMIT >> 20;
    ensure!(input.len() <= INPUT_SIZE_LIMIT, "{file_name} is larger than the limit of {limit} MiB");
    let mut oracle = |candidate: &Vec<u8>, upcoming: &mut dyn Iterator<Item = Vec<u8>>| {
        let outcome = lab.test(candidate, upcoming)?.ok_or(Stopped)?;
        if outcome == Outcome::Shows {
            on_gain(candidate)?;
        }
        Ok(outcome)
    };
    let mut search = EditSearch::new(input, Grammar::of(file_name), &mut oracle, stopped);
    let complete = completed(passes::run_all(&mut search))?;
    Ok(Shrunk { bytes: search.draft.text, complete, trials: lab.trials() })
}

pub struct Verbatim;

impl Builder for Verbatim {
    type Config = Vec<u8>;
    type Product = Vec<u8>;

    fn key(&self, candidate: &Vec<u8>) -> Digest {
        Digest::of(candidate)
    }

    fn build(&self, _: usize, candidate: &Vec<u8>) -> Result<Result<Vec<u8>, String>> {
        Ok(Ok(candidate.clone()))
    }
}
