//! Decides whether an incremental build equals a clean one, from what the builds so far have read.
//! It does no I/O.
//!
//! Build files omit dependencies, so none is trusted. A source may change only if compilers alone
//! have read it. After the build, each command that had read a file that has changed, be it a
//! source, an archive or a generator, must have run again.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use whybroke_schemas::build::Compiler;
use whybroke_schemas::footprint::{Access, Footprint, Touch};
use whybroke_schemas::{Digest, Private};

use crate::flags;
use crate::listing::Listing;

/// What the shim records of one run of a compiler or a linker.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Invocation {
    pub command: Digest,
    pub touches: Vec<Touch>,
    pub is_complete: bool,
    pub has_succeeded: bool,
    pub is_optimised: bool,
    /// The compiler's CPU time when it really ran, even if its output now came from the cache.
    pub time: Duration,
    /// The part of that which the cache has spared.
    pub spared: Duration,
    /// Of the shim and all that it has run.
    pub cpu_time: Duration,
    pub units: Vec<String>,
    pub compiler: Compiler,
    /// Those of the units whose objects come from another build.
    pub borrowed: Vec<String>,
    /// Whether it has linked traps in place of symbols that are missing.
    pub has_traps: bool,
    pub warnings: Vec<String>,
    /// Whether a source or a flag has a macro for the date or the time.
    pub tells_time: bool,
}

impl Private for Invocation {}

impl Invocation {
    pub(crate) fn paths(&self, access: Access) -> impl Iterator<Item = &OsStr> {
        let inside = self.touches.iter().filter(move |it| it.access == access && !it.is_outside());
        inside.map(|it| it.path().as_os_str())
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    /// What anything but a compiler has looked at. Any of it may have decided how to build.
    steering: BTreeSet<Touch>,
    /// What anything but a compiler has written.
    scripted: BTreeSet<OsString>,
    pub executed: BTreeSet<OsString>,
    /// By command.
    pub invocations: BTreeMap<Digest, Invocation>,
    /// The files that each other command read in the clean build.
    readers: BTreeMap<Digest, BTreeSet<OsString>>,
    /// The commands that have not run since a file that they read has changed.
    due: BTreeSet<Digest>,
    has_gaps: bool,
}

/// All that one run of the user's commands has shown.
pub(crate) struct Observed {
    pub footprint: Footprint,
    pub invocations: Vec<Invocation>,
    pub has_succeeded: bool,
}

impl Observed {
    pub(crate) fn is_complete(&self) -> bool {
        self.footprint.is_complete && self.invocations.iter().all(|it| it.is_complete)
    }
}

impl Ledger {
    pub(crate) fn allows(&self, old: &Listing, new: &Listing) -> bool {
        !self.has_gaps
            && old.links() == new.links()
            && self.steering.iter().all(|it| old.find(it) == new.find(it))
    }

    /// Whether anything but a compiler may have written the file. Of a folder that the build has
    /// made, the watch names no file.
    pub(crate) fn is_scripted(&self, path: &OsStr) -> bool {
        Path::new(path).ancestors().any(|it| self.scripted.contains(it.as_os_str()))
    }

    pub(crate) fn has_traps(&self) -> bool {
        self.invocations.values().any(|it| it.has_traps)
    }

    /// Whether a compiler has read a source that the build has made.
    pub(crate) fn generates_sources(&self) -> bool {
        let mut read = self.invocations.values().flat_map(|it| it.paths(Access::Read));
        read.any(|it| self.is_scripted(it) && !flags::is_compiled(it.as_ref()))
    }

    pub(crate) fn borrowed(&self) -> BTreeSet<String> {
        self.invocations.values().flat_map(|it| it.borrowed.clone()).collect()
    }

    /// Makes the invocations due that the new sources outdate or that have borrowed an `entered`
    /// unit, and those that use their outputs.
    pub(crate) fn outdate(
        &mut self,
        old: &Listing,
        new: &Listing,
        entered: &BTreeSet<String>,
    ) -> Vec<&Invocation> {
        let all = || self.invocations.values();
        let mut outdated = Vec::from_iter(all().filter(|own| {
            own.touches.iter().any(|it| old.find(it) != new.find(it))
                || own.borrowed.iter().any(|it| entered.contains(it))
        }));
        self.due.extend(outdated.iter().map(|it| it.command));
        let mut done = 0;
        while done < outdated.len() {
            let outputs =
                BTreeSet::from_iter(outdated[done..].iter().flat_map(|it| it.paths(Access::Write)));
            done = outdated.len();
            let users = all().filter(|it| it.paths(Access::Read).any(|it| outputs.contains(it)));
            outdated.extend(users.filter(|it| self.due.insert(it.command)));
        }
        outdated
    }

    pub(crate) fn steer(&mut self, touches: impl IntoIterator<Item = Touch>) {
        self.steering.extend(
            touches.into_iter().filter(|it| !it.is_outside() && it.access != Access::Write),
        );
    }

    /// All that the builds have looked at in the tree.
    pub(crate) fn touches(&self) -> impl Iterator<Item = &Touch> {
        self.invocations.values().flat_map(|it| &it.touches).chain(&self.steering)
    }

    /// Whether those are all.
    pub(crate) fn is_complete(&self) -> bool {
        !self.has_gaps
    }

