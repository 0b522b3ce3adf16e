//! `whybroke-shim`: stands in for a compiler, or for `strip`.
//!
//! It makes every object traceable, takes it from the cache if it can, and records what it was made
//! from.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Output, Stdio};
use std::time::SystemTime;

use anyhow::ensure;
use anyhow::{Context, Result};
use memchr::memmem;
use whybroke_cache::Cache;
use whybroke_footprint::CompilerWatch;
use whybroke_process::{search_path, shell_status};
use whybroke_schemas::build::Mix;
use whybroke_schemas::footprint::{Access, Touch};
use whybroke_schemas::{Artifact, Bytes, Digest};

use crate::flags::{self, Rewrite};
use crate::ledger::Invocation;
use crate::memo::{self, Effect, Memo};
use crate::mix;

/// Set while the user's configure command runs.
pub(crate) const CONFIGURING: &str = "WHYBROKE_CONFIGURING";

/// What GCC and Clang read of the environment. A Makefile may set these, and exports much else.
const COMPILER_VARIABLES: &[&str] = &[
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "SOURCE_DATE_EPOCH",
    "DEPENDENCIES_OUTPUT",
    "SUNPRO_DEPENDENCIES",
    "CCC_OVERRIDE_OPTIONS",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LC_MESSAGES",
    "LD_LIBRARY_PATH",
    "PATH",
];
const CLOCK_MACROS: [&str; 3] = ["__TIME__", "__DATE__", "__TIMESTAMP__"];
/// How an ELF object and LLVM's bitcode start. A precompiled header holds times, and is not kept.
const OBJECT_MARKS: [&[u8]; 2] = [b"\x7fELF", b"BC\xc0\xde"];

/// A helper of whybroke; run `whybroke --help`
#[derive(clap::Parser)]
#[command(name = "whybroke-shim", version)]
struct Shim {
    #[arg(long)]
    slot: PathBuf,
    #[arg(long)]
    cache: PathBuf,
    /// Covers this program, the compilers and the user's environment.
    #[arg(long)]
    toolchain: String,
    #[arg(long)]
    strip: bool,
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

pub(crate) fn stand_ins(slot: &Path) -> PathBuf {
    slot.join("bin")
}

/// The folder with a file for each [`Invocation`] of the running build.
pub(crate) fn invocations(slot: &Path) -> PathBuf {
    slot.join("invocations")
}

impl Shim {
    fn stand_in(mut self) -> Result<i32> {
        let here = std::env::current_dir()?;

        let is_probe =
            std::env::var_os(CONFIGURING).is_some()
                || self.given.iter().map(Path::new).chain([here.as_path()]).any(|it| {
                    flags::is_probe(it.strip_prefix(&self.slot).unwrap_or(it).as_os_str())
                });
        if self.strip && !is_probe {
            return self.copy_unstripped().map(|()| 0);
        }
        if is_probe || !flags::makes_code(&self.given) {
            return Err(self.command()?.args(&self.given).exec())
                .with_context(|| self.cannot_run());
        }
        if let Ok(mix) = Mix::read(&mix::file(&self.slot)) {
            self.follow(&mix)?;
        }
        let arguments = self.rewrite.apply(&self.given);
        let (status, effect) = match CompilerWatch::begin() {
            Some(watch) => self.compile_watched(&watch, &here, &arguments)?,
            None => self.compile(&arguments).map(|(status, effect, _)| (status, effect))?,
        };
        io::stdout().write_all(&effect.stdout)?;
        io::stderr().write_all(&effect.stderr)?;
        Ok(status)
    }

