//! Notes at each call what its caller has called before. That is the state of an automaton over
//! the caller's calls, from which a condition can say that one must follow another.

use anyhow::Result;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use whybroke_schemas::conditions::{History, Orders, RunOrders};
use whybroke_schemas::points::{PointKind, Points, Value};
use whybroke_schemas::trace::{Event, TraceFile};

pub(crate) fn gather(file: &TraceFile) -> Result<Orders> {
    let (mut reader, mut runs) = (file.read()?, Vec::new());
    for _ in &file.runs {
        let mut run = Gatherer::default();
        reader.each_event(|event| run.add(&file.preamble.points, event))?;
        runs.push(RunOrders { histories: Vec::from_iter(run.histories), entries: run.entries });
    }
    Ok(Orders { runs })
}

#[derive(Default)]
struct Gatherer {
    histories: IndexSet<History, FxBuildHasher>,
    entries: Vec<Option<u32>>,
    /// By stream and calling function.
    states: FxHashMap<(u32, u32), History>,
    /// For each stream whose last event was a call, the caller and the callee.
    calling: FxHashMap<u32, (u32, String)>,
}

impl Gatherer {
    fn add(&mut self, points: &Points, event: &Event) {
        let (point, mut history) = (&points.points[event.point as usize], None);
        let is_entry = point.kind == PointKind::Entry;
        if let Some((caller, callee)) = self.calling.remove(&event.stream) {
            let state = self.states.entry((event.stream, caller)).or_default();
            if is_entry && points.function_of(point).name == callee {
                state.entry = event.point;
                let known = self.histories.get_index_of(state);
                history = Some(
                    known.unwrap_or_else(|| self.histories.insert_full(state.clone()).0) as u32,
                );
            }
            state.earlier.insert(callee.clone());
            state.last = Some(callee);
        }
        self.entries.extend(is_entry.then_some(history));
        let callee = match (&point.kind, event.values) {
            (PointKind::Call(name), _) => name.clone(),
            (PointKind::IndirectCall, [Value::Symbol(name)]) => name.to_string(),
            _ => return,
        };
        self.calling.insert(event.stream, (point.function, callee));
    }
}
