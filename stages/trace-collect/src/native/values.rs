//! Reads values from a stopped thread by the plan's recipes.

use nix::libc::user_regs_struct;
use whybroke_schemas::Bytes;
use whybroke_schemas::plan::{Capture, Layout, Origin};
use whybroke_schemas::points::{TEXT_LIMIT, Value};

use super::tracee::Tracee;

/// Memory is fetched in aligned blocks, since a system call costs more than the copy.
const BLOCK: usize = 1024;
/// The DWARF number of the first SSE register.
const XMM0: u16 = 17;

pub(super) struct Snapshot {
    tracee: Tracee,
    /// In the order of their DWARF numbers.
    registers: [u64; 16],
    base: u64,
    blocks: Vec<(u64, Option<Box<[u8; BLOCK]>>)>,
}

impl Snapshot {
    /// `base` is where the probe's module is mapped.
    pub(super) fn new(tracee: Tracee, r: &user_regs_struct, base: u64) -> Snapshot {
        let registers = [
            r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11,
            r.r12, r.r13, r.r14, r.r15,
        ];
        Snapshot { tracee, registers, base, blocks: Vec::new() }
    }

    /// A pointer comes back as its raw address.
    pub(super) fn value(&mut self, capture: &Capture) -> Value {
        match self.word(capture.origin) {
            Some(word) => self.follow(word, capture).unwrap_or(Value::Unreadable),
            None => Value::OptimizedOut,
        }
    }

    pub(super) fn word(&self, origin: Origin) -> Option<u64> {
        match origin {
            Origin::Register(number @ XMM0.., _) => {
                self.tracee.vector_register(usize::from(number - XMM0))
            }
            Origin::Register(number, offset) => {
                Some(self.registers.get(usize::from(number))?.wrapping_add_signed(offset))
            }
            Origin::Module(offset) => Some(self.base.wrapping_add(offset)),
            Origin::Constant(value) => Some(value),
            Origin::OptimizedOut => None,
        }
    }

    fn follow(&mut self, mut word: u64, capture: &Capture) -> Option<Value> {
        for &hop in &capture.hops {
            word = self.number(word.wrapping_add_signed(hop), 8)? as u64;
        }
        let address = capture.offset.map(|offset| word.wrapping_add_signed(offset));
        let mut load = |bytes: u8| address.map_or(Some(word.into()), |it| self.number(it, bytes));
        Some(match capture.layout {
            Layout::Integer { shift, bits, signed } => {
                let unused = 128 - u32::from(bits);
                let aligned = (load((shift + bits).div_ceil(8))? >> shift).checked_shl(unused)?;
                Value::Integer(if signed {
                    aligned as i128 >> unused
                } else {
                    (aligned >> unused) as i128
                })
            }
            Layout::Float { bytes: 4 } => {
                Value::Float(f64::from(f32::from_bits(load(4)? as u32)).to_bits())
            }
            Layout::Float { .. } => Value::Float(load(8)? as u64),
            Layout::Pointer => Value::Address(load(8)? as u64),
            Layout::Text => match load(8)? as u64 {
                0 => Value::Null,
                start => self.text(start, TEXT_LIMIT)?,
            },
            Layout::Characters { length } => {
                self.text(address?, TEXT_LIMIT.min(length as usize))?
            }
        })
    }

    /// A little-endian number of up to 16 bytes.
    pub(super) fn number(&mut self, address: u64, size: u8) -> Option<u128> {
        let mut bytes = [0; 16];
        let mut filled = 0;
        while filled < usize::from(size) {
            let rest = self.rest_of_block(address.checked_add(filled as u64)?)?;
            let taken = rest.len().min(usize::from(size) - filled);
            bytes[filled..filled + taken].copy_from_slice(&rest[..taken]);
            filled += taken;
        }
        Some(u128::from_le_bytes(bytes))
    }

    fn text(&mut self, address: u64, limit: usize) -> Option<Value> {
        let mut text = Vec::new();
        while text.len() < limit {
            let rest = self.rest_of_block(address.checked_add(text.len() as u64)?)?;
            let rest = &rest[..rest.len().min(limit - text.len())];
            let end = rest.iter().position(|&byte| byte == 0);
            text.extend(&rest[..end.unwrap_or(rest.len())]);
            if end.is_some() {
                break;
            }
        }
        Some(Value::Text(Bytes(text)))
    }

    fn rest_of_block(&mut self, address: u64) -> Option<&[u8]> {
        let within = address as usize % BLOCK;
        let start = address - within as u64;
        let index = self.blocks.iter().position(|block| block.0 == start).unwrap_or_else(|| {
            let mut block = Box::new([0; BLOCK]);
            let readable = self.tracee.read(start, &mut block[..]);
            self.blocks.push((start, readable.then_some(block)));
            self.blocks.len() - 1
        });
        Some(&self.blocks[index].1.as_ref()?[within..])
    }
}
