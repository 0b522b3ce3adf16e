//! Turns the calls of all methods into edges, and says which of them are certain.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use whybroke_schemas::impact::{Edge, Site};
use whybroke_syntax::Definition;

use super::certainty::{Certain, each_call};
use super::index::{Index, Member, NameScope};
use super::typing::Callee;
use super::{Extraction, Nodes};
use crate::code::{CONSTRUCTOR, ParsedFile, SyntaxExpr};

/// How many private methods in a row are followed.
const HELPER_LIMIT: usize = 64;

struct CallResolver<'l, 'u> {
    index: &'l Index<'u>,
    nodes: &'l Nodes,
    macros: HashMap<&'u str, Vec<&'u Definition>>,
    certain: HashMap<usize, Certain>,
}

/// One of the places that a call may reach.
struct CallDestination<'u> {
    node: usize,
    member: Option<usize>,
    name: &'u str,
    is_certain: bool,
    is_dispatch: bool,
}

pub(super) fn add_edges<'u>(
    extraction: &mut Extraction,
    units: &'u [ParsedFile],
    index: &Index<'u>,
    nodes: &Nodes,
) {
    let mut linker = CallResolver { index, nodes, macros: HashMap::new(), certain: HashMap::new() };
    for own in units.iter().flat_map(|it| &it.macros) {
        linker.macros.entry(&own.name).or_default().push(own);
    }
    let (mut edges, mut called) = (BTreeMap::<(usize, usize), Edge>::new(), BTreeSet::new());
    for (member, from) in index.members.iter().zip(&nodes.of_member) {
        let Some((body, from)) = member.method.body.as_ref().zip(*from) else { continue };
        each_call(body, &mut |call, line| {
            let file = || member.scope.unit.path.clone();
            let targets = linker.targets(call, member.scope);
            extraction.calls += 1;
            extraction.unresolved.extend(targets.is_none().then(|| (file(), line)));
            let is_virtual = matches!(index.callee(call, member.scope), Callee::Method(.., true));
            for CallDestination { node: to, member, name, is_dispatch, .. } in
                targets.into_iter().flatten()
            {
                called.extend(member);
                extraction.virtual_edges.extend(is_virtual.then_some((from, to)));
                if from != to
                    && edges.get(&(from, to)).is_none_or(|it| it.is_dispatch && !is_dispatch)
                {
                    let site = Some(Site { file: file(), line, callee: name.to_owned() });
                    edges.insert(
                        (from, to),
                        Edge { from, to, is_dispatch, site, ..Edge::default() },
                    );
                }
            }
        });
    }

    // An edge is mandatory if a method that others can call is certain to take it.
    let mut choices = BTreeSet::new();
    for (member, from) in nodes.of_member.iter().enumerate().filter_map(|it| Some((it.0, (*it.1)?)))
    {
        if !linker.is_helper(member) || !called.contains(&member) {
            let certain = linker.certain(member, 0);
            for to in certain.nodes {
                edges.entry((from, to)).and_modify(|it| it.mandatory = true);
            }
            choices.extend(certain.choices.into_iter().map(|it| (from, it)));
        }
    }
    for (number, (from, choice)) in choices.into_iter().enumerate() {
        if choice.iter().all(|&to| {
            edges.get(&(from, to)).is_some_and(|it| !it.mandatory && it.choice.is_none())
        }) {
            choice.into_iter().for_each(|to| {
                _ = edges.entry((from, to)).and_modify(|it| it.choice = Some(number))
            });
        }
    }
    extraction.network.edges = edges.into_values().collect();
}

