//! Outlines of C and C++ source files: what each defines, where, and in terms of which names.
//!
//! Start from [`Outline::parse`]. Files are read as they are, without their includes and in any
//! encoding that extends ASCII. Code that does not parse gives a partial outline, never an error.

mod code;
mod conditions;
mod definitions;
mod directives;
mod lexer;
mod masking;
mod statements;
mod subjects;
mod uses;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::Path;

pub use code::{Code, Span};
pub use conditions::{Arms, Condition, Conditions, Operand, Successor};
pub use definitions::{declared_name, parse_bounded};
pub use lexer::{Token, TokenKind, tokens};
pub use subjects::Subject;
pub use uses::{Use, UsedValue};

/// A larger source file is not worth parsing, for any purpose.
pub const SOURCE_SIZE_LIMIT: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cpp,
    /// A header or other included text, whose language must be told from its content.
    Either,
}

/// What the compiler does with a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileRole {
    TranslationUnit,
    /// A translation unit that needs no preprocessor.
    Preprocessed,
    Included,
}

/// Tells a C or C++ file by its extension.
pub fn classify(path: impl AsRef<Path>) -> Option<(Language, FileRole)> {
    Some(match path.as_ref().extension()?.to_str()? {
        "c" => (Language::C, FileRole::TranslationUnit),
        "i" => (Language::C, FileRole::Preprocessed),
        "cc" | "cpp" | "cxx" | "c++" | "C" => (Language::Cpp, FileRole::TranslationUnit),
        "ii" => (Language::Cpp, FileRole::Preprocessed),
        "hh" | "hpp" | "hxx" | "h++" | "ipp" | "tpp" | "tcc" => (Language::Cpp, FileRole::Included),
        "h" | "inc" | "inl" | "def" => (Language::Either, FileRole::Included),
        _ => return None,
    })
}

impl Language {
    /// The language of a source file. Preprocessed files give `None`, since nobody edits them.
    pub fn of(path: impl AsRef<Path>) -> Option<Language> {
        let (language, role) = classify(path)?;
        (role != FileRole::Preprocessed).then_some(language)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// Ordered by first line.
    pub definitions: Vec<Definition>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    pub kind: DefinitionKind,
    /// The name as other code writes it.
    pub name: String,
    /// The name with its namespaces and classes.
    pub qualified: String,
    /// The line of the name. Lines count from 1.
    pub line: u32,
    /// The lines on which a change would alter the definition's meaning.
    pub lines: RangeInclusive<u32>,
    /// The parameters of a function or macro, each as its tokens with spaces between.
    pub parameters: Option<Vec<String>>,
    /// Whether it is declared `static` outside any class.
    pub private: bool,
    /// The names in the text of a function or macro.
    pub uses: BTreeSet<String>,
    /// Those of `uses` that stand before an argument list.
    pub calls: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DefinitionKind {
    Function,
    Prototype,
    Macro,
    Type,
    Enumerator,
    Field,
    Global,
    /// A variable, parameter or label of a function.
    Local,
}

/// A stretch of code with its directives and comments blanked, and its syntax.
pub struct Parsed {
    pub first_line: u32,
    pub text: Vec<u8>,
    pub tree: tree_sitter::Tree,
}

/// The code of a file in pieces, and its macros.
pub fn parse(source: &[u8], language: Language) -> (Vec<Parsed>, Vec<Definition>) {
    let tokens = tokens(source);
    let keep = |own: &[Token], text, tree| Parsed { first_line: own[0].line, text, tree };
    (definitions::map_pieces(source, &tokens, language, keep), directives::macros(&tokens))
}

impl Outline {
    pub fn parse(source: &[u8], language: Language) -> Outline {
        let tokens = tokens(source);
        let mut definitions = definitions::parse(source, &tokens, language);
        definitions.extend(directives::macros(&tokens));
        definitions.extend(directives::declared_by_macros(source, &tokens));
        definitions.sort_by_key(|definition| *definition.lines.start());
        Outline { definitions }
    }

    pub fn of_kind(&self, kind: DefinitionKind) -> impl Iterator<Item = &Definition> {
        self.definitions.iter().filter(move |definition| definition.kind == kind)
    }
}

impl Definition {
    fn new(kind: DefinitionKind, name: String, line: u32, lines: RangeInclusive<u32>) -> Self {
        let (uses, calls) = Default::default();
        let qualified = name.clone();
        Definition {
            kind,
            name,
            qualified,
            line,
            lines,
            parameters: None,
            private: false,
            uses,
            calls,
        }
    }

    fn note_names(&mut self, body: &[Token]) {
        for (index, token) in body.iter().enumerate().filter(|(_, token)| token.is_word()) {
            self.uses.insert(token.name());
            if body.get(index + 1).is_some_and(|next| next.is("(") || next.is("<")) {
                self.calls.insert(token.name());
            }
        }
    }
}

/// Splits the tokens between a pair of parentheses at their outermost commas.
fn parameters(inside: &[Token]) -> Vec<String> {
    let mut depth = 0;
    let outer_comma = |token: &Token| {
        depth += token.nesting() + i32::from(token.is("<")) - i32::from(token.is(">"));
        depth == 0 && token.is(",")
    };
    let text = |part: &[Token]| part.iter().map(Token::name).collect::<Vec<_>>().join(" ");
    inside.split(outer_comma).map(text).filter(|text| !matches!(&text[..], "" | "void")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(source: &str, language: Language, kind: DefinitionKind) -> Vec<String> {
        let outline = Outline::parse(source.as_bytes(), language);
        outline.of_kind(kind).map(|it| it.qualified.clone()).collect()
    }

    #[test]
    fn comments_and_raw_strings_hide_their_contents() {
        let tokens = tokens(b"a /* b */ R\"x(c)\" d)x\" // e\\\nf\ng");
        let words = tokens.iter().filter(|it| it.is_word()).map(|it| (it.name(), it.line));
        assert_eq!(Vec::from_iter(words), [("a".to_owned(), 1), ("g".to_owned(), 3)]);
    }

    #[test]
    fn a_method_is_qualified_by_its_namespace_and_class() {
        let source = "namespace n { struct S { int f() { return 1; } }; }";
        assert_eq!(names(source, Language::Cpp, DefinitionKind::Function), ["n::S::f"]);
    }

    #[test]
    fn a_brace_that_both_branches_of_a_conditional_open_counts_once() {
        let source =
            "#if A\nint f(int a) {\n#else\nint f(void) {\n#endif\nreturn 1;\n}\nint g() {}\n";
        assert_eq!(names(source, Language::C, DefinitionKind::Function), ["f", "g"]);
    }
}
