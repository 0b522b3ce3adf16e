//! The `script-gen` stage: resolves target functions through DWARF into a probe plan, and into a
//! GDB script.

mod binary;
mod clauses;
mod code;
mod constants;
mod containers;
mod context;
mod debug;
mod debug_file;
mod frames;
mod leaves;
mod libcxx;
mod lines;
mod literals;
mod names;
mod planner;
mod sites;
mod state;
mod tables;
mod targets;
mod value_probe;
mod words;

use std::path::PathBuf;

use anyhow::{Context, Result};
use whybroke_cli::{Common, Inputs};
use whybroke_schemas::changes::Changes;
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::{Artifact, Kind, write_atomically};

use crate::planner::{Extent, Planner};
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
    /// Probe every line of the project. The changes may then be left out
    #[arg(long)]
    all: bool,
    /// Plan for the twin of this culprit, counted from 1, in place of a build
    #[arg(long, value_name = "N", requires = "all")]
    twin: Option<usize>,
    /// Let the automata learn calls of functions outside the project
    #[arg(long)]
    library_calls: bool,
    /// Only note which of the changed lines each test reaches
    #[arg(long, conflicts_with_all = ["all", "library_calls", "script"])]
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
    let build = inputs.build_or_twin(args.twin)?;
    let changes: Option<Changes> = if args.all { inputs.optional()? } else { Some(inputs.one()?) };
    let mut targets = Targets::default();
    if let Some(changes) = &changes {
        let side = changes.side_of(build.tree).context(
            "the build is of neither version that was compared; run whybroke-diff and \
             whybroke-build on the same sources",
        )?;
        targets = match args.coverage {
            true => Targets::affected(changes, side),
            false => {
                Targets::choose(changes, &inputs.optional::<Culprits>()?.unwrap_or_default(), side)
            }
        };
    }
    let extent = match (args.coverage, args.all) {
        (true, _) => Extent::Coverage,
        (_, true) => Extent::All,
        _ => Extent::Targets,
    };
    let library_calls = args.library_calls;
    let plan = Planner { build: &build, targets: &targets, extent, library_calls }.plan()?;
    if let Some(path) = &args.script {
        write_atomically(path, whybroke_gdb_script::script(&plan).as_bytes())?;
    }
    plan.write(&args.common.output, inputs.digests())
}
