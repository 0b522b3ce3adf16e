//! Cuts one of Daikon's files into records, which blank lines separate.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Error, Result, anyhow, ensure};
use flate2::read::MultiGzDecoder;

const BLOCK: usize = 256 << 10;
const RECORD_LIMIT: usize = 64 << 20;

pub(super) struct DaikonRecords<'r> {
    path: &'r Path,
    input: Box<dyn Read>,
    buffer: Vec<u8>,
    /// Where in the buffer the next line starts, and how many precede it in the file.
    start: usize,
    line: u64,
    is_all_read: bool,
}

/// One record of a file. It iterates over its lines, with the spaces around them trimmed.
#[derive(Clone)]
pub(super) struct DaikonRecord<'r> {
    path: &'r Path,
    rest: &'r [u8],
    /// The number of the line that was yielded last.
    line: u64,
}

impl<'r> DaikonRecords<'r> {
    pub(super) fn open(path: &'r Path) -> Result<DaikonRecords<'r>> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let is_packed = path.extension().is_some_and(|it| it == "gz");
        let input: Box<dyn Read> =
            if is_packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let mut records = DaikonRecords {
            path,
            input,
            buffer: Vec::new(),
            start: 0,
            line: 0,
            is_all_read: false,
        };
        records.fill()?;
        ensure!(
            !records.buffer.iter().take(16).any(|&it| it == 0),
            "{} is not plain text; save it as UTF-8, or end its name in .gz if it is gzipped",
            path.display()
        );
        records.start = if records.buffer.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        Ok(records)
    }

    pub(super) fn next(&mut self) -> Result<Option<DaikonRecord<'_>>> {
        loop {
            let rest = &self.buffer[self.start..];
            let Some(length) = rest.iter().position(|&it| it == b'\n') else {
                if self.is_all_read {
                    return Ok(None);
                }
                self.fill()?;
                continue;
            };
            if matches!(rest[..length].trim_ascii(), [] | [b'#', ..] | [b'/', b'/', ..]) {
                (self.start, self.line) = (self.start + length + 1, self.line + 1);
            } else if let Some(end) = end_of_record(rest) {
                let (rest, line) = (&self.buffer[self.start..][..end], self.line);
                (self.start, self.line) =
                    (self.start + end, line + memchr::memchr_iter(b'\n', rest).count() as u64);
                return Ok(Some(DaikonRecord { path: self.path, rest, line }));
            } else {
                self.fill()?;
            }
        }
    }

    fn fill(&mut self) -> Result<()> {
        self.buffer.drain(..self.start);
        self.start = 0;
        let (place, held) = (self.path.display(), self.buffer.len());
        ensure!(held < RECORD_LIMIT, "{place}:{}: a record is larger than 64 MiB", self.line + 1);
        let read = self.input.by_ref().take(BLOCK.max(held) as u64).read_to_end(&mut self.buffer);
        if read.with_context(|| format!("cannot read {place} past line {}", self.line))? == 0 {
            self.is_all_read = true;
            self.buffer.extend(b"\n\n");
        }
        Ok(())
    }
}

/// Where the first blank line starts.
fn end_of_record(text: &[u8]) -> Option<usize> {
    // A blank line needs a newline that is followed by white space. That is rare, so whole blocks
    // without one are skipped at once.
    let may_end = |(own, next): (&u8, &u8)| (*own == b'\n') & (*next <= b' ');
    let blocks = text.chunks(32).zip(text.get(1..)?.chunks(32)).enumerate();
    let likely = blocks
        .filter(|(_, (own, next))| own.iter().zip(*next).fold(false, |any, it| any | may_end(it)));
    let mut starts = likely.flat_map(|(block, (own, next))| {
        own.iter()
            .zip(next)
            .enumerate()
            .filter(|it| may_end(it.1))
            .map(move |it| 32 * block + it.0 + 1)
    });
    starts.find(|&it| text[it..].iter().find(|it| !b" \t\r".contains(it)) == Some(&b'\n'))
}

impl DaikonRecord<'_> {
    /// Makes an error that points to the line that was yielded last.
    pub(super) fn error(&self, message: impl std::fmt::Display) -> Error {
        anyhow!("{}:{}: {message}", self.path.display(), self.line)
    }

    /// Consumes the next line if it equals `expected`.
    #[inline]
    pub(super) fn takes(&mut self, expected: &[u8]) -> bool {
        let mut after = self.clone();
        if let Some([b'\n', rest @ ..]) = self.rest.strip_prefix(expected) {
            (self.rest, self.line) = (rest, self.line + 1);
        } else if after.next() == Some(expected) {
            *self = after;
        } else {
            return false;
        }
        true
    }
}

impl<'r> Iterator for DaikonRecord<'r> {
    type Item = &'r [u8];

    #[inline]
    fn next(&mut self) -> Option<&'r [u8]> {
        let (line, rest) = self.rest.split_at(self.rest.iter().position(|&it| it == b'\n')?);
        (self.rest, self.line) = (&rest[1..], self.line + 1);
        Some(line.trim_ascii())
    }
}
