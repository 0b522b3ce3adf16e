//! Puts the sites of all of a build's binaries together into one plan.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use whybroke_schemas::Digest;
use whybroke_schemas::build::Build;
use whybroke_schemas::plan::{Module, Plan};
use whybroke_schemas::points::PointKind;

use crate::binary::Binary;
use crate::context::FunctionContext;
use crate::debug::DebugInfo;
use crate::debug::functions::Subprogram;
use crate::debug_file;
use crate::literals::{Headers, Literals};
use crate::sites::sites;
use crate::tables::{FunctionPlan, ModuleTables, Tables};
use crate::targets::Targets;
use crate::words::{SourceFile, SourceIndex};

/// How many functions are planned at once, which bounds the memory of their sites.
const BATCH: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    /// The first visit to each line of the targets, and no values.
    Coverage,
    Targets,
    /// Every function of the project.
    All,
}

pub(crate) struct Planner<'p> {
    pub build: &'p Build,
    pub targets: &'p Targets,
    pub extent: Extent,
    /// Whether the automata take in calls out of the project.
    pub library_calls: bool,
}

#[derive(Default)]
struct PlanBuilder {
    tables: Tables,
    headers: Headers,
    modules: Vec<Module>,
    /// The names of all functions from the project's own sources.
    own_functions: FxHashSet<String>,
    leak_sanitizer: bool,
    /// How many binaries have no debug information.
    undebuggable: usize,
    warnings: BTreeSet<String>,
}

impl PlanBuilder {
    fn pass_over(&mut self, binary: &Path, error: Error) {
        self.warnings
            .insert(format!("{} cannot be read, and is not traced: {error:#}", binary.display()));
    }
}

