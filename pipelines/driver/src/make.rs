//! Runs one phase: writes its jobs as Make rules, and shows Make's progress.

use std::fmt::Write as _;
use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use indicatif::{ProgressBar, ProgressStyle};
use whybroke_schemas::write_atomically;

use crate::job::{Job, artifact};

/// The users' commands are in the jobs' scripts, where neither Make nor this shell reads them.
const RULES: &str = "\
# Written by whybroke. Time stamps cannot see a moved branch, so every job runs every time.
run = @sh jobs/$1.sh 2>logs/$1.log && echo ':done' || { echo ':failed $1'; exit 1; }
";

const NEWS_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct Make {
    program: PathBuf,
    folder: PathBuf,
    jobs: usize,
}

impl Make {
    pub(crate) fn new(folder: &Path, jobs: usize) -> Result<Make> {
        let program = whybroke_process::require("make", "to run the stages")?;
        Ok(Make { program, folder: folder.to_owned(), jobs })
    }

    pub(crate) fn run(&self, phase: &str, title: &str, jobs: &[Job]) -> Result<()> {
        let makefile = format!("jobs/{phase}.mk");
        self.write_rules(&makefile, jobs)?;
        let mut command = whybroke_process::guarded(&self.program, &self.folder)?;
        command.args([
            "--no-builtin-rules",
            "--silent",
            "-f",
            &makefile,
            "-j",
            &self.jobs.to_string(),
        ]);
        let mut make = whybroke_process::spawn(command.env_remove("GIT_CEILING_DIRECTORIES"))?;

        let bar = progress_bar(title, jobs.len())?;
        let (mut failed, mut next_news) = (None, NEWS_INTERVAL);
        for line in make.stdout.take().into_iter().flat_map(|it| BufReader::new(it).lines()) {
            match line?.as_str() {
                ":done" => bar.inc(1),
                line if line.starts_with(":failed ") => {
                    failed =
                        failed.or(jobs.iter().find(|job| line[":failed ".len()..] == job.name));
                }
                // A log gets a line now and then, to show that the work goes on.
                news if bar.is_hidden() && bar.elapsed() >= next_news => {
                    next_news = bar.elapsed() + NEWS_INTERVAL;
                    eprintln!("  {news}");
                }
                news => bar.set_message(news.to_owned()),
            }
        }
        bar.finish_and_clear();
        let mut complaints = String::new();
        make.stderr.take().map(|mut it| it.read_to_string(&mut complaints)).transpose()?;
        match (make.wait()?.success(), failed) {
            (true, _) => Ok(()),
            (false, Some(job)) => Err(self.error_of(job)),
            (false, None) => bail!("make stopped: {}", complaints.trim()),
        }
    }

    fn write_rules(&self, makefile: &str, jobs: &[Job]) -> Result<()> {
        let targets: Vec<String> = jobs.iter().map(|job| artifact(&job.name)).collect();
        let mut rules = format!("{RULES}.PHONY: all {0}\nall: {0}\n", targets.join(" "));
        // Jobs that have the machine to themselves may use all of it.
        let threads = (self.jobs / jobs.len()).max(1);
        for (job, target) in jobs.iter().zip(&targets) {
            let inputs: Vec<String> = job.inputs.iter().map(|name| artifact(name)).collect();
            writeln!(rules, "{target}: {}\n\t$(call run,{})", inputs.join(" "), job.name)?;
            let words = job.command_line(threads)?;
            let line = shlex::bytes::try_join(words.iter().map(|word| word.as_bytes()))?;
            let script = self.folder.join(format!("jobs/{}.sh", job.name));
            write_atomically(&script, &[b"exec ", &line[..], b"\n"].concat())?;
        }
        fs::create_dir_all(self.folder.join("logs"))?;
        write_atomically(&self.folder.join(makefile), rules.as_bytes())
    }

    fn error_of(&self, job: &Job) -> anyhow::Error {
        let log = fs::read(self.folder.join(job.log())).unwrap_or_default();
        let log = format!("\n{}", String::from_utf8_lossy(&log));
        let error = match log.trim_end().split_once("\nerror: ") {
            Some((_, message)) => anyhow!("{message}"),
            None => anyhow!(
                "whybroke-{} stopped; see {}",
                job.stage,
                self.folder.join(job.log()).display()
            ),
        };
        job.failure.iter().fold(error, |error, failure| error.context(failure.clone()))
    }
}

fn progress_bar(title: &str, jobs: usize) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template(
        "{spinner} {prefix:.bold} {bar:20} {pos}/{len} {elapsed} {wide_msg}",
    )?;
    let bar = ProgressBar::new(jobs as u64).with_style(style).with_prefix(title.to_owned());
    if bar.is_hidden() {
        eprintln!("{title}");
    }
    bar.enable_steady_tick(Duration::from_millis(200));
    Ok(bar)
}
