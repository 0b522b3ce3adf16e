//! Tests, and how they ended.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::changes::{Side, Sides};
use crate::complaints::Complaint;
use crate::footprint::{Dependency, Touch};
use crate::measures::{Costs, Regression, Tally};
use crate::{Bytes, Digest};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suite {
    pub tests: Vec<Test>,
    /// The files that every version takes from the bad one.
    pub kept: Vec<std::path::PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Test {
    pub name: String,
    /// Runs through `sh` in the root of a build.
    pub command: Bytes,
    /// The file that the test is made from.
    pub input: Option<String>,
    pub oracle: Oracle,
    /// The user's time limit.
    pub timeout: Option<Duration>,
    /// Its framework's, which caps the one that is derived.
    pub ceiling: Option<Duration>,
    /// Whether no other test may run meanwhile, in any version.
    pub runs_alone: bool,
    /// Only this one of the cases in its output counts.
    pub case: Option<String>,
    /// Whether addresses are random, as they are outside whybroke. A flaky failure may need that.
    pub is_randomised: bool,
    /// Whether it runs as it does by hand: alone, with no watch, and with random addresses.
    pub is_plain: bool,
}

impl Test {
    pub fn new(name: String, command: Vec<u8>, oracle: Oracle) -> Test {
        let (input, timeout, ceiling, runs_alone, case, is_randomised) = Default::default();
        Test {
            name,
            command: Bytes(command),
            input,
            oracle,
            timeout,
            ceiling,
            runs_alone,
            case,
            is_randomised,
            is_plain: false,
        }
    }

    /// Stands for the build itself. It goes with [`Test::recording`].
    pub fn of_build() -> Test {
        let command = b"cat .whybroke-output >&2; exit $(cat .whybroke-status)";
        Test::new("the build".to_owned(), command.into(), Oracle::ExitStatus)
    }

    /// A build command that always succeeds, and leaves its result for that test.
    pub fn recording(build: &str) -> String {
        format!("(\n{build}\n) >.whybroke-output 2>&1; echo $? >.whybroke-status")
    }

    pub fn is_of_build(&self) -> bool {
        *self == Test::of_build()
    }
}

/// What decides whether a test passes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Oracle {
    ExitStatus,
    /// Standard output equals this file.
    Expect(String),
    /// Standard output and the exit status equal the good version's.
    SameOutput,
    Framework(Rules),
}

/// How a test framework judges. The patterns are regular expressions for all of the output.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    /// If there are any, one must match, and the exit status does not count.
    pub pass: Vec<String>,
    pub fail: Vec<String>,
    pub skip: Vec<String>,
    pub skip_status: Option<i32>,
    /// Whether the test is meant to fail.
    pub is_inverted: bool,
    pub protocol: Protocol,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Protocol {
    /// A crash fails even a test that is meant to fail.
    #[default]
    CTest,
    /// Only the status 99 does. A test that fails is not skipped, whatever it prints.
    Gnu,
    /// The same, and its standard output must be sound TAP with no failure.
    Tap,
}

/// The cases that a run has reported.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cases {
    /// In their order.
    pub verdicts: Vec<(String, Verdict)>,
    /// Whether all have run, and those that pass are not named.
    pub others_pass: bool,
}

impl Cases {
    pub fn verdict(&self, case: &str) -> Option<Verdict> {
        let named = self.verdicts.iter().find(|it| it.0 == case).map(|it| it.1);
        named.or(self.others_pass.then_some(Verdict::Pass))
    }
}

