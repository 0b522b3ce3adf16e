//! The `check` stage: finds the chain of each failing run, against a passing run of the same test
//! and against the models of all passing runs.

mod compare;
mod models;
mod names;
mod story;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use whybroke_cli::{Common, Inputs};
use whybroke_invariants::convergence::doubt;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Sides;
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::findings::{Basis, Chain, Findings};
use whybroke_schemas::trace::{Run, TraceFile};
use whybroke_schemas::{Artifact, Digest, Kind};
use whybroke_wording::{count, ending};

use crate::models::{Anomalies, Models};
use crate::story::Traced;

/// Finds the steps from the cause to the failure in each failing run.
///
/// Traces of one test, with --origins, on the bad version and on the twin or the good one give the
/// steps; without them, the models do. A second failing trace, made with --randomise, shows what
/// differs by itself. Traces of tests that pass on the bad version show which changes are intended.
///
/// Without changes, it lists what each failing run invalidates or extends in models of its own version.
#[derive(clap::Parser)]
#[command(name = "whybroke-check", version)]
pub struct Args {
    /// Invariants and traces; perhaps the changes, automata, builds and culprits
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// List each moment at which a run leaves the models, and not only the first of each kind
    #[arg(long)]
    all_moments: bool,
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
    ];
    let inputs = Inputs::open(&args.inputs, &kinds)?;
    let mut models = Models::read(&inputs)?;
    models.lists_all = args.all_moments;
    let bad = models.trees.bad;
    let files =
        inputs.paths(Kind::Traces).into_iter().map(TraceFile::open).collect::<Result<Vec<_>>>()?;
    ensure!(!files.is_empty(), Inputs::missing(Kind::Traces));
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
    let with_origins = own().filter(|it| it.preamble.origins).flat_map(|it| &it.runs);
    let with_origins: Vec<&String> = with_origins.map(|it| &it.test).collect();
    for file in own() {
        let is_wanted = |run: &Run| {
            run.end.regressed && (file.preamble.origins || !with_origins.contains(&&run.test))
        };
        for (index, anomalies) in evidence.models.check(file, is_wanted)? {
            chains.push(evidence.chain(Traced { file, index }, anomalies)?);
            findings.warnings.extend(warning(&file.runs[index]));
        }
    }
    // The reduced input's story comes first when it is whole and shorter.
    chains.sort_by_key(|(it, is_whole): &(Chain, bool)| {
        let length = it.steps.len() as u64 + it.omitted;
        (it.test.clone(), !is_whole, if *is_whole { length } else { 0 }, it.reduced)
    });
    findings.chains = chains.into_iter().map(|it| it.0).collect();
    if findings.chains.iter().any(|it| it.basis == Basis::Models && !it.steps.is_empty()) {
        findings.warnings.extend(doubt(&evidence.models.invariants.convergence));
    }
    findings.warnings.sort();
    findings.write(&args.common.output, inputs.digests())
}

impl Evidence {
    /// Also returns whether the chain leads all the way from changed code to the failure.
    fn chain(&self, failing: Traced, anomalies: Anomalies) -> Result<(Chain, bool)> {
        let (trees, Run { test, end, .. }) = (self.models.trees, failing.run());
        let (reduced, events, filtered) = (end.reduced, end.events, anomalies.filtered);
        let mut chain = Chain { test: test.clone(), reduced, filtered, events, ..Chain::default() };
        let find = |holds: &dyn Fn(&TraceFile) -> bool| {
            self.files.iter().filter(|it| holds(it)).find_map(|file| {
                let index = file
                    .runs
                    .iter()
                    .position(|it| it.test == *test && it.end.reduced == reduced)?;
                Some(Traced { file, index })
            })
        };
        let twin = find(&|it| ![trees.good, trees.bad].contains(&it.preamble.tree));
        let mut is_whole = false;
        let passing =
            twin.or_else(|| find(&|it| it.preamble.tree == trees.good && trees.good != trees.bad));
        if let Some(passing) =
            passing.filter(|it| it.file.preamble.origins && failing.file.preamble.origins)
        {
            let again = find(&|it| it.preamble.tree == trees.bad && it.preamble.randomised);
            let (tree, points) = (passing.file.preamble.tree, &failing.file.preamble.points);
            let judge = self.models.judge(points, &anomalies);
            let story = story::tell(
                Sides { bad: failing, good: passing },
                again,
                &self.folder(tree),
                &judge,
            )?;
            (chain.steps, chain.omitted, chain.differences) =
                (story.steps, story.omitted, story.differences);
            is_whole = story.is_whole;
            chain.basis =
                if twin.is_some() || self.is_twin(tree) { Basis::Twin } else { Basis::Good };
        }
        if chain.steps.is_empty() {
            (chain.basis, chain.steps) = (Basis::Models, anomalies.findings.clone());
            chain.omitted = story::shorten(&mut chain.steps);
        }
        self.models.add_courses(failing.file, failing.index, &mut chain.steps)?;
        chain.steps.iter_mut().for_each(|it| self.models.qualify(it));
        Ok((Chain { anomalies: anomalies.findings, ..chain }, is_whole))
    }

    /// When the culprit is the whole diff, the twin has the good version's sources.
    fn is_twin(&self, tree: Digest) -> bool {
        self.twins.iter().any(|it| it.tree == tree)
    }

    /// What the paths of the bad version's built tree and of another have in common.
    fn folder(&self, other: Digest) -> Vec<u8> {
        let root = |tree| {
            let build = self.twins.iter().chain(&self.builds).find(|it| it.tree == tree)?;
            Some(build.root.as_os_str().as_encoded_bytes())
        };
        let Some((bad, other)) = root(self.models.trees.bad).zip(root(other)) else {
            return Vec::new();
        };
        bad.iter().zip(other).take_while(|(a, b)| a == b).map(|it| *it.0).collect()
    }
}

fn warning(Run { test, end, .. }: &Run) -> Option<String> {
    if end.reduced {
        None
    } else if end.truncated {
        Some(format!(
            "the trace of {test} stops after {}; what came later was left out",
            count(end.events, "event")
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
