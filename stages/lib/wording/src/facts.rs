//! Makes sentences of the facts of a chain, and the claims that they make.

use whybroke_schemas::changes::Side;
use whybroke_schemas::evidence::Omission;
use whybroke_schemas::facts::{Deed, Doer, Fact, Resource, Usage};
use whybroke_schemas::findings::Finding;

use crate::claims::{Assertion, Claim, Ledger};
use crate::deeds::{Narrator, short};

pub struct Sentence {
    /// What the failing run did; or if nothing is known of that, what the passing run did.
    pub seen: String,
    /// What the passing run or runs did.
    pub expected: Option<String>,
    /// An anomaly of the models has none.
    pub claims: Vec<Claim>,
}

pub fn sentence(finding: &Finding) -> Sentence {
    let (deed, operands, doer) = match &finding.fact {
        Fact::Worded { seen, expected } => {
            return Sentence { seen: seen.clone(), expected: expected.clone(), claims: Vec::new() };
        }
        Fact::Anomalous { anomaly, is_witnessed } => {
            let (seen, expected) =
                crate::anomalies::anomaly(anomaly, &finding.place.function, *is_witnessed);
            return Sentence { seen, expected, claims: Vec::new() };
        }
        Fact::Observed { deed, operands, doer } => (deed, operands, doer),
    };
    let (ledger, evidence, function) =
        (Ledger::default(), &finding.evidence, short(&finding.place.function));
    let failing = Narrator { side: Side::Bad, function, deed, operands, evidence, ledger: &ledger };
    let passing = Narrator { side: Side::Good, ..failing };
    let (seen, expected) = match doer {
        Doer::Both | Doer::Alike { .. } => {
            let own = evidence
                .passing_function
                .as_ref()
                .map(|name| format!(" (there the function is {})", short(name)));
            (failing.whole(), passing.contrast().map(|text| text + &own.unwrap_or_default()))
        }
        Doer::Failing { is_changed: true } => (failing.whole(), None),
        Doer::Failing { is_changed: false } => (failing.whole(), passing.other_way()),
        Doer::Passing { is_changed, function } => {
            let (own, omission) =
                (Narrator { function: short(function), ..passing }, failing.omission());
            let lead = match (*is_changed, &omission) {
                _ if *function != finding.place.function => {
                    format!("in the passing run's {}", own.function)
                }
                (_, None) => "in the passing run".to_owned(),
                (true, _) => "in the passing run, in its place".to_owned(),
                (false, _) => "in the passing run, here".to_owned(),
            };
            let told = format!("{}, {}", own.here(lead), own.whole());
            omission.map_or((told.clone(), None), |omission| (omission, Some(told)))
        }
    };
    let context = finding.context.as_ref().and_then(|it| failing.equation(it));
    let seen = context.map_or(seen.clone(), |context| format!("{seen} (for {context})"));
    evidence.statement.iter().for_each(|it| _ = ledger.place(it, String::new()));
    for (name, read, write) in &evidence.writes {
        ledger.write(name, read, write, String::new());
    }
    let claims = ledger.claims_of(&format!("{seen}; {}", expected.as_deref().unwrap_or_default()));
    Sentence { seen, expected, claims }
}

impl Narrator<'_> {
    /// Says that this run, the passing one, does not come to the step now.
    fn other_way(self) -> Option<String> {
        Some(match self.evidence.omission.as_ref()? {
            Omission::Moved { to, is_later } => {
                self.ledger.place(to, format!("the passing run comes here {}", when(*is_later)))
            }
            absence => self.absent(
                absence,
                None,
                "at this point the passing run does not come here".to_owned(),
            ),
        })
    }

    /// Says that this run, the failing one, does not do the deed now.
    fn omission(self) -> Option<String> {
        let (subject, verb, callee) = match self.deed {
            Deed::Write(written) => (written.name.clone(), "set", None),
            Deed::Branch { clause: Some((text, _)), .. } => (format!("`{text}`"), "tested", None),
            deed => (short(deed.callee()?).to_owned(), "called", deed.callee()),
        };
        let leaks = matches!(
            self.deed,
            Deed::Use { usage: Usage::Releases(Resource::Block(_) | Resource::Descriptor), .. }
        );
        Some(match self.evidence.omission.as_ref()? {
            Omission::Moved { to, is_later } => {
                let text = format!(
                    "{subject} is {verb} {}, in {}",
                    when(*is_later),
                    short(&to.place.function)
                );
                self.ledger.place(to, text)
            }
            absence => {
                let lead = if leaks { "leak: " } else { "" };
                self.absent(absence, callee, format!("{lead}{subject} is not {verb}"))
            }
        })
    }

    fn absent(self, omission: &Omission, callee: Option<&str>, text: String) -> String {
        let Omission::Absent { from, until, points } = omission.clone() else { return text };
        let assertion = Assertion::Absence { until, points, callee: callee.map(str::to_owned) };
        self.ledger.say(self.side, Some(&from), assertion, text)
    }
}

fn when(is_later: bool) -> &'static str {
    if is_later { "later" } else { "earlier" }
}

#[cfg(test)]
mod tests {
    use whybroke_schemas::changes::Sides;
    use whybroke_schemas::evidence::{Evidence, Statement};
    use whybroke_schemas::findings::{Moment, Place};

    use super::*;

    fn only_the_passing_run_calls(omission: Option<Omission>) -> String {
        let place = Place { file: "a.c".into(), line: 3, function: "main".into() };
        let doer = Doer::Passing { is_changed: false, function: "main".into() };
        let fact = Fact::Observed { deed: Deed::Call("flush".into()), operands: Vec::new(), doer };
        let evidence = Evidence { omission, ..Evidence::default() };
        crate::finding_text(&Finding { place, fact, evidence, ..Finding::default() })
    }

    #[test]
    fn an_event_is_said_not_to_happen_only_if_that_is_known() {
        let absent = Omission::Absent { from: Moment::default(), until: None, points: Vec::new() };
        let place = Place { function: "finish".into(), ..Place::default() };
        let to = Statement { side: Side::Bad, moment: Moment::default(), place };
        assert_eq!(
            [Some(absent), Some(Omission::Moved { to, is_later: true }), None]
                .map(only_the_passing_run_calls),
            [
                "flush is not called; in the passing run, here, main calls flush",
                "flush is called later, in finish; in the passing run, here, main calls flush",
                "in the passing run, main calls flush",
            ]
        );
    }

    #[test]
    fn a_branch_of_which_nothing_is_known_says_nothing_of_the_other_run() {
        let deed = Deed::Branch { clause: None, ways: Sides::default() };
        let fact = Fact::Observed { deed, operands: Vec::new(), doer: Doer::Both };
        let place = Place { function: "run".into(), ..Place::default() };
        assert_eq!(
            crate::finding_text(&Finding { place, fact, ..Finding::default() }),
            "run runs this line"
        );
    }
}
