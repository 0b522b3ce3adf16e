//! What each held system call of x86-64 does: to the files that it names, or to anything else.

use std::ffi::OsString;
use std::fs;
use std::io::IoSliceMut;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::libc;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use self::Effect::*;
use self::Name::{At, Descriptor, Plain};
use crate::seccomp::Held;
use crate::{kernel, processes, rings};

/// So many bytes of a path are read at first.
const USUAL_PATH: usize = 256;
/// Other names of the caller's own folder in `/proc`, and where they lead within it.
const OWN_NAMES: [(&str, &str); 6] = [
    ("/proc/self", ""),
    ("/proc/thread-self", ""),
    ("/dev/fd", "fd"),
    ("/dev/stdin", "fd/0"),
    ("/dev/stdout", "fd/1"),
    ("/dev/stderr", "fd/2"),
];

pub(crate) enum Meaning {
    /// With absolute paths. None at all is a call that reaches nothing.
    Files(Vec<(PathBuf, Effect)>),
    /// It opens a socket for streams to other machines, which reaches nothing yet.
    Socket,
    /// It sets up an io_uring, or submits requests to one that reach no file.
    Ring,
    Bind(Address),
    Connect(Address),
    /// It reaches another's process, or does what we cannot follow.
    Unknown,
}

pub(crate) enum Address {
    File(PathBuf),
    Internet(SocketAddr),
    /// Of a Unix socket that has no file.
    Abstract(Vec<u8>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    Probe,
    /// Asks where it leads, if it is a link.
    ReadLink,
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
    Remove,
    /// Gives it another name, with all that it holds.
    MoveFrom,
    /// Puts another file or folder in its place.
    MoveTo,
    /// Changes its mode, owner, times or attributes.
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

const CALLS: &[(i64, &[(Name, Effect)])] = &[
    (libc::SYS_open, &[(Plain(0), Open(1))]),
    (libc::SYS_openat, &[(At(0), Open(2))]),
    (libc::SYS_openat2, &[(At(0), Open(2))]),
    (libc::SYS_creat, &[(Plain(0), Replace)]),
    (libc::SYS_stat, &[(Plain(0), Probe)]),
    (libc::SYS_lstat, &[(Plain(0), Probe)]),
    (libc::SYS_newfstatat, &[(At(0), Probe)]),
    (libc::SYS_statx, &[(At(0), Probe)]),
    (libc::SYS_statfs, &[(Plain(0), Probe)]),
    (libc::SYS_access, &[(Plain(0), Probe)]),
    (libc::SYS_faccessat, &[(At(0), Probe)]),
    (libc::SYS_faccessat2, &[(At(0), Probe)]),
    (libc::SYS_readlink, &[(Plain(0), ReadLink)]),
    (libc::SYS_readlinkat, &[(At(0), ReadLink)]),
    (libc::SYS_getxattr, &[(Plain(0), Probe)]),
    (libc::SYS_lgetxattr, &[(Plain(0), Probe)]),
    (libc::SYS_listxattr, &[(Plain(0), Probe)]),
    (libc::SYS_llistxattr, &[(Plain(0), Probe)]),
    (libc::SYS_inotify_add_watch, &[(Plain(1), Probe)]),
    (libc::SYS_chdir, &[(Plain(0), Probe)]),
    (libc::SYS_getdents, &[(Descriptor, List)]),
    (libc::SYS_getdents64, &[(Descriptor, List)]),
    (libc::SYS_execve, &[(Plain(0), Execute)]),
    (libc::SYS_execveat, &[(At(0), Execute)]),
    (libc::SYS_truncate, &[(Plain(0), Update)]),
    (libc::SYS_mkdir, &[(Plain(0), Create)]),
    (libc::SYS_mkdirat, &[(At(0), Create)]),
    (libc::SYS_mknod, &[(Plain(0), Create)]),
    (libc::SYS_mknodat, &[(At(0), Create)]),
    (libc::SYS_symlink, &[(Plain(1), Create)]),
    (libc::SYS_symlinkat, &[(At(1), Create)]),
    // A write under the new name changes the old file too.
    (libc::SYS_link, &[(Plain(0), Update), (Plain(1), Create)]),
    (libc::SYS_linkat, &[(At(0), Update), (At(2), Create)]),
    (libc::SYS_unlink, &[(Plain(0), Remove)]),
    (libc::SYS_unlinkat, &[(At(0), Remove)]),
    (libc::SYS_rmdir, &[(Plain(0), Remove)]),
    (libc::SYS_rename, &[(Plain(0), MoveFrom), (Plain(1), MoveTo)]),
    (libc::SYS_renameat, &[(At(0), MoveFrom), (At(2), MoveTo)]),
    (libc::SYS_renameat2, &[(At(0), MoveFrom), (At(2), Probe), (At(2), MoveTo)]),
    (libc::SYS_chmod, &[(Plain(0), Mark)]),
    (libc::SYS_fchmod, &[(Descriptor, Mark)]),
    (libc::SYS_fchmodat, &[(At(0), Mark)]),
    (libc::SYS_fchmodat2, &[(At(0), Mark)]),
    (libc::SYS_chown, &[(Plain(0), Mark)]),
    (libc::SYS_lchown, &[(Plain(0), Mark)]),
    (libc::SYS_fchown, &[(Descriptor, Mark)]),
    (libc::SYS_fchownat, &[(At(0), Mark)]),
    (libc::SYS_utime, &[(Plain(0), Mark)]),
    (libc::SYS_utimes, &[(Plain(0), Mark)]),
    (libc::SYS_futimesat, &[(At(0), Mark)]),
    (libc::SYS_utimensat, &[(At(0), Mark)]),
    (libc::SYS_setxattr, &[(Plain(0), Mark)]),
    (libc::SYS_lsetxattr, &[(Plain(0), Mark)]),
    (libc::SYS_fsetxattr, &[(Descriptor, Mark)]),
    (libc::SYS_removexattr, &[(Plain(0), Mark)]),
    (libc::SYS_lremovexattr, &[(Plain(0), Mark)]),
    (libc::SYS_fremovexattr, &[(Descriptor, Mark)]),
];

impl Effect {
    pub(crate) fn reads(self) -> bool {
        matches!(self, Read | Execute | Update | MoveFrom)
    }

    /// An `Open` may.
    pub(crate) fn writes(self) -> bool {
        !matches!(self, Probe | ReadLink | List | Read | Execute)
    }

    /// Whether it acts on what a link leads to, and not on the link.
    pub(crate) fn follows_link(self) -> bool {
        !matches!(self, ReadLink | Create | Remove | MoveFrom | MoveTo)
    }
}

pub(crate) struct Call<'h> {
    pub held: &'h Held,
    /// Whether the thread's last call started a program, or tried to.
    pub follows_exec: bool,
}

impl Call<'_> {
    pub(crate) fn meaning(&self) -> Meaning {
        let mut meaning = meaning(self.held).unwrap_or(Meaning::Unknown);
        // The kernel opens the interpreter of a script by itself.
        if let (Meaning::Files(all), true) = (&mut meaning, self.follows_exec) {
            let program = fs::read_link(format!("/proc/{}/exe", self.held.thread));
            all.extend(program.map(|it| (it, Read)));
        }
        meaning
    }
}

