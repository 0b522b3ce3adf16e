//! Splits C-like text into tokens, and drops its comments.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// An identifier or a keyword.
    Word,
    Literal,
    /// One character, or `::` or `->`.
    Punctuation,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a [u8],
    pub offset: usize,
    /// Counted from 1.
    pub line: u32,
    /// The line on which the preprocessor directive that holds this token starts.
    pub directive: Option<u32>,
}

impl Token<'_> {
    pub fn is(&self, text: &str) -> bool {
        self.text == text.as_bytes()
    }

    pub fn is_word(&self) -> bool {
        self.kind == TokenKind::Word
    }

    pub fn name(&self) -> String {
        String::from_utf8_lossy(self.text).into_owned()
    }

    /// 1 for an opening bracket, -1 for a closing one.
    pub fn nesting(&self) -> i32 {
        match self.text {
            b"(" | b"[" | b"{" => 1,
            b")" | b"]" | b"}" => -1,
            _ => 0,
        }
    }

    pub fn end(&self) -> usize {
        self.offset + self.text.len()
    }
}

pub fn tokens(source: &[u8]) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut offset = if source.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    let (mut line, mut line_start, mut directive) = (1, true, None);
    while offset < source.len() {
        let (kind, length) = scan(&source[offset..]);
        let text = &source[offset..offset + length];
        if text == b"\n" {
            (line_start, directive) = (true, None);
        } else if let Some(kind) = kind {
            if line_start && text == b"#" {
                directive = Some(line);
            }
            line_start = false;
            tokens.push(Token { kind, text, offset, line, directive });
        }
        line += text.iter().filter(|&&byte| byte == b'\n').count() as u32;
        offset += length;
    }
    tokens
}

/// The kind and length of what `text` starts with. Spaces and comments have no kind.
fn scan(text: &[u8]) -> (Option<TokenKind>, usize) {
    let run = |holds: fn(u8) -> bool| text.iter().take_while(|&&byte| holds(byte)).count();
    match text {
        [b'\\', b'\n', ..] => (None, 2),
        [b'\\', b'\r', b'\n', ..] => (None, 3),
        [b'/', b'/', ..] => (None, escaped_until(text, b'\n')),
        [b'/', b'*', rest @ ..] => (None, 2 + length_through(rest, b"*/")),
        [quote @ (b'"' | b'\''), ..] => {
            let length = escaped_until(text, *quote);
            (Some(TokenKind::Literal), length + usize::from(text.get(length) == Some(quote)))
        }
        [b'0'..=b'9', ..] => {
            (Some(TokenKind::Literal), run(|byte| is_word_byte(byte) || b".'".contains(&byte)))
        }
        [first, ..] if is_word_byte(*first) => match text.split_at(run(is_word_byte)) {
            (prefix @ (b"R" | b"LR" | b"uR" | b"UR" | b"u8R"), [b'"', rest @ ..]) => {
                (Some(TokenKind::Literal), prefix.len() + 1 + raw_string_length(rest))
            }
            (word, _) => (Some(TokenKind::Word), word.len()),
        },
        [b':', b':', ..] | [b'-', b'>', ..] => (Some(TokenKind::Punctuation), 2),
        [first, ..] if first.is_ascii_graphic() => (Some(TokenKind::Punctuation), 1),
        _ => (None, 1),
    }
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

/// Finds the first `stop` or newline after the first byte that is not escaped by a backslash.
fn escaped_until(text: &[u8], stop: u8) -> usize {
    let mut position = 1;
    loop {
        position += match text.get(position..).unwrap_or_default() {
            [b'\\', b'\r', b'\n', ..] => 3,
            [b'\\', _, ..] => 2,
            [byte, ..] if *byte != stop && *byte != b'\n' => 1,
            _ => return position,
        };
    }
}

fn length_through(text: &[u8], end: &[u8]) -> usize {
    memchr::memmem::find(text, end).map_or(text.len(), |at| at + end.len())
}

/// `text` follows the opening quote of `R"delimiter( ... )delimiter"`.
fn raw_string_length(text: &[u8]) -> usize {
    let Some(open) = text.iter().take(17).position(|&byte| byte == b'(') else { return 0 };
    length_through(text, &[b")", &text[..open], b"\""].concat())
}
