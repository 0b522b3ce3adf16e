//! The `script-gen` stage: resolves target functions through DWARF into a probe plan, and into a
//! GDB script.

mod assigned;
mod binary;
mod code;
mod leaves;
mod locations;
mod names;
mod planner;
mod script;
mod sites;
mod targets;
mod types;
mod unit;
mod variables;

use std::path::PathBuf;

use anyhow::{Context, Result};
use whybroke_cli::{Common, Inputs};
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Changes;
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::{Artifact, Kind, write_atomically};

use crate::planner::Detail;
use crate::targets::Targets;

/// Plans where to observe a build: the changed functions and their callers.
///
/// Given culprits, it plans for those hunks alone.
#[derive(clap::Parser)]
#[command(name = "whybroke-script-gen", version)]
pub struct Args {
    /// The changes, a build of either version, and perhaps culprits
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// Also record calls of functions outside the project
    #[arg(long)]
    library_calls: bool,
    /// Only note which of the changed lines each test reaches
    #[arg(long, conflicts_with_all = ["library_calls", "script"])]
    coverage: bool,
    /// Also write the plan as a GDB script
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    args.common.start_threads()?;
    let inputs = Inputs::open(&args.inputs, &[Kind::Changes, Kind::Build, Kind::Culprits])?;
    let (changes, build): (Changes, Build) = (inputs.one()?, inputs.one()?);
    let side = changes.side_of(build.tree).context(
        "the build is of neither version that was compared; run whybroke-diff and whybroke-build \
         on the same sources",
    )?;
    let plan = if args.coverage {
        planner::plan(&build, &Targets::affected(&changes, side), Detail::Coverage)?
    } else {
        let targets = Targets::choose(&changes, inputs.optional::<Culprits>()?.as_ref(), side);
        planner::plan(&build, &targets, Detail::Values { library_calls: args.library_calls })?
    };
    if let Some(path) = &args.script {
        write_atomically(path, plan.script.as_bytes())?;
    }
    plan.write(&args.common.output, inputs.digests())
}
