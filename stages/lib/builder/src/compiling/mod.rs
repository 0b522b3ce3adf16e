//! Carries out one command of a compiler for the shim: takes its objects from the cache or makes
//! them, and records what it has touched.

mod borrowing;
mod recalling;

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
use whybroke_footprint::unwatched::{self, Status};
use whybroke_process::shell_status;
use whybroke_schemas::build::Draft;
use whybroke_schemas::footprint::{Access, Touch};
use whybroke_schemas::{Artifact, Bytes, Digest};

use crate::compilers::{quieting, real_command};
use crate::flags::Rewrite;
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

/// What stays the same for all commands of a build.
pub(crate) struct Site<'s> {
    pub tool: &'s Path,
    pub slot: &'s Path,
    pub root: &'s Path,
    pub cache: Cache,
    pub rewrite: Rewrite,
    pub builds_lowered: bool,
    pub is_variant: bool,
    pub draft: Option<Draft>,
}

pub(crate) struct Compiling<'c> {
    site: &'c Site<'c>,
    here: PathBuf,
    /// Without it, nothing is known of the inputs, and so nothing is kept.
    watch: Option<CompilerWatch>,
    /// These gather all runs of the compiler that the command takes.
    invocation: Invocation,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl<'c> Compiling<'c> {
    pub(crate) fn new(site: &'c Site, here: PathBuf, watch: Option<CompilerWatch>) -> Self {
        let (invocation, stdout, stderr) = Default::default();
        Compiling { site, here, watch, invocation, stdout, stderr }
    }

    /// If the rewritten arguments fail, the given ones decide, so that we break no build that works.
    pub(crate) fn perform(mut self, given: &[OsString]) -> Result<i32> {
        let Site { tool, slot, root, rewrite, draft, .. } = self.site;
        let (own, lent) = (rewrite.apply(given), rewrite.of_lender().apply(given));
        let only_adds_debugging = own.split_last().is_some_and(|it| it.1 == given);
        // So that drafts share the objects whose asserts name their files.
        let is_mapped = draft.is_some() && own != lent;
        let mapping = flags::hiding("macro", root).filter(|_| is_mapped);
        let mut added = Vec::from_iter(flags::hiding("debug", root));
        added.extend(self.watch.as_ref().and_then(|_| quieting(tool)));
        let own = &[&own[..], &added, mapping.as_slice()].concat();
        let lent = &[&lent[..], &added].concat();
        self.invocation = Invocation {
            command: self.digest(own),
            is_complete: true,
            is_optimised: flags::is_optimised(own),
            units: mix::units(given, root).into_iter().map(|it| it.1).collect(),
            compiler: mix::describe(tool, given, slot),
            ..Invocation::default()
        };
        let mut status = if own.iter().any(|it| it == "-c") {
            self.compile(own, Some(lent))?
        } else if self.borrow_program(own)? {
            0
        } else if let Some(flags) = flags::for_each_unit(own).filter(|_| self.watch.is_some()) {
            self.compile_and_link(own, &flags, flags::for_each_unit(lent))?
        } else {
            self.link(own)?
        };
        let is_final = only_adds_debugging
            || self.may_be_stale()
            || self.site.builds_lowered && flags::is_optimised(given);
        // A higher status stands for a signal.
        if !is_final && (1..128).contains(&status) {
            (self.stdout, self.stderr) = Default::default();
            status = self.run(given, None)?;
            self.invocation.is_optimised |= flags::is_optimised(given);
        }
        if self.watch.is_some() {
            self.invocation.has_succeeded = status == 0;
            self.invocation.cpu_time = whybroke_process::cpu_times().iter().sum();
            let printed =
                String::from_utf8_lossy(&self.stderr).replace(&format!("{}/", root.display()), "");
            let warnings = printed.lines().filter(|it| it.contains(": warning: "));
            self.invocation.warnings = warnings.map(whybroke_secrets::mask_text).collect();
            let name = format!("{:.16}-{}", self.invocation.command, std::process::id());
            self.invocation.write(&invocations(slot).join(name), &[])?;
        }
        io::stdout().write_all(&self.stdout)?;
        io::stderr().write_all(&self.stderr)?;
        Ok(status)
    }

    /// Compiles each unit by itself, so that `cc *.c` costs only the files that have changed. As in
    /// a compiler, an error in one does not stop the others.
    fn compile_and_link(
        &mut self,
        arguments: &[OsString],
        flags: &[OsString],
        lenders_flags: Option<Vec<OsString>>,
    ) -> Result<i32> {
        let (root, output) = (self.site.root, flags::value_of(arguments, "-o").unwrap_or_default());
        let (mut link, mut objects, mut status) = (arguments.to_vec(), Vec::new(), 0);
        for index in mix::sources(arguments) {
            // The name is part of the object's key, and must differ between commands that run at once.
            let name = self.digest(&[output.into(), arguments[index].clone()]);
            let object = PathBuf::from(format!(".whybroke-{name:.16}"));
            link[index] = root.join(&object).into();
            let rest = ["-c".into(), arguments[index].clone(), "-o".into(), link[index].clone()];
            let lent = lenders_flags.as_ref().map(|it| [it, &rest[..]].concat());
            status = status.max(self.compile(&[flags, &rest].concat(), lent.as_deref())?);
            objects.push(object);
        }
        if status == 0 {
            status = self.link(&link)?;
        }
        self.invocation.touches.retain(|touch| objects.iter().all(|it| it != touch.path()));
        objects.iter().try_for_each(|it| whybroke_sources::remove(&root.join(it)))?;
        Ok(status)
    }

    /// `lent` has the arguments as they would be in a lender.
    fn compile(&mut self, arguments: &[OsString], lent: Option<&[OsString]>) -> Result<i32> {
        if self.watch.is_some() && lent.is_some_and(|it| self.borrow_object(it).is_some()) {
            return Ok(0);
        }
        match self.recall(arguments, &[]).and_then(|(inputs, effect)| self.restore(inputs, &effect))
        {
            Some(()) => Ok(0),
            None => self.run(arguments, Some(&self.memo(arguments))),
        }
    }

    fn memo(&self, arguments: &[OsString]) -> Memo<'c> {
        let Site { slot, root, cache, rewrite, draft, .. } = self.site;
        Memo {
            cache,
            slot,
            command: self.digest(arguments),
            is_opaque: flags::is_for_link_time(arguments) || flags::hiding("debug", root).is_none(),
            lenders: &[],
            name: (rewrite.lean && draft.is_none()).then(|| self.name(arguments)),
        }
    }

    /// Tells a compilation from the build's others, and stays the same when its flags change.
    fn name(&self, arguments: &[OsString]) -> Digest {
        let output = flags::value_of(arguments, "-o").unwrap_or_default().into();
        let sources = mix::sources(arguments).map(|it| arguments[it].clone());
        self.digest(&Vec::from_iter(sources.chain([output])))
    }

    fn restore(&mut self, inputs: Vec<Touch>, effect: &Effect) -> Option<()> {
        effect.restore(self.site.root).ok()?;
        let outputs = effect.paths().map(|it| Touch::new(it, Access::Write));
        self.invocation.spared += effect.time;
        let files = inputs.into_iter().filter(|it| *it != memo::environment());
        self.gather(effect, files.chain(outputs));
        Some(())
    }

    /// Runs the compiler, and has `memo` keep what it makes.
    fn run(&mut self, arguments: &[OsString], memo: Option<&Memo>) -> Result<i32> {
        let (start, spent) = (SystemTime::now(), whybroke_process::children_cpu_time());
        let Output { status, stdout, stderr } = real_command(self.site.tool, self.site.slot)?
            .args(arguments)
            .stdin(Stdio::inherit())
            .output()
            .with_context(|| format!("cannot run {}", self.site.tool.display()))?;
        let cpu_time = whybroke_process::children_cpu_time().saturating_sub(spent);
        let effect = Effect::new(Bytes(stdout), Bytes(stderr), cpu_time);
        let footprint = self.watch.as_ref().map(|it| it.take_footprint(self.site.slot));
        let footprint = footprint.transpose()?.unwrap_or_default();
        let inputs = memo::inputs(self.site.root, &footprint.touches);
        whybroke_secrets::notice_reads(&inputs);
        let outputs = footprint.touches.into_iter().filter(|it| it.access == Access::Write);
        let touches = Vec::from_iter(inputs.iter().cloned().chain(outputs));
        let tells_time = self.tells_time(arguments, &inputs);
        self.invocation.tells_time |= tells_time;
        if let Some(memo) = memo
            && !tells_time
            && status.success()
            && footprint.is_complete
            && !footprint.is_volatile
            && !memo::has_raced(self.site.root, &inputs, start)
            && let Some(whole) = self.worth_keeping(&touches, &effect)
        {
            let environment = footprint.has_run_script.then(memo::environment);
            memo.keep(inputs.into_iter().chain(environment).collect(), |it| self.state(it), whole);
            self.note_definitions(arguments);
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
        let words = variables
            .chain([self.site.tool.into(), self.here.clone().into()])
            .chain(arguments.to_vec());
        Digest::of_parts(
            words.map(|it| without_slot(it.as_encoded_bytes(), self.site.slot).into_owned()),
        )
    }

    fn tells_time(&self, arguments: &[OsString], inputs: &[Touch]) -> bool {
        let read = inputs.iter().filter(|it| it.access == Access::Read && !it.is_outside());
        let is_source = |it: &&Touch| !flags::is_compiled(it.path());
        let sources = read
            .filter(is_source)
            .filter_map(|it| unwatched::read(&self.site.root.join(it.path())));
        let mut texts = sources.chain(arguments.iter().map(|it| it.as_encoded_bytes().to_vec()));
        texts.any(|text| CLOCK_MACROS.iter().any(|it| memmem::find(&text, it.as_bytes()).is_some()))
    }

    /// The effect with its files, unless it is no object.
    fn worth_keeping(&self, touches: &[Touch], effect: &Effect) -> Option<Effect> {
        let written = touches.iter().filter(|it| it.access == Access::Write && !it.is_outside());
        let mut whole = effect.clone().with_files(self.site.root, written.map(Touch::path))?;
        let has_object =
            whole.texts().any(|text| OBJECT_MARKS.iter().any(|it| text.starts_with(it)));
        has_object.then_some(whole)
    }

    /// Of a path in the tree as it is now. A generated header may name its slot.
    fn state(&self, touch: &Touch) -> Digest {
        let place = self.site.root.join(touch.path());
        let content = match touch.access {
            Access::Read => {
                unwatched::read(&place).map(|it| Digest::of(&without_slot(&it, self.site.slot)))
            }
            Access::List => fs::read_dir(&place).ok().map(|all| {
                Digest::of_value(&BTreeSet::from_iter(all.flatten().map(|it| it.file_name())))
            }),
            Access::Probe | Access::Write => None,
        };
        let is_folder = if content.is_some() {
            None
        } else {
            Status::of(&place, true).map(|it| it.is_folder())
        };
        let is_link = touch.access == Access::Probe
            && Status::of(&place, false).is_some_and(|it| it.is_link());
        let link = is_link.then(|| place.read_link().ok()).flatten();
        let link = link
            .map(|it| without_slot(it.as_os_str().as_encoded_bytes(), self.site.slot).into_owned());
        Digest::of_value(&(content, is_folder, link))
    }
}
