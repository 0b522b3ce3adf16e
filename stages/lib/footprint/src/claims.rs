//! Lets commands share a tree for as long as none writes what another touches.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use whybroke_schemas::footprint::{Access, Touch};

use crate::journal::{self, Journal};
use crate::locks::{Hold, Locks, Range};

/// The right to run in a tree, beside others or alone.
pub struct Turn {
    /// Dropped first, so that the writes are undone before the next command starts.
    _claims: Option<Claims>,
    _locks: Locks,
}

impl Turn {
    pub fn take(root: &Path, is_alone: bool) -> Result<Turn> {
        let take = || {
            let locks = Locks::open(root)?;
            locks.wait(Range::TURNSTILE, Hold::Alone)?;
            locks.wait(Range::TREE, if is_alone { Hold::Alone } else { Hold::Shared })?;
            journal::recover(root)?;
            locks.wait(Range::TURNSTILE, Hold::Not)?;
            io::Result::Ok(Turn { _claims: None, _locks: locks })
        };
        take().with_context(|| format!("cannot lock {}", root.display()))
    }

    /// For a command that is not watched, and will touch what it did before.
    pub fn repeating(root: &Path, is_alone: bool, touches: &[&Touch]) -> Result<Turn> {
        let (turn, mut claims) = (Turn::take(root, is_alone)?, Claims::new(root)?);
        for touch in touches {
            if !claims.claim(touch)? && !is_alone {
                drop((claims, turn));
                return Turn::repeating(root, true, touches);
            }
        }
        Ok(Turn { _claims: Some(claims), ..turn })
    }
}

/// The files of a tree that one command has touched. Dropping them undoes its writes.
pub struct Claims {
    root: PathBuf,
    locks: Locks,
    written: HashSet<PathBuf>,
    listed: HashSet<PathBuf>,
    journal: Option<Journal>,
}

impl Claims {
    pub(crate) fn new(root: &Path) -> io::Result<Claims> {
        let (written, listed, journal) = Default::default();
        Ok(Claims { root: root.to_owned(), locks: Locks::open(root)?, written, listed, journal })
    }

    /// `false` if the touch would disturb another command, or see what that has written.
    pub(crate) fn claim(&mut self, touch: &Touch) -> io::Result<bool> {
        let path = touch.path();
        if path.ancestors().any(|it| self.written.contains(it)) {
            return Ok(true);
        }
        match touch.access {
            Access::Probe | Access::Read => self.locks.take(Range::of_file(path), Hold::Shared),
            Access::List if !self.listed.insert(path.to_owned()) => Ok(true),
            // A shared lock on the range would replace our own on the files in it.
            Access::List => {
                let has_written = self.written.iter().any(|it| it.parent() == Some(path));
                self.locks.take(
                    Range::of_listing(path),
                    if has_written { Hold::Alone } else { Hold::Shared },
                )
            }
            Access::Write => {
                let ranges = [Range::of_file(path), Range::of_listing(path)];
                for range in ranges {
                    if !self.locks.take(range, Hold::Alone)? {
                        return Ok(false);
                    }
                }
                let journal = match &mut self.journal {
                    Some(journal) => journal,
                    none => none.insert(Journal::begin(&self.root, &self.locks)?),
                };
                journal.save(path)?;
                Ok(self.written.insert(path.to_owned()))
            }
        }
    }
}

impl Drop for Claims {
    fn drop(&mut self) {
        // What is left is undone, or reported, by the next turn.
        let _ = self.journal.as_ref().map(Journal::undo);
    }
}
