//! Carries out one command of a compiler for the shim: takes its objects from the cache or makes
//! them, and records what it has touched.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result};
use memchr::memmem;
use whybroke_cache::Cache;
use whybroke_footprint::CompilerWatch;
use whybroke_process::shell_status;
use whybroke_schemas::footprint::{Access, Touch};
use whybroke_schemas::{Artifact, Bytes, Digest};

use crate::compilers::real_command;
use crate::ledger::Invocation;
use crate::memo::{self, Effect, Memo};
use crate::portability::without_slot;
use crate::{flags, mix};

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

/// The folder with a file for each [`Invocation`] of the running build.
pub(crate) fn invocations(slot: &Path) -> PathBuf {
    slot.join("invocations")
}

pub(crate) struct Compiling<'c> {
    tool: &'c Path,
    slot: &'c Path,
    root: &'c Path,
    here: PathBuf,
    cache: Cache,
    /// Without it, nothing is known of the inputs, and so nothing is kept.
    watch: Option<CompilerWatch>,
    /// These gather all runs of the compiler that the command takes.
    invocation: Invocation,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl<'c> Compiling<'c> {
    pub(crate) fn new(
        tool: &'c Path,
        slot: &'c Path,
        root: &'c Path,
        here: PathBuf,
        cache: Cache,
    ) -> Self {
        let (invocation, stdout, stderr) = Default::default();
        let watch = CompilerWatch::begin();
        Compiling { tool, slot, root, here, cache, watch, invocation, stdout, stderr }
    }

    /// If the rewritten arguments fail, the given ones decide, so that we break no build that works.
    pub(crate) fn perform(mut self, given: &[OsString], rewritten: &[OsString]) -> Result<i32> {
        let only_adds_debugging = rewritten.split_last().is_some_and(|it| it.1 == given);
        let rewritten = &[rewritten, flags::hiding(self.root).as_slice()].concat();
        self.invocation = Invocation {
            command: self.digest(rewritten),
            is_complete: true,
            is_optimised: flags::is_optimised(rewritten),
            units: mix::units(given, self.root).into_iter().map(|it| it.1).collect(),
            compiler: mix::describe(self.tool, given, self.slot),
            ..Invocation::default()
        };
        let mut status = match flags::for_each_unit(rewritten).filter(|_| self.watch.is_some()) {
            Some(flags) => self.compile_and_link(rewritten, &flags)?,
            None if rewritten.iter().any(|it| it == "-c") => self.compile(rewritten)?,
            None => self.run(rewritten, None)?,
        };
        // A higher status stands for a signal.
        if !only_adds_debugging && (1..128).contains(&status) {
            (self.stdout, self.stderr) = Default::default();
            status = self.run(given, None)?;
            self.invocation.is_optimised |= flags::is_optimised(given);
        }
        if self.watch.is_some() {
            self.invocation.has_succeeded = status == 0;
            let name = format!("{:.16}-{}", self.invocation.command, std::process::id());
            self.invocation.write(&invocations(self.slot).join(name), &[])?;
        }
        io::stdout().write_all(&self.stdout)?;
        io::stderr().write_all(&self.stderr)?;
        Ok(status)
    }

    /// Compiles each unit by itself, so that `cc *.c` costs only the files that have changed. As in
    /// a compiler, an error in one does not stop the others.
    fn compile_and_link(&mut self, arguments: &[OsString], flags: &[OsString]) -> Result<i32> {
        let output = flags::value_of(arguments, "-o").unwrap_or_default();
        let (mut link, mut objects, mut status) = (arguments.to_vec(), Vec::new(), 0);
        for (index, _) in mix::units(arguments, self.root) {
            // The name is part of the object's key, and must differ between commands that run at once.
            let name = self.digest(&[output.into(), arguments[index].clone()]);
            let object = PathBuf::from(format!(".whybroke-{name:.16}"));
            link[index] = self.root.join(&object).into();
            let rest = ["-c".into(), arguments[index].clone(), "-o".into(), link[index].clone()];
            status = status.max(self.compile(&[flags, &rest].concat())?);
            objects.push(object);
        }
        if status == 0 {
            status = self.run(&link, None)?;
        }
        self.invocation.touches.retain(|touch| objects.iter().all(|it| it != touch.path()));
        objects.iter().try_for_each(|it| whybroke_sources::remove(&self.root.join(it)))?;
        Ok(status)
    }

    fn compile(&mut self, arguments: &[OsString]) -> Result<i32> {
        let cache = self.cache.clone();
        let is_opaque = flags::is_for_link_time(arguments) || flags::hiding(self.root).is_none();
        let memo =
            Memo { cache: &cache, slot: self.slot, command: self.digest(arguments), is_opaque };
        let recalled = self.watch.as_ref().and_then(|_| memo.recall(|it| self.state(it)));
        let Some((inputs, effect)) = recalled.filter(|it| it.1.restore(self.root).is_ok()) else {
            return self.run(arguments, Some(&memo));
        };
        let outputs = effect.paths().map(|it| Touch::new(it, Access::Write));
        self.invocation.spared += effect.time;
        let files = inputs.into_iter().filter(|it| *it != memo::environment());
        self.gather(&effect, files.chain(outputs));
        Ok(0)
    }

    /// Runs the compiler, and has `memo` keep what it makes.
    fn run(&mut self, arguments: &[OsString], memo: Option<&Memo>) -> Result<i32> {
        let start = SystemTime::now();
        let Output { status, stdout, stderr } = real_command(self.tool, self.slot)?
            .args(arguments)
            .stdin(Stdio::inherit())
            .output()
            .with_context(|| format!("cannot run {}", self.tool.display()))?;
        let effect = Effect::new(Bytes(stdout), Bytes(stderr), start.elapsed().unwrap_or_default());
        let footprint = self.watch.as_ref().map(|it| it.take_footprint(self.slot));
        let footprint = footprint.transpose()?.unwrap_or_default();
        let inputs = memo::inputs(self.root, &footprint.touches);
        whybroke_secrets::notice_reads(&inputs);
        let outputs = footprint.touches.into_iter().filter(|it| it.access == Access::Write);
        let touches = Vec::from_iter(inputs.iter().cloned().chain(outputs));
        if let Some(memo) = memo
            && status.success()
            && footprint.is_complete
            && !footprint.is_volatile
            && !memo::has_raced(self.root, &inputs, start)
            && let Some(whole) = self.worth_keeping(arguments, &touches, &effect)
        {
            let environment = footprint.has_run_script.then(memo::environment);
            memo.keep(inputs.into_iter().chain(environment).collect(), |it| self.state(it), whole);
        }
        self.invocation.is_complete &= footprint.is_complete;
        self.gather(&effect, touches);
        Ok(shell_status(status))
    }

    fn gather(&mut self, effect: &Effect, touches: impl IntoIterator<Item = Touch>) {
        self.stdout.extend(&effect.stdout.0);
        self.stderr.extend(&effect.stderr.0);
        self.invocation.time += effect.time;
        let all = self.invocation.touches.drain(..).chain(touches);
        self.invocation.touches = Vec::from_iter(BTreeSet::from_iter(all));
    }

    /// Covers all that the compiler is given, less the slot's path.
    fn digest(&self, arguments: &[OsString]) -> Digest {
        let variables =
            COMPILER_VARIABLES.iter().map(|it| std::env::var_os(it).unwrap_or_default());
        let words =
            variables.chain([self.tool.into(), self.here.clone().into()]).chain(arguments.to_vec());
        Digest::of_parts(
            words.map(|it| without_slot(it.as_encoded_bytes(), self.slot).into_owned()),
        )
    }

    /// The effect with its files, unless it is no object or tells the time.
    fn worth_keeping(
        &self,
        arguments: &[OsString],
        touches: &[Touch],
        effect: &Effect,
    ) -> Option<Effect> {
        let paths = |access| {
            touches
                .iter()
                .filter(move |it| it.access == access && !it.is_outside())
                .map(Touch::path)
        };
        let sources = paths(Access::Read).filter_map(|it| fs::read(self.root.join(it)).ok());
        let mut texts = sources.chain(arguments.iter().map(|it| it.as_encoded_bytes().to_vec()));
        if texts
            .any(|text| CLOCK_MACROS.iter().any(|it| memmem::find(&text, it.as_bytes()).is_some()))
        {
            return None;
        }
        let mut whole = effect.clone().with_files(self.root, paths(Access::Write))?;
        let has_object =
            whole.texts().any(|text| OBJECT_MARKS.iter().any(|it| text.starts_with(it)));
        has_object.then_some(whole)
    }

    /// Of a path in the tree as it is now. A generated header may name its slot.
    fn state(&self, touch: &Touch) -> Digest {
        let place = self.root.join(touch.path());
        let content = match touch.access {
            Access::Read => {
                fs::read(&place).ok().map(|it| Digest::of(&without_slot(&it, self.slot)))
            }
            Access::List => fs::read_dir(&place).ok().map(|all| {
                Digest::of_value(&BTreeSet::from_iter(all.flatten().map(|it| it.file_name())))
            }),
            Access::Probe | Access::Write => None,
        };
        let is_folder =
            if content.is_some() { None } else { place.metadata().ok().map(|it| it.is_dir()) };
        let link = (touch.access == Access::Probe).then(|| place.read_link().ok()).flatten();
        let link =
            link.map(|it| without_slot(it.as_os_str().as_encoded_bytes(), self.slot).into_owned());
        Digest::of_value(&(content, is_folder, link))
    }
}
