//! Follows values through system calls: into pipes and files, out of them, and across `exec`.
//!
//! A program that is not the project's, such as a shell, is one node that depends on all that it
//! was given and has read.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use whybroke_schemas::trace::dependences::Dependence::{Address, Data};
use whybroke_schemas::trace::dependences::{NONE, NodeId, Operation};

use crate::channels::OpenFile;
use crate::code::Action;
use crate::library::State;
use crate::machine::Machine;

/// The arguments and then the environment of a program, each with its address.
pub type Command = Vec<(u64, Vec<u8>)>;

#[derive(Clone, Default)]
pub(crate) struct Process {
    pub name: String,
    /// Whether it runs the project's code, and whether one that does has started it.
    pub is_own: bool,
    pub is_inner: bool,
    /// The node of its exit status, or of all that it knows if it is not the project's.
    pub status: NodeId,
    /// The call that last set each variable of the environment.
    pub variables: FxHashMap<Vec<u8>, NodeId>,
    /// The call that last set each other part of its state.
    pub states: FxHashMap<State, NodeId>,
    /// What the C library has yet to write to each descriptor.
    buffers: FxHashMap<i32, Buffer>,
    /// The runs of each string of the latest `exec`, and its node.
    passed: FxHashMap<Vec<u8>, Vec<(u64, NodeId)>>,
    pub exec: NodeId,
    /// The tenure of each descriptor and stream that the project has opened.
    pub handles: FxHashMap<u64, u32>,
}

#[derive(Clone, Default)]
struct Buffer {
    tags: VecDeque<NodeId>,
    /// The tag of the bytes after those.
    rest: NodeId,
}

impl Process {
    /// What a child starts with.
    pub(crate) fn forked(&self, name: &str) -> Process {
        let status = if self.is_own { NONE } else { self.status };
        Process {
            name: name.to_owned(),
            is_inner: self.is_own || self.is_inner,
            status,
            ..self.clone()
        }
    }

    /// What is left after an `exec`.
    pub(crate) fn replaced(&mut self) -> Process {
        let Process { name, is_inner, passed, exec, .. } = std::mem::take(self);
        Process { name, is_inner, status: exec, passed, exec, ..Process::default() }
    }

    pub(crate) fn state(&self, state: State) -> NodeId {
        self.states.get(&state).copied().unwrap_or(NONE)
    }

    /// How many of the bytes that wait for a descriptor have their tags.
    pub(crate) fn buffered(&self, descriptor: i32) -> u64 {
        self.buffers.get(&descriptor).map_or(0, |it| it.tags.len() as u64)
    }

    /// The bytes that come next are not those of the latest call that printed.
    pub(crate) fn forget_printing(&mut self) {
        self.buffers.values_mut().for_each(|it| it.rest = NONE);
    }

    /// A call prints these runs and then `rest`, while `waiting` bytes are still in the buffer.
    pub(crate) fn buffer(
        &mut self,
        descriptor: i32,
        waiting: u64,
        runs: Vec<(u64, NodeId)>,
        rest: NodeId,
    ) {
        const LIMIT: u64 = 1 << 24;
        let buffer = self.buffers.entry(descriptor).or_default();
        buffer.tags.resize(waiting.min(LIMIT) as usize, std::mem::replace(&mut buffer.rest, rest));
        buffer.tags.extend(
            runs.into_iter()
                .flat_map(|(length, tag)| std::iter::repeat_n(tag, length.min(LIMIT) as usize)),
        );
    }
}

impl Machine<'_, '_> {
    /// The thread is about to write the bytes at `address`.
    pub fn write(&mut self, file: OpenFile, descriptor: i32, address: u64, bytes: &[u8]) {
        let (size, cause) = (bytes.len() as u64, self.cause());
        let is_direct = self.library_call().is_some_and(|it| it.is_given(address));
        let runs = match self.process.buffers.get_mut(&descriptor) {
            Some(buffer) if !is_direct || !buffer.tags.is_empty() => {
                // A call that has not said what it prints, such as `error`, still empties the buffer.
                let rest = Some(buffer.rest).filter(|&it| it != NONE).unwrap_or(cause);
                let tags =
                    Vec::from_iter((0..size).map(|_| buffer.tags.pop_front().unwrap_or(rest)));
                if buffer.tags.is_empty() {
                    buffer.rest = NONE;
                }
                tags.chunk_by(PartialEq::eq).map(|it| (it.len() as u64, it[0])).collect()
            }
            _ if is_direct => {
                let how = self.transfer_node();
                self.sent(address, size, how)
            }
            _ => vec![(size, cause)],
        };
        let is_ours = self.process.is_own || self.process.is_inner;
        self.channels.write(file, (&self.process.name, descriptor), is_ours, bytes, &runs);
    }

