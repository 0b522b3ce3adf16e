//! The `diff` stage: the hunks between two versions, and the functions that they touch.

use anyhow::Result;
use whybroke_cli::Common;
use whybroke_differ::{Cut, compare, compare_lines};
use whybroke_schemas::Artifact;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_sources::Version;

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
    /// Give only the files and their hunks, which spares parsing the sources
    #[arg(long)]
    lines_only: bool,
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
    let changes =
        if args.lines_only { compare_lines(&trees)? } else { compare(&trees, Cut::ByLine)? };
    changes.write(&args.common.output, &Side::BOTH.map(|side| changes.trees[side]))
}
