//! Gives an expression its type, as far as is needed to tell what a call calls.

use super::index::{Index, Member, NameScope};
use crate::code::{SyntaxExpr, WrittenType, join, split};

/// How many aliases and type arguments may lead to a type.
const ALIAS_LIMIT: usize = 8;
/// The methods of standard containers that return an element.
const TAKERS: &[&str] = &[
    "get",
    "next",
    "previous",
    "remove",
    "peek",
    "poll",
    "pop",
    "take",
    "first",
    "last",
    "getFirst",
    "getLast",
    "removeFirst",
    "removeLast",
    "getValue",
    "getOrDefault",
    "computeIfAbsent",
    "orElse",
    "orElseThrow",
    "at",
    "front",
    "back",
    "top",
    "value",
    "lock",
];
/// The methods of standard containers that return a view of the container.
const VIEWS: &[&str] = &["iterator", "listIterator", "values", "subList", "begin", "find"];
/// javac compiles calls of these methods as calls on `Object`, unless a class overrides them.
const OF_OBJECT: &[&str] =
    &["toString", "equals", "hashCode", "getClass", "wait", "notify", "notifyAll"];

#[derive(Clone)]
enum Denotation {
    /// A class of the project, with its type arguments.
    Class(usize, Vec<Denotation>),
    /// A type from outside the project.
    Foreign(Vec<Denotation>),
    /// A package or a namespace, or some name from outside.
    Path(String),
    Unknown,
}

pub(super) enum Callee<'e> {
    /// A method call: the class that it names, the member if the project defines it, and whether an
    /// override may be called in its place.
    Method(usize, Option<usize>, bool),
    Function(usize),
    /// A name that is no function of the project, but may be a macro.
    Other(&'e str),
    Foreign,
    Unresolved,
}

impl<'u> Index<'u> {
    pub(super) fn callee<'e>(&self, call: &'e SyntaxExpr, scope: NameScope<'u>) -> Callee<'e> {
        self.call(call, scope).0
    }

