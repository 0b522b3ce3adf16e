//! The conditions of a file, each split at `&&` and `||` in the order of its evaluation.

use crate::code::{Code, Span};

/// Bounds the recursion into parentheses.
const NESTING_LIMIT: usize = 32;
const NO_OWNER: u32 = u32::MAX;

pub struct Conditions {
    all: Vec<Condition>,
    /// For each token, the innermost condition whose branches a compiler may attribute to it.
    owners: Vec<u32>,
}

pub struct Condition {
    pub span: Span,
    pub operands: Vec<Operand>,
    /// `None` for an expression with `&&` or `||` that only gives a value.
    pub arms: Option<Arms>,
}

/// What a condition chooses between.
pub struct Arms {
    pub is_loop: bool,
    /// The loop's body, or the code for a condition that holds.
    pub then: Span,
    /// Empty if there is no `else`.
    pub otherwise: Span,
}

/// A part of a condition with no `&&` or `||` of its own.
pub struct Operand {
    pub span: Span,
    /// What follows when it is false, and when it is true.
    pub next: [Successor; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Successor {
    /// The operand that starts at or after this token is evaluated.
    Operand(usize),
    /// The whole condition has this value.
    Outcome(bool),
}

impl Conditions {
    pub fn new(code: &Code) -> Conditions {
        let mut found = Conditions { all: Vec::new(), owners: vec![NO_OWNER; code.tokens.len()] };
        // Marks each `&&`, `||` and closing `while` that belongs to a condition already found.
        let mut is_taken = vec![false; code.tokens.len()];
        let mut all = Vec::new();
        for index in 0..code.tokens.len() {
            let head = match code.text(index) {
                _ if is_taken[index] => None,
                b"if" | b"while" | b"for" => statement(code, index),
                b"do" => do_loop(code, index).inspect(|it| is_taken[it.marks.end - 2] = true),
                b"?" => ternary(code, index),
                b"&&" | b"||" => value(code, index),
                _ => None,
            };
            let Some(Head { span, marks, arms }) = head.filter(|it| !it.span.is_empty()) else {
                continue;
            };
            let mut operands = Vec::new();
            split(code, span.clone(), [false, true].map(Successor::Outcome), 0, &mut operands);
            for pair in operands.windows(2) {
                is_taken[pair[0].span.end..pair[1].span.start].fill(true);
            }
            all.push((marks, Condition { span, operands, arms }));
        }
        // Inner conditions come last, and so claim their own tokens. The `?` of `a && b ? c : d`
        // comes after the `&&`, and replaces it.
        all.sort_by_key(|it| std::cmp::Reverse(code.without_parentheses(it.1.span.clone()).len()));
        for (marks, mut condition) in all {
            let is_edited = code.has_directive(condition.span.clone());
            let number = if is_edited { NO_OWNER } else { found.all.len() as u32 };
            let Span { start, end } = condition.span;
            // gcc places the branch of a `?:` at the colon, and g++ at the question mark.
            for span in [marks, start..end + usize::from(code.text(end) == b"?")] {
                found.owners[span].fill(number);
            }
            condition.span = code.without_parentheses(condition.span);
            found.all.push(condition);
        }
        found
    }

    /// The condition that a branch at this token is part of.
    pub fn at(&self, token: usize) -> Option<&Condition> {
        self.all.get(self.owners[token] as usize)
    }
}

struct Head {
    span: Span,
    /// The tokens outside the condition at which gcc or clang place its branches.
    marks: Span,
    arms: Option<Arms>,
}

fn statement(code: &Code, keyword: usize) -> Option<Head> {
    let (open, close) = (keyword + 1, code.partner(keyword + 1));
    if code.text(open) != b"(" || close <= open {
        return None;
    }
    let semicolons = code.outermost(open + 1..close).filter(|&it| code.text(it) == b";");
    let span = match (code.text(keyword), &Vec::from_iter(semicolons)[..]) {
        (b"for", &[first, second]) => first + 1..second,
        (b"if", &[first]) => first + 1..close,
        (b"if" | b"while", []) => open + 1..close,
        _ => return None,
    };
    let (is_loop, then) = (code.text(keyword) != b"if", code.statement(close + 1));
    let has_else = !is_loop && code.text(then.end) == b"else";
    let otherwise = if has_else { code.statement(then.end + 1) } else { 0..0 };
    Some(Head { span, marks: keyword..open + 1, arms: Some(Arms { is_loop, then, otherwise }) })
}

fn do_loop(code: &Code, keyword: usize) -> Option<Head> {
    let then = code.statement(keyword + 1);
    let open = then.end + 1;
    (code.text(then.end) == b"while" && code.text(open) == b"(").then(|| Head {
        span: open + 1..code.partner(open),
        marks: then.end - 1..open + 1,
        arms: Some(Arms { is_loop: true, then, otherwise: 0..0 }),
    })
}

fn ternary(code: &Code, question: usize) -> Option<Head> {
    let colon = code.colon(question)?;
    let otherwise = colon + 1..code.logical_expression(colon + 1).end;
    let arms = Some(Arms { is_loop: false, then: question + 1..colon, otherwise });
    Some(Head { span: code.logical_expression(question), marks: colon..colon + 1, arms })
}

fn value(code: &Code, operator: usize) -> Option<Head> {
    Some(Head { span: code.logical_expression(operator), marks: 0..0, arms: None })
}

/// Adds the operands of an expression after which control goes to `next`.
fn split(code: &Code, span: Span, next: [Successor; 2], depth: usize, found: &mut Vec<Operand>) {
    let span = code.without_parentheses(span);
    let outermost = || code.outermost(span.clone());
    if depth == NESTING_LIMIT || outermost().any(|it| code.ends_operand(it)) {
        return found.push(Operand { span, next });
    }
    for (operator, goes_on) in [(b"||", false), (b"&&", true)] {
        let mut start = span.start;
        for end in outermost().filter(|&it| code.text(it) == operator) {
            let mut next = next;
            next[usize::from(goes_on)] = Successor::Operand(end + 1);
            split(code, start..end, next, depth + 1, found);
            start = end + 1;
        }
        if start > span.start {
            return split(code, start..span.end, next, depth + 1, found);
        }
    }
    let (inner, count) = (span.start + 1..span.end, found.len());
    if code.text(span.start) == b"!" && code.without_parentheses(inner.clone()) != inner {
        split(code, inner, [next[1], next[0]], depth + 1, found);
        if found.len() > count + 1 {
            return;
        }
        found.truncate(count);
    }
    found.push(Operand { span, next });
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The operands of the condition that owns the first token `at`, and then its first arm.
    fn parts(source: &str, at: &str) -> Vec<String> {
        let code = Code::new(source.as_bytes(), &crate::tokens(source.as_bytes()));
        let conditions = Conditions::new(&code);
        let token = code.tokens.iter().position(|it| it.is(at)).unwrap();
        let Some(Condition { operands, arms, .. }) = conditions.at(token) else { return vec![] };
        let spans = operands.iter().map(|it| &it.span).chain(arms.iter().map(|it| &it.then));
        spans.map(|it| code.quote(it.clone())).collect()
    }

    #[test]
    fn conditions_split_at_logical_operators_only() {
        let source = "if (!(a <\n /* x */ b) || !((c) && f(d || e))) g(); else h();";
        assert_eq!(parts(source, "if"), ["!(a < b)", "c", "f(d || e)", "g();"]);
        assert_eq!(parts(source, "d"), ["d", "e"]);
        assert_eq!(parts("for (i = 0; i < n; i++) { f(); }", "for"), ["i < n", "{ f(); }"]);
        assert_eq!(parts("do { f(); } while (a); g();", "while"), ["a", "{ f(); }"]);
        assert_eq!(parts("if (z) x = (a && b) ? c : d;", "&&"), ["a", "b", "c"]);
        assert_eq!(parts("if (z) a ? b() : c();", ":"), ["a", "b()"]);
        assert_eq!(parts("return is<A, B>(x) && y;", "y"), ["is<A, B>(x)", "y"]);
    }

    #[test]
    fn a_condition_that_the_preprocessor_edits_is_left_out() {
        assert!(parts("if (a\n#if B\n&& b\n#endif\n) f();", "if").is_empty());
    }

    #[test]
    fn code_that_is_cut_short_is_no_error() {
        let source = "x = a ? b : c; do if (!(a && ) || b) for (;c;) ; else ? while (d && e); }";
        for (start, end) in (0..source.len()).flat_map(|it| [(0, it), (it, source.len())]) {
            let source = &source.as_bytes()[start..end];
            Conditions::new(&Code::new(source, &crate::tokens(source)));
        }
    }
}
