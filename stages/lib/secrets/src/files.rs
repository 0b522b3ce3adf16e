//! Which files are private, and which values they hold.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::Secret;
use crate::variables::tells_of_secret;

/// Only so much of a file's start is masked. No key or file of settings comes near it.
const SIZE_LIMIT: u64 = 1 << 20;

/// Whether only its owner may read the file. Where the umask makes every file so, that says
/// nothing, and its name must: it is hidden, lies in a hidden folder, or speaks of a secret.
pub fn is_private(file: &Path) -> bool {
    let is_owners = file.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o044 == 0);
    let is_telling = || {
        let mut names = file.iter().rev().take(2).map(OsStrExt::as_bytes);
        names.any(|it| it.starts_with(b".") || it.ends_with(b".pem") || tells_of_secret(it))
    };
    is_owners
        && !file.starts_with("/proc")
        && (whybroke_process::umask() & 0o044 != 0o044 || is_telling())
}

pub(crate) fn secrets(file: &Path) -> Vec<Secret> {
    let mut content = Vec::new();
    let _ = File::open(file).and_then(|it| it.take(SIZE_LIMIT).read_to_end(&mut content));
    let name = fs::canonicalize(file).unwrap_or_default();
    values(&format!("$(cat {})", name.file_name().unwrap_or_default().display()), &content)
}

/// Each line is a value, less the name of a setting before it.
fn values(label: &str, content: &[u8]) -> Vec<Secret> {
    let lines = Vec::from_iter(content.trim_ascii().split(|&it| it == b'\n'));
    let value = |line: &&[u8]| {
        let setting = line.iter().position(|it| b"=:".contains(it)).map(|it| line.split_at(it));
        let (name, value) = setting.filter(|it| !unquoted(it.1).is_empty()).unwrap_or((b"", line));
        let value = unquoted(value);
        // Short settings such as `DEBUG=true` would be masked in every output.
        let is_worth =
            value.len() >= crate::masking::WINDOW || lines.len() == 1 || tells_of_secret(name);
        Secret::new(label.to_owned(), value, true).filter(|_| is_worth)
    };
    lines.iter().filter_map(value).collect()
}

fn unquoted(text: &[u8]) -> &[u8] {
    let is_content = |it: &u8| !it.is_ascii_whitespace() && !b"=:\"',;".contains(it);
    let start = text.iter().position(is_content).unwrap_or(0);
    &text[start..text.iter().rposition(is_content).map_or(0, |it| it + 1)]
}

#[test]
fn a_file_holds_the_values_of_its_settings_and_its_other_lines() {
    let content =
        b"DEBUG=true\r\nPIN_KEY = '4711'\n  \"url\": \"db://me:it@host\",\nQUJDREVGR0g=\n\n";
    let found = Vec::from_iter(values("", content).into_iter().map(|it| it.value));
    assert_eq!(found, [&b"4711"[..], b"db://me:it@host", b"QUJDREVGR0g"]);
}