    /// The files that some command has read.
    pub(crate) fn files_read(&self) -> BTreeSet<&OsStr> {
        let compiled = self.invocations.values().flat_map(|it| it.paths(Access::Read));
        compiled.chain(self.readers.values().flatten().map(AsRef::as_ref)).collect()
    }

    /// Adds a build. `changed` is `None` for a clean one; otherwise it has those of
    /// [`Ledger::files_read`] that the build has rewritten.
    pub(crate) fn add(
        &mut self,
        observed: Observed,
        changed: Option<&BTreeSet<OsString>>,
        exists: impl Fn(&OsStr) -> bool,
    ) {
        self.has_gaps |= !observed.is_complete();
        let Observed { footprint, invocations, has_succeeded } = observed;
        let written = footprint.touches.iter().filter(|it| it.access == Access::Write);
        self.scripted.extend(written.map(|it| it.path().into()));
        self.executed.extend(footprint.executed);
        self.steer(footprint.touches);
        if let Some(changed) = changed {
            let compilers = self
                .invocations
                .values()
                .filter(|it| it.paths(Access::Read).any(|it| changed.contains(it)));
            self.due.extend(compilers.map(|it| it.command));
            self.due
                .extend(self.readers.iter().filter(|it| !it.1.is_disjoint(changed)).map(|it| it.0));
            // In a build that failed, any of them may have stopped halfway.
            self.due.retain(|it| !has_succeeded || !footprint.readers.contains_key(it));
        } else {
            // A build that stopped early has not shown all of its commands.
            self.has_gaps |= !has_succeeded;
            self.readers = footprint.readers;
        }
        for mut invocation in invocations {
            invocation.touches.retain(|it| !it.is_outside());
            if invocation.has_succeeded && invocation.paths(Access::Write).any(&exists) {
                self.due.remove(&invocation.command);
                self.invocations.insert(invocation.command, invocation);
            } else if has_succeeded {
                // With no output to show, it was a question, such as a Makefile's feature probe.
                self.steer(invocation.touches);
            }
        }
    }

    /// Makes the next build a clean one.
    pub(crate) fn give_up(&mut self) {
        self.has_gaps = true;
    }

    /// Whether the tree is now as a clean build would leave it.
    pub(crate) fn is_settled(&self) -> bool {
        self.due.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use whybroke_schemas::changes::Mode;

    use super::*;
    use crate::listing::Source;

    /// Each word is a path, perhaps with `=content`.
    fn listing(files: &str) -> Listing {
        let file = |word: &str| {
            let source = Source {
                mode: Mode::Plain,
                digest: Digest::of(word.as_bytes()),
                permissions: 0,
                age: 0,
            };
            (word.split('=').next().unwrap().into(), source)
        };
        Listing::new(files.split(' ').map(file).collect(), [].into_iter())
    }

    /// Each command is `program output input...`. Only `cc` is a compiler.
    fn observed(commands: &[&str]) -> Observed {
        let mut footprint = Footprint { is_complete: true, ..Footprint::default() };
        let mut invocations = Vec::new();
        for line in commands {
            let (command, words) = (Digest::of(line.as_bytes()), Vec::from_iter(line.split(' ')));
            let reads = words[2..].iter().map(|it| Touch::new(it.as_ref(), Access::Read));
            if words[0] == "cc" {
                let touches = reads.chain([Touch::new(words[1].as_ref(), Access::Write)]).collect();
                invocations.push(Invocation {
                    command,
                    touches,
                    is_complete: true,
                    has_succeeded: true,
                    ..Invocation::default()
                });
            } else {
                footprint.touches.extend(reads);
                footprint.readers.insert(command, words[2..].iter().map(Into::into).collect());
            }
        }
        Observed { footprint, invocations, has_succeeded: true }
    }

    const CLEAN: [&str; 5] = [
        "make - Makefile",
        "cc gone probe.c",
        "cc a.o a.c new/a.h a.h",
        "ar lib.a a.o",
        "cc app lib.a",
    ];
    const SOURCES: &str = "Makefile probe.c a.c a.h notes";

    fn built() -> Ledger {
        let mut ledger = Ledger::default();
        ledger.add(observed(&CLEAN), None, |it| it != "gone");
        ledger
    }

    #[test]
    fn only_what_compilers_alone_have_read_may_change() {
        let edits = [
            ("a.h=2", Some(1)),
            ("new/a.h", Some(1)),
            ("notes=2", Some(0)),
            ("Makefile=2", None),
            ("probe.c=2", None),
        ];
        for (edit, outdated) in edits {
            let (mut ledger, old, new) =
                (built(), listing(SOURCES), listing(&format!("{SOURCES} {edit}")));
            assert_eq!(
                ledger.allows(&old, &new).then(|| ledger.outdate(&old, &new, &[].into()).len()),
                outdated,
                "{edit}"
            );
        }
    }

    #[test]
    fn each_reader_of_a_changed_file_must_run_again() {
        for (ran, changed, is_settled) in [
            (2..2, "", false),
            (2..3, "a.o", false),
            (2..4, "a.o lib.a", false),
            (2..5, "a.o lib.a", true),
        ] {
            let mut ledger = built();
            ledger.outdate(&listing(SOURCES), &listing(&format!("{SOURCES} a.c=2")), &[].into());
            let changed = changed.split(' ').map(Into::into).collect();
            ledger.add(observed(&CLEAN[ran.clone()]), Some(&changed), |_| true);
            assert_eq!(ledger.is_settled(), is_settled, "{ran:?}");
        }
    }
}
