//! The macros that a program's sources and their headers define.
//!
//! `-g3` would put them in the debug information, but makes a build up to a fifth slower. So the
//! headers are read as text, with all branches of their conditionals.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

const SYSTEM_FOLDERS: [&str; 3] =
    ["/usr/local/include", "/usr/include/x86_64-linux-gnu", "/usr/include"];

/// A macro without parameters.
pub(super) struct Define {
    pub name: String,
    pub body: String,
    /// Whether it only applies if nothing else has defined the name.
    pub is_fallback: bool,
}

#[derive(Default)]
pub(super) struct Directives {
    pub defines: Vec<Define>,
    includes: Vec<String>,
}

/// Keeps what it has read for the build's next binary.
#[derive(Default)]
pub(crate) struct Headers(FxHashMap<PathBuf, Option<Rc<Directives>>>);

impl Headers {
    /// The directives of these files of the project, and of all that they include.
    pub(super) fn reach(&mut self, root: &Path, files: &BTreeSet<Arc<str>>) -> Vec<Rc<Directives>> {
        let mut queue = Vec::from_iter(files.iter().map(|it| root.join(&**it)));
        let known = FxHashSet::from_iter(files.iter().filter_map(|it| it.rsplit('/').next()));
        let folders =
            BTreeSet::from_iter(queue.iter().filter_map(|it| it.parent()).map(Path::to_owned));
        let (mut found, mut seen) = (Vec::new(), FxHashSet::default());
        while let Some(path) = queue.pop() {
            let Some(directives) = self.read(&path) else { continue };
            let is_own = path.starts_with(root);
            for name in directives.includes.iter().filter(|it| seen.insert((is_own, (*it).clone())))
            {
                queue.extend(SYSTEM_FOLDERS.map(|it| Path::new(it).join(name)));
                // The line table leaves out a header that has nothing but macros.
                if is_own && !name.rsplit('/').next().is_some_and(|it| known.contains(it)) {
                    queue.extend(folders.iter().map(|it| it.join(name)));
                }
            }
            found.push(directives);
        }
        found
    }

    fn read(&mut self, path: &Path) -> Option<Rc<Directives>> {
        let read = || {
            let text = fs::read(Some(path).filter(|it| it.is_file())?).ok()?;
            let text = String::from_utf8(text)
                .unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into_owned());
            Some(Rc::new(Directives::new(&text)))
        };
        self.0.entry(path.to_owned()).or_insert_with(read).clone()
    }
}

impl Directives {
    pub(super) fn new(text: &str) -> Directives {
        let mut found = Directives::default();
        let mut absent = None;
        let starts_line = |at: &usize| {
            text[..*at].bytes().rfind(|it| !b" \t".contains(it)).is_none_or(|it| it == b'\n')
        };
        for hash in text.match_indices('#').map(|it| it.0).filter(starts_line) {
            let mut lines = text[hash + 1..].lines();
            let (keyword, rest) = word(lines.next().unwrap_or_default());
            let guarded = absent.take();
            match (keyword, word(rest)) {
                ("ifndef", (name, _)) => absent = Some(name),
                ("if", _) => {
                    let operand = rest.trim_start().strip_prefix('!').map(word);
                    let name = operand.filter(|it| it.0 == "defined").map(|it| it.1);
                    absent = name.map(|it| word(it.trim_start_matches([' ', '('])).0);
                }
                ("include" | "include_next", _) => found.includes.extend(included(rest)),
                ("define", (name, body)) if !body.starts_with('(') => {
                    let mut body = body.trim().to_owned();
                    while body.ends_with('\\') {
                        body.pop();
                        body.push_str(lines.next().unwrap_or_default());
                    }
                    let is_fallback = guarded == Some(name);
                    found.defines.push(Define { name: name.to_owned(), body, is_fallback });
                }
                _ => {}
            }
        }
        found
    }
}

/// Splits off the first word.
fn word(text: &str) -> (&str, &str) {
    let text = text.trim_ascii_start();
    let is_inner = |it: &u8| it.is_ascii_alphanumeric() || *it == b'_';
    text.split_at(text.bytes().take_while(is_inner).count())
}

/// The file that an `#include` names. C++'s `<cerrno>` stands for `<errno.h>`.
fn included(operand: &str) -> Option<String> {
    let name = operand.trim_start().strip_prefix(['<', '"'])?.split(['>', '"']).next()?;
    Some(match name.strip_prefix('c') {
        Some(stem) if !name.contains('.') => format!("{stem}.h"),
        _ => name.to_owned(),
    })
}
