//! Makes inputs near that of a failing test: from its file, or else from the quoted words of its command.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use whybroke_file_reducer::mutation;
use whybroke_schemas::Bytes;
use whybroke_schemas::build::Build;
use whybroke_schemas::outcomes::{Outcome, Test};
use whybroke_schemas::reductions::Reduction;

/// Seeds are tried up to so many times the wanted count, since a short input has few mutations.
const ATTEMPTS: usize = 4;
/// The search ends after so many inputs in a row with no new course.
const PATIENCE: usize = 64;
/// A larger input is mutated only in its reduced form.
const WHOLE_LIMIT: u64 = 1 << 16;
/// What the shell would act on within quotes.
const SHELL_SYNTAX: &[u8] = b"'\"`$\\";

#[derive(Serialize)]
pub(crate) struct Neighbour {
    pub name: String,
    pub command: Bytes,
    /// A path in the project, and what to put there.
    pub file: Option<(String, Bytes)>,
}

/// Stands for the way that a sound input takes through the changed code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Course {
    pub passes: bool,
    pub events: [u64; 2],
}

pub(crate) struct Neighbourhood<'n> {
    test: &'n Test,
    /// The input's path. Without one, the command is the input.
    file: Option<&'n String>,
    starts: Vec<Vec<u8>>,
}

impl<'n> Neighbourhood<'n> {
    pub(crate) fn new(
        failing: &'n Outcome,
        reduction: Option<&'n Reduction>,
        bad: &Build,
    ) -> Neighbourhood<'n> {
        let starts = reduction.map_or(vec![failing.test.command.to_vec()], |reduction| {
            let whole = (reduction.bytes_before <= WHOLE_LIMIT)
                .then(|| std::fs::read(bad.source.join(&reduction.file)).ok());
            let passing = reduction.passing.iter().map(|input| input.content.to_vec());
            [reduction.content.to_vec()].into_iter().chain(passing).chain(whole.flatten()).collect()
        });
        Neighbourhood {
            test: &failing.test,
            file: reduction.map(|reduction| &reduction.file),
            starts,
        }
    }

    /// Has up to `count` inputs run. `run` gives `None` for one that the twin refuses. An input that takes
    /// a new course is mutated in its turn, the failing and the passing ones equally often.
    pub(crate) fn explore(
        &self,
        count: usize,
        is_spent: impl Fn() -> bool,
        mut run: impl FnMut(&Neighbour) -> Result<Option<Course>>,
    ) -> Result<()> {
        let (mut tried, mut courses) = (BTreeSet::new(), BTreeSet::new());
        // A secret with one character changed would not be masked.
        if self.starts.iter().any(|text| whybroke_secrets::current().are_in(text)) {
            return Ok(());
        }
        let mut limit = count.min(PATIENCE);
        let mut parents = [self.starts.clone(), self.starts.clone()];
        let mut starts = self.starts.iter().filter(|_| self.file.is_some()).cloned();
        for seed in (0..ATTEMPTS * count).take_while(|_| !is_spent()) {
            let pool = &parents[seed % 2];
            let parent = &pool[fastrand::Rng::with_seed(!seed as u64).usize(..pool.len())];
            let text = starts.next().or_else(|| match self.file {
                Some(_) => Some(mutation(parent, seed as u64)),
                None => mutated_command(parent, seed as u64),
            });
            let Some(text) = text.filter(|text| tried.len() < limit && tried.insert(text.clone()))
            else {
                continue;
            };
            let neighbour = Neighbour {
                name: format!("{}, on nearby input {}", self.test.name, tried.len()),
                command: if self.file.is_some() {
                    self.test.command.clone()
                } else {
                    Bytes(text.clone())
                },
                file: self.file.map(|path| (path.clone(), Bytes(text.clone()))),
            };
            if let Some(course) = run(&neighbour)?.filter(|&course| courses.insert(course)) {
                parents[usize::from(course.passes)].push(text);
                limit = count.min(tried.len() + PATIENCE);
            }
        }
        Ok(())
    }
}

/// `None` if the edit would change how the shell reads the command.
fn mutated_command(command: &[u8], seed: u64) -> Option<Vec<u8>> {
    let words = quoted_words(command);
    let word = words.get(seed.checked_rem(words.len() as u64)? as usize)?.clone();
    let (old, new) = (&command[word.clone()], mutation(&command[word.clone()], seed));
    let syntax = |text: &[u8]| {
        Vec::from_iter(text.iter().copied().filter(|byte| SHELL_SYNTAX.contains(byte)))
    };
    (syntax(old) == syntax(&new))
        .then(|| [&command[..word.start], &new, &command[word.end..]].concat())
}

/// What lies between each pair of single quotes, and of double quotes that the shell does not expand.
fn quoted_words(command: &[u8]) -> Vec<Range<usize>> {
    let (mut words, mut at) = (Vec::new(), 0);
    while let Some(&byte) = command.get(at) {
        at += 1 + usize::from(byte == b'\\');
        let length = || command[at..].iter().position(|&other| other == byte);
        if let Some(length) = b"'\"".contains(&byte).then(length).flatten()
            && (byte == b'\''
                || !command[at..at + length].iter().any(|byte| SHELL_SYNTAX.contains(byte)))
        {
            words.push(at..at + length);
            at += length + 1;
        }
    }
    words
}

#[test]
fn only_literal_words_of_a_command_are_input() {
    let command = r#"test "$(./calc -n '"a" * 2' \')" = "aa""#;
    let words = quoted_words(command.as_bytes()).into_iter().map(|word| &command[word]);
    assert_eq!(words.take(1).collect::<Vec<_>>(), [r#""a" * 2"#]);
}