/// The calls on files whose effects are all of this kind.
pub(crate) fn numbers(is_wanted: fn(Effect) -> bool) -> impl Iterator<Item = i64> {
    CALLS.iter().filter(move |(_, files)| files.iter().all(|it| is_wanted(it.1))).map(|it| it.0)
}

pub(crate) fn executes(call: &Held) -> bool {
    matches!(call.number, Some(libc::SYS_execve | libc::SYS_execveat))
}

/// What lies past the end of the mapping reads as zeros.
pub(crate) fn read_memory(thread: i32, address: u64, length: usize) -> nix::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    let remote = RemoteIoVec { base: address as usize, len: length };
    process_vm_readv(Pid::from_raw(thread), &mut [IoSliceMut::new(&mut bytes)], &[remote])?;
    Ok(bytes)
}

fn meaning(call: &Held) -> Option<Meaning> {
    let (number, [first, second, ..]) = (call.number?, call.arguments.map(|it| it as i32));
    let aimed_at = |target| (!processes::is_foreign(target)).then(|| Meaning::Files(Vec::new()));
    if let Some((_, index)) = kernel::AIMED.iter().find(|it| it.0 == number) {
        return aimed_at(call.arguments[*index] as i32);
    }
    match number {
        libc::SYS_kill => aimed_at(first),
        libc::SYS_pidfd_send_signal => aimed_at(processes::of_descriptor(call.thread, first)?),
        // Datagrams go to any address with no call that is held.
        libc::SYS_socket => match (first, second & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)) {
            (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_SEQPACKET) => aimed_at(0),
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM) => Some(Meaning::Socket),
            _ => None,
        },
        libc::SYS_io_uring_setup if rings::can_be_followed(call.thread, call.arguments[1]) => {
            Some(Meaning::Ring)
        }
        libc::SYS_io_uring_enter if rings::only_waits(call.thread) => Some(Meaning::Ring),
        libc::SYS_bind => address(call).map(Meaning::Bind),
        libc::SYS_connect => Some(match address(call)? {
            // So glibc looks for the daemon that caches names.
            Address::File(path) if !path.exists() => Meaning::Files(vec![(path, Probe)]),
            address => Meaning::Connect(address),
        }),
        libc::SYS_renameat2 if call.arguments[4] as u32 & libc::RENAME_EXCHANGE != 0 => None,
        _ => effects(call, CALLS.iter().find(|it| it.0 == number)?.1).map(Meaning::Files),
    }
}

