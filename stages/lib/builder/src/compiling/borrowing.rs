//! What the shim does in a draft: it takes objects and programs from the lender, and links objects
//! that come from different versions.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;

use anyhow::Result;
use memchr::memmem;
use whybroke_footprint::Places;
use whybroke_schemas::footprint::{Access, Touch};

use super::{Compiling, Site};
use crate::{flags, memo, mix, portability};

/// How GNU ld and gold, and how lld, start to name a symbol that no object defines.
const UNDEFINED: [&str; 3] =
    ["undefined reference to `", "undefined reference to '", "undefined symbol: "];

impl Compiling<'_> {
    pub(super) fn may_be_stale(&self) -> bool {
        self.site.draft.as_ref().is_some_and(|it| it.may_be_stale)
    }

    /// `arguments` are as the lender has them. `None` if the unit must be compiled.
    pub(super) fn borrow_object(&mut self, arguments: &[OsString]) -> Option<()> {
        let Site { slot, root, cache, draft, .. } = self.site;
        let (draft, [(index, unit)]) =
            (draft.as_ref()?, <[_; 1]>::try_from(mix::units(arguments, root)).ok()?);
        // With link-time optimisation, the link would do most of the work again.
        (!draft.entered.contains(&unit) && !flags::is_for_link_time(arguments)).then_some(())?;
        let lender = Places::of_root(&draft.lender).slot;
        let (inputs, effect) = if draft.may_be_stale {
            let mut effect = memo::latest(cache, self.name(arguments), &lender, slot)?;
            for rules in effect.contents().filter(|it| portability::is_text(it)) {
                *rules = depending_only_on(rules, arguments[index].as_encoded_bytes());
            }
            (vec![Touch::new(unit.as_ref(), Access::Probe)], effect)
        } else {
            self.recall(arguments, &[lender])?
        };
        self.restore(inputs, &effect)?;
        self.invocation.borrowed.push(unit);
        Some(())
    }

    /// Whether the command links a program that no test runs, and a copy now stands in for that.
    pub(super) fn borrow_program(&mut self, arguments: &[OsString]) -> Result<bool> {
        let root = self.site.root;
        let unused = || {
            let draft = self.site.draft.as_ref().filter(|it| it.may_be_stale)?;
            let output = self.here.join(flags::value_of(arguments, "-o")?);
            let output = output.parent()?.canonicalize().ok()?.join(output.file_name()?);
            let program = draft.unused.get(output.strip_prefix(root).ok()?)?;
            Some((program, draft.lender.join(program))).filter(|it| it.1.is_file())
        };
        let Some((program, original)) = unused() else { return Ok(false) };
        whybroke_sources::remove(&root.join(program))?;
        fs::copy(original, root.join(program))?;
        self.invocation.touches.push(Touch::new(program, Access::Write));
        Ok(true)
    }

    /// Stale objects may define a symbol twice or not at all, which matters only if a test uses it.
    pub(super) fn link(&mut self, arguments: &[OsString]) -> Result<i32> {
        if !self.may_be_stale() || arguments.iter().any(|it| it == "-S") {
            return self.run(arguments, None);
        }
        let lenient = ["-Wl,--allow-multiple-definition,--no-demangle".into()];
        let status = self.run(&[arguments, &lenient].concat(), None)?;
        let missing = undefined_symbols(&self.stderr);
        if status == 0 || missing.is_empty() {
            return Ok(status);
        }
        let stubs = tempfile::Builder::new().suffix(".s").tempfile_in(self.site.slot)?;
        self.invocation.has_traps = true;
        fs::write(&stubs, traps(&missing))?;
        self.run(&[arguments, &lenient, &[stubs.path().into()]].concat(), None)
    }
}

/// The lender's dependency file names headers that this version may lack.
fn depending_only_on(rules: &[u8], source: &[u8]) -> Vec<u8> {
    match memmem::find(rules, b": ") {
        Some(colon) => [&rules[..colon], b": ", source, b"\n"].concat(),
        None => rules.to_vec(),
    }
}

fn undefined_symbols(errors: &[u8]) -> BTreeSet<String> {
    let errors = String::from_utf8_lossy(errors);
    let rests = UNDEFINED.iter().flat_map(|start| errors.split(start).skip(1));
    let is_part = |it: char| it.is_ascii_alphanumeric() || it == '_';
    let names = rests.filter_map(|it| it.split(|it| !is_part(it)).next());
    names.filter(|it| !it.is_empty()).map(String::from).collect()
}

/// Assembly that defines each symbol as an illegal instruction.
fn traps(symbols: &BTreeSet<String>) -> String {
    let trap = |name: &String| format!(".globl \"{name}\"\n\"{name}\": ud2\n");
    format!(".text\n{}.section .note.GNU-stack\n", String::from_iter(symbols.iter().map(trap)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_linker_names_what_is_missing() {
        let errors = "a.c:3: undefined reference to `first'\n\
                      a.o:a.c:function f: error: undefined reference to '_Z6secondv'\n\
                      ld.lld: error: undefined symbol: third\n>>> referenced by a.c\n";
        let names = ["first", "_Z6secondv", "third"].map(String::from);
        assert_eq!(undefined_symbols(errors.as_bytes()), names.into());
    }

    #[test]
    fn a_stale_object_depends_on_no_header() {
        let rules = b"a.o a.lo: a.c gone.h \\\n b.h\ngone.h:\n";
        assert_eq!(depending_only_on(rules, b"src/a.c"), b"a.o a.lo: src/a.c\n");
    }
}
