//! Reads the small files that users write: configurations, test lists and networks.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

const TEXT_FILE_LIMIT: usize = 64 << 20;

pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|it| it.take(TEXT_FILE_LIMIT as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        bytes.len() <= TEXT_FILE_LIMIT,
        "{} is past the limit of 64 MiB; is it the right file?",
        path.display()
    );
    Ok(bytes)
}

/// Turns a file with a byte order mark into UTF-8. Any other stays as it is, like the file names and
/// the lines of source that it spells.
pub fn without_byte_order_mark(bytes: Vec<u8>) -> Vec<u8> {
    match encoding_rs::Encoding::for_bom(&bytes) {
        Some((encoding, _)) => encoding.decode(&bytes).0.into_owned().into_bytes(),
        None => bytes,
    }
}

pub fn read_text(path: &Path) -> Result<String> {
    let bytes = read_bytes(path)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !is_malformed,
        crate::wrong_call!("{} is not UTF-8; save it in that encoding", path.display())
    );
    Ok(text.into_owned())
}
