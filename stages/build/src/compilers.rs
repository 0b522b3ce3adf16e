//! Puts the shim in front of every compiler that a build could name.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use whybroke_process::{find_on_path, search_path, sibling};
use whybroke_schemas::Digest;

use crate::shim;

const COMPILERS: &[&str] = &["cc", "c++", "gcc", "g++", "clang", "clang++", "c89", "c99"];
const COMPILER_VARIABLES: &[&str] = &["CC", "CXX"];
const FLAG_VARIABLES: &[&str] = &["CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LDLIBS", "CPATH"];

pub(crate) struct Compilers {
    folder: PathBuf,
    /// `CC` and `CXX`, where they named a compiler by its path.
    redirected: Vec<(&'static str, PathBuf)>,
    /// Changes when a compiler or the flags in the environment do.
    pub identity: Digest,
}

impl Compilers {
    /// Each stand-in is a script that names the real tool, since CMake and libtool remember its
    /// path and may call it later, outside our environment.
    pub(crate) fn install(slot: &Path, keep_optimisation: bool) -> Result<Compilers> {
        let folder = shim::stand_ins(slot);
        let mut tools: BTreeMap<OsString, PathBuf> = BTreeMap::new();
        for entry in search_path().iter().flat_map(fs::read_dir).flatten().flatten() {
            let name = entry.file_name();
            if base_name(&name).is_some_and(|base| base == "strip" || COMPILERS.contains(&base)) {
                tools.extend(find_on_path(&name).map(|real| (name, real)));
            }
        }
        let mut redirected = Vec::new();
        for &variable in COMPILER_VARIABLES {
            let real = PathBuf::from(std::env::var_os(variable).unwrap_or_default());
            if let Some(name) = real.file_name().filter(|_| real.is_absolute() && real.is_file()) {
                redirected.push((variable, folder.join(name)));
                tools.insert(name.to_owned(), real.clone());
            }
        }

        whybroke_sources::remove(&folder)?;
        fs::create_dir_all(&folder)?;
        let shim = sibling("whybroke-shim")?;
        let mut identity = Vec::new();
        for (name, real) in &tools {
            let role = match base_name(name) {
                Some("strip") => shim::STRIP,
                _ if keep_optimisation => shim::OPTIMISED,
                _ => shim::UNOPTIMISED,
            };
            let words = [shim.as_os_str(), role.as_ref(), slot.as_ref(), real.as_ref()];
            let call = shlex::bytes::try_join(words.map(OsStr::as_bytes))?;
            fs::write(folder.join(name), [b"#!/bin/sh\nexec ", &call[..], b" \"$@\"\n"].concat())?;
            fs::set_permissions(folder.join(name), Permissions::from_mode(0o755))?;
            identity.push(format!("{:?} {:?}", real.canonicalize()?, real.metadata()?.modified()?));
        }
        let variables = COMPILER_VARIABLES.iter().chain(FLAG_VARIABLES);
        identity.extend(variables.map(|name| format!("{:?}", std::env::var_os(name))));
        Ok(Compilers { folder, redirected, identity: Digest::of_parts(identity) })
    }

    pub(crate) fn apply(&self, command: &mut Command, configuring: bool) -> Result<()> {
        let path = std::iter::once(self.folder.clone()).chain(search_path());
        command.env("PATH", std::env::join_paths(path)?).envs(self.redirected.iter().cloned());
        // A hit in ccache would never reach the shim.
        command.env("CCACHE_DISABLE", "1");
        if configuring {
            command.env(shim::CONFIGURING, "1");
        }
        Ok(())
    }
}

/// `gcc` for `x86_64-linux-gnu-gcc-12`.
fn base_name(name: &OsStr) -> Option<&str> {
    let is_version = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    name.to_str()?.rsplit('-').find(|part| !is_version(part))
}
