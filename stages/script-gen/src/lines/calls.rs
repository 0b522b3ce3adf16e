//! Works out which function a call reaches, and which values to record when it returns.

use iced_x86::{FlowControl, Instruction, OpAccess, OpKind, Register};
use whybroke_schemas::expr::register;
use whybroke_schemas::plan::Layout;
use whybroke_schemas::points::{Role, ValueKind};

use super::SymbolicState;
use super::paths::{Goal, Path, PathResolver};
use super::terms::{LinearSum, SourceExpr, TermKind};
use crate::code;
use crate::debug::locations::Storage;
use crate::debug::types::{DwarfType, Scalar, TypeId};
use crate::leaves::{LeafWalk, Object, WalkDepth};
use crate::names::readable;
use crate::value_probe::ValueProbe;

/// The callee-saved registers: rbx, rbp, rsp, and r12 to r15.
const KEPT: [usize; 7] = [3, 6, 7, 12, 13, 14, 15];
/// How many instructions past a call its result may first be used.
const RESULT_REACH: usize = 4;

pub(crate) enum CallTarget {
    Named(String),
    Pointer(ValueProbe),
}

pub(crate) struct CallProbes {
    pub callee: Option<CallTarget>,
    /// The values to record at the instruction after the call.
    pub returned: Vec<ValueProbe>,
}

/// What the code does with the rax that a call leaves.
#[derive(PartialEq)]
enum ResultUse {
    /// The code reads this many bytes of it.
    Read(u8),
    Discarded,
    Unknown,
}

