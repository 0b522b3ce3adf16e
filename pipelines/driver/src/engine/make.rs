//! Runs jobs on this machine, as rules of GNU Make.

use std::fmt::Write as _;
use std::io::{BufRead, BufReader, Read};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use nix::unistd::Pid;
use whybroke_cli::Outputs;
use whybroke_process::Jobserver;

use super::interrupt;
use super::progress::Progress;
use crate::job::{Job, artifact};

/// The users' commands are in the jobs' scripts, where neither Make nor this shell reads them.
const RULES: &str = "\
# Written by whybroke. Time stamps cannot see a moved branch, so every job runs every time.
run = @+(. jobs/$1.sh) && echo ':done' || { echo ':failed $1'; exit 1; }
";

pub(super) struct Make {
    program: PathBuf,
    pub jobs: usize,
    /// That of an enclosing Make, which then decides how many jobs run.
    jobserver: Option<Jobserver>,
}

impl Make {
    pub(super) fn new(jobs: Option<NonZeroUsize>) -> Result<Make> {
        let program = whybroke_process::require("make", "to run the stages")?;
        let jobserver = Jobserver::inherited().filter(|_| jobs.is_none());
        let jobs =
            jobserver.as_ref().and_then(|it| it.jobs).unwrap_or(whybroke_cli::jobs_or_cores(jobs));
        Ok(Make { program, jobs, jobserver })
    }

    /// Jobs that have the machine to themselves may use all of it.
    pub(super) fn threads(&self, jobs: usize) -> usize {
        if self.jobserver.is_some() { 1 } else { (self.jobs / jobs.max(1)).max(1) }
    }

    /// Returns the job that failed, if any.
    pub(super) fn run<'j>(
        &self,
        folder: &Path,
        phase: &str,
        jobs: &[&'j Job],
        progress: &mut Progress,
    ) -> Result<Option<&'j Job>> {
        let makefile = format!("jobs/{phase}.mk");
        Outputs(folder).write(&makefile, rules(jobs)?.as_bytes())?;
        let mut command = whybroke_process::guarded(&self.program, folder)?;
        whybroke_process::carry_variables(&mut command).args([
            "--no-builtin-rules",
            "--silent",
            "-f",
            &makefile,
        ]);
        match &self.jobserver {
            Some(own) => {
                command.env("MAKEFLAGS", &own.flags).env(whybroke_process::JOBSERVER, &own.flags)
            }
            None => command.arg(format!("-j{}", self.jobs)),
        };
        let mut make = whybroke_process::spawn(command.env_remove("GIT_CEILING_DIRECTORIES"))?;

        interrupt::set_guard(|_| Some(Pid::from_raw(make.id() as i32)));
        let mut failed = None;
        for line in make.stdout.take().into_iter().flat_map(|it| BufReader::new(it).lines()) {
            let line = line?;
            match line.strip_prefix(":failed ") {
                Some(name) => failed = failed.or(jobs.iter().copied().find(|job| job.name == name)),
                None if line == ":done" => progress.advance(),
                None => progress.tell(line),
            }
        }
        let mut complaints = String::new();
        make.stderr.take().map(|mut it| it.read_to_string(&mut complaints)).transpose()?;
        interrupt::set_guard(|_| None);
        let status = make.wait()?;
        interrupt::check()?;
        if !status.success() && failed.is_none() {
            bail!("make stopped: {}", complaints.trim());
        }
        Ok(failed)
    }
}

fn rules(jobs: &[&Job]) -> Result<String> {
    let targets: Vec<String> = jobs.iter().map(|job| artifact(&job.name)).collect();
    let mut rules = format!("{RULES}.PHONY: all {0}\nall: {0}\n", targets.join(" "));
    for (job, target) in jobs.iter().zip(&targets) {
        let inputs: Vec<String> = job.inputs.iter().map(|name| artifact(name)).collect();
        writeln!(rules, "{target}: {}\n\t$(call run,{})", inputs.join(" "), job.name)?;
    }
    Ok(rules)
}
