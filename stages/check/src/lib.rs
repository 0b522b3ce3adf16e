//! The `check` stage: finds where each failing run leaves the models of the passing runs.

mod chain;
mod counterparts;
mod order;
mod values;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use whybroke_cli::{Common, Inputs, count};
use whybroke_flow::Calls;
use whybroke_schemas::automata::Automata;
use whybroke_schemas::changes::Changes;
use whybroke_schemas::findings::Findings;
use whybroke_schemas::invariants::Invariants;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::trace::{Item, RunEnd, TraceReader};
use whybroke_schemas::{Artifact, Kind};

use crate::chain::Log;
use crate::counterparts::Counterparts;
use crate::order::OrderCheck;
use crate::values::ValueCheck;

/// Lists where failing runs break the invariants and leave the automata, in order of time.
#[derive(clap::Parser)]
#[command(name = "whybroke-check", version)]
pub struct Args {
    /// The changes, invariants, automata, and traces of the bad version
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    common: Common,
}

struct Models {
    changes: Changes,
    invariants: Invariants,
    automata: Automata,
}

pub fn run(args: Args) -> Result<()> {
    let inputs = Inputs::open(
        &args.inputs,
        &[Kind::Changes, Kind::Invariants, Kind::Automata, Kind::Traces],
    )?;
    let models =
        Models { changes: inputs.one()?, invariants: inputs.one()?, automata: inputs.one()? };
    ensure!(
        [models.invariants.tree, models.automata.tree] == [models.changes.trees.good; 2],
        "the models are not of the good version of these changes; infer them from its traces"
    );
    let traces = inputs.paths(Kind::Traces);
    ensure!(!traces.is_empty(), Inputs::missing(Kind::Traces));
    let mut findings = Findings { chains: Vec::new(), warnings: Vec::new() };
    for path in traces {
        check_file(path, &models, &mut findings)?;
    }
    findings.chains.sort_by(|a, b| a.test.cmp(&b.test));
    findings.warnings.sort();
    findings.write(&args.common.output, inputs.digests())
}

fn check_file(path: &Path, models: &Models, findings: &mut Findings) -> Result<()> {
    let (preamble, mut reader) = TraceReader::open(path)?;
    ensure!(
        preamble.tree == models.changes.trees.bad,
        "{} is not a trace of the bad version of these changes; trace the bad build",
        path.display()
    );
    let points = &preamble.points;
    let counterparts = Counterparts::new(points, &models.changes);
    let values = ValueCheck::new(points, &counterparts, &models.invariants);
    let mut order = OrderCheck::new(points, &counterparts, &models.automata)?;
    let (mut log, mut calls) = (Log::new(points, String::new()), Calls::new(points));
    while let Some(item) = reader.next_item()? {
        match item {
            Item::Run(test) => (log, calls) = (Log::new(points, test), Calls::new(points)),
            Item::Event(event) => {
                log.advance(&event);
                calls.event(&event, &mut order.observer(&mut log));
                values.check(&event, &mut log);
            }
            Item::End(end) => {
                if matches!(end.end, End::Exited(_)) && end.crash.is_none() && !end.truncated {
                    calls.abandon_all(&mut order.observer(&mut log));
                }
                let chain = log.finish(&end);
                findings.warnings.extend(warning(&chain.test, &end));
                findings.chains.push(chain);
            }
        }
    }
    Ok(())
}

fn warning(test: &str, end: &RunEnd) -> Option<String> {
    if end.truncated {
        Some(format!(
            "the trace of {test} stops after {}; what came later was not checked",
            count(end.events, "event")
        ))
    } else if end.end != end.untraced_end {
        Some(format!(
            "{test} {} when traced, but {} before; its chain may not show the failure",
            end.end, end.untraced_end
        ))
    } else if end.events == 0 {
        Some(format!("{test} reached none of the functions that were traced"))
    } else {
        None
    }
}
