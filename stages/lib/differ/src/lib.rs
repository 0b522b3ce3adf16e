//! Compares two trees of sources: their hunks, the functions that those affect, and which hunks
//! need each other. Start from [`compare`].

mod blocks;
mod carrier;
mod files;
mod functions;
mod links;
mod program;
mod texts;

use anyhow::Result;
use whybroke_schemas::changes::{Changes, HunkKind, Sides};
use whybroke_sources::Tree;
use whybroke_syntax::Language;

pub use carrier::{Carrier, Span};
pub use files::hunks;

/// The files and hunks that differ, with nothing about their syntax.
pub fn compare_lines(trees: &Sides<Tree>) -> Result<Changes> {
    let files = files::changed(trees)?;
    let (trees, hunks) = (Sides::from_fn(|side| trees[side].digest()), files::hunks(&files));
    Ok(Changes { trees, files, hunks, functions: Vec::new() })
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cut {
    /// Hunks are maximal runs of changed lines.
    ByLine,
    /// Definitions that only one version has are hunks of their own, which may touch.
    ByDefinition,
}

pub fn compare(trees: &Sides<Tree>, cut: Cut) -> Result<Changes> {
    let mut changes = compare_lines(trees)?;
    let program = program::Program::parse(trees, &changes.files)?;
    if cut == Cut::ByDefinition {
        for (index, file) in changes.files.iter().enumerate() {
            if file.compares_by_line() && Language::of(file.path()).is_some() {
                changes.hunks.retain(|it| it.file != index || it.kind == HunkKind::File);
                changes.hunks.extend(blocks::blocks(&program, index, file));
            }
        }
        changes.hunks.sort_by_key(|hunk| hunk.file);
    }
    let texts = texts::describe(&changes.files, &mut changes.hunks);
    changes.functions = functions::affected(&program, &mut changes.hunks);
    links::link(&program, &changes.files, &texts, &mut changes.hunks);
    Ok(changes)
}
