//! What every analysis starts and ends with: its folders, the cache of whole analyses, and the report.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Error, Result};
use whybroke_schemas::changes::Side;
use whybroke_schemas::changes::Sides;
use whybroke_schemas::footprint::Dependency;
use whybroke_schemas::outcomes::{Outcome, Suite};
use whybroke_schemas::{Digest, write_atomically};
use whybroke_sources::Version;

use crate::copies::Content;
use crate::engine::{Engine, Stop};
use crate::job::artifact;
use crate::options::Options;
use crate::pair::Pair;
use crate::replay::{Replay, Summary};
use crate::stored::Index;
use crate::verdicts::Unsteady;
use crate::workspace::Workspace;

pub(crate) const REGRESSED: u8 = 3;
const QUESTION: &str = "jobs/question";

pub(crate) struct Analysis<'a> {
    pub options: &'a Options,
    pub workspace: Workspace,
    pub engine: Engine,
    /// The versions that there are.
    pub sides: Vec<Side>,
    pub suite: Suite,
    contents: Sides<Content>,
    /// The path from the top of the repository to the project.
    prefix: Option<PathBuf>,
    /// What `--bad` names, if that is a folder.
    folder: Option<String>,
    is_survey: bool,
    pub shards: usize,
    /// The user's versions with the project's own flags, and how the tests fared on the bad one.
    pub own: Pair,
    pub verdicts: Vec<Outcome>,
    pub summary: Summary,
    /// What the builds and tests have read outside the versions; `None` if that is not all, or if
    /// the analysis is not worth keeping.
    pub outside: Option<BTreeSet<Dependency>>,
}

impl<'a> Analysis<'a> {
    /// Has `explain` run its phases if some test regressed, and reports. The cache may hold it all.
    pub(crate) fn run(
        options: &'a Options,
        good: Option<&Version>,
        bad: &Version,
        explain: impl FnOnce(&mut Analysis) -> Result<()>,
    ) -> Result<ExitCode> {
        let mut analysis = Analysis::open(options, good, bad)?;
        let versions =
            Vec::from_iter(analysis.sides.iter().copied().zip(good.into_iter().chain([bad])));
        let replay = Replay::new(
            options,
            &analysis.workspace,
            &versions,
            analysis.contents,
            &analysis.suite,
        )?;
        analysis.take_up(Digest::of_value(&(replay.key, options.running.shards)))?;
        if let Some(summary) = replay.restore(&analysis.workspace, bad, &analysis.suite)? {
            analysis.summary = summary;
            return replay.remember(&analysis.workspace).and_then(|()| analysis.report());
        }
        replay.explain_miss(&analysis.workspace);
        replay.remember(&analysis.workspace)?;
        analysis.check_setting(&std::env::current_dir()?.to_string_lossy());
        let explained = analysis.judge().and_then(|()| {
            if analysis.summary.regressed > 0 { explain(&mut analysis) } else { Ok(()) }
        });
        if let Err(error) = explained {
            return Err(analysis.salvage(error));
        }
        if let Some(outside) = analysis.outside.take().filter(|_| !analysis.summary.is_incomplete) {
            replay.keep(&analysis.workspace.out, analysis.summary.clone(), outside)?;
        }
        analysis.finish()
    }

    /// Reports what is known after an interrupt, or after a stage that follows the verdicts has failed.
    fn salvage(&mut self, error: Error) -> Error {
        let cause = match error.downcast_ref() {
            Some(Stop::Interrupted) => {
                "the analysis was interrupted; run it again to go on from here".to_owned()
            }
            None if self.summary.build.is_some() && !error.is::<Unsteady>() => {
                format!("the analysis could not go on: {error:#}")
            }
            _ => return error,
        };
        self.warn(&cause);
        self.summary.is_incomplete = true;
        // The first error is the one to tell.
        let _ = self.report();
        error
    }

    /// Reports, and then lets go of the copies and trims the cache.
    pub(crate) fn finish(self) -> Result<ExitCode> {
        let status = self.report()?;
        let _ = fs::remove_file(self.workspace.out.join(QUESTION));
        let (cache, size) = (self.workspace.cache.clone(), self.options.running.cache_size);
        drop(self);
        crate::cache::trim(&cache, size).map(|()| status)
    }

    /// Only builds one version and runs its tests.
    pub(crate) fn survey(
        options: &'a Options,
        version: &Version,
    ) -> Result<(Analysis<'a>, Vec<Outcome>)> {
        let mut analysis = Analysis::open(options, None, version)?;
        analysis.workspace.clear()?;
        analysis.is_survey = true;
        analysis.judge()?;
        analysis.summary.regressed = 0;
        let outcomes = std::mem::take(&mut analysis.verdicts);
        Ok((analysis, outcomes))
    }

