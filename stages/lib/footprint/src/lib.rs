//! What a command touches, and how commands keep apart.
//!
//! A [`Watch`] sees each system call that could reach beyond the command, before it happens. A command
//! has a [`Turn`] in its copy of the project and claims the files that it touches, and its writes
//! there are undone when it ends. [`confine`] refuses the same calls where a watch would note them.

mod building;
mod calls;
mod claims;
mod confining;
mod journal;
mod kernel;
mod locks;
mod places;
mod processes;
mod removal;
mod resolver;
mod rings;
mod seccomp;
mod sharing;
mod snapshot;
mod testing;
mod touches;
mod turn;
pub mod unwatched;
mod watch;

pub use building::CompilerWatch;
pub use confining::{HARMLESS_DEVICES, confine};
pub use journal::copy_all;
pub use places::{OWN_FOLDER_MARK, Places};
pub use removal::remove_all;
pub use sharing::SharedWrites;
pub use snapshot::Snapshot;
pub use turn::Turn;
pub use watch::{Purpose, Watch, can_watch};
