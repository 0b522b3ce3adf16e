//! Finds a compilation's object in the cache, also where it was made with other `-D` flags.
//!
//! Many builds give every unit a version string that few of them use. If the preprocessor makes the
//! same text of a unit with both sets of flags, the compiler would make the same object.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::Output;

use memchr::memmem;
use whybroke_schemas::footprint::{Access, Touch};
use whybroke_schemas::{Bytes, Digest};

use super::{Compiling, Site};
use crate::compilers::real_command;
use crate::memo::{self, Effect, Memo};
use crate::{flags, portability};

/// So many commands are remembered that differ only in their definitions.
const SIBLINGS: usize = 4;

impl Compiling<'_> {
    /// Also returns the inputs. The objects that only serve the `lender` slot will do too.
    pub(super) fn recall(
        &self,
        arguments: &[OsString],
        lender: Option<&Path>,
    ) -> Option<(Vec<Touch>, Effect)> {
        let (watch, Site { slot, root, .. }) = (self.watch.as_ref()?, self.site);
        let recall = |it: &[OsString]| Memo { lender, ..self.memo(it) }.recall(|it| self.state(it));
        if let found @ Some(_) = recall(arguments) {
            return found;
        }
        let word = |it: &Bytes| OsString::from_vec(portability::with_slot(it, slot));
        let siblings = self.siblings(self.family(arguments)?).into_iter();
        let (sibling, (mut inputs, effect)) = siblings
            .map(|it| Vec::from_iter(it.iter().map(word)))
            .filter(|it| it != arguments)
            .find_map(|it| recall(&it).map(|found| (it, found)))?;
        // A script may read the flags itself, and the preprocessor passes over a precompiled header.
        let is_opaque = |it: &Touch| {
            let is_precompiled = it.path().extension().is_some_and(|it| it == "gch" || it == "pch");
            *it == memo::environment() || is_precompiled && it.access == Access::Read
        };
        (!inputs.iter().any(is_opaque)).then_some(())?;
        let [own, other] = [arguments, &sibling].map(|it| self.preprocess(it));
        let footprint = watch.take_footprint(slot).ok()?;
        inputs.extend(memo::inputs(root, &footprint.touches));
        let (own, other) = own.zip(other)?;
        // A macro in a `#pragma` is left for the compiler to expand.
        let is_named = |name| memmem::find(&own.stdout, name).is_some();
        (own == other && footprint.is_complete && !redefined(arguments, &sibling).any(is_named))
            .then_some((inputs, effect))
    }

    /// Lets commands with other definitions find this one.
    pub(super) fn note_definitions(&self, arguments: &[OsString]) {
        let is_secret = |it: &OsString| whybroke_secrets::current().are_in(it.as_bytes());
        let Some(family) = self.family(arguments).filter(|_| !arguments.iter().any(is_secret))
        else {
            return;
        };
        let word = |it: &OsStr| portability::without_slot(it.as_bytes(), self.site.slot).into();
        let own = Vec::from_iter(arguments.iter().map(|it| Bytes(word(it))));
        let mut siblings = self.siblings(family);
        if !siblings.contains(&own) {
            siblings.insert(0, own);
            siblings.truncate(SIBLINGS);
            self.site.cache.put(family, siblings);
        }
    }

    /// The key that all such commands share. `None` if this one defines nothing.
    fn family(&self, arguments: &[OsString]) -> Option<Digest> {
        let rest = flags::without_definitions(arguments);
        (rest.len() < arguments.len())
            .then(|| self.site.cache.key(&("definitions", self.digest(&rest))))
    }

    fn siblings(&self, family: Digest) -> Vec<Vec<Bytes>> {
        self.site.cache.get(family).unwrap_or_default()
    }

    /// With its warnings.
    fn preprocess(&self, arguments: &[OsString]) -> Option<Output> {
        let mut command = real_command(self.site.tool, self.site.slot).ok()?;
        command
            .args(flags::preprocessing(arguments)?)
            .output()
            .ok()
            .filter(|it| it.status.success())
    }
}

/// The names of the macros that only one of the commands defines as it does.
fn redefined<'a>(one: &'a [OsString], other: &'a [OsString]) -> impl Iterator<Item = &'a [u8]> {
    let words = one.iter().chain(other).filter(|it| !one.contains(it) || !other.contains(it));
    words.map(|it| it.as_bytes()).filter_map(|word| {
        word.strip_prefix(b"-D").unwrap_or(word).split(|it| b"=(".contains(it)).next()
    })
}