impl Planner<'_> {
    pub(crate) fn plan(&self) -> Result<Plan> {
        let mut draft = PlanBuilder::default();
        let distinct = self.distinct_binaries(&mut draft);
        for (&digest, paths) in &distinct {
            if let Err(error) = self.binary(digest, paths, &mut draft) {
                draft.pass_over(&paths[0], error);
            }
        }
        let PlanBuilder {
            tables,
            modules,
            own_functions,
            leak_sanitizer,
            undebuggable,
            mut warnings,
            ..
        } = draft;
        if own_functions.is_empty() && warnings.is_empty() {
            let reason = match self.build.binaries.first() {
                None => "the build made no native program".to_owned(),
                Some(_) if self.build.compilations.is_empty() && undebuggable == distinct.len() => {
                    "no program has debug information; let the build find its compiler on PATH, or give it -g".to_owned()
                }
                Some(first) if undebuggable == distinct.len() => {
                    format!("{} has lost its debug information after the compiler, as by objcopy or install -s", first.display())
                }
                Some(first) => format!("the debug information of {} names no source file in the project's copy", first.display()),
            };
            warnings.insert(format!("{reason}, so nothing was traced"));
        } else if modules.is_empty() && warnings.is_empty() {
            warnings.insert(
                "the changes affect no function of the built programs, so nothing was traced"
                    .to_owned(),
            );
        }
        let mut points = tables.finish();
        for point in points.points.iter_mut().filter(|_| !self.library_calls) {
            if let PointKind::Call(name) = &mut point.kind
                && !own_functions.contains(name)
            {
                point.kind = PointKind::LibraryCall(std::mem::take(name));
            }
        }
        let first_hit_only = self.extent == Extent::Coverage;
        Ok(Plan {
            tree: self.build.tree,
            points,
            modules,
            first_hit_only,
            leak_sanitizer,
            warnings: Vec::from_iter(warnings),
        })
    }

    /// The paths that hold each content.
    fn distinct_binaries(&self, draft: &mut PlanBuilder) -> IndexMap<Digest, Vec<PathBuf>> {
        let Build { root, binaries, .. } = self.build;
        let digests: Vec<_> =
            binaries.par_iter().map(|it| Digest::of_file(&root.join(it))).collect();
        let mut distinct = IndexMap::<_, Vec<_>>::new();
        for (digest, path) in digests.into_iter().zip(binaries) {
            match digest {
                Ok(digest) => distinct.entry(digest).or_default().push(path.clone()),
                Err(error) => draft.pass_over(path, error.into()),
            }
        }
        distinct
    }

    fn binary(&self, digest: Digest, paths: &[PathBuf], draft: &mut PlanBuilder) -> Result<()> {
        let (root, path) = (&self.build.root, &paths[0]);
        let bytes = fs::read(root.join(path))?;
        if !crate::binary::is_x86_64(&bytes) {
            draft.warnings.insert(format!(
                "{} is not for x86-64, so it was not traced; for the chain, analyse an x86-64 \
                 build on an x86-64 machine",
                path.display()
            ));
            return Ok(());
        }
        if debug_file::is_separate(&bytes)? {
            return Ok(());
        }
        let debug_bytes = debug_file::find(self.build, path, &bytes)?;
        let binary = Binary::parse(&bytes, debug_bytes.as_ref().unwrap_or(&bytes))?;
        draft.leak_sanitizer |= binary.knows("__asan_init") || binary.knows("__lsan_init");
        draft.undebuggable += usize::from(binary.dwarf().units().next()?.is_none());
        let program = DebugInfo::read(&binary, self.build)?;
        let bodies = program.functions.iter().flat_map(|it| &it.bodies);
        draft.own_functions.extend(bodies.map(|body| body.name.clone()));
        let is_target = |it: &Subprogram| {
            it.bodies.iter().any(|it| self.targets.at(&it.file, it.line).is_some())
        };
        // A borrowed function has no variables to read, and no failing test enters it.
        let values = self.extent != Extent::Coverage;
        let (borrowed, mut chosen): (Vec<_>, Vec<_>) =
            program.functions.iter().partition(|it| it.is_borrowed && values);
        chosen.retain(|it| self.extent == Extent::All || is_target(it));
        if chosen.is_empty() {
            return Ok(());
        }
        let has_escaped = |it: &&&Subprogram| it.optimised && !it.is_borrowed;
        if let Some(function) = chosen.iter().find(has_escaped).filter(|_| !self.build.is_optimised)
        {
            draft.warnings.insert(format!(
                "{} was compiled with optimisation, past the compiler shim, so values may be \
                 missing; let the build find its compiler on PATH",
                function.bodies[0].file
            ));
        }

        let files = program.files.iter().filter(|_| values);
        // A `#line` directive may name a folder, so a file that cannot be read is no error.
        let texts: Vec<_> =
            files.filter_map(|it| Some((&**it, fs::read(root.join(&**it)).ok()?))).collect();
        let files = texts.par_iter().map(|(file, text)| (*file, SourceFile::new(text)));
        let sources = SourceIndex::new(files.collect());
        let literals = values.then(|| Literals::new(&program, &sources, root, &mut draft.headers));
        let mut module = ModuleTables::default();
        for batch in chosen.chunks(BATCH) {
            let plan = |function: &&Subprogram| {
                let context =
                    FunctionContext::new(&binary, &program, &sources, self.targets, function)?;
                Ok(FunctionPlan::new(
                    &context,
                    sites(&context, values),
                    literals.as_ref(),
                    self.extent == Extent::All,
                ))
            };
            for function in batch.par_iter().map(plan).collect::<Result<Vec<_>>>()? {
                draft.tables.add(function, &mut module);
            }
        }
        let mut module = module.finish(paths, digest, binary.symbols());
        if self.extent == Extent::All {
            let mut foreign = Vec::from_iter(program.foreign.iter());
            foreign.extend(borrowed.iter().map(|it| &it.ranges));
            foreign.sort_by_key(|it| it[0].start);
            let foreign = foreign.iter().map(|it| Ok(binary.routine(it, &binary.frames(it)?)));
            (module.foreign, module.imports) = (foreign.collect::<Result<_>>()?, binary.imported());
        }
        draft.modules.push(module);
        Ok(())
    }
}
