//! What each system call of x86-64 does to the files that it names.

use std::ffi::OsString;
use std::fs;
use std::io::IoSliceMut;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::libc;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use self::Name::{At, Descriptor, Plain};
use crate::seccomp::Held;

/// So many bytes of a path are read at first.
const USUAL_PATH: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    Probe,
    List,
    Read,
    Execute,
    Append,
    /// Reads and writes.
    Update,
    /// Writes it anew, whatever was there.
    Replace,
    /// Makes it, if it is not there.
    Create,
    /// Removes or moves it.
    Remove,
    /// Changes its mode, owner or times.
    Mark,
    /// As the flags in this argument say.
    Open(usize),
}

/// Which arguments name the file.
#[derive(Clone, Copy)]
enum Name {
    Plain(usize),
    /// A folder's descriptor, and then a path.
    At(usize),
    Descriptor,
}

/// A call with no files is one that we cannot follow.
const CALLS: &[(i64, &[(Name, Effect)])] = &[
    (libc::SYS_open, &[(Plain(0), Effect::Open(1))]),
    (libc::SYS_openat, &[(At(0), Effect::Open(2))]),
    (libc::SYS_creat, &[(Plain(0), Effect::Replace)]),
    (libc::SYS_stat, &[(Plain(0), Effect::Probe)]),
    (libc::SYS_lstat, &[(Plain(0), Effect::Probe)]),
    (libc::SYS_newfstatat, &[(At(0), Effect::Probe)]),
    (libc::SYS_statx, &[(At(0), Effect::Probe)]),
    (libc::SYS_access, &[(Plain(0), Effect::Probe)]),
    (libc::SYS_faccessat, &[(At(0), Effect::Probe)]),
    (libc::SYS_faccessat2, &[(At(0), Effect::Probe)]),
    (libc::SYS_readlink, &[(Plain(0), Effect::Probe)]),
    (libc::SYS_readlinkat, &[(At(0), Effect::Probe)]),
    (libc::SYS_chdir, &[(Plain(0), Effect::Probe)]),
    (libc::SYS_getdents, &[(Descriptor, Effect::List)]),
    (libc::SYS_getdents64, &[(Descriptor, Effect::List)]),
    (libc::SYS_execve, &[(Plain(0), Effect::Execute)]),
    (libc::SYS_execveat, &[(At(0), Effect::Execute)]),
    (libc::SYS_truncate, &[(Plain(0), Effect::Update)]),
    (libc::SYS_mkdir, &[(Plain(0), Effect::Create)]),
    (libc::SYS_mkdirat, &[(At(0), Effect::Create)]),
    (libc::SYS_mknod, &[(Plain(0), Effect::Create)]),
    (libc::SYS_mknodat, &[(At(0), Effect::Create)]),
    (libc::SYS_symlink, &[(Plain(1), Effect::Create)]),
    (libc::SYS_symlinkat, &[(At(1), Effect::Create)]),
    (libc::SYS_link, &[(Plain(0), Effect::Read), (Plain(1), Effect::Create)]),
    (libc::SYS_linkat, &[(At(0), Effect::Read), (At(2), Effect::Create)]),
    (libc::SYS_unlink, &[(Plain(0), Effect::Remove)]),
    (libc::SYS_unlinkat, &[(At(0), Effect::Remove)]),
    (libc::SYS_rmdir, &[(Plain(0), Effect::Remove)]),
    (
        libc::SYS_rename,
        &[(Plain(0), Effect::Read), (Plain(0), Effect::Remove), (Plain(1), Effect::Replace)],
    ),
    (
        libc::SYS_renameat,
        &[(At(0), Effect::Read), (At(0), Effect::Remove), (At(2), Effect::Replace)],
    ),
    (
        libc::SYS_renameat2,
        &[(At(0), Effect::Read), (At(0), Effect::Remove), (At(2), Effect::Replace)],
    ),
    (libc::SYS_chmod, &[(Plain(0), Effect::Mark)]),
    (libc::SYS_fchmodat, &[(At(0), Effect::Mark)]),
    (libc::SYS_utimensat, &[(At(0), Effect::Mark)]),
    (libc::SYS_openat2, &[]),
    (libc::SYS_io_uring_setup, &[]),
];

impl Effect {
    pub(crate) fn reads(self) -> bool {
        matches!(self, Effect::Read | Effect::Execute | Effect::Update)
    }
}

