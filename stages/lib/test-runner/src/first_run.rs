//! The run that gives a test its verdict on a version. A failure must also be one by hand.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use whybroke_schemas::footprint::Footprint;
use whybroke_schemas::outcomes::{End, Run, Test, Verdict};

use crate::execution::{Execution, has_watch, time_limit};

/// Whether each further run is by hand. A test that feels the watch passes just those, and one that
/// fails by chance, or every other time, hardly does.
const TRIALS: [bool; 6] = [true, true, false, false, true, false];

/// Also returns the test, which is plain from now on if only the watch has made it fail.
pub(crate) fn run(
    test: &Test,
    good: Option<&Run>,
    root: &Path,
    patience: Option<Duration>,
) -> Result<(Test, Run, Footprint)> {
    let execution = Execution { test, good, root };
    let (run, footprint) = match patience {
        None => execution.patiently()?,
        Some(patience) => {
            let timeout = Some(patience.min(time_limit(test, good)));
            Execution { test: &Test { timeout, ..test.clone() }, ..execution }.once()?
        }
    };
    // A limit that comes from the good version's time allows for the watch.
    let is_suspect = run.verdict == Verdict::Fail
        && (run.end != End::TimedOut
            || patience.is_none()
                && test.timeout.or(test.ceiling).is_some_and(|it| run.time >= it));
    if !is_suspect || test.is_plain || !has_watch(root) || !feels_watch(execution, &run)? {
        return Ok((test.clone(), run, footprint));
    }
    let test = Test { is_plain: true, ..test.clone() };
    let (run, footprint) = Execution { test: &test, ..execution }.patiently()?;
    Ok((test, run, footprint))
}

fn feels_watch(execution: Execution, failure: &Run) -> Result<bool> {
    for is_by_hand in TRIALS {
        let run = if is_by_hand { execution.by_hand(failure)? } else { execution.once()?.0 };
        if (run.verdict == Verdict::Pass) != is_by_hand {
            return Ok(false);
        }
    }
    Ok(true)
}
