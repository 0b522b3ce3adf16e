//! What the network needs of a source file, in one form for Java, C and C++.
//!
//! Qualified names are joined with dots in all three.

mod body;
mod cpp;
mod java;
mod types;

use std::ops::RangeInclusive;
use std::sync::Arc;

use tree_sitter::Node;
use whybroke_syntax::{Definition, Language};

use self::body::BodyReader;
pub(crate) use self::types::WrittenType;

/// The name of a constructor, and of the code that initialises fields.
pub(crate) const CONSTRUCTOR: &str = "new";
/// Syntax that nests deeper is left out, since its readers recurse.
const DEPTH_LIMIT: u32 = 4000;

#[derive(Default)]
pub(crate) struct ParsedFile {
    pub path: String,
    pub is_java: bool,
    /// The names that are imported one by one.
    pub imports: Vec<String>,
    /// The scopes that are imported whole.
    pub wildcards: Vec<String>,
    pub classes: Vec<ClassDecl>,
    pub methods: Vec<MethodDecl>,
    /// The fields and globals, each by its qualified name.
    pub variables: Vec<(String, WrittenType)>,
    /// The type aliases, each by its qualified name.
    pub aliases: Vec<(String, WrittenType)>,
    pub macros: Vec<Definition>,
    /// The first line that could not be read.
    pub error: Option<u32>,
}

pub(crate) struct ClassDecl {
    pub name: String,
    pub parameters: Vec<String>,
    pub supers: Vec<WrittenType>,
    pub is_interface: bool,
    pub lines: RangeInclusive<u32>,
}

/// A method or a free function.
#[derive(Default)]
pub(crate) struct MethodDecl {
    /// The package, namespace or class in which the method is written.
    pub scope: String,
    /// What qualifies its name there, as `A` does in `A::f`.
    pub qualifier: String,
    pub name: String,
    pub arity: usize,
    pub returns: Option<WrittenType>,
    /// Whether only its own class or file can call it.
    pub is_private: bool,
    pub is_virtual: bool,
    pub lines: (u32, u32),
    pub body: Option<Flow>,
}

pub(crate) enum Flow {
    /// A call, and the line that it is on.
    Call(Arc<SyntaxExpr>, u32),
    All(Vec<Flow>),
    Either(Vec<Flow>),
    /// A statement that a `break` leaves.
    Breakable(Box<Flow>),
    /// Code that is off the usual paths: a lambda, or a handler.
    Aside(Box<Flow>),
    Break,
    Return,
    Throw,
}

pub(crate) enum SyntaxExpr {
    This,
    Super,
    /// A name that is not a local variable.
    Name(String),
    Typed(WrittenType),
    Member(Arc<SyntaxExpr>, String),
    /// What an array, a pointer or a container holds.
    Element(Arc<SyntaxExpr>),
    /// A call of a name or a member, with its number of arguments.
    Call(Arc<SyntaxExpr>, usize),
    New(WrittenType),
    Unknown,
}

impl SyntaxExpr {
    fn length(&self) -> usize {
        match self {
            SyntaxExpr::Member(inner, _)
            | SyntaxExpr::Element(inner)
            | SyntaxExpr::Call(inner, _) => 1 + inner.length(),
            _ => 0,
        }
    }
}

impl ParsedFile {
    pub(crate) fn is_header(&self) -> bool {
        ![".java", ".c", ".cc", ".cpp", ".cxx", ".c++", ".C"]
            .iter()
            .any(|it| self.path.ends_with(it))
    }

    pub(crate) fn is_source(path: &str) -> bool {
        path.ends_with(".java") || Language::of(path).is_some()
    }

    pub(crate) fn read(path: &str, source: &[u8]) -> ParsedFile {
        let mut unit = ParsedFile { path: path.to_owned(), ..ParsedFile::default() };
        let pieces = match Language::of(path) {
            Some(language) => {
                let (pieces, macros) = whybroke_syntax::parse(source, language);
                unit.macros = macros;
                pieces
            }
            None => {
                unit.is_java = true;
                Vec::from_iter(java::parse(source))
            }
        };
        unit.error = (unit.is_java && pieces.is_empty()).then_some(1);
        for piece in &pieces {
            let (root, mut reader) = (piece.tree.root_node(), BodyReader::new(piece));
            let flaw = first_flaw(root);
            unit.error = unit.error.or(flaw.map(|it| reader.line(it.0)));
            match flaw {
                Some((_, true)) => {}
                _ if unit.is_java => reader.java_file(root, &mut unit),
                _ => reader.cpp_item(root, "", &mut unit),
            }
        }
        unit
    }
}

/// Finds the first node that cannot be read, and says whether the reason is that it nests too
/// deeply.
fn first_flaw(root: Node) -> Option<(Node, bool)> {
    let (mut pending, mut first) = (vec![(root, 0)], None);
    while let Some((node, depth)) = pending.pop() {
        if depth > DEPTH_LIMIT {
            return Some((node, true));
        }
        if node.is_error() || node.is_missing() {
            first = Some((node, false));
        }
        pending.extend(node.children(&mut node.walk()).map(|it| (it, depth + 1)));
    }
    first
}

pub(crate) fn join(scope: &str, name: &str) -> String {
    if scope.is_empty() || name.is_empty() {
        format!("{scope}{name}")
    } else {
        format!("{scope}.{name}")
    }
}

/// Splits a qualified name into its scope and its last part.
pub(crate) fn split(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or(("", name))
}

fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).filter(|it| !it.is_extra() || it.is_error()).collect()
}

fn child<'t>(node: Node<'t>, kind: &str) -> Option<Node<'t>> {
    node.children(&mut node.walk()).find(|it| it.kind() == kind)
}
