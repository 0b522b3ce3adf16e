//! Lets versions take turns where no watch can tell what their builds write outside their slots.
//!
//! A build that installs its program, say, replaces the other version's. By hand, one tests only
//! what one has built last. So a slot is then built again whenever another was built after it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use whybroke_footprint::Places;
use whybroke_schemas::build::Recipe;
use whybroke_schemas::{Artifact, Private};
use whybroke_sources::{Tree, remove};

use crate::listing::Listing;
use crate::{Order, Slot, Start, copy};

/// In a slot: its sources and their recipe, which for a variant are nowhere else.
pub(crate) const FOLDER: &str = "order";
/// In the workspace: a file that is there while turns are taken, and a link to the latest slot.
const IN_TURN: &str = "in-turn";
const LAST_BUILT: &str = "last-built";

#[derive(Serialize, Deserialize)]
struct Kept(Recipe);

impl Private for Kept {}

/// For all slots of the workspace. Only one command at a time may then run in it.
pub fn take_turns(workspace: &Path, is_wanted: bool) -> Result<()> {
    remove(&workspace.join(LAST_BUILT))?;
    if is_wanted {
        Ok(fs::write(workspace.join(IN_TURN), "")?)
    } else {
        remove(&workspace.join(IN_TURN))
    }
}

/// The slot of the latest build that had no watch.
pub fn last_built(workspace: &Path) -> Option<PathBuf> {
    workspace.join(LAST_BUILT).read_link().ok()
}

pub(crate) fn note_build(slot: &Path) -> Result<()> {
    let link = Places::of_slot(slot).workspace.join(LAST_BUILT);
    remove(&link)?;
    Ok(std::os::unix::fs::symlink(slot, link)?)
}

pub(crate) fn remember(places: &Places, order: &Order) -> Result<()> {
    let (folder, tree) = (places.slot.join(FOLDER), order.tree);
    if tree.root.starts_with(&folder) {
        return Ok(());
    }
    remove(&folder)?;
    if places.workspace.join(IN_TURN).exists() {
        let (source, now) = (folder.join("source"), std::time::SystemTime::now());
        copy::update(&source, &Listing::default(), &Listing::of(tree), tree, now)?;
        tree.surroundings.copy_to(&source)?;
        Kept(order.recipe.clone()).write(&folder.join("recipe"), &[])?;
    }
    Ok(())
}

/// Call it before a test runs in `root`.
pub fn rebuild_if_displaced(root: &Path) -> Result<()> {
    let Places { slot, workspace } = Places::of_root(root);
    if !workspace.join(IN_TURN).exists() || last_built(&workspace).as_ref() == Some(&slot) {
        return Ok(());
    }
    let folder = slot.join(FOLDER);
    let (tree, Kept(recipe)) =
        (Tree::scan(&folder.join("source"))?, Kept::read(&folder.join("recipe"))?);
    let order = Order {
        tree: &tree,
        recipe: &recipe,
        start: Start::Clean,
        setting: None,
        deadline: None,
        script_limit: None,
        builds_lowered: false,
    };
    let built = Slot::open(&slot, None)?.build(&order)?.result;
    built.map(drop).map_err(|it| anyhow!("`{}` has failed where it worked before", it.command))
}
