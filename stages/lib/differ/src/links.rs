//! Which hunks must be reverted together for the result to compile, as far as syntax can tell.
//!
//! These links only guide the search. A missing one is learned from the compiler, and a needless
//! one is tested away.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;

use whybroke_schemas::changes::{FileChange, Hunk, HunkKind, Side, Sides};
use whybroke_syntax::{Definition, DefinitionKind};

use crate::functions::overlaps;
use crate::program::Program;
use crate::texts::Text;

/// A run of hunks that leaves a bracket open for longer than this has misled the count.
const BRACKET_REACH: usize = 64;

/// Fills in what each hunk defines and needs.
pub(crate) fn link(
    program: &Program,
    files: &[FileChange],
    texts: &[Sides<Text>],
    hunks: &mut [Hunk],
) {
    let mut linker = Linker::new(program, texts, hunks);
    for file in 0..files.len() {
        let own =
            hunks.partition_point(|it| it.file < file)..hunks.partition_point(|it| it.file <= file);
        linker.brackets(own.clone());
        linker.file_name(&files[file], own.start);
        linker.file_in_place_of_folder(files, file, own.start);
        linker.functions(file, own.clone());
        for side in Side::BOTH {
            for definition in &program.sources[file].outlines[side].definitions {
                linker.definition(file, own.clone(), side, definition);
            }
        }
    }
    let Linker { needs, defines, .. } = linker.with_moves();
    for (hunk, (needs, defines)) in hunks.iter_mut().zip(needs.into_iter().zip(defines)) {
        (hunk.needs, hunk.defines) = (Vec::from_iter(needs), Vec::from_iter(defines));
    }
}

/// A qualified name; its source, if it is private; and whether this is only a prototype.
type Identity<'a> = (&'a str, Option<usize>, bool);

struct Linker<'a> {
    program: &'a Program,
    texts: &'a [Sides<Text>],
    hunks: &'a [Hunk],
    /// The hunks that have each name.
    mentions: Sides<HashMap<&'a str, Vec<usize>>>,
    /// Every definition that is not local, with its source, by name.
    declared: Sides<HashMap<&'a str, Vec<(usize, &'a Definition)>>>,
    /// The hunks that define each thing.
    definers: BTreeMap<Identity<'a>, Sides<Vec<usize>>>,
    needs: Vec<BTreeSet<usize>>,
    defines: Vec<BTreeSet<String>>,
}

