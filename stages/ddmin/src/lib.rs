//! The `ddmin` stage: finds the fewest hunks whose reversal makes each regressed test pass.

mod bench;
mod patch;
mod variant;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use whybroke_cli::{Common, Inputs};
use whybroke_delta::{Budget, Builder, EvenSplitter, Lab, NoResolver, Outcome as Effect, ddmin};
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::{Changes, Hunk};
use whybroke_schemas::culprits::{Culprit, Culprits};
use whybroke_schemas::outcomes::Class;
use whybroke_schemas::{Artifact, Bytes, Kind};
use whybroke_sources::Tree;

use crate::bench::{Cure, Workshop};

/// Isolates the hunks that break each regressed test.
#[derive(clap::Parser)]
#[command(name = "whybroke-ddmin", version)]
pub struct Args {
    /// The changes, the bad build, and its outcomes
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// The folder in which variants are built [default: the output's name plus .slots]
    #[arg(long, value_name = "DIR")]
    slots: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    args.common.start_threads()?;
    let inputs = Inputs::open(&args.inputs, &[Kind::Changes, Kind::Build, Kind::Outcomes])?;
    let (changes, build): (Changes, Build) = (inputs.one()?, inputs.one()?);
    let bad = Tree::scan(&build.source)?;
    ensure!(
        bad.digest() == changes.trees.bad,
        "the build is not of the bad version of these changes"
    );
    let mut open = inputs.outcomes_of(build.tree)?;
    open.retain(|outcome| outcome.class() == Class::Regressed);
    let slots = args.slots.unwrap_or_else(|| args.common.output.with_added_extension("slots"));
    let workshop = Workshop { recipe: build.recipe, slots, builds: 0.into(), test_runs: 0.into() };
    let chosen =
        |deltas: &[usize]| -> Vec<&Hunk> { deltas.iter().map(|&it| &changes.hunks[it]).collect() };
    let assemble = |deltas: &[usize]| variant::variant(&bad, &changes.files, &chosen(deltas));

    let mut found = Culprits::default();
    while !open.is_empty() {
        let test = open.remove(0);
        let mut lab =
            Lab::new(&workshop, Cure { workshop: &workshop, test: &test }, 1, Budget::default());
        lab.assume(&bad, Effect::Lacks);
        let minimum = ddmin(
            &mut lab,
            (0..changes.hunks.len()).collect(),
            assemble,
            &EvenSplitter,
            &mut NoResolver,
        )?;
        let mut tests = vec![test.test.name.clone()];
        if !open.is_empty()
            && let Ok(twin) = (&workshop).build(0, &assemble(&minimum.deltas))?
        {
            for other in std::mem::take(&mut open) {
                match workshop.effect(&other, &twin.root)? {
                    Effect::Shows => tests.push(other.test.name),
                    _ => open.push(other),
                }
            }
        }
        let hunks = chosen(&minimum.deltas);
        let patch = Bytes(patch::patch(&changes.files, &hunks)?);
        let hunks = hunks.into_iter().cloned().collect();
        found.culprits.push(Culprit {
            tests,
            hunks,
            patch,
            minimal: minimum.complete,
            trials: Vec::new(),
        });
    }
    (found.builds, found.test_runs) =
        (workshop.builds.into_inner(), workshop.test_runs.into_inner());
    found.write(&args.common.output, inputs.digests())
}
