//! The words that must be recorded for a routine to be replayed.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use whybroke_schemas::expr::{Expr, Operator, register};

use super::listing::Listing;
use super::operations::repeat;
use super::{Callee, Place};
use crate::library::Summary;
use crate::registers::Part;

/// The DWARF number of the base of the thread's own variables.
pub const FS_BASE: u16 = 58;

/// The places of the words that an instruction's probes record. The first six are the arguments.
pub(crate) mod slot {
    pub(crate) const STACK: usize = 6;
    /// The first of six: the length of each argument, if it is taken for a string.
    pub(crate) const LENGTH: usize = 7;
    /// How many characters the first two arguments have in common.
    pub(crate) const COMMON: usize = 13;
    pub(crate) const ADDRESS: usize = 14;
    pub(crate) const RESULT: usize = 15;
    pub(crate) const RESULT_LENGTH: usize = 16;
    /// Where a call through a pointer goes.
    pub(crate) const CALLEE: usize = 17;
    /// The first of the arguments on the stack.
    pub(crate) const STACKED: usize = 18;
    pub(crate) const STACKED_LIMIT: usize = 14;
    pub(crate) const COUNT: usize = STACKED + STACKED_LIMIT;
}

/// Takes one word just before the instruction at `address` runs.
pub struct FlowProbe {
    pub address: u64,
    pub reading: Reading,
    pub(crate) cue: Cue,
    pub(crate) routine: u32,
    pub(crate) op: u32,
}

pub enum Reading {
    Word(Expr),
    /// How many bytes at two registers' addresses are alike and not zero, up to a limit.
    Prefix {
        registers: [u16; 2],
        limit: u32,
    },
    /// The thread must wait for [`crate::Machine::inspect`].
    Stop,
    /// If its process has other threads, its records must be replayed before it goes on.
    Release,
}

/// What a word tells.
#[derive(Clone, Copy)]
pub(crate) enum Cue {
    /// A run starts, with this rbp.
    Run,
    /// Control has come from a caller, or back from a callee, with this rsp.
    Entry,
    Return,
    Operand(u8),
    /// A call may let another thread go on, and so may an atomic instruction.
    Release {
        is_wait: bool,
    },
    Atomic,
    /// The thread has done its share of a parallel region.
    LeaveTeam,
    Nothing,
}

pub(super) fn plan(listing: &Listing, routine: u32, probes: &mut Vec<FlowProbe>) {
    let word = |number| Reading::Word(Expr::Register(number));
    let argument = |index: usize| u16::from(Part::ARGUMENTS[index].number);
    let (mut before, is_parallel) = (None, listing.is_parallel());
    let name = listing.program.name_at(listing.routine.ranges[0].start);
    let is_of_atomics = name.is_some_and(|it| it.starts_with("std::") && it.contains("atomic"));
    for (index, instruction) in listing.code.iter().enumerate() {
        let (address, callee) = (instruction.ip(), listing.callee(index));
        let mut add = |cue, reading| {
            probes.push(FlowProbe { address, reading, cue, routine, op: index as u32 })
        };
        let operand = |slot: usize| Cue::Operand(slot as u8);
        if listing.starts_run[index] {
            add(Cue::Run, word(register::RBP));
        }
        if let Some(Callee::Outside { summary, .. }) = before {
            add(operand(slot::RESULT), word(register::RAX));
            if summary == Summary::ReceiveLine {
                add(
                    operand(slot::RESULT_LENGTH),
                    Reading::Prefix { registers: [register::RAX; 2], limit: summary.reach() },
                );
            }
        }
        if index == listing.entry {
            add(Cue::Entry, word(register::RSP));
        } else if before.is_some() || listing.routine.landing_pads.contains(&address) {
            add(Cue::Return, word(register::RSP));
        }
        before = callee;

        if listing.place(index) == Some(Place::Recorded) {
            add(operand(slot::ADDRESS), Reading::Word(address_of(instruction)));
        }
        if listing.uses_stack(index) {
            add(operand(slot::STACK), word(register::RSP));
        }
        if repeat(instruction).is_some() {
            [0, 1, 3].into_iter().for_each(|it| add(operand(it), word(argument(it))));
        }
        if is_parallel && instruction.mnemonic() == Mnemonic::Ret {
            add(Cue::LeaveTeam, Reading::Word(Expr::Constant(0)));
            add(Cue::Nothing, Reading::Release);
        }
        let is_locked = instruction.has_lock_prefix() || instruction.mnemonic() == Mnemonic::Xchg;
        let is_shared_store = instruction.op0_kind() == OpKind::Memory
            && listing.place(index) == Some(Place::Recorded);
        if is_locked || listing.program.is_atomic(address) || is_of_atomics && is_shared_store {
            if listing.place(index).is_some() {
                add(Cue::Atomic, Reading::Word(Expr::Constant(0)));
            }
            add(Cue::Nothing, Reading::Release);
        }
        if let Some(Callee::Outside { summary, arguments, stacked, .. }) = callee {
            for index in 0..stacked {
                let argument = Expr::Register(register::RSP).plus(8 * i64::from(index)).load(8);
                add(operand(slot::STACKED + usize::from(index)), Reading::Word(argument));
            }
            add(operand(slot::STACK), word(register::RSP));
            if instruction.op0_kind() == OpKind::Register {
                add(operand(slot::CALLEE), Reading::Word(value_of(instruction.op0_register())));
            } else if listing.place(index).is_some_and(|it| !matches!(it, Place::Module(_))) {
                add(operand(slot::CALLEE), Reading::Word(address_of(instruction).load(8)));
            }
            for index in 0..arguments.into() {
                add(operand(index), word(argument(index)));
                if summary.measures(index) {
                    add(
                        operand(slot::LENGTH + index),
                        Reading::Prefix { registers: [argument(index); 2], limit: summary.reach() },
                    );
                }
            }
            match summary {
                Summary::CompareText { .. } => add(
                    operand(slot::COMMON),
                    Reading::Prefix { registers: [0, 1].map(argument), limit: summary.reach() },
                ),
                Summary::Team => {
                    add(Cue::LeaveTeam, Reading::Word(Expr::Constant(0)));
                    add(Cue::Nothing, Reading::Release)
                }
                Summary::Synchronise | Summary::Lock | Summary::Unlock | Summary::Await => {
                    // Nothing may be left of an earlier call's arguments.
                    (arguments.into()..2)
                        .for_each(|it| add(operand(it), Reading::Word(Expr::Constant(0))));
                    if summary != Summary::Lock {
                        add(
                            Cue::Release { is_wait: summary == Summary::Await },
                            Reading::Word(Expr::Constant(0)),
                        );
                    }
                    add(Cue::Nothing, Reading::Release)
                }
                _ if summary.inspects() => add(Cue::Nothing, Reading::Stop),
                _ => {}
            }
        }
    }
}

fn value_of(register: Register) -> Expr {
    match register {
        Register::RSP => Expr::Register(register::RSP),
        _ => Part::of(register)
            .filter(|_| register.is_gpr())
            .map_or(Expr::Constant(0), |it| Expr::Register(it.number.into())),
    }
}

fn address_of(instruction: &Instruction) -> Expr {
    let scale = Expr::Constant(instruction.memory_index_scale().into());
    let index = value_of(instruction.memory_index()).with(Operator::Multiply, scale);
    let address = value_of(instruction.memory_base())
        .with(Operator::Add, index)
        .plus(instruction.memory_displacement64() as i64);
    match instruction.memory_segment() {
        Register::FS => Expr::Register(FS_BASE).with(Operator::Add, address),
        _ => address,
    }
}
