//! The options of `whybroke analyze` and `whybroke localize`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use whybroke_cli::wrong_call;
use whybroke_schemas::changes::Sides;
use whybroke_test_runner::SuiteOptions;

#[derive(Clone, Debug, clap::Parser)]
#[command(args_override_self = true)]
pub(crate) struct Options {
    /// The version that works [default: the last state in which the failing tests passed]
    #[arg(long, value_name = "REV|DIR")]
    pub good: Option<String>,
    /// Prefer that state to --good, as watch does
    #[arg(long)]
    pub history: bool,
    /// The version that fails [default: the working tree]
    #[arg(long, value_name = "REV|DIR")]
    pub bad: Option<String>,
    /// Runs once in each copy, and again when its inputs change
    #[arg(long, value_name = "CMD")]
    pub configure: Option<String>,
    /// Runs for each variant
    #[arg(long, value_name = "CMD")]
    pub build: Option<String>,
    /// The time limit of each of those two commands [default: 7200]
    #[arg(long, value_name = "SECONDS")]
    pub build_timeout: Option<u64>,

    #[command(flatten)]
    pub suite: SuiteOptions,
    /// Files to take from the working tree into every version, and never revert. Repeatable
    #[arg(long, value_name = "GLOB")]
    pub keep: Vec<String>,

    /// A variable for the good version's configure, build and tests. Repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub good_env: Vec<(String, String)>,
    /// The same for the bad version. With either, --good defaults to the bad version's sources
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub bad_env: Vec<(String, String)>,
    /// Expect a failure that shows only in some runs, however rare, and sample for it
    #[arg(long, help_heading = "Analysis")]
    pub flaky: bool,
    /// A test also regresses when it costs at least so many times what it does on the good version
    #[arg(long, value_name = "RATIO", value_parser = whybroke_cli::ratio, help_heading = "Analysis")]
    pub slower: Option<f64>,
    /// Skip delta debugging, and analyse the whole diff
    #[arg(long, help_heading = "Analysis")]
    pub no_isolate: bool,
    /// Stop when the first bad commit is known
    #[arg(long, conflicts_with = "no_isolate", help_heading = "Analysis")]
    pub commit_only: bool,
    /// Give the best culprit so far after this many builds of variants [default: 90 for each cause]
    #[arg(long, value_name = "N", help_heading = "Analysis")]
    pub max_builds: Option<u64>,
    /// The time for the search of the commit and the culprit [default: none]; also for sampling, and for the reruns of localize [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = whybroke_cli::seconds, help_heading = "Analysis")]
    pub max_time: Option<Duration>,
    /// Do not shrink the failing test's input
    #[arg(long, overrides_with = "reduce", help_heading = "Analysis")]
    pub no_reduce: bool,
    /// Shrink the input even where its runs cannot be confined to a scratch folder
    #[arg(long, help_heading = "Analysis")]
    pub reduce: bool,
    /// The time for shrinking [default: a quarter of the time so far, and at least 5]
    #[arg(long, value_name = "SECONDS", value_parser = whybroke_cli::seconds, help_heading = "Analysis")]
    pub reduce_time: Option<Duration>,
    /// Do not rerun tests with forced values
    #[arg(long, help_heading = "Analysis")]
    pub no_rerun: bool,
    /// Do not look for the classes and files that depend on the culprit
    #[arg(long, help_heading = "Analysis")]
    pub no_impact: bool,
    /// Show the call stack of each step
    #[arg(long, help_heading = "Analysis")]
    pub stacks: bool,
    /// The tracing back end
    #[arg(long, value_parser = ["auto", "native", "breakpoints", "gdb"], default_value = "auto", help_heading = "Analysis")]
    pub tracer: String,
    /// Let the automata learn calls of functions outside the project
    #[arg(long, help_heading = "Analysis")]
    pub library_calls: bool,

    /// Take no shortcut: real checkouts and clean builds, with no watch, no cached objects and no cached verdicts
    #[arg(long, help_heading = "Analysis")]
    pub plain: bool,
    /// Exit with 3 when a test regressed
    #[arg(long, help_heading = "Analysis")]
    pub fail_on_regression: bool,

    #[command(flatten)]
    pub running: Running,
}

/// Where and how fast the work is done. No result depends on these.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Running")]
pub(crate) struct Running {
    /// How many processes and threads to use at once [default: one a core, or as `make -j` allows]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Where the report, logs and artifacts go
    #[arg(long, value_name = "DIR", default_value = "whybroke-out")]
    pub out: PathBuf,
    /// Where results and built copies stay between runs [default: whybroke in the user's cache folder]
    #[arg(long, value_name = "DIR")]
    pub cache: Option<PathBuf>,
    /// Trim the cache to this size after the run
    #[arg(long, value_name = "SIZE", default_value = "10GB")]
    pub cache_size: ByteSize,
    /// Neither use nor keep results
    #[arg(long)]
    pub no_cache: bool,
    /// Into how many jobs the tests are dealt [default: by their number and -j]
    #[arg(long, value_name = "N")]
    pub shards: Option<NonZeroUsize>,
    /// Where the tests, the tracing and the inference run
    #[arg(long, value_enum, default_value_t)]
    pub executor: Executor,
    /// An argument for sbatch, such as --slurm-arg=--partition=short. Repeatable
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    pub slurm_arg: Vec<String>,
    /// Have Slurm run the builds and the search for hunks too
    #[arg(long)]
    pub slurm_builds: bool,
    /// How long the output of an ended task may take to show in the shared folder
    #[arg(long, value_name = "SECONDS", value_parser = whybroke_cli::seconds, default_value = "30")]
    pub slurm_wait: Duration,
    /// Print the next phase's jobs as JSON and stop; call again when they have run
    #[arg(long)]
    pub print_jobs: bool,
    #[arg(long = crate::events::AS_JSON, hide = true)]
    pub json_events: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum Executor {
    #[default]
    Local,
    Slurm,
}

impl Options {
    pub(crate) fn variables(&self) -> Sides<&[(String, String)]> {
        Sides { good: &self.good_env, bad: &self.bad_env }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(
            self.build.is_some(),
            wrong_call!(
                "give the command that builds the project with --build, such as --build make"
            )
        );
        self.suite.validate()
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let is_name =
        |it: &str| !it.is_empty() && it.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    let (name, value) = text
        .split_once('=')
        .filter(|it| is_name(it.0))
        .ok_or("expected NAME=VALUE, such as CC=clang")?;
    Ok((name.to_owned(), value.to_owned()))
}
