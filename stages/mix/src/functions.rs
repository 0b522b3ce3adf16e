//! Finds the functions that must be optimised for the test to fail, by pragmas around all others.

use std::ffi::OsString;
use std::ops::RangeInclusive;

use anyhow::Result;
use whybroke_schemas::Bytes;
use whybroke_schemas::build::Recipe;
use whybroke_schemas::changes::FileVersion;
use whybroke_sources::Tree;
use whybroke_syntax::{DefinitionKind, Language, Outline};

use crate::mixer::Mixer;

const BEFORE: &str = "#ifdef __clang__\n#pragma clang optimize off\n#else\n#pragma GCC push_options\n#pragma GCC optimize (\"O0\")\n#endif\n";
const AFTER: &str =
    "\n#ifdef __clang__\n#pragma clang optimize on\n#else\n#pragma GCC pop_options\n#endif\n";

#[derive(Clone, PartialEq)]
struct Function {
    file: usize,
    name: String,
    lines: RangeInclusive<u32>,
}

pub(crate) fn isolate(
    mixer: &Mixer,
    tree: &Tree,
    recipe: &Recipe,
    files: &[String],
) -> Result<Vec<String>> {
    let (mut sources, mut functions) = (Vec::new(), Vec::new());
    // A unit may be generated.
    for (path, entry) in
        files.iter().filter_map(|it| Some((it, tree.files.get(&OsString::from(it))?)))
    {
        let bytes = Bytes(tree.read(&OsString::from(path))?);
        let outline = Outline::parse(&bytes, Language::of(path).unwrap_or(Language::Either));
        functions.extend(outline.of_kind(DefinitionKind::Function).map(|it| Function {
            file: sources.len(),
            name: it.qualified.clone(),
            lines: it.lines.clone(),
        }));
        sources.push(FileVersion { path: path.clone(), mode: entry.mode, bytes });
    }
    let found = mixer.fewest(&functions, |kept| {
        let mut tree = tree.clone();
        for (index, source) in sources.iter().enumerate() {
            let others = functions.iter().filter(|it| it.file == index && !kept.contains(it));
            let bytes = Bytes(unoptimised(
                &source.bytes,
                &Vec::from_iter(others.map(|it| it.lines.clone())),
            ));
            tree.put(&FileVersion { bytes, ..source.clone() });
        }
        (tree, recipe.clone())
    })?;
    Ok(found.into_iter().map(|it| it.name).collect())
}

/// `#line` keeps the numbers of all lines, which a test may print.
fn unoptimised(source: &[u8], spans: &[RangeInclusive<u32>]) -> Vec<u8> {
    let (mut text, mut is_inside) = (Vec::new(), false);
    for (number, line) in (1..).zip(source.split_inclusive(|&it| it == b'\n').chain([&b""[..]])) {
        if is_inside != spans.iter().any(|it| it.contains(&number)) {
            is_inside = !is_inside;
            text.extend(
                format!("{}#line {number}\n", if is_inside { BEFORE } else { AFTER }).bytes(),
            );
        }
        text.extend(line);
    }
    text
}

#[test]
fn pragmas_enclose_the_spans_and_keep_the_line_numbers() {
    let text = String::from_utf8(unoptimised(b"a\nb\nc\nd", &[2..=2, 4..=4])).unwrap();
    assert_eq!(
        text,
        format!("a\n{BEFORE}#line 2\nb\n{AFTER}#line 3\nc\n{BEFORE}#line 4\nd{AFTER}#line 5\n")
    );
}
