//! The open calls of one thread.
//!
//! Calls are matched by their frame addresses. Counting entries and exits would go wrong after an
//! exception or a `longjmp`.

#[derive(Clone, Copy)]
pub(crate) struct StackFrame {
    frame: u64,
    /// The point of the call's latest event.
    pub point: u32,
    pub depth: u32,
    pub inlined: u8,
    /// Whether that event was a call.
    pub is_calling: bool,
}

/// A call that was made before a window opened.
#[derive(Clone, Copy)]
pub(crate) struct OpenCall {
    pub point: u32,
    /// That of the function which has made it.
    pub frame: u64,
}

/// The depth below a window's known calls. It leaves room for callers that are not known.
const UNKNOWN_CALLERS: u32 = 32;

#[derive(Default)]
pub(crate) struct FrameStack {
    /// The depth below the outermost call.
    base: u32,
    pub calls: Vec<StackFrame>,
    /// Calls that seemed to have ended, and how many calls lay below them. They are kept because a
    /// signal handler or a coroutine on its own stack only suspends them.
    shelved: (usize, Vec<StackFrame>),
}

impl FrameStack {
    pub(crate) fn in_window() -> FrameStack {
        FrameStack { base: UNKNOWN_CALLERS, ..FrameStack::default() }
    }

    /// For a new program of the same thread.
    pub(crate) fn clear(&mut self) {
        *self = FrameStack { base: self.base, ..FrameStack::default() };
    }

    /// Goes on in a call whose start was not seen. Outside all known calls, that is their caller.
    pub(crate) fn come_back(&mut self, frame: u64, is_first: bool) -> &mut StackFrame {
        if !is_first && self.calls.first().is_none_or(|outermost| outermost.frame < frame) {
            self.base = self.base.saturating_sub(1);
        }
        self.enter(frame)
    }

    /// The call with this frame, if it is the innermost.
    #[inline]
    pub(crate) fn top(&mut self, frame: u64) -> Option<&mut StackFrame> {
        self.calls.last_mut().filter(|call| call.frame == frame)
    }

    /// Opens a new call. Its `depth` starts as that of its caller.
    #[inline]
    pub(crate) fn enter(&mut self, frame: u64) -> &mut StackFrame {
        if self.calls.last().is_some_and(|call| call.frame <= frame) {
            let kept =
                self.calls.iter().rposition(|call| call.frame > frame).map_or(0, |it| it + 1);
            self.shelved = (kept, self.calls.split_off(kept));
        }
        let depth = self.calls.last().map_or(self.base, |call| call.depth);
        self.calls.push(StackFrame { frame, point: 0, depth, inlined: 0, is_calling: false });
        self.calls.last_mut().expect("one was just added")
    }

    /// Goes back to the call with this frame, and tells whether it is known.
    pub(crate) fn resume(&mut self, frame: u64) -> bool {
        let position = |calls: &[StackFrame]| calls.iter().rposition(|call| call.frame == frame);
        if let Some(index) = position(&self.calls) {
            self.calls.truncate(index + 1);
        } else if let Some(index) = position(&self.shelved.1) {
            self.calls.truncate(self.shelved.0);
            self.calls.extend(self.shelved.1.drain(..).take(index + 1));
        }
        self.top(frame).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames(stack: &FrameStack) -> Vec<u64> {
        stack.calls.iter().map(|it| it.frame).collect()
    }

    #[test]
    fn a_longjmp_closes_the_calls_that_it_leaves() {
        let mut stack = FrameStack::default();
        for frame in [900, 800, 700] {
            stack.enter(frame);
        }
        assert!(stack.resume(900));
        assert_eq!(frames(&stack), [900]);
        assert!(!stack.resume(700));
    }

    #[test]
    fn a_handler_on_a_higher_stack_only_suspends_the_open_calls() {
        let mut stack = FrameStack::default();
        for frame in [900, 800, 5000] {
            stack.enter(frame);
        }
        assert_eq!(frames(&stack), [5000]);
        assert!(stack.resume(800));
        assert_eq!(frames(&stack), [900, 800]);
    }
}
