//! How rare a value is among the harmless visits.

use rustc_hash::FxHashMap;
use whybroke_schemas::changes::Side;
use whybroke_schemas::conditions::{Agreement, VisitedRun};
use whybroke_schemas::points::Value;

use crate::rounds::plain;

/// For each variable of each point of the bad version, in how many harmless visits it has each value.
#[derive(Default)]
pub struct HarmlessValues<'r>(FxHashMap<(u32, u16), FxHashMap<&'r Value, usize>>);

impl<'r> HarmlessValues<'r> {
    pub fn of(runs: &'r [VisitedRun]) -> HarmlessValues<'r> {
        let mut all = HarmlessValues::default();
        for run in runs {
            let harmless = run
                .visits
                .iter()
                .filter(|visit| run.fails == Some(false) || visit.agreement == Agreement::Same);
            let rows = harmless.flat_map(|visit| &visit.rows).map(|&row| &run.rows[row as usize]);
            for row in rows.filter(|row| row.side == Side::Bad) {
                for (variable, value) in
                    (0..).zip(&row.values).filter(|(_, value)| value.is_known())
                {
                    *all.0.entry((row.point, variable)).or_default().entry(value).or_default() += 1;
                }
            }
        }
        all
    }

    /// The chance that a harmless visit has a value which is at least as rare. It is near 1 for a
    /// variable that seldom has a value twice, and 1 for one that no such visit has.
    pub fn chance(&self, point: u32, variable: u16, value: &Value) -> f64 {
        let Some(counts) = self.0.get(&(point, variable)).filter(|_| value.is_known()) else {
            return 1.0;
        };
        let own = counts.get(&plain(value)).copied().unwrap_or(1);
        let as_rare: usize = counts.values().filter(|&&count| count <= own).sum();
        (as_rare + 1) as f64 / (counts.values().sum::<usize>() + 1) as f64
    }
}

#[test]
fn a_new_value_is_rare_only_where_the_others_repeat() {
    let values = Vec::from_iter((0..100).map(Value::Integer));
    let steady = FxHashMap::from_iter([(&values[0], 90), (&values[1], 9)]);
    let varied = values[..99].iter().map(|value| (value, 1)).collect();
    let all = HarmlessValues(FxHashMap::from_iter([((0, 0), steady), ((0, 1), varied)]));
    assert_eq!([0, 1, 99].map(|value| all.chance(0, 0, &values[value])), [1.0, 0.1, 0.01]);
    assert_eq!([1, 2].map(|variable| all.chance(0, variable, &values[99])), [1.0, 1.0]);
}
