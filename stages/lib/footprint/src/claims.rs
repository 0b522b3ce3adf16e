//! Lets commands run side by side for as long as none writes what another touches.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;
use whybroke_schemas::footprint::{Access, Room};

use crate::journal::{self, Entry, Journal};
use crate::locks::{Hold, Locks, Range};
use crate::sharing::SharedWrites;
use crate::{Places, remove_all};

/// The files that one command has touched. Dropping them undoes the writes that were journalled:
/// a test's in its slot, and a build's outside it.
pub(crate) struct Claims {
    places: Places,
    is_of_build: bool,
    /// The locks of the slot, and those of all slots.
    inner: Locks,
    outer: Locks,
    written: HashSet<PathBuf>,
    listed: HashSet<PathBuf>,
    journal: Option<Journal>,
    pub shared: SharedWrites,
    /// The room that the command needs, once it has met another.
    pub clash: Option<Room>,
}

impl Claims {
    pub(crate) fn of_test(places: &Places) -> io::Result<Claims> {
        let (inner, outer) = (Locks::open(&places.slot)?, Locks::open(&places.workspace)?);
        let (is_of_build, written, listed, journal, shared, clash) = Default::default();
        let places = places.clone();
        Ok(Claims { places, is_of_build, inner, outer, written, listed, journal, shared, clash })
    }

    /// A build has its slot to itself.
    pub(crate) fn of_build(places: &Places) -> io::Result<Claims> {
        let mut claims = Claims::of_test(places)?;
        claims.is_of_build = true;
        Ok(claims)
    }

    /// `path` is absolute, and leads through no link.
    pub(crate) fn claim(&mut self, path: &Path, access: Access) -> io::Result<()> {
        if path.ancestors().any(|it| self.written.contains(it)) {
            return Ok(());
        }
        if !path.starts_with(&self.places.slot) {
            if !self.claim_outside(path, access)? {
                self.clash_outside(path);
            }
        } else if !self.is_of_build && !self.claim_inside(path, access)? {
            self.clash = self.clash.max(Some(Room::Copy));
        }
        Ok(())
    }

    /// For a port, or another name of which the machine has only one.
    pub(crate) fn claim_name(&mut self, name: &Path) -> io::Result<()> {
        if !self.outer.take(Range::of_file(name), Hold::Alone)? {
            self.clash_outside(name);
        }
        Ok(())
    }

    fn clash_outside(&mut self, path: &Path) {
        self.clash = Some(Room::AllCopies);
        self.places.note_shared(path);
    }

    /// `false` if the touch would disturb another command, or see what that has written.
    fn claim_inside(&mut self, path: &Path, access: Access) -> io::Result<bool> {
        match access {
            Access::Probe | Access::Read => self.inner.take(Range::of_file(path), Hold::Shared),
            Access::List if !self.listed.insert(path.to_owned()) => Ok(true),
            // A shared lock on the range would replace our own on the files in it.
            Access::List => {
                let has_written = self.written.iter().any(|it| it.parent() == Some(path));
                let hold = if has_written { Hold::Alone } else { Hold::Shared };
                self.inner.take(Range::of_listing(path), hold)
            }
            Access::Write => {
                for range in [Range::of_file(path), Range::of_listing(path)] {
                    if !self.inner.take(range, Hold::Alone)? {
                        return Ok(false);
                    }
                }
                self.save(path).map(|()| true)
            }
        }
    }

    /// What a test writes there stays, as it does by hand.
    fn claim_outside(&mut self, path: &Path, access: Access) -> io::Result<bool> {
        if access != Access::Write {
            return Ok(!self.outer.is_written(Range::of_file(path))?);
        }
        let is_free = self.outer.take(Range::of_file(path), Hold::Alone)?;
        match is_free && self.is_of_build {
            true => self.save(path)?,
            false => _ = self.written.insert(path.to_owned()),
        }
        Ok(is_free)
    }

    fn save(&mut self, path: &Path) -> io::Result<()> {
        let journal = match &mut self.journal {
            Some(journal) => journal,
            none => none.insert(Journal::begin(&self.places.slot, &self.inner)?),
        };
        self.written.insert(path.to_owned());
        journal.save(path)
    }

    /// Puts in place what the slot's build has written outside it, for as long as the claims last.
    pub(crate) fn install_products(&mut self) -> io::Result<()> {
        for product in journal::entries(&self.places.products()) {
            self.places.note_shared(&product.path);
            self.claim_name(&product.path)?;
            if self.clash.is_none() {
                self.save(&product.path)?;
                product.put_back()?;
            }
        }
        Ok(())
    }

    /// Leaves the files outside the slot to the watch of the command that has this turn.
    pub(crate) fn release(&mut self) -> io::Result<()> {
        Locks::open(&self.places.workspace).map(|it| self.outer = it)
    }

    /// Takes into the slot what the build has left outside it. Returns whether there is any.
    pub(crate) fn keep_products(&mut self) -> io::Result<bool> {
        self.shared.append_to(&self.places)?;
        let written = self.journal.iter().flat_map(|it| journal::entries(it.folder()));
        let mut products = Vec::from_iter(written.filter(is_product).map(|it| it.path));
        // A folder that was removed and made again comes before the files in it.
        products.sort();
        remove_all(&self.places.products())?;
        if products.is_empty() {
            return Ok(false);
        }
        let mut kept = Journal::create(&self.places.products())?;
        products.iter().try_for_each(|it| kept.save(it)).map(|()| true)
    }
}

/// Most files that a build writes outside are temporary, and gone by its end.
fn is_product(entry: &Entry) -> bool {
    let mut found = WalkDir::new(&entry.path).follow_root_links(false).into_iter().flatten();
    entry.has_copy() || found.any(|it| !it.file_type().is_dir())
}

impl Drop for Claims {
    fn drop(&mut self) {
        // What is left is undone, or reported, by the next turn.
        let _ = self.journal.as_ref().map(|it| journal::undo(it.folder()));
    }
}