impl<'a> Linker<'a> {
    fn new(program: &'a Program, texts: &'a [Sides<Text>], hunks: &'a [Hunk]) -> Linker<'a> {
        let (mentions, declared, definers) = Default::default();
        let (needs, defines) =
            (vec![BTreeSet::new(); hunks.len()], vec![BTreeSet::new(); hunks.len()]);
        let mut linker =
            Linker { program, texts, hunks, mentions, declared, definers, needs, defines };
        for side in Side::BOTH {
            for (index, text) in texts.iter().enumerate() {
                for name in text[side].words.union(&text[side].members) {
                    linker.mentions[side].entry(name).or_default().push(index);
                }
            }
            for (index, source) in program.sources.iter().enumerate() {
                for it in source.outlines[side]
                    .definitions
                    .iter()
                    .filter(|it| it.kind != DefinitionKind::Local)
                {
                    linker.declared[side].entry(&it.name).or_default().push((index, it));
                }
            }
        }
        linker
    }

    /// A hunk that opens more than its other version goes with the hunks that make up for it.
    fn brackets(&mut self, own: Range<usize>) {
        for kind in 0..4 {
            let (mut group, mut open) = (Vec::new(), 0);
            for index in own.clone().filter(|&it| self.hunks[it].kind == HunkKind::Lines) {
                let excess = self.texts[index].bad.open[kind] - self.texts[index].good.open[kind];
                if group.first().is_some_and(|first| index - first > BRACKET_REACH) {
                    (group, open) = (Vec::new(), 0);
                }
                if excess != 0 {
                    group.push(index);
                    open += excess;
                    if open == 0 {
                        self.join(&std::mem::take(&mut group));
                    }
                }
            }
        }
    }

    /// Includes, build files and Java code name a file by its stem.
    fn file_name(&mut self, file: &FileChange, hunk: usize) {
        let path = |side: Side| file[side].as_ref().map(|it| it.path.as_str());
        for side in Side::BOTH.into_iter().filter(|&side| path(side) != path(side.other())) {
            let stem = path(side).and_then(|it| Path::new(it).file_stem()?.to_str());
            // Only the last word of a name such as `big-table` is followed by the extension.
            if let Some(stem) = stem.and_then(|it| it.rsplit(['-', '.', ' ']).next()) {
                self.defines[hunk].insert(stem.to_owned());
                let users = self.mentions[side].get(stem).cloned().unwrap_or_default();
                self.only_in(side, hunk, users);
            }
        }
    }

    fn file_in_place_of_folder(&mut self, files: &[FileChange], file: usize, hunk: usize) {
        let Some(restored) =
            files[file].good.as_ref().filter(|_| self.hunks[hunk].kind == HunkKind::File)
        else {
            return;
        };
        let clashes = |other: &str| {
            Path::new(other).starts_with(&restored.path)
                || Path::new(&restored.path).starts_with(other)
        };
        for (index, other) in
            self.hunks.iter().enumerate().filter(|it| it.1.kind == HunkKind::File && it.0 != hunk)
        {
            if files[other.file].bad.as_ref().is_some_and(|it| clashes(&it.path)) {
                self.needs[hunk].insert(index);
            }
        }
    }

    fn functions(&mut self, file: usize, own: Range<usize>) {
        for id in self.program.sources[file].functions.clone() {
            let function = Sides::from_fn(|side| self.program.definition(id, side));
            let lies_in = |hunk: &usize| {
                Side::BOTH.iter().any(|&side| {
                    function[side]
                        .is_some_and(|it| overlaps(&it.lines, &self.hunks[*hunk].lines[side]))
                })
            };
            let inside: Vec<usize> = own.clone().filter(lies_in).collect();
            let heads = Sides::from_fn(|side| self.holder(own.clone(), side, function[side]?.line));
            if heads.good != heads.bad {
                // It was added, removed or moved. Lines that it shares with another match by chance.
                self.join(&inside);
            } else if let (Some(good), Some(bad), false) =
                (function.good, function.bad, inside.is_empty())
            {
                self.locals(file, Sides { good, bad }, &inside, own.clone());
            }
        }
    }

    fn locals(
        &mut self,
        file: usize,
        function: Sides<&Definition>,
        inside: &[usize],
        own: Range<usize>,
    ) {
        let mut places: BTreeMap<&str, Sides<Vec<Option<usize>>>> = BTreeMap::new();
        for side in Side::BOTH {
            let locals = self.program.sources[file].outlines[side].of_kind(DefinitionKind::Local);
            for local in locals.filter(|it| function[side].lines.contains(&it.line)) {
                places.entry(&local.name).or_default()[side].push(self.holder(
                    own.clone(),
                    side,
                    local.line,
                ));
            }
        }
        for (name, places) in places {
            if let ([Some(good)], [Some(bad)]) = (&places.good[..], &places.bad[..]) {
                self.join(&[*good, *bad]);
            }
            for side in Side::BOTH {
                for &hunk in places[side].iter().flatten() {
                    self.defines[hunk].insert(name.to_owned());
                    if places[side.other()].is_empty() {
                        let users = inside
                            .iter()
                            .copied()
                            .filter(|&it| self.texts[it][side].words.contains(name));
                        self.only_in(side, hunk, users.collect());
                    }
                }
            }
        }
    }

    fn definition(
        &mut self,
        file: usize,
        own: Range<usize>,
        side: Side,
        definition: &'a Definition,
    ) {
        let touches = |&it: &usize| overlaps(&definition.lines, &self.hunks[it].lines[side]);
        let start = own.start
            + self.hunks[own.clone()]
                .partition_point(|it| it.lines[side].end < *definition.lines.start());
        let Some(first) = (start..own.end)
            .take(2)
            .find(touches)
            .filter(|_| definition.kind != DefinitionKind::Local)
        else {
            return;
        };
        let namesakes =
            self.declared[side.other()].get(&definition.name[..]).map_or(&[][..], Vec::as_slice);
        let visible = namesakes
            .iter()
            .filter(|(source, it)| *source == file || !(it.private || definition.private));
        let (same, others): (Vec<&Definition>, Vec<&Definition>) =
            visible.map(|it| it.1).partition(|it| it.qualified == definition.qualified);
        let survives = same.iter().any(|other| called_alike(definition, other));

        // A parameter list may change below the line of the name.
        let Some(hunk) =
            self.holder(own.clone(), side, definition.line).or((!survives).then_some(first))
        else {
            return;
        };
        self.defines[hunk].insert(definition.name.clone());
        let key = (
            &definition.qualified[..],
            definition.private.then_some(file),
            definition.kind == DefinitionKind::Prototype,
        );
        self.definers.entry(key).or_default()[side].push(hunk);
        if survives || (definition.kind == DefinitionKind::Field && !others.is_empty()) {
            return;
        }
        let is_user = |&it: &usize| {
            let Text { words, members, .. } = &self.texts[it][side];
            let is_member = definition.qualified != definition.name;
            let reaches = own.contains(&it) || (others.is_empty() && !definition.private);
            reaches
                && match definition.kind {
                    DefinitionKind::Field => members.contains(&definition.name),
                    DefinitionKind::Macro => true,
                    _ => is_member || words.contains(&definition.name),
                }
        };
        let users = self.mentions[side]
            .get(&definition.name[..])
            .into_iter()
            .flatten()
            .copied()
            .filter(is_user);
        self.only_in(side, hunk, users.collect());
    }

    /// A definition that moved would otherwise be there twice, or not at all.
    fn with_moves(mut self) -> Self {
        for Sides { good, bad } in std::mem::take(&mut self.definers).into_values() {
            if let ([good], [bad]) = (&good[..], &bad[..]) {
                self.join(&[*good, *bad]);
            }
        }
        self
    }

    /// `definer` has a name that only one version has, and that version of `users` mentions it.
    fn only_in(&mut self, side: Side, definer: usize, users: Vec<usize>) {
        for user in users.into_iter().filter(|&user| user != definer) {
            match side {
                Side::Good => self.needs[user].insert(definer),
                Side::Bad => self.needs[definer].insert(user),
            };
        }
    }

    fn join(&mut self, group: &[usize]) {
        for (&hunk, &next) in group.iter().zip(group.iter().cycle().skip(1)).filter(|(a, b)| a != b)
        {
            self.needs[hunk].insert(next);
        }
    }

    /// The hunk that has this line of one version.
    fn holder(&self, own: Range<usize>, side: Side, line: u32) -> Option<usize> {
        let index =
            own.start + self.hunks[own.clone()].partition_point(|it| it.lines[side].end < line);
        (index < own.end && self.hunks[index].lines[side].start < line).then_some(index)
    }
}

/// Whether a use of one would also do for the other.
fn called_alike(first: &Definition, second: &Definition) -> bool {
    let type_of = |parameter: &String| {
        let declaration = parameter.split(" =").next().unwrap_or(parameter);
        declaration
            .rsplit_once(' ')
            .filter(|it| !matches!(it.1, "*" | "&"))
            .map_or(declaration, |it| it.0)
            .to_owned()
    };
    let is_macro = [first, second].iter().any(|it| it.kind == DefinitionKind::Macro);
    match (&first.parameters, &second.parameters) {
        (Some(first), Some(second)) if is_macro => first.len() == second.len(),
        (Some(first), Some(second)) => first.iter().map(type_of).eq(second.iter().map(type_of)),
        _ => true,
    }
}