fn effects(call: &Held, files: &[(Name, Effect)]) -> Option<Vec<(PathBuf, Effect)>> {
    let mut effects = Vec::new();
    for &(name, effect) in files {
        let effect = match effect {
            Open(index) => of_flags(OFlag::from_bits_retain(flags(call, index)?)),
            effect => effect,
        };
        match path(call, name) {
            Ok(path) => effects.extend(path.map(|it| (it, effect))),
            // The call itself is about to fail.
            Err(Errno::EFAULT | Errno::ESRCH) => {}
            Err(_) => return None,
        }
    }
    Some(effects)
}

/// `openat2` has them at the start of a structure.
fn flags(call: &Held, index: usize) -> Option<i32> {
    if call.number != Some(libc::SYS_openat2) {
        return Some(call.arguments[index] as i32);
    }
    let how = read_memory(call.thread, call.arguments[index], size_of::<i32>()).ok()?;
    Some(i32::from_le_bytes(*how.first_chunk()?))
}

fn of_flags(flags: OFlag) -> Effect {
    match flags & OFlag::O_ACCMODE {
        _ if flags.intersects(OFlag::O_PATH | OFlag::O_DIRECTORY) => Probe,
        _ if flags.contains(OFlag::O_CREAT | OFlag::O_EXCL) => Create,
        _ if flags.contains(OFlag::O_TRUNC) => Replace,
        OFlag::O_WRONLY => Append,
        OFlag::O_RDONLY if !flags.contains(OFlag::O_CREAT) => Read,
        _ => Update,
    }
}

fn address(call: &Held) -> Option<Address> {
    let length = (call.arguments[2] as u32 as usize).min(size_of::<libc::sockaddr_storage>());
    let bytes = read_memory(call.thread, call.arguments[1], length).ok()?;
    let (family, rest) = bytes.split_first_chunk()?;
    let internet = |host: IpAddr| {
        Some(Address::Internet(SocketAddr::new(host, u16::from_be_bytes(*rest.first_chunk()?))))
    };
    match i32::from(u16::from_le_bytes(*family)) {
        libc::AF_INET => internet((*rest.get(2..)?.first_chunk::<4>()?).into()),
        libc::AF_INET6 => internet((*rest.get(6..)?.first_chunk::<16>()?).into()),
        libc::AF_UNIX if rest.first().is_none_or(|&it| it == 0) => {
            Some(Address::Abstract(rest.to_vec()))
        }
        libc::AF_UNIX => whole(call, libc::AT_FDCWD, rest.to_vec()).ok()?.map(Address::File),
        _ => None,
    }
}

/// `None` for a call on something that is no file, such as a pipe.
fn path(call: &Held, name: Name) -> nix::Result<Option<PathBuf>> {
    let (folder, address) = match name {
        Descriptor => return opened(call, call.arguments[0] as i32),
        Plain(index) => (libc::AT_FDCWD, call.arguments[index]),
        At(index) if call.arguments[index + 1] == 0 => {
            return opened(call, call.arguments[index] as i32);
        }
        At(index) => (call.arguments[index] as i32, call.arguments[index + 1]),
    };
    let mut bytes = read_memory(call.thread, address, USUAL_PATH)?;
    if !bytes.contains(&0) {
        bytes = read_memory(call.thread, address, libc::PATH_MAX as usize)?;
    }
    whole(call, folder, bytes)
}

/// Makes the path absolute, and the same for us as for the caller. An empty one names `folder`.
fn whole(call: &Held, folder: i32, mut bytes: Vec<u8>) -> nix::Result<Option<PathBuf>> {
    bytes.truncate(bytes.iter().position(|&it| it == 0).unwrap_or(bytes.len()));
    let path = PathBuf::from(OsString::from_vec(bytes));
    if path.is_relative() {
        return Ok(opened(call, folder)?.map(|it| it.join(path).components().collect()));
    }
    let own = OWN_NAMES.iter().find_map(|(name, within)| {
        let rest = path.strip_prefix(name).ok()?;
        Some(PathBuf::from(format!("/proc/{}/{within}", call.thread)).join(rest))
    });
    Ok(Some(own.unwrap_or(path).components().collect()))
}

fn opened(call: &Held, descriptor: i32) -> nix::Result<Option<PathBuf>> {
    let link = match descriptor {
        libc::AT_FDCWD => "cwd".to_owned(),
        _ => format!("fd/{descriptor}"),
    };
    match nix::fcntl::readlink(&*format!("/proc/{}/{link}", call.thread)) {
        Err(Errno::ENOENT) => Ok(None),
        target => Ok(Some(PathBuf::from(target?)).filter(|it| it.is_absolute())),
    }
}
