//! Calls, returns and branches, which say what each instruction is control dependent on.

use std::collections::VecDeque;

use whybroke_schemas::plan::Local;
use whybroke_schemas::trace::dependences::{Dependence, NONE, NodeId, Operation};

use crate::code::{Callee, Fork, Function, Op, Place};
use crate::library::LibraryCall;
use crate::machine::Machine;
use crate::races::TEAM;
use crate::registers::{Part, Registers};

/// How many of a call's latest branches are kept for the writes that they went past.
const SKIPS: usize = 16;
/// The most bytes of a new frame that are marked as not yet written.
const FRAME_LIMIT: u64 = 1 << 16;

#[derive(Clone)]
pub(crate) struct Frame<'p> {
    function: &'p Function,
    /// The stack pointer at its entry, and the latest node then.
    top: u64,
    born: NodeId,
    /// How many regions were open at its entry, with that of its call.
    regions: usize,
    /// Its open call, and the op after that.
    call: Option<(NodeId, u32)>,
    pub library: Option<Box<LibraryCall>>,
    /// If a library or a signal has called it: the registers to go back to.
    interrupted: Option<Box<Registers>>,
    /// The frame whose library call it runs within.
    pub host: Option<usize>,
    /// A branch whose way is not yet known, and the op after it.
    fork: Option<(NodeId, Fork, u32)>,
    /// The locals that each of its latest branches has kept from being written.
    skips: VecDeque<(NodeId, u128)>,
}

