//! Reads the statements of a method as a flow of calls. One reader serves Java, C and C++, since
//! their grammars differ in little but the names of nodes.

use std::sync::Arc;

use tree_sitter::Node;
use whybroke_syntax::{Parsed, declared_name};

use super::{Flow, SyntaxExpr, WrittenType, child, children, split};

/// The longest call chain that is followed. Each call in `a.f().g()...` contains all the calls
/// before it, so a long chain is costly.
const CHAIN_LIMIT: usize = 100;

pub(super) struct BodyReader<'p> {
    piece: &'p Parsed,
    /// The variables in scope, each with an expression of its type.
    pub locals: Vec<(String, Arc<SyntaxExpr>)>,
    pub type_variables: Vec<WrittenType>,
}

impl<'p> BodyReader<'p> {
    pub(super) fn new(piece: &'p Parsed) -> BodyReader<'p> {
        BodyReader { piece, locals: Vec::new(), type_variables: Vec::new() }
    }

    pub(super) fn flow(&mut self, node: Node) -> Flow {
        let field = |name| node.child_by_field_name(name);
        let scope = self.locals.len();
        let flow = match node.kind() {
            "if_statement" | "ternary_expression" | "conditional_expression" => {
                let test = self.all(field("condition"));
                let ways = ["consequence", "alternative"].map(|it| self.all(field(it)));
                return Flow::All(vec![test, Flow::Either(ways.into())]);
            }
            "binary_expression"
                if field("operator").is_some_and(|it| matches!(it.kind(), "&&" | "||")) =>
            {
                return Flow::All(vec![self.all(field("left")), maybe(self.all(field("right")))]);
            }
            "for_statement"
            | "while_statement"
            | "do_statement"
            | "enhanced_for_statement"
            | "for_range_loop" => {
                let is_repeated = |it: &Node| [field("body"), field("update")].contains(&Some(*it));
                let (repeated, once): (Vec<_>, Vec<_>) =
                    children(node).into_iter().partition(is_repeated);
                let once = self.all(once);
                let items = field("value")
                    .or(field("right"))
                    .map(|it| Arc::new(SyntaxExpr::Element(self.expr(it))));
                self.declare(node, field("name").or(field("declarator")), items);
                let body = self.all(repeated);
                match node.kind() {
                    "do_statement" => Flow::Breakable(Flow::All(vec![body, once]).into()),
                    _ => Flow::All(vec![once, Flow::Breakable(maybe(body).into())]),
                }
            }
            "switch_statement" | "switch_expression" => {
                let (test, cases) =
                    (self.all(field("condition")), field("body").map(children).unwrap_or_default());
                let has_default = cases.iter().any(|it| self.bytes(*it).starts_with(b"default"));
                let mut ways = Vec::from_iter(cases.into_iter().map(|it| self.flow(it)));
                ways.extend((!has_default).then(|| Flow::All(Vec::new())));
                Flow::All(vec![test, Flow::Breakable(Flow::Either(ways).into())])
            }
            "return_statement" | "goto_statement" => {
                Flow::All(vec![self.all(children(node)), Flow::Return])
            }
            "break_statement" | "continue_statement" | "yield_statement" => {
                Flow::All(vec![self.all(children(node)), Flow::Break])
            }
            "throw_statement" => {
                Flow::All(vec![Flow::Aside(self.all(children(node)).into()), Flow::Throw])
            }
            "lambda_expression" | "catch_clause" | "class_body" | "assert_statement"
            | "method_declaration" => {
                let names = field("parameters")
                    .into_iter()
                    .flat_map(|it| children(it).into_iter().chain([it]));
                let untyped = Vec::from_iter(
                    names.filter(|it| it.kind() == "identifier").map(|it| self.text(it)),
                );
                self.locals.extend(untyped.into_iter().map(|it| (it, SyntaxExpr::Unknown.into())));
                Flow::Aside(self.all(children(node)).into())
            }
            "block" | "compound_statement" => self.all(children(node)),
            "method_reference" => Flow::Aside(self.with_call(node).into()),
            "method_invocation"
            | "call_expression"
            | "object_creation_expression"
            | "new_expression"
            | "compound_literal_expression" => self.with_call(node),
            "local_variable_declaration" | "field_declaration" | "declaration" => {
                return self.declaration(node);
            }
            "formal_parameter"
            | "catch_formal_parameter"
            | "resource"
            | "instanceof_expression"
            | "spread_parameter"
            | "parameter_declaration"
            | "optional_parameter_declaration" => {
                let name =
                    field("name").or(field("declarator")).or(child(node, "variable_declarator"));
                let (flow, value) =
                    (self.all(children(node)), field("value").map(|it| self.expr(it)));
                self.declare(node, name, value);
                return flow;
            }
            _ => return self.all(children(node)),
        };
        self.locals.truncate(scope);
        flow
    }

    pub(super) fn all<'t>(&mut self, nodes: impl IntoIterator<Item = Node<'t>>) -> Flow {
        let flows = nodes.into_iter().map(|it| self.flow(it));
        Flow::All(flows.filter(|it| !matches!(it, Flow::All(parts) if parts.is_empty())).collect())
    }

