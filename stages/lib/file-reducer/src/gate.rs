//! Skips candidates that break the text's syntax, once the test has rejected several such
//! candidates in a row.

use crate::grammar::Grammar;
use crate::tokens::{LexemeKind, paired, solid_tokens};

/// How many refusals in a row show that the test cares about a kind of damage.
const PATIENCE: u32 = 4;

#[derive(Clone, Copy)]
pub enum Damage {
    Syntax,
    Balance,
}

pub struct Gate {
    pub grammar: Option<Grammar>,
    /// Whether the best text so far parses.
    parses: bool,
    strays: usize,
    refusals: [u32; 2],
}

impl Gate {
    pub fn new(grammar: Option<Grammar>, text: &[u8]) -> Gate {
        let mut gate = Gate { grammar, parses: false, strays: 0, refusals: [0; 2] };
        gate.measure(text);
        gate
    }

    /// Makes `text` the baseline against which the damage in a candidate is measured.
    pub fn measure(&mut self, text: &[u8]) {
        self.parses = self.accepts(text);
        self.strays = strays(text);
    }

    pub fn knows_syntax(&self) -> bool {
        self.parses
    }

    pub fn damage(&self, candidate: &[u8]) -> Option<Damage> {
        if self.parses {
            (!self.accepts(candidate)).then_some(Damage::Syntax)
        } else {
            (strays(candidate) > self.strays).then_some(Damage::Balance)
        }
    }

    pub fn admits(&self, damage: Option<Damage>) -> bool {
        damage.is_none_or(|damage| self.refusals[damage as usize] < PATIENCE)
    }

    pub fn learn(&mut self, damage: Option<Damage>, interesting: bool) {
        if let Some(damage) = damage {
            let refusals = &mut self.refusals[damage as usize];
            *refusals = if interesting { 0 } else { refusals.saturating_add(1) };
        }
    }

    fn accepts(&self, text: &[u8]) -> bool {
        self.grammar.as_ref().is_some_and(|grammar| grammar.accepts(text))
    }
}

/// Counts the brackets and quotes that have no partner.
fn strays(text: &[u8]) -> usize {
    let tokens = solid_tokens(text);
    let marks = tokens.iter().zip(paired(&tokens)).filter(|(_, paired)| !paired);
    marks
        .filter(|(t, _)| t.nesting() != 0 || matches!(t.kind, LexemeKind::Mark(b'"' | b'\'')))
        .count()
}
