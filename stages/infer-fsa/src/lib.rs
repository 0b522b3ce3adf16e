//! The `infer-fsa` stage: learns, for each function, an automaton over its lines and calls.

mod kbehavior;
mod orders;
mod sequences;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use whybroke_cli::{Common, Inputs};
use whybroke_schemas::automata::{Automata, FunctionModel, Step};
use whybroke_schemas::changes::{Changes, Side};
use whybroke_schemas::trace::TraceFile;
use whybroke_schemas::{Artifact, Kind};

use crate::sequences::Sequences;

/// Learns one automaton a function, from traces or from models to merge.
///
/// Given the changes, it leaves the changed lines out.
#[derive(clap::Parser)]
#[command(name = "whybroke-infer-fsa", version)]
pub struct Args {
    /// Traces of the good version, earlier outputs of this stage, and perhaps the changes
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// Only gather the distinct sequences, for a later merge
    #[arg(long)]
    partial: bool,
    /// Note instead what comes before each call in one file of `trace-collect --nearby`, for a condition
    #[arg(long, conflicts_with = "partial")]
    orders: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    args.common.start_threads()?;
    let inputs = Inputs::open(&args.inputs, &[Kind::Traces, Kind::Automata, Kind::Changes])?;
    let (cache, output) = (args.common.cache()?, &args.common.output);
    let key = cache.key(&(inputs.digests(), args.partial, args.orders));
    cache.file(key, output, || match &inputs.paths(Kind::Traces)[..] {
        _ if !args.orders => infer(&inputs, args.partial)?.write(output, inputs.digests()),
        [traces] => orders::gather(&TraceFile::open(traces)?)?.write(output, inputs.digests()),
        _ => Err(whybroke_cli::wrong_call!("--orders takes one file of traces")),
    })
}

fn infer(inputs: &Inputs, is_partial: bool) -> Result<Automata> {
    let mut parts: Vec<Automata> = inputs.all()?;
    let traces = inputs.paths(Kind::Traces).into_par_iter();
    parts.extend(traces.map(sequences::gather).collect::<Result<Vec<_>>>()?);
    let tree = whybroke_cli::common_tree(parts.iter().map(|part| part.tree))?;
    let mut merged = Sequences::default();
    parts
        .into_iter()
        .flat_map(|part| part.functions)
        .for_each(|function| merged.add_model(function));
    let mut functions = merged.into_models();

    if !is_partial {
        let changes: Option<Changes> = inputs.optional()?;
        ensure!(
            changes.as_ref().is_none_or(|changes| changes.trees.good == tree),
            "the traces are not of the good version of these changes; trace the good build"
        );
        let changes = changes.unwrap_or_default();
        functions.par_iter_mut().for_each(|function| learn(function, &changes));
    }
    Ok(Automata { tree, functions })
}

/// Learns the automaton. The result depends on the order of the sequences, so they are sorted,
/// shortest first.
fn learn(model: &mut FunctionModel, changes: &Changes) {
    let lines = changes.line_map(Side::Good, &model.function.file);
    let kept: Vec<bool> = model
        .steps
        .iter()
        .map(|step| !matches!(step, Step::Line(line) if lines.get(*line).is_none()))
        .collect();
    let unchanged = |sequence: &Vec<u32>| {
        let mut steps: Vec<u32> =
            sequence.iter().copied().filter(|&step| kept[step as usize]).collect();
        steps.dedup();
        steps
    };
    let mut sequences: Vec<Vec<u32>> = model.sequences.iter().map(unchanged).collect();
    sequences.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    sequences.dedup();
    model.automaton = Some(kbehavior::learn(&sequences));
}
