//! What /proc says about a process.

use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::tracee::Tracee;

const PAGE: u64 = 4096;
/// Linux maps nothing below this, by default.
const LOWEST_ADDRESS: u64 = 0x10000;

/// The mappings in order of address, each with its file.
pub(super) struct Maps(Vec<(Range<u64>, PathBuf)>);

impl Maps {
    pub(super) fn read(tracee: Tracee) -> Result<Maps> {
        let mapping = |line: &[u8]| {
            let mut fields = line.splitn(6, |&byte| byte == b' ');
            let (start, end) = std::str::from_utf8(fields.next()?).ok()?.split_once('-')?;
            let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
            Some((
                range,
                OsStr::from_bytes(fields.nth(4).unwrap_or_default().trim_ascii_start()).into(),
            ))
        };
        let text = read(tracee, "maps")?;
        Ok(Maps(text.split(|&byte| byte == b'\n').filter_map(mapping).collect()))
    }

    pub(super) fn base_of(&self, file: &Path) -> Option<u64> {
        self.0.iter().find(|mapping| mapping.1 == file).map(|mapping| mapping.0.start)
    }

    pub(super) fn file_at(&self, address: u64) -> Option<&Path> {
        self.0.iter().find(|mapping| mapping.0.contains(&address)).map(|it| it.1.as_path())
    }

    /// Where the C library and the sanitizers that replace its allocator are mapped, and their files.
    pub(super) fn runtimes(&self) -> impl Iterator<Item = (u64, &Path)> {
        ["libc.so", "libc-2", "libasan.so", "liblsan.so", "libtsan.so"].into_iter().filter_map(
            |start| {
                let is_it = |name: &OsStr| name.as_bytes().starts_with(start.as_bytes());
                self.0
                    .iter()
                    .find(|it| it.1.file_name().is_some_and(is_it))
                    .map(|it| (it.0.start, it.1.as_path()))
            },
        )
    }

    /// The nearest free range that ends at `address`, rounded up to a page, or below it.
    pub(super) fn gap_below(&self, address: u64, size: u64) -> Option<u64> {
        let address = address.next_multiple_of(PAGE);
        let mut start = address.checked_sub(size.next_multiple_of(PAGE))?;
        for (used, _) in self.0.iter().rev().filter(|mapping| mapping.0.start < address) {
            if used.end > start {
                start = used.start.checked_sub(size.next_multiple_of(PAGE))?;
            }
        }
        (start >= LOWEST_ADDRESS).then_some(start)
    }
}

/// Where the dynamic loader is mapped; `None` in a static program.
pub(super) fn loader_base(tracee: Tracee) -> Result<Option<u64>> {
    let bytes = read(tracee, "auxv")?;
    let words: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
    let entry = words.chunks_exact(2).find(|entry| entry[0] == nix::libc::AT_BASE);
    Ok(entry.map(|entry| entry[1]).filter(|&base| base != 0))
}

/// The process that a thread belongs to.
pub(super) fn process_of(tracee: Tracee) -> Result<i32> {
    Ok(status(tracee, "Tgid:")?.parse()?)
}

/// Whether the process has a handler for a signal.
pub(super) fn catches(tracee: Tracee, signal: i32) -> Result<bool> {
    Ok(u64::from_str_radix(&status(tracee, "SigCgt:")?, 16)? >> (signal - 1) & 1 == 1)
}

fn status(tracee: Tracee, field: &str) -> Result<String> {
    let status = read(tracee, "status")?;
    let status = String::from_utf8_lossy(&status);
    let value = status.lines().find_map(|line| line.strip_prefix(field));
    Ok(value.with_context(|| format!("/proc has no {field} for a thread"))?.trim().to_owned())
}

/// A file of `/proc` has no size, so `fs::read` would start with a few bytes at a time.
fn read(tracee: Tracee, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1 << 14);
    fs::File::open(format!("/proc/{}/{name}", tracee.0))?.read_to_end(&mut bytes)?;
    Ok(bytes)
}
