//! Gathers what system calls do to files into a footprint.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::footprint::{Access, Footprint, Touch};

use crate::calls::Effect;
use crate::claims::Claims;

/// These tell of the machine and the moment, and no result can rest on them.
const PSEUDO_FILES: &[&str] = &["/proc", "/sys", "/dev"];

#[derive(Default)]
pub(crate) struct Touches {
    root: PathBuf,
    claims: Option<Claims>,
    /// Paths are kept as plain strings, which compare many times faster.
    touches: FxHashSet<(OsString, Access)>,
    /// What each folder's path resolves to, until the command next writes.
    folders: FxHashMap<OsString, PathBuf>,
    /// Whether each file that was written had been there.
    written: HashMap<PathBuf, bool>,
    /// The files whose whole content the command has made, and so does not depend on.
    made: FxHashSet<OsString>,
    pub has_gaps: bool,
    pub has_clashed: bool,
}

impl Touches {
    pub(crate) fn new(root: &Path, claims: Option<Claims>) -> Touches {
        Touches { root: root.to_owned(), claims, ..Touches::default() }
    }

    pub(crate) fn note(&mut self, path: PathBuf, effect: Effect) {
        if is_pseudo(&path) {
            return;
        }
        let access = match effect {
            Effect::Probe => Access::Probe,
            Effect::List => Access::List,
            Effect::Read | Effect::Execute => Access::Read,
            _ => return self.note_write(&path, effect),
        };
        if !self.touches.contains(&(path.clone().into(), access)) {
            // A file that is reached through a link changes when either end does.
            let real = self.real(&path);
            if !real.ancestors().any(|it| self.made.contains(it.as_os_str())) {
                self.touch(path, access);
                self.touch(real, access);
            }
        }
    }

    /// As [`resolve`]. A compiler looks for hundreds of files in a few folders.
    fn real(&mut self, path: &Path) -> PathBuf {
        let Some((folder, name)) =
            path.parent().zip(path.file_name()).filter(|_| !path.is_symlink())
        else {
            return resolve(path, true);
        };
        self.folders.entry(folder.into()).or_insert_with(|| resolve(folder, true)).join(name)
    }

    fn note_write(&mut self, path: &Path, effect: Effect) {
        self.folders.clear();
        let real = resolve(path, !matches!(effect, Effect::Create | Effect::Remove));
        if real.ancestors().any(|it| self.made.contains(it.as_os_str())) {
            return;
        }
        let found = real.symlink_metadata().ok();
        match effect {
            Effect::Update => self.touch(real.clone(), Access::Read),
            Effect::Create | Effect::Remove | Effect::Mark => {
                self.touch(real.clone(), Access::Probe)
            }
            _ => {}
        }
        let changes_nothing = match effect {
            Effect::Create => found.is_some(),
            Effect::Remove => found.is_none(),
            Effect::Mark => found.as_ref().is_none_or(|it| it.is_dir()),
            _ => false,
        };
        if !changes_nothing {
            self.written.entry(real.clone()).or_insert(found.is_some());
            self.made.extend(
                matches!(effect, Effect::Replace | Effect::Create).then(|| real.clone().into()),
            );
            self.touch(real, Access::Write);
        }
    }

    fn touch(&mut self, path: PathBuf, access: Access) {
        if let (Some(claims), Ok(inside)) = (&mut self.claims, path.strip_prefix(&self.root))
            && !self.touches.contains(&(path.clone().into(), access))
        {
            let claimed = claims.claim(&Touch::new(inside, access));
            self.has_gaps |= claimed.is_err();
            self.has_clashed |= claimed.is_ok_and(|it| !it);
        }
        self.touches.insert((path.into(), access));
    }

    pub(crate) fn footprint(self) -> Footprint {
        let Touches { root, touches, written, has_gaps, has_clashed, .. } = &self;
        let mut footprint =
            Footprint { is_complete: !has_gaps, has_clashed: *has_clashed, ..Footprint::default() };
        let slot = root.parent().unwrap_or(root);
        let mut touches = Vec::from_iter(touches);
        touches.sort_unstable();
        for (path, access) in touches.into_iter().map(|(path, access)| (Path::new(path), access)) {
            if let Ok(inside) = path.strip_prefix(root) {
                footprint.touches.push(Touch::new(inside, *access));
            } else if let Some(&existed) = written.get(path) {
                let exists = path.symlink_metadata().is_ok();
                // A folder such as `../build` is part of the build, and nobody follows it.
                footprint.is_complete &= !path.starts_with(slot) || self.claims.is_some();
                footprint.is_volatile |= match access {
                    Access::Read => existed || exists,
                    Access::Probe => existed != exists,
                    Access::List | Access::Write => false,
                };
            // Where the slot lies, and our own files in it, are no part of any result.
            } else if !(is_pseudo(path) || path.starts_with(slot) || slot.starts_with(path)) {
                footprint.touches.push(Touch::new(path, *access));
            }
        }
        footprint
    }
}

fn is_pseudo(path: &Path) -> bool {
    PSEUDO_FILES.iter().any(|it| path.starts_with(it))
}

/// Without links, though perhaps ending in one. The file need not exist.
pub(crate) fn resolve(path: &Path, follows_last: bool) -> PathBuf {
    let whole = follows_last.then(|| path.canonicalize().ok()).flatten();
    whole.unwrap_or_else(|| match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => resolve(folder, true).join(name),
        _ => path.to_owned(),
    })
}
