//! Tells whether what a command wrote in one slot would have come out the same in another.
//!
//! Nothing but text is ever edited. A compiler is told to keep the slot's path out of its debug
//! information, and an object that holds the path all the same serves only its own slot, unless only
//! `assert` has put it there.

use std::borrow::Cow;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memchr::memmem;

/// Stands for the slot's path in keys, and in the texts that are kept.
const MARK: &[u8] = b"\0slot\0";
/// A compiler may cut a string into numbers of this many bytes.
const WORD: usize = 8;
/// The argument of `__assert_fail` that follows the file and the line.
const ASSERT_END: &[u8] = b" __extension__ __PRETTY_FUNCTION__)";
/// These put a path into an object after the preprocessor has run.
const HIDDEN_USES: [&str; 3] = ["__builtin_FILE", "__builtin_source_location", ".incbin"];

pub(crate) fn is_text(content: &[u8]) -> bool {
    memchr::memchr(0, content).is_none()
}

/// A text with a mark in place of the slot's path. Anything else stays as it is.
pub(crate) fn without_slot<'c>(content: &'c [u8], slot: &Path) -> Cow<'c, [u8]> {
    if is_text(content) { replaced(content, spelling(slot), MARK) } else { content.into() }
}

/// The reverse, for a text.
pub(crate) fn with_slot(text: &[u8], slot: &Path) -> Vec<u8> {
    replaced(text, MARK, spelling(slot)).into_owned()
}

pub(crate) fn moved(text: &[u8], from: &Path, to: &Path) -> Vec<u8> {
    replaced(text, spelling(from), spelling(to)).into_owned()
}

/// Whether a file can be seen to hold the slot's path nowhere, or only whole and as text. Of other
/// binary files than ELF we know too little to say.
pub(crate) fn is_portable(content: &[u8], slot: &Path) -> bool {
    // However a compiler cuts the path into words, one of them lies within its last two.
    let path = spelling(slot);
    let has_piece = |bytes: &[u8]| {
        let mut pieces =
            path[path.len().saturating_sub(2 * WORD - 1)..].windows(WORD.min(path.len()));
        pieces.any(|it| memmem::find(bytes, it).is_some())
    };
    if is_text(content) {
        return !has_piece(&without_slot(content, slot));
    }
    // A wide string has zeros between its characters.
    content.starts_with(b"\x7fELF")
        && !has_piece(&Vec::from_iter(content.iter().copied().filter(|&it| it != 0)))
}

/// Whether a preprocessed unit has the slot's path in the messages of glibc's `assert`, and in nothing else.
pub(crate) fn names_slot_only_to_assert(text: &[u8], slot: &Path) -> bool {
    let is_asserts = |rest: &[u8]| {
        rest.split(|&it| it == b',').nth(2).is_some_and(|it| it.starts_with(ASSERT_END))
    };
    let lines = text.split(|&it| it == b'\n').filter(|it| !it.starts_with(b"# "));
    let finder = memmem::Finder::new(spelling(slot));
    let mut uses = lines.flat_map(|line| finder.find_iter(line).map(|it| &line[it..])).peekable();
    uses.peek().is_some()
        && uses.all(is_asserts)
        && HIDDEN_USES.iter().all(|it| memmem::find(text, it.as_bytes()).is_none())
}

/// Without the first slash, since CMake also puts a whole path into the name of an object.
fn spelling(slot: &Path) -> &[u8] {
    slot.strip_prefix("/").unwrap_or(slot).as_os_str().as_bytes()
}

fn replaced<'t>(text: &'t [u8], old: &[u8], new: &[u8]) -> Cow<'t, [u8]> {
    let (mut result, mut copied) = (Vec::new(), 0);
    for start in memmem::find_iter(text, old) {
        result.extend(text[copied..start].iter().chain(new));
        copied = start + old.len();
    }
    if copied == 0 { text.into() } else { [&result, &text[copied..]].concat().into() }
}

#[test]
fn only_text_may_hold_the_path_and_only_whole() {
    let slot = Path::new("/cache/0123456789ab/good");
    let wide = Vec::from_iter("/cache/0123456789ab/good".bytes().flat_map(|it| [it, 0, 0, 0]));
    for (content, expected) in [
        (&b"a.o: /cache/0123456789ab/good/tree/a.c"[..], true),
        (b"mov /cache/0 mov 12345678 mov 9ab/good", false),
        (b"\x7fELF\0/proc/self/cwd/a.c", true),
        (b"\x7fELF\0/cache/0123456789ab/good/tree/a.c", false),
        (&[b"\x7fELF", &wide[..]].concat(), false),
        (b"\x1f\x8b\0compressed", false),
    ] {
        assert_eq!(is_portable(content, slot), expected, "{}", content.escape_ascii());
    }
}

#[test]
fn a_path_that_only_assert_is_given_is_told_from_one_that_the_program_uses() {
    let check = r#"__assert_fail ("x", "/trees/good/a.c", 2, __extension__ __PRETTY_FUNCTION__);"#;
    for (more, expected) in [
        ("\n# 2 \"/trees/good/a.c\" 3 4", true),
        (r#"fopen("/trees/good/a.c", "r");"#, false),
        ("\nfopen(__builtin_FILE(), mode);", false),
    ] {
        let text = format!("{check}{more}");
        assert_eq!(names_slot_only_to_assert(text.as_bytes(), "/trees/good".as_ref()), expected);
    }
    assert!(!names_slot_only_to_assert(b"int x;", "/trees/good".as_ref()));
}
