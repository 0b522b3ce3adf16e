//! `whybroke-shim ROLE SLOT TOOL [ARGUMENT...]`: stands in for a compiler, or for `strip`.
//!
//! Real Makefiles hard-code `-O2`, `-Werror` and `strip`, and omit header dependencies. The shim
//! makes every object traceable, and records what it was made from.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use whybroke_process::{search_path, shell_status};
use whybroke_syntax::Language;

use crate::reads;

pub(crate) const UNOPTIMISED: &str = "compile";
pub(crate) const OPTIMISED: &str = "compile-optimised";
pub(crate) const STRIP: &str = "strip";
/// Set while the user's configure command runs.
pub(crate) const CONFIGURING: &str = "WHYBROKE_CONFIGURING";

/// Parts of the paths of the test programs that autoconf, CMake and Meson compile.
const PROBE_NAMES: &[&str] =
    &["conftest", "CMakeTmp", "CMakeScratch", "CompilerId", "CMakeDetermine", "meson-private"];

pub fn main() -> ExitCode {
    match stand_in() {
        Ok(status) => ExitCode::from(status as u8),
        Err(error) => whybroke_cli::report(error),
    }
}

fn stand_in() -> Result<i32> {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let [role, slot, tool, given @ ..] = &arguments[..] else {
        bail!("whybroke-shim is a helper of whybroke; run `whybroke --help`");
    };
    let slot = Path::new(slot);
    // A wrapper such as ccache looks along PATH for the compiler, and must not find us again.
    let path = std::env::join_paths(search_path().iter().filter(|it| **it != stand_ins(slot)))?;
    let command = || {
        let mut command = Command::new(tool);
        command.env("PATH", &path);
        command
    };
    let run = |command: &mut Command| {
        command.status().map(shell_status).with_context(|| format!("cannot run {}", tool.display()))
    };

    let here = std::env::current_dir()?;
    let probing = std::env::var_os(CONFIGURING).is_some()
        || is_probe(here.strip_prefix(slot).unwrap_or(&here).as_os_str())
        || given
            .iter()
            .any(|it| is_probe(Path::new(it).strip_prefix(slot).map_or(it, Path::as_os_str)));
    if probing {
        return run(command().args(given));
    }
    if role == STRIP {
        return copy_unstripped(given).map(|()| 0);
    }
    let makes_code = given.iter().any(|argument| is_input(argument))
        && !given
            .iter()
            .any(|it| ["-E", "-M", "-MM", "-fsyntax-only"].iter().any(|flag| it == flag));
    if !makes_code {
        return run(command().args(given));
    }

    let keep_optimisation = role == OPTIMISED;
    if !keep_optimisation && given.iter().any(|it| is_optimisation(it) && it != "-O0") {
        fs::write(lowered_mark(slot), "")?;
    }
    let arguments = traceable(given, keep_optimisation);
    let watch = reads::Watch::start(slot, &arguments)?;
    let status = run(command().args(&arguments).args(watch.extra_arguments()))?;
    if status == 0 {
        watch.finish(command())?;
    }
    Ok(status)
}

/// `strip -o OUTPUT INPUT` must still make its output.
fn copy_unstripped(given: &[OsString]) -> Result<()> {
    if let Some(output) = value_of(given, "-o")
        && let Some(input) = given.iter().find(|it| *it != output && Path::new(it).is_file())
    {
        fs::copy(input, output).with_context(|| format!("cannot write {}", output.display()))?;
    }
    Ok(())
}

