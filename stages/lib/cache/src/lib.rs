//! Results that are kept between runs, under the digest of all that they depend on.
//!
//! Each entry is one file, written whole and checked when it is read, so that runs and machines can
//! share the folder with no lock. An entry that cannot be read or written only costs its work.

mod loader;
mod states;

use std::fs::{self, File, Permissions};
use std::io::{Seek, SeekFrom};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use object::{Object, ReadCache};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use whybroke_schemas::{Artifact, Digest, Private, copy_atomically};

pub use loader::{by_library, library_state};
pub use states::{dependencies, hold, state};

/// The cache's folder for results. Nothing in it names that folder.
pub const RESULTS: &str = "results";

#[derive(Clone, Default)]
pub struct Cache {
    /// `None` keeps nothing.
    folder: Option<PathBuf>,
    /// Of the running executable, since another version may compute something else.
    program: Digest,
    /// Tells this analysis from all others.
    analysis: Digest,
}

#[derive(Serialize, Deserialize)]
struct Entry<T>(Digest, T);

impl<T: Serialize + DeserializeOwned> Private for Entry<T> {}

impl Cache {
    /// With no `analysis`, this process is one by itself.
    pub fn open(folder: Option<&Path>, analysis: Option<Digest>) -> Result<Cache> {
        let analysis = analysis.unwrap_or_else(new_analysis);
        let Some(folder) = folder else { return Ok(Cache { analysis, ..Cache::default() }) };
        let program = program_digest(&std::env::current_exe()?)?;
        Ok(Cache { analysis, ..Cache::for_program(folder, program) })
    }

    /// For results that several executables share. `program` stands for what has computed them.
    pub fn for_program(folder: &Path, program: Digest) -> Cache {
        Cache { folder: Some(folder.join(RESULTS)), program, analysis: Digest::default() }
    }

    pub fn analysis(&self) -> Digest {
        self.analysis
    }

    /// The folder that was opened.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_ref()?.parent()
    }

    /// Any value can be a key; one of a kind starts with the kind's name.
    pub fn key(&self, parts: &impl Serialize) -> Digest {
        Digest::of_value(&(self.program, parts))
    }

    /// For what a claim rests on, and must be found again in each analysis.
    pub fn key_for_now(&self, parts: &impl Serialize) -> Digest {
        self.key(&(self.analysis, parts))
    }

    pub fn get<T: Serialize + DeserializeOwned>(&self, key: Digest) -> Option<T> {
        let Entry(own, value) = Entry::read(&self.used(key)?).ok()?;
        (own == key).then_some(value)
    }

    pub fn put<T: Serialize + DeserializeOwned>(&self, key: Digest, value: T) {
        self.store(key, |path| Entry(key, value).write(path, &[]));
    }

    /// An entry takes its access from the folder of results, whatever the umask is.
    fn store(&self, key: Digest, write: impl FnOnce(&Path) -> Result<()>) -> Option<()> {
        let (path, mode) = (self.path(key)?, self.folder.as_ref()?.metadata().map(|it| it.mode()));
        let is_new = path.parent().is_some_and(|it| fs::create_dir(it).is_ok());
        write(&path).ok()?;
        if let Some(mode) = mode.ok().filter(|it| it & 0o020 != 0) {
            let folder = path.parent().filter(|_| is_new).map(|it| (it, mode));
            for (place, mode) in folder.into_iter().chain([(&*path, mode & 0o666)]) {
                fs::set_permissions(place, Permissions::from_mode(mode)).ok()?;
            }
        }
        Some(())
    }

    pub fn get_file(&self, key: Digest) -> Option<File> {
        self.kept(self.get(key)?)
    }

    /// Keeps what is left to read of the file, which never has to fit in memory.
    pub fn put_file(&self, key: Digest, file: File) {
        self.keep_rest(file).into_iter().for_each(|digest| self.put(key, digest));
    }

    fn restore(&self, digest: Digest, file: &Path) -> bool {
        self.kept(digest).is_some_and(|kept| copy_atomically(kept, file).is_ok())
    }

    /// Has `write` make the file, unless it has done so for this key before.
    pub fn file(&self, key: Digest, file: &Path, write: impl FnOnce() -> Result<()>) -> Result<()> {
        if !self.get(key).is_some_and(|digest| self.restore(digest, file)) {
            write()?;
            self.put_file(key, File::open(file)?);
        }
        Ok(())
    }

    fn keep_rest(&self, mut file: File) -> Option<Digest> {
        let start = self.folder.as_ref().and_then(|_| file.stream_position().ok())?;
        let digest = Digest::of_reader(&file).ok()?;
        file.seek(SeekFrom::Start(start)).ok()?;
        self.store(digest, |path| copy_atomically(file, path)).map(|()| digest)
    }

    fn kept(&self, digest: Digest) -> Option<File> {
        let mut file = File::open(self.used(digest)?).ok()?;
        let is_whole = Digest::of_reader(&file).ok()? == digest;
        (is_whole && file.rewind().is_ok()).then_some(file)
    }

    fn path(&self, key: Digest) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("{key:.2}/{key}")))
    }

    /// Trimming goes by the time of the last use.
    fn used(&self, key: Digest) -> Option<PathBuf> {
        let path = self.path(key)?;
        let _ = File::open(&path).ok()?.set_modified(SystemTime::now());
        Some(path)
    }
}

/// Stands for an executable's content. Hashing that takes longer than most stages, and most linkers have done it.
pub fn program_digest(program: &Path) -> Result<Digest> {
    let bytes = ReadCache::new(File::open(program)?);
    let id = object::File::parse(&bytes)?.build_id()?.map(Digest::of);
    Ok(id.map_or_else(|| Digest::of_file(program), Ok)?)
}

pub fn new_analysis() -> Digest {
    Digest::of_value(&(SystemTime::now(), std::process::id()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_entry_is_a_miss_and_never_another_value() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::open(Some(folder.path()), None).unwrap();
        let (key, value) = (cache.key(&"test"), "some text".to_owned());
        cache.put(key, value.clone());
        assert_eq!(cache.get(key), Some(value.clone()));
        let path = cache.path(key).unwrap();
        let bytes = std::fs::read(&path).unwrap();
        for index in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[index] ^= 0x10;
            std::fs::write(&path, damaged).unwrap();
            assert!(cache.get::<String>(key).is_none_or(|it| it == value));
        }
    }

    #[test]
    fn the_rest_of_a_file_comes_back_whole_or_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::open(Some(folder.path()), None).unwrap();
        let (key, path) = (cache.key(&"run"), folder.path().join("runs"));
        std::fs::write(&path, "first second").unwrap();
        let mut file = File::open(path).unwrap();
        file.seek_relative(6).unwrap();
        cache.put_file(key, file);
        assert_eq!(std::io::read_to_string(cache.get_file(key).unwrap()).unwrap(), "second");
        std::fs::write(cache.path(Digest::of(b"second")).unwrap(), "sec").unwrap();
        assert!(cache.get_file(key).is_none());
    }
}
