//! `whybroke impact`.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use whybroke_cli::Outputs;
use whybroke_cli::wrong_call;
use whybroke_schemas::impact::{Defect, Direction, Impact};

use crate::extract::Binaries;
use crate::extract::Extraction;
use crate::promela::{self, Encoding};
use crate::spin::Spin;
use crate::study::Study;
use crate::verdicts::{Model, NODE_LIMIT};
use crate::{given, json, names, terminal};

/// The most nodes that are ranked, since the work grows with the square of their number.
const RANKING_LIMIT: usize = 3_000;

/// Find which classes or files a defect can reach, checked by SPIN
///
/// With neither --defect nor --report, it verifies the sound model, and ranks all nodes by the harm
/// that a defect in each would do.
#[derive(clap::Args)]
#[group(id = "impact")]
pub struct Args {
    /// A folder of Java, C or C++ sources
    #[arg(required_unless_present = "network")]
    dir: Option<PathBuf>,
    /// A defective class or file; or a defective edge, as 'A->B'. Repeatable
    #[arg(long, value_name = "NAME")]
    defect: Vec<String>,
    /// Take the network from this file, with lines such as `A -> B`, in place of the sources
    #[arg(long, value_name = "FILE", conflicts_with_all = ["report", "traces"])]
    network: Option<PathBuf>,
    /// Put the defects where the culprits of this report.json are
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Traces of the program, which show calls through pointers and calls that all runs make
    #[arg(long, value_name = "FILE", num_args = 1..)]
    traces: Vec<PathBuf>,
    /// Where the project's programs and libraries are, from which C and C++ edges are taken. They need
    /// debug information [default: DIR]
    #[arg(long, value_name = "DIR|FILE", conflicts_with = "network")]
    binaries: Vec<PathBuf>,
    /// Whether a defect spreads to what its node calls, or to what calls it
    #[arg(long, value_parser = ["calls", "callers"], default_value = "calls")]
    direction: String,
    /// A property to check, such as '<> end_reached' or '[] !affected(Status)'
    #[arg(long, value_name = "FORMULA")]
    ltl: Option<String>,
    /// The form of the model
    #[arg(long, value_enum, default_value_t)]
    encoding: Encoding,
    /// Also show one random run of the first model, from this seed
    #[arg(long, value_name = "SEED", num_args = 0..=1, default_missing_value = "1")]
    simulate: Option<u32>,
    /// The time for each search, after which it is incomplete
    #[arg(long, value_name = "SECONDS", value_parser = whybroke_cli::seconds, default_value = "60")]
    max_time: Duration,
    /// How many threads and processes to use at once [default: one a core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Where model.pml, impact.html and impact.json go
    #[arg(long, value_name = "DIR", default_value = "whybroke-out")]
    pub out: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let jobs = whybroke_cli::jobs_or_cores(args.jobs);
    rayon::ThreadPoolBuilder::new().num_threads(jobs).build_global()?;
    let mut study = args.study(jobs)?;
    let formula =
        args.ltl.as_ref().map(|it| promela::formula(&study.impact.network, it)).transpose()?;
    let Impact { defects, network, .. } = &study.impact;
    let limit = if defects.is_empty() { RANKING_LIMIT } else { NODE_LIMIT };
    ensure!(
        network.nodes.len() <= limit,
        "the network has {} nodes, past the limit of {RANKING_LIMIT}, or {NODE_LIMIT} with --defect; give a part of the sources",
        network.nodes.len()
    );

    let mut models = Vec::new();
    for defect in defects.iter().map(Some).chain(defects.is_empty().then_some(None)) {
        let model = Model::new(&study.impact, defect, args.encoding, formula.as_deref())?;
        let name = if models.is_empty() {
            "model.pml".to_owned()
        } else {
            format!("model-{}.pml", models.len() + 1)
        };
        Outputs(&args.out).write(&name, model.text.as_bytes())?;
        models.push(model);
    }
    let ranking = defects.is_empty().then(|| Model::of_each_node(&study.impact)).transpose()?;
    ranking
        .iter()
        .try_for_each(|it| Outputs(&args.out).write("model-ranking.pml", it.text.as_bytes()))?;

