//! Joins the artifacts of one analysis into what every form of the report shows.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Serialize;
use whybroke_cli::{Inputs, count};
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Changes;
use whybroke_schemas::culprits::{Culprit, Culprits};
use whybroke_schemas::findings::{Basis, Chain, Finding, Findings};
use whybroke_schemas::invariants::Invariants;
use whybroke_schemas::outcomes::{Class, Outcome, Verdict};
use whybroke_schemas::plan::Plan;
use whybroke_schemas::reductions::{Reduction, Reductions};
use whybroke_schemas::suspects::{Suspect, Suspects};

/// A culprit with more hunks is a rewrite.
const REWRITE: usize = 20;

pub(crate) struct Analysis {
    /// Empty if there is no good version.
    pub changes: Changes,
    /// What takes the place of the failures then.
    pub suspects: Option<Vec<Suspect>>,
    /// The bad version's built tree, for its source lines.
    pub root: PathBuf,
    pub outcomes: Vec<Outcome>,
    pub failures: Vec<Failure>,
    pub work: Work,
    pub warnings: Vec<String>,
}

/// One cause.
pub(crate) struct Failure {
    /// Counted from 1.
    pub number: usize,
    /// The chain is that of the first.
    pub tests: Vec<String>,
    pub culprit: Option<Culprit>,
    pub chain: Option<Chain>,
    /// The reduced input, with its path in the output folder.
    pub input: Option<(String, Reduction)>,
}

#[derive(Serialize)]
pub(crate) struct Work {
    pub builds: u64,
    pub test_runs: u64,
    pub traces: u64,
    pub events: u64,
}

impl Failure {
    pub(crate) fn patch_name(&self) -> String {
        format!("culprit-{}.patch", self.number)
    }

    /// Why the chain says less than one against a close twin would.
    pub(crate) fn weakness(&self) -> Option<&'static str> {
        let hunks = self.culprit.as_ref().map_or(0, |it| it.hunks.len());
        match self.chain.as_ref().filter(|it| !it.steps.is_empty())?.basis {
            Basis::Twin if hunks <= REWRITE => None,
            Basis::Twin => {
                Some("the twin reverts a whole rewrite, so the runs have little in common there")
            }
            Basis::Good => {
                Some("with no twin, the good version stands in, and intended changes may show")
            }
            Basis::Models => Some(
                "no passing run could be compared, so the steps only list what no passing test did",
            ),
        }
    }

    pub(crate) fn steps(&self) -> &[Finding] {
        self.chain.as_ref().map_or(&[], |chain| &chain.steps)
    }
}

impl Analysis {
    pub(crate) fn gather(inputs: &Inputs) -> Result<Analysis> {
        let (changes, build): (Option<Changes>, Build) = (inputs.optional()?, inputs.one()?);
        ensure!(
            changes.as_ref().is_none_or(|it| it.trees.bad == build.tree),
            "the build is not of the bad version of these changes; give that one"
        );
        let outcomes = inputs.outcomes_of(build.tree)?;
        let Culprits { culprits, builds, test_runs, mut warnings } =
            inputs.optional()?.unwrap_or_default();
        let findings: Findings = inputs.optional()?.unwrap_or_default();
        let (runs, events) =
            inputs.optional()?.map_or((0, 0), |it: Invariants| (it.runs.iter().sum(), it.events));
        let ranked: Suspects = inputs.optional()?.unwrap_or_default();
        let traces = runs + findings.traces + ranked.traces;
        let events = events + findings.events + ranked.events;
        let plans: Vec<Plan> = inputs.all()?;
        warnings.extend(plans.into_iter().flat_map(|plan| plan.warnings).collect::<BTreeSet<_>>());
        let reduced: Reductions = inputs.optional()?.unwrap_or_default();
        warnings
            .extend(findings.warnings.into_iter().chain(reduced.warnings).chain(ranked.warnings));

        let work = Work {
            builds,
            test_runs: test_runs + reduced.test_runs + findings.test_runs + ranked.test_runs,
            traces,
            events,
        };
        let (suspects, changes) =
            (changes.is_none().then_some(ranked.suspects), changes.unwrap_or_default());
        let mut analysis = Analysis {
            changes,
            suspects,
            root: build.root,
            outcomes,
            failures: Vec::new(),
            work,
            warnings,
        };
        if analysis.suspects.is_none() {
            analysis.add_failures(culprits, findings.chains);
        }
        reduced.reductions.into_iter().for_each(|it| analysis.add_input(it));
        if let undecided @ [first, ..] = &analysis.tests(Class::Undecided)[..] {
            let how_many = count(undecided.len(), "test");
            analysis.warnings.push(format!(
                "{how_many} could not tell on the bad version (status 125), such as {first}"
            ));
        }
        Ok(analysis)
    }

    /// With no good version, each failing test counts as regressed.
    pub(crate) fn tests(&self, class: Class) -> Vec<&String> {
        let own = |it: &Outcome| match (&it.baseline, it.run.verdict) {
            (None, Verdict::Fail) => Class::Regressed,
            (None, Verdict::Unresolved) => Class::Undecided,
            _ => it.class(),
        };
        self.outcomes.iter().filter(|it| own(it) == class).map(|it| &it.test.name).collect()
    }

    pub(crate) fn outcome(&self, test: &str) -> Option<&Outcome> {
        self.outcomes.iter().find(|outcome| outcome.test.name == test)
    }

    /// A second input of one name gets a folder of its own.
    fn add_input(&mut self, input: Reduction) {
        let name = input.file.rsplit('/').next().unwrap_or_default();
        let plain = format!("reduced/{name}");
        let is_taken = self.failures.iter().flat_map(|it| &it.input).any(|it| it.0 == plain);
        if let Some(failure) = self.failures.iter_mut().find(|it| it.tests[0] == input.test) {
            let path =
                if is_taken { format!("reduced/failure-{}/{name}", failure.number) } else { plain };
            failure.input = Some((path, input));
        }
    }

    fn add_failures(&mut self, culprits: Vec<Culprit>, chains: Vec<Chain>) {
        let mut chains: HashMap<String, Chain> =
            chains.into_iter().rev().map(|it| (it.test.clone(), it)).collect();
        let explained: BTreeSet<&String> =
            culprits.iter().flat_map(|culprit| &culprit.tests).collect();
        let unexplained =
            self.tests(Class::Regressed).into_iter().filter(|test| !explained.contains(test));
        let alone: Vec<_> = unexplained.map(|test| (vec![test.clone()], None)).collect();
        let causes =
            culprits.into_iter().map(|culprit| (culprit.tests.clone(), Some(culprit))).chain(alone);
        for (number, (tests, culprit)) in (1..).zip(causes) {
            let chain = chains.remove(&tests[0]);
            self.failures.push(Failure { number, tests, culprit, chain, input: None });
        }
    }
}
