//! Replays one thread's instructions on tags, as its records arrive.
//!
//! An instruction is replayed when the first record of a later one comes, since only then have all
//! of its own.

use whybroke_schemas::trace::dependences::{
    Dependence, GraphWriter, NONE, NodeId, Operation, Position,
};

use crate::binding::Binding;
use crate::calls::Frame;
use crate::channels::Channels;
use crate::code::{Action, Cue, Function, Op, Operand, Program, Repeat, slot};
use crate::gaps::Attention;
use crate::memory::Space;
use crate::races::{Clock, TEAM};
use crate::registers::{Part, Registers, WIDTH};
use crate::resources::Resources;
use crate::system::Process;

pub struct Machine<'m, 'p> {
    pub(crate) programs: &'p [Program<'p>],
    pub graph: &'m mut GraphWriter,
    pub(crate) thread: &'m mut Thread<'p>,
    pub(crate) process: &'m mut Process,
    pub(crate) space: &'m mut Space,
    pub(crate) channels: &'m mut Channels,
    pub(crate) resources: &'m mut Resources,
}

#[derive(Clone, Default)]
pub(crate) struct Thread<'p> {
    pub registers: Registers,
    pub frames: Vec<Frame<'p>>,
    /// The branches whose ways have not yet met, each with the op where they do.
    pub regions: Vec<(NodeId, Option<u32>)>,
    /// The call that has started the thread.
    pub origin: NodeId,
    /// Of its latest event.
    pub position: Position,
    pub run: Option<Run<'p>>,
    /// The words of the probes, and the op that the latest belongs to.
    pub words: Words,
    pub worded: u32,
    /// The values of the op that is next.
    pub named: Vec<Named>,
    /// The latest event's reads, which a second load of the same bytes stands for.
    pub recent: Vec<(u64, NodeId)>,
    /// The inputs of the node that is being made.
    pub inputs: Vec<(Dependence, NodeId)>,
    /// The address of each lock that it holds, with the tenure.
    pub locks: Vec<(u64, u32)>,
    pub clock: Clock,
    pub attention: Attention,
    /// What it has returned, or given to `pthread_exit`.
    pub result: NodeId,
    /// While it handles a fault of its own.
    pub fault: Option<Fault<'p>>,
    pub constant: (Position, NodeId, NodeId),
}

#[derive(Clone, Copy)]
pub(crate) struct Fault<'p> {
    pub node: NodeId,
    pub open_calls: usize,
    /// The rest of it is replayed only if the handler returns.
    pub interrupted: Option<Run<'p>>,
}

/// By their [`slot`].
pub(crate) type Words = [u64; slot::COUNT];

/// Instructions that execute in order.
#[derive(Clone, Copy)]
pub(crate) struct Run<'p> {
    pub module: usize,
    pub function: &'p Function,
    pub next: u32,
    pub frame_pointer: u64,
    has_ended: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Named {
    pub binding: Binding,
    pub variable: u16,
    pub word: Option<u64>,
    pub position: Position,
}

