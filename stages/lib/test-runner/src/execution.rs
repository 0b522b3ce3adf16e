//! Runs one test, and decides whether it passed.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use whybroke_cli::Work;
use whybroke_footprint::{Purpose, Turn};
use whybroke_process::Finished;
use whybroke_schemas::footprint::Footprint;
use whybroke_schemas::outcomes::{End, Mishap, Oracle, Run, Test, Verdict};
use whybroke_schemas::{Bytes, Digest};

use crate::cases;

/// For a test on the good version, whose time nobody knows yet.
const FIRST_LIMIT: Duration = Duration::from_secs(600);
/// How many bytes of each output an outcome keeps.
const KEPT_OUTPUT: usize = 4096;
/// The status with which `git bisect run` scripts say that they cannot tell.
const CANNOT_TELL: End = End::Exited(125);

/// How often a failure is tried, when the watch may have caused it.
const ATTEMPTS: usize = 3;

/// `good` is the test's run on the good version; `None` when this is that run.
pub fn run_test(test: &Test, good: Option<&Run>, root: &Path) -> Result<Run> {
    Ok(observe(test, good, root)?.0)
}

pub(crate) fn observe(test: &Test, good: Option<&Run>, root: &Path) -> Result<(Run, Footprint)> {
    let _among_versions = turn_among_versions(test, root)?;
    let (mut is_alone, mut attempts) = (test.runs_alone, 0);
    loop {
        let turn = Turn::take(root, is_alone)?;
        let mut command = whybroke_process::shell(&test.command, root)?;
        command.envs(test.is_randomised.then_some((whybroke_process::RANDOMISE, "")));
        let (finished, footprint) = whybroke_process::run_with_footprint(
            &mut command,
            time_limit(test, good),
            Purpose::Test,
        )?;
        // Even a lone test may meet the claims of one whose owner has just been killed.
        if footprint.has_clashed {
            is_alone = true;
            continue;
        }
        Work::TEST_RUN.count();
        attempts += 1;
        let mut run = judge(test, good, root, finished)?;
        let is_doubtful = footprint.was_interrupted
            && run.verdict != Verdict::Pass
            && matches!(run.end, End::Exited(_));
        if !is_doubtful || attempts == ATTEMPTS {
            run.touches = footprint.touches.iter().filter(|it| !it.is_outside()).cloned().collect();
            if run.verdict == Verdict::Pass {
                drop(turn);
                run.mishaps = mishaps(test, good, root, &footprint)?;
            }
            return Ok((run, footprint));
        }
    }
}

/// A framework keeps tests apart for the sake of something outside the tree, which all versions share.
pub fn turn_among_versions(test: &Test, root: &Path) -> Result<Option<Turn>> {
    let slot =
        root.parent().filter(|_| test.runs_alone || matches!(test.oracle, Oracle::Framework(_)));
    slot.map(|it| Turn::take(it, test.runs_alone)).transpose()
}

fn mishaps(
    test: &Test,
    good: Option<&Run>,
    root: &Path,
    footprint: &Footprint,
) -> Result<BTreeSet<Mishap>> {
    let mut mishaps =
        BTreeSet::from_iter(footprint.has_sanitizer_report.then_some(Mishap::Sanitizer));
    if footprint.has_killed_process {
        let _turn = Turn::take(root, true)?;
        Work::TEST_RUN.count();
        let mut command = whybroke_process::shell(&test.command, root)?;
        let signals = whybroke_process::fatal_signals(&mut command, root, time_limit(test, good))?;
        mishaps.extend(signals.into_iter().map(Mishap::Signal));
    }
    Ok(mishaps)
}

pub fn time_limit(test: &Test, good: Option<&Run>) -> Duration {
    let derived = |good: &Run| match good.end {
        End::TimedOut => good.time,
        _ => good.time * 10 + Duration::from_secs(5),
    };
    let capped = |it: Duration| it.min(test.ceiling.unwrap_or(it));
    test.timeout
        .unwrap_or(good.map_or(test.ceiling.unwrap_or(FIRST_LIMIT), |it| capped(derived(it))))
}

pub fn judge(test: &Test, good: Option<&Run>, root: &Path, finished: Finished) -> Result<Run> {
    let Finished { mut end, stdout, stderr, time } = finished;
    let mut portable = without_root(&stdout, root);
    let passes_if = |holds: bool| if holds { Verdict::Pass } else { Verdict::Fail };
    let exited = matches!(end, End::Exited(_));
    let verdict = match (&test.case, &test.oracle) {
        (Some(case), _) => {
            let text = String::from_utf8_lossy(&portable);
            let own = cases::read(&text, end).verdict(case);
            // What the other cases do is no part of this one.
            end = own.map_or(end, |it| End::Exited((it == Verdict::Fail).into()));
            portable = cases::report(&text, case).into();
            own.unwrap_or(if exited { Verdict::Unresolved } else { Verdict::Fail })
        }
        (_, Oracle::ExitStatus) if end == CANNOT_TELL => Verdict::Unresolved,
        (_, Oracle::ExitStatus) => passes_if(end == End::Exited(0)),
        (_, Oracle::SameOutput) => passes_if(
            exited
                && good.is_none_or(|good| (good.end, good.output) == (end, Digest::of(&portable))),
        ),
        (_, Oracle::Expect(file)) => {
            let expected = fs::read(root.join(file)).with_context(|| {
                format!("cannot read {file}, the expected output of {}", test.name)
            })?;
            passes_if(exited && stdout == expected)
        }
        (_, Oracle::Framework(rules)) => {
            crate::frameworks::verdict(rules, end, &stdout, &stderr)
                .with_context(|| format!("cannot use the patterns of {}", test.name))?
        }
    };
    let output = Digest::of(&portable);
    let has_cases = verdict == Verdict::Fail && test.case.is_none();
    let cases = if has_cases {
        cases::read(&String::from_utf8_lossy(&portable), end)
    } else {
        Default::default()
    };
    let (start, rest) = portable.split_at(portable.len().min(KEPT_OUTPUT));
    let [stdout, stdout_end] =
        [start, &rest[rest.len().saturating_sub(KEPT_OUTPUT)..]].map(|it| Bytes(it.to_vec()));
    let stderr = without_root(&stderr, root);
    let complaints = crate::complaints::complaints(test, [&portable, &stderr], root);
    let stderr = Bytes(stderr[..stderr.len().min(KEPT_OUTPUT)].to_vec());
    Ok(Run {
        verdict,
        end,
        output,
        stdout,
        stdout_end,
        stderr,
        time,
        basis: Digest::default(),
        touches: Vec::new(),
        mishaps: BTreeSet::new(),
        complaints,
        cases,
    })
}

/// Each version is built in another place, which must not count as a difference in output.
fn without_root(output: &[u8], root: &Path) -> Vec<u8> {
    let root = root.as_os_str().as_bytes();
    let mut portable = Vec::with_capacity(output.len());
    let mut copied = 0;
    for start in memchr::memmem::find_iter(output, root) {
        portable.extend(&output[copied..start]);
        portable.push(b'.');
        copied = start + root.len();
    }
    portable.extend(&output[copied..]);
    portable
}
