//! kBehavior (Mariani, Pastore and Pezzè, 2011), with matches of two steps and no minimisation.
//!
//! Where a sequence leaves the automaton, the learner looks further along it for two steps that the
//! automaton can already take somewhere, and builds a bridge to that place. Loops and optional
//! parts both come from this one rule. It only adds edges, so every sequence stays accepted.

use rustc_hash::FxHashMap;
use whybroke_flow::{States, Walker};
use whybroke_schemas::automata::{Automaton, State};

/// The length of a match.
const K: usize = 2;

pub(crate) fn learn(sequences: &[impl AsRef<[u32]>]) -> Automaton {
    let mut learner = KBehavior::default();
    learner.new_state();
    for (index, sequence) in sequences.iter().enumerate() {
        learner.add(sequence.as_ref(), index == 0);
    }
    learner.automaton
}

#[derive(Default)]
struct KBehavior {
    automaton: Automaton,
    walker: Walker,
    /// For each step, the states that have an edge for it, oldest first.
    sources: FxHashMap<u32, Vec<u32>>,
}

impl KBehavior {
    fn add(&mut self, mut rest: &[u32], is_first: bool) {
        let mut state = self.automaton.start;
        if is_first {
            for &step in rest.split_off(..K.min(rest.len())).unwrap_or_default() {
                state = self.grow(state, step);
            }
        } else {
            let (consumed, reached) = self.walk(state, rest);
            if consumed == rest.len() && reached.iter().any(|&it| self.state(it).accepting) {
                return;
            }
            (state, rest) = (if consumed == 0 { state } else { reached[0] }, &rest[consumed..]);
        }
        while let [step, after @ ..] = rest {
            match self.first_match(rest) {
                None => (state, rest) = (self.grow(state, *step), after),
                Some((gap, target)) => {
                    self.bridge(state, &rest[..gap], target);
                    let (consumed, reached) = self.walk(target, &rest[gap..]);
                    (state, rest) = (reached[0], &rest[gap + consumed..]);
                }
            }
        }
        self.state(state).accepting = true;
    }

    /// How many steps can be taken from a state, and where they lead.
    fn walk(&mut self, from: u32, steps: &[u32]) -> (usize, States) {
        let mut reached = Walker::closure(&self.automaton, [from]);
        for (consumed, &step) in steps.iter().enumerate() {
            match self.walker.advance(&self.automaton, &reached, step) {
                Some(next) => reached = next,
                None => return (consumed, reached),
            }
        }
        (steps.len(), reached)
    }

    /// Finds the first position in `steps` from which some state can take the next `K` steps.
    /// Returns it with the oldest such state.
    fn first_match(&mut self, steps: &[u32]) -> Option<(usize, u32)> {
        let mut tried = rustc_hash::FxHashSet::default();
        steps.windows(K).enumerate().filter(|it| tried.insert(it.1)).find_map(|(gap, window)| {
            let sources = self
                .sources
                .get(&window[0])
                .filter(|_| self.sources.contains_key(&window[K - 1]))?
                .clone();
            sources
                .into_iter()
                .find(|&source| self.walk(source, window).0 == K)
                .map(|source| (gap, source))
        })
    }

    fn bridge(&mut self, mut from: u32, gap: &[u32], to: u32) {
        if from == to {
            from = self.split(to);
        }
        if gap.is_empty() {
            return self.add_empty_move(from, to);
        }
        let inner = learn(&[gap]);
        let copies: Vec<u32> = (0..)
            .zip(&inner.states)
            .map(|(index, state)| match (index == inner.start, state.accepting) {
                (true, _) => from,
                (false, true) => to,
                (false, false) => self.new_state(),
            })
            .collect();
        for (state, &copy) in inner.states.iter().zip(&copies) {
            state
                .edges
                .iter()
                .for_each(|&(step, next)| self.add_edge(copy, step, copies[next as usize]));
            state
                .empty_moves
                .iter()
                .for_each(|&next| self.add_empty_move(copy, copies[next as usize]));
        }
        if inner.states[inner.start as usize].accepting {
            self.add_empty_move(from, to);
        }
    }

    /// Inserts a new state before `state`. Without it, a bridge from a state to itself would create
    /// a loop that no run has shown.
    fn split(&mut self, state: u32) -> u32 {
        let before = self.new_state();
        let Automaton { start, states } = &mut self.automaton;
        let targets = states
            .iter_mut()
            .flat_map(|it| it.edges.iter_mut().map(|edge| &mut edge.1).chain(&mut it.empty_moves));
        targets
            .chain([start])
            .filter(|target| **target == state)
            .for_each(|target| *target = before);
        self.add_empty_move(before, state);
        before
    }

    fn grow(&mut self, from: u32, step: u32) -> u32 {
        let to = self.new_state();
        self.add_edge(from, step, to);
        to
    }

    fn add_edge(&mut self, from: u32, step: u32, to: u32) {
        self.state(from).edges.push((step, to));
        let sources = self.sources.entry(step).or_default();
        if let Err(position) = sources.binary_search(&from) {
            sources.insert(position, from);
        }
        self.walker.forget();
    }

    fn add_empty_move(&mut self, from: u32, to: u32) {
        self.state(from).empty_moves.push(to);
        self.walker.forget();
    }

    fn new_state(&mut self) -> u32 {
        self.automaton.states.push(State::default());
        self.automaton.states.len() as u32 - 1
    }

    fn state(&mut self, index: u32) -> &mut State {
        &mut self.automaton.states[index as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts(automaton: &Automaton, steps: &[u32]) -> bool {
        let start = Walker::closure(automaton, [automaton.start]);
        let mut walker = Walker::default();
        let end =
            steps.iter().try_fold(start, |states, &step| walker.advance(automaton, &states, step));
        end.is_some_and(|end| end.iter().any(|&state| automaton.states[state as usize].accepting))
    }

    /// Each argument is a list of words, and each letter a step.
    fn check(training: &str, accepted: &str, rejected: &str) {
        let words = |list: &str| -> Vec<Vec<u32>> {
            list.split_whitespace().map(|word| word.chars().map(u32::from).collect()).collect()
        };
        let automaton = learn(&words(training));
        for (list, wanted) in [(training, true), (accepted, true), (rejected, false)] {
            for (word, steps) in list.split_whitespace().zip(words(list)) {
                assert_eq!(accepts(&automaton, &steps), wanted, "{word} after {training}");
            }
        }
    }

    #[test]
    fn known_languages() {
        check("abcabcabcd", "d abcd", "abd abc");
        check("abcde abxyxyxyzde", "abzde abxycde", "abde abxzde");
        check("abcd abxcd", "", "abxxcd");
        check("abcde ade", "", "abde acde abcbcde");
        check("abcd abxd", "", "abd abxcd");
        check("abc ababababcd", "abcd ababc", "c cd ab abcdd");
        check("bdeeae ebdccdccdbd", "", "");
    }

    #[test]
    fn every_training_sequence_is_accepted() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let alphabet = random.u32(2..8);
            let sequences: Vec<Vec<u32>> = (0..random.usize(1..8))
                .map(|_| (0..random.usize(..30)).map(|_| random.u32(..alphabet)).collect())
                .collect();
            let automaton = learn(&sequences);
            assert!(sequences.iter().all(|it| accepts(&automaton, it)), "seed {seed}");
        }
    }
}
