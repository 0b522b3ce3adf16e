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

/// Whether the name of a variable, of a setting or of a file says that it holds a secret.
pub(crate) fn tells_of_secret(name: &[u8]) -> bool {
    let name = String::from_utf8_lossy(name).to_uppercase().replace("AUTHOR_", "");
    TELLING_WORDS.iter().any(|it| name.contains(it))
}

pub(crate) fn secret(name: &OsStr, value: &OsStr) -> Option<Secret> {
    let (text, is_declared) = (name.to_string_lossy(), tells_of_secret(name.as_bytes()));
    let is_listed = whybroke_process::is_among(&text, HARMLESS)
        || HARMLESS_ENDS.iter().any(|it| text.ends_with(it))
        || whybroke_process::names_session(name);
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
        ("CI_COMMIT_SHA", "0123456789", false),
        ("CFLAGS", "-O2 -Wall -Wextra", false),
        ("LANG", "en_GB.UTF-8", false),
        ("SSH_AUTH_SOCK", "/dev/null", false),
        ("MODE", "test", false),
        ("TOOL", "whybroke", false),
    ] {
        assert_eq!(secret(name.as_ref(), value.as_ref()).is_some(), is_secret, "{name}");
    }
}