impl Oracle {
    /// Whether a pass needs a certain output, byte for byte.
    pub fn compares_output(&self) -> bool {
        matches!(self, Oracle::Expect(_) | Oracle::SameOutput)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcomes {
    /// The digest of the sources that were tested.
    pub tree: Digest,
    pub outcomes: Vec<Outcome>,
    /// What the tests have read outside the tree; `None` if that was not noted.
    pub outside: Option<Vec<Dependency>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub test: Test,
    pub run: Run,
    /// The run on the good version, when this outcome is of another version.
    pub baseline: Option<Run>,
    /// Whether a rerun on one of the versions had another verdict, and the rates show no regression.
    pub is_flaky: bool,
    /// Of a test that was sampled. `run` is then a failure and `baseline` a pass, if there were any.
    pub rates: Option<Sides<Tally>>,
    /// Of a test that has become slower, and so counts as failing.
    pub costs: Option<Costs>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Passing,
    /// Passes on the good version and fails on this one.
    Regressed,
    /// Does not pass on the good version.
    Broken,
    /// Cannot tell on this version, and does not fail on the good one.
    Undecided,
    Flaky,
}

impl Outcome {
    pub fn new(test: Test, run: Run, baseline: Option<Run>) -> Outcome {
        Outcome { test, run, baseline, is_flaky: false, rates: None, costs: None }
    }

    pub fn regression(&self) -> Regression {
        match (&self.rates, &self.costs) {
            (_, Some(_)) => Regression::Slower,
            (Some(_), _) if self.fails_anew() => Regression::Flaky,
            _ => Regression::Steady,
        }
    }

    /// Counts one more run of a version.
    pub fn add_sample(&mut self, side: Side, run: Run) {
        let first = |it: &Run| Tally::of_run(it.verdict == Verdict::Fail);
        let firsts = Sides { good: first(self.good_run()), bad: first(&self.run) };
        self.rates.get_or_insert(firsts)[side] += first(&run);
        let (kept, wanted) = match (side, &mut self.baseline) {
            (Side::Good, Some(baseline)) => (baseline, Verdict::Pass),
            _ => (&mut self.run, Verdict::Fail),
        };
        if kept.verdict != wanted && run.verdict == wanted {
            *kept = Run { basis: kept.basis, ..run };
        }
    }

    pub fn good_run(&self) -> &Run {
        self.baseline.as_ref().unwrap_or(&self.run)
    }

    /// The first that the run on the good version does not have.
    pub fn complaint(&self) -> Option<&Complaint> {
        let is_old =
            |own| self.baseline.iter().flat_map(|it| &it.complaints).any(|it| it.is_like(own));
        self.run.complaints.iter().find(|it| !is_old(it))
    }

    /// Whether it fails, and is not known to fail on the good version too.
    pub fn fails_anew(&self) -> bool {
        !self.is_flaky
            && self.run.verdict == Verdict::Fail
            && self.baseline.as_ref().is_none_or(|it| it.verdict == Verdict::Pass)
    }

    pub fn class(&self) -> Class {
        match (self.good_run().verdict, self.run.verdict) {
            _ if self.is_flaky => Class::Flaky,
            (_, Verdict::Pass) => Class::Passing,
            (Verdict::Pass, Verdict::Fail) => Class::Regressed,
            (Verdict::Pass | Verdict::Unresolved, Verdict::Unresolved) => Class::Undecided,
            _ => Class::Broken,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub verdict: Verdict,
    pub end: End,
    /// The digest of all standard output.
    pub output: Digest,
    /// The start of standard output.
    pub stdout: Bytes,
    /// The end of the rest, where test runners say what failed.
    pub stdout_end: Bytes,
    /// The start of standard error.
    pub stderr: Bytes,
    pub time: Duration,
    /// The digest of all that the run depended on. What is made from another run of the test on
    /// that build, such as a trace, is cached under it.
    pub basis: Digest,
    /// The files of the tree that it touched.
    pub touches: Vec<Touch>,
    /// What the test has overlooked. Only known for a run that passed.
    pub mishaps: BTreeSet<Mishap>,
    /// From all of its output, the most telling first.
    pub complaints: Vec<Complaint>,
    /// Only kept of a run that failed.
    pub cases: Cases,
    /// Whether it was made on another build, or in an earlier analysis, and stands for one here.
    pub is_reused: bool,
}

impl Run {
    /// Real tests are lax, so a pass counts only if no more went wrong than in the `good` run.
    pub fn passes_like(&self, good: &Run) -> bool {
        self.verdict == Verdict::Pass && self.mishaps.is_subset(&good.mishaps)
    }
}

/// What went wrong in some program of the project during a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Mishap {
    /// It crashed, or it hung until the test killed it.
    Signal(i32),
    Sanitizer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Verdict {
    Pass,
    Fail,
    Unresolved,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum End {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    /// It printed more than the limit of 128 MiB.
    Flooded,
}

impl End {
    /// Reads an exit status as a shell means it: 128+N is signal N.
    pub fn from_status(status: i32) -> End {
        match status {
            129..=192 => End::Signalled(status - 128),
            _ => End::Exited(status),
        }
    }
}
