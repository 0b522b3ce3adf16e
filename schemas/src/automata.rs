//! The order of lines and calls within each function, over the passing runs.

use serde::{Deserialize, Serialize};

use crate::Digest;
use crate::points::Function;

/// A model keeps its distinct sequences beside its automata, so that any two models merge.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Automata {
    /// The digest of the sources that were traced.
    pub tree: Digest,
    /// Ordered by function.
    pub functions: Vec<FunctionModel>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FunctionModel {
    pub function: Function,
    /// In order. Sequences and edges refer to steps by index.
    pub steps: Vec<Step>,
    /// What each distinct call did, changed lines included; in order.
    pub sequences: Vec<Vec<u32>>,
    /// Absent from a partial model.
    pub automaton: Option<Automaton>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Step {
    Line(u32),
    Call(String),
    /// A call through a pointer to code outside the project.
    UnknownCall,
    Return,
    /// The call ended by an exception, a `longjmp` or the end of the process.
    Abandon,
}

/// A nondeterministic automaton with empty moves. States are indexes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Automaton {
    pub start: u32,
    pub states: Vec<State>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub accepting: bool,
    /// Pairs of a step and the state that it leads to.
    pub edges: Vec<(u32, u32)>,
    pub empty_moves: Vec<u32>,
}
