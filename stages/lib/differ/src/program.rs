//! Every function of both versions, paired across them, and who refers to which name.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;
use whybroke_schemas::changes::{FileChange, Mode, Place, Side, Sides};
use whybroke_sources::Tree;
use whybroke_syntax::{Definition, DefinitionKind, Language, Outline};

/// One source file in both versions.
pub(crate) struct Source {
    pub paths: Sides<String>,
    pub outlines: Sides<Arc<Outline>>,
    /// Its share of [`Program::functions`].
    pub functions: std::ops::Range<usize>,
}

/// A function, by its index in the outline of each version that has it.
struct Paired {
    source: usize,
    definitions: Sides<Option<usize>>,
}

#[derive(Default)]
pub(crate) struct Program {
    /// The changed files come first, in their own order.
    pub sources: Vec<Source>,
    functions: Vec<Paired>,
    /// For each name, the functions that mention it.
    users: HashMap<String, BTreeSet<usize>>,
    /// For each name, the macros that mention it.
    macros: HashMap<String, BTreeSet<String>>,
}

impl Program {
    pub(crate) fn parse(trees: &Sides<Tree>, changed: &[FileChange]) -> Result<Program> {
        let parse_changed = changed.par_iter().map(|file| {
            let paths =
                Sides::from_fn(|side| file[side].as_ref().map_or("", |f| &f.path).to_owned());
            let bytes = |side: Side| file[side].as_ref().map_or(&[][..], |file| &file.bytes);
            Ok((Sides::from_fn(|side| outline(&paths[side], bytes(side))), paths))
        });
        let parse_unchanged = trees.bad.files.par_iter().filter_map(|(path, file)| {
            let same = trees
                .good
                .files
                .get(path)
                .is_some_and(|good| good.digest == file.digest && good.mode == file.mode);
            let name = path.to_str().filter(|_| same && file.mode != Mode::Symlink)?;
            Language::of(name)?;
            let size = trees.bad.root.join(path).metadata().ok()?.len();
            (size as usize <= whybroke_syntax::SOURCE_SIZE_LIMIT).then_some(())?;
            Some(trees.bad.read(path).map(|bytes| {
                let outline = outline(name, &bytes);
                (Sides::from_fn(|_| outline.clone()), Sides::from_fn(|_| name.to_owned()))
            }))
        });
        let mut program = Program::default();
        for (outlines, paths) in parse_changed.chain(parse_unchanged).collect::<Result<Vec<_>>>()? {
            program.add(paths, outlines);
        }
        Ok(program)
    }

    fn add(&mut self, paths: Sides<String>, outlines: Sides<Arc<Outline>>) {
        let first = self.functions.len();
        for definitions in pair_functions(&outlines) {
            for side in Side::BOTH {
                for name in
                    definitions[side].iter().flat_map(|&i| &outlines[side].definitions[i].uses)
                {
                    self.users.entry(name.clone()).or_default().insert(self.functions.len());
                }
            }
            self.functions.push(Paired { source: self.sources.len(), definitions });
        }
        for definition in
            Side::BOTH.iter().flat_map(|&s| outlines[s].of_kind(DefinitionKind::Macro))
        {
            for name in &definition.uses {
                self.macros.entry(name.clone()).or_default().insert(definition.name.clone());
            }
        }
        self.sources.push(Source { paths, outlines, functions: first..self.functions.len() });
    }

    pub(crate) fn definition(&self, function: usize, side: Side) -> Option<&Definition> {
        let Paired { source, definitions } = &self.functions[function];
        Some(&self.sources[*source].outlines[side].definitions[definitions[side]?])
    }

    /// The bad version's definition, or the good version's for a removed function.
    pub(crate) fn latest(&self, function: usize) -> &Definition {
        let definition =
            self.definition(function, Side::Bad).or(self.definition(function, Side::Good));
        definition.expect("a function is in at least one version")
    }

    pub(crate) fn place(&self, function: usize, side: Side) -> Option<Place> {
        let file = self.sources[self.functions[function].source].paths[side].clone();
        Some(Place { file, lines: self.definition(function, side)?.lines.clone() })
    }

    /// The functions that mention a definition of `source`, directly or through macros.
    pub(crate) fn users(&self, source: usize, definition: &Definition) -> BTreeSet<usize> {
        let mut names = BTreeSet::from([&definition.name]);
        let mut queue = vec![&definition.name];
        while let Some(name) = queue.pop() {
            queue.extend(self.macros.get(name).into_iter().flatten().filter(|&m| names.insert(m)));
        }
        let users = names.into_iter().filter_map(|name| self.users.get(name)).flatten().copied();
        // A static name is private to its file, unless a file that has no such name includes it.
        let sees = |user: &usize| {
            let own = &self.sources[self.functions[*user].source];
            !definition.private
                || self.functions[*user].source == source
                || !own
                    .outlines
                    .bad
                    .definitions
                    .iter()
                    .any(|it| it.private && it.name == definition.name)
        };
        users.filter(sees).collect()
    }

    pub(crate) fn callers(&self, function: usize) -> BTreeSet<usize> {
        let callee = self.latest(function);
        let mut callers = self.users(self.functions[function].source, callee);
        callers.retain(|&user| {
            let versions = Side::BOTH.into_iter().filter_map(|side| self.definition(user, side));
            // Without the name in its own text, it is a user through a macro.
            let mut calls = versions.clone().map(|it| it.calls.contains(&callee.name));
            let mut names = versions.map(|it| it.uses.contains(&callee.name));
            user != function && (calls.any(|it| it) || !names.any(|it| it))
        });
        callers
    }
}

fn outline(path: &str, bytes: &[u8]) -> Arc<Outline> {
    let language = Language::of(path).filter(|_| bytes.len() <= whybroke_syntax::SOURCE_SIZE_LIMIT);
    Arc::new(language.map(|language| Outline::parse(bytes, language)).unwrap_or_default())
}

/// Pairs by name and parameters, and then what is left by name alone.
fn pair_functions(outlines: &Sides<Arc<Outline>>) -> Vec<Sides<Option<usize>>> {
    let functions = |side: Side| {
        let all = outlines[side].definitions.iter().enumerate();
        all.filter(|(_, definition)| definition.kind == DefinitionKind::Function)
    };
    let mut unpaired: HashMap<&str, VecDeque<(usize, &Definition)>> = HashMap::new();
    for (index, good) in functions(Side::Good) {
        unpaired.entry(&good.qualified).or_default().push_back((index, good));
    }
    let mut pairs: Vec<Sides<Option<usize>>> =
        functions(Side::Bad).map(|(index, _)| Sides { good: None, bad: Some(index) }).collect();
    for exactly in [true, false] {
        for (pair, (_, bad)) in pairs.iter_mut().zip(functions(Side::Bad)) {
            if let (None, Some(namesakes)) = (pair.good, unpaired.get_mut(&bad.qualified[..])) {
                let fits =
                    namesakes.iter().position(|it| !exactly || it.1.parameters == bad.parameters);
                pair.good = fits.and_then(|position| namesakes.remove(position)).map(|it| it.0);
            }
        }
    }
    let removed: BTreeSet<usize> = unpaired.into_values().flatten().map(|it| it.0).collect();
    pairs.extend(removed.into_iter().map(|index| Sides { good: Some(index), bad: None }));
    pairs
}
