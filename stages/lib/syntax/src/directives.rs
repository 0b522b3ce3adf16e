//! Handles the preprocessor's directives: finds macros, and decides which branches of conditionals
//! to read.

use crate::{Definition, DefinitionKind, Token, parameters};

pub(crate) fn macros(tokens: &[Token]) -> Vec<Definition> {
    let directives = tokens.chunk_by(|a, b| a.directive == b.directive);
    directives.filter(|tokens| tokens[0].directive.is_some()).filter_map(definition).collect()
}

fn definition(directive: &[Token]) -> Option<Definition> {
    let [hash, keyword, name, rest @ ..] = directive else { return None };
    if !keyword.is("define") {
        return None;
    }
    let lines = hash.line..=rest.last().unwrap_or(name).line;
    let mut definition = Definition::new(DefinitionKind::Macro, name.name(), name.line, lines);
    let mut body = rest;
    if rest.first().is_some_and(|open| open.is("(") && open.offset == name.end()) {
        let close = rest.iter().position(|token| token.is(")"))?;
        definition.parameters = Some(parameters(&rest[1..close]));
        body = &rest[close + 1..];
    }
    definition.note_names(body);
    for parameter in definition.parameters.iter().flatten() {
        definition.uses.remove(parameter);
        definition.calls.remove(parameter);
    }
    Some(definition)
}

/// A line such as `DEFINE_FLAG(verbose, false)` in the first column declares its first argument.
pub(crate) fn declared_by_macros(source: &[u8], tokens: &[Token]) -> Vec<Definition> {
    let declaration = |line: &[Token]| {
        let [call, open, name, after, ..] = line else { return None };
        let starts_line = call.offset == 0 || source[call.offset - 1] == b'\n';
        let is_macro = call.is_word() && !call.text.iter().any(u8::is_ascii_lowercase);
        let is_alone = name.is_word() && (after.is(",") || after.is(")"));
        let ends = line.last().is_some_and(|it| it.is(")") || it.is(";"));
        (starts_line && is_macro && open.is("(") && is_alone && ends).then(|| Definition {
            private: true,
            ..Definition::new(DefinitionKind::Global, name.name(), name.line, name.line..=name.line)
        })
    };
    tokens.chunk_by(|a, b| a.line == b.line).filter_map(declaration).collect()
}

struct Conditional {
    depth_before: i32,
    /// Whether the code around it is read.
    reachable: bool,
}

/// Returns the tokens outside directives. All branches of a conditional are kept, since any may be
/// the one that is compiled. The exception is a branch that leaves its brackets unbalanced: the
/// later branches would repeat the bracket, so they are dropped.
pub(crate) fn code<'a>(tokens: &[Token<'a>]) -> Vec<Token<'a>> {
    let mut code = Vec::with_capacity(tokens.len());
    let mut open: Vec<Conditional> = Vec::new();
    let (mut depth, mut reading) = (0, true);
    for chunk in tokens.chunk_by(|a, b| a.directive == b.directive) {
        if chunk[0].directive.is_none() {
            if reading {
                depth += chunk.iter().map(Token::nesting).sum::<i32>();
                code.extend(chunk);
            }
            continue;
        }
        match chunk.get(1).map_or(&b""[..], |keyword| keyword.text) {
            b"if" | b"ifdef" | b"ifndef" => {
                open.push(Conditional { depth_before: depth, reachable: reading });
                reading &= !matches!(chunk, [_, _, condition] if condition.is("0"));
            }
            b"else" | b"elif" | b"elifdef" | b"elifndef" => {
                reading = open.last().is_none_or(|it| it.reachable && it.depth_before == depth);
            }
            b"endif" => reading = open.pop().is_none_or(|it| it.reachable),
            _ => {}
        }
    }
    code
}
