//! Stands in for the calls whose instructions are not replayed.

mod format;
mod holding;
mod printing;
mod summaries;

use whybroke_schemas::trace::dependences::Dependence::{self, Address, Data, Target};
use whybroke_schemas::trace::dependences::{NONE, NodeId, Operation, Position};

pub use self::holding::ALLOCATORS;
pub use self::printing::{Inspector, WRITE_BASE, WRITE_POINTER};
use self::summaries::Content;
pub(crate) use self::summaries::{State, Summary};
use crate::code::slot;
use crate::machine::{Machine, Words};
use crate::races::TEAM;
use crate::registers::Part;

/// No pointer is lower.
const LOWEST_ADDRESS: u64 = 0x10000;
/// How much of a block a call without a summary is taken to read, and of any other object that is
/// no string.
const BLOCK_REACH: u64 = 256;
const OBJECT_REACH: u64 = 8;
/// How much is followed of what is only searched or compared.
const SEARCH_REACH: u64 = 4096;
const SYNCHRONISATION_LIMIT: usize = 1 << 16;

#[derive(Clone)]
pub(crate) struct LibraryCall {
    summary: Summary,
    /// The node that controls all that it does.
    node: NodeId,
    position: Position,
    words: Words,
    /// The tags of the general and of the vector registers that it is given.
    arguments: Vec<NodeId>,
    floats: Vec<NodeId>,
    /// How many words it is given on the stack.
    stacked: u8,
    /// The node of all that it is given, once that is needed.
    inputs: NodeId,
    /// What its callbacks and its system calls have told it.
    learned: Vec<NodeId>,
    /// What it prints into a buffer.
    printed: Vec<(u64, NodeId)>,
}

impl LibraryCall {
    /// Whether a function with its return address there is the callee itself, in another module.
    pub(crate) fn reaches_directly(&self, top: u64) -> bool {
        self.words[slot::STACK] == top.wrapping_add(8)
    }

    pub(crate) fn is_given(&self, pointer: u64) -> bool {
        self.words[..self.arguments.len()].contains(&pointer)
    }

    /// How much of a string it reads at most.
    fn extent(&self) -> u8 {
        let [_, second, third, ..] = self.words;
        let size = match self.summary {
            Summary::Copy { .. }
            | Summary::CompareBytes
            | Summary::Find { is_counted: true }
            | Summary::CopyText { is_bounded: true, .. }
            | Summary::CompareText { is_bounded: true } => third,
            Summary::Duplicate { is_bounded: true } => second,
            Summary::Print(_, Content::Block) => second.wrapping_mul(third),
            _ => u64::MAX,
        };
        size.try_into().unwrap_or(u8::MAX)
    }

    fn length(&self, argument: usize) -> u64 {
        self.words[slot::LENGTH + argument]
    }
}

impl Machine<'_, '_> {
    pub(crate) fn begin_library_call(
        &mut self,
        node: NodeId,
        summary: Summary,
        [arguments, floats, stacked]: [u8; 3],
    ) -> Box<LibraryCall> {
        let callee = std::mem::take(&mut self.thread.words[slot::CALLEE]);
        let summary =
            self.allocator_at(callee).filter(|it| it.arguments() <= arguments).unwrap_or(summary);
        let mut tag = |part: Part| {
            self.use_register(Data, part);
            self.merged()
        };
        let call = LibraryCall {
            arguments: Part::ARGUMENTS[..arguments.into()].iter().map(|&it| tag(it)).collect(),
            floats: (0..floats).map(|it| tag(Part::float(it))).collect(),
            stacked,
            summary,
            node,
            position: self.thread.position,
            words: self.thread.words,
            inputs: NONE,
            learned: Vec::new(),
            printed: Vec::new(),
        };
        match summary {
            Summary::Exit => self.process.status = self.summarise(&call, &[Data]),
            Summary::ExitThread => self.thread.result = self.summarise(&call, &[Data]),
            _ => {}
        }
        self.check_arguments(&call);
        Box::new(call)
    }

    pub(crate) fn library_call(&self) -> Option<&LibraryCall> {
        self.thread.frames.last()?.library.as_deref()
    }

    /// The node of all that the open library call was given.
    pub(crate) fn library_inputs(&mut self) -> Option<NodeId> {
        self.with_library_call(|machine, call| machine.inputs_of(call))
    }

    pub(crate) fn use_library_arguments(&mut self, role: Dependence) {
        let arguments = self.library_call().map(|it| it.arguments.clone());
        arguments.into_iter().flatten().for_each(|it| self.thread.depend(role, it));
    }

    /// Lets the result of that frame's library call depend on a node.
    pub(crate) fn tell_library(&mut self, frame: Option<usize>, node: NodeId) {
        let call = frame.and_then(|it| self.thread.frames.get_mut(it)?.library.as_mut());
        call.into_iter().for_each(|it| it.learned.push(node));
    }

