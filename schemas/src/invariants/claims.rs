//! The kinds of invariant, and what each means. Variables are indexes of a site's columns.

use serde::{Deserialize, Serialize};

use super::{Outcomes, Site, Sort};
use crate::points::Value;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Claim {
    /// A constant or a small set of values; also "is null".
    OneOf(u16, Vec<Value>),
    OnePairOf(u16, u16, Vec<[Value; 2]>),
    Compares(Comparison),
    PowerOfTwo(u16),
    /// The first is a multiple of the second.
    Multiple(u16, u16),
    /// The sum of each variable times its factor equals the constant.
    Linear(Vec<(i32, u16)>, i128),
    /// Each element stands in this relation to the next.
    Sorted(u16, Outcomes),
    /// The first is an element of the second.
    Member(u16, u16),
    Implies(Comparison, Comparison),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Comparison {
    pub left: u16,
    pub relation: Outcomes,
    pub right: Term,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Term {
    Variable(u16),
    Constant(Value),
}

/// Invariants of one family are trusted alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Family {
    Constant,
    ValueSet,
    PairSet,
    Sign,
    Bound,
    Comparison,
    Arithmetic,
    Sequence,
    Context,
    Implication,
}

impl Claim {
    /// The first is the one that it is most about.
    pub fn variables(&self) -> Vec<u16> {
        match self {
            Claim::OneOf(own, _) | Claim::PowerOfTwo(own) | Claim::Sorted(own, _) => vec![*own],
            Claim::OnePairOf(a, b, _) | Claim::Multiple(a, b) | Claim::Member(a, b) => vec![*a, *b],
            Claim::Compares(comparison) => comparison.variables().collect(),
            Claim::Linear(terms, _) => terms.iter().map(|it| it.1).collect(),
            Claim::Implies(given, then) => {
                let others = given.variables().filter(|&it| then.variables().all(|own| own != it));
                then.variables().chain(others).collect()
            }
        }
    }

    pub fn renumber(&mut self, new: impl Fn(u16) -> u16) {
        let variables: Vec<&mut u16> = match self {
            Claim::OneOf(own, _) | Claim::PowerOfTwo(own) | Claim::Sorted(own, _) => vec![own],
            Claim::OnePairOf(a, b, _) | Claim::Multiple(a, b) | Claim::Member(a, b) => vec![a, b],
            Claim::Compares(comparison) => comparison.variables_mut().collect(),
            Claim::Linear(terms, _) => terms.iter_mut().map(|term| &mut term.1).collect(),
            Claim::Implies(given, then) => {
                given.variables_mut().chain(then.variables_mut()).collect()
            }
        };
        variables.into_iter().for_each(|variable| *variable = new(*variable));
    }

    pub fn family(&self, site: &Site) -> Family {
        let is_context = |it: &u16| site.columns[usize::from(*it)].sort == Sort::Context;
        match self {
            _ if self.variables().iter().any(is_context) => Family::Context,
            Claim::OneOf(_, values) if values.len() == 1 => Family::Constant,
            Claim::OneOf(..) => Family::ValueSet,
            Claim::OnePairOf(..) => Family::PairSet,
            Claim::Compares(Comparison { right, .. }) => match right {
                Term::Constant(value) if *value == value.zero() => Family::Sign,
                Term::Constant(_) => Family::Bound,
                Term::Variable(_) => Family::Comparison,
            },
            Claim::PowerOfTwo(_) | Claim::Multiple(..) | Claim::Linear(..) => Family::Arithmetic,
            Claim::Sorted(..) | Claim::Member(..) => Family::Sequence,
            Claim::Implies(..) => Family::Implication,
        }
    }

    /// Unknown values refute nothing.
    pub fn holds<'v>(&self, value: &impl Fn(u16) -> &'v Value) -> bool {
        let known = |it: &u16| Some(value(*it)).filter(|it| it.is_known());
        let integer = |it: &u16| if let Value::Integer(it) = value(*it) { Some(*it) } else { None };
        let elements = |it: &u16| value(*it).elements();
        let holds = || {
            Some(match self {
                Claim::OneOf(own, values) => values.contains(&known(own)?.canonical()),
                Claim::OnePairOf(a, b, pairs) => {
                    pairs.contains(&[known(a)?.canonical(), known(b)?.canonical()])
                }
                Claim::Compares(comparison) => comparison.holds(value)?,
                Claim::PowerOfTwo(own) => integer(own)?.count_ones() == 1,
                Claim::Multiple(a, b) => integer(a)?.checked_rem(integer(b)?) == Some(0),
                Claim::Linear(terms, constant) => {
                    let products =
                        terms.iter().map(|(by, it)| Some(i128::from(*by) * integer(it)?));
                    products.sum::<Option<i128>>()? == *constant
                }
                Claim::Sorted(own, relation) => {
                    elements(own)?.is_sorted_by(|a, b| relation.allows(Outcomes::of(a, b)))
                }
                Claim::Member(own, whole) => known(own)?.is_among(elements(whole)?),
                Claim::Implies(given, then) => !given.holds(value)? || then.holds(value)?,
            })
        };
        holds().unwrap_or(true)
    }
}

impl Comparison {
    pub fn variables(&self) -> impl Iterator<Item = u16> {
        let right = if let Term::Variable(it) = self.right { Some(it) } else { None };
        [self.left].into_iter().chain(right)
    }

    fn variables_mut(&mut self) -> impl Iterator<Item = &mut u16> {
        let right = if let Term::Variable(right) = &mut self.right { Some(right) } else { None };
        [&mut self.left].into_iter().chain(right)
    }

    fn holds<'v>(&self, value: &impl Fn(u16) -> &'v Value) -> Option<bool> {
        let (left, right) = match &self.right {
            Term::Variable(it) => (value(self.left), value(*it)),
            Term::Constant(constant) => (value(self.left), constant),
        };
        // A change of type between versions leaves nothing to compare.
        let is_comparable = left.is_known() && right.is_known() && left.zero() == right.zero();
        is_comparable.then(|| self.relation.allows(Outcomes::of(left, right)))
    }
}

impl Value {
    /// The zero or null of its type.
    pub fn zero(&self) -> Value {
        match self {
            Value::Integer(_) => Value::Integer(0),
            Value::Float(_) => Value::Float(0),
            _ => Value::Null,
        }
    }

    /// As a set holds it: with one zero, and one NaN.
    #[inline]
    pub fn canonical(&self) -> Value {
        match self {
            Value::Float(bits) => match f64::from_bits(*bits) {
                number if number.is_nan() => Value::Float(f64::NAN.to_bits()),
                number => Value::Float((number + 0.0).to_bits()),
            },
            Value::Sequence(all) => Value::Sequence(all.iter().map(Value::canonical).collect()),
            _ => self.clone(),
        }
    }

    pub fn elements(&self) -> Option<&[Value]> {
        if let Value::Sequence(all) = self { Some(all) } else { None }
    }

    pub fn is_among(&self, elements: &[Value]) -> bool {
        elements.iter().any(|it| Outcomes::of(self, it) == Outcomes::EQUAL)
    }
}
