//! Gathers what system calls do into a footprint.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;
use walkdir::WalkDir;
use whybroke_schemas::footprint::{Access, Footprint, Touch};

use crate::calls::{Address, Effect, Meaning};
use crate::claims::Claims;
use crate::resolver::Resolver;
use crate::sharing::{is_cache, is_shared};
use crate::{Places, processes};

/// These give the same to everyone, or chance.
const PLAIN_DEVICES: &[&str] = &["null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts"];

#[derive(Default)]
pub(crate) struct Touches {
    root: PathBuf,
    places: Places,
    is_of_test: bool,
    is_of_compiler: bool,
    resolver: Resolver,
    /// Paths are kept as plain strings, which compare many times faster.
    touches: FxHashSet<(OsString, Access)>,
    /// Whether each file that was written had been there.
    written: HashMap<PathBuf, bool>,
    /// The files whose whole content the command has made, and so does not depend on.
    made: FxHashSet<OsString>,
    /// Those that were written and are not meant to be shared.
    claimed: FxHashSet<OsString>,
    executed: BTreeSet<OsString>,
    has_gaps: bool,
    has_run_script: bool,
}

impl Touches {
    pub(crate) fn of_build(root: &Path, places: &Places) -> Touches {
        Touches { root: root.to_owned(), places: places.clone(), ..Touches::default() }
    }

    pub(crate) fn of_compiler(root: &Path, places: &Places) -> Touches {
        Touches { is_of_compiler: true, ..Touches::of_build(root, places) }
    }

    pub(crate) fn of_test(root: &Path, places: &Places) -> Touches {
        Touches { is_of_test: true, ..Touches::of_build(root, places) }
    }

    /// Returns the files that the call reads, by their paths without links.
    pub(crate) fn note(&mut self, meaning: Meaning, claims: &mut Claims) -> Vec<PathBuf> {
        let name = match meaning {
            Meaning::Files(all) => {
                let read = |(path, effect): (PathBuf, Effect)| {
                    Some(self.note_file(&path, effect, claims)).filter(|_| effect.reads())
                };
                return all.into_iter().filter_map(read).collect();
            }
            Meaning::Ring => return Vec::new(),
            Meaning::Bind(Address::File(path)) => {
                self.note_file(&path, Effect::Create, claims);
                None
            }
            Meaning::Bind(Address::Internet(address)) if address.port() != 0 => {
                Some(format!("port {}", address.port()))
            }
            Meaning::Bind(Address::Abstract(name)) => Some(format!("@{}", name.escape_ascii())),
            _ => None,
        };
        let _ = name.map(|it| claims.claim_name(it.as_ref()));
        self.has_gaps = true;
        Vec::new()
    }

    /// A file that is reached through links changes when any of them does.
    fn note_file(&mut self, path: &Path, effect: Effect, claims: &mut Claims) -> PathBuf {
        let (real, mut links) = self.resolver.resolve(path, effect.follows_link());
        links.extend((effect == Effect::ReadLink && real.is_symlink()).then(|| real.clone()));
        links.into_iter().for_each(|it| self.look(&it, Access::Probe, claims));
        match effect {
            Effect::ReadLink => {}
            Effect::Probe => self.look(&real, Access::Probe, claims),
            Effect::List => self.look(&real, Access::List, claims),
            Effect::Read => self.look(&real, Access::Read, claims),
            Effect::Execute => {
                self.executed.extend(real.strip_prefix(&self.root).map(Into::into));
                self.has_run_script = self.has_run_script || is_script(&real);
                self.look(&real, Access::Read, claims);
            }
            _ => self.note_write(&real, effect, claims),
        }
        real
    }

    fn look(&mut self, path: &Path, access: Access, claims: &mut Claims) {
        if !self.is_made(path) && self.touches.insert((path.into(), access)) {
            if self.is_file_system(path, access) {
                self.has_gaps |= claims.claim(path, access).is_err();
            } else {
                self.touches.remove(&(path.into(), access));
            }
        }
    }

    /// A folder that a compiler makes, such as that of modules, is written by other commands too.
    fn is_made(&self, path: &Path) -> bool {
        let depth = if self.is_of_compiler { 1 } else { usize::MAX };
        path.ancestors().take(depth).any(|it| self.made.contains(it.as_os_str()))
    }

    /// `false` for what is no file whose state can be asked again. Unless that is known to tell
    /// nothing, it leaves a gap. A build only asks of the machine how many jobs to run.
    fn is_file_system(&mut self, path: &Path, access: Access) -> bool {
        let below = |top: &str| path.strip_prefix(top).ok().and_then(|it| it.iter().next());
        if let Some(process) = below("/proc").and_then(|it| it.to_str()?.parse().ok()) {
            let is_guard = process as u32 == std::process::id();
            self.has_gaps |= self.is_of_test && !is_guard && processes::is_foreign(process);
            return false;
        } else if below("/dev").is_some_and(|own| PLAIN_DEVICES.iter().any(|it| own == *it))
            || !self.is_of_test && (path.starts_with("/proc") || path.starts_with("/sys"))
        {
            return false;
        }
        let is_stream = |kind: std::fs::FileType| {
            kind.is_char_device() || kind.is_block_device() || kind.is_fifo()
        };
        let is_opened = matches!(access, Access::Read | Access::Write);
        if is_opened && path.symlink_metadata().is_ok_and(|it| is_stream(it.file_type())) {
            self.has_gaps |= !is_jobserver(path);
            return false;
        }
        true
    }

