//! Emits the machine code of probes.
//!
//! Between [`Code::enter`] and [`Code::leave`], rax, rcx, rdx and rsi are free. Every load from the
//! program's memory goes through `[rax]`, so one rule can recover from any load that faults.

use whybroke_dependences::{FS_BASE, Reading};
use whybroke_schemas::expr::{Expr, Operator, register};
use whybroke_schemas::plan::{Capture, Layout};

use super::runtime::{self, RuntimeRoutine, SAVED_RSP};

/// Maps the DWARF number of each general register to its number in machine code.
const ENCODINGS: [u8; 16] = [0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15];
pub(super) const RAX: u8 = 0;
const RSP: u8 = 4;
/// By DWARF number, the registers that a probe keeps in its thread's memory.
const SPILLED: [u16; 5] = [0, 1, 2, 4, register::RSP];

pub(super) struct Code {
    pub bytes: Vec<u8>,
    /// Where the module starts, counted from the start of these bytes.
    module: i64,
    /// Where the latest call of [`RuntimeRoutine::Put`] since [`Code::enter`] ends.
    last_put: usize,
}

impl Code {
    pub(super) fn new(module: i64) -> Code {
        Code { bytes: runtime::code().to_vec(), module, last_put: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn add(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Where an address of the module is, counted from the start of these bytes.
    pub(super) fn original(&self, address: u64) -> i64 {
        self.module.wrapping_add(address as i64)
    }

    /// Emits an instruction whose last field is the displacement to `target`.
    pub(super) fn relative(&mut self, opcode: &[u8], target: i64) {
        self.add(opcode);
        self.add(&[0; 4]);
        self.aim(self.len(), target);
    }

    /// Patches the target of an instruction from [`Code::relative`] that ends at `end`.
    pub(super) fn aim(&mut self, end: usize, target: i64) {
        self.bytes[end - 4..end].copy_from_slice(&((target - end as i64) as i32).to_le_bytes());
    }

    /// An instruction whose memory operand is a field of the thread's memory.
    pub(super) fn on_field(&mut self, opcode: &[u8], register: u8, field: u32) {
        self.add(&[0x65]);
        self.add(opcode);
        self.add(&[register << 3 | 4, 0x25]);
        self.add(&field.to_le_bytes());
    }

    pub(super) fn save(&mut self, register: u8, field: u32) {
        self.on_field(&[0x48, 0x89], register, field);
    }

    pub(super) fn restore(&mut self, register: u8, field: u32) {
        self.on_field(&[0x48, 0x8b], register, field);
    }

    pub(super) fn call(&mut self, routine: RuntimeRoutine) {
        self.relative(&[0xe8], routine.offset() as i64);
        if matches!(routine, RuntimeRoutine::Put) {
            self.last_put = self.len();
        }
    }

    /// With `keeps_flags`, the program or a probe still needs them.
    pub(super) fn enter(&mut self, keeps_flags: bool) {
        self.last_put = 0;
        self.save(RSP, SAVED_RSP);
        self.restore(RSP, runtime::STACK_POINTER);
        self.call(if keeps_flags { RuntimeRoutine::Enter } else { RuntimeRoutine::EnterBare });
    }

    pub(super) fn leave(&mut self, keeps_flags: bool) {
        if keeps_flags {
            self.call(RuntimeRoutine::Leave);
        } else if self.last_put == self.len() {
            self.aim(self.len(), RuntimeRoutine::PutAndLeaveBare.offset() as i64);
        } else {
            self.call(RuntimeRoutine::LeaveBare);
        }
        self.restore(RSP, SAVED_RSP);
    }

    pub(super) fn probe(&mut self, number: u32, capture: &Capture) {
        let marks = if capture.word.is_some() { 0 } else { runtime::OPTIMIZED_OUT };
        self.add(&[0xba]); // mov edx, number
        self.add(&(number | marks).to_le_bytes());
        let touched = capture.memory.as_ref().map(|memory| &memory.0);
        if let Some(guard) = &capture.guard {
            self.expression(guard, None);
            // If the guard was unreadable, the value is unreadable too.
            self.add(&[0x85, 0xd2, 0x78, 11]); // test edx, edx; js on
            self.add(&[0x48, 0x85, 0xc0, 0x75, 6, 0x81, 0xca]); // test rax, rax; jnz on; or edx,
            self.add(&runtime::ABSENT.to_le_bytes());
        }
        let word = capture.word.as_ref().unwrap_or(&Expr::Constant(0));
        match &capture.layout {
            Layout::Text { limit } => self.pair(word, &Expr::Constant((*limit).into()), touched),
            Layout::CountedText(length) => self.pair(word, length, touched),
            _ => {
                self.expression(word, touched);
                return self.call(RuntimeRoutine::Put);
            }
        }
        self.call(RuntimeRoutine::PutText);
    }

    pub(super) fn flow_probe(&mut self, number: u32, reading: &Reading) {
        match reading {
            Reading::Word(word) => self.expression(word, None),
            Reading::Prefix { registers: [left, right], limit } => {
                self.pair(&Expr::Register(*left), &Expr::Register(*right), None);
                self.add(&[0xbe]); // mov esi, limit
                self.add(&limit.to_le_bytes());
                self.call(RuntimeRoutine::Prefix);
            }
            Reading::Stop => self.constant(RAX, 0),
            Reading::Release => {
                self.restore(RAX, runtime::IS_ORDERED);
                self.add(&[0x85, 0xc0]); // test eax, eax
                self.on_field(&[0x48, 0x0f, 0x44], RAX, runtime::LIMIT); // cmovz
            }
        }
        if matches!(reading, Reading::Stop | Reading::Release) {
            return self.save(RAX, runtime::LIMIT);
        }
        self.add(&[0xba]); // mov edx, number
        self.add(&number.to_le_bytes());
        self.call(RuntimeRoutine::Put);
    }

    /// Emits code that evaluates `expr` into rax. The program itself is about to use the address
    /// `touched`, so a load from there needs no check.
    fn expression(&mut self, expr: &Expr, touched: Option<&Expr>) {
        match expr {
            // The first word there is its own address.
            Expr::Register(FS_BASE) => self.add(&[0x64, 0x48, 0x8b, 0x04, 0x25, 0, 0, 0, 0]), // mov rax, fs:0
            Expr::Register(number @ register::XMM0..) => {
                let index = (number - register::XMM0) as u8;
                self.add(&[0x66, 0x48 | index >> 3 << 2, 0x0f, 0x7e, 0xc0 | (index & 7) << 3]); // movq
            }
            Expr::Register(number) if SPILLED.contains(number) => {
                self.restore(RAX, runtime::SAVED + 8 * u32::from(*number));
            }
            Expr::Register(number) => {
                let index = ENCODINGS[usize::from(*number) % 16];
                self.add(&[0x48 | index >> 3 << 2, 0x89, 0xc0 | (index & 7) << 3]); // mov
            }
            Expr::Module(address) => self.relative(&[0x48, 0x8d, 0x05], self.original(*address)), // lea
            Expr::Constant(value) => self.constant(RAX, *value),
            Expr::Condition(code) => {
                self.on_field(&[0x8b], RAX, runtime::FLAGS);
                // add al, 127; sahf; setcc al; movzx eax, al
                self.add(&[0x04, 127, 0x9e, 0x0f, 0x90 | code & 15, 0xc0, 0x0f, 0xb6, 0xc0]);
            }
            Expr::Load(address, bytes) => {
                self.expression(address, touched);
                if Some(&**address) != touched {
                    self.call(RuntimeRoutine::Check);
                }
                self.add(match bytes {
                    1 => &[0x0f, 0xb6, 0x00],
                    2 => &[0x0f, 0xb7, 0x00],
                    4 => &[0x8b, 0x00],
                    _ => &[0x48, 0x8b, 0x00],
                });
            }
            Expr::Binary(operator, left, right) => {
                self.pair(left, right, touched);
                self.add(operation(*operator));
            }
        }
    }

    /// Emits code that evaluates `left` into rax and `right` into rcx.
    fn pair(&mut self, left: &Expr, right: &Expr, touched: Option<&Expr>) {
        const RCX: u8 = 1;
        self.expression(left, touched);
        if let Expr::Constant(value) = right {
            return self.constant(RCX, *value);
        }
        self.add(&[0x50]); // push rax
        self.expression(right, touched);
        self.add(&[0x48, 0x89, 0xc1, 0x58]); // mov rcx, rax; pop rax
    }

    fn constant(&mut self, register: u8, value: i64) {
        match i32::try_from(value) {
            Ok(short) => {
                self.add(&[0x48, 0xc7, 0xc0 | register]);
                self.add(&short.to_le_bytes());
            }
            Err(_) => {
                self.add(&[0x48, 0xb8 | register]);
                self.add(&value.to_le_bytes());
            }
        }
    }
}

/// Applies an operator to rax and rcx, into rax.
fn operation(operator: Operator) -> &'static [u8] {
    match operator {
        Operator::Add => &[0x48, 0x01, 0xc8],
        Operator::Subtract => &[0x48, 0x29, 0xc8],
        Operator::Multiply => &[0x48, 0x0f, 0xaf, 0xc1],
        // jrcxz on; push rdx; xor edx, edx; div rcx; pop rdx; xchg rax, rcx; on: xchg rax, rcx
        Operator::Divide => {
            &[0xe3, 9, 0x52, 0x31, 0xd2, 0x48, 0xf7, 0xf1, 0x5a, 0x48, 0x91, 0x48, 0x91]
        }
        Operator::And => &[0x48, 0x21, 0xc8],
        Operator::Or => &[0x48, 0x09, 0xc8],
        Operator::Xor => &[0x48, 0x31, 0xc8],
        Operator::ShiftLeft => &[0x48, 0xd3, 0xe0],
        Operator::ShiftRight => &[0x48, 0xd3, 0xe8],
        // cmp rax, rcx; seta al; movzx eax, al
        Operator::Above => &[0x48, 0x39, 0xc8, 0x0f, 0x97, 0xc0, 0x0f, 0xb6, 0xc0],
    }
}
