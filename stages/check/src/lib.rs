//! The `check` stage: finds the chain of each failing run, against a passing run of the same test
//! and against the models of all passing runs.

#![expect(
    clippy::mutable_key_type,
    reason = "the key of an event leaves out the runs that it refers to"
)]

mod compare;
mod graph;
mod models;
mod runs;
mod slice;
mod tell;
#[cfg(test)]
mod tests;
mod trail;
pub mod why;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use whybroke_cli::{Common, Inputs};
use whybroke_invariants::convergence::doubt;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Sides;
use whybroke_schemas::complaints::{Complaint, Source};
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::facts::{Deed, Fact};
use whybroke_schemas::findings::{Basis, Chain, FindingKind, Findings, Flaw, StepRole};
use whybroke_schemas::measures::Regression;
use whybroke_schemas::trace::{Run, TraceFile};
use whybroke_schemas::{Artifact, Digest, Header, Kind};
use whybroke_wording::{count, ending, limit};

use crate::models::{Anomalies, Judge, Models};
use crate::runs::{Runs, Traced};

/// The most steps that the models give.
const STEP_LIMIT: usize = 10;

/// Finds the steps from the cause to the failure in each failing run.
///
/// Traces of one test, with --dependences, on the bad version and on the twin or the good one give the
/// steps; without them, the models do. A second failing trace, made with --randomise, shows what
/// differs by itself. Traces of tests that pass on the bad version show which changes are intended.
///
/// Without changes, it lists what each failing run invalidates or extends in models of its own version.
#[derive(clap::Parser)]
#[command(name = "whybroke-check", version)]
pub struct Args {
    /// Traces, and invariants or the changes or both; perhaps automata, conditions, builds and culprits
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// List each moment at which a run leaves the models, and not only the first of each kind
    #[arg(long)]
    all_moments: bool,
    /// Only compare the runs. The first traces are of the failing version
    #[arg(long)]
    no_models: bool,
    #[command(flatten)]
    common: Common,
}

struct Evidence {
    files: Vec<TraceFile>,
    models: Models,
    builds: Vec<Build>,
    twins: Vec<Build>,
}

pub fn run(args: Args) -> Result<()> {
    let kinds = [
        Kind::Changes,
        Kind::Invariants,
        Kind::Automata,
        Kind::Traces,
        Kind::Build,
        Kind::Culprits,
        Kind::Conditions,
    ];
    let (inputs, cache) = (Inputs::open(&args.inputs, &kinds)?, args.common.cache()?);
    // With no models, the order of the traces tells the versions apart.
    let first =
        inputs.paths(Kind::Traces).first().map(|it| Header::digest_of_body(it)).transpose()?;
    let key = cache.key(&(inputs.digests(), first, args.all_moments, args.no_models));
    cache.file(key, &args.common.output, || check(&args, &inputs))
}

fn check(args: &Args, inputs: &Inputs) -> Result<()> {
    let files =
        inputs.paths(Kind::Traces).into_iter().map(TraceFile::open).collect::<Result<Vec<_>>>()?;
    let first = files.first().ok_or_else(|| Inputs::missing(Kind::Traces))?;
    let mut models =
        if args.no_models { Models::none(first.preamble.tree) } else { Models::read(inputs)? };
    models.lists_all = args.all_moments;
    let bad = models.trees.bad;
    let is_own = |file: &&TraceFile| file.preamble.tree == bad && !file.preamble.randomised;
    ensure!(
        files.iter().any(|it| is_own(&it)),
        "no input is a trace of the bad version; trace the bad build, and give the changes if the models are of another"
    );
    for file in files.iter().filter(is_own) {
        models.excuse(file)?;
    }
    let culprits = inputs.optional::<Culprits>()?.unwrap_or_default().culprits;
    let twins = culprits.into_iter().flat_map(|it| it.twin).map(|it| it.build).collect();
    let evidence = Evidence { files, models, builds: inputs.all()?, twins };

    let mut findings = Findings::default();
    let mut chains = Vec::new();
    let own = || evidence.files.iter().filter(is_own);
    let sliceable = own().filter(|it| it.preamble.dependences).flat_map(|it| &it.runs);
    let sliceable: Vec<&String> = sliceable.map(|it| &it.test).collect();
    for file in own() {
        let is_wanted = |run: &Run| {
            run.end.regressed && (file.preamble.dependences || !sliceable.contains(&&run.test))
        };
        for (index, anomalies) in evidence.models.check(file, is_wanted)? {
            let mut chain = evidence.chain(Traced { file, index }, anomalies)?;
            // Valgrind and LeakSanitizer are left out of a traced run, which then has nothing to fail it.
            let lacks_tool = file.runs[index].end.passed
                && matches!(chain.complaint, Some(Complaint { source: Source::Sanitizer(_), .. }));
            let candidates = chain.strands.iter_mut().flat_map(|strand| &mut strand.candidates);
            candidates.filter(|_| lacks_tool).for_each(|own| own.step.remedies.clear());
            whybroke_strands::choose(&mut chain);
            let tells_rounds = chain.steps.iter().any(|it| {
                matches!(
                    it.fact,
                    Fact::Observed { deed: Deed::Spin { .. } | Deed::Repeat { .. }, .. }
                )
            });
            findings
                .warnings
                .extend(warning(&file.runs[index]).filter(|_| !lacks_tool && !tells_rounds));
            chains.push(chain);
        }
    }
    // The reduced input's story comes first when it is whole and shorter.
    chains.sort_by_key(|it: &Chain| {
        let is_whole = it.basis != Basis::Models && it.flaw.is_none();
        let length = it.steps.len() as u64 + it.omitted;
        (it.test.clone(), !is_whole, if is_whole { length } else { 0 }, it.reduced)
    });
    findings.chains = chains;
    if findings.chains.iter().any(|it| it.basis == Basis::Models && !it.steps.is_empty()) {
        findings.warnings.extend(doubt(&evidence.models.invariants.convergence));
    }
    findings.warnings.sort();
    findings.warnings.dedup();
    findings.write(&args.common.output, inputs.digests())
}

