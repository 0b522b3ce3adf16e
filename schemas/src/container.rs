//! The one file format: a checksummed header, then zstd frames of bincode records.
//!
//! `docs/artifacts.md` gives the layout. This is the only module that knows bincode.

use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::{Digest, Kind};

const MAGIC: &[u8; 8] = b"WHYBROKE";
/// A frame is closed after the record that takes it past this size.
const FRAME_TARGET: usize = 1 << 20;
/// Bounds what a length field can make a reader allocate.
const FRAME_LIMIT: usize = 1 << 30;
/// Stands before the size of a frame that [`Reader::next_in_outline`] passes.
const DETAIL: u32 = u32::MAX;
/// Tracing waits for the compressor.
const COMPRESSION_LEVEL: i32 = 1;

/// A type that is stored as one record. `formats.rs` implements it for each public kind.
pub trait Record: Serialize + DeserializeOwned {
    const KIND: Kind;

    /// Reads a record of an older format version, and converts it. `None` if it does not decode.
    fn upgrade(_version: u16, _bytes: &mut Encoded) -> Option<Self> {
        None
    }
}

/// What only the program that wrote it reads again, so that its shape is free to change.
pub trait Private: Serialize + DeserializeOwned {}

impl<T: Private> Record for T {
    const KIND: Kind = Kind::Private;
}

impl<T: Private> Artifact for T {}

/// The rest of a frame.
pub struct Encoded<'f>(&'f [u8]);

impl Encoded<'_> {
    pub(crate) fn take<T: DeserializeOwned>(&mut self) -> Option<T> {
        let config = bincode::config::standard().with_limit::<FRAME_LIMIT>();
        let (record, size) = bincode::serde::decode_from_slice(self.0, config).ok()?;
        self.0 = &self.0[size..];
        Some(record)
    }
}

/// An artifact that is one record, read and written whole.
pub trait Artifact: Record {
    fn read(path: &Path) -> Result<Self> {
        let mut reader = Reader::open(path, Self::KIND)?;
        let record = reader.next()?.ok_or_else(|| reader.damaged("it holds no record"))?;
        ensure!(reader.next::<Self>()?.is_none(), reader.damaged("it holds a second record"));
        Ok(record)
    }

    /// `inputs` are the hashes of what the artifact was made from.
    fn write(&self, path: &Path, inputs: &[Digest]) -> Result<()> {
        let mut writer = Writer::create(path, Self::KIND, inputs)?;
        writer.push(self)?;
        writer.finish()
    }
}

#[derive(Debug)]
pub struct Header {
    pub kind: Kind,
    pub version: u16,
    pub inputs: Vec<Digest>,
}

impl Header {
    /// The digest of an artifact less its header, which stays the same whatever it was made from.
    pub fn digest_of_body(path: &Path) -> Result<Digest> {
        Digest::of_reader(Header::open(path)?.1)
            .with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn read(path: &Path) -> Result<Header> {
        Ok(Header::open(path)?.0)
    }

    fn open(path: &Path) -> Result<(Header, BufReader<File>)> {
        let name = path.display();
        let unreadable = || format!("cannot read {name}");
        let mut file = BufReader::new(File::open(path).with_context(unreadable)?);
        let mut bytes = read_up_to(&mut file, 16).with_context(unreadable)?;
        ensure!(
            bytes.iter().zip(MAGIC).all(|(found, wanted)| found == wanted),
            "{name} is not a whybroke artifact; give a file that a stage wrote with -o"
        );
        let cut_short = || damaged(path, None, "it is cut short");
        ensure!(bytes.len() == 16, cut_short());
        let field = |at: usize| u16::from_le_bytes([bytes[at], bytes[at + 1]]);
        let (code, version) = (field(8), field(10));
        let inputs_end = 16 + 32 * (usize::from(field(12)) | usize::from(field(14)) << 16);
        bytes.extend(read_up_to(&mut file, inputs_end + 8 - 16).with_context(unreadable)?);
        let (covered, checksum) = bytes.split_at_checked(inputs_end).ok_or_else(cut_short)?;
        ensure!(checksum.len() == 8, cut_short());
        ensure!(
            checksum == &Digest::of(covered).0[..8],
            damaged(path, None, "its header fails its checksum")
        );
        let Some(kind) = Kind::from_code(code).filter(|kind| version <= kind.version()) else {
            bail!("{name} was written by a newer whybroke (format {version}); upgrade to read it");
        };
        let inputs = covered[16..].as_chunks().0.iter().copied().map(Digest).collect();
        Ok((Header { kind, version, inputs }, file))
    }

    fn encode(&self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        bytes.extend((self.kind as u16).to_le_bytes());
        bytes.extend(self.version.to_le_bytes());
        bytes.extend((self.inputs.len() as u32).to_le_bytes());
        bytes.extend(self.inputs.iter().flat_map(|input| input.0));
        let checksum = Digest::of(&bytes);
        bytes.extend(&checksum.0[..8]);
        bytes
    }
}

pub(crate) struct Reader {
    path: PathBuf,
    kind: Kind,
    version: u16,
    file: BufReader<File>,
    frame: Vec<u8>,
    /// Where the frame lies in the file.
    frame_start: u64,
    position: usize,
}

impl Reader {
    pub(crate) fn open(path: &Path, kind: Kind) -> Result<Reader> {
        let (header, file) = Header::open(path)?;
        ensure!(
            header.kind == kind,
            "{} holds {}, not {kind}; give a file that {} wrote",
            path.display(),
            header.kind,
            kind.producer()
        );
        Ok(Reader {
            path: path.to_owned(),
            kind,
            version: header.version,
            file,
            frame: Vec::new(),
            frame_start: 0,
            position: 0,
        })
    }

