//! Chooses the pair of versions on which each regression is explained, and runs its phases.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use whybroke_schemas::bisection::FirstBad;
use whybroke_schemas::changes::Side;
use whybroke_schemas::culprits::Culprit;

use crate::analysis::Analysis;
use crate::engine::Stop;
use crate::job::Job;
use crate::pair::{Flags, Pair, Scope, Target};

const LEAST_SHRINKING_TIME: Duration = Duration::from_secs(5);
/// A revert for a commit and one for the bad version, and the check of each.
const BUILDS_A_PAIR: u64 = 4;

/// The same tests on the same two versions.
#[derive(Clone, Copy)]
pub(super) struct Subject {
    /// With the project's own flags.
    pub exact: Pair,
    pub traced: Pair,
}

impl Analysis {
    /// Explains each fault where it went in, or else between the user's own versions.
    pub(super) fn explain_all(&mut self) -> Result<()> {
        if self.options.commit_only {
            if self.summary.bisection.is_none() {
                self.warn("--commit-only found no history; --good must name a git revision");
            }
            return Ok(());
        }
        self.tell_of_sample();
        if let Err(error) = whybroke_tracer::check_ptrace() {
            self.warn(&error.to_string());
        }
        let open = 'commits: loop {
            self.summary.at_commits.clear();
            let mut open = BTreeSet::from_iter(self.regressed().map(|it| it.test.name.clone()));
            for first_bad in self.searches.bisection.first_bad.clone() {
                let is_outer = first_bad.is_bad_version && first_bad.follows_good_version;
                if !is_outer && self.searches.builds_left.is_none_or(|it| it >= BUILDS_A_PAIR) {
                    let Some(tests) = self.explain_commit(&first_bad)? else { continue 'commits };
                    open.retain(|it| !tests.contains(it));
                }
            }
            break open;
        };
        if open.is_empty() { Ok(()) } else { self.explain_outer(&open) }
    }

    /// Returns the tests that it has dealt with. `None` if a later commit has mended the fault.
    fn explain_commit(&mut self, first_bad: &FirstBad) -> Result<Option<Vec<String>>> {
        let scope = self.scope_of(first_bad);
        let tests = BTreeSet::from_iter(first_bad.tests.iter().cloned());
        let Some(subject) = self.subject(scope, &tests)? else {
            return Ok(Some(Vec::new()));
        };
        let (pair, culprits) = (subject.traced, self.isolate(subject)?);
        let mut published = vec![pair.bad.build(), pair.name("changes"), pair.name("culprits")];
        if !first_bad.is_bad_version {
            published.push(self.diff_since(pair)?);
        }
        // A commit that fails in another way may hold another fault, and waits for its revert to be tried.
        if first_bad.is_same_failure || first_bad.is_bad_version {
            published.into_iter().for_each(|it| self.publish(pair, it));
            // The culprit does not need the chain.
            let followed = self.follow(subject, true);
            if !first_bad.is_bad_version && !followed.as_ref().is_err_and(|it| it.is::<Stop>()) {
                self.preview()?;
                if self.finds_mend(pair.name("culprits"))? {
                    return Ok(None);
                }
                self.carry(pair)?;
                self.publish(pair, pair.name("carried"));
            }
            followed?;
        } else if self.finds_mend(pair.name("culprits"))? {
            return Ok(None);
        } else {
            let mut carried = self.carry(pair)?.culprits.into_iter();
            let Some(revert) = carried.find(|it| it.carried.as_ref().is_some_and(|it| it.descends))
            else {
                return Ok(Some(Vec::new()));
            };
            published
                .into_iter()
                .chain([pair.name("carried")])
                .for_each(|it| self.publish(pair, it));
            match revert.tests.len() == self.regressed().count() {
                true => self.explain_revert(&revert)?,
                false => self.follow(subject, true)?,
            }
        }
        self.find_impact(pair)?;
        Ok(Some(culprits.culprits.into_iter().flat_map(|it| it.tests).collect()))
    }

    /// Finds the chain on the bad version, since the commit's would tell of another failure.
    fn explain_revert(&mut self, revert: &Culprit) -> Result<()> {
        for (side, patch) in [(Side::Good, &revert.patch[..]), (Side::Bad, &[])] {
            self.workspace.export_commit(
                (Scope::Reverted, side),
                &self.bad,
                None,
                patch,
                &self.suite,
            )?;
        }
        let tests = BTreeSet::from_iter(revert.tests.iter().cloned());
        let Some(subject) = self.subject(Scope::Reverted, &tests)? else { return Ok(()) };
        let pair = subject.traced;
        self.summary.build = Some(pair.bad.build());
        self.isolate(subject)?;
        for name in [pair.bad.build(), pair.name("changes"), pair.name("culprits")] {
            self.publish(pair, name);
        }
        self.follow(subject, true).and_then(|()| self.find_impact(pair))
    }

    fn explain_outer(&mut self, tests: &BTreeSet<String>) -> Result<()> {
        let subject =
            self.subject(Scope::Outer, tests)?.context("the regressed tests did not fail again")?;
        let (pair, isolates) = (subject.traced, !self.options.no_isolate);
        self.summary.build = Some(pair.bad.build());
        if isolates {
            let found = self.isolate(subject)?;
            self.publish(pair, pair.name("culprits"));
            self.mix(subject.exact, &found)?;
        }
        self.follow(subject, isolates).and_then(|()| self.find_impact(pair))
    }

    /// `None` unless these tests regress between the two versions of the scope.
    fn subject(&mut self, scope: Scope, tests: &BTreeSet<String>) -> Result<Option<Subject>> {
        let own = |side| Target { scope, side, flags: Flags::Own, ..self.own.bad };
        let (good, bad) = match (scope, self.own.good) {
            (Scope::Commit(1), Some(parent @ Target { scope: Scope::Parent, .. })) => {
                (parent, own(Side::Bad))
            }
            (Scope::Outer, Some(good @ Target { scope: Scope::Outer, .. })) => (good, self.own.bad),
            _ => (own(Side::Good), own(Side::Bad)),
        };
        let exact = self.chosen(Pair { good: Some(good), bad, ..self.own }, tests.len(), false);
        if self.build(&exact.targets(), None)?.is_err() {
            return Ok(None);
        }
        let outcomes = self.test(exact, &self.suite_of(exact.round, tests), None)?;
        if outcomes.iter().filter(|it| it.fails_anew()).count() != tests.len() {
            return Ok(None);
        }
        Ok(self.traceable(exact)?.map(|traced| Subject { exact, traced }))
    }

    /// Shrinks the inputs, and finds the chains.
    fn follow(&mut self, subject: Subject, has_culprits: bool) -> Result<()> {
        let pair = subject.traced;
        let culprits = has_culprits.then(|| pair.name("culprits"));
        let reductions =
            (!self.options.no_reduce && !self.judges_build()).then(|| pair.name("reductions"));
        if let Some(name) = reductions.clone() {
            let time = self
                .options
                .reduce_time
                .unwrap_or((self.start.elapsed() / 4).max(LEAST_SHRINKING_TIME));
            let job = Job::new("shrink", &name)
                .reading(pair.targets().into_iter().map(Target::build))
                .reading(self.shards_of(pair, Side::Bad, "outcomes").iter().chain(&culprits))
                .seconds("max-time", Some(time))
                .flag_if(self.options.reduce, "unconfined");
            self.engine.run("Shrinking the input", &[job])?;
            self.publish(pair, name);
        }
        if self.can_trace(pair) { self.explain(subject, culprits, reductions) } else { Ok(()) }
    }
}
