//! What the tracer must know of a function besides its probes: where its variables lie, and which of
//! its stores are atomic.

use iced_x86::{Instruction, OpKind, Register};
use whybroke_schemas::expr::register::RBP;
use whybroke_schemas::plan::Local;

use crate::code;
use crate::context::FunctionContext;

/// The frame pointer lies so far below the canonical frame address.
const FRAME_POINTER_OFFSET: i64 = 16;

/// Empty unless the function takes the address of one.
pub(crate) fn locals(context: &FunctionContext) -> Vec<Local> {
    let takes_address = |it: &Instruction| {
        it.mnemonic() == iced_x86::Mnemonic::Lea && it.memory_base() == Register::RBP
            || it.op1_register() == Register::RBP && it.op0_register() != Register::RSP
    };
    let variables = context.function.variables.iter().zip(&context.sizes);
    let variables = variables.filter(|_| !context.function.optimised);
    let local = |(variable, size): (&crate::debug::functions::LocalVariable, &Option<i64>)| {
        let (base, offset) =
            variable.location.slot(variable.scope.first()?.start, (RBP, FRAME_POINTER_OFFSET))?;
        let (name, size) = (variable.name.clone(), (*size)? as u64);
        (base == RBP).then(|| Local { name, offset: offset - FRAME_POINTER_OFFSET, size })
    };
    if context.code.iter().any(takes_address) {
        variables.filter_map(local).collect()
    } else {
        Vec::new()
    }
}

/// A release store is a plain move, so only the words of its statement tell it apart. One that is
/// taken for atomic wrongly can only hide a race.
pub(crate) fn atomics(context: &FunctionContext) -> Vec<u64> {
    let is_shared_store = |it: &&Instruction| {
        code::is_move(it)
            && it.op0_kind() == OpKind::Memory
            && ![Register::RBP, Register::RSP].contains(&it.memory_base())
    };
    let is_atomic = |store: &&Instruction| {
        let (_, file, line) = context.function.place(store.ip());
        let words = context.sources.statement(file, line);
        words.all.iter().any(|it| {
            it.contains("atomic")
                || it.contains("ATOMIC")
                || it.ends_with("_release")
                || **it == *"store"
        })
    };
    context
        .code
        .iter()
        .filter(is_shared_store)
        .filter(is_atomic)
        .map(|it| context.binary.offset(it.ip()))
        .collect()
}
