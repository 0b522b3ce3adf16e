//! What the tokens of each hunk say, before any parsing.

use std::collections::BTreeSet;
use std::ops::Range;

use rayon::prelude::*;
use whybroke_schemas::changes::{FileChange, Hunk, HunkKind, Side, Sides};
use whybroke_syntax::{Language, Token, TokenKind, tokens};

/// One version of a hunk.
#[derive(Default)]
pub(crate) struct Text {
    /// The names that follow `.` or `->`.
    pub members: BTreeSet<String>,
    /// All other names, and the words of the files that it includes.
    pub words: BTreeSet<String>,
    /// How many braces, parentheses, conditionals and comments it leaves open.
    pub open: [i32; 4],
}

/// Returns the texts of each hunk, and fills in what it uses and whether it is inert.
pub(crate) fn describe(files: &[FileChange], hunks: &mut [Hunk]) -> Vec<Sides<Text>> {
    let describe_file = |hunks: &mut [Hunk]| -> Vec<Sides<Text>> {
        let file = &files[hunks[0].file];
        let source =
            |side: Side| file[side].as_ref().filter(|it| it.is_text()).map(|it| tokens(&it.bytes));
        let code = Sides::from_fn(|side| source(side).unwrap_or_default());
        let lines = Sides::from_fn(|side| file.lines(side));
        let is_code = Language::of(file.path()).is_some();
        let describe_hunk = |hunk: &mut Hunk| {
            let own = Sides::from_fn(|side| within(&code[side], &hunk.lines[side]));
            let texts =
                Sides::from_fn(|side| text(own[side], &lines[side][hunk.span(side)], is_code));
            let same = own.good.iter().map(|it| it.text).eq(own.bad.iter().map(|it| it.text));
            let is_in_literal = |side: Side| continues_token(&code[side], hunk.lines[side].start);
            hunk.inert = is_code
                && same
                && hunk.kind == HunkKind::Lines
                && texts.good.open == texts.bad.open
                && !Side::BOTH.into_iter().any(is_in_literal);
            let names =
                Side::BOTH.iter().flat_map(|&side| texts[side].words.union(&texts[side].members));
            hunk.uses = Vec::from_iter(names.cloned().collect::<BTreeSet<_>>());
            texts
        };
        hunks.iter_mut().map(describe_hunk).collect()
    };
    hunks.par_chunk_by_mut(|a, b| a.file == b.file).flat_map_iter(describe_file).collect()
}

fn within<'a, 'b>(code: &'b [Token<'a>], lines: &Range<u32>) -> &'b [Token<'a>] {
    let index = |line| code.partition_point(|token| token.line <= line);
    &code[index(lines.start)..index(lines.end)]
}

/// Whether a token, such as a raw string, reaches past the end of this line.
fn continues_token(code: &[Token], line: u32) -> bool {
    let last = code[..code.partition_point(|token| token.line <= line)].last();
    last.is_some_and(|it| it.line + it.text.iter().filter(|&&it| it == b'\n').count() as u32 > line)
}

fn text(code: &[Token], lines: &[&[u8]], is_code: bool) -> Text {
    let mut text = Text::default();
    for (index, token) in code.iter().enumerate() {
        let follows = |texts: &[&str]| index > 0 && texts.iter().any(|it| code[index - 1].is(it));
        match (token.kind, token.text) {
            (TokenKind::Word, b"if" | b"ifdef" | b"ifndef") if follows(&["#"]) && is_code => {
                text.open[2] += 1
            }
            (TokenKind::Word, b"endif") if follows(&["#"]) && is_code => text.open[2] -= 1,
            (TokenKind::Word, _) if follows(&[".", "->"]) && is_code => {
                _ = text.members.insert(token.name())
            }
            (TokenKind::Word, _) => _ = text.words.insert(token.name()),
            (TokenKind::Literal, quoted) if follows(&["include"]) || !is_code => {
                let inside = tokens(quoted.get(1..quoted.len() - 1).unwrap_or_default());
                text.words.extend(inside.iter().filter(|it| it.is_word()).map(Token::name));
            }
            (TokenKind::Punctuation, b"{" | b"}") => text.open[0] += token.nesting(),
            (TokenKind::Punctuation, b"(" | b")") => text.open[1] += token.nesting(),
            _ => {}
        }
    }
    if is_code {
        let count = |mark: &[u8]| {
            lines.iter().flat_map(|it| it.windows(2)).filter(|it| *it == mark).count() as i32
        };
        text.open[3] = count(b"/*") - count(b"*/");
    }
    text
}
