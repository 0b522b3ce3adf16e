//! What the machine code and the line table say about each test of a function.

use std::collections::BTreeMap;

use iced_x86::{FlowControl, Instruction, Mnemonic};
use whybroke_schemas::expr::Expr;
use whybroke_schemas::points::Role;
use whybroke_syntax::{Code, Condition};

use super::comparisons::Comparison;
use crate::code;
use crate::context::FunctionContext;
use crate::debug::LineRow;
use crate::sites::ProbeSite;
use crate::value_probe::ValueProbe;

/// The most jumps and no-ops that an edge is followed through.
const EDGE_LIMIT: usize = 8;
/// How many positions before a test may tell its operand.
const EVALUATED_LIMIT: usize = 4;

pub(super) struct Test {
    pub address: u64,
    /// The comparison that is recorded, as the instructions tell it.
    pub recorded: Comparison,
    /// The tokens that the code since the previous branch comes from, latest first.
    pub evaluated: Vec<usize>,
    /// Where control goes when the recorded test is false, and when it is true. `None` for an
    /// instruction that turns the flags into a value.
    pub edges: Option<[Edge; 2]>,
}

pub(super) struct Edge {
    /// The first instruction on the way that does any work.
    pub target: u64,
    /// The tokens that the way up to there comes from.
    pub tokens: Vec<usize>,
}

pub(super) struct FlowGraph<'g> {
    context: &'g FunctionContext<'g>,
    /// In order of address, since unoptimised code has one range.
    instructions: &'g [Instruction],
}

impl<'g> FlowGraph<'g> {
    pub(super) fn new(context: &'g FunctionContext<'g>) -> FlowGraph<'g> {
        FlowGraph { context, instructions: &context.code }
    }

    /// The conditions that have tests, each with its tests in order.
    pub(super) fn conditions(
        &self,
        sites: &[ProbeSite],
    ) -> impl Iterator<Item = (&'g Code<'g>, &'g Condition, Vec<Test>)> {
        let mut found = BTreeMap::new();
        for site in sites {
            let (body, path, _) = site.place;
            for (address, probe) in site.value_probes.iter().filter(|it| it.1.role == Role::Test) {
                if let Some(file) = self.context.sources.file(path)
                    && let Some(row) = self.context.function.row(*address)
                    && let Some(token) = self.token(row, path)
                    && let Some(condition) = file.conditions.at(token)
                {
                    let key = (body, path, condition.span.start, condition.span.end);
                    let entry = found.entry(key).or_insert((&file.code, condition, Vec::new()));
                    entry.2.extend(self.test(*address, probe, path));
                }
            }
        }
        found.into_values()
    }

    fn test(&self, address: u64, probe: &ValueProbe, path: &str) -> Option<Test> {
        let Some(Expr::Condition(recorded)) = probe.capture.word else { return None };
        let index = self.index(address)?;
        let instruction = &self.instructions[index];
        let edges = code::jump_target(instruction).map(|target| {
            let mut edges = [instruction.next_ip(), target];
            if code::condition(instruction) != Some(recorded) {
                edges.reverse();
            }
            edges.map(|it| self.edge(it, path))
        });
        let before = self.instructions[..index].iter().rev();
        let stretch = before.take_while(|it| code::jump_target(it).is_none() || is_parity(it));
        let evaluated = stretch.filter_map(|it| self.token_starting(it.ip(), path));
        Some(Test {
            address,
            recorded: Comparison::parse(&probe.name),
            evaluated: evaluated.take(EVALUATED_LIMIT).collect(),
            edges,
        })
    }

    fn edge(&self, mut target: u64, path: &str) -> Edge {
        let mut tokens = Vec::new();
        for _ in 0..EDGE_LIMIT {
            tokens.extend(self.token_starting(target, path));
            let Some(index) = self.index(target) else { break };
            target = match &self.instructions[index] {
                it if it.flow_control() == FlowControl::UnconditionalBranch => {
                    it.near_branch_target()
                }
                it if it.mnemonic() == Mnemonic::Nop || is_parity(it) => it.next_ip(),
                _ => break,
            };
        }
        Edge { target, tokens }
    }

    fn index(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, Instruction::ip).ok()
    }

    /// The token of a row that starts at the address. Code without a row of its own only inherits
    /// the position of whatever lies before it.
    fn token_starting(&self, address: u64, path: &str) -> Option<usize> {
        self.token(self.context.function.row(address).filter(|it| it.address == address)?, path)
    }

    fn token(&self, row: &LineRow, path: &str) -> Option<usize> {
        let file = self.context.sources.file(row.file.as_deref().filter(|it| *it == path)?)?;
        file.code.token_at(row.line, row.column)
    }
}

/// Whether it is the branch that only filters out NaN.
fn is_parity(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Jp | Mnemonic::Jnp)
}
