//! How a run leaves the models of the passing runs. A report makes the sentences.

use serde::{Deserialize, Serialize};

use crate::automata::Step;
use crate::invariants::{Claim, Site};
use crate::points::{PointKind, Value};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Anomaly {
    /// One value for each column of the rule's site, and whether the line writes it.
    Values { rule: Rule, values: Vec<(Value, bool)> },
    /// A step that the function's automaton does not allow after the `last`.
    Order { step: Step, last: Option<Step>, allowed: Vec<Step> },
    /// With the last point that was traced.
    Crash { signal: i32, point: PointKind },
}

/// An invariant. Its site has only the columns that it speaks of, in the claim's order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rule {
    pub site: Site,
    pub claim: Claim,
}

/// What the passing tests had in common, and a step lacks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Objection {
    /// Of format versions 1 and 2.
    Worded(String),
    Rule(Box<Rule>),
    /// None of so many tests that run its function went its way.
    Way(usize),
}

impl Rule {
    pub fn new(site: &Site, claim: &Claim) -> Rule {
        let variables = claim.variables();
        let columns = variables.iter().map(|&own| site.columns[usize::from(own)].clone()).collect();
        let (function, constants) = (site.function.clone(), site.constants.clone());
        let mut claim = claim.clone();
        claim.renumber(|old| variables.iter().take_while(|&&own| own != old).count() as u16);
        Rule { site: Site { function, spot: site.spot, columns, constants }, claim }
    }
}