    pub(crate) fn open(
        options: &'a Options,
        good: Option<&Version>,
        bad: &Version,
    ) -> Result<Analysis<'a>> {
        if options.tracer == "gdb" {
            whybroke_process::require("gdb", "for --tracer gdb")?;
        }
        let (project, running) = (std::env::current_dir()?, &options.running);
        let workspace = Workspace::open(running, &project)?;
        let engine = Engine::new(&workspace, running)?;
        let (suite, contents) = workspace.export(good, bad, options, &project)?;
        let sides = Vec::from_iter(good.map(|_| Side::Good).into_iter().chain([Side::Bad]));
        Ok(Analysis {
            options,
            workspace,
            engine,
            sides,
            suite,
            contents,
            prefix: bad.last_commit().map(|it| it.0.prefix().to_owned()),
            folder: options.bad.clone().filter(|_| matches!(bad, Version::Folder(_))),
            is_survey: false,
            shards: 0,
            own: Pair::default(),
            verdicts: Vec::new(),
            summary: Summary::default(),
            outside: None,
        })
    }

    /// Another scheduler's work stays from one call to the next, while the question does.
    fn take_up(&self, question: Digest) -> Result<()> {
        let (file, is_shared) =
            (self.workspace.out.join(QUESTION), self.options.running.print_jobs);
        if !is_shared || fs::read(&file).ok() != Some(question.0.into()) {
            self.workspace.clear()?;
        }
        if is_shared { write_atomically(&file, &question.0) } else { Ok(()) }
    }

    fn check_setting(&mut self, project: &str) {
        let names_project =
            |command: &[u8]| String::from_utf8_lossy(command).contains(&format!("{project}/"));
        if let Some(test) = self.suite.tests.iter().find(|it| names_project(&it.command)) {
            self.warn(&format!("{} names your own folder, not the copy of each version; write its paths relative to the project", test.name));
        }
        if !whybroke_footprint::can_watch() {
            self.warn(
                "seccomp cannot watch files here, so tests that write in the tree need -j1, and a change \
                 of a file outside the project needs --no-cache",
            );
        }
    }

    /// Runs outside Make, so that it sees the user's terminal and names files as they did.
    fn report(&self) -> Result<ExitCode> {
        let Analysis { options, summary, engine, .. } = self;
        self.index().iter().try_for_each(|it| it.write(&self.workspace.out))?;
        let mut command = Command::new(whybroke_process::sibling("whybroke-report")?);
        command
            .arg(format!("--work={}", engine.work.get()))
            .args(options.stacks.then_some("--stacks"))
            .args(summary.is_incomplete.then_some("--incomplete"))
            .args(self.is_survey.then_some("--survey"));
        command.args(self.prefix.iter().map(|it| format!("--prefix={}", it.display())));
        command.args(summary.warnings.iter().map(|it| format!("--warning={it}")));
        let path = |name: &String| options.running.out.join(artifact(name));
        command.args(summary.inputs.iter().chain(&summary.build).map(path));
        for (number, name) in &summary.at_commits {
            command.arg("--at-commit").arg(number.to_string()).arg(path(name));
        }
        if options.running.print_jobs {
            command.stdout(std::io::stderr());
        }
        if !command.arg("-o").arg(options.running.out.join("report.json")).status()?.success() {
            return Ok(ExitCode::FAILURE);
        }
        if options.running.print_jobs {
            println!("{:#}", engine.as_json("done", &[]));
        }
        Ok(ExitCode::from(
            REGRESSED * u8::from(summary.regressed > 0 && options.fail_on_regression),
        ))
    }

    /// `None` before the verdicts are known.
    fn index(&self) -> Option<Index> {
        let Summary { inputs, build, at_commits, verdicts, .. } = &self.summary;
        let (build_of_verdicts, suite) = verdicts.clone()?;
        Some(Index {
            build: build_of_verdicts,
            outcomes: inputs.iter().filter(|it| it.ends_with(".outcomes")).cloned().collect(),
            suite,
            published: inputs
                .iter()
                .chain(build)
                .chain(at_commits.iter().map(|it| &it.1))
                .cloned()
                .collect(),
            folder: self.folder.clone(),
            slower: self.options.slower,
        })
    }

    pub(crate) fn has_good(&self) -> bool {
        self.sides.contains(&Side::Good)
    }

    pub(crate) fn warn(&mut self, warning: &str) {
        if !self.summary.warnings.iter().any(|it| it == warning) {
            self.summary.warnings.push(warning.to_owned());
        }
    }

    /// Has the report read this artifact of the pair.
    pub(crate) fn publish(&mut self, pair: &Pair, plain: &str) {
        match pair.commit.filter(|&it| it != Pair::REVERTED) {
            Some(number) => self.summary.at_commits.push((number, pair.name(plain))),
            None if plain == "bad.build" => self.summary.build = Some(pair.name(plain)),
            None => self.summary.inputs.push(pair.name(plain)),
        }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.workspace.out.join(artifact(name))
    }
}
