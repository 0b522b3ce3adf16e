//! What each compiler output was made from, so that none outlives a change of its inputs.
//!
//! A record is a list of paths with a NUL after each: the output, then what was read for it.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::Result;
use tempfile::TempPath;
use whybroke_schemas::Digest;
use whybroke_sources::remove;
use whybroke_syntax::{FileRole, classify};

use crate::shim::value_of;

/// Flags about the output and the dependency file whose value may be a second argument.
const OUTPUT_FLAGS: &[&str] = &["-o", "-MF", "-MT", "-MQ"];

pub(crate) fn records(slot: &Path) -> PathBuf {
    slot.join("reads")
}

/// Follows one run of the compiler.
pub(crate) struct Watch<'a> {
    records: PathBuf,
    arguments: &'a [OsString],
    /// The arguments that are source files.
    sources: Vec<&'a Path>,
    /// Our own dependency file, when the compiler can write one on the way.
    rules: Option<TempPath>,
}

impl<'a> Watch<'a> {
    pub(crate) fn start(slot: &Path, arguments: &'a [OsString]) -> Result<Watch<'a>> {
        let records = records(slot);
        fs::create_dir_all(&records)?;
        let sources: Vec<&Path> =
            files(arguments).filter(|path| is_translation_unit(path)).collect();
        let has_own = arguments.iter().any(|it| is_dependency_flag(it));
        let rules = if sources.len() == 1 && !has_own {
            Some(tempfile::NamedTempFile::new_in(slot)?.into_temp_path())
        } else {
            None
        };
        Ok(Watch { records, arguments, sources, rules })
    }

    pub(crate) fn extra_arguments(&self) -> Vec<&OsStr> {
        self.rules.iter().flat_map(|path| ["-MD".as_ref(), "-MF".as_ref(), path.as_ref()]).collect()
    }

    pub(crate) fn finish(self, mut compiler: Command) -> Result<()> {
        let written = self.rules.as_deref().or(value_of(self.arguments, "-MF").map(Path::new));
        let rules = match (self.sources.len(), written.map(fs::read)) {
            (0, _) => Vec::new(),
            (1, Some(Ok(rules))) => rules,
            // A dependency file holds only the last of several sources.
            _ => compiler.args(self.without_outputs()).arg("-M").output()?.stdout,
        };
        let read = files(self.arguments).map(Path::to_owned).chain(prerequisites(&rules));
        let inputs: BTreeSet<PathBuf> = read.flat_map(|path| spellings(&path)).collect();
        for output in self.outputs().iter().filter_map(|path| path.canonicalize().ok()) {
            let paths = std::iter::once(&output).chain(inputs.iter().filter(|it| **it != output));
            let record: Vec<&[u8]> =
                paths.flat_map(|it| [it.as_os_str().as_bytes(), b"\0"]).collect();
            let name = Digest::of(output.as_os_str().as_bytes()).to_string();
            fs::write(self.records.join(name), record.concat())?;
        }
        Ok(())
    }

    fn outputs(&self) -> Vec<PathBuf> {
        let object = |source: &&Path| Some(Path::new(source.file_name()?).with_extension("o"));
        match value_of(self.arguments, "-o") {
            Some(output) => vec![output.into()],
            None if self.arguments.iter().any(|it| it == "-c") => {
                self.sources.iter().filter_map(object).collect()
            }
            None => vec!["a.out".into()],
        }
    }

    fn without_outputs(&self) -> impl Iterator<Item = &OsString> {
        standalone(self.arguments)
            .filter(|it| !is_dependency_flag(it) && !it.as_bytes().starts_with(b"-o"))
    }
}

/// The arguments less the values of [`OUTPUT_FLAGS`].
fn standalone(arguments: &[OsString]) -> impl Iterator<Item = &OsString> {
    let is_value =
        |index: usize| index > 0 && OUTPUT_FLAGS.iter().any(|it| arguments[index - 1] == *it);
    arguments.iter().enumerate().filter(move |&(index, _)| !is_value(index)).map(|(_, it)| it)
}

fn files(arguments: &[OsString]) -> impl Iterator<Item = &Path> {
    standalone(arguments).map(Path::new).filter(|path| path.is_file())
}

fn is_dependency_flag(argument: &OsStr) -> bool {
    argument.as_bytes().starts_with(b"-M") || argument.as_bytes().starts_with(b"-Wp,-M")
}

pub(crate) fn is_translation_unit(path: &Path) -> bool {
    matches!(classify(path), Some((_, FileRole::TranslationUnit)))
}

/// A file that was read through a symbolic link changes when either end does.
fn spellings(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let link =
        || Some(Path::new(".").join(path).parent()?.canonicalize().ok()?.join(path.file_name()?));
    [path.canonicalize().ok(), link()].into_iter().flatten()
}

/// The words of Make rules as a compiler writes them, less the targets.
fn prerequisites(mut rules: &[u8]) -> Vec<PathBuf> {
    let mut words = vec![Vec::new()];
    while let Some(word) = words.last_mut() {
        rules = match rules {
            [] => break,
            [b'\\', byte @ (b' ' | b'#'), rest @ ..] | [b'$', byte @ b'$', rest @ ..] => {
                word.push(*byte);
                rest
            }
            [b'\\', b'\n', rest @ ..] | [b' ' | b'\n', rest @ ..] => {
                words.push(Vec::new());
                rest
            }
            [byte, rest @ ..] => {
                word.push(*byte);
                rest
            }
        };
    }
    words.retain(|word| !word.is_empty() && !word.ends_with(b":"));
    words.into_iter().map(|word| OsString::from_vec(word).into()).collect()
}

/// Removes each output under `root` that was made from a `changed` file. Its sources are touched
/// too, because a wrapper such as libtool gives Make another file than the compiler's output.
pub(crate) fn invalidate(slot: &Path, root: &Path, changed: &BTreeSet<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(records(slot)).into_iter().flatten() {
        let record_file = entry?.path();
        let record = fs::read(&record_file)?;
        let mut paths = record.split(|&byte| byte == 0).map(|it| Path::new(OsStr::from_bytes(it)));
        let Some(output) = paths.next().filter(|output| output.starts_with(root)) else { continue };
        if paths.clone().any(|path| changed.contains(path)) {
            remove(output)?;
            remove(&record_file)?;
            for source in paths.filter(|path| path.starts_with(root) && is_translation_unit(path)) {
                let _ = File::open(source).and_then(|file| file.set_modified(SystemTime::now()));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_give_their_prerequisites_unescaped() {
        let rules = b"a.o: a.c my\\ dir/a\\#1.h \\\n cost$$.h\nb.h:\n";
        assert_eq!(prerequisites(rules), ["a.c", "my dir/a#1.h", "cost$.h"].map(PathBuf::from));
    }
}
