//! `whybroke-shim`: stands in for a compiler, or for `strip`.
//!
//! It makes every object traceable, takes it from the cache if it can, and records what it was made
//! from.

use std::ffi::OsString;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use whybroke_cache::Cache;
use whybroke_footprint::CompilerWatch;
use whybroke_schemas::build::{Draft, Mix};
use whybroke_schemas::{Artifact, Digest};
use whybroke_secrets::Registry;

use crate::compilers::{draft_file, quieting, real_command};
use crate::compiling::{Compiling, Site};
use crate::flags::{self, Rewrite};
use crate::mix;

/// Set while the user's configure command runs.
pub(crate) const CONFIGURING: &str = "WHYBROKE_CONFIGURING";

/// A helper of whybroke; run `whybroke --help`
#[derive(clap::Parser)]
#[command(name = "whybroke-shim", version)]
struct Shim {
    #[arg(long)]
    slot: PathBuf,
    #[arg(long)]
    root: PathBuf,
    #[arg(long)]
    cache: PathBuf,
    /// The registry of the analysis's secrets.
    #[arg(long)]
    secrets: Option<PathBuf>,
    /// Covers this program, the compilers and the user's environment.
    #[arg(long)]
    toolchain: String,
    #[arg(long)]
    strip: bool,
    #[arg(long)]
    watched: bool,
    #[arg(long)]
    builds_lowered: bool,
    #[arg(long)]
    variant: bool,
    #[command(flatten)]
    rewrite: Rewrite,
    #[arg(long)]
    tool: PathBuf,
    #[arg(last = true)]
    given: Vec<OsString>,
}

pub fn main() -> ExitCode {
    match <Shim as clap::Parser>::parse().stand_in() {
        Ok(status) => ExitCode::from(status as u8),
        Err(error) => whybroke_cli::report(error),
    }
}

impl Shim {
    fn stand_in(mut self) -> Result<i32> {
        let here = std::env::current_dir()?;
        whybroke_process::lift_cpu_limit();
        let is_probe =
            std::env::var_os(CONFIGURING).is_some()
                || self.given.iter().map(Path::new).chain([here.as_path()]).any(|it| {
                    flags::is_probe(it.strip_prefix(&self.root).unwrap_or(it).as_os_str())
                });
        if self.strip && !is_probe {
            return self.copy_unstripped().map(|()| 0);
        }
        if is_probe || !flags::makes_code(&self.given) {
            let quieting = (is_probe && self.watched && flags::makes_code(&self.given))
                .then(|| quieting(&self.tool));
            return Err(real_command(&self.tool, &self.slot)?
                .args(&self.given)
                .args(quieting.flatten())
                .exec())
            .with_context(|| format!("cannot run {}", self.tool.display()));
        }
        self.secrets.iter().for_each(|it| whybroke_secrets::join(Registry::open_within_build(it)));
        if let Ok(mix) = Mix::read(&mix::file(&self.slot)) {
            self.follow(&mix)?;
        }
        let site = Site {
            tool: &self.tool,
            slot: &self.slot,
            root: &self.root,
            cache: Cache::for_program(&self.cache, Digest::of(self.toolchain.as_bytes())),
            rewrite: self.rewrite,
            builds_lowered: self.builds_lowered,
            is_variant: self.variant,
            draft: Draft::read(&draft_file(&self.slot)).ok(),
        };
        Compiling::new(&site, here, CompilerWatch::begin()).perform(&self.given)
    }

    /// Takes another compiler or other flags for a unit that the mix names. Where the command has
    /// more to do, such a unit is compiled beforehand.
    fn follow(&mut self, mix: &Mix) -> Result<()> {
        let units = mix::units(&self.given, &self.root);
        let compiles = self.given.iter().any(|it| it == "-c");
        for (index, unit) in &units {
            let (is_optimised, borrowed) = (mix.optimised.contains(unit), mix.borrowed.get(unit));
            if !is_optimised && borrowed.is_none() {
                continue;
            }
            let source = ["-c".into(), self.given[*index].clone()];
            if compiles && units.len() == 1 {
                self.rewrite.keep_optimisation |= is_optimised;
                if let Some([tool, flags @ ..]) =
                    borrowed.map(|it| mix::command(it, &self.given, &self.slot)).as_deref()
                {
                    let output =
                        flags::value_of(&self.given, "-o").map(|it| ["-o".into(), it.into()]);
                    self.given = flags
                        .iter()
                        .cloned()
                        .chain(source)
                        .chain(output.into_iter().flatten())
                        .collect();
                    self.tool = tool.into();
                }
                break;
            }
            let object = match compiles {
                true => {
                    Path::new(Path::new(unit).file_name().unwrap_or_default()).with_extension("o")
                }
                false => self.root.join(format!(".whybroke-{}-{index}.o", std::process::id())),
            };
            let mut own = Command::new(std::env::current_exe()?);
            own.args(std::env::args_os().skip(1).take_while(|it| it != "--")).arg("--");
            own.args(mix::flags(&self.given)).args(source).arg("-o").arg(&object);
            ensure!(own.status()?.success(), "cannot compile {unit} apart");
            // With `-c`, a compiler passes over an object.
            self.given[*index] = object.into();
        }
        Ok(())
    }

    /// `strip -o OUTPUT INPUT` must still make its output.
    fn copy_unstripped(&self) -> Result<()> {
        if let Some(output) = flags::value_of(&self.given, "-o")
            && let Some(input) =
                self.given.iter().find(|it| *it != output && Path::new(it).is_file())
        {
            fs::copy(input, output)
                .with_context(|| format!("cannot write {}", output.display()))?;
        }
        Ok(())
    }
}
