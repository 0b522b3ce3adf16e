//! Tells how far a use of a constant counts: in its function, or in the whole program.

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_syntax::Subject;

use crate::debug::DebugInfo;
use crate::debug::functions::Subprogram;

/// How many functions that start before a line are searched for the one around it. Lambdas lie
/// between.
const SEARCH_LIMIT: usize = 16;

/// Something that has values.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Key<'p> {
    /// The file and line of the function, unless the subject means the same everywhere.
    function: Option<(&'p str, u32)>,
    pub subject: Subject,
}

pub(super) struct Scopes<'p> {
    /// For each file, its functions in order, each with its last line.
    functions: FxHashMap<&'p str, Vec<(&'p Subprogram, u32)>>,
    /// Where the functions of each unqualified name are defined.
    definitions: FxHashMap<&'p str, FxHashSet<(&'p str, u32)>>,
    /// How many globals and fields have each unqualified name.
    holders: FxHashMap<&'p str, usize>,
}

impl<'p> Scopes<'p> {
    pub(super) fn new(program: &'p DebugInfo) -> Scopes<'p> {
        let (functions, definitions) = Default::default();
        let holders = program.types.field_counts().collect();
        let mut scopes = Scopes { functions, definitions, holders };
        for function in &program.functions {
            let (body, end) = (&function.bodies[0], function.last_lines()[0]);
            let places = scopes.definitions.entry(unqualified(&body.name)).or_default();
            if places.insert((&body.file, body.line)) {
                scopes.functions.entry(&body.file).or_default().push((function, end));
            }
        }
        scopes.functions.values_mut().for_each(|it| it.sort_by_key(|it| it.0.bodies[0].line));
        let globals = program.statics.values().map(|it| &it.name);
        for name in globals.chain(program.thread_locals.iter().map(|it| &it.name)) {
            *scopes.holders.entry(unqualified(name)).or_default() += 1;
        }
        scopes
    }

    pub(super) fn function_at(&self, file: &str, line: u32) -> Option<&'p Subprogram> {
        let functions = self.functions.get(file)?;
        let before = &functions[..functions.partition_point(|it| it.0.bodies[0].line <= line)];
        before.iter().rev().take(SEARCH_LIMIT).find(|it| line <= it.1).map(|it| it.0)
    }

    /// The key of a subject that a function names. `None` stands for the function's result.
    pub(super) fn key(&self, function: &'p Subprogram, subject: Option<Subject>) -> Key<'p> {
        let body = &function.bodies[0];
        let result = || Subject { is_call: true, ..Subject::variable(unqualified(&body.name)) };
        let subject = subject.unwrap_or_else(result);
        let name = &subject.name[..];
        let is_local =
            || subject.owner.is_none() && function.variables.iter().any(|it| it.name == name);
        // The text does not tell the type of `p` in `p->kind`, so only a name that the program has
        // once is known to mean one thing.
        let is_unique = match subject.is_call {
            true => self.definitions.get(name).map_or(subject.owner.is_none(), |it| it.len() == 1),
            false => self.holders.get(name).is_none_or(|&it| it == 1),
        };
        match is_unique && !is_local() {
            true => Key { function: None, subject: Subject { owner: None, ..subject } },
            false => Key { function: Some((&body.file, body.line)), subject },
        }
    }
}

fn unqualified(name: &str) -> &str {
    name.rsplit("::").next().unwrap_or(name)
}
