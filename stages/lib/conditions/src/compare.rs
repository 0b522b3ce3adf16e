//! Sets each visit of the bad version beside the twin's, and says whether they agree.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::conditions::{Agreement, Row, RunOrders, Visit, VisitedRun};
use whybroke_schemas::points::{PointKind, RETURN, Role, Value, ValueKind};

use crate::ChangedCode;
use crate::rounds::{Round, Rounds};

/// A run with no name or verdict yet, or `None` if it is too long. The nth round of a function's nth
/// call is compared with the twin's. `orders` are the bad version's.
pub fn compare(code: &ChangedCode, runs: Sides<Rounds>, orders: RunOrders) -> Option<VisitedRun> {
    if runs.bad.is_too_long() || runs.good.is_too_long() {
        return None;
    }
    let (mut visits, twin_offset) = (BTreeSet::new(), runs.bad.rows.len() as u32);
    for (function @ (_, name), calls) in &runs.bad.calls {
        for (index, &call) in calls.iter().enumerate() {
            let twin = runs.good.calls.get(function).and_then(|calls| calls.get(index));
            let (bad, good) =
                (&runs.bad.rounds[call], twin.map_or(&[][..], |&call| &runs.good.rounds[call]));
            let history = runs.bad.entries[call].and_then(|entry| *orders.entries.get(entry)?);
            let is_changed = |side: Side, rounds: &[Round]| {
                let mut rows = rounds.iter().flat_map(|round| &round.way[round.start..]);
                rows.any(|&row| code.shared(side, runs[side].rows[row as usize].point).is_none())
            };
            let avoids_change = code.has_changed_lines
                && code.edited.contains(name)
                && !is_changed(Side::Bad, bad)
                && !is_changed(Side::Good, good);
            let mut own = Vec::new();
            for (bad, good) in
                (0..bad.len().max(good.len())).map(|index| (bad.get(index), good.get(index)))
            {
                // A caller only passes a difference on.
                let pair = bad.zip(good).filter(|_| code.edited.contains(name));
                let agreement = pair.map_or(Agreement::Unknown, |(bad, good)| {
                    judge(code, &runs, Sides { bad, good })
                });
                let twin_rows =
                    good.iter().flat_map(|round| &round.way).map(|row| row + twin_offset);
                let mut rows = Vec::from_iter(
                    bad.iter().flat_map(|round| &round.way).copied().chain(twin_rows),
                );
                rows.sort_unstable();
                rows.dedup();
                own.push(Visit { agreement, avoids_change, rows, history });
            }
            if own.iter().any(|visit| visit.agreement != Agreement::Same) {
                let same = own.iter_mut().filter(|visit| visit.agreement == Agreement::Same);
                same.for_each(|visit| visit.agreement = Agreement::SameRound);
            }
            visits.extend(own);
        }
    }
    Some(VisitedRun {
        rows: runs.bad.rows.into_iter().chain(runs.good.rows).collect(),
        histories: orders.histories,
        visits: Vec::from_iter(visits),
        ..VisitedRun::default()
    })
}

fn judge(code: &ChangedCode, runs: &Sides<Rounds>, rounds: Sides<&Round>) -> Agreement {
    let effects = |only_changed: bool| {
        Sides::from_fn(|side| {
            let rows = rounds[side].way[rounds[side].start..]
                .iter()
                .map(|&row| &runs[side].rows[row as usize]);
            Effect::of(
                code,
                rows.filter(|row| !only_changed || code.shared(side, row.point).is_none()),
            )
        })
    };
    let verdict = |Sides { bad, good }: Sides<Effect>| {
        let is_same = bad.path == good.path && agree(&bad.results, &good.results);
        let verdict = if is_same { Agreement::Same } else { Agreement::Parts };
        agree(&bad.inputs, &good.inputs).then_some(verdict)
    };
    // After the first harm, a running total differs in each round. The changed lines may not use it.
    let of_changed_lines = || {
        let own = effects(true);
        let is_comparable = own.bad.results.keys().any(|name| own.good.results.contains_key(name));
        verdict(own).filter(|_| is_comparable)
    };
    verdict(effects(false)).or_else(of_changed_lines).unwrap_or(Agreement::Unknown)
}

type Values<'r> = FxHashMap<&'r str, &'r Value>;

fn agree(bad: &Values, twin: &Values) -> bool {
    bad.iter().all(|(name, value)| twin.get(name).is_none_or(|other| other == value))
}

/// What a round starts with and what it does, by the names that both versions may share.
#[derive(Default)]
struct Effect<'r> {
    inputs: Values<'r>,
    results: Values<'r>,
    /// The shared points that it comes to.
    path: Vec<u32>,
}

impl<'r> Effect<'r> {
    /// Once `s` is written, `table[*s]` is no input either.
    fn has_written(&self, expression: &str) -> bool {
        self.results.keys().any(|written| contains_operand(expression, written))
    }

    fn of(code: &ChangedCode<'r>, rows: impl Iterator<Item = &'r Row>) -> Effect<'r> {
        let mut effect = Effect::default();
        for row in rows.filter(|row| code.is_in_shared_function(row.side, row.point)) {
            let point = code.point(row.side, row.point);
            effect.path.extend(code.shared(row.side, row.point));
            for (variable, value) in point.variables.iter().zip(&row.values) {
                let name = variable.name.as_str();
                match variable.role {
                    _ if !value.is_known() || variable.kind == ValueKind::Untyped => {}
                    Role::Write => _ = effect.results.insert(name, value),
                    _ if point.kind == PointKind::Exit => {
                        _ = (name == RETURN).then(|| effect.results.insert(name, value))
                    }
                    Role::Read | Role::State if !effect.has_written(name) => {
                        effect.inputs.entry(name).or_insert(value);
                    }
                    _ => {}
                }
            }
        }
        effect
    }
}

/// A member of the same name is another variable.
fn contains_operand(expression: &str, operand: &str) -> bool {
    let is_letter = |letter: char| letter.is_alphanumeric() || letter == '_';
    expression.match_indices(operand).any(|(start, _)| {
        let (before, after) = (&expression[..start], &expression[start + operand.len()..]);
        let is_member = before.ends_with('.') || before.ends_with("->");
        !is_member && !before.ends_with(is_letter) && !after.starts_with(is_letter)
    })
}

#[test]
fn an_operand_is_no_part_of_a_name_and_no_member() {
    assert!(contains_operand("table[*s]", "s") && contains_operand("text[p->len]", "p->len"));
    assert!(
        !["p->len", "own.len", "length", "old_len"].iter().any(|it| contains_operand(it, "len"))
    );
}