    /// The next record, or `None` once, at the end mark.
    pub(crate) fn next<T: Record>(&mut self) -> Result<Option<T>> {
        self.record(true)
    }

    /// As [`Reader::next`], but need not yield what [`Writer::push_detail`] took.
    pub(crate) fn next_in_outline<T: Record>(&mut self) -> Result<Option<T>> {
        self.record(false)
    }

    fn record<T: Record>(&mut self, wants_detail: bool) -> Result<Option<T>> {
        if self.is_between_frames() && !self.next_frame(wants_detail)? {
            return Ok(None);
        }
        let mut rest = Encoded(&self.frame[self.position..]);
        let is_current = self.version == self.kind.version();
        let record = if is_current { rest.take() } else { T::upgrade(self.version, &mut rest) };
        self.position = self.frame.len() - rest.0.len();
        record.map(Some).ok_or_else(|| self.damaged("a record does not decode"))
    }

    pub(crate) fn damaged(&self, cause: &str) -> Error {
        damaged(&self.path, Some(self.kind), cause)
    }

    pub(crate) fn is_between_frames(&self) -> bool {
        self.position == self.frame.len()
    }

    /// Where the frame of the latest record starts, for [`Reader::seek`].
    pub(crate) fn frame_start(&self) -> u64 {
        self.frame_start
    }

    pub(crate) fn seek(&mut self, frame_start: u64) -> Result<()> {
        self.position = self.frame.len();
        Ok(self.file.seek(SeekFrom::Start(frame_start)).map(drop)?)
    }

    pub(crate) fn skip_frame(&mut self) -> Result<()> {
        let size = self.frame_size()?;
        Ok(self.file.seek_relative(size as i64)?)
    }

    fn frame_size(&mut self) -> Result<usize> {
        Ok(self.read_exactly(4)?.iter().rfold(0, |n, &byte| n << 8 | usize::from(byte)))
    }

    fn next_frame(&mut self, wants_detail: bool) -> Result<bool> {
        self.frame_start = self.file.stream_position()?;
        let mut size = self.frame_size()?;
        while size == DETAIL as usize {
            if !wants_detail {
                self.skip_frame()?;
            }
            size = self.frame_size()?;
        }
        if size == 0 {
            ensure!(
                read_up_to(&mut self.file, 1)?.is_empty(),
                self.damaged("data follows its end")
            );
            return Ok(false);
        }
        let compressed = self.read_exactly(size)?;
        let size = zstd::zstd_safe::get_frame_content_size(&compressed).ok().flatten();
        self.frame.clear();
        self.position = 0;
        size.filter(|&it| it <= FRAME_LIMIT as u64)
            .and_then(|it| self.frame.try_reserve(it as usize).ok())
            .and_then(|()| zstd::zstd_safe::decompress(&mut self.frame, &compressed).ok())
            .ok_or_else(|| self.damaged("a frame fails its checksum"))?;
        Ok(true)
    }

    fn read_exactly(&mut self, size: usize) -> Result<Vec<u8>> {
        let bytes = read_up_to(&mut self.file, size)
            .with_context(|| format!("cannot read {}", self.path.display()))?;
        ensure!(bytes.len() == size, self.damaged("it is cut short"));
        Ok(bytes)
    }
}

pub(crate) struct Writer {
    file: PendingFile,
    compressor: zstd::bulk::Compressor<'static>,
    frame: Vec<u8>,
    is_detail: bool,
}

impl Writer {
    pub(crate) fn create(path: &Path, kind: Kind, inputs: &[Digest]) -> Result<Writer> {
        let mut file = PendingFile::create(path)?;
        file.append(&Header { kind, version: kind.version(), inputs: inputs.to_vec() }.encode())?;
        let mut compressor = zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?;
        compressor.include_checksum(true)?;
        Ok(Writer { file, compressor, frame: Vec::new(), is_detail: false })
    }

