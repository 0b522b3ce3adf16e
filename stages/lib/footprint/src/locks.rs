//! Locks on paths, as ranges of one file. They work across machines, and end with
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
    pub(crate) const COPY: Range = Range { start: 0, length: 1 };
    pub(crate) const ALL_COPIES: Range = Range { start: 2, length: 1 };

    /// Held while waiting for one of those, so that a stream of sharers cannot starve a lone command.
    fn turnstile(self) -> Range {
        Range { start: self.start + 1, length: 1 }
    }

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
    pub(crate) fn open(folder: &Path) -> io::Result<Locks> {
        File::options().read(true).append(true).create(true).open(folder.join("locks")).map(Locks)
    }

    pub(crate) fn wait(&self, range: Range, hold: Hold) -> io::Result<()> {
        fcntl(&self.0, FcntlArg::F_OFD_SETLKW(&request(range, hold)))?;
        Ok(())
    }

    /// Waits for one of the two whole ranges, in the order of arrival.
    pub(crate) fn queue(&self, range: Range, is_alone: bool) -> io::Result<()> {
        self.wait(range.turnstile(), Hold::Alone)?;
        self.wait(range, if is_alone { Hold::Alone } else { Hold::Shared })?;
        self.wait(range.turnstile(), Hold::Not)
    }

    /// Whether another holds it alone. It takes no lock, since a command reads thousands of files.
    pub(crate) fn is_written(&self, range: Range) -> io::Result<bool> {
        let mut asked = request(range, Hold::Shared);
        fcntl(&self.0, FcntlArg::F_OFD_GETLK(&mut asked))?;
        Ok(asked.l_type != Hold::Not as i16)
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
