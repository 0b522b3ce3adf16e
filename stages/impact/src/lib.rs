//! The `impact` stage and `whybroke impact`: what else a defect can reach, checked by SPIN.
//!
//! `code` reads the sources, `extract` joins them into a network, `promela` encodes that, and
//! `verdicts` asks `spin`.

mod code;
pub mod command;
mod extract;
mod given;
mod graph;
mod json;
mod names;
mod promela;
mod spin;
mod study;
mod terminal;
#[cfg(test)]
mod tests;
mod verdicts;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use whybroke_cli::{Common, Inputs};
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Changes;
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::impact::{Defect, Direction, Impact};
use whybroke_schemas::{Artifact, Kind};

use crate::extract::{Binaries, Extraction};
use crate::promela::Encoding;
use crate::spin::Spin;
use crate::verdicts::{Model, NODE_LIMIT};

/// How many of the culprits' nodes are analysed.
const DEFECT_LIMIT: usize = 3;
/// The time limit for each of those.
const SEARCH_TIME: Duration = Duration::from_secs(10);

/// Finds the classes and files that depend on those of the culprits.
#[derive(clap::Parser)]
#[command(name = "whybroke-impact", version)]
pub struct Args {
    /// The changes, the culprits and the bad build; perhaps traces of that build
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    let jobs = args.common.start_threads()?;
    let inputs =
        Inputs::open(&args.inputs, &[Kind::Changes, Kind::Culprits, Kind::Build, Kind::Traces])?;
    let (changes, culprits, build): (Changes, Culprits, Build) =
        (inputs.one()?, inputs.one()?, inputs.one()?);
    // A failure here must not end the analysis, whose other results are still useful.
    let binaries = Binaries {
        files: build.binaries.iter().map(|it| build.root.join(it)).collect(),
        root: build.root,
    };
    Extraction::of(&build.source, &binaries, &inputs.paths(Kind::Traces), jobs)
        .and_then(|it| of_culprits(it, &changes, &culprits))
        .unwrap_or_else(|error| Impact {
            warnings: vec![format!("{error:#}")],
            ..Impact::default()
        })
        .write(&args.common.output, inputs.digests())
}

fn of_culprits(extraction: Extraction, changes: &Changes, culprits: &Culprits) -> Result<Impact> {
    let hunks = culprits.hunks(changes).into_iter();
    let mut nodes = Vec::from_iter(
        hunks.flat_map(|it| extraction.nodes_at(changes.files[it.file].path(), it.line())),
    );
    let (mut seen, network) = (BTreeSet::new(), extraction.network);
    ensure!(network.nodes.len() <= NODE_LIMIT, "the network has more than {NODE_LIMIT} nodes");
    nodes.retain(|&it| seen.insert(it) && !network.edges.is_empty());

    let mut impact = Impact { network, direction: Direction::Callers, ..Impact::default() };
    let judge = |node: usize| {
        let defect = Defect { node, ..Defect::default() };
        let model = Model::new(&impact, Some(&defect), Encoding::Compact, None)?;
        Ok(Defect { verdict: model.verify(&Spin::find(SEARCH_TIME)?, None)?.0, ..defect })
    };
    impact.defects = nodes.into_iter().take(DEFECT_LIMIT).map(judge).collect::<Result<_>>()?;
    Ok(impact)
}
