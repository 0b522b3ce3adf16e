//! `whybroke watch`: runs `whybroke analyze --history` whenever a file of the project is saved.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;
use notify::{RecursiveMode, Watcher as _};
use whybroke_cli::wrong_call;
use whybroke_sources::Version;

use crate::events::{AS_JSON, Event};
use crate::options::Options;

/// An editor's save is several writes and renames.
const SETTLING_TIME: Duration = Duration::from_millis(100);

pub(crate) enum News {
    Started,
    Said(Event),
    Cancelled,
    Ended(ExitStatus),
}

pub(crate) enum Signal {
    Saved,
    Said(Event),
    Closed,
}

pub(crate) struct Watcher {
    pub version: Version,
    pub sender: Sender<Signal>,
    receiver: Receiver<Signal>,
    flags: Vec<OsString>,
    _notifier: notify::RecommendedWatcher,
}

struct Run {
    child: Child,
    /// An interrupted build would have to start afresh, so it may end first.
    is_building: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let watcher = Watcher::new(options, std::env::args_os().skip(2).collect())?;
    watcher.follow(Stdio::inherit, |news| match news {
        News::Started => {}
        News::Said(event) => event.emit(),
        News::Cancelled => eprintln!("A file has changed, so the analysis starts again."),
        News::Ended(_) => eprintln!("Watching for changes. Ctrl-C stops.\n"),
    })
}

impl Watcher {
    /// `flags` are those that the options came from.
    pub(crate) fn new(options: &Options, flags: Vec<OsString>) -> Result<Watcher> {
        options.validate()?;
        let version = Version::resolve(options.bad.as_deref(), &std::env::current_dir()?)?;
        ensure!(
            !matches!(version, Version::Commit(..)),
            wrong_call!("a revision never changes; leave out --bad, or name a folder")
        );
        let (sender, receiver) = channel();
        let (own, out) = (sender.clone(), std::path::absolute(&options.running.out)?);
        let matters =
            move |path: &PathBuf| !path.starts_with(&out) && !path.iter().any(|it| it == ".git");
        let mut notifier =
            notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
                if event.map_or(true, |it| {
                    it.need_rescan() || !it.kind.is_access() && it.paths.iter().any(&matters)
                }) {
                    let _ = own.send(Signal::Saved);
                }
            })?;
        let root = version.folder();
        notifier
            .watch(root, RecursiveMode::Recursive)
            .with_context(|| format!("cannot watch {}", root.display()))?;
        Ok(Watcher { version, sender, receiver, flags, _notifier: notifier })
    }

    /// Returns only with an error. `report` says where the terminal report goes.
    pub(crate) fn follow(&self, report: fn() -> Stdio, mut tell: impl FnMut(News)) -> Result<()> {
        let (mut run, mut is_stale): (Option<Run>, _) = (None, false);
        let (mut due, mut known) = (Some(Instant::now()), None);
        loop {
            let signal = match due {
                Some(due) => {
                    self.receiver.recv_timeout(due.saturating_duration_since(Instant::now())).ok()
                }
                None => Some(self.receiver.recv()?),
            };
            match signal {
                Some(Signal::Saved) => due = due.or(Some(Instant::now() + SETTLING_TIME)),
                Some(Signal::Said(event)) => {
                    if let (Some(run), Event::Phase { builds, .. }) = (&mut run, &event) {
                        run.is_building = *builds;
                    }
                    tell(News::Said(event));
                }
                Some(Signal::Closed) => {
                    let status = run.take().context("no analysis was running")?.child.wait()?;
                    tell(if is_stale { News::Cancelled } else { News::Ended(status) });
                }
                None => {}
            }
            if due.take_if(|it| *it <= Instant::now()).is_some() {
                let now = Some(self.stamps());
                is_stale |= now != known;
                known = now;
            }
            match &run {
                Some(run) if is_stale && !run.is_building => {
                    whybroke_process::end_guard(Pid::from_raw(run.child.id() as i32));
                }
                None if is_stale => {
                    tell(News::Started);
                    (run, is_stale) = (Some(self.start(report())?), false);
                }
                _ => {}
            }
        }
    }

    fn start(&self, report: Stdio) -> Result<Run> {
        let mut command =
            whybroke_process::guarded(std::env::current_exe()?, &std::env::current_dir()?)?;
        command
            .args(["analyze", "--history", &format!("--{AS_JSON}")])
            .args(&self.flags)
            .env_remove("GIT_CEILING_DIRECTORIES");
        let mut child = whybroke_process::spawn(command.stdout(report))?;
        let (errors, sender) = (child.stderr.take().context("no pipe")?, self.sender.clone());
        std::thread::spawn(move || {
            for line in BufReader::new(errors).split(b'\n').map_while(Result::ok) {
                let _ = sender.send(Signal::Said(Event::of_line(&line)));
            }
            sender.send(Signal::Closed)
        });
        Ok(Run { child, is_building: false })
    }

    /// They stay the same when only ignored files change.
    fn stamps(&self) -> Vec<(PathBuf, u64, SystemTime)> {
        let stamp = |path: &Path| {
            let file = self
                .version
                .folder()
                .join(path)
                .symlink_metadata()
                .ok()
                .filter(|it| !it.is_dir())?;
            Some((path.to_owned(), file.len(), file.modified().ok()?))
        };
        self.version.files_on_disk().unwrap_or_default().iter().filter_map(|it| stamp(it)).collect()
    }
}
