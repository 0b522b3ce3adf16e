//! An invariant as a condition in the program's own names.

use whybroke_schemas::invariants::{Claim, Comparison, Family, Outcomes, Site, Sort, Term};
use whybroke_schemas::points::Value;

/// Booleans, enumerators and functions stand by their names.
pub fn value_of(site: &Site, variable: u16, value: &Value) -> String {
    let column = &site.columns[usize::from(variable)];
    let label = column.labels.iter().find(|it| Value::Integer(it.0.into()) == *value);
    match (value, label) {
        (Value::Symbol(name), _) if column.sort == Sort::Context => name.to_string(),
        (_, Some((_, name))) => name.clone(),
        _ => value.to_string(),
    }
}

pub fn condition(site: &Site, claim: &Claim) -> String {
    let name = |variable: &u16| site.name(*variable);
    let list = |items: Vec<String>| items.join(", ");
    match claim {
        Claim::OneOf(own, values) => match &values[..] {
            [Value::Float(bits)] if f64::from_bits(*bits).is_nan() => {
                format!("{} is NaN", name(own))
            }
            [value] => format!("{} == {}", name(own), constant(site, *own, value)),
            _ => {
                let values = values.iter().map(|it| value_of(site, *own, it)).collect();
                format!("{} in {{{}}}", name(own), list(values))
            }
        },
        Claim::OnePairOf(a, b, pairs) => {
            let pair = |[x, y]: &[Value; 2]| {
                format!("({}, {})", value_of(site, *a, x), value_of(site, *b, y))
            };
            format!("({}, {}) in {{{}}}", name(a), name(b), list(pairs.iter().map(pair).collect()))
        }
        Claim::Compares(own) => comparison(site, own),
        Claim::PowerOfTwo(own) => format!("{} is a power of two", name(own)),
        Claim::Multiple(a, b) => format!("{} % {} == 0", name(a), name(b)),
        Claim::Linear(terms, constant) => equation(site, terms, *constant),
        Claim::Sorted(own, Outcomes::EQUAL) => format!("{} has equal elements", name(own)),
        Claim::Sorted(own, relation) => format!("{} is sorted by {relation}", name(own)),
        Claim::Member(own, whole) => format!("{} in {}", name(own), name(whole)),
        Claim::Implies(given, then) => {
            format!("({}) ==> ({})", comparison(site, given), comparison(site, then))
        }
    }
}

/// With the name that the source declares for it, if there is just one.
fn constant(site: &Site, variable: u16, value: &Value) -> String {
    let mut named = site.constants.iter().filter(|it| Value::Integer(it.0.into()) == *value);
    match (named.next(), named.next()) {
        (Some((_, name)), None) if site.columns[usize::from(variable)].is_number() => {
            format!("{name} ({value})")
        }
        _ => value_of(site, variable, value),
    }
}

fn comparison(site: &Site, Comparison { left, relation, right }: &Comparison) -> String {
    let right = match right {
        Term::Variable(other) => site.name(*other).to_owned(),
        Term::Constant(value) => value_of(site, *left, value),
    };
    match (*relation, &right[..]) {
        (Outcomes::GREATER | Outcomes::UNEQUAL, "false") => {
            format!("{} == true", site.name(*left))
        }
        _ => format!("{} {relation} {right}", site.name(*left)),
    }
}

/// Terms with a negative factor go to the right.
fn equation(site: &Site, terms: &[(i32, u16)], constant: i128) -> String {
    let side = |sign: i32| {
        let term = |&(factor, variable): &(i32, u16)| match factor.abs() {
            1 => site.name(variable).to_owned(),
            factor => format!("{factor} * {}", site.name(variable)),
        };
        Vec::from_iter(terms.iter().filter(|it| it.0.signum() == sign).map(term)).join(" + ")
    };
    match (side(1), side(-1), constant) {
        (left, right, _) if right.is_empty() => format!("{left} == {constant}"),
        (left, right, 0) => format!("{left} == {right}"),
        (left, right, ..0) => format!("{left} == {right} - {}", -constant),
        (left, right, _) => format!("{left} == {right} + {constant}"),
    }
}

/// In the plural.
pub fn family(family: Family) -> &'static str {
    match family {
        Family::Constant => "constants",
        Family::ValueSet => "sets of values",
        Family::PairSet => "sets of pairs",
        Family::Sign => "signs and null-ness",
        Family::Bound => "bounds",
        Family::Comparison => "comparisons",
        Family::Arithmetic => "arithmetic relations",
        Family::Sequence => "orders and memberships",
        Family::Context => "calling contexts",
        Family::Implication => "implications",
    }
}
