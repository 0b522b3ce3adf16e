//! How a run leaves the models, in sentences.

use whybroke_schemas::anomalies::{Anomaly, Objection, Rule};
use whybroke_schemas::automata::Step;
use whybroke_schemas::invariants::Spot;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::points::{PointKind, RETURN, Value};

use crate::invariants::{condition, value_of};
use crate::{ending, transition};

/// How many of the allowed steps are listed.
const LISTED_STEPS: usize = 4;
const PASSING_RUNS: &str = "passing runs";

/// What was seen in `function`, and what was expected. `is_witnessed` says that passing tests ran it.
pub(crate) fn anomaly(
    anomaly: &Anomaly,
    function: &str,
    is_witnessed: bool,
) -> (String, Option<String>) {
    let runs = if is_witnessed { PASSING_RUNS } else { "runs of the good version" };
    match anomaly {
        Anomaly::Values { rule, values } => {
            (seen(rule, values, function), Some(always(runs, rule)))
        }
        Anomaly::Order { step, last, allowed } => {
            let when = last
                .as_ref()
                .map_or("at its start".to_owned(), |last| format!("after {}", transition(last)));
            let mut listed = Vec::from_iter(allowed.iter().take(LISTED_STEPS).map(transition));
            if allowed.len() > LISTED_STEPS {
                listed.push(format!("{} more", allowed.len() - LISTED_STEPS));
            }
            let expected = format!("{runs} went on with {}", listed.join(" or "));
            (format!("{function} {} {when}", action(step)), Some(expected))
        }
        Anomaly::Crash { signal, point } => {
            let when = match point {
                PointKind::Call(name) | PointKind::LibraryCall(name) => {
                    format!("in or after this call of {name}")
                }
                PointKind::Exit => "after this function returned".to_owned(),
                _ => "on or after this line, the last that was traced".to_owned(),
            };
            (format!("the program {} {when}", ending(End::Signalled(*signal))), None)
        }
    }
}

pub fn objection(objection: &Objection) -> String {
    match objection {
        Objection::Worded(text) => text.clone(),
        Objection::Rule(rule) => always(PASSING_RUNS, rule),
        Objection::Way(tests) => {
            format!("no passing test went this way, of {tests} that run this function")
        }
    }
}

fn seen(Rule { site, .. }: &Rule, values: &[(Value, bool)], function: &str) -> String {
    let fact = |(column, (value, is_write)): (u16, &(Value, bool))| {
        let (name, value) = (site.name(column), value_of(site, column, value));
        match name.strip_suffix('\'').filter(|_| *is_write) {
            _ if name == RETURN => format!("{function} returns {value}"),
            Some(name) => format!("{name} becomes {value}"),
            None => format!("{name} is {value}"),
        }
    };
    let facts = Vec::from_iter((0..).zip(values).map(fact)).join(" and ");
    match site.spot {
        Spot::Exit if site.columns.iter().all(|column| column.name != RETURN) => {
            format!("{facts} when {function} returns")
        }
        Spot::Entry => format!("{facts} when {function} is called"),
        _ => facts,
    }
}

fn always(runs: &str, Rule { site, claim }: &Rule) -> String {
    // Of one variable, the sentence before has said whether it is the value that is written.
    let key = site.name(0);
    let name = key.strip_suffix('\'').filter(|_| site.columns.len() == 1).unwrap_or(key);
    format!("{runs} always had {}", condition(site, claim).replacen(key, name, 1))
}

fn action(step: &Step) -> String {
    match step {
        Step::Line(line) => format!("goes to line {line}"),
        Step::Call(callee) => format!("calls {callee}"),
        Step::UnknownCall => "calls through a pointer".to_owned(),
        Step::Return => "returns".to_owned(),
        Step::Abandon => "is left by an exception, longjmp or exit".to_owned(),
    }
}
