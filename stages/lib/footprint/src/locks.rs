//! Locks on the paths of a tree, as ranges of one file. They work across machines, and end with
//! their holder.

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use whybroke_schemas::Digest;

/// Each folder has a range of this length, and each of its entries one byte in it.
const ENTRIES: i64 = 1 << 22;

#[derive(Clone, Copy)]
pub(crate) struct Range {
    start: i64,
    length: i64,
}

impl Range {
    pub(crate) const TREE: Range = Range { start: 0, length: 1 };
    /// Held while waiting for the tree, so that a stream of sharers cannot starve a lone command.
    pub(crate) const TURNSTILE: Range = Range { start: 1, length: 1 };

    pub(crate) fn of_listing(folder: &Path) -> Range {
        Range { start: (1 + (hash(folder) >> 24)) * ENTRIES, length: ENTRIES }
    }

    pub(crate) fn of_file(path: &Path) -> Range {
        let folder = Range::of_listing(path.parent().unwrap_or(path));
        Range { start: folder.start + hash(path) % ENTRIES, length: 1 }
    }
}

fn hash(path: &Path) -> i64 {
    i64::from_le_bytes(Digest::of(path.as_os_str().as_bytes()).0.as_chunks().0[0]) & i64::MAX
}

#[derive(Clone, Copy)]
pub(crate) enum Hold {
    Shared = libc::F_RDLCK as isize,
    Alone = libc::F_WRLCK as isize,
    Not = libc::F_UNLCK as isize,
}

pub(crate) struct Locks(File);

impl Locks {
    pub(crate) fn open(root: &Path) -> io::Result<Locks> {
        let mut options = File::options();
        options.read(true).append(true).create(true).open(root.with_file_name("locks")).map(Locks)
    }

    pub(crate) fn wait(&self, range: Range, hold: Hold) -> io::Result<()> {
        fcntl(&self.0, FcntlArg::F_OFD_SETLKW(&request(range, hold)))?;
        Ok(())
    }

    /// `false` if another holds it.
    pub(crate) fn take(&self, range: Range, hold: Hold) -> io::Result<bool> {
        match fcntl(&self.0, FcntlArg::F_OFD_SETLK(&request(range, hold))) {
            Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
            taken => Ok(taken.map(|_| true)?),
        }
    }
}

fn request(Range { start, length }: Range, hold: Hold) -> libc::flock {
    libc::flock {
        l_type: hold as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: start,
        l_len: length,
        l_pid: 0,
    }
}
