//! The GDB script of each step, and the command that runs it.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use whybroke_cli::Outputs;
use whybroke_footprint::Places;
use whybroke_gdb_script::{Rerun, stopping_script};
use whybroke_schemas::build::Build;
use whybroke_wording::{finding_text, printable};

use crate::analysis::Analysis;
use crate::failure::Failure;

const GDB: &str = "gdb -q -x";

/// `step` counts from 1. There is no script without the plan of the failing run.
pub(crate) fn command(folder: &Path, failure: &Failure, step: usize) -> Option<String> {
    failure.pair.plan.as_ref().map(|_| crate::wording::command(GDB, folder, &name(failure, step)))
}

pub(crate) fn write_scripts(analysis: &Analysis, failure: &Failure) -> Result<()> {
    let (Some(build), Some(plan), Some(chain), Some(outcome)) = (
        &failure.pair.build,
        &failure.pair.plan,
        &failure.chain,
        analysis.outcome(&failure.tests[0]),
    ) else {
        return Ok(());
    };
    let mut test = Vec::new();
    for (name, value) in whybroke_process::own_variables(&build.source) {
        let assignment = [name.as_encoded_bytes(), b"=", value.as_encoded_bytes()].concat();
        test.extend([b"export ", &shlex::bytes::try_quote(&assignment)?[..], b"\n"].concat());
    }
    test.extend(&outcome.test.command[..]);
    let rerun = Rerun {
        top: &Places::of_root(&build.root).top(),
        guard: &whybroke_process::sibling("whybroke-guard")?,
        build: &build_command(build)?,
        root: &build.root,
        test: &test,
        input: failure.input.as_ref().filter(|_| chain.reduced).map(|it| &it.1),
    };
    for (number, step) in (1..).zip(&chain.steps) {
        let title = printable(format!("step {number}: {}", finding_text(step)));
        let script = stopping_script(plan, &rerun, &step.moment, &title);
        Outputs(&analysis.folder).write(&name(failure, number), script.as_bytes())?;
    }
    Ok(())
}

fn name(failure: &Failure, step: usize) -> String {
    format!("steps/{}-{step}.gdb", failure.number)
}

/// The cache may have been trimmed by the time that the script is run.
fn build_command(Build { recipe, source, root, .. }: &Build) -> Result<Vec<OsString>> {
    let slot = OsString::from_iter(["--slot=".as_ref(), Places::of_root(root).slot.as_os_str()]);
    let words = [whybroke_process::sibling("whybroke-build")?.into(), source.into(), slot];
    Ok(words.into_iter().chain(recipe.arguments()).collect())
}
