//! Versions of a project as folders of files.
//!
//! A [`Version`] is exported to a folder of our own, and a [`Tree`] lists that folder. Nothing here
//! writes to the user's tree or to their git state.

mod attributes;
mod borrowing;
mod export;
mod facts;
mod folder;
mod git;
mod glob;
mod log;
mod surroundings;
mod tree;
mod version;
mod working;

pub use folder::{
    copy_files, copy_folder_mode, is_foreign, make_way, mark_unedited, remove, stamp,
};
pub use git::{Repository, apply};
pub use glob::matching_files;
pub use log::Bump;
pub use surroundings::Surroundings;
pub use tree::{File, TEST_FILES, Tree, test_files};
pub use version::Version;
pub use whybroke_footprint::OWN_FOLDER_MARK;
