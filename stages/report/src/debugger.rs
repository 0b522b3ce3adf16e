//! The GDB script of each step, and the command that runs it.

use std::ffi::OsString;

use anyhow::Result;
use whybroke_gdb_script::{Rerun, stopping_script};
use whybroke_schemas::build::{Build, Recipe};
use whybroke_schemas::write_atomically;
use whybroke_wording::{finding_text, printable};

use crate::analysis::Analysis;
use crate::failure::Failure;

const GDB: &str = "gdb -q -x";

/// `step` counts from 1. There is no script without the plan of the failing run.
pub(crate) fn command(analysis: &Analysis, failure: &Failure, step: usize) -> Option<String> {
    failure.pair.plan.as_ref().map(|_| analysis.command(GDB, &name(failure, step)))
}

/// The same, to be run in the output folder.
pub(crate) fn command_in_output(failure: &Failure, step: usize) -> Option<String> {
    failure.pair.plan.as_ref().map(|_| format!("{GDB} {}", name(failure, step)))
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
        build: &build_command(build)?,
        root: &build.root,
        test: &test,
        input: failure.input.as_ref().filter(|_| chain.reduced).map(|it| &it.1),
    };
    for (number, step) in (1..).zip(&chain.steps) {
        let title = printable(format!("step {number}: {}", finding_text(step)));
        let script = stopping_script(plan, &rerun, &step.moment, &title);
        write_atomically(&analysis.folder.join(name(failure, number)), script.as_bytes())?;
    }
    Ok(())
}

fn name(failure: &Failure, step: usize) -> String {
    format!("steps/{}-{step}.gdb", failure.number)
}

/// A report that comes from the cache has no built tree.
fn build_command(Build { recipe, source, root, .. }: &Build) -> Result<Vec<OsString>> {
    let Recipe {
        configure,
        build,
        keep_optimisation,
        ignore_warnings,
        mix,
        git_directory,
        timeout_seconds,
    } = recipe;
    let options: [(&str, Option<OsString>); 5] = [
        ("--slot=", root.parent().map(Into::into)),
        ("--build=", Some(build.into())),
        ("--configure=", configure.as_ref().map(Into::into)),
        ("--git-directory=", git_directory.as_ref().map(Into::into)),
        ("--build-timeout=", Some(timeout_seconds.to_string().into())),
    ];
    let mut words = vec![whybroke_process::sibling("whybroke-build")?.into(), source.into()];
    words.extend(
        options
            .into_iter()
            .filter_map(|(flag, value)| Some(OsString::from_iter([flag.into(), value?]))),
    );
    words.extend(keep_optimisation.then(|| "--keep-optimisation".into()));
    words.extend(ignore_warnings.then(|| "--ignore-warnings".into()));
    words.extend(mix.optimised.iter().map(|it| format!("--optimise={it}").into()));
    Ok(words)
}
