//! `whybroke analyze`: the phases, each a list of jobs that is known once the one before has ended.

mod bisect;
mod explain;
mod inquiry;
mod isolate;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use whybroke_cli::wrong_call;
use whybroke_schemas::changes::Sides;
use whybroke_sources::Version;

use self::inquiry::Inquiry;
use crate::analysis::Analysis;
use crate::history::Memory;
use crate::options::Options;
use crate::surprises;
use crate::verdicts::{BuildRegressed, Unsteady};

pub(crate) fn run(options: Options) -> Result<ExitCode> {
    let start = Instant::now();
    options.validate()?;
    surprises::retrying(&options, |options| attempt(options, start))
}

fn attempt(options: &Options, start: Instant) -> Result<ExitCode> {
    let project = std::env::current_dir()?;
    let named = options.good.as_deref().filter(|name| !name.is_empty());
    let bad = Version::resolve(options.bad.as_deref(), &project)?;
    if named.is_some() && !options.history {
        return compare(options, &Sides { good: Version::resolve(named, &project)?, bad }, start);
    }
    if named.is_none() && options.good_env != options.bad_env {
        return compare(options, &Sides { good: bad.clone(), bad }, start);
    }
    ensure!(
        !options.flaky && options.slower.is_none(),
        wrong_call!("--flaky and --slower need --good, and no --history")
    );
    ensure!(
        !options.running.print_jobs,
        wrong_call!("--print-jobs needs --good, and no --history")
    );
    let (survey, outcomes) = Analysis::survey(options, &bad)?;
    let failing =
        Vec::from_iter(outcomes.iter().filter(|it| it.fails_anew()).map(|it| it.test.name.clone()));
    let mut memory = Memory::open(&survey.workspace)?;
    let is_first = memory.is_empty() && !options.history;
    memory.record(&outcomes, &failing)?;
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
    compare(options, &Sides { good, bad }, start)
}

fn compare(options: &Options, versions: &Sides<Version>, start: Instant) -> Result<ExitCode> {
    let result = Analysis::run(options, Some(&versions.good), &versions.bad, |analysis| {
        let forbidden = whybroke_tracer::check_ptrace().err();
        let can_trace = !options.judges_build
            && forbidden.inspect(|error| analysis.warn(&error.to_string())).is_none();
        let searched = analysis.for_searching()?;
        let builds_before = analysis.engine.work.get().builds;
        let (coverage, search_start) = (Vec::new(), Instant::now());
        Inquiry {
            analysis,
            versions,
            searched,
            coverage,
            can_trace,
            start,
            search_start,
            builds_before,
        }
        .run()
    });
    match result {
        Err(error) if error.is::<BuildRegressed>() => {
            compare(&options.judging_build(), versions, start)
        }
        Err(error) if error.is::<Unsteady>() => {
            compare(&Options { is_unsteady: true, ..options.clone() }, versions, start)
        }
        result => result,
    }
}
