//! Compares a clause with the name that a test got from its instructions.

use whybroke_syntax::{Code, Span};

/// An expression as `left OPERATOR right`. One without such an operator is compared with 0.
#[derive(PartialEq)]
pub(super) struct Comparison {
    left: String,
    right: String,
    /// The orders of the two sides in which it holds.
    holds: u8,
}

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const ALWAYS: u8 = LESS | EQUAL | GREATER;

pub(super) struct Likeness {
    pub is_negated: bool,
    /// Whether both sides are the same. Otherwise one is a constant under another name.
    pub is_exact: bool,
}

impl Comparison {
    pub(super) fn parse(name: &str) -> Comparison {
        let code = Code::new(name.as_bytes(), &whybroke_syntax::tokens(name.as_bytes()));
        Comparison::new(&code, 0..code.tokens.len())
    }

    pub(super) fn new(code: &Code, span: Span) -> Comparison {
        let mut span = code.without_parentheses(span);
        let mut inversion = 0;
        // A `!` covers the whole only if no binary operator follows it.
        let is_unary = |span: Span| {
            let is_postfix = |it: usize| {
                code.tokens[it].is_word()
                    || matches!(code.text(it), b"(" | b"[" | b"." | b"->" | b"::")
            };
            code.outermost(span)
                .skip_while(|&it| matches!(code.text(it), b"!" | b"*"))
                .all(is_postfix)
        };
        while span.len() > 1 && code.text(span.start) == b"!" && is_unary(span.clone()) {
            span = code.without_parentheses(span.start + 1..span.end);
            inversion ^= ALWAYS;
        }
        let operators = code.outermost(span.clone()).filter(|&it| code.partner(it) == it);
        let mut operators = operators.filter_map(|it| Some((it, orders(code.text(it))?)));
        let (left, right, holds) = match (operators.next(), operators.next()) {
            (Some((at, holds)), None) => {
                (side(code, span.start..at), side(code, at + 1..span.end), holds)
            }
            _ => (side(code, span), "0".to_owned(), LESS | GREATER),
        };
        Comparison { left, right, holds: holds ^ inversion }
    }

    /// How a recorded comparison relates to this written one.
    pub(super) fn likeness(&self, recorded: &Comparison) -> Option<Likeness> {
        let mirrored = self.holds & EQUAL | (self.holds & LESS) << 2 | (self.holds & GREATER) >> 2;
        let (other, holds) = match &recorded.left {
            // With calls of one function on both sides, their order is unknown.
            _ if self.left == self.right => return None,
            left if *left == self.left => (&self.right, self.holds),
            left if *left == self.right => (&self.left, mirrored),
            _ => return None,
        };
        let is_exact = *other == recorded.right;
        let is_ordering = (holds & LESS == 0) != (holds & GREATER == 0);
        let is_number = recorded.right.trim_start_matches('-').starts_with(char::is_numeric);
        let is_constant = is_number || recorded.right.starts_with('\'');
        let compared = match () {
            _ if is_exact => ALWAYS,
            // Compilers turn `bit == 1` into `bit != 0`, and `byte > 127` into `byte < 0`.
            _ if !is_constant || recorded.right == "0" => return None,
            // They also turn `x < 10` into `x <= 9`.
            _ if is_ordering => LESS | GREATER,
            _ => ALWAYS,
        };
        let difference = (holds ^ recorded.holds) & compared;
        (difference == 0 || difference == compared)
            .then_some(Likeness { is_negated: difference != 0, is_exact })
    }
}

fn orders(operator: &[u8]) -> Option<u8> {
    Some(match operator {
        b"<" => LESS,
        b"<=" => LESS | EQUAL,
        b"==" => EQUAL,
        b"!=" => LESS | GREATER,
        b">=" => GREATER | EQUAL,
        b">" => GREATER,
        _ => return None,
    })
}

/// One side in the form that both spellings share: no spaces, arguments or `this->`, and `*p` for
/// `p[0]`.
fn side(code: &Code, span: Span) -> String {
    let span = code.without_parentheses(span);
    let mut text = String::new();
    let mut index = span.start;
    while index < span.end {
        text.push_str(&String::from_utf8_lossy(code.text(index)));
        let is_call =
            code.text(index) == b"(" && index > span.start && code.tokens[index - 1].is_word();
        index = if is_call { code.after(index) } else { index + 1 };
    }
    let text = text.replace("this->", "");
    match (&text[..], text.strip_suffix("[0]")) {
        ("NULL" | "nullptr" | "'\\0'", _) => "0".to_owned(),
        (_, Some(pointer)) => format!("*{pointer}"),
        _ => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_tells_the_polarity_only_of_the_same_comparison() {
        for (written, recorded, is_negated) in [
            ("!p->next", "p->next != NULL", Some(true)),
            ("!strcmp (a, b)", "strcmp() == 0", Some(false)),
            ("!(a < b)", "a >= b", Some(false)),
            ("a < b", "b <= a", Some(true)),
            ("i < LIMIT", "i > 9", Some(true)),
            ("c == EOF", "c != -1", Some(true)),
            ("a < b", "a <= b", None),
            ("s->bit == 1", "s->bit != 0", None),
            ("byte > 127", "byte < 0", None),
            ("!a + b", "a + b == 0", None),
            ("f(a) < f(b)", "f() < f()", None),
            ("ISDIGIT (c)", "c - 48 <= 9", None),
        ] {
            let likeness = Comparison::parse(written).likeness(&Comparison::parse(recorded));
            assert_eq!(likeness.map(|it| it.is_negated), is_negated, "{written}");
        }
    }
}
