//! The command line: checks the call, runs a search, and keeps its best result on disk.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use whybroke_cli::{jobs_or_cores, seconds, wrong_call};
use whybroke_delta_debugging::{Budget, Lab};
use whybroke_file_reducer::{Pair, Unit, isolate, shrink_in};
use whybroke_schemas::write_atomically;
use whybroke_wording::count;

use crate::interrupt::Interrupt;
use crate::progress::ProgressLine;
use crate::runner::{Runner, UserCommand};
use crate::script::{Script, read_within_limit};

/// The default time limit is this multiple of the first run's time, plus a margin for a busy
/// machine.
const SLOWDOWN: u32 = 10;
const MARGIN: Duration = Duration::from_secs(1);

/// More workers than this would only guess at trials that the search never asks for.
const MOST_WORKERS: usize = 256;

/// Shrink FILE while SCRIPT exits 0
#[derive(clap::Parser)]
#[command(version)]
pub struct Args {
    /// Exits 0 when a candidate is interesting. It gets the candidate as $1, and under FILE's name
    /// in its working directory
    script: OsString,
    /// The input to shrink. It is never changed
    file: PathBuf,
    /// Where the best result is kept [default: FILE.reduced]
    #[arg(short, long, value_name = "F")]
    output: Option<PathBuf>,
    /// Find the smallest difference from this input, which is not interesting. The passing side
    /// is written to F.passing
    #[arg(long, value_name = "PASSING")]
    isolate: Option<PathBuf>,
    /// Rewrites each candidate in place before SCRIPT sees it, and gets it as SCRIPT does
    #[arg(long, value_name = "CMD")]
    repair: Option<OsString>,
    /// How many candidates to test at once [default: one a core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Seconds for one run [default: ten times the first run, plus one]
    #[arg(long, value_name = "S", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Seconds for the whole search
    #[arg(long, value_name = "S", value_parser = seconds)]
    max_time: Option<Duration>,
}

pub fn run(args: Args) -> Result<()> {
    let interrupt = Interrupt::listen()?;
    let report = search(&args, interrupt.clone())?;
    let printed = io::stdout().write_all(report.as_bytes());
    ensure!(!interrupt.happened(), "interrupted");
    Ok(printed?)
}

/// Runs the search, and returns the summary to print.
fn search(args: &Args, interrupt: Interrupt) -> Result<String> {
    let read = |path: &Path| {
        read_within_limit(path).with_context(|| format!("cannot read {}", path.display()))
    };
    let failing = read(&args.file)?;
    let passing = args.isolate.as_deref().map(read).transpose()?;
    let output = args.output.clone().unwrap_or_else(|| args.file.with_added_extension("reduced"));
    let failing_output = args.destination(&output)?;
    let passing_output = output.with_added_extension("passing");
    let passing_output = passing.as_ref().map(|_| args.destination(&passing_output)).transpose()?;

    let progress = ProgressLine::start();
    let mut script = args.script(&progress, interrupt)?;
    let start = Instant::now();
    script.expect(&args.file, &failing, true)?;
    if let Some((path, passing)) = args.isolate.as_ref().zip(passing.as_ref()) {
        script.expect(path, passing, false)?;
    }
    script.runner.timeout = args.timeout.unwrap_or(start.elapsed() * SLOWDOWN + MARGIN);

    let budget = Budget { deadline: script.runner.deadline, ..Budget::default() };
    let mut lab = Lab::new(&script, &script, jobs_or_cores(args.jobs).min(MOST_WORKERS), budget);
    let (complete, result) = match passing.zip(passing_output) {
        None => shrink_to(&mut lab, failing, &failing_output)?,
        Some((passing, path)) => {
            isolate_to(&mut lab, Pair { passing, failing }, [&path, &failing_output])?
        }
    };
    let ending = match (complete, script.runner.interrupt.happened()) {
        (true, _) => "minimal",
        (false, true) => "interrupted, so it may not be minimal",
        (false, false) => "stopped by --max-time, so it may not be minimal",
    };
    Ok(format!("{result}; {}; {ending}\n", progress.effort()))
}

