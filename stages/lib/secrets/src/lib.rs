//! Keeps the user's secrets out of all that is stored or shown. Start from [`mask`].
//!
//! A secret is the value of a variable that is not known to be harmless, or a value in a file that
//! only its owner may read. The stages of one analysis share a [`Registry`] of such files.

mod files;
mod masking;
mod registry;
mod variables;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use files::is_private;
use masking::Secret;
pub use masking::{Secrets, Span};
pub use registry::Registry;
use whybroke_schemas::footprint::{Access, Touch};

#[derive(Default)]
struct Known {
    registry: Registry,
    /// Made when they are first needed, and again when a file is added.
    secrets: Option<Arc<Secrets>>,
}

fn known<T>(action: impl FnOnce(&mut Known) -> T) -> T {
    static KNOWN: Mutex<Option<Known>> = Mutex::new(None);
    let mut known: MutexGuard<_> = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    action(known.get_or_insert_default())
}

/// Has this process use a registry that others share. Until then it has an empty one of its own.
pub fn join(registry: Registry) {
    known(|known| *known = Known { registry, secrets: None });
}

/// The secrets that are known by now.
pub fn current() -> Arc<Secrets> {
    known(|Known { registry, secrets }| {
        secrets.get_or_insert_with(|| Arc::new(Secrets::new(registry.secrets()))).clone()
    })
}

/// Where the registry of this process lies, for a helper that is to [`join`] it.
pub fn registry_folder() -> Option<std::path::PathBuf> {
    known(|known| known.registry.folder.clone())
}

/// Takes note of those of the files that are private. Call it before what came from them is masked.
pub fn notice<'p>(files: impl IntoIterator<Item = &'p Path>) {
    for file in files.into_iter().filter(|it| is_private(it)) {
        known(|known| {
            if known.registry.add(file) {
                known.secrets = None;
            }
        });
    }
}

/// The same for the files that a command has read outside its copy.
pub fn notice_reads<'t>(touches: impl IntoIterator<Item = &'t Touch>) {
    let read = touches.into_iter().filter(|it| it.is_outside() && it.access == Access::Read);
    notice(read.map(Touch::path));
}

/// The text with a name such as `$API_TOKEN` in place of each secret, and of each piece of one.
pub fn mask(text: impl AsRef<[u8]>) -> Vec<u8> {
    current().mask(text.as_ref()).into_owned()
}

pub fn mask_text(text: &str) -> String {
    String::from_utf8_lossy(&mask(text)).into_owned()
}