    fn with_call(&mut self, node: Node) -> Flow {
        let line = self.line(node.child_by_field_name("arguments").unwrap_or(node));
        Flow::All(vec![self.all(children(node)), Flow::Call(self.expr(node), line)])
    }

    fn declaration(&mut self, node: Node) -> Flow {
        let mut flows = Vec::new();
        for declarator in node.children_by_field_name("declarator", &mut node.walk()) {
            let value = declarator.child_by_field_name("value");
            flows.push(self.all(value));
            // In C++, declaring an object constructs it.
            let is_object =
                declarator.child_by_field_name("declarator").unwrap_or(declarator).kind()
                    == "identifier";
            let is_copy = value.is_some_and(|it| !it.kind().ends_with("_list"));
            if let Some(own) =
                self.type_in(node).filter(|_| node.kind() == "declaration" && is_object && !is_copy)
            {
                flows.push(Flow::Call(SyntaxExpr::New(own).into(), self.line(declarator)));
            }
            self.declare(node, Some(declarator), value.map(|it| self.expr(it)));
        }
        Flow::All(flows)
    }

    /// Declares a local variable. Its type is written in `holder`, or comes from the initialiser
    /// `value` if the compiler infers it.
    fn declare(&mut self, holder: Node, declarator: Option<Node>, value: Option<Arc<SyntaxExpr>>) {
        let Some((name, written)) =
            declarator.and_then(|it| self.declared(it)).zip(self.type_in(holder))
        else {
            return;
        };
        let own = if written.is_inferred() {
            value.filter(|it| it.length() < CHAIN_LIMIT).unwrap_or(SyntaxExpr::Unknown.into())
        } else {
            SyntaxExpr::Typed(written).into()
        };
        self.locals.push((name, own));
    }

    fn expr(&self, node: Node) -> Arc<SyntaxExpr> {
        self.link(node, 0)
    }

