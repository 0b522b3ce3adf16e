//! The claims that all harmful samples share: the invariants of harm.

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;
use whybroke_schemas::changes::Side;
use whybroke_schemas::conditions::{Order, Row, Statement};
use whybroke_schemas::invariants::{Claim, Comparison, Outcomes, Term};
use whybroke_schemas::points::{Role, Value, ValueKind, Variable};

use crate::ChangedCode;
use crate::samples::{Sample, Samples, Source, tally};

const RELATIONS: [Outcomes; 6] = [
    Outcomes::EQUAL,
    Outcomes::LESS,
    Outcomes::GREATER,
    Outcomes::AT_MOST,
    Outcomes::AT_LEAST,
    Outcomes::UNEQUAL,
];
/// How many of a variable's values are tried as constants, and how many may form a set.
const CONSTANT_LIMIT: usize = 24;
const SET_LIMIT: usize = 3;

// Of claims that do equally well, plain relations and the source's own clauses come first, and
// constants and orders that only the samples have come last.
const RELATION_COST: f64 = 1.0;
const CLAUSE_COST: f64 = 1.1;
const CONSTANT_COST: f64 = 1.3;
const FITTED_COST: f64 = 2.5;
/// Added for what changed code has computed. That only restates the failure.
const EFFECT_COST: f64 = 1.0;
const TWIN_COST: f64 = 0.2;

pub(crate) struct Candidate {
    pub side: Side,
    pub point: u32,
    pub statement: Statement,
    pub cost: f64,
    /// The visits in which it holds.
    pub holds: FixedBitSet,
}

/// Each holds in all harmful ones among `training`.
pub(crate) fn candidates(
    code: &ChangedCode,
    samples: &Samples,
    training: &[&Sample],
) -> Vec<Candidate> {
    let mut visits_of = vec![Vec::new(); samples.rows.len()];
    for (visit, (rows, _)) in samples.visits.iter().enumerate() {
        rows.iter().for_each(|&row| visits_of[row].push(visit));
    }
    let mut points = BTreeMap::<_, Vec<usize>>::new();
    for (index, row) in samples.rows.iter().enumerate() {
        points.entry((row.side, row.point)).or_default().push(index);
    }
    let [is_harmful, is_harmless] = [true, false].map(|harm| {
        let own = training.iter().filter(|sample| (sample.source == Source::Harm) == harm);
        let visits = FixedBitSet::from_iter(own.flat_map(|sample| sample.visits.iter().copied()));
        FixedBitSet::from_iter(
            visits.ones().flat_map(|visit| samples.visits[visit].0.iter().copied()),
        )
    });
    let covering = |own: &mut dyn Iterator<Item = usize>| {
        let mut visits = FixedBitSet::with_capacity(samples.visits.len());
        visits.extend(own);
        let [hits, all] = tally(training, Source::Harm, &visits);
        (hits == all).then_some(visits)
    };
    let visits_with = |rows: &mut dyn Iterator<Item = &usize>| {
        covering(&mut rows.flat_map(|&row| visits_of[row].iter().copied()))
    };

    let mut all = Vec::new();
    for (&(side, point), rows) in &points {
        if visits_with(&mut rows.iter()).is_none() {
            continue;
        }
        let harmful = Vec::from_iter(rows.iter().copied().filter(|&row| is_harmful.contains(row)));
        let examples = Vec::from_iter(harmful.iter().map(|&row| samples.rows[row]));
        for (claim, cost) in claims(code, side, point, &examples) {
            let variables = claim.variables();
            let truth = |&row: &usize| {
                let value = |variable: u16| &samples.rows[row].values[usize::from(variable)];
                variables.iter().all(|&own| value(own).is_known()).then(|| claim.holds(&value))
            };
            let holding = |rows: &[usize]| {
                visits_with(&mut rows.iter().filter(|row| truth(row) == Some(true)))
            };
            // The harmful rows are few, and refute most claims. One that is never false in the
            // harmless ones would only say that its line runs.
            if holding(&harmful).is_some()
                && rows.iter().any(|row| is_harmless.contains(*row) && truth(row) == Some(false))
                && let Some(holds) = holding(rows)
            {
                all.push(Candidate {
                    side,
                    point,
                    statement: Statement::Values(vec![claim]),
                    cost,
                    holds,
                });
            }
        }
    }

    let mut entries = BTreeMap::<_, Vec<_>>::new();
    for (visit, (_, history)) in samples.visits.iter().enumerate() {
        history.iter().for_each(|&own| entries.entry(own.entry).or_default().push((visit, own)));
    }
    for (point, visits) in entries {
        for order in orders(visits.iter().flat_map(|(_, history)| &history.earlier).collect()) {
            let own = visits.iter().filter(|(_, history)| order.holds(history));
            let holds = covering(&mut own.map(|(visit, _)| *visit));
            if let Some(holds) = holds.filter(|holds| holds.count_ones(..) < visits.len()) {
                all.push(Candidate {
                    side: Side::Bad,
                    point,
                    statement: Statement::Order(order),
                    cost: FITTED_COST,
                    holds,
                });
            }
        }
    }
    // Of those that hold in the same visits, only the simplest can win.
    all.sort_by(|a, b| a.cost.total_cmp(&b.cost));
    let mut seen = FxHashSet::default();
    all.retain(|candidate| seen.insert(candidate.holds.clone()));
    all
}

