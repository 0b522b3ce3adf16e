//! Which variables of the environment are secret. The default is that each one is.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::Secret;

/// A name with one of these in it says that its value is secret, however short that is.
const TELLING_WORDS: &[&str] =
    &["TOKEN", "SECRET", "PASS", "KEY", "CREDENTIAL", "AUTH", "PRIVATE", "COOKIE", "JWT", "_PWD"];

/// A name that ends in `_` is a prefix.
const HARMLESS: &[&str] = &[
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "EDITOR",
    "VISUAL",
    "PAGER",
    "MAIL",
    "DISPLAY",
    "TZ",
    "LANG",
    "LANGUAGE",
    "LC_",
    "TERM",
    "COLORTERM",
    "LS_COLORS",
    "XDG_",
    "CC",
    "CXX",
    "AR",
    "LD",
    "MAKE",
    "CMAKE_",
    "LD_",
    "ASAN_",
    "LSAN_",
    "MSAN_",
    "TSAN_",
    "UBSAN_",
    "GTEST_",
    "CTEST_",
];
/// The same for the ends of names, as in `CFLAGS` and `PKG_CONFIG_PATH`.
const HARMLESS_ENDS: &[&str] = &["PATH", "FLAGS", "LIBS"];

/// A word of letters and digits that is this long is hardly a name.
const DRAWN_LENGTH: usize = 12;

/// Whether the name of a variable, of a setting or of a file says that it holds a secret.
pub(crate) fn tells_of_secret(name: &[u8]) -> bool {
    let name = String::from_utf8_lossy(name).to_uppercase().replace("AUTHOR_", "");
    TELLING_WORDS.iter().any(|it| name.contains(it))
}

/// Whether it holds a password in an address, or a long word that a machine has drawn and that is
/// no commit's id.
fn has_form_of_secret(value: &str) -> bool {
    let is_drawn = |word: &str| {
        let is_commit = word.len() == 40 && word.bytes().all(|it| it.is_ascii_hexdigit());
        let kinds = [char::is_numeric, char::is_alphabetic];
        word.len() >= DRAWN_LENGTH && !is_commit && kinds.into_iter().all(|it| word.contains(it))
    };
    let login = value.split_once("://").and_then(|it| it.1.split_once('@'));
    login.is_some_and(|it| it.0.contains(':'))
        || value.split(|it: char| !it.is_ascii_alphanumeric()).any(is_drawn)
}

pub(crate) fn secret(name: &OsStr, value: &OsStr) -> Option<Secret> {
    let (text, is_declared) = (name.to_string_lossy(), tells_of_secret(name.as_bytes()));
    // Users add their own variables to a family, such as `GITHUB_PAT`.
    let is_of_family =
        whybroke_process::is_among(&text, HARMLESS) || whybroke_process::names_session(name);
    let is_listed = HARMLESS.contains(&&*text)
        || HARMLESS_ENDS.iter().any(|it| text.ends_with(it))
        || is_of_family && !has_form_of_secret(&value.to_string_lossy());
    let is_place = || std::env::split_paths(value).all(|it| it.is_absolute() && it.exists());
    // Messages are full of these names. To mask one would only tell which variable has it.
    let is_known = || {
        value == "whybroke"
            || std::env::current_dir().is_ok_and(|it| it.iter().any(|it| it == value))
    };
    let secret = Secret::new(format!("${text}"), value.as_bytes(), is_declared)?;
    ((is_declared || !is_listed) && !is_place() && !is_known()).then_some(secret)
}

#[test]
fn a_value_is_secret_unless_its_name_or_its_form_shows_otherwise() {
    for (name, value, is_secret) in [
        ("API_TOKEN", "abcd", true),
        ("DATABASE", "mysql://me:it@db", true),
        ("CI_JOB_TOKEN", "0123456789", true),
        ("CI_COMMIT_SHA", &"0123456789abcdef0123".repeat(2), false),
        ("GITHUB_JOB", "integration-tests", false),
        ("GITHUB_PAT", "pat_madeUp4Zk29Qx7", true),
        ("CI_DATABASE", "mysql://me:it@db", true),
        ("CFLAGS", "-O2 -Wall -Wextra", false),
        ("LANG", "en_GB.UTF-8", false),
        ("SSH_AUTH_SOCK", "/dev/null", false),
        ("MODE", "test", false),
        ("TOOL", "whybroke", false),
    ] {
        assert_eq!(secret(name.as_ref(), value.as_ref()).is_some(), is_secret, "{name}");
    }
}
