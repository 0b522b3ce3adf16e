//! Keeps what a command wrote under the state of all that it read, as ccache does. What it read is
//! known from watching it, and includes the files that it looked for in vain.
//!
//! Slots share the entries that [`portability`] allows.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use whybroke_cache::Cache;
use whybroke_footprint::Places;
use whybroke_footprint::unwatched::Status;
use whybroke_schemas::footprint::{Access, Touch};
use whybroke_schemas::{Bytes, Digest};

use crate::portability;

/// An input that stands for the whole environment, which a script may read any part of.
const ENVIRONMENT: &str = "/proc/self/environ";
/// How many different sets of inputs are remembered for one command.
const INPUT_SETS: usize = 8;
/// An entry is held in memory.
const SIZE_LIMIT: u64 = 256 << 20;

pub(crate) struct Memo<'m> {
    pub cache: &'m Cache,
    pub slot: &'m Path,
    /// Covers the command, less the slot's path.
    pub command: Digest,
    /// Whether the outputs may hold the slot's path in a packed form.
    pub is_opaque: bool,
    /// Other slots whose own entries will do, although they hold their paths.
    pub lenders: &'m [PathBuf],
    /// Under this name [`latest`] finds what was last recalled or kept in this slot.
    pub name: Option<Digest>,
}

/// All that a command has left behind.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Effect {
    /// By their paths in the tree, oldest first.
    files: Vec<(Bytes, Product)>,
    pub stdout: Bytes,
    pub stderr: Bytes,
    pub time: Duration,
}

#[derive(Clone, Serialize, Deserialize)]
enum Product {
    Folder,
    Link(Bytes),
    File { mode: u32, content: Bytes },
}

impl Effect {
    pub(crate) fn new(stdout: Bytes, stderr: Bytes, time: Duration) -> Effect {
        Effect { files: Vec::new(), stdout, stderr, time }
    }

    /// Takes in these files of the tree, and passes over those that are gone. `None` if they cannot be kept.
    pub(crate) fn with_files<'p>(
        mut self,
        root: &Path,
        paths: impl Iterator<Item = &'p Path>,
    ) -> Option<Effect> {
        let mut found = Vec::from_iter(
            paths.filter_map(|it| Some((it, root.join(it).symlink_metadata().ok()?))),
        );
        found.sort_by_key(|(path, file)| (!file.is_dir(), file.modified().ok(), *path));
        (found.iter().map(|it| it.1.len()).sum::<u64>() <= SIZE_LIMIT).then_some(())?;
        for (path, file) in found {
            let product = match file.file_type() {
                kind if kind.is_dir() => Product::Folder,
                kind if kind.is_file() => Product::File {
                    mode: file.mode(),
                    content: Bytes(fs::read(root.join(path)).ok()?),
                },
                _ => Product::Link(Bytes(
                    root.join(path).read_link().ok()?.as_os_str().as_bytes().to_vec(),
                )),
            };
            self.files.push((Bytes(path.as_os_str().as_bytes().to_vec()), product));
        }
        Some(self)
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|it| OsStr::from_bytes(&it.0).as_ref())
    }

    /// The names of the files too.
    pub(crate) fn texts(&mut self) -> impl Iterator<Item = &mut Vec<u8>> {
        let files = self.files.iter_mut().flat_map(|(path, product)| match product {
            Product::Folder => vec![path],
            Product::Link(content) | Product::File { content, .. } => vec![path, content],
        });
        files.chain([&mut self.stdout, &mut self.stderr]).map(|it| &mut it.0)
    }

    pub(crate) fn retain(&mut self, is_wanted: impl Fn(&Path) -> bool) {
        self.files.retain(|(path, _)| is_wanted(OsStr::from_bytes(path).as_ref()));
    }

    /// Of the files alone.
    pub(crate) fn contents(&mut self) -> impl Iterator<Item = &mut Vec<u8>> {
        self.files.iter_mut().filter_map(|(_, product)| match product {
            Product::File { content, .. } => Some(&mut content.0),
            _ => None,
        })
    }

    pub(crate) fn restore(&self, root: &Path) -> Result<()> {
        for (path, product) in &self.files {
            let place = root.join(OsStr::from_bytes(path));
            match product {
                Product::Folder => fs::create_dir_all(place)?,
                Product::Link(target) => symlink(OsStr::from_bytes(target), place)?,
                Product::File { mode, content } => {
                    whybroke_sources::remove(&place)?;
                    fs::write(&place, &content.0)?;
                    fs::set_permissions(&place, fs::Permissions::from_mode(*mode))?;
                }
            }
        }
        Ok(())
    }
}

