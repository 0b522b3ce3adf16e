//! The languages whose syntax is known.

use std::cell::Cell;
use std::path::Path;

use tree_sitter::{Language, ParseOptions, ParseState, Parser};

use crate::markup::markup;
use crate::tree::{NodeRole, SyntaxTree};

/// A larger text is not parsed. It is first reduced by its outline, which takes far less time and
/// memory.
const LARGEST_TEXT: usize = 1 << 20;

/// Recovery from errors can take quadratic time. It is bounded in the parser's own steps, of
/// about 100 operations, since a clock would make the result differ from run to run.
const RECOVERY_STEPS: usize = 200;

/// Lexing can take quadratic time too, as when each of many unclosed comments is read to the end of
/// the text. So the parser gets the text in chunks, and may ask for each about this many times.
const REREADS: usize = 16;
const CHUNK: usize = 256;

/// Deeper XML is not parsed, because its grammar copies the list of open tags at each token.
const DEEPEST_MARKUP: usize = 64;

pub struct Grammar(Language);

impl Grammar {
    pub fn of(file_name: &str) -> Option<Grammar> {
        let extension = Path::new(file_name).extension()?.to_str()?;
        let language = match extension {
            "java" => tree_sitter_java::LANGUAGE,
            "json" => tree_sitter_json::LANGUAGE,
            "rs" => tree_sitter_rust::LANGUAGE,
            "lua" => tree_sitter_lua::LANGUAGE,
            "i" => tree_sitter_c::LANGUAGE,
            "ii" => tree_sitter_cpp::LANGUAGE,
            "xml" | "xhtml" | "xsd" | "xsl" | "xslt" | "svg" => tree_sitter_xml::LANGUAGE_XML,
            _ => match whybroke_syntax::classify(file_name)?.0 {
                whybroke_syntax::Language::C => tree_sitter_c::LANGUAGE,
                _ => tree_sitter_cpp::LANGUAGE,
            },
        };
        Some(Grammar(language.into()))
    }

    pub fn accepts(&self, text: &[u8]) -> bool {
        self.parse(text, 0).is_some_and(|syntax| !syntax.root_node().has_error())
    }

    pub fn tree(&self, text: &[u8]) -> Option<SyntaxTree> {
        if self.is_markup() && !self.accepts(text) {
            return Some(markup(text).tree);
        }
        let syntax = self.parse(text, RECOVERY_STEPS)?;
        let mut cursor = syntax.walk();
        let mut tree = SyntaxTree::default();
        let mut firsts = vec![0];
        loop {
            while cursor.goto_first_child() {
                firsts.push(tree.len());
            }
            loop {
                let node = cursor.node();
                let role = if node.is_named() { NodeRole::Liftable } else { NodeRole::Punctuation };
                tree.push(node.byte_range(), firsts.pop()?, node.kind_id(), role);
                if cursor.goto_next_sibling() {
                    firsts.push(tree.len());
                    break;
                }
                if !cursor.goto_parent() {
                    return Some(tree);
                }
            }
        }
    }

    pub fn is_c_family(&self) -> bool {
        [tree_sitter_c::LANGUAGE, tree_sitter_cpp::LANGUAGE].map(Language::from).contains(&self.0)
    }

    fn is_markup(&self) -> bool {
        self.0 == tree_sitter_xml::LANGUAGE_XML.into()
    }

    fn parse(&self, text: &[u8], recovery_steps: usize) -> Option<tree_sitter::Tree> {
        if text.len() > LARGEST_TEXT || (self.is_markup() && markup(text).depth > DEEPEST_MARKUP) {
            return None;
        }
        // The parser reads only UTF-8. Other bytes become letters, so that Latin-1 is not taken for
        // a syntax error.
        let ascii: Vec<u8> = text.iter().map(|&b| if b.is_ascii() { b } else { b'x' }).collect();
        let text = if str::from_utf8(text).is_ok() { text } else { &ascii };
        let mut parser = Parser::new();
        parser.set_language(&self.0).ok()?;
        let reads_left = Cell::new(REREADS * (text.len() / CHUNK + CHUNK));
        let mut read = |at: usize, _| {
            reads_left.update(|left| left.saturating_sub(1));
            let rest = text.get(at..).filter(|_| reads_left.get() > 0).unwrap_or(&[]);
            &rest[..rest.len().min(CHUNK)]
        };
        let mut steps = 0;
        let mut give_up = |state: &ParseState| {
            steps += usize::from(state.has_error());
            steps > recovery_steps || reads_left.get() == 0
        };
        let options = ParseOptions::new().progress_callback(&mut give_up);
        parser.parse_with_options(&mut read, None, Some(options)).filter(|_| reads_left.get() > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_may_lie_across_two_chunks() {
        let text = format!("<a>{}</a>", "€".repeat(CHUNK));
        assert!(Grammar::of("a.xml").unwrap().accepts(text.as_bytes()));
    }

    #[test]
    fn a_parse_that_rereads_the_text_is_given_up() {
        assert!(Grammar::of("a.c").unwrap().tree("/* ".repeat(100_000).as_bytes()).is_none());
    }

    #[test]
    fn each_grammar_tells_good_text_from_bad() {
        for (name, text) in [
            ("a.c", &b"int f(void) { return '\xe9'; }"[..]),
            ("a.cpp", b"template <class T> struct S { T t; };"),
            ("A.java", b"class A { int f() { return 1; } }"),
            ("a.json", b"\xef\xbb\xbf{\"a\": [1]}"),
            ("a.lua", b"if a then\r\n  b()\r\nend"),
            ("a.xml", b"<a><b/></a>"),
        ] {
            let grammar = Grammar::of(name).unwrap();
            assert!(grammar.accepts(text), "{name}");
            assert!(!grammar.accepts(&text[..text.len() - 2]), "{name}");
        }
    }
}
