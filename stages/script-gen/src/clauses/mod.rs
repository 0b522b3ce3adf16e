//! Finds the clause of the source that each recorded test stands for.
//!
//! The line table tells which condition a branch is part of, but gcc and clang place it at
//! different tokens, and seldom in its own clause. So the branches of a condition are matched with
//! its operands as a whole. A test gets no clause where the evidence is missing or disagrees.

mod branches;
mod comparisons;
mod matching;

use rustc_hash::FxHashMap;
use whybroke_schemas::spellings::{Clause, Guard};
use whybroke_syntax::{Code, Condition, Span};

use self::branches::FlowGraph;
use self::matching::Match;
use crate::context::FunctionContext;
use crate::sites::ProbeSite;

/// The clauses of a function's tests, by the addresses of their instructions.
pub(crate) fn clauses(context: &FunctionContext, sites: &[ProbeSite]) -> FxHashMap<u64, Clause> {
    let mut clauses = FxHashMap::default();
    // An optimiser merges, repeats and reorders branches.
    if context.function.is_optimised() {
        return clauses;
    }
    for (code, condition, tests) in FlowGraph::new(context).conditions(sites) {
        let is_compound = |span: Span| context.sources.may_branch(&code.tokens[span]);
        for Match { address, span, is_negated } in
            matching::matches(code, condition, &tests, is_compound)
        {
            let (line, column) = (code.tokens[span.start].line, code.column(span.start));
            let (text, guard) = (code.quote(span), guard(code, condition));
            clauses.insert(address, Clause { text, line, column, is_negated, guard });
        }
    }
    clauses
}

fn guard(code: &Code, condition: &Condition) -> Option<Guard> {
    let lines = |span: &Span| {
        let tokens = code.tokens.get(span.clone())?;
        Some(tokens.first()?.line..=tokens.last()?.line)
    };
    let arms = condition.arms.as_ref()?;
    Some(Guard {
        is_loop: arms.is_loop,
        condition: lines(&condition.span)?,
        body: lines(&arms.then)?,
    })
}
