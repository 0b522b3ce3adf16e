//! Reads the declarations of a C or C++ file.

use tree_sitter::Node;
use whybroke_syntax::declared_name;

use super::body::BodyReader;
use super::{
    CONSTRUCTOR, ClassDecl, Flow, MethodDecl, ParsedFile, SyntaxExpr, WrittenType, child, children,
    join, split,
};

impl BodyReader<'_> {
    pub(super) fn cpp_item(&mut self, node: Node, scope: &str, unit: &mut ParsedFile) {
        let field = |name| node.child_by_field_name(name);
        let name = join(scope, &field("name").map(|it| self.type_of(it).name).unwrap_or_default());
        match node.kind() {
            "namespace_definition" => {
                field("body").into_iter().for_each(|it| self.cpp_item(it, &name, unit))
            }
            "class_specifier" | "struct_specifier" | "union_specifier"
                if field("name").and(field("body")).is_some() =>
            {
                self.cpp_class(node, name, unit);
            }
            "template_declaration" => {
                let outer = self.type_variables.len();
                let names = field("parameters")
                    .into_iter()
                    .flat_map(children)
                    .flat_map(|it| child(it, "type_identifier"));
                let own = Vec::from_iter(names.map(|it| WrittenType {
                    name: self.text(it),
                    arguments: Vec::new(),
                    is_variable: true,
                }));
                self.type_variables.extend(own);
                children(node).into_iter().for_each(|it| self.cpp_item(it, scope, unit));
                self.type_variables.truncate(outer);
            }
            "using_declaration" => {
                let list = if child(node, "namespace").is_some() {
                    &mut unit.wildcards
                } else {
                    &mut unit.imports
                };
                list.extend(children(node).first().map(|it| self.type_of(*it).name));
            }
            "alias_declaration" => unit.aliases.extend(self.type_in(node).map(|it| (name, it))),
            "function_definition" | "declaration" | "field_declaration" | "type_definition" => {
                field("type").into_iter().for_each(|it| self.cpp_item(it, scope, unit));
                for declarator in node.children_by_field_name("declarator", &mut node.walk()) {
                    self.declarator(node, declarator, scope, unit);
                    self.locals.clear();
                }
            }
            _ => children(node).into_iter().for_each(|it| self.cpp_item(it, scope, unit)),
        }
    }

    fn cpp_class(&mut self, node: Node, name: String, unit: &mut ParsedFile) {
        let bases = child(node, "base_class_clause").into_iter().flat_map(children);
        let supers = Vec::from_iter(
            bases.filter(|it| it.kind() != "access_specifier").map(|it| self.type_of(it)),
        );
        let (first, last) = self.lines(node);
        unit.methods.extend(supers.iter().map(|it| {
            let body = Some(Flow::Call(SyntaxExpr::New(it.clone()).into(), first));
            MethodDecl {
                scope: name.clone(),
                name: CONSTRUCTOR.to_owned(),
                lines: (first, first),
                body,
                ..MethodDecl::default()
            }
        }));
        let parameters = self.type_variables.iter().map(|it| it.name.clone()).collect();
        unit.classes.push(ClassDecl {
            name: name.clone(),
            parameters,
            supers,
            is_interface: false,
            lines: first..=last,
        });
        node.child_by_field_name("body").into_iter().for_each(|it| self.cpp_item(it, &name, unit));
    }

    fn declarator(&mut self, node: Node, declarator: Node, scope: &str, unit: &mut ParsedFile) {
        let Some((name, parameters)) = declared_name(declarator) else { return };
        let (name, written) = (self.type_of(name).name, self.type_in(node));
        match parameters {
            _ if node.kind() == "type_definition" => {
                unit.aliases.extend(written.map(|it| (join(scope, &name), it)))
            }
            None => unit.variables.push((join(scope, &name), written.unwrap_or_default())),
            Some(parameters) => {
                self.all([parameters]);
                let (qualifier, name) = split(&name);
                let parts = child(node, "field_initializer_list")
                    .into_iter()
                    .chain(node.child_by_field_name("body"));
                unit.methods.push(MethodDecl {
                    scope: scope.to_owned(),
                    qualifier: qualifier.to_owned(),
                    name: name.to_owned(),
                    arity: children(parameters).len(),
                    returns: written,
                    is_private: child(node, "storage_class_specifier")
                        .is_some_and(|it| self.text(it) == "static"),
                    is_virtual: child(node, "virtual").is_some(),
                    lines: self.lines(node),
                    body: node.child_by_field_name("body").map(|_| self.all(parts)),
                });
            }
        }
    }
}
