//! The `build` stage: builds one version, and records where the built tree is.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use whybroke_builder::{Failure, Order, Slot, Start};
use whybroke_cli::Common;
use whybroke_schemas::Artifact;
use whybroke_schemas::build::Mix;
use whybroke_schemas::build::Recipe;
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
    /// Drop -Werror
    #[arg(long)]
    ignore_warnings: bool,
    /// Start from an empty folder, whatever the slot holds
    #[arg(long)]
    clean: bool,
    /// A git directory that the copy may use as its own, for `git describe` and the like
    #[arg(long, value_name = "DIR")]
    git_directory: Option<PathBuf>,
    /// The time limit of each command
    #[arg(long, value_name = "SECONDS", default_value_t = 7200)]
    build_timeout: u64,
    /// The folder that keeps the copy between builds [default: the output's name plus .slot]
    #[arg(long, value_name = "DIR")]
    slot: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<()> {
    args.common.start_threads()?;
    let output = &args.common.output;
    let version = Version::resolve(args.source.as_deref(), &std::env::current_dir()?)?;
    let folder = args.slot.unwrap_or_else(|| output.with_added_extension("slot"));
    let slot = Slot::open(&folder, args.common.cache()?.folder())?;
    let tree = version.tree(&slot.folder().join("source"))?;
    let recipe = Recipe {
        configure: args.configure,
        build: args.build,
        keep_optimisation: args.keep_optimisation,
        ignore_warnings: args.ignore_warnings,
        mix: Mix { optimised: args.optimise.into_iter().collect(), ..Mix::default() },
        git_directory: args.git_directory.map(std::path::absolute).transpose()?,
        timeout_seconds: args.build_timeout,
    };
    let start = if args.clean { Start::Clean } else { Start::Warm };
    let order = Order { tree: &tree, recipe: &recipe, start, setting: None, deadline: None };
    let build = slot.build(&order)?.map_err(|failure| {
        let Failure { command, end, output } = failure;
        let end = ending(end);
        anyhow!(
            "`{command}` {end}:\n{}\n{} The copy is {}, and all of the output is in {}.",
            excerpt(&output),
            advice(&tree),
            slot.root().display(),
            slot.log().display()
        )
    })?;
    build.write(output, &[build.tree])
}

/// Names what a copy of the version lacks, if that shows.
fn advice(tree: &Tree) -> String {
    let modules = std::fs::read(tree.root.join(".gitmodules")).map(printable).unwrap_or_default();
    let mut modules = modules.lines().filter_map(|it| it.trim().strip_prefix("path = "));
    let is_absent = |module: &&str| !tree.files.keys().any(|it| Path::new(it).starts_with(module));
    let leads_out = |link: &&OsString| {
        let place = tree.root.join(link);
        !place.exists() && place.read_link().is_ok_and(|it| it.starts_with(".."))
    };
    let general = "Make that command work in a clean copy of this version; `whybroke analyze --keep` adds files that it lacks.";
    match (modules.find(is_absent), tree.files.keys().find(leads_out)) {
        (Some(module), _) => format!(
            "{general} The submodule {module} is not checked out; run `git submodule update --init`."
        ),
        (_, Some(link)) => format!(
            "{general} The link {} leads nowhere from a copy; name it with --keep.",
            printable(link.as_encoded_bytes())
        ),
        _ => general.to_owned(),
    }
}

fn excerpt(output: &[u8]) -> String {
    let lines = whybroke_complaints::build_excerpt(output).into_iter();
    Vec::from_iter(lines.map(|line| format!("  | {:.300}", printable(line)))).join("\n")
}
