//! The `build` stage: builds one version, and records where the built tree is.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use whybroke_builder::{Failure, Order, Slot, Start};
use whybroke_cli::{Common, FailedBuild, Inputs, Manner};
use whybroke_schemas::build::{Build, Mix, Recipe};
use whybroke_schemas::outcomes::End;
use whybroke_schemas::{Artifact, Digest, Kind};
use whybroke_sources::{Tree, Version};
use whybroke_wording::{ending, printable};

/// Builds a copy of one version, with debug information and without optimisation.
#[derive(clap::Parser)]
#[command(name = "whybroke-build", version)]
pub struct Args {
    /// The version to build [default: the working tree]
    #[arg(value_name = "REV|DIR")]
    source: Option<String>,
    /// Runs once in the copy, and again when its inputs change
    #[arg(long, value_name = "CMD")]
    configure: Option<String>,
    /// Runs for each build
    #[arg(long, value_name = "CMD")]
    build: String,
    /// Keep the project's own optimisation level
    #[arg(long)]
    keep_optimisation: bool,
    /// Keep it only for this translation unit. Repeatable
    #[arg(long, value_name = "FILE")]
    optimise: Vec<String>,
    /// With --keep-optimisation: add only lines to the debug information of optimised code
    #[arg(long, requires = "keep_optimisation")]
    lean: bool,
    /// A lean build and outcomes of the bad version. Compile only the units that the failing tests
    /// enter, and those that differ from that build; borrow the others. Repeatable
    #[arg(long, value_name = "FILE", conflicts_with_all = ["keep_optimisation", "optimise", "plain"])]
    draft: Vec<PathBuf>,
    /// With --draft: also borrow those that differ. The result only serves as a hint
    #[arg(long, requires = "draft")]
    stale: bool,
    /// Drop -Werror
    #[arg(long)]
    ignore_warnings: bool,
    /// Start from an empty folder, whatever the slot holds
    #[arg(long)]
    clean: bool,
    /// Build with no watch and no cache; and with no shim, unless another option changes flags
    #[arg(long)]
    plain: bool,
    /// The time limit of each command
    #[arg(long, value_name = "SECONDS", default_value_t = 7200)]
    build_timeout: u64,
    /// The folder that keeps the copy between builds [default: the output's name plus .slot]
    #[arg(long, value_name = "DIR")]
    slot: Option<PathBuf>,
    /// Do nothing if each of these files has its digest. Repeatable
    #[arg(long, num_args = 2, value_names = ["FILE", "DIGEST"])]
    unless: Vec<PathBuf>,
    /// Refuse sources that do not have this digest
    #[arg(long, value_name = "DIGEST")]
    only: Option<String>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    let is_there = |[file, digest]: &[PathBuf; 2]| {
        Digest::of_file(file).is_ok_and(|it| *digest == Path::new(&it.to_string()))
    };
    if !args.unless.is_empty() && args.unless.as_chunks().0.iter().all(is_there) {
        return Ok(());
    }
    args.common.start_threads()?;
    let output = &args.common.output;
    let version = Version::resolve(args.source.as_deref(), &std::env::current_dir()?)?;
    let folder = args.slot.unwrap_or_else(|| output.with_added_extension("slot"));
    let cache = args.common.cache()?;
    let lent = Inputs::open(&args.draft, &[Kind::Build, Kind::Outcomes])?;
    let lender = lent.optional::<Build>()?;
    let outcomes = lender.as_ref().map(|it| lent.outcomes_of(it.tree)).transpose()?;
    let tests = Vec::from_iter(outcomes.iter().flatten().filter(|it| it.fails_anew()));
    let draft = lender.map(|it| whybroke_drafts::first(&it, &tests, args.stale, &cache));
    let slot = Slot::open(&folder, cache.folder())?;
    let tree = version.tree(&slot.folder().join("source"))?;
    ensure!(
        args.only.is_none_or(|it| it == tree.digest().to_string()),
        "that version is no longer in the cache; run the analysis again"
    );
    let recipe = Recipe {
        configure: args.configure,
        build: args.build,
        keep_optimisation: args.keep_optimisation,
        ignore_warnings: args.ignore_warnings,
        mix: Mix { optimised: args.optimise.into_iter().collect(), ..Mix::default() },
        git_directory: None,
        is_plain: args.plain,
        is_lean: args.lean,
        draft: draft.transpose()?.flatten(),
        timeout_seconds: args.build_timeout,
    };
    let start = if args.clean { Start::Clean } else { Start::Warm };
    let order = Order {
        tree: &tree,
        recipe: &recipe,
        start,
        setting: None,
        deadline: None,
        script_limit: None,
        builds_lowered: false,
    };
    let built = whybroke_drafts::build(&slot, &order, &tests, &cache)?;
    let build = built.result.map_err(|Failure { command, end, output, .. }| FailedBuild {
        message: format!(
            "`{command}` {}:\n{}\n{} The copy is {}, and all of the output is in {}.",
            ending(end),
            excerpt(&output),
            advice(&tree),
            slot.root(&tree).display(),
            slot.log().display()
        ),
        manner: Manner {
            has_exited: matches!(end, End::Exited(_)),
            is_configured: command == recipe.build,
            // GCC and Clang both name the flag beside a warning that it has made an error.
            is_strict: printable(&output).contains("[-Werror"),
        },
    })?;
    build.write(output, &[build.tree])
}

/// Names what a copy of the version lacks, if that shows.
fn advice(tree: &Tree) -> String {
    let modules = std::fs::read(tree.root.join(".gitmodules")).map(printable).unwrap_or_default();
    let mut modules = modules.lines().filter_map(|it| it.trim().strip_prefix("path = "));
    let is_absent = |module: &&str| !tree.files.keys().any(|it| Path::new(it).starts_with(module));
    let general = "Make that command work in a clean copy of this version; `whybroke analyze --keep` adds files that it lacks.";
    match modules.find(is_absent) {
        Some(module) => format!(
            "{general} The submodule {module} is not checked out; run `git submodule update --init`."
        ),
        None => general.to_owned(),
    }
}

fn excerpt(output: &[u8]) -> String {
    let lines = whybroke_complaints::build_excerpt(output).into_iter();
    Vec::from_iter(lines.map(|line| format!("  | {:.300}", printable(line)))).join("\n")
}
