//! Which files a command touches, and how commands keep apart in one built tree.
//!
//! A [`Watch`] sees each system call on a file before it happens. A command has a [`Turn`] in its
//! tree and [`Claims`] on the files there, and its writes are undone when it ends.

mod calls;
mod claims;
mod journal;
mod locks;
mod removal;
mod seccomp;
mod watch;

pub use claims::{Claims, Turn};
pub use removal::remove_all;
pub use watch::{Watch, can_watch};
