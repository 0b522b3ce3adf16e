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

pub fn read_text(path: &Path) -> Result<String> {
    let bytes = read_bytes(path)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !is_malformed,
        crate::wrong_call!("{} is not UTF-8; save it in that encoding", path.display())
    );
    Ok(text.into_owned())
}