    /// Resolves a call to its callee and to the type of its result.
    fn call<'e>(&self, call: &'e SyntaxExpr, scope: NameScope<'u>) -> (Callee<'e>, Denotation) {
        let (target, arity) = match call {
            SyntaxExpr::Call(target, arity) => (&**target, *arity),
            SyntaxExpr::New(_) => return self.construction(self.meaning(call, scope)),
            _ => return (Callee::Foreign, Denotation::Unknown),
        };
        match target {
            SyntaxExpr::Member(object, name) => {
                let is_exact = match **object {
                    SyntaxExpr::Super => true,
                    SyntaxExpr::Name(ref class) => {
                        !scope.unit.is_java && self.class(class, scope).is_some()
                    }
                    _ => false,
                };
                match self.meaning(object, scope) {
                    Denotation::Class(class, arguments) => {
                        self.invocation(class, &arguments, name, arity, is_exact)
                    }
                    Denotation::Foreign(arguments) => {
                        (Callee::Foreign, library_result(name, arguments))
                    }
                    Denotation::Path(path) if !scope.unit.is_java => {
                        self.free_call(&join(&path, name), name, scope)
                    }
                    Denotation::Unknown
                        if self.by_name.contains_key(&name[..]) || !scope.unit.is_java =>
                    {
                        (Callee::Unresolved, Denotation::Unknown)
                    }
                    _ => (Callee::Foreign, Denotation::Unknown),
                }
            }
            SyntaxExpr::Name(name) => {
                let imported = scope
                    .unit
                    .imports
                    .iter()
                    .filter(|it| split(it).1 == name)
                    .map(|it| split(it).0);
                let scopes = scope
                    .outward()
                    .chain(imported)
                    .chain(scope.unit.wildcards.iter().map(|it| &it[..]));
                match scopes
                    .filter_map(|it| self.number(it))
                    .find(|&it| self.method(it, name, arity).is_some())
                {
                    Some(class) => self.invocation(class, &[], name, arity, false),
                    None if scope.unit.is_java => (Callee::Foreign, Denotation::Unknown),
                    None => self.free_call(name, name, scope),
                }
            }
            _ => (Callee::Unresolved, Denotation::Unknown),
        }
    }

    fn construction<'e>(&self, made: Denotation) -> (Callee<'e>, Denotation) {
        match made {
            Denotation::Class(class, _) if !self.classes[class].0.is_interface => {
                (Callee::Method(class, None, false), made)
            }
            _ => (Callee::Foreign, made),
        }
    }

    fn invocation<'e>(
        &self,
        class: usize,
        arguments: &[Denotation],
        name: &str,
        arity: usize,
        is_exact: bool,
    ) -> (Callee<'e>, Denotation) {
        let is_java = self.classes[class].1.unit.is_java;
        let Some(found) = self.method(class, name, arity) else {
            return match name {
                "values" | "valueOf" if is_java => {
                    (Callee::Method(class, None, false), Denotation::Class(class, Vec::new()))
                }
                _ if is_java && !OF_OBJECT.contains(&name) => {
                    (Callee::Method(class, None, false), library_result(name, arguments.to_vec()))
                }
                _ if self.inherited(class, name, |it| self.variables.get(it)).is_some() => {
                    (Callee::Unresolved, Denotation::Unknown)
                }
                _ => (Callee::Foreign, Denotation::Unknown),
            };
        };
        let Member { method, scope, class: owner } = self.members[found];
        let owner = owner.unwrap_or(class);
        let result =
            method.returns.as_ref().map(|it| self.seen_from(class, arguments, owner, it, scope));
        let is_virtual =
            !is_exact && self.methods(class, name).any(|it| self.members[it].method.is_virtual);
        // As in bytecode, a Java call is attributed to the receiver's type, from which another edge
        // leads to the superclass.
        (
            Callee::Method(if is_java { class } else { owner }, Some(found), is_virtual),
            result.unwrap_or(Denotation::Unknown),
        )
    }

    /// Resolves a call of a free function. Among several definitions it picks the one in this file,
    /// or else the one in the nearest folder.
    fn free_call<'e>(
        &self,
        path: &str,
        name: &'e str,
        scope: NameScope<'u>,
    ) -> (Callee<'e>, Denotation) {
        let named = self.by_owner.get(&(None, name)).into_iter().flatten().copied();
        let is_visible = |&it: &usize| {
            let Member { method, scope: own, .. } = self.members[it];
            let is_shared =
                !method.is_private || std::ptr::eq(own.unit, scope.unit) || own.unit.is_header();
            let namespace = join(own.name, &method.qualifier);
            let is_in_scope = path != name
                || scope.outward().any(|it| it == namespace)
                || self.is_used(&namespace, name, scope);
            method.body.is_some()
                && is_in_scope
                && is_shared
                && format!(".{namespace}")
                    .ends_with(format!(".{}", split(path).0).trim_end_matches('.'))
        };
        let nearness = |&it: &usize| {
            let own = self.members[it].scope;
            let folders = own
                .unit
                .path
                .split('/')
                .zip(scope.unit.path.split('/'))
                .take_while(|it| it.0 == it.1);
            (scope.outward().any(|it| it == own.name), folders.count())
        };
        let visible = Vec::from_iter(named.filter(is_visible));
        let Some(best) = visible.iter().copied().max_by_key(nearness) else {
            return match self.class(path, scope) {
                Some(class) => self.construction(Denotation::Class(class, Vec::new())),
                None if self.look_up(path, scope, |it| self.variables.get(it)).is_some() => {
                    (Callee::Unresolved, Denotation::Unknown)
                }
                // Only the types of the arguments can tell whether it is one of another namespace.
                None if path == name
                    && self.by_owner.get(&(None, name)).is_some_and(|all| {
                        all.iter().any(|&it| !self.members[it].scope.name.is_empty())
                    }) =>
                {
                    (Callee::Unresolved, Denotation::Unknown)
                }
                None => (Callee::Other(name), Denotation::Unknown),
            };
        };
        let Member { method, scope: own, .. } = self.members[best];
        let is_rival = |it: &usize| {
            nearness(it) == nearness(&best) && !std::ptr::eq(self.members[*it].scope.unit, own.unit)
        };
        let result =
            method.returns.as_ref().map_or(Denotation::Unknown, |it| self.resolve(it, own, &[], 0));
        (
            if visible.iter().any(is_rival) { Callee::Unresolved } else { Callee::Function(best) },
            result,
        )
    }

    fn meaning(&self, expr: &SyntaxExpr, scope: NameScope<'u>) -> Denotation {
        let own = || scope.outward().find_map(|it| self.number(it));
        let plain = |class| Denotation::Class(class, Vec::new());
        let path = |path: String| self.class(&path, scope).map_or(Denotation::Path(path), plain);
        match expr {
            SyntaxExpr::This => own().map_or(Denotation::Unknown, plain),
            SyntaxExpr::Super => {
                let first = own().and_then(|it| self.classes[it].0.supers.first());
                match first.map(|it| self.resolve(it, scope, &[], 0)) {
                    Some(found @ Denotation::Class(class, _))
                        if !self.classes[class].0.is_interface =>
                    {
                        found
                    }
                    _ => Denotation::Foreign(Vec::new()),
                }
            }
            SyntaxExpr::Name(name) => {
                match self.look_up(name, scope, |it| self.variables.get(it)) {
                    Some(variable) => own().map_or_else(
                        || self.resolve(variable.0, variable.1, &[], 0),
                        |it| self.field(it, &[], variable),
                    ),
                    None => path(name.clone()),
                }
            }
            SyntaxExpr::Typed(written) | SyntaxExpr::New(written) => {
                self.resolve(written, scope, &[], 0)
            }
            SyntaxExpr::Member(object, name) => match self.meaning(object, scope) {
                Denotation::Class(class, arguments) => {
                    match self.inherited(class, name, |it| self.variables.get(it)) {
                        Some(variable) => self.field(class, &arguments, variable),
                        // An element of a map is already modelled as its value, so `.second`
                        // changes nothing.
                        None if name == "second" => Denotation::Class(class, arguments),
                        None => self
                            .inherited(class, name, |it| self.number(it))
                            .map_or(Denotation::Unknown, plain),
                    }
                }
                Denotation::Path(outer) => match self.variables.get(&join(&outer, name)[..]) {
                    Some(variable) => self.resolve(variable.0, variable.1, &[], 0),
                    None => path(join(&outer, name)),
                },
                Denotation::Foreign(mut arguments) if name == "second" => {
                    arguments.pop().unwrap_or(Denotation::Unknown)
                }
                _ => Denotation::Unknown,
            },
            SyntaxExpr::Element(whole) => match self.meaning(whole, scope) {
                Denotation::Foreign(mut arguments) if !arguments.is_empty() => {
                    arguments.swap_remove(arguments.len() - 1)
                }
                Denotation::Path(_) => Denotation::Unknown,
                same => same,
            },
            SyntaxExpr::Call(..) => self.call(expr, scope).1,
            SyntaxExpr::Unknown => Denotation::Unknown,
        }
    }

    fn field(
        &self,
        class: usize,
        arguments: &[Denotation],
        &(written, scope): &(&WrittenType, NameScope<'u>),
    ) -> Denotation {
        self.seen_from(class, arguments, self.number(scope.name).unwrap_or(class), written, scope)
    }

    /// Resolves a type that is written in the class `owner`, as it appears on an object of the
    /// subclass `class` with these type arguments.
    fn seen_from(
        &self,
        class: usize,
        arguments: &[Denotation],
        owner: usize,
        written: &WrittenType,
        scope: NameScope<'u>,
    ) -> Denotation {
        let (own, own_scope) = self.classes[class];
        let bindings = Vec::from_iter(own.parameters.iter().zip(arguments));
        let leads_on = |&(it, _): &(usize, &WrittenType)| {
            self.ancestors[it].contains(&owner)
                && self.ancestors[it].len() < self.ancestors[class].len()
        };
        match self.supers(class).find(leads_on).filter(|_| class != owner) {
            Some((above, spelled)) => {
                let arguments = Vec::from_iter(
                    spelled.arguments.iter().map(|it| self.resolve(it, own_scope, &bindings, 0)),
                );
                self.seen_from(above, &arguments, owner, written, scope)
            }
            None => self.resolve(written, scope, &bindings, 0),
        }
    }

    fn resolve(
        &self,
        written: &WrittenType,
        scope: NameScope<'u>,
        bindings: &[(&String, &Denotation)],
        aliases: usize,
    ) -> Denotation {
        let mut arguments = Vec::from_iter(
            written.arguments.iter().map(|it| self.resolve(it, scope, bindings, aliases + 1)),
        );
        if written.is_variable {
            let bound = bindings
                .iter()
                .find(|it| *it.0 == written.name && !matches!(it.1, Denotation::Unknown));
            return bound.map(|it| it.1.clone()).or(arguments.pop()).unwrap_or(Denotation::Unknown);
        }
        let alias = || {
            self.look_up(&written.name, scope, |it| self.aliases.get(it))
                .filter(|_| aliases < ALIAS_LIMIT)
        };
        match self.class(&written.name, scope) {
            Some(class) => Denotation::Class(class, arguments),
            None => alias().map_or(Denotation::Foreign(arguments), |it| {
                self.resolve(it.0, it.1, bindings, aliases + 1)
            }),
        }
    }
}

/// Guesses the result type of a library method from its name, since the library's source is not
/// read.
fn library_result(method: &str, mut arguments: Vec<Denotation>) -> Denotation {
    match method {
        _ if arguments.is_empty() => Denotation::Unknown,
        "getKey" => arguments.swap_remove(0),
        "keySet" => Denotation::Foreign(vec![arguments.swap_remove(0)]),
        "entrySet" => Denotation::Foreign(vec![Denotation::Foreign(arguments)]),
        _ if VIEWS.contains(&method) => Denotation::Foreign(arguments),
        _ if TAKERS.contains(&method) => arguments.swap_remove(arguments.len() - 1),
        _ => Denotation::Unknown,
    }
}