    fn with_library_call<T>(
        &mut self,
        work: impl FnOnce(&mut Self, &mut LibraryCall) -> T,
    ) -> Option<T> {
        let mut call = self.thread.frames.last_mut()?.library.take()?;
        let result = work(self, &mut call);
        self.thread.frames.last_mut()?.library = Some(call);
        Some(result)
    }

    fn inputs_of(&mut self, call: &mut LibraryCall) -> NodeId {
        if call.inputs == NONE {
            for (index, pointer) in self.pointers(call) {
                let object = self
                    .space
                    .live_block(pointer)
                    .map_or(OBJECT_REACH, |it| it.size.min(BLOCK_REACH));
                let is_measured = index < slot::STACK && call.summary.measures(index);
                let text = if is_measured { call.length(index) + 1 } else { 0 };
                self.use_memory(
                    Data,
                    pointer,
                    if text > 1 && object == OBJECT_REACH { text } else { object.max(text) },
                );
                self.thread.depend(Data, self.space.handed.get(&pointer).copied().unwrap_or(NONE));
            }
            call.arguments.iter().chain(&call.floats).for_each(|&it| self.thread.depend(Data, it));
            self.use_memory(Data, call.words[slot::STACK], 8 * u64::from(call.stacked));
            let state = match call.summary {
                Summary::Sets(state) | Summary::Uses(state) => Some(state),
                Summary::Open { .. } => Some(State::Files),
                _ => None,
            };
            self.thread.depend(Data, state.map_or(NONE, |it| self.process.state(it)));
            call.inputs = self.add_at(Operation::Opaque, call.position, call.node);
        }
        call.inputs
    }

    /// The arguments that may point to something that changes, with their indexes.
    fn pointers(&self, call: &LibraryCall) -> Vec<(usize, u64)> {
        let is_constant = |address: u64| {
            self.programs
                .iter()
                .zip(&self.space.bases)
                .any(|(it, &base)| it.is_constant(address.wrapping_sub(base)))
        };
        let slots = (0..call.arguments.len()).chain((slot::STACKED..).take(call.stacked.into()));
        let arguments = slots.map(|slot| (slot, call.words[slot]));
        arguments
            .filter(|&(_, it)| (LOWEST_ADDRESS..1 << 47).contains(&it) && !is_constant(it))
            .collect()
    }

    /// Makes a node of the inputs so far, and of the first arguments in these roles.
    fn summarise(&mut self, call: &LibraryCall, roles: &[Dependence]) -> NodeId {
        roles.iter().zip(&call.arguments).for_each(|(&role, &tag)| self.thread.depend(role, tag));
        self.add_at(Operation::Summary { extent: call.extent() }, call.position, call.node)
    }

    pub(crate) fn end_library_call(&mut self, mut call: LibraryCall) {
        if matches!(call.summary, Summary::Lock | Summary::Await | Summary::Synchronise) {
            let is_wait = call.summary == Summary::Await;
            self.acquire(&self.objects([call.words[0], call.words[1]], is_wait), is_wait);
            if call.summary != Summary::Lock
                && self.resources.synchronisations.len() < SYNCHRONISATION_LIMIT
            {
                self.resources.synchronisations.push(call.node);
            }
        }
        if call.summary == Summary::Team {
            self.acquire(&[TEAM], false);
        } else if call.summary == Summary::Await {
            call.learned.extend(self.space.thread_results.remove(&call.words[0]));
        }
        let result = self.apply(&mut call);
        self.thread.registers.clobber(result);
    }

