//! The tokens of a file as expressions see them: whole operators, paired brackets, no directives.

use std::ops::Range;

use crate::{Token, TokenKind, directives};

/// A range of indices into [`Code::tokens`].
pub type Span = Range<usize>;

/// The most tokens in a list of template arguments.
const TEMPLATE_LIMIT: usize = 40;

pub struct Code<'s> {
    pub tokens: Vec<Token<'s>>,
    source: &'s [u8],
    /// For each bracket, the index of the one that pairs with it. Other tokens have their own.
    partners: Vec<u32>,
    line_starts: Vec<usize>,
}

impl<'s> Code<'s> {
    /// `tokens` are those of `source`.
    pub fn new(source: &'s [u8], tokens: &[Token<'s>]) -> Code<'s> {
        let mut tokens = directives::code(tokens);
        tokens.dedup_by(|next, token| {
            let is_joined = token.end() == next.offset && is_operator(token.text, next.text);
            if is_joined {
                token.text = &source[token.offset..next.end()];
            }
            is_joined
        });
        let line_ends = memchr::memchr_iter(b'\n', source).map(|it| it + 1);
        let line_starts = std::iter::once(0).chain(line_ends).collect();
        Code { partners: partners(&tokens), tokens, source, line_starts }
    }

    /// The text of a token, which is empty past either end of the file.
    pub fn text(&self, index: usize) -> &'s [u8] {
        self.tokens.get(index).map_or(&[], |it| it.text)
    }

    pub fn partner(&self, index: usize) -> usize {
        self.partners.get(index).map_or(index, |&it| it as usize)
    }

    /// The index past a token, or past the brackets that it opens.
    pub fn after(&self, index: usize) -> usize {
        self.partner(index).max(index) + 1
    }

    /// The tokens of a span that no brackets within it enclose.
    pub fn outermost(&self, span: Span) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(span.start), |&it| Some(self.after(it)))
            .take_while(move |&it| it < span.end)
    }

    pub fn without_parentheses(&self, mut span: Span) -> Span {
        while self.text(span.start) == b"(" && span.len() > 2 && self.after(span.start) == span.end
        {
            span = span.start + 1..span.end - 1;
        }
        span
    }

    /// The token at a line and a column in bytes, both counted from 1.
    pub fn token_at(&self, line: u32, column: u32) -> Option<usize> {
        let start = self.line_starts.get(line.checked_sub(1)? as usize)?;
        let offset = start + column.checked_sub(1)? as usize;
        let index = self.tokens.partition_point(|it| it.offset <= offset).checked_sub(1)?;
        let token = &self.tokens[index];
        (token.line == line && offset < token.end()).then_some(index)
    }

    pub fn column(&self, index: usize) -> u32 {
        let token = &self.tokens[index];
        (token.offset - self.line_starts[token.line as usize - 1]) as u32 + 1
    }

    /// The text of a span, with one space for any run of spaces and comments.
    pub fn quote(&self, span: Span) -> String {
        let mut text = Vec::new();
        for index in span.clone() {
            if index > span.start && self.tokens[index - 1].end() < self.tokens[index].offset {
                text.push(b' ');
            }
            text.extend(self.text(index));
        }
        String::from_utf8_lossy(&text).into_owned()
    }

    pub(crate) fn has_directive(&self, span: Span) -> bool {
        self.tokens[span].windows(2).any(|pair| {
            let mut lines = self.source[pair[0].end()..pair[1].offset].split(|&it| it == b'\n');
            pair[0].line != pair[1].line && lines.any(|it| it.trim_ascii().starts_with(b"#"))
        })
    }
}

/// Whether two pieces of punctuation that touch make one operator.
fn is_operator(first: &[u8], second: &[u8]) -> bool {
    match (first, second) {
        (b"<<" | b">>", b"=") => true,
        ([sign], b"=") => b"=!<>+-*/%&|^".contains(sign),
        ([sign], [again]) => sign == again && b"&|<>+-".contains(sign),
        _ => false,
    }
}

fn partners(tokens: &[Token]) -> Vec<u32> {
    let mut partners = Vec::from_iter(0..tokens.len() as u32);
    let mut open = Vec::new();
    let mut template_end = 0;
    for (index, token) in tokens.iter().enumerate() {
        match token.text {
            [b'(' | b'[' | b'{'] => open.push(index),
            [b')' | b']' | b'}'] => partners.swap(open.pop().unwrap_or(index), index),
            [b'<'] if index > template_end && tokens[index - 1].is_word() => {
                template_end = index + template_length(&tokens[index..]).unwrap_or(0);
                partners.swap(index, template_end);
            }
            _ => {}
        }
    }
    partners
}

/// How far the `>` lies, if the tokens start with the arguments of a template that is called or
/// qualifies a name.
fn template_length(tokens: &[Token]) -> Option<usize> {
    let mut depth = 0;
    for (index, token) in tokens.iter().enumerate().take(TEMPLATE_LIMIT) {
        match token.text {
            b"<" => depth += 1,
            b">" | b">>" => depth -= token.text.len() as i32,
            b"::" | b"," | b"*" => {}
            _ if token.kind != TokenKind::Punctuation => {}
            _ => return None,
        }
        if depth <= 0 {
            return matches!(tokens.get(index + 1)?.text, b"(" | b"::" | b"{").then_some(index);
        }
    }
    None
}
