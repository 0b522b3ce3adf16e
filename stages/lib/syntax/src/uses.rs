//! The places where the source gives a name or a character as the value of something.

use crate::code::{Code, Span};
use crate::subjects::Subject;

/// Bounds the recursion into parentheses.
const NESTING_LIMIT: usize = 16;

pub struct Use {
    pub line: u32,
    /// `None` for the result of the function around the line.
    pub subject: Option<Subject>,
    pub value: UsedValue,
}

#[derive(Clone, Debug, PartialEq)]
pub enum UsedValue {
    Character,
    /// One name, or several with `|` between, as the whole value.
    Whole(Vec<String>),
    /// A name for bits that are set, cleared or tested.
    Bits(String),
}

impl UsedValue {
    pub fn names(&self) -> &[String] {
        match self {
            UsedValue::Character => &[],
            UsedValue::Whole(names) => names,
            UsedValue::Bits(name) => std::slice::from_ref(name),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Relation {
    Equality,
    Bits,
    /// `X < M` does not make the limit `M` a value of `X`.
    Order,
}

impl Code<'_> {
    /// `is_constant` rules out the names that need no look, such as those of variables.
    pub fn uses(&self, is_constant: impl Fn(&str) -> bool) -> Vec<Use> {
        let mut uses = Vec::new();
        for (index, token) in self.tokens.iter().enumerate() {
            let mut add = |subjects: &dyn Fn() -> Vec<Option<Subject>>, span, relation| {
                let mut values = Vec::new();
                self.values(span, relation, 0, &mut values);
                values.retain(|it| it.names().iter().all(|it| is_constant(it)));
                for subject in if values.is_empty() { Vec::new() } else { subjects() } {
                    let (line, values) = (token.line, values.iter().cloned());
                    uses.extend(values.map(|value| Use { line, subject: subject.clone(), value }));
                }
            };
            let relation = match token.text {
                b"&" | b"|=" | b"&=" | b"^=" => Relation::Bits,
                b"<" | b"<=" | b">" | b">=" => Relation::Order,
                _ => Relation::Equality,
            };
            let left = || self.operand_start(index, |it| self.ends_comparand(it))..index;
            match token.text {
                b"==" | b"!=" | b"&" | b"<" | b"<=" | b">" | b">=" => {
                    let right =
                        index + 1..self.operand_end(index + 1, |it| self.ends_comparand(it));
                    let left = left();
                    add(&|| self.subjects(left.clone()), right.clone(), relation);
                    add(&|| self.subjects(right.clone()), left, relation);
                }
                b"=" | b"|=" | b"&=" | b"^=" => {
                    let target = || Vec::from_iter(self.target(left()).map(Some));
                    add(&target, self.assigned(index + 1), relation);
                }
                b"return" => add(&|| vec![None], self.assigned(index + 1), relation),
                b"switch" => {
                    let (head, body) = (index + 1, self.after(index + 1));
                    for label in self.labels(body) {
                        add(&|| self.subjects(head..body), label, relation);
                    }
                }
                _ => {}
            }
        }
        uses
    }

    fn ends_comparand(&self, index: usize) -> bool {
        self.ends_operand(index)
            || matches!(self.text(index), b"&&" | b"||" | b"&" | b"|" | b"^")
            || matches!(self.text(index), b"==" | b"!=" | b"<=" | b">=")
            || matches!(self.text(index), b"<" | b">") && self.partner(index) == index
    }

    fn assigned(&self, start: usize) -> Span {
        start..self.operand_end(start, |it| matches!(self.text(it), b";" | b"," | b"="))
    }

    /// The values of a switch's `case` labels, without those of the switches inside it.
    fn labels(&self, body: usize) -> Vec<Span> {
        let (mut labels, mut index) = (Vec::new(), body);
        while index < self.partner(body) {
            if self.text(index) == b"case" {
                labels.push(index + 1..self.operand_end(index + 1, |it| self.ends_operand(it)));
            }
            index = match self.text(index) {
                b"switch" => self.after(self.after(index + 1)),
                _ => index + 1,
            };
        }
        labels
    }

    /// An expression such as `(c = getc(file))` has two.
    fn subjects(&self, span: Span) -> Vec<Option<Subject>> {
        let span = self.without_parentheses(span);
        let sides = match self.outermost(span.clone()).find(|&it| self.text(it) == b"=") {
            Some(sign) => [span.start..sign, sign + 1..span.end],
            None => [span, 0..0],
        };
        sides.into_iter().filter_map(|it| self.subject(it)).map(Some).collect()
    }

    /// What the left side of an assignment or a declaration sets.
    fn target(&self, span: Span) -> Option<Subject> {
        let last = span.clone().last()?;
        let is_declared = self.tokens[span.start].is_word() && self.tokens[last].is_word();
        self.subject(span).or_else(|| self.subject(last..last + 1).filter(|_| is_declared))
    }

    fn values(&self, span: Span, relation: Relation, depth: usize, found: &mut Vec<UsedValue>) {
        let span = self.without_parentheses(span);
        if span.is_empty() || depth == NESTING_LIMIT {
            return;
        }
        let places = |text| self.outermost(span.clone()).filter(move |&it| self.text(it) == text);
        let mut inner = |span, relation| self.values(span, relation, depth + 1, found);
        if let Some(question) = places(b"?").next() {
            let colon = self.colon(question).unwrap_or(question);
            inner(question + 1..colon, relation);
            inner(colon + 1..span.end, relation);
        } else if places(b"|").next().is_some() && relation != Relation::Order {
            let mut start = span.start;
            for end in places(b"|").chain([span.end]) {
                inner(start..end, Relation::Bits);
                start = end + 1;
            }
            let parts = self.tokens[span].iter().filter(|it| !it.is("|"));
            if relation == Relation::Equality && parts.clone().all(|it| it.is_word()) {
                found.push(UsedValue::Whole(parts.map(|it| it.name()).collect()));
            }
        } else if self.text(span.start) == b"~" && relation == Relation::Bits {
            inner(span.start + 1..span.end, relation);
        } else {
            found.extend(match (&self.tokens[span], relation) {
                ([word], Relation::Bits) if word.is_word() => Some(UsedValue::Bits(word.name())),
                ([word], Relation::Equality) if word.is_word() => {
                    Some(UsedValue::Whole(vec![word.name()]))
                }
                ([it], _) if it.text.starts_with(b"'") => Some(UsedValue::Character),
                _ => None,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values that the source gives to the subject of an expression.
    fn values(source: &str, expression: &str) -> Vec<String> {
        let code = Code::new(source.as_bytes(), &crate::tokens(source.as_bytes()));
        let own =
            code.uses(|_| true).into_iter().filter(|it| it.subject == Subject::parse(expression));
        let text = |it: Use| match it.value {
            UsedValue::Character => "'".to_owned(),
            UsedValue::Whole(names) => names.join("|"),
            UsedValue::Bits(name) => format!("&{name}"),
        };
        own.map(text).collect()
    }

    #[test]
    fn comparisons_assignments_and_labels_give_values() {
        let source = "int c = A; if ((c = get(f)) != B && C == c) c = x ? D : E;";
        assert_eq!(values(source, "c"), ["A", "B", "C", "D", "E"]);
        assert_eq!(values(source, "get()"), ["B"]);
        let source = "switch (p[i]->k) { case A: switch (j) { case B: ; } case C: ; }";
        assert_eq!(values(source, "p[j]->k"), ["A", "C"]);
        assert_eq!(
            values("f = A | B; f &= ~C; if (f & D) ;", "f"),
            ["&A", "&B", "A|B", "&C", "&D"]
        );
        assert_eq!(values("while (*s++ >= '0') ;", "s[0]"), ["'"]);
    }

    #[test]
    fn limits_and_arithmetic_give_none() {
        assert!(
            values("if (n < A || n + 1 == B || 2 * n == C || *n == D) n = E + 1;", "n").is_empty()
        );
    }

    #[test]
    fn each_numbered_element_has_its_own_values() {
        assert_eq!(values("code[0] = A; code[1] = B; *code = C;", "*code"), ["A", "C"]);
    }

    #[test]
    fn code_that_is_cut_short_is_no_error() {
        let source = "switch ((*a[1])(b]) { case (A | ~B): return c ? 'x' : *d++ == E; } e = & F";
        for (start, end) in (0..source.len()).flat_map(|it| [(0, it), (it, source.len())]) {
            let source = &source.as_bytes()[start..end];
            Code::new(source, &crate::tokens(source)).uses(|_| true);
        }
    }
}