impl<'p> Machine<'_, 'p> {
    pub(crate) fn branch(&mut self, node: NodeId, fork: Fork, next: u32) {
        let Some(frame) = self.thread.frames.last_mut() else { return };
        frame.fork = (fork.skips != [0; 2]).then_some((node, fork, next));
        let regions = &mut self.thread.regions;
        // A loop's next test takes the place of its last.
        if let Some(open) = regions[frame.regions..].iter().rposition(|it| it.1 == fork.join) {
            regions.truncate(frame.regions + open);
        }
        regions.push((node, fork.join));
    }

    /// A run starts at this op.
    #[inline]
    pub(crate) fn leave_regions(&mut self, function: &Function, op: u32) {
        let Some(frame) = self.thread.frames.last_mut().filter(|it| {
            std::ptr::eq(it.function, function) && it.call.is_none_or(|it| it.1 == op)
        }) else {
            return;
        };
        if let Some((node, fork, next)) = frame.fork.take()
            && let skipped @ 1.. = fork.skips[usize::from(op != next)]
        {
            frame.skips.truncate(SKIPS - 1);
            frame.skips.push_front((node, skipped));
        }
        let regions = &mut self.thread.regions;
        if let Some(open) = regions[frame.regions..].iter().rposition(|it| it.1 == Some(op)) {
            regions.truncate(frame.regions + open);
        }
    }

    /// The latest branch since `writer` that went past a write of the local that an op reads.
    #[inline]
    pub(crate) fn skipped(&self, op: &Op, writer: NodeId) -> NodeId {
        let found = || {
            let (frame, Place::Frame(offset)) = (self.thread.frames.last()?, op.access?.place)
            else {
                return None;
            };
            let mut since = frame.skips.iter().take_while(|it| it.0 > writer).peekable();
            since.peek()?;
            let bit = frame.function.locals.iter().position(|&it| it == offset)?;
            since.find(|it| it.1 >> bit & 1 == 1)
        };
        found().map_or(NONE, |it| it.0)
    }

    /// The inputs so far are those of the callee's address.
    pub(crate) fn call(&mut self, callee: Callee, next: u32) {
        let node = self.add(Operation::Call);
        let library = match callee {
            Callee::Routine => None,
            Callee::Outside { summary, arguments, floats, stacked } => {
                Some(self.begin_library_call(node, summary, [arguments, floats, stacked]))
            }
        };
        if let Some(frame) = self.thread.frames.last_mut() {
            (frame.call, frame.library) = (Some((node, next)), library);
        }
    }

    /// A function starts, with its return address at `top`.
    pub(crate) fn enter(&mut self, top: u64) {
        let Some(run) = self.thread.run else { return };
        let (mut control, mut interrupted) = (self.thread.control(), None);
        let host;
        let depth = self.thread.frames.len();
        match self.thread.frames.last_mut() {
            // A tail call.
            Some(caller) if caller.top == top => {
                (interrupted, host) = (caller.interrupted.take(), caller.host);
                self.pop_frames(depth - 1);
            }
            Some(Frame { call: Some((node, _)), library, host: outer, .. })
                if library.as_ref().is_none_or(|it| it.reaches_directly(top)) =>
            {
                (control, host, *library) = (*node, *outer, None);
            }
            // The caller ran before the window opened.
            None if self.space.has_gaps && !run.function.is_main => host = None,
            caller => {
                host = caller
                    .and_then(|it| if it.library.is_some() { Some(depth - 1) } else { it.host });
                let fault = self.thread.fault.filter(|it| it.open_calls == depth).map(|it| it.node);
                control = fault.or_else(|| self.library_inputs()).unwrap_or(control);
                interrupted = Some(Box::new(std::mem::take(&mut self.thread.registers)));
                Part::ARGUMENTS.into_iter().for_each(|it| self.thread.registers.fill(it, control));
            }
        }
        if run.function.is_parallel {
            self.acquire(&[TEAM], false);
        }
        self.thread.regions.push((control, None));
        let size = run.function.frame_size.min(FRAME_LIMIT);
        self.space.shadow.fill(top.wrapping_sub(size), size, NONE, None);
        self.push_frame(run.function, top, interrupted, host);
    }

    pub(crate) fn leave(&mut self) {
        let Some(frame) = self.thread.frames.last_mut() else { return };
        let (interrupted, host, is_main) =
            (frame.interrupted.take(), frame.host, frame.function.is_main);
        if interrupted.is_some() || is_main {
            self.use_register(Dependence::Data, Part::RAX.cut(4));
            let result = self.add(Operation::Temporary);
            interrupted.into_iter().for_each(|registers| self.thread.registers = *registers);
            if self.thread.frames.len() == 1 && self.thread.result == NONE {
                self.thread.result = result;
            }
            self.tell_library(host, result);
            if is_main {
                self.process.status = result;
            }
        }
        let callers = self.thread.frames.len() - 1;
        if let Some(fault) = self.thread.fault.filter(|it| it.open_calls == callers) {
            self.thread.run = fault.interrupted;
        }
        self.pop_frames(callers);
    }

    /// Control is back in a function: after a call, at a `setjmp` or at a landing pad.
    pub(crate) fn resume(&mut self, stack: u64) {
        let Some(run) = self.thread.run else { return };
        let frames = &self.thread.frames;
        let Some(own) =
            frames.iter().rposition(|it| it.top > stack && std::ptr::eq(it.function, run.function))
        else {
            // A coroutine on a stack of its own.
            return self.adopt_frame(run.function, stack + run.function.frame_size);
        };
        // A branch may lead to the instruction after a call too.
        if own + 1 == frames.len() && frames[own].call.is_none() {
            return;
        }
        let is_return = frames[own].call.is_some_and(|it| it.1 == run.next);
        let jump = (!is_return).then(|| {
            let call = self.thread.frames.last().and_then(|it| it.call).map_or(NONE, |it| it.0);
            self.use_library_arguments(Dependence::Data);
            self.add_at(Operation::Jump, self.thread.position, call)
        });
        self.pop_frames(own + 1);
        let frame = &mut self.thread.frames[own];
        frame.call = None;
        match (jump, frame.library.take()) {
            (Some(jump), _) => {
                self.thread.registers.clobber(jump);
                self.branch(jump, Fork::default(), run.next);
            }
            (None, Some(call)) => self.end_library_call(*call),
            (None, None) => {}
        }
        self.leave_regions(run.function, run.next);
    }

    /// Where the frame that holds an address starts, and the latest node at its entry.
    pub(crate) fn frame_at(&self, address: u64) -> Option<(u64, NodeId)> {
        let frames = &self.thread.frames;
        let frame = &frames[frames.partition_point(|it| it.top > address).checked_sub(1)?];
        let start = frame.top.wrapping_sub(frame.function.frame_size.min(FRAME_LIMIT));
        (start..frame.top).contains(&address).then_some((start, frame.born))
    }

    /// Whether an address lies in the thread's stack, be it past the innermost frame.
    #[inline]
    pub(crate) fn is_on_stack(&self, address: u64) -> bool {
        const USUAL_SIZE: u64 = 8 << 20;
        self.top_of_frames().is_some_and(|top| top.wrapping_sub(address) < USUAL_SIZE)
    }

    #[inline]
    pub(crate) fn top_of_frames(&self) -> Option<u64> {
        self.thread.frames.first().map(|outermost| outermost.top)
    }

    /// The top and the variables of the frame that holds an address.
    #[inline]
    pub(crate) fn variables_at(&self, address: u64) -> Option<(u64, &'p [Local])> {
        let frames = &self.thread.frames;
        let innermost = frames.last()?;
        (address >= innermost.top.wrapping_sub(innermost.function.frame_size)).then_some(())?;
        let frame = &frames[frames.partition_point(|it| it.top > address).checked_sub(1)?];
        Some((frame.top, &frame.function.variables))
    }

    /// For a call whose entry was not replayed.
    pub(crate) fn adopt_frame(&mut self, function: &'p Function, top: u64) {
        self.thread.regions.push((self.thread.control(), None));
        self.push_frame(function, top, None, None);
    }

    fn push_frame(
        &mut self,
        function: &'p Function,
        top: u64,
        interrupted: Option<Box<Registers>>,
        host: Option<usize>,
    ) {
        let (born, regions) = (self.graph.latest(), self.thread.regions.len());
        let (call, library, fork, skips) = Default::default();
        self.thread.frames.push(Frame {
            function,
            top,
            born,
            regions,
            call,
            library,
            interrupted,
            host,
            fork,
            skips,
        });
    }

    fn pop_frames(&mut self, kept: usize) {
        if let Some(outermost) = self.thread.frames.get(kept) {
            self.thread.regions.truncate(outermost.regions - 1);
            self.thread.frames.truncate(kept);
            self.thread.fault.take_if(|it| kept <= it.open_calls);
        }
    }
}
