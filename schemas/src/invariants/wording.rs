//! An invariant as a condition in the program's own names.

use super::{Claim, Comparison, Outcomes, Site, Sort, Term};
use crate::points::Value;

impl Site {
    pub fn name(&self, variable: u16) -> &str {
        &self.columns[usize::from(variable)].name
    }

    /// Booleans, enumerators and functions stand by their names.
    pub fn describe(&self, variable: u16, value: &Value) -> String {
        let column = &self.columns[usize::from(variable)];
        let label = column.labels.iter().find(|it| Value::Integer(it.0.into()) == *value);
        match (value, label) {
            (Value::Symbol(name), _) if column.sort == Sort::Context => name.to_string(),
            (_, Some((_, name))) => name.clone(),
            _ => value.to_string(),
        }
    }

    pub fn condition(&self, claim: &Claim) -> String {
        let name = |variable: &u16| self.name(*variable);
        let list = |items: Vec<String>| items.join(", ");
        match claim {
            Claim::OneOf(own, values) => match &values[..] {
                [Value::Float(bits)] if f64::from_bits(*bits).is_nan() => {
                    format!("{} is NaN", name(own))
                }
                [value] => format!("{} == {}", name(own), self.constant(*own, value)),
                _ => {
                    let values = values.iter().map(|it| self.describe(*own, it)).collect();
                    format!("{} in {{{}}}", name(own), list(values))
                }
            },
            Claim::OnePairOf(a, b, pairs) => {
                let pair = |[x, y]: &[Value; 2]| {
                    format!("({}, {})", self.describe(*a, x), self.describe(*b, y))
                };
                format!(
                    "({}, {}) in {{{}}}",
                    name(a),
                    name(b),
                    list(pairs.iter().map(pair).collect())
                )
            }
            Claim::Compares(comparison) => self.comparison(comparison),
            Claim::PowerOfTwo(own) => format!("{} is a power of two", name(own)),
            Claim::Multiple(a, b) => format!("{} % {} == 0", name(a), name(b)),
            Claim::Linear(terms, constant) => self.equation(terms, *constant),
            Claim::Sorted(own, Outcomes::EQUAL) => format!("{} has equal elements", name(own)),
            Claim::Sorted(own, relation) => format!("{} is sorted by {relation}", name(own)),
            Claim::Member(own, whole) => format!("{} in {}", name(own), name(whole)),
            Claim::Implies(given, then) => {
                format!("({}) ==> ({})", self.comparison(given), self.comparison(then))
            }
        }
    }

    /// With the name that the source declares for it, if there is just one.
    fn constant(&self, variable: u16, value: &Value) -> String {
        let mut named = self.constants.iter().filter(|it| Value::Integer(it.0.into()) == *value);
        match (named.next(), named.next()) {
            (Some((_, name)), None) if self.columns[usize::from(variable)].is_number() => {
                format!("{name} ({value})")
            }
            _ => self.describe(variable, value),
        }
    }

    fn comparison(&self, Comparison { left, relation, right }: &Comparison) -> String {
        let right = match right {
            Term::Variable(other) => self.name(*other).to_owned(),
            Term::Constant(value) => self.describe(*left, value),
        };
        match (*relation, &right[..]) {
            (Outcomes::GREATER | Outcomes::UNEQUAL, "false") => {
                format!("{} == true", self.name(*left))
            }
            _ => format!("{} {relation} {right}", self.name(*left)),
        }
    }

    /// Terms with a negative factor go to the right.
    fn equation(&self, terms: &[(i32, u16)], constant: i128) -> String {
        let side = |sign: i32| {
            let term = |&(factor, variable): &(i32, u16)| match factor.abs() {
                1 => self.name(variable).to_owned(),
                factor => format!("{factor} * {}", self.name(variable)),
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
}
