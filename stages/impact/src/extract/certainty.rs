//! Which calls a method makes on every path that returns.

use std::collections::BTreeSet;

use crate::code::{Flow, SyntaxExpr};

/// The calls that are made on every path from some place to the end of a method.
#[derive(Clone, Default)]
pub(super) struct Certain {
    pub nodes: BTreeSet<usize>,
    /// Sets of nodes, of each of which at least one node is called.
    pub choices: BTreeSet<BTreeSet<usize>>,
}

impl Certain {
    pub(super) fn of(flow: &Flow, calls: &mut impl FnMut(&SyntaxExpr) -> Certain) -> Certain {
        before(flow, Some(Certain::default()), &Some(Certain::default()), calls).unwrap_or_default()
    }

    pub(super) fn and(mut self, other: Certain) -> Certain {
        self.nodes.extend(other.nodes);
        self.choices.extend(other.choices);
        self
    }

    fn or(self, other: Certain) -> Certain {
        let (nodes, mut choices) = (&self.nodes & &other.nodes, &self.choices & &other.choices);
        let own = |it: &Certain| {
            let node = it.nodes.difference(&nodes).next().map(|&it| BTreeSet::from([it]));
            node.or_else(|| it.choices.difference(&choices).next().cloned())
        };
        let choice = own(&self).zip(own(&other)).map(|(a, b)| &a | &b);
        choices.extend(choice);
        Certain { nodes, choices }
    }
}

/// Computes the certain calls before `flow` from those `after` it. `exit` holds the certain calls
/// at the place where a `break` leads. `None` stands for a path that throws.
fn before(
    flow: &Flow,
    after: Option<Certain>,
    exit: &Option<Certain>,
    calls: &mut impl FnMut(&SyntaxExpr) -> Certain,
) -> Option<Certain> {
    match flow {
        Flow::Call(call, _) => after.map(|it| it.and(calls(call))),
        Flow::All(parts) => {
            parts.iter().rev().fold(after, |after, it| before(it, after, exit, calls))
        }
        Flow::Either(ways) => {
            ways.iter().filter_map(|it| before(it, after.clone(), exit, calls)).reduce(Certain::or)
        }
        Flow::Breakable(inner) => before(inner, after.clone(), &after, calls),
        Flow::Aside(_) => after,
        Flow::Break => exit.clone(),
        Flow::Return => Some(Certain::default()),
        Flow::Throw => None,
    }
}

/// Visits each call with its line, in source order.
pub(super) fn each_call<'f>(flow: &'f Flow, visit: &mut impl FnMut(&'f SyntaxExpr, u32)) {
    match flow {
        Flow::Call(call, line) => visit(call, *line),
        Flow::All(parts) | Flow::Either(parts) => parts.iter().for_each(|it| each_call(it, visit)),
        Flow::Breakable(inner) | Flow::Aside(inner) => each_call(inner, visit),
        Flow::Break | Flow::Return | Flow::Throw => {}
    }
}
