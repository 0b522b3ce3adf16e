//! The `infer-invariants` stage: learns what the values at each point have in common.

mod evidence;
mod justify;
mod model;
mod sampler;

use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;
use whybroke_cli::{Common, Inputs};
use whybroke_schemas::invariants::{Invariants, PointModel, Spot};
use whybroke_schemas::trace::{Item, TraceReader};
use whybroke_schemas::{Artifact, Kind};

use crate::sampler::Sampler;

/// Learns invariants from traces, or merges models that it wrote earlier.
#[derive(clap::Parser)]
#[command(name = "whybroke-infer-invariants", version)]
pub struct Args {
    /// Traces of the good version, and earlier outputs of this stage
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    args.common.start_threads()?;
    let inputs = Inputs::open(&args.inputs, &[Kind::Traces, Kind::Invariants])?;
    let mut parts: Vec<Invariants> = inputs.all()?;
    parts.extend(
        inputs.paths(Kind::Traces).into_par_iter().map(sample).collect::<Result<Vec<_>>>()?,
    );
    let tree = whybroke_cli::common_tree(parts.iter().map(|part| part.tree))?;
    let runs = parts.iter().map(|part| part.runs).sum();
    let events = parts.iter().map(|part| part.events).sum();
    let points = model::merge(parts.into_iter().flat_map(|part| part.points).collect());
    Invariants { tree, runs, events, points }.write(&args.common.output, inputs.digests())
}

/// The evidence in one trace file, not yet merged or justified.
fn sample(path: &Path) -> Result<Invariants> {
    let (preamble, mut reader) = TraceReader::open(path)?;
    let table = &preamble.points;
    let mut samplers: Vec<Option<Sampler>> = table.points.iter().map(|_| None).collect();
    let (mut runs, mut events) = (0, 0);
    while let Some(item) = reader.next_item()? {
        match item {
            Item::End(end) => (runs, events) = (runs + 1, events + end.events),
            Item::Event(event) => {
                let variables = &table.points[event.point as usize].variables;
                let sampler =
                    samplers[event.point as usize].get_or_insert_with(|| Sampler::new(variables));
                sampler.add(event.values, event.changed);
            }
            Item::Run(_) => {}
        }
    }
    let models =
        table.points.iter().zip(samplers).filter_map(|(point, sampler)| -> Option<PointModel> {
            let function = table.function_of(point);
            let spot = Spot::of(point).filter(|_| !function.one_sided)?;
            Some(sampler?.into_model(function.clone(), spot, &point.variables))
        });
    Ok(Invariants { tree: preamble.tree, runs, events, points: models.collect() })
}
