//! Decides which invariants the evidence justifies, and which of those follow from others.
//!
//! Each kind has a chance that its samples all fit by accident. An invariant is kept when that
//! chance is below 1%. `docs/models.md` lists the chances.

mod implications;
mod linear;
mod pairs;
mod variables;

use rustc_hash::FxHashSet;
use whybroke_schemas::invariants::{Claim, Column, Evidence, Invariant, Outcomes, Seen, Site};

use crate::learn::SET_LIMIT;
use crate::shape::Shape;

const CONFIDENCE: f64 = 0.99;

struct Justifier<'c> {
    columns: &'c [Column],
    shape: &'c Shape,
    evidence: &'c Evidence,
    /// For each column, the first column that it always equals. As in Daikon, only that leader is
    /// given invariants.
    leaders: Vec<usize>,
    /// The pairs of columns that a line, a set of pairs or a membership describes fully, so that
    /// weaker invariants are not needed.
    tied: FxHashSet<[usize; 2]>,
    found: Vec<Invariant>,
}

pub(crate) fn invariants(site: &Site, shape: &Shape, evidence: &Evidence) -> Vec<Invariant> {
    let (columns, leaders) = (&site.columns[..], (0..site.columns.len()).collect());
    let mut justifier = Justifier {
        columns,
        shape,
        evidence,
        leaders,
        tied: FxHashSet::default(),
        found: Vec::new(),
    };
    justifier.equalities();
    (0..columns.len()).for_each(|it| justifier.variable(it));
    justifier.linear();
    (0..shape.pairs.len()).for_each(|it| justifier.pair(it));
    justifier.implications();
    // An invariant that speaks only of entry values is left out here, since the entry point has it
    // too.
    let is_about_exit = |it: &Invariant| {
        it.claim.variables().iter().any(|&it| !columns[usize::from(it)].is_original)
    };
    justifier.found.retain(is_about_exit);
    justifier.found
}

impl Justifier<'_> {
    /// Keeps a claim if the chance of an `accident` is small enough, and returns whether it did.
    fn keep(&mut self, claim: Claim, samples: u64, accident: f64, is_implied: bool) -> bool {
        let confidence = 1.0 - accident;
        let is_justified = confidence >= CONFIDENCE;
        self.found.extend(is_justified.then_some(Invariant {
            claim,
            samples,
            confidence,
            is_implied,
        }));
        is_justified
    }

    fn seen(&self, column: usize) -> &Seen {
        &self.evidence.variables[column]
    }

    /// A lower bound on the number of distinct values that a column has had.
    fn variety(&self, column: usize) -> usize {
        let Seen { is_wide, values, .. } = self.seen(column);
        if *is_wide { SET_LIMIT + 1 } else { values.len() }
    }

    /// Whether this column, or the sequence that it is part of, always equals a leader that
    /// represents it.
    fn is_follower(&self, column: usize) -> bool {
        let whole = self.columns[column].whole.map(usize::from);
        self.leaders[column] != column
            || whole.is_some_and(|it| self.is_follower(it) || self.variety(it) == 1)
    }

    /// `None` if the two are not compared.
    fn outcomes(&self, a: usize, b: usize) -> Option<Outcomes> {
        let outcomes = self.evidence.pairs[self.shape.pair(a, b)?].outcomes;
        Some(if a < b { outcomes } else { outcomes.mirrored() })
    }
}

/// The probability that all samples fit, if each one fits with the probability `chance`.
fn all_fit(chance: f64, samples: u64) -> f64 {
    chance.powf(samples as f64)
}

/// The probability that one more value, as likely as each of the known `values`, would have been
/// missed in all samples.
fn none_more(values: f64, samples: u64) -> f64 {
    all_fit(values / (values + 1.0), samples)
}
