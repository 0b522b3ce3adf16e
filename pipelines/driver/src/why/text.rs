//! An answer of `why` in sentences.

use whybroke_check::why::{Answer, Cause, Observation, Reason, Visit};
use whybroke_schemas::changes::Side;
use whybroke_schemas::points::Role;
use whybroke_wording::facts::datum;
use whybroke_wording::{count, one_line, printable};

use super::{Reply, run_name};

pub(super) const RUNS: [Side; 2] = [Side::Bad, Side::Good];

pub(super) fn reply(
    Reply { test, is_reduced, place, source, edited_from, answer }: &Reply,
) -> String {
    let input = if *is_reduced { ", on its reduced input" } else { "" };
    let mut lines = vec![format!(
        "{}:{} in {}, for {:.200}{input}",
        one_line(&place.file),
        place.line,
        place.function,
        one_line(test)
    )];
    lines.extend(source.iter().map(|it| format!("  | {it:.200}")));
    lines.extend(edited_from.iter().map(|(file, line)| {
        format!("The runs are of the first bad commit. This line was edited since, and stands for {file}:{line} there.")
    }));
    lines.push(String::new());
    lines.extend(RUNS.map(|side| format!("The {} run {}.", run_name(side), course(answer, side))));
    for observation in &answer.values {
        lines.extend([String::new(), title(observation)]);
        lines.extend(RUNS.into_iter().filter_map(|side| {
            let origin =
                observation.origins[side].as_ref().map(|it| format!(", from {}", visit(it)));
            Some(format!(
                "  {}: {}{}",
                run_name(side),
                datum(observation.values[side].as_ref()?),
                origin.unwrap_or_default()
            ))
        }));
    }
    printable(lines.join("\n"))
}

/// Completes "the failing run ...".
pub(super) fn course(answer: &Answer, side: Side) -> String {
    let (all, because) = (answer.visits[side], reason(&answer.reasons[side], &answer.function));
    match answer.visit[side] {
        Some(_) if all == 1 => format!("comes here once{because}"),
        Some(number) => format!("comes here {all} times; this is visit {number}{because}"),
        None if all == 0 => format!("never comes here{because}"),
        None => format!("comes here {}, but not at this point{because}", count(all, "time")),
    }
}

fn reason(Reason { cause, visit: own, operands }: &Reason, function: &str) -> String {
    let place = own.as_ref().map(visit).unwrap_or_default();
    let values =
        Vec::from_iter(operands.iter().map(|(name, value)| format!("{name} = {}", datum(value))));
    let values =
        if values.is_empty() { String::new() } else { format!(", with {}", values.join(", ")) };
    match cause {
        Cause::Branch(Some((clause, holds))) => {
            format!(", as `{clause}` is {holds} at {place}{values}")
        }
        Cause::Branch(None) => format!(", by the branch at {place}{values}"),
        Cause::Call => format!(", in the call at {place}"),
        Cause::Follows => format!(", after {place}"),
        Cause::Leap(line) => format!(", as it goes from {place} to line {line}"),
        Cause::Parting if own.is_some() => format!(", as the runs part after {place}"),
        Cause::NoCall => format!(", as it never calls {function}"),
        Cause::OtherCode => ", as its version does not have this line".to_owned(),
        Cause::Start | Cause::Parting | Cause::Unknown => String::new(),
    }
}

fn title(Observation { name, role, last_seen, .. }: &Observation) -> String {
    match (last_seen, role) {
        (Some(last), _) => {
            format!("{name}, which this line does not use, as it was at {}", visit(last))
        }
        (_, Role::Write) => format!("{name}, as this line writes it"),
        (_, Role::Test) => format!("`{name}`"),
        _ => name.clone(),
    }
}

fn visit(Visit { place, number }: &Visit) -> String {
    let number = number.filter(|&it| it > 1).map(|it| format!(" (visit {it})"));
    format!("{}:{}{}", place.file, place.line, number.unwrap_or_default())
}
