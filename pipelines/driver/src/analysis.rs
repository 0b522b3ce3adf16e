//! What an analysis knows, and how it starts: its folders, and the verdicts.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use whybroke_cli::Outputs;
use whybroke_schemas::Digest;
use whybroke_schemas::bisection::{Bisection, FirstBad};
use whybroke_schemas::changes::Side;
use whybroke_schemas::outcomes::{Class, Oracle, Outcome, Suite, Test};
use whybroke_sources::Version;

use crate::decisions::verdicts::{Ending, Goal};
use crate::decisions::{Known, Surprise};
use crate::engine::Engine;
use crate::job::{Job, artifact};
use crate::options::{Executor, Options};
use crate::pair::{Pair, Round, Target, Way};
use crate::question::Question;
use crate::reporting::Summary;
use crate::workspace::Workspace;

pub(crate) const QUESTION: &str = "jobs/question";
/// With fewer commits, a bisection builds them all with the project's own flags anyway.
const LONG_RANGE: usize = 4;

pub(crate) struct Analysis {
    pub options: Options,
    pub workspace: Workspace,
    pub engine: Engine,
    pub good: Option<Version>,
    pub bad: Version,
    pub question: Question,
    pub is_survey: bool,
    /// Why an attempt with more shortcuts was given up.
    pub surprise: Option<Surprise>,
    can_ptrace: bool,
    pub known: Known,
    pub suite: Suite,
    /// 0 until the suite is complete.
    pub shards: usize,
    /// What the next round may change in the suite.
    pub delegated: HashMap<String, Test>,
    pub new_cases: Vec<Test>,
    /// The round that gave the verdicts, and how the tests fared on the bad version.
    pub own: Pair,
    pub verdicts: Vec<Outcome>,
    pub searches: Searches,
    pub summary: Summary,
    pub start: Instant,
}

/// What the searches have found, and what they have spent of the user's budgets.
#[derive(Default)]
pub(crate) struct Searches {
    /// The latest, and its job.
    pub bisection: Bisection,
    pub bisecting: Option<Job>,
    /// The first bad commits that have been explained, and the one whose parent may serve as the good version.
    pub commits: Vec<FirstBad>,
    pub parent: Option<FirstBad>,
    /// The units whose optimisation a failure needs.
    pub optimised: Vec<String>,
    pub start: Option<Instant>,
    pub builds_left: Option<u64>,
}

impl Analysis {
    /// Finds which tests have regressed, and their first bad commits. With one version, each failing
    /// test counts. A survey only wants to know which those are.
    pub(crate) fn judge(
        options: &Options,
        good: Option<Version>,
        bad: Version,
        is_survey: bool,
    ) -> Result<Analysis> {
        let (mut options, mut surprise) = (options.clone(), None);
        loop {
            let opened = Analysis::open(&options, good.clone(), bad.clone())?;
            let mut analysis = Analysis { is_survey, surprise, ..opened };
            analysis.begin()?;
            let goal = analysis.goal();
            match analysis.settle(|known| goal.decide(known)).map_err(|it| analysis.salvage(it))? {
                Ending::Verdicts(pair) => return analysis.accept(pair).map(|()| analysis),
                Ending::Unbuilt(failure) => bail!(failure.message),
                Ending::Surprised(own) => surprise = Some(own),
            }
            // Each call would start over with the options that it is given.
            ensure!(
                !options.running.print_jobs,
                "{}; --print-jobs cannot do that by itself",
                surprise.map_or("", excuse)
            );
            options.plain = true;
            if surprise == Some(Surprise::Order) {
                (options.running.jobs, options.running.executor) =
                    (1.try_into().ok(), Executor::Local);
            }
        }
    }

    fn goal(&self) -> Goal {
        let (options, history) = (&self.options, self.history());
        let is_long = history.as_ref().is_some_and(|(repository, good, bad)| {
            repository.commits_since(good, bad).is_ok_and(|it| it.len() >= LONG_RANGE)
        });
        let may_draft = is_long && self.can_borrow() && self.can_ptrace;
        let is_defined_by_good = options.flaky
            || options.slower.is_some()
            || options.good_env != options.bad_env
            || self.suite.tests.iter().any(|it| it.oracle == Oracle::SameOutput);
        let has_budget = options.max_builds.is_some() || options.max_time.is_some();
        Goal {
            has_good: self.good.is_some(),
            is_plain: options.plain,
            has_history: history.is_some(),
            may_draft,
            may_spare_good: may_draft && !is_defined_by_good && !has_budget,
            may_repeat: self.good.is_some()
                && !options.flaky
                && !options.running.print_jobs
                && !self.engine.has_cluster(),
        }
    }

    /// Takes this round's outcomes for the verdicts.
    pub(crate) fn accept(&mut self, pair: Pair) -> Result<()> {
        let verdicts = self.outcomes(pair)?;
        if self.good.is_some() {
            self.announce(
                "regression",
                &Vec::from_iter(verdicts.iter().filter(|it| it.fails_anew())),
            );
        }
        match pair.bad.way {
            Way::Strict => {}
            Way::Lenient => self.warn("a version does not build with its own -Werror, so that flag was dropped"),
            Way::Recorded => self.warn("the bad version does not build, so no test was run; if a copy of it lacks a file that git ignores, give that with --keep"),
        }
        (self.own, self.verdicts) = (pair, verdicts);
        self.summary.inputs = self.shards_of(pair, Side::Bad, "outcomes");
        self.summary.inputs.extend(self.good.as_ref().map(|_| self.changes(pair)).transpose()?);
        self.summary.build = Some(pair.bad.build());
        self.question.remember(&self.workspace)
    }

