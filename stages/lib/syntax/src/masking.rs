//! Prepares code for a parser that cannot expand macros.

use crate::Token;

/// Cuts the code after each function that ends in the first column. The pieces parse in parallel,
/// and an error in one cannot swallow the next.
pub(crate) fn pieces<'a, 'b>(source: &[u8], code: &'b [Token<'a>]) -> Vec<&'b [Token<'a>]> {
    let mut depth = 0;
    let same_piece = |token: &Token, next: &Token| {
        depth = (depth + token.nesting()).max(0);
        let ends_function = token.is("}") && source[..token.offset].ends_with(b"\n");
        !(depth == 0 && ends_function && next.line > token.line && !next.is("catch"))
    };
    code.chunk_by(same_piece).collect()
}

/// Rebuilds the text of a piece with each token at its original offset. Comments, directives and
/// decorating macros become spaces.
pub(crate) fn text(source: &[u8], piece: &[Token]) -> Vec<u8> {
    let start = piece[0].offset;
    let original = &source[start..piece[piece.len() - 1].end()];
    let mut text: Vec<u8> = original.iter().map(|&b| if b == b'\n' { b } else { b' ' }).collect();
    let mut previous: Option<&Token> = None;
    for (index, token) in piece.iter().enumerate() {
        if !is_decoration(previous, &piece[index..]) {
            text[token.offset - start..token.end() - start].copy_from_slice(token.text);
            previous = Some(token);
        }
    }
    text
}

/// Whether `rest` starts with a macro such as `EXPORT` or `NOEXCEPT`, where no name could stand.
fn is_decoration(previous: Option<&Token>, rest: &[Token]) -> bool {
    let [word, next, after, ..] = rest else { return false };
    if !word.is_word() || word.text.len() < 3 || word.text.iter().any(u8::is_ascii_lowercase) {
        return false;
    }
    let one_of = |token: &Token, texts: &[&str]| texts.iter().any(|text| token.is(text));
    if previous.is_some_and(|token| one_of(token, &["class", "struct"])) {
        return next.is_word() && one_of(after, &["{", ":", "final"]);
    }
    let after_parameters = previous.is_some_and(|token| one_of(token, &[")", "const"]));
    let before_type = next.is_word() && (after.is_word() || one_of(after, &["*", "&", "::", "<"]));
    let after_type = previous.is_some_and(|token| token.is("*") || is_basic_type(token));
    let wraps_name = matches!(rest, [_, open, _, close, list, ..] if open.is("(") && close.is(")") && list.is("("));
    (after_parameters && next.is("{"))
        || (before_type && !next.is("const"))
        || (after_type && next.is_word())
        || (wraps_name && (after_type || previous.is_some_and(Token::is_word)))
        || next.is("}") && previous.is_some_and(|token| one_of(token, &["}", ";"]))
}

fn is_basic_type(token: &Token) -> bool {
    ["void", "int", "char", "long", "short", "double", "float", "bool"].iter().any(|t| token.is(t))
}
