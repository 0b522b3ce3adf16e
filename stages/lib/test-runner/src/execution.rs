//! Runs one test, so that neither the watch, another test nor a busy machine decides how it ends.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use whybroke_cli::Work;
use whybroke_footprint::{Places, Purpose, Snapshot, Turn};
use whybroke_schemas::footprint::{Access, Footprint, Room, Touch};
use whybroke_schemas::outcomes::{End, Mishap, Oracle, Run, Test, Verdict};

use crate::judge;

/// For a test on the good version, whose time nobody knows yet.
const FIRST_LIMIT: Duration = Duration::from_secs(600);
/// How often a failure is tried under the watch, when a signal has met a held call.
const ATTEMPTS: usize = 2;
/// A run that has computed for this share of its time limit was not held up by the machine.
const BUSY_SHARE: f64 = 0.8;

/// One test in one built tree.
#[derive(Clone, Copy)]
pub struct Execution<'e> {
    pub test: &'e Test,
    /// The test's run on the good version; `None` when this is that run.
    pub good: Option<&'e Run>,
    pub root: &'e Path,
}

pub fn run_test(test: &Test, good: Option<&Run>, root: &Path) -> Result<Run> {
    Ok(Execution { test, good, root }.patiently()?.0)
}

/// Whether a watch can be used in this tree at all.
pub(crate) fn has_watch(root: &Path) -> bool {
    whybroke_footprint::can_watch() && !Places::of_root(root).is_plain()
}

/// For a run that no watch sees, and that will touch what these runs of it did.
pub fn turn_to_repeat(test: &Test, root: &Path, runs: &[&Run]) -> Result<Turn> {
    whybroke_builder::rebuild_if_displaced(root)?;
    let is_known = runs.iter().all(|it| !it.touches.is_empty());
    let touches = Vec::from_iter(runs.iter().filter(|_| is_known).flat_map(|it| &it.touches));
    Turn::repeating(root, room(test), &touches)
}

/// A framework keeps tests apart for the sake of something outside the tree, which all versions share.
pub(crate) fn room(test: &Test) -> Room {
    if test.runs_alone { Room::AllCopies } else { Room::Shared }
}

impl Execution<'_> {
    /// Passes over one run that has waited until its time limit. A second one is no stall.
    pub fn patiently(self) -> Result<(Run, Footprint)> {
        static STALLED: Mutex<BTreeSet<(String, PathBuf)>> = Mutex::new(BTreeSet::new());
        let stalled = || STALLED.lock().unwrap_or_else(PoisonError::into_inner);
        let ((run, footprint), limit) = (self.once()?, time_limit(self.test, self.good));
        let name = (self.test.name.clone(), self.root.to_owned());
        if run.end != End::TimedOut
            || footprint.cpu_time >= limit.mul_f64(BUSY_SHARE)
            || limit == FIRST_LIMIT
            || stalled().contains(&name)
        {
            return Ok((run, footprint));
        }
        let second = self.once()?;
        stalled().extend((second.0.end != End::TimedOut).then_some(name));
        Ok(second)
    }

    pub fn once(self) -> Result<(Run, Footprint)> {
        whybroke_builder::rebuild_if_displaced(self.root)?;
        let is_watched = has_watch(self.root) && !self.test.is_plain;
        let (mut room, mut attempts) = (room(self.test), if is_watched { ATTEMPTS } else { 0 });
        while attempts > 0 {
            let (run, footprint) =
                self.in_turn(Turn::take(self.root, room)?, Some(Purpose::Test))?;
            if !footprint.is_complete {
                self.remove_leftovers()?;
            }
            // The good version's output is what the others must print, whatever it is.
            let is_model = self.good.is_none() && self.test.oracle == Oracle::SameOutput;
            let is_doubtful = run.verdict != Verdict::Pass || is_model;
            match footprint.clash {
                // Even a lone test may meet the claims of one whose owner has just been killed.
                Some(needed) => room = room.max(needed),
                None if footprint.was_interrupted && is_doubtful && run.end != End::TimedOut => {
                    attempts -= 1;
                }
                None => {
                    let run = self.with_mishaps(run, footprint.has_killed_process)?;
                    return Ok((run, footprint));
                }
            }
        }
        let (run, footprint) = self.in_turn(Turn::unwatched(self.root)?, None)?;
        Ok((self.with_mishaps(run, true)?, footprint))
    }

    /// A run as by hand, of a test that has just had this run under the watch.
    pub(crate) fn by_hand(self, watched: &Run) -> Result<Run> {
        let test = &Test { is_plain: true, ..self.test.clone() };
        let turn = turn_to_repeat(test, self.root, &[watched])?;
        let run = Execution { test, ..self }.in_turn(turn, None)?.0;
        if run.verdict != watched.verdict {
            self.remove_leftovers()?;
        }
        Ok(run)
    }

    fn in_turn(self, _turn: Turn, purpose: Option<Purpose>) -> Result<(Run, Footprint)> {
        let Execution { test, good, root } = self;
        let mut command = whybroke_process::shell(&test.command, root)?;
        if test.is_randomised
            || test.is_plain
            || purpose.is_none() && Places::of_root(root).is_plain()
        {
            command.env(whybroke_process::RANDOMISE, "");
        }
        let (finished, footprint) =
            whybroke_process::run_with_footprint(&mut command, time_limit(test, good), purpose)?;
        if footprint.clash.is_none() {
            Work::TEST_RUN.count();
        }
        whybroke_secrets::notice_reads(&footprint.touches);
        let printed_report = whybroke_complaints::sanitizer_mark(&finished.stderr).is_some();
        let mut run = judge(test, good, root, finished)?;
        let has_report =
            if purpose.is_some() { footprint.has_sanitizer_report } else { printed_report };
        run.mishaps
            .extend((has_report && run.verdict == Verdict::Pass).then_some(Mishap::Sanitizer));
        let is_claimed = |it: &&Touch| !it.is_outside() || it.access == Access::Write;
        run.touches.extend(
            footprint.touches.iter().filter(|_| footprint.is_complete).filter(is_claimed).cloned(),
        );
        Ok((run, footprint))
    }

    /// Telling which signal has killed a program takes another run.
    fn with_mishaps(self, mut run: Run, may_have_deaths: bool) -> Result<Run> {
        let Execution { test, good, root } = self;
        if run.verdict == Verdict::Pass && may_have_deaths {
            let _turn = turn_to_repeat(test, root, &[&run])?;
            Work::TEST_RUN.count();
            let command = whybroke_process::shell(&test.command, root)?;
            let signals = whybroke_process::fatal_signals(&command, root, time_limit(test, good))?;
            run.mishaps.extend(signals.into_iter().map(Mishap::Signal));
        }
        Ok(run)
    }

    /// A daemon or a 32-bit program may have written in the tree unseen.
    fn remove_leftovers(self) -> Result<()> {
        let places = Places::of_root(self.root);
        let _turn = Turn::in_slot(&places, Room::Copy)?;
        Snapshot::of(&places).restore()
    }
}

pub fn time_limit(test: &Test, good: Option<&Run>) -> Duration {
    let derived = |good: &Run| match good.end {
        End::TimedOut => good.time,
        _ => good.time * 10 + Duration::from_secs(5),
    };
    let capped = |it: Duration| it.min(test.ceiling.unwrap_or(it));
    test.timeout
        .unwrap_or(good.map_or(test.ceiling.unwrap_or(FIRST_LIMIT), |it| capped(derived(it))))
}
