//! The open calls of one thread, for entry values and Carrot's three variables of context.

use std::collections::VecDeque;
use std::sync::Arc;

use whybroke_schemas::points::Value;

/// Calls that never return must not fill the memory.
const DEPTH_LIMIT: usize = 1 << 16;

#[derive(Default)]
pub struct CallStack {
    calls: VecDeque<Call>,
    last_entered: Option<Arc<str>>,
    last_exited: Option<Arc<str>>,
}

struct Call {
    function: Arc<str>,
    key: u64,
    values: Vec<Value>,
}

/// What a sample has besides its own values.
#[derive(Default)]
pub struct Surroundings {
    /// The caller, the function last entered and the one last exited.
    pub(crate) context: [Option<Arc<str>>; 3],
    /// At an exit, the values of the call's entry.
    pub(crate) entry: Vec<Value>,
}

impl CallStack {
    /// `key` tells the call from others of its function.
    pub fn enter(&mut self, function: &Arc<str>, key: u64, values: &[Value]) -> Surroundings {
        // What lies between two outermost calls was not observed.
        if self.calls.is_empty() {
            (self.last_entered, self.last_exited) = (None, None);
        }
        let caller = self.calls.back().map(|it| it.function.clone());
        let context =
            [caller, self.last_entered.replace(function.clone()), self.last_exited.clone()];
        if self.calls.len() == DEPTH_LIMIT {
            self.calls.pop_front();
        }
        self.calls.push_back(Call { function: function.clone(), key, values: values.to_vec() });
        Surroundings { context, entry: Vec::new() }
    }

    pub fn exit(&mut self, function: &Arc<str>, key: u64) -> Surroundings {
        let is_it = |it: &Call| it.key == key && it.function == *function;
        let Some(depth) = self.calls.iter().rposition(is_it) else {
            return Surroundings::default();
        };
        let caller = depth.checked_sub(1).map(|it| self.calls[it].function.clone());
        let context =
            [caller, self.last_entered.clone(), self.last_exited.replace(function.clone())];
        Surroundings { context, entry: self.calls.remove(depth).map_or(Vec::new(), |it| it.values) }
    }

    /// Where keys are depths: ends the calls that an exception or a `longjmp` has left.
    pub(crate) fn unwind(&mut self, depth: u64) {
        while self.calls.back().is_some_and(|it| it.key > depth) {
            self.calls.pop_back();
        }
    }
}