    /// The thread has read so many bytes to `address`, or has passed them on unseen.
    pub fn read(&mut self, file: OpenFile, address: Option<u64>, count: u64) {
        let judges = !self.process.is_own && !self.process.is_inner;
        let written = self.channels.read(file, count, judges).unwrap_or_default();
        self.reach(u64::MAX);
        if let Some(address) =
            address.filter(|&it| self.library_call().is_some_and(|call| call.is_given(it)))
        {
            let how = self.transfer_node();
            self.space.shadow.fill(address, count, how, None);
            let mut received = |&(length, tag): &(u64, NodeId)| {
                self.thread.depend(Data, tag);
                self.thread.depend(Address, how);
                (length, self.add(Operation::Store))
            };
            let runs = Vec::from_iter(written.iter().map(&mut received));
            self.space.shadow.lay(address, &runs);
        }
        written.iter().for_each(|it| self.learn(it.1));
    }

    /// The thread has waited for a child, and has its status at `address`.
    pub(crate) fn reap(&mut self, status: NodeId, address: u64) {
        self.reach(u64::MAX);
        if address != 0 && self.process.is_own {
            self.space.shadow.fill(address, 4, status, None);
        }
        self.learn(status);
    }

    /// The thread is about to call `exec`.
    pub fn execute_command(&mut self, command: &Command) {
        let cause = self.cause();
        let exec = if self.process.is_own {
            self.gap().unwrap_or_else(|| self.add(Operation::Temporary))
        } else {
            cause
        };
        let (mut bytes, mut all, mut passed) =
            (Vec::new(), Vec::<(u64, NodeId)>::new(), FxHashMap::default());
        for (address, text) in command {
            let size = text.len() as u64 + 1;
            let setter =
                text.split(|&it| it == b'=').next().and_then(|it| self.process.variables.get(it));
            let runs = match (self.process.is_own, self.process.passed.get(text)) {
                (true, _) => self.copied(*address, size, setter.copied().unwrap_or(exec)),
                (false, inherited) => inherited.cloned().unwrap_or(vec![(size, exec)]),
            };
            bytes.extend(text.iter().chain(&[0]));
            all.extend(&runs);
            passed.insert(text.clone(), runs);
        }
        all.iter().for_each(|it| self.thread.depend(Data, it.1));
        self.thread.depend(Data, cause);
        self.thread.depend(Data, self.process.state(State::Files));
        self.process.exec =
            if self.thread.inputs.is_empty() { NONE } else { self.add(Operation::Opaque) };
        self.process.passed = passed;
        if self.process.is_own {
            self.channels.command(self.process.exec, &self.process.name, &bytes, &all);
        }
    }

    /// The new program has these strings.
    pub fn start(&mut self, command: &Command) {
        for (address, text) in command {
            if let Some(runs) = self.process.passed.get(text) {
                self.space.shadow.lay(*address, runs);
                let name = text.split(|&it| it == b'=').next().unwrap_or_default();
                runs.iter().for_each(|it| self.thread.depend(Data, it.1));
                if !self.thread.inputs.is_empty() {
                    let node = self.merged();
                    self.process.variables.insert(name.to_vec(), node);
                }
            }
        }
    }

    /// The node of where the thread stands, at an address of a module or else in a library, with
    /// the operands that it was about to use.
    pub(crate) fn halt(&mut self, address: Option<u64>) -> NodeId {
        self.reach(address.unwrap_or(u64::MAX));
        if !self.process.is_own {
            return self.process.status;
        } else if let Some(gap) = self.gap() {
            return gap;
        }
        let next = self.thread.run.and_then(|it| it.function.ops.get(it.next as usize));
        match next.filter(|it| Some(it.address) == address) {
            Some(op) => {
                op.pointers.iter().for_each(|&it| self.use_register(Address, it));
                // A division, for one, can fail for its values.
                if op.pointers.is_empty() && !matches!(op.action, Action::Move { .. }) {
                    self.thread.run.into_iter().for_each(|run| self.use_operands(op, run));
                }
            }
            None => {
                let inputs = self.library_inputs().unwrap_or(NONE);
                self.thread.depend(Data, inputs);
            }
        }
        self.add(Operation::Temporary)
    }

    /// What has made the thread's present system call.
    pub(crate) fn cause(&mut self) -> NodeId {
        self.reach(u64::MAX);
        if self.process.is_own {
            self.gap().or_else(|| self.library_inputs()).unwrap_or(NONE)
        } else {
            self.process.status
        }
    }

    /// The node of the descriptor, the pointer and the size of a `read` or a `write`.
    fn transfer_node(&mut self) -> NodeId {
        self.use_library_arguments(Address);
        self.add(Operation::Summary { extent: u8::MAX })
    }

    fn learn(&mut self, node: NodeId) {
        if self.process.is_own {
            self.tell_library(self.thread.frames.len().checked_sub(1), node);
        } else if ![NONE, self.process.status].contains(&node) {
            self.thread.depend(Data, node);
            self.thread.depend(Data, self.process.status);
            self.process.status = self.add(Operation::Opaque);
        }
    }
}
