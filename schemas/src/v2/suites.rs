//! Tests and their runs, as they were in format version 2. Never edit their shape.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::changes::Sides;
use crate::complaints::Complaint;
use crate::footprint::{Dependency, Touch};
use crate::measures::{Costs, Tally};
use crate::outcomes::{Cases, End, Mishap, Oracle, Verdict};
use crate::v1::converted;
use crate::{Bytes, Digest, outcomes, reductions};

#[derive(Serialize, Deserialize)]
pub(crate) struct Suite {
    tests: Vec<Test>,
    kept: Vec<PathBuf>,
}

impl From<Suite> for outcomes::Suite {
    fn from(Suite { tests, kept }: Suite) -> Self {
        Self { tests: converted(tests), kept }
    }
}

#[derive(Serialize, Deserialize)]
struct Test {
    name: String,
    command: Bytes,
    input: Option<String>,
    oracle: Oracle,
    timeout: Option<Duration>,
    ceiling: Option<Duration>,
    runs_alone: bool,
    case: Option<String>,
    is_randomised: bool,
}

impl From<Test> for outcomes::Test {
    fn from(old: Test) -> Self {
        Self {
            input: old.input,
            timeout: old.timeout,
            ceiling: old.ceiling,
            runs_alone: old.runs_alone,
            case: old.case,
            is_randomised: old.is_randomised,
            ..Self::new(old.name, old.command.0, old.oracle)
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Outcomes {
    tree: Digest,
    outcomes: Vec<Outcome>,
    outside: Option<Vec<Dependency>>,
}

impl From<Outcomes> for outcomes::Outcomes {
    fn from(Outcomes { tree, outcomes, outside }: Outcomes) -> Self {
        Self { tree, outcomes: converted(outcomes), outside }
    }
}

#[derive(Serialize, Deserialize)]
struct Outcome {
    test: Test,
    run: Run,
    baseline: Option<Run>,
    is_flaky: bool,
    rates: Option<Sides<Tally>>,
    costs: Option<Costs>,
}

impl From<Outcome> for outcomes::Outcome {
    fn from(Outcome { test, run, baseline, is_flaky, rates, costs }: Outcome) -> Self {
        let (test, run, baseline) = (test.into(), run.into(), baseline.map(Into::into));
        Self { test, run, baseline, is_flaky, rates, costs }
    }
}

#[derive(Serialize, Deserialize)]
struct Run {
    verdict: Verdict,
    end: End,
    output: Digest,
    stdout: Bytes,
    stdout_end: Bytes,
    stderr: Bytes,
    time: Duration,
    basis: Digest,
    touches: Vec<Touch>,
    mishaps: BTreeSet<Mishap>,
    complaints: Vec<Complaint>,
    cases: Cases,
}

impl From<Run> for outcomes::Run {
    fn from(old: Run) -> Self {
        Self {
            verdict: old.verdict,
            end: old.end,
            output: old.output,
            stdout: old.stdout,
            stdout_end: old.stdout_end,
            stderr: old.stderr,
            time: old.time,
            basis: old.basis,
            touches: old.touches,
            mishaps: old.mishaps,
            complaints: old.complaints,
            cases: old.cases,
            is_reused: false,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Reductions {
    reductions: Vec<Reduction>,
    warnings: Vec<String>,
}

impl From<Reductions> for reductions::Reductions {
    fn from(Reductions { reductions, warnings }: Reductions) -> Self {
        Self { reductions: converted(reductions), warnings }
    }
}

#[derive(Serialize, Deserialize)]
struct Reduction {
    test: String,
    file: String,
    bytes_before: u64,
    content: Bytes,
    complete: bool,
    outcome: Outcome,
    confined: bool,
}

impl From<Reduction> for reductions::Reduction {
    fn from(old: Reduction) -> Self {
        Self {
            test: old.test,
            file: old.file,
            bytes_before: old.bytes_before,
            content: old.content,
            complete: old.complete,
            outcome: old.outcome.into(),
            confined: old.confined,
            passing: None,
        }
    }
}
