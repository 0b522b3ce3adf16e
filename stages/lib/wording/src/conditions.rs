//! The condition under which changed code does harm, in the source's words.

use whybroke_schemas::changes::Side;
use whybroke_schemas::conditions::{Fact, Order, Statement, Support};
use whybroke_schemas::findings::Place;
use whybroke_schemas::invariants::{Claim, Comparison, Outcomes, Term};
use whybroke_schemas::points::{Points, Value};

/// A fact about values is an expression of C.
pub fn text(points: &Points, fact: &Fact) -> String {
    match &fact.statement {
        Statement::Values(claims) => {
            Vec::from_iter(claims.iter().map(|own| claim(points, fact.point, own))).join(" && ")
        }
        Statement::Order(Order { callee, is_direct, is_negated }) => {
            let relation = match (is_direct, is_negated) {
                (true, false) => "directly follows a",
                (true, true) => "does not directly follow a",
                (false, false) => "follows a",
                (false, true) => "follows no",
            };
            format!("{} {relation} call of {callee}", fact.place.function)
        }
    }
}

/// Its text and a place within a sentence, where code stands in backquotes.
pub fn phrase(points: &Points, fact: &Fact, Place { file, line, .. }: &Place) -> String {
    let version = if fact.side == Side::Good { "in the old code " } else { "" };
    let (text, place) = (text(points, fact), format!("{version}at {file}:{line}"));
    match fact.statement {
        Statement::Values(_) => format!("`{text}` {place}"),
        // The place is that of the later call, which the text names first.
        Statement::Order(_) => format!("{place}, {text}"),
    }
}

pub fn support(
    Support { harmful: [hits, harmful], harmless: [misses, harmless] }: Support,
) -> String {
    format!("in {hits} of {harmful} harmful visits and {misses} of {harmless} harmless ones")
}

fn claim(points: &Points, point: u32, claim: &Claim) -> String {
    let variable = |index: u16| &points.points[point as usize].variables[usize::from(index)];
    let value = |index: u16, value: &Value| match value {
        Value::Null => "NULL".to_owned(),
        _ => points
            .literal(point, index, value)
            .unwrap_or_else(|| points.describe(variable(index).kind, value)),
    };
    let name = |index: &u16| &variable(*index).name;
    match claim {
        Claim::Compares(Comparison { left, relation, .. })
            if points.clause(point, *left).is_some() =>
        {
            let clause = points.clause(point, *left).expect("the guard has found it");
            match (*relation == Outcomes::UNEQUAL) != clause.is_negated {
                true => clause.text.clone(),
                false => format!("!({})", clause.text),
            }
        }
        Claim::Compares(Comparison { left, relation, right }) => {
            let right = match right {
                Term::Variable(other) => name(other).clone(),
                Term::Constant(constant) => value(*left, constant),
            };
            format!("{} {relation} {right}", name(left))
        }
        Claim::OneOf(own, values) => {
            let choices =
                values.iter().map(|choice| format!("{} == {}", name(own), value(*own, choice)));
            format!("({})", Vec::from_iter(choices).join(" || "))
        }
        Claim::Multiple(a, b) => format!("{} % {} == 0", name(a), name(b)),
        other => format!("{other:?}"),
    }
}