type ScriptLab<'a> = Lab<&'a Script<'a>, &'a Script<'a>>;

fn shrink_to(lab: &mut ScriptLab, input: Vec<u8>, output: &Path) -> Result<(bool, String)> {
    let script = lab.tester;
    let before = input.len();
    let mut result = String::new();
    let mut save = |candidate: &[u8]| {
        let best = script.repaired(candidate)?;
        write_atomically(output, &best)?;
        result = format!("{}: {}, from {before}", output.display(), count(best.len(), "byte"));
        script.progress.show(result.clone());
        Ok(())
    };
    save(&input)?;
    let name = script.runner.file_name.to_string_lossy();
    let shrunk = shrink_in(lab, input, &name, &|| script.runner.stopped(), save)?;
    Ok((shrunk.complete, result))
}

fn isolate_to(lab: &mut ScriptLab, given: Pair, outputs: [&Path; 2]) -> Result<(bool, String)> {
    let script = lab.tester;
    let mut best = given.clone();
    let mut save = |pair: &Pair| {
        let passing = script.repaired(&pair.passing)?;
        best = Pair { passing, failing: script.repaired(&pair.failing)? };
        write_atomically(outputs[0], &best.passing)?;
        write_atomically(outputs[1], &best.failing)?;
        let (passing, failing) = (best.passing.len(), best.failing.len());
        script.progress.show(format!("isolating: {passing} bytes pass, {failing} fail"));
        Ok(())
    };
    save(&given)?;
    let complete = isolate(lab, given, save)?;
    let [passing, failing] = outputs.map(Path::display);
    let size = count(best.changes(Unit::Character).len(), "character");
    let difference = best.describe();
    Ok((complete, format!("{difference}{passing} (-) and {failing} (+) differ in {size}")))
}

impl Args {
    fn script<'a>(&self, progress: &'a ProgressLine, interrupt: Interrupt) -> Result<Script<'a>> {
        let file_name = self.file.file_name().context("FILE has no name")?;
        let command = |text: &OsString| UserCommand::new(text, file_name);
        let (test, repair) =
            (command(&self.script)?, self.repair.as_ref().map(command).transpose()?);
        let scratch = tempfile::Builder::new().prefix("whybroke-reduce-").tempdir();
        let runner = Runner {
            scratch: scratch.context("cannot make a scratch folder")?,
            file_name: file_name.to_owned(),
            permissions: Permissions::from_mode(self.file.metadata()?.mode() & 0o777 | 0o600),
            timeout: self.timeout.unwrap_or(Duration::MAX),
            deadline: self.max_time.map(|time| Instant::now() + time),
            interrupt,
        };
        Ok(Script { runner, test, repair, progress, outcomes: Default::default() })
    }

    /// Returns the path to write for `output`, after checking that writing it destroys no input.
    fn destination(&self, output: &Path) -> Result<PathBuf> {
        let shown = output.display();
        // The folder is created before the check, since a path through a missing folder could turn
        // out to lead to an input.
        fs::create_dir_all(output.parent().unwrap_or(output))
            .with_context(|| format!("cannot write {shown}"))?;
        let Ok(existing) = output.metadata() else { return Ok(output.to_owned()) };
        ensure!(existing.is_file(), wrong_call!("the output {shown} is not a regular file"));
        let commands = [Some(&self.script), self.repair.as_ref()].map(|it| it.map(Path::new));
        let inputs = [Some(self.file.as_path()), self.isolate.as_deref()];
        let mut inputs = inputs.into_iter().chain(commands).flatten().flat_map(Path::metadata);
        ensure!(
            !inputs.any(|input| (input.dev(), input.ino()) == (existing.dev(), existing.ino())),
            wrong_call!("the output {shown} is one of the inputs, which are never changed")
        );
        // An atomic write would replace a link, not what it points to.
        Ok(if output.is_symlink() { output.canonicalize()? } else { output.to_owned() })
    }
}
