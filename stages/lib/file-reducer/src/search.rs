//! The interface between the passes and the test: a pass offers edits, and the search keeps those
//! that are interesting.

use std::fmt;

use anyhow::{Result, ensure};
use whybroke_delta_debugging::Outcome;

use crate::draft::{Draft, Edit};
use crate::gate::Gate;
use crate::grammar::Grammar;
use crate::outline::outline;
use crate::tree::SyntaxTree;

/// The error that unwinds a search when its budget is spent or the user interrupts it.
#[derive(Debug)]
pub struct Stopped;

impl fmt::Display for Stopped {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("stopped before the first runs of the script ended")
    }
}

impl std::error::Error for Stopped {}

/// Whether a search ran to its end.
pub fn completed(result: Result<()>) -> Result<bool> {
    match result {
        Err(error) if error.is::<Stopped>() => Ok(false),
        other => other.map(|()| true),
    }
}

/// Judges a candidate, given those likely to be asked about next.
pub type InterestingnessTest<'a> =
    dyn FnMut(&Vec<u8>, &mut dyn Iterator<Item = Vec<u8>>) -> Result<Outcome> + 'a;

/// How many upcoming edits are examined to find work for spare workers.
const LOOKAHEAD: usize = 128;

pub struct EditSearch<'a> {
    pub draft: Draft,
    pub gate: Gate,
    /// Whether the gate may hold candidates back.
    pub gated: bool,
    /// How many candidates have reached the oracle since the last gain.
    pub misses: usize,
    pub is_c_family: bool,
    /// The names that a compiler has quoted in its errors on the last candidate, if the test shows those.
    pub blamed: Vec<Vec<u8>>,
    oracle: &'a mut InterestingnessTest<'a>,
    stopped: &'a dyn Fn() -> bool,
}

impl<'a> EditSearch<'a> {
    pub fn new(
        text: Vec<u8>,
        grammar: Option<Grammar>,
        oracle: &'a mut InterestingnessTest<'a>,
        stopped: &'a dyn Fn() -> bool,
    ) -> Self {
        let is_c_family = grammar.as_ref().is_some_and(Grammar::is_c_family);
        let gate = Gate::new(grammar, &text);
        EditSearch {
            draft: Draft::new(text),
            gate,
            gated: true,
            misses: 0,
            is_c_family,
            blamed: Vec::new(),
            oracle,
            stopped,
        }
    }

    pub fn text(&self) -> &[u8] {
        &self.draft.text
    }

    /// Makes the current text the one to which the positions in later edits refer.
    pub fn rebase(&mut self) {
        self.draft = Draft::new(std::mem::take(&mut self.draft.text));
        self.misses = 0;
    }

    pub fn tree(&self) -> SyntaxTree {
        let syntax = self.gate.grammar.as_ref().and_then(|grammar| grammar.tree(self.text()));
        syntax.unwrap_or_else(|| outline(self.text()))
    }

    /// Takes `edit` if it gives a shorter, interesting text.
    pub fn offer(&mut self, edit: &Edit, upcoming: impl Iterator<Item = Edit>) -> Result<bool> {
        ensure!(!(self.stopped)(), Stopped);
        self.blamed.clear();
        let (draft, gate, gated) = (&self.draft, &self.gate, self.gated);
        let admit = |edit: &Edit| {
            let candidate = draft.preview(edit)?;
            let damage = gate.damage(&candidate);
            (!gated || gate.admits(damage)).then_some((candidate, damage))
        };
        let Some((candidate, damage)) = admit(edit) else { return Ok(false) };
        let outcome = {
            let mut upcoming = upcoming.take(LOOKAHEAD).filter_map(|edit| Some(admit(&edit)?.0));
            (self.oracle)(&candidate, &mut upcoming)?
        };
        if let Outcome::Unresolved(names) = &outcome {
            self.blamed.extend(names.split(' ').map(Vec::from));
        }
        let interesting = outcome == Outcome::Shows;
        self.gate.learn(damage, interesting);
        self.misses = if interesting { 0 } else { self.misses + 1 };
        if interesting {
            self.draft.apply(edit);
            self.gate.measure(&candidate);
        }
        Ok(interesting)
    }

    pub fn offer_each(&mut self, mut edits: impl Iterator<Item = Edit> + Clone) -> Result<()> {
        while let Some(edit) = edits.next() {
            self.offer(&edit, edits.clone())?;
        }
        Ok(())
    }
}
