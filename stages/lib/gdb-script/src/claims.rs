//! Writes claims as JSON, with the addresses at which a debugger can test them.

use serde_json::{Value, json};
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::evidence::Sighting;
use whybroke_schemas::facts::{Datum, Home, Way};
use whybroke_schemas::findings::Moment;
use whybroke_schemas::plan::{Layout, Plan, Purpose};
use whybroke_schemas::points::{self, PointKind, Role};
use whybroke_wording::claims::{Assertion, Claim};

use crate::expression;
use crate::moment::{bytes, moment, sites};

/// A sentence with its claims. Those of a run without a plan are left out.
pub fn claims(text: &str, claims: &[Claim], plans: Sides<Option<&Plan>>) -> Value {
    let claims = claims.iter().filter_map(|it| Some(claim(it, plans[it.side]?)));
    json!({ "text": text, "claims": Value::from_iter(claims) })
}

fn claim(Claim { side, moment: own, text, assertion }: &Claim, plan: &Plan) -> Value {
    let at = |own: &Option<Moment>| own.as_ref().map(|it| moment(plan, it));
    let kind = &plan.points.points.get(own.point as usize).map(|it| it.kind.to_string());
    let mut claim = match assertion {
        Assertion::Place(place) => json!({ "type": "place", "place": place }),
        Assertion::Value { name, datum: shown, sighting } => {
            json!({ "type": "value", "name": name, "shown": datum(plan, shown), "seen": seen(plan, sighting) })
        }
        Assertion::Still { name, rounds, sighting } => {
            json!({ "type": "still", "name": name, "rounds": rounds, "seen": seen(plan, sighting) })
        }
        Assertion::Branch(test) => {
            json!({ "type": "branch", "clause": test.clause, "holds": test.holds, "seen": seen(plan, &test.sighting) })
        }
        Assertion::Way(own_way) => way(plan, own, own_way),
        Assertion::Call { callee } => json!({ "type": "call", "callee": callee }),
        Assertion::Jump { lands } => json!({ "type": "jump", "lands": lands }),
        Assertion::Count { times, is_least } => {
            json!({ "type": "count", "times": times, "at_least": is_least, "sites": sites(plan, &[own.point]) })
        }
        Assertion::Visits { points, times, is_least, visit } => {
            let all = || points.iter().map(|&it| &plan.points.points[it as usize]);
            // An entry stands on its function's name, where a debugger may know no code.
            let line = all()
                .next()
                .map(|it| it.line)
                .filter(|_| all().all(|it| it.kind != PointKind::Entry));
            json!({
                "type": "visits", "times": times, "at_least": is_least, "visit": visit,
                "line": line, "sites": sites(plan, points),
            })
        }
        Assertion::Absence { until, points, callee } => {
            json!({ "type": "absence", "until": at(until), "sites": sites(plan, points), "callee": callee })
        }
        Assertion::Write { name, read, is_possible } => {
            json!({ "type": "write", "name": name, "possible": is_possible, "seen": seen(plan, read) })
        }
        Assertion::End { end, is_fault } => json!({ "type": "end", "end": end, "fault": is_fault }),
        Assertion::Output { descriptor, bytes: line } => {
            json!({ "type": "output", "descriptor": descriptor, "bytes": line.as_ref().map(|it| bytes(it)) })
        }
        Assertion::Command(string) => {
            json!({ "type": "command", "bytes": string.as_ref().map(|it| bytes(it)) })
        }
        Assertion::Use { usage, callee, allocation } => {
            json!({ "type": "use", "usage": usage, "callee": callee, "allocation": at(allocation) })
        }
        Assertion::Complaint(kind) => json!({ "type": "complaint", "kind": kind }),
    };
    claim["run"] = if *side == Side::Bad { "failing" } else { "passing" }.into();
    (claim["text"], claim["moment"], claim["event"]) =
        (text[..].into(), moment(plan, own), json!(kind));
    claim
}

fn datum(plan: &Plan, datum: &Datum) -> Value {
    match datum {
        Datum::Literal(text) => json!({ "literal": text }),
        Datum::Text(text) => json!({ "text": bytes(text) }),
        Datum::Null => json!({ "literal": "0" }),
        Datum::Pointer => json!({ "pointer": true }),
        Datum::Unwritten => json!({ "unwritten": true }),
        Datum::Into(target) => {
            let mut own = match &target.home {
                Home::Variable(name) => json!({ "variable": name }),
                Home::Block { allocation, .. } => json!({ "block": moment(plan, allocation) }),
                Home::Unknown => json!({ "pointer": true }),
            };
            (own["offset"], own["bytes"]) =
                (target.offset.into(), json!(target.bytes.as_ref().map(|it| bytes(it))));
            own
        }
    }
}

/// Where and how the tracer has read a value, for a checker that cannot find it by its name.
fn seen(plan: &Plan, Sighting { moment: own, variable, value, varies }: &Sighting) -> Value {
    let point = &plan.points.points[own.point as usize];
    let mut probes = Vec::new();
    for (number, module) in plan.modules.iter().enumerate() {
        let is_it = |purpose: Purpose| purpose.variable() == Some((*variable).into());
        for probe in module.probes.iter().filter(|it| it.point == own.point && is_it(it.purpose)) {
            let capture = module.capture(probe);
            let layout = match &capture.layout {
                Layout::Integer { bits, .. } => json!({ "bits": bits }),
                Layout::Float { bytes } => json!({ "float": bytes }),
                Layout::Pointer | Layout::Word => json!({ "bits": 64 }),
                Layout::Text { limit } => json!({ "limit": limit }),
                Layout::CountedText(length) => json!({ "length": expression(length) }),
            };
            probes.push(json!({
                "module": number,
                "offset": probe.address,
                "by_name": matches!(probe.purpose, Purpose::FillByName(_)),
                "word": capture.word.as_ref().map(expression),
                "memory": capture.memory.as_ref().map(|(address, size)| json!([expression(address), size])),
                "layout": layout,
            }));
        }
    }
    let recorded = match value {
        points::Value::Integer(number) => json!({ "number": *number as u64 }),
        points::Value::Float(bits) => json!({ "float": bits }),
        points::Value::Null => json!({ "number": 0 }),
        points::Value::Symbol(name) => json!({ "symbol": name }),
        _ => json!({}),
    };
    let role = point.variables.get(usize::from(*variable)).map(|it| it.role);
    json!({
        "moment": moment(plan, own), "event": point.kind.to_string(), "role": role,
        "probes": probes, "recorded": recorded, "varies": varies,
    })
}

fn way(plan: &Plan, own: &Moment, way: &Way) -> Value {
    let all = &plan.points;
    let point = &all.points[own.point as usize];
    let mut guards = (0..point.variables.len() as u16)
        .filter_map(|it| all.clause(own.point, it)?.guard.as_ref());
    let guard = guards.next_back();
    let body = guard.map(|it| [it.body.start(), it.body.end()]);
    let condition =
        guard.map_or([point.line; 2], |it| [*it.condition.start(), *it.condition.end()]);
    let writes = |other: &points::Point| {
        let is_it = |it: &points::Variable| {
            it.role == Role::Write && matches!(way, Way::Sets(name) if it.name == *name)
        };
        other.function == point.function && other.variables.iter().any(is_it)
    };
    let lines = Vec::from_iter(all.points.iter().filter(|it| writes(it)).map(|it| it.line));
    json!({ "type": "way", "way": way, "condition": condition, "body": body, "writing_lines": lines })
}
