//! Runs jobs as arrays of Slurm, over a shared folder.
//!
//! Only an output shows that a task is done: `sbatch --wait` passes cancelled tasks, `sacct` may not
//! exist, and `squeue` forgets ended ones.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use whybroke_cli::Outputs;
use whybroke_schemas::Digest;
use whybroke_wording::printable;

use super::interrupt;
use super::progress::Progress;
use crate::job::Job;
use crate::options::Running;

const ATTEMPTS: u32 = 3;
/// The folder is looked at often. The controller is asked less and less, up to this pause.
const GLANCE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// For a controller that does not answer, and for cancelled jobs to end.
const PATIENCE: Duration = Duration::from_secs(120);
/// In any other state a task may yet run. One on a lost node stays `COMPLETING`.
const ENDED: &str = "BOOT_FAIL,CANCELLED,COMPLETED,COMPLETING,DEADLINE,FAILED,NODE_FAIL,OUT_OF_MEMORY,PREEMPTED,REVOKED,TIMEOUT";
/// What `sbatch` says when there are too many jobs for now.
const FULL: [&str; 3] = ["MaxSubmit", "GrpSubmit", "temporarily unavailable"];
/// How long the user's other jobs may leave no room for one of ours.
const FULL_PATIENCE: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Slurm {
    folder: PathBuf,
    /// Of all jobs for this folder, so that a later run finds them.
    name: String,
    arguments: Vec<String>,
    wait: Duration,
    array_limit: usize,
    /// The option that names the clusters, if the user has given one.
    clusters: Option<String>,
}

struct Task<'j> {
    job: &'j Job,
    /// As `squeue` writes it. `None` until it is submitted.
    id: Option<String>,
    attempts: u32,
    /// Since when it has ended with no output.
    missed: Option<Instant>,
}

impl Slurm {
    /// Cancels what an earlier run has left. What those jobs had finished is in the cache.
    pub(super) fn new(folder: &Path, running: &Running) -> Result<Slurm> {
        whybroke_process::find_on_path("sbatch").context("sbatch is not on PATH, and is needed for --executor slurm; run this where jobs are submitted")?;
        let clusters = clusters(&running.slurm_arg);
        let first = clusters.iter().filter_map(|it| it.split(',').next());
        let settings = call(Command::new("scontrol").args(first).args(["show", "config"]))?;
        let limit = settings
            .lines()
            .find_map(|it| it.strip_prefix("MaxArraySize")?.trim_matches([' ', '=']).parse().ok());
        let slurm = Slurm {
            folder: folder.to_owned(),
            name: format!("--job-name=whybroke-{:.12}", Digest::of(folder.as_os_str().as_bytes())),
            arguments: running.slurm_arg.clone(),
            wait: running.slurm_wait,
            clusters,
            array_limit: limit
                .filter(|&it| it > 0)
                .context("this cluster allows no job arrays; use --print-jobs")?,
        };
        slurm.cancel()?;
        Ok(slurm)
    }

