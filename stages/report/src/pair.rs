//! The artifacts that explain the failures of one pair of versions.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use whybroke_cli::Inputs;
use whybroke_schemas::Kind;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::Changes;
use whybroke_schemas::conditions::Conditions;
use whybroke_schemas::culprits::{Culprit, Culprits};
use whybroke_schemas::findings::{Chain, Findings};
use whybroke_schemas::impact::Impact;
use whybroke_schemas::invariants::Invariants;
use whybroke_schemas::plan::Plan;
use whybroke_schemas::reductions::{Reduction, Reductions};

/// Either the good and the bad version, or a first bad commit and its parent.
#[derive(Default)]
pub(crate) struct Pair {
    /// Of its bad side. Absent if the analysis ended before that was built.
    pub build: Option<Build>,
    pub changes: Option<Changes>,
    /// Of a commit: the changes from there to the bad version, and the culprits there.
    pub since: Option<Changes>,
    pub carried: Vec<Culprit>,
    pub culprits: Vec<Culprit>,
    /// The one that the steps' moments refer to.
    pub plan: Option<Plan>,
    /// Those of the passing runs, and the build of the good version if one of them is of that.
    pub passing_plans: Vec<Plan>,
    pub good_build: Option<Build>,
    /// How many invariants the models had after so many passing runs.
    pub curve: Vec<(u64, u64)>,
    pub chains: Vec<Chain>,
    /// The file that holds them.
    pub findings: PathBuf,
    pub reductions: Vec<Reduction>,
    pub conditions: Vec<Conditions>,
    pub impact: Impact,
    pub warnings: Vec<String>,
    pub was_cut_short: bool,
}

impl Pair {
    /// The plans are by far the largest, and serve only the steps' scripts.
    pub(crate) fn read(inputs: &Inputs, needs_plans: bool) -> Result<Pair> {
        let mut builds = inputs.all::<Build>()?;
        let changes = inputs.all::<Changes>()?;
        let is_good = |build: &mut Build| changes.iter().all(|it| it.trees.bad != build.tree);
        let good_build =
            (builds.len() > 1).then(|| builds.extract_if(.., is_good).next()).flatten();
        let mut pair = Pair { build: builds.pop(), good_build, ..Pair::default() };
        let tree = pair.build.as_ref().map(|it| it.tree);
        for changes in changes {
            let is_since = Some(changes.trees.bad) != tree && Some(changes.trees.good) == tree;
            *(if is_since { &mut pair.since } else { &mut pair.changes }) = Some(changes);
        }
        for Culprits { culprits, warnings, was_cut_short } in inputs.all()? {
            let (carried, own): (Vec<_>, Vec<_>) =
                culprits.into_iter().partition(|it| it.carried.is_some());
            pair.carried.extend(carried);
            pair.culprits.extend(own);
            pair.warnings.extend(warnings);
            pair.was_cut_short |= was_cut_short;
        }
        let plans: Vec<Plan> = if needs_plans { inputs.all()? } else { Vec::new() };
        pair.warnings
            .extend(plans.iter().flat_map(|plan| plan.warnings.clone()).collect::<BTreeSet<_>>());
        let (own, others): (Vec<_>, _) = plans.into_iter().partition(|it| Some(it.tree) == tree);
        (pair.plan, pair.passing_plans) =
            (own.into_iter().max_by_key(|it| it.points.points.len()), others);
        for models in inputs.optional::<Invariants>()?.iter() {
            pair.curve.extend(
                models.convergence.stages.iter().map(|it| (it.runs, it.invariants.values().sum())),
            );
        }
        let (findings, reduced): (Findings, Reductions) =
            (inputs.optional()?.unwrap_or_default(), inputs.optional()?.unwrap_or_default());
        (pair.chains, pair.reductions) = (findings.chains, reduced.reductions);
        pair.findings = inputs.paths(Kind::Findings).into_iter().collect();
        pair.conditions = inputs.all()?;
        pair.impact = inputs.optional()?.unwrap_or_default();
        pair.warnings.extend(findings.warnings.into_iter().chain(reduced.warnings));
        pair.warnings
            .extend(pair.impact.warnings.iter().map(|it| format!("the impact is not known: {it}")));
        Ok(pair)
    }
}
