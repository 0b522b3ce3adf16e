//! Cuts one version's run into the calls of changed functions, and those into rounds of their loops.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use whybroke_schemas::changes::Side;
use whybroke_schemas::conditions::Row;
use whybroke_schemas::points::{PointKind, Value};
use whybroke_schemas::trace::Event;

use crate::ChangedCode;

/// A run whose rounds have more rows than this is left out.
const ROW_LIMIT: usize = 1 << 21;

pub struct Rounds<'c> {
    code: &'c ChangedCode<'c>,
    side: Side,
    pub(crate) rows: IndexSet<Row, FxBuildHasher>,
    /// By the names of their stream and their function, in the order of their entries.
    pub(crate) calls: BTreeMap<(String, &'c str), Vec<usize>>,
    pub(crate) rounds: Vec<Vec<Round>>,
    /// For each call, how many events had entered a function before. `None` if its own entry is missing.
    pub(crate) entries: Vec<Option<usize>>,
    entry_count: usize,
    /// For each stream, its open calls.
    stacks: Vec<Vec<OpenCall>>,
    size: usize,
}

#[derive(Clone, Default)]
pub(crate) struct Round {
    /// The rows from its caller's entry on, less those of the loops' earlier rounds.
    pub way: Vec<u32>,
    /// Where its own rows start in that.
    pub start: usize,
}

struct OpenCall {
    depth: u32,
    number: usize,
    function: u32,
    /// How many rows of its ways are its caller's.
    inherited: usize,
}

impl<'c> Rounds<'c> {
    pub fn new(code: &'c ChangedCode<'c>, side: Side) -> Rounds<'c> {
        let (rows, calls, rounds, entries, stacks) = Default::default();
        Rounds { code, side, rows, calls, rounds, entries, entry_count: 0, stacks, size: 0 }
    }

    pub(crate) fn is_too_long(&self) -> bool {
        self.size > ROW_LIMIT
    }

    /// A function that only this version has counts as a part of its caller.
    pub fn add(&mut self, event: &Event) {
        if self.is_too_long() {
            return;
        }
        let (code, side, stream) = (self.code, self.side, event.stream as usize);
        let point = code.point(side, event.point);
        self.stacks.resize_with(self.stacks.len().max(stream + 1), Vec::new);
        let (stack, is_entry) = (&mut self.stacks[stream], point.kind == PointKind::Entry);
        while stack.pop_if(|call| call.depth > event.depth - u32::from(is_entry)).is_some() {}
        if stack.is_empty() || is_entry && code.is_in_shared_function(side, event.point) {
            let (name, number) = (&code.points[side].function_of(point).name, self.rounds.len());
            self.calls.entry((event.stream_name.to_owned(), name)).or_default().push(number);
            let caller = stack.last().filter(|caller| caller.function != point.function);
            let way = caller
                .and_then(|caller| {
                    Some(self.rounds[caller.number].last()?.way[caller.inherited..].to_vec())
                })
                .unwrap_or_default();
            stack.push(OpenCall {
                depth: event.depth,
                number,
                function: point.function,
                inherited: way.len(),
            });
            self.size += way.len();
            self.rounds.push(vec![Round { start: way.len(), way }]);
            self.entries.push(is_entry.then_some(self.entry_count));
        }
        self.entry_count += usize::from(is_entry);
        let OpenCall { number, inherited, .. } = stack[stack.len() - 1];
        let rounds = &mut self.rounds[number];

        // Only a point that both versions have ends a round, so that they cut alike.
        let way = &rounds[rounds.len() - 1].way;
        let is_again = |&row: &u32| self.rows[row as usize].point == event.point;
        if let Some(start) = code
            .shared(side, event.point)
            .and_then(|_| way.iter().rposition(is_again))
            .filter(|&start| start >= inherited)
        {
            rounds.push(Round { way: way[..start].to_vec(), start });
            self.size += start;
        }
        let row =
            Row { side, point: event.point, values: event.values.iter().map(plain).collect() };
        let last = rounds.len() - 1;
        rounds[last].way.push(self.rows.insert_full(row).0 as u32);
        self.size += 1;
    }
}

/// As a row holds it.
pub(crate) fn plain(value: &Value) -> Value {
    match value {
        Value::Address(_) => Value::Address(0),
        value => value.canonical(),
    }
}
