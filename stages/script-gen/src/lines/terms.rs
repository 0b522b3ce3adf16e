//! What a register holds, in the program's own names.

use std::rc::Rc;

use whybroke_schemas::expr::Expr;
use whybroke_schemas::plan::Layout;

use crate::debug::types::{DwarfType, TypeId, Types};
use crate::names::is_reserved;

/// The longest expression that is built. A longer one would be unreadable, and the limit bounds the
/// work on a long line.
pub(super) const NAME_LIMIT: usize = 80;

/// A C expression.
#[derive(Clone)]
pub(super) struct SourceExpr {
    pub text: String,
    binding: Binding,
    /// The count of stores and calls up to which evaluating the text still gives this value.
    pub epoch: Option<u32>,
    /// Whether it holds a name that the programmer never wrote.
    pub is_internal: bool,
    /// Whether it reads memory through a cast of our own, as `*(long *)&s.a` does.
    pub is_raw: bool,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Postfix,
    Prefix,
    Arithmetic,
    Loose,
}

impl SourceExpr {
    pub(super) fn new(text: impl Into<String>, epoch: Option<u32>) -> SourceExpr {
        let text = text.into();
        let is_internal = is_reserved(&text);
        SourceExpr { text, binding: Binding::Postfix, epoch, is_internal, is_raw: false }
    }

    pub(super) fn number(number: i64) -> SourceExpr {
        SourceExpr::new(number.to_string(), Some(u32::MAX))
    }

    pub(super) fn inexact(self) -> SourceExpr {
        SourceExpr { epoch: None, ..self }
    }

    /// Reads an integer of this type at the address that the expression gives.
    pub(super) fn read_as(&self, type_name: &str) -> SourceExpr {
        let mut read = self.prefixed(&format!("*({type_name} *)"));
        read.is_raw = true;
        read
    }

    /// Whether the programmer could have written it.
    pub(super) fn is_natural(&self) -> bool {
        !self.is_internal && !self.is_raw
    }

    pub(super) fn member(&self, separator: &str, field: &str) -> SourceExpr {
        // This is how gcc reaches what a lambda has captured.
        if let ("__closure", Some(captured)) = (&self.text[..], field.strip_prefix("__")) {
            return SourceExpr::new(captured, None);
        }
        let text = format!("{}{separator}{field}", self.within(Binding::Postfix));
        let is_internal = self.is_internal || is_reserved(field);
        SourceExpr { text, binding: Binding::Postfix, is_internal, ..*self }
    }

    pub(super) fn element(&self, index: &SourceExpr) -> SourceExpr {
        let text = format!("{}[{}]", self.within(Binding::Postfix), index.text);
        let (epoch, is_raw) = (self.epoch.min(index.epoch), self.is_raw || index.is_raw);
        SourceExpr { text, binding: Binding::Postfix, epoch, is_raw, ..*self }
    }

    pub(super) fn prefixed(&self, operator: &str) -> SourceExpr {
        let text = format!("{operator}{}", self.within(Binding::Prefix));
        SourceExpr { text, binding: Binding::Prefix, ..*self }
    }

    pub(super) fn infix(&self, operator: &str, right: &SourceExpr) -> SourceExpr {
        let (binding, [left_side, right_side]) = match operator {
            "+" | "-" => (Binding::Arithmetic, [Binding::Arithmetic, Binding::Prefix]),
            "*" | "/" | "%" => (Binding::Arithmetic, [Binding::Prefix; 2]),
            "&" | "|" | "^" | "<<" | ">>" => (Binding::Loose, [Binding::Prefix; 2]),
            _ => (Binding::Loose, [Binding::Arithmetic; 2]),
        };
        let text = format!("{} {operator} {}", self.within(left_side), right.within(right_side));
        SourceExpr {
            text,
            binding,
            epoch: None,
            is_internal: self.is_internal || right.is_internal,
            is_raw: self.is_raw || right.is_raw,
        }
    }

