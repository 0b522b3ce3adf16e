//! Says how close each commit's patch comes to the code that the failing test runs.
//!
//! Lines are known by their text, which follows them through moves, renames and re-indentation.

use std::collections::{BTreeSet, HashMap};

use whybroke_coverage::Coverage;
use whybroke_schemas::Digest;
use whybroke_schemas::build::Compilation;
use whybroke_schemas::changes::{Changes, Side};

use crate::choice::{Clue, Tier};

/// A text that stands in more lines of one version says nothing about where a patch applies.
const COMMON_TEXT: usize = 2;

#[derive(Default)]
pub(crate) struct Reader<'r> {
    texts: HashMap<&'r [u8], Text>,
    /// The functions that the test enters, by the last part of their names.
    entered: HashMap<&'r [u8], usize>,
    /// The files that hold them, or that change something that they use.
    pub paths: BTreeSet<&'r str>,
    /// The bits of the compilations that read each file.
    compiled: HashMap<&'r [u8], Vec<u64>>,
}

#[derive(Default)]
struct Text {
    counts: [usize; 2],
    /// One that the test enters.
    function: Option<usize>,
    was_run: bool,
}

impl<'r> Reader<'r> {
    pub(crate) fn new(
        changes: &'r Changes,
        coverage: &Coverage,
        test: &str,
        compilations: &'r [Compilation],
    ) -> Reader<'r> {
        let mut reader = Reader::default();
        let ran =
            |file: &str, lines| coverage.lines(file, lines).any(|it| it.failing.contains(test));
        let is_entered = |&it: &usize| {
            changes.functions[it]
                .places
                .bad
                .as_ref()
                .is_some_and(|it| ran(&it.file, it.lines.clone()))
        };
        let entered = BTreeSet::from_iter((0..changes.functions.len()).filter(is_entered));
        for &index in &entered {
            reader.entered.insert(
                changes.functions[index].name.rsplit("::").next().unwrap_or_default().as_bytes(),
                index,
            );
        }
        for (number, file) in changes.files.iter().enumerate() {
            let hunks = &changes.hunks[changes.hunks.partition_point(|it| it.file < number)..];
            for (side, version) in Side::BOTH
                .into_iter()
                .filter_map(|it| Some((it, file[it].as_ref().filter(|it| it.is_text())?)))
            {
                let lines = file.lines(side);
                let mut owners = vec![None; lines.len()];
                // A macro or a table counts as part of a function that uses it.
                for hunk in hunks
                    .iter()
                    .take_while(|it| it.file == number)
                    .filter(|it| it.function.is_none())
                {
                    owners[hunk.span(side)]
                        .fill(hunk.affects.iter().copied().find(|it| entered.contains(it)));
                }
                for &index in &entered {
                    let place = changes.functions[index].places[side]
                        .as_ref()
                        .filter(|it| it.file == version.path);
                    let own = place.and_then(|it| {
                        owners.get_mut(*it.lines.start() as usize - 1..*it.lines.end() as usize)
                    });
                    own.into_iter().for_each(|it| it.fill(Some(index)));
                }
                reader
                    .paths
                    .extend(owners.iter().any(Option::is_some).then_some(&version.path[..]));
                for ((number, line), owner) in (1..).zip(lines).zip(owners) {
                    let text = reader.texts.entry(line.trim_ascii()).or_default();
                    text.counts[side as usize] += 1;
                    text.function = text.function.or(owner);
                    text.was_run |=
                        side == Side::Bad && owner.is_some() && ran(&version.path, number..=number);
                }
            }
        }
        reader
            .texts
            .retain(|_, it| it.function.is_some() && it.counts.iter().all(|&it| it <= COMMON_TEXT));
        for (index, compilation) in compilations.iter().enumerate() {
            for source in &compilation.sources {
                let bits = reader
                    .compiled
                    .entry(source)
                    .or_insert_with(|| vec![0; compilations.len().div_ceil(64)]);
                bits[index / 64] |= 1 << (index % 64);
            }
        }
        reader
    }

    pub(crate) fn is_compiled(&self, path: &str) -> bool {
        self.compiled.contains_key(path.as_bytes())
    }

    /// `paths` has one a line, and `patch` is a unified diff.
    pub(crate) fn clue(&self, paths: &[u8], patch: &[u8]) -> Clue {
        let mut clue = Clue::default();
        for bits in paths.split(|&it| it == b'\n').filter_map(|it| self.compiled.get(it)) {
            clue.tier = Tier::Compiled;
            clue.compilations.resize(bits.len(), 0);
            clue.compilations.iter_mut().zip(bits).for_each(|(all, it)| *all |= it);
        }
        for line in patch.split(|&it| it == b'\n') {
            // Braces and the like stand in every patch.
            match line {
                [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] => continue,
                _ if !line.iter().any(u8::is_ascii_alphanumeric) => continue,
                [b'+', rest @ ..] => _ = clue.added.insert(Digest::of(rest.trim_ascii())),
                [b'-', rest @ ..] => _ = clue.removed.insert(Digest::of(rest.trim_ascii())),
                _ => {}
            }
            if let Some(heading) = line.strip_prefix(b"@@ ") {
                // Git ends a hunk's heading with the start of the function that it lies in.
                let name =
                    heading.split(|&it| it == b'(').next().filter(|it| it.len() < heading.len());
                let name = name.and_then(|it| {
                    it.trim_ascii().rsplit(|it| !it.is_ascii_alphanumeric() && *it != b'_').next()
                });
                clue.functions.extend(name.and_then(|it| self.entered.get(it)));
            } else if let [mark @ (b'+' | b'-' | b' '), rest @ ..] = line
                && let Some(text) = self.texts.get(rest.trim_ascii())
            {
                clue.functions.extend(text.function);
                clue.run_lines += usize::from(*mark == b'+' && text.was_run);
            }
        }
        // A line that only moves is neither.
        (clue.added, clue.removed) = (&clue.added - &clue.removed, &clue.removed - &clue.added);
        if !clue.functions.is_empty() {
            clue.tier = if clue.run_lines > 0 { Tier::Line } else { Tier::Function };
        }
        clue
    }
}
