//! Follows the calls of all that this thread starts, and gathers their footprint.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, mpsc};
use std::{fs, io, thread};

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{getpid, gettid};
use whybroke_schemas::footprint::Footprint;

use crate::building::Building;
use crate::calls::{self, Call};
use crate::kernel;
use crate::seccomp::{Answer, Exception, Filter, Foreign, Held, Listener};
use crate::testing::Testing;

/// On a clash with another command, this process gets SIGTERM.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Each run of a compiler gets a footprint of its own: see [`crate::CompilerWatch`]. What the
    /// command leaves outside its slot is moved into the slot.
    Build,
    /// The command's writes in its slot are undone.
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
    was_interrupted: bool,
}

pub fn can_watch() -> bool {
    static ANSWER: LazyLock<bool> = LazyLock::new(|| {
        // A filter stays with its thread. This one holds nothing.
        let filter = Filter { passing: (0..1024).collect(), ..Filter::default() };
        thread::spawn(move || Listener::install(&filter).is_ok()).join().unwrap_or(false)
    });
    *ANSWER
}

/// Holds each call that a result may depend on.
pub(crate) fn filter() -> Filter {
    let aimed = kernel::AIMED.iter().map(|it| it.0);
    // This is how glibc makes `fstat`, which follows each `open` and tells nothing new.
    let fstat = |(number, argument)| Exception {
        number,
        argument,
        value: libc::AT_EMPTY_PATH,
        is_held: false,
    };
    Filter {
        passing: kernel::HARMLESS.iter().copied().chain(aimed).collect(),
        exceptions: [(libc::SYS_newfstatat, 3), (libc::SYS_statx, 2)].map(fstat).into(),
        foreign: Foreign::Passing(kernel::FOREIGN_HARMLESS),
    }
}

impl Watch {
    /// Ask [`can_watch`] first.
    pub fn start(root: &Path, purpose: Purpose) -> io::Result<Watch> {
        match purpose {
            Purpose::Build => Watch::with(Box::new(Building::new(root)?), &Building::filter()),
            Purpose::Test => Watch::with(Box::new(Testing::new(root)?), &Testing::filter()),
        }
    }

    pub(crate) fn with(observer: Box<dyn Observer>, filter: &Filter) -> io::Result<Watch> {
        let (executing, was_interrupted) = Default::default();
        let shared = Shared { observer: Some(observer), executing, was_interrupted };
        let watch = Watch(Arc::new(Mutex::new(shared)));
        // This thread comes first, or its own calls would be held too.
        let (shared, own, (sender, receiver)) =
            (Watch(watch.0.clone()), gettid().as_raw(), mpsc::channel());
        thread::spawn(move || receiver.recv().map(|it| shared.listen(&it, own)));
        let _ = sender.send(Listener::install(filter)?);
        Ok(watch)
    }

    fn listen(&self, listener: &Listener, own: i32) {
        let (mut last, mut has_missed) = (None, false);
        loop {
            let call = match listener.next() {
                Ok(call) => call,
                Err(Errno::EINTR | Errno::ENOENT) if !listener.is_deserted() => continue,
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
        Footprint { was_interrupted: self.shared().was_interrupted, ..footprint }
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().expect("no thread panics with the footprint")
    }
}

impl Shared {
    fn answer(&mut self, held: &Held) -> Option<Answer> {
        let call = Call { held, follows_exec: self.executing.remove(&held.thread) };
        if calls::executes(held) {
            self.executing.insert(held.thread);
        }
        self.observer.as_mut().map_or(Some(Answer::Proceed), |it| it.observe(call))
    }
}
