//! What each instruction defines and uses.

use iced_x86::{
    FlowControl, Instruction, InstructionInfo, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register,
};

use super::listing::Listing;
use super::{Callee, Fork};
use crate::registers::{Part, WIDTH};

pub(crate) struct Op {
    pub address: u64,
    pub action: Action,
    /// The registers that it computes from, those that it sets, and those that form its address.
    pub reads: Box<[Part]>,
    pub writes: Box<[Part]>,
    pub pointers: Box<[Part]>,
    pub access: Option<Access>,
    /// Whether it cannot be replayed without the words of its probes.
    pub needs_words: bool,
    pub ends_run: bool,
}

pub(crate) enum Action {
    Nothing,
    /// Each byte keeps its own tag.
    Move {
        to: Operand,
        from: Operand,
        size: u8,
    },
    /// All that it writes depends on all that it reads. It may push or pop x87 registers.
    Compute {
        pops: i8,
    },
    /// A string instruction, on elements of `size` bytes.
    Repeat {
        kind: Repeat,
        size: u8,
        is_counted: bool,
    },
    Branch(Fork),
    Call(Callee),
    Return,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operand {
    Register(Part),
    Memory,
    /// What is pushed or popped.
    Stack,
    Constant,
}

#[derive(Clone, Copy)]
pub(crate) enum Repeat {
    Copy,
    Fill,
}

#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub place: Place,
    pub size: u16,
    pub reads: bool,
    pub writes: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    /// An offset from the frame pointer.
    Frame(i32),
    Module(u64),
    /// A probe records the address.
    Recorded,
}

impl Listing<'_> {
    /// Where an instruction's memory operand lies, if it touches one.
    pub(super) fn place(&self, index: usize) -> Option<Place> {
        let instruction = &self.code[index];
        instruction.op_kinds().find(|&it| it == OpKind::Memory)?;
        let is_framed = self.framing.is_some() && instruction.memory_base() == Register::RBP;
        Some(match instruction.mnemonic() {
            Mnemonic::Lea | Mnemonic::Nop => return None,
            _ if instruction.is_ip_rel_memory_operand() => {
                Place::Module(instruction.ip_rel_memory_address())
            }
            _ if is_framed && instruction.memory_index() == Register::None => {
                Place::Frame(instruction.memory_displacement64() as i32)
            }
            _ => Place::Recorded,
        })
    }

    /// Whether it pushes or pops anything but the frame pointer.
    pub(super) fn uses_stack(&self, index: usize) -> bool {
        let instruction = &self.code[index];
        matches!(instruction.mnemonic(), Mnemonic::Push | Mnemonic::Pop)
            && (self.framing.is_none() || instruction.op0_register() != Register::RBP)
    }
}

pub(super) fn repeat(instruction: &Instruction) -> Option<Repeat> {
    let is_string =
        instruction.is_string_instruction() && instruction.op0_kind() == OpKind::MemoryESRDI;
    is_string.then(|| {
        if instruction.op1_kind() == OpKind::MemorySegRSI { Repeat::Copy } else { Repeat::Fill }
    })
}

pub(super) fn decode(listing: &Listing) -> Vec<Op> {
    let mut factory = InstructionInfoFactory::new();
    (0..).zip(&listing.code).map(|(index, it)| op(listing, index, factory.info(it))).collect()
}