fn orders(callees: BTreeSet<&String>) -> impl Iterator<Item = Order> {
    callees.into_iter().flat_map(|callee| {
        let kinds = [(false, true), (false, false), (true, false), (true, true)];
        kinds.map(|(is_direct, is_negated)| Order { callee: callee.clone(), is_direct, is_negated })
    })
}

/// With their costs.
fn claims(code: &ChangedCode, side: Side, point: u32, harmful: &[&Row]) -> Vec<(Claim, f64)> {
    let own = code.point(side, point);
    // A wrong result says nothing of when it is wrong.
    if code.is_result(side, point) {
        return Vec::new();
    }
    let is_usable = |variable: &(u16, &Variable)| match variable.1.role {
        Role::Unmentioned => false,
        Role::Write if side == Side::Good => false,
        Role::Test => code.points[side].clause(point, variable.0).is_some(),
        _ => variable.1.kind != ValueKind::Untyped,
    };
    let variables = Vec::from_iter((0..).zip(&own.variables).filter(is_usable));

    let mut all = Vec::new();
    for (index, &(left, variable)) in variables.iter().enumerate() {
        let values = harmful.iter().map(|row| &row.values[usize::from(left)]);
        let values = BTreeSet::from_iter(values.filter(|value| value.is_known()));
        let Some(zero) = values.first().map(|value| value.zero()) else { continue };
        let constants =
            values.iter().step_by(values.len().div_ceil(CONSTANT_LIMIT)).chain(values.last());
        let compares = |relation, right| Claim::Compares(Comparison { left, relation, right });
        let with = |relation, value: &Value| compares(relation, Term::Constant(value.clone()));
        let is_zero = [Outcomes::EQUAL, Outcomes::UNEQUAL].map(|relation| with(relation, &zero));
        match variable.kind {
            _ if variable.role == Role::Test => {
                all.extend(is_zero.map(|claim| (claim, CLAUSE_COST)))
            }
            ValueKind::Boolean | ValueKind::Pointer => {
                all.extend(is_zero.map(|claim| (claim, RELATION_COST)))
            }
            ValueKind::Text => {
                all.extend(is_zero.map(|claim| (claim, RELATION_COST)));
                all.extend(constants.map(|value| (with(Outcomes::EQUAL, value), FITTED_COST)));
            }
            kind => {
                all.extend(RELATIONS.map(|relation| (with(relation, &zero), RELATION_COST)));
                for &value in constants.filter(|value| ***value != zero) {
                    all.push((with(Outcomes::EQUAL, value), CONSTANT_COST));
                    let bounds = [Outcomes::AT_LEAST, Outcomes::AT_MOST]
                        .map(|relation| (with(relation, value), FITTED_COST));
                    all.extend(bounds.into_iter().filter(|_| !matches!(kind, ValueKind::Enum(_))));
                }
                if (2..=SET_LIMIT).contains(&values.len()) {
                    all.push((
                        Claim::OneOf(left, values.into_iter().cloned().collect()),
                        FITTED_COST,
                    ));
                }
                let others = variables[index + 1..].iter().filter(|(_, other)| {
                    other.kind == kind && other.role != Role::Test && other.name != variable.name
                });
                for &(right, _) in others {
                    all.extend(RELATIONS.map(|relation| {
                        (compares(relation, Term::Variable(right)), RELATION_COST)
                    }));
                    let multiples = [Claim::Multiple(left, right), Claim::Multiple(right, left)];
                    all.extend(
                        multiples
                            .into_iter()
                            .filter(|_| kind == ValueKind::Integer)
                            .map(|claim| (claim, FITTED_COST)),
                    );
                }
            }
        }
    }

    let is_late = code.follows_change(side, point);
    let is_changed = code.shared(side, point).is_none();
    let effects = Vec::from_iter(own.variables.iter().map(|variable| match is_changed {
        true => variable.role == Role::Write || is_late && !code.is_input(side, own, variable),
        false => is_late,
    }));
    for (claim, cost) in &mut all {
        let is_effect = claim.variables().iter().any(|&variable| effects[usize::from(variable)]);
        *cost += f64::from(is_effect) * EFFECT_COST + f64::from(side == Side::Good) * TWIN_COST;
    }
    all
}
