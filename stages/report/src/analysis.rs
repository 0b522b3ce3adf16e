//! Joins the artifacts of one analysis into what every form of the report shows.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};
use whybroke_cli::{Inputs, Work};
use whybroke_schemas::Kind;
use whybroke_schemas::bisection::{Bisection, FirstBad};
use whybroke_schemas::build::Build;
use whybroke_schemas::culprits::Culprit;
use whybroke_schemas::impact::{Defect, Impact};
use whybroke_schemas::mixture::Mixture;
use whybroke_schemas::outcomes::{Class, End, Mishap, Outcome, Verdict};
use whybroke_schemas::suspects::{Suspect, Suspects};
use whybroke_wording::{count, ending, printable};

use crate::failure::{Failure, Revert};
use crate::pair::Pair;
use crate::{Args, forward};

pub(crate) struct Analysis {
    /// The good and the bad version. It has no changes if there is no good one.
    pub outer: Rc<Pair>,
    /// By the numbers of the first bad commits. 0 is the bad version against a revert of one.
    commits: BTreeMap<usize, Rc<Pair>>,
    /// What takes the place of the failures if there is no good version.
    pub suspects: Option<Vec<Suspect>>,
    /// How many predicates their ranking had after so many passing runs.
    pub curve: Vec<(u64, u64)>,
    /// Whether the tests were only run, for want of a version in which those that fail have passed.
    pub is_survey: bool,
    pub is_complete: bool,
    /// From the top of the repository to the project.
    pub prefix: String,
    /// The output folder, as the user has named it.
    pub folder: PathBuf,
    /// The files that have been read so far.
    sources: RefCell<HashMap<String, Rc<[u8]>>>,
    pub outcomes: Vec<Outcome>,
    pub failures: Vec<Failure>,
    pub work: Work,
    pub warnings: Vec<String>,
}

impl Analysis {
    pub(crate) fn gather(
        args: &Args,
        inputs: &Inputs,
        commits: BTreeMap<usize, Rc<Pair>>,
    ) -> Result<Analysis> {
        let (outer, output): (_, &Path) = (Pair::read(inputs, !args.preview)?, &args.common.output);
        ensure!(outer.build.is_some() || args.incomplete, Inputs::missing(Kind::Build));
        let tree = outer.build.as_ref().map(|it| it.tree);
        ensure!(
            outer.since.is_none()
                && outer.changes.as_ref().is_none_or(|it| Some(it.trees.bad) == tree),
            "the build is not of the bad version of these changes; give that one"
        );
        let (ranked, bisection): (Suspects, Bisection) =
            (inputs.optional()?.unwrap_or_default(), inputs.optional()?.unwrap_or_default());
        let pairs = || commits.values().map(|it| &**it).chain([&outer]);
        ensure!(
            pairs().all(|it| it.culprits.is_empty() || it.changes.is_some()),
            Inputs::missing(Kind::Changes)
        );
        let mut warnings = [args.warning.clone(), bisection.warnings.clone()].concat();
        warnings.extend(pairs().flat_map(|it| it.warnings.clone()).chain(ranked.warnings));
        let mut analysis = Analysis {
            suspects: (outer.changes.is_none() && !args.survey && tree.is_some())
                .then_some(ranked.suspects),
            curve: ranked.curve,
            is_survey: args.survey,
            prefix: args.prefix.clone(),
            is_complete: !args.incomplete
                && !bisection.was_cut_short
                && !pairs().any(|it| it.was_cut_short),
            folder: output.parent().unwrap_or(output).to_owned(),
            sources: RefCell::default(),
            outcomes: tree.map(|it| inputs.outcomes_of(it)).transpose()?.unwrap_or_default(),
            failures: Vec::new(),
            work: args.work,
            warnings,
            outer: Rc::new(outer),
            commits,
        };
        if analysis.suspects.is_none() {
            analysis.add_failures(&bisection, &inputs.all()?);
        }
        analysis.add_doubts();
        Ok(analysis)
    }

