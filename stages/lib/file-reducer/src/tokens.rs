//! Cuts any bytes into lines, tokens or characters, knowing no language.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LexemeKind {
    Blank,
    Word,
    Number,
    Quoted,
    Mark(u8),
}

#[derive(Clone, Copy)]
pub struct Lexeme {
    start: u32,
    end: u32,
    pub kind: LexemeKind,
}

impl Lexeme {
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The change in the depth of brackets.
    pub fn nesting(self) -> i32 {
        match self.kind {
            LexemeKind::Mark(b'(' | b'[' | b'{') => 1,
            LexemeKind::Mark(b')' | b']' | b'}') => -1,
            _ => 0,
        }
    }
}

/// Every byte is in exactly one token.
pub fn tokens(text: &[u8]) -> impl Iterator<Item = Lexeme> {
    let mut start = 0;
    // After an unclosed quote, the rest of its line is not searched for that quote again, which
    // would take quadratic time.
    let mut open_until = [0; 2];
    std::iter::from_fn(move || {
        let rest = &text[start..];
        let run = |member: fn(&u8) -> bool| rest.iter().take_while(|byte| member(byte)).count();
        let (kind, length) = match *rest.first()? {
            byte if byte.is_ascii_whitespace() => (LexemeKind::Blank, run(u8::is_ascii_whitespace)),
            byte if byte.is_ascii_digit() => (LexemeKind::Number, run(is_wordy)),
            byte if is_wordy(&byte) => (LexemeKind::Word, run(is_wordy)),
            quote @ (b'"' | b'\'') if start >= open_until[usize::from(quote == b'"')] => {
                quoted_length(rest).map(|length| (LexemeKind::Quoted, length)).unwrap_or_else(
                    |line| {
                        open_until[usize::from(quote == b'"')] = start + line;
                        (LexemeKind::Mark(quote), 1)
                    },
                )
            }
            byte => (LexemeKind::Mark(byte), 1),
        };
        start += length;
        Some(Lexeme { start: (start - length) as u32, end: start as u32, kind })
    })
}

/// The tokens that are not blank.
pub fn solid_tokens(text: &[u8]) -> Vec<Lexeme> {
    tokens(text).filter(|token| token.kind != LexemeKind::Blank).collect()
}

pub fn is_wordy(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii()
}

/// Returns the length of the literal that `text` starts with. If it is not closed, the error holds
/// the length of the first line.
fn quoted_length(text: &[u8]) -> Result<usize, usize> {
    let mut at = 1;
    while at < text.len() && text[at] != b'\n' {
        if text[at] == text[0] {
            return Ok(at + 1);
        }
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    Err(at)
}

/// The indexes of each opening bracket and of its partner.
pub fn pairs(tokens: &[Lexeme]) -> impl Iterator<Item = [usize; 2]> {
    let mut open = Vec::new();
    tokens.iter().enumerate().filter_map(move |(index, token)| {
        let opener = match token.kind {
            LexemeKind::Mark(b')') => b'(',
            LexemeKind::Mark(b']') => b'[',
            LexemeKind::Mark(b'}') => b'{',
            _ => {
                open.extend((token.nesting() > 0).then_some(index));
                return None;
            }
        };
        Some([open.pop_if(|&mut last| tokens[last].kind == LexemeKind::Mark(opener))?, index])
    })
}

/// For each token, whether it is a bracket with a partner.
pub fn paired(tokens: &[Lexeme]) -> Vec<bool> {
    let mut paired = vec![false; tokens.len()];
    pairs(tokens).flatten().for_each(|index| paired[index] = true);
    paired
}

/// A way to cut a text into consecutive pieces.
#[derive(Clone, Copy)]
pub enum Unit {
    Line,
    Token,
    /// A byte that is not part of valid UTF-8 counts as a character.
    Character,
    Byte,
}

impl Unit {
    /// Where each piece starts, and then where the last one ends.
    pub fn bounds(self, text: &[u8]) -> Vec<usize> {
        let lengths: Box<dyn Iterator<Item = usize>> = match self {
            Unit::Line => Box::new(text.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::len)),
            Unit::Token => Box::new(tokens(text).map(|token| token.range().len())),
            Unit::Character => Box::new(text.utf8_chunks().flat_map(|chunk| {
                chunk.valid().chars().map(char::len_utf8).chain(chunk.invalid().iter().map(|_| 1))
            })),
            Unit::Byte => Box::new(text.iter().map(|_| 1)),
        };
        let ends = lengths.scan(0, |end, length| {
            *end += length;
            Some(*end)
        });
        std::iter::once(0).chain(ends).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pieces(unit: Unit, text: &[u8]) -> Vec<&[u8]> {
        unit.bounds(text).windows(2).map(|pair| &text[pair[0]..pair[1]]).collect()
    }

    #[test]
    fn a_literal_is_one_token_and_an_open_quote_is_a_mark() {
        let expected: [&[u8]; 7] = [b"f", b"(", br#""a\")""#, b" ", b"'", b"x1", b"\r\n"];
        assert_eq!(pieces(Unit::Token, b"f(\"a\\\")\" 'x1\r\n"), expected);
    }

    #[test]
    fn characters_are_utf8_where_the_text_is() {
        let expected: [&[u8]; 3] = [b"\xc3\xa9", b"\xe9", b"a"];
        assert_eq!(pieces(Unit::Character, b"\xc3\xa9\xe9a"), expected);
    }

    #[test]
    fn stray_brackets_have_no_partner() {
        assert_eq!(paired(&solid_tokens(b") ( ] ) {")), [false, true, false, true, false]);
    }
}
