//! Follows the calls of all that this thread starts, and gathers their footprint.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::{fs, io, thread};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{getpid, gettid};
use whybroke_schemas::footprint::{Access, Footprint, Touch};

use crate::calls::{self, Effect};
use crate::claims::Claims;
use crate::seccomp::{Held, Listener};

/// These tell of the machine and the moment, and no result can rest on them.
const PSEUDO_FILES: &[&str] = &["/proc", "/sys", "/dev"];

pub struct Watch(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    root: PathBuf,
    claims: Option<Claims>,
    touches: BTreeSet<(PathBuf, Access)>,
    /// Whether each file that was written had been there.
    written: HashMap<PathBuf, bool>,
    /// The files whose whole content the command has made, and so does not depend on.
    made: HashSet<PathBuf>,
    /// The threads that are starting a program.
    executing: HashSet<i32>,
    has_gaps: bool,
    has_clashed: bool,
    was_interrupted: bool,
}

pub fn can_watch() -> bool {
    // A filter stays with its thread.
    thread::spawn(|| Listener::install(&[]).is_ok()).join().unwrap_or(false)
}

impl Watch {
    /// With `isolates`, the command claims the files below `root`, and on a clash this process gets
    /// SIGTERM.
    pub fn start(root: &Path, isolates: bool) -> io::Result<Watch> {
        let claims = isolates.then(|| Claims::new(root)).transpose()?;
        let watch =
            Watch(Arc::new(Mutex::new(Seen { root: root.to_owned(), claims, ..Seen::default() })));
        // This thread comes first, or its own calls would be held too.
        let (shared, own, (sender, receiver)) =
            (Watch(watch.0.clone()), gettid().as_raw(), mpsc::channel());
        thread::spawn(move || receiver.recv().map(|it| shared.listen(&it, own)));
        match Listener::install(&calls::numbers()) {
            Ok(listener) => _ = sender.send(listener),
            Err(_) => watch.seen().has_gaps = true,
        }
        Ok(watch)
    }

    fn listen(&self, listener: &Listener, own: i32) {
        let (mut last, mut has_missed) = (None, false);
        loop {
            let call = match listener.next() {
                Ok(call) => call,
                Err(Errno::EINTR | Errno::ENOENT) => continue,
                Err(_) => return,
            };
            has_missed |=
                last.replace(call.id).is_some_and(|it: u64| it.wrapping_add(1) != call.id);
            if std::mem::take(&mut has_missed) {
                self.seen().was_interrupted = true;
            }
            if call.thread == own || self.seen().admits(&call) {
                has_missed = listener.resume(&call).is_err();
            } else {
                let _ = kill(getpid(), Signal::SIGTERM);
            }
        }
    }

    /// Once the command has ended. Undoes its writes, if it was isolated.
    pub fn finish(self) -> Footprint {
        // One more call, so that a gap before it shows.
        let _ = fs::metadata("/");
        let seen = std::mem::take(&mut *self.seen());
        seen.footprint()
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().expect("no thread panics with the footprint")
    }
}

impl Seen {
    fn admits(&mut self, call: &Held) -> bool {
        // The kernel opens the interpreter of a script by itself.
        let program = self
            .executing
            .remove(&call.thread)
            .then(|| fs::read_link(format!("/proc/{}/exe", call.thread)));
        let effects = calls::effects(call);
        self.has_gaps |= effects.is_none();
        let program = program.and_then(Result::ok).map(|it| (it, Effect::Read));
        for (path, effect) in effects.into_iter().flatten().chain(program) {
            if effect == Effect::Execute {
                self.executing.insert(call.thread);
            }
            if !is_pseudo(&path) {
                self.note(path, effect);
            }
        }
        !self.has_clashed
    }

    fn note(&mut self, path: PathBuf, effect: Effect) {
        let access = match effect {
            Effect::Probe => Access::Probe,
            Effect::List => Access::List,
            Effect::Read | Effect::Execute => Access::Read,
            _ => return self.note_write(&path, effect),
        };
        if !self.touches.contains(&(path.clone(), access)) {
            // A file that is reached through a link changes when either end does.
            let real = resolve(&path, true);
            if !real.ancestors().any(|it| self.made.contains(it)) {
                self.touch(path, access);
                self.touch(real, access);
            }
        }
    }

    fn note_write(&mut self, path: &Path, effect: Effect) {
        let real = resolve(path, !matches!(effect, Effect::Create | Effect::Remove));
        if real.ancestors().any(|it| self.made.contains(it)) {
            return;
        }
        let found = real.symlink_metadata().ok();
        match effect {
            Effect::Update => self.touch(real.clone(), Access::Read),
            Effect::Create | Effect::Remove | Effect::Mark => {
                self.touch(real.clone(), Access::Probe)
            }
            _ => {}
        }
        let changes_nothing = match effect {
            Effect::Create => found.is_some(),
            Effect::Remove => found.is_none(),
            Effect::Mark => found.as_ref().is_none_or(|it| it.is_dir()),
            _ => false,
        };
        if !changes_nothing {
            self.written.entry(real.clone()).or_insert(found.is_some());
            self.made
                .extend(matches!(effect, Effect::Replace | Effect::Create).then(|| real.clone()));
            self.touch(real, Access::Write);
        }
    }

    fn touch(&mut self, path: PathBuf, access: Access) {
        if let (Some(claims), Ok(inside)) = (&mut self.claims, path.strip_prefix(&self.root))
            && !self.touches.contains(&(path.clone(), access))
        {
            let claimed = claims.claim(&Touch::new(inside, access));
            self.has_gaps |= claimed.is_err();
            self.has_clashed |= claimed.is_ok_and(|it| !it);
        }
        self.touches.insert((path, access));
    }

    fn footprint(self) -> Footprint {
        let Seen { root, touches, written, has_gaps, has_clashed, was_interrupted, .. } = &self;
        let (has_clashed, was_interrupted) = (*has_clashed, *was_interrupted);
        let mut footprint = Footprint {
            is_complete: !has_gaps,
            has_clashed,
            was_interrupted,
            ..Footprint::default()
        };
        let slot = root.parent().unwrap_or(root);
        for (path, access) in touches {
            if let Ok(inside) = path.strip_prefix(root) {
                footprint.touches.push(Touch::new(inside, *access));
            } else if let Some(&existed) = written.get(path) {
                let exists = path.symlink_metadata().is_ok();
                footprint.is_volatile |= match access {
                    Access::Read => existed || exists,
                    Access::Probe => existed != exists,
                    Access::List | Access::Write => false,
                };
            // Where the slot lies, and our own files in it, are no part of any result.
            } else if !(is_pseudo(path) || path.starts_with(slot) || slot.starts_with(path)) {
                footprint.touches.push(Touch::new(path, *access));
            }
        }
        footprint
    }
}

fn is_pseudo(path: &Path) -> bool {
    PSEUDO_FILES.iter().any(|it| path.starts_with(it))
}

/// Without links, though perhaps ending in one. The file need not exist.
fn resolve(path: &Path, follows_last: bool) -> PathBuf {
    let whole = follows_last.then(|| path.canonicalize().ok()).flatten();
    whole.unwrap_or_else(|| match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => resolve(folder, true).join(name),
        _ => path.to_owned(),
    })
}
