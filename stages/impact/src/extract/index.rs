//! Finds the classes, methods and variables of a project by name.

use std::collections::HashMap;

use crate::code::{ClassDecl, MethodDecl, ParsedFile, WrittenType, join, split};

/// The place in which a name is written, which decides what the name means.
#[derive(Clone, Copy)]
pub(super) struct NameScope<'u> {
    pub unit: &'u ParsedFile,
    pub name: &'u str,
}

pub(super) struct Member<'u> {
    pub method: &'u MethodDecl,
    pub scope: NameScope<'u>,
    /// The enclosing class, or `None` in a free function.
    pub class: Option<usize>,
}

#[derive(Default)]
pub(super) struct Index<'u> {
    pub classes: Vec<(&'u ClassDecl, NameScope<'u>)>,
    /// For each class: itself, and then all that it inherits from.
    pub ancestors: Vec<Vec<usize>>,
    pub members: Vec<Member<'u>>,
    /// Indexes into `members`, by the method's name.
    pub by_name: HashMap<&'u str, Vec<usize>>,
    /// The same indexes, by class and name. A free function has no class.
    pub by_owner: HashMap<(Option<usize>, &'u str), Vec<usize>>,
    pub variables: HashMap<&'u str, (&'u WrittenType, NameScope<'u>)>,
    pub aliases: HashMap<&'u str, (&'u WrittenType, NameScope<'u>)>,
    headers_with_using: Vec<&'u ParsedFile>,
    numbers: HashMap<&'u str, usize>,
    by_last_part: HashMap<&'u str, Vec<usize>>,
}

impl<'u> NameScope<'u> {
    /// This scope's name, and then those around it.
    pub(super) fn outward(self) -> impl Iterator<Item = &'u str> {
        std::iter::successors(Some(self.name), |it| (!it.is_empty()).then(|| split(it).0))
    }
}

impl<'u> Index<'u> {
    pub(super) fn new(units: &'u [ParsedFile]) -> Index<'u> {
        let has_using =
            |it: &&ParsedFile| it.is_header() && it.wildcards.len() + it.imports.len() > 0;
        let mut index = Index {
            headers_with_using: units.iter().filter(has_using).collect(),
            ..Index::default()
        };
        for unit in units {
            for class in &unit.classes {
                if !index.numbers.contains_key(&class.name[..]) {
                    index.numbers.insert(&class.name, index.classes.len());
                    index
                        .by_last_part
                        .entry(split(&class.name).1)
                        .or_default()
                        .push(index.classes.len());
                    index.classes.push((class, NameScope { unit, name: &class.name }));
                }
            }
            let entry = |(name, own): &'u (String, WrittenType)| {
                (&name[..], (own, NameScope { unit, name: split(name).0 }))
            };
            index.variables.extend(unit.variables.iter().map(entry));
            index.aliases.extend(unit.aliases.iter().map(entry));
        }
        // A superclass may itself be an inherited member, which the second round finds.
        index.ancestors = (0..index.classes.len()).map(|it| vec![it]).collect();
        for _ in 0..2 {
            let supers = Vec::from_iter(
                (0..index.classes.len()).map(|it| Vec::from_iter(index.supers(it).map(|it| it.0))),
            );
            index.ancestors = (0..supers.len()).map(|it| closure(it, &supers)).collect();
        }
        for (unit, method) in
            units.iter().flat_map(|unit| unit.methods.iter().map(move |it| (unit, it)))
        {
            let scope = NameScope { unit, name: &method.scope };
            let class = match &method.qualifier[..] {
                "" => index.number(&method.scope),
                qualifier => index.class(qualifier, scope),
            };
            let name = class.map_or(scope.name, |it| &index.classes[it].0.name);
            index.by_name.entry(&method.name).or_default().push(index.members.len());
            index.by_owner.entry((class, &method.name)).or_default().push(index.members.len());
            index.members.push(Member { method, scope: NameScope { unit, name }, class });
        }
        index
    }

    pub(super) fn number(&self, qualified: &str) -> Option<usize> {
        self.numbers.get(qualified).copied()
    }

