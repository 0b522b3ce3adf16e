//! Reads the declarations of a Java file. A local or anonymous class is part of its method.

use tree_sitter::{Node, Parser};
use whybroke_syntax::Parsed;

use super::body::BodyReader;
use super::{
    CONSTRUCTOR, ClassDecl, Flow, MethodDecl, ParsedFile, SyntaxExpr, WrittenType, child, children,
    join,
};

pub(super) fn parse(source: &[u8]) -> Option<Parsed> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_java::LANGUAGE.into()).ok()?;
    let text = encoding_rs::UTF_8.decode(source).0.as_bytes().to_vec();
    Some(Parsed { first_line: 1, tree: whybroke_syntax::parse_bounded(&mut parser, &text)?, text })
}

impl BodyReader<'_> {
    pub(super) fn java_file(&mut self, root: Node, unit: &mut ParsedFile) {
        let mut package = String::new();
        for node in children(root) {
            let name = child(node, "scoped_identifier").or(child(node, "identifier"));
            let name = name.map(|it| self.type_of(it).name).unwrap_or_default();
            match node.kind() {
                "package_declaration" => package = name,
                "import_declaration" if child(node, "asterisk").is_some() => {
                    unit.wildcards.push(name)
                }
                "import_declaration" => unit.imports.push(name),
                _ => self.member(node, &package, unit),
            }
        }
    }

    fn member(&mut self, node: Node, scope: &str, unit: &mut ParsedFile) {
        let field = |name| node.child_by_field_name(name);
        let name = field("name").map(|it| self.text(it)).unwrap_or_default();
        let outer_variables = self.type_variables.len();
        let parameters = Vec::from_iter(
            field("type_parameters")
                .into_iter()
                .flat_map(children)
                .flat_map(|it| self.variable(it)),
        );
        let constructor = MethodDecl {
            scope: scope.to_owned(),
            name: CONSTRUCTOR.to_owned(),
            lines: self.lines(node),
            ..MethodDecl::default()
        };
        match node.kind() {
            "class_declaration"
            | "interface_declaration"
            | "enum_declaration"
            | "record_declaration"
            | "annotation_type_declaration" => {
                self.class(node, join(scope, &name), parameters, unit);
            }
            "ERROR" | "enum_body_declarations" => {
                children(node).into_iter().for_each(|it| self.member(it, scope, unit))
            }
            "method_declaration" | "constructor_declaration" => {
                let has = |modifier| {
                    child(node, "modifiers").and_then(|it| child(it, modifier)).is_some()
                };
                self.all(field("parameters"));
                let (arity, body) = (self.locals.len(), field("body").map(|it| self.flow(it)));
                unit.methods.push(match self.type_in(node) {
                    None => MethodDecl { arity, body, ..constructor },
                    returns => {
                        let (is_private, is_virtual) =
                            (has("private"), !has("private") && !has("static"));
                        MethodDecl {
                            name,
                            arity,
                            returns,
                            is_private,
                            is_virtual,
                            body,
                            ..constructor
                        }
                    }
                });
            }
            _ => {
                let names = Vec::from_iter(
                    node.children_by_field_name("declarator", &mut node.walk())
                        .flat_map(|it| self.declared(it)),
                );
                unit.variables.extend(
                    names.iter().flat_map(|it| Some((join(scope, it), self.type_in(node)?))),
                );
                if node.kind() == "enum_constant" {
                    unit.variables.push((
                        join(scope, &name),
                        WrittenType { name: scope.to_owned(), ..WrittenType::default() },
                    ));
                }
                unit.methods.push(MethodDecl { body: Some(self.flow(node)), ..constructor });
            }
        }
        self.locals.clear();
        self.type_variables.truncate(outer_variables);
    }

    fn class(&mut self, node: Node, name: String, parameters: Vec<String>, unit: &mut ParsedFile) {
        let field = |name| node.child_by_field_name(name);
        let method = || MethodDecl {
            scope: name.clone(),
            lines: (self.line(node), self.line(node)),
            ..MethodDecl::default()
        };
        let mut supers = Vec::from_iter(field("superclass").map(|it| self.type_of(it)));
        // Every constructor calls a constructor of its superclass, even if the source does not say
        // so.
        unit.methods.extend(supers.iter().map(|it| {
            let body = Some(Flow::Call(SyntaxExpr::New(it.clone()).into(), self.line(node)));
            MethodDecl { name: CONSTRUCTOR.to_owned(), body, ..method() }
        }));
        let lists = field("interfaces")
            .or(child(node, "extends_interfaces"))
            .into_iter()
            .flat_map(children);
        supers.extend(lists.flat_map(children).map(|it| self.type_of(it)));
        for component in field("parameters").into_iter().flat_map(children) {
            let own =
                component.child_by_field_name("name").map(|it| self.text(it)).unwrap_or_default();
            unit.variables.extend(self.type_in(component).map(|it| (join(&name, &own), it)));
            unit.methods.push(MethodDecl {
                name: own,
                returns: self.type_in(component),
                ..method()
            });
        }
        let ((first, last), is_interface) =
            (self.lines(node), node.kind() == "interface_declaration");
        unit.classes.push(ClassDecl {
            name: name.clone(),
            parameters,
            supers,
            is_interface,
            lines: first..=last,
        });
        field("body").into_iter().flat_map(children).for_each(|it| self.member(it, &name, unit));
    }

    /// Brings a type parameter into scope, and returns its name.
    fn variable(&mut self, parameter: Node) -> Option<String> {
        let name = self.text(child(parameter, "type_identifier")?);
        let bound = child(parameter, "type_bound")
            .and_then(|it| it.named_child(0))
            .map(|it| WrittenType { name: self.type_of(it).name, ..WrittenType::default() });
        self.type_variables.push(WrittenType {
            name: name.clone(),
            arguments: Vec::from_iter(bound),
            is_variable: true,
        });
        Some(name)
    }
}