/// The arguments with debug information on, and nothing that would hide it or fail on a warning.
fn traceable(given: &[OsString], keep_optimisation: bool) -> Vec<OsString> {
    let mut arguments: Vec<OsString> = Vec::new();
    for argument in given {
        let passed_on = arguments.last().is_some_and(|it| it.as_encoded_bytes().starts_with(b"-X"));
        match argument.to_str().unwrap_or_default() {
            _ if passed_on => arguments.push(argument.clone()),
            "-s" | "-Werror" | "-gsplit-dwarf" | "-gline-tables-only" | "-g0" | "-g1" => {}
            flag if flag.starts_with("-flto") || flag.starts_with("-fdebug-prefix-map=") => {}
            // With the optimiser off, glibc answers this with a warning.
            flag if flag.contains("-D_FORTIFY_SOURCE") && !keep_optimisation => {}
            flag if flag.starts_with("-ffile-prefix-map=") => {
                arguments.push(flag.replacen("file", "macro", 1).into());
            }
            flag if flag.starts_with("-Wl,") => {
                let strips =
                    |part: &&str| matches!(*part, "-s" | "-S" | "--strip-all" | "--strip-debug");
                let kept: Vec<&str> = flag.split(',').filter(|part| !strips(part)).collect();
                arguments.extend((kept.len() > 1).then(|| kept.join(",").into()));
            }
            flag if flag.starts_with("-Werror=") => {
                arguments.push(flag.replacen("error=", "", 1).into())
            }
            _ if is_optimisation(argument) && !keep_optimisation => {}
            _ => arguments.push(argument.clone()),
        }
    }
    arguments.push("-g".into());
    if !keep_optimisation {
        // Last, to override any in a response file.
        arguments.extend(["-O0".into(), "-fno-omit-frame-pointer".into()]);
    }
    arguments
}

fn is_optimisation(argument: &OsStr) -> bool {
    argument.as_encoded_bytes().starts_with(b"-O")
}

fn is_input(argument: &OsStr) -> bool {
    Language::of(argument).is_some()
        || Path::new(argument).is_file()
        || argument.as_encoded_bytes().starts_with(b"@")
}

pub(crate) fn is_probe(path: &OsStr) -> bool {
    PROBE_NAMES.iter().any(|name| path.to_string_lossy().contains(name))
}

/// The value of a flag, given as one argument or as two.
pub(crate) fn value_of<'a>(arguments: &'a [OsString], flag: &str) -> Option<&'a OsStr> {
    (0..arguments.len()).rev().find_map(|index| {
        match arguments[index].to_str()?.strip_prefix(flag)? {
            "" => arguments.get(index + 1).map(OsString::as_os_str),
            joined => Some(joined.as_ref()),
        }
    })
}

pub(crate) fn stand_ins(slot: &Path) -> PathBuf {
    slot.join("bin")
}

/// Whether a build in this slot asked for an optimisation that the shim turned off.
pub fn lowered_optimisation(slot: &Path) -> bool {
    lowered_mark(slot).exists()
}

/// Drops all that the shim has recorded in a slot.
pub(crate) fn forget(slot: &Path) -> Result<()> {
    whybroke_sources::remove(&lowered_mark(slot))?;
    whybroke_sources::remove(&reads::records(slot))
}

fn lowered_mark(slot: &Path) -> PathBuf {
    slot.join("lowered-optimisation")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(line: &str, keep_optimisation: bool) -> String {
        let given: Vec<OsString> = line.split(' ').map(OsString::from).collect();
        traceable(&given, keep_optimisation).join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn release_flags_become_debug_flags() {
        assert_eq!(
            rewritten(
                "-O2 -s -Werror -Werror=shadow -flto=auto -Wl,-s,--as-needed -Wl,-S a.c",
                false
            ),
            "-Wshadow -Wl,--as-needed a.c -g -O0 -fno-omit-frame-pointer"
        );
        assert_eq!(
            rewritten("-Xlinker -O1 a.o", false),
            "-Xlinker -O1 a.o -g -O0 -fno-omit-frame-pointer"
        );
        assert_eq!(
            rewritten("-O2 -g0 -D_FORTIFY_SOURCE=2 a.c", true),
            "-O2 -D_FORTIFY_SOURCE=2 a.c -g"
        );
    }
}
