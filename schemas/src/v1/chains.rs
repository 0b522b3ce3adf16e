//! Findings of format version 1, which held sentences.

use serde::{Deserialize, Serialize};

use super::converted;
use crate::anomalies::Objection;
use crate::facts::Fact;
use crate::findings::{
    self, Basis, Course, FindingKind, Force, Moment, Place, Proof, Range, Reading,
};

#[derive(Serialize, Deserialize)]
pub(crate) struct Findings {
    chains: Vec<Chain>,
    warnings: Vec<String>,
}

impl From<Findings> for findings::Findings {
    fn from(Findings { chains, warnings }: Findings) -> Self {
        Self { chains: converted(chains), warnings }
    }
}

#[derive(Serialize, Deserialize)]
struct Chain {
    test: String,
    basis: Basis,
    reduced: bool,
    steps: Vec<Finding>,
    omitted: u64,
    differences: Vec<Finding>,
    anomalies: Vec<Finding>,
    filtered: u64,
    events: u64,
}

impl From<Chain> for findings::Chain {
    fn from(old: Chain) -> Self {
        let Chain { test, basis, reduced, omitted, filtered, events, .. } = old;
        let [steps, differences, anomalies] =
            [old.steps, old.differences, old.anomalies].map(converted);
        Self {
            test,
            basis,
            reduced,
            steps,
            omitted,
            differences,
            anomalies,
            filtered,
            events,
            ..Self::default()
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Finding {
    kind: FindingKind,
    place: Place,
    seen: String,
    expected: Option<String>,
    unusual: Option<String>,
    count: u64,
    moment: Moment,
    callers: Vec<Place>,
    remedies: Vec<Vec<Force>>,
    proof: Option<Proof>,
    extends: bool,
    values: Vec<Reading>,
    range: Option<Range>,
    course: Course,
}

impl From<Finding> for findings::Finding {
    fn from(old: Finding) -> Self {
        Self {
            kind: old.kind,
            place: old.place,
            fact: Fact::Worded { seen: old.seen, expected: old.expected },
            unusual: old.unusual.map(Objection::Worded),
            count: old.count,
            moment: old.moment,
            callers: old.callers,
            remedies: old.remedies,
            proof: old.proof,
            extends: old.extends,
            values: old.values,
            range: old.range,
            course: old.course,
            ..Self::default()
        }
    }
}
