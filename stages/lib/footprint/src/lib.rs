//! Which files a command touches, and how commands keep apart in one built tree.
//!
//! A [`Watch`] sees each system call on a file before it happens. A command has a [`Turn`] in its
//! tree and [`Claims`] on the files there, and its writes are undone when it ends.

mod building;
mod calls;
mod claims;
mod journal;
mod locks;
mod removal;
mod seccomp;
mod testing;
mod touches;
mod watch;

pub use building::CompilerWatch;
pub use claims::{Claims, Turn};
pub use removal::remove_all;
pub use watch::{Purpose, Watch, can_watch};
