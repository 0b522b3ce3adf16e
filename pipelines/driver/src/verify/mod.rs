//! `whybroke verify`: judges a candidate fix by the tests of the last analysis, in its warm trees.

mod parting;
mod summary;

use std::fs;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Side;
use whybroke_schemas::outcomes::{Outcome, Outcomes, Suite};
use whybroke_sources::{Version, copy_files};
use whybroke_wording::{count, one_line, printable};

use self::summary::Summary;
use crate::engine::Engine;
use crate::job::Job;

use crate::pair::{Scope, Target, Way};
use crate::reporting::REGRESSED;
use crate::stored::Stored;
use crate::workspace::Workspace;

/// Judge a fix: is each regression gone, and does no passing test break?
///
/// It builds the working tree, or the bad version with PATCH, and runs the tests of the last
/// analysis. It exits with 0 if the fix holds, and with 3 if it does not.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A patch that `git apply` takes in the root of the bad version
    patch: Option<PathBuf>,
    /// The folder of the analysis [default: as for analyze]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Where its built copies are [default: where the analysis has left them]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// How many processes and threads to use at once [default: one a core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

struct Verification {
    stored: Stored,
    workspace: Workspace,
    engine: Engine,
    /// The copy of the candidate's sources.
    source: PathBuf,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let out = args
        .out
        .clone()
        .map_or_else(|| crate::config::options(&[]).map(|it| it.running.out), Ok)?;
    let stored = Stored::open(&out)?;
    let bad = stored.build()?;
    let (workspace, engine) = stored.engine(args.cache.clone(), args.jobs)?;
    let variables = whybroke_process::own_variables(&bad.source);
    let readable = Vec::from_iter(variables.values().filter_map(|it| it.to_str()));
    whybroke_cli::create_workspace(&workspace.trees, &readable)?;
    whybroke_cli::begin_analysis(&workspace.trees)?;
    let source = workspace.trees.join("fix-source");
    let own = Verification { stored, workspace, engine, source };
    own.export(args.patch.as_deref(), &bad)?;

    let say = |text: &str| writeln!(anstream::stdout(), "{}", printable(text));
    let build =
        own.building("fix.build", &bad, &Target::own(Side::Bad, Way::Strict).slot(), &own.source);
    if let Err((_, _, error)) = own.engine.attempt("Building the fix", &[build])? {
        say(&format!("not fixed: it does not build. {error:#}"))?;
        return Ok(REGRESSED.into());
    }
    let summary = Summary::new(&own.stored.failures, own.known()?, own.test(&bad)?);
    say(&summary.text(&out))?;
    for failure in summary.unmended() {
        match own.parting(failure) {
            Ok(lines) => lines.iter().try_for_each(|it| say(it))?,
            Err(error) if error.is::<crate::engine::Stop>() => return Err(error),
            Err(error) => say(&format!("\nWhere the runs now part is not known: {error:#}"))?,
        }
    }
    Ok(if summary.holds() { ExitCode::SUCCESS } else { REGRESSED.into() })
}

impl Verification {
    /// The tests and the kept files stay those of the analysis, so that no edit of them counts as a fix.
    fn export(&self, patch: Option<&Path>, bad: &Build) -> Result<()> {
        let project = std::env::current_dir()?;
        match patch {
            Some(path) => {
                Version::Folder(bad.source.clone()).export(&self.source, None)?;
                apply(&whybroke_cli::read_bytes(path)?, &self.source).with_context(|| {
                    format!("{} does not apply to the bad version", path.display())
                })?;
            }
            None => Version::resolve(self.stored.index.folder.as_deref(), &project)?
                .export(&self.source, None)?,
        }
        let kept = self.stored.read::<Suite>(&self.stored.index.suite)?.kept;
        let differs = |it: &&PathBuf| {
            fs::read(self.source.join(it))
                .is_ok_and(|own| fs::read(bad.source.join(it)).is_ok_and(|it| it != own))
        };
        if let all @ [first, ..] = &Vec::from_iter(kept.iter().filter(differs))[..] {
            let files = count(all.len(), "file");
            eprintln!(
                "warning: the edits of {files} of the tests are left out, such as {}",
                one_line(first.as_os_str().as_encoded_bytes())
            );
        }
        copy_files(&bad.source, &kept, &self.source)?;
        whybroke_sources::mark_unedited(&self.source, &kept)
    }

    /// A job that builds `source` as `model` was built.
    fn building(&self, name: &str, model: &Build, slot: &str, source: &Path) -> Job {
        let job = Job::new("build", name)
            .argument(source)
            .option("slot", self.workspace.trees.join(slot));
        model.recipe.arguments().into_iter().fold(job, Job::argument)
    }

    fn known(&self) -> Result<Vec<Outcome>> {
        let shards = self
            .stored
            .index
            .outcomes
            .iter()
            .map(|it| Ok(self.stored.read::<Outcomes>(it)?.outcomes));
        Ok(shards.collect::<Result<Vec<_>>>()?.concat())
    }

    fn test(&self, bad: &Build) -> Result<Vec<Outcome>> {
        let (index, mut jobs) = (&self.stored.index, Vec::new());
        if index.slower.is_some() {
            let (slot, source) = (
                Target::own(Side::Good, Way::Strict).slot(),
                self.workspace.source(Scope::Outer, Side::Good),
            );
            jobs.push(self.building("fix-good.build", bad, &slot, &source));
        }
        let tests = Job::new("run-tests", "fix.outcomes")
            .reading(["fix.build"])
            .reading(jobs.iter().map(|it| &it.name))
            .reading(index.outcomes.iter().chain(self.stored.all("reductions")))
            .artifacts("carried", self.stored.all("carried"))
            .number("slower", index.slower);
        jobs.push(tests.argument("--fix"));
        self.engine.run("Running the tests", &jobs)?;
        Ok(self.stored.read::<Outcomes>("fix.outcomes")?.outcomes)
    }
}

/// An editor or a shell may have saved the patch in UTF-16, with other line ends than its sources
/// have, or without the last.
fn apply(patch: &[u8], folder: &Path) -> Result<()> {
    let decoded = whybroke_cli::without_byte_order_mark(patch.to_vec());
    ensure!(
        !decoded.starts_with(b"d\0") && !decoded.starts_with(b"-\0") && !decoded.starts_with(b"\0"),
        "it seems to be UTF-16 with no byte order mark; save it as UTF-8"
    );
    let lines = decoded.strip_suffix(b"\n").unwrap_or(&decoded).split(|&it| it == b'\n');
    let plain =
        Vec::from_iter(lines.flat_map(|it| [it.strip_suffix(b"\r").unwrap_or(it), b"\n"])).concat();
    whybroke_sources::apply(&decoded, folder)
        .or_else(|error| whybroke_sources::apply(&plain, folder).or(Err(error)))
}
