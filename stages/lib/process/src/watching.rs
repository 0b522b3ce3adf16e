//! Asks the guard for the footprint of its command.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use whybroke_footprint::{Purpose, Watch};
use whybroke_schemas::Artifact;
use whybroke_schemas::footprint::Footprint;

use crate::Finished;

/// These tell the guard where to write the footprint, and that the command is a test.
const REPORT: &str = "WHYBROKE_FOOTPRINT";
const ISOLATE: &str = "WHYBROKE_ISOLATE";
pub(crate) const VARIABLES: [&str; 2] = [REPORT, ISOLATE];

/// As [`crate::run`], for a command in the root of a built tree.
pub fn run_with_footprint(
    command: &mut Command,
    limit: Duration,
    purpose: Purpose,
) -> Result<(Finished, Footprint)> {
    let report = watch_into(command, purpose)?;
    let finished = crate::run(command, limit)?;
    Ok((finished, Footprint::read(&report)?))
}

/// Returns the file to which the command's guard will write the footprint.
pub(crate) fn watch_into(command: &mut Command, purpose: Purpose) -> Result<tempfile::TempPath> {
    let root = command.get_current_dir().unwrap_or(Path::new("."));
    let report = tempfile::NamedTempFile::new_in(root.parent().unwrap_or(root))?.into_temp_path();
    command.env(REPORT, &report).envs((purpose == Purpose::Test).then_some((ISOLATE, "")));
    Ok(report)
}

/// Runs `command` in the guard, with a watch if one was asked for.
pub(crate) fn around<T>(command: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(report) = std::env::var_os(REPORT) else { return command() };
    let purpose = std::env::var_os(ISOLATE).map_or(Purpose::Build, |_| Purpose::Test);
    let watch = Watch::start(&std::env::current_dir()?, purpose)?;
    let result = command();
    let mut footprint = watch.finish();
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    footprint.cpu_time =
        Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds() as u64);
    // The cache knows our own programs by their content, wherever they are installed.
    let ours = std::env::current_exe()?.with_file_name("whybroke-");
    footprint.touches.retain(|it| {
        !it.path().as_os_str().as_encoded_bytes().starts_with(ours.as_os_str().as_encoded_bytes())
    });
    footprint.write(report.as_ref(), &[])?;
    result
}
