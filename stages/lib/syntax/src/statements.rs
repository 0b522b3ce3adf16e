//! Where statements and the operands of loose operators end.

use crate::code::{Code, Span};

/// Bounds the recursion into statements without braces, such as a long chain of `else if`.
const NESTING_LIMIT: usize = 64;

impl Code<'_> {
    /// The statement that starts at a token.
    pub fn statement(&self, start: usize) -> Span {
        start..self.statement_end(start, 0).clamp(start, self.tokens.len().max(start))
    }

    fn statement_end(&self, start: usize, depth: usize) -> usize {
        let inner = |start| self.statement_end(start, depth + 1);
        match self.text(start) {
            _ if depth == NESTING_LIMIT => start,
            b"{" => self.after(start),
            b"if" => {
                let open = start + 1 + usize::from(self.text(start + 1) == b"constexpr");
                let end = inner(self.after(open));
                if self.text(end) == b"else" { inner(end + 1) } else { end }
            }
            b"for" | b"while" | b"switch" => inner(self.after(start + 1)),
            b"do" => self.after(inner(start + 1) + 1) + 1,
            // A macro that stands for the head of a loop.
            _ if self.text(start + 1) == b"(" && self.text(self.after(start + 1)) == b"{" => {
                inner(self.after(start + 1))
            }
            _ => {
                let mut rest = self.outermost(start..self.tokens.len());
                let end = rest.find(|&it| matches!(self.text(it), b";" | b"}"));
                end.map_or(start, |it| it + usize::from(self.text(it) == b";"))
            }
        }
    }

    /// The widest expression around a token that has no operator looser than `||`.
    pub(crate) fn logical_expression(&self, index: usize) -> Span {
        let ends = |it| self.ends_operand(it);
        self.operand_start(index, ends)..self.operand_end(index, ends)
    }

    /// Where the operand before a token starts, if the tokens that `ends` accepts delimit it.
    pub(crate) fn operand_start(&self, index: usize, ends: impl Fn(usize) -> bool) -> usize {
        let mut start = index;
        while let Some(before) = start.checked_sub(1)
            && !ends(before)
            && self.text(before) != b"}"
            && self.partner(before) <= before
            && !self.is_head(self.partner(before))
        {
            start = self.partner(before);
        }
        start
    }

    pub(crate) fn operand_end(&self, start: usize, ends: impl Fn(usize) -> bool) -> usize {
        let mut rest = self.outermost(start..self.tokens.len());
        rest.find(|&it| ends(it) || self.partner(it) < it).unwrap_or(self.tokens.len())
    }

    /// Whether the token opens the parentheses of an `if` or a loop.
    fn is_head(&self, index: usize) -> bool {
        matches!(self.text(index.wrapping_sub(1)), b"if" | b"while" | b"for" | b"switch")
    }

    /// Whether the token can be no part of an operand of `||`, unless in brackets.
    pub(crate) fn ends_operand(&self, index: usize) -> bool {
        match self.text(index) {
            b";" | b"," | b"?" | b":" | b"return" | b"else" | b"do" | b"case" | b"throw" => true,
            b"==" | b"!=" | b"<=" | b">=" => false,
            text => text.ends_with(b"="),
        }
    }

    /// The `:` that belongs to a `?`.
    pub(crate) fn colon(&self, question: usize) -> Option<usize> {
        let mut depth = 0;
        for index in self.outermost(question..self.tokens.len()) {
            match self.text(index) {
                b"?" => depth += 1,
                b":" if depth == 1 => return Some(index),
                b":" => depth -= 1,
                b";" | b")" | b"}" => break,
                _ => {}
            }
        }
        None
    }
}
