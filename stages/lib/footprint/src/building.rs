//! Watches a build. It tells the runs of compilers from all else, and notes who reads what.
//!
//! A process can have only one seccomp listener, so the shim cannot watch its compiler itself. It
//! asks the build's watch, by calling `access` on paths that the watch intercepts.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use nix::libc;
use nix::unistd::{AccessFlags, access};
use whybroke_schemas::footprint::Footprint;
use whybroke_schemas::{Artifact, Digest};

use crate::calls::{self, Call, Effect};
use crate::seccomp::{Answer, Filter};
use crate::touches::{Touches, resolve};
use crate::watch::Observer;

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
    touches: Touches,
    readers: BTreeMap<Digest, BTreeSet<OsString>>,
    roles: HashMap<i32, Role>,
    /// By the shim's process id.
    compilers: HashMap<i32, Touches>,
}

impl Building {
    pub(crate) fn new(root: &Path) -> Building {
        let (readers, roles, compilers) = Default::default();
        Building {
            root: root.to_owned(),
            touches: Touches::new(root, None),
            readers,
            roles,
            compilers,
        }
    }

    /// Most of a compiler's calls are `readlink`. The builder starts clean when a link changes.
    pub(crate) fn filter() -> Filter {
        let is_wanted = |it: &i64| ![libc::SYS_readlink, libc::SYS_readlinkat].contains(it);
        Filter { numbers: calls::numbers().filter(is_wanted).collect(), holds_complaints: false }
    }

    fn role(&mut self, thread: i32) -> Role {
        if let Some(&role) = self.roles.get(&thread) {
            return role;
        }
        // A thread has its process for a parent.
        let parent = calls::status_number(thread, "Tgid").filter(|&it| it != thread);
        let parent = parent.or_else(|| calls::status_number(thread, "PPid"));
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
        // Most reads are of libraries, and a link from outside into the tree is rare.
        let real = path.starts_with(&self.root).then(|| resolve(path, true));
        let Some(inside) = real.as_ref().and_then(|it| it.strip_prefix(&self.root).ok()) else {
            return;
        };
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
            let _ = touches.footprint().write(&self.root.with_file_name(name), &[]);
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
        if call.follows_exec || calls::has_effect(call.held, Effect::Execute) {
            self.roles.remove(&thread);
        }
        let role = self.role(thread);
        if call.held.number == Some(libc::SYS_access) || !matches!(role, Role::Shim) {
            let effects = call.effects();
            if effects.iter().flatten().any(|(path, _)| self.serve(thread, path)) {
                return Some(Answer::Succeed);
            }
            if let Role::Other(command) = role {
                let reads = effects.iter().flatten().filter(|it| it.1.reads());
                reads.for_each(|(path, _)| self.note_reader(thread, command, path));
            }
            let touches = match role {
                Role::Shim => return Some(Answer::Proceed),
                Role::Compiler(shim) => {
                    self.compilers.entry(shim).or_insert_with(|| Touches::new(&self.root, None))
                }
                Role::Other(_) => &mut self.touches,
            };
            touches.has_gaps |= effects.is_none();
            effects.into_iter().flatten().for_each(|(path, effect)| touches.note(path, effect));
        }
        Some(Answer::Proceed)
    }

    fn footprint(mut self: Box<Self>) -> Footprint {
        // Calls that no shim has collected would be lost.
        self.touches.has_gaps |= !self.compilers.is_empty();
        Footprint { readers: self.readers, ..self.touches.footprint() }
    }
}
