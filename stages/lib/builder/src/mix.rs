//! Takes a compiler's command apart, so that the shim can compile some units in another way.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use whybroke_schemas::Bytes;
use whybroke_schemas::build::Compiler;
use whybroke_syntax::FileRole;

use crate::{compilers, flags, portability};

/// Holds the recipe's mix, if it has one.
pub(crate) fn file(slot: &Path) -> PathBuf {
    compilers::stand_ins(slot).join(".mix")
}

/// The index of each argument that is a translation unit.
pub(crate) fn sources(arguments: &[OsString]) -> impl Iterator<Item = usize> {
    (0..arguments.len()).filter(|&index| {
        let role = whybroke_syntax::classify(&arguments[index]).map(|it| it.1);
        role == Some(FileRole::TranslationUnit) && !flags::is_value(arguments, index)
    })
}

/// Those of them that are the project's, each with its path in the tree.
pub(crate) fn units(arguments: &[OsString], root: &Path) -> Vec<(usize, String)> {
    let unit = |index: usize| {
        let whole = Path::new(&arguments[index]).canonicalize().ok()?;
        Some((index, whole.strip_prefix(root).ok()?.to_str()?.to_owned()))
    };
    sources(arguments).filter_map(unit).collect()
}

/// The arguments less the sources, the output, and what only a linker takes.
pub(crate) fn flags(arguments: &[OsString]) -> Vec<OsString> {
    let is_flag = |(index, argument): &(usize, &OsString)| {
        let text = argument.to_string_lossy();
        let before = index.checked_sub(1).map_or(OsStr::new(""), |it| &arguments[it]);
        let is_input = whybroke_syntax::classify(argument)
            .is_some_and(|it| it.1 == FileRole::TranslationUnit)
            || flags::is_compiled(argument.as_ref());
        flags::is_value(arguments, *index) && !["-o", "-l", "-L"].iter().any(|it| before == *it)
            || !(before == "-o"
                || is_input && !text.starts_with('-')
                || ["-c", "-shared", "-rdynamic"].contains(&&*text)
                || ["-o", "-l", "-L", "-Wl,"].iter().any(|it| text.starts_with(it)))
    };
    arguments.iter().enumerate().filter(is_flag).map(|it| it.1.clone()).collect()
}

pub(crate) fn describe(tool: &Path, arguments: &[OsString], slot: &Path) -> Compiler {
    let words = [tool.into()].into_iter().chain(flags(arguments));
    Compiler { words: words.map(|it: OsString| keep(&it, slot)).collect() }
}

/// The program and its flags, for this slot. A flag whose secret is masked comes from those `given`.
pub(crate) fn command(compiler: &Compiler, given: &[OsString], slot: &Path) -> Vec<OsString> {
    let word = |kept: &Bytes| match given.iter().find(|it| keep(it, slot) == *kept) {
        Some(own) => own.clone(),
        None => OsString::from_vec(portability::with_slot(kept, slot)),
    };
    compiler.words.iter().map(word).collect()
}

fn keep(word: &OsStr, slot: &Path) -> Bytes {
    Bytes(whybroke_secrets::mask(portability::without_slot(word.as_bytes(), slot)))
}

#[test]
fn flags_keep_what_compiles_and_drop_what_links() {
    let words = |text: &str| Vec::from_iter(text.split(' ').map(OsString::from));
    let given = words("-O2 -DX=a.c -MT a.o -include b.h -c a.c b.o -o out -L. -lm -Wl,-x -pthread");
    assert_eq!(flags(&given), words("-O2 -DX=a.c -MT a.o -include b.h -pthread"));
}
