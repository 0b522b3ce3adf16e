//! `whybroke analyze`: finds the two versions to compare, and explains what has regressed.

mod commits;
mod conditions;
mod explain;
mod isolate;
pub(crate) mod recording;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use whybroke_cli::wrong_call;
use whybroke_sources::Version;

use crate::analysis::Analysis;
use crate::history::Memory;
use crate::options::Options;

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    options.validate()?;
    let compare = |good, bad| {
        Analysis::judge(options, Some(good), bad, false)?.conclude(Analysis::explain_all)
    };
    let project = std::env::current_dir()?;
    let named = options.good.as_deref().filter(|name| !name.is_empty());
    let bad = Version::resolve(options.bad.as_deref(), &project)?;
    if named.is_some() && !options.history {
        return compare(Version::resolve(named, &project)?, bad);
    }
    if named.is_none() && options.good_env != options.bad_env {
        return compare(bad.clone(), bad);
    }
    ensure!(
        !options.flaky && options.slower.is_none(),
        wrong_call!("--flaky and --slower need --good, and no --history")
    );
    ensure!(
        !options.running.print_jobs,
        wrong_call!("--print-jobs needs --good, and no --history")
    );
    let survey = Analysis::judge(options, None, bad.clone(), true)?;
    let failing = Vec::from_iter(survey.regressed().map(|it| it.test.name.clone()));
    let mut memory = Memory::open(&survey.workspace)?;
    let is_first = memory.is_empty() && !options.history;
    memory.record(&survey.verdicts, &failing)?;
    let good = match memory.restore(&failing)? {
        Some(folder) => Version::Folder(folder),
        None if named.is_some() && !failing.is_empty() => Version::resolve(named, &project)?,
        None if is_first && !failing.is_empty() => {
            return Err(wrong_call!(
                "no state is known in which {} passed; name the version that works with --good, or as \
             `good` in whybroke.toml",
                whybroke_wording::one_line(&failing[0])
            ));
        }
        None => return survey.finish(),
    };
    drop(survey);
    compare(good, bad)
}