impl<'p> Machine<'_, 'p> {
    /// Takes the word of a module's flow probe.
    #[inline]
    pub fn flow(&mut self, module: usize, probe: usize, word: u64) {
        let program = &self.programs[module];
        let probe = &program.probes[probe];
        self.reach(if matches!(probe.cue, Cue::Run) { u64::MAX } else { probe.address });
        match probe.cue {
            Cue::Run => {
                let (function, next) = (program.function(probe.routine), probe.op);
                // A window may open in the middle of a function.
                if self.thread.frames.is_empty() && !function.is_entry(next) {
                    self.adopt_frame(function, word.wrapping_add(8));
                }
                self.leave_regions(function, next);
                self.thread.run =
                    Some(Run { module, function, next, frame_pointer: word, has_ended: false });
                self.thread.worded = u32::MAX;
                self.thread.named.clear();
            }
            Cue::Entry => self.enter(word),
            Cue::Return => self.resume(word),
            Cue::Operand(slot) => {
                (self.thread.words[usize::from(slot)], self.thread.worded) = (word, probe.op)
            }
            // The instruction itself is replayed too late for another thread that it lets go on.
            Cue::Release { is_wait } => {
                let [first, second, ..] = self.thread.words;
                self.release(&self.objects([first, second], is_wait));
            }
            Cue::Atomic => {
                let address =
                    |run: Run| Some(self.address(run.function.ops[probe.op as usize].access?, run));
                self.release(self.thread.run.and_then(address).as_slice());
            }
            Cue::LeaveTeam => self.release(&[TEAM]),
            Cue::Nothing => {}
        }
    }

    /// Replays the run up to the instruction at this address, as far as its words have come.
    #[inline]
    pub fn reach(&mut self, address: u64) {
        while let Some(run) = self.thread.run.as_mut().filter(|it| !it.has_ended) {
            let op = &run.function.ops[run.next as usize];
            if op.address >= address || op.needs_words && self.thread.worded != run.next {
                break;
            }
            (run.next, run.has_ended) = (run.next + 1, op.ends_run);
            let run = *run;
            self.execute(op, run);
            self.thread.named.clear();
        }
    }

    /// An event begins.
    pub fn open(&mut self, position: Position) {
        self.thread.position = position;
        self.thread.recent.clear();
    }

    /// Takes a value of the latest event, which is that of the instruction just reached.
    #[inline]
    pub fn name(&mut self, binding: Binding, variable: u16, word: Option<u64>) {
        let named = Named { binding, variable, word, position: self.thread.position };
        match binding {
            Binding::View => {}
            Binding::Memory { .. } | Binding::Test => self.thread.named.push(named),
            Binding::Register { number, size } => {
                self.use_register(Dependence::Data, Part::whole(number).cut(size));
                let node = self.value(named, false);
                self.thread.registers.fill(Part::whole(number), node);
            }
            Binding::Frame { offset, size } => {
                let Some(run) = self.thread.run else { return };
                let address = run.frame_pointer.wrapping_add_signed(offset.into());
                self.use_memory(Dependence::Data, address, size.into());
                let node = self.value(named, false);
                self.space.shadow.fill(address, size.into(), node, None);
            }
        }
    }

    #[inline]
    fn execute(&mut self, op: &Op, run: Run) {
        match op.action {
            Action::Nothing => {}
            Action::Move { to, from, size } => self.transfer(op, run, [to, from], size),
            Action::Compute { pops } => {
                self.use_operands(op, run);
                let tag = self.tested().unwrap_or_else(|| self.merged());
                op.writes.iter().for_each(|&it| self.thread.registers.fill(it, tag));
                if let Some(access) = op.access.filter(|it| it.writes) {
                    self.store(
                        op,
                        self.address(access, run),
                        &[tag; 4 * WIDTH][..usize::from(access.size).min(4 * WIDTH)],
                    );
                }
                if pops != 0 {
                    self.thread.registers.shift(pops, tag);
                }
            }
            Action::Repeat { kind, size, is_counted } => self.repeat(op, kind, size, is_counted),
            Action::Branch(fork) => {
                self.use_operands(op, run);
                let node = self.tested().unwrap_or_else(|| self.add(Operation::Branch));
                self.branch(node, fork, run.next);
            }
            Action::Call(callee) => {
                self.use_operands(op, run);
                self.call(callee, run.next);
            }
            Action::Return => self.leave(),
        }
    }

    #[inline]
    fn transfer(&mut self, op: &Op, run: Run, [to, from]: [Operand; 2], size: u8) {
        let (mut tags, top) = ([NONE; WIDTH], self.thread.words[slot::STACK]);
        let tags = &mut tags[..size.into()];
        match (from, op.access) {
            (Operand::Register(part), _) => {
                tags.copy_from_slice(self.thread.registers.get(part.cut(size)))
            }
            (Operand::Memory, Some(access)) => self.load(op, self.address(access, run), tags),
            (Operand::Stack, _) => self.space.shadow.read(top, tags),
            _ if to != Operand::Memory => tags.fill(self.merged()),
            _ => {}
        }
        match (to, op.access) {
            (Operand::Register(part), _) => self.thread.registers.set(part, tags),
            (Operand::Memory, Some(access)) => self.store(op, self.address(access, run), tags),
            (Operand::Stack, _) => {
                self.space.shadow.write(top.wrapping_sub(8), tags);
            }
            _ => {}
        }
    }

    fn repeat(&mut self, op: &Op, kind: Repeat, size: u8, is_counted: bool) {
        let [to, from, _, count, ..] = self.thread.words;
        let size = u64::from(size).saturating_mul(if is_counted { count } else { 1 });
        for &part in op.reads.iter().filter(|&&it| it != Part::FLAGS) {
            let kind = if part.number == Part::RAX.number {
                Dependence::Data
            } else if part == Part::ARGUMENTS[0] {
                Dependence::Target
            } else {
                Dependence::Address
            };
            self.use_register(kind, part);
        }
        let node = self.add(Operation::Store);
        match kind {
            Repeat::Copy => self.copy(to, from, size, node),
            Repeat::Fill => self.space.shadow.fill(to, size, node, None),
        }
    }

    /// Takes all that an op reads as inputs.
    #[inline]
    pub(crate) fn use_operands(&mut self, op: &Op, run: Run) {
        if let Some(access) = op.access.filter(|it| it.reads) {
            let tags = &mut [NONE; 4 * WIDTH][..usize::from(access.size).min(4 * WIDTH)];
            self.load(op, self.address(access, run), tags);
            tags.iter().for_each(|&it| self.thread.depend(Dependence::Data, it));
        }
        op.reads.iter().for_each(|&it| self.use_register(Dependence::Data, it));
    }

    #[inline]
    pub(crate) fn use_register(&mut self, kind: Dependence, part: Part) {
        let Thread { registers, inputs, .. } = self.thread;
        for tags in registers.get(part).chunk_by(PartialEq::eq) {
            depend(inputs, kind, tags[0]);
        }
    }

    /// Makes the node of the op's recorded test, if it has one.
    #[inline]
    fn tested(&mut self) -> Option<NodeId> {
        let test = *self.thread.named.iter().find(|it| it.binding == Binding::Test)?;
        Some(self.value(test, false))
    }

    /// One tag for all the inputs. With none, it is that of the event's constants.
    #[inline]
    pub(crate) fn merged(&mut self) -> NodeId {
        match self.thread.inputs[..] {
            [(Dependence::Data, only)] => {
                self.thread.inputs.clear();
                only
            }
            [] => {
                let (position, control) = (self.thread.position, self.thread.control());
                if (position, control) != (self.thread.constant.0, self.thread.constant.1)
                    || self.thread.constant.2 == NONE
                {
                    self.thread.constant = (position, control, self.add(Operation::Temporary));
                }
                self.thread.constant.2
            }
            _ => self.add(Operation::Temporary),
        }
    }

    #[inline]
    pub(crate) fn value(&mut self, named: Named, is_unwritten: bool) -> NodeId {
        let operation = Operation::Value { variable: named.variable, is_unwritten };
        self.add_at(operation, named.position, self.thread.control())
    }

    /// Makes a node of the inputs so far.
    #[inline]
    pub(crate) fn add(&mut self, operation: Operation) -> NodeId {
        self.add_at(operation, self.thread.position, self.thread.control())
    }

    #[inline]
    pub(crate) fn add_at(
        &mut self,
        operation: Operation,
        position: Position,
        control: NodeId,
    ) -> NodeId {
        let node = self.graph.add(operation, position, control, &self.thread.inputs);
        self.thread.inputs.clear();
        node
    }
}

impl Thread<'_> {
    #[inline]
    pub(crate) fn depend(&mut self, kind: Dependence, tag: NodeId) {
        depend(&mut self.inputs, kind, tag);
    }

    /// The branch or the call that has made the present instruction run.
    #[inline]
    pub(crate) fn control(&self) -> NodeId {
        self.regions.last().map_or(self.origin, |it| it.0)
    }
}

#[inline]
fn depend(inputs: &mut Vec<(Dependence, NodeId)>, kind: Dependence, tag: NodeId) {
    // A repeat that lies further back only costs a byte.
    if tag != NONE && !inputs.iter().rev().take(4).any(|&it| it == (kind, tag)) {
        inputs.push((kind, tag));
    }
}