    pub(crate) fn push(&mut self, record: &impl Serialize) -> Result<()> {
        self.push_as(record, false)
    }

    /// For a large record that some readers do not need.
    pub(crate) fn push_detail(&mut self, record: &impl Serialize) -> Result<()> {
        self.push_as(record, true)
    }

    fn push_as(&mut self, record: &impl Serialize, is_detail: bool) -> Result<()> {
        if self.is_detail != is_detail {
            self.close_frame()?;
            self.is_detail = is_detail;
        }
        let config = bincode::config::standard();
        bincode::serde::encode_into_std_write(record, &mut self.frame, config)?;
        if self.frame.len() >= FRAME_TARGET {
            self.close_frame()?;
        }
        Ok(())
    }

    /// How many bytes the closed frames and the header take.
    pub(crate) fn position(&self) -> Result<u64> {
        Ok(self.file.temporary.as_file().metadata()?.len())
    }

    pub(crate) fn frames_from(&self, position: u64) -> Result<File> {
        let mut file = self.file.temporary.reopen()?;
        file.seek(SeekFrom::Start(position))?;
        Ok(file)
    }

    /// Drops the closed frames from this position on.
    pub(crate) fn rewind(&mut self, position: u64) -> Result<()> {
        self.file.temporary.as_file().set_len(position)?;
        Ok(self.file.temporary.seek(SeekFrom::Start(position)).map(drop)?)
    }

    pub(crate) fn push_frames(&mut self, frames: File) -> Result<()> {
        self.close_frame()?;
        self.file.append_rest(frames)
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.close_frame()?;
        self.file.append(&0u32.to_le_bytes())?;
        self.file.commit()
    }

    pub(crate) fn close_frame(&mut self) -> Result<()> {
        if self.frame.is_empty() {
            return Ok(());
        }
        ensure!(
            self.frame.len() < FRAME_LIMIT,
            "cannot write {}: one record is past the limit of 1 GiB",
            self.file.path.display()
        );
        let compressed = self.compressor.compress(&self.frame)?;
        self.frame.clear();
        if self.is_detail {
            self.file.append(&DETAIL.to_le_bytes())?;
        }
        self.file.append(&(compressed.len() as u32).to_le_bytes())?;
        self.file.append(&compressed)
    }
}

impl Digest {
    pub fn of_value(value: &impl Serialize) -> Digest {
        let bytes = bincode::serde::encode_to_vec(value, bincode::config::standard());
        Digest::of(&bytes.expect("any plain value can be encoded"))
    }
}

/// Writes a file that no reader can see half done.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = PendingFile::create(path)?;
    file.append(bytes)?;
    file.commit()
}

/// As [`write_atomically`], for what is left to read of a file.
pub fn copy_atomically(from: File, to: &Path) -> Result<()> {
    let mut file = PendingFile::create(to)?;
    file.append_rest(from)?;
    file.commit()
}

/// A file under a unique temporary name, since a requeued job may run beside its first copy.
struct PendingFile {
    path: PathBuf,
    temporary: NamedTempFile,
}

impl PendingFile {
    fn create(path: &Path) -> Result<PendingFile> {
        let folder = path.parent().unwrap_or(Path::new("."));
        let temporary = fs::create_dir_all(folder).and_then(|()| {
            tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)
        });
        Ok(PendingFile { path: path.to_owned(), temporary: temporary.map_err(unwritable(path))? })
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.temporary.as_file().write_all(bytes).map_err(unwritable(&self.path))
    }

    fn append_rest(&mut self, mut from: File) -> Result<()> {
        io::copy(&mut from, self.temporary.as_file_mut()).map(drop).map_err(unwritable(&self.path))
    }

    fn commit(self) -> Result<()> {
        self.temporary.persist(&self.path).map_err(|error| unwritable(&self.path)(error.error))?;
        Ok(())
    }
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| anyhow!("cannot write {}: {error}", path.display())
}

fn damaged(path: &Path, kind: Option<Kind>, cause: &str) -> Error {
    let producer = kind.map_or("the stage that wrote it", Kind::producer);
    anyhow!("{} is damaged: {cause}; delete it and run {producer} again", path.display())
}

