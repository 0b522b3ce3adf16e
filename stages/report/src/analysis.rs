//! Joins the artifacts of one analysis into what every form of the report shows.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};
use whybroke_cli::{Inputs, Work};
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Changes;
use whybroke_schemas::culprits::{Culprit, Culprits};
use whybroke_schemas::findings::{Basis, Chain, Finding, Findings};
use whybroke_schemas::impact::Impact;
use whybroke_schemas::invariants::Invariants;
use whybroke_schemas::outcomes::{Class, Outcome, Verdict};
use whybroke_schemas::plan::Plan;
use whybroke_schemas::reductions::{Reduction, Reductions};
use whybroke_schemas::suspects::{Suspect, Suspects};
use whybroke_wording::{count, printable};

/// A culprit with more hunks is a rewrite.
const REWRITE: usize = 20;

pub(crate) struct Analysis {
    /// Empty if there is no good version.
    pub changes: Changes,
    /// What takes the place of the failures then.
    pub suspects: Option<Vec<Suspect>>,
    /// Whether the tests were only run, for want of a version in which those that fail have passed.
    pub is_survey: bool,
    /// Of the bad version.
    pub build: Build,
    /// The one that the steps' moments refer to.
    pub plan: Option<Plan>,
    /// How many invariants or predicates the models had after so many passing runs.
    pub curve: Vec<(u64, u64)>,
    /// The output folder, as the user has named it.
    pub folder: PathBuf,
    /// The files that have been read so far.
    sources: RefCell<HashMap<String, Rc<[u8]>>>,
    pub outcomes: Vec<Outcome>,
    pub failures: Vec<Failure>,
    pub impact: Impact,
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

impl Failure {
    /// Completes "the failing run against ...".
    pub(crate) fn comparison(&self) -> Option<String> {
        let chain = self.chain.as_ref()?;
        let other = match chain.basis {
            Basis::Twin => "the passing run with the culprit reverted",
            Basis::Good => "the passing run of the good version",
            Basis::Models => "what all passing runs have in common",
        };
        Some(format!("{other}{}", if chain.reduced { ", on the reduced input" } else { "" }))
    }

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
    pub(crate) fn gather(
        inputs: &Inputs,
        output: &Path,
        work: Work,
        is_survey: bool,
    ) -> Result<Analysis> {
        let (changes, build): (Option<Changes>, Build) = (inputs.optional()?, inputs.one()?);
        ensure!(
            changes.as_ref().is_none_or(|it| it.trees.bad == build.tree),
            "the build is not of the bad version of these changes; give that one"
        );
        let outcomes = inputs.outcomes_of(build.tree)?;
        let Culprits { culprits, mut warnings } = inputs.optional()?.unwrap_or_default();
        let findings: Findings = inputs.optional()?.unwrap_or_default();
        let ranked: Suspects = inputs.optional()?.unwrap_or_default();
        let plans: Vec<Plan> = inputs.all()?;
        warnings
            .extend(plans.iter().flat_map(|plan| plan.warnings.clone()).collect::<BTreeSet<_>>());
        let plan = plans
            .into_iter()
            .filter(|it| it.tree == build.tree)
            .max_by_key(|it| it.points.points.len());
        let curve = inputs.optional::<Invariants>()?.map_or(ranked.curve, |models| {
            let stages = models.convergence.stages.iter();
            stages.map(|it| (it.runs, it.invariants.values().sum())).collect()
        });
        let reduced: Reductions = inputs.optional()?.unwrap_or_default();
        warnings
            .extend(findings.warnings.into_iter().chain(reduced.warnings).chain(ranked.warnings));

        let (suspects, changes) = (
            (changes.is_none() && !is_survey).then_some(ranked.suspects),
            changes.unwrap_or_default(),
        );
        let mut analysis = Analysis {
            changes,
            suspects,
            is_survey,
            build,
            plan,
            curve,
            folder: output.parent().unwrap_or(output).to_owned(),
            sources: RefCell::default(),
            outcomes,
            failures: Vec::new(),
            impact: inputs.optional()?.unwrap_or_default(),
            work,
            warnings,
        };
        analysis.warnings.extend(
            analysis.impact.warnings.iter().map(|it| format!("the impact is not known: {it}")),
        );
        if analysis.suspects.is_none() {
            analysis.add_failures(culprits, findings.chains);
        }
        reduced.reductions.into_iter().for_each(|it| analysis.add_input(it));
        if let undecided @ [first, ..] = &analysis.tests(Class::Undecided)[..] {
            let how_many = count(undecided.len(), "test");
            analysis.warnings.push(format!(
                "{how_many} could not tell on the bad version (skipped, or status 125), such as {first}"
            ));
        }
        if let flaky @ [first, ..] = &analysis.tests(Class::Flaky)[..] {
            let how_many = count(flaky.len(), "test");
            analysis.warnings.push(format!(
                "{how_many} did not always end alike, and went unused as flaky, such as {first}"
            ));
        }
        Ok(analysis)
    }

    /// With no good version, each failing test counts as regressed.
    pub(crate) fn tests(&self, class: Class) -> Vec<&String> {
        let own = |it: &Outcome| match (&it.baseline, it.run.verdict) {
            _ if it.is_flaky => Class::Flaky,
            (None, Verdict::Fail) if self.is_survey => Class::Broken,
            (None, Verdict::Fail) => Class::Regressed,
            (None, Verdict::Unresolved) => Class::Undecided,
            _ => it.class(),
        };
        self.outcomes.iter().filter(|it| own(it) == class).map(|it| &it.test.name).collect()
    }

    /// Of the bad version, or of its built tree if the build generates it. Empty if it is not there.
    pub(crate) fn source(&self, file: &str) -> Rc<[u8]> {
        let folders = [&self.build.source, &self.build.root];
        let read =
            || folders.iter().find_map(|it| std::fs::read(it.join(file)).ok()).unwrap_or_default();
        self.sources.borrow_mut().entry(file.to_owned()).or_insert_with(|| read().into()).clone()
    }

    pub(crate) fn line(&self, file: &str, number: u32) -> String {
        let source = self.source(file);
        let line = source.split(|&byte| byte == b'\n').nth((number as usize).saturating_sub(1));
        printable(line.unwrap_or_default().trim_ascii_end())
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