    /// The superclasses of a class that the project itself defines.
    pub(super) fn supers(&self, class: usize) -> impl Iterator<Item = (usize, &'u WrittenType)> {
        let (own, scope) = self.classes[class];
        let outside = NameScope { name: split(scope.name).0, ..scope };
        own.supers.iter().filter_map(move |it| Some((self.class(&it.name, outside)?, it)))
    }

    /// Finds the class that `name` means in `scope`.
    pub(super) fn class(&self, name: &str, scope: NameScope) -> Option<usize> {
        let found = self.look_up(name, scope, |it| self.number(it));
        let nested = || {
            let (outer, last) = name.rsplit_once('.')?;
            self.inherited(self.class(outer, scope)?, last, |it| self.number(it))
        };
        // Includes are not followed, so a `using` in any header counts for a name that only one class has.
        let used = || match self.by_last_part.get(name).map(|it| &it[..]) {
            Some(&[only]) if !scope.unit.is_java => Some(only)
                .filter(|&it| self.is_used(split(&self.classes[it].0.name).0, name, scope)),
            _ => None,
        };
        found.or_else(nested).or_else(used)
    }

    /// Whether a `using` in this file, or in any header, makes the names in `namespace` visible, or this one.
    pub(super) fn is_used(&self, namespace: &str, name: &str, scope: NameScope) -> bool {
        let names = |it: &str| namespace == it || namespace.ends_with(&format!(".{it}"));
        [scope.unit].into_iter().chain(self.headers_with_using.iter().copied()).any(|unit| {
            unit.wildcards.iter().any(|it| names(it))
                || unit.imports.iter().map(|it| split(it)).any(|it| it.1 == name && names(it.0))
        })
    }

    /// Gives `find` each qualified name that a name may mean, the nearest first.
    pub(super) fn look_up<T>(
        &self,
        name: &str,
        scope: NameScope,
        find: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let first = name.split('.').next()?;
        let import = scope.unit.imports.iter().find(|it| split(it).1 == first);
        let within = |outer: &str| match self.number(outer) {
            Some(class) => self.inherited(class, name, &find),
            None => find(&join(outer, name)),
        };
        if let found @ Some(_) =
            scope.outward().take_while(|it| self.number(it).is_some()).find_map(within)
        {
            return found;
        }
        if let Some(import) = import.filter(|_| scope.unit.is_java) {
            return within(split(import).0);
        }
        // Unlike a namespace, a package does not see into the one above it.
        let outer = scope
            .outward()
            .skip_while(|it| self.number(it).is_some())
            .take(if scope.unit.is_java { 1 } else { usize::MAX });
        outer
            .chain(import.map(|it| split(it).0))
            .chain(scope.unit.wildcards.iter().map(|it| &it[..]))
            .chain([""])
            .find_map(within)
    }

    pub(super) fn inherited<T>(
        &self,
        class: usize,
        name: &str,
        find: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        self.ancestors[class].iter().find_map(|&it| find(&join(&self.classes[it].0.name, name)))
    }

    /// Finds the nearest method with this name, and prefers one with this number of parameters.
    pub(super) fn method(&self, class: usize, name: &str, arity: usize) -> Option<usize> {
        self.methods(class, name).min_by_key(|&it| self.members[it].method.arity != arity)
    }

    /// The methods with this name that a class declares or inherits, the nearest first.
    pub(super) fn methods<'s>(
        &'s self,
        class: usize,
        name: &'s str,
    ) -> impl Iterator<Item = usize> {
        let own = move |&it: &usize| self.by_owner.get(&(Some(it), name));
        self.ancestors[class].iter().filter_map(own).flatten().copied()
    }
}

fn closure(class: usize, supers: &[Vec<usize>]) -> Vec<usize> {
    let (mut all, mut next) = (indexmap::IndexSet::from([class]), 0);
    while let Some(&own) = all.get_index(next) {
        all.extend(&supers[own]);
        next += 1;
    }
    all.into_iter().collect()
}
