//! The breakpoints of one module in one address space.

use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};

use super::detour::{self, detour};
use super::maps::Maps;
use super::tracee::{BREAKPOINT, Tracee};

const LONGEST_INSTRUCTION: u64 = 15;

#[derive(Default)]
pub(super) struct Traps {
    /// The addresses of the breakpoints, in order.
    sites: Vec<u64>,
    /// The byte that each breakpoint covers.
    covered: Vec<u8>,
    /// Where the sites' detours start, in the same order.
    detours: u64,
}

impl Traps {
    /// `base` is where the module starts.
    pub(super) fn plant(tracee: Tracee, base: u64, mut sites: Vec<u64>) -> Result<Traps> {
        sites.sort_unstable();
        sites.dedup();
        let (Some(&first), Some(&last)) = (sites.first(), sites.last()) else {
            return Ok(Traps::default());
        };
        let size = (sites.len() * detour::SIZE) as u64;
        let maps = Maps::read(tracee)?;
        let aside = base.wrapping_add_signed(super::jumps::Image::preferred_distance(base));
        let detours = maps.gap_below(aside, size).context("no memory is free near it")?;
        tracee.borrow(|it| it.map_code(detours, size))?;

        let memory = tracee.memory()?;
        let mut code = vec![0; (last - first + LONGEST_INSTRUCTION) as usize];
        memory.read_exact_at(&mut code, first)?;
        let covered = sites.iter().map(|site| code[(site - first) as usize]).collect();
        let mut all_detours = Vec::with_capacity(size as usize);
        for &site in &sites {
            let instruction = &mut code[(site - first) as usize..];
            all_detours.extend(detour(instruction, site, detours + all_detours.len() as u64)?);
            instruction[0] = BREAKPOINT;
        }
        memory.write_all_at(&all_detours, detours)?;
        memory.write_all_at(&code, first)?;
        Ok(Traps { sites, covered, detours })
    }

    /// The address of the detour through which a thread resumes from the breakpoint at `address`.
    pub(super) fn detour(&self, address: u64) -> Option<u64> {
        Some(self.detours + (self.sites.binary_search(&address).ok()? * detour::SIZE) as u64)
    }

    /// The site whose detour holds `address`, and whether the detour starts there.
    pub(super) fn detoured_from(&self, address: u64) -> Option<(u64, bool)> {
        let offset = address.checked_sub(self.detours)? as usize;
        Some((*self.sites.get(offset / detour::SIZE)?, offset.is_multiple_of(detour::SIZE)))
    }

    /// Takes a breakpoint out of the tracee's memory. A thread that has already hit it still finds
    /// its detour.
    pub(super) fn lift(&self, tracee: Tracee, address: u64) -> Result<()> {
        let index = self.sites.partition_point(|&site| site < address);
        Ok(tracee.memory()?.write_all_at(&self.covered[index..=index], address)?)
    }
}
