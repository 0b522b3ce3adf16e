//! Makes inputs near that of a failing test: from its file, or else from the quoted words of its
//! command and the strings of its own sources.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use whybroke_file_reducer::mutation;
use whybroke_schemas::build::Build;
use whybroke_schemas::outcomes::Test;
use whybroke_schemas::reductions::Reduction;

use crate::literals::Literal;

/// Seeds are tried up to so many times the wanted count, since a short input has few mutations.
const ATTEMPTS: usize = 4;
/// The search ends after so many inputs in a row with no new course.
const PATIENCE: usize = 64;
/// A larger input is mutated only in its reduced form.
const WHOLE_LIMIT: u64 = 1 << 16;
/// What the shell would act on within quotes.
const SHELL_SYNTAX: &[u8] = b"'\"`$\\";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Input {
    pub command: Vec<u8>,
    /// A path in the project, and what to put there.
    pub file: Option<(String, Vec<u8>)>,
    /// For each of the test's literals, a text that is no longer.
    pub literals: Vec<Vec<u8>>,
}

/// Stands for the way that a sound input takes through the changed code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Course {
    pub passes: bool,
    pub paths: [u64; 2],
}

pub(crate) struct Neighbourhood {
    starts: Vec<Input>,
}

impl Neighbourhood {
    pub(crate) fn of_file(test: &Test, reduction: &Reduction, bad: &Build) -> Neighbourhood {
        let whole = (reduction.bytes_before <= WHOLE_LIMIT)
            .then(|| std::fs::read(bad.source.join(&reduction.file)).ok());
        let passing = reduction.passing.iter().map(|input| input.content.to_vec());
        let texts = [reduction.content.to_vec()].into_iter().chain(passing).chain(whole.flatten());
        let input = |text| Input {
            command: test.command.to_vec(),
            file: Some((reduction.file.clone(), text)),
            literals: Vec::new(),
        };
        Neighbourhood { starts: texts.map(input).collect() }
    }

    pub(crate) fn of_words(test: &Test, literals: &[Literal]) -> Neighbourhood {
        let literals = literals.iter().map(|literal| literal.text.clone()).collect();
        Neighbourhood {
            starts: vec![Input { command: test.command.to_vec(), file: None, literals }],
        }
    }

    /// Has up to `count` inputs run, each with its number. `run` gives `None` for one that the twin refuses.
    /// An input that takes a new course is mutated in its turn, the failing and the passing ones equally often.
    pub(crate) fn explore(
        &self,
        count: usize,
        is_spent: impl Fn() -> bool,
        mut run: impl FnMut(usize, &Input) -> Result<Option<Course>>,
    ) -> Result<()> {
        // A secret with one character changed would not be masked.
        if self
            .starts
            .iter()
            .flat_map(Input::texts)
            .any(|text| whybroke_secrets::current().are_in(text))
        {
            return Ok(());
        }
        let (mut tried, mut courses) = (BTreeSet::new(), BTreeSet::new());
        let mut limit = count.min(PATIENCE);
        let mut parents = [self.starts.clone(), self.starts.clone()];
        let mut starts = self.starts.iter().filter(|start| start.file.is_some()).cloned();
        for seed in (0..ATTEMPTS * count).take_while(|_| !is_spent()) {
            let (pool, random) = (&parents[seed % 2], &mut Rng::with_seed(!seed as u64));
            let parent = &pool[random.usize(..pool.len())];
            let input = starts.next().or_else(|| self.mutated(parent, random));
            let Some(input) = input.filter(|new| tried.len() < limit && tried.insert(new.clone()))
            else {
                continue;
            };
            if let Some(course) = run(tried.len(), &input)?.filter(|&course| courses.insert(course))
            {
                parents[usize::from(course.passes)].push(input);
                limit = count.min(tried.len() + PATIENCE);
            }
        }
        Ok(())
    }

    /// `None` if a literal would outgrow its room, or the shell would read the command in another way.
    fn mutated(&self, parent: &Input, random: &mut Rng) -> Option<Input> {
        let (mut input, seed) = (parent.clone(), random.u64(..));
        if let Some((_, text)) = &mut input.file {
            *text = mutation(text, seed);
            return Some(input);
        }
        // The longer a text is, the more likely it is the test's data.
        let (words, originals) = (quoted_words(&input.command), &self.starts[0].literals);
        let lengths = originals.iter().map(Vec::len).chain(words.iter().map(|word| word.len() + 1));
        let lots =
            lengths.enumerate().flat_map(|(index, length)| std::iter::repeat_n(index, length));
        // A literal changes alone. Another may only shape the output, and would hide what this one does.
        let is_free = |&index: &usize| match originals
            .iter()
            .zip(&parent.literals)
            .position(|(old, new)| old != new)
        {
            Some(changed) => index == changed,
            None => index >= originals.len() || parent.command == self.starts[0].command,
        };
        let index = random.choice(Vec::from_iter(lots.filter(is_free)))?;
        if let Some(literal) = input.literals.get_mut(index) {
            *literal = mutation(literal, seed);
            return (literal.len() <= originals[index].len()).then_some(input);
        }
        let word = words[index - originals.len()].clone();
        let old = &parent.command[word.clone()];
        let new = mutation(old, seed);
        let syntax = |text: &[u8]| {
            Vec::from_iter(text.iter().copied().filter(|byte| SHELL_SYNTAX.contains(byte)))
        };
        let is_alike = syntax(old) == syntax(&new);
        input.command.splice(word, new);
        is_alike.then_some(input)
    }
}

impl Input {
    fn texts(&self) -> impl Iterator<Item = &Vec<u8>> {
        let file = self.file.iter().map(|(_, text)| text);
        [&self.command].into_iter().chain(file).chain(&self.literals)
    }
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
