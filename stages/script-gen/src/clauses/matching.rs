//! Pairs the tests of one condition with its operands, and finds the polarity of each.

use rustc_hash::FxHashMap;
use whybroke_syntax::{Code, Condition, Span, Successor};

use super::branches::{Edge, Test};
use super::comparisons::Comparison;

/// A longer condition is generated, and matching takes quadratic time.
const TEST_LIMIT: usize = 128;

pub(super) struct Match {
    pub address: u64,
    pub span: Span,
    pub is_negated: bool,
}

/// `is_compound` tells whether some tokens may hide several branches in a macro.
pub(super) fn matches(
    code: &Code,
    condition: &Condition,
    tests: &[Test],
    is_compound: impl Fn(Span) -> bool,
) -> Vec<Match> {
    if tests.len().max(condition.operands.len()) > TEST_LIMIT {
        return Vec::new();
    }
    let written = condition.operands.iter().map(|it| Comparison::new(code, it.span.clone()));
    let matcher = Matcher { code, condition, written: written.collect() };
    let deciders = deciders(tests);
    let owners = matcher.owners(&deciders, is_compound);
    let mut found = matcher.polarities(&deciders, &owners);
    // g++ turns a comparison into a value before it branches on that.
    for test in tests.iter().filter(|it| it.edges.is_none()) {
        let next = deciders.partition_point(|it| it.address <= test.address);
        if let Some(&Some(operand)) = owners.get(next)
            && deciders[next].recorded == test.recorded
        {
            found.extend(matcher.settle(test, operand, Vec::new()));
        }
    }
    found.extend(matcher.whole(tests, &deciders));
    found
}

/// The tests that may each decide one operand. A branch that several ways lead into tests a value
/// that they have merged. Clang gives the last operand of such a value no branch.
fn deciders(tests: &[Test]) -> Vec<&Test> {
    let targets = Vec::from_iter(tests.iter().flat_map(|it| it.targets()));
    let (mut deciders, mut previous) = (Vec::<&Test>::new(), None);
    for test in tests.iter().filter(|it| it.edges.is_some()) {
        let start = previous.replace(test.address).unwrap_or(test.address);
        let mut entries = targets.iter().filter(|it| (start + 1..=test.address).contains(it));
        let first = entries.next();
        if entries.all(|it| Some(it) == first) {
            deciders.push(test);
        }
    }
    let last = deciders.last().map_or(0, |it| it.address);
    deciders.extend(tests.iter().rfind(|it| it.edges.is_none() && it.address > last));
    deciders
}

impl Test {
    fn targets(&self) -> impl Iterator<Item = u64> {
        self.edges.iter().flatten().map(|it| it.target)
    }
}

struct Matcher<'m> {
    code: &'m Code<'m>,
    condition: &'m Condition,
    /// One for each operand.
    written: Vec<Comparison>,
}

