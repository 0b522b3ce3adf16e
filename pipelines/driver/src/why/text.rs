//! An answer of `why` in sentences, with the claims that they make.

use whybroke_check::why::{Answer, Cause, Observation, Reason, Tally, Visit};
use whybroke_schemas::changes::Side;
use whybroke_schemas::points::Role;
use whybroke_wording::claims::{Assertion, Ledger};
use whybroke_wording::values::datum;
use whybroke_wording::{count, limit, one_line, printable};

use super::{Reply, run_name};

pub(super) const RUNS: [Side; 2] = [Side::Bad, Side::Good];

pub(super) fn reply(
    Reply { test, is_reduced, place, is_of_passing_version, source, edited_from, answer, .. }: &Reply,
) -> String {
    let input = if *is_reduced { ", on its reduced input" } else { "" };
    let version = if *is_of_passing_version { " of the passing version" } else { "" };
    let mut lines = vec![format!(
        "{}:{}{version} in {}, for {:.200}{input}",
        one_line(&place.file),
        place.line,
        place.function,
        one_line(test)
    )];
    lines.extend(source.iter().map(|it| format!("  | {it:.200}")));
    lines.extend(edited_from.iter().map(|(file, line)| {
        format!("The runs are of the first bad commit. This line was edited since, and stands for {file}:{line} there.")
    }));
    lines.extend([String::new(), facts(answer, &Ledger::default())]);
    printable(lines.join("\n"))
}

/// All that it says of the runs.
pub(super) fn facts(answer: &Answer, ledger: &Ledger) -> String {
    let mut lines = Vec::from(
        RUNS.map(|side| format!("The {} run {}.", run_name(side), course(answer, side, ledger))),
    );
    for observation in &answer.values {
        lines.extend([String::new(), title(observation, ledger)]);
        lines.extend(RUNS.into_iter().filter_map(|side| value(observation, side, ledger)));
    }
    lines.join("\n")
}

/// Completes "the failing run ...".
pub(super) fn course(answer: &Answer, side: Side, ledger: &Ledger) -> String {
    let Tally { times, is_least, cut_by, points, threads, is_recorded } = &answer.tallies[side];
    let all = format!("{}{}", if *is_least { "at least " } else { "" }, count(*times, "time"));
    let text = match (answer.visit[side], cut_by) {
        (Some(_), _) if *times == 1 && !is_least => "comes here once".to_owned(),
        (Some(number), _) => format!("comes here {all}; this is visit {number}"),
        (None, reached) if *times == 0 && *is_least => {
            let cause = reached.map(|it| format!(", at the limit on {}", limit(it)));
            return format!(
                "does not come here before its trace ends{}",
                cause.unwrap_or_default()
            );
        }
        (None, _) if *times == 0 => "never comes here".to_owned(),
        (None, _) if *is_recorded => format!("comes here {all}, but not at this point"),
        (None, _) => format!("comes here {all}; its trace does not show this point"),
    };
    for thread in threads {
        let (points, is_least) = (points.clone(), *is_least);
        let assertion =
            Assertion::Visits { points, times: thread.times, is_least, visit: thread.visit };
        ledger.say(side, Some(&thread.moment), assertion, text.clone());
    }
    text + &reason(answer, side, ledger)
}

fn reason(answer: &Answer, side: Side, ledger: &Ledger) -> String {
    let Reason { cause, visit: own, operands } = &answer.reasons[side];
    let place = own.as_ref().map(|it| visit(it, ledger)).unwrap_or_default();
    let values = Vec::from_iter(operands.iter().filter_map(|operand| {
        let own = operand.values[side].as_ref()?;
        let text = format!("{} = {}", operand.name, datum(own));
        Some(ledger.value(side, (&operand.name, own, operand.sightings[side].as_ref()), text))
    }));
    let values =
        if values.is_empty() { String::new() } else { format!(", with {}", values.join(", ")) };
    let moment = own.as_ref().and_then(|it| it.statement.as_ref()).map(|it| &it.moment);
    match cause {
        Cause::Branch(Some(test)) => {
            let text =
                ledger.test(side, Some(test), format!("`{}` is {}", test.clause, test.holds));
            format!(", as {text} at {place}{values}")
        }
        Cause::Branch(None) => format!(", by the branch at {place}{values}"),
        Cause::Call => format!(", in the call at {place}"),
        Cause::Follows => format!(", after {place}"),
        Cause::Leap { line, way } => {
            format!(
                ", as it goes from {place} {}",
                ledger.say(side, moment, Assertion::Way(way.clone()), format!("to line {line}"))
            )
        }
        Cause::Parting if own.is_some() => format!(", as the runs part after {place}"),
        Cause::NoCall => {
            let (text, callee) =
                (format!("never calls {}", answer.function), Some(answer.function.clone()));
            let start = answer.tallies[side].threads.first().map(|it| &it.moment);
            format!(
                ", as it {}",
                ledger.say(
                    side,
                    start,
                    Assertion::Absence { until: None, points: Vec::new(), callee },
                    text
                )
            )
        }
        Cause::OtherCode => ", as its version does not have this line".to_owned(),
        Cause::Start | Cause::Parting | Cause::Unknown => String::new(),
    }
}

fn title(Observation { operand, role, last_seen, .. }: &Observation, ledger: &Ledger) -> String {
    let name = &operand.name;
    match (last_seen, role) {
        (Some(last), _) => {
            format!("{name}, which this line does not use, as it was at {}", visit(last, ledger))
        }
        (_, Role::Write) => format!("{name}, as this line writes it"),
        (_, Role::Test) => format!("`{name}`"),
        _ => name.clone(),
    }
}

fn value(
    Observation { operand, origins, writes, tests, .. }: &Observation,
    side: Side,
    ledger: &Ledger,
) -> Option<String> {
    let (own, read) = (operand.values[side].as_ref()?, operand.sightings[side].as_ref());
    let text = format!("{}: {}", run_name(side), datum(own));
    let text = match &tests[side] {
        Some(test) => ledger.test(side, Some(test), text),
        None => ledger.value(side, (&operand.name, own, read), text),
    };
    let origin = origins[side].as_ref().zip(writes[side].as_ref().zip(read)).map(
        |(origin, (write, read))| {
            let text = match (write.is_possible, visit(origin, ledger)) {
                (true, place) => format!("as the call at {place} has left it"),
                (false, place) => format!("from {place}"),
            };
            format!(", {}", ledger.write(&operand.name, read, write, text))
        },
    );
    Some(format!("  {text}{}", origin.unwrap_or_default()))
}

fn visit(
    Visit { place, number, is_of_passing_version, statement }: &Visit,
    ledger: &Ledger,
) -> String {
    let number = number.filter(|&it| it > 1).map(|it| format!(" (visit {it})"));
    let version = if *is_of_passing_version { " of its own version" } else { "" };
    let text = format!("{}:{}{}{version}", place.file, place.line, number.unwrap_or_default());
    statement.as_ref().map_or(text.clone(), |it| ledger.place(it, text))
}
