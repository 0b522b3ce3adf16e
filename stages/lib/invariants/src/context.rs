//! Tracks the open calls of one thread. They give an exit the values of its entry, and give each
//! sample the three calling-context variables of the Carrot invariant detector.

use whybroke_schemas::points::Value;

/// The most open calls that are remembered, so that calls that never return cannot fill the memory.
const DEPTH_LIMIT: usize = 1 << 16;

/// The caller, the function last entered and the one last exited, by their numbers.
pub(crate) type CallingContext = [Option<u32>; 3];

#[derive(Default)]
pub struct CallStack {
    calls: Vec<EnteredCall>,
    last_entered: Option<u32>,
    last_exited: Option<u32>,
}

struct EnteredCall {
    function: u32,
    key: u64,
    values: Vec<Value>,
}

/// What a sample has besides its own values.
#[derive(Default)]
pub struct Surroundings {
    pub(crate) context: CallingContext,
    /// At an exit, the values of the call's entry.
    pub(crate) entry: Vec<Value>,
}

impl CallStack {
    /// Opens a call. `key` distinguishes it from other open calls of the same function.
    #[inline]
    pub fn enter(&mut self, function: u32, key: u64, values: &[Value]) -> Surroundings {
        // What happened between two outermost calls was not traced, so the context starts afresh.
        if self.calls.is_empty() {
            (self.last_entered, self.last_exited) = (None, None);
        }
        let caller = self.calls.last().map(|it| it.function);
        let context = [caller, self.last_entered.replace(function), self.last_exited];
        if self.calls.len() == DEPTH_LIMIT {
            self.calls.drain(..DEPTH_LIMIT / 2);
        }
        self.calls.push(EnteredCall { function, key, values: values.to_vec() });
        Surroundings { context, entry: Vec::new() }
    }

    #[inline]
    pub fn exit(&mut self, function: u32, key: u64) -> Surroundings {
        let is_it = |it: &EnteredCall| it.key == key && it.function == function;
        let Some(depth) = self.calls.iter().rposition(is_it) else {
            return Surroundings::default();
        };
        let caller = depth.checked_sub(1).map(|it| self.calls[it].function);
        let context = [caller, self.last_entered, self.last_exited.replace(function)];
        let is_last = depth + 1 == self.calls.len();
        let call = if is_last { self.calls.pop() } else { Some(self.calls.remove(depth)) };
        Surroundings { context, entry: call.map_or(Vec::new(), |it| it.values) }
    }

    /// Closes the calls that an exception or a `longjmp` has left. The keys must be call depths.
    #[inline]
    pub(crate) fn unwind(&mut self, depth: u64) {
        while self.calls.last().is_some_and(|it| it.key > depth) {
            self.calls.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exit_knows_its_caller_and_the_functions_last_entered_and_exited() {
        let mut stack = CallStack::default();
        stack.enter(10, 1, &[]);
        stack.enter(20, 2, &[]);
        assert_eq!(stack.exit(20, 2).context, [Some(10), Some(20), None]);
        assert_eq!(stack.exit(10, 1).context, [None, Some(20), Some(20)]);
        assert_eq!(stack.enter(10, 1, &[]).context, [None; 3]);
    }

    #[test]
    fn a_call_that_an_exception_has_left_is_not_a_caller() {
        let mut stack = CallStack::default();
        stack.enter(10, 1, &[]);
        stack.enter(20, 2, &[]);
        stack.unwind(1);
        assert_eq!(stack.enter(30, 2, &[]).context[0], Some(10));
    }
}
