//! Keeps the searches to inputs that mean something: those that the versions without the fault take
//! as they take the test's own. An input with undefined behaviour tells any two versions apart.

use std::collections::HashSet;

use anyhow::Result;
use whybroke_delta_debugging::{Outcome as Effect, Tester};
use whybroke_schemas::outcomes::Run;
use whybroke_test_runner::digitless_words;

use crate::oracle::Oracle;

/// How the healthy versions take the test's own input.
pub(crate) struct Norm {
    runs: Vec<Run>,
    /// The words of their standard error.
    words: HashSet<Vec<u8>>,
    /// Whether they do the same at random addresses. If not, a candidate need not either.
    is_steady: bool,
}

impl Norm {
    /// `None` unless the input shows the regression.
    pub(crate) fn of(oracle: &Oracle, original: &[u8]) -> Result<Option<Norm>> {
        let Some(runs) = oracle.failing(original)? else { return Ok(None) };
        let words =
            runs.iter().flat_map(|run| digitless_words(&run.stderr)).map(Vec::from).collect();
        Ok(Some(Norm { is_steady: oracle.repeats(original, &runs[0], true)?, runs, words }))
    }

    /// `runs` are those of the healthy versions on the candidate.
    fn admits(&self, oracle: &Oracle, candidate: &[u8], runs: Option<Vec<Run>>) -> Result<bool> {
        match runs.filter(|runs| !runs.iter().any(|run| self.complains_anew(run, candidate))) {
            Some(runs) => oracle.repeats(candidate, &runs[0], self.is_steady),
            None => Ok(false),
        }
    }

    /// A message may quote the input, and have other numbers. Any other new word makes it a new one.
    fn complains_anew(&self, run: &Run, input: &[u8]) -> bool {
        let known = || self.runs.iter().flat_map(|run| &run.complaints);
        let is_new =
            |word| !self.words.contains(word) && memchr::memmem::find(input, word).is_none();
        digitless_words(&run.stderr).any(is_new)
            || run.complaints.iter().any(|own| !known().any(|old| old.is_like(own)))
    }
}

/// Tests for the search for the smallest input that fails.
pub(crate) struct Failing<'a>(pub &'a Oracle<'a>, pub &'a Norm);

impl Tester<Vec<u8>> for Failing<'_> {
    fn test(&self, _: usize, candidate: Vec<u8>) -> Result<Effect> {
        let Failing(oracle, norm) = self;
        let shows = norm.admits(oracle, &candidate, oracle.failing(&candidate)?)?;
        Ok(if shows { Effect::Shows } else { Effect::Lacks })
    }
}

/// Tests for the search for the nearest input that passes.
pub(crate) struct Passing<'a>(pub &'a Oracle<'a>, pub &'a Norm);

impl Tester<Vec<u8>> for Passing<'_> {
    fn test(&self, _: usize, candidate: Vec<u8>) -> Result<Effect> {
        let Passing(oracle, norm) = self;
        let passes = norm.admits(oracle, &candidate, oracle.passing(&candidate)?)?;
        Ok(if passes { Effect::Lacks } else { Effect::Unresolved(String::new()) })
    }
}
