//! Puts the shim in front of every compiler that a build could name.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::Result;
use whybroke_process::{find_in, search_path, sibling};
use whybroke_schemas::Artifact;
use whybroke_schemas::Digest;
use whybroke_schemas::build::Mix;

use whybroke_schemas::changes::VARIABLES_FOLDER;
use whybroke_sources::Tree;

use crate::{Order, copy, shim};

const COMPILERS: &[&str] = &["cc", "c++", "gcc", "g++", "clang", "clang++", "c89", "c99"];
const COMPILER_VARIABLES: &[&str] = &["CC", "CXX"];
pub(crate) struct Compilers {
    folder: PathBuf,
    /// `CC` and `CXX`, where they named a compiler by its path.
    redirected: Vec<(&'static str, PathBuf)>,
    search_path: Vec<PathBuf>,
}

/// What a version adds to our environment.
#[derive(Default, serde::Serialize)]
pub(crate) struct Variables {
    values: BTreeMap<OsString, OsString>,
    #[serde(skip)]
    tools: OnceLock<BTreeMap<OsString, PathBuf>>,
}

impl Variables {
    pub(crate) fn of(tree: &Tree) -> Result<Variables> {
        let name = |path| Some((path, Path::new(path).strip_prefix(VARIABLES_FOLDER).ok()?));
        let own = tree.files.keys().filter_map(name);
        let values =
            own.map(|(path, name)| Ok((name.into(), OsString::from_vec(tree.read(path)?))));
        Ok(Variables { values: values.collect::<Result<_>>()?, tools: OnceLock::new() })
    }

    /// By the name of its stand-in.
    fn tools(&self) -> &BTreeMap<OsString, PathBuf> {
        self.tools.get_or_init(|| find_tools(self))
    }

    fn get(&self, name: &str) -> Option<OsString> {
        self.values
            .get(OsStr::new(name))
            .cloned()
            .or_else(|| whybroke_process::user_variables().get(OsStr::new(name)).cloned())
    }

    fn search_path(&self) -> Vec<PathBuf> {
        std::env::split_paths(&self.get("PATH").unwrap_or_default()).collect()
    }
}

impl Compilers {
    /// Each stand-in is a script that names the real tool, since CMake and libtool remember its
    /// path and may call it later, outside our environment.
    pub(crate) fn install(
        (slot, root): (&Path, &Path),
        Order { recipe, setting, builds_lowered, .. }: &Order,
        cache: &Path,
        toolchain: Digest,
        variables: &Variables,
    ) -> Result<Compilers> {
        let folder = stand_ins(slot);
        let redirect = |(variable, real): (&'static str, PathBuf)| {
            Some((variable, folder.join(real.file_name()?)))
        };
        let redirected = named_by_path(variables).filter_map(redirect).collect();
        whybroke_sources::remove(&folder)?;
        fs::create_dir_all(&folder)?;
        if recipe.mix != Mix::default() {
            recipe.mix.write(&crate::mix::file(slot), &[])?;
        }
        recipe.draft.iter().try_for_each(|it| it.write(&draft_file(slot), &[]))?;
        let (shim, secrets) = (sibling("whybroke-shim")?, whybroke_secrets::registry_folder());
        for (name, real) in variables.tools() {
            let toolchain = toolchain.to_string();
            let mut words: Vec<&OsStr> =
                vec![shim.as_ref(), "--toolchain".as_ref(), toolchain.as_ref()];
            let paths = [("--slot", slot), ("--root", root), ("--cache", cache), ("--tool", real)];
            for (option, path) in
                paths.into_iter().chain(secrets.as_deref().map(|it| ("--secrets", it)))
            {
                words.extend([option.as_ref(), path.as_os_str()]);
            }
            let flags = [
                ("--strip", base_name(name) == Some("strip")),
                ("--keep-optimisation", recipe.keep_optimisation),
                ("--ignore-warnings", recipe.ignore_warnings),
                ("--watched", !recipe.is_plain),
                ("--lean", recipe.is_lean),
                ("--builds-lowered", *builds_lowered),
                ("--variant", setting.is_some()),
                ("--", true),
            ];
            words.extend(flags.iter().filter(|it| it.1).map(|it| OsStr::new(it.0)));
            let call = shlex::bytes::try_join(words.into_iter().map(OsStr::as_bytes))?;
            fs::write(folder.join(name), [b"#!/bin/sh\nexec ", &call[..], b" \"$@\"\n"].concat())?;
            fs::set_permissions(folder.join(name), Permissions::from_mode(0o755))?;
        }
        Ok(Compilers { folder, redirected, search_path: variables.search_path() })
    }

