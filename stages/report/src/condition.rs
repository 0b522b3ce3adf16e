//! When the changed code does harm, for each form of the report.

use serde_json::{Value, json};
use whybroke_differ::Carrier;
use whybroke_schemas::changes::Side;
use whybroke_schemas::conditions::Support;
use whybroke_schemas::findings::Place;
use whybroke_wording::conditions::{phrase, support, text};

use crate::failure::Failure;
use crate::forward::carry_place;

pub(crate) struct Condition {
    pub facts: Vec<Fact>,
    support: Support,
}

pub(crate) struct Fact {
    text: String,
    phrase: String,
    /// In the lines of the bad version.
    pub place: Place,
    is_of_twin: bool,
    support: Support,
}

impl Failure {
    pub(crate) fn condition(&self) -> Option<Condition> {
        let found = self.pair.conditions.iter().find(|found| found.test == self.tests[0])?;
        let carrier = self.pair.since.as_ref().map(|since| Carrier::new(&since.files));
        let condition = found.condition.as_ref()?;
        let facts = condition.facts.iter().map(|fact| {
            let mut place = fact.place.clone();
            carrier.iter().for_each(|carrier| carry_place(&mut place, carrier));
            Fact {
                text: text(&found.points[fact.side], fact),
                phrase: phrase(&found.points[fact.side], fact, &place),
                place,
                is_of_twin: fact.side == Side::Good,
                support: fact.support,
            }
        });
        Some(Condition { facts: facts.collect(), support: condition.support })
    }
}

impl Condition {
    pub(crate) fn sentence(&self) -> String {
        let facts = Vec::from_iter(self.facts.iter().map(|fact| &fact.phrase[..])).join(", and ");
        format!("it fails when {facts}: {}", support(self.support))
    }
}

impl Fact {
    pub(crate) fn json(&self) -> Value {
        json!({
            "text": self.text,
            "file": self.place.file,
            "line": self.place.line,
            "function": self.place.function,
            "old_code": self.is_of_twin,
            "harmful": self.support.harmful,
            "harmless": self.support.harmless,
        })
    }
}
