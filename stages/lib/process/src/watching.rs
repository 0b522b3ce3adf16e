//! Asks the guard for the footprint of its command.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};
use nix::sys::time::TimeValLike;
use whybroke_footprint::{Places, Purpose, Watch};
use whybroke_schemas::Artifact;
use whybroke_schemas::footprint::Footprint;

use crate::Finished;

/// These tell the guard where to write the footprint, and how to watch.
const REPORT: &str = "WHYBROKE_FOOTPRINT";
const PURPOSE: &str = "WHYBROKE_WATCH";
pub(crate) const VARIABLES: [&str; 2] = [REPORT, PURPOSE];
const PURPOSES: [(Purpose, &str); 2] = [(Purpose::Build, "build"), (Purpose::Test, "test")];

/// As [`crate::run`], for a command in the root of a built tree. With no purpose nothing is
/// watched, and the footprint has only the time.
pub fn run_with_footprint(
    command: &mut Command,
    limit: Duration,
    purpose: Option<Purpose>,
) -> Result<(Finished, Footprint)> {
    let slot = Places::of_root(command.get_current_dir().unwrap_or(Path::new("."))).slot;
    let report = tempfile::NamedTempFile::new_in(slot)?.into_temp_path();
    let name = PURPOSES.iter().find(|it| Some(it.0) == purpose).map(|it| (PURPOSE, it.1));
    let finished = crate::run(command.env(REPORT, &report).envs(name), limit)?;
    let footprint = Footprint::read(&report).with_context(|| {
        format!(
            "the guard of a command failed: {}",
            String::from_utf8_lossy(&finished.stderr).trim()
        )
    })?;
    Ok((finished, footprint))
}

/// Of this process, and of all its descendants that have ended.
pub fn cpu_times() -> [Duration; 2] {
    [UsageWho::RUSAGE_SELF, UsageWho::RUSAGE_CHILDREN].map(|who| {
        let usage = getrusage(who).map(|it| it.user_time() + it.system_time());
        usage.map_or(Duration::ZERO, |it| Duration::from_micros(it.num_microseconds() as u64))
    })
}

/// Raises the soft limit on CPU time to the hard one.
pub fn lift_cpu_limit() {
    let _ = getrlimit(Resource::RLIMIT_CPU)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_CPU, hard, hard));
}

pub fn children_cpu_time() -> Duration {
    cpu_times()[1]
}

/// Runs `command` in the guard, with a watch if one was asked for.
pub(crate) fn around<T>(command: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(report) = std::env::var_os(REPORT) else { return command() };
    let (name, root) = (std::env::var(PURPOSE).unwrap_or_default(), std::env::current_dir()?);
    let purpose = PURPOSES.iter().find(|it| it.1 == name);
    let watch = purpose.map(|it| Watch::start(&root, it.0)).transpose()?;
    let result = command();
    let mut footprint = watch.map(Watch::finish).unwrap_or_default();
    footprint.cpu_time = children_cpu_time();
    // The cache knows our own programs by their content, wherever they are installed.
    let ours = std::env::current_exe()?.with_file_name("whybroke-");
    footprint.touches.retain(|it| {
        !it.path().as_os_str().as_encoded_bytes().starts_with(ours.as_os_str().as_encoded_bytes())
    });
    footprint.write(report.as_ref(), &[])?;
    result
}
