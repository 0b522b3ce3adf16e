//! Finds the names and characters by which the source writes the values of each variable.
//!
//! A name counts only where the source uses it as a value of that variable, field or result.

mod headers;
mod macros;
mod scopes;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::plan::Layout;
use whybroke_schemas::points::{Enumerators, RETURN, ValueKind};
use whybroke_schemas::spellings::Spelling;
use whybroke_syntax::{Subject, Use, UsedValue};

pub(crate) use self::headers::Headers;
use self::macros::{Constant, Macros};
use self::scopes::{Key, Scopes};
use crate::debug::DebugInfo;
use crate::debug::functions::Subprogram;
use crate::value_probe::ValueProbe;
use crate::words::SourceIndex;

pub(crate) struct Literals<'p> {
    scopes: Scopes<'p>,
    vocabularies: FxHashMap<Key<'p>, Vocabulary>,
    /// The names of their subjects, which spare most variables a closer look.
    subjects: FxHashSet<String>,
}

/// How the source writes the values of one subject.
#[derive(Default)]
struct Vocabulary {
    numbers: Arc<Enumerators>,
    /// Each global whose address has a name, and that name.
    addresses: BTreeSet<(String, String)>,
    is_character: bool,
    /// Those that the source sets or tests one by one.
    flags: i64,
}

impl<'p> Literals<'p> {
    pub(crate) fn new(
        program: &'p DebugInfo,
        sources: &SourceIndex,
        root: &Path,
        headers: &mut Headers,
    ) -> Literals<'p> {
        let (directives, enumerators) =
            (headers.reach(root, &program.files), program.types.enumerators());
        let declared =
            |name: &str| enumerators.get(name).copied().unwrap_or_else(|| sources.constant(name));
        let mut macros = Macros::new(directives.iter().flat_map(|it| &it.defines), &declared);
        let files = program.files.par_iter().filter_map(|it| Some((it, sources.file(it)?)));
        let uses = files.map(|(path, file)| (path, file.code.uses(|it| macros.knows(it))));
        let uses: Vec<_> = uses.collect();

        let (vocabularies, subjects) = Default::default();
        let mut literals = Literals { scopes: Scopes::new(program), vocabularies, subjects };
        for (path, uses) in uses {
            uses.into_iter().for_each(|it| _ = literals.learn(path, it, &mut macros));
        }
        for vocabulary in literals.vocabularies.values_mut() {
            let numbers = Arc::make_mut(&mut vocabulary.numbers);
            numbers.sort();
            numbers.dedup();
        }
        literals
    }

    fn learn(&mut self, path: &str, used: Use, macros: &mut Macros) -> Option<()> {
        let (names, is_flags) = (used.value.names(), matches!(used.value, UsedValue::Bits(_)));
        let values: Vec<_> = names.iter().map(|it| macros.value(it)).collect::<Option<_>>()?;
        let function = self.scopes.function_at(path, used.line)?;
        // A `const` local is a constant in its own function only.
        if function.variables.iter().any(|it| names.contains(&it.name)) {
            return None;
        }
        let key = self.scopes.key(function, used.subject);
        self.subjects.insert(key.subject.name.clone());
        let vocabulary = self.vocabularies.entry(key).or_default();
        match &values[..] {
            [] => vocabulary.is_character = true,
            [Constant::Address(global)] => {
                vocabulary.addresses.insert((global.clone(), names[0].clone()));
            }
            _ => {
                let number = values.iter().try_fold(0, |bits, it| Some(bits | it.number()?))?;
                // A mask of several bits is not a value that the subject takes.
                if !is_flags || number.count_ones() == 1 {
                    vocabulary.flags |= if is_flags { number } else { 0 };
                    Arc::make_mut(&mut vocabulary.numbers).push((number, names.join(" | ")));
                }
            }
        }
        Some(())
    }

    pub(crate) fn speller<'l>(&'l self, function: &'p Subprogram) -> Speller<'l, 'p> {
        Speller { literals: self, function, known: FxHashMap::default() }
    }

    fn vocabulary(&self, function: &'p Subprogram, name: &str) -> Option<&Vocabulary> {
        let mut words = name.split(|it: char| !it.is_alphanumeric() && it != '_');
        let subject = match name {
            RETURN => None,
            _ if words.any(|it| self.subjects.contains(it)) => Some(Subject::parse(name)?),
            _ => return None,
        };
        self.vocabularies.get(&self.scopes.key(function, subject))
    }
}

/// Spells the values of one function.
pub(crate) struct Speller<'l, 'p> {
    literals: &'l Literals<'p>,
    function: &'p Subprogram,
    known: FxHashMap<String, Option<&'l Vocabulary>>,
}

impl<'l, 'p: 'l> Speller<'l, 'p> {
    /// Returns the spelling, and the numbers that have names. In the code of an inlined call, the
    /// function's own uses do not apply.
    pub(crate) fn spelling(
        &mut self,
        probe: &ValueProbe,
        is_inlined: bool,
    ) -> Option<(Spelling, Option<Arc<Enumerators>>)> {
        let mut vocabulary = || if is_inlined { None } else { self.vocabulary(&probe.name) };
        match (probe.scalar.kind, &probe.scalar.layout) {
            (ValueKind::Pointer, _) => {
                let addresses = Some(&vocabulary()?.addresses).filter(|it| !it.is_empty())?;
                Some((Spelling::Addresses(addresses.iter().cloned().collect()), None))
            }
            (ValueKind::Integer, &Layout::Integer { bits, .. }) => {
                let vocabulary = vocabulary();
                let is_character =
                    probe.scalar.is_character || vocabulary.is_some_and(|it| it.is_character);
                // A bit that is only ever the whole value, as a kind is, does not add up with others.
                let is_flags = vocabulary.is_some_and(|own| {
                    own.flags != 0
                        && own
                            .numbers
                            .iter()
                            .all(|(number, _)| number.count_ones() != 1 || number & own.flags != 0)
                });
                let numbers = vocabulary.map(|it| it.numbers.clone()).filter(|it| !it.is_empty());
                let spelling = Spelling::Named { names: None, bits, is_character, is_flags };
                (is_character || numbers.is_some()).then_some((spelling, numbers))
            }
            _ => None,
        }
    }

    fn vocabulary(&mut self, name: &str) -> Option<&'l Vocabulary> {
        if !self.known.contains_key(name) {
            self.known.insert(name.to_owned(), self.literals.vocabulary(self.function, name));
        }
        self.known[name]
    }
}