    pub(crate) fn open(options: &Options, good: Option<Version>, bad: Version) -> Result<Analysis> {
        if options.tracer == "gdb" {
            whybroke_process::require("gdb", "for --tracer gdb")?;
        }
        let (project, mut running) = (std::env::current_dir()?, options.running.clone());
        running.no_cache |= options.plain;
        let workspace = Workspace::open(&running, &project)?;
        let readable = options.good_env.iter().chain(&options.bad_env).map(|it| &it.1[..]);
        whybroke_cli::create_workspace(&workspace.trees, &Vec::from_iter(readable))?;
        notice_named_files(options, &project);
        let (start, engine) = (Instant::now(), Engine::new(&workspace, &running)?);
        let (suite, contents) = workspace.export(good.as_ref(), &bad, options, &project)?;
        let versions =
            Vec::from_iter(good.iter().map(|it| (Side::Good, it)).chain([(Side::Bad, &bad)]));
        Ok(Analysis {
            question: Question::new(options, &versions, contents, &suite)?,
            options: options.clone(),
            workspace,
            engine,
            good,
            bad,
            is_survey: false,
            surprise: None,
            can_ptrace: false,
            known: Known::default(),
            suite,
            shards: 0,
            delegated: HashMap::new(),
            new_cases: Vec::new(),
            own: Pair { good: None, bad: Target::own(Side::Bad, Way::Strict), round: Round::First },
            verdicts: Vec::new(),
            searches: Searches { builds_left: options.max_builds, ..Searches::default() },
            summary: Summary::default(),
            start,
        })
    }

    fn begin(&mut self) -> Result<()> {
        if self.is_survey {
            return self.workspace.clear(self.surprise == Some(Surprise::Order));
        } else if self.take_up(self.question.digest)? && self.surprise.is_none() {
            self.question.tell_changes(&self.workspace);
        }
        self.question.remember(&self.workspace)?;
        let project = format!("{}/", std::env::current_dir()?.display());
        let names_project = |it: &&Test| String::from_utf8_lossy(&it.command).contains(&project);
        if let Some(test) = self.suite.tests.iter().find(names_project) {
            self.warn(&format!("{} names your own folder, not the copy of each version; write its paths relative to the project", test.name));
        }
        self.surprise.into_iter().for_each(|it| self.warn(excuse(it)));
        if !self.options.plain && !self.is_watched() {
            self.warn("seccomp cannot watch files here, so each build was a clean one and the tests ran one at a time");
        }
        self.can_ptrace = whybroke_tracer::check_ptrace().is_ok();
        Ok(())
    }

    /// Another scheduler's work stays from one call to the next, while the question does. Returns
    /// whether the analysis is a new one.
    fn take_up(&self, question: Digest) -> Result<bool> {
        let (out, is_shared) = (&self.workspace.out, self.options.running.print_jobs);
        let is_new = !is_shared || fs::read(out.join(QUESTION)).ok() != Some(question.0.into());
        if is_new {
            self.workspace.clear(self.surprise == Some(Surprise::Order))?;
        }
        if is_shared {
            Outputs(out).write(QUESTION, &question.0)?;
        }
        Ok(is_new)
    }

    pub(crate) fn is_watched(&self) -> bool {
        !self.options.plain && whybroke_footprint::can_watch()
    }

    /// Whether drafts can borrow objects.
    pub(crate) fn can_borrow(&self) -> bool {
        self.is_watched() && self.engine.cache().is_some()
    }

    pub(crate) fn can_trace(&self, pair: Pair) -> bool {
        self.can_ptrace && pair.bad.way != Way::Recorded
    }

    pub(crate) fn judges_build(&self) -> bool {
        self.own.bad.way == Way::Recorded
    }

    pub(crate) fn regressed(&self) -> impl Iterator<Item = &Outcome> {
        self.verdicts.iter().filter(|it| it.fails_anew())
    }

    pub(crate) fn passing(&self) -> impl Iterator<Item = &Outcome> {
        self.verdicts.iter().filter(|it| it.class() == Class::Passing)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.workspace.out.join(artifact(name))
    }

    /// The path of an artifact that the driver itself is about to write.
    pub(crate) fn claim(&self, name: &str) -> Result<PathBuf> {
        Outputs(&self.workspace.out).claim(&artifact(name))
    }
}

fn excuse(surprise: Surprise) -> &'static str {
    match surprise {
        Surprise::Build => "the project builds only with no shortcut, so this ran as --plain does",
        Surprise::Test => {
            "a test passes only on a build with no shortcut, so this ran as --plain does"
        }
        Surprise::Order => {
            "the versions share files outside their copies, so they ran in turn, each after a new build"
        }
    }
}

/// A watch tells which private files a command reads. These are known even where there is none:
/// the hidden ones in the project's root, and those that a variable or a command names.
fn notice_named_files(options: &Options, project: &Path) {
    let commands = [&options.configure, &options.build, &options.suite.run].into_iter().flatten();
    let words = commands
        .chain(&options.suite.test)
        .flat_map(|it| it.split([' ', '=', '<', '\'', '"', ')', ';']));
    let values = whybroke_process::user_variables().values().map(PathBuf::from);
    let hidden = project.read_dir().into_iter().flatten().flatten().map(|it| it.path());
    let hidden = hidden
        .filter(|it| it.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b".")));
    let named = words
        .map(PathBuf::from)
        .chain(values)
        .filter(|it| it.is_absolute() || it.starts_with(".."));
    let files = Vec::from_iter(named.map(|it| project.join(it)).chain(hidden));
    whybroke_secrets::notice(files.iter().map(AsRef::as_ref));
}
