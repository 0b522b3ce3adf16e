//! What every analysis starts and ends with: its folders, and the report.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Error, Result};
use whybroke_cli::Outputs;
use whybroke_footprint::Places;
use whybroke_schemas::Digest;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::footprint::Dependency;
use whybroke_schemas::outcomes::{Outcome, Suite};
use whybroke_sources::Version;

use crate::copies::Content;
use crate::engine::{Engine, Stop};
use crate::job::artifact;
use crate::options::{Options, Running};
use crate::pair::Pair;
use crate::question::Question;
use crate::stored::Index;
use crate::surprises::Surprise;
use crate::verdicts::Unsteady;
use crate::workspace::Workspace;

pub(crate) const REGRESSED: u8 = 3;
const QUESTION: &str = "jobs/question";

/// What the phases leave for the report, besides their artifacts.
#[derive(Default)]
pub(crate) struct Summary {
    /// The artifacts that the report reads.
    pub inputs: Vec<String>,
    /// Among them the bad build, once the verdicts are known, and those of each first bad commit.
    pub build: Option<String>,
    pub at_commits: Vec<(usize, String)>,
    /// The bad build and the suite that gave the verdicts.
    pub verdicts: Option<(String, String)>,
    pub is_incomplete: bool,
    pub warnings: Vec<String>,
    /// How many tests.
    pub regressed: usize,
}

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
    /// What the builds and tests have read outside the versions.
    pub outside: BTreeSet<Dependency>,
}

impl<'a> Analysis<'a> {
    /// Has `explain` run its phases if some test regressed, and reports.
    pub(crate) fn run(
        options: &'a Options,
        good: Option<&Version>,
        bad: &Version,
        explain: impl FnOnce(&mut Analysis) -> Result<()>,
    ) -> Result<ExitCode> {
        let mut analysis = Analysis::open(options, good, bad)?;
        let versions =
            Vec::from_iter(analysis.sides.iter().copied().zip(good.into_iter().chain([bad])));
        let mut question = Question::new(options, &versions, analysis.contents, &analysis.suite)?;
        if analysis.take_up(question.digest)? && options.surprise.is_none() {
            question.tell_changes(&analysis.workspace);
        }
        question.remember(&analysis.workspace)?;
        analysis.check_setting(&std::env::current_dir()?.to_string_lossy());
        let explained = analysis.judge().and_then(|()| {
            question.outside = std::mem::take(&mut analysis.outside);
            question.remember(&analysis.workspace)?;
            if analysis.summary.regressed > 0 {
                explain(&mut analysis)?;
            }
            analysis.leave_bad_version_built()
        });
        if let Err(error) = explained {
            return Err(analysis.salvage(error));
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
    pub(crate) fn finish(mut self) -> Result<ExitCode> {
        if let Ok(file) = Places::shared_file(&self.workspace.trees).read_link() {
            self.warn(&format!(
                "builds or tests share {} outside their copies, so those ran in turn",
                file.display()
            ));
        }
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
        analysis.workspace.clear(false)?;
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
        let no_cache = options.running.no_cache || options.plain;
        let (project, running) =
            (std::env::current_dir()?, &Running { no_cache, ..options.running.clone() });
        let workspace = Workspace::open(running, &project)?;
        let readable = options.good_env.iter().chain(&options.bad_env).map(|it| &it.1[..]);
        whybroke_cli::create_workspace(&workspace.trees, &Vec::from_iter(readable))?;
        notice_named_files(options, &project);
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
            outside: BTreeSet::new(),
        })
    }

    /// Another scheduler's work stays from one call to the next, while the question does. Returns
    /// whether the analysis is a new one.
    fn take_up(&self, question: Digest) -> Result<bool> {
        let (out, is_shared) = (&self.workspace.out, self.options.running.print_jobs);
        let is_new = !is_shared || fs::read(out.join(QUESTION)).ok() != Some(question.0.into());
        if is_new {
            self.workspace.clear(self.options.surprise == Some(Surprise::Order))?;
        }
        if is_shared {
            Outputs(out).write(QUESTION, &question.0)?;
        }
        Ok(is_new)
    }

    fn check_setting(&mut self, project: &str) {
        let names_project =
            |command: &[u8]| String::from_utf8_lossy(command).contains(&format!("{project}/"));
        if let Some(test) = self.suite.tests.iter().find(|it| names_project(&it.command)) {
            self.warn(&format!("{} names your own folder, not the copy of each version; write its paths relative to the project", test.name));
        }
        self.options.surprise.into_iter().for_each(|it| self.warn(&it.to_string()));
        if !self.options.plain && !self.is_watched() {
            self.warn("seccomp cannot watch files here, so each build was a clean one and the tests ran one at a time");
        }
    }

    pub(crate) fn is_watched(&self) -> bool {
        !self.options.plain && whybroke_footprint::can_watch()
    }

    /// Runs outside Make, so that it sees the user's terminal and names files as they did.
    fn report(&self) -> Result<ExitCode> {
        let Analysis { options, summary, engine, .. } = self;
        self.index().iter().try_for_each(|it| it.write(&self.workspace.out))?;
        let mut command = Command::new(whybroke_process::sibling("whybroke-report")?);
        command
            .arg(format!("--{}={}", whybroke_cli::WORKSPACE, self.workspace.trees.display()))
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

    /// The path of an artifact that the driver itself is about to write.
    pub(crate) fn claim(&self, name: &str) -> Result<PathBuf> {
        Outputs(&self.workspace.out).claim(&artifact(name))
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