    /// Takes another compiler or other flags for a unit that the mix names. Where the command has
    /// more to do, such a unit is compiled beforehand.
    fn follow(&mut self, mix: &Mix) -> Result<()> {
        let units = mix::units(&self.given, &self.slot);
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
                    borrowed.map(|it| mix::command(it, &self.slot)).as_deref()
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
                false => self.slot.join(format!("tree/.whybroke-{}-{index}.o", std::process::id())),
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

    fn compile_watched(
        &self,
        watch: &CompilerWatch,
        here: &Path,
        arguments: &[OsString],
    ) -> Result<(i32, Effect)> {
        let (root, cache) = (
            self.slot.join("tree"),
            Cache::for_program(&self.cache, Digest::of(self.toolchain.as_bytes())),
        );
        let variables =
            COMPILER_VARIABLES.iter().map(|it| std::env::var_os(it).unwrap_or_default());
        let words =
            variables.chain([self.tool.clone().into(), here.into()]).chain(arguments.to_vec());
        let command =
            Digest::of_parts(words.map(|it| memo::without_slot(it.as_encoded_bytes(), &self.slot)));
        let memo = Memo {
            cache: &cache,
            slot: &self.slot,
            command,
            is_opaque: flags::is_for_link_time(arguments),
        };
        let mut invocation = Invocation {
            command,
            is_complete: true,
            is_optimised: flags::is_optimised(arguments),
            units: mix::units(&self.given, &self.slot).into_iter().map(|it| it.1).collect(),
            compiler: mix::describe(&self.tool, &self.given, &self.slot),
            ..Invocation::default()
        };
        let is_cacheable = arguments.iter().any(|it| it == "-c");
        let recalled = is_cacheable.then(|| memo.recall(|it| self.state(it))).flatten();
        let (status, effect) = match recalled.filter(|it| it.1.restore(&root).is_ok()) {
            Some((inputs, effect)) => {
                let outputs = effect.paths().map(|it| Touch::new(it, Access::Write));
                (invocation.touches, invocation.was_recalled) =
                    (inputs.into_iter().chain(outputs).collect(), true);
                (0, effect)
            }
            None => {
                let start = SystemTime::now();
                let (status, effect, was_retried) = self.compile(arguments)?;
                invocation.is_optimised |= was_retried && flags::is_optimised(&self.given);
                let footprint = watch.take_footprint(&self.slot)?;
                let inputs = memo::inputs(&root, &footprint.touches);
                let outputs = footprint.touches.into_iter().filter(|it| it.access == Access::Write);
                invocation.touches = inputs.iter().cloned().chain(outputs).collect();
                invocation.is_complete = footprint.is_complete;
                let is_repeatable = footprint.is_complete
                    && !footprint.is_volatile
                    && !memo::has_raced(&root, &inputs, start);
                if is_cacheable
                    && is_repeatable
                    && !was_retried
                    && status == 0
                    && let Some(whole) = self.worth_keeping(&invocation, &effect)
                {
                    memo.keep(inputs, |it| self.state(it), whole);
                }
                (status, effect)
            }
        };
        (invocation.has_succeeded, invocation.time) = (status == 0, effect.time);
        let name = format!("{command:.16}-{}", std::process::id());
        invocation.write(&invocations(&self.slot).join(name), &[])?;
        Ok((status, effect))
    }

    /// The effect with its files, unless it is no object or tells the time.
    fn worth_keeping(&self, invocation: &Invocation, effect: &Effect) -> Option<Effect> {
        let root = self.slot.join("tree");
        let sources = invocation.paths(Access::Read).filter_map(|it| fs::read(root.join(it)).ok());
        let mut texts = sources.chain(self.given.iter().map(|it| it.as_encoded_bytes().to_vec()));
        if texts
            .any(|text| CLOCK_MACROS.iter().any(|it| memmem::find(&text, it.as_bytes()).is_some()))
        {
            return None;
        }
        let mut whole =
            effect.clone().with_files(&root, invocation.paths(Access::Write).map(Path::new))?;
        let has_object =
            whole.texts().any(|text| OBJECT_MARKS.iter().any(|it| text.starts_with(it)));
        has_object.then_some(whole)
    }

    /// If the rewritten arguments fail, the given ones decide, so that we break no build that works.
    /// Also returns whether it came to that.
    fn compile(&self, rewritten: &[OsString]) -> Result<(i32, Effect, bool)> {
        let start = SystemTime::now();
        let run = |arguments| {
            self.command()?
                .args(arguments)
                .stdin(Stdio::inherit())
                .output()
                .with_context(|| self.cannot_run())
        };
        let mut output = run(rewritten)?;
        let only_adds_debugging = rewritten.split_last().is_some_and(|it| it.1 == self.given);
        let retries = !only_adds_debugging && output.status.code().is_some_and(|it| it != 0);
        if retries {
            output = run(&self.given)?;
        }
        let Output { status, stdout, stderr } = output;
        Ok((
            shell_status(status),
            Effect::new(Bytes(stdout), Bytes(stderr), start.elapsed().unwrap_or_default()),
            retries,
        ))
    }

    /// Of a path in the tree as it is now. A generated header may name its slot.
    fn state(&self, touch: &Touch) -> Digest {
        let place = self.slot.join("tree").join(touch.path());
        let content = match touch.access {
            Access::Read => {
                fs::read(&place).ok().map(|it| Digest::of(&memo::without_slot(&it, &self.slot)))
            }
            Access::List => fs::read_dir(&place).ok().map(|all| {
                Digest::of_value(&BTreeSet::from_iter(all.flatten().map(|it| it.file_name())))
            }),
            Access::Probe | Access::Write => None,
        };
        let is_folder =
            if content.is_some() { None } else { place.metadata().ok().map(|it| it.is_dir()) };
        Digest::of_value(&(content, is_folder))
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

    fn command(&self) -> Result<Command> {
        // A wrapper such as ccache looks along PATH for the compiler, and must not find us again.
        let path =
            std::env::join_paths(search_path().iter().filter(|it| **it != stand_ins(&self.slot)))?;
        let mut command = Command::new(&self.tool);
        command.env("PATH", path);
        Ok(command)
    }

    fn cannot_run(&self) -> String {
        format!("cannot run {}", self.tool.display())
    }
}
