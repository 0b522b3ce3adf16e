//! Where the parts of a slot lie, and what the slots of one analysis share.

use std::path::{Path, PathBuf};

/// A file of this name marks a folder of ours, such as a slot, which belongs to no version.
pub const OWN_FOLDER_MARK: &str = ".whybroke";

#[derive(Clone, Default)]
pub struct Places {
    pub slot: PathBuf,
    /// The folder of all slots; or the slot itself, where it stands alone among the user's files.
    pub workspace: PathBuf,
}

impl Places {
    pub fn of_slot(slot: &Path) -> Places {
        let workspace = slot.parent().filter(|it| is_marked(it)).unwrap_or(slot);
        Places { slot: slot.to_owned(), workspace: workspace.to_owned() }
    }

    /// `root` is that of a built tree.
    pub fn of_root(root: &Path) -> Places {
        let above = root.parent().unwrap_or(root);
        Places::of_slot(above.ancestors().find(|it| is_marked(it)).unwrap_or(above))
    }

    /// Stands for the top of the file system. The tree lies below it as deep as the project does.
    pub fn top(&self) -> PathBuf {
        self.slot.join("tree")
    }

    /// What the slot's build has written outside the slot. It is put in place for each turn.
    pub fn products(&self) -> PathBuf {
        self.slot.join("products")
    }

    /// Whether the slot's build has written outside the slot.
    pub fn has_products(&self) -> bool {
        self.products().exists()
    }

    /// A file that says that nothing is to be watched in the slot.
    pub fn plain_mark(&self) -> PathBuf {
        self.slot.join("plain")
    }

    pub fn is_plain(&self) -> bool {
        self.plain_mark().exists()
    }

    /// A link in the workspace that names a file for which the versions must take turns.
    pub fn shared_file(workspace: &Path) -> PathBuf {
        workspace.join("shared-file")
    }

    pub(crate) fn note_shared(&self, path: &Path) {
        // The first one will do.
        let _ = std::os::unix::fs::symlink(path, Places::shared_file(&self.workspace));
    }
}

fn is_marked(folder: &Path) -> bool {
    folder.join(OWN_FOLDER_MARK).exists()
}
