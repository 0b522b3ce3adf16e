//! Learns when the tests fail, in the functions of the best lines, as `analyze` does in changed code.
//! A condition joins up to three predicates, which the tally counts only one by one.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_conditions::{ChangedCode, Rounds, compare, find};
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::conditions::{Condition, RunOrders, VisitedRun};
use whybroke_schemas::points::PointKind;
use whybroke_schemas::trace::{Event, TraceFile};

use crate::leads::Lead;
use crate::lines::Lines;
use crate::tally::{NEAREST, Tally};

const BEST_LINES: usize = 8;

/// From as many of the failing runs as of the passing ones that are most like them.
pub(crate) fn learn(
    files: &[TraceFile],
    tally: &Tally,
    leads: &[Lead],
    lines: &Lines,
) -> Result<Option<Condition>> {
    let functions =
        FxHashSet::from_iter(leads.iter().take(BEST_LINES).map(|lead| lines.function(lead.line)));
    let failing = tally.failures.iter().take(NEAREST).map(|run| (&run.test, true));
    let fails =
        FxHashMap::from_iter(failing.chain(tally.nearest.iter().map(|run| (&run.test, false))));
    // With no twin, the code is compared with itself, and only the verdicts judge it.
    let (code, mut runs) = (ChangedCode::new(Sides::from_fn(|_| lines.points)), Vec::new());
    for file in files {
        let mut reader = file.read()?;
        for run in &file.runs {
            let Some(&fails) = fails.get(&run.test).filter(|_| run.is_whole()) else {
                reader.skip_run()?;
                continue;
            };
            let mut rounds = Sides::from_fn(|side| Rounds::new(&code, side));
            let mut depths = FxHashMap::<u32, Vec<u32>>::default();
            reader.each_event(|event| {
                let (point, open) = (
                    &lines.points.points[event.point as usize],
                    depths.entry(event.stream).or_default(),
                );
                let is_entry = point.kind == PointKind::Entry;
                while open.pop_if(|depth| *depth > event.depth - u32::from(is_entry)).is_some() {}
                if functions.contains(&point.function) {
                    open.extend((open.last() != Some(&event.depth)).then_some(event.depth));
                    rounds[Side::Bad].add(&Event { depth: open.len() as u32, ..*event });
                }
            })?;
            let visited = compare(&code, rounds, RunOrders::default());
            runs.extend(visited.map(|own| VisitedRun {
                name: run.test.clone(),
                fails: Some(fails),
                ..own
            }));
        }
    }
    Ok(find(&code, &runs))
}
