//! Guesses the tree of any text from its brackets, indentation and separators.
//!
//! Each gap between two tokens gets a tightness. A node is a run of tokens that are bound more
//! tightly to each other than to their neighbours.

use crate::tokens::{Lexeme, LexemeKind, paired, solid_tokens};
use crate::tree::{NodeRole, SyntaxTree};

/// A line that starts with one of these belongs to the statement above it.
const CONTINUATIONS: &[&str] =
    &["{", "</", "end", "else", "elseif", "elif", "until", "fi", "done", "esac", "except"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Tightness {
    brackets: u32,
    indent: u32,
    gap: TokenGap,
}

/// The kinds of gap between two tokens, from the one that binds most loosely to the one that binds
/// most tightly.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum TokenGap {
    InsideBracket,
    Paragraph,
    Line,
    AroundBlock,
    Semicolon,
    Comma,
    Space,
    Touching,
}

/// A node that has more tokens to come.
struct Open {
    tightness: Tightness,
    start: usize,
    first: usize,
}

pub fn outline(text: &[u8]) -> SyntaxTree {
    let tokens = solid_tokens(text);
    let mut gaps = gaps(text, &tokens);
    let mut tree = SyntaxTree::default();
    let mut open: Vec<Open> = Vec::new();
    for token in &tokens {
        let after = gaps.next();
        let (mut range, mut first) = (token.range(), tree.len());
        let mut kind = u16::MAX;
        loop {
            let before = open.last().map(|node| node.tightness);
            let role = match (kind, token.kind) {
                (u16::MAX, LexemeKind::Mark(_)) => NodeRole::Punctuation,
                _ if before == after && after.is_some_and(encloses) => NodeRole::Liftable,
                _ => NodeRole::Removable,
            };
            tree.push(range.clone(), first, kind, role);
            let Some(node) = open.pop_if(|node| Some(node.tightness) > after) else { break };
            (range.start, first, kind) = (node.start, node.first, node.tightness.gap as u16);
        }
        if after > open.last().map(|node| node.tightness) {
            open.extend(after.map(|tightness| Open { tightness, start: range.start, first }));
        }
    }
    tree
}

fn encloses(tightness: Tightness) -> bool {
    matches!(tightness.gap, TokenGap::InsideBracket | TokenGap::AroundBlock)
}

/// The tightness between each token and the next.
fn gaps(text: &[u8], tokens: &[Lexeme]) -> impl Iterator<Item = Tightness> {
    let paired = paired(tokens);
    let (mut brackets, mut indent) = (0u32, 0);
    tokens.windows(2).enumerate().map(move |(index, pair)| {
        let nesting = |side: usize| if paired[index + side] { pair[side].nesting() } else { 0 };
        brackets = brackets.saturating_add_signed(nesting(0));
        let blank = &text[pair[0].range().end..pair[1].range().start];
        let newline = blank.iter().rposition(|&byte| byte == b'\n');
        let above = indent;
        indent = newline.map_or(indent, |at| (blank.len() - at - 1) as u32);
        let (indent, gap) = match (newline, pair[0].kind) {
            _ if nesting(0) > 0 || nesting(1) < 0 => (0, TokenGap::InsideBracket),
            (Some(_), _) if indent > above => (above, TokenGap::AroundBlock),
            (Some(_), _) if continues(text, pair[1]) => (indent, TokenGap::AroundBlock),
            (Some(_), LexemeKind::Mark(b';' | b'}')) => (indent, TokenGap::Paragraph),
            (Some(at), _) if blank[..at].contains(&b'\n') => (indent, TokenGap::Paragraph),
            (Some(_), _) => (indent, TokenGap::Line),
            (None, LexemeKind::Mark(b';')) => (u32::MAX, TokenGap::Semicolon),
            (None, LexemeKind::Mark(b',')) => (u32::MAX, TokenGap::Comma),
            _ if pair[1].kind == LexemeKind::Mark(b',') => (u32::MAX, TokenGap::Comma),
            _ => (u32::MAX, if blank.is_empty() { TokenGap::Touching } else { TokenGap::Space }),
        };
        Tightness { brackets, indent, gap }
    })
}

fn continues(text: &[u8], token: Lexeme) -> bool {
    let rest = &text[token.range().start..];
    CONTINUATIONS.iter().any(|word| {
        let start = rest.get(..word.len().max(token.range().len()));
        start.is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn top_level(text: &str) -> Vec<&str> {
        let tree = outline(text.as_bytes());
        tree.children(tree.root().unwrap()).iter().map(|&node| &text[tree.range(node)]).collect()
    }

    #[test]
    fn an_indented_block_belongs_to_its_statement() {
        assert_eq!(top_level("if a then\n  b\n  c\nend\nd"), ["if a then\n  b\n  c\nend", "d"]);
        assert_eq!(top_level("if a then\n  b\n  c\nend"), ["if a then", "b\n  c", "end"]);
    }

    #[test]
    fn a_semicolon_parts_more_than_a_line_break() {
        assert_eq!(top_level("select a\nfrom t;\nvacuum;"), ["select a\nfrom t;", "vacuum;"]);
    }

    #[test]
    fn brackets_hold_their_contents_together() {
        assert_eq!(top_level("f(a,\nb), c"), ["f(a,\nb)", "c"]);
    }
}
