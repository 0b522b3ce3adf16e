//! The `report` stage: writes the report in each of its forms, and prints it.

mod analysis;
mod broken;
mod condition;
mod debugger;
mod excerpts;
mod failure;
mod forward;
mod html;
mod inputs;
mod json;
mod markdown;
mod measures;
mod pair;
mod sarif;
mod setting;
mod symptom;
mod terminal;
mod wording;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use whybroke_cli::{Common, Inputs, Outputs, Work, wrong_call};
use whybroke_schemas::{Kind, write_atomically};

use crate::analysis::Analysis;
use crate::pair::Pair;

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
    Kind::Bisection,
    Kind::Mixture,
    Kind::Conditions,
];

/// Prints the findings, and writes them as JSON.
///
/// Beside it go the same as HTML, SARIF and Markdown, the patches, the reduced inputs, and a GDB
/// script for each step.
#[derive(clap::Parser)]
#[command(name = "whybroke-report", version)]
pub struct Args {
    /// The bad build and its outcomes; perhaps the changes, culprits, plans, invariants, findings,
    /// conditions, reductions, suspects, impact, bisection and mixtures
    #[arg(required_unless_present = "incomplete")]
    inputs: Vec<PathBuf>,
    /// An artifact of the bisection's Nth first bad commit, counted from 1. With 0, one of the
    /// bad version against itself with such a commit's lines reverted. Repeatable
    #[arg(long, num_args = 2, value_names = ["N", "FILE"])]
    at_commit: Vec<PathBuf>,
    /// The path from the top of the repository to the project, with its last slash, for SARIF
    #[arg(long, value_name = "PATH", default_value = "")]
    prefix: String,
    /// The analysis was cut short
    #[arg(long)]
    incomplete: bool,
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
    /// Only print the steps of each chain, one a line, and write nothing
    #[arg(long)]
    preview: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    let output = &args.common.output;
    let inputs = Inputs::open(&args.inputs, ACCEPTED)?;
    let mut files = BTreeMap::<usize, Vec<PathBuf>>::new();
    for [number, file] in args.at_commit.as_chunks().0 {
        let parsed = number.to_str().and_then(|it| it.parse().ok());
        files
            .entry(parsed.ok_or_else(|| wrong_call!("{} is not a number", number.display()))?)
            .or_default()
            .push(file.clone());
    }
    let pair = |(number, files): (usize, Vec<_>)| {
        Ok((number, Rc::new(Pair::read(&Inputs::open(&files, ACCEPTED)?, !args.preview)?)))
    };
    let analysis =
        Analysis::gather(&args, &inputs, files.into_iter().map(pair).collect::<Result<_>>()?)?;
    if args.preview {
        return Ok(std::io::stdout().write_all(terminal::preview(&analysis).as_bytes())?);
    }

    let outputs = Outputs(&analysis.folder);
    for failure in &analysis.failures {
        for revert in failure.reverts() {
            outputs.write(&revert.patch_name(failure), &revert.culprit.patch)?;
        }
        for input in failure.failing_input().into_iter().chain(failure.passing_input()) {
            outputs.write(&input.path, input.content)?;
            input.expected.iter().try_for_each(|(name, output)| outputs.write(name, output))?;
        }
        debugger::write_scripts(&analysis, failure)?;
    }
    for (path, text) in [
        (output.with_extension("html"), html::report(&analysis)),
        (output.with_extension("md"), markdown::report(&analysis)),
        (output.with_extension("sarif"), format!("{:#}\n", sarif::report(&analysis))),
        (output.clone(), format!("{:#}\n", json::report(&analysis))),
    ] {
        outputs.claim(&path.file_name().unwrap_or_default().to_string_lossy())?;
        write_atomically(&path, text.as_bytes())?;
    }
    Ok(anstream::stdout().write_all(terminal::report(&analysis, output, args.stacks).as_bytes())?)
}
