//! The command line: checks the call, runs a search, and keeps its best result on disk.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use whybroke_cli::{jobs_or_cores, seconds, wrong_call};
use whybroke_delta_debugging::{Budget, Lab};
use whybroke_file_reducer::Stopped;
use whybroke_file_reducer::{Pair, Unit, isolate};
use whybroke_schemas::write_atomically;
use whybroke_wording::count;

use crate::flakiness::{RECHECKS, Rate, SAMPLES};
use crate::inputs::{Input, Inputs, read_within_limit};
use crate::interrupt::Interrupt;
use crate::progress::ProgressLine;
use crate::rounds::Rounds;
use crate::runner::{Runner, UserCommand};
use crate::script::Script;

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
    /// The input to shrink: a file, several files, or a folder. It is never changed
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Where the best result is kept; for several files, a folder [default: FILE.reduced]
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
    let Inputs { mut files, arguments, folder } =
        Inputs::read(&args.files, args.output.as_deref())?;
    let is_lone = files.len() == 1 && folder.is_none();
    ensure!(
        is_lone || args.isolate.is_none() && args.repair.is_none(),
        wrong_call!("--isolate and --repair take one FILE")
    );
    let read = |path: &Path| {
        read_within_limit(path).with_context(|| format!("cannot read {}", path.display()))
    };
    let passing = args.isolate.as_deref().map(read).transpose()?;
    let passing_output = passing
        .as_ref()
        .map(|_| args.destination(&files[0].output.with_added_extension("passing")))
        .transpose()?;
    let title = folder.as_ref().or(args.output.as_ref()).map_or(
        Vec::from_iter(files.iter().map(|it| it.output.display().to_string())).join(", "),
        |it| it.display().to_string(),
    );
    for file in &mut files {
        file.output = args.destination(&file.output)?;
    }

    let progress = ProgressLine::start();
    let mut script = args.script(files.clone(), arguments, &progress, interrupt)?;
    let (start, first) = (Instant::now(), &files[0].bytes);
    let is_steady = script.expect(&args.files[0], first, true)?;
    if let Some((path, passing)) = args.isolate.as_ref().zip(passing.as_ref()) {
        script.expect(path, passing, false)?;
    }
    script.runner.timeout = args.timeout.unwrap_or(start.elapsed() * SLOWDOWN + MARGIN);

    let workers = jobs_or_cores(args.jobs).min(MOST_WORKERS);
    let (complete, doubt, result) = match passing.zip(passing_output) {
        None => {
            let before = files.iter().map(|it| it.bytes.len()).sum();
            let rounds =
                Rounds { script: &mut script, workers, is_folder: folder.is_some(), title, before };
            let (complete, doubt) = shrink(rounds, &files, is_steady)?;
            (complete, doubt, progress.state())
        }
        Some((passing, path)) => {
            let mut lab = Lab::new(
                &script,
                &script,
                workers,
                Budget { deadline: script.runner.deadline, ..Budget::default() },
            );
            isolate_to(
                &mut lab,
                Pair { passing, failing: first.clone() },
                [&path, &files[0].output],
            )?
        }
    };
    let ending = match (complete, script.runner.interrupt.happened()) {
        (true, _) if doubt.is_none() => "minimal",
        (true, _) => "a smaller one may exist",
        (false, true) => "interrupted, so it may not be minimal",
        (false, false) => "stopped by --max-time, so it may not be minimal",
    };
    let warning = doubt.map(|it| format!("warning: the script is flaky: {it}\n"));
    Ok(format!("{}{result}; {}; {ending}\n", warning.unwrap_or_default(), progress.effort()))
}

type ScriptLab<'a> = Lab<&'a Script<'a>, &'a Script<'a>>;

/// A result that the script does not always accept may be luck, so the search then starts again,
/// and goes by rates. Returns whether it ran to its end, and what showed the script to be flaky.
fn shrink(mut rounds: Rounds, input: &[Input], is_steady: bool) -> Result<(bool, Option<String>)> {
    let sample = |script: &Script, runs| match script
        .count_interesting(&script.runner.files[script.runner.current].bytes, runs)
    {
        Err(error) if error.is::<Stopped>() => Ok(None),
        other => other.map(Some),
    };
    if is_steady {
        let is_complete = rounds.run()?;
        let held = sample(rounds.script, RECHECKS)?;
        if held.is_none_or(|it| it == RECHECKS) {
            return Ok((is_complete && held.is_some(), None));
        }
    }
    rounds.script.runner.files = input.to_vec();
    rounds.script.turn_to(0);
    let rate = sample(rounds.script, SAMPLES)?.unwrap_or(SAMPLES);
    rounds.script.rate = Some(Rate(rate));
    let is_complete = rounds.run()?;
    let doubt = match sample(rounds.script, SAMPLES)? {
        Some(held) => {
            format!("of {SAMPLES} runs, it accepts the input in {rate} and the result in {held}")
        }
        None => "each candidate was run until its rate was clear".to_owned(),
    };
    Ok((is_complete, Some(doubt)))
}

fn isolate_to(
    lab: &mut ScriptLab,
    given: Pair,
    outputs: [&Path; 2],
) -> Result<(bool, Option<String>, String)> {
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
    let recheck =
        |side: &[u8]| complete.then(|| script.count_interesting(side, RECHECKS).ok()).flatten();
    let held = recheck(&best.failing).zip(recheck(&best.passing)).filter(|&it| it != (RECHECKS, 0));
    let doubt = held.map(|(failing, passing)| format!("of {RECHECKS} more runs, it accepts the failing side in {failing} and the passing side in {passing}"));
    let [passing, failing] = outputs.map(Path::display);
    let size = count(best.changes(Unit::Character).len(), "character");
    let difference = best.describe();
    Ok((complete, doubt, format!("{difference}{passing} (-) and {failing} (+) differ in {size}")))
}

impl Args {
    fn script<'a>(
        &self,
        files: Vec<Input>,
        arguments: Vec<PathBuf>,
        progress: &'a ProgressLine,
        interrupt: Interrupt,
    ) -> Result<Script<'a>> {
        let command = |text: &OsString| UserCommand::new(text, &arguments);
        let (test, repair) =
            (command(&self.script)?, self.repair.as_ref().map(command).transpose()?);
        let scratch = tempfile::Builder::new().prefix("whybroke-reduce-").tempdir();
        let runner = Runner {
            scratch: scratch.context("cannot make a scratch folder")?,
            files,
            current: 0,
            arguments,
            timeout: self.timeout.unwrap_or(Duration::MAX),
            deadline: self.max_time.map(|time| Instant::now() + time),
            interrupt,
        };
        Ok(Script {
            runner,
            test,
            repair,
            progress,
            rate: None,
            learns: self.isolate.is_none(),
            outcomes: Default::default(),
        })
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
        let inputs =
            self.files.iter().map(|it| Some(it.as_path())).chain([self.isolate.as_deref()]);
        let mut inputs = inputs.chain(commands).flatten().flat_map(Path::metadata);
        ensure!(
            !inputs.any(|input| (input.dev(), input.ino()) == (existing.dev(), existing.ino())),
            wrong_call!("the output {shown} is one of the inputs, which are never changed")
        );
        // An atomic write would replace a link, not what it points to.
        Ok(if output.is_symlink() { output.canonicalize()? } else { output.to_owned() })
    }
}
