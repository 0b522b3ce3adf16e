//! The `diff` stage: the hunks between two versions, and the functions that they touch.

mod blocks;
mod files;
mod functions;
mod links;
mod program;
mod texts;

use anyhow::Result;
use whybroke_cli::Common;
use whybroke_schemas::Artifact;
use whybroke_schemas::changes::{Changes, HunkKind, Side, Sides};
use whybroke_sources::{Tree, Version};
use whybroke_syntax::Language;

/// Finds the hunks between two versions, the functions that they change, and their callers.
#[derive(clap::Parser)]
#[command(name = "whybroke-diff", version)]
pub struct Args {
    /// The version that works
    #[arg(value_name = "GOOD_REV|DIR")]
    good: String,
    /// The version that fails [default: the working tree]
    #[arg(value_name = "BAD_REV|DIR")]
    bad: Option<String>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    args.common.start_threads()?;
    let project = std::env::current_dir()?;
    let names = Sides { good: Some(args.good.as_str()), bad: args.bad.as_deref() };
    let versions = Sides::try_from_fn(|side| Version::resolve(names[side], &project))?;
    let scratch = tempfile::tempdir()?;
    let trees = Sides::try_from_fn(|side| versions[side].tree(&scratch.path().join(side.name())))?;
    let changes = compare(&trees, Cut::ByLine)?;
    changes.write(&args.common.output, &Side::BOTH.map(|side| changes.trees[side]))
}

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