impl Evidence {
    fn chain(&self, failing: Traced, anomalies: Anomalies) -> Result<Chain> {
        let (trees, Run { test, end, .. }) = (self.models.trees, failing.run());
        let (reduced, events, filtered) = (end.reduced, end.events, anomalies.filtered);
        let pinned = Sides { bad: failing.run().extent.is_pinned, good: false };
        let blank =
            Chain { test: test.clone(), reduced, filtered, events, pinned, ..Chain::default() };
        let mut chain = blank.clone();
        let find = |holds: &dyn Fn(&TraceFile) -> bool| {
            self.files
                .iter()
                .filter(|it| holds(it))
                .find_map(|file| Traced::find(file, test, reduced))
        };
        let twin = find(&|it| ![trees.good, trees.bad].contains(&it.preamble.tree));
        let good = find(&|it| {
            it.preamble.tree == trees.good && trees.good != trees.bad && it.preamble.dependences
        });
        let again = find(&|it| it.preamble.tree == trees.bad && it.preamble.randomised);
        let judge = Judge::new(&self.models, &failing.file.preamble.points, &anomalies);
        let mut is_slower = false;
        for passing in twin
            .into_iter()
            .chain(good)
            .filter(|it| it.file.preamble.dependences && failing.file.preamble.dependences)
        {
            let (tree, runs) = (passing.file.preamble.tree, Sides { bad: failing, good: passing });
            let roots = Sides::from_fn(|side| self.root(runs[side].file.preamble.tree));
            let runs = Runs::compare(runs, again, roots)?;
            let basis =
                if tree != trees.good || self.is_twin(tree) { Basis::Twin } else { Basis::Good };
            chain = runs.tell(Chain { basis, ..blank.clone() }, &judge)?;
            is_slower = runs.effects.bad.regression == Regression::Slower;
            if chain.strands.first().is_none_or(|strand| strand.flaw != Some(Flaw::UnsoundTwin)) {
                break;
            }
        }
        // The models know nothing of costs.
        if chain.strands.is_empty() && !is_slower {
            (chain.basis, chain.steps) = (Basis::Models, anomalies.findings.clone());
            // The start is nearest to the cause, and the last may be the crash.
            if chain.steps.len() > STEP_LIMIT {
                chain.omitted =
                    chain.steps.drain(STEP_LIMIT - 1..chain.steps.len() - 1).count() as u64;
            }
            let crashes = chain.steps.iter_mut().filter(|step| step.kind == FindingKind::Crash);
            crashes.for_each(|step| step.role = StepRole::Symptom);
        }
        let candidates = chain.strands.iter_mut().flat_map(|strand| &mut strand.candidates);
        let mut steps = Vec::from_iter(candidates.map(|own| &mut own.step).chain(&mut chain.steps));
        self.models.add_courses(failing.file, failing.index, &mut steps)?;
        steps.into_iter().for_each(|step| self.models.qualify(step));
        Ok(Chain { anomalies: anomalies.findings, ..chain })
    }

    /// When the culprit is the whole diff, the twin has the good version's sources.
    fn is_twin(&self, tree: Digest) -> bool {
        self.twins.iter().any(|it| it.tree == tree)
    }

    /// Empty if no input is that build.
    fn root(&self, tree: Digest) -> Vec<u8> {
        let build = self.twins.iter().chain(&self.builds).find(|it| it.tree == tree);
        build.map_or(Vec::new(), |it| it.root.as_os_str().as_encoded_bytes().into())
    }
}

fn warning(Run { test, end, extent, .. }: &Run) -> Option<String> {
    if end.reduced {
        None
    } else if end.truncated {
        let (events, reached) = (count(end.events, "event"), limit(extent.limit?));
        Some(format!(
            "the trace of {test} stops after {events}, at the limit on {reached}; what came later was left out"
        ))
    } else if end.end != end.untraced_end {
        Some(format!(
            "{test} {} when traced, but {} before; its chain may not show the failure",
            ending(end.end),
            ending(end.untraced_end)
        ))
    } else if end.events == 0 {
        Some(format!("{test} reached none of the functions that were traced"))
    } else if end.passed {
        Some(format!("{test} passed when traced; its chain may not show the failure"))
    } else {
        None
    }
}