/// Allocates little more than the input really holds, whatever `size` claims.
fn read_up_to(input: &mut impl Read, size: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size.min(2 * FRAME_TARGET));
    input.take(size as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Record for String {
        const KIND: Kind = Kind::Traces;

        fn upgrade(version: u16, bytes: &mut Encoded) -> Option<String> {
            Some(format!("{} in version {version}", bytes.take::<u8>()?))
        }
    }

    #[test]
    fn each_record_of_an_older_version_is_converted() {
        let file = NamedTempFile::new().unwrap();
        let mut writer = Writer::create(file.path(), Kind::Traces, &[]).unwrap();
        [7u8, 8].iter().for_each(|record| writer.push(record).unwrap());
        writer.finish().unwrap();
        let header = Header { kind: Kind::Traces, version: 0, inputs: Vec::new() }.encode();
        let body = fs::read(file.path()).unwrap().split_off(header.len());
        fs::write(file.path(), [header, body].concat()).unwrap();
        assert_eq!(read(file.path()).unwrap(), ["7 in version 0", "8 in version 0"]);
    }

    fn write(path: &Path, records: &[String]) {
        let mut writer = Writer::create(path, Kind::Traces, &[Digest::of(b"input")]).unwrap();
        records.iter().for_each(|record| writer.push(record).unwrap());
        writer.finish().unwrap();
    }

    fn read(path: &Path) -> Result<Vec<String>> {
        let mut reader = Reader::open(path, Kind::Traces)?;
        std::iter::from_fn(|| reader.next().transpose()).collect()
    }

    #[test]
    fn records_survive_across_frames() {
        let file = NamedTempFile::new().unwrap();
        let records: Vec<_> = (0..300_000).map(|n| format!("record {n}")).collect();
        write(file.path(), &records);
        assert_eq!(read(file.path()).unwrap(), records);
        assert_eq!(Header::read(file.path()).unwrap().inputs, [Digest::of(b"input")]);
    }

    #[test]
    fn an_outline_passes_the_detail_and_still_notices_a_cut() {
        let file = NamedTempFile::new().unwrap();
        let mut writer = Writer::create(file.path(), Kind::Traces, &[]).unwrap();
        for record in ["first", "detail", "detail", "second", "detail"] {
            match record {
                "detail" => writer.push_detail(&record).unwrap(),
                _ => writer.push(&record).unwrap(),
            }
        }
        writer.finish().unwrap();
        let outline = || -> Result<Vec<String>> {
            let mut reader = Reader::open(file.path(), Kind::Traces)?;
            std::iter::from_fn(|| reader.next_in_outline().transpose()).collect()
        };
        assert_eq!(read(file.path()).unwrap(), ["first", "detail", "detail", "second", "detail"]);
        assert_eq!(outline().unwrap(), ["first", "second"]);
        let bytes = fs::read(file.path()).unwrap();
        for size in 0..bytes.len() {
            fs::write(file.path(), &bytes[..size]).unwrap();
            assert!(outline().unwrap_err().to_string().contains("cut short"), "{size}");
        }
    }

    #[test]
    fn every_truncation_is_named() {
        let file = NamedTempFile::new().unwrap();
        write(file.path(), &["some text".into()]);
        let bytes = fs::read(file.path()).unwrap();
        for size in 0..bytes.len() {
            fs::write(file.path(), &bytes[..size]).unwrap();
            let error = read(file.path()).unwrap_err().to_string();
            assert!(error.contains("cut short"), "{size}: {error}");
        }
    }

    #[test]
    fn no_flipped_bit_changes_the_records_unnoticed() {
        let file = NamedTempFile::new().unwrap();
        let records = ["some text".to_owned(), "more text".to_owned()];
        write(file.path(), &records);
        let bytes = fs::read(file.path()).unwrap();
        for bit in 0..bytes.len() * 8 {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            fs::write(file.path(), flipped).unwrap();
            match read(file.path()) {
                Ok(found) => assert_eq!(found, records),
                Err(error) => assert!(error.to_string().contains(file.path().to_str().unwrap())),
            }
        }
    }

    #[test]
    fn another_kind_and_a_newer_version_are_named() {
        let file = NamedTempFile::new().unwrap();
        write(file.path(), &[]);
        let error = Reader::open(file.path(), Kind::Plan).err().unwrap().to_string();
        assert!(error.contains("holds traces, not plan"), "{error}");

        let header = Header { kind: Kind::Traces, version: 99, inputs: Vec::new() };
        fs::write(file.path(), header.encode()).unwrap();
        assert!(read(file.path()).unwrap_err().to_string().contains("newer whybroke"));
    }
}
