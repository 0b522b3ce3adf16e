//! Has the jobs of one phase run: by Make, by Slurm, or by whoever reads them as JSON.

mod interrupt;
mod make;
mod progress;
mod slurm;

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::path::PathBuf;

use anyhow::{Error, Result, anyhow};
use serde_json::{Value, json};
use whybroke_cli::{Manner, Outputs, Work};
use whybroke_schemas::Digest;
use whybroke_sources::remove;

use self::make::Make;
use self::progress::Progress;
use self::slurm::Slurm;
use crate::job::{Job, artifact};
use crate::options::{Executor, Running};
use crate::workspace::Workspace;

/// A shard has at most about so many tests, and a cluster gets at least so many shards.
const SHARD_SIZE: usize = 256;
const CLUSTER_SHARDS: usize = 8;

pub(crate) struct Engine {
    folder: PathBuf,
    workspace: PathBuf,
    cache: Option<PathBuf>,
    make: Make,
    slurm: Option<Slurm>,
    only_prints: bool,
    farms_builds: bool,
    /// The jobs that have succeeded.
    done: RefCell<HashSet<String>>,
    /// Of all jobs so far.
    pub work: Cell<Work>,
}

/// Ends the analysis early, with this exit status, and is no error.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Stop {
    /// Another scheduler has been given jobs.
    HandedOver = 0,
    Interrupted = 130,
}

impl std::fmt::Display for Stop {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("stopped")
    }
}

impl std::error::Error for Stop {}

impl Engine {
    pub(crate) fn new(workspace: &Workspace, running: &Running) -> Result<Engine> {
        interrupt::listen(running.executor == Executor::Slurm)?;
        let slurm =
            (running.executor == Executor::Slurm).then(|| Slurm::new(&workspace.out, running));
        Ok(Engine {
            folder: workspace.out.clone(),
            workspace: workspace.trees.clone(),
            cache: (!running.no_cache).then(|| workspace.cache.clone()),
            make: Make::new(running.jobs)?,
            slurm: slurm.transpose()?,
            only_prints: running.print_jobs,
            farms_builds: running.slurm_builds,
            done: RefCell::default(),
            work: Cell::default(),
        })
    }

    /// A power of two past the number of jobs, so that it seldom changes as a suite grows.
    pub(crate) fn shards(&self, tests: usize) -> usize {
        let least =
            if self.slurm.is_some() || self.only_prints { CLUSTER_SHARDS } else { self.make.jobs };
        tests.div_ceil(SHARD_SIZE).next_power_of_two().max(least).min(tests)
    }

    /// Each job comes after those that it reads. One whose name has run before is left out.
    pub(crate) fn run(&self, title: &str, jobs: &[Job]) -> Result<()> {
        self.run_all(title, jobs)?.map_or(Ok(()), |index| Err(self.final_error(&jobs[index])))
    }

    /// As [`Engine::run`], for builds. The inner error has the index of one that the analysis can work around.
    pub(crate) fn attempt(
        &self,
        title: &str,
        jobs: &[Job],
    ) -> Result<Result<(), (usize, Manner, Error)>> {
        let Some(index) = self.run_all(title, jobs)? else { return Ok(Ok(())) };
        // A job that was killed, or met with an error of its own, has shown nothing about the project.
        let manner = jobs[index]
            .receipt(&self.folder)
            .manner
            .ok_or_else(|| self.final_error(&jobs[index]))?;
        Ok(Err((index, manner, self.error_of(&jobs[index]))))
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.join(artifact(name))
    }

    pub(crate) fn has_run(&self, job: &str) -> bool {
        self.done.borrow().contains(job)
    }

    /// Lets a job of this name run again, with other inputs.
    pub(crate) fn forget(&self, job: &str) {
        self.done.borrow_mut().remove(job);
    }

    /// Returns the index of the job that failed, if any.
    fn run_all(&self, title: &str, all: &[Job]) -> Result<Option<usize>> {
        interrupt::check()?;
        let jobs = &Vec::from_iter(all.iter().filter(|it| !self.has_run(&it.name)).cloned());
        let Some(last) = jobs.last() else { return Ok(None) };
        let phase = &last.name;
        let failed = if self.only_prints {
            self.hand_over(phase, jobs)
        } else {
            self.prepare(jobs)?;
            self.execute(phase, jobs, &mut Progress::start(title, jobs)?)
        };
        let mut work = self.work.get();
        jobs.iter().for_each(|job| work += job.receipt(&self.folder).work);
        self.work.set(work);
        let done = jobs.iter().filter(|it| it.is_done(&self.folder));
        self.done.borrow_mut().extend(done.map(|it| it.name.clone()));
        Ok(failed?.and_then(|job| all.iter().position(|it| it.name == job.name)))
    }

    pub(crate) fn cache(&self) -> Option<&Path> {
        self.cache.as_deref()
    }

    pub(crate) fn jobs(&self) -> usize {
        self.make.jobs
    }

