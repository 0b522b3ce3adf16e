//! One cause, with all that is known of it.

use std::cmp::Reverse;
use std::rc::Rc;

use whybroke_schemas::bisection::Commit;
use whybroke_schemas::changes::{FileChange, Hunk};
use whybroke_schemas::culprits::{Culprit, Origin, Trial};
use whybroke_schemas::findings::Place;
use whybroke_schemas::findings::{Basis, Chain, Finding, Flaw};
use whybroke_schemas::measures::Measurement;
use whybroke_schemas::reductions::Reduction;

use crate::forward::AtCommit;
use crate::pair::Pair;
use crate::setting::Setting;

/// A culprit with more hunks is a rewrite.
pub(crate) const REWRITE: usize = 20;

#[derive(Default)]
pub(crate) struct Failure {
    /// Counted from 1.
    pub number: usize,
    /// The chain is that of the first.
    pub tests: Vec<String>,
    pub origin: Option<Origin>,
    pub submodule: Option<(String, Commit)>,
    /// For a flaky test, the chance that the commit is the right one.
    pub confidence: Option<f64>,
    /// Of the test with the culprit reverted, if it is flaky or slower.
    pub measurement: Option<Measurement>,
    pub setting: Option<Setting>,
    /// Those of the bisection, and then those of the search.
    pub trials: Vec<Trial>,
    /// Where it was explained.
    pub pair: Rc<Pair>,
    /// The revert on the first bad commit, and that on the bad version.
    pub introduced: Option<Revert>,
    pub culprit: Option<Revert>,
    /// In the lines of the bad version.
    pub chain: Option<Chain>,
    /// Its steps in the lines of the version that ran.
    pub traced_steps: Vec<Finding>,
    /// For each step, if the chain was found at an earlier commit.
    pub at_commit: Vec<AtCommit>,
    /// The reduced input, with its path in the output folder.
    pub input: Option<(String, Reduction)>,
}

/// Hunks whose reversal makes the tests pass.
#[derive(Clone)]
pub(crate) struct Revert {
    pub culprit: Culprit,
    pub is_at_commit: bool,
    /// Holds its files, unless it was carried forward.
    pub pair: Rc<Pair>,
}

impl Revert {
    pub(crate) fn file(&self, hunk: &Hunk) -> &FileChange {
        let own = self.culprit.carried.as_ref().map(|it| &it.files);
        &own.or(self.pair.changes.as_ref().map(|it| &it.files))
            .expect("culprits come with their changes")[hunk.file]
    }

    pub(crate) fn hunks(&self) -> impl Iterator<Item = &Hunk> {
        self.culprit.hunks.iter().map(|it| &it.hunk)
    }

    pub(crate) fn patch_name(&self, failure: &Failure) -> String {
        format!("{}-{}.patch", self.title(), failure.number)
    }

    pub(crate) fn title(&self) -> &'static str {
        if self.is_at_commit { "introduced" } else { "culprit" }
    }

    fn size(&self) -> (usize, usize) {
        (
            self.hunks().count(),
            self.hunks().map(|it| it.lines.good.len() + it.lines.bad.len()).sum(),
        )
    }
}

impl Failure {
    /// Completes "the failing run against ...".
    pub(crate) fn comparison(&self) -> Option<String> {
        let chain = self.chain.as_ref()?;
        let other = match chain.basis {
            Basis::Twin if self.setting.is_some() => "the passing run with the other setting",
            Basis::Twin => "the passing run with the culprit reverted",
            Basis::Good => "the passing run of the good version",
            Basis::Models => "what the runs of the good version have in common",
        };
        let place = if self.at_commit.is_empty() { "" } else { ", at the first bad commit" };
        Some(format!("{other}{place}{}", if chain.reduced { ", on the reduced input" } else { "" }))
    }

    /// The one that the chain explains first, and then the other.
    pub(crate) fn reverts(&self) -> impl Iterator<Item = &Revert> {
        self.introduced.iter().chain(&self.culprit)
    }

    /// Those that a reader needs: the commit's own revert only where it is the shorter answer.
    pub(crate) fn reverts_to_show(&self) -> Vec<&Revert> {
        match (&self.introduced, &self.culprit) {
            (Some(introduced), Some(culprit)) if introduced.size() >= culprit.size() => {
                vec![culprit]
            }
            _ => self.reverts().collect(),
        }
    }

