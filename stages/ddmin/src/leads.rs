//! Settles on the first bad commit: by bisection before the search, and by the culprit after it.

use std::time::Instant;

use anyhow::Result;
use whybroke_schemas::changes::Hunk;
use whybroke_schemas::culprits::Origin;
use whybroke_wording::count;

use crate::cause::Investigation;
use crate::history::{Candidate, Untouched};
use crate::trial::Bench;
use crate::variant::overlap;

/// With more candidates for the first bad commit, the hunks cannot tell them apart cheaply.
const FEW_LEADS: usize = 16;
const UNJUDGED: &str = "they do not build, or the budget ran out";

/// A candidate for the first bad commit.
pub(crate) struct Lead<'a> {
    pub candidate: Candidate,
    pub origin: Origin,
    /// The hunks that descend from it.
    pub hunks: Vec<&'a Hunk>,
}

impl Lead<'_> {
    pub(crate) fn wrote(&self, hunk: &Hunk) -> bool {
        self.hunks.iter().any(|own| overlap(own, hunk))
    }

    /// For a large culprit, most of which other commits have written.
    pub(crate) fn advice(&self, culprit: &[Hunk]) -> Option<String> {
        let (id, own) = (self.candidate.id.as_ref()?, culprit.iter().filter(|it| self.wrote(it)));
        (2 * own.count() < culprit.len()).then(|| {
            format!(
                "other commits wrote most of the culprit; for a shorter answer, \
                 analyse the first bad commit alone: --good {id:.10}~ --bad {id:.10}"
            )
        })
    }
}

impl<'a> Investigation<'a> {
    /// Bisection gets half of the budget at most, since only the search gives a culprit.
    pub(crate) fn first_leads(&mut self, bench: &mut Bench) -> Result<Vec<Lead<'a>>> {
        let budget = bench.budget;
        bench.budget.trials = budget.trials.map(|it| it / 2);
        bench.budget.deadline =
            budget.deadline.map(|it| it - it.saturating_duration_since(Instant::now()) / 2);
        let leads = self.leads(bench, None)?;
        bench.budget = budget;
        Ok(leads.unwrap_or_else(|problem| {
            let test = &bench.tester.target.test.name;
            self.warnings.push(format!("no first bad commit was found for {test}: {problem}"));
            Vec::new()
        }))
    }

    /// Where bisection alone left a doubt, the culprit's hunks settle it.
    pub(crate) fn first_bad_commit(
        &mut self,
        bench: &mut Bench,
        mut leads: Vec<Lead<'a>>,
        culprit: &[Hunk],
    ) -> Result<Option<Lead<'a>>> {
        let wrote_culprit = |lead: &Lead| culprit.iter().any(|hunk| lead.wrote(hunk));
        let test = bench.tester.target.test.name.clone();
        if let (Some(history), false) =
            (&self.history, leads.is_empty() || leads.iter().any(wrote_culprit))
        {
            // Another fault, mended since, may have misled the bisection.
            let untouched = Untouched {
                good: self.variants.good().tree,
                changes: self.variants.changes,
                hunks: culprit,
            };
            let second = self.leads(bench, Some(&untouched))?.unwrap_or_default();
            if let [only] = &second[..]
                && wrote_culprit(only)
                && history.parent_passes(bench, &only.candidate)?
            {
                leads = second;
            } else {
                self.warnings.push(format!(
                    "the first bad commit for {test} did not write the culprit, which may only \
                     hide its fault"
                ));
            }
        }
        let name =
            |lead: &Lead| format!("{:.10}", lead.candidate.id.as_deref().unwrap_or("your edits"));
        let names: Vec<String> = leads.iter().map(name).collect();
        leads.retain(|lead| names.len() == 1 || wrote_culprit(lead));
        if leads.len() != 1 && !names.is_empty() {
            let names = names.join(", ");
            self.warnings
                .push(format!("the first bad commit for {test} is one of {names}; {UNJUDGED}"));
        }
        Ok(leads.pop().filter(|_| leads.is_empty()))
    }

    /// The inner error says why history cannot tell.
    fn leads(
        &self,
        bench: &mut Bench,
        culprit: Option<&Untouched>,
    ) -> Result<Result<Vec<Lead<'a>>, String>> {
        let Some(history) = &self.history else { return Ok(Ok(Vec::new())) };
        let lead = |candidate| {
            let hunks = history.descendants(&candidate, self.variants.changes)?;
            Ok(Lead { origin: history.origin(&candidate)?, candidate, hunks })
        };
        Ok(match history.bisect(bench, culprit)? {
            Ok(few) if few.len() <= FEW_LEADS => {
                Ok(few.into_iter().map(lead).collect::<Result<_>>()?)
            }
            Ok(many) => Err(format!("{} are left; {UNJUDGED}", count(many.len(), "commit"))),
            Err(reason) => Err(reason.to_owned()),
        })
    }
}