impl Memo<'_> {
    /// Also returns the inputs. `state` gives the state of a path in the tree.
    pub(crate) fn recall(&self, state: impl Fn(&Touch) -> Digest) -> Option<(Vec<Touch>, Effect)> {
        let mut known = HashMap::new();
        self.input_sets().into_iter().find_map(|inputs| {
            let mut of =
                |it: &Touch| *known.entry(it.clone()).or_insert_with(|| self.state_of(it, &state));
            let states = Vec::from_iter(inputs.iter().map(&mut of));
            let owners = [None, Some(self.slot)]
                .into_iter()
                .chain(self.lenders.iter().map(|it| Some(it.as_path())));
            let mut keys = owners.map(|owner| self.key(&inputs, &states, owner));
            let (key, effect) =
                keys.find_map(|it| Some((it, fetch(self.cache, it, self.slot)?)))?;
            self.note_latest(key);
            Some((inputs, effect))
        })
    }

    fn note_latest(&self, entry: Digest) {
        if let Some(key) = self.name.map(|it| latest_key(self.cache, self.slot, it))
            && self.cache.get(key) != Some(entry)
        {
            self.cache.put(key, entry);
        }
    }

    pub(crate) fn keep(
        &self,
        inputs: Vec<Touch>,
        state: impl Fn(&Touch) -> Digest,
        mut effect: Effect,
    ) {
        let secrets = whybroke_secrets::current();
        if effect.texts().any(|it| secrets.are_in(it)) {
            return;
        }
        let is_portable =
            !self.is_opaque && effect.texts().all(|it| portability::is_portable(it, self.slot));
        let states = Vec::from_iter(inputs.iter().map(|it| self.state_of(it, &state)));
        let key = self.key(&inputs, &states, (!is_portable).then_some(self.slot));
        self.cache.put(key, (self.slot.to_owned(), effect));
        self.note_latest(key);
        if !is_portable {
            self.note_owner();
        }
        let mut sets = self.input_sets();
        if !sets.contains(&inputs) {
            sets.insert(0, inputs);
            sets.truncate(INPUT_SETS);
            self.cache.put(self.cache.key(&("inputs", self.command)), sets);
        }
    }

    /// The slots of this workspace for which the command has written something that holds their path.
    pub(crate) fn owners(&self) -> Vec<PathBuf> {
        self.cache.get(self.owners_key()).unwrap_or_default()
    }

    fn note_owner(&self) {
        let mut owners = self.owners();
        if !owners.iter().any(|it| it == self.slot) {
            owners.push(self.slot.to_owned());
            self.cache.put(self.owners_key(), owners);
        }
    }

    fn owners_key(&self) -> Digest {
        self.cache.key(&("owners", self.command, Places::of_slot(self.slot).workspace.as_os_str()))
    }

    fn input_sets(&self) -> Vec<Vec<Touch>> {
        self.cache.get(self.cache.key(&("inputs", self.command))).unwrap_or_default()
    }

    /// An entry that serves only one slot has that for its `owner`.
    fn key(&self, inputs: &[Touch], states: &[Digest], owner: Option<&Path>) -> Digest {
        let (length, owner) = (self.slot.as_os_str().len(), owner.map(Path::as_os_str));
        self.cache.key(&(self.command, inputs, states, length, owner))
    }

    /// Outside the tree a file is known by its size and times, which spares hashing the compiler.
    fn state_of(&self, touch: &Touch, inside: impl Fn(&Touch) -> Digest) -> Digest {
        if !touch.is_outside() {
            return inside(touch);
        } else if let Some(state) = whybroke_cache::library_state(touch) {
            return state;
        } else if touch.path() == Path::new(ENVIRONMENT) {
            // Make's own variables name its jobserver, and change with each run.
            let variables = whybroke_process::user_variables().iter().flat_map(|it| [it.0, it.1]);
            return Digest::of_parts(
                variables.map(|it| portability::without_slot(it.as_bytes(), self.slot)),
            );
        }
        let stamp = Status::of(touch.path(), false)
            .map(|it| (!it.is_folder() || touch.access == Access::List).then(|| it.stamp()));
        Digest::of_value(&stamp)
    }
}