    fn note_write(&mut self, real: &Path, effect: Effect, claims: &mut Claims) {
        if !effect.follows_link() {
            self.resolver.forget();
        }
        if self.is_made(real) || !self.is_file_system(real, Access::Write) {
            return;
        }
        let found = real.symlink_metadata().ok();
        match effect {
            Effect::Update => self.look(real, Access::Read, claims),
            Effect::Create | Effect::Remove | Effect::Mark => {
                self.look(real, Access::Probe, claims)
            }
            // Under its new name, all of it will seem the command's own work.
            Effect::MoveFrom => {
                self.has_gaps |= self.is_of_compiler && real.is_dir();
                self.look(real, Access::Probe, claims);
                for entry in WalkDir::new(real).follow_root_links(false).into_iter().flatten() {
                    let access =
                        if entry.file_type().is_dir() { Access::List } else { Access::Read };
                    self.look(entry.path(), access, claims);
                }
            }
            _ => {}
        }
        let changes_nothing = match effect {
            Effect::Create => found.is_some(),
            Effect::Remove | Effect::MoveFrom => found.is_none(),
            Effect::Mark => found.as_ref().is_none_or(|it| it.is_dir()),
            _ => false,
        };
        if changes_nothing {
            return;
        }
        // A journal would take such a file for one that was there before, and put it back.
        let was_made_shared =
            self.written.get(real) == Some(&false) && !self.claimed.contains(real.as_os_str());
        self.written.entry(real.to_owned()).or_insert(found.is_some());
        self.touches.insert((real.into(), Access::Write));
        if matches!(effect, Effect::Replace | Effect::Create | Effect::MoveTo) {
            self.made.insert(real.into());
        }
        if real.starts_with(&self.places.slot) || !(was_made_shared || is_shared(real, effect)) {
            self.claimed.insert(real.into());
            self.has_gaps |= claims.claim(real, Access::Write).is_err();
        } else {
            claims.shared.add(real);
        }
    }

    pub(crate) fn footprint(self) -> Footprint {
        let Touches { root, places, touches, written, has_gaps, has_run_script, .. } = &self;
        let (is_complete, has_run_script) = (!has_gaps, *has_run_script);
        let executed = self.executed.clone();
        let mut footprint =
            Footprint { is_complete, has_run_script, executed, ..Footprint::default() };
        let (top, mut touches) = (places.top(), Vec::from_iter(touches));
        touches.sort_unstable();
        for (path, access) in touches.into_iter().map(|(path, access)| (Path::new(path), *access)) {
            // Where the copy lies, and our own files in its slot, are no part of any result.
            if access == Access::Probe && root.starts_with(path) && path != root {
                continue;
            } else if path.starts_with(&top) {
                // No ledger follows a folder such as `../build`.
                footprint.is_complete &=
                    self.is_of_test || access != Access::Write || path.starts_with(root);
                footprint.touches.push(Touch::new(&relative(root, path), access));
            } else if let Some(&existed) = written.get(path) {
                let exists = path.symlink_metadata().is_ok();
                // A run that repeats this one with no watch must claim the same.
                if self.is_of_test
                    && access == Access::Write
                    && self.claimed.contains(path.as_os_str())
                {
                    footprint.touches.push(Touch::new(path, access));
                }
                footprint.is_volatile |= match access {
                    Access::Read => existed || exists,
                    Access::Probe => existed != exists,
                    // A compiler's output cannot be brought back there.
                    Access::Write => exists && !self.is_of_test && !is_cache(path),
                    Access::List => existed,
                };
            } else if !path.starts_with(&places.slot) {
                footprint.touches.push(Touch::new(path, access));
            }
        }
        footprint
    }
}

fn relative(root: &Path, path: &Path) -> PathBuf {
    let common = root.iter().zip(path).take_while(|(own, other)| own == other).count();
    let up = root.iter().skip(common).map(|_| OsStr::new(".."));
    up.chain(path.iter().skip(common)).collect()
}

/// GNU Make 4.4 hands out its jobs through a named pipe.
fn is_jobserver(path: &Path) -> bool {
    path.file_name().is_some_and(|it| it.as_bytes().starts_with(b"GMfifo"))
}

fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    path.is_file()
        && File::open(path).and_then(|mut it| it.read_exact(&mut start)).is_ok()
        && start == *b"#!"
}

#[test]
fn a_neighbour_is_named_from_the_root() {
    let named = |path: &str| relative("/slot/tree/_/project".as_ref(), path.as_ref());
    assert_eq!(named("/slot/tree/_/project/a.c"), Path::new("a.c"));
    assert_eq!(named("/slot/tree/dep/a.h"), Path::new("../../dep/a.h"));
}