    pub(crate) fn apply(&self, command: &mut Command, configuring: bool) -> Result<()> {
        let path = std::iter::once(self.folder.clone()).chain(self.search_path.clone());
        command.env("PATH", std::env::join_paths(path)?).envs(self.redirected.iter().cloned());
        // A hit in ccache would never reach the shim.
        command.env("CCACHE_DISABLE", "1");
        if configuring {
            command.env(shim::CONFIGURING, "1");
        }
        Ok(())
    }
}

/// The folder of a slot that comes first on PATH.
pub(crate) fn stand_ins(slot: &Path) -> PathBuf {
    slot.join("bin")
}

/// Holds the recipe's draft, if it has one.
pub(crate) fn draft_file(slot: &Path) -> PathBuf {
    stand_ins(slot).join(".draft")
}

/// A wrapper such as ccache looks along PATH for the compiler, and must not find the shim again.
pub(crate) fn real_command(tool: &Path, slot: &Path) -> Result<Command> {
    let path = std::env::join_paths(search_path().iter().filter(|it| **it != stand_ins(slot)))?;
    let mut command = Command::new(tool);
    command.env("PATH", path);
    Ok(command)
}

/// Changes when a compiler or the user's lasting environment does. A version's own variables only
/// count as far as they choose compilers, so that versions share their objects.
pub(crate) fn toolchain(variables: &Variables) -> Digest {
    Digest::of_value(&(stamps(variables), whybroke_process::lasting_environment()))
}

fn stamps(variables: &Variables) -> Digest {
    let stamp = |real: &PathBuf| {
        format!("{:?} {:?}", real.canonicalize(), real.metadata().and_then(|it| it.modified()))
    };
    Digest::of_value(&Vec::from_iter(variables.tools().values().map(stamp)))
}

fn find_tools(variables: &Variables) -> BTreeMap<OsString, PathBuf> {
    let folders = variables.search_path();
    // `/bin` is often a link to `/usr/bin`, which is large.
    let distinct = BTreeSet::from_iter(folders.iter().flat_map(fs::canonicalize));
    let names = distinct.iter().flat_map(fs::read_dir).flatten().flatten().map(|it| it.file_name());
    let is_tool = |name: &OsString| {
        base_name(name).is_some_and(|base| base == "strip" || COMPILERS.contains(&base))
    };
    let paths = names
        .filter(is_tool)
        .filter_map(|it| find_in(&folders, it))
        .chain(named_by_path(variables).map(|it| it.1));
    paths.filter_map(|real| Some((real.file_name()?.to_owned(), real))).collect()
}

fn named_by_path(variables: &Variables) -> impl Iterator<Item = (&'static str, PathBuf)> {
    let values =
        COMPILER_VARIABLES.iter().filter_map(|&it| Some((it, PathBuf::from(variables.get(it)?))));
    values.filter(|(_, real)| real.is_absolute() && real.is_file())
}

/// GCC resolves each part of each system header's path, which is most of what a watch sees of it.
/// The flag against that, if the tool is GCC itself and no wrapper.
pub(crate) fn quieting(tool: &Path) -> Option<OsString> {
    let real = tool.canonicalize().ok()?;
    let is_gcc =
        matches!(base_name(real.file_name()?), Some("gcc" | "g++")) && copy::is_loadable(&real);
    is_gcc.then(|| "-fno-canonical-system-headers".into())
}

/// `gcc` for `x86_64-linux-gnu-gcc-12`.
fn base_name(name: &OsStr) -> Option<&str> {
    let is_version = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    name.to_str()?.rsplit('-').find(|part| !is_version(part))
}