    pub(super) fn is_readable(&self) -> bool {
        self.text.len() <= NAME_LIMIT
    }

    fn within(&self, binding: Binding) -> String {
        if self.binding <= binding { self.text.clone() } else { format!("({})", self.text) }
    }
}

pub(super) struct SymbolicTerm {
    pub name: SourceExpr,
    pub sort: TermKind,
    /// How to compute it again from memory.
    pub recipe: Option<Expr>,
}

impl SymbolicTerm {
    /// The size of what it leads to, if it is a pointer.
    fn pointee(&self, types: &Types) -> Option<i64> {
        let target = match self.sort {
            TermKind::Address(type_of) => Some(type_of),
            TermKind::Value(type_of) => match types.get(type_of) {
                DwarfType::Pointer(target) => *target,
                _ => return None,
            },
            _ => return None,
        };
        Some(types.size(target).unwrap_or(1))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TermKind {
    /// The frame pointer or the stack pointer.
    Stack(u16),
    /// Where the module is mapped.
    Module,
    /// The thread pointer, below which a program's thread-local variables lie.
    Thread,
    Value(TypeId),
    /// The address of the object that has the term's name, as a reference holds.
    Address(TypeId),
    /// The word around a bit field, which shifts and masks leave as that field.
    BitField,
    /// The result of a comparison.
    Truth,
    /// Part of a copy of something larger.
    Bytes,
    /// The result of a call whose type is not known.
    Untyped,
    Computed,
}

impl TermKind {
    pub(super) fn of(types: &Types, type_of: TypeId) -> TermKind {
        match types.get(type_of) {
            DwarfType::Reference(Some(target)) => TermKind::Address(*target),
            _ => TermKind::Value(type_of),
        }
    }

    pub(super) fn is_address(self, types: &Types) -> bool {
        match self {
            TermKind::Stack(_) | TermKind::Module | TermKind::Thread | TermKind::Address(_) => true,
            TermKind::Value(type_of) => matches!(types.get(type_of), DwarfType::Pointer(_)),
            _ => false,
        }
    }
}

/// A linear combination of terms plus a constant. Every address has this form.
#[derive(Clone, Default)]
pub(super) struct LinearSum {
    pub parts: Vec<(Rc<SymbolicTerm>, i64)>,
    pub constant: i64,
}

impl PartialEq for LinearSum {
    fn eq(&self, other: &LinearSum) -> bool {
        let key = |part: &(Rc<SymbolicTerm>, i64)| (Rc::as_ptr(&part.0), part.1);
        self.constant == other.constant
            && self.parts.iter().map(key).eq(other.parts.iter().map(key))
    }
}

impl LinearSum {
    pub(super) fn constant(constant: i64) -> LinearSum {
        LinearSum { parts: Vec::new(), constant }
    }

    pub(super) fn term(
        name: SourceExpr,
        sort: TermKind,
        recipe: Option<Expr>,
    ) -> Option<LinearSum> {
        let term = name.is_readable().then(|| Rc::new(SymbolicTerm { name, sort, recipe }))?;
        Some(LinearSum { parts: vec![(term, 1)], constant: 0 })
    }

    pub(super) fn base(sort: TermKind, recipe: Expr) -> Option<LinearSum> {
        LinearSum::term(SourceExpr::new("", None), sort, Some(recipe))
    }

    pub(super) fn as_constant(&self) -> Option<i64> {
        self.parts.is_empty().then_some(self.constant)
    }

    pub(super) fn as_term(&self) -> Option<&SymbolicTerm> {
        match (&self.parts[..], self.constant) {
            ([(term, 1)], 0) => Some(term),
            _ => None,
        }
    }

    pub(super) fn plus(mut self, other: LinearSum) -> LinearSum {
        for (term, factor) in other.parts {
            match self.parts.iter_mut().find(|own| Rc::ptr_eq(&own.0, &term)) {
                Some(own) => own.1 = own.1.wrapping_add(factor),
                None => self.parts.push((term, factor)),
            }
        }
        self.parts.retain(|part| part.1 != 0);
        LinearSum { constant: self.constant.wrapping_add(other.constant), ..self }
    }

    pub(super) fn times(mut self, factor: i64) -> LinearSum {
        self.parts.iter_mut().for_each(|part| part.1 = part.1.wrapping_mul(factor));
        LinearSum { constant: self.constant.wrapping_mul(factor), ..self }
    }

    /// Whether C, given its name, could find it below zero when so many bytes of it are compared.
    pub(super) fn may_be_negative(&self, types: &Types, bytes: usize) -> bool {
        let layout = |term: &SymbolicTerm| match term.sort {
            TermKind::Value(type_of) => types.scalar(type_of).map(|it| it.layout),
            _ => None,
        };
        let mut layouts = self.parts.iter().filter_map(|it| layout(&it.0));
        let wraps = |it| matches!(it, Layout::Integer { bits, signed: false } if usize::from(bits) >= 8 * bytes.max(4));
        let is_address = self.pointees(types).count() == 1;
        if self.parts.is_empty() || is_address || layouts.clone().any(wraps) {
            return false;
        }
        self.constant < 0
            || self.parts.iter().any(|it| it.1 < 0)
            || layouts.any(|it| matches!(it, Layout::Integer { signed: true, .. }))
    }

    /// The size of what each of its pointers leads to.
    fn pointees(&self, types: &Types) -> impl Iterator<Item = i64> {
        self.parts.iter().filter_map(|part| part.0.pointee(types))
    }

    /// Writes the sum as a C expression, in integer or pointer arithmetic.
    pub(super) fn name(&self, types: &Types) -> Option<SourceExpr> {
        let mut sizes = self.pointees(types);
        self.name_in_units(types, sizes.next().filter(|_| sizes.next().is_none()).unwrap_or(1))
    }

    /// The same after a division by `size`, if it is the distance of two pointers to that size.
    pub(super) fn name_of_distance(&self, types: &Types, size: i64) -> Option<SourceExpr> {
        self.pointees(types).eq([size; 2]).then(|| self.name_in_units(types, size))?
    }

    fn name_in_units(&self, types: &Types, unit: i64) -> Option<SourceExpr> {
        let pointee = |term: &SymbolicTerm| term.pointee(types);
        let mut name: Option<SourceExpr> = None;
        let mut add = |part: SourceExpr, factor: i64| {
            name = Some(match (&name, factor < 0) {
                (None, false) => part,
                (None, true) => part.prefixed("-"),
                (Some(name), negative) => name.infix(if negative { "-" } else { "+" }, &part),
            });
        };
        let mut parts: Vec<_> = self.parts.iter().collect();
        parts.sort_by_key(|part| (part.1 < 0, pointee(&part.0).is_none()));
        for (term, factor) in parts {
            let mut own = match term.sort {
                TermKind::Stack(_) | TermKind::Module | TermKind::Thread => return None,
                TermKind::Address(_) => term.name.prefixed("&"),
                _ => term.name.clone(),
            };
            if pointee(term).is_some_and(|size| size != unit) {
                own = own.prefixed("(char *)");
            }
            let unit = if pointee(term).is_some() { 1 } else { unit };
            match (factor % unit, (factor / unit).wrapping_abs()) {
                (0, 1) => add(own, *factor),
                (0, size) => add(own.infix("*", &SourceExpr::number(size)), *factor),
                _ => return None,
            }
        }
        match self.constant {
            constant if self.parts.is_empty() => return Some(SourceExpr::number(constant)),
            0 => {}
            constant if constant % unit != 0 => return None,
            constant => add(SourceExpr::number((constant / unit).wrapping_abs()), constant),
        }
        name.filter(SourceExpr::is_readable)
    }
}
