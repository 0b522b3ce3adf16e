//! The loader's cache of libraries. Nearly every program reads it, and each new package rewrites it,
//! so a result depends only on the entries of the libraries that were sought.

use std::collections::BTreeSet;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use whybroke_schemas::Digest;
use whybroke_schemas::footprint::{Access, Touch};

const FILE: &str = "/etc/ld.so.cache";
/// The layout of glibc's `cache_file_new`: a header with the number of entries, and then those.
const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const HEADER_SIZE: usize = 48;
const ENTRY_SIZE: usize = 24;

/// Replaces a read of the whole cache with one of `/etc/ld.so.cache/NAME` for each library. The
/// loader touches a file of that name, also when it looks for it in vain.
pub fn by_library(mut touches: Vec<Touch>) -> Vec<Touch> {
    let names = || touches.iter().filter(|it| it.is_outside()).flat_map(|it| it.path().file_name());
    let whole = Touch::new(FILE.as_ref(), Access::Read);
    // That program prints all entries.
    if touches.contains(&whole) && !names().any(|name| name.as_bytes().starts_with(b"ldconfig")) {
        let libraries = names().filter(|name| {
            name.to_string_lossy().split('.').any(|it| it == "so")
                && !name.as_bytes().starts_with(b"ld.so.")
        });
        let entries = BTreeSet::from_iter(libraries.map(|name| Path::new(FILE).join(name)));
        touches.retain(|it| it.path() != whole.path());
        touches.extend(entries.iter().map(|it| Touch::new(it, Access::Read)));
    }
    touches
}

/// `None` unless [`by_library`] has made the touch.
pub fn library_state(touch: &Touch) -> Option<Digest> {
    let name = touch.path().file_name().filter(|_| touch.path().parent() == Some(FILE.as_ref()))?;
    static CACHE: LazyLock<Vec<u8>> = LazyLock::new(|| std::fs::read(FILE).unwrap_or_default());
    Some(entries(&CACHE, name).map_or_else(|| Digest::of(&CACHE), Digest::of_parts))
}

/// The flags, the path and the needs of each entry for a library. `None` for another format.
fn entries<'c>(cache: &'c [u8], library: &OsStr) -> Option<Vec<&'c [u8]>> {
    let number = |bytes: &[u8]| Some(u32::from_le_bytes(*bytes.first_chunk()?) as usize);
    let text =
        |field| Some(CStr::from_bytes_until_nul(cache.get(number(field)?..)?).ok()?.to_bytes());
    let count = number(cache.strip_prefix(MAGIC)?)?;
    let mut found = Vec::new();
    for entry in cache.get(HEADER_SIZE..)?.as_chunks::<ENTRY_SIZE>().0.get(..count)? {
        if text(&entry[4..])? == library.as_bytes() {
            found.extend([&entry[..4], text(&entry[8..])?, &entry[12..]]);
        }
    }
    Some(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_machines_own_cache_gives_each_library_its_entries() {
        let cache = std::fs::read(FILE).unwrap();
        assert!(entries(&cache, "libc.so.6".as_ref()).unwrap()[1].ends_with(b"/libc.so.6"));
        assert_eq!(entries(&cache, "libnone.so".as_ref()), Some(Vec::new()));
        assert_eq!(entries(&cache[..99], "libc.so.6".as_ref()), None);
    }

    #[test]
    fn only_a_command_that_lists_the_cache_depends_on_all_of_it() {
        let split = |other: &str| {
            let touches =
                [FILE, "/lib/libz.so.1", other].map(|it| Touch::new(it.as_ref(), Access::Read));
            let all = by_library(touches.into());
            ["/etc/ld.so.cache/libz.so.1", FILE].map(|it| all.iter().any(|own| own.path() == it))
        };
        assert_eq!(split("/bin/gzip"), [true, false]);
        assert_eq!(split("/sbin/ldconfig"), [false, true]);
    }
}
