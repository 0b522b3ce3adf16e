//! Walks a nondeterministic automaton with empty moves.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::automata::Automaton;

/// The most transitions that are cached, since there can be exponentially many sets of states.
const REMEMBERED_MOVES: usize = 100_000;

/// A set of states in order, closed under empty moves.
pub type States = Rc<[u32]>;

/// Caches the transitions that it has computed, so each step of a loop in a trace costs only one
/// look-up.
#[derive(Default)]
pub struct Walker {
    moves: FxHashMap<(States, u32), Option<States>>,
}

impl Walker {
    pub fn closure(automaton: &Automaton, states: impl IntoIterator<Item = u32>) -> States {
        let mut seen = FxHashSet::default();
        let mut closure: Vec<u32> =
            states.into_iter().filter(|&state| seen.insert(state)).collect();
        let mut next = 0;
        while let Some(&state) = closure.get(next) {
            closure.extend(
                automaton.states[state as usize].empty_moves.iter().filter(|&&to| seen.insert(to)),
            );
            next += 1;
        }
        closure.sort_unstable();
        closure.into()
    }

    /// `None` when no state has an edge for the step.
    pub fn advance(&mut self, automaton: &Automaton, from: &States, step: u32) -> Option<States> {
        if self.moves.len() == REMEMBERED_MOVES {
            self.forget();
        }
        let follow = || {
            let edges = from.iter().flat_map(|&state| &automaton.states[state as usize].edges);
            let to =
                Walker::closure(automaton, edges.filter(|edge| edge.0 == step).map(|edge| edge.1));
            (!to.is_empty()).then_some(to)
        };
        self.moves.entry((from.clone(), step)).or_insert_with(follow).clone()
    }

    /// Clears the cache. It must be called whenever the automaton changes.
    pub fn forget(&mut self) {
        self.moves = FxHashMap::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two states with a cycle of empty moves between them, and step 7 from the second to a third.
    fn automaton() -> Automaton {
        let mut states = vec![whybroke_schemas::automata::State::default(); 3];
        states[0].empty_moves.push(1);
        states[1].empty_moves.push(0);
        states[1].edges.push((7, 2));
        Automaton { start: 0, states }
    }

    #[test]
    fn a_step_can_follow_a_cycle_of_empty_moves() {
        let (automaton, mut walker) = (automaton(), Walker::default());
        let start = Walker::closure(&automaton, [0]);
        assert_eq!(*start, [0, 1]);
        assert_eq!(walker.advance(&automaton, &start, 7), Some([2].into()));
        assert_eq!(walker.advance(&automaton, &start, 8), None);
    }

    #[test]
    fn a_new_edge_is_taken_once_the_cache_is_cleared() {
        let (mut automaton, mut walker) = (automaton(), Walker::default());
        let start = Walker::closure(&automaton, [0]);
        assert_eq!(walker.advance(&automaton, &start, 8), None);
        automaton.states[0].edges.push((8, 1));
        walker.forget();
        assert_eq!(walker.advance(&automaton, &start, 8), Some([0, 1].into()));
    }
}