pub(crate) struct Call<'h> {
    pub held: &'h Held,
    /// Whether the thread's last call started a program, or tried to.
    pub follows_exec: bool,
}

impl Call<'_> {
    /// With absolute paths. `None` if there is no telling.
    pub(crate) fn effects(&self) -> Option<Vec<(PathBuf, Effect)>> {
        let mut all = effects(self.held)?;
        // The kernel opens the interpreter of a script by itself.
        let program =
            self.follows_exec.then(|| fs::read_link(format!("/proc/{}/exe", self.held.thread)));
        all.extend(program.and_then(Result::ok).map(|it| (it, Effect::Read)));
        Some(all)
    }
}

pub(crate) fn numbers() -> impl Iterator<Item = i64> {
    CALLS.iter().map(|it| it.0)
}

pub(crate) fn has_effect(call: &Held, effect: Effect) -> bool {
    CALLS.iter().any(|(number, files)| {
        Some(*number) == call.number && files.iter().any(|it| it.1 == effect)
    })
}

/// A field of `/proc/THREAD/status`.
pub(crate) fn status_number(thread: i32, field: &str) -> Option<i32> {
    let status = fs::read(format!("/proc/{thread}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|it| it.strip_prefix(field)?.strip_prefix(":\t")?.parse().ok())
}

/// What lies past the end of the mapping reads as zeros.
pub(crate) fn read_memory(thread: i32, address: u64, length: usize) -> nix::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    let remote = RemoteIoVec { base: address as usize, len: length };
    process_vm_readv(Pid::from_raw(thread), &mut [IoSliceMut::new(&mut bytes)], &[remote])?;
    Ok(bytes)
}

fn effects(call: &Held) -> Option<Vec<(PathBuf, Effect)>> {
    let (_, files) = CALLS.iter().find(|it| Some(it.0) == call.number && !it.1.is_empty())?;
    let mut effects = Vec::new();
    for &(name, effect) in *files {
        let effect = match effect {
            Effect::Open(flags) => of_flags(OFlag::from_bits_retain(call.arguments[flags] as i32)),
            effect => effect,
        };
        match path(call, name) {
            Ok(path) => effects.extend(path.map(|it| (it, effect))),
            Err(Errno::EPERM) => return None,
            // The call itself is about to fail.
            Err(_) => {}
        }
    }
    Some(effects)
}

fn of_flags(flags: OFlag) -> Effect {
    match flags & OFlag::O_ACCMODE {
        _ if flags.intersects(OFlag::O_PATH | OFlag::O_DIRECTORY) => Effect::Probe,
        _ if flags.contains(OFlag::O_CREAT | OFlag::O_EXCL) => Effect::Create,
        _ if flags.contains(OFlag::O_TRUNC) => Effect::Replace,
        OFlag::O_WRONLY => Effect::Append,
        OFlag::O_RDONLY if !flags.contains(OFlag::O_CREAT) => Effect::Read,
        _ => Effect::Update,
    }
}

/// `None` for a call on a file that is open already.
fn path(call: &Held, name: Name) -> nix::Result<Option<PathBuf>> {
    let open = |descriptor: i32| {
        let link = if descriptor == libc::AT_FDCWD {
            "cwd".to_owned()
        } else {
            format!("fd/{descriptor}")
        };
        fs::read_link(format!("/proc/{}/{link}", call.thread)).ok().filter(|it| it.is_absolute())
    };
    let (folder, address) = match name {
        Descriptor => return Ok(open(call.arguments[0] as i32)),
        Plain(index) => (libc::AT_FDCWD, call.arguments[index]),
        At(index) => (call.arguments[index] as i32, call.arguments[index + 1]),
    };
    let mut bytes = read_memory(call.thread, address, USUAL_PATH)?;
    if !bytes.contains(&0) {
        bytes = read_memory(call.thread, address, libc::PATH_MAX as usize)?;
    }
    bytes.truncate(bytes.iter().position(|&it| it == 0).unwrap_or(0));
    let path = PathBuf::from(OsString::from_vec(bytes));
    let whole = match path.components().next() {
        None => None,
        Some(_) if path.is_absolute() => Some(path),
        Some(_) => open(folder).map(|it| it.join(path)),
    };
    Ok(whole.map(|it| it.components().collect()))
}