    fn link(&self, node: Node, length: usize) -> Arc<SyntaxExpr> {
        let field = |name| node.child_by_field_name(name);
        let of = |node: Option<Node>| match node.filter(|_| length < CHAIN_LIMIT) {
            Some(node) => self.link(node, length + 1),
            None => SyntaxExpr::Unknown.into(),
        };
        let member = |object: Option<Arc<SyntaxExpr>>, name: Option<Node>| {
            let name =
                name.map(|it| split(&self.type_of(it).name).1.to_owned()).unwrap_or_default();
            Arc::new(
                object.map_or(SyntaxExpr::Name(name.clone()), |it| SyntaxExpr::Member(it, name)),
            )
        };
        let arity = field("arguments").map_or(0, |it| children(it).len());
        let operator = field("operator").map_or("", |it| it.kind());
        Arc::new(match node.kind() {
            "this" => SyntaxExpr::This,
            "super" => SyntaxExpr::Super,
            "identifier" => {
                match self.locals.iter().rfind(|it| it.0.as_bytes() == self.bytes(node)) {
                    Some(local) => return local.1.clone(),
                    None => SyntaxExpr::Name(self.text(node)),
                }
            }
            "qualified_identifier"
            | "template_function"
            | "type_identifier"
            | "scoped_type_identifier"
            | "generic_type" => {
                let name = self.type_of(node).name;
                let mut parts = name.split('.').map(String::from);
                let first = SyntaxExpr::Name(parts.next().unwrap_or_default());
                parts.fold(first, |scope, it| SyntaxExpr::Member(scope.into(), it))
            }
            "field_access" if field("field").is_some_and(|it| it.kind() == "this") => {
                return of(field("object"));
            }
            "field_access" => return member(Some(of(field("object"))), field("field")),
            "field_expression" if operator == "->" => {
                return member(
                    Some(SyntaxExpr::Element(of(field("argument"))).into()),
                    field("field"),
                );
            }
            "field_expression" => return member(Some(of(field("argument"))), field("field")),
            "pointer_expression" if operator == "&" => return of(field("argument")),
            "array_access" | "subscript_expression" | "pointer_expression" => {
                SyntaxExpr::Element(of(field("array").or(field("argument"))))
            }
            "parenthesized_expression" => return of(children(node).first().copied()),
            "ternary_expression" | "conditional_expression" => return of(field("consequence")),
            "assignment_expression" => return of(field("left")),
            "string_literal" | "class_literal" => SyntaxExpr::Typed(WrittenType::default()),
            "cast_expression" | "array_creation_expression" => {
                self.type_in(node).map_or(SyntaxExpr::Unknown, SyntaxExpr::Typed)
            }
            "object_creation_expression" | "new_expression" | "compound_literal_expression" => {
                self.type_in(node).map_or(SyntaxExpr::Unknown, SyntaxExpr::New)
            }
            "method_invocation" => SyntaxExpr::Call(
                member(field("object").map(|it| of(Some(it))), field("name")),
                arity,
            ),
            "method_reference" => match children(node)[..] {
                [class, ..] if child(node, "new").is_some() => SyntaxExpr::New(self.type_of(class)),
                [object, .., name] => {
                    SyntaxExpr::Call(member(Some(of(Some(object))), Some(name)), 0)
                }
                _ => SyntaxExpr::Unknown,
            },
            "call_expression" => {
                let is_template =
                    |it: &Node| matches!(it.kind(), "qualified_identifier" | "template_function");
                let WrittenType { name, arguments, .. } = field("function")
                    .filter(is_template)
                    .map(|it| self.type_of(it))
                    .unwrap_or_default();
                match (split(&name).1, arguments.into_iter().next()) {
                    ("make_unique" | "make_shared", Some(made)) => SyntaxExpr::New(made),
                    (name, Some(target)) if name.ends_with("_cast") => SyntaxExpr::Typed(target),
                    _ => SyntaxExpr::Call(of(field("function")), arity),
                }
            }
            _ => SyntaxExpr::Unknown,
        })
    }

    /// The name in a declarator.
    pub(super) fn declared(&self, declarator: Node) -> Option<String> {
        let name = declarator
            .child_by_field_name("name")
            .filter(|_| declarator.kind() == "variable_declarator");
        Some(self.text(name.or_else(|| Some(declared_name(declarator)?.0))?))
    }

    /// The type that a declaration, a cast or the like names.
    pub(super) fn type_in(&self, node: Node) -> Option<WrittenType> {
        let is_type =
            |it: &Node| it.kind().ends_with("_type") || it.kind().ends_with("type_identifier");
        let own = node
            .child_by_field_name("type")
            .or_else(|| children(node).into_iter().rfind(is_type))?;
        // A struct may be defined on the spot.
        let has_body = own.child_by_field_name("body").is_some();
        Some(self.type_of(if has_body { own.child_by_field_name("name")? } else { own }))
    }

    pub(super) fn type_of(&self, node: Node) -> WrittenType {
        WrittenType::read(self.bytes(node), &self.type_variables)
    }

    pub(super) fn text(&self, node: Node) -> String {
        String::from_utf8_lossy(self.bytes(node)).into_owned()
    }

    pub(super) fn line(&self, node: Node) -> u32 {
        self.piece.first_line + node.start_position().row as u32
    }

    pub(super) fn lines(&self, node: Node) -> (u32, u32) {
        (self.line(node), self.piece.first_line + node.end_position().row as u32)
    }

    fn bytes(&self, node: Node) -> &'p [u8] {
        &self.piece.text[node.byte_range()]
    }
}

fn maybe(flow: Flow) -> Flow {
    Flow::Either(vec![flow, Flow::All(Vec::new())])
}
