//! Follows the calls of all that this thread starts, and gathers their footprint.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::{fs, io, thread};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{getpid, gettid};
use whybroke_schemas::footprint::Footprint;

use crate::building::Building;
use crate::calls::{self, Call, Effect};
use crate::seccomp::{Answer, Filter, Held, Listener};
use crate::testing::Testing;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Each run of a compiler gets a footprint of its own: see [`crate::CompilerWatch`].
    Build,
    /// The command claims the files below the root, and its writes are undone. On a clash with
    /// another command, this process gets SIGTERM.
    Test,
}

/// What a watch makes of the calls, which depends on its purpose.
pub(crate) trait Observer: Send {
    /// `None` leaves the call waiting, and has the command stopped.
    fn observe(&mut self, call: Call) -> Option<Answer>;

    fn footprint(self: Box<Self>) -> Footprint;
}

pub struct Watch(Arc<Mutex<Shared>>);

struct Shared {
    /// Taken when the command has ended.
    observer: Option<Box<dyn Observer>>,
    /// The threads that are starting a program.
    executing: HashSet<i32>,
    is_blind: bool,
    was_interrupted: bool,
}

pub fn can_watch() -> bool {
    // A filter stays with its thread.
    thread::spawn(|| Listener::install(&Filter::default()).is_ok()).join().unwrap_or(false)
}

impl Watch {
    pub fn start(root: &Path, purpose: Purpose) -> io::Result<Watch> {
        let (observer, filter): (Box<dyn Observer>, _) = match purpose {
            Purpose::Build => (Box::new(Building::new(root)), Building::filter()),
            Purpose::Test => (Box::new(Testing::new(root)?), Testing::filter()),
        };
        let (executing, is_blind, was_interrupted) = Default::default();
        let shared = Shared { observer: Some(observer), executing, is_blind, was_interrupted };
        let watch = Watch(Arc::new(Mutex::new(shared)));
        // This thread comes first, or its own calls would be held too.
        let (shared, own, (sender, receiver)) =
            (Watch(watch.0.clone()), gettid().as_raw(), mpsc::channel());
        thread::spawn(move || receiver.recv().map(|it| shared.listen(&it, own)));
        match Listener::install(&filter) {
            Ok(listener) => _ = sender.send(listener),
            Err(_) => watch.shared().is_blind = true,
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
                self.shared().was_interrupted = true;
            }
            match if call.thread == own {
                Some(Answer::Proceed)
            } else {
                self.shared().answer(&call)
            } {
                Some(answer) => has_missed = listener.resume(&call, answer).is_err(),
                None => _ = kill(getpid(), Signal::SIGTERM),
            }
        }
    }

    /// Once the command has ended. Undoes the writes of a test.
    pub fn finish(self) -> Footprint {
        // One more call, so that a gap before it shows.
        let _ = fs::metadata("/");
        let observer = self.shared().observer.take();
        let footprint = observer.map(Observer::footprint).unwrap_or_default();
        let Shared { is_blind, was_interrupted, .. } = *self.shared();
        Footprint { is_complete: footprint.is_complete && !is_blind, was_interrupted, ..footprint }
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().expect("no thread panics with the footprint")
    }
}

impl Shared {
    fn answer(&mut self, held: &Held) -> Option<Answer> {
        let call = Call { held, follows_exec: self.executing.remove(&held.thread) };
        if calls::has_effect(held, Effect::Execute) {
            self.executing.insert(held.thread);
        }
        self.observer.as_mut().map_or(Some(Answer::Proceed), |it| it.observe(call))
    }
}
