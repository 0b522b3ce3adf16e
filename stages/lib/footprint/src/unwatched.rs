//! Lets the shim look at files without a round trip to the watch, which would ignore it anyway.
//!
//! The kernel does not look at the folder's descriptor if the path is absolute. These calls give a
//! number there that is no descriptor, and the filter of a build lets that pass.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::Duration;

use nix::fcntl::{AtFlags, OFlag, openat};
use nix::libc;
use nix::sys::stat::{FileStat, Mode, fstatat};

use crate::seccomp::{Exception, NO_FOLDER};

pub(crate) fn exceptions() -> [Exception; 2] {
    let value = NO_FOLDER.as_raw_fd();
    [libc::SYS_openat, libc::SYS_newfstatat].map(|number| Exception {
        number,
        argument: 0,
        value,
        is_held: false,
    })
}

/// `path` is absolute.
pub fn read(path: &Path) -> Option<Vec<u8>> {
    let mut file = File::from(openat(NO_FOLDER, path, OFlag::O_CLOEXEC, Mode::empty()).ok()?);
    let mut content = Vec::new();
    file.read_to_end(&mut content).ok().map(|_| content)
}

/// What is known of a file.
pub struct Status(FileStat);

impl Status {
    /// `path` is absolute.
    pub fn of(path: &Path, follows_link: bool) -> Option<Status> {
        let flags = if follows_link { AtFlags::empty() } else { AtFlags::AT_SYMLINK_NOFOLLOW };
        fstatat(NO_FOLDER, path, flags).ok().map(Status)
    }

    pub fn is_folder(&self) -> bool {
        self.0.st_mode & libc::S_IFMT == libc::S_IFDIR
    }

    pub fn is_link(&self) -> bool {
        self.0.st_mode & libc::S_IFMT == libc::S_IFLNK
    }

    /// When it last changed in any way, since the epoch.
    pub fn change_time(&self) -> Duration {
        Duration::new(self.0.st_ctime as u64, self.0.st_ctime_nsec as u32)
    }

    /// Stays the same while the file does.
    pub fn stamp(&self) -> (i64, u64, Duration) {
        (self.0.st_size, self.0.st_ino, self.change_time())
    }
}
