//! What an expression reads: a variable, a field or the result of a function.

use crate::code::{Code, Span};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    pub name: String,
    pub is_call: bool,
    /// What it is a member of, without indices or arguments. A member of `this` has none.
    pub owner: Option<String>,
    /// Each `[]` that applies to it, with its index if that is a number. `*` counts as `[0]`.
    pub indices: Vec<Option<u32>>,
}

impl Subject {
    pub fn parse(expression: &str) -> Option<Subject> {
        let code = Code::new(expression.as_bytes(), &crate::tokens(expression.as_bytes()));
        code.subject(0..code.tokens.len())
    }

    pub fn variable(name: &str) -> Subject {
        Subject { name: name.to_owned(), is_call: false, owner: None, indices: Vec::new() }
    }
}

impl Code<'_> {
    /// `None` for an expression that computes something.
    pub(crate) fn subject(&self, mut span: Span) -> Option<Subject> {
        let (mut indices, mut is_call) = (Vec::new(), false);
        loop {
            span = self.without_parentheses(span);
            let last = span.clone().last()?;
            match (self.text(span.start), self.text(last)) {
                (b"*", _) | (_, b"]") if is_call => return None,
                (b"*", _) => {
                    indices.push(Some(0));
                    span.start += 1;
                }
                (b"++" | b"--", _) => span.start += 1,
                (_, b"++" | b"--") => span.end = last,
                (_, b"]") => {
                    span.end = self.partner(last);
                    let index = self.tokens.get(span.end + 1..last).filter(|it| it.len() == 1);
                    indices.push(index.and_then(|it| it[0].name().parse().ok()));
                }
                (_, b")") if !is_call => (span.end, is_call) = (self.partner(last), true),
                _ => break,
            }
            if span.end > last + 1 {
                return None;
            }
        }
        let (name, mut owner) = (self.tokens.get(span.end - 1)?, String::new());
        let mut expects_name = true;
        for index in self.outermost(span.start..span.end - 1) {
            expects_name = match self.text(index) {
                b"." | b"->" | b"::" => true,
                b"(" | b"[" => false,
                _ if expects_name && self.tokens[index].is_word() => false,
                _ => return None,
            };
            owner.push_str(&self.tokens[index].name());
        }
        let is_member = !(owner.is_empty() || owner.ends_with("::") || owner == "this->");
        let owner = is_member.then(|| owner.replace("this->", ""));
        (expects_name && name.is_word()).then(|| Subject {
            name: name.name(),
            is_call,
            owner,
            indices,
        })
    }
}