impl SymbolicState<'_> {
    pub(crate) fn call(&mut self, call: &Instruction, following: &[Instruction]) -> CallProbes {
        let symbol = code::callee(self.context.binary, call);
        let name = symbol.map(readable);
        let pointer = symbol.is_none().then(|| self.pointer(call)).flatten();
        let declared = match (symbol, &pointer) {
            (Some(symbol), _) => self.context.program.results.get(symbol).copied(),
            (None, pointer) => pointer.as_ref().and_then(|it| self.result_through(it)),
        };
        let objects = self.objects(call, name.as_deref().unwrap_or_default());
        let shown = pointer.and_then(|it| it.name(self.types)).filter(SourceExpr::is_natural);
        // The macro `errno` reads through the result of this function.
        let errno = self.types.int.filter(|_| symbol == Some("__errno_location"));
        let result = match errno {
            Some(_) => SourceExpr::new("errno", None),
            None => self.result_name(call, name.as_deref(), shown.as_ref(), &objects),
        };

        let usage = self.use_of_result(following);
        let (scalar, sort) = match (declared, &usage) {
            (Some(Some(it)), _) => (self.types.scalar(it), TermKind::of(self.types, it)),
            // Without debug information on the callee, the first use of its result tells the size.
            (None, ResultUse::Read(8)) => (Some(Scalar::untyped(8)), TermKind::Untyped),
            (None, &ResultUse::Read(bytes)) => {
                (Some(Scalar::integer(bytes, true, ValueKind::Integer)), TermKind::Untyped)
            }
            _ => (None, TermKind::Untyped),
        };
        let sort = errno.map_or(sort, TermKind::Address);
        // A result that the caller discards explains nothing, and in old C it may be whatever was
        // left in the register.
        let is_float = scalar.as_ref().is_some_and(|it| matches!(it.layout, Layout::Float { .. }));
        let scalar = scalar.filter(|_| is_float || usage != ResultUse::Discarded);
        let is_shown = !result.is_internal && !matches!(sort, TermKind::Address(_));
        let value_probe =
            scalar.clone().map(|it| ValueProbe::result(result.text.clone(), Role::Result, it));
        let mut returned = Vec::from_iter(value_probe.filter(|_| is_shown));
        let words = self.context.words(self.context.function.place(call.ip()).0);
        let mut walk = LeafWalk::new(self.types, words, WalkDepth::Near);
        for path in objects.iter().flatten().filter(|path| path.name().is_natural()) {
            if let (Some(address), Some(type_of)) = (path.address.clone(), path.type_of) {
                walk.object(&Object::new(
                    path.name().text,
                    Some(Storage::Memory(address)),
                    type_of,
                ));
            }
        }
        let others = walk.found.into_iter().map(|it| it.1);
        returned.extend(others.filter(|it| it.name != result.text || !is_shown));

        for (_, register) in
            self.registers.iter_mut().enumerate().filter(|it| !KEPT.contains(&it.0))
        {
            *register = None;
        }
        (self.compared, self.epoch) = (None, self.epoch + 1);
        if scalar.is_some() {
            let holder = if is_float { register::XMM0 } else { register::RAX };
            self.registers[usize::from(holder)] = LinearSum::term(result, sort, None);
        }
        let callee = name.map(CallTarget::Named).or_else(|| {
            let word = match call.op0_kind() {
                OpKind::Memory => code::address(self.context.binary, call)?.load(8),
                _ => code::word(call, 0)?,
            };
            let name = shown.map_or("callee".to_owned(), |it| it.text);
            Some(CallTarget::Pointer(ValueProbe::new(name, Role::Result, Scalar::POINTER, word)))
        });
        CallProbes { callee, returned }
    }

    /// The pointer that an indirect call goes through.
    fn pointer(&mut self, call: &Instruction) -> Option<LinearSum> {
        let loaded = self.access(call).1;
        self.operand(call, 0, &loaded)
    }

    fn result_through(&self, pointer: &LinearSum) -> Option<Option<TypeId>> {
        let TermKind::Value(type_of) = pointer.as_term()?.sort else { return None };
        let DwarfType::Pointer(target) = self.types.get(type_of) else { return None };
        let DwarfType::Function(result) = self.types.get(*target) else { return None };
        Some(*result)
    }

    /// The strings and containers whose addresses are the first two arguments. One that may be
    /// dead or not yet made when the call returns is left out.
    fn objects(&self, call: &Instruction, callee: &str) -> [Option<Path>; 2] {
        let ends = ["~", "estroy", "alloc", "addressof", "operator new", "operator delete"];
        let is_library = callee.starts_with("std::") || callee.starts_with("__gnu_cxx::");
        let resolver = PathResolver::new(self.context, call.ip(), self.epoch, Goal::Object);
        [Register::RDI, Register::RSI].map(|register| {
            let address = self.register(register, call.ip())?;
            let path = resolver.resolve(&address, 0).pop()?;
            let is_whole =
                path.name().text.chars().all(|it| it.is_alphanumeric() || "_:".contains(it));
            let is_alive = match self.types.get(path.type_of) {
                DwarfType::Array(..) => is_whole,
                _ => is_library || is_whole,
            };
            Some(path).filter(|_| is_alive && !ends.iter().any(|it| callee.contains(it)))
        })
    }

    /// Names a call's result: `f()` in general, and `v.size()` or `v[i]` for the library's methods
    /// and operators.
    fn result_name(
        &self,
        call: &Instruction,
        callee: Option<&str>,
        pointer: Option<&SourceExpr>,
        [object, other]: &[Option<Path>; 2],
    ) -> SourceExpr {
        let Some(callee) = callee else {
            return pointer
                .map_or(SourceExpr::new("callee()", None), |it| it.member("", "()").inexact());
        };
        let (scope, method) = callee.rsplit_once("::").unwrap_or(("", callee));
        let argument = || match other {
            Some(other) => Some(other.name()),
            None => self.register(Register::RSI, call.ip())?.name(self.types),
        };
        let is_library = scope.starts_with("std") || scope.starts_with("__gnu_cxx");
        let on_object = object.as_ref().filter(|_| is_library).and_then(|object| {
            Some(match method.strip_prefix("operator").unwrap_or_default() {
                "[]" => object.name().element(&argument()?),
                "*" => object.name().prefixed("*"),
                "->" | " bool" => object.name(),
                // This comparison is the loop test that the compiler generates for a range-based
                // `for`.
                "!=" if object.name().is_internal => SourceExpr::new("more_elements", None),
                operator @ ("==" | "!=" | "<" | "<=" | ">" | ">=") => {
                    object.name().infix(operator, &argument()?)
                }
                _ if scope.contains("::") => object.member(&format!("{method}()")),
                _ => return None,
            })
        });
        let mut plain = SourceExpr::new(format!("{method}()"), None);
        plain.is_internal &= is_library;
        on_object.filter(|it| it.is_readable() && !it.is_raw).unwrap_or(plain).inexact()
    }

    fn use_of_result(&mut self, following: &[Instruction]) -> ResultUse {
        for instruction in following.iter().take(RESULT_REACH) {
            let used = self.info.info(instruction).used_registers();
            let used = used.iter().filter(|it| it.register().full_register() == Register::RAX);
            match (used.min_by_key(|it| it.access() == OpAccess::Write), instruction.flow_control())
            {
                (Some(first), _) if first.access() == OpAccess::Write => {
                    return ResultUse::Discarded;
                }
                (Some(first), _) => return ResultUse::Read(first.register().size() as u8),
                (None, FlowControl::Next) => {}
                (None, FlowControl::Call) => return ResultUse::Discarded,
                (None, _) => break,
            }
        }
        ResultUse::Unknown
    }
}
