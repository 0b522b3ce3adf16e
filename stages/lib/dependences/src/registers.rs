//! The tag of each byte of a thread's registers.

use iced_x86::Register;
use whybroke_schemas::expr::register::XMM0;
use whybroke_schemas::trace::dependences::{NONE, NodeId};

/// The bytes of a register that have tags of their own.
pub(crate) const WIDTH: usize = 16;
/// Registers go by their DWARF numbers, but for these two. The x87 stack has one tag an entry.
const FLAGS: u8 = 16;
const X87: u8 = 33;

/// Some bytes of one register.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Part {
    pub number: u8,
    offset: u8,
    size: u8,
}

impl Part {
    pub(crate) const FLAGS: Part = Part { number: FLAGS, offset: 0, size: 1 };
    pub(crate) const RAX: Part = Part::whole(0);
    pub(crate) const RDX: Part = Part::whole(1);
    pub(crate) const ARGUMENTS: [Part; 6] =
        [Part::whole(5), Part::whole(4), Part::RDX, Part::whole(2), Part::whole(8), Part::whole(9)];

    /// A general register, or the low half of a vector register.
    pub(crate) const fn whole(number: u8) -> Part {
        Part { number, offset: 0, size: 8 }
    }

    pub(crate) const fn float(index: u8) -> Part {
        Part::whole(XMM0 as u8 + index)
    }

    pub(crate) fn cut(self, size: u8) -> Part {
        Part { size, ..self }
    }

    /// `None` for those that carry no data, such as the stack pointer.
    pub(crate) fn of(register: Register) -> Option<Part> {
        use Register::*;
        const GENERAL: [Register; 16] =
            [RAX, RDX, RCX, RBX, RSI, RDI, RBP, None, R8, R9, R10, R11, R12, R13, R14, R15];
        if register.is_vector_register() {
            return Some(Part::float(register.number() as u8 % 16).cut(WIDTH as u8));
        } else if register.is_st() {
            return Some(Part { number: X87, offset: register.number() as u8, size: 1 });
        }
        let number = GENERAL
            .iter()
            .position(|&it| it == register.full_register())
            .filter(|_| register.is_gpr())?;
        let offset = matches!(register, AH | BH | CH | DH).into();
        Some(Part { number: number as u8, offset, size: register.size() as u8 })
    }
}

#[derive(Clone)]
pub(crate) struct Registers([[NodeId; WIDTH]; X87 as usize + 1]);

impl Default for Registers {
    fn default() -> Registers {
        Registers([[NONE; WIDTH]; _])
    }
}

impl Registers {
    #[inline]
    pub(crate) fn get(&self, part: Part) -> &[NodeId] {
        &self.0[usize::from(part.number)][part.offset.into()..][..part.size.into()]
    }

    #[inline]
    pub(crate) fn fill(&mut self, part: Part, tag: NodeId) {
        let own = &mut self.0[usize::from(part.number)];
        match part.size {
            4.. => *own = [tag; WIDTH],
            size => own[part.offset.into()..][..size.into()].fill(tag),
        }
    }

    /// A move of four bytes or more clears the rest of the register.
    #[inline]
    pub(crate) fn set(&mut self, part: Part, tags: &[NodeId]) {
        let own = &mut self.0[usize::from(part.number)];
        if tags.len() >= 4 {
            *own = [NONE; WIDTH];
        }
        own[part.offset.into()..][..tags.len()].copy_from_slice(tags);
    }

    /// Pops so many x87 registers, or pushes `tag`.
    pub(crate) fn shift(&mut self, pops: i8, tag: NodeId) {
        let stack = &mut self.0[usize::from(X87)];
        match usize::try_from(pops) {
            Ok(count) => stack.rotate_left(count),
            Err(_) => {
                stack.rotate_right(1);
                stack[0] = tag;
            }
        }
    }

    /// After a call of code that was not followed.
    pub(crate) fn clobber(&mut self, result: NodeId) {
        const SAVED: [usize; 6] = [3, 6, 12, 13, 14, 15];
        for (_, register) in self.0.iter_mut().enumerate().filter(|it| !SAVED.contains(&it.0)) {
            *register = [NONE; WIDTH];
        }
        [Part::RAX, Part::RDX, Part::float(0), Part::float(1), Part::whole(X87)]
            .into_iter()
            .for_each(|it| self.fill(it, result));
    }
}