    pub(crate) fn has_cluster(&self) -> bool {
        self.slurm.is_some()
    }

    /// What `--print-jobs` prints. No jobs are left when the report is written.
    pub(crate) fn as_json(&self, phase: &str, jobs: &[&Job]) -> Value {
        let own = |job: &&Job| {
            let inputs = Vec::from_iter(job.inputs.iter().map(|it| artifact(it)));
            json!({ "name": job.name, "command": ["sh", job.script()], "inputs": inputs, "outputs": [artifact(&job.name)], "log": job.log() })
        };
        json!({ "version": 1, "phase": phase, "directory": self.folder.to_string_lossy(), "jobs": Value::from_iter(jobs.iter().map(own)) })
    }

    fn prepare(&self, jobs: &[Job]) -> Result<()> {
        let outputs = Outputs(&self.folder);
        fs::create_dir_all(self.folder.join("logs"))?;
        let width = waves(jobs).iter().map(Vec::len).max().unwrap_or(1);
        for job in jobs {
            remove(&outputs.claim(&artifact(&job.name))?)?;
            remove(&outputs.claim(&job.receipt_file())?)?;
            job.other_output
                .iter()
                .chain([&job.log()])
                .try_for_each(|it| outputs.claim(it).map(drop))?;
            let is_remote =
                self.only_prints || self.slurm.is_some() && job.can_be_farmed(self.farms_builds);
            let words = job.command_line(
                if is_remote { 1 } else { self.make.threads(width) },
                &self.workspace,
                self.cache.as_deref(),
            )?;
            let line = shlex::bytes::try_join(words.iter().map(|word| word.as_bytes()))?;
            let script = [b"exec ", &line[..], b" 2>", job.log().as_bytes(), b"\n"].concat();
            outputs.write(&job.script(), &script)?;
        }
        Ok(())
    }

    fn execute<'j>(
        &self,
        phase: &str,
        jobs: &'j [Job],
        progress: &mut Progress,
    ) -> Result<Option<&'j Job>> {
        let Some(slurm) = &self.slurm else {
            return self.make.run(&self.folder, phase, &Vec::from_iter(jobs), progress);
        };
        for wave in waves(jobs) {
            let (farmed, own): (Vec<_>, Vec<_>) =
                wave.into_iter().partition(|it| it.can_be_farmed(self.farms_builds));
            if !own.is_empty()
                && let failed @ Some(_) = self.make.run(&self.folder, phase, &own, progress)?
            {
                return Ok(failed);
            }
            if let failed @ Some(_) = slurm.run(farmed, progress)? {
                return Ok(failed);
            }
        }
        Ok(None)
    }

    /// Stops the analysis, unless the jobs have been printed before and all have run.
    fn hand_over<'j>(&self, phase: &str, jobs: &'j [Job]) -> Result<Option<&'j Job>> {
        let digest =
            Digest::of_value(&Vec::from_iter(jobs.iter().map(|it| (&it.name, &it.inputs))));
        let (listing, phase) = (
            format!("jobs/{phase}-{digest:.8}.json"),
            phase.rsplit(['.', '-']).next().unwrap_or(phase),
        );
        if !self.folder.join(&listing).exists() {
            self.prepare(jobs)?;
            Outputs(&self.folder).write(
                &listing,
                format!("{:#}\n", self.as_json(phase, &Vec::from_iter(jobs))).as_bytes(),
            )?;
        }
        let due = Vec::from_iter(jobs.iter().filter(|it| !it.is_done(&self.folder)));
        let failed = due.iter().copied().find(|it| it.receipt(&self.folder).error.is_some());
        if failed.is_some() || due.is_empty() {
            return Ok(failed);
        }
        println!("{:#}", self.as_json(phase, &due));
        Err(Stop::HandedOver.into())
    }

    fn error_of(&self, job: &Job) -> Error {
        match job.receipt(&self.folder).error {
            Some(message) => anyhow!("{message}"),
            None => anyhow!(
                "whybroke-{} left no error in {}. Was it killed, or is the disk full? Run this again",
                job.stage,
                self.folder.join(job.log()).display()
            ),
        }
    }

    /// The next call of `--print-jobs` offers the job again.
    fn final_error(&self, job: &Job) -> Error {
        let error = self.error_of(job);
        remove(&self.folder.join(job.receipt_file())).err().unwrap_or(error)
    }
}

/// No job reads another of its own wave, or of a later one.
fn waves(jobs: &[Job]) -> Vec<Vec<&Job>> {
    let (mut waves, mut numbers) = (Vec::new(), HashMap::new());
    for job in jobs {
        let number =
            job.inputs.iter().filter_map(|it| numbers.get(it)).max().map_or(0, |it| it + 1);
        numbers.insert(&job.name, number);
        waves.resize(waves.len().max(number + 1), Vec::new());
        waves[number].push(job);
    }
    waves
}
