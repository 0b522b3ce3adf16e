//! The `mix` stage: finds the files and the functions that a compiler or a flag breaks.
//!
//! It builds the bad version with some of its translation units compiled in another way.

mod functions;
mod mixer;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use whybroke_cli::{Common, Inputs};
use whybroke_schemas::build::{Build, Mix, Recipe};
use whybroke_schemas::mixture::Mixture;
use whybroke_schemas::{Artifact, Kind};
use whybroke_sources::Tree;
use whybroke_variants::SearchOptions;

use crate::mixer::Mixer;

/// Finds the translation units that must be optimised for a test to fail.
#[derive(clap::Parser)]
#[command(name = "whybroke-mix", version)]
pub struct Args {
    /// The bad build with the project's own flags, and its outcomes
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// The regressed test [default: the first]
    #[arg(long, value_name = "NAME")]
    test: Option<String>,
    /// Find those that must not be compiled as in this build, and then their functions
    #[arg(long, value_name = "BUILD")]
    against: Option<PathBuf>,
    #[command(flatten)]
    search: SearchOptions,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    args.common.start_threads()?;
    let inputs = Inputs::open(&args.inputs, &[Kind::Build, Kind::Outcomes])?;
    let bad: Build = inputs.one()?;
    let (tree, outcomes) = (Tree::scan(&bad.source)?, inputs.outcomes_of(bad.tree)?);
    let mut regressed = outcomes.iter().filter(|it| it.fails_anew());
    let test = regressed.find(|it| args.test.as_ref().is_none_or(|name| it.test.name == *name));
    let mixer = Mixer {
        test: test.context("the outcomes hold no such regressed test")?,
        bad: &bad,
        cache: args.common.cache()?,
        slots: args.search.slots(&args.common)?,
        max_builds: args.search.max_builds,
        deadline: args.search.max_time.map(|it| Instant::now() + it),
    };
    let compilers = |build: &Build| {
        let all = build
            .compilations
            .iter()
            .flat_map(|own| own.units.iter().map(|it| (it.clone(), own.compiler.clone())));
        BTreeMap::from_iter(all)
    };
    let (own, others) = (
        compilers(&bad),
        args.against.as_deref().map(Build::read).transpose()?.map(|it| compilers(&it)),
    );
    let differs = |unit: &&String| {
        others.as_ref().is_none_or(|all| all.get(*unit).is_some_and(|it| *it != own[*unit]))
    };
    let units = Vec::from_iter(own.keys().filter(differs).cloned());
    let recipe = |kept: &[String]| match &others {
        None => {
            let mix = Mix { optimised: kept.iter().cloned().collect(), ..Mix::default() };
            Recipe { keep_optimisation: false, mix, ..bad.recipe.clone() }
        }
        Some(others) => {
            let borrowed = units
                .iter()
                .filter(|it| !kept.contains(it))
                .map(|it| (it.clone(), others[it].clone()));
            Recipe {
                mix: Mix { borrowed: borrowed.collect(), ..Mix::default() },
                ..bad.recipe.clone()
            }
        }
    };
    let files = mixer.fewest(&units, |kept| (tree.clone(), recipe(kept)))?;
    let functions = match others {
        Some(_) if !files.is_empty() => functions::isolate(&mixer, &tree, &recipe(&files), &files)?,
        _ => Vec::new(),
    };
    Mixture { test: mixer.test.test.name.clone(), files, functions }
        .write(&args.common.output, inputs.digests())
}