    pub(crate) fn defects(&self) -> impl Iterator<Item = (&Impact, &Defect)> {
        let impacts = self.commits.values().chain([&self.outer]).map(|it| &it.impact);
        impacts.flat_map(|impact| impact.defects.iter().map(move |it| (impact, it)))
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

    /// How many verdicts on the bad version come from a run that was not made on it this time.
    pub(crate) fn cached(&self) -> usize {
        self.outcomes.iter().filter(|it| it.run.is_reused).count()
    }

    /// Of the bad version, or of its built tree if the build generates it. Empty if it is not there.
    pub(crate) fn source(&self, file: &str) -> Rc<[u8]> {
        let read = || self.outer.build.as_ref().map(|it| read_source(it, file)).unwrap_or_default();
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

    fn add_failures(&mut self, bisection: &Bisection, mixtures: &[Mixture]) {
        let mut failures = Vec::new();
        for (_, pair) in self.commits.range(1..) {
            for culprit in &pair.culprits {
                let introduced =
                    Revert { culprit: culprit.clone(), is_at_commit: true, pair: pair.clone() };
                let same = pair.since.is_none().then_some(culprit);
                let now = Vec::from_iter(
                    pair.carried
                        .iter()
                        .filter(|it| culprit.tests.contains(&it.tests[0]))
                        .chain(same),
                );
                let now =
                    if now.is_empty() { vec![None] } else { now.into_iter().map(Some).collect() };
                failures
                    .extend(now.into_iter().map(|it| {
                        cause(pair, it.unwrap_or(culprit), it, Some(introduced.clone()))
                    }));
            }
        }
        failures
            .extend(self.outer.culprits.iter().map(|it| cause(&self.outer, it, Some(it), None)));
        let mut explained: HashSet<String> =
            failures.iter().flat_map(|it| it.tests.clone()).collect();
        for test in self.tests(Class::Regressed) {
            // With only a commit to go by, its tests are one failure.
            let alike = bisection.of(test).map_or(std::slice::from_ref(test), |it| &it.1.tests);
            let tests =
                Vec::from_iter(alike.iter().filter(|&it| explained.insert(it.clone())).cloned());
            failures.extend((!tests.is_empty()).then(|| Failure {
                tests,
                pair: self.outer.clone(),
                ..Failure::default()
            }));
        }
        let places = HashMap::<&String, usize>::from_iter(
            self.outcomes.iter().map(|it| &it.test.name).zip(0..),
        );
        failures
            .sort_by_key(|it| (it.reverts().next().is_none(), places.get(&it.tests[0]).copied()));
        for (number, failure) in (1..).zip(failures) {
            let mut failure = Failure { number, ..failure };
            if let Some((index, first_bad)) = bisection.of(&failure.tests[0]) {
                self.add_commit(&mut failure, first_bad, self.commits.contains_key(&index));
            }
            self.add_chain(&mut failure);
            failure.order_hunks();
            failure.take_setting(mixtures);
            self.failures.push(failure);
        }
    }

    /// A commit that fails in another way is ours only if its revert mends the bad version.
    fn add_commit(&mut self, failure: &mut Failure, first_bad: &FirstBad, was_analysed: bool) {
        let carried = failure.culprit.as_ref().and_then(|it| it.culprit.carried.as_ref());
        if let Some(commit) = first_bad.commit.as_ref().filter(|_| !first_bad.is_same_failure) {
            let is_ours = was_analysed && carried.is_some_and(|it| it.descends);
            let rest = if is_ours {
                "; the revert of its lines mends the bad version too"
            } else {
                ", so that may be another fault"
            };
            self.warnings.push(format!(
                "{} first fails at {:.10}, but in another way than on the bad version{rest}",
                failure.tests[0], commit.id
            ));
            if !is_ours {
                return;
            }
        }
        (failure.origin, failure.submodule) =
            (Some(first_bad.origin()), first_bad.submodule.clone());
        failure.confidence = first_bad.confidence;
        failure.trials.splice(..0, first_bad.trials.clone());
        if first_bad.is_bad_version && first_bad.follows_good_version {
            failure.introduced =
                failure.culprit.clone().map(|it| Revert { is_at_commit: true, ..it });
        }
        failure.introduced.take_if(|_| first_bad.commit.is_none());
    }

    /// A second input of one name gets a folder of its own.
    fn add_chain(&self, failure: &mut Failure) {
        let test = &failure.tests[0];
        let mut later = self.commits.get(&0).into_iter().chain([&self.outer]);
        if let Some(pair) = later.find(|pair| pair.chains.iter().any(|it| it.test == *test)) {
            failure.pair = pair.clone();
        }
        let pair = failure.pair.clone();
        failure.chain = pair.chains.iter().find(|it| it.test == *test).cloned();
        failure.traced_steps = failure.steps().to_vec();
        if let Some((chain, since)) = failure.chain.as_mut().zip(pair.since.as_ref()) {
            failure.at_commit = forward::carry(chain, since);
        }
        if let Some(input) = pair.reductions.iter().find(|it| it.test == *test) {
            let name = input.file.rsplit('/').next().unwrap_or_default();
            let plain = format!("reduced/{name}");
            let is_taken = self.failures.iter().flat_map(|it| &it.input).any(|it| it.0 == plain);
            let path =
                if is_taken { format!("reduced/failure-{}/{name}", failure.number) } else { plain };
            failure.input = Some((path, input.clone()));
        }
    }

    fn add_doubts(&mut self) {
        let mut doubts = self.doubts_of_sampling();
        for (class, what) in [
            (Class::Undecided, "could not tell on the bad version (skipped, or status 125)"),
            (Class::Flaky, "did not always end alike, and went unused as flaky"),
        ] {
            let tests = self.tests(class);
            doubts.extend(
                tests
                    .first()
                    .map(|first| format!("{} {what}, such as {first}", count(tests.len(), "test"))),
            );
        }
        for outcome in self.failures.iter().filter_map(|it| self.outcome(&it.tests[0])) {
            doubts.extend(outcome.good_run().mishaps.first().map(|mishap| {
                let what = match mishap {
                    Mishap::Signal(signal) => ending(End::Signalled(*signal)),
                    Mishap::Sanitizer => "draws a sanitizer's report".to_owned(),
                };
                format!(
                    "{} passes on the good version although a program of the project {what} there",
                    outcome.test.name
                )
            }));
        }
        self.warnings.extend(doubts);
        let mut seen = HashSet::new();
        self.warnings.retain(|it| seen.insert(it.clone()));
    }
}

pub(crate) fn read_source(build: &Build, file: &str) -> Vec<u8> {
    match std::fs::read(build.source.join(file)) {
        Ok(text) if !whybroke_secrets::is_private(&build.source.join(file)) => text,
        // A build may have put a secret into what it generates.
        found => {
            let found = found.or_else(|_| std::fs::read(build.root.join(file)));
            whybroke_secrets::mask(found.unwrap_or_default())
        }
    }
}

/// `now` is the revert on the bad version.
fn cause(
    pair: &Rc<Pair>,
    tested: &Culprit,
    now: Option<&Culprit>,
    introduced: Option<Revert>,
) -> Failure {
    Failure {
        tests: tested.tests.clone(),
        origin: tested.origin.clone(),
        measurement: tested.twin.as_ref().and_then(|it| it.measurement),
        trials: introduced.as_ref().map_or(tested, |it| &it.culprit).trials.clone(),
        pair: pair.clone(),
        culprit: now.map(|it| Revert {
            culprit: it.clone(),
            is_at_commit: false,
            pair: pair.clone(),
        }),
        introduced,
        ..Failure::default()
    }
}
