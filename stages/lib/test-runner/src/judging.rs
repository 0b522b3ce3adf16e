//! Decides whether a run has passed, and keeps the telling parts of its output.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};
use whybroke_footprint::Places;
use whybroke_process::Finished;
use whybroke_schemas::build::DEBUG_ROOT;
use whybroke_schemas::outcomes::{End, Oracle, Run, Test, Verdict};
use whybroke_schemas::{Bytes, Digest};

use crate::cases;

/// How many bytes of each output an outcome keeps.
const KEPT_OUTPUT: usize = 4096;
/// The status with which `git bisect run` scripts say that they cannot tell.
const CANNOT_TELL: End = End::Exited(125);

/// The verdict is on the output as it was printed. What is kept of that has its secrets masked.
pub fn judge(test: &Test, good: Option<&Run>, root: &Path, finished: Finished) -> Result<Run> {
    let Finished { mut end, stdout, stderr, time } = finished;
    let mut portable = without_root(&stdout, root);
    let passes_if = |holds: bool| if holds { Verdict::Pass } else { Verdict::Fail };
    let exited = matches!(end, End::Exited(_));
    let verdict = match (&test.case, &test.oracle) {
        (Some(case), _) => {
            let text = whybroke_secrets::mask_text(&String::from_utf8_lossy(&portable));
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
    let stderr = without_root(&stderr, root);
    let complaints = crate::complaints::complaints(test, [&portable, &stderr], root);
    let secrets = whybroke_secrets::current();
    let (stdout, stderr) = (secrets.mask(&portable), secrets.mask(&stderr));
    let has_cases = verdict == Verdict::Fail && test.case.is_none();
    let cases = has_cases.then(|| cases::read(&String::from_utf8_lossy(&stdout), end));
    let (start, rest) = stdout.split_at(stdout.len().min(KEPT_OUTPUT));
    let [stdout, stdout_end] =
        [start, &rest[rest.len().saturating_sub(KEPT_OUTPUT)..]].map(|it| Bytes(it.to_vec()));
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
        cases: cases.unwrap_or_default(),
        is_reused: false,
    })
}

/// Each version is built in another place, which must not count as a difference in output. An
/// object that the slots share may name any of them.
fn without_root(output: &[u8], root: &Path) -> Vec<u8> {
    let Places { slot, workspace } = Places::of_root(root);
    let (root, fixed) = (root.as_os_str().as_bytes(), DEBUG_ROOT.len());
    let slot_name = match slot == workspace {
        true => root.len()..root.len(),
        false => workspace.as_os_str().len()..slot.as_os_str().len(),
    };
    with_dots(&with_dots(output, root, slot_name), DEBUG_ROOT.as_bytes(), fixed..fixed)
}

/// Puts a dot for each `root`, whatever stands in its `free` part.
fn with_dots(output: &[u8], root: &[u8], free: Range<usize>) -> Vec<u8> {
    let mut portable = Vec::with_capacity(output.len());
    let mut copied = 0;
    for start in memchr::memmem::find_iter(output, &root[..free.start]) {
        let end = start + root.len();
        if start >= copied && output.get(start + free.end..end) == Some(&root[free.end..]) {
            portable.extend(&output[copied..start]);
            portable.push(b'.');
            copied = end;
        }
    }
    portable.extend(&output[copied..]);
    portable
}
