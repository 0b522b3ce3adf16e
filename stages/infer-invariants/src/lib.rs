//! The `infer-invariants` stage: learns what the values at each point have in common.

mod conditions;
mod daikon;
mod field;
mod justify;
mod learn;
mod model;
mod shape;
mod share;
#[cfg(test)]
mod tests;
mod traces;

use std::path::PathBuf;

use anyhow::Result;
use rayon::prelude::*;
use whybroke_cli::{Common, Inputs};
use whybroke_schemas::invariants::Invariants;
use whybroke_schemas::trace::TraceFile;
use whybroke_schemas::{Artifact, Header, Kind};

use crate::daikon::Declarations;
use crate::share::WorkShare;

/// Learns invariants from the passing runs in traces, or merges models that it wrote earlier.
#[derive(clap::Parser)]
#[command(name = "whybroke-infer-invariants", version)]
pub struct Args {
    /// Traces, earlier outputs of this stage, and Daikon's .decls and .dtrace files, plain or .gz
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// Find instead when changed code breaks this test, from `trace-collect --nearby` and `infer-fsa --orders`, or earlier such outputs
    #[arg(long, value_name = "TEST")]
    condition_of: Option<String>,
    /// The twin's traces of the same runs
    #[arg(long, value_name = "FILE", requires = "condition_of")]
    twin: Option<PathBuf>,
    /// Only gather the visits, for a later merge
    #[arg(long, requires = "condition_of")]
    partial: bool,
    #[command(flatten)]
    common: Common,
}

enum SampleSource {
    Traces(TraceFile),
    Daikon(PathBuf),
}

pub fn run(args: Args) -> Result<()> {
    let jobs = args.common.start_threads()?;
    if let Some(test) = &args.condition_of {
        let inputs = Inputs::open(&args.inputs, &[Kind::Traces, Kind::Orders, Kind::Conditions])?;
        let twin = args.twin.as_deref().map(Header::digest_of_body).transpose()?;
        let (cache, output) = (args.common.cache()?, &args.common.output);
        return cache.file(
            cache.key(&(inputs.digests(), test, twin, args.partial)),
            output,
            || {
                conditions::infer(&inputs, test, args.twin.as_deref(), args.partial)?
                    .write(output, inputs.digests())
            },
        );
    }
    let (texts, artifacts): (Vec<_>, Vec<_>) =
        args.inputs.iter().cloned().partition(|it| daikon::is_named(it));
    let inputs = Inputs::open(&artifacts, &[Kind::Traces, Kind::Invariants])?;
    // Daikon's files are not cached, since hashing them would cost more than a hit saves.
    let cache = if texts.is_empty() { args.common.cache()? } else { Default::default() };
    let output = &args.common.output;
    cache.file(cache.key(&inputs.digests()), output, || {
        infer(&inputs, texts, jobs)?.write(output, inputs.digests())
    })
}

fn infer(inputs: &Inputs, texts: Vec<PathBuf>, jobs: usize) -> Result<Invariants> {
    let (declarations, texts) = Declarations::gather(texts)?;
    let traces = inputs
        .paths(Kind::Traces)
        .into_par_iter()
        .map(|it| TraceFile::open(it).map(SampleSource::Traces));
    let mut sources: Vec<SampleSource> = traces.collect::<Result<_>>()?;
    sources.extend(texts.into_iter().map(SampleSource::Daikon));

    let total = jobs.div_ceil(sources.len().max(1));
    let learn = |number: usize| {
        let share = WorkShare { index: number % total, total };
        match &sources[number / total] {
            SampleSource::Traces(file) => traces::learn(file, share),
            SampleSource::Daikon(path) => daikon::learn(path, &declarations, share),
        }
    };
    // Each result is merged as it arrives, so that memory does not grow with the number of files.
    let learned = (0..sources.len() * total).into_par_iter().map(learn);
    let earlier = inputs.paths(Kind::Invariants).into_par_iter().map(Invariants::read);
    let whole = learned.chain(earlier).try_reduce(Invariants::default, model::join)?;
    Ok(model::justify(whole))
}
