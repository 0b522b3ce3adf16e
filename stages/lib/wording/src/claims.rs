//! What a sentence says of a run, in a form that a debugger can check.
//!
//! Each phrase that states a fact goes through a [`Ledger`], and only small words join the phrases.

use std::cell::RefCell;

use whybroke_schemas::Bytes;
use whybroke_schemas::changes::Side;
use whybroke_schemas::evidence::{Sighting, Statement, Test, Write};
use whybroke_schemas::facts::{Datum, Usage, Way};
use whybroke_schemas::findings::{Moment, Place};
use whybroke_schemas::outcomes::End;

#[derive(Clone, Debug)]
pub struct Claim {
    pub side: Side,
    pub moment: Moment,
    /// The words that make it. Empty if it is shown beside the sentence, as a step's place is.
    pub text: String,
    pub assertion: Assertion,
}

#[derive(Clone, Debug)]
pub enum Assertion {
    /// The moment lies there, in the version that its run is of.
    Place(Place),
    Value {
        name: String,
        datum: Datum,
        sighting: Sighting,
    },
    /// The value is the same in so many visits up to the moment.
    Still {
        name: String,
        rounds: u32,
        sighting: Sighting,
    },
    Branch(Test),
    /// What the call of the moment does next.
    Way(Way),
    Call {
        callee: String,
    },
    /// The call does not return, and the run goes on in this function.
    Jump {
        lands: String,
    },
    /// The run comes to the moment's point so often, or at least so often.
    Count {
        times: u64,
        is_least: bool,
    },
    /// The run comes to the line of these points so often, and the moment starts this visit.
    Visits {
        points: Vec<u32>,
        times: u64,
        is_least: bool,
        visit: Option<u64>,
    },
    /// From the moment until another or the end, the run comes to none of these points.
    Absence {
        until: Option<Moment>,
        points: Vec<u32>,
        callee: Option<String>,
    },
    /// Nothing writes the value between the moment's statement and this read. Unless `is_possible`,
    /// that statement does.
    Write {
        name: String,
        read: Sighting,
        is_possible: bool,
    },
    /// The moment's process ends so. With `is_fault`, it faults at the moment.
    End {
        end: End,
        is_fault: bool,
    },
    /// The run writes these bytes. Without any, it writes nothing more there.
    Output {
        descriptor: i32,
        bytes: Option<Bytes>,
    },
    /// The run starts a program with this string among its arguments and variables.
    Command(Option<Bytes>),
    /// `allocation` is the call that has made the block.
    Use {
        usage: Usage,
        callee: Option<String>,
        allocation: Option<Moment>,
    },
    /// A tool has printed this.
    Complaint(String),
}

#[derive(Default)]
pub struct Ledger(RefCell<Vec<Claim>>);

impl Ledger {
    /// Returns the text. A finding of an old format has no moments, and so no claims.
    pub fn say(
        &self,
        side: Side,
        moment: Option<&Moment>,
        assertion: Assertion,
        text: String,
    ) -> String {
        let claim =
            |moment: &Moment| Claim { side, moment: moment.clone(), text: text.clone(), assertion };
        self.0.borrow_mut().extend(moment.filter(|it| !it.stream.is_empty()).map(claim));
        text
    }

    pub fn place(&self, Statement { side, moment, place }: &Statement, text: String) -> String {
        self.say(*side, Some(moment), Assertion::Place(place.clone()), text)
    }

    pub fn test(&self, side: Side, test: Option<&Test>, text: String) -> String {
        match test {
            Some(test) => {
                self.say(side, Some(&test.sighting.moment), Assertion::Branch(test.clone()), text)
            }
            None => text,
        }
    }

    pub fn value(
        &self,
        side: Side,
        (name, datum, sighting): (&str, &Datum, Option<&Sighting>),
        text: String,
    ) -> String {
        let Some(sighting) = sighting else { return text };
        let assertion = Assertion::Value {
            name: name.to_owned(),
            datum: datum.clone(),
            sighting: sighting.clone(),
        };
        self.say(side, Some(&sighting.moment), assertion, text)
    }

    pub fn write(&self, name: &str, read: &Sighting, write: &Write, text: String) -> String {
        let assertion = Assertion::Write {
            name: name.to_owned(),
            read: read.clone(),
            is_possible: write.is_possible,
        };
        self.place(
            &write.statement,
            self.say(write.statement.side, Some(&write.moment), assertion, text),
        )
    }

    /// Those whose words have ended up in this text.
    pub fn claims_of(self, text: &str) -> Vec<Claim> {
        self.0.into_inner().into_iter().filter(|it| text.contains(&it.text)).collect()
    }
}
