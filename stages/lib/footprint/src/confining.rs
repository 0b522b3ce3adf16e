//! Refuses each call by which a command could reach more than its own processes and one folder.
//!
//! It needs only seccomp, so it also serves on kernels whose Landlock knows no signals or sockets.

use std::io;
use std::path::{Path, PathBuf};

use nix::libc;
use whybroke_schemas::footprint::Footprint;

use crate::calls::{self, Address, Call, Effect, Meaning};
use crate::resolver::Resolver;
use crate::seccomp::{self, Answer, Exception, Filter, Foreign};
use crate::watch::{Observer, Watch, can_watch};
use crate::{kernel, processes};

/// `F_SETOWN` and `F_SETOWN_EX`, which have the kernel send signals to any process.
const SET_OWNER: [i32; 2] = [libc::F_SETOWN, 15];
/// A confined command may write to these.
pub const HARMLESS_DEVICES: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];

struct Confining {
    folder: PathBuf,
    /// The names of the sockets without a file that the command has bound.
    names: Vec<Vec<u8>>,
}

/// Binds this thread and all that it starts. `has_landlock` says that the kernel already keeps
/// them from writing outside the folder, which costs them nothing.
///
/// Where no call can be held, those that might be harmless are refused too.
pub fn confine(folder: &Path, has_landlock: bool) -> io::Result<()> {
    let observer = Box::new(Confining { folder: folder.into(), names: Vec::new() });
    let watch = Watch::with(observer, &filter(has_landlock, true));
    watch.map(drop).or_else(|error| match can_watch() {
        true => Err(error),
        false => seccomp::refuse(&filter(has_landlock, false)),
    })
}

fn filter(has_landlock: bool, can_hold: bool) -> Filter {
    let may_pass = match (has_landlock, can_hold) {
        // Landlock does not cover a file's mode or times.
        (true, _) => |it: Effect| it != Effect::Mark,
        (false, true) => |it: Effect| !it.writes(),
        (false, false) => |_| true,
    };
    let own = kernel::AIMED.iter().map(|&(number, index)| Exception {
        number,
        argument: index as u32,
        value: 0,
        is_held: false,
    });
    let owner = |value| Exception { number: libc::SYS_fcntl, argument: 1, value, is_held: true };
    Filter {
        passing: kernel::HARMLESS.iter().copied().chain(calls::numbers(may_pass)).collect(),
        exceptions: own.chain(SET_OWNER.map(owner)).collect(),
        foreign: match has_landlock || !can_hold {
            true => Foreign::Held(kernel::FOREIGN_REACHING),
            false => Foreign::Passing(kernel::FOREIGN_HARMLESS),
        },
    }
}

impl Confining {
    fn holds(&self, path: &Path, effect: Effect) -> bool {
        let real = Resolver::default().resolve(path, effect.follows_link()).0;
        // What is left below `/proc` is a pipe of its own, such as its standard output.
        let is_own = real.iter().nth(3).is_some_and(|it| it == "fd") && real.starts_with("/proc");
        real.starts_with(&self.folder)
            || is_own
            || effect.follows_link()
                && effect != Effect::Mark
                && HARMLESS_DEVICES.iter().any(|it| real == Path::new(it))
    }
}

impl Observer for Confining {
    fn observe(&mut self, call: Call) -> Option<Answer> {
        let is_allowed = match call.meaning() {
            Meaning::Files(all) => {
                // Making a folder that exists fails by itself, and `mkdir -p` relies on how.
                let is_idle = |path: &Path, effect| effect == Effect::Create && path.exists();
                all.iter().all(|(path, effect)| {
                    !effect.writes() || is_idle(path, *effect) || self.holds(path, *effect)
                })
            }
            Meaning::Socket | Meaning::Bind(Address::Internet(_)) => true,
            Meaning::Bind(Address::File(path)) | Meaning::Connect(Address::File(path)) => {
                self.holds(&path, Effect::Update)
            }
            Meaning::Bind(Address::Abstract(name)) => {
                self.names.push(name);
                true
            }
            Meaning::Connect(Address::Abstract(name)) => self.names.contains(&name),
            Meaning::Connect(Address::Internet(address)) => {
                address.ip().to_canonical().is_loopback() && processes::listens_on(address.port())
            }
            // Another thread could still change the requests of a ring.
            Meaning::Ring | Meaning::Unknown => false,
        };
        Some(if is_allowed { Answer::Proceed } else { Answer::Refuse })
    }

    fn footprint(self: Box<Self>) -> Footprint {
        Footprint::default()
    }
}
