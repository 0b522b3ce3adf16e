//! How to compute a 64-bit word from a thread's registers and memory, with no need of DWARF.

use serde::{Deserialize, Serialize};

/// Registers go by their DWARF numbers.
pub mod register {
    pub const RAX: u16 = 0;
    pub const RBP: u16 = 6;
    pub const RSP: u16 = 7;
    /// The first of 16. Only the low half of each is read.
    pub const XMM0: u16 = 17;
    pub const GENERAL: [&str; 16] = [
        "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12",
        "r13", "r14", "r15",
    ];
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Expr {
    Register(u16),
    /// An address in the module.
    Module(u64),
    Constant(i64),
    /// 1 if the flags meet this x86 condition code, else 0.
    Condition(u8),
    /// The unsigned number of 1, 2, 4 or 8 bytes at an address.
    Load(Box<Expr>, u8),
    Binary(Operator, Box<Expr>, Box<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    /// Unsigned. Dividing by 0 gives 0.
    Divide,
    And,
    Or,
    Xor,
    /// Shifts take their count modulo 64.
    ShiftLeft,
    ShiftRight,
    /// 1 if the left is greater, as unsigned numbers.
    Above,
}

impl Operator {
    pub fn apply(self, left: u64, right: u64) -> u64 {
        match self {
            Operator::Add => left.wrapping_add(right),
            Operator::Subtract => left.wrapping_sub(right),
            Operator::Multiply => left.wrapping_mul(right),
            Operator::Divide => left.checked_div(right).unwrap_or(0),
            Operator::And => left & right,
            Operator::Or => left | right,
            Operator::Xor => left ^ right,
            Operator::ShiftLeft => left.wrapping_shl(right as u32),
            Operator::ShiftRight => left.wrapping_shr(right as u32),
            Operator::Above => u64::from(left > right),
        }
    }
}

impl Expr {
    pub fn load(self, bytes: u8) -> Expr {
        Expr::Load(Box::new(self), bytes)
    }

    pub fn plus(self, offset: i64) -> Expr {
        self.with(Operator::Add, Expr::Constant(offset))
    }

    /// Folds constants, so that a sum of one word and offsets always has the same form.
    pub fn with(self, operator: Operator, right: Expr) -> Expr {
        use Expr::{Binary, Constant, Module};
        use Operator::{Add, Divide, Multiply, ShiftRight};
        match (self, operator, right) {
            (Constant(left), _, Constant(right)) => {
                Constant(operator.apply(left as u64, right as u64) as i64)
            }
            (left, Add | ShiftRight, Constant(0)) | (left, Multiply | Divide, Constant(1)) => left,
            (Constant(offset), Add, right) => right.plus(offset),
            (Module(address), Add, Constant(offset)) => Module(address.wrapping_add_signed(offset)),
            (Binary(Add, base, first), Add, Constant(offset)) if matches!(*first, Constant(_)) => {
                base.with(Add, first.plus(offset))
            }
            (left, _, right) => Binary(operator, Box::new(left), Box::new(right)),
        }
    }

    /// The register and the offset, if the word is their sum.
    pub fn as_register_offset(&self) -> Option<(u16, i64)> {
        match self {
            Expr::Register(register) => Some((*register, 0)),
            Expr::Binary(Operator::Add, left, right) => match (&**left, &**right) {
                (Expr::Register(register), Expr::Constant(offset)) => Some((*register, *offset)),
                _ => None,
            },
            _ => None,
        }
    }
}