    /// Returns the tag of the result.
    fn apply(&mut self, call: &mut LibraryCall) -> NodeId {
        let ([first, second, third, ..], result) = (call.words, self.thread.words[slot::RESULT]);
        let bound = |is_bounded: bool, limit: u64| if is_bounded { limit } else { u64::MAX };
        match call.summary {
            Summary::Copy { to, from } => {
                let how = self.summarise(
                    call,
                    if to == 0 { &[Target, Address, Address] } else { &[Address, Target, Address] },
                );
                self.copy(call.words[usize::from(to)], call.words[usize::from(from)], third, how);
                how
            }
            Summary::CopyText { is_bounded, appends } => {
                let end = if appends { first.wrapping_add(call.length(0)) } else { first };
                self.use_memory(Target, end, appends.into());
                let (how, size) = (
                    self.summarise(call, &[Target, Address, Address]),
                    (call.length(1) + 1).min(bound(is_bounded, third)),
                );
                self.copy(end, second, size, how);
                let zeros = if appends {
                    u64::from(size <= call.length(1))
                } else {
                    bound(is_bounded, third).checked_sub(size).filter(|_| is_bounded).unwrap_or(0)
                };
                self.space.shadow.fill(end.wrapping_add(size), zeros, how, Some(0));
                how
            }
            Summary::Duplicate { is_bounded } => {
                let (how, length) = (
                    self.summarise(call, &[Address, Address]),
                    call.length(0).min(bound(is_bounded, second)),
                );
                self.allocate(result, length + 1, [how; 2], false);
                self.space.shadow.fill(result.wrapping_add(length), 1, how, Some(0));
                self.copy(result, first, length + u64::from(length == call.length(0)), how);
                how
            }
            Summary::Fill { is_zero } => {
                let how =
                    self.summarise(call, &[Target, if is_zero { Target } else { Data }, Target]);
                let (size, byte) = if is_zero { (second, 0) } else { (third, second as u8) };
                self.space.shadow.fill(first, size, how, Some(byte));
                how
            }
            Summary::Measure => self.search(call, &[result.saturating_add(1)]),
            Summary::Find { is_counted } => {
                let whole = if is_counted { third } else { call.length(0) + 1 };
                self.search(
                    call,
                    &[if result == 0 { whole } else { result.wrapping_sub(first).wrapping_add(1) }],
                )
            }
            Summary::CompareText { is_bounded } => self
                .search(call, &[(call.words[slot::COMMON] + 1).min(bound(is_bounded, third)); 2]),
            Summary::CompareBytes => self.search(call, &[third; 2]),
            Summary::Read(strings) => {
                self.search(call, &[call.length(0) + 1, call.length(1) + 1][..strings.into()])
            }
            Summary::Allocate(_)
            | Summary::AllocateZeroed
            | Summary::Reallocate
            | Summary::Free => self.manage_heap(call, result),
            Summary::Print(sink, _) => self.end_printing(call, sink, result),
            Summary::Exit | Summary::ExitThread | Summary::Report { .. } | Summary::Check => NONE,
            Summary::Lock | Summary::Unlock | Summary::Open { .. } | Summary::Close { .. } => {
                self.manage_handles(call, result);
                self.conclude(call)
            }
            Summary::GetVariable => call.inputs,
            Summary::Sets(state) => {
                let node = self.conclude(call);
                self.process.states.insert(state, node);
                node
            }
            Summary::Unknown
            | Summary::Uses(_)
            | Summary::Team
            | Summary::Synchronise
            | Summary::Await
            | Summary::SetVariable => self.conclude(call),
            Summary::Receive | Summary::ReceiveLine => {
                // What the buffer held before is no input.
                call.words[0] = 0;
                let node = self.conclude(call);
                let line = (self.thread.words[slot::RESULT_LENGTH] + 1) * u64::from(result != 0);
                self.space.shadow.fill(
                    first,
                    if call.summary == Summary::Receive {
                        result.wrapping_mul(second)
                    } else {
                        line
                    },
                    node,
                    None,
                );
                node
            }
        }
    }

    /// The result of a call that reads so many bytes at each of its first arguments.
    fn search(&mut self, call: &LibraryCall, sizes: &[u64]) -> NodeId {
        let mut roles = [Data; 3];
        for (index, &size) in sizes.iter().enumerate() {
            // A search ends for what it has read last.
            let skipped = size.saturating_sub(SEARCH_REACH);
            self.use_memory(Data, call.words[index].wrapping_add(skipped), size - skipped);
            roles[index] = Address;
        }
        self.summarise(call, &roles)
    }

    /// Ends a call without a summary.
    fn conclude(&mut self, call: &mut LibraryCall) -> NodeId {
        let mut node = self.inputs_of(call);
        if !call.learned.is_empty() {
            [node].iter().chain(&call.learned).for_each(|&it| self.thread.depend(Data, it));
            node = self.add_at(Operation::Opaque, call.position, call.node);
        }
        // A result in memory that the library was given earlier shows that it has kept it, as `strtok` does.
        let result = self.thread.words[slot::RESULT];
        if result >= LOWEST_ADDRESS && self.handed_since(result, NONE) != NONE {
            self.space.hand(result, node);
        }
        for (_, pointer) in self.pointers(call) {
            self.space.hand(pointer, node);
            // It may also write through the pointers that it finds there, as `readv` does.
            let held = self.space.shadow.known_words(pointer);
            for inner in
                held.into_iter().flatten().filter(|it| (LOWEST_ADDRESS..1 << 47).contains(it))
            {
                self.space.hand(inner, node);
            }
            // A library that grows a block must tell where it now lies: in the caller's pointer,
            // as `getline` does, or by its result.
            let returned = (pointer == result).then_some(pointer);
            for start in returned.into_iter().chain(held[0]) {
                if let Some(block) = self.space.blocks.get_mut(&start) {
                    block.may_have_grown = true;
                    self.space.hand(start, node);
                }
            }
        }
        // A library may keep what it is told during a callback.
        self.tell_library(self.thread.frames.last().and_then(|it| it.host), node);
        node
    }
}
