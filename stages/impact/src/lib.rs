//! The `impact` stage and `whybroke impact`: what else a defect can reach, checked by SPIN.
//!
//! `code` reads the sources, `extract` joins them into a network, `promela` encodes that, and
//! `verdicts` asks `spin`. The stage asks only what `reach` can tell with no model.

mod code;
pub mod command;
mod extract;
mod given;
mod graph;
mod json;
mod names;
mod promela;
mod reach;
mod spin;
mod study;
mod terminal;
#[cfg(test)]
mod tests;
mod verdicts;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;
use whybroke_cli::{Common, Inputs};
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Changes;
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::impact::{Defect, Direction, Impact};
use whybroke_schemas::{Artifact, Kind};

use crate::extract::{Binaries, Extraction};

/// How many of the culprits' nodes are analysed.
const DEFECT_LIMIT: usize = 3;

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
    // What the build leaves out, such as a bundled test framework, is often most of the sources.
    let compiled = BTreeSet::from_iter(build.compilations.iter().flat_map(|it| &it.sources));
    let compiled =
        Vec::from_iter(compiled.into_iter().map(|it| PathBuf::from(OsStr::from_bytes(it))));
    let (is_native, traces) =
        (changes.files.iter().all(|it| !it.path().ends_with(".java")), inputs.paths(Kind::Traces));
    match is_native && !compiled.is_empty() {
        true => Extraction::of_files(&build.source, &compiled, &binaries, &traces, jobs),
        false => Extraction::of(&build.source, &binaries, &traces, jobs),
    }
    .map(|it| of_culprits(it, &changes, &culprits))
    .unwrap_or_else(|error| Impact { warnings: vec![format!("{error:#}")], ..Impact::default() })
    .write(&args.common.output, inputs.digests())
}

fn of_culprits(extraction: Extraction, changes: &Changes, culprits: &Culprits) -> Impact {
    let hunks = culprits.hunks(changes).into_iter();
    let mut nodes = Vec::from_iter(
        hunks.flat_map(|it| extraction.nodes_at(changes.files[it.file].path(), it.line())),
    );
    let (mut seen, network) = (BTreeSet::new(), extraction.network);
    nodes.retain(|&it| seen.insert(it) && !network.edges.is_empty());

    let defect = |node| Defect { node, edge: None, verdict: reach::to_callers(&network, node) };
    let defects = nodes.into_iter().take(DEFECT_LIMIT).map(defect).collect();
    Impact { network, direction: Direction::Callers, defects, warnings: Vec::new() }
}
