//! What an analysis tells: on the way, and in its report.

use std::fs;
use std::process::{Command, ExitCode};

use anyhow::{Error, Result};
use whybroke_footprint::Places;
use whybroke_schemas::changes::Side;
use whybroke_schemas::outcomes::Outcome;
use whybroke_sources::Version;
use whybroke_wording::count;

use crate::analysis::{Analysis, QUESTION};
use crate::engine::Stop;
use crate::events::Event;
use crate::job::artifact;
use crate::pair::{Pair, Scope};
use crate::stored::Index;

pub(crate) const REGRESSED: u8 = 3;

/// What the phases leave for the report: the names of its artifacts, and its warnings.
#[derive(Default)]
pub(crate) struct Summary {
    pub inputs: Vec<String>,
    /// The bad build, once the verdicts are known.
    pub build: Option<String>,
    pub bisection: Option<String>,
    /// By the numbers of the first bad commits.
    pub at_commits: Vec<(usize, String)>,
    pub is_incomplete: bool,
    pub warnings: Vec<String>,
    told: Vec<Event>,
}

impl Analysis {
    /// Has `explain` run its phases if some test regressed, and reports.
    pub(crate) fn conclude(
        mut self,
        explain: impl FnOnce(&mut Analysis) -> Result<()>,
    ) -> Result<ExitCode> {
        let explained = if self.regressed().next().is_some() { explain(&mut self) } else { Ok(()) };
        explained.and_then(|()| self.leave_bad_version_built()).map_err(|it| self.salvage(it))?;
        self.finish()
    }

    /// Reports what is known after an interrupt, or after a stage that follows the verdicts has failed.
    pub(crate) fn salvage(&mut self, error: Error) -> Error {
        let cause = match error.downcast_ref() {
            _ if self.is_survey => return error,
            Some(Stop::Interrupted) => {
                "the analysis was interrupted; run it again to go on from here".to_owned()
            }
            None if self.summary.build.is_some() => {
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

    /// Runs outside Make, so that it sees the user's terminal and names files as they did.
    fn reporting(&self) -> Result<Command> {
        let Analysis { options, summary, engine, .. } = self;
        let mut command = Command::new(whybroke_process::sibling("whybroke-report")?);
        command
            .arg(format!("--{}={}", whybroke_cli::WORKSPACE, self.workspace.trees.display()))
            .arg(format!("--work={}", engine.work.get()))
            .args(options.stacks.then_some("--stacks"))
            .args(summary.is_incomplete.then_some("--incomplete"))
            .args(self.is_survey.then_some("--survey"));
        command
            .args(self.bad.last_commit().map(|it| format!("--prefix={}", it.0.prefix().display())));
        command.args(summary.warnings.iter().map(|it| format!("--warning={it}")));
        let path = |name: &String| options.running.out.join(artifact(name));
        command.args(self.outer_artifacts().map(path));
        for (number, name) in &summary.at_commits {
            command.arg("--at-commit").arg(number.to_string()).arg(path(name));
        }
        command.arg("-o").arg(options.running.out.join("report.json"));
        Ok(command)
    }

    /// None before the verdicts are known.
    fn outer_artifacts(&self) -> impl Iterator<Item = &String> {
        let Summary { inputs, build, bisection, .. } = &self.summary;
        inputs.iter().chain(build).chain(bisection.iter().filter(|_| build.is_some()))
    }

    /// Prints the chains so far, for a user who waits for the rest.
    pub(crate) fn preview(&self) -> Result<()> {
        if !self.options.running.print_jobs {
            let steps = self.reporting()?.arg("--preview").output()?.stdout;
            String::from_utf8_lossy(&steps)
                .lines()
                .for_each(|it| Event::Finding(it.to_owned()).emit());
        }
        Ok(())
    }

    fn report(&self) -> Result<ExitCode> {
        let (Analysis { options, engine, .. }, mut command) = (self, self.reporting()?);
        if self.summary.build.is_some() {
            self.index().write(&self.workspace.out)?;
        }
        if options.running.print_jobs {
            command.stdout(std::io::stderr());
        }
        if !command.status()?.success() {
            return Ok(ExitCode::FAILURE);
        }
        if options.running.print_jobs {
            println!("{:#}", engine.as_json("done", &[]));
        }
        let has_regressed = !self.is_survey && self.regressed().next().is_some();
        Ok(ExitCode::from(REGRESSED * u8::from(has_regressed && options.fail_on_regression)))
    }

    fn index(&self) -> Index {
        let at_commits = self.summary.at_commits.iter().map(|it| &it.1);
        Index {
            build: self.own.bad.build(),
            outcomes: self.shards_of(self.own, Side::Bad, "outcomes"),
            suite: self.own.suite(),
            published: self.outer_artifacts().chain(at_commits).cloned().collect(),
            folder: self.options.bad.clone().filter(|_| matches!(self.bad, Version::Folder(_))),
            slower: self.options.slower.filter(|_| !self.judges_build()),
        }
    }

    pub(crate) fn announce(&mut self, title: &str, tests: &[&Outcome]) {
        if let [first, others @ ..] = tests {
            let more =
                (!others.is_empty()).then(|| format!(", and {}", count(others.len(), "more test")));
            self.tell(Event::Finding(format!(
                "{title}: {:.200}{}",
                first.test.name,
                more.unwrap_or_default()
            )));
        }
    }

    /// Unless it has been told.
    pub(crate) fn tell(&mut self, event: Event) {
        if !self.summary.told.contains(&event) {
            event.emit();
            self.summary.told.push(event);
        }
    }

    pub(crate) fn warn(&mut self, warning: &str) {
        if !self.summary.warnings.iter().any(|it| it == warning) {
            self.summary.warnings.push(warning.to_owned());
        }
    }

    /// Has the report read this artifact of the pair.
    pub(crate) fn publish(&mut self, pair: Pair, name: String) {
        match pair.bad.scope {
            Scope::Commit(number) => {
                let parent = &self.searches.commits[number - 1].parent;
                let place =
                    self.searches.bisection.first_bad.iter().position(|it| it.parent == *parent);
                self.summary.at_commits.extend(place.map(|it| (it + 1, name)));
            }
            Scope::Reverted => self.summary.at_commits.push((0, name)),
            Scope::Outer | Scope::Parent => self.summary.inputs.push(name),
        }
    }
}
