//! The options that all searches take.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

/// A build uses several cores itself, so it takes this many jobs to make room for another.
const JOBS_A_BUILD: usize = 2;

/// The budget and the place of a search.
#[derive(clap::Args)]
pub struct SearchOptions {
    /// The folder in which variants are built [default: the output's name plus .slots]
    #[arg(long, value_name = "DIR")]
    slots: Option<PathBuf>,
    /// Give the best result so far after this many builds
    #[arg(long, value_name = "N")]
    pub max_builds: Option<u64>,
    /// Give the best result so far after this time
    #[arg(long, value_name = "SECONDS", value_parser = whybroke_cli::seconds)]
    pub max_time: Option<Duration>,
    /// The bad version's build with the project's own flags, in which way the answer is checked
    #[arg(long, value_name = "BUILD")]
    pub check_with: Option<PathBuf>,
}

impl SearchOptions {
    pub fn slots(&self, common: &whybroke_cli::Common) -> Result<PathBuf> {
        Ok(std::path::absolute(
            self.slots.clone().unwrap_or_else(|| common.output.with_added_extension("slots")),
        )?)
    }

    /// How many variants to build at once. Running ahead would spend builds that the user has counted.
    pub fn workers(&self, jobs: usize) -> usize {
        if self.max_builds.is_some() { 1 } else { (jobs / JOBS_A_BUILD).clamp(1, 14) }
    }
}
