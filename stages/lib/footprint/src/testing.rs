//! Watches a test. Besides its files, it notes what goes wrong in the project's own programs, which
//! a lax test may overlook.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::libc;
use whybroke_schemas::footprint::Footprint;

use crate::calls::{self, Call, Effect, Meaning};
use crate::claims::Claims;
use crate::seccomp::{Answer, Exception, Filter};
use crate::touches::Touches;
use crate::watch::{self, Observer};
use crate::{Places, processes};

/// A sanitizer names itself within so many bytes of a write.
const COMPLAINT_START: usize = 1024;

pub(crate) struct Testing {
    root: PathBuf,
    claims: Claims,
    touches: Touches,
    /// For each thread, its process if that runs a program of the project.
    processes: HashMap<i32, Option<i32>>,
    /// Those of them that have not called `exit`.
    running: HashSet<i32>,
    has_sanitizer_report: bool,
}

impl Testing {
    pub(crate) fn new(root: &Path) -> io::Result<Testing> {
        let places = Places::of_root(root);
        let (claims, touches) = (Claims::of_test(&places)?, Touches::of_test(root, &places));
        let (root, (processes, running, has_sanitizer_report)) = (root.into(), Default::default());
        Ok(Testing { root, claims, touches, processes, running, has_sanitizer_report })
    }

    pub(crate) fn filter() -> Filter {
        let mut filter = watch::filter();
        filter.passing.retain(|&it| it != libc::SYS_exit_group);
        let (number, value) = (libc::SYS_write, libc::STDERR_FILENO);
        filter.exceptions.push(Exception { number, argument: 0, value, is_held: true });
        filter
    }

    fn own_process(&mut self, thread: i32) -> Option<i32> {
        *self.processes.entry(thread).or_insert_with(|| {
            fs::read_link(format!("/proc/{thread}/exe"))
                .ok()
                .filter(|it| it.starts_with(&self.root))?;
            processes::status_number(thread, "Tgid").inspect(|&it| _ = self.running.insert(it))
        })
    }
}

impl Observer for Testing {
    fn observe(&mut self, call: Call) -> Option<Answer> {
        let thread = call.held.thread;
        if call.follows_exec {
            self.processes.remove(&thread);
            self.running.remove(&thread);
        }
        match (call.held.number, self.own_process(thread)) {
            (Some(libc::SYS_exit_group), process) => {
                self.processes.remove(&thread);
                process.iter().for_each(|it| _ = self.running.remove(it));
            }
            (Some(libc::SYS_write), None) => {}
            (Some(libc::SYS_write), Some(_)) => {
                let [_, address, length, ..] = call.held.arguments;
                let text =
                    calls::read_memory(thread, address, COMPLAINT_START.min(length as usize));
                self.has_sanitizer_report |=
                    text.is_ok_and(|it| whybroke_complaints::sanitizer_mark(&it).is_some());
            }
            _ => {
                let meaning = call.meaning();
                let is_own = |(path, effect): &(PathBuf, Effect)| {
                    *effect == Effect::Execute && path.starts_with(&self.root)
                };
                // A static program may crash before it makes any call.
                if matches!(&meaning, Meaning::Files(all) if all.iter().any(is_own)) {
                    self.running.insert(thread);
                }
                self.touches.note(meaning, &mut self.claims);
            }
        }
        self.claims.clash.is_none().then_some(Answer::Proceed)
    }

    fn footprint(self: Box<Self>) -> Footprint {
        Footprint {
            has_killed_process: !self.running.is_empty(),
            has_sanitizer_report: self.has_sanitizer_report,
            clash: self.claims.clash,
            ..self.touches.footprint()
        }
    }
}
