//! Finds a compilation's object in the cache, also where the preprocessor must show that it will do.
//!
//! Many builds give every unit a version string that few of them use, and many units name their
//! file only to `assert`. Either would have each copy of the project compile all of its units.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::process::Output;
use std::time::SystemTime;

use memchr::memmem;
use whybroke_schemas::footprint::{Access, Touch};
use whybroke_schemas::{Bytes, Digest};

use super::Compiling;
use crate::compilers::real_command;
use crate::memo::{self, Effect, Memo};
use crate::{flags, portability};

/// So many commands are remembered that differ only in their definitions.
const SIBLINGS: usize = 4;

/// With its inputs.
type Recalled = (Vec<Touch>, Effect);

impl Compiling<'_> {
    /// The objects that only serve the `lenders`' slots will do too.
    pub(super) fn recall(&self, arguments: &[OsString], lenders: &[PathBuf]) -> Option<Recalled> {
        self.watch.as_ref()?;
        self.recall_exactly(arguments, lenders)
            .or_else(|| self.recall_with_other_asserts(arguments))
            .or_else(|| self.recall_with_other_definitions(arguments, lenders))
    }

    fn recall_exactly(&self, arguments: &[OsString], lenders: &[PathBuf]) -> Option<Recalled> {
        Memo { lenders, ..self.memo(arguments) }.recall(|it| self.state(it))
    }

    /// Takes another slot's object, whose failed asserts would print that slot's path. The user's
    /// own versions get no such object.
    fn recall_with_other_asserts(&self, arguments: &[OsString]) -> Option<Recalled> {
        let memo = self.memo(arguments);
        ((self.site.is_variant || self.site.draft.is_some()) && !memo.is_opaque).then_some(())?;
        let owners = Some(memo.owners()).filter(|it| !it.is_empty())?;
        let mut recalled = self.recall_exactly(arguments, &owners)?;
        let text = self.preprocess(arguments, &mut recalled.0)?.stdout;
        portability::names_slot_only_to_assert(&text, self.site.slot).then_some(recalled)
    }

    /// Takes the object of a command with other `-D` flags, if the preprocessor makes the same text.
    fn recall_with_other_definitions(
        &self,
        arguments: &[OsString],
        lenders: &[PathBuf],
    ) -> Option<Recalled> {
        let word = |it: &Bytes| OsString::from_vec(portability::with_slot(it, self.site.slot));
        let (siblings, start) =
            (self.siblings(self.family(arguments)?).into_iter(), SystemTime::now());
        let (sibling, mut recalled) = siblings
            .map(|it| Vec::from_iter(it.iter().map(word)))
            .filter(|it| it != arguments)
            .find_map(|it| self.recall_exactly(&it, lenders).map(|found| (it, found)))?;
        let own = self.preprocess(arguments, &mut recalled.0)?;
        // A macro in a `#pragma` is left for the compiler to expand.
        let is_named = |name| memmem::find(&own.stdout, name).is_some();
        let is_same = !redefined(arguments, &sibling).any(is_named)
            && own == self.preprocess(&sibling, &mut recalled.0)?;
        let (inputs, effect) = is_same.then_some(recalled)?;
        let inputs = Vec::from_iter(BTreeSet::from_iter(inputs));
        // The sibling may soon be forgotten. A lender's object would pass for one that names no slot.
        if lenders.is_empty() && !memo::has_raced(self.site.root, &inputs, start) {
            self.memo(arguments).keep(inputs.clone(), |it| self.state(it), effect.clone());
            self.note_definitions(arguments);
        }
        Some((inputs, effect))
    }

    /// Adds what that reads to the object's `inputs`. `None` unless the text is all that the compiler goes by.
    fn preprocess(&self, arguments: &[OsString], inputs: &mut Vec<Touch>) -> Option<Output> {
        // A script may read the flags itself, and the preprocessor passes over a precompiled header.
        let is_opaque = |it: &Touch| {
            let is_precompiled = it.path().extension().is_some_and(|it| it == "gch" || it == "pch");
            *it == memo::environment() || is_precompiled && it.access == Access::Read
        };
        let arguments =
            flags::preprocessing(arguments).filter(|_| !inputs.iter().any(is_opaque))?;
        let output = real_command(self.site.tool, self.site.slot).ok()?.args(arguments).output();
        let footprint = self.watch.as_ref()?.take_footprint(self.site.slot).ok()?;
        inputs.extend(memo::inputs(self.site.root, &footprint.touches));
        output.ok().filter(|it| it.status.success() && footprint.is_complete)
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
}

/// The names of the macros that only one of the commands defines as it does.
fn redefined<'a>(one: &'a [OsString], other: &'a [OsString]) -> impl Iterator<Item = &'a [u8]> {
    let words = one.iter().chain(other).filter(|it| !one.contains(it) || !other.contains(it));
    words.map(|it| it.as_bytes()).filter_map(|word| {
        word.strip_prefix(b"-D").unwrap_or(word).split(|it| b"=(".contains(it)).next()
    })
}
