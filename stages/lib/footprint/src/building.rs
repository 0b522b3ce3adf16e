//! Watches a build. It tells the runs of compilers from all else, and notes who reads what.
//!
//! A process can have only one seccomp listener, so the shim cannot watch its compiler itself. It
//! asks the build's watch, by calling `access` on paths that the watch intercepts.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::libc;
use nix::unistd::{AccessFlags, access};
use whybroke_schemas::footprint::Footprint;
use whybroke_schemas::{Artifact, Digest};

use crate::calls::{self, Call, Meaning};
use crate::claims::Claims;
use crate::seccomp::{Answer, Filter};
use crate::touches::Touches;
use crate::watch::{self, Observer};
use crate::{Places, processes};

const BEGIN: &str = "/proc/whybroke/begin";
/// Followed by the name of the file in the slot that is to get the footprint.
const END: &str = "/proc/whybroke/end";

/// The shim's end of a build's watch. From its beginning, the calls of this process are ignored,
/// and those of its descendants are kept out of the build's footprint.
pub struct CompilerWatch(());

impl CompilerWatch {
    /// `None` outside a watched build.
    pub fn begin() -> Option<CompilerWatch> {
        access(BEGIN, AccessFlags::F_OK).ok().map(|()| CompilerWatch(()))
    }

    /// What the descendants have touched since the last call.
    pub fn take_footprint(&self, slot: &Path) -> anyhow::Result<Footprint> {
        let file = tempfile::NamedTempFile::new_in(slot)?.into_temp_path();
        access(&Path::new(END).join(file.strip_prefix(slot)?), AccessFlags::F_OK)?;
        Footprint::read(&file)
    }
}

#[derive(Clone, Copy)]
enum Role {
    Shim,
    /// A descendant of the shim with this process id.
    Compiler(i32),
    /// Any other command, with the digest of its command line once that is needed.
    Other(Option<Digest>),
}

pub(crate) struct Building {
    root: PathBuf,
    places: Places,
    claims: Claims,
    touches: Touches,
    readers: BTreeMap<Digest, BTreeSet<OsString>>,
    roles: HashMap<i32, Role>,
    /// By the shim's process id.
    compilers: HashMap<i32, Touches>,
}

impl Building {
    pub(crate) fn new(root: &Path) -> io::Result<Building> {
        let (places, (readers, roles, compilers)) = (Places::of_root(root), Default::default());
        let mut claims = Claims::of_build(&places)?;
        claims.install_products()?;
        let touches = Touches::of_build(root, &places);
        Ok(Building { root: root.to_owned(), places, claims, touches, readers, roles, compilers })
    }

    pub(crate) fn filter() -> Filter {
        let mut filter = watch::filter();
        filter.exceptions.extend(crate::unwatched::exceptions());
        filter
    }

    fn role(&mut self, thread: i32) -> Role {
        if let Some(&role) = self.roles.get(&thread) {
            return role;
        }
        // A thread has its process for a parent.
        let parent = processes::status_number(thread, "Tgid").filter(|&it| it != thread);
        let parent = parent.or_else(|| processes::status_number(thread, "PPid"));
        let role = match parent.filter(|&it| it > 1 && it as u32 != std::process::id()) {
            None => Role::Other(None),
            Some(parent) => match self.role(parent) {
                Role::Shim => Role::Compiler(parent),
                Role::Other(_) => Role::Other(None),
                compiler => compiler,
            },
        };
        self.roles.insert(thread, role);
        role
    }

    fn note_reader(&mut self, thread: i32, known: Option<Digest>, path: &Path) {
        let Ok(inside) = path.strip_prefix(&self.root) else { return };
        let command = known.unwrap_or_else(|| {
            let line = fs::read(format!("/proc/{thread}/cmdline")).unwrap_or_default();
            let folder = fs::read_link(format!("/proc/{thread}/cwd")).unwrap_or_default();
            Digest::of_parts([&line[..], folder.as_os_str().as_encoded_bytes()])
        });
        self.roles.insert(thread, Role::Other(Some(command)));
        self.readers.entry(command).or_default().insert(inside.into());
    }

    /// `false` if the path is no request of the shim's.
    fn serve(&mut self, thread: i32, path: &Path) -> bool {
        if path == Path::new(BEGIN) {
            self.roles.insert(thread, Role::Shim);
            self.compilers.remove(&thread);
        } else if let Some(name) = path.file_name().filter(|_| path.starts_with(END)) {
            let touches = self.compilers.remove(&thread).unwrap_or_default();
            // If this fails, the shim finds no footprint and says so.
            let _ = touches.footprint().write(&self.places.slot.join(name), &[]);
        } else {
            return false;
        }
        true
    }
}

impl Observer for Building {
    fn observe(&mut self, call: Call) -> Option<Answer> {
        let thread = call.held.thread;
        // Process ids are used again, and a new program has a new command line.
        if call.follows_exec || calls::executes(call.held) {
            self.roles.remove(&thread);
        }
        let role = self.role(thread);
        if matches!(role, Role::Shim) && call.held.number != Some(libc::SYS_access) {
            return Some(Answer::Proceed);
        }
        let meaning = call.meaning();
        if matches!(&meaning, Meaning::Files(all) if all.iter().any(|it| self.serve(thread, &it.0)))
        {
            return Some(Answer::Succeed);
        }
        match role {
            Role::Shim => {}
            Role::Compiler(shim) => {
                let new = || Touches::of_compiler(&self.root, &self.places);
                self.compilers.entry(shim).or_insert_with(new).note(meaning, &mut self.claims);
            }
            Role::Other(command) => {
                for path in self.touches.note(meaning, &mut self.claims) {
                    self.note_reader(thread, command, &path);
                }
            }
        }
        self.claims.clash.is_none().then_some(Answer::Proceed)
    }

    fn footprint(self: Box<Self>) -> Footprint {
        let Building { mut claims, touches, readers, compilers, .. } = *self;
        let footprint = touches.footprint();
        // Calls that no shim has collected would be lost, and no ledger follows what lies outside.
        let has_products = claims.keep_products().unwrap_or(true);
        let is_complete = footprint.is_complete && compilers.is_empty() && !has_products;
        Footprint { readers, is_complete, clash: claims.clash, ..footprint }
    }
}
