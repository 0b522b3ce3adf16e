//! The `report` stage: writes `report.json` and the patches, and prints the report.

mod analysis;
mod json;
mod symptom;
mod terminal;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use whybroke_cli::{Common, Inputs, Work};
use whybroke_schemas::{Kind, write_atomically};

use crate::analysis::Analysis;

const ACCEPTED: &[Kind] = &[
    Kind::Changes,
    Kind::Build,
    Kind::Outcomes,
    Kind::Culprits,
    Kind::Plan,
    Kind::Invariants,
    Kind::Findings,
    Kind::Reductions,
    Kind::Suspects,
];

/// Prints the findings, and writes them as JSON with the patches and the reduced inputs beside it.
#[derive(clap::Parser)]
#[command(name = "whybroke-report", version)]
pub struct Args {
    /// The bad build and its outcomes; perhaps the changes, culprits, plans, invariants, findings,
    /// reductions and suspects
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// The builds, test runs, traces and events that the stages have counted
    #[arg(long, value_name = "'N N N N'", default_value_t)]
    work: Work,
    /// A warning to add. Repeatable
    #[arg(long, value_name = "TEXT")]
    warning: Vec<String>,
    /// Show the call stack of each step
    #[arg(long)]
    stacks: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    let mut analysis = Analysis::gather(&Inputs::open(&args.inputs, ACCEPTED)?, args.work)?;
    analysis.warnings.splice(..0, args.warning);

    let output = &args.common.output;
    let folder = output.parent().unwrap_or(Path::new(""));
    for failure in &analysis.failures {
        if let Some(culprit) = &failure.culprit {
            write_atomically(&folder.join(failure.patch_name()), &culprit.patch)?;
        }
        if let Some((name, input)) = &failure.input {
            write_atomically(&folder.join(name), &input.content)?;
        }
    }
    write_atomically(output, format!("{:#}\n", json::report(&analysis)).as_bytes())?;
    Ok(anstream::stdout().write_all(terminal::report(&analysis, output, args.stacks).as_bytes())?)
}
