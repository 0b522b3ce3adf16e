//! Evaluates the expressions of probes in a thread that is stopped at a breakpoint.

use nix::libc::user_regs_struct;
use whybroke_dependences::{FS_BASE, Reading};
use whybroke_schemas::expr::{Expr, register};
use whybroke_schemas::plan::{Capture, Layout};
use whybroke_schemas::points::TEXT_LIMIT;

use super::tracee::Tracee;
use crate::stream::ProbeValue;

/// Memory is fetched in aligned blocks, since a system call costs more than the copy.
const BLOCK: usize = 1024;

pub(super) struct Snapshot {
    tracee: Tracee,
    registers: [u64; 16],
    flags: u64,
    fs_base: u64,
    base: u64,
    blocks: Vec<(u64, Option<Box<[u8; BLOCK]>>)>,
}

impl Snapshot {
    /// `base` is where the probe's module is mapped.
    pub(super) fn new(tracee: Tracee, r: &user_regs_struct, base: u64) -> Snapshot {
        let registers = general_registers(&mut { *r }).map(|it| *it);
        Snapshot {
            tracee,
            registers,
            flags: r.eflags,
            fs_base: r.fs_base,
            base,
            blocks: Vec::new(),
        }
    }

    /// Evaluates one capture. The characters of a string are stored in `text`.
    pub(super) fn take<'t>(&mut self, capture: &Capture, text: &'t mut Vec<u8>) -> ProbeValue<'t> {
        let Some(word) = &capture.word else { return ProbeValue::OptimizedOut };
        match capture.guard.as_ref().map(|guard| self.word(guard)) {
            Some(None) => return ProbeValue::Unreadable,
            Some(Some(0)) => return ProbeValue::Absent,
            _ => {}
        }
        let (limit, terminated) = match &capture.layout {
            Layout::Text { limit } => (Some((*limit).into()), true),
            Layout::CountedText(length) => (self.word(length), false),
            _ => return self.word(word).map_or(ProbeValue::Unreadable, ProbeValue::Word),
        };
        let (Some(start), Some(limit)) = (self.word(word), limit) else {
            return ProbeValue::Unreadable;
        };
        if start == 0 {
            return ProbeValue::Word(0);
        }
        text.clear();
        for address in (start..=u64::MAX).take(TEXT_LIMIT.min(limit as usize)) {
            match self.byte(address) {
                None => return ProbeValue::Unreadable,
                Some(0) if terminated => break,
                Some(byte) => text.push(byte),
            }
        }
        ProbeValue::Text(start, text)
    }

    /// `None` when it needs memory that the thread cannot read.
    pub(super) fn word(&mut self, expr: &Expr) -> Option<u64> {
        Some(match expr {
            Expr::Register(FS_BASE) => self.fs_base,
            Expr::Register(number @ register::XMM0..) => {
                self.tracee.vector_register(usize::from(number - register::XMM0))?
            }
            Expr::Register(number) => *self.registers.get(usize::from(*number))?,
            Expr::Module(offset) => self.base.wrapping_add(*offset),
            Expr::Constant(value) => *value as u64,
            Expr::Condition(code) => holds(*code, self.flags).into(),
            Expr::Load(address, bytes) => {
                let address = self.word(address)?;
                let mut high_first = (0..u64::from(*bytes)).rev();
                high_first.try_fold(0, |word, index| {
                    Some(word << 8 | u64::from(self.byte(address.checked_add(index)?)?))
                })?
            }
            Expr::Binary(operator, left, right) => {
                operator.apply(self.word(left)?, self.word(right)?)
            }
        })
    }

    /// `None` for a flow probe that records nothing.
    pub(super) fn reading(&mut self, reading: &Reading) -> Option<u64> {
        match reading {
            Reading::Word(word) => self.word(word),
            Reading::Prefix { registers, limit } => {
                let starts = registers.map(|it| self.registers[usize::from(it)]);
                let is_alike = |&index: &u64| {
                    let [left, right] =
                        starts.map(|it| self.byte(it.wrapping_add(index)).unwrap_or(0));
                    left == right && left != 0
                };
                Some((0..(*limit).into()).take_while(is_alike).count() as u64)
            }
            Reading::Stop | Reading::Release => None,
        }
    }

    fn byte(&mut self, address: u64) -> Option<u8> {
        let within = address as usize % BLOCK;
        let start = address - within as u64;
        let index = self.blocks.iter().position(|block| block.0 == start).unwrap_or_else(|| {
            let mut block = Box::new([0; BLOCK]);
            let readable = self.tracee.read(start, &mut block[..]);
            self.blocks.push((start, readable.then_some(block)));
            self.blocks.len() - 1
        });
        Some(self.blocks[index].1.as_ref()?[within])
    }
}

/// The general registers, in the order of their DWARF numbers.
pub(super) fn general_registers(r: &mut user_regs_struct) -> [&mut u64; 16] {
    let user_regs_struct {
        rax,
        rdx,
        rcx,
        rbx,
        rsi,
        rdi,
        rbp,
        rsp,
        r8,
        r9,
        r10,
        r11,
        r12,
        r13,
        r14,
        r15,
        ..
    } = r;
    [rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15]
}

/// Whether the flags meet an x86 condition code.
pub(super) fn holds(code: u8, flags: u64) -> bool {
    let [carry, parity, zero, sign, overflow] = [0, 2, 6, 7, 11].map(|bit| flags >> bit & 1 == 1);
    let less = sign != overflow;
    let tests = [overflow, carry, zero, carry || zero, sign, parity, less, less || zero];
    tests[usize::from(code >> 1 & 7)] != (code & 1 == 1)
}
