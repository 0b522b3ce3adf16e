//! The output folder, which others may write in too.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use whybroke_cli::Outputs;
use whybroke_schemas::Header;
use whybroke_sources::OWN_FOLDER_MARK;

const REPORTS: [&str; 4] = ["report.json", "report.html", "report.md", "report.sarif"];
/// The other files that lie in the folder itself: those of an analysis, and those of `impact`.
const OF_ANALYSIS: &[&str] = &["culprit-*.patch", "introduced-*.patch", "probes-*.gdb"];
const OF_IMPACT: &[&str] = &["impact.json", "impact.html", "model.pml", "model-*.pml"];

/// Returns the folder's whole path, and the lock that keeps a second analysis out.
pub(crate) fn lock(out: &Path, project: &Path) -> Result<(PathBuf, File)> {
    let unusable =
        || format!("cannot use {} for the output; name another folder with --out", out.display());
    let out = fs::create_dir_all(out).and_then(|()| out.canonicalize()).with_context(unusable)?;
    let is_empty = out.read_dir().with_context(unusable)?.next().is_none();
    let was_ours = out.join(OWN_FOLDER_MARK).exists();
    // Our mark would take a folder of the project out of every version.
    let is_apart = !out.starts_with(project) && !project.starts_with(&out);
    ensure!(
        was_ours || is_empty || is_apart && !out.join("history").exists(),
        "{} holds files that are not whybroke's; name a new folder with --out",
        out.display()
    );
    if !Outputs(&out).has_list() {
        let names = if was_ours { unlisted(&out) } else { Vec::new() };
        Outputs(&out).start_list(names).with_context(unusable)?;
    }
    let lock = crate::workspace::mark(&out, is_empty).with_context(unusable)?;
    lock.try_lock().map_err(|_| {
        anyhow!("another whybroke is using {}; wait for it, or give another --out", out.display())
    })?;
    Ok((out, lock))
}

/// Removes what an earlier analysis has written.
pub(crate) fn clear_analysis(out: &Path) -> Result<()> {
    REPORTS.iter().try_for_each(|it| Outputs(out).check(it))?;
    Outputs(out).clear(|it| !is_among(it, OF_IMPACT))
}

/// `impact` needs no copies.
pub(crate) fn take_for_impact(out: &Path) -> Result<File> {
    let (out, lock) = lock(out, &std::env::current_dir()?)?;
    Outputs(&out).clear(|it| is_among(it, OF_IMPACT)).map(|()| lock)
}

/// Releases 1 and 2 kept no list. Their files are known by their content, or by a file that names them.
fn unlisted(out: &Path) -> Vec<String> {
    let within = |folder: &'static str| {
        let entries = out.join(folder).read_dir().into_iter().flatten().flatten();
        entries.filter_map(move |it| Some(format!("{folder}{}", it.file_name().to_str()?)))
    };
    let says = |name: &String, words: &str| {
        fs::read_to_string(out.join(name)).is_ok_and(|it| it.contains(words))
    };
    let mut names = Vec::from_iter(
        within("").filter(|it| is_among(it, &[&REPORTS, OF_ANALYSIS, OF_IMPACT].concat())),
    );
    names.extend(
        within("artifacts/")
            .chain(within("jobs/"))
            .filter(|it| Header::read(&out.join(it)).is_ok()),
    );
    names.extend(within("steps/").filter(|it| says(it, "# Stops the failing run")));
    for script in within("jobs/")
        .filter(|it| ["whybroke", "artifacts/", "SLURM_ARRAY"].iter().any(|words| says(it, words)))
    {
        let job = script.strip_prefix("jobs/").and_then(|it| it.strip_suffix(".sh"));
        names
            .extend(job.map(|it| format!("logs/{}.log", if it == "array" { "slurm" } else { it })));
        names.push(script);
    }
    let report = fs::read(out.join(REPORTS[0]))
        .ok()
        .and_then(|it| serde_json::from_slice::<Value>(&it).ok());
    let failures = report.iter().flat_map(|it| it["failures"].as_array()).flatten();
    let inputs = failures.flat_map(|it| ["file", "expected"].map(|key| it["input"][key].as_str()));
    names.extend(inputs.flatten().chain(["jobs/analysis.json", "jobs/question"]).map(String::from));
    names
}

fn is_among(name: &str, patterns: &[&str]) -> bool {
    patterns.iter().any(|own| match own.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == *own,
    })
}