    let verified = Spin::find(args.max_time)
        .and_then(|spin| study.verify(&spin, &models, ranking.as_ref(), args.simulate));
    study
        .impact
        .warnings
        .extend(verified.as_ref().err().map(|it| format!("nothing is verified: {it:#}")));
    json::write(&study, &Outputs(&args.out).claim("impact.json")?)?;
    Outputs(&args.out).write(
        "impact.html",
        whybroke_page::impact::document(
            &study.impact,
            study.sound.as_ref(),
            (study.unresolved.len(), study.calls),
        )
        .as_bytes(),
    )?;
    verified.with_context(|| {
        format!("{} is written, but not verified", args.out.join("model.pml").display())
    })?;
    terminal::print(&study, &args.out)
}

impl Args {
    fn study(&self, jobs: usize) -> Result<Study> {
        let mut extraction = Extraction::default();
        if let Some(file) = &self.network {
            extraction.network = given::network(file)?;
        } else if let Some(folder) = &self.dir {
            ensure!(folder.is_dir(), "{} is not a folder", folder.display());
            let places = if self.binaries.is_empty() {
                std::slice::from_ref(folder)
            } else {
                &self.binaries
            };
            let binaries = Binaries::under(places, folder)?;
            extraction = Extraction::of(
                folder,
                &binaries,
                &Vec::from_iter(self.traces.iter().map(|it| &**it)),
                jobs,
            )?;
            let reason =
                extraction.warnings.first().map(|it| format!("; {it}")).unwrap_or_default();
            ensure!(
                !extraction.network.nodes.is_empty(),
                "{} holds no class or function in Java, C or C++{reason}",
                folder.display()
            );
        }
        let culprits = self
            .report
            .as_ref()
            .map(|it| culprits(it, &extraction))
            .transpose()?
            .unwrap_or_default();
        let Extraction { network, unresolved, calls, warnings, binaries, .. } = extraction;
        let direction =
            if self.direction == "calls" { Direction::Calls } else { Direction::Callers };
        let mut impact = Impact { network, direction, defects: Vec::new(), warnings };
        impact.defects =
            self.defect.iter().map(|it| names::find_defect(&impact, it)).collect::<Result<_>>()?;
        impact
            .defects
            .extend(culprits.into_iter().map(|node| Defect { node, ..Defect::default() }));
        Ok(Study { impact, sound: None, simulation: Vec::new(), calls, unresolved, binaries })
    }
}

/// Finds the nodes that contain a report's culprit hunks. If it has no culprit, its first step or
/// its best suspect is used.
fn culprits(path: &Path, extraction: &Extraction) -> Result<BTreeSet<usize>> {
    let report: Value = serde_json::from_str(&whybroke_cli::read_text(path)?)
        .with_context(|| format!("{} is no report.json", path.display()))?;
    let failures = report["failures"].as_array().into_iter().flatten();
    let places = failures.flat_map(|it| {
        it["culprit"]["hunks"].as_array().map_or(vec![&it["chain"][0]], Vec::from_iter)
    });
    let places = places
        .chain([&report["suspects"][0]])
        .filter_map(|it| Some((it["file"].as_str()?, it["line"].as_u64()? as u32)));
    let places = Vec::from_iter(places);
    let first = places.first().with_context(|| format!("{} names no culprit", path.display()))?.0;
    // The analysed folder may be only a part of the project that the report is about.
    let nodes_at = |&(file, line): &(&str, u32)| {
        let tails = std::iter::successors(Some(file), |it| Some(it.split_once('/')?.1));
        tails.map(|it| extraction.nodes_at(it, line)).find(|it| !it.is_empty())
    };
    let nodes = BTreeSet::from_iter(places.iter().filter_map(nodes_at).flatten());
    ensure!(
        !nodes.is_empty(),
        wrong_call!(
            "the culprit is in {first}, which holds no class or function of this folder; give the root of the bad version"
        )
    );
    Ok(nodes)
}
