//! The probes in one address space, and how they get there.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc::{PROT_EXEC, PROT_READ, PROT_WRITE};
use object::{Object, ObjectSymbol};
use whybroke_dependences::FlowProbe;
use whybroke_schemas::plan::Plan;
use whybroke_schemas::plan::Routine;

use super::jumps::{Arena, Blueprint, Image, Metering, meter};
use super::maps::{Maps, loader_base};
use super::tracee::{BREAKPOINT, Tracee};
use super::traps::Traps;
use crate::pointers::Base;
use crate::replay::{Flow, routines};

/// The loader calls this empty function whenever its list of libraries changes.
const LOADER_HOOK: &str = "_dl_debug_state";
/// The most modules that get jumps in a confined test, unless an earlier run has made their images.
const SPARE_FILES: usize = 16;
const STANDARD_OUTPUT: &str = "_IO_2_1_stdout_";

#[derive(Clone, Default)]
pub(super) struct AddressSpace {
    pub loader_hook: Option<u64>,
    pub has_arena: bool,
    /// The address of the C library's `FILE`.
    pub standard_output: Option<u64>,
    /// Where it and the sanitizers have the allocator's functions.
    pub allocators: Vec<(u64, &'static str)>,
    pub planted: Vec<Rc<InstalledProbes>>,
}

/// One module's probes.
pub(super) struct InstalledProbes {
    pub module: usize,
    pub base: u64,
    pub traps: Traps,
    image: Option<Rc<Image>>,
}

/// A place in the copy of a function, or of the instruction under a breakpoint.
pub(super) struct InCopy {
    /// The original instruction, if a thread can be sent back to it.
    pub original: Option<u64>,
    /// Whether neither the instruction nor its probes have begun.
    pub is_between: bool,
    pub is_drain: bool,
    pub gate: Option<Gate>,
}

/// The instruction at whose gate a thread has trapped, by its offset in its module.
#[derive(Clone, Copy)]
pub(super) struct Gate {
    pub module: usize,
    pub base: u64,
    pub address: u64,
}

impl AddressSpace {
    pub(super) fn in_copy(&self, address: u64) -> Option<InCopy> {
        self.planted.iter().find_map(|planted| {
            if let Some((site, is_start)) = planted.traps.detoured_from(address) {
                let original = is_start.then_some(site);
                return Some(InCopy { original, is_between: false, is_drain: false, gate: None });
            }
            let image = planted.image.as_ref()?;
            let offset = address.wrapping_sub(planted.base.wrapping_add_signed(image.distance));
            let original = (offset < image.size).then(|| image.original_of(offset))?;
            Some(InCopy {
                original: original.as_ref().map(|it| planted.base + it.address),
                is_between: original.is_some_and(|it| it.is_between),
                gate: image.gate_at(offset).map(|address| Gate {
                    module: planted.module,
                    base: planted.base,
                    address,
                }),
                is_drain: Image::is_drain(offset),
            })
        })
    }

    /// The copy of the instruction that was at `address`.
    pub(super) fn copy_of(&self, address: u64, is_recording: bool) -> Option<u64> {
        self.planted.iter().find_map(|planted| {
            let image = planted.image.as_ref()?;
            let offset = image.copy_of(address.checked_sub(planted.base)?, is_recording)?;
            Some(planted.base.wrapping_add_signed(image.distance) + offset)
        })
    }

    pub(super) fn bases(&self) -> Vec<Base> {
        self.planted.iter().map(|planted| (planted.module, planted.base)).collect()
    }
}

pub(super) struct ProbeInstaller<'a> {
    pub plan: &'a Plan,
    /// Absent when all probes are breakpoints.
    pub arena: Option<Arena>,
    pub flow: Option<Rc<Flow<'a>>>,
    /// Absent when the whole run is recorded.
    pub metering: Option<Metering>,
    /// The functions that get breakpoints in place of jumps, so that a thread can be held in them.
    pub stepped: Vec<String>,
    root: PathBuf,
    /// The copy of the build that the test runs in. It may still load libraries from the build.
    pub copy: PathBuf,
    /// The latest image of each module. It is reused if it can be mapped at the same distance
    /// again.
    images: Vec<Option<Rc<Image>>>,
    /// Empty files for the images that are yet to be made, since a confined test must inherit those.
    spare_files: RefCell<Vec<File>>,
    /// The offsets of the symbols that matter, in each of the system's libraries that was asked.
    symbols: HashMap<PathBuf, HashMap<&'static str, u64>>,
}

