//! The breakpoints in one address space, and how they get there.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use object::{Object, ObjectSymbol};
use whybroke_schemas::plan::Plan;

use super::detour::{self, detour};
use super::maps::{Maps, loader_base};
use super::tracee::{BREAKPOINT, Tracee};
use crate::recorder::Base;

/// The loader calls this empty function whenever its list of libraries changes.
const LOADER_HOOK: &str = "_dl_debug_state";
const LONGEST_INSTRUCTION: u64 = 15;

#[derive(Clone, Default)]
pub(super) struct Space {
    pub loader_hook: Option<u64>,
    planted: Vec<Rc<Planted>>,
}

/// One module's breakpoints.
pub(super) struct Planted {
    pub module: usize,
    pub base: u64,
    /// The offsets of the breakpoints, in order.
    sites: Vec<u64>,
    /// The byte that each breakpoint covers.
    covered: Vec<u8>,
    /// Where the sites' detours start, in the same order.
    detours: u64,
}

impl Planted {
    /// Takes a breakpoint out of the tracee's memory. A thread that has already hit it still finds
    /// its detour.
    pub(super) fn lift(&self, tracee: Tracee, address: u64) -> Result<()> {
        let index = self.sites.partition_point(|site| self.base + site < address);
        Ok(tracee.memory()?.write_all_at(&self.covered[index..=index], address)?)
    }
}

impl Space {
    /// The module with a breakpoint at `address`, and the detour to go on through.
    pub(super) fn site(&self, address: u64) -> Option<(&Planted, u64)> {
        self.planted.iter().find_map(|planted| {
            let index = planted.sites.binary_search(&address.checked_sub(planted.base)?).ok()?;
            Some((&**planted, planted.detours + (index * detour::SIZE) as u64))
        })
    }

    /// The site whose detour starts at `address`.
    pub(super) fn detoured_from(&self, address: u64) -> Option<u64> {
        self.planted.iter().find_map(|planted| {
            let offset = address.checked_sub(planted.detours)? as usize;
            let site = planted.sites.get(offset / detour::SIZE)?;
            offset.is_multiple_of(detour::SIZE).then_some(planted.base + site)
        })
    }

    pub(super) fn bases(&self) -> Vec<Base> {
        self.planted.iter().map(|planted| (planted.module, planted.base)).collect()
    }
}

pub(super) struct Planter<'a> {
    pub plan: &'a Plan,
    /// Where each module's file is.
    files: Vec<PathBuf>,
    /// The offset of the hook in each loader seen so far.
    hooks: HashMap<PathBuf, Option<u64>>,
}

impl<'a> Planter<'a> {
    pub(super) fn new(plan: &'a Plan, root: &Path) -> Planter<'a> {
        let files = plan.modules.iter().map(|module| root.join(&module.path)).collect();
        Planter { plan, files, hooks: HashMap::new() }
    }

    /// Sets up a process that has just started a new program.
    pub(super) fn start(&mut self, tracee: Tracee) -> Result<Space> {
        let mut space = Space::default();
        self.refresh(tracee, &mut space)?;
        let maps = Maps::read(tracee)?;
        if let Some((base, loader)) =
            loader_base(tracee)?.and_then(|it| Some((it, maps.file_at(it)?)))
        {
            let hook = self.hooks.entry(loader.to_owned()).or_insert_with(|| hook_offset(loader));
            space.loader_hook = hook.map(|offset| base + offset);
        }
        if let Some(hook) = space.loader_hook {
            tracee.memory()?.write_all_at(&[BREAKPOINT], hook)?;
        }
        Ok(space)
    }

    /// Plants the modules that are newly mapped, and forgets those that are gone.
    pub(super) fn refresh(&self, tracee: Tracee, space: &mut Space) -> Result<()> {
        let maps = Maps::read(tracee)?;
        space
            .planted
            .retain(|planted| maps.base_of(&self.files[planted.module]) == Some(planted.base));
        for (module, file) in self.files.iter().enumerate() {
            if let Some(base) = maps.base_of(file)
                && space.planted.iter().all(|planted| planted.module != module)
            {
                let planted = self.plant(tracee, module, base);
                space.planted.push(Rc::new(
                    planted.with_context(|| format!("cannot probe {}", file.display()))?,
                ));
            }
        }
        Ok(())
    }

    fn plant(&self, tracee: Tracee, module: usize, base: u64) -> Result<Planted> {
        let mut sites: Vec<u64> =
            self.plan.modules[module].probes.iter().map(|it| it.address).collect();
        sites.dedup();
        let size = (sites.len() * detour::SIZE) as u64;
        let detours =
            Maps::read(tracee)?.gap_below(base, size).context("no memory is free near it")?;
        let (Some(&first), Some(&last)) = (sites.first(), sites.last()) else {
            return Ok(Planted { module, base, sites, covered: Vec::new(), detours });
        };
        tracee.map_code(detours, size)?;

        let memory = tracee.memory()?;
        let mut code = vec![0; (last - first + LONGEST_INSTRUCTION) as usize];
        memory.read_exact_at(&mut code, base + first)?;
        let covered = sites.iter().map(|site| code[(site - first) as usize]).collect();
        let mut all_detours = Vec::with_capacity(size as usize);
        for site in &sites {
            let instruction = &mut code[(site - first) as usize..];
            all_detours.extend(detour(
                instruction,
                base + site,
                detours + all_detours.len() as u64,
            )?);
            instruction[0] = BREAKPOINT;
        }
        memory.write_all_at(&all_detours, detours)?;
        memory.write_all_at(&code, base + first)?;
        Ok(Planted { module, base, sites, covered, detours })
    }
}

fn hook_offset(loader: &Path) -> Option<u64> {
    let bytes = fs::read(loader).ok()?;
    let file = object::File::parse(&bytes[..]).ok()?;
    file.dynamic_symbols().find(|it| it.name() == Ok(LOADER_HOOK)).map(|it| it.address())
}
