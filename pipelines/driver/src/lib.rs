//! The `whybroke` command. `decisions` asks for what each claim needs, `queries` turns that into
//! jobs of the stages, and `engine` has GNU Make, Slurm or another scheduler run them.

mod analysis;
mod analyze;
mod cache;
mod config;
mod copies;
mod decisions;
mod engine;
mod events;
mod history;
mod init;
mod job;
mod localize;
mod lsp;
mod manual;
mod options;
mod output;
mod pair;
mod queries;
mod question;
mod reporting;
mod stored;
mod verify;
mod watch;
mod why;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};

/// Tells why a test that passed yesterday fails today.
#[derive(clap::Parser)]
#[command(name = "whybroke", version)]
enum Command {
    /// Explain the tests that pass on the good version and fail on the bad one
    ///
    /// Each option is also a key of the same name in whybroke.toml, and the option wins. Commands
    /// run through sh in the root of a copy of the version concerned.
    Analyze(Box<options::Options>),
    Why(why::Args),
    Verify(verify::Args),
    /// With no good version: rank suspect lines from one version's passing and failing tests
    ///
    /// It takes the options of analyze and reads the same whybroke.toml, less what concerns a good
    /// version.
    Localize(Box<options::Options>),
    /// Run the tests on each save, and analyse one that starts to fail
    ///
    /// It compares with the last state in which the test passed, committed or not. It takes the
    /// options of analyze; --good serves only for tests that it has never seen pass.
    Watch(Box<options::Options>),
    /// Do what watch does as a language server, for an editor
    Lsp(lsp::Args),
    #[command(name = "reduce")]
    Reduce(Box<whybroke_reduce_by_script::Args>),
    #[command(name = "impact")]
    Impact(Box<whybroke_impact::command::Args>),
    /// Write whybroke.toml for this project, and a `make analyze` target to include
    Init(init::Args),
    /// Show or trim the cache
    Cache(cache::Args),
    /// Print any artifact
    Show(whybroke_show::Args),
    /// Write the man pages, and completions for bash, zsh and fish
    Manual(manual::Args),
}

pub fn main() -> ExitCode {
    run().unwrap_or_else(|error| match error.downcast() {
        Ok::<engine::Stop, _>(stop) => ExitCode::from(stop as u8),
        Err(error) => whybroke_cli::report_by(error, |text| events::Event::Error(text).emit()),
    })
}

fn run() -> Result<ExitCode> {
    let command = Command::command().mut_subcommand("localize", localize::trim_help);
    let matches = command.clone().get_matches();
    if matches.subcommand_matches("analyze").is_some_and(|it| it.get_flag("json_events")) {
        events::use_json();
    }
    match Command::from_arg_matches(&matches)? {
        Command::Analyze(_) => analyze::run(&config::complete(&matches)?),
        Command::Why(args) => why::run(&args).map(|()| ExitCode::SUCCESS),
        Command::Verify(args) => verify::run(&args),
        Command::Localize(given) => localize::run(&given, &config::complete(&matches)?),
        Command::Watch(_) => watch::run(&config::complete(&matches)?).map(|()| ExitCode::SUCCESS),
        Command::Lsp(args) => lsp::run(args).map(|()| ExitCode::SUCCESS),
        Command::Reduce(args) => whybroke_reduce_by_script::run(*args).map(|()| ExitCode::SUCCESS),
        Command::Impact(args) => {
            let _lock = output::take_for_impact(&args.out)?;
            whybroke_impact::command::run(&args).map(|()| ExitCode::SUCCESS)
        }
        Command::Init(args) => init::run(&args).map(|()| ExitCode::SUCCESS),
        Command::Cache(args) => cache::run(args).map(|()| ExitCode::SUCCESS),
        Command::Manual(args) => manual::run(&args, command).map(|()| ExitCode::SUCCESS),
        Command::Show(args) => whybroke_show::run(&args).map(|()| ExitCode::SUCCESS),
    }
}