    /// Returns the job that failed, if any.
    pub(super) fn run<'j>(
        &self,
        jobs: Vec<&'j Job>,
        progress: &mut Progress,
    ) -> Result<Option<&'j Job>> {
        let failed = self.follow(
            jobs.into_iter().map(|job| Task { job, id: None, attempts: 0, missed: None }).collect(),
            progress,
        );
        if interrupt::has_come() || !matches!(failed, Ok(None)) {
            self.cancel()?;
        }
        interrupt::check().and(failed)
    }

    fn follow<'j>(
        &self,
        mut tasks: Vec<Task<'j>>,
        progress: &mut Progress,
    ) -> Result<Option<&'j Job>> {
        let start = Instant::now();
        let (mut asked, mut answered, mut refused) = (start, start, None);
        while !tasks.is_empty() && !interrupt::has_come() {
            if refused.is_none_or(|it| it < asked) {
                let due = Vec::from_iter(tasks.iter_mut().filter(|it| it.id.is_none()));
                refused = self.submit_in_parts(due, start, progress)?.then(Instant::now);
            }
            std::thread::sleep(GLANCE);

            let is_time = asked.elapsed()
                > (start.elapsed() / 10).clamp(Duration::from_secs(1), LONGEST_PAUSE);
            let states = is_time.then(|| self.states("all"));
            tasks
                .extract_if(.., |it| it.job.is_done(&self.folder))
                .for_each(|_| progress.advance());
            let Some(states) = states else { continue };
            asked = Instant::now();
            match states {
                Ok(states) => {
                    answered = asked;
                    if let failed @ Some(_) = self.review(&mut tasks, &states, progress)? {
                        return Ok(failed);
                    }
                }
                Err(error) if answered.elapsed() > PATIENCE => return Err(error),
                Err(_) => {}
            }
        }
        Ok(None)
    }

    /// Marks the lost tasks for another attempt.
    fn review<'j>(
        &self,
        tasks: &mut [Task<'j>],
        states: &HashMap<String, (String, String)>,
        progress: &mut Progress,
    ) -> Result<Option<&'j Job>> {
        for task in tasks.iter_mut().filter(|it| it.id.is_some()) {
            let (state, reason) = task
                .id
                .as_ref()
                .and_then(|it| states.get(it))
                .map_or(("COMPLETED", ""), |it| (&it.0[..], &it.1[..]));
            if state == "PENDING" {
                progress.tell(format!("waiting for Slurm: {reason}"));
            }
            if !ENDED.split(',').any(|it| it == state) {
                continue;
            } else if task.job.receipt(&self.folder).error.is_some() {
                return Ok(Some(task.job));
            } else if state.starts_with("COMPLET")
                && task.missed.get_or_insert_with(Instant::now).elapsed() < self.wait
            {
                continue;
            } else if task.attempts == ATTEMPTS {
                bail!(
                    "Slurm ended the job {} {ATTEMPTS} times with no output, last as {state}; the nodes must share {}, \
                     the cache and whybroke's own folder, and --slurm-arg may raise a limit",
                    task.job.name,
                    self.folder.display()
                );
            }
            progress.tell(format!("{} was lost as {state}, and runs again", task.job.name));
            (task.id, task.missed) = (None, None);
        }
        Ok(None)
    }

    /// Returns whether some must wait for room.
    fn submit_in_parts(
        &self,
        mut tasks: Vec<&mut Task>,
        start: Instant,
        progress: &mut Progress,
    ) -> Result<bool> {
        let mut size = self.array_limit;
        while !tasks.is_empty() {
            size = size.min(tasks.len());
            match self.submit(&mut tasks[..size]) {
                Ok(()) => _ = tasks.drain(..size),
                Err(error)
                    if !FULL.iter().any(|it| error.to_string().contains(it))
                        || start.elapsed() > FULL_PATIENCE =>
                {
                    return Err(error);
                }
                Err(_) if size > 1 => size /= 2,
                Err(_) => {
                    progress.tell(
                        "waiting for Slurm: the limit on submitted jobs is reached".to_owned(),
                    );
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn submit(&self, tasks: &mut [&mut Task]) -> Result<()> {
        let scripts = Vec::from_iter(tasks.iter().map(|it| it.job.script())).join(" ");
        let script = format!(
            "#!/bin/sh\nset -- {scripts}\nshift \"$SLURM_ARRAY_TASK_ID\"\nexec sh \"$1\"\n"
        );
        Outputs(&self.folder).write("jobs/array.sh", script.as_bytes())?;
        Outputs(&self.folder).claim("logs/slurm.log")?;
        let mut command = Command::new("sbatch");
        whybroke_process::carry_variables(&mut command);
        // The user's arguments come first, so that they cannot undo ours.
        command.current_dir(&self.folder).args(&self.arguments).arg(&self.name);
        command.args([
            "--parsable",
            "--no-requeue",
            "--export=ALL",
            "--chdir=.",
            "--output=logs/slurm.log",
            "--open-mode=append",
        ]);
        let said =
            call(command.arg(format!("--array=0-{}", tasks.len() - 1)).arg("jobs/array.sh"))?;
        // A site's own wrapper may print more.
        let array =
            said.lines().rev().find_map(|it| it.trim().split(';').next()?.parse::<u64>().ok());
        let array = array
            .with_context(|| format!("sbatch gave no job's number: {}", printable(said.trim())))?;
        for (index, task) in tasks.iter_mut().enumerate() {
            (task.id, task.attempts) = (Some(format!("{array}_{index}")), task.attempts + 1);
        }
        Ok(())
    }

    /// Each task's state and the reason for it, by its id.
    fn states(&self, wanted: &str) -> Result<HashMap<String, (String, String)>> {
        let listing = call(self.about_ours("squeue").args([
            "--noheader",
            "--all",
            "--array",
            "--format=%i %T %r",
            "--states",
            wanted,
        ]))?;
        let row = |line: &str| {
            let mut words = line.splitn(3, ' ').map(str::to_owned);
            Some((words.next()?, (words.next()?, words.next()?)))
        };
        Ok(listing.lines().filter_map(row).collect())
    }

    fn cancel(&self) -> Result<()> {
        call(&mut self.about_ours("scancel"))?;
        // Until a job has ended it may still write. One on a lost node never does either.
        let start = Instant::now();
        while !self.states("RUNNING,COMPLETING")?.is_empty() && start.elapsed() < self.wait {
            std::thread::sleep(GLANCE * 3);
        }
        Ok(())
    }

    fn about_ours(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .arg(self.name.replace("--job-name", "--name"))
            .arg(format!("--user={}", nix::unistd::getuid()))
            .args(&self.clusters);
        command
    }
}

/// From the arguments for `sbatch`, in any of its spellings.
fn clusters(arguments: &[String]) -> Option<String> {
    let value = |(index, argument): (usize, &String)| {
        let own =
            ["--clusters", "--cluster", "-M"].iter().find_map(|it| argument.strip_prefix(it))?;
        match own {
            "" => arguments.get(index + 1).cloned(),
            _ if argument.starts_with("-M") => Some(own.trim().to_owned()),
            _ => own.strip_prefix('=').map(String::from),
        }
    };
    arguments.iter().enumerate().rev().find_map(value).map(|it| format!("--clusters={it}"))
}

fn call(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    // In a group of its own, or Ctrl-C could end sbatch between the submission and its answer.
    let output =
        command.process_group(0).output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed: {}", printable(output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[test]
fn the_clusters_are_found_in_each_spelling() {
    for given in
        ["-M a,b", "-Ma,b", "--clusters=a,b --time=5", "--clusters a,b --cluster-constraint=c"]
    {
        assert_eq!(
            clusters(&Vec::from_iter(given.split(' ').map(String::from))).unwrap(),
            "--clusters=a,b"
        );
    }
}
