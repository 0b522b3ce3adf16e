//! Finds the instructions with which a sanitizer checks the program's own.

use iced_x86::{FlowControl, Instruction};

use crate::library::Summary;

/// The most instructions from a check's first branch to its call.
const REACH: usize = 32;

/// For each instruction, whether it is a call of a sanitizer's runtime, or lies between the branch
/// that skips such a call and the call. `callee` gives the symbol of a call.
pub fn sanitizer_checks<'c>(
    code: &[Instruction],
    callee: impl Fn(&Instruction) -> Option<&'c str>,
) -> Vec<bool> {
    let mut checks = vec![false; code.len()];
    let is_check = |it: &Instruction| {
        it.is_call_near()
            && callee(it).is_some_and(|it| {
                matches!(Summary::of(it), Summary::Check | Summary::Report { .. })
            })
    };
    for call in (0..code.len()).filter(|&it| is_check(&code[it])) {
        let (mut first, past) = (call, code[call].next_ip());
        for index in (call.saturating_sub(REACH)..call).rev() {
            let target = code[index].near_branch_target();
            match code[index].flow_control() {
                FlowControl::Next => {}
                FlowControl::ConditionalBranch
                    if target == past || first < call && target == code[first].next_ip() =>
                {
                    first = index
                }
                _ => break,
            }
        }
        checks[first..=call].fill(true);
    }
    checks
}
