use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::conditions::{Condition, RunOrders, Statement, VisitedRun};
use whybroke_schemas::invariants::{Claim, Comparison, Outcomes, Term};
use whybroke_schemas::points::{
    Function, Point, PointKind, Points, RETURN, Role, Value, ValueKind, Variable,
};
use whybroke_schemas::trace::Event;

use crate::{ChangedCode, Rounds, compare, find};

/// Of `f(a, b)`, whose one line differs between the versions.
fn points(side: Side) -> Points {
    let point = |line, kind, names: &[&str]| {
        let variable = |name: &&str| Variable {
            name: name.to_string(),
            kind: ValueKind::Integer,
            role: Role::State,
        };
        let variables = names.iter().map(variable).collect();
        Point {
            function: 0,
            included: None,
            line,
            text: side as u32,
            part: 0,
            inlined: 0,
            kind,
            variables,
        }
    };
    Points {
        functions: vec![Function {
            file: "f.c".into(),
            line: 1,
            name: "f".into(),
            one_sided: false,
        }],
        points: vec![
            point(1, PointKind::Entry, &["a", "b"]),
            point(2, PointKind::Line, &[]),
            point(3, PointKind::Exit, &[RETURN]),
        ],
        ..Points::default()
    }
}

/// From one run with these calls.
fn condition(
    calls: impl Iterator<Item = [i128; 2]> + Clone,
    is_wrong: fn([i128; 2]) -> bool,
) -> Option<Condition> {
    let points = Sides::from_fn(points);
    let code = ChangedCode::new(Sides::from_fn(|side| &points[side]));
    let rounds = Sides::from_fn(|side| {
        let mut rounds = Rounds::new(&code, side);
        for call in calls.clone() {
            let result = i128::from(side == Side::Bad && is_wrong(call));
            for (point, values) in (0..).zip([&call[..], &[], &[result]]) {
                let values = &Vec::from_iter(values.iter().copied().map(Value::Integer));
                rounds.add(&Event {
                    stream: 0,
                    stream_name: "0",
                    point,
                    depth: 1,
                    values,
                    changed: &[],
                    origins: &[],
                });
            }
        }
        rounds
    });
    let run = compare(&code, rounds, RunOrders::default()).unwrap();
    find(&code, &[VisitedRun { fails: Some(true), ..run }])
}

fn grid() -> impl Iterator<Item = [i128; 2]> + Clone {
    (-5..=5).flat_map(|a| (-5..=5).map(move |b| [a, b]))
}

fn compares(left: u16, relation: Outcomes, right: Term) -> Claim {
    Claim::Compares(Comparison { left, relation, right })
}

#[test]
fn a_fact_about_the_inputs_beats_one_about_the_result() {
    let found = condition(grid(), |[a, b]| a == b).unwrap();
    assert_eq!(
        found.facts[0].statement,
        Statement::Values(vec![compares(0, Outcomes::EQUAL, Term::Variable(1))])
    );
    assert_eq!([found.support.harmful, found.support.harmless], [[11, 11], [0, 110]]);
}

#[test]
fn two_claims_at_one_place_are_one_fact() {
    let zero = || Term::Constant(Value::Integer(0));
    let found = condition(grid(), |[a, b]| a < 0 && b > 0).unwrap();
    assert_eq!(
        found.facts[0].statement,
        Statement::Values(vec![
            compares(0, Outcomes::LESS, zero()),
            compares(1, Outcomes::GREATER, zero())
        ])
    );
}

#[test]
fn there_is_none_for_a_fault_that_always_shows_or_for_one_harmful_visit() {
    assert_eq!(condition(grid(), |_| true), None);
    assert_eq!(condition(grid(), |call| call == [1, 2]), None);
}

#[test]
fn one_harmful_visit_of_another_kind_refutes_a_condition() {
    assert_eq!(condition(grid(), |[a, b]| a == b || [a, b] == [-5, 5]), None);
}

#[test]
fn there_is_none_where_the_inputs_do_not_decide() {
    assert_eq!(condition(grid(), |[a, b]| (7 * a + 3 * b * b) % 4 == 1), None);
}