impl Matcher<'_> {
    /// The operand that each test decides all by itself.
    fn owners(&self, tests: &[&Test], is_compound: impl Fn(Span) -> bool) -> Vec<Option<usize>> {
        let operands = &self.condition.operands;
        if let ([_], [_]) = (tests, &operands[..]) {
            return vec![Some(0)];
        }
        let named = Vec::from_iter(tests.iter().map(|it| self.named(it)));
        let placed = |test: &Test| {
            let holder = |token| operands.iter().position(|it| it.span.contains(token));
            test.evaluated.iter().find_map(holder)
        };
        let hints = Vec::from_iter(tests.iter().zip(&named).map(|it| it.1.or(placed(it.0))));
        if tests.len() == operands.len()
            && hints.iter().enumerate().all(|(index, it)| it.is_none_or(|it| it == index))
            && !is_compound(self.condition.span.clone())
        {
            return (0..tests.len()).map(Some).collect();
        }
        // Some operand has no branch, or several. A test counts if its name is that of an operand,
        // or if its neighbours are known to belong to other ones.
        let owner = |index: usize| {
            let own = hints[index]?;
            let is_alone = match named[index] {
                Some(_) => named.iter().filter(|it| **it == Some(own)).count() == 1,
                None => {
                    hints[..index].last().is_none_or(|it| it.is_some_and(|it| it < own))
                        && hints.get(index + 1).is_none_or(|it| it.is_some_and(|it| it > own))
                }
            };
            is_alone.then_some(own)
        };
        (0..tests.len()).map(owner).collect()
    }

    /// The only operand that makes exactly the test's comparison.
    fn named(&self, test: &Test) -> Option<usize> {
        let is_same =
            |it: &usize| self.written[*it].likeness(&test.recorded).is_some_and(|it| it.is_exact);
        let mut same = (0..self.written.len()).filter(is_same);
        same.next().filter(|_| same.next().is_none())
    }

    /// Compares where each branch leads with where the source goes after its operand.
    fn polarities(&self, tests: &[&Test], owners: &[Option<usize>]) -> Vec<Match> {
        let mut found = Vec::new();
        // What the targets of the earlier branches have turned out to be.
        let mut known: FxHashMap<u64, Successor> = FxHashMap::default();
        for (index, test) in tests.iter().enumerate() {
            let Some(owner) = owners[index] else { continue };
            let next = self.condition.operands[owner].next;
            let following = tests.get(index + 1).filter(|_| owners[index + 1] == Some(owner + 1));
            let successor = |edge: &Edge| match following {
                Some(it) if (test.address..=it.address).contains(&edge.target) => {
                    next.into_iter().filter(|it| matches!(it, Successor::Operand(_))).min()
                }
                _ => (self.arm(test, edge).map(Successor::Outcome))
                    .or_else(|| known.get(&edge.target).copied()),
            };
            let seen = test.edges.as_ref().map_or([None; 2], |it| it.each_ref().map(successor));
            let votes = (0..2).filter(|_| seen[0] != seen[1]).filter_map(|recorded| {
                Some(next.iter().position(|it| Some(*it) == seen[recorded])? != recorded)
            });
            let Some(settled) = self.settle(test, owner, votes.collect()) else { continue };
            for (recorded, target) in test.targets().enumerate() {
                known.insert(target, next[recorded ^ usize::from(settled.is_negated)]);
            }
            found.push(settled);
        }
        found
    }

    /// Each vote says whether the operand is the negation of the test. The name has one too, and
    /// all must agree.
    fn settle(&self, test: &Test, operand: usize, mut votes: Vec<bool>) -> Option<Match> {
        let likeness = self.written[operand].likeness(&test.recorded);
        votes.extend(likeness.map(|it| it.is_negated));
        let (&is_negated, span) = (votes.first()?, self.condition.operands[operand].span.clone());
        let is_agreed = votes.iter().all(|it| *it == is_negated) && !span.is_empty();
        is_agreed.then_some(Match { address: test.address, span, is_negated })
    }

    /// Matches the last branch with the whole condition, if every way through the condition ends
    /// there.
    fn whole(&self, tests: &[Test], deciders: &[&Test]) -> Option<Match> {
        let (last, others) = tests.split_last().filter(|it| !it.1.is_empty())?;
        let inside = tests[0].address..=last.address;
        if !others.iter().flat_map(Test::targets).all(|it| inside.contains(&it))
            || deciders.last().is_some_and(|it| it.address == last.address)
                && self.condition.operands.len() > 1
        {
            return None;
        }
        let is_negated = match last.edges.as_ref()?.each_ref().map(|it| self.arm(last, it)) {
            [Some(false) | None, Some(true)] | [Some(false), None] => false,
            [Some(true), Some(false) | None] | [None, Some(false)] => true,
            _ => return None,
        };
        Some(Match { address: last.address, span: self.condition.span.clone(), is_negated })
    }

    /// The value of the condition that an edge's code is for.
    fn arm(&self, test: &Test, edge: &Edge) -> Option<bool> {
        let arms = self.condition.arms.as_ref()?;
        // A loop with an empty body goes straight back to its step or its condition.
        let repeats = arms.is_loop && edge.target < test.address;
        let head = self.condition.span.start..arms.then.start.max(self.condition.span.end);
        edge.tokens.iter().find_map(|token| match self.code.text(*token) {
            // The code at a closing brace is that of leaving the scope, by any way.
            b"}" => None,
            _ if arms.then.contains(token) || repeats && head.contains(token) => Some(true),
            _ => arms.otherwise.contains(token).then_some(false),
        })
    }
}

#[cfg(test)]
mod tests {
    use whybroke_syntax::Conditions;

    use super::*;

    /// The addresses of the code for `then` and of that after the `if`.
    const THEN: u64 = 100;
    const END: u64 = 200;

    /// Matches branches at 10, 20 and so on. Each has a name, and its targets for false and true.
    fn matched(condition: &str, branches: &[(&str, [u64; 2])]) -> Vec<String> {
        let source = format!("if ({condition}) then;");
        let code = Code::new(source.as_bytes(), &whybroke_syntax::tokens(source.as_bytes()));
        let then = code.tokens.len() - 2;
        let edge =
            |target| Edge { target, tokens: Vec::from_iter((target == THEN).then_some(then)) };
        let tests = Vec::from_iter((1..).zip(branches).map(|(index, &(name, targets))| Test {
            address: 10 * index,
            recorded: Comparison::parse(name),
            evaluated: Vec::new(),
            edges: Some(targets.map(edge)),
        }));
        let found = matches(&code, Conditions::new(&code).at(0).unwrap(), &tests, |_| false);
        let sign = |it: &Match| if it.is_negated { "not " } else { "" };
        found
            .iter()
            .map(|it| format!("{} {}{}", it.address, sign(it), code.quote(it.span.clone())))
            .collect()
    }

    #[test]
    fn the_targets_of_branches_tell_their_polarity() {
        let branches = [("x", [END, 11]), ("y", [THEN, 21]), ("z", [END, THEN])];
        assert_eq!(matched("A && (B || C)", &branches), ["10 A", "20 not B", "30 C"]);
    }

    #[test]
    fn a_branch_on_a_merged_value_is_the_whole_condition() {
        let branches = [("x", [25, 11]), ("y", [25, 21]), ("z", [END, THEN])];
        assert_eq!(matched("A && B", &branches), ["10 A", "20 B", "30 A && B"]);
    }

    #[test]
    fn too_many_branches_leave_only_those_that_are_named() {
        let branches = [("x", [END, 11]), ("y", [END, 21]), ("b == 0", [THEN, END])];
        assert_eq!(matched("BOTH(a) && b", &branches), ["30 not b"]);
        assert!(matched("BOTH(a)", &[("x", [END, 11]), ("y", [END, THEN])]).is_empty());
    }

    #[test]
    fn a_name_that_contradicts_the_flow_gives_no_clause() {
        assert!(matched("a == 1", &[("a != 1", [END, THEN])]).is_empty());
    }
}
