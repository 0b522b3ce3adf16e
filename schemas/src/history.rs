//! The states of a working tree in which its tests have passed, and their results over time.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::changes::Mode;
use crate::{Bytes, Digest};

/// Older results are forgotten. The states do not depend on them.
const RESULT_LIMIT: usize = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// Oldest first. Each is the last in which some test has passed.
    pub states: Vec<State>,
    /// Oldest first.
    pub results: Vec<Results>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    pub tree: Digest,
    /// Each path, with the digest under which its content is stored.
    pub files: Vec<(Bytes, Mode, Digest)>,
    pub folders: Vec<Bytes>,
    pub passed: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Results {
    /// In seconds since 1970.
    pub time: u64,
    pub tree: Digest,
    pub passing: usize,
    pub failing: Vec<String>,
}

impl History {
    pub fn add(&mut self, state: State, results: Results) {
        self.states.push(state);
        let mut later = BTreeSet::new();
        self.states.reverse();
        self.states.retain(|state| {
            let known = later.len();
            later.extend(state.passed.iter().cloned());
            later.len() > known
        });
        self.states.reverse();
        self.results.push(results);
        self.results.drain(..self.results.len().saturating_sub(RESULT_LIMIT));
    }

    /// The state in which most of these tests passed, and of several the latest.
    pub fn good_state(&self, failing: &[String]) -> Option<&State> {
        let passed =
            |state: &&State| failing.iter().filter(|it| state.passed.contains(*it)).count();
        self.states.iter().max_by_key(passed).filter(|it| passed(it) > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_stays_while_it_is_the_last_for_some_test() {
        let names = |text: &str| Vec::from_iter(text.chars().map(String::from));
        let mut history = History::default();
        for (number, passed) in (0..).zip(["abc", "abc", "bc", "c", "c", ""]) {
            let (tree, passed) = (Digest([number; 32]), BTreeSet::from_iter(names(passed)));
            let results = Results { time: 0, tree, passing: passed.len(), failing: Vec::new() };
            history.add(State { tree, files: Vec::new(), folders: Vec::new(), passed }, results);
        }
        assert_eq!(Vec::from_iter(history.states.iter().map(|it| it.tree.0[0])), [1, 2, 4]);
        let good = |failing| history.good_state(&names(failing)).map(|it| it.tree.0[0]);
        assert_eq!(["c", "b", "ac", "z"].map(good), [Some(4), Some(2), Some(1), None]);
    }
}
