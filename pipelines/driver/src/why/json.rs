//! An answer of `why` as JSON. Programs depend on its fields: add to them, and never rename or remove one.

use serde_json::{Value, json};
use whybroke_check::why::{Observation, Visit};
use whybroke_schemas::changes::Side;
use whybroke_schemas::points::Role;
use whybroke_wording::claims::Ledger;
use whybroke_wording::values::datum;

use super::text::{RUNS, course};
use super::{Reply, run_name};

pub(super) fn reply(
    Reply { test, is_reduced, place, is_of_passing_version, source, edited_from, answer, .. }: &Reply,
) -> Value {
    let run = |side: Side| {
        json!({
            "visits": answer.tallies[side].times,
            "at_least": answer.tallies[side].is_least,
            "visit": answer.visit[side],
            "because": answer.reasons[side].visit.as_ref().map(visit),
            "text": course(answer, side, &Ledger::default()),
        })
    };
    json!({
        "version": 1,
        "test": test,
        "reduced_input": is_reduced,
        "file": place.file,
        "line": place.line,
        "function": place.function,
        "passing_version": is_of_passing_version,
        "source": source,
        "edited_from": edited_from.as_ref().map(|(file, line)| json!({ "file": file, "line": line })),
        "runs": by_run(run),
        "values": Value::from_iter(answer.values.iter().map(observation)),
    })
}

fn observation(own: &Observation) -> Value {
    let access = match own.role {
        Role::Write => "write",
        Role::Test => "test",
        Role::Result => "result",
        _ => "read",
    };
    json!({
        "name": own.operand.name,
        "access": access,
        "failing": own.operand.values.bad.as_ref().map(datum),
        "passing": own.operand.values.good.as_ref().map(datum),
        "from": by_run(|side| own.origins[side].as_ref().map(visit).into()),
        "from_library": by_run(|side| own.writes[side].as_ref().is_some_and(|it| it.is_possible).into()),
        "last_seen": own.last_seen.as_ref().map(visit),
    })
}

fn by_run(value: impl Fn(Side) -> Value) -> Value {
    RUNS.into_iter().map(|side| (run_name(side), value(side))).collect()
}

fn visit(Visit { place, number, is_of_passing_version, .. }: &Visit) -> Value {
    json!({ "file": place.file, "line": place.line, "function": place.function, "visit": number, "passing_version": is_of_passing_version })
}
