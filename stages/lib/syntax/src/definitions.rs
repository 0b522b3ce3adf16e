//! Finds the definitions in code with tree-sitter.

use rayon::prelude::*;
use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use crate::{Definition, DefinitionKind, Language, Token, directives, masking, parameters};

/// The longest scope prefix that is kept. Every name repeats its scopes, so deep nesting would
/// otherwise take quadratic memory.
const PREFIX_LIMIT: usize = 1024;

pub(crate) fn parse(source: &[u8], tokens: &[Token], language: Language) -> Vec<Definition> {
    let read = |tokens: &[Token], _, tree: Tree| Piece { tokens }.definitions(tree.root_node());
    map_pieces(source, tokens, language, read).into_iter().flatten().collect()
}

/// `read` gets the tokens of each piece, the text that was parsed, and its tree.
pub(crate) fn map_pieces<T: Send>(
    source: &[u8],
    tokens: &[Token],
    language: Language,
    read: impl Fn(&[Token], Vec<u8>, Tree) -> T + Sync,
) -> Vec<T> {
    let code = directives::code(tokens);
    let is_cpp =
        |token: &Token| ["::", "class", "namespace", "template"].iter().any(|w| token.is(w));
    let grammar = match language {
        Language::Cpp => tree_sitter_cpp::LANGUAGE,
        Language::Either if code.iter().any(is_cpp) => tree_sitter_cpp::LANGUAGE,
        Language::C | Language::Either => tree_sitter_c::LANGUAGE,
    };
    let new_parser = || {
        let mut parser = Parser::new();
        parser.set_language(&grammar.into()).expect("the grammars match the library's version");
        parser
    };
    let parse_piece = |parser: &mut Parser, tokens| {
        let text = masking::text(source, tokens);
        parse_bounded(parser, &text).map(|tree| read(tokens, text, tree))
    };
    masking::pieces(source, &code)
        .into_par_iter()
        .map_init(new_parser, parse_piece)
        .flatten()
        .collect()
}

/// Recovery from errors can take quadratic time, so a parse gets about one step for each byte.
pub fn parse_bounded(parser: &mut Parser, text: &[u8]) -> Option<Tree> {
    let mut steps = 0..text.len() + 1000;
    let mut give_up = |_: &ParseState| steps.next().is_none();
    let options = ParseOptions::new().progress_callback(&mut give_up);
    parser.reset();
    parser.parse_with_options(&mut |at, _| text.get(at..).unwrap_or(&[]), None, Some(options))
}

#[derive(Clone, Default)]
struct EnclosingScope {
    /// The enclosing namespaces and classes, each followed by `::`.
    prefix: std::rc::Rc<str>,
    in_class: bool,
    in_function: bool,
}

struct Piece<'a> {
    tokens: &'a [Token<'a>],
}

