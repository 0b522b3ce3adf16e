//! What the command lines of all stages share: inputs in any order, shards, and exit statuses.

mod inputs;
mod outputs;
mod receipt;
mod shard;
mod texts;
mod work;
mod workspace;

use std::fmt;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use clap::Arg;
use whybroke_cache::Cache;
use whybroke_schemas::Artifact;

pub use inputs::{Inputs, common_tree};
pub use outputs::Outputs;
pub use receipt::{FailedBuild, Manner, RECEIPT, Receipt};
pub use shard::Shard;
pub use texts::{read_bytes, read_text, without_byte_order_mark};
pub use work::Work;
pub use workspace::{WORKSPACE, begin_analysis, create_workspace, open_cache};

/// Parses the command line, runs a stage, and turns its result into an exit status.
pub fn main<Args: clap::Parser>(run: impl FnOnce(Args) -> Result<()>) -> ExitCode {
    let option =
        |name| Arg::new(name).long(name).value_parser(clap::value_parser!(PathBuf)).hide(true);
    let matches = Args::command().args([RECEIPT, WORKSPACE].map(option)).get_matches();
    matches.get_one::<PathBuf>(WORKSPACE).into_iter().for_each(|it| workspace::join(it));
    let result = run(Args::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()));
    let receipt = Receipt::of(&result);
    if receipt.work != Work::NONE {
        eprintln!("builds, test runs, traces and events: {}", receipt.work);
    }
    if matches.contains_id(RECEIPT) {
        let [own, children] = whybroke_process::cpu_times().map(|it| it.as_secs_f64());
        eprintln!("CPU seconds: {own:.3}, and {children:.3} in commands");
    }
    let kept = matches.get_one(RECEIPT).map_or(Ok(()), |path: &PathBuf| receipt.write(path, &[]));
    result.and(kept).map_or_else(report, |()| ExitCode::SUCCESS)
}

/// Starts a line of a stage's standard output that the driver shows at once, and leaves on the screen.
pub const ANNOUNCEMENT: &str = "- ";

pub fn announce(news: &str) {
    println!("{ANNOUNCEMENT}{}", whybroke_wording::one_line(news));
}

/// Prints an error and gives the exit status for it.
pub fn report(error: Error) -> ExitCode {
    report_by(error, |text| _ = writeln!(io::stderr(), "error: {text}"))
}

/// As [`report`], with another way to print.
pub fn report_by(error: Error, print: impl FnOnce(String)) -> ExitCode {
    // A reader such as `head` has seen all that it wants.
    if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    print(shown(&error));
    ExitCode::from(if error.is::<WrongCall>() { 2 } else { 1 })
}

/// An error may quote the user's files, and what their commands have printed.
fn shown(error: &Error) -> String {
    whybroke_wording::printable(whybroke_secrets::mask(format!("{error:#}")))
}

/// An error in how the command was called, as opposed to a job that could not be done.
#[derive(Debug)]
pub struct WrongCall(pub String);

impl fmt::Display for WrongCall {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for WrongCall {}

/// Builds a [`WrongCall`] error from a format string.
#[macro_export]
macro_rules! wrong_call {
    ($($format:tt)*) => { anyhow::Error::new($crate::WrongCall(format!($($format)*))) };
}

/// The options of every stage.
#[derive(clap::Args)]
pub struct Common {
    /// The artifact to write
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// How many threads and processes to use at once [default: one a core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Where results stay between runs, for the stages that keep any [default: nowhere]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
}

impl Common {
    pub fn cache(&self) -> Result<Cache> {
        open_cache(self.cache.as_deref())
    }

    /// Sizes the thread pool, and returns its size.
    pub fn start_threads(&self) -> Result<usize> {
        let jobs = jobs_or_cores(self.jobs);
        rayon::ThreadPoolBuilder::new().num_threads(jobs).build_global()?;
        Ok(jobs)
    }
}

pub fn jobs_or_cores(jobs: Option<NonZeroUsize>) -> usize {
    jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get)
}

/// Checks a number of seconds that the user gave.
pub fn duration(seconds: f64) -> Result<Duration> {
    ensure!(seconds > 0.0 && seconds <= 1e9, wrong_call!("{seconds} is not a number of seconds"));
    Ok(Duration::from_secs_f64(seconds))
}

pub fn ratio(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|it: &f64| it.is_finite() && *it > 1.0)
        .ok_or("expected a number above 1, such as 1.5")
}

/// Parses the value of an option that is a number of seconds.
pub fn seconds(text: &str) -> Result<Duration> {
    duration(text.parse().context("expected a number of seconds")?)
}