impl<'u> CallResolver<'_, 'u> {
    /// `None` if the call cannot be followed.
    fn targets(&self, call: &SyntaxExpr, scope: NameScope<'u>) -> Option<Vec<CallDestination<'u>>> {
        let name = |member: Option<usize>| {
            member.map_or(CONSTRUCTOR, |it| &self.index.members[it].method.name)
        };
        let target = |node: Option<usize>, member, is_certain, is_dispatch| {
            Some(CallDestination {
                node: node?,
                member,
                name: name(member),
                is_certain,
                is_dispatch,
            })
        };
        Some(match self.index.callee(call, scope) {
            Callee::Method(class, member, is_virtual) => {
                let overrides = member
                    .filter(|_| is_virtual)
                    .map(|it| self.overrides(class, it))
                    .unwrap_or_default();
                let is_sole = overrides.len() == 1 && member.is_some_and(|it| !self.has_body(it));
                let others = overrides
                    .into_iter()
                    .flat_map(|it| target(self.nodes.of_member[it], Some(it), is_sole, true));
                target(self.nodes.of_class[class], member, true, false)
                    .into_iter()
                    .chain(others)
                    .collect()
            }
            Callee::Function(member) => {
                Vec::from_iter(target(self.nodes.of_member[member], Some(member), true, false))
            }
            Callee::Other(name) => self
                .expand(name, scope)
                .into_iter()
                .flat_map(|it| target(self.nodes.of_member[it], Some(it), false, false))
                .collect(),
            Callee::Foreign => Vec::new(),
            Callee::Unresolved => return None,
        })
    }

    /// Finds the functions that a macro may call, directly or through other macros.
    fn expand(&self, name: &str, scope: NameScope<'u>) -> Vec<usize> {
        let (mut pending, mut seen, mut functions) = (vec![name], BTreeSet::new(), Vec::new());
        while let Some(name) = pending.pop() {
            for own in self.macros.get(name).into_iter().flatten() {
                let is_alias = own.parameters.is_none() && own.uses.len() == 1;
                for used in if is_alias { &own.uses } else { &own.calls }
                    .iter()
                    .filter(|it| seen.insert(*it))
                {
                    match self
                        .index
                        .callee(&SyntaxExpr::Call(SyntaxExpr::Name(used.clone()).into(), 0), scope)
                    {
                        Callee::Function(member) => functions.push(member),
                        _ => pending.push(used),
                    }
                }
            }
        }
        functions
    }

    fn overrides(&self, class: usize, member: usize) -> Vec<usize> {
        let Index { members, ancestors, by_name, .. } = self.index;
        let own = members[member].method;
        let is_below = |it: usize| it != class && ancestors[it].contains(&class);
        let overrides = |it: &Member| {
            it.method.body.is_some()
                && it.method.arity == own.arity
                && it.class.is_some_and(is_below)
        };
        by_name[&own.name[..]].iter().copied().filter(|&it| overrides(&members[it])).collect()
    }

    /// In C++ the body may stand apart from the declaration.
    fn has_body(&self, member: usize) -> bool {
        let Member { method, class, .. } = self.index.members[member];
        self.index.by_owner[&(class, &method.name[..])]
            .iter()
            .any(|&it| self.index.members[it].method.body.is_some())
    }

    fn is_helper(&self, member: usize) -> bool {
        let Member { method, class, scope } = self.index.members[member];
        method.is_private && (scope.unit.is_java || class.is_none() && !scope.unit.is_header())
    }

    /// Finds the calls that a method is certain to make. Those of its private helpers count as its
    /// own.
    fn certain(&mut self, member: usize, depth: usize) -> Certain {
        let Member { method, scope, .. } = self.index.members[member];
        if let Some(known) = self.certain.get(&member) {
            return known.clone();
        }
        let Some(body) = method.body.as_ref().filter(|_| depth < HELPER_LIMIT) else {
            return Certain::default();
        };
        self.certain.insert(member, Certain::default());
        let own = self.nodes.of_member[member];
        let certain = Certain::of(body, &mut |call| {
            let mut all = Certain::default();
            for target in self.targets(call, scope).into_iter().flatten().filter(|it| it.is_certain)
            {
                match target.member.filter(|&it| self.is_helper(it)) {
                    _ if Some(target.node) != own => all.nodes.extend([target.node]),
                    Some(helper) => all = all.and(self.certain(helper, depth + 1)),
                    None => {}
                }
            }
            all
        });
        self.certain.insert(member, certain.clone());
        certain
    }
}
