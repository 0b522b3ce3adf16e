//! The `report` stage: writes the report in each of its forms, and prints it.

mod analysis;
mod debugger;
mod html;
mod json;
mod markdown;
mod sarif;
mod symptom;
mod terminal;
mod wording;

use std::io::Write;
use std::path::PathBuf;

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
    Kind::Impact,
];

/// Prints the findings, and writes them as JSON.
///
/// Beside it go the same as HTML, SARIF and Markdown, the patches, the reduced inputs, and a GDB
/// script for each step.
#[derive(clap::Parser)]
#[command(name = "whybroke-report", version)]
pub struct Args {
    /// The bad build and its outcomes; perhaps the changes, culprits, plans, invariants, findings,
    /// reductions, suspects and impact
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
    /// The tests were only run: those that fail are not known to have ever passed
    #[arg(long)]
    survey: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    let output = &args.common.output;
    let inputs = Inputs::open(&args.inputs, ACCEPTED)?;
    let mut analysis = Analysis::gather(&inputs, output, args.work, args.survey)?;
    analysis.warnings.splice(..0, args.warning);

    for failure in &analysis.failures {
        if let Some(culprit) = &failure.culprit {
            write_atomically(&analysis.folder.join(failure.patch_name()), &culprit.patch)?;
        }
        if let Some((name, input)) = &failure.input {
            write_atomically(&analysis.folder.join(name), &input.content)?;
        }
        debugger::write_scripts(&analysis, failure)?;
    }
    for (path, text) in [
        (output.with_extension("html"), html::report(&analysis)),
        (output.with_extension("md"), markdown::report(&analysis)),
        (output.with_extension("sarif"), format!("{:#}\n", sarif::report(&analysis))),
        (output.clone(), format!("{:#}\n", json::report(&analysis))),
    ] {
        write_atomically(&path, text.as_bytes())?;
    }
    Ok(anstream::stdout().write_all(terminal::report(&analysis, output, args.stacks).as_bytes())?)
}