impl Piece<'_> {
    /// Walks with a stack of its own, since generated code nests deeply.
    fn definitions(&self, root: Node) -> Vec<Definition> {
        let mut found = Vec::new();
        let mut stack = vec![(root, EnclosingScope::default())];
        while let Some((node, mut scope)) = stack.pop() {
            let name = node.child_by_field_name("name");
            match node.kind() {
                "function_definition" if !scope.in_function => {
                    if let Some(function) = self.function(node, &scope) {
                        found.push(function);
                        scope.in_function = true;
                    }
                }
                "declaration" | "field_declaration" | "type_definition" | "for_range_loop" => {
                    found.extend(self.declared(node, &scope));
                }
                "parameter_declaration" | "optional_parameter_declaration" if scope.in_function => {
                    found.extend(self.declared(node, &scope));
                }
                "labeled_statement" => {
                    let label = node.child_by_field_name("label");
                    found.extend(
                        label.and_then(|l| self.define(DefinitionKind::Local, l, l, &scope)),
                    );
                }
                "enumerator" => found.extend(self.enumerator(node, &scope)),
                "alias_declaration" => {
                    found.extend(
                        name.and_then(|n| self.define(DefinitionKind::Type, n, node, &scope)),
                    );
                }
                "namespace_definition" => self.enter(&mut scope, name),
                "class_specifier" | "struct_specifier" | "union_specifier" | "enum_specifier"
                    if node.child_by_field_name("body").is_some() =>
                {
                    found.extend(
                        name.and_then(|n| self.define(DefinitionKind::Type, n, node, &scope)),
                    );
                    self.enter(&mut scope, name);
                    scope.in_class = true;
                }
                _ => {}
            }
            stack.extend(node.named_children(&mut node.walk()).map(|child| (child, scope.clone())));
        }
        found
    }

    fn enter(&self, scope: &mut EnclosingScope, name: Option<Node>) {
        if let Some(name) = name.filter(|_| scope.prefix.len() < PREFIX_LIMIT) {
            scope.prefix = format!("{}{}::", scope.prefix, self.spelling(name)).into();
        }
    }

    fn function(&self, node: Node, scope: &EnclosingScope) -> Option<Definition> {
        let (name, list) = declared_name(node.child_by_field_name("declarator")?)?;
        let mut function = self.define(DefinitionKind::Function, name, node, scope)?;
        function.parameters = Some(self.parameters(list?));
        let all = self.tokens_of(node);
        function
            .note_names(&all[all.partition_point(|t| t.offset < self.offset(name.end_byte()))..]);
        Some(function)
    }

    fn declared(&self, node: Node, scope: &EnclosingScope) -> Vec<Definition> {
        let define = |declarator| {
            let (name, list) = declared_name(declarator)?;
            let kind = match node.kind() {
                _ if scope.in_function => DefinitionKind::Local,
                "type_definition" => DefinitionKind::Type,
                _ if list.is_some() => DefinitionKind::Prototype,
                "field_declaration" => DefinitionKind::Field,
                _ => DefinitionKind::Global,
            };
            let mut definition = self.define(kind, name, node, scope)?;
            if kind == DefinitionKind::Prototype {
                definition.parameters = list.map(|list| self.parameters(list));
            }
            Some(definition)
        };
        node.children_by_field_name("declarator", &mut node.walk()).filter_map(define).collect()
    }

    /// An enumerator without an explicit value depends on the enumerators above it.
    fn enumerator(&self, node: Node, scope: &EnclosingScope) -> Option<Definition> {
        let name = node.child_by_field_name("name")?;
        let mut definition = self.define(DefinitionKind::Enumerator, name, node, scope)?;
        if node.child_by_field_name("value").is_none() {
            definition.lines = self.line(node.parent()?.start_position())..=definition.line;
        }
        Some(definition)
    }

    fn define(
        &self,
        kind: DefinitionKind,
        name: Node,
        whole: Node,
        scope: &EnclosingScope,
    ) -> Option<Definition> {
        let spelling = self.spelling(name);
        let last = spelling.rsplit("::").next().filter(|last| !last.is_empty())?.to_owned();
        let lines = self.line(whole.start_position())..=self.line(whole.end_position());
        let mut definition = Definition::new(kind, last, self.line(name.end_position()), lines);
        definition.qualified = format!("{}{spelling}", scope.prefix);
        let is_static = self.tokens_of(whole).iter().take(3).any(|token| token.is("static"));
        definition.private = is_static && !scope.in_class;
        Some(definition)
    }

    /// A name without its template arguments.
    fn spelling(&self, name: Node) -> String {
        let mut text = String::new();
        let (mut depth, mut in_operator) = (0, false);
        for token in self.tokens_of(name) {
            if in_operator && token.is("(") && !text.ends_with("operator") {
                break;
            }
            depth += i32::from(token.is("<") && !in_operator);
            if depth == 0 {
                if in_operator && token.is_word() {
                    text.push(' ');
                }
                text.push_str(&token.name());
            }
            depth -= i32::from(token.is(">") && depth > 0);
            in_operator |= token.is("operator");
        }
        text
    }

    fn parameters(&self, list: Node) -> Vec<String> {
        match self.tokens_of(list) {
            [_, inside @ .., _] => parameters(inside),
            _ => Vec::new(),
        }
    }

    fn tokens_of(&self, node: Node) -> &[Token<'_>] {
        let index = |byte| self.tokens.partition_point(|token| token.offset < self.offset(byte));
        &self.tokens[index(node.start_byte())..index(node.end_byte())]
    }

    fn offset(&self, byte: usize) -> usize {
        self.tokens[0].offset + byte
    }

    fn line(&self, position: tree_sitter::Point) -> u32 {
        self.tokens[0].line + position.row as u32
    }
}

/// The name that a declarator declares, and its parameter list if that makes it a function.
pub fn declared_name(mut node: Node) -> Option<(Node, Option<Node>)> {
    let mut list = None;
    while node.kind().ends_with("_declarator") {
        match node.kind() {
            "function_declarator" => list = node.child_by_field_name("parameters"),
            "pointer_declarator" | "reference_declarator" => list = None,
            _ => {}
        }
        node = node.child_by_field_name("declarator").or_else(|| node.named_child(0))?;
    }
    // A conversion operator holds its own parameter list.
    let mut last = node;
    while last.kind() == "qualified_identifier" {
        last = last.child_by_field_name("name")?;
    }
    if last.kind() == "operator_cast" {
        list = last.child_by_field_name("declarator")?.child_by_field_name("parameters");
    }
    Some((node, list))
}
