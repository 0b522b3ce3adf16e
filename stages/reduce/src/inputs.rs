//! The files that are reduced: one, several, or those of a folder.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;
use whybroke_cli::wrong_call;
use whybroke_file_reducer::INPUT_SIZE_LIMIT;

const FILE_LIMIT: usize = 10_000;

#[derive(Clone)]
pub struct Input {
    pub given: PathBuf,
    /// Its path in the script's working directory.
    pub name: PathBuf,
    pub output: PathBuf,
    pub permissions: Permissions,
    pub bytes: Vec<u8>,
}

pub struct Inputs {
    pub files: Vec<Input>,
    /// What the script gets as its arguments, relative to its working directory.
    pub arguments: Vec<PathBuf>,
    /// Where the result of a folder goes. Its files may be left out there.
    pub folder: Option<PathBuf>,
}

impl Inputs {
    pub fn read(paths: &[PathBuf], output: Option<&Path>) -> Result<Inputs> {
        let mut inputs = Inputs { files: Vec::new(), arguments: Vec::new(), folder: None };
        let unreadable = |path: &Path| format!("cannot read {}", path.display());
        for path in paths {
            let whole = path.canonicalize().with_context(|| unreadable(path))?;
            let base =
                PathBuf::from(path.file_name().or(whole.file_name()).context("FILE has no name")?);
            let is_below =
                path.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir));
            let name = if paths.len() > 1 && is_below {
                path.components().filter(|it| *it != Component::CurDir).collect()
            } else {
                base
            };
            let beside =
                if path.file_name().is_some() { path.components().collect() } else { whole };
            let own_output = match output {
                Some(output) if paths.len() > 1 => output.join(&name),
                _ => output.map_or(beside.with_added_extension("reduced"), Path::to_owned),
            };
            ensure!(
                !inputs.arguments.contains(&name),
                wrong_call!("two inputs are both named {}", name.display())
            );
            if path.is_dir() {
                ensure!(paths.len() == 1, wrong_call!("give one folder, or several files"));
                let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
                for entry in walk.filter_entry(|it| it.depth() == 0 || it.file_name() != ".git") {
                    let entry = entry.with_context(|| unreadable(path))?;
                    let inner = entry.path().strip_prefix(path)?;
                    if !entry.file_type().is_dir() {
                        inputs.add(entry.path(), name.join(inner), own_output.join(inner))?;
                    }
                }
                ensure!(!inputs.files.is_empty(), "{} holds no file", path.display());
                ensure!(
                    own_output
                        .read_dir()
                        .map_or(!own_output.exists(), |mut it| it.next().is_none()),
                    wrong_call!(
                        "the output {} exists; remove it, or name a new folder with --output",
                        own_output.display()
                    )
                );
                inputs.folder = Some(own_output);
            } else {
                inputs.add(path, name.clone(), own_output)?;
            }
            inputs.arguments.push(name);
        }
        let sizes = inputs.files.iter().flat_map(|it| it.given.metadata()).map(|it| it.len());
        ensure!(
            inputs.files.len() == 1 || sizes.sum::<u64>() <= INPUT_SIZE_LIMIT as u64,
            "the inputs are larger than the limit of {} MiB",
            INPUT_SIZE_LIMIT >> 20
        );
        for file in &mut inputs.files {
            file.bytes = read_within_limit(&file.given).with_context(|| unreadable(&file.given))?;
        }
        Ok(inputs)
    }

    fn add(&mut self, path: &Path, name: PathBuf, output: PathBuf) -> Result<()> {
        ensure!(self.files.len() < FILE_LIMIT, "there are more than {FILE_LIMIT} files");
        let permissions = Permissions::from_mode(path.metadata()?.mode() & 0o777 | 0o600);
        self.files.push(Input {
            given: path.to_owned(),
            name,
            output,
            permissions,
            bytes: Vec::new(),
        });
        Ok(())
    }
}

impl Input {
    pub fn write_under(&self, folder: &Path, bytes: &[u8]) -> Result<()> {
        let path = folder.join(&self.name);
        fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, bytes))
            .and_then(|()| fs::set_permissions(&path, self.permissions.clone()))
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

pub fn read_within_limit(path: &Path) -> io::Result<Vec<u8>> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    if File::open(path)?.take(INPUT_SIZE_LIMIT as u64 + 1).read_to_end(&mut bytes)?
        > INPUT_SIZE_LIMIT
    {
        let limit = INPUT_SIZE_LIMIT >> 20;
        return Err(io::Error::other(format!("it is larger than the limit of {limit} MiB")));
    }
    Ok(bytes)
}