fn op(listing: &Listing, index: usize, info: &InstructionInfo) -> Op {
    let instruction = &listing.code[index];
    let part = |it: Register| {
        Part::of(it).filter(|_| listing.framing.is_none() || it.full_register() != Register::RBP)
    };
    let access = listing.place(index).map(|place| {
        let operand = instruction.op_kinds().position(|it| it == OpKind::Memory).unwrap_or(0);
        let (reads, writes) = direction(info.op_access(operand as u32));
        Access { place, size: instruction.memory_size().size() as u16, reads, writes }
    });
    let base = [instruction.memory_base(), instruction.memory_index()];
    let pointers = Vec::from_iter(base.into_iter().filter(|_| access.is_some()).filter_map(part));
    let (mut reads, mut writes) = (Vec::new(), Vec::new());
    for used in info.used_registers() {
        let (is_read, is_written) = direction(used.access());
        // These keep the upper part of their target, which nothing reads.
        let is_kept = is_written
            && matches!(
                instruction.mnemonic(),
                Mnemonic::Cvtsi2sd | Mnemonic::Cvtsi2ss | Mnemonic::Cvtsd2ss | Mnemonic::Cvtss2sd
            );
        reads.extend(part(used.register()).filter(|_| is_read && !is_kept));
        writes.extend(part(used.register()).filter(|_| is_written));
    }
    for pointer in &pointers {
        reads.iter().position(|it| it == pointer).map(|it| reads.remove(it));
    }
    reads.extend((instruction.rflags_read() != 0).then_some(Part::FLAGS));
    writes.extend((instruction.rflags_modified() != 0).then_some(Part::FLAGS));

    let operand = |number| match instruction.op_kind(number) {
        OpKind::Register => {
            part(instruction.op_register(number)).map_or(Operand::Constant, Operand::Register)
        }
        OpKind::Memory => Operand::Memory,
        _ => Operand::Constant,
    };
    let action = match (listing.callee(index), repeat(instruction), instruction.flow_control()) {
        (Some(callee), ..) => Action::Call(callee),
        (_, Some(kind), _) => Action::Repeat {
            kind,
            size: instruction.memory_size().size() as u8,
            is_counted: instruction.has_rep_prefix(),
        },
        (.., FlowControl::Return) => Action::Return,
        (.., FlowControl::ConditionalBranch | FlowControl::IndirectBranch) => {
            Action::Branch(Fork::default())
        }
        _ if listing.uses_stack(index) && instruction.mnemonic() == Mnemonic::Push => {
            Action::Move { to: Operand::Stack, from: operand(0), size: 8 }
        }
        _ if listing.uses_stack(index) => {
            Action::Move { to: operand(0), from: Operand::Stack, size: 8 }
        }
        _ => match moved(instruction).filter(|&it| usize::from(it) <= WIDTH) {
            Some(size) => Action::Move { to: operand(0), from: operand(1), size },
            None if access.is_none()
                && writes.is_empty()
                && !instruction.fpu_stack_increment_info().writes_top() =>
            {
                Action::Nothing
            }
            None => {
                Action::Compute { pops: instruction.fpu_stack_increment_info().increment() as i8 }
            }
        },
    };
    let needs_words = listing.uses_stack(index)
        || access.is_some_and(|it| it.place == Place::Recorded)
        || matches!(action, Action::Repeat { .. } | Action::Call(Callee::Outside { .. }));
    let (reads, writes, pointers) = (reads.into(), writes.into(), pointers.into());
    Op {
        address: instruction.ip(),
        action,
        reads,
        writes,
        pointers,
        access,
        needs_words,
        ends_run: listing.starts_run[index + 1],
    }
}

/// Whether an operand is read, and whether it is written. What may be left as it is counts as read.
fn direction(access: OpAccess) -> (bool, bool) {
    match access {
        OpAccess::Read | OpAccess::CondRead => (true, false),
        OpAccess::Write => (false, true),
        OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite => (true, true),
        _ => (false, false),
    }
}

/// How many bytes the instruction copies from its second operand to its first, if it only does that.
fn moved(instruction: &Instruction) -> Option<u8> {
    use Mnemonic::*;
    let size = match instruction.mnemonic() {
        _ if instruction.op_count() != 2 || instruction.is_string_instruction() => return None,
        Movd | Movss | Vmovd | Vmovss => 4,
        Movq | Movsd | Vmovq | Vmovsd => 8,
        Mov | Movaps | Movapd | Movups | Movupd | Movdqa | Movdqu | Vmovaps | Vmovups | Vmovdqa
        | Vmovdqu => instruction.op0_register().size().max(instruction.memory_size().size()),
        _ => return None,
    };
    Some(size as u8)
}