/// What the command of this name has last left in the `lender` slot, whatever it was made from.
pub(crate) fn latest(cache: &Cache, name: Digest, lender: &Path, slot: &Path) -> Option<Effect> {
    fetch(cache, cache.get(latest_key(cache, lender, name))?, slot)
}

fn latest_key(cache: &Cache, slot: &Path, name: Digest) -> Digest {
    cache.key(&("latest", slot.as_os_str(), name))
}

/// An entry, with its texts as they would be in this slot.
fn fetch(cache: &Cache, key: Digest, slot: &Path) -> Option<Effect> {
    let (origin, mut effect): (PathBuf, Effect) = cache.get(key)?;
    for text in effect.texts().filter(|it| portability::is_text(it)) {
        *text = portability::moved(text, &origin, slot);
    }
    Some(effect)
}

/// What a footprint depends on. Of a file that is missing, only the first missing folder is kept,
/// since a compiler looks for hundreds of headers in a few such folders.
pub(crate) fn inputs<'t>(root: &Path, touches: &'t [Touch]) -> Vec<Touch> {
    let mut exists = HashMap::new();
    let mut input = |touch: &'t Touch| {
        let above = touch.path().ancestors().skip(1);
        let missing = above.take_while(|&it| {
            !*exists
                .entry(it.as_os_str())
                .or_insert_with(|| Status::of(&root.join(it), true).is_some())
        });
        missing.last().map_or(touch.clone(), |it| Touch::new(it, Access::Probe))
    };
    // An assembler asks whether its output exists, which changes nothing.
    let written =
        Vec::from_iter(touches.iter().filter(|it| it.access == Access::Write).map(Touch::path));
    let read =
        touches.iter().filter(|it| it.access == Access::Read || !written.contains(&it.path()));
    whybroke_cache::by_library(Vec::from_iter(BTreeSet::from_iter(read.map(&mut input))))
}

/// Whether some input was written after `start`, so that the command may have read another content.
pub(crate) fn has_raced(root: &Path, inputs: &[Touch], start: SystemTime) -> bool {
    let files = inputs.iter().filter_map(|it| Status::of(&root.join(it.path()), true));
    files.filter(|it| !it.is_folder()).any(|it| SystemTime::UNIX_EPOCH + it.change_time() > start)
}

pub(crate) fn environment() -> Touch {
    Touch::new(ENVIRONMENT.as_ref(), Access::Read)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_slot_gets_a_text_with_its_own_path_and_no_object_that_holds_the_first() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::for_program(folder.path(), Digest::default());
        let memo = |slot: &'static str| Memo {
            cache: &cache,
            slot: slot.as_ref(),
            command: Digest::default(),
            is_opaque: false,
            lenders: &[],
            name: None,
        };
        let (good, bad) = (memo("/cache/0123456789ab/good"), memo("/cache/0123456789ab/bad_"));
        let keep = |content: u8, text: &str| {
            let effect = Effect { stdout: Bytes(text.into()), ..Effect::default() };
            good.keep(
                vec![Touch::new("a.c".as_ref(), Access::Read)],
                |_| Digest([content; 32]),
                effect,
            );
        };
        let recall = |memo: &Memo, content| {
            memo.recall(|_| Digest([content; 32]))
                .map(|it| String::from_utf8(it.1.stdout.0).unwrap())
        };
        keep(1, "at /cache/0123456789ab/good/tree");
        keep(2, "\x7fELF\0/cache/0123456789ab/good/tree");
        assert_eq!(recall(&bad, 1).unwrap(), "at /cache/0123456789ab/bad_/tree");
        assert!(
            recall(&bad, 2).is_none() && recall(&good, 2).is_some() && recall(&good, 3).is_none()
        );
    }
}