impl<'a> ProbeInstaller<'a> {
    pub(super) fn new(
        plan: &'a Plan,
        root: &Path,
        arena: Option<Arena>,
        flow: Option<Rc<Flow<'a>>>,
        metering: Option<Metering>,
    ) -> ProbeInstaller<'a> {
        let (root, copy) = (root.to_owned(), root.to_owned());
        let images = vec![None; plan.modules.len()];
        ProbeInstaller {
            plan,
            arena,
            flow,
            metering,
            root,
            copy,
            images,
            spare_files: RefCell::default(),
            symbols: HashMap::new(),
            stepped: Vec::new(),
        }
    }

    /// The number of a module's first probe, among those of all modules.
    pub(super) fn first_probe(&self, module: usize) -> usize {
        self.plan.modules[..module].iter().map(|it| it.probes.len()).sum()
    }

    /// Each point, with a field that counts visits to it.
    pub(super) fn counters(&self) -> impl Iterator<Item = (u32, u32)> {
        let images =
            self.images.iter().enumerate().filter_map(|(index, it)| Some((index, it.as_ref()?)));
        images.flat_map(|(index, image)| {
            let (module, first) = (&self.plan.modules[index], self.first_probe(index));
            let left = image
                .left
                .iter()
                .flat_map(|it| &it.ranges)
                .flat_map(|it| module.probes_in(it.clone()));
            let trapped =
                left.map(move |probe| (module.probes[probe].point, meter::visits(first + probe)));
            image.counters().iter().copied().chain(trapped)
        })
    }

    /// Lets a confined test inherit the supervisor's files, since it is not allowed to open them.
    pub(super) fn share_files(&self, is_confined: bool) -> Result<()> {
        let (mut spares, missing) =
            (self.spare_files.borrow_mut(), self.images.iter().filter(|it| it.is_none()).count());
        while is_confined && self.arena.is_some() && spares.len() < missing.min(SPARE_FILES) {
            spares.push(Image::empty_file()?);
        }
        let images = self.images.iter().flatten().map(|it| &it.file).chain(&*spares);
        for file in self.arena.iter().map(|it| &it.file).chain(images) {
            fcntl(
                file,
                FcntlArg::F_SETFD(if is_confined { FdFlag::empty() } else { FdFlag::FD_CLOEXEC }),
            )?;
        }
        Ok(())
    }

    /// Sets up a process that has just started a new program.
    pub(super) fn start(&mut self, tracee: Tracee) -> Result<AddressSpace> {
        let mut space = AddressSpace::default();
        let maps = self.refresh(tracee, &mut space)?;
        if let Some((base, loader)) =
            loader_base(tracee)?.and_then(|it| Some((it, maps.file_at(it)?)))
        {
            space.loader_hook = self.symbol(loader, LOADER_HOOK).map(|offset| base + offset);
        }
        if let Some(hook) = space.loader_hook {
            tracee.memory()?.write_all_at(&[BREAKPOINT], hook)?;
        }
        Ok(space)
    }

    /// Plants the modules that are newly mapped, and forgets those that are gone.
    pub(super) fn refresh(&mut self, tracee: Tracee, space: &mut AddressSpace) -> Result<Maps> {
        let maps = Maps::read(tracee)?;
        let base_of = |installer: &ProbeInstaller, module: usize| {
            installer.plan.modules[module].paths().find_map(|path| {
                [&installer.copy, &installer.root]
                    .iter()
                    .find_map(|it| maps.base_of(&it.join(path)))
            })
        };
        for gone in space.planted.extract_if(.., |it| base_of(self, it.module) != Some(it.base)) {
            if let Some(image) = &gone.image {
                tracee.borrow(|it| {
                    it.unmap(gone.base.wrapping_add_signed(image.distance), image.size)
                })?;
            }
        }
        for module in 0..self.plan.modules.len() {
            if let Some(base) = base_of(self, module)
                && space.planted.iter().all(|planted| planted.module != module)
            {
                let planted = self.plant(tracee, space, module, base);
                let failure =
                    || format!("cannot probe {}", self.plan.modules[module].path.display());
                space.planted.push(Rc::new(planted.with_context(failure)?));
            }
        }
        if self.flow.is_some() && !space.planted.is_empty() {
            let linked = space.planted.iter().find_map(|it| {
                Some(
                    it.base
                        + self.plan.modules[it.module]
                            .symbols
                            .iter()
                            .find(|it| it.1 == STANDARD_OUTPUT)?
                            .0,
                )
            });
            let shared = maps
                .runtimes()
                .find_map(|(base, file)| Some(base + self.symbol(file, STANDARD_OUTPUT)?));
            let all = maps
                .runtimes()
                .flat_map(|it| whybroke_dependences::ALLOCATORS.map(|name| (it, name)));
            space.allocators = all
                .filter_map(|((base, file), name)| Some((base + self.symbol(file, name)?, name)))
                .collect();
            space.standard_output = shared.or(linked);
        }
        Ok(maps)
    }

    /// A module's flow probes, and the number of the first.
    pub(super) fn flow_probes(&self, module: usize) -> (&[FlowProbe], u32) {
        self.flow
            .as_ref()
            .map_or((&[], 0), |it| (&it.programs[module].probes, it.firsts[module] as u32))
    }

    fn symbol(&mut self, library: &Path, name: &'static str) -> Option<u64> {
        let read = |library: &PathBuf| {
            let bytes = fs::read(library).ok()?;
            let file = object::File::parse(&bytes[..]).ok()?;
            let wanted =
                [&[LOADER_HOOK, STANDARD_OUTPUT][..], &whybroke_dependences::ALLOCATORS].concat();
            let defined = Vec::from_iter(file.dynamic_symbols().filter(|it| it.is_definition()));
            // Of several versions of one symbol, the first stands.
            let found = defined.iter().rev().filter_map(|symbol| {
                let name = symbol.name_bytes().ok()?;
                Some((*wanted.iter().find(|it| it.as_bytes() == name)?, symbol.address()))
            });
            Some(found.collect())
        };
        let known = self
            .symbols
            .entry(library.to_owned())
            .or_insert_with_key(|it| read(it).unwrap_or_default());
        known.get(name).copied()
    }

    fn plant(
        &mut self,
        tracee: Tracee,
        space: &mut AddressSpace,
        index: usize,
        base: u64,
    ) -> Result<InstalledProbes> {
        // A process under a memory limit, or in a sandbox, may be unable to map what jumps need.
        let image = self.map_image(tracee, space, index, base).ok();
        let module = &self.plan.modules[index];
        if let Some(image) = &image {
            tracee.memory()?.write_all_at(&image.text, base + image.start)?;
        }
        let all = Vec::from_iter(routines(module, self.flow.is_some()).filter(|_| image.is_none()));
        let left = all.into_iter().chain(image.iter().flat_map(|it| &it.left));
        let mut sites = Vec::new();
        // Breakpoints add nothing to a survey.
        let is_survey = matches!(self.metering, Some(Metering::Survey { .. }));
        for range in left.filter(|_| !is_survey).flat_map(|it| &it.ranges) {
            sites.extend(
                module.probes[module.probes_in(range.clone())].iter().map(|it| base + it.address),
            );
            if let Some(program) = self.flow.as_ref().map(|it| &it.programs[index]) {
                sites.extend(
                    program.probes[program.probes_in(range.clone())]
                        .iter()
                        .map(|it| base + it.address),
                );
            }
        }
        Ok(InstalledProbes {
            module: index,
            base,
            traps: Traps::plant(tracee, base, sites)?,
            image,
        })
    }

    fn map_image(
        &mut self,
        tracee: Tracee,
        space: &mut AddressSpace,
        index: usize,
        base: u64,
    ) -> Result<Rc<Image>> {
        let arena = self.arena.as_ref().context("jumps are off")?;
        if !space.has_arena {
            tracee.borrow(|it| {
                it.map_file(&arena.file, Arena::ADDRESS, arena.size(), PROT_READ | PROT_WRITE)
            })?;
            space.has_arena = true;
        }
        let module = &self.plan.modules[index];
        let first_probe = self.first_probe(index) as u32;
        let points = &self.plan.points;
        let is_stepped = |routine: &Routine| {
            let first = routine
                .ranges
                .first()
                .and_then(|it| module.probes[module.probes_in(it.clone())].first());
            first.is_some_and(|it| {
                self.stepped.contains(&points.function_of(&points.points[it.point as usize]).name)
            })
        };
        let build = |distance| -> Result<Rc<Image>> {
            let span = Image::span(module, self.flow.is_some());
            let mut text = vec![0; (span.end - span.start) as usize];
            tracee.memory()?.read_exact_at(&mut text, base + span.start)?;
            let (flow, metering) = (self.flow_probes(index), self.metering.as_ref());
            let blueprint = Blueprint { points, module, first_probe, flow, metering };
            let file = self.spare_files.borrow_mut().pop().map_or_else(Image::empty_file, Ok)?;
            Ok(Rc::new(Image::new(blueprint, text, distance, file, is_stepped)?))
        };
        let preferred = Image::preferred_distance(base);
        let mut image = self.images[index].clone().map_or_else(|| build(preferred), Ok)?;
        let wanted = base.wrapping_add_signed(image.distance);
        let start = Maps::read(tracee)?.gap_below(wanted + image.size, image.size);
        let start = start.context("no memory is free near it")?;
        if start != wanted {
            let distance = start.wrapping_sub(base) as i64;
            ensure!(
                distance.abs_diff(preferred) < preferred.unsigned_abs() / 2,
                "no memory is free near it"
            );
            image = build(distance)?;
        }
        self.images[index] = Some(image.clone());
        tracee.borrow(|it| it.map_file(&image.file, start, image.size, PROT_READ | PROT_EXEC))?;
        Ok(image)
    }
}
