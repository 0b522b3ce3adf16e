//! Evaluates the macros that stand for constants.

use rustc_hash::FxHashMap;
use whybroke_syntax::{Code, Span};

use super::headers::Define;
use crate::constants;

/// Bounds the recursion into parentheses and operators.
const NESTING_LIMIT: usize = 64;
/// From the loosest to the tightest.
const OPERATORS: [&[&[u8]]; 6] =
    [&[b"|"], &[b"^"], &[b"&"], &[b"<<", b">>"], &[b"+", b"-"], &[b"*", b"/", b"%"]];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Constant {
    Number(i64),
    /// The address of this global.
    Address(String),
}

impl Constant {
    pub(super) fn number(&self) -> Option<i64> {
        match self {
            Constant::Number(number) => Some(*number),
            Constant::Address(_) => None,
        }
    }
}

pub(super) struct Macros<'m> {
    defines: FxHashMap<&'m str, Vec<&'m Define>>,
    /// Gives the values of enumerators and of `const` variables.
    declared: &'m (dyn Fn(&str) -> Option<i64> + Sync),
    values: FxHashMap<String, Option<Constant>>,
}

impl<'m> Macros<'m> {
    pub(super) fn new(
        all: impl Iterator<Item = &'m Define>,
        declared: &'m (dyn Fn(&str) -> Option<i64> + Sync),
    ) -> Macros<'m> {
        let mut defines: FxHashMap<_, Vec<_>> = FxHashMap::default();
        // glibc defines many an enumerator as itself.
        for define in all.filter(|it| it.name != it.body) {
            defines.entry(&define.name[..]).or_default().push(define);
        }
        Macros { defines, declared, values: FxHashMap::default() }
    }

    pub(super) fn knows(&self, name: &str) -> bool {
        self.defines.contains_key(name) || (self.declared)(name).is_some()
    }

    /// `None` also if the definitions disagree, since any of them may be the one that was compiled.
    pub(super) fn value(&mut self, name: &str) -> Option<Constant> {
        self.expand(name, 0)
    }

    fn expand(&mut self, name: &str, depth: usize) -> Option<Constant> {
        let Some(defines) = self.defines.get(name) else {
            return (self.declared)(name).map(Constant::Number);
        };
        if let Some(known) = self.values.get(name) {
            return known.clone();
        }
        let mut defines = defines.clone();
        if defines.iter().any(|it| !it.is_fallback) {
            defines.retain(|it| !it.is_fallback);
        }
        // This ends a cycle of definitions.
        self.values.insert(name.to_owned(), None);
        let mut values = defines.iter().map(|define| {
            let body = define.body.as_bytes();
            let code = Code::new(body, &whybroke_syntax::tokens(body));
            self.evaluate(&code, 0..code.tokens.len(), depth + 1)
        });
        let value = values.next()?.filter(|first| values.all(|it| it.as_ref() == Some(first)));
        self.values.insert(name.to_owned(), value.clone());
        value
    }

    fn evaluate(&mut self, code: &Code, span: Span, depth: usize) -> Option<Constant> {
        let span = code.without_parentheses(span);
        if span.is_empty() || depth >= NESTING_LIMIT {
            return None;
        }
        let mut number = |span| self.evaluate(code, span, depth + 1)?.number();
        if let Some(at) = binary_operator(code, span.clone()) {
            let (left, right) = (number(span.start..at)?, number(at + 1..span.end)?);
            return apply(code.text(at), left, right).map(Constant::Number);
        }
        let rest = code.after(span.start)..span.end;
        Some(Constant::Number(match &code.tokens[span.clone()] {
            [name] if name.is_word() => return self.expand(&name.name(), depth + 1),
            [literal] => match literal.text {
                [b'\'', character, b'\''] => (*character).into(),
                _ => constants::number(&[*literal])?,
            },
            [sign, name] if sign.is("&") => return Some(Constant::Address(name.name())),
            [sign, ..] if sign.is("-") => number(rest)?.checked_neg()?,
            [sign, ..] if sign.is("~") => !number(rest)?,
            _ if is_cast(code, span.start) => return self.evaluate(code, rest, depth + 1),
            _ => return None,
        }))
    }
}

/// The operator that is applied last.
fn binary_operator(code: &Code, span: Span) -> Option<usize> {
    let follows_operand = |&index: &usize| {
        let before = &code.tokens[index - 1];
        match before.text {
            b")" => !is_cast(code, code.partner(index - 1)),
            _ => before.kind != whybroke_syntax::TokenKind::Punctuation,
        }
    };
    let places = Vec::from_iter(code.outermost(span).skip(1).filter(follows_operand));
    OPERATORS
        .iter()
        .find_map(|level| places.iter().copied().rfind(|&it| level.contains(&code.text(it))))
}

/// Whether the token opens a cast that keeps the low 32 bits of a value.
fn is_cast(code: &Code, open: usize) -> bool {
    let Some(inside) = code.tokens.get(open + 1..code.partner(open)) else { return false };
    let is_narrow = |text: &[u8]| text.ends_with(b"8_t") || text.ends_with(b"16_t");
    inside.iter().all(|it| it.is_word() || it.is("*"))
        && inside.last().is_some_and(|it| {
            matches!(it.text, b"*" | b"int" | b"long" | b"unsigned")
                || it.text.ends_with(b"_t") && !is_narrow(it.text)
        })
}

fn apply(operator: &[u8], left: i64, right: i64) -> Option<i64> {
    match operator {
        b"|" => Some(left | right),
        b"^" => Some(left ^ right),
        b"&" => Some(left & right),
        b"+" => left.checked_add(right),
        b"-" => left.checked_sub(right),
        b"*" => left.checked_mul(right),
        b"<<" => left.checked_shl(right.try_into().ok()?),
        // The rest depend on the width and the sign of the type.
        _ if left < 0 || right < 0 => None,
        b">>" => left.checked_shr(right.try_into().ok()?),
        b"/" => left.checked_div(right),
        _ => left.checked_rem(right),
    }
}

#[cfg(test)]
mod tests {
    use super::super::headers::Directives;
    use super::*;

    #[test]
    fn a_macro_has_a_value_only_if_that_is_certain() {
        let directives = Directives::new(
            "#define A (1 << 2 | B) /* five */\n# define B \\\n 3 - 1 - 1\n\
             #define C ((size_t) -1)\n\
             #ifndef D\n#define D 0\n#endif\n#define D (RED * 2)\n#define END ((node *) &mark)\n\
             #define TWICE 1\n#define TWICE 2\n#define LOOP (LOOP + 1)\n#define CALL(x) 1\n\
             #define MAX (~0U >> 1)\n#define LESS ((count) - 1)\n#define TEST (1 + 1 == 2)",
        );
        let declared = |name: &str| (name == "RED").then_some(4);
        let mut macros = Macros::new(directives.defines.iter(), &declared);
        for (name, value) in [("A", 5), ("B", 1), ("C", -1), ("D", 8)] {
            assert_eq!(macros.value(name), Some(Constant::Number(value)), "{name}");
        }
        assert_eq!(macros.value("END"), Some(Constant::Address("mark".to_owned())));
        for name in ["TWICE", "LOOP", "CALL", "MAX", "LESS", "TEST"] {
            assert_eq!(macros.value(name), None, "{name}");
        }
    }
}
