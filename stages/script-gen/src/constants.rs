//! The integer constants that the sources declare with a plain number.

use rustc_hash::FxHashMap;
use whybroke_syntax::Token;

/// `None` for a name that is declared with two values.
pub(crate) struct Constants<'s>(FxHashMap<&'s [u8], Option<i64>>);

impl<'s> Constants<'s> {
    pub(crate) fn new<'t>(files: impl Iterator<Item = &'t [Token<'s>]>) -> Constants<'s>
    where
        's: 't,
    {
        let mut all = FxHashMap::default();
        let mut declare = |name: &Token<'s>, value: Option<i64>| {
            let known = all.entry(name.text).or_insert(value);
            *known = known.filter(|_| *known == value);
        };
        for chunk in files.flat_map(|it| it.chunk_by(|a, b| a.directive == b.directive)) {
            if let [_, define, name, body @ ..] = chunk
                && define.directive.is_some()
                && define.is("define")
            {
                declare(name, number(body));
            }
            let is_constant = |it: &Token| matches!(it.text, b"const" | b"constexpr" | b"enum");
            for statement in chunk.split(|it| it.is(";")).filter(|it| it.iter().any(is_constant)) {
                let is_enum = statement.iter().any(|it| it.is("enum"));
                for declarator in statement.split(|it| matches!(it.text, b"," | b"}")) {
                    if let Some(sign @ 1..) = declarator.iter().position(|it| it.is("="))
                        && let value @ Some(_) = number(&declarator[sign + 1..])
                        && (is_enum
                            || declarator
                                .iter()
                                .rev()
                                .take_while(|it| !it.is("{"))
                                .any(is_constant))
                    {
                        declare(&declarator[sign - 1], value);
                    }
                }
            }
        }
        Constants(all)
    }

    pub(crate) fn get(&self, name: &str) -> Option<i64> {
        *self.0.get(name.as_bytes())?
    }
}

pub(crate) fn number(tokens: &[Token]) -> Option<i64> {
    let bare = match tokens {
        [open, inner @ .., close] if open.is("(") && close.is(")") => inner,
        _ => tokens,
    };
    let (sign, literal) = match bare {
        [minus, literal] if minus.is("-") => (-1, literal),
        [literal] => (1, literal),
        _ => return None,
    };
    let text = literal.name().to_ascii_lowercase();
    let digits = text.trim_end_matches(['u', 'l']);
    let radix = if digits.starts_with('0') { 8 } else { 10 };
    let (digits, radix) = digits.strip_prefix("0x").map_or((digits, radix), |it| (it, 16));
    Some(sign * i64::from_str_radix(digits, radix).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn macros_constants_and_enumerators_have_their_values() {
        let tokens = whybroke_syntax::tokens(
            b"#define A 600 /* feet */\n#define B (-0x10UL)\n#define SUM 1 + 2\n#define TWICE 1\n\
              #define TWICE 2\nstatic const int C = 010; enum { D = 4, E };\n#define DIGIT '7'\n\
              int f(const char *s) { int count = 0; }",
        );
        let constants = Constants::new([&tokens[..]].into_iter());
        let values = ["A", "B", "C", "D"].map(|it| constants.get(it));
        assert_eq!(values, [600, -16, 8, 4].map(Some));
        assert_eq!(["SUM", "TWICE", "count", "DIGIT"].map(|it| constants.get(it)), [None; 4]);
    }
}
