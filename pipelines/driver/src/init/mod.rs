//! `whybroke init`: a configuration for the project in this folder, and a target for Make.

mod systems;
mod trial;

use std::fmt::Write as _;
use std::path::Path;

use anyhow::{Result, ensure};
use whybroke_schemas::write_atomically;
use whybroke_sources::Repository;

use crate::config;

const RULES_FILE: &str = "whybroke.mk";
const RULES: &str = "\
# `make analyze` explains the tests that regressed. GOOD=REV names the version that works.
# Including this file leaves the default goal as it is.
whybroke_goal := $(.DEFAULT_GOAL)

.PHONY: analyze
analyze: export WHYBROKE_GOOD = $(value GOOD)
analyze:
\t+@unset GOOD; whybroke analyze $${WHYBROKE_GOOD:+--good \"$$WHYBROKE_GOOD\"} $(WHYBROKE_FLAGS)

.DEFAULT_GOAL := $(or $(whybroke_goal),$(if $(word 2,$(MAKEFILE_LIST)),,analyze))
";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Replace whybroke.toml and whybroke.mk if they exist
    #[arg(long)]
    force: bool,
    /// Do not build the project to try the configuration
    #[arg(long)]
    no_try: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let project = std::env::current_dir()?;
    for file in [config::FILE, RULES_FILE] {
        ensure!(
            args.force || !Path::new(file).exists(),
            "{file} exists; edit it, or replace it with --force"
        );
    }
    let (system, others) = systems::detect(&project)?;
    let good = Repository::containing(&project)?.and_then(|it| it.likely_good());

    let mut text =
        String::from("# Each key is an option of `whybroke analyze`, and the option wins.\n\n");
    let keys = good
        .iter()
        .map(|it| ("good", &it.0))
        .chain(system.keys.iter().map(|(key, value)| (*key, value)));
    for (key, value) in keys {
        writeln!(text, "{key} = {}", toml::Value::from(&value[..]))?;
    }
    writeln!(text, "keep = [\"{RULES_FILE}\"]")?;
    write_atomically(Path::new(config::FILE), text.as_bytes())?;
    write_atomically(Path::new(RULES_FILE), RULES.as_bytes())?;

    println!("Wrote {} for {}, and {RULES_FILE}.\n", config::FILE, system.name);
    text.lines().skip(2).for_each(|line| println!("  {line}"));
    println!();
    system.advice.iter().for_each(|it| println!("{it}"));
    if !others.is_empty() {
        println!(
            "The project also has files for {}. If it is tested with those, change the keys.",
            others.join(" and ")
        );
    }
    if !args.no_try && system.advice.is_none() {
        println!("{}", trial::describe()?);
    }
    match good {
        Some((good, reason)) => println!(
            "Run `whybroke analyze`. It takes {good} for the version that works, as {reason}; --good names another."
        ),
        None => println!(
            "Run `whybroke analyze --good REV`, with the revision or the folder that works."
        ),
    }
    println!(
        "For `make analyze`, add `include {RULES_FILE}` to a Makefile, or run `make -f {RULES_FILE} analyze`."
    );
    Ok(())
}
