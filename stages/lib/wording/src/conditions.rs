//! The condition under which changed code does harm, in the source's words.

use whybroke_schemas::changes::Sides;
use whybroke_schemas::conditions::{Fact, Support};
use whybroke_schemas::invariants::{Claim, Comparison, Outcomes, Term};
use whybroke_schemas::points::{Points, Value};

/// As an expression of C.
pub fn text(points: &Sides<Points>, fact: &Fact) -> String {
    let claims = fact.claims.iter().map(|own| claim(&points[fact.side], fact.point, own));
    Vec::from_iter(claims).join(" && ")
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