    /// Puts first the hunks that are nearest to the chain, and last those that only declare.
    pub(crate) fn order_hunks(&mut self) {
        let now = Vec::from_iter(self.steps().iter().map(|it| (it.place.clone(), it.is_key)));
        let mut then = now.clone();
        then.iter_mut().zip(&self.at_commit).for_each(|(own, old)| own.0 = old.place.clone());
        for (revert, steps) in [(&mut self.introduced, then), (&mut self.culprit, now)] {
            let Some(revert) = revert else { continue };
            let mut hunks = std::mem::take(&mut revert.culprit.hunks);
            hunks.sort_by_cached_key(|it| {
                remoteness(&it.hunk, revert.file(&it.hunk).path(), &steps)
            });
            revert.culprit.hunks = hunks;
        }
    }

    /// The step to look at first, counted from 1.
    pub(crate) fn key_step(&self) -> Option<(usize, &Finding)> {
        (1..).zip(self.steps()).find(|it| it.1.is_key)
    }

    /// The trailer that a commit which mends it would carry, as Linux writes it.
    pub(crate) fn fixes(&self) -> Option<String> {
        let Some(Origin::Commit { id, subject }) = &self.origin else { return None };
        Some(format!("Fixes: {id:.12} (\"{subject}\")"))
    }

    pub(crate) fn commit(&self) -> Option<&String> {
        if let Some(Origin::Commit { id, .. }) = &self.origin { Some(id) } else { None }
    }

    /// Why the chain says less than one against a close twin would.
    pub(crate) fn weakness(&self) -> Option<String> {
        let limit = self.chain.as_ref()?.limit.map(whybroke_wording::limit);
        let cut = limit.map(|it| format!("a trace ends early, at the limit on {it}"));
        cut.into_iter()
            .chain(self.flaw().map(str::to_owned))
            .reduce(|cut, flaw| format!("{cut}, and {flaw}"))
    }

    fn flaw(&self) -> Option<&'static str> {
        let hunks = self.reverts().next().map_or(0, |it| it.culprit.hunks.len());
        let chain = self.chain.as_ref().filter(|it| !it.steps.is_empty())?;
        match chain.basis {
            _ if matches!(chain.flaw, Some(Flaw::Unbridged(_))) => Some(
                "the way from its first steps to its last is too long to follow, and no rerun has proved that they lead there",
            ),
            _ if chain.flaw == Some(Flaw::Unrooted) => {
                Some("no recorded dependence leads from changed code to its first step")
            }
            _ if chain.flaw == Some(Flaw::Unanchored) => {
                Some("the test is not known to look at where it ends")
            }
            _ if chain.flaw == Some(Flaw::UnsoundTwin) => {
                Some("the passing run uses memory that it has not written, and may pass by luck")
            }
            Basis::Twin if hunks <= REWRITE => None,
            Basis::Twin => {
                Some("the revert undoes a whole rewrite, so the runs have little in common there")
            }
            Basis::Good => {
                Some("it compares with the whole good version, so intended changes may show")
            }
            Basis::Models => Some(
                "no passing run could be compared, so the steps only list what no run of the good version did",
            ),
        }
    }

    pub(crate) fn steps(&self) -> &[Finding] {
        self.chain.as_ref().map_or(&[], |chain| &chain.steps)
    }
}

/// Orders hunks by how little the chain says of them. `steps` marks the one to look at first.
fn remoteness(hunk: &Hunk, file: &str, steps: &[(Place, bool)]) -> impl Ord + use<> {
    let lines = hunk.lines.bad.start..=hunk.lines.bad.end + 1;
    let is_beside = |it: &Place| it.file == file && lines.contains(&it.line);
    let shares_function =
        |it: &Place| it.file == file && hunk.function.as_ref() == Some(&it.function);
    Reverse((
        steps.iter().any(|it| it.1 && is_beside(&it.0)),
        steps.iter().any(|it| it.1 && shares_function(&it.0)),
        steps.iter().any(|it| is_beside(&it.0)),
        steps.iter().any(|it| shares_function(&it.0)),
        hunk.function.is_some() || !hunk.lines.bad.is_empty() && !hunk.affects.is_empty(),
    ))
}
