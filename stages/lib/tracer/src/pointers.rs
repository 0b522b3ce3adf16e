//! Turns addresses into values that compare across runs.

use rustc_hash::FxHashMap;
use whybroke_schemas::plan::Plan;
use whybroke_schemas::trace::Sample;

/// The most addresses that are remembered. Past it all are forgotten, and get new numbers when they
/// are seen again.
const REMEMBERED: usize = 1 << 18;

/// A module of the plan, by index, and the address at which a process has it.
pub(crate) type Base = (usize, u64);

#[derive(Default)]
pub(crate) struct PointerNames {
    pub bases: Vec<Base>,
    /// Whether a pointer's number is its address, by which its variable or block can be found later.
    keeps_addresses: bool,
    seen: FxHashMap<u64, PointerName>,
    numbered: u64,
}

#[derive(Clone, Copy)]
enum PointerName {
    Number(u64),
    /// The indexes of a module, and of a symbol in it.
    Symbol(u32, u32),
}

impl PointerNames {
    pub(crate) fn new(keeps_addresses: bool) -> PointerNames {
        PointerNames { keeps_addresses, ..PointerNames::default() }
    }

    #[inline(always)]
    pub(crate) fn name<'p>(&mut self, plan: &'p Plan, address: u64) -> Sample<'p> {
        if address == 0 {
            return Sample::Null;
        } else if self.keeps_addresses && !self.may_be_symbol(plan, address) {
            return Sample::Address(address);
        }
        match self.seen.get(&address).copied().unwrap_or_else(|| self.first_sight(plan, address)) {
            PointerName::Number(number) => Sample::Address(number),
            PointerName::Symbol(module, index) => {
                Sample::Symbol(&plan.modules[module as usize].symbols[index as usize].1)
            }
        }
    }

    #[inline(always)]
    fn may_be_symbol(&self, plan: &Plan, address: u64) -> bool {
        self.bases.iter().any(|&(module, base)| {
            plan.modules[module]
                .symbols
                .last()
                .is_some_and(|last| address.wrapping_sub(base) <= last.0)
        })
    }

    #[cold]
    fn first_sight(&mut self, plan: &Plan, address: u64) -> PointerName {
        let symbol = |&(module, base): &Base| {
            let (symbols, offset) = (&plan.modules[module].symbols, address.checked_sub(base)?);
            symbols.last().filter(|last| offset <= last.0)?;
            let index = symbols.binary_search_by_key(&offset, |it| it.0).ok()?;
            Some(PointerName::Symbol(module as u32, index as u32))
        };
        let name = self.bases.iter().find_map(symbol).unwrap_or_else(|| {
            self.numbered += 1;
            PointerName::Number(if self.keeps_addresses { address } else { self.numbered })
        });
        if self.seen.len() == REMEMBERED {
            self.seen.clear();
        }
        self.seen.insert(address, name);
        name
    }
}
