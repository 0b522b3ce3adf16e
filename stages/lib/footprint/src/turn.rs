//! The right to run a command in a built tree, beside other commands or alone.

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use whybroke_schemas::footprint::{Room, Touch};

use crate::claims::Claims;
use crate::locks::{Locks, Range};
use crate::{Places, Snapshot, journal};

/// Its parts are dropped in order, so that writes are undone before the next command starts.
pub struct Turn {
    _restorer: Option<Restorer>,
    claims: Option<Claims>,
    _locks: Vec<Locks>,
}

struct Restorer(Snapshot);

impl Drop for Restorer {
    fn drop(&mut self) {
        // What is left is undone, or reported, by the next such turn.
        let _ = self.0.restore();
    }
}

impl Turn {
    /// For a test under the watch, which undoes its writes.
    pub fn take(root: &Path, room: Room) -> Result<Turn> {
        let places = Places::of_root(root);
        if places.has_products() {
            Turn::with_products(&places)
        } else {
            Turn::in_slot(&places, room)
        }
    }

    /// Has in place what the slot's build wrote outside it, as every version's build does.
    pub fn with_products(places: &Places) -> Result<Turn> {
        let mut turn = Turn::in_slot(places, Room::AllCopies)?;
        let claims = turn.claims.insert(Claims::of_test(places)?);
        claims.install_products().context("cannot put the build's own files in place")?;
        claims.release()?;
        Ok(turn)
    }

    /// For a test that nothing watches. It runs alone, and the tree is then put back as it was built.
    pub fn unwatched(root: &Path) -> Result<Turn> {
        let turn = Turn::take(root, Room::AllCopies)?;
        let snapshot = Snapshot::of(&Places::of_root(root));
        snapshot.keep_contents().with_context(|| format!("cannot copy {}", root.display()))?;
        Ok(Turn { _restorer: Some(Restorer(snapshot)), ..turn })
    }

    /// For a test that is not watched, and will touch what it did before. No touches say nothing.
    pub fn repeating(root: &Path, room: Room, touches: &[&Touch]) -> Result<Turn> {
        let places = Places::of_root(root);
        if touches.is_empty() || places.has_products() {
            return Turn::unwatched(root);
        }
        let (turn, mut claims) = (Turn::take(root, room)?, Claims::of_test(&places)?);
        for touch in touches {
            claims.claim(&plain(root, touch.path()), touch.access)?;
        }
        match claims.clash.filter(|&it| it > room) {
            Some(needed) => {
                drop((claims, turn));
                Turn::repeating(root, needed, touches)
            }
            None => Ok(Turn { claims: Some(claims), ..turn }),
        }
    }

    /// For a build, or to copy a tree while no test writes in it.
    pub fn in_slot(places: &Places, room: Room) -> Result<Turn> {
        let mut turn = Turn::beside(places, room)?;
        let mut enter = || {
            let locks = Locks::open(&places.slot)?;
            locks.queue(Range::COPY, room != Room::Shared)?;
            turn._locks.insert(0, locks);
            journal::recover(&places.slot)
        };
        enter().with_context(|| format!("cannot lock {}", places.slot.display()))?;
        Ok(turn)
    }

    /// For a command in a scratch copy, which only minds the commands that need all room.
    pub fn beside(places: &Places, room: Room) -> Result<Turn> {
        let enter = || {
            let locks = Locks::open(&places.workspace)?;
            locks.queue(Range::ALL_COPIES, room == Room::AllCopies)?;
            io::Result::Ok(Turn { _restorer: None, claims: None, _locks: vec![locks] })
        };
        enter().with_context(|| format!("cannot lock {}", places.workspace.display()))
    }
}

/// The absolute path of a touch, which may start with `..`.
fn plain(root: &Path, path: &Path) -> std::path::PathBuf {
    path.iter().fold(root.to_owned(), |mut whole, name| {
        match name == ".." {
            true => _ = whole.pop(),
            false => whole.push(name),
        }
        whole
    })
}
