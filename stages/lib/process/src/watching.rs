//! Asks the guard for the footprint of its command.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use whybroke_footprint::Watch;
use whybroke_schemas::Artifact;
use whybroke_schemas::footprint::Footprint;

use crate::Finished;

/// These tell the guard where to write the footprint, and that the command must claim its files.
const REPORT: &str = "WHYBROKE_FOOTPRINT";
const ISOLATE: &str = "WHYBROKE_ISOLATE";
pub(crate) const VARIABLES: [&str; 2] = [REPORT, ISOLATE];

/// As [`crate::run`], for a command in the root of a built tree. With `isolates`, it keeps apart
/// from other commands there, and its writes are undone.
pub fn run_with_footprint(
    command: &mut Command,
    limit: Duration,
    isolates: bool,
) -> Result<(Finished, Footprint)> {
    let root = command.get_current_dir().unwrap_or(Path::new("."));
    let report = tempfile::NamedTempFile::new_in(root.parent().unwrap_or(root))?.into_temp_path();
    command.env(REPORT, &report).envs(isolates.then_some((ISOLATE, "")));
    let finished = crate::run(command, limit)?;
    Ok((finished, Footprint::read(&report)?))
}

/// Runs `command` in the guard, with a watch if one was asked for.
pub(crate) fn around<T>(command: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(report) = std::env::var_os(REPORT) else { return command() };
    let watch = Watch::start(&std::env::current_dir()?, std::env::var_os(ISOLATE).is_some())?;
    let result = command();
    let mut footprint = watch.finish();
    // The cache knows our own programs by their content, wherever they are installed.
    let ours = std::env::current_exe()?.with_file_name("whybroke-");
    footprint.touches.retain(|it| {
        !it.path().as_os_str().as_encoded_bytes().starts_with(ours.as_os_str().as_encoded_bytes())
    });
    footprint.write(report.as_ref(), &[])?;
    result
}
